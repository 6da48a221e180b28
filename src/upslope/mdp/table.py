"""Models as transition tables, with a row for each outcome."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from upslope.core.errors import InputError
from upslope.core.memory import check_memory
from upslope.core.tables import Table, TableSource, read_batches
from upslope.mdp.building import from_episodic_outcomes, from_outcomes
from upslope.mdp.model import MDP

STATE = ("state", "idstatefrom", "from", "from_state", "s")
ACTION = ("action", "idaction", "a")
NEXT_STATE = ("next_state", "idstateto", "to", "to_state", "next", "s'")
PROBABILITY = ("probability", "prob", "p")
REWARD = ("reward", "r", "cost")
ENDED = ("terminated", "done")
BATCH_ROWS = 500_000
BYTES_PER_ROW = 80  # at the peak of building


def from_table(source: TableSource) -> MDP:
    """Read a transition table a batch at a time."""
    roles = STATE, ACTION, NEXT_STATE, PROBABILITY, REWARD
    expect = [name for names in roles for name in names[:2]]
    states, actions, batches, count = _Numbering(), _Numbering(), [], 0
    for table in read_batches(source, expect, BATCH_ROWS, numeric=PROBABILITY + REWARD):
        count += len(table)
        check_memory(BYTES_PER_ROW * count, f"The first {count:,} rows", "use a smaller model")
        state, action, successor, probability, reward = (table.column(*names) for names in roles)
        ended = table.find(*ENDED)
        batches.append(
            [states.add(table, state), actions.add(table, action), states.add(table, successor)]
            + [table.numbers(probability), table.numbers(reward)]
            + ([_flags(table, ended)] if ended else [])
        )
    columns = [np.concatenate(parts) for parts in zip(*batches, strict=True)]
    del batches
    state_names, action_names = states.finish(columns[0], columns[2]), actions.finish(columns[1])
    if table.layout:
        _check_spellings(table.name, state_names, columns[0], columns[2])
    if ended:
        may_start = np.bincount(columns[0], minlength=len(state_names)) > 0
        mdp = from_episodic_outcomes(state_names, action_names, may_start, *columns)
    else:
        mdp = from_outcomes(state_names, action_names, *columns)
    return replace(mdp, has_costs=reward == table.find("cost"))


def to_frame(mdp: MDP) -> pl.DataFrame:
    """The table that `from_table` reads."""
    rows, lengths = mdp.rows, mdp.rows.lengths()
    return pl.DataFrame(
        {
            "state": mdp.states.column(np.repeat(rows.owners(), lengths)),
            "action": mdp.actions.column(np.repeat(mdp.pair_action, lengths)),
            "next_state": mdp.states.column(rows.next_state),
            "probability": rows.probability.copy(),
            "cost" if mdp.has_costs else "reward": mdp.rewards().copy(),
        }
    )


class _Numbering:
    """Turns names into positions, a batch at a time, so that no column is ever held as text."""

    def __init__(self) -> None:
        self._categories = pl.Categories.random()
        self._all_numeric = True

    def add(self, table: Table, column: str) -> np.ndarray:
        """A code for each cell."""
        labels, kind = table.labels(column), table.frame[column].dtype
        self._all_numeric &= kind.is_numeric()
        labels = labels.str.strip_suffix(".0") if kind.is_float() else labels  # 1.0 is state 1
        self._held = labels.cast(pl.Categorical(self._categories))  # Polars forgets unused codes
        return self._held.to_physical().to_numpy()

    def finish(self, *columns: np.ndarray) -> Sequence[Hashable]:
        """Put the names in order, and turn these columns of codes into positions, in place.

        Whole numbers come in their own order, so that `values[7]` is state 7's where the states
        are 0, 1, 2, ...; other names come in the order in which they first appear.
        """
        codes = pl.concat(pl.Series(column).unique(maintain_order=True) for column in columns)
        codes = codes.unique(maintain_order=True)
        names = self._categories.to_series().gather(codes)
        ids = names.cast(pl.Int64, strict=False)
        if ids.cast(pl.String).equals(names):  # 01 and +1 are names of their own
            order = ids.arg_sort()
            codes, names = codes.gather(order), (ids if self._all_numeric else names).gather(order)
        position = np.empty(codes.to_numpy().max() + 1, np.uint32)
        position[codes.to_numpy()] = np.arange(len(codes))
        for column in columns:
            column[:] = position[column]
        return names.to_list()


def _check_spellings(
    source: str, names: Sequence[Hashable], state: np.ndarray, successor: np.ndarray
) -> None:
    """`Worn` typed for `worn` would pass as a terminal state, or take an action away with it."""
    is_left, is_entered = np.zeros((2, len(names)), np.bool_)
    is_left[state] = is_entered[successor] = True
    if not (is_lone := is_left != is_entered).any():
        return
    name = pl.col("name")
    lower, rest = name.str.to_lowercase(), name.str.slice(1)
    # In a and A, or in AaBb, the case is meant.
    is_word = (name.str.len_chars() > 2) & (
        (rest == rest.str.to_lowercase())
        | (name == name.str.to_uppercase())
        | (name == name.str.to_titlecase())
    )
    alike = (
        pl.DataFrame({"name": names, "lone": is_lone}).filter(is_word).filter(lower.is_duplicated())
    )
    for (slip,) in alike.filter("lone").select(name).iter_rows():
        other = alike.filter(name != slip, lower == pl.lit(slip).str.to_lowercase())["name"][0]
        raise InputError(
            f"{source} has the states {slip!r} and {other!r}, the first in one column only; "
            "spell them alike, or tell them apart by more than case."
        )


def _flags(table: Table, column: str) -> np.ndarray:
    words = table.labels(column, allow_empty=True).str.to_lowercase()
    yes, no = ["true", "yes", "1", "1.0"], ["false", "no", "0", "0.0", ""]
    for row in (~words.is_in(yes + no)).arg_true():
        raise InputError(
            f"{table.where(row, column)} holds {words[row]!r}; it needs true or false."
        )
    return words.is_in(yes).to_numpy()
