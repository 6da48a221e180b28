"""How many processor cores there are to use."""

import os


def cores() -> int:
    """Count the cores on which this process may run, up to `UPSLOPE_CORES` if that is set."""
    found = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(_asked("UPSLOPE_CORES") or found or 1, found or 1)


def kernel_threads() -> int:
    """Count the threads for compiled loops: `NUMBA_NUM_THREADS` if it is set, or else `cores()`."""
    return _asked("NUMBA_NUM_THREADS") or cores()


def _asked(variable: str) -> int | None:
    value = os.environ.get(variable, "")
    return max(int(value), 1) if value.isdecimal() else None
