"""Reading and writing tables: CSV and TSV (also gzipped), Parquet, Arrow and data frames.

    table = read_table("log.csv", expect=["arm", "reward"])
    arms, rewards = table.labels("arm"), table.numbers("reward")

The cells of a text file stay text until a caller asks for numbers, so `01`, `1` and `NA` are
three names. Columns are found whatever their case, spaces, hyphens and underscores.
"""

import csv
import os
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from upslope.core.errors import InputError
from upslope.core.files import PathLike, atomic_path
from upslope.core.table_layout import (
    ARROW_SUFFIXES,
    PARQUET_SUFFIXES,
    THOUSANDS,
    Layout,
    column_key,
    find_layout,
)

TableSource = Any
"""A path, a Polars or pandas data frame, or a mapping of column names to columns."""

_FORMULA = r"^\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|^[\t\r]"  # also in their full-width forms


@dataclass(frozen=True)
class Table:
    """A table, or one batch of it, without its empty rows."""

    frame: pl.DataFrame
    name: str
    """How messages refer to it."""
    row_numbers: pl.Series
    """Each row's number in the source, as a spreadsheet shows it."""
    layout: Layout | None = None

    def __len__(self) -> int:
        return self.frame.height

    @property
    def columns(self) -> list[str]:
        """The names, as the source has them."""
        return self.frame.columns

    def find(self, *names: str) -> str | None:
        """The column that goes by the first of `names` that is present, if any is."""
        for name in names:
            if name in self.columns:
                return name
            found = [column for column in self.columns if column_key(column) == column_key(name)]
            if len(found) > 1:
                raise InputError(f"{self.name} has several columns like {name!r}: {found}.")
            if found:
                return found[0]
        return None

    def column(self, *names: str) -> str:
        """Like `find`, for a column that has to be there."""
        if (found := self.find(*names)) is None:
            present = ", ".join(self.columns[:20]) + (", ..." if len(self.columns) > 20 else "")
            raise InputError(f"{self.name} has no column {names[0]!r}; it has {present}.")
        return found

    def where(self, row: int, column: str) -> str:
        """A cell's place, to begin a message with; `row` counts this table's rows from 0."""
        return f"{self.name}, row {self.row_numbers[int(row)]}, column {column!r}"

    def text(self, column: str) -> pl.Series:
        """The cells as typed; an empty one is the empty text."""
        cells = self.frame[self.column(column)]
        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            cells = pl.Series(cells.name, [None if x is None else str(x) for x in cells.to_list()])
        return cells.cast(pl.String).fill_null("")

    def labels(self, column: str, allow_empty: bool = False) -> pl.Series:
        """The cells as names: without outer spaces, and with one spelling for each accent."""
        names = self.text(column).str.strip_chars()
        lengths = names.str.len_bytes()
        if not allow_empty and lengths.min() == 0:
            raise InputError(f"{self.where(lengths.arg_min() or 0, names.name)} is empty.")
        is_ascii = lengths.equals(names.str.len_chars())
        return names if is_ascii else names.str.normalize("NFC")

    def try_numbers(self, column: str) -> pl.Series:
        """The cells as floats, with null for each that is empty or not plainly a number."""
        cells = self.frame[self.column(column)]
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            return cells.cast(pl.Float64)
        cells = self.text(column)
        numbers = cells.cast(pl.Float64, strict=False)
        decimal_comma = self.layout is not None and self.layout.decimal_comma
        if not numbers.has_nulls() and not decimal_comma:
            return numbers
        cells = cells.str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True)
        if self.layout is None or (self.layout.separator == "," and not decimal_comma):
            return cells.cast(pl.Float64, strict=False)
        numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        thousands_mark = "." if decimal_comma else ","
        unclear = cells.str.contains(THOUSANDS) & cells.str.contains(thousands_mark, literal=True)
        return numbers.set(unclear, None)

    def numbers(self, column: str, allow_empty: bool = False) -> np.ndarray:
        """The cells as finite floats; with `allow_empty`, an empty cell is NaN."""
        numbers = self.try_numbers(column)
        bad = ~numbers.is_finite().fill_null(False)
        if bad.any():
            cells = self.text(column).str.strip_chars()
            if allow_empty:
                bad &= cells != ""
            for row in bad.arg_true().head(1):
                problem = f"holds {cells[row][:40]!r}" if cells[row] else "is empty"
                raise InputError(
                    f"{self.where(row, numbers.name)} {problem}; it needs a finite number, "
                    "without units or thousands marks."
                )
        return numbers.to_numpy()


def read_table(
    source: TableSource, expect: Collection[str] = (), numeric: Collection[str] = ()
) -> Table:
    """Read a whole table.

    Args:
        source: A path, a data frame, or a mapping of column names to columns.
        expect: Column names that help to find the header under title rows.
        numeric: The columns that hold numbers, if the caller knows. They alone then tell whether
            the file has decimal commas, which may also be quoted in a comma-separated file.

    Raises:
        InputError: The source cannot be read, or has no rows.
    """
    with _reading(source) as name:
        scan, layout = _scan(source, expect, numeric)
        table = _table(scan.collect(), name, layout, rows_before=0)
    if not len(table):
        raise InputError(f"{name} has no rows of data.")
    return table


