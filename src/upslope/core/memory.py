"""Refusing work that cannot fit, before the system kills the process for trying."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

from upslope.core.errors import InputError

ALWAYS_FITS = 100_000_000  # bytes; smaller requests do not pay for a look at the limits


def memory_limit() -> float:
    """Find the most bytes that this process can have: the machine's, its container's or its own."""
    if sys.platform == "win32":  # where an allocation that cannot be met fails at once
        return math.inf
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    with suppress(OSError, ValueError):  # no container, or one whose limit is "max"
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_bytes()))
    return min(limit for limit in limits if limit > 0)


def check_memory(needed: float, what: str, mend: str) -> None:
    """Raise `InputError` if `what` needs more bytes than this process can have."""
    if needed > ALWAYS_FITS and needed > (limit := memory_limit()):
        raise InputError(
            f"{what} would take {needed / 1e9:,.1f} GB of memory, and there is {limit / 1e9:,.1f}; "
            f"{mend}."
        )
