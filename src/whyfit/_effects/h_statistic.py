"""Friedman's H: how much of the features' effect lies in their interactions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import Notes, one_of, seed
from whyfit._effects.components import (
    Components,
    WantedEffects,
    all_pairs,
    chosen_columns,
    random_groups,
)
from whyfit._effects.ice import checked_structure, provenance_over
from whyfit._estimates import unit_of
from whyfit._masking.background import Background, read_background
from whyfit._parallel import spans
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.sparse_structure import on_used_columns
from whyfit._results.importance import Importance
from whyfit._table import Schema

_READ_ROWS, _CALLED_ROWS, _FEWEST_DEFAULT_ROWS = 20_000, 500, 50
# What the default background may cost: model calls, additions, and numbers held at once.
_CALLS, _ADDITIONS, _NUMBERS = 5_000_000, 4 * 10**9, 20_000_000
_NUMBERS_PER_BLOCK = 2**16
_SMALLEST_GROUP = 5
_ROUNDING = 1e-13


def h_statistic(
    p: Predictor,
    *,
    features: Any = None,
    pairwise: bool = False,
    normalize: bool = True,
    background: Any = None,
    random_state: int = 0,
) -> Importance:
    """How strongly each feature interacts with all the others, or each pair with each other.

    The unnormalised statistic is the root mean square, over the weighted background, of what
    partial dependence on both sides has beyond the two sides' own. H divides it by the spread of
    that joint partial dependence, which for one feature against the rest is the prediction itself.
    So 0 means no interaction, and H squared is the interaction's share of the variance.

    Trees whose leaves add up in the predictor's units cost time linear in the rows, for all pairs
    together. Other models are called on rows x rows for each feature and each pair.

    A pair with hardly any effect can have a large H, so rank by the unnormalised value, which is
    always shown. Correlated features lead to rows that never occur, where H can exceed 1. Units
    matter: a model that adds up in log-odds interacts in probability.

    Parameters
    ----------
    features
        The columns to measure; all by default. With `pairwise`, the pairs among them, or if one
        column is named, its pairs with every other.
    normalize
        Whether ``values`` holds H or the unnormalised statistic. The other is in ``details``.
    background
        The rows to measure on: a table, or the size of a sample of the predictor's data. The
        default is up to 20,000 of those for trees and linear models, or fewer if the trees are
        deep. Otherwise it is 50 to 500, so as to stay near five million predictions.

    References
    ----------
    Friedman and Popescu (2008), Predictive learning via rule ensembles.

    Examples
    --------
    >>> import itertools, numpy as np, whyfit as wf
    >>> X = np.array(list(itertools.product([-1.0, 1.0], repeat=3)))
    >>> p = wf.Predictor(lambda x: x[:, 0] * x[:, 1] + x[:, 2], X)
    >>> h = wf.h_statistic(p, pairwise=True)
    >>> h.features, h.values
    (('x0 × x1', 'x0 × x2', 'x1 × x2'), array([1., 0., 0.]))
    """
    one_of("pairwise", pairwise, (True, False))
    one_of("normalize", normalize, (True, False))
    p = on_used_columns(p, features)
    model, rows = read_background(bind(p), background, seed(random_state))
    if rows.is_sampled and len(rows) < 2 * _SMALLEST_GROUP:
        raise ValueError(
            f"background must be at least {2 * _SMALLEST_GROUP} for H and its error to be "
            f"estimated; got {len(rows)}."
        )
    terms = _terms(model.schema, features, pairwise)
    most = rows.affordable(_READ_ROWS, random_state, Notes())
    components = Components(model, checked_structure(model, most.rows), terms)
    rows = rows.affordable(_default_rows(components), random_state, model.notes)
    components.require_affordable(len(rows), len(rows))

    prediction = model.predict(rows.rows)
    unit = float(unit_of(prediction))
    components, (cells,) = components.encoded(rows.rows)

    def measure_on(some: slice | Ints) -> tuple[Floats, Floats]:
        # Only a sample is measured in groups, and its rows have no weights.
        part = Background(cells[some], rows.weights)
        return _mean_squares(components, part, prediction[some], unit)

    joint, total = measure_on(slice(None))
    errors = _std_errors(measure_on, rows, joint, total, random_state)
    provenance = provenance_over(rows, model, components.route(), random_state)
    subject = "the pair" if pairwise else "the feature with all others"
    h, size = np.sqrt(_ratio(joint, total)), unit * np.sqrt(joint)
    names = terms.names(model.schema)[len(terms.columns) :]
    if normalize:
        measure = f"interaction of {subject}, as Friedman's H of the {provenance.quantity}"
        return Importance(names, h, errors[0], provenance, measure, {"unnormalized": size})
    measure = f"interaction of {subject}, as unnormalised H in {provenance.quantity}"
    return Importance(names, size, unit * errors[1], provenance, measure, {"normalized": h})


def _terms(schema: Schema, features: Any, pairwise: bool) -> WantedEffects:
    columns = chosen_columns(schema, features)
    if not pairwise:
        return WantedEffects(columns, np.empty((0, 2), np.intp), against_rest=True)
    if len(schema) == 1:
        raise ValueError("pairwise=True needs two columns, and the data have one; leave it out.")
    if len(columns) > 1:
        return WantedEffects(columns, all_pairs(len(columns), _FEWEST_DEFAULT_ROWS))
    everyone = list(range(len(schema)))
    pairs = [(columns[0], at) for at in everyone if at != columns[0]]
    return WantedEffects(everyone, np.array(pairs))


def _default_rows(components: Components) -> int:
    if components.is_direct:
        quick = max(_CALLED_ROWS, _ADDITIONS // components.work_per_row)
        return max(_FEWEST_DEFAULT_ROWS, min(_READ_ROWS, quick, _NUMBERS // len(components.terms)))
    return max(_FEWEST_DEFAULT_ROWS, min(_CALLED_ROWS, math.isqrt(_CALLS // components.sweeps)))


def _mean_squares(
    components: Components, rows: Background, prediction: Floats, unit: float
) -> tuple[Floats, Floats]:
    """The variances of each joint effect, and of the whole that it is a part of, in `unit`s."""
    terms, shares = components.terms, rows.shares

    def variances(effects: Floats) -> Floats:
        centred = effects - np.einsum("...j,j->...", effects, shares)[..., None]
        return np.asarray(np.einsum("...j,...j,j->...", centred, centred, shares))

    effects = components.at(rows.rows, rows)
    effects /= unit
    main, joint = np.split(effects, [len(terms.columns)])
    variance, total = np.empty(len(joint)), np.full(len(joint), variances(prediction / unit))
    for some in spans(len(joint), max(1, _NUMBERS_PER_BLOCK // len(rows))):
        variance[some] = variances(joint[some])
        if not terms.against_rest:
            first, second = terms.pairs[some].T
            total[some] = variances(joint[some] + main[first] + main[second])
    # Rounding must not be divided by rounding. A model that answers in float32 has more of it.
    with np.errstate(over="ignore"):
        is_single = not components.is_direct and (prediction.astype(np.float32) == prediction).all()
    is_coarse = is_single and (prediction != np.round(prediction)).any()
    rounding = float(np.finfo(np.float32).eps) if is_coarse else _ROUNDING
    noise = rounding * np.abs(prediction).max() / unit
    return np.where(variance > noise**2, variance, 0.0), np.where(total > noise**2, total, 0.0)


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros(np.shape(above)), where=below > 0)


def _std_errors(
    measure_on: Callable[[Ints], tuple[Floats, Floats]],
    rows: Background,
    joint: Floats,
    total: Floats,
    random_state: int,
) -> tuple[Floats, Floats]:
    """The errors of H and of the unnormalised statistic, from separate groups of the sample.

    Each row is both a point and a background row, and a group repeats both roles.
    """
    if not rows.is_sampled:
        return np.zeros(len(joint)), np.zeros(len(joint))
    groups = random_groups(len(rows), random_state, _SMALLEST_GROUP)
    joints, totals = np.stack([measure_on(group) for group in groups], axis=1)
    share = _ratio(joint, total)

    def of_root(square: Floats, by_group: Floats) -> Floats:
        mean = rows.running_mean(1.0)
        mean.add(by_group, len(rows) / len(groups))
        error = mean.std_error
        # The slope of the root has no bound at zero, where the root of the error takes over.
        return _ratio(error, np.maximum(2 * np.sqrt(square), np.sqrt(error)))

    return of_root(share, _ratio(joints - share * totals, total)), of_root(joint, joints)
