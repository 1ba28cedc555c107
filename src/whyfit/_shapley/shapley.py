"""`shapley` and `interactions`: check the options, choose a route, and package the result."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import counted, one_of, real_number, refuse_options, whole_number
from whyfit._masking.background import sample_rows
from whyfit._masking.conditional import SAMPLERS
from whyfit._masking.players import NOBODY, Players
from whyfit._predictor.predictor import Predictor
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Unreadable
from whyfit._results.attribution import Attribution
from whyfit._shapley import exact, linear_shap, sampled
from whyfit._shapley.partitioned import lazy_values
from whyfit._shapley.request import (
    TOL_REACHED,
    Request,
    ShapleyValues,
    attribution_of,
    read_request,
    result_fields,
)
from whyfit._shapley.result import Interactions
from whyfit._shapley.tree_shap import explain
from whyfit._table.partitions import is_dask

_METHODS = {
    "interventional": ("auto", "exact", "kernel", "permutation", "tree", "linear"),
    "conditional": ("auto", "exact", "kernel", "permutation"),
    "tree_path": ("auto", "tree"),
}

_INTERACTION_METHODS = {
    "interventional": ("auto", "exact", "tree", "linear"),
    "conditional": ("auto", "exact"),
    "tree_path": ("auto", "tree"),
}
_MOST_VALUES = 2**29  # 4 GB

_ROWS_CHECKED = 128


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
          The predictor's weights play no part in those.
    method
        How the values are computed. ``"auto"`` takes the first of these four that applies.

        - ``"linear"``, ``"tree"``: LinearSHAP and TreeSHAP. They are exact and fast, for such
          models in units where they add up.
        - ``"exact"``: all ``2**d`` coalitions, for up to 20 players. ``"auto"`` takes it if they
          fit in `budget`, or by default for up to 11 players.
        - ``"kernel"``: KernelSHAP, a regression on sampled coalitions.
        - ``"permutation"``: random orders and their reverses. Unbiased, but noisier.
    background
        A table, which is used whole, or how many of the predictor's rows to sample. The default
        is all of them with their weights, or a sample where that is too costly; a note then says
        so. ``"borderline"`` is the same for the rows that only just miss the label: the tenth of
        those without it that lie nearest the threshold. With conditional removal a number counts
        the draws, and the sampler learns from the predictor's data.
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
        Its ``std_error`` counts the sampling of both coalitions and background rows, and the
        error of a conditional sampler's fit. For a Dask DataFrame the result is a lazy Dask
        DataFrame instead: a column for each feature, ``baseline``, ``prediction`` and, if anything
        is sampled, ``std_error_<feature>``.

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
    algorithm, shares = _from_structure(request if tol is None else whole, method) or (
        _without_null_players(request, lambda few: _from_game(few, method, budget, tol, sampler))
    )
    if tol is not None:
        error = np.zeros(shares.values.shape) if shares.std_error is None else shares.std_error
        _note_tolerance(request, error, tol)
    return attribution_of(request, algorithm, shares)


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
    _check_method(removal, method, _INTERACTION_METHODS)
    if removal == "tree_path" or method in ("tree", "linear"):
        reason = f"to {_forcing_option(removal, method)}, which tries no coalitions"
        refuse_options(reason, budget=budget)
    budget = None if budget is None else whole_number("budget", budget)
    request = read_request(p, X, removal, background, groups, random_state)
    _require_room(len(request.table), len(request.players))
    found = _from_structure(request, method, paired=True)
    algorithm, shares = found or _without_null_players(
        request, lambda few: ("exact", exact.pairs(few, budget))
    )
    return Interactions(*result_fields(request, algorithm, shares))


def _check_options(removal: str, method: str, budget: Any, tol: Any, sampler: Any) -> None:
    _check_method(removal, method, _METHODS)
    if removal != "conditional":
        refuse_options(f"to removal={removal!r}, only to 'conditional'", sampler=sampler)
    elif sampler is not None:
        one_of("sampler", sampler, SAMPLERS)
    if removal == "tree_path" or method in ("exact", "tree", "linear"):
        reason = f"to {_forcing_option(removal, method)}, which samples no coalitions"
        refuse_options(reason, budget=budget, tol=tol)


def _check_method(removal: Any, method: Any, methods: Mapping[str, tuple[str, ...]]) -> None:
    """`methods` lists those that go with each removal."""
    one_of("removal", removal, methods)
    one_of("method", method, methods["interventional"])
    one_of(f"With removal={removal!r}, method", method, methods[removal])


def _forcing_option(removal: str, method: str) -> str:
    """The option that fixes the route, as the user wrote it."""
    return f"removal={removal!r}" if removal == "tree_path" else f"method={method!r}"


def _require_room(rows: int, players: int) -> None:
    if rows * players**2 > _MOST_VALUES:
        raise ValueError(
            f"The interactions of {players:,} features in {counted(rows, 'row')} would take "
            f"{8 * rows * players**2 / 2**30:,.1f} GB. Explain at most "
            f"{counted(_MOST_VALUES // players**2, 'row')} at a time, or join columns with groups=."
        )


def _from_structure(
    request: Request, method: str, paired: bool = False
) -> tuple[str, ShapleyValues] | None:
    """LinearSHAP or TreeSHAP, with the route's name; None if the model has to be called instead."""
    if request.removal == "conditional" or method in ("exact", "kernel", "permutation"):
        return None
    only: Any = "tree" if request.removal == "tree_path" else None if method == "auto" else method
    structure, reason, _ = choose_route(request.model, only=only, additive=True)
    if structure is not None:
        values = explain.values if structure.kind == "tree" else linear_shap.values
        try:
            return structure.kind, values(request, structure, paired)
        except Unreadable as failure:  # each checks its own results against the model
            request.model.note_black_box(failure)
            reason = failure
    if only is None:
        return None
    option = _forcing_option(request.removal, method)
    raise ValueError(
        f"{option} cannot explain this model, because {reason}. "
        f"Leave {option.partition('=')[0]} out to use a route that can."
    )


