"""A table's rows as examples: numbers where a column holds numbers, and otherwise strings."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from upslope.core.errors import InputError
from upslope.core.table_layout import column_key
from upslope.core.tables import Table
from upslope.online.cleaning import LARGEST, MOST_COLUMNS, Fields

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
"""What stands for a missing value in a column of numbers."""
_DRESSED_NUMBER = r"^[-+(]?[$€£]?\s?-?(\d{1,3}([,.'\s]\d{3})+|\d+)([.,]\d+)?\s?[%$€£]?[-)]?$"
_TRUTHS = {"true": 1.0, "false": 0.0}
CELLS_AT_ONCE = 2**16
MOST_SPELLINGS = 10_000


def as_names(columns: str | Sequence[str]) -> list[str]:
    """One column's name or several, as a list."""
    return [columns] if isinstance(columns, str) else list(columns)


class ClassReader:
    """Reads a column of names, and refuses two that look like one name typed in two ways."""

    def __init__(self, column: str, known: Iterable[str] = ()) -> None:
        """`known` are the classes of a model that carries on."""
        self._column, self._known = column, set(known)
        self._spellings = {_plain(name): name for name in self._known}

    def names(self, table: Table) -> pl.Series:
        """The column's cells."""
        names = table.labels(self._column)
        for name in names.unique(maintain_order=True).head(MOST_SPELLINGS):
            first = self._spellings.setdefault(_plain(name), name)
            if first != name and name not in self._known:
                other = "the model" if first in self._known else "an earlier row"
                mend = f"{other} has {first!r}, so spell them alike or tell them apart"
                _refuse(table, names.name, names == name, mend)
        return names


def _plain(name: str) -> str:
    if whole := re.fullmatch(r"(-?\d+)[.,]0", name):  # as data frames write whole numbers
        return whole[1]
    plain = unicodedata.normalize("NFKC", name).rstrip(".")
    return plain.casefold() if len(plain) > 2 else name  # the letters a and A are two classes


class FieldReader:
    """Reads chosen columns, by default all, and keeps each one's kind from batch to batch."""

    def __init__(
        self,
        table: Table,
        leave_out: Sequence[str],
        ignore: Sequence[str] = (),
        only: Sequence[str] | None = None,
        known: Mapping[str, type] | None = None,
    ) -> None:
        """Columns take the name and the kind, `float` or `str`, of the `known` field like them."""
        unwanted = {table.column(name) for name in (*leave_out, *as_names(ignore))}
        wanted = table.columns if only is None else map(table.column, as_names(only))
        self.columns = [name for name in dict.fromkeys(wanted) if name not in unwanted]
        if len(self.columns) > MOST_COLUMNS:
            raise InputError(f"{table.name} has more than {MOST_COLUMNS:,} columns of features.")
        known = known or {}
        self._fields = _field_names(self.columns, known)
        self._is_numeric = {
            column: known[field] is float
            for column, field in self._fields.items()
            if field in known
        }

    def fields(self, table: Table, order: np.ndarray | None = None) -> Iterator[Fields]:
        """Checked examples without their missing cells, for the rows in `order`."""
        order = np.arange(len(table)) if order is None else order
        parts = [part for column in self.columns for part in self._typed(table, column)]
        if not parts:
            yield from ({} for _ in order)
            return
        names = [self._fields[part.name] for part in parts]
        frame = pl.DataFrame({str(place): part for place, part in enumerate(parts)})
        has_gaps = any(part.has_nulls() for part in parts)
        stride = max(CELLS_AT_ONCE // len(parts), 64)
        for start in range(0, len(order), stride):
            for cells in frame[order[start : start + stride]].rows():
                pairs = zip(names, cells, strict=True)
                yield {name: x for name, x in pairs if x is not None} if has_gaps else dict(pairs)

    def _typed(self, table: Table, column: str) -> list[pl.Series]:
        """The column's numbers, its strings, or both if it has such values as 2, 4 and more."""
        numbers = table.try_numbers(column).fill_nan(None)
        if self._is_numeric.get(column, True) and not numbers.has_nulls():
            self._is_numeric[column] = True
            return [_within_range(table, numbers)]

        cells, numbers = _with_other_spellings(table.labels(column, allow_empty=True), numbers)
        is_word = numbers.is_null() & ~cells.str.to_lowercase().is_in(MISSING)
        is_dressed = is_word & cells.str.contains(_DRESSED_NUMBER)
        dressed = int(is_dressed.sum())
        numeric, words = numbers.count() + dressed, int(is_word.sum()) - dressed
        if column not in self._is_numeric:
            if not numeric + words:
                return []
            self._is_numeric[column] = numeric > words
        if not self._is_numeric[column]:
            return [cells.set(cells == "", None)]
        _refuse(table, column, is_dressed, "write a plain number, without units or thousands marks")
        return [_within_range(table, numbers), *([cells.set(~is_word, None)] if words else [])]


def _field_names(columns: list[str], known: Iterable[str]) -> dict[str, str]:
    """Each column's own name, unless a known field differs from it only as `Next State` may."""
    known, present = set(known), set(columns)
    spare = {column_key(field): field for field in sorted(known - present)}
    return {
        column: column if column in known else spare.pop(column_key(column), column)
        for column in columns
    }


def _with_other_spellings(cells: pl.Series, numbers: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Read wide digits and hard spaces as plain ones, and true and false as 1 and 0."""
    if not cells.str.len_bytes().equals(cells.str.len_chars()):
        typed, cells = cells, cells.str.normalize("NFKC")
        numbers = numbers.fill_null(cells.set(cells == typed, None).cast(pl.Float64, strict=False))
    truths = cells.str.to_lowercase().replace_strict(_TRUTHS, default=None, return_dtype=pl.Float64)
    return cells, numbers.fill_null(truths)


def _within_range(table: Table, numbers: pl.Series) -> pl.Series:
    _refuse(table, numbers.name, numbers.abs() > LARGEST, "give a finite number, or leave it empty")
    return numbers


def _refuse(table: Table, column: str, is_bad: pl.Series, mend: str) -> None:
    for row in is_bad.arg_true().head(1):
        raise InputError(f"{table.where(row, column)} holds {table.text(column)[row]!r}; {mend}.")
