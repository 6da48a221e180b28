"""Mistakes of the online classifier, against each peer's best of a small grid.

python benchmarks/streams_mistakes.py [STREAM ...] [--store FILE]
"""

import argparse
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import vowpalwabbit
from river import feature_extraction, forest, linear_model, naive_bayes, neighbors, optim
from streams_data import TABLES, TEXTS, prepared, remembered, table, texts

import upslope

Contender = tuple[str, Callable[[], int]]
VOWPAL_GRID = [
    f"--loss_function {loss} {rate}"
    for loss in ("logistic", "hinge", "squared")
    for rate in ("-l 0.1", "-l 0.5", "-l 5")
]


def mistakes(model: Any, rows: list, labels: list[int]) -> int:
    """Predict, then learn. Upslope and River share the method names."""
    count = 0
    for x, y in zip(rows, labels, strict=True):
        count += model.predict_one(x) != y
        model.learn_one(x, y)
    return count


def vowpal_mistakes(options: str, rows: list[str], labels: list[int]) -> int:
    classes = max(labels) + 1
    task, names = ("--binary", (-1, 1))
    if classes > 2:
        task, names = (f"--oaa {classes}", range(1, classes + 1))
    model = vowpalwabbit.Workspace(f"{task} {options} -b 22 --quiet")
    count = 0
    for x, y in zip(rows, labels, strict=True):
        count += model.predict(f"|x {x}") != names[y]
        model.learn(f"{names[y]} |x {x}")
    return count


def vowpal_words(text: str) -> str:
    return " ".join(re.findall(r"\w+|[^\w\s|:]", text.lower()))


def text_peers(messages: list[str], labels: list[int]) -> Iterator[Contender]:
    counts, tfidf = feature_extraction.BagOfWords, feature_extraction.TFIDF
    models = {
        "counts, Bayes": counts() | naive_bayes.MultinomialNB(alpha=1),
        "counts, Bayes 0.1": counts() | naive_bayes.MultinomialNB(alpha=0.1),
        "counts, logistic": counts() | linear_model.LogisticRegression(optim.AdaGrad(0.5)),
        "TF-IDF, logistic": tfidf() | linear_model.LogisticRegression(optim.SGD(2)),
        "TF-IDF, passive-aggressive": tfidf() | linear_model.PAClassifier(),
    }
    for name, model in models.items():
        yield f"River {name}", partial(mistakes, model, messages, labels)
    words = [vowpal_words(message) for message in messages]
    for options in VOWPAL_GRID + [f"{options} --ngram 2" for options in VOWPAL_GRID]:
        yield f"Vowpal Wabbit {options}", partial(vowpal_mistakes, options, words, labels)


def table_peers(rows: list[dict], labels: list[int]) -> Iterator[Contender]:
    linear = linear_model.SoftmaxRegression if max(labels) > 1 else linear_model.LogisticRegression
    models = {
        "linear": linear(optim.SGD(0.05)),
        "Mondrian forest": forest.AMFClassifier(seed=0),
        "adaptive forest": forest.ARFClassifier(seed=0),
        "neighbours": neighbors.KNNClassifier(engine=neighbors.LazySearch(window_size=1000)),
    }
    for name, model in models.items():
        yield f"River {name}", partial(mistakes, model, rows, labels)
    lines = [" ".join(f"f{key}:{x:.5g}" for key, x in row.items() if x) for row in rows]
    for options in VOWPAL_GRID + [f"{options} -q xx" for options in VOWPAL_GRID]:
        yield f"Vowpal Wabbit {options}", partial(vowpal_mistakes, options, lines, labels)


def compare(name: str, store: Path | None) -> None:
    if name in TEXTS:
        rows, labels = texts(name)
        peers = text_peers(rows, labels)
    else:
        frame, labels = table(name)
        rows = frame.to_dicts()
        peers = table_peers([dict(enumerate(row)) for row in prepared(frame).tolist()], labels)
    counts = sorted((remembered(store, f"{name} {peer}", run), peer) for peer, run in peers)
    ours = mistakes(upslope.OnlineClassifier(), rows, labels)
    print(f"{name}, {len(rows):,} rows: Upslope {ours}, ratio {ours / counts[0][0]:.2f}")
    for library in ("River", "Vowpal"):
        print("  ", *next(count for count in counts if count[1].startswith(library)), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", nargs="*", default=[*TEXTS, *TABLES])
    parser.add_argument("--store", type=Path, help="keep peers' counts here between runs")
    arguments = parser.parse_args()
    for stream in arguments.streams:
        compare(stream, arguments.store)