def _from_game(
    request: Request, method: str, budget: int | None, tol: float | None, sampler: str | None
) -> tuple[str, ShapleyValues]:
    if method == "auto":
        method = "exact" if sampled.covers_all(len(request.players), budget) else "kernel"
    if method == "exact":
        return method, exact.values(request, sampler, tol)
    return method, sampled.values(request, method, budget, tol, sampler)


def _without_null_players(
    request: Request, route: Callable[[Request], tuple[str, ShapleyValues]]
) -> tuple[str, ShapleyValues]:
    """Run a route without the players that the model provably ignores.

    Their values are zero, and removing a null player changes no one else's value.
    """
    players = request.players
    if request.removal == "conditional":  # where a column earns credit for what it says of others
        return route(request)
    used = _columns_used(request)
    kept = np.unique(players.of_column[used])
    if len(kept) in (0, len(players)):
        return route(request)
    of_column = np.full(len(players.of_column), NOBODY)
    of_column[used] = np.searchsorted(kept, players.of_column[used])
    fewer = Players(tuple(players.names[at] for at in kept), of_column)
    algorithm, shares = route(replace(request, players=fewer))

    def padded(values: Floats) -> Floats:
        whole = np.zeros((len(values), *[len(players)] * (values.ndim - 1)))
        whole[np.ix_(np.arange(len(values)), *[kept] * (values.ndim - 1))] = values
        return whole

    error = None if shares.std_error is None else padded(shares.std_error)
    return algorithm, shares._replace(values=padded(shares.values), std_error=error)


def _columns_used(request: Request) -> Ints:
    model = request.model
    # A game on terms or trees skips idle players itself, which is enough where there are few.
    if not sampled.covers_all(len(request.players), None):
        rows = request.table.values, sample_rows(request.background.rows, _ROWS_CHECKED, 0)
        if (structure := choose_route(model, *rows).structure) is not None:
            return structure.columns_used()
    return model.columns_read()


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
