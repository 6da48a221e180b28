"""Keeping BLAS to one thread during a fit that makes many small calls."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.RLock()  # limits that overlapped would not be restored


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On a busy machine, BLAS's threads wait for each other so long that a fit takes many times
    as long. On an idle one they gain little at these sizes."""
    with _lock, _libraries("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"):
        yield


@cache
def _libraries(has_scipy: bool) -> ThreadpoolController:
    """Finding them takes a millisecond, so it is done again only once SciPy has brought its own."""
    return ThreadpoolController()
