"""What every public call returns, and how a long one reports its progress."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

Progress = Callable[[float, float | None, str], None]
"""Called with the work done, the total (None while it is unknown) and a short note."""


def no_progress(done: float, total: float | None, note: str) -> None:
    """The default `Progress`, which shows nothing."""


class Result(ABC):
    """Prints as a short summary, in a terminal or a notebook. Dataclasses set `repr=False`."""

    @abstractmethod
    def summary(self) -> str:
        """A few lines for people."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""

    def __repr__(self) -> str:
        return self.summary()


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Align cells in columns: the first to the left, the others to the right."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def aligned(line: list[str]) -> str:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)]
        return "  ".join([line[0] + gaps[0], *map(str.__add__, gaps[1:], line[1:])]).rstrip()

    return "\n".join(map(aligned, lines))


def bound_text(bound: float) -> str:
    """Print an error bound with two digits, never as less than it is."""
    return f"{bound * 1.05:.1e}"


def _width(text: str) -> int:
    """On a terminal, where a Chinese character takes two columns."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
