"""Models as transition tables, with a row for each outcome."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from upslope.core.errors import InputError
from upslope.core.tables import Table, TableSource, read_table
from upslope.mdp.building import from_episodic_outcomes, from_outcomes
from upslope.mdp.model import MDP
from upslope.mdp.names import Names

STATE = ("state", "idstatefrom", "from", "from_state", "s")
ACTION = ("action", "idaction", "a")
NEXT_STATE = ("next_state", "idstateto", "to", "to_state", "next", "s'")
PROBABILITY = ("probability", "prob", "p")
REWARD = ("reward", "r", "cost")
ENDED = ("terminated", "done")


def from_table(source: TableSource) -> MDP:
    columns = STATE, ACTION, NEXT_STATE, PROBABILITY, REWARD
    table = read_table(source, expect=[name for names in columns for name in names[:2]])
    state, action, successor, probability, reward = (table.column(*names) for names in columns)
    states, (state_number, next_number) = _numbered(table, state, successor)
    actions, (action_number,) = _numbered(table, action)
    outcomes = state_number, action_number, next_number, *map(table.numbers, (probability, reward))
    if ended := table.find(*ENDED):
        may_start = np.bincount(state_number, minlength=len(states)) > 0
        mdp = from_episodic_outcomes(states, actions, may_start, *outcomes, _flags(table, ended))
    else:
        mdp = from_outcomes(states, actions, *outcomes)
    return replace(mdp, has_costs=reward == table.find("cost"))


def to_frame(mdp: MDP) -> pl.DataFrame:
    rows, lengths = mdp.rows, mdp.rows.lengths()
    return pl.DataFrame(
        {
            "state": name_column(mdp.states, np.repeat(rows.owners(), lengths)),
            "action": name_column(mdp.actions, np.repeat(mdp.pair_action, lengths)),
            "next_state": name_column(mdp.states, rows.next_state),
            "probability": rows.probability.copy(),
            "cost" if mdp.has_costs else "reward": mdp.rewards().copy(),
        }
    )


def name_column(names: Names, positions: np.ndarray) -> pl.Series:
    """The names at these positions; -1 gives an empty cell."""
    return pl.Series([*names.texts, None], dtype=pl.String).gather(positions)


def _numbered(table: Table, *columns: str) -> tuple[Sequence[Hashable], list[np.ndarray]]:
    """The distinct names in these columns, and each column as positions among them.

    Whole numbers come in their own order, so that `values[7]` is state 7's where the states are
    0, 1, 2, ...; other names come in the order in which they first appear.
    """
    cells = [table.frame[column] for column in columns]
    typed = all(column.dtype.is_numeric() for column in cells)
    whole = [ids for column in cells if (ids := _whole_numbers(column)) is not None]
    if len(whole) < len(columns):
        labels = pl.concat([_labels(table, column, typed) for column in columns])
        names = labels.unique(maintain_order=True)
        positions = labels.cast(pl.Enum(names)).to_physical().to_numpy()
        return names.to_list(), np.split(positions, len(columns))
    ids = np.concatenate(whole)
    if 0 <= ids.min() <= ids.max() < 4 * len(ids):  # then counting is quicker than sorting
        present = np.bincount(ids) > 0
        distinct, positions = np.flatnonzero(present), (present.cumsum() - 1)[ids]
    else:
        distinct, positions = np.unique(ids, return_inverse=True)
    return (distinct if typed else distinct.astype(str)).tolist(), np.split(positions, len(columns))


def _labels(table: Table, column: str, typed: bool) -> pl.Series:
    labels = table.labels(column)
    return labels.str.strip_suffix(".0") if typed else labels  # 1 and 1.0 are one number


def _whole_numbers(cells: pl.Series) -> np.ndarray | None:
    """The cells as integers, if that loses nothing: `01` and `+1` are names of their own."""
    if not (cells.dtype.is_numeric() or cells.dtype == pl.String):
        return None
    for part in (cells.head(100), cells):
        ids = part.cast(pl.Int64, strict=False)
        if ids.has_nulls() or not (ids.cast(cells.dtype) == part).all():
            return None
    return ids.to_numpy()


def _flags(table: Table, column: str) -> np.ndarray:
    words = table.labels(column, allow_empty=True).str.to_lowercase()
    yes, no = ["true", "yes", "1", "1.0"], ["false", "no", "0", "0.0", ""]
    for row in (~words.is_in(yes + no)).arg_true():
        raise InputError(
            f"{table.where(row, column)} holds {words[row]!r}; it needs true or false."
        )
    return words.is_in(yes).to_numpy()
