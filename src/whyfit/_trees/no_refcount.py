"""Kernels that allocate nothing, and so need no reference counts.

They compile sooner, and slicing an array inside a hot loop costs them nothing.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from whyfit._compiling import kernel

entry = kernel(_nrt=False, no_cfunc_wrapper=True)

# For other kernels only: Python cannot call these.
inner = kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)

# For a step taken at every split, where passing its many arrays would cost as much as the work.
step = kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)

# numba compiles a function once more for each literal number that it is given, unless wrapped so.
variable: Callable[[Any], int] = np.int64  # type: ignore[assignment]
