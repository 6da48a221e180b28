"""Models and policies in NumPy's files. Nothing is unpickled."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from upslope.core.errors import InputError
from upslope.core.memory import check_memory
from upslope.mdp.model import MDP

MOST_BYTES = 16_000_000_000
NPZ_NAMES = {
    "P": ("p", "t", "transitions", "tx_mat"),
    "R": ("r", "rewards", "reward", "r_mat"),
    "start": ("start", "mu", "d_0"),
    "gamma": ("gamma", "discount"),
    "horizon": ("horizon",),
    "layout": ("layout",),
}


def read_npz(path: Path) -> MDP:
    """Read a model whose arrays go by any of `NPZ_NAMES`."""
    saved = read_arrays(path, {name for names in NPZ_NAMES.values() for name in names})
    found: dict[str, Any] = {
        role: saved[name] if saved[name].ndim else saved[name].item()
        for role, names in NPZ_NAMES.items()
        for name in reversed(names)
        if name in saved
    }
    if "P" not in found or "R" not in found:
        raise InputError(f"{path} needs arrays named P and R (or tx_mat and r_mat).")
    layout = found.pop("layout", "sas" if "tx_mat" in saved else None)
    return MDP.from_arrays(found.pop("P"), found.pop("R"), layout, **found)


def read_arrays(path: Path, wanted: Collection[str]) -> dict[str, np.ndarray]:
    """Those arrays of an `.npz` that are wanted, by their names in lower case."""
    with _reading(path), zipfile.ZipFile(path) as archive:
        entries = {entry.filename.lower().removesuffix(".npy"): entry for entry in archive.filelist}
        entries = {name: entry for name, entry in entries.items() if name in wanted}
        if (size := sum(entry.file_size for entry in entries.values())) > MOST_BYTES:
            raise InputError(f"{path} unpacks to {size:,} bytes; the limit is {MOST_BYTES:,}.")
        check_memory(size, f"Unpacking {path}", "give the model as a table")
        return {name: np.lib.format.read_array(archive.open(entries[name])) for name in entries}


def read_array(path: Path) -> np.ndarray:
    """The array in an `.npy`."""
    with _reading(path), path.open("rb") as file:
        return np.lib.format.read_array(file)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    # A damaged header can claim any size, method or syntax, and each fails in a way of its own.
    bad_zip = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError
    bad_array = ValueError, TypeError, SyntaxError, TokenError, OverflowError, MemoryError
    try:
        yield
    except InputError:
        raise
    except (*bad_zip, *bad_array) as error:
        raise InputError(f"{path} cannot be read as plain arrays: {error}.") from error
