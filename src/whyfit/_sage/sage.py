"""SAGE values: each feature's Shapley share of the loss that the model saves."""

from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import counted, seed, whole_number
from whyfit._estimates import unit_of
from whyfit._losses.losses import read_loss
from whyfit._losses.observed import Observed, read_observed
from whyfit._losses.per_row import per_row
from whyfit._masking.players import players_of
from whyfit._predictor.bound import provenance_of
from whyfit._predictor.predictor import Predictor
from whyfit._results.importance import Importance
from whyfit._sage import estimators
from whyfit._sage.plan import Plan, planned
from whyfit._sage.removal import Removal
from whyfit._table import show_number


def sage(
    p: Predictor,
    X: Any,
    y: Any,
    *,
    loss: Any = None,
    groups: Any = None,
    budget: int | None = None,
    sample_weight: Any = None,
    cv_groups: Any = None,
    random_state: int = 0,
) -> Importance:
    """Each feature's share of the loss that the model saves, beside its own mean prediction.

    These are the Shapley values of the game in which a set of known features is worth the loss that
    it saves. An unknown feature takes its values from the predictor's data, and the prediction or
    probability is averaged over those before the loss is taken. The values add up to the loss
    saved, so correlated columns share their credit where shuffling would count it twice or not at
    all. A column that the model does not use gets 0, and one that misleads it gets less.

    The standard errors count the rows of `X` and all sampling, and take the predictor's data as
    given. See Covert, Lundberg and Lee (2020), "Understanding global feature contributions with
    additive importance measures", NeurIPS.

    Parameters
    ----------
    p, X, y
        The predictor, and held-out rows with their targets.
    loss
        As in `permutation_importance`. For ``"error"``, the mean probability is held to the
        threshold. A loss with a value for each row is much quicker than one of the whole table.
    groups
        Maps a name to columns that are known or unknown together, or is ``"auto"``.
    budget
        How many mixed rows are predicted for each row of `X`, on average. If it is too small to
        play every row, a sample of them is played. By default each of up to 8,192 rows is played
        once, and those of a small table more often. All coalitions are played against all of the
        predictor's data if the budget allows.
    sample_weight
        Each row's weight in the loss. The errors count the rows that were really seen.
    cv_groups
        A label for each row, such as its customer. Rows with one label count as one draw in the
        errors. By default, an identifier that repeats in `X`, or copies of rows, give the labels.

    Returns
    -------
    Importance
        Its ``figures`` are ``loss``, the model's own; ``baseline_loss``, that of its mean
        prediction; and ``loss_saved``, their difference.

    Examples
    --------
    >>> import numpy as np, whyfit as wf
    >>> train, test = np.random.default_rng(0).normal(size=(2, 5000, 3))
    >>> p = wf.Predictor(lambda x: 2 * x[:, 0] + x[:, 1], train)
    >>> wf.sage(p, test, p.predict(test)).values.round() + 0
    array([4., 1., 0.])
    """
    chosen_seed = seed(random_state)
    budget = None if budget is None else whole_number("budget", budget)
    effect = "count as one in the errors"
    given = read_observed(p, X, y, sample_weight, cv_groups, chosen_seed, effect)
    data = given.without_weightless()
    model, rows = data.model, data.table.values
    if len(rows) < 2:
        raise ValueError("SAGE values need at least 2 rows, for their errors; X has 1.")
    judged, players = read_loss(model, loss, data.y, data.weights), players_of(model, groups)
    data.warn_if_reference_rows()
    removal = Removal(judged, rows, players)
    own = judged.score(removal.own).value
    baseline = judged.score(removal.scale.judged(np.tile(removal.empty, (len(rows), 1)))).value
    values, std_error = np.zeros((2, len(players)))
    algorithm = "all coalitions"
    if len(removal.playing):
        has_rows = per_row(judged, removal.own) is not None
        plan = planned(removal, judged, has_rows, budget, chosen_seed)
        estimator = estimators.by_rows if has_rows else estimators.by_table
        found = estimator(removal, judged, plan, data.clusters, chosen_seed)
        values[removal.playing] = _adding_up(*found, baseline - own)
        std_error[removal.playing] = found.std_error
        algorithm = "paired orders" if plan.orders else algorithm
        _note_sampling(data, plan)
    made = {"removal": "interventional", "background_size": len(model.data), "seed": chosen_seed}
    return Importance(
        players.names,
        values,
        std_error,
        provenance_of(model, f"SAGE, {algorithm}{removal.route}", exact=False, **made),
        f"fall in {judged.words} that is due to each feature".replace("fall in 1 - ", "rise in "),
        figures={"loss": own, "baseline_loss": baseline, "loss_saved": baseline - own},
        summary=(_summary(judged.words, own, baseline),),
        _title="SAGE",
    )


def _adding_up(values: Floats, std_error: Floats, total: float) -> Floats:
    """The total is known exactly. What the estimates miss goes to them by their variances."""
    sizes = std_error if np.isfinite(std_error).all() and std_error.any() else np.abs(values)
    variances = np.square(sizes / unit_of(sizes))
    return np.asarray(values + (total - values.sum()) * variances / (variances.sum() or 1.0))


def _summary(words: str, own: float, baseline: float) -> str:
    saved = show_number(baseline - own)
    if words.startswith("1 - "):
        words, own, baseline = words.removeprefix("1 - "), 1 - own, 1 - baseline
    return (
        f"The {words.removeprefix('the ')} is {show_number(own)}, and {show_number(baseline)} with "
        f"no feature known. The values add up to the difference, {saved}."
    )


def _note_sampling(data: Observed, plan: Plan) -> None:
    if len(plan.rows) < len(data.y):
        data.model.notes.add(
            f"A sample of {counted(len(plan.rows), 'row')} of the {len(data.y):,} was played, and "
            "the standard errors count that. A larger budget= plays more."
        )
