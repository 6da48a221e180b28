"""Reading a map as people type it, or as a spreadsheet saves it."""

import re
import textwrap
import unicodedata
from pathlib import Path

import numpy as np

from upslope.core.errors import InputError
from upslope.core.files import read_text
from upslope.core.table_layout import THOUSANDS

WALLS, FLOORS, STARTS, GOALS, TRAPS, HOLES = "#", ".F ", "S", "G*", "TX", "H"
SETTINGS = {"slip": 0.0, "step": 0.0, "goal": 1.0, "trap": -1.0, "gamma": None, "horizon": None}
MOST_CELLS = 25_000_000

_CELLS = WALLS + FLOORS + STARTS + GOALS + TRAPS + HOLES
_BETWEEN = "\t;,"
_STRANGER = re.compile(f"[^{_CELLS}{_CELLS.lower()}{_BETWEEN}]")
_SETTING = re.compile(
    rf'\s*"?([a-z_]+) *(?:[:=][\s{_BETWEEN}]*|[ {_BETWEEN}]+(?="?[+-]?[.,]?\d))"?([^\s"]+)"?', re.I
)
_TABLE_HEADER = re.compile(rb"state.*[,;\t|]|[,;\t|].*(state|prob|\bp\b)", re.I)


def read_map(path: Path) -> str | None:
    """The file's text, or None if it is a table."""
    with path.open("rb") as file:
        top = file.read(2000)
    return None if _TABLE_HEADER.search(top) else read_text(path, 4 * MOST_CELLS)


def parse_map(text: str) -> tuple[np.ndarray, dict[str, float]]:
    """The symbol at each [row, column], and the settings that the text gives."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").lstrip("\ufeff")
    lines = (line.rstrip(" " + _BETWEEN) for line in text.splitlines())
    filled = {number: line for number, line in enumerate(lines, 1) if line}
    settings: dict[str, float] = {}
    drawn = {}
    for number, line in filled.items():
        if not _STRANGER.search(line):
            drawn[number] = line.upper()
        elif setting := _SETTING.fullmatch(line):
            if (name := setting[1].lower()) in settings:
                raise InputError(f"Line {number} of the map sets {name} again.")
            settings[name] = _number(setting[2], number)
        elif not (number == min(filled) and _is_title(line)):
            raise InputError(
                f"Line {number} of the map has {_STRANGER.findall(line)[0]!r}; cells are # wall, "
                ". floor, S start, G goal, T trap and H hole, and a setting is name: number."
            )
    return _symbols(drawn), settings


def _is_title(line: str) -> bool:
    """Words: neither a row of cells with a slip of the pen, nor a setting in some other form."""
    strangers = [character for character in _STRANGER.findall(line) if character.isalpha()]
    is_prose = len(set(strangers)) >= 3 or not "".join(strangers).isascii()
    return is_prose and not re.search(rf"\b({'|'.join(SETTINGS)})\b\W*\d", line, re.I)


def _number(text: str, line: int) -> float:
    try:
        if "," not in text or not re.match(THOUSANDS, text):
            return float(text.replace(",", "."))
    except ValueError:
        pass
    raise InputError(
        f"Line {line} of the map needs a number, without units or thousands marks, not {text!r}."
    )


def _symbols(drawn: dict[int, str]) -> np.ndarray:
    text = textwrap.dedent("\n".join(drawn.values()))
    lines = text.splitlines()
    if any(mark in text for mark in _BETWEEN):
        rows = [[cell.strip() for cell in re.split(f"[{_BETWEEN}]", line)] for line in lines]
        for number, cells in zip(drawn, rows, strict=True):
            if set(map(len, cells)) != {1}:
                raise InputError(f"Line {number} of the map needs one symbol in every cell.")
        lines = list(map("".join, rows))
    elif all(not line[1::2].strip() for line in lines):  # cells typed with spaces between them
        lines = [line[::2] for line in lines]
    if not 0 < sum(map(len, lines)) <= MOST_CELLS:
        raise InputError(f"A map needs from 1 to {MOST_CELLS:,} cells.")
    for number, line in zip(drawn, lines, strict=True):
        if len(line) != len(lines[0]):
            raise InputError(
                f"Line {number} of the map has {len(line)} cells, and its top row {len(lines[0])}."
            )
    return np.array(lines).view("U1").reshape(len(lines), -1)
