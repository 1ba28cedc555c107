"""A model's insides, where they can be read: trees or linear terms over its own inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats, Ints
from whyfit._kernels.links import Link
from whyfit._kernels.trees import walk
from whyfit._kernels.trees.ensemble import Trees
from whyfit._parallel import spans
from whyfit._settings import rows_per_batch

# Of the range of the trees. A model that rounds more coarsely is no longer the sum of its trees.
_COARSEST = 1e-3
_NODES_MEASURED = 2**16


class Unreadable(Exception):
    """The model's insides cannot be read exactly. The text says why, as a clause.

    `expected` is true where nobody would think they could be (a neural network has no trees), so
    that no note is owed.
    """

    def __init__(self, reason: str, *, expected: bool = False) -> None:
        super().__init__(reason)
        self.expected = expected


@dataclass(frozen=True)
class Inputs:
    """What the final model sees of a table, after a Pipeline's steps and its library's coding.

    Input ``i`` is a function of the table's column ``owner[i]`` alone. So mixing rows column by
    column and mixing their inputs give the same thing, and a column's inputs act as one player.
    """

    of: Callable[[Floats], Floats]  # the table's matrix [n, d] -> float64, C-ordered [n, inputs]
    owner: Ints
    # Code whose working is unknown, such as "the step 'clean'", and was only seen to keep columns
    # apart. `BoundModel` then tests that again, on mixtures of the rows at hand.
    tested: str | None = None

    def batches(self, rows: int) -> list[slice]:
        """Spans of rows whose inputs fit in the working memory, with a few copies."""
        return spans(rows, rows_per_batch(4 * len(self.owner)))


@dataclass(frozen=True)
class TreeModel:
    """The prediction is ``link`` of the sums of the trees. With the identity there is one sum."""

    trees: Trees
    inputs: Inputs
    link: Link
    precision: float = 1e-9  # how closely the library's own arithmetic follows ours, relatively

    def predict(self, values: Floats) -> Floats:
        return self.link.apply(walk.scores(self.trees, self.inputs.of(values)))

    @cached_property
    def size(self) -> float:
        """The most that a score's terms can add up to, signs aside. Rounding scales with it."""
        trees = self.trees
        largest = np.maximum.reduceat(np.abs(trees.value), trees.starts[:-1])
        return float(
            (np.abs(trees.base) + np.bincount(trees.score, largest, len(trees.base))).max()
        )

    def check(self, values: Floats, theirs: Floats) -> None:
        """Raise `Unreadable` unless the trees give the model's own answers for these rows."""
        size = _after_link(self.link, self.size, theirs)
        require_agreement(self.predict(values), theirs, self.precision, size)


@dataclass(frozen=True)
class LinearModel:
    """The prediction is ``link(inputs @ weights + intercept)``."""

    weights: Floats  # [inputs, scores]
    intercept: Floats  # [scores]
    inputs: Inputs
    link: Link
    precision: float = 1e-9

    def predict(self, values: Floats) -> Floats:
        scores = np.empty((len(values), len(self.intercept)))
        for batch in self.inputs.batches(len(values)):
            scores[batch] = self.inputs.of(values[batch]) @ self.weights + self.intercept
        return self.link.apply(scores)

    def check(self, values: Floats, theirs: Floats) -> None:
        """Raise `Unreadable` unless the terms give the model's own answers for these rows."""
        inputs = self.inputs.of(values)
        ours = self.link.apply(inputs @ self.weights + self.intercept)
        size = (np.abs(inputs) @ np.abs(self.weights) + np.abs(self.intercept)).max(axis=1)
        require_agreement(ours, theirs, self.precision, _after_link(self.link, size, theirs))

    def terms(self, values: Floats, score: int = 0) -> Floats:
        """What each of the table's columns adds to a score: ``[n, d]``."""
        owner, weights = self.inputs.owner, self.weights[:, score]
        if np.array_equal(owner, np.arange(values.shape[1])):
            return self.inputs.of(values) * weights
        shape = (values.shape[1], len(owner))
        by_column = sparse.csr_array((weights, (owner, np.arange(len(owner)))), shape)
        terms = np.empty(values.shape)
        for batch in self.inputs.batches(len(values)):
            terms[batch] = (by_column @ self.inputs.of(values[batch]).T).T
        return terms


def _after_link(link: Link, size: float | Floats, answers: Floats) -> float | Floats:
    """How far the link can spread a relative error in terms of that size, its own included."""
    if link.name == "exp":
        return np.asarray((1 + size) * np.abs(answers))
    if link.name == "logit":
        return np.asarray(size * (2 + np.exp(np.minimum(np.abs(answers), 40))))
    return size if link.is_identity else 1 + (2 if link.name == "softmax_logit" else 0.5) * size


def require_agreement(
    ours: Floats, theirs: Floats, precision: float, size: float | Floats = 0.0
) -> None:
    """Raise `Unreadable` unless what was read from the model gives the model's own answers.

    `size` is that of the terms: where they cancel, the answer is small and its error is not.
    """
    error = np.abs(ours - theirs)
    if not (error <= precision * np.maximum(np.abs(theirs).max(), size)).all():
        raise Unreadable(
            f"what was read from it misses its own predictions by up to {error.max():.3g}"
        )


def double_precision(terms: int) -> float:
    """Like `single_precision` for float64, with room for sums taken in another order."""
    return (int(terms) + 64) * 2.0**-50


def tightened(model: TreeModel) -> TreeModel:
    """The same trees, with a tolerance that a large constant cannot stretch over their effects."""
    trees = model.trees
    if not model.link.is_identity:
        return model
    # The first trees stand for all, which spares a large forest three passes over its nodes.
    total = len(trees.score)
    count = min(total, int(np.searchsorted(trees.starts, _NODES_MEASURED)))
    starts, nodes = trees.starts[:count], slice(trees.starts[count])
    leaves = np.where(trees.feature[nodes] < 0, trees.value[nodes], np.nan)
    ranges = np.fmax.reduceat(leaves, starts) - np.fmin.reduceat(leaves, starts)
    spread = float(ranges.mean()) * total
    if not spread > 0:
        return model
    share = spread / model.size
    precision = model.precision
    if precision < single_precision(0):
        precision = min(precision, precision * share + double_precision(total))
    tight = replace(model, precision=min(precision, _COARSEST * share))
    vars(tight)["size"] = model.size  # cached
    return tight


def single_precision(terms: int) -> float:
    """The worst relative error of adding that many float32 terms, and applying a link."""
    return (int(terms) + 8) * 2.0**-24
