"""Shapley interaction values: choose a route, run it, and package the result."""

from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._attribution import exact, linear, routes, tree
from whyfit._attribution.request import Request, Shares, read_request
from whyfit._checks import counted, refuse_options, whole_number
from whyfit._model.predictor import Predictor
from whyfit._results.interactions import Interactions

_METHODS = {
    "interventional": ("auto", "exact", "tree", "linear"),
    "conditional": ("auto", "exact"),
    "tree_path": ("auto", "tree"),
}
_MOST_VALUES = 2**29  # 4 GB


def interactions(
    p: Predictor,
    X: Any,
    *,
    removal: str = "interventional",
    method: str = "auto",
    background: Any = None,
    groups: Any = None,
    budget: int | None = None,
    random_state: int = 0,
) -> Interactions:
    """Split each Shapley value into the feature's own effect and what it does with each other one.

    A pair's Shapley interaction index is how much more the two features move the expected
    prediction together than apart, averaged over the other features being known or not. Half of it
    goes to each. Effects of three or more features are spread over their pairs.

    Interaction depends on the units: a model that adds up in log-odds interacts in probability.
    With ``"conditional"`` or ``"tree_path"`` removal, columns that merely go together can interact.

    Parameters
    ----------
    p, X
        The predictor, and the rows to explain. The result has ``len(X) * d * d`` numbers; more
        than ``2**29`` are refused.
    removal, background, groups, random_state
        As for `shapley`.
    method
        ``"tree"`` is exact for tree models, at a few times the cost of their Shapley values.
        ``"linear"`` is for linear models, which have no interactions. ``"exact"`` asks any model
        about all ``2**d`` coalitions, for up to 20 players. ``"auto"`` takes the first that fits.
    budget
        The most coalitions for each row. A model that needs more is refused, before it is called.

    Returns
    -------
    Interactions
        Its ``std_error`` counts the sampling of the background, if there was any.

    References
    ----------
    Lundberg, Erion and Lee (2018), Consistent individualized feature attribution for tree
    ensembles.

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> plots = pd.DataFrame({"width": [0.0, 4.0], "depth": [0.0, 6.0]})
    >>> p = wf.Predictor(lambda t: t["width"] * t["depth"] + t["width"], plots)
    >>> wf.interactions(p, plots.iloc[[1]], background=plots.iloc[[0]]).values
    array([[[ 4., 12.],
            [12.,  0.]]])
    """
    routes.check_method(removal, method, _METHODS)
    if removal == "tree_path" or method in ("tree", "linear"):
        reason = f"to {routes.demand(removal, method)}, which tries no coalitions"
        refuse_options(reason, budget=budget)
    budget = None if budget is None else whole_number("budget", budget)
    request = read_request(p, X, removal, background, groups, random_state)
    _require_room(len(request.table), len(request.players))
    found = routes.from_structure(request, method, _linear_pairs, tree.pairs)
    algorithm, shares = found or ("exact", exact.pairs(request, budget))
    return Interactions(*routes.result_fields(request, algorithm, shares))


def _require_room(rows: int, players: int) -> None:
    if rows * players**2 > _MOST_VALUES:
        raise ValueError(
            f"The interactions of {players:,} features in {counted(rows, 'row')} would take "
            f"{8 * rows * players**2 / 2**30:,.1f} GB. Explain at most "
            f"{counted(_MOST_VALUES // players**2, 'row')} at a time, or join columns with groups=."
        )


def _linear_pairs(request: Request) -> Shares:
    shares = linear.values(request)
    error = None if shares.std_error is None else _on_diagonals(shares.std_error)
    return shares._replace(values=_on_diagonals(shares.values), std_error=error)


def _on_diagonals(own: Floats) -> Floats:
    return np.where(np.eye(own.shape[1], dtype=bool), own[:, :, None], 0.0)
