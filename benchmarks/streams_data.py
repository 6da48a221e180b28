"""The labelled tables of the bandit and stream benchmarks, and a store for peers' counts."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

FOLDER = Path(__file__).parents[2] / "shared" / "data" / "streams"
TEXTS = {"sms_spam": "label", "youtube_spam": "spam"}
TABLES = ("pendigits", "letter", "mushroom", "spambase")


def read(name: str) -> pl.DataFrame:
    if not FOLDER.is_dir():
        sys.exit("Skipped: the public data sets (../shared/data) are not present.")
    return pl.read_csv(FOLDER / f"{name}.csv", infer_schema_length=None)


def texts(name: str) -> tuple[list[str], list[int]]:
    """Messages and their classes, in file order."""
    frame = read(name)
    return frame["text"].to_list(), codes(frame[TEXTS[name]])


def table(name: str, seed: int = 0) -> tuple[pl.DataFrame, list[int]]:
    """Raw columns and their classes, shuffled.

    `name` is one of TABLES, or a set that comes with scikit-learn (`digits`) or River (`Bananas`).
    """
    if name in TABLES:
        frame = read(name)
    elif name.islower():
        from sklearn import datasets

        columns, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
        frame = pl.DataFrame(columns).with_columns(label=labels)
    else:
        from river import datasets

        frame = pl.DataFrame([{**x, "label": y} for x, y in getattr(datasets, name)()])
    frame = frame[np.random.default_rng(seed).permutation(len(frame))]
    return frame[:, :-1], codes(frame[:, -1])


def codes(labels: pl.Series) -> list[int]:
    return (labels.rank("dense") - 1).to_list()


def prepared(frame: pl.DataFrame) -> np.ndarray:
    """For peers: numbers standardised over the whole table, and categories one-hot."""
    numbers = pl.selectors.numeric()
    frame = frame.with_columns(((numbers - numbers.mean()) / numbers.std()).fill_nan(0))
    strings = frame.select(pl.selectors.string()).columns
    return (frame.to_dummies(strings) if strings else frame).to_numpy().astype(float)


def remembered(store: Path | None, key: str, count: Callable[[], float]) -> float:
    """A peer's seeded count does not change between runs, so `store` may keep it."""
    if store is None:
        return count()
    known = dict(map(json.loads, store.read_text().splitlines())) if store.exists() else {}
    if key not in known:
        known[key] = count()
        with store.open("a") as file:
            print(json.dumps([key, known[key]]), file=file)
    return known[key]
