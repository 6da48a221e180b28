"""How this package's loops are compiled, and shared among threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

_jit: Any = numba.njit
_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy"}

# Kernels are handed their arrays and allocate none. That lets them run without Numba's reference
# counting, which makes a loop over short rows several times slower.
kernel = _jit(**_OPTIONS, _nrt=False, fastmath={"contract"})
reordering_kernel = _jit(**_OPTIONS, _nrt=False, fastmath={"contract", "reassoc"})
exact_kernel = _jit(**_OPTIONS, _nrt=False)  # every operation is rounded just as it is written
allocating_kernel = _jit(**_OPTIONS, _nrt=True)
inlined = _jit(inline="always")

THREADS: int = vars(numba.config)["NUMBA_NUM_THREADS"]
# Waking a thread costs about as much as visiting half this many outcomes.
OUTCOMES_PER_THREAD = 200_000


@inlined
def span(first: np.ndarray, index: int) -> range:
    """`range(first[index], first[index + 1])`, unsigned to spare the test for negatives."""
    at = np.uint64(index)
    return range(np.uint64(first[at]), np.uint64(first[at + np.uint64(1)]))


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, index)` asks for that element ahead of its use."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        hints = [ir.IntType(32)(hint) for hint in (0, 3, 1)]  # to read, soon, as data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(hint.type for hint in hints)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *hints])

    return numba.void(array, numba.uint64), generate


prefetch: Any = intrinsic(_prefetch)


def in_threads(loop: Callable[..., Any], count: int, outcomes: int, *arguments: Any) -> list[Any]:
    """Call `loop(*arguments, begin, end)` on parts of `range(count)`, and list the results.

    These are plain threads: Numba's own abort the process when it forks, or when two Python
    threads use them at once, depending on the platform.
    """
    threads = min(THREADS, outcomes // OUTCOMES_PER_THREAD)
    if threads < 2:
        return [loop(*arguments, 0, count)]
    first, *others = pairwise(count * part // threads for part in range(threads + 1))
    running = [_pool(os.getpid()).submit(loop, *arguments, *part) for part in others]
    return [loop(*arguments, *first), *(future.result() for future in running)]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(THREADS, "upslope")
