"""Where the table sits in a text file: its separator, its header row and its decimal mark."""

import csv
import gzip
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import NamedTuple

SEPARATORS = "\t;,|"  # ties go to the first: commas also occur inside numbers and text
SAMPLE_CHARACTERS = 1 << 20
SAMPLE_ROWS = 200
HEADER_WITHIN_ROWS = 30
THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 and 1.234 each have two readings

csv.field_size_limit(max(csv.field_size_limit(), SAMPLE_CHARACTERS))


class Layout(NamedTuple):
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


def find_layout(path: Path, expect: Collection[str]) -> Layout:
    """Lay out a file from its first rows; names in `expect` help to pass over title rows."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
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
    decimal_comma = separator != "," and any(
        re.fullmatch(r"[+-]?[\d.]+,\d+", cell) and not re.match(THOUSANDS, cell)
        for cells, _ in rows[header + 1 :]
        for cell in cells
    )
    line_end = "\r" if "\r" in sample and "\n" not in sample else "\n"
    return Layout(separator, line_end, top[header], header + 1, rows[header][1], decimal_comma)


def _split(sample: str, separator: str) -> list[tuple[list[str], int]]:
    """The first rows, each with the number of the line on which it ends."""
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
    return [(cells, reader.line_num) for cells in islice(reader, SAMPLE_ROWS)]
