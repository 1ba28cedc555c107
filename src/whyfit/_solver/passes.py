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
_LOG_2, _TAYLOR = math.log(2), tuple(1 / math.factorial(n) for n in range(13, 0, -1))

# For kernels that allocate nothing: without reference counts and a C wrapper they compile sooner.
LEAN = {"_nrt": False, "no_cfunc_wrapper": True}
_VECTORISED = {"reassoc", "contract"}
_CELLS_TOGETHER = 2**11  # of the rows whose vectorised losses are worked out in one call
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


@kernel(**LEAN, no_cpython_wrapper=True, fastmath={"contract"}, forceinline=True)
def _growth(rate: float, score: float) -> tuple[float, float]:
    """``exp(rate * score)``, and its integral from a score of zero, without cancellation.

    Unlike the library's exponential this one runs on several rows at once, in a third of the time.
    It is ``2**twos * exp(rest)``, where `rest` is small enough for 13 terms of Taylor's series.
    """
    x = rate * score
    x = x if x < LARGEST_EXPONENT else LARGEST_EXPONENT
    x = x if x > -LARGEST_EXPONENT else -LARGEST_EXPONENT
    twos = np.rint(x * (1 / _LOG_2))
    rest, excess = x - twos * _LOG_2, 0.0
    for term in _TAYLOR:
        excess = excess * rest + term
    excess *= rest
    # Adding 2**52 leaves a whole number in the lowest bits, which then become the exponent's.
    bits = np.float64(twos + (2.0**52 + 1023)).view(np.int64)
    scale = np.int64(bits << 52).view(np.float64)
    return scale * excess + scale, (scale * excess + (scale - 1)) * (1 / rate) if rate else score


@kernel(**LEAN, no_cpython_wrapper=True, fastmath=_VECTORISED)
def _tweedie_losses(
    power: float,
    sizes: Floats,
    weights: Floats,
    shifts: Floats,
    scores: Floats,
    fitted: Floats,
    slopes: Floats,
    first: int,
    last: int,
) -> float:
    """`row_losses` on flat arrays. `sizes` are ``y**(2 - power)``, and `shifts` include -log y."""
    total = 0.0
    for i in range(np.uint64(first), np.uint64(last)):
        size, score = sizes[i], scores[i] + shifts[i]
        up, more = _growth(2 - power, score)
        down, less = _growth(1 - power, score)
        total += weights[i] * (size * _less(more, less) if size > 0 else up / (2 - power))
        up, down = up * (size if size > 0 else 1.0), down * size
        fitted[i] = (2 - power) * up + (power - 1) * down
        slopes[i] = weights[i] * (up - down)
    return total


@kernel(**LEAN, forceinline=True)
def row_losses(
    family: int,
    power: float | None,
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
    if power is not None:  # numba decides this by type, so other families never compile it
        rows = len(targets)
        flat = (
            offsets.reshape(rows),
            scores.reshape(rows),
            fitted.reshape(rows),
            slopes.reshape(rows),
        )
        return _tweedie_losses(power, targets, weights, *flat, first, last)
    total = 0.0
    for i in range(first, last):
        score = scores[i, 0] + offsets[i, 0]
        if family == GAUSSIAN:
            fitted[i, 0] = score
            slope = score - targets[i]
            slopes[i, 0] = weights[i] * slope
            total += 0.5 * weights[i] * slope * slope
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
    loss: tuple[int, float | None, Floats, Floats, Floats],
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
    # Memory would stand idle during the arithmetic, so later rows are asked for meanwhile: between
    # the library's exponentials, or between the products if the losses are vectorised.
    vectorised = loss[0] == TWEEDIE and len(centre) <= _PREFETCHED_COLUMNS
    height = 4 + 4 * (_CELLS_TOGETHER // (4 * len(centre) + 32)) if vectorised else 4
    step = height if vectorised else 1
    for first in range(0, count, height):
        last = first + height if first + height < count else count
        # The scores. In a short last group, the first row stands in for the missing ones.
        for i0 in range(first, last, 4):
            i1, i2, i3 = _next_three(i0, last)
            x0, x1, x2, x3 = matrix[rows[i0]], matrix[rows[i1]], matrix[rows[i2]], matrix[rows[i3]]
            _fetch(matrix, rows, i0 + height + 4, 2 * vectorised)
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
        for i in range(first, last, step):
            _fetch(matrix, rows, i + 8, 0 if vectorised else step)
            end = last if step == height else i + 1
            total += row_losses(*loss, scores, fitted, slopes, i, end)
        # The gradient, while the rows are still in the cache.
        for i0 in range(first, last, 4):
            i1, i2, i3 = _next_three(i0, last)
            x0, x1, x2, x3 = matrix[rows[i0]], matrix[rows[i1]], matrix[rows[i2]], matrix[rows[i3]]
            _fetch(matrix, rows, i0 + height + 6, 2 * vectorised)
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


@kernel(**LEAN, no_cpython_wrapper=True, forceinline=True)
def _fetch(matrix: Floats, rows: Ints, first: int, count: int) -> None:
    width = matrix.shape[1]
    if first + count <= len(rows) and width <= _PREFETCHED_COLUMNS:
        for i in range(first, first + count):
            start = np.intp(matrix.ctypes.data) + rows[i] * width * 8
            for offset in range(0, width * 8, 64):
                _prefetch(start + offset)


@kernel(**LEAN, no_cpython_wrapper=True)
def _next_three(i: int, last: int) -> tuple[int, int, int]:
    return i + 1 if i + 1 < last else i, i + 2 if i + 2 < last else i, i + 3 if i + 3 < last else i


@kernel(**LEAN, no_cpython_wrapper=True, fastmath=False)
def _less(cell: float, centre: float) -> float:
    """A subtraction that the compiler may not reorder: a column's offset must cancel first."""
    return cell - centre


@kernel(**LEAN)
def add_row_products(starts: Ints, columns: Ints, cells: Floats, total: Floats) -> None:
    """Add each row of a sorted CSR matrix times itself to `total`, on and above the diagonal."""
    for i in range(len(starts) - 1):
        end = np.uint64(starts[i + 1])
        for one in range(np.uint64(starts[i]), end):
            down, cell = np.uint64(columns[one]), cells[one]
            for other in range(one, end):
                total[down, np.uint64(columns[other])] += cell * cells[other]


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
