"""Raw examples (dicts or arrays of numbers, strings and missing values) as rows of floats."""

import math
import zlib
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from upslope.core.errors import InputError
from upslope.online.compiling import allocation_free

Fields = dict[str, float | str]
Example = Fields | np.ndarray

LARGEST = 1e100  # sums of squares stay finite
MOST_COLUMNS = 4096
LEVELS = 64
"""Columns for one field of strings. Further strings share them, so that ids cannot fill memory."""


def clean(raw: object) -> Example:
    """Check an example, and return it as flat fields without the missing ones, or as a vector."""
    if isinstance(raw, np.ndarray) and raw.dtype.kind in "fiub":
        vector = raw.astype(np.float64).ravel()
        if len(vector) > MOST_COLUMNS:
            raise InputError(f"An array has at most {MOST_COLUMNS:,} numbers, not {len(vector):,}.")
        if (position := _first_too_large(vector)) >= 0:
            raise _too_large(str(position), vector[position])
        return vector
    if isinstance(raw, list | tuple) and all(type(x) is float or type(x) is int for x in raw):
        return clean(np.array(raw, dtype=np.float64))
    fields: Fields = {}
    _flatten(raw, "", fields)
    return fields


@allocation_free()
def _first_too_large(vector: np.ndarray) -> int:
    for position, value in enumerate(vector):
        if abs(value) > LARGEST:
            return position
    return -1


def _flatten(value: Any, name: str, fields: Fields) -> None:
    if hasattr(value, "items"):
        prefix = f"{name}." if name else ""
        for key, item in value.items():
            kind = type(item)  # the usual kinds are taken here, without a call
            if ((kind is float or kind is int) and abs(item) <= LARGEST) or kind is str:
                fields[prefix + key if type(key) is str else f"{prefix}{key}"] = item
            else:
                _flatten(item, f"{prefix}{key}", fields)
    elif isinstance(value, str):
        fields[name] = str(value)
    elif isinstance(value, Real | Decimal | np.bool_):
        if not math.isnan(number := float(value)):
            if abs(number) > LARGEST:
                raise _too_large(name, number)
            fields[name] = number
    elif isinstance(value, list | tuple):
        _flatten(dict(enumerate(value)), name, fields)
    elif hasattr(value, "__array__") and (array := np.asarray(value)).dtype.kind not in "mMSVc":
        _flatten(array.ravel().tolist(), name, fields)
    elif value is not None and type(value).__name__ != "NAType":  # pandas' missing value
        raise InputError(
            f"{f'Feature {name!r}' if name else 'The example'} is a {type(value).__name__}; "
            "give numbers, strings or None, in a dict or an array."
        )


def _too_large(name: str, number: float) -> InputError:
    return InputError(
        f"Feature {name!r} is {number}; give a number within ±{LARGEST:g}, or None if missing."
    )


class Columns:
    """Gives each numeric field a column, and each string of a field a column of 0 and 1."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.levels: dict[str, dict[str, int]] = {}
        self.length: int | None = None
        """The length of vectors, once one was seen."""
        self.blank = np.empty(0)
        """The row of an example without fields: NaN for numbers, 0 for strings."""
        self._names: list[str] | None = []
        """Each column's field, if all are numbers."""
        self._vectors_are_rows = False

    def admit(self, example: Example) -> None:
        """Add the columns that `example` needs, or refuse it and add none."""
        if isinstance(example, np.ndarray):
            if self.length is None:
                self.admit(dict.fromkeys(map(str, range(len(example))), 0.0))
                self.length = len(example)
                self._index()
            return
        if not (new := self.unknown(example)):
            return
        if len(self.blank) + len(new) > MOST_COLUMNS:
            raise InputError(
                f"Feature {new[-1]!r} would pass the limit of {MOST_COLUMNS:,} columns; "
                "give fewer distinct features."
            )
        for column, name in enumerate(new, len(self.blank)):
            if isinstance(value := example[name], str):
                self.levels.setdefault(name, {})[value] = column
            else:
                self.numbers[name] = column
        self._index()

    def _index(self) -> None:
        self.blank = np.zeros(len(self.numbers) + sum(map(len, self.levels.values())))
        self.blank[list(self.numbers.values())] = math.nan
        self._names = None if self.levels else list(self.numbers)
        positions = None if self.length is None else list(map(str, range(self.length)))
        self._vectors_are_rows = positions is not None and self._names == positions

    def is_row(self, fields: Fields) -> bool:
        """Whether the fields are a number for each column, in order: the usual, quick case."""
        return list(fields) == self._names and str not in map(type, fields.values())

    def unknown(self, fields: Fields) -> list[str]:
        """The fields that have no column yet."""
        if self.is_row(fields):
            return []
        return [
            name
            for name, value in fields.items()
            if (
                value not in (levels := self.levels.get(name, ())) and len(levels) < LEVELS
                if isinstance(value, str)
                else name not in self.numbers
            )
        ]

    def row(self, example: Example) -> np.ndarray:
        """The example in the known columns; what has no column is left out."""
        if isinstance(example, np.ndarray):
            if self.length is not None and len(example) != self.length:
                raise InputError(
                    f"This array has {len(example)} numbers, and earlier ones had {self.length}; "
                    "keep the length, with NaN for what is missing, or give dicts."
                )
            if self._vectors_are_rows:
                return example
            example = {str(position): value for position, value in enumerate(example.tolist())}
        if self.is_row(example):
            return np.array(list(example.values()), dtype=np.float64)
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
        return {
            "numbers": self.numbers,
            "levels": self.levels,
            "length": self.length,
        }

    def restore(self, header: Mapping[str, Any]) -> None:
        self.numbers, self.levels = header["numbers"], header["levels"]
        self.length = header["length"]
        self._index()
