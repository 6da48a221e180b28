"""A durable bandit's own file as a log."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from upslope.bandits import database
from upslope.bandits.logs import Log
from upslope.bandits.settings import Settings
from upslope.core.errors import InputError
from upslope.online.cleaning import Example
from upslope.online.table_rows import as_names

_SCHEMA = {"time": float, "arm": int, "reward": float, "probabilities": str, "context": str}


def read_ledger_log(path: Path, context: Sequence[str] | None, ignore: Sequence[str]) -> Log:
    """The settled decisions, with the keys of dict contexts in `context` and not in `ignore`."""
    with database.reporting(path), closing(database.connect(path)) as connection:
        connection.execute("BEGIN")
        arms, settings = database.first_arms_and_settings(connection, path)
        added = connection.execute("SELECT name FROM events WHERE kind = 'add' ORDER BY number")
        arms = list(dict.fromkeys([*arms, *(json.loads(name) for (name,) in added)]))
        cursor = connection.execute(f"SELECT {', '.join(_SCHEMA)} FROM decisions ORDER BY id")
        batches = iter(lambda: cursor.fetchmany(50_000), [])
        frames = [pl.DataFrame(rows, _SCHEMA, orient="row") for rows in batches]
    decisions = pl.concat([pl.DataFrame(schema=_SCHEMA), *frames])
    frame = _settled(decisions, settings)
    if frame.is_empty():
        raise InputError(f"{path} has no settled decisions yet; {len(decisions):,} are pending.")
    if frame["probabilities"].has_nulls():
        raise InputError(
            f"{path} has no probabilities, because the rule {settings.rule} cannot compute them; "
            "the default rule logs them."
        )
    lists = frame["probabilities"].str.json_decode(pl.List(pl.Float64))
    chances = np.full((len(frame), len(arms)), np.nan)  # early rows lack the arms added later
    is_logged = np.arange(len(arms)) < lists.list.len().to_numpy()[:, None]
    chances[is_logged] = lists.explode().to_numpy()
    actions, texts = frame["arm"].to_numpy(), frame["context"]
    return Log(
        arms,
        actions,
        frame["reward"].to_numpy(),
        chances[np.arange(len(frame)), actions],
        (lambda: _contexts(texts, context, ignore)) if texts.count() else None,
        context_columns=[],
        chances=chances,
        pending=len(decisions) - len(frame),
    )


def _settled(decisions: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    if settings.expire_after is None:
        return decisions.drop_nulls("reward")
    is_expired = pl.col("time") <= time.time() - settings.expire_after
    silence = pl.when(is_expired).then(settings.expire_reward)
    decisions = decisions.with_columns(pl.col("reward").fill_null(silence))
    # Past the first open decision, the rewards at hand are the quick ones: the clicks.
    return decisions.filter(pl.col("reward").is_null().cum_sum() == 0)


def _contexts(
    texts: pl.Series, only: Sequence[str] | None, ignore: Sequence[str]
) -> Iterator[Example]:
    wanted, unwanted = None if only is None else set(as_names(only)), set(as_names(ignore))
    for text in texts:
        found = {} if text is None else database.parse_context(text)
        if isinstance(found, dict) and (unwanted or wanted is not None):
            keys = (found.keys() if wanted is None else wanted) - unwanted
            found = {key: value for key, value in found.items() if key in keys}
        assert found is not None
        yield found
