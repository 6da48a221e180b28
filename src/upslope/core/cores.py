"""How many processor cores there are to use."""

import os


def cores() -> int:
    """Count the cores on which this process may run."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def kernel_threads() -> int:
    """Count the threads for compiled loops: `NUMBA_NUM_THREADS` if it is set, or else `cores()`."""
    asked = os.environ.get("NUMBA_NUM_THREADS", "")
    return max(int(asked), 1) if asked.isdecimal() else cores()
