"""Numba's decorator for the loops that run for every example."""

from typing import Any

import numba


def allocation_free(**options: Any) -> Any:
    """Compile without counting references to arrays, which can cost more than a small loop."""
    njit: Any = numba.njit  # its annotations leave out `_nrt`
    return njit(cache=True, error_model="numpy", _nrt=False, **options)
