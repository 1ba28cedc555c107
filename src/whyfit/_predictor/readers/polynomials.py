"""A linear model on scikit-learn's PolynomialFeatures, as weights and products of its inputs."""

import copy
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._predictor.joint import Products
from whyfit._predictor.readers.linear import Terms
from whyfit._predictor.structure import Unreadable
from whyfit._predictor.wrappers import is_a, is_passthrough, is_stock

_REASON = "its Pipeline's PolynomialFeatures mixes columns"


class Expansion(NamedTuple):
    """Each output of some steps as ``shift + scale * product`` of the outputs of `steps`."""

    steps: tuple[Any, ...]  # which keep columns apart
    width: int  # of their output
    factors: list[list[int]]  # for each product
    scale: Floats
    shift: Floats

    def applied_to(self, terms: Terms) -> Terms:
        """The terms of a model of the products, as terms of their factors."""
        if len(terms.weights) != len(self.factors) or terms.coding.finish is not None:
            raise Unreadable(_REASON)
        own, degree = terms.weights * self.scale[:, None], np.array([*map(len, self.factors)])
        intercept = terms.intercept + self.shift @ terms.weights + own[degree == 0].sum(axis=0)
        weights = np.zeros((self.width, len(intercept)))
        for at in np.flatnonzero(degree == 1):
            weights[self.factors[at][0]] += own[at]
        kept = np.flatnonzero((degree > 1) & own.any(axis=1))
        if not len(kept):
            return terms._replace(weights=weights, intercept=intercept)
        longest = degree[kept].max()
        padded = [self.factors[at] + [self.width] * (longest - degree[at]) for at in kept]
        reads, places = np.unique([*np.ravel(padded), self.width], return_inverse=True)
        factors = places[:-1].reshape(len(kept), longest)
        products = Products(reads[:-1], np.eye(len(intercept)), _REASON, factors, own[kept])
        precision = max(terms.precision, 1e-11)
        return Terms(weights, intercept, terms.coding, precision, (products,))


def expansion_of(steps: tuple[Any, ...]) -> Expansion | None:
    """None unless the steps end in products, and then only scalers and selectors."""
    if not steps:
        return None
    before, last = tuple(steps[:-1]), steps[-1]
    if is_passthrough(last):
        return expansion_of(before)
    if not is_stock(last):
        return None
    if is_a(last, "Pipeline"):
        return expansion_of((*before, *(step for _, step in last.steps)))
    if is_a(last, "PolynomialFeatures") and ((last.powers_ > 0).sum(axis=1) > 1).any():
        factors = [np.repeat(np.arange(len(own)), own).tolist() for own in last.powers_]
        count = len(factors)
        return Expansion(before, last.n_features_in_, factors, np.ones(count), np.zeros(count))
    if is_a(last, "ColumnTransformer"):
        return _by_columns(before, last)
    if is_a(last, "SelectorMixin") and (found := expansion_of(before)) is not None:
        kept = np.flatnonzero(last.get_support())
        factors = [found.factors[at] for at in kept]
        return found._replace(factors=factors, scale=found.scale[kept], shift=found.shift[kept])
    if (line := _line(last)) is None or (found := expansion_of(before)) is None:
        return None
    return found._replace(scale=found.scale * line[0], shift=found.shift * line[0] + line[1])


def _line(step: Any) -> tuple[Any, Any] | None:
    """A scaler's slopes and intercepts; None for any other step."""
    if getattr(step, "clip", False):
        return None
    if is_a(step, "MinMaxScaler"):
        return step.scale_, step.min_
    if not is_a(step, "StandardScaler", "RobustScaler", "MaxAbsScaler"):
        return None
    centre = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
    slope = 1.0 if step.scale_ is None else 1 / step.scale_
    return slope, 0.0 if centre is None else -centre * slope


def _by_columns(before: tuple[Any, ...], step: Any) -> Expansion | None:
    """A copy of the ColumnTransformer whose branches stop short of their products."""
    branches = {name: expansion_of((part,)) for name, part, _ in step.transformers_}
    if not any(branches.values()) or step.transformer_weights:
        return None
    shorter, width, factors, scale, shift = copy.copy(step), 0, [], [], []
    shorter.transformers_, shorter.output_indices_ = [], {}
    for name, part, columns in step.transformers_:
        count = step.output_indices_[name].stop - step.output_indices_[name].start
        same = Expansion((), count, [[at] for at in range(count)], np.ones(count), np.zeros(count))
        own = branches[name] or same
        shorter.transformers_.append(
            (name, _pipeline(own.steps) if branches[name] else part, columns)
        )
        shorter.output_indices_[name] = slice(width, width + own.width)
        factors += [[width + at for at in product] for product in own.factors]
        scale.append(own.scale)
        shift.append(own.shift)
        width += own.width
    return Expansion((*before, shorter), width, factors, np.hstack(scale), np.hstack(shift))


def _pipeline(steps: tuple[Any, ...]) -> Any:
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    return make_pipeline(*steps, FunctionTransformer())
