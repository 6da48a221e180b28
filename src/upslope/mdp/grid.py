"""Grid worlds from maps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from upslope.core.errors import InputError, check_choice, check_number
from upslope.core.memory import check_memory
from upslope.mdp.building import Pairs, assemble
from upslope.mdp.map_text import GOALS, HOLES, SETTINGS, STARTS, TRAPS, WALLS, parse_map
from upslope.mdp.model import MDP, Grid

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
"""Steps in (row, column)."""
BYTES_PER_CELL = 500  # at the peak of building
_SIDEWAYS = [[0, 2, 3], [1, 2, 3], [2, 0, 1], [3, 0, 1]]  # each move, and its two slips


def from_map(text: str, overrides: Mapping[str, Any]) -> MDP:
    """See `MDP.from_map`."""
    symbols, written = parse_map(text)
    check_memory(BYTES_PER_CELL * symbols.size, f"A map of {symbols.size:,} cells", "shrink it")
    settings: dict[str, Any] = {**written, **overrides}
    for name in settings:
        check_choice("A map's setting", name, SETTINGS)
    settings = SETTINGS | settings
    slip = check_number("slip", settings["slip"], 0, 1)
    step, goal, trap = (check_number(name, settings[name]) for name in ("step", "goal", "trap"))

    row, column = np.nonzero(~_among(symbols, WALLS))
    if not len(row):
        raise InputError("The map has no cell that is not a wall.")
    cells, here, kind = np.full(symbols.shape, -1), np.arange(len(row)), symbols[row, column]
    cells[row, column] = here
    walled = np.pad(cells, 1, constant_values=-1)
    reached = np.stack(
        [walled[row + 1 + down, column + 1 + right] for down, right in MOVES.values()]
    )
    reached = np.where(reached < 0, here, reached).T.astype(np.int32)

    live = np.flatnonzero(~_among(kind, GOALS + TRAPS + HOLES))
    chances = np.array([1 - slip, slip / 2, slip / 2])
    successor = reached[live][:, np.array(_SIDEWAYS)[:, chances > 0]].ravel()
    chances, n_pairs = chances[chances > 0], len(MOVES) * len(live)
    pairs = Pairs(
        np.repeat(live, len(MOVES)),
        np.tile(np.arange(len(MOVES)), len(live)),
        np.arange(n_pairs + 1) * len(chances),
        successor,
        np.tile(chances, n_pairs),
    )
    on_entry = step + goal * _among(kind, GOALS) + trap * _among(kind, TRAPS)
    labels = np.array([str(place) for place in range(max(symbols.shape))], object)
    names = ((labels + ",")[row] + labels[column]).tolist()
    mdp = assemble(names, list(MOVES), pairs, on_entry[successor], per_outcome=True)
    starts = _among(kind, STARTS)
    start = starts / starts.sum() if starts.any() else None
    mdp = replace(mdp, grid=Grid(cells, list(MOVES.values())))
    return mdp.with_details(start, settings["gamma"], settings["horizon"])


def _among(symbols: np.ndarray, kinds: str) -> np.ndarray:
    return np.isin(symbols, list(kinds))
