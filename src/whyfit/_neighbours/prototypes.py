"""A few rows that stand for a table, and a few that they stand for badly."""

from typing import Any

import numpy as np

from whyfit._arrays import Bools, Floats
from whyfit._checks import Notes, counted, real_number, seed, whole_number
from whyfit._examples.likeness import Points
from whyfit._results.examples import Examples
from whyfit._results.provenance import Provenance
from whyfit._table import read_table, show_number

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
    n, criticisms
        How many rows of each kind; at most 500 in all.
    kernel_width
        Rows at distance ``d`` are alike by ``exp(-(d / kernel_width)**2)``. Numbers count in
        standard deviations, and an unequal category adds 2 to ``d**2``. The default is the median
        distance over the root of 2. It may be from 0.0001 to 10,000.
    n_samples, random_state
        Every row is a candidate, but in a longer table it is compared with a sample of this size.

    Returns
    -------
    Examples
        A score is the share of the table that is nearer to that row than to the others returned.
        The details are ``kind``, and ``witness``: above 0 where the prototypes are too sparse for
        the data, and below 0 where they are too dense.

    References
    ----------
    Kim, Khanna and Koyejo (2016), Examples are not enough, learn to criticize!

    Examples
    --------
    >>> import whyfit as wf
    >>> found = wf.prototypes([[0.0], [1], [2], [20], [21], [22]], n=2, criticisms=0)
    >>> sorted(found.rows[:, 0] > 10), found.scores
    ([np.False_, np.True_], array([0.5, 0.5]))
    """
    n, criticisms = whole_number("n", n), whole_number("criticisms", criticisms, minimum=0)
    if n + criticisms > _MOST_ROWS:
        raise ValueError(f"n + criticisms must be at most {_MOST_ROWS:,}; got {n + criticisms:,}.")
    size, chosen_seed = whole_number("n_samples", n_samples, minimum=2), seed(random_state)
    width = None if kernel_width is None else real_number("kernel_width", kernel_width, *_WIDTHS)
    table, notes = read_table(X, categorical=categorical, what="X"), Notes()
    points, order = Points.of(table), np.random.default_rng(chosen_seed).permutation(len(table))
    width = width or max(_WIDTHS[0], _usual_width(points.take(order[:_ROWS_FOR_WIDTH])))
    if len(table) > size:
        notes.add(f"Each row was compared with a sample of {size:,} of the {len(table):,} rows.")
    density = points.mean_likeness(points.take(np.sort(order[:size])), width)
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
        table.take(rows),
        None,
        np.bincount(choice.nearest, minlength=len(rows)) / len(table),
        np.zeros(len(rows), bool),
        Provenance(algorithm="greedy MMD-critic", seed=chosen_seed, notes=tuple(notes)),
        "fraction of the table that is nearest to this row",
        details={"position": rows, "kind": kinds, "witness": witness[rows]},
        _title="Prototypes" + " and criticisms" * (len(rows) > kept),
        _score_name="share",
    )


def _usual_width(points: Points) -> float:
    squares = np.concatenate([points.squared_distances(row) for row in range(len(points))])
    return float(np.sqrt(np.median(squares[squares > 0]) / 2)) if squares.any() else 1.0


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
        """Choose the open row with the largest gain; returns its likeness to every row."""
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
    return witness, float(np.sqrt(max(0.0, witness.mean() - witness[choice.rows].mean())))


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
