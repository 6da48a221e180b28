"""How every Numba loop is compiled, and where the result is kept.

Compiled code goes where Numba puts it: in `NUMBA_CACHE_DIR`, else beside the source, else in the
user's cache folder. If none of them can be written, each process compiles for itself.
"""

import hashlib
import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, event
from numba.core.runtime import rtsys

_jit: Any = numba.njit  # its annotations leave out `_nrt`

OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
"""For `overload(jit_options=)`. Without `_nrt`, Numba counts no references to arrays, which makes
a loop over short rows several times faster; such code cannot allocate."""


def compiler(*, fastmath: bool | set[str] = False, allocates: bool = False) -> Callable[[Any], Any]:
    """Make a decorator for loops that Python calls.

    They release the interpreter lock, divide by zero as NumPy does, and are cached on disk.

    Args:
        fastmath: The liberties that LLVM may take with floats, or True for all of them.
        allocates: Whether the loop makes or returns arrays.
    """

    def decorate(function: Any) -> Any:
        compiled = _jit(function, **(OPTIONS | {"_nrt": allocates}), nogil=True, fastmath=fastmath)
        with suppress(RuntimeError):  # there is no place to write
            compiled._cache = _DiskCache(function)
        return compiled

    return decorate


kernel = compiler(fastmath={"contract"})
reordering_kernel = compiler(fastmath={"contract", "reassoc"})
exact_kernel = compiler()  # every operation is rounded just as it is written
allocating_kernel = compiler(allocates=True)

# Only compiled code calls these two. Each wrapper for Python that is left out shortens a first run.
helper = _jit(**OPTIONS, no_cpython_wrapper=True, forceinline=True)
inlined = _jit(inline="always")  # pasted into each caller, whose options it takes


@inlined
def span(first: np.ndarray, index: int) -> range:
    """`range(first[index], first[index + 1])`, unsigned to spare the test for negatives."""
    at = np.uint64(index)
    return range(np.uint64(first[at]), np.uint64(first[at + np.uint64(1)]))


class _DiskCache(caching.FunctionCache):
    """Numba's cache, but stale once any kernel of the package changes, and safe on a full disk.

    Numba's own looks at the function's file alone, and would run an old callee after an upgrade.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _kernels_digest(Path(inspect.getfile(function)).parent)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first set up its whole compiler, which takes a third of a short command.
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


@cache
def _kernels_digest(package: Path) -> bytes:
    sources = (file.read_bytes() for file in sorted(package.glob("*.py")))
    kernels = b"".join(source for source in sources if __name__.encode() in source)
    return hashlib.sha256(Path(__file__).read_bytes() + kernels).digest()


class _Announcer(event.Listener):
    """Logs each compilation, so that the command can say why it waits without importing Numba."""

    def on_start(self, started: Any) -> None:
        logging.getLogger(__name__).info("compiling %s", started.data["dispatcher"])

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
