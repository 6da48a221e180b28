"""A table of actions, rewards and probabilities as a log."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import polars as pl

from upslope.bandits.logs import Log
from upslope.core.errors import InputError, check_number
from upslope.core.tables import Table, TableSource, read_table
from upslope.online.cleaning import LARGEST
from upslope.online.table_rows import ClassReader, FieldReader, as_names

MOST_ARMS = 10_000
YES, NO = ("true", "yes"), ("false", "no")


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
    if table.try_numbers(column).count() == 0:
        words = table.labels(column).str.to_lowercase()
        if words.is_in(YES + NO).all():
            return words.is_in(YES).to_numpy().astype(float)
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
