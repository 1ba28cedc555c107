"""An upper Cholesky factor R, with RᵀR = H, that gains and loses columns in quadratic time.

The factor fills the top left corner of a square buffer. Every inner loop runs along a row.
"""

import math
from collections.abc import Callable
from typing import Any

from whyfit._arrays import Floats
from whyfit._compiling import F, kernel

FAST = {"reassoc", "contract"}

# A column that depends on the others gets this share of its square as a pivot. The Newton step
# then runs far along the flat direction, until a coefficient reaches zero and leaves.
_SMALLEST_PIVOT = 1e-13


def inner(**options: Any) -> Callable[[F], F]:
    """A kernel that only other kernels call, and that allocates nothing.

    Leaving out the Python wrapper and the reference counts halves the time to compile.
    """
    return kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)


@inner(fastmath=FAST)
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@inner(fastmath=FAST)
def subtract(target: Floats, scale: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] -= scale * source[i]


@inner(fastmath=FAST)
def forward(factor: Floats, size: int, vector: Floats) -> None:
    """Solve Rᵀx = vector in place, four rows at a time."""
    whole = size - size % 4
    for i in range(size):
        vector[i] /= factor[i, i]
        for j in range(i + 1, i - i % 4 + 4 if i < whole else size):
            vector[j] -= vector[i] * factor[i, j]
        if i % 4 == 3:
            a, b, c, d = vector[i - 3], vector[i - 2], vector[i - 1], vector[i]
            first, second = factor[i - 3, i + 1 : size], factor[i - 2, i + 1 : size]
            third, fourth = factor[i - 1, i + 1 : size], factor[i, i + 1 : size]
            rest = vector[i + 1 : size]
            for j in range(len(rest)):
                rest[j] -= a * first[j] + b * second[j] + c * third[j] + d * fourth[j]


@inner()
def solve(factor: Floats, size: int, vector: Floats) -> None:
    """Solve RᵀRx = vector in place."""
    forward(factor, size, vector)
    for i in range(size - 1, -1, -1):
        vector[i] = (vector[i] - dot(factor[i, i + 1 : size], vector[i + 1 : size])) / factor[i, i]


@inner()
def append(factor: Floats, size: int, column: Floats, corner: float) -> None:
    """Extend H by `column`, which is overwritten, and the diagonal entry `corner`."""
    forward(factor, size, column)
    pivot = corner
    for i in range(size):
        factor[i, size] = column[i]
        pivot -= column[i] * column[i]
    factor[size, size] = math.sqrt(max(abs(pivot), _SMALLEST_PIVOT * corner))


@inner(fastmath=FAST)
def remove(factor: Floats, size: int, position: int, carry: Floats) -> None:
    """Delete a row and column of H, by Givens rotations. `carry` is scratch space."""
    for i in range(position + 1):
        tail = factor[i, position:size]
        for j in range(len(tail) - 1):
            tail[j] = tail[j + 1]
    for j in range(position, size - 1):
        carry[j] = factor[position, j]
    for i in range(position, size - 1):
        above, below, rest = factor[i, i : size - 1], factor[i + 1, i + 1 : size], carry[i:size]
        length = math.sqrt(rest[0] * rest[0] + below[0] * below[0])
        cosine, sine = rest[0] / length, below[0] / length
        for j in range(len(above)):
            upper, lower = rest[j], below[j]
            above[j] = cosine * upper + sine * lower
            rest[j] = cosine * lower - sine * upper
