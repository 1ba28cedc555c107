"""Joint terms: the part of a model in which one number is made from several columns at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._parallel import spans
from whyfit._settings import rows_per_batch
from whyfit._trees import counters
from whyfit._trees.counters import CounterTrees


@dataclass(frozen=True, eq=False)
class Joint(ABC):
    """A sum of terms, each a function of a few inputs that is neither a tree nor a weight.

    A formula's ``age:income`` is one, and so is a CatBoost tree that counts pairs of levels. Each
    input still belongs to one column, so mixing inputs is still mixing rows.
    """

    reads: Ints  # the structure's inputs that it takes. Subclasses number them by their place here.
    mix: Floats  # [own scores, k]: from what the terms add up to, to the structure's scores
    reason: str  # why a method for trees and weights cannot use it, as a clause

    @property
    def size(self) -> float:
        """The most that its terms can add up to, signs aside; 0 if that depends on the row."""
        return 0.0

    def sizes(self, inputs: Floats) -> Floats:
        """What its terms add up to in each row, signs aside, if `size` does not cover that."""
        return np.zeros(len(inputs)) if self.size else np.abs(self.scores(inputs)).max(axis=1)

    @abstractmethod
    def scores_of_cells(self, cells: Floats) -> Floats:
        """Like `scores`, for only the inputs that it reads, ``[n, reads]``."""

    def scores(self, inputs: Floats) -> Floats:
        """What it adds to the structure's scores, ``[n, k]``."""
        return self.scores_of_cells(inputs.take(self.reads, axis=1))

    def mixed_scores(self, row: Floats, others: Floats, taken: Bools) -> Floats:
        """``[coalitions, others, k]``: the inputs `taken` are the row's, and the rest another's."""
        distinct, which = np.unique(taken[:, self.reads], axis=0, return_inverse=True)
        mixed = np.where(distinct[:, None], row[self.reads], others[:, self.reads])
        scores = self.scores_of_cells(mixed.reshape(-1, len(self.reads)))
        return scores.reshape(len(distinct), len(others), -1)[which.ravel()]

    def times(self, mix: Floats) -> Self:
        """The same terms, for scores that are ``scores @ mix``."""
        return replace(self, mix=self.mix @ mix)

    def moved(self, place: Ints) -> Self:
        """The same terms, in a structure where input ``i`` has become input ``place[i]``."""
        return replace(self, reads=place[self.reads])


@dataclass(frozen=True, eq=False)
class CountingTrees(Joint):
    """Trees in which a test may count a combination of columns."""

    trees: CounterTrees

    @cached_property
    def size(self) -> float:
        leaves = np.abs(self.mix.T @ self.trees.leaves)
        return float(np.maximum.reduceat(leaves, self.trees.first_leaf[:-1], 1).sum(axis=1).max())

    @cached_property
    def mixed(self) -> CounterTrees:
        """The trees with a row of leaves for each of the structure's scores."""
        return self.trees._replace(leaves=np.ascontiguousarray(self.mix.T @ self.trees.leaves))

    def scores_of_cells(self, cells: Floats) -> Floats:
        return counters.scores(self.mixed, cells)

    def mixed_scores(self, row: Floats, others: Floats, taken: Bools) -> Floats:
        reads = self.reads
        return counters.mixed_scores(self.mixed, row[reads], others[:, reads], taken[:, reads])


@dataclass(frozen=True, eq=False)
class Products(Joint):
    """A sum of products of inputs, each times a weight."""

    factors: Ints  # [products, longest]: an input may repeat, and ``len(reads)`` stands for 1
    weights: Floats  # [products, own scores]

    def scores_of_cells(self, cells: Floats) -> Floats:
        return self._weighted(cells, self.weights @ self.mix)

    def sizes(self, inputs: Floats) -> Floats:
        cells = np.abs(inputs.take(self.reads, axis=1))
        return np.asarray(self._weighted(cells, np.abs(self.weights @ self.mix)).max(axis=1))

    def _weighted(self, cells: Floats, weights: Floats) -> Floats:
        sums = np.empty((len(cells), weights.shape[1]))
        for batch in spans(len(cells), rows_per_batch(4 * len(weights))):
            sums[batch] = multiplied(cells[batch].T, self.factors).T @ weights
        return sums

    def mixed_scores(self, row: Floats, others: Floats, taken: Bools) -> Floats:
        """A mixed row's product is the row's factors times the other's, so this is one matrix
        product for each way to share a product's factors out."""
        count, longest = self.factors.shape
        known = np.column_stack([taken[:, self.reads], np.zeros(len(taken), bool)])
        way = sum(known[:, self.factors[:, at]] * (1 << at) for at in range(longest))
        weights, theirs = self.weights @ self.mix, others[:, self.reads].T
        scores = np.zeros((len(taken), len(others) * weights.shape[1]))
        for bits in np.flatnonzero(np.bincount(np.ravel(way))):
            ours = bits >> np.arange(longest) & 1
            own = multiplied(row[self.reads, None], np.where(ours, self.factors, len(self.reads)))
            rest = multiplied(theirs, np.where(ours, len(self.reads), self.factors))
            terms = (own * rest)[:, :, None] * weights[:, None]
            scores += (way == bits) @ terms.reshape(count, -1)
        return scores.reshape(len(taken), len(others), -1)


def multiplied(columns: Floats, factors: Ints) -> Floats:
    """The products ``[products, rows]`` of `columns` ``[inputs, rows]``, and a last input of 1."""
    columns = np.vstack([columns, np.ones(columns.shape[1])])
    products: Floats = columns[factors[:, 0]]
    for more in factors.T[1:]:
        products *= columns[more]
    return products


@dataclass(frozen=True, eq=False)
class FunctionTerm(Joint):
    """One term that can only be called, such as a formula's ``log(debt / income)``."""

    function: Callable[[Floats], Floats]  # [n, reads] -> [n, own scores]

    def scores_of_cells(self, cells: Floats) -> Floats:
        return np.asarray((self.function(cells)[:, :, None] * self.mix).sum(axis=1))
