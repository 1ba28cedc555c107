"""Passes over the rows: scores, loss and gradient, and the factors of a Hessian."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from whyfit._arrays import Floats, Ints
from whyfit._compiling import kernel

GAUSSIAN, BINOMIAL, MULTINOMIAL, TWEEDIE = 0, 1, 2, 3
# Exponents stop here, so that the loss of a wild trial step is huge, yet can still be squared.
LARGEST_EXPONENT = 250.0

# For kernels that allocate nothing: without reference counts and a C wrapper they compile sooner.
LEAN = {"_nrt": False, "no_cfunc_wrapper": True}
_VECTORISED = {"reassoc", "contract"}
_PREFETCHED_COLUMNS = 512  # in longer rows the processor sees the pattern for itself


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_context: Any, address: Any) -> Any:
    """Ask for the cache line at an address. It is only a hint: any address is safe."""

    def emit(_target: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", fnty=kind)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), word(0), word(2), word(1)])

    return types.void(types.intp), emit


@kernel(**LEAN, no_cpython_wrapper=True)
def _growth(rate: float, score: float) -> tuple[float, float]:
    """``exp(rate * score)``, and its integral from a score of zero, without cancellation."""
    x = rate * score
    if abs(x) < 0.03:
        tail = 1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040)))
        integral = score * (1 + x * (1 / 2 + x * (1 / 6 + x * tail)))
        return 1 + rate * integral, integral
    x = x if x < LARGEST_EXPONENT else LARGEST_EXPONENT
    value = math.exp(x if x > -LARGEST_EXPONENT else -LARGEST_EXPONENT)
    return value, (value - 1) / rate


@kernel(**LEAN)
def row_losses(
    family: int,
    power: float,
    targets: Floats,
    weights: Floats,
    offsets: Floats,
    scores: Floats,
    fitted: Floats,
    slopes: Floats,
    first: int,
    last: int,
) -> float:
    """The weighted loss of rows `first` to `last`. Fills in `fitted` and the loss's derivatives.

    The first five arguments are `Datafit.arrays`. `targets` and `weights` are ``[rows]``, and the
    other arrays ``[rows, scores]``.
    """
    total = 0.0
    for i in range(first, last):
        score = scores[i, 0] + offsets[i, 0]
        if family == GAUSSIAN:
            fitted[i, 0] = score
            slope = score - targets[i]
            slopes[i, 0] = weights[i] * slope
            total += 0.5 * weights[i] * slope * slope
        elif family == TWEEDIE:
            up, loss = _growth(2 - power, score)
            if targets[i] > 0:
                down, less = _growth(1 - power, score)
                up, down, loss = targets[i] * up, targets[i] * down, targets[i] * (loss - less)
            else:
                down, loss = 0.0, up / (2 - power)
            fitted[i, 0] = (2 - power) * up + (power - 1) * down
            slopes[i, 0] = weights[i] * (up - down)
            total += weights[i] * loss
        elif family == BINOMIAL:  # no exponent is positive, here or below, so nothing overflows
            sign = 1.0 - 2.0 * targets[i]
            against = sign * score
            odds = math.exp(-abs(against))
            wrong = (1.0 if against > 0 else odds) / (1.0 + odds)
            fitted[i, 0] = targets[i] + sign * wrong
            slopes[i, 0] = weights[i] * sign * wrong
            total += weights[i] * (math.log1p(odds) + (against if against > 0 else 0.0))
        else:
            top, own = 0, int(targets[i])
            for k in range(scores.shape[1]):
                fitted[i, k] = scores[i, k] + offsets[i, k]
                top = k if fitted[i, k] > fitted[i, top] else top
            highest, behind = fitted[i, top], fitted[i, top] - fitted[i, own]
            # Sums that leave out the largest term stay accurate when a row is almost certain.
            rest = 0.0
            for k in range(scores.shape[1]):
                fitted[i, k] = math.exp(fitted[i, k] - highest)
                rest += fitted[i, k] if k != top else 0.0
            for k in range(scores.shape[1]):
                fitted[i, k] /= 1.0 + rest
                slopes[i, k] = weights[i] * fitted[i, k]
            missed = rest / (1.0 + rest) if own == top else 1.0 - fitted[i, own]
            slopes[i, own] = -weights[i] * missed
            total += weights[i] * (math.log1p(rest) + behind)
    return total


@kernel(**LEAN, fastmath=_VECTORISED)
def dense_pass(
    matrix: Floats,
    rows: Ints,
    centre: Floats,
    coefs: Floats,
    intercept: Floats,
    loss: tuple[int, float, Floats, Floats, Floats],
    scores: Floats,
    fitted: Floats,
    slopes: Floats,
    gradient: Floats,
) -> float:
    """The loss, and its gradient ``[scores, columns]``, reading each row from memory once.

    The rows are ``matrix[rows] - centre``, `coefs` is ``[scores, columns]``, and the next four
    are as in `row_losses`. `gradient` must start at zero. Four rows go together, which shares the
    loads of the coefficients and the gradient.
    """
    total, count = 0.0, len(rows)
    for i0 in range(0, count, 4):
        last = i0 + 4 if i0 + 4 < count else count
        i1 = i0 + 1 if i0 + 1 < last else i0
        i2 = i0 + 2 if i0 + 2 < last else i0
        i3 = i0 + 3 if i0 + 3 < last else i0
        x0, x1, x2, x3 = matrix[rows[i0]], matrix[rows[i1]], matrix[rows[i2]], matrix[rows[i3]]
        # The scores. In a short last group, the first row stands in for the missing ones.
        for k in range(len(intercept)):
            s0 = s1 = s2 = s3 = 0.0
            for j in range(len(centre)):
                middle, coef = centre[j], coefs[k, j]
                s0 += _less(x0[j], middle) * coef
                s1 += _less(x1[j], middle) * coef
                s2 += _less(x2[j], middle) * coef
                s3 += _less(x3[j], middle) * coef
            scores[i3, k] = s3 + intercept[k]
            scores[i2, k] = s2 + intercept[k]
            scores[i1, k] = s1 + intercept[k]
            scores[i0, k] = s0 + intercept[k]
        for i in range(i0, last):
            # Memory would otherwise stand idle while the exponentials are worked out.
            if i + 8 < count and len(centre) <= _PREFETCHED_COLUMNS:
                start = np.intp(matrix.ctypes.data) + rows[i + 8] * len(centre) * 8
                for offset in range(0, len(centre) * 8, 64):
                    _prefetch(start + offset)
            total += row_losses(*loss, scores, fitted, slopes, i, i + 1)
        # The gradient, while the rows are still in the cache.
        for k in range(len(intercept)):
            s0 = slopes[i0, k]
            s1 = slopes[i1, k] if i1 > i0 else 0.0
            s2 = slopes[i2, k] if i2 > i0 else 0.0
            s3 = slopes[i3, k] if i3 > i0 else 0.0
            for j in range(len(centre)):
                middle = centre[j]
                gradient[k, j] += (
                    s0 * _less(x0[j], middle)
                    + s1 * _less(x1[j], middle)
                    + s2 * _less(x2[j], middle)
                    + s3 * _less(x3[j], middle)
                )
    return total


@kernel(**LEAN, no_cpython_wrapper=True, fastmath=False)
def _less(cell: float, centre: float) -> float:
    """A subtraction that the compiler may not reorder: a column's offset must cancel first."""
    return cell - centre


@kernel(**LEAN)
def gather(
    matrix: Floats, rows: Ints, centre: Floats, columns: Ints, factors: Floats, out: Floats
) -> None:
    """Centred cells, each row times its factor. Column -1 is the intercept's, and comes first."""
    ones = 1 if columns[0] < 0 else 0
    for i in range(len(rows)):
        row, factor = matrix[rows[i]], factors[i]
        out[i, 0] = factor
        for at in range(np.uint64(ones), np.uint64(len(columns))):
            j = np.uint64(columns[at])
            out[i, at] = (row[j] - centre[j]) * factor
