"""A model's structure, where it can be read: a sum of trees and linear terms, and a link."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats, Ints
from whyfit._parallel import spans
from whyfit._predictor.joint import Joint
from whyfit._settings import rows_per_batch
from whyfit._table import Schema
from whyfit._trees import walk
from whyfit._trees.ensemble import LEAF, Trees
from whyfit._trees.links import Link

Kind = Literal["tree", "linear"]

# Of the range of the trees. A model that rounds more coarsely is no longer the sum of its trees.
_COARSEST = 1e-3
FINE_STEPS = "its calibration has steps that are finer than its own rounding"


class Unreadable(Exception):
    """The model's structure cannot be read exactly. The text says why, as a clause.

    `expected` is true where the model is simply of another kind (a neural network has no trees),
    or in other units, so that a route which fails for a more telling reason should give that one.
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
    # The same inputs, for a schema that later rows have widened. Without it the model is read anew.
    under: "Callable[[Schema], Inputs] | None" = None

    def within(self, columns: Ints) -> "Inputs":
        """The same inputs, from a wider table in which our columns stand at those positions."""
        under = self.under
        return Inputs(
            lambda values: self.of(values.take(columns, 1)),
            columns[self.owner],
            self.tested,
            under and (lambda schema: under(schema.select(columns.tolist())).within(columns)),
        )

    def batches(self, rows: int) -> list[slice]:
        """Spans of rows whose inputs fit in the working memory, with a few copies."""
        return spans(rows, rows_per_batch(4 * len(self.owner)))


@dataclass(frozen=True)
class Structure:
    """A model as a sum of parts: ``link(trees(inputs) + inputs @ weights + intercept)``.

    It may have `joint` terms as well, but only for a method that asks `choose_route` for them.
    Any part may be empty. Any weighted sum of such models has this form too, since their inputs
    stand side by side, their trees follow one another and their weights stack. The sum gives ``k``
    scores for a row: one for each class under a softmax link, and otherwise one.
    """

    inputs: Inputs
    link: Link
    trees: Trees
    weights: Floats  # [inputs, k], or [0, k] if there are no linear terms
    intercept: Floats  # [k]
    precision: float = 1e-9  # how closely the library's own arithmetic follows ours, relatively
    joint: tuple[Joint, ...] = ()

    @staticmethod
    def of_trees(trees: Trees, inputs: Inputs, link: Link, precision: float = 1e-9) -> "Structure":
        k = len(trees.base)
        return Structure(inputs, link, trees, np.empty((0, k)), np.zeros(k), precision)

    @staticmethod
    def of_terms(
        weights: Floats, intercept: Floats, inputs: Inputs, link: Link, precision: float = 1e-9
    ) -> "Structure":
        nodes, none = np.empty(0, np.int32), np.empty(0)
        trees = Trees(
            *(np.zeros(1, np.int32), nodes, nodes, none, none.astype(bool), nodes, nodes),
            *(nodes.astype(np.uint32), none, none, np.zeros(len(intercept))),
        )
        return Structure(inputs, link, trees, weights, intercept, precision)

    @property
    def kind(self) -> Kind:
        """``"tree"`` if there are any trees, though there may be terms too: see `parts`."""
        return "tree" if len(self.trees.score) else "linear"

    def parts(self) -> tuple["Structure", ...]:
        """The trees alone, then the terms alone, if there are both. Their scores add up to ours.

        Each keeps the link. The terms take the intercept, and only the inputs that have a weight.
        Joint terms are neither, so a method that adds those itself starts from `without_joint`.
        """
        if self.joint:
            raise Unreadable(self.joint[0].reason)
        if self.kind == "linear" or not len(self.weights):
            return (self,)
        used, inputs = self._weighted, self.inputs
        own = Inputs(lambda values: inputs.of(values).take(used, axis=1), inputs.owner[used])
        return (
            Structure.of_trees(self.trees, inputs, self.link, self.precision),
            Structure.of_terms(self.weights[used], self.intercept, own, self.link, self.precision),
        )

    @cached_property
    def without_joint(self) -> "Structure":
        """The trees and the linear terms, on the same inputs."""
        return replace(self, joint=()) if self.joint else self

    @cached_property
    def _weighted(self) -> Ints:
        """An input of the trees may be NaN, which even a weight of zero would spread."""
        return np.flatnonzero(self.weights.any(axis=1))

    @property
    def n_scores(self) -> int:
        return len(self.intercept)

    def columns_used(self) -> Ints:
        """The table's columns that some split, weight or joint term reads, in order."""
        tested = self.trees.feature[self.trees.feature != LEAF]
        read = np.concatenate([tested, self._weighted, *(part.reads for part in self.joint)])
        return np.unique(self.inputs.owner[read])

    def scores(self, values: Floats) -> Floats:
        """The sums before the link, ``[n, k]``, for the table's matrix ``[n, d]``."""
        batches = self.inputs.batches(len(values))
        if len(batches) == 1:
            return self.scores_of_inputs(self.inputs.of(values))
        scores = np.empty((len(values), self.n_scores))
        for batch in batches:
            scores[batch] = self.scores_of_inputs(self.inputs.of(values[batch]))
        return scores

    def scores_of_inputs(self, inputs: Floats) -> Floats:
        """Like `scores`, for what ``inputs.of`` has given."""
        if self.joint:
            plain = self.without_joint.scores_of_inputs(inputs)
            return sum((part.scores(inputs) for part in self.joint), plain)
        if self.kind == "linear" and len(self._weighted) == inputs.shape[1]:
            return inputs @ self.weights + self.intercept
        terms: Floats = inputs[:, self._weighted] @ self.weights[self._weighted]
        if self.kind == "linear":
            return terms + self.intercept
        return walk.scores(self.trees, inputs) + terms + self.intercept

    def predict(self, values: Floats) -> Floats:
        """The number that is explained, ``[n]``."""
        return self.link.apply(self.scores(values))

    @cached_property
    def size(self) -> float:
        """The most that a score's trees can add up to, signs aside. Rounding scales with it."""
        trees = self.trees
        largest = np.maximum.reduceat(np.abs(trees.value), trees.starts[:-1])
        return sum(part.size for part in self.joint) + float(
            (np.abs(trees.base) + np.bincount(trees.score, largest, len(trees.base))).max()
        )

    def check(self, values: Floats, theirs: Floats) -> None:
        """Raise `Unreadable` unless the parts give the model's own answers for these rows."""
        inputs = self.inputs.of(values)
        terms = np.abs(inputs[:, self._weighted]) @ np.abs(self.weights[self._weighted])
        size = self.size + (terms + np.abs(self.intercept)).max(axis=1)
        size += sum(part.sizes(inputs) for part in self.joint)
        scores = self.scores_of_inputs(inputs)
        if self.link.steps:  # a curve may be so steep that rounding moves it a whole step
            error = (self.precision * size)[:, None]
            low, high = self.link.bounds(scores - error, scores + error, self.precision)
            require_agreement(np.clip(theirs, low, high), theirs, self.precision)
            # A row that rounding has moved far up a step takes many of its mixtures along.
            if any((np.diff(one.heights) > np.diff(one.knots)).any() for one in self.link.steps):
                miss = np.abs(self.link.apply(scores) - theirs)
                if (miss > _COARSEST * np.maximum(np.abs(theirs), 1)).any():
                    raise Unreadable(FINE_STEPS)
            return
        if theirs.ndim == 2:  # a score for each label
            require_agreement(scores, theirs, self.precision, size[:, None])
            return
        ours = self.link.apply(scores)
        require_agreement(ours, theirs, self.precision, _after_link(self.link, size, theirs))

    def terms(self, values: Floats, score: int = 0) -> Floats:
        """What each of the table's columns adds to a score through the weights: ``[n, d]``."""
        if self.kind == "tree":
            return self.without_joint.parts()[1].terms(values, score)
        owner, weights = self.inputs.owner, self.weights[:, score]
        if np.array_equal(owner, np.arange(values.shape[1])):
            return self.inputs.of(values) * weights
        shape = (values.shape[1], len(owner))
        by_column = sparse.csr_array((weights, (owner, np.arange(len(owner)))), shape)
        terms = np.empty(values.shape)
        for batch in self.inputs.batches(len(values)):
            terms[batch] = (by_column @ self.inputs.of(values[batch]).T).T
        return terms


