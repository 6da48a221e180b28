"""A learning curve from metrics.csv, in the same time and memory however long the file is."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

COLUMNS = ("steps", "seconds", "mean_return")
ROWS_SAMPLED = 400
_LONGEST_LINE = 1024


def read_metrics(path: Path) -> np.ndarray:
    """[row, column] for evenly spread rows, with the first and the last complete one."""
    with path.open("rb") as file:
        header = file.readline().decode("utf-8-sig").strip().split(",")
        if missing := [name for name in COLUMNS if name not in header]:
            raise ValueError(f"it has no column {missing[0]}")
        places = [header.index(name) for name in COLUMNS]
        # A run that is under way may have written half of its last line.
        lines = [line for line in _spread_lines(file) if line.endswith(b"\n") and line.strip()]
    rows = [line.split(b",") for line in lines]
    if any(len(cells) != len(header) for cells in rows):
        raise ValueError(f"a row does not have {len(header)} cells")
    numbers = [float(cells[place].strip() or "nan") for cells in rows for place in places]
    table = np.reshape(numbers, (-1, len(COLUMNS)))
    if not np.isfinite(table[:, :2]).all():
        raise ValueError("a row lacks its steps or seconds")
    return table[np.unique(table[:, 0], return_index=True)[1]]


def _spread_lines(file: BinaryIO) -> Iterator[bytes]:
    start, size = file.tell(), os.fstat(file.fileno()).st_size
    stride = (size - start) // ROWS_SAMPLED
    for line in iter(file.readline, b""):
        yield line
        if stride > len(line):
            file.seek(stride - len(line), os.SEEK_CUR)
            file.readline()
    if size - start > _LONGEST_LINE:
        file.seek(size - _LONGEST_LINE)
        yield from file.readlines()[1:][-2:]
