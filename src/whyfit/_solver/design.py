"""Some rows of a dense or sparse matrix, centred without being copied.

Column 0 of a design is the intercept's column of ones, so the matrix's column j is number j + 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats, Ints
from whyfit._parallel import spans
from whyfit._solver import passes
from whyfit._solver.family import Datafit, Iterate

# A fixed size, so that the order of additions never depends on a setting.
_CELLS_PER_CHUNK = 2**17
_SMALL_SPARSE = 2**16  # cells: below this, sparse arithmetic is all overhead
_LARGE_DENSE = 2**19  # cells
_SAMPLED_ROWS, _THIN = 200, 0.1  # a thin column departs from one value in this share of its rows


def chunks(rows: int, columns: int) -> list[slice]:
    return spans(rows, max(256, _CELLS_PER_CHUNK // max(1, columns)))


def gram_in_chunks(
    cells: Callable[[Ints, slice, Floats], Floats], parts: list[Ints], factors: Floats
) -> Floats:
    size = sum(map(len, parts))
    total = np.zeros((size, size))
    for span in chunks(len(factors), min(size, 128)):
        blocks = [cells(part, span, factors[span, k]) for k, part in enumerate(parts)]
        block = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
        total += block.T @ block
    return total


class Design(Protocol):
    """What the solver asks of a matrix. `Dense` describes each method."""

    @property
    def centre(self) -> Floats: ...
    def evaluate(self, loss: Datafit, coefs: Floats) -> Iterate: ...
    def scores(self, coefs: Floats) -> Floats: ...
    def correlate(self, slopes: Floats) -> Floats: ...
    def gram(self, parts: list[Ints], factors: Floats) -> Floats: ...
    def narrow(self, columns: Ints) -> "Design": ...


class Thin(NamedTuple):
    """The columns that hold one value in most rows, such as indicators: ``usual + rest``."""

    columns: Ints
    usual: Floats
    rest: Any  # CSC


@dataclass(frozen=True, eq=False)
class Dense:
    matrix: Floats  # C-ordered
    rows: Ints
    centre: Floats

    @classmethod
    def of(cls, matrix: Floats) -> "Dense":
        """All the rows, as they are."""
        return cls(matrix, np.arange(len(matrix)), np.zeros(matrix.shape[1]))

    @cached_property
    def _frozen(self) -> Floats:
        """One type for numba, whether or not the caller's array can be written."""
        view = self.matrix.view()
        view.flags.writeable = False
        return view

    @cached_property
    def thin(self) -> Thin:
        every = np.arange(1, 1 + len(self.centre))
        # Evenly spaced rows could fall in step with a pattern in the table.
        drawn = np.random.default_rng(0).choice(self.rows, _SAMPLED_ROWS)
        sample = self.matrix[drawn] - self.centre
        usual = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2]
        chosen = (sample != usual).mean(axis=0) <= _THIN
        columns, usual = every[chosen], usual[chosen]
        parts = [
            sparse.csr_array(self.cells(columns, span) - usual)
            for span in chunks(len(self.rows), len(columns))
        ]
        return Thin(columns, usual, sparse.vstack(parts, format="csr").tocsc())

    def evaluate(self, loss: Datafit, coefs: Floats) -> Iterate:
        scores, fitted, slopes = np.empty((3, len(self.rows), loss.width))
        turned = np.zeros((loss.width, len(self.centre)))
        model = np.ascontiguousarray(coefs[1:].T), coefs[0]
        filled = scores, fitted, slopes, turned
        value = passes.dense_pass(
            self._frozen, self.rows, self.centre, *model, loss.arrays, *filled
        )
        return Iterate(coefs, value, np.vstack((slopes.sum(axis=0), turned.T)), scores, fitted)

    def cells(self, columns: Ints, span: slice = slice(None), factors: Any = None) -> Floats:
        """The cells in these columns, which ascend; with `factors`, each row times its own."""
        rows = self.rows[span]
        factors = np.ones(len(rows)) if factors is None else np.ascontiguousarray(factors)
        out = np.empty((len(rows), len(columns)))
        if len(columns):
            passes.gather(self._frozen, rows, self.centre, columns - 1, factors, out)
        return out

    def scores(self, coefs: Floats) -> Floats:
        used = np.flatnonzero(coefs.any(axis=1))
        pieces, kept = chunks(len(self.rows), len(used)), coefs[used]
        return np.vstack([self.cells(used, span) @ kept for span in pieces])

    def correlate(self, slopes: Floats) -> Floats:
        every = np.arange(1 + len(self.centre))
        total = np.zeros((slopes.shape[1], len(every)))
        for span in spans(len(self.rows), max(16, _CELLS_PER_CHUNK // len(every))):
            total += slopes[span].T @ self.cells(every, span)
        return total.T

    def gram(self, parts: list[Ints], factors: Floats) -> Floats:
        """The cross product of the columns in `parts`, where part k is scaled by factor k."""
        return gram_in_chunks(self.cells, parts, factors)

    def narrow(self, columns: Ints) -> "Dense":
        """A copy that has only these columns. The first is 0, the intercept's."""
        return Dense.of(self.cells(columns[1:]))


@dataclass(frozen=True, eq=False)
class Sparse:
    matrix: Any  # CSC, with the column of ones
    centre: Floats

    def evaluate(self, loss: Datafit, coefs: Floats) -> Iterate:
        scores = self.scores(coefs)
        value, fitted, slopes = loss.at(scores)
        return Iterate(coefs, value, self.correlate(slopes), scores, fitted)

    def scores(self, coefs: Floats) -> Floats:
        return np.asarray(self.matrix @ coefs - self.centre @ coefs[1:])

    def correlate(self, slopes: Floats) -> Floats:
        total: Floats = self.matrix.T @ slopes
        total[1:] -= self.centre[:, None] * total[0]
        return total

    def gram(self, parts: list[Ints], factors: Floats) -> Floats:
        blocks = [self.matrix[:, part] for part in parts]
        for k, block in enumerate(blocks):
            block.data *= factors[block.indices, k]
        scaled = sparse.hstack(blocks, format="csc")
        offsets = np.concatenate(([0.0], self.centre))[np.concatenate(parts)]
        owner = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        mixed = (scaled.T @ factors)[:, owner] * offsets
        constant = (factors.T @ factors)[np.ix_(owner, owner)] * np.outer(offsets, offsets)
        by_row, half = scaled.tocsr(), np.zeros_like(mixed, order="C")
        passes.add_row_products(by_row.indptr, by_row.indices, by_row.data, half)
        half.ravel()[:: len(half) + 1] /= 2
        half += constant / 2 - mixed
        return np.ascontiguousarray(half + half.T)

    def narrow(self, columns: Ints) -> "Sparse":
        return Sparse(self.matrix[:, columns], self.centre[columns[1:] - 1])


def is_mostly_zero(matrix: Floats) -> bool:
    """Whether a tall dense matrix, such as one of indicators, would be solved sooner as sparse."""
    rows, columns = matrix.shape
    if rows < 10 * columns or matrix.size < _LARGE_DENSE:
        return False
    sample = matrix[np.random.default_rng(0).choice(rows, _SAMPLED_ROWS)]
    if np.count_nonzero(sample) > _THIN * sample.size or not np.abs(sample).max() < 1e100:
        return False
    # A sparse column is centred only after its products are taken, when a large mean costs digits.
    return bool((np.abs(sample.mean(axis=0)) <= 1e3 * sample.std(axis=0)).all())


def design_of(matrix: Any, rows: Ints, centre: Floats) -> Design:
    if not sparse.issparse(matrix):
        return Dense(matrix, np.ascontiguousarray(rows, np.intp), centre)
    if len(rows) * len(centre) <= _SMALL_SPARSE:
        return Dense(matrix[rows].toarray(order="C"), np.arange(len(rows)), centre)
    ones = sparse.csc_array(np.ones((len(rows), 1)))
    return Sparse(sparse.hstack([ones, sparse.csc_array(matrix[rows])], format="csc"), centre)


def moments(matrix: Any, rows: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's weighted mean and standard deviation, which is exactly 0 if it is constant."""
    if sparse.issparse(matrix):
        part = matrix[rows].tocsc()
        mean, owner = part.T @ weights, np.repeat(np.arange(part.shape[1]), np.diff(part.indptr))
        shares = weights[part.indices]
        stored = np.bincount(owner, shares * (part.data - mean[owner]) ** 2, len(mean))
        empty = (1 - np.bincount(owner, shares, len(mean))) * (np.diff(part.indptr) < len(rows))
        spread = np.sqrt(stored + empty.clip(0) * mean**2)
        return mean, np.where(spread <= 1e-14 * np.abs(mean), 0.0, spread)
    # Measured from a row of the data, a large offset cannot swamp the variance.
    origin = matrix[rows[weights.argmax()]].copy()
    shifted, every = Dense(matrix, rows, origin), np.arange(1, 1 + matrix.shape[1])
    first, second = np.zeros((2, len(every)))
    for span in chunks(len(rows), len(every)):
        cells = shifted.cells(every, span)
        first += weights[span] @ cells
        second += weights[span] @ np.square(cells, out=cells)
    return origin + first, np.sqrt((second - first**2).clip(0))


def hessian(design: Design, loss: Datafit, fitted: Floats, members: Ints) -> Floats:
    """The loss's second derivatives by the coefficients at these flat positions."""
    roots = np.sqrt(loss.curvature(fitted))
    if loss.width == 1:
        return design.gram([members], roots)
    columns, classes = np.divmod(members, loss.width)
    parts = [columns[classes == k] for k in range(loss.width)]
    matrix = -design.gram(parts, np.sqrt(loss.weights)[:, None] * fitted)
    first = 0
    for k, part in enumerate(parts):
        own = slice(first, first := first + len(part))
        matrix[own, own] = design.gram([part], roots[:, k : k + 1])
    back = np.argsort(np.argsort(classes, kind="stable"))
    return matrix.take(back, axis=0).take(back, axis=1)
