"""The training rows as the fit sees them: a few sums, which add up over any split of the rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyfit._additive import kernels
from whyfit._additive.cells import AdditiveAxis
from whyfit._arrays import Array, Floats, Ints
from whyfit._parallel import on_threads, spans
from whyfit._solver.family import Datafit

_ROWS_AT_ONCE = 2**14
_WORTH_THREADS = 2**21  # additions

Layout = tuple[tuple[int, ...], ...]  # each term's axes


class Sums(NamedTuple):
    """With weights w, and a row's loss having the slope r and the curvature v."""

    loss: float  # of w times the half deviance
    cells: Floats  # [scores, cells of all terms, 2]: of w r and of w v
    noise: Floats  # of w v, w r², (w r)², and over clusters, of the square of their w r
    concentration: float  # of (w v)²


class Rows:
    """Rows in memory. A term's values are a table over its cells: ``tables[scores, cells]``.

    The first term is the intercept, which has no axes and one cell.
    """

    def __init__(
        self, axes: Sequence[AdditiveAxis], cells: Array, loss: Datafit, clusters: Ints | None
    ) -> None:
        self.axes, self.cells, self.loss, self.clusters = axes, cells, loss, clusters
        self.count = cells.shape[1]
        self.cluster_count = self.count if clusters is None else int(clusters.max()) + 1
        self._layout: Layout = ()
        self._last: tuple[Floats, float, Floats, Floats] | None = None

    def __sizeof__(self) -> int:
        """Roughly, with its caches. Dask goes by it to leave a partition where it is."""
        return int(3 * self.cells.nbytes + 8 * self.count * (4 + 3 * self.loss.width))

    @cached_property
    def squared_weights(self) -> float:
        """One over the number of equal rows that the weighted ones are worth."""
        return self.sum_of_squares()

    def sum_of_squares(self) -> float:
        return float(self.loss.weights @ self.loss.weights)

    @cached_property
    def _coarse(self) -> Array:
        coarse = np.empty(self.cells.shape, np.uint8)
        for axis, cells, own in zip(self.axes, self.cells, coarse, strict=True):
            np.take(axis.coarse.astype(np.uint8), cells, out=own)
        return coarse

    def _arrange(self, layout: Layout) -> None:
        if layout == self._layout:
            return
        self._codes = np.zeros((len(layout), self.cells.shape[1]), np.uint16)
        sizes = np.ones(len(layout), np.intp)
        for term, (axes, codes) in enumerate(zip(layout, self._codes, strict=True)):
            if len(axes) == 1:
                codes[:], sizes[term] = self.cells[axes[0]], len(self.axes[axes[0]].shares)
            for at in axes if len(axes) == 2 else ():
                codes *= np.uint16(self.axes[at].coarse_size)
                codes += self._coarse[at]
                sizes[term] *= self.axes[at].coarse_size
        self._layout, self._starts, self._last = layout, np.append(0, sizes.cumsum()), None

    def _share(self, task: Callable[[int], None], items: Iterable[int], work: int) -> None:
        if work * self.cells.shape[1] > _WORTH_THREADS:
            on_threads(task, items)
        else:
            for item in items:
                task(item)

    def _derivatives(self, layout: Layout, tables: Floats) -> tuple[float, Floats, Floats]:
        """The loss, and its weighted slopes and curvatures, ``[scores, rows]``."""
        self._arrange(layout)
        if self._last is None or not np.array_equal(tables, self._last[0]):
            scores = np.zeros((len(tables), self.cells.shape[1]))
            parts = spans(scores.shape[1], _ROWS_AT_ONCE)

            def add(part: int) -> None:
                first, last = parts[part].start, parts[part].stop
                for table, own in zip(tables, scores, strict=True):
                    kernels.add_scores(self._codes, self._starts, table, first, last, own)

            self._share(add, range(len(parts)), len(layout))
            value, fitted, slopes = self.loss.at(scores.T)
            slopes, curvatures = map(
                np.ascontiguousarray, (slopes.T, self.loss.curvature(fitted).T)
            )
            self._last = tables, value, slopes, curvatures
        return self._last[1:]

    def sums(self, layout: Layout, tables: Floats) -> Sums:
        value, slopes, curvatures = self._derivatives(layout, tables)
        cells = np.zeros((*tables.shape, 2))
        groups = np.array_split(np.arange(len(layout)), min(4, len(layout)))

        def add(group: int) -> None:
            for own in zip(slopes, curvatures, cells, strict=True):
                kernels.cell_sums(self._codes, self._starts, groups[group], *own)

        self._share(add, range(len(groups)), len(layout))
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overshoots is undone
            squares = np.einsum("kn,kn->n", slopes, slopes)
            noise = [curvatures.sum(), (squares / self.loss.weights).sum(), *[squares.sum()] * 2]
            if self.clusters is not None:
                noise[3] = sum((np.bincount(self.clusters, own) ** 2).sum() for own in slopes)
            concentration = float(np.einsum("kn,kn->", curvatures, curvatures))
        return Sums(value, cells, np.array(noise), concentration)

    def gram(self, layout: Layout, tables: Floats, bases: Sequence[Floats]) -> Floats:
        """``[scores, directions, directions]``: the blocks below the diagonal of each Z'WZ."""
        curvatures = self._derivatives(layout, tables)[2]
        columns = np.cumsum([0, *(basis.shape[1] for basis in bases)])
        flat = np.concatenate([basis.ravel() for basis in bases])
        gram = np.zeros((len(curvatures), columns[-1], columns[-1]))

        def fill(term: int) -> None:
            basis, start = bases[term], columns[term]
            for weights, own in zip(curvatures, gram, strict=True):
                sums = np.zeros((len(basis), start))
                kernels.cross_sums(self._codes, self._starts, term, weights, flat, columns, sums)
                own[start : columns[term + 1], :start] = basis.T @ sums

        longest_first = [term for term in range(len(bases) - 1, 0, -1) if bases[term].size]
        self._share(fill, longest_first, len(layout) ** 2)
        return gram

    def joint_sums(self, layout: Layout, tables: Floats, pairs: Ints) -> Floats:
        """``[scores, pairs, coarse cells, coarse cells, 2]``: `Sums.cells` for pairs of axes."""
        return self._joint(pairs, *self._derivatives(layout, tables)[1:])

    def joint_shares(self, pairs: Ints) -> Floats:
        """``[pairs, coarse cells, coarse cells, 2]``: the weight, and the number of rows."""
        weights = self.loss.weights[None]
        return np.asarray(self._joint(pairs, weights, np.ones(weights.shape))[0])

    def _joint(self, pairs: Ints, first: Floats, second: Floats) -> Floats:
        size, coarse = max(axis.coarse_size for axis in self.axes), self._coarse
        sums, parts = np.zeros((len(first), len(pairs), size, size, 2)), spans(len(pairs), 16)

        def add(part: int) -> None:
            for one, other, own in zip(first, second, sums, strict=True):
                kernels.joint_sums(coarse, pairs[parts[part]], one, other, own[parts[part]])

        self._share(add, range(len(parts)), len(pairs))
        return sums

    def likeness(self, at: int, basis: Floats) -> float:
        """How alike a cluster's rows are in an axis, from 0 to 1: their intraclass correlation."""
        if self.cluster_count == self.count:
            return 0.0
        together, apart = self.cluster_squares(at, basis)
        between, possible = together / apart - 1
        return float(np.clip(between / possible, 0, 1)) if possible > 0 else 0.0

    def cluster_squares(self, at: int, basis: Floats) -> Floats:
        """Squares summed over clusters and over rows, of a mix of the basis and of the weights."""
        weights, clusters = self.loss.weights, self.clusters
        assert clusters is not None
        own = weights * (basis @ np.cos(np.arange(basis.shape[1])))[self.cells[at]]
        return np.array([[(np.bincount(clusters, v) ** 2).sum(), v @ v] for v in (own, weights)]).T
