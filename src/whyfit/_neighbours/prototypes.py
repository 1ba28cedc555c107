"""A few rows that stand for a table, and a few that they stand for badly."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._checks import Notes, counted, real_number, seed, whole_number
from whyfit._estimates import median, quantiles, std_of
from whyfit._masking.background import sample_positions
from whyfit._parallel import on_blas_threads, spans
from whyfit._records.provenance import Provenance
from whyfit._results.examples import Examples
from whyfit._table import Table, read_table, read_weights, show_number, warn_if_reordered

_LIMIT = 4.0  # standard deviations, so that one wild cell does not flatten its column
_LEVELS_AS_FLAGS = 32  # flags join the matrix product, which halves a call with six categories
_CELLS_AT_ONCE = 2**19  # fixed, so that no setting changes the rounding
_MISMATCH = 2.0  # the mean squared gap between two standardised numbers
_MOST_ROWS = 500
_ROWS_FOR_WIDTH = 300
_WIDTHS = (1e-4, 1e4)  # beyond these, rounding would choose the rows


def prototypes(
    X: Any,
    *,
    n: int = 5,
    criticisms: int = 2,
    kernel_width: float | None = None,
    n_samples: int = 5000,
    categorical: Any = None,
    sample_weight: Any = None,
    random_state: int = 0,
) -> Examples:
    """Real rows that summarise a table, followed by criticisms: rows that the summary misses.

    Prototypes are chosen one at a time to bring their distribution closest to the table's, by the
    maximum mean discrepancy (MMD). Criticisms lie where the prototypes fall shortest of the data,
    and away from each other. Every column counts alike, so drop identifiers first. The time
    grows with ``len(X) * n_samples``, and the memory with the table alone.

    Parameters
    ----------
    X, categorical
        Any table, and its numeric columns whose numbers are only labels.
    sample_weight
        A weight for each row, in the table's distribution and in the columns' scales.
    n, criticisms
        How many rows of each kind; at most 500 in all.
    kernel_width
        Rows at distance ``d`` are alike by ``exp(-(d / kernel_width)**2)``. Numbers count in
        standard deviations, and an unequal category adds 2 to ``d**2``. The default is the median
        distance over the root of 2. It may be from 0.0001 to 10,000.
    n_samples, random_state
        Every row is a candidate, but it is compared with a sample of at most this many.

    Returns
    -------
    Examples
        A score is the share of the weight that is nearer to that row than to the others returned.
        The details are ``kind``, and ``witness``: above 0 where the prototypes are too sparse for
        the data, and below 0 where they are too dense.

    References
    ----------
    Kim, Khanna and Koyejo (2016), Examples are not enough, learn to criticize!

    Examples
    --------
    >>> import whyfit as wf
    >>> found = wf.prototypes([[0.0], [1], [2], [20], [21], [22]], n=2, criticisms=0)
    >>> sorted((found.rows[:, 0] > 10).tolist()), found.scores
    ([False, True], array([0.5, 0.5]))
    """
    n, criticisms = whole_number("n", n), whole_number("criticisms", criticisms, minimum=0)
    if n + criticisms > _MOST_ROWS:
        raise ValueError(f"n + criticisms must be at most {_MOST_ROWS:,}; got {n + criticisms:,}.")
    size, chosen_seed = whole_number("n_samples", n_samples, minimum=2), seed(random_state)
    width = None if kernel_width is None else real_number("kernel_width", kernel_width, *_WIDTHS)
    table, notes = read_table(X, categorical=categorical, what="X"), Notes()
    warn_if_reordered(table.index, notes, sample_weight=sample_weight)
    positions, shares = _distinct_rows(table.values, read_weights(sample_weight, len(table)))
    points = Points.of(Table(table.values[positions], table.schema), shares)
    width = width or max(_WIDTHS[0], _usual_width(points.sample(_ROWS_FOR_WIDTH, chosen_seed)))
    if len(points) > size:
        notes.add(f"Each row was compared with a sample of {size:,} of the {len(table):,} rows.")
    density = points.mean_kernel(points.sample(size, chosen_seed), width)
    choice = _Choice(points, width)
    witness, discrepancy = _choose_prototypes(choice, density, n)
    kept = len(choice.rows)
    _choose_criticisms(choice, witness, criticisms)
    if len(choice.rows) < n + criticisms:
        notes.add(f"The table has only {counted(len(choice.rows), 'distinct row')}.")
    notes.add(
        f"The prototypes' MMD from the table is {show_number(discrepancy, 3)}, at "
        f"kernel_width={show_number(width, 3)}."
    )
    rows = np.array(choice.rows)
    kinds = np.where(np.arange(len(rows)) < kept, "prototype", "criticism")
    return Examples(
        table.take(positions[rows]),
        None,
        np.bincount(choice.nearest, shares, len(rows)).astype(np.float64),
        np.zeros(len(rows), bool),
        Provenance(algorithm="greedy MMD-critic", seed=chosen_seed, notes=tuple(notes)),
        "fraction of the table that is nearest to this row",
        details={"position": positions[rows], "kind": kinds, "witness": witness[rows]},
        _title="Prototypes" + " and criticisms" * (len(rows) > kept),
        _score_name="share",
    )


def _distinct_rows(values: Floats, weights: Floats | None) -> tuple[Ints, Floats]:
    """The first of each set of equal rows, and the set's share of the weight.

    Copies and whole weights then give the very same problem, and so the same samples and choices.
    """
    rows = np.arange(len(values)) if weights is None else np.flatnonzero(weights)
    whole_rows = np.ascontiguousarray(values[rows]).view(f"V{values.itemsize * values.shape[1]}")
    _, first, own = np.unique(whole_rows.ravel(), return_index=True, return_inverse=True)
    mass, order = np.bincount(own, None if weights is None else weights[rows]), first.argsort()
    return rows[first[order]], mass[order] / mass.sum()


@dataclass(frozen=True)
class Points:
    """The squared distance adds the numbers' squared gaps, and 2 for each unequal code."""

    numbers: Floats  # [n, a], standardised; 0 where missing
    codes: Array  # [n, b]: categories, and whether each number with gaps is missing
    shares: Floats  # [n], of the weight

    @classmethod
    def of(cls, table: Table, shares: Floats) -> "Points":
        columns, values = table.schema.columns, table.values
        numeric = [at for at, column in enumerate(columns) if not column.is_categorical]
        numbers = np.empty((len(table), len(numeric)))
        codes = [c.codes(values[:, at]) for at, c in enumerate(columns) if c.is_categorical]
        for place, at in enumerate(numeric):
            numbers[:, place] = _winsorised_scores(values[:, at], shares)
            if (gaps := np.isnan(values[:, at])).any():
                codes.append(gaps)
        return cls(
            numbers, np.array(codes, np.int32).reshape(len(codes), len(table)).T.copy(), shares
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Ints | slice) -> "Points":
        return Points(self.numbers[rows], self.codes[rows], self.shares[rows])

    def sample(self, count: int, seed: int) -> "Points":
        """All the rows if there are no more, and otherwise rows drawn by weight."""
        if len(self) <= count:
            return self
        weights = self.shares if np.ptp(self.shares) else None
        drawn = self.take(sample_positions(len(self), count, seed, weights))
        return replace(drawn, shares=np.full(count, 1 / count))

    def squared_distances(self, row: int) -> Floats:
        """From one row to all."""
        squares = np.empty(len(self))
        for block in spans(len(self), max(1, _CELLS_AT_ONCE // (1 + self.numbers.shape[1]))):
            gaps = self.numbers[block] - self.numbers[row]
            unequal = (self.codes[block] != self.codes[row]).sum(axis=1)
            squares[block] = np.einsum("ij,ij->i", gaps, gaps) + _MISMATCH * unequal
        return squares

    def mean_kernel(self, others: "Points", width: float) -> Floats:
        """Each row's mean of ``exp(-(distance / width)**2)`` over `others`."""
        levels = self.codes.max(axis=0) + 1
        few = levels <= _LEVELS_AS_FLAGS
        starts = np.cumsum(levels[few]) - levels[few]

        def embedded(points: Points) -> Floats:
            flags = np.zeros((len(points), levels[few].sum()))
            np.put_along_axis(flags, points.codes[:, few] + starts, 1.0, axis=1)
            return np.asarray(np.hstack([points.numbers, flags]) / width)

        theirs = embedded(others)
        theirs = np.vstack([2 * theirs.T, -(theirs**2).sum(axis=1), -np.ones(len(others))])

        def mean(block: slice) -> Floats:
            ours = embedded(self.take(block))
            powers = np.column_stack([ours, np.ones(len(ours)), (ours**2).sum(axis=1)]) @ theirs
            for at in np.flatnonzero(~few):
                unequal = self.codes[block, at, None] != others.codes[:, at]
                powers -= _MISMATCH / width**2 * unequal
            return np.asarray(np.exp(powers, out=powers) @ others.shares)

        blocks = spans(len(self), max(1, _CELLS_AT_ONCE // max(theirs.shape)))
        return np.concatenate(on_blas_threads(mean, blocks, "Comparing rows"))


def _winsorised_scores(cells: Floats, shares: Floats) -> Floats:
    finite, shares = cells[np.isfinite(cells)], shares[np.isfinite(cells)]
    if not len(finite) or not np.ptp(finite):
        return np.zeros(len(cells))
    middle = finite.clip(*quantiles(finite, [0.01, 0.99], shares if np.ptp(shares) else None))
    middle = middle if np.ptp(middle) else finite
    standard = (cells - np.average(middle, weights=shares)) / std_of(middle, weights=shares)
    return np.asarray(np.nan_to_num(standard.clip(-_LIMIT, _LIMIT)))


def _usual_width(points: Points) -> float:
    squares = np.concatenate([points.squared_distances(row) for row in range(len(points))])
    pairs = np.outer(points.shares, points.shares).ravel() * (squares > 0)
    return float(np.sqrt(median(squares, pairs) / 2)) if squares.any() else 1.0


class _Choice:
    """The rows chosen so far, and for every row which of them is nearest."""

    def __init__(self, points: Points, width: float) -> None:
        self.points, self.width = points, width
        self.rows: list[int] = []
        self.nearest = np.zeros(len(points), np.intp)
        self._squares = np.full(len(points), np.inf)

    @property
    def open(self) -> Bools:
        """Rows that are no copy of a chosen one."""
        return np.asarray(self._squares > 0)

    def add_best(self, gains: Floats) -> Floats:
        """Choose the open row with the largest gain; returns its kernel to every row."""
        # Rounded, so that of rows which tie the first wins on any machine.
        row = int(np.where(self.open, gains.round(12), -np.inf).argmax())
        squares = self.points.squared_distances(row)
        self.nearest[squares < self._squares] = len(self.rows)
        self._squares = np.minimum(squares, self._squares)
        self.rows.append(row)
        return np.asarray(np.exp(-squares / self.width**2))


def _choose_prototypes(choice: _Choice, density: Floats, count: int) -> tuple[Floats, float]:
    """Returns the witness function at every row, and the MMD."""
    covered = np.zeros(len(density))
    while len(choice.rows) < count and choice.open.any():
        covered += choice.add_best(density - covered / (len(choice.rows) + 1))
    witness = density - covered / len(choice.rows)
    squared = choice.points.shares @ witness - witness[choice.rows].mean()
    return witness, float(np.sqrt(max(0.0, float(squared))))


def _choose_criticisms(choice: _Choice, witness: Floats, count: int) -> None:
    """The log-determinant that keeps them apart grows by one column of a Cholesky factor.

    The witness keeps its sign. Its size alone peaks at the prototypes' own near copies.
    """
    factor: list[Floats] = []
    unexplained = np.ones(len(witness))
    while len(factor) < count and choice.open.any():
        column = choice.add_best(witness + np.log(unexplained))
        row = choice.rows[-1]
        for earlier in factor:
            column -= earlier * earlier[row]
        factor.append((column / np.sqrt(unexplained[row])).clip(-1, 1))
        unexplained = np.maximum(unexplained - factor[-1] ** 2, 1e-12)