def read_batches(
    source: TableSource,
    expect: Collection[str] = (),
    rows: int = 50_000,
    numeric: Collection[str] = (),
) -> Iterator[Table]:
    """Like `read_table`, at most `rows` at a time, in memory that does not grow with the table."""
    rows_before, empty = 0, True
    with _reading(source) as name:
        scan, layout = _scan(source, expect, numeric)
        for frame in scan.collect_batches(chunk_size=rows):
            if len(table := _table(frame, name, layout, rows_before)):
                empty = False
                yield table
            rows_before += frame.height
    if empty:
        raise InputError(f"{name} has no rows of data.")


def write_table(path: PathLike, columns: pl.DataFrame | Mapping[str, Any]) -> None:
    """Write Parquet, Arrow, TSV or CSV, by suffix, over whatever is there (see `check_writable`).

    In text files, a name that a spreadsheet would run as a formula gets an apostrophe before it.
    """
    frame = pl.DataFrame(columns)
    with atomic_path(path) as scratch:
        try:
            _write(frame, scratch.absolute())  # Polars would expand a tilde
        except pl.exceptions.ComputeError as error:  # which is how its Parquet meets a full disk
            raise OSError(str(error).partition("\n")[0]) from error


def _write(frame: pl.DataFrame, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        frame.write_parquet(path)
    elif suffix in ARROW_SUFFIXES:
        frame.write_ipc(path)
    else:
        header = _defused(pl.Series(frame.columns))
        safe = (_defused(cells).alias(name) for name, cells in zip(header, frame, strict=True))
        pl.DataFrame(safe).write_csv(
            path,
            separator="\t" if ".tsv." in path.name.lower() + "." else ",",
            compression="gzip" if suffix == ".gz" else "uncompressed",
        )


def _defused(cells: pl.Series) -> pl.Series:
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    cells = cells.cast(pl.String)
    runs = cells.str.contains(_FORMULA) & cells.cast(pl.Float64, strict=False).is_null()
    return ("'" + cells).zip_with(runs, cells) if runs.any() else cells


@contextmanager
def _reading(source: TableSource) -> Iterator[str]:
    """Yield the source's name, and turn the libraries' complaints about it into bad input."""
    name = str(source) if isinstance(source, str | os.PathLike) else "The table"
    try:
        yield name
    except (
        pl.exceptions.PolarsError,
        UnicodeError,
        OSError,
        EOFError,
        zlib.error,
        csv.Error,
    ) as error:
        cause = str(error).strip().partition("\n")[0]
        if "utf-8" in cause.lower():
            cause = "it is not UTF-8 text; save it as CSV UTF-8"
        elif "more fields" in cause:
            cause = "a row has more cells than the header; quote text that holds the separator"
        raise InputError(f"{name} cannot be read as a table: {cause}.") from error


def _scan(
    source: TableSource, expect: Collection[str], numeric: Collection[str]
) -> tuple[pl.LazyFrame, Layout | None]:
    if not isinstance(source, str | os.PathLike):
        return _frame(source).lazy(), None
    path = Path(source).absolute()  # Polars would fetch a URL and expand a tilde
    if not path.is_file():
        raise InputError(f"There is no file {source}.")
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return pl.scan_parquet(path, glob=False), None
    if path.suffix.lower() in ARROW_SUFFIXES:
        return pl.scan_ipc(path, glob=False), None
    layout = find_layout(path, expect, numeric)
    if not any(layout.columns):
        raise InputError(f"{source} is empty.")
    columns = _named(layout.columns, str(source))
    scan = pl.scan_csv(
        path,
        glob=False,
        has_header=False,
        skip_lines=layout.lines_before_data,
        separator=layout.separator,
        eol_char=layout.line_end,
        schema=dict.fromkeys(columns, pl.String),
        missing_columns="insert",
        raise_if_empty=False,
    )
    # Spreadsheets leave nameless columns at the right.
    last = max(position for position, name in enumerate(layout.columns) if name.strip())
    return scan.select(pl.nth(range(last + 1))), layout._replace(columns=columns)


def _named(header: Sequence[str], source: str) -> list[str]:
    names = [name.strip() or f"column {place}" for place, name in enumerate(header, 1)]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{source} has two columns named {twice!r}; rename one.")
    return names


def _frame(source: TableSource) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source
    if not hasattr(source, "items"):
        raise InputError(f"A table is a path or a data frame, not a {type(source).__name__}.")
    return pl.DataFrame([_series(str(name), cells) for name, cells in source.items()])


def _series(name: str, cells: Any) -> pl.Series:
    if hasattr(cells, "isna"):  # pandas, which Polars converts only where PyArrow is installed
        plain = isinstance(cells.dtype, np.dtype) and cells.dtype != object
        cells = cells.to_numpy() if plain else cells.to_numpy(object, na_value=None).tolist()
    if isinstance(cells, list) and any(isinstance(cell, tuple) for cell in cells):
        cells = [None if cell is None else str(cell) for cell in cells]
    return pl.Series(name, cells, strict=False, nan_to_null=True)


def _table(frame: pl.DataFrame, name: str, layout: Layout | None, rows_before: int) -> Table:
    first = rows_before + 1 + (layout.header_row if layout else 0)
    table = Table(frame, name, pl.int_range(first, first + frame.height, eager=True), layout)
    blank = pl.repeat(True, frame.height, eager=True)
    for cells in frame.iter_columns():
        is_text = cells.dtype == pl.String
        blank &= (cells.str.strip_chars() == "").fill_null(True) if is_text else cells.is_null()
        if not blank.any():
            return table
    return replace(table, frame=frame.filter(~blank), row_numbers=table.row_numbers.filter(~blank))
