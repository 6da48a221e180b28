"""What a command shows on standard error while it works."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from upslope.core.result import Progress

COMPILING = "compiling"
NOTICE = "Compiling; a first run takes longer."
NOTICE_AFTER = 2.0  # seconds. The note also covers loading from JAX's cache, which takes less.


def show_progress() -> AbstractContextManager[Progress]:
    """A bar on a terminal; elsewhere one line, and only if code has to be compiled."""
    return _bar() if sys.stderr.isatty() else _notice()


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.BarColumn(bar_width=24),
        rich.TaskProgressColumn(),
        rich.TimeElapsedColumn(),
        rich.TextColumn("{task.description}", markup=False),
    )
    with rich.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)
        with _when_numba_compiles(lambda: bar.update(task, description=COMPILING, refresh=True)):
            yield lambda done, total, note: bar.update(
                task, completed=done, total=total, description=note
            )


@contextmanager
def _notice() -> Iterator[Progress]:
    unsaid = threading.Lock()  # whoever takes it prints, and never gives it back
    timer: threading.Timer | None = None

    def say() -> None:
        if unsaid.acquire(blocking=False):
            print(NOTICE, file=sys.stderr, flush=True)

    def progress(done: float, total: float | None, note: str) -> None:
        nonlocal timer
        is_compiling = note.startswith(COMPILING)
        if is_compiling and timer is None:
            timer = threading.Timer(NOTICE_AFTER, say)
            timer.start()
        elif timer is not None and not is_compiling:
            timer.cancel()
            timer = None

    with _when_numba_compiles(say):
        try:
            yield progress
        finally:
            progress(0, None, "done")


@contextmanager
def _when_numba_compiles(call: Callable[[], object]) -> Iterator[None]:
    """Listen to the log of `core.compiling`, which a command that needs no Numba never imports."""

    def listen(record: logging.LogRecord) -> bool:
        call()
        return False

    logger = logging.getLogger("upslope.core.compiling")
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(listen)
    try:
        yield
    finally:
        logger.removeFilter(listen)
        logger.setLevel(level)
