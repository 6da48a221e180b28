"""A SQLite connection must not cross a fork, and web servers fork after loading their code."""

import os
import threading
import weakref
from contextlib import AbstractContextManager, ExitStack
from typing import Protocol


class Pausable(Protocol):
    """Something that has a connection."""

    def paused(self) -> AbstractContextManager[None]:
        """Wait for work in hand, disconnect, and let no more begin."""


_registered: weakref.WeakSet[Pausable] = weakref.WeakSet()
_lock = threading.Lock()
_pauses = ExitStack()


def pause_around_forks(holder: Pausable) -> None:
    """For as long as it lives."""
    with _lock:
        _registered.add(holder)


def _before_fork() -> None:
    _pauses.enter_context(_lock)
    for holder in list(_registered):
        _pauses.enter_context(holder.paused())


def _after_fork() -> None:
    _pauses.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
