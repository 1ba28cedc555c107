"""The prediction as an intercept, main effects, pair effects and a remainder."""

from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import Notes, one_of, seed, whole_number
from whyfit._effects.components import (
    Components,
    WantedEffects,
    all_pairs,
    chosen_columns,
    random_groups,
)
from whyfit._effects.decomposition import Decomposition, variance_shares
from whyfit._effects.ice import checked_structure, provenance_over
from whyfit._estimates import unit_of
from whyfit._masking.background import Background, read_background
from whyfit._predictor.predictor import Predictor, bind

_CALLS = 5_000_000
_FEWEST_ROWS, _MOST_CALLED_ROWS, _MOST_READ_ROWS = 30, 2000, 200_000


def decompose(
    p: Predictor,
    X: Any,
    *,
    order: int = 2,
    features: Any = None,
    background: Any = None,
    random_state: int = 0,
) -> Decomposition:
    """Split each row's prediction into an intercept, main effects, pair effects and a remainder.

    The intercept is the mean prediction over the background. A main effect is the feature's
    partial dependence at the row's own value, less the intercept. A pair effect is the pair's,
    less the intercept and both main effects. The remainder is all that is left: the interactions
    of three features or more.

    It is exact, over the whole background, for linear models and for trees whose leaves add up in
    the predictor's units. Other models are called on rows x background rows for each effect.

    The background follows the predictor's ``sample_weight``. The shares of the variance are over
    the rows of `X`, which count alike.

    With correlated features the parts are correlated too: they can cancel, so a share of the
    variance can be negative, and they rest on mixed rows that may never occur.

    Parameters
    ----------
    order
        1 for main effects alone, or 2 for pairs too.
    features
        The columns to give effects for; all by default. The others' go to the remainder.
    background
        The rows to average over: a table, or the size of a sample of the predictor's data. The
        default is all of those, or a sample that keeps model calls near five million.

    References
    ----------
    Hiabu, Meyer and Wright (2023), Unifying local and global model explanations by functional
    decomposition of low dimensional structures.

    Examples
    --------
    >>> import itertools, numpy as np, whyfit as wf
    >>> X = np.array(list(itertools.product([-1.0, 1.0], repeat=2)))
    >>> parts = wf.decompose(wf.Predictor(lambda x: 5 + 3 * x[:, 0] + x[:, 0] * x[:, 1], X), X)
    >>> parts.features, parts.intercept, parts.shares
    (('x0', 'x1', 'x0 × x1'), 5.0, array([0.9, 0. , 0.1]))
    """
    one_of("order", whole_number("order", order), (1, 2))
    model, table = bind(p).read(X)
    model, reference = read_background(model, background, seed(random_state))
    rows, columns = table.values, chosen_columns(model.schema, features)
    terms = WantedEffects(columns, all_pairs(len(columns) if order == 2 else 0, len(rows)))

    most = reference.affordable(_MOST_READ_ROWS, random_state, Notes())
    components = Components(model, checked_structure(model, rows, most.rows), terms)
    called = max(_FEWEST_ROWS, min(_MOST_CALLED_ROWS, _CALLS // (len(rows) * components.sweeps)))
    limit = _MOST_READ_ROWS if components.is_direct else called
    reference = reference.affordable(limit, random_state, model.notes)
    components.require_affordable(len(rows), len(reference))

    prediction = model.predict(rows)
    intercept = float(reference.mean(model.predict(reference.rows)))
    if reference.is_sampled:
        found = _sampled(components, rows, prediction, intercept, reference, random_state)
        values, std_error, share_error = found
    else:
        values = components.at(rows, reference).T
        std_error, share_error = np.zeros(values.shape), np.zeros(len(terms) + 1)
    return Decomposition(
        terms.names(model.schema),
        values,
        std_error,
        intercept,
        prediction,
        provenance_over(reference, model, components.route(), random_state),
        len(columns),
        share_error,
        table.select([]),  # only the rows' labels are shown
    )


def _sampled(
    components: Components,
    rows: Floats,
    prediction: Floats,
    intercept: float,
    reference: Background,
    random_state: int,
) -> tuple[Floats, Floats, Floats]:
    """The effects, their errors and their shares' errors, from separate groups of the sample.

    All are means over background rows, so the groups' answers average to the whole sample's.
    """
    groups = random_groups(len(reference), random_state, 1)
    components, (rows, background) = components.encoded(rows, reference.rows)
    effects = reference.running_mean(unit_of(np.append(prediction, intercept)))
    shares = reference.running_mean(1.0)
    for group in groups:
        values = components.at(rows, Background(background[group])).T
        effects.add(values[None], len(group))
        shares.add(variance_shares(values, prediction)[None], len(group))
    return effects.mean, effects.std_error, shares.std_error
