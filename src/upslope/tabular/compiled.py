"""How the learners are compiled. Each wrapper for Python that is left out shortens a first run."""

from typing import Any

import numba

OPTIONS: Any = {
    "_nrt": False,  # as for the solvers' kernels
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_jit: Any = numba.njit

kernel = _jit(**OPTIONS, cache=True, nogil=True)
helper = _jit(**OPTIONS, no_cpython_wrapper=True, forceinline=True)  # only compiled code calls it
