"""Grids drawn as text, with settings as `name: value` lines."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from upslope.core.errors import InputError, check_choice, check_number
from upslope.mdp.building import Pairs, assemble
from upslope.mdp.model import MDP, Grid

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
"""Steps in (row, column)."""
WALLS, FLOORS, STARTS, GOALS, TRAPS, HOLES = "#", ".F ", "S", "G*", "TX", "H"
SETTINGS = {"slip": 0.0, "step": 0.0, "goal": 1.0, "trap": -1.0, "gamma": None, "horizon": None}
MOST_CELLS = 25_000_000
_SIDEWAYS = [[0, 2, 3], [1, 2, 3], [2, 0, 1], [3, 0, 1]]  # each move, and its two slips
_SETTING = re.compile(r"\s*([A-Za-z_]+)\s*[:=]\s*(\S+)\s*")


def read_map(path: Path) -> str | None:
    """The file's text, or None if it is a table."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(3 * MOST_CELLS)
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
    return None if re.search(r"(?i)state.*[,;\t|]|[,;\t|].*state", text[:2000]) else text


def from_map(text: str, overrides: Mapping[str, Any]) -> MDP:
    symbols, settings = _parse(text)
    settings |= overrides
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
    names = list(map("{},{}".format, row.tolist(), column.tolist()))
    mdp = assemble(names, list(MOVES), pairs, on_entry[successor], per_outcome=True)
    starts = _among(kind, STARTS)
    start = starts / starts.sum() if starts.any() else None
    mdp = replace(mdp, grid=Grid(cells, list(MOVES.values())))
    return mdp.with_details(start, settings["gamma"], settings["horizon"])


def _among(symbols: np.ndarray, kinds: str) -> np.ndarray:
    return np.isin(symbols, list(kinds))


def _parse(text: str) -> tuple[np.ndarray, dict[str, Any]]:
    settings: dict[str, Any] = {}
    drawn, line_numbers = [], []
    for number, line in enumerate(text.splitlines(), 1):
        if setting := _SETTING.fullmatch(line):
            try:
                settings[setting[1].lower()] = float(setting[2])
            except ValueError:
                raise InputError(f"Line {number} of the map needs a number: {line!r}.") from None
        elif line.strip():
            if unknown := re.search(
                f"[^{WALLS}{FLOORS}{STARTS}{GOALS}{TRAPS}{HOLES}]", line.strip()
            ):
                raise InputError(
                    f"Line {number} of the map has {unknown[0]!r}; cells are # wall, . floor, "
                    "S start, G goal, T trap and H hole."
                )
            drawn.append(line.rstrip())
            line_numbers.append(number)
    lines = textwrap.dedent("\n".join(drawn)).splitlines()
    if all(not line[1::2].strip() for line in lines):  # cells typed with spaces between them
        lines = [line[::2] for line in lines]
    if not 0 < sum(map(len, lines)) <= MOST_CELLS:
        raise InputError(f"A map needs from 1 to {MOST_CELLS:,} cells.")
    for number, line in zip(line_numbers, lines, strict=True):
        if len(line) != len(lines[0]):
            raise InputError(
                f"Line {number} of the map has {len(line)} cells, and its top row {len(lines[0])}."
            )
    return np.array(lines).view("U1").reshape(len(lines), -1), settings
