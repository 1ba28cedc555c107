"""The importance that a model's own parts give: split gains, or standardised coefficients."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._estimates import std_of, unit_of
from whyfit._masking.players import Players, players_of
from whyfit._parallel import spans
from whyfit._predictor.adapter import model_name
from whyfit._predictor.bound import BoundModel, provenance_of
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.readers.importances import Gains, read_gains, read_terms
from whyfit._predictor.readers.step_tables import column_terms
from whyfit._predictor.structure import Structure, Unreadable
from whyfit._results.importance import Importance
from whyfit._settings import rows_per_batch


def model_importance(p: Predictor, *, groups: Any = None) -> Importance:
    """The importance that the model's own parts give each of the table's columns.

    For trees it is the column's share of the gain, or fall in impurity, of all splits; CatBoost
    records the change in prediction instead. For a linear model it is the standard deviation of the
    column's term over the predictor's data, which for a number is the size of its standardised
    coefficient. For `fit_additive` that term is the column's curve and half of each of its pairs.
    A Pipeline's derived columns count for the raw column that they come from. It needs no target
    and costs next to nothing.

    Gain is measured on the training rows and favours columns with many distinct values, even pure
    noise (Strobl et al., 2007, "Bias in random forest variable importance measures", BMC
    Bioinformatics 8). Coefficients of correlated columns can be large and cancel each other.
    `permutation_importance` on held-out rows has neither fault.

    Parameters
    ----------
    groups
        Maps a name to columns that count as one, or is ``"auto"``.

    Examples
    --------
    >>> import numpy as np, whyfit as wf
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.array([[-1.0, -10.0], [-1.0, 10.0], [1.0, -10.0], [1.0, 10.0]])
    >>> p = wf.Predictor(LinearRegression().fit(X, X @ [3.0, -0.5]), X)
    >>> wf.model_importance(p).values.round(6)
    array([3., 5.])
    """
    model = bind(p)
    return own_importance(model, players_of(model, groups))


def own_importance(model: BoundModel, players: Players) -> Importance:
    try:
        gains = read_gains(model)
        if gains is None:
            return _of_terms(*read_terms(model), players)
    except Unreadable as reason:
        raise ValueError(
            f"The model ({model_name(model.adapter.model)}) has no importance of its own by "
            f"column, because {reason}. Use {_instead(model)}."
        ) from None
    return _of_gains(model, gains, players)


def _instead(model: BoundModel) -> str:
    """A difference between two models has no target, and so no loss."""
    return "sobol" if model.difference is not None else "permutation_importance or sobol"


def _of_gains(model: BoundModel, gains: Gains, players: Players) -> Importance:
    totals = np.bincount(players.of_column, gains.by_column)
    if not totals.any():
        model.notes.add("The trees make no split, so every share is set to 0.")
    if model.offsets:
        model.notes.add("The offset or exposure is added outside the trees, which gains leave out.")
    model.notes.add(
        f"The {gains.words} is measured on the training rows, and favours columns with many "
        "distinct values. Check it against permutation_importance on held-out rows."
    )
    # The splits serve every class or output at once, in no units of the predictor's.
    provenance = replace(
        provenance_of(model, "split statistics", exact=True), units=None, label=None, link=None
    )
    shares = totals / (totals.sum() or 1.0)
    measure = f"share of the trees' {gains.words}"
    return Importance(players.names, shares, np.zeros(len(players)), provenance, measure)


def _of_terms(model: BoundModel, linear: Structure, players: Players) -> Importance:
    data = model.data
    batches = spans(len(data), rows_per_batch(4 * max(data.shape[1], len(linear.inputs.owner))))
    terms = np.zeros((len(players), len(data)))
    is_linear = linear.kind == "linear"
    for batch in batches:
        own = linear.terms(data[batch]) if is_linear else column_terms(linear, data[batch])
        for player, term in zip(players.of_column, own.T, strict=True):
            terms[player, batch] += term
    terms -= terms[:, :1].copy()  # so that a constant term has a spread of exactly 0
    model.notes.add(
        f"{'Coefficients' if is_linear else 'Effects'} of correlated columns can be large and "
        "cancel each other, and a penalty shrinks them. "
        f"Group such columns, or check against {_instead(model)}."
    )
    algorithm = "standardised coefficients" if is_linear else "additive terms"
    provenance = provenance_of(model, algorithm, exact=True)
    return Importance(
        players.names,
        np.array([std_of(term, weights=model.weights) for term in terms]),
        np.zeros(len(players)),
        provenance,
        f"standard deviation of the column's term, in {provenance.quantity}",
        {"direction": _directions(model, players, terms)} if is_linear else {},
    )


def _directions(model: BoundModel, players: Players, terms: Floats) -> Array:
    """Whether each term goes up or down as its column rises; blank for categories and groups."""
    directions = np.full(len(players), "", "U4")
    for at, (column, *others) in enumerate(players.columns):
        seen = np.isfinite(model.data[:, column])
        if not others and model.schema.columns[column].kind != "category" and seen.any():
            cells, term = (v / unit_of(v) for v in (model.data[seen, column], terms[at, seen]))
            weights = np.ones(len(cells)) if model.weights is None else model.weights[seen]
            slope = (weights * (cells - np.average(cells, weights=weights))) @ (term - term[0])
            directions[at] = "up" if slope > 0 else "down" if slope < 0 else ""
    return directions
