"""Shapley values: choose a route, run it, and package the result."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._attribution import exact, linear, routes, sampled, tree
from whyfit._attribution.partitioned import lazy_values
from whyfit._attribution.request import TOL_REACHED, Request, Shares, read_request
from whyfit._checks import counted, one_of, real_number, refuse_options, whole_number
from whyfit._model.predictor import Predictor
from whyfit._removal.conditional import SAMPLERS
from whyfit._results.attribution import Attribution
from whyfit._table import typical_row
from whyfit._table.partitions import is_dask

_METHODS = {
    "interventional": ("auto", "exact", "kernel", "permutation", "tree", "linear"),
    "conditional": ("auto", "exact", "kernel", "permutation"),
    "tree_path": ("auto", "tree"),
}


def shapley(
    p: Predictor,
    X: Any,
    *,
    removal: str = "interventional",
    method: str = "auto",
    background: Any = None,
    groups: Any = None,
    budget: int | None = None,
    tol: float | None = None,
    sampler: str | None = None,
    random_state: int = 0,
) -> Attribution:
    """Share each row's prediction among its features.

    A feature's Shapley value is how much learning it moves the expected prediction, averaged over
    all orders in which the features could be learned. A row's values add up to its prediction less
    the baseline. They describe the model, not causes in the world.

    Parameters
    ----------
    p, X
        The predictor, and the rows to explain. No row's result depends on the others.
    removal
        What it means not to know a feature.

        - ``"interventional"``: it takes its value from a background row. Features that the model
          ignores get nothing, but where columns go together the model sees rows that never occur.
        - ``"conditional"``: it is drawn to suit the known features. Rows stay realistic, but a
          feature earns credit for what it says of others, even if the model ignores it.
        - ``"tree_path"``: a tree follows both branches, in the proportions that training saw.
    method
        How the values are computed. ``"auto"`` takes the first of these four that applies.

        - ``"linear"``, ``"tree"``: exact and fast, for such models in units where they add up.
        - ``"exact"``: all ``2**d`` coalitions, for up to 20 players. ``"auto"`` takes it if they
          fit in `budget`, or by default for up to 11 players.
        - ``"kernel"``: a regression on sampled coalitions.
        - ``"permutation"``: random orders and their reverses. Unbiased, but noisier.
    background
        A table, which is used whole, or how many of the predictor's rows to sample. The default
        is all of them, or a sample where that is too costly; a note then says so. With conditional
        removal a number counts the draws, and the sampler learns from the predictor's data.
    groups
        A mapping from a name to columns that act as one player, or ``"auto"`` to join strongly
        associated columns.
    budget
        The most coalitions for each explained row and background row. The model is asked for about
        ``len(X) * budget * len(background)`` predictions. The default is 256 to 1,024, and more
        with many players or with `tol`.
    tol
        Sample until every standard error is at most this, in the predictor's units, or the budget
        ends. A note says which.
    sampler
        For conditional removal: ``"tree"`` or ``"neighbors"`` for any table, ``"gaussian"`` or
        ``"copula"`` for numbers without gaps. The default is the copula if the data pass a check
        for it, and otherwise the tree.
    random_state
        The seed of all sampling.

    Returns
    -------
    Attribution
        Its ``std_error`` counts the sampling of both coalitions and background rows. For a Dask
        DataFrame the result is a lazy Dask DataFrame instead: a column for each feature,
        ``baseline``, ``prediction`` and, if anything is sampled, ``std_error_<feature>``.

    References
    ----------
    Lundberg and Lee (2017), A unified approach to interpreting model predictions.
    Aas, Jullum and Loland (2021), Explaining individual predictions when features are dependent.

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> flats = pd.DataFrame({"area": [50.0, 80.0], "town": ["Leeds", "York"]})
    >>> p = wf.Predictor(lambda t: 2 * t["area"] + 30 * (t["town"] == "York"), flats)
    >>> why = wf.shapley(p, flats)
    >>> why[1].values, why[1].baseline
    (array([[30., 15.]]), array([145.]))
    """
    _check_options(removal, method, budget, tol, sampler)
    budget = None if budget is None else whole_number("budget", budget)
    tol = None if tol is None else real_number("tol", tol, above=True)
    if is_dask(X):
        options = {"removal": removal, "method": method, "background": background, "groups": groups}
        options |= {"budget": budget, "tol": tol, "sampler": sampler, "random_state": random_state}
        return lazy_values(shapley, p, X, **options)  # type: ignore[no-any-return]
    request = read_request(p, X, removal, background, groups, random_state)
    # With a tolerance to meet, the linear and tree routes can afford the whole background.
    whole = replace(request, background=replace(request.background, is_default=False))
    algorithm, shares = routes.from_structure(
        request if tol is None else whole, method, linear.values, tree.values
    ) or _from_game(request, method, budget, tol, sampler)
    if tol is not None:
        error = np.zeros(shares.values.shape) if shares.std_error is None else shares.std_error
        _note_tolerance(request, error, tol)
    fields = routes.result_fields(request, algorithm, shares)
    return Attribution(*fields, request.players.columns, _typical(request))


def _check_options(removal: str, method: str, budget: Any, tol: Any, sampler: Any) -> None:
    routes.check_method(removal, method, _METHODS)
    if removal != "conditional":
        refuse_options(f"to removal={removal!r}, only to 'conditional'", sampler=sampler)
    elif sampler is not None:
        one_of("sampler", sampler, SAMPLERS)
    if removal == "tree_path" or method in ("exact", "tree", "linear"):
        reason = f"to {routes.demand(removal, method)}, which samples no coalitions"
        refuse_options(reason, budget=budget, tol=tol)


def _from_game(
    request: Request, method: str, budget: int | None, tol: float | None, sampler: str | None
) -> tuple[str, Shares]:
    if method == "auto":
        method = "exact" if sampled.covers_all(len(request.players), budget) else "kernel"
    if method == "exact":
        return method, exact.values(request, sampler, tol)
    return method, sampled.values(request, method, budget, tol, sampler)


def _note_tolerance(request: Request, error: Floats, tol: float) -> None:
    short = int((error > tol).any(axis=1).sum())
    if not short:
        request.model.notes.add(f"tol={tol:g} {TOL_REACHED}")
        return
    cure = "Raise tol or budget"
    if request.removal == "conditional" or request.background.is_sampled:
        cure = "Raise tol, or use more background rows and a larger budget"
    request.model.notes.warn(
        f"tol={tol:g} was not reached for {counted(short, 'row')} of {len(error):,} before the "
        f"budget ran out: the largest standard error is {error.max():.3g}. {cure}."
    )


def _typical(request: Request) -> Floats:
    model, rows = request.model, request.background.rows
    if rows is not model.data:
        return typical_row(model.schema, rows)
    if "typical row" not in model.cache:
        model.cache["typical row"] = typical_row(model.schema, rows)
    return np.asarray(model.cache["typical row"])
