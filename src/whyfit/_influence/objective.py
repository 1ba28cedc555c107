"""What a fitted linear model minimised: its inputs, its loss and its penalty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from whyfit._arrays import Array, Floats, Ints
from whyfit._estimates import std_of
from whyfit._predictor.adapters.objectives import variance_power
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.readers import linear
from whyfit._predictor.structure import Unreadable, require_agreement
from whyfit._predictor.wrappers import is_a, is_stock, unwrap
from whyfit._trees.links import Link, LinkName

_GLMS = ("PoissonRegressor", "GammaRegressor", "TweedieRegressor")
_MOST_CELLS = 200_000_000
_SINGLE_PRECISION = 1e-5  # a Pipeline may hand its last step float32


class _Strength(NamedTuple):
    lasso: Any  # a number, or one for each input
    ridge: Any
    per_row: bool  # whether the loss is a mean, so that the penalty grows with the rows
    sizes: Ints | None = None  # of blocks of inputs that the lasso keeps or drops together


@dataclass(frozen=True)
class Objective:
    """``sum(weights * loss) + sum(lasso * block norm) + sum(ridge * coefs**2) / 2``.

    The loss is the log loss if `classifies`, else half the deviance at `power`: squared error at 0,
    and with a log link from 1. With `per_row`, the penalty is multiplied by the sum of the weights.
    Input 0 is the intercept's, and is 0 if there is none.
    """

    inputs: Floats  # [n, p]
    targets: Floats  # [n, scores]: y, or 1 for the row's class
    offsets: Floats  # [n, 1], added to the scores in the fit; 0 for squared error
    weights: Floats
    coefs: Floats  # [p, scores], as are the next four
    signs: Floats  # 1 or -1 where a coefficient must keep that sign
    lasso: Floats
    ridge: Floats
    block: Ints
    per_row: bool
    classifies: bool
    power: float
    encode: Callable[[Floats], Floats]  # the table's matrix to inputs
    link: Link
    sign: float  # the prediction is ``link(sign * scores)``
    adapts: bool  # whether the inputs or the penalty were themselves learned from the rows

    def answers(self, scores: Floats) -> Floats:
        return self.link.apply(self.sign * scores)


def read_objective(
    model: BoundModel, values: Floats, y: Array, sample_weight: Floats | None = None
) -> Objective:
    """`y` holds numbers, or positions among the classes. Raises `Unreadable`."""
    chain, classes = unwrap(model.adapter.model), model.adapter.classes
    final = chain.final
    if not (is_stock(final) and _is_known(final)) or is_a(model.adapter.model, "RANSACRegressor"):
        raise Unreadable("it is not a penalised linear, logistic or Tweedie model", expected=True)
    if model.adapter.outputs > 1:
        raise Unreadable("it has several outputs")
    terms = linear.read(final)
    width, scores = terms.weights.shape
    if len(values) * width > _MOST_CELLS:
        raise Unreadable(f"{len(values):,} rows of {width:,} inputs would not fit in memory")
    own = final._linear_form()[0] if hasattr(final, "_linear_form") else _dense
    constant = float(getattr(final, "fit_intercept", True))

    def raw_inputs(rows: Floats) -> Floats:
        made = own(chain.transform(model.features_of(rows).decode()))
        return np.column_stack([np.full(len(rows), constant), made])

    inputs, coefs = raw_inputs(values), np.vstack([terms.intercept, terms.weights])
    weights = _row_weights(
        final, classes, y, np.ones(len(y)) if sample_weight is None else sample_weight
    )
    power = variance_power(model.adapter) or 0.0
    if (power >= 1) != (model.adapter.link == "exp") or (power and power < 1):
        raise Unreadable("its link is not the usual one of its family", expected=True)
    targets = y[:, None] == np.arange(len(classes))[-scores:] if classes else y[:, None]
    offsets, targets = offsets_of(model, values), targets.astype(np.float64)
    if not (classes or power):
        targets, offsets = targets - offsets, 0 * offsets
    elif power and not _was_given_offsets(final):  # so it was fitted to rates, weighted by exposure
        targets, weights, offsets = (
            targets / np.exp(offsets),
            weights * np.exp(offsets[:, 0]),
            0 * offsets,
        )
    strength = _strength(final, inputs[:, 1:], weights, None if classes or power else targets[:, 0])
    lasso, ridge, block = _by_coefficient(final, strength, coefs.shape)
    # Centring keeps the digits of a column such as a year. A free intercept absorbs it.
    centre = inputs.mean(axis=0) * (constant and not (lasso[0, 0] or ridge[0, 0]))
    centre[0] = 0.0
    coefs[0] += centre @ coefs
    inputs -= centre
    found = Objective(
        *(
            inputs,
            targets,
            offsets,
            weights,
            coefs,
            _signs(final, coefs.shape),
            lasso,
            ridge,
            block,
        ),
        per_row=strength.per_row,
        classifies=bool(classes),
        power=power,
        encode=lambda rows: raw_inputs(rows) - centre,
        link=Link(),
        sign=1.0,
        adapts=final is not model.adapter.model or _tunes_itself(final),
    )
    found = _in_units(found, model)
    ours, theirs = found.answers(inputs @ coefs + offsets_of(model, values)), model.predict(values)
    require_agreement(ours, theirs, max(terms.precision, _SINGLE_PRECISION))
    return found


def offsets_of(model: BoundModel, rows: Floats) -> Floats:
    """``[n, 1]``: what is added to the scores of these rows when they are predicted."""
    offsets = model.offset_of(rows)
    return np.zeros((len(rows), 1)) if offsets is None else offsets[:, None]


def _was_given_offsets(final: Any) -> bool:
    named = (getattr(final, role, None) is not None for role in ("offset", "exposure"))
    return getattr(final, "fitted_with_offset_", False) or any(named)


def _is_known(final: Any) -> bool:
    theirs = ("LinearRegression", "Ridge", "RidgeCV", "ElasticNet", "LinearModelCV", "LassoLars")
    ours = ("LinearRegressor", "LogisticBase", "GLMBase", "LinearTableModel")
    return is_a(final, *theirs, *_GLMS, "LogisticRegression") or is_a(
        final, *ours, library="whyfit"
    )


def _tunes_itself(final: Any) -> bool:
    return any(hasattr(final, name) for name in ("alpha_", "C_")) or bool(
        getattr(final, "standardize", False)
    )


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, np.float64)


def _row_weights(final: Any, classes: tuple[Any, ...], y: Array, given: Floats) -> Floats:
    by_class = getattr(final, "class_weight", None)
    if by_class is None:
        return given
    if isinstance(by_class, str):  # "balanced"
        totals = np.bincount(y, given)
        return np.asarray(given * totals.mean() / totals[y])
    return np.asarray(given * np.array([by_class.get(label, 1.0) for label in classes])[y])


def _setting(final: Any, name: str, default: float) -> float:
    """The value that cross-validation chose, or else the one that was given."""
    for attribute in (name + "_", name):
        value = np.ravel(np.asarray(getattr(final, attribute, None)))[0]
        if isinstance(value, np.number | float):  # neither None nor "deprecated"
            return float(value)
    return default


def _strength(final: Any, inputs: Floats, weights: Floats, y: Floats | None) -> _Strength:
    """`y` is given only for squared error, where `fit_linear` standardises it."""
    if is_a(final, "LogisticRegression"):
        # scikit-learn 1.10 replaces C with its inverse, alpha; a C that is given still rules.
        inverse = np.nan if hasattr(final, "alpha_") else _setting(final, "C", np.nan)
        alpha = _setting(final, "alpha", 1.0) if np.isnan(inverse) else 1 / inverse
        penalty = getattr(final, "penalty", "deprecated")
        share = {"l1": 1.0, "l2": 0.0}.get(penalty, _setting(final, "l1_ratio", 0.0))
        alpha *= penalty is not None
        return _Strength(alpha * share, alpha * (1 - share), False)
    names = ("LinearRegression", "Ridge", "RidgeCV")
    is_ridge = is_a(final, *names) or is_a(final, *names, library="whyfit")
    alpha = _setting(final, "alpha", 0.0)
    share = 0.0 if is_ridge or is_a(final, *_GLMS) else _setting(final, "l1_ratio", 1.0)
    if hasattr(final, "_linear_form"):
        sizes = final._fitted().encoding.sizes
        spread_of_y = 1.0 if y is None else np.sqrt(np.cov(y, aweights=weights, ddof=0))
        factors = alpha * _by_input(final, final.penalty_factor, 1.0)
        lasso = factors * spread_of_y * np.sqrt((sizes - 1).clip(1)).repeat(sizes)
        return _Strength(share * lasso, (1 - share) * factors, True, sizes)
    factors, scale = _factors(final, inputs.shape[1]), np.ones(inputs.shape[1])
    if getattr(final, "standardize", False):
        scale = np.where(np.ptp(inputs, axis=0) > 0, std_of(inputs, weights=weights), 1.0)
    factors = alpha * factors * scale
    return _Strength(share * factors, (1 - share) * factors * scale, not is_ridge)


def _factors(final: Any, width: int) -> Floats:
    given = getattr(final, "penalty_factor", None)
    if given is None:
        return np.ones(width)
    if hasattr(given, "items"):
        given = [given.get(name, 1.0) for name in getattr(final, "feature_names_in_", range(width))]
    return np.asarray(given, np.float64)


def _by_input(final: Any, given: Any, default: float) -> Floats:
    """An option of `fit_linear` that has a number for each column, for each of their inputs."""
    fit = final._fitted()
    by_column = np.full(len(fit.schema), default)
    if hasattr(given, "items"):
        by_column[fit.schema.positions(list(given.keys()))] = [own for _, own in given.items()]
    elif given is not None:
        by_column[:] = given
    return np.asarray(by_column[fit.encoding.owners].repeat(fit.encoding.sizes))


def _signs(final: Any, shape: tuple[int, ...]) -> Floats:
    signs = np.zeros(shape)
    signs[1:] = bool(getattr(final, "positive", False))
    if getattr(final, "monotone", None) is not None:  # it binds the slopes, which come first
        slopes = len(final._fitted().encoding.numbers)
        signs[1 : 1 + slopes, 0] = _by_input(final, final.monotone, 0.0)[:slopes]
    return signs


def _by_coefficient(
    final: Any, strength: _Strength, shape: tuple[int, ...]
) -> tuple[Floats, Floats, Ints]:
    lasso, ridge = np.zeros((2, *shape))
    lasso[1:], ridge[1:] = np.reshape(strength.lasso, (-1, 1)), np.reshape(strength.ridge, (-1, 1))
    if getattr(final, "solver", None) == "liblinear":  # it penalises the intercept as well
        scaling = _setting(final, "intercept_scaling", 1.0)
        lasso[0], ridge[0] = strength.lasso / scaling, strength.ridge / scaling**2
    block = np.arange(lasso.size).reshape(shape)
    if strength.sizes is not None:
        block[1:] = shape[1] + np.arange(len(strength.sizes)).repeat(strength.sizes)[:, None]
    return lasso, ridge, block


def _in_units(found: Objective, model: BoundModel) -> Objective:
    if not found.classifies:
        return replace(found, link=Link("exp")) if found.power and model.units != "raw" else found
    binary = found.coefs.shape[1] == 1
    if model.units == "prediction" or not (binary or model.adapter.link == "softmax"):
        raise Unreadable(f"its {model.units} does not follow smoothly from one log loss")
    names: dict[str, LinkName] = {"probability": "sigmoid"}
    if binary:
        link = Link(names.get(model.units, "identity"))
        return replace(found, link=link, sign=1.0 if model.position else -1.0)
    names = {"probability": "softmax", "log_odds": "softmax_logit"}
    return replace(found, link=Link(names.get(model.units, "identity"), model.position))