def side_by_side(each: Sequence[Structure]) -> Structure | None:
    """One structure with the one score of each of these, such as of each class of a model.

    None unless they are known to take the same inputs: their trees must differ only in the leaves.
    """
    first = each[0]
    if not all(_alike(first, other) for other in each[1:]) or len(first.trees.words) or first.joint:
        return None
    return replace(
        first,
        trees=one_copy_per_score([one.trees for one in each]),
        weights=np.hstack([one.weights for one in each]),
        intercept=np.hstack([one.intercept for one in each]),
    )


def _alike(one: Structure, other: Structure) -> bool:
    return (
        one.kind == other.kind
        and np.array_equal(one.inputs.owner, other.inputs.owner)
        and np.array_equal(one.trees.feature, other.trees.feature)
        and np.array_equal(one.trees.threshold, other.trees.threshold)
    )


def one_copy_per_score(each: Sequence[Trees]) -> Trees:
    """Join ensembles that have the same splits and one score, so that each keeps its own score."""
    first = each[0]
    if len(each) == 1:
        return first
    size = first.starts[-1]
    shifts = size * np.arange(len(each), dtype=np.int32)[:, None]
    return Trees(*map(np.concatenate, zip(*each, strict=True)))._replace(
        starts=np.append(first.starts[:-1] + shifts, size * len(each)).astype(np.int32),
        score=np.repeat(np.arange(len(each), dtype=np.int32), len(first.score)),
        right=(first.right + shifts).ravel(),
        words=first.words,
    )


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


def tightened(model: Structure) -> Structure:
    """The same trees, with a tolerance that a large constant cannot stretch over their effects."""
    trees = model.trees
    if model.joint or not model.link.is_identity:
        return model
    leaves, starts = np.where(trees.feature == LEAF, trees.value, np.nan), trees.starts[:-1]
    spread = float((np.fmax.reduceat(leaves, starts) - np.fmin.reduceat(leaves, starts)).sum())
    if not spread > 0:
        return model
    share = spread / model.size
    precision = model.precision
    if precision < single_precision(0):
        precision = min(precision, precision * share + double_precision(len(starts)))
    return replace(model, precision=min(precision, _COARSEST * share))


def single_precision(terms: int) -> float:
    """The worst relative error of adding that many float32 terms, and applying a link."""
    return (int(terms) + 8) * 2.0**-24
