"""A table's rows as examples: numbers where a column holds numbers, and otherwise strings."""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from upslope.core.errors import InputError
from upslope.core.tables import Table
from upslope.online.columns import LARGEST, MOST_COLUMNS, Fields

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
"""What stands for a missing value in a column of numbers."""
_DRESSED_NUMBER = r"^[-+(]?[$€£]?\s?-?(\d{1,3}([,.'\s]\d{3})+|\d+)([.,]\d+)?\s?[%$€£]?\)?$"
CELLS_AT_ONCE = 2**18
MOST_SPELLINGS = 10_000


def as_names(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


class ClassReader:
    """Reads a column of names, and refuses two that look like one name typed in two ways."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._spellings: dict[str, str] = {}

    def names(self, table: Table) -> pl.Series:
        names = table.labels(self._column)
        for name in names.unique(maintain_order=True).head(MOST_SPELLINGS):
            plain = unicodedata.normalize("NFKC", name).rstrip(".")
            # The letters a and A are two classes.
            first = self._spellings.setdefault(plain.casefold() if len(plain) > 2 else name, name)
            if first != name:
                mend = f"an earlier row has {first!r}, so spell them alike or tell them apart"
                _refuse(table, names.name, names == name, mend)
        return names


class FieldReader:
    """Reads chosen columns, by default all, and keeps each one's kind from batch to batch."""

    def __init__(
        self,
        table: Table,
        leave_out: Sequence[str],
        ignore: Sequence[str] = (),
        only: Sequence[str] | None = None,
    ) -> None:
        unwanted = {table.column(name) for name in (*leave_out, *as_names(ignore))}
        wanted = table.columns if only is None else map(table.column, as_names(only))
        self.columns = [name for name in dict.fromkeys(wanted) if name not in unwanted]
        if len(self.columns) > MOST_COLUMNS:
            raise InputError(f"{table.name} has more than {MOST_COLUMNS:,} columns of features.")
        self._is_numeric: dict[str, bool] = {}

    def fields(self, table: Table, order: np.ndarray | None = None) -> Iterator[Fields]:
        """Checked examples without their missing cells, for the rows in `order`."""
        order = np.arange(len(table)) if order is None else order
        parts = [part for column in self.columns for part in self._typed(table, column)]
        names = [part.name for part in parts]
        stride = max(CELLS_AT_ONCE // max(len(parts), 1), 1)
        for start in range(0, len(order), stride):
            rows = order[start : start + stride]
            for _, *cells in zip(rows, *(part[rows].to_list() for part in parts), strict=True):
                yield {name: x for name, x in zip(names, cells, strict=True) if x is not None}

    def _typed(self, table: Table, column: str) -> list[pl.Series]:
        """The column's numbers, its strings, or both if it has such values as 2, 4 and more."""
        numbers = table.try_numbers(column).fill_nan(None)
        if numbers.has_nulls() or self._is_numeric.get(column) is False:
            cells = table.labels(column, allow_empty=True)
            if not cells.str.len_bytes().equals(cells.str.len_chars()):
                typed, cells = cells, cells.str.normalize("NFKC")  # wide digits, hard spaces
                read = cells.set(cells == typed, None).cast(pl.Float64, strict=False)
                numbers = numbers.fill_null(read)
            is_word = numbers.is_null() & ~cells.str.to_lowercase().is_in(MISSING)
            is_dressed = is_word & cells.str.contains(_DRESSED_NUMBER)
            numeric, words = (
                numbers.count() + int(is_dressed.sum()),
                int((is_word & ~is_dressed).sum()),
            )
            if not numeric + words or not self._is_numeric.setdefault(column, numeric > words):
                is_text = self._is_numeric.get(column) is False
                return [cells.set(cells == "", None)] if is_text else []
            _refuse(table, column, is_dressed, "write it without units or thousands marks")
            parts = [numbers, cells.set(~is_word, None)] if words else [numbers]
        else:
            self._is_numeric[column], parts = True, [numbers]
        _refuse(table, column, numbers.abs() > LARGEST, "give a finite number, or leave it empty")
        return parts


def _refuse(table: Table, column: str, is_bad: pl.Series, mend: str) -> None:
    for row in is_bad.arg_true().head(1):
        raise InputError(f"{table.where(row, column)} holds {table.text(column)[row]!r}; {mend}.")
