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
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
        for line in lines
    )
