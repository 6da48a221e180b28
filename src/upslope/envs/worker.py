"""A process that holds some copies of an environment, and the handle on it.

It is a new interpreter, never a fork: JAX's threads do not survive one.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import traceback
from typing import Any

import cloudpickle

from upslope.core.errors import InputError, UpslopeError
from upslope.envs.find import find_maker
from upslope.envs.separate import SeparateCopies
from upslope.envs.spaces import Spaces

_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from upslope.envs.worker import serve; serve()"


class Worker:
    def __init__(self, maker_arguments: tuple[Any, ...], spaces: Spaces, count: int) -> None:
        order = cloudpickle.dumps((maker_arguments, spaces, count))
        command = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
        self._process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._write(order)

    def send(self, calls: list[tuple[str, tuple[Any, ...]]]) -> None:
        """Have the worker call these methods of its `SeparateCopies`."""
        self._write(pickle.dumps(calls))

    def receive(self) -> tuple[Any, Any, Any]:
        """The last call's result, and the observations and masks after it."""
        try:
            reply = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise UpslopeError(
                f"A worker process died while stepping the environment (status "
                f"{self._process.wait()}); --workers 1 keeps all copies in one process."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired, OSError):
            self._process.communicate(timeout=2)  # closing its input asks it to end
        self._process.kill()
        self._process.wait()

    def _write(self, message: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` reports the death
            self._process.stdin.write(message)
            self._process.stdin.flush()


def serve() -> None:
    """Answer the trainer until it closes the pipe, which it does however it ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # an environment may print
    with contextlib.suppress(EOFError, BrokenPipeError):
        try:
            maker_arguments, spaces, count = pickle.load(sys.stdin.buffer)
            with contextlib.closing(
                SeparateCopies(find_maker(*maker_arguments), spaces, count)
            ) as copies:
                while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
                    results = [
                        getattr(copies, name)(*given)
                        for name, given in pickle.load(sys.stdin.buffer)
                    ]
                    pickle.dump((results[-1], copies.observations, copies.masks), replies)
                    replies.flush()
        except Exception as error:
            failure = UpslopeError(
                f"The environment failed in a worker process:\n{traceback.format_exc()}"
            )
            pickle.dump(
                InputError(str(error)) if isinstance(error, InputError) else failure, replies
            )
            replies.flush()
