"""Ctrl-C and SIGTERM as one exception, so that both save what was done."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def interruptible(wanted: bool = True) -> Iterator[Callable[[], None]]:
    """Have SIGTERM act as Ctrl-C does, unless the caller has handlers of their own.

    Python drops an exception raised inside JAX's garbage-collection hook, so the signal is also
    remembered, and the function that is yielded raises it again.
    """
    received: list[int] = []

    def check() -> None:
        if received:
            raise KeyboardInterrupt

    def handle(number: int, _: object) -> None:
        received.append(number)
        check()

    defaults = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    possible = wanted and threading.current_thread() is threading.main_thread()
    taken = [
        number
        for number, usual in defaults.items()
        if possible and signal.getsignal(number) == usual
    ]
    for number in taken:
        signal.signal(number, handle)
    try:
        yield check
    finally:
        for number in taken:
            signal.signal(number, defaults[number])  # type: ignore[arg-type]
