"""Sharing a compiled loop among threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

from upslope.core.cores import kernel_threads

THREADS = kernel_threads()
# Waking a thread costs about as much as visiting half this many outcomes.
OUTCOMES_PER_THREAD = 200_000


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
