"""Inverses of covariances by LAPACK, while other threads run: SciPy's wrappers hold the GIL."""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

from whyfit._arrays import Floats
from whyfit._kernels.compiling import kernel

_Routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)
_STEPS = [
    _Routine(get_cython_function_address("scipy.linalg.cython_lapack", name))
    for name in ("dpotrf", "dpotri")
]


@kernel
def _mirror(matrices: Floats) -> None:
    size = matrices.shape[1]
    for at in range(len(matrices)):
        for start in range(0, size, 8):  # a cache line of the upper triangle at a time
            for row in range(start, size):
                for column in range(start, min(start + 8, row)):
                    matrices[at, row, column] = matrices[at, column, row]


def invert_in_place(matrices: Floats) -> None:
    """Each of the `matrices` is float64, C-ordered, symmetric and positive definite."""
    size, failure = ctypes.byref(ctypes.c_int(matrices.shape[1])), ctypes.c_int()
    for matrix in matrices:
        for routine in _STEPS:
            routine(b"L", size, matrix.ctypes.data, size, ctypes.byref(failure))
            if failure.value:
                raise np.linalg.LinAlgError("The covariance is not positive definite.")
    _mirror(matrices)
