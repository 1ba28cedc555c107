"""The public `shapley` and `interactions`."""

from typing import Any

from whyfit._checks import counted, refuse_options, whole_number
from whyfit._predictor.predictor import Predictor
from whyfit._results.attribution import Attribution
from whyfit._shapley import exact
from whyfit._shapley.partitioned import lazy_values
from whyfit._shapley.request import read_request, result_fields
from whyfit._shapley.result import Interactions
from whyfit._shapley.routes import (
    Options,
    Routes,
    check_method,
    forcing_option,
    from_structure,
    without_null_players,
)
from whyfit._shapley.sparse_shap import sparse_values
from whyfit._table.partitions import is_dask

_INTERACTION_METHODS = {
    "interventional": ("auto", "exact", "tree", "linear"),
    "conditional": ("auto", "exact"),
    "tree_path": ("auto", "tree"),
}
_MOST_VALUES = 2**29  # 4 GB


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
    options = Options(removal, method, background, groups, budget, tol, sampler, random_state)
    if isinstance(p, Predictor) and p._sparse is not None:
        return sparse_values(p, X, options)
    if is_dask(X):
        return lazy_values(shapley, p, X, **vars(options))  # type: ignore[no-any-return]
    return Routes(p, options).explain(X)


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
    check_method(removal, method, _INTERACTION_METHODS)
    if removal == "tree_path" or method in ("tree", "linear"):
        reason = f"to {forcing_option(removal, method)}, which tries no coalitions"
        refuse_options(reason, budget=budget)
    budget = None if budget is None else whole_number("budget", budget)
    request = read_request(p, X, removal, background, groups, random_state)
    _require_room(len(request.table), len(request.players))
    found = from_structure(request, method, paired=True)
    algorithm, shares = found or without_null_players(
        request, lambda few: ("exact", exact.pairs(few, budget))
    )
    return Interactions(*result_fields(request, algorithm, shares))


def _require_room(rows: int, players: int) -> None:
    if rows * players**2 > _MOST_VALUES:
        raise ValueError(
            f"The interactions of {players:,} features in {counted(rows, 'row')} would take "
            f"{8 * rows * players**2 / 2**30:,.1f} GB. Explain at most "
            f"{counted(_MOST_VALUES // players**2, 'row')} at a time, or join columns with groups=."
        )
