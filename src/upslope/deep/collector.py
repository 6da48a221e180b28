"""What the trainer asks of a source of experience."""

from typing import Any, NamedTuple, Protocol

from upslope.deep.metrics import Report
from upslope.deep.update import State


class Turn(NamedTuple):
    """A run's request for at most `most` updates after the `done` so far."""

    seed: int
    state: State
    episodes: Any
    done: int
    most: int


class Outcome(NamedTuple):
    state: State
    episodes: Any
    report: Report
    """A row for each update that was made."""


class Collector(Protocol):
    lanes: int
    """How many runs it can advance at once."""
    initial: Any
    """A new run's episodes under way."""

    def advance(self, turns: list[Turn]) -> list[Outcome]: ...

    def close(self) -> None: ...
