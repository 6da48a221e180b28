"""Reading text, and writing files so that nothing is half written or overwritten unasked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from upslope.core.errors import InputError

PathLike = str | os.PathLike[str]


def read_text(path: PathLike, most_bytes: int = 10_000_000) -> str:
    """Read a UTF-8 file that is not a table, with or without a byte-order mark.

    Args:
        path: The file.
        most_bytes: A larger file is refused unread.

    Returns:
        The text, with plain newlines whatever the file's line ends.

    Raises:
        InputError: The file is missing, too large, unreadable or not UTF-8.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if (size := path.stat().st_size) > most_bytes:
        raise InputError(f"{path} has {size:,} bytes; the limit is {most_bytes:,}.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def check_writable(path: PathLike, overwrite: bool) -> Path:
    """Refuse an output path that is taken or out of reach. Call it before the work."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file.")
    if path.exists() and not path.is_file():  # writing would replace the device or pipe itself
        raise InputError(f"{path} is not an ordinary file; name one.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name, or pass --overwrite.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{path} cannot be made: {folder} is not a folder that you can write to.")
    return path


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffix; it replaces `path` once it is safely on disk.

    Raises:
        OSError: Writing failed, as on a full disk. The message names `path`, which is unchanged.
    """
    path = Path(path)
    scratch = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        kept = " The earlier file is unchanged." if path.exists() else ""
        failure = OSError(f"Cannot write {path}: {error.strerror or error}.{kept}")
        failure.errno = error.errno
        raise failure from error
    finally:
        with suppress(OSError):
            scratch.unlink()
