"""Output folders: one writer at a time, and never over somebody's files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from upslope.core.errors import InputError


def check_empty(folder: Path) -> None:
    # Hidden files do not count: a writer that was killed early leaves its lock and scratch files.
    if folder.exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise InputError(f"{folder} exists and is not an empty folder; choose another --out.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out. The system frees the lock however this process ends."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {folder}.") from None
    with lock:
        for leftover in folder.glob(".*.partial.*"):
            leftover.unlink()
        yield


def default_folder(parent: str, env: str, resume: bool) -> Path:
    """PARENT/NAME, then PARENT/NAME-2 and so on: the next free one, or the latest to resume."""
    name = re.sub(r"[^\w.-]+", "-", Path(env).name.replace(".py:", "-")).strip("-.") or "run"
    latest, candidate, number = None, Path(parent, name), 1
    while candidate.exists():
        number += 1
        latest, candidate = candidate, Path(parent, f"{name}-{number}")
    return latest if resume and latest else candidate
