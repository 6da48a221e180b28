"""Logged decisions, read from a table or from a bandit's own file."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import numpy as np
import polars as pl

from upslope.bandits import database
from upslope.bandits.learner import Arm
from upslope.core.errors import InputError, check_number
from upslope.core.tables import Table, TableSource, read_table
from upslope.online.columns import LARGEST, Example
from upslope.online.table_rows import ClassReader, FieldReader, as_names

MOST_ARMS = 10_000


@dataclass(frozen=True)
class Log:
    """Rows in an order in which no decision depends on a later row."""

    arms: list[Arm]
    actions: np.ndarray
    """Positions in `arms`."""
    rewards: np.ndarray
    probabilities: np.ndarray
    contexts: Callable[[], Iterable[Example]] | None
    context_columns: list[str]
    chances: np.ndarray | None = None
    """In a bandit's file, every arm's probability by [row, arm]; NaN if it was not on offer."""
    pending: int = 0


def read_table_log(
    source: TableSource,
    action: str | Sequence[str],
    reward: str,
    probability: str | float,
    context: Sequence[str] | None,
    ignore: Sequence[str],
    seed: int,
) -> Log:
    """`context` names the columns known before each decision; None means all the others."""
    parts = as_names(action)
    named = [*parts, reward, *([] if isinstance(probability, Real) else [str(probability)])]
    table = read_table(source, expect=named)
    labels = pl.select(
        pl.concat_str([ClassReader(part).names(table) for part in parts], separator="+")
    )
    arms = labels.to_series().unique().sort()
    if len(arms) > MOST_ARMS:
        raise InputError(
            f"{table.name} has {len(arms):,} different actions, and the limit is {MOST_ARMS:,}."
        )
    actions = labels.to_series().cast(pl.Enum(arms)).to_physical().to_numpy().astype(np.int64)
    rewards = _rewards(table, reward)
    probabilities = _probabilities(table, probability)

    order = np.arange(len(table))
    if not _may_be_adaptive(actions, rewards, probabilities):
        order = np.random.default_rng(seed).permutation(order)
    reader = FieldReader(table, leave_out=named, ignore=ignore, only=context)
    contexts = (lambda: reader.fields(table, order)) if reader.columns else None
    return Log(
        arms.to_list(),
        actions[order],
        rewards[order],
        probabilities[order],
        contexts,
        reader.columns,
    )


def _rewards(table: Table, column: str) -> np.ndarray:
    words = (
        table.labels(column).str.to_lowercase() if table.try_numbers(column).count() == 0 else None
    )
    if words is not None and words.is_in(["true", "false"]).all():
        return (words == "true").to_numpy().astype(float)
    rewards = table.numbers(column)
    for row in np.flatnonzero(np.abs(rewards) > LARGEST)[:1]:
        raise InputError(f"{table.where(row, column)} is beyond ±{LARGEST:g}.")
    return rewards


def _probabilities(table: Table, probability: str | float) -> np.ndarray:
    if not isinstance(probability, str):
        return np.full(len(table), check_number("probability", probability, 1e-100, 1))
    probabilities = table.numbers(probability)
    for row in np.flatnonzero((probabilities < 1e-100) | (probabilities > 1 + 1e-9))[:1]:
        raise InputError(
            f"{table.where(row, probability)} holds {probabilities[row]:g}; the probability of "
            "an action that was taken is above 0 and at most 1."
        )
    return probabilities


def _may_be_adaptive(actions: np.ndarray, rewards: np.ndarray, probabilities: np.ndarray) -> bool:
    """Whether the rows' order may be that of a logger which learned as it went.

    Other logs are shuffled: in one that is sorted by arm or by reward, a model of the earlier
    rows would know something about the later ones' actions.
    """
    some_probability = np.zeros(actions.max() + 1)
    some_probability[actions] = probabilities
    is_fixed = np.allclose(some_probability[actions], probabilities, rtol=1e-9, atol=0)
    is_grouped = np.count_nonzero(np.diff(actions)) < len(some_probability)
    is_sorted = any(
        (sign * np.diff(x) >= 0).all() for sign in (1, -1) for x in (rewards, probabilities)
    )
    return not (is_fixed or is_grouped or is_sorted)


def read_bandit_log(path: Path) -> Log:
    """The settled decisions of a durable bandit. The file is not changed."""
    with database.reporting(path), closing(database.connect(path)) as connection:
        connection.execute("BEGIN")
        arms, settings = database.first_arms_and_settings(connection)
        added = connection.execute("SELECT name FROM events WHERE kind = 'add' ORDER BY number")
        arms = list(dict.fromkeys([*arms, *(json.loads(name) for (name,) in added)]))
        cursor = connection.execute(
            "SELECT time, arm, reward, probabilities, context FROM decisions ORDER BY id"
        )
        schema = {"time": float, "arm": int, "reward": float, "chances": str, "context": str}
        batches = iter(lambda: cursor.fetchmany(50_000), [])
        frames = [pl.DataFrame(rows, schema, orient="row") for rows in batches]
    frame = pl.concat([pl.DataFrame(schema=schema), *frames])
    decisions = len(frame)
    if settings.expire_after is not None:
        is_expired = pl.col("time") <= time.time() - settings.expire_after
        silence = pl.when(is_expired).then(settings.expire_reward)
        frame = frame.with_columns(pl.col("reward").fill_null(silence))
        # Past the first open decision, the rewards at hand are the quick ones: the clicks.
        frame = frame.filter(pl.col("reward").is_null().cum_sum() == 0)
    frame = frame.drop_nulls("reward")
    if frame.is_empty():
        raise InputError(f"{path} has no settled decisions yet; {decisions:,} are pending.")
    if frame["chances"].has_nulls():
        raise InputError(
            f"{path} has no probabilities, because the rule {settings.rule} cannot compute them; "
            "the default rule logs them."
        )
    lists = frame["chances"].str.json_decode(pl.List(pl.Float64))
    chances = np.column_stack([lists.list.get(arm, null_on_oob=True) for arm in range(len(arms))])
    actions, texts = frame["arm"].to_numpy(), frame["context"]

    def contexts() -> Iterable[Example]:
        return ({} if (x := database.parse_context(text)) is None else x for text in texts)

    return Log(
        arms,
        actions,
        frame["reward"].to_numpy(),
        chances[np.arange(len(frame)), actions],
        contexts if texts.count() else None,
        context_columns=[],
        chances=chances,
        pending=decisions - len(frame),
    )
