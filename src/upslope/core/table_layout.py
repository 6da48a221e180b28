"""Where the table sits in a text file: its separator, its header row and its decimal mark."""

import csv
import gzip
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from itertools import compress, islice
from pathlib import Path
from typing import NamedTuple

from upslope.core.errors import InputError

PARQUET_SUFFIXES = (".parquet", ".pq")
ARROW_SUFFIXES = (".arrow", ".arr", ".feather", ".ipc")
TABLE_SUFFIXES = (".csv", ".tsv", ".gz", *PARQUET_SUFFIXES, *ARROW_SUFFIXES)
SEPARATORS = "\t;,|"  # ties go to the first: commas also occur inside numbers and text
SAMPLE_CHARACTERS = 1 << 20
SAMPLE_ROWS = 200
HEADER_WITHIN_ROWS = 30
THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 and 1.234 each have two readings
DECIMAL_COMMA = r"[+\N{MINUS SIGN}-]?[\d.]+,\d+([eE][+-]?\d+)?"
# A gzipped file that unpacks to more than both of these is no ordinary table.
MOST_UNPACKED_BYTES, MOST_EXPANSION = 100_000_000, 200
DEFLATE_EXPANSION = 1032  # the most that the format can do

csv.field_size_limit(max(csv.field_size_limit(), SAMPLE_CHARACTERS))


class Layout(NamedTuple):
    """How a text file's table is written."""

    separator: str
    line_end: str
    columns: list[str]
    header_row: int
    """Counted from 1, as a spreadsheet shows it."""
    lines_before_data: int
    decimal_comma: bool
    """Some cell near the top can only be a number with a decimal comma."""


def column_key(name: str) -> str:
    """What is left of a column's name without case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def find_layout(path: Path, expect: Collection[str], numeric: Collection[str] = ()) -> Layout:
    """Lay out a file from its first rows. `expect` and `numeric` are as for `read_table`."""
    if gzipped := path.suffix.lower() == ".gz":
        _check_expansion(path)
    with (gzip.open if gzipped else open)(path, "rt", encoding="utf-8-sig", newline="") as file:
        sample = file.read(SAMPLE_CHARACTERS)
    keys = {column_key(name) for name in expect}

    def matches(cells: list[str]) -> int:
        return len(keys.intersection(map(column_key, cells)))

    def fit(separator: str) -> tuple[int, int]:
        rows = [cells for cells, _ in _split(sample, separator)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        named = max(map(matches, rows[:HEADER_WITHIN_ROWS]), default=0)
        return named, max(widths.values(), default=0)

    separator = max(SEPARATORS, key=fit)
    rows = _split(sample, separator) or [([], 0)]
    top = [cells for cells, _ in rows[:HEADER_WITHIN_ROWS]]
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in top]
    # A header fills its row, but for the nameless index column that data frames write.
    full = max(max(filled) - 1, min(max(filled), 2))
    header = max(range(len(top)), key=lambda row: (matches(top[row]), filled[row] >= full))
    # Names such as the grid cell 2,5 look like numbers, so known columns of numbers are trusted.
    numeric_keys = set(map(column_key, numeric))
    telling = [
        column_key(name) in numeric_keys if numeric else separator != "," for name in top[header]
    ]
    decimal_comma = any(
        re.fullmatch(DECIMAL_COMMA, cell) and not re.match(THOUSANDS, cell)
        for cells, _ in rows[header + 1 :]
        for cell in map(str.strip, compress(cells, telling))
    )
    line_end = "\r" if "\r" in sample and "\n" not in sample else "\n"
    return Layout(separator, line_end, top[header], header + 1, rows[header][1], decimal_comma)


def _check_expansion(path: Path) -> None:
    size = path.stat().st_size
    most = max(MOST_UNPACKED_BYTES, MOST_EXPANSION * size)
    if DEFLATE_EXPANSION * size > most:
        with gzip.open(path) as file:
            while file.read(1 << 20):
                if file.tell() > most:
                    raise InputError(
                        f"{path} unpacks to more than {MOST_EXPANSION} times its size; if that is "
                        "as it should be, unpack it first."
                    )


def _split(sample: str, separator: str) -> list[tuple[list[str], int]]:
    """The first rows, each with the number of the line on which it ends."""
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
    return [(cells, reader.line_num) for cells in islice(reader, SAMPLE_ROWS)]
