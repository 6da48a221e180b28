"""Checked examples as rows of floats, in columns that grow as new fields come."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from upslope.core.errors import InputError
from upslope.online.cleaning import MOST_COLUMNS, Example, Fields

LEVELS = 64
"""Columns for one field of strings. Further strings share them, so that ids cannot fill memory."""


class Columns:
    """Gives each numeric field a column, and each string of a field a column of 0 and 1."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.levels: dict[str, dict[str, int]] = {}
        self.length: int | None = None
        """The length of vectors, once one was seen."""
        self.width = 0
        self.blank = np.empty(0)
        """The row of an example without fields: NaN for numbers, 0 for strings."""
        self._names: list[str] | None = []
        """Each column's field, if all are numbers."""
        self._vectors_are_rows = False

    def admit(self, example: Example) -> None:
        """Add the columns that `example` needs, or refuse it and add none."""
        if isinstance(example, np.ndarray):
            if self.length is None:
                self.admit(_by_position(example))
                self.length = len(example)
                self._index()
            return
        if not (new := self.unknown(example)):
            return
        if self.width + len(new) > MOST_COLUMNS:
            raise InputError(
                f"Feature {new[-1]!r} would pass the limit of {MOST_COLUMNS:,} columns; "
                "give fewer distinct features."
            )
        for column, name in enumerate(new, self.width):
            if isinstance(value := example[name], str):
                self.levels.setdefault(name, {})[value] = column
            else:
                self.numbers[name] = column
        self._index()

    def _index(self) -> None:
        self.width = len(self.numbers) + sum(map(len, self.levels.values()))
        self.blank = np.zeros(self.width)
        self.blank[list(self.numbers.values())] = math.nan
        self._names = None if self.levels else list(self.numbers)
        positions = None if self.length is None else list(map(str, range(self.length)))
        self._vectors_are_rows = positions is not None and self._names == positions

    def is_row(self, fields: Fields) -> bool:
        """Whether the fields are a number for each column, in order."""
        return list(fields) == self._names and str not in map(type, fields.values())

    def ready_row(self, example: Example) -> np.ndarray | None:
        """The row of an example that has a number for each column: the usual, quick case."""
        if isinstance(example, np.ndarray):
            return example if self._vectors_are_rows and len(example) == self.length else None
        if self.is_row(example):
            return np.fromiter(example.values(), np.float64, self.width)
        return None

    def unknown(self, example: Example) -> list[str]:
        """The fields that have no column yet."""
        if isinstance(example, np.ndarray):
            return list(_by_position(example)) if self.length is None else []
        if self.is_row(example):
            return []
        return [name for name, value in example.items() if self._lacks_column(name, value)]

    def _lacks_column(self, name: str, value: float | str) -> bool:
        if not isinstance(value, str):
            return name not in self.numbers
        levels = self.levels.get(name, ())
        return value not in levels and len(levels) < LEVELS

    def row(self, example: Example) -> np.ndarray:
        """The example in the known columns; what has no column is left out."""
        if (row := self.ready_row(example)) is not None:
            return row
        if isinstance(example, np.ndarray):
            if self.length is not None and len(example) != self.length:
                raise InputError(
                    f"This array has {len(example)} numbers, and earlier ones had {self.length}; "
                    "keep the length, with NaN for what is missing, or give dicts."
                )
            example = _by_position(example)
        row = self.blank.copy()
        for name, value in example.items():
            if not isinstance(value, str):
                if name in self.numbers:
                    row[self.numbers[name]] = value
            elif value in (levels := self.levels.get(name, {})):
                row[levels[value]] = 1.0
            elif len(levels) == LEVELS:
                shared = zlib.crc32(value.encode(errors="surrogatepass")) % LEVELS
                row[list(levels.values())[shared]] = 1.0
        return row

    def to_header(self) -> dict[str, Any]:
        """As JSON, for `restore`."""
        return {"numbers": self.numbers, "levels": self.levels, "length": self.length}

    def restore(self, header: Mapping[str, Any]) -> None:
        """Become the columns that `to_header` described."""
        self.numbers, self.levels = header["numbers"], header["levels"]
        self.length = header["length"]
        self._index()


def _by_position(vector: np.ndarray) -> Fields:
    return {str(position): value for position, value in enumerate(vector.tolist())}
