"""The prediction as an intercept, main effects, pair effects and a remainder."""

from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import Notes, one_of, seed, whole_number
from whyfit._effects.parts import Parts, Terms, all_pairs, chosen_columns, random_groups
from whyfit._effects.sweeping import read_structure
from whyfit._model.predictor import Predictor, bind
from whyfit._removal.background import Background, read_background
from whyfit._removal.record import provenance_of
from whyfit._removal.spread import unit_of
from whyfit._results.decomposition import Decomposition, variance_shares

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
    terms = Terms(columns, all_pairs(len(columns) if order == 2 else 0, len(rows)))

    most = reference.affordable(_MOST_READ_ROWS, random_state, Notes())
    parts = Parts(model, read_structure(model, rows, most.rows), terms)
    reference = reference.affordable(_default_rows(parts, len(rows)), random_state, model.notes)
    parts.require_affordable(len(rows), len(reference))

    prediction = model.predict(rows)
    intercept = float(model.predict(reference.rows).mean())
    if reference.is_sampled:
        found = _sampled(parts, rows, prediction, intercept, reference, random_state)
        values, std_error, share_error = found
    else:
        values = parts.at(rows, reference.rows).T
        std_error, share_error = np.zeros(values.shape), np.zeros(len(terms) + 1)
    provenance = provenance_of(
        model,
        parts.route,
        exact=not reference.is_sampled,
        removal="interventional",
        background_size=len(reference),
        seed=random_state,
    )
    names = terms.names(model.schema)
    return Decomposition(
        names,
        values,
        std_error,
        intercept,
        prediction,
        provenance,
        len(columns),
        share_error,
        table,
    )


def _default_rows(parts: Parts, rows: int) -> int:
    if parts.is_direct:
        return _MOST_READ_ROWS
    return max(_FEWEST_ROWS, min(_MOST_CALLED_ROWS, _CALLS // (rows * parts.sweeps)))


def _sampled(
    parts: Parts,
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
    parts, (rows, background) = parts.encoded(rows, reference.rows)
    shape = (len(rows), len(parts.terms))
    mean, squares, done, shares = np.zeros(shape), np.zeros(shape), 0, []
    unit = unit_of(np.append(prediction, intercept))
    for group in groups:
        values = parts.at(rows, background[group]).T
        shares.append(variance_shares(values, prediction))
        done += len(group)
        values -= mean
        mean += values * (len(group) / done)
        squares += (values / unit) ** 2 * (len(group) * (1 - len(group) / done))
    share_variance = np.var(shares, axis=0, ddof=1) * len(reference) / len(groups)
    freedom = len(groups) - 1
    std_error = unit * reference.error_of_mean(squares / freedom, freedom)
    return mean, std_error, reference.error_of_mean(share_variance, freedom)
