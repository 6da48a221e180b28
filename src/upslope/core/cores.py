"""How many processor cores there are to use."""

import os


def cores() -> int:
    """Count the cores on which this process may run, up to `UPSLOPE_CORES` if that is set."""
    usable = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(_asked("UPSLOPE_CORES") or usable, usable)


def kernel_threads() -> int:
    """Count the threads for compiled loops: `NUMBA_NUM_THREADS` if it is set, or else `cores()`."""
    return _asked("NUMBA_NUM_THREADS") or cores()


def _asked(variable: str) -> int | None:
    value = os.environ.get(variable, "")
    return max(int(value), 1) if value.isdecimal() else None
