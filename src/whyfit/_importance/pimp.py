"""PIMP: p-values for importance, from refits on a shuffled target."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from whyfit._arrays import Floats, Ints
from whyfit._checks import one_of, refuse_options, seed, whole_number
from whyfit._estimates import Split, among, holm, quantiles, unit_of
from whyfit._importance.model_importance import own_importance
from whyfit._importance.permutation import permuted_losses
from whyfit._importance.refits import explaining_new_levels, learned_players, random_folds
from whyfit._importance.shuffling import exchanged
from whyfit._losses.losses import amounts, class_positions, read_loss
from whyfit._losses.observed import Observed, read_observed
from whyfit._masking.players import Players, players_of
from whyfit._predictor.bound import BoundModel, provenance_of
from whyfit._predictor.predictor import Predictor
from whyfit._predictor.refitting.refit import on_refit_threads, require_refittable
from whyfit._results.importance import Importance

_CORRECTIONS = {
    "max": "for the chance of any false finding, by the largest statistic",
    "holm": "for the chance of any false finding, by Holm's method",
    "fdr": "for the share of false findings, by Benjamini and Hochberg's method",
}
_FOLDS = 3  # one of which is held out
_REPEATS = 3
_LEVEL = 0.05
_TIED_TO_Y = 0.01  # the level for calling weights dependent on the target
_FEWEST_USES = 5
_MOST_TRIES = 1000
_TIE = 1e-9


def pimp(
    p: Predictor,
    X: Any,
    y: Any,
    *,
    statistic: str = "permutation",
    loss: Any = None,
    groups: Any = None,
    n_refits: int = 99,
    correction: str = "max",
    sample_weight: Any = None,
    cv_groups: Any = None,
    random_state: int = 0,
) -> Importance:
    """Each feature's importance, with a p-value from refits on a shuffled target.

    The model is refitted once on `y`, and `n_refits` times, in parallel, on `y` shuffled. The frame
    adds ``null_mean``, the importance that chance alone gives; ``p_value``, the share of fits in
    which the feature is at least as important; and ``p_adjusted``, which allows for testing many.

    The hypothesis is that the target is unrelated to every column. A column that only follows a
    useful one can be significant, and a weak one beside a strong one can be missed. See Altmann et
    al. (2010), "Permutation importance: a corrected feature importance measure", Bioinformatics
    26(10).

    Parameters
    ----------
    p, X, y
        The predictor, whose model is cloned, and rows to refit it on: usually the training table.
        The call is refused if a clone that is fitted to them does not reproduce the model.
    statistic
        ``"permutation"`` fits on two thirds of the rows, and takes `permutation_importance` on the
        rest. ``"model"`` fits on all, and takes `model_importance`.
    loss, groups
        As in `permutation_importance`.
    n_refits
        No p-value can be below ``1 / (n_refits + 1)``.
    correction
        ``"max"`` compares each feature with the leading one of every fit (Westfall and Young), and
        needs no more refits for more features. ``"holm"`` and ``"fdr"`` (Benjamini and Hochberg)
        adjust the p-values themselves, and need about ``20 * d`` refits.
    sample_weight
        Each row's weight, in the fits and in the loss. Weights that depend on the target are
        shuffled along with it, as an offset or exposure is.
    cv_groups
        As in `permutation_importance`. Groups are held out whole, and exchange targets whole.

    Examples
    --------
    >>> import numpy as np, whyfit as wf
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.random.default_rng(0).normal(size=(90, 2))
    >>> p = wf.Predictor(LinearRegression().fit(X, X[:, 0]), X)
    >>> wf.pimp(p, X, X[:, 0], n_refits=39).details["p_adjusted"] < 0.05
    array([ True, False])
    """
    if one_of("statistic", statistic, ("permutation", "model")) == "model":
        refuse_options("to statistic='model'", loss=loss)
    one_of("correction", correction, _CORRECTIONS)
    count, chosen_seed = whole_number("n_refits", n_refits), seed(random_state)
    effect = "were kept together in every shuffle"
    data = read_observed(p, X, y, sample_weight, cv_groups, chosen_seed, effect)
    model = data.model
    require_refittable(model)
    players = players_of(model, groups)
    learned = learned_players(model, players)
    read_loss(model, loss, data.y)  # a fault in the loss or the target shows before any refit
    split = random_folds(data, _FOLDS)[0]
    if statistic == "model":
        split = Split(data.seen, np.empty(0, np.intp))
    data.require_reproduced()
    measure = partial(_importance_in_fit, data, players, split, loss, _weights_go_with_y(data))
    answers = on_refit_threads(model, measure, range(count + 1))
    real, importances = answers[0], np.array([answer.values[learned] for answer in answers])
    model.sent.rows += sum(answer.provenance.evaluations for answer in answers)
    p_values = _share_at_least(importances, importances[0])
    for note in real.provenance.notes if statistic == "permutation" else ():
        model.notes.add(note)
    model.notes.add(f"p_adjusted allows {_CORRECTIONS[correction]}.")
    _warn_if_powerless(model, count, 1 if correction == "max" else len(learned))
    provenance = provenance_of(model, f"PIMP, {count:,} refits", exact=False, seed=chosen_seed)
    # The model's own importance need not be in the predictor's units.
    own = real.provenance
    provenance = replace(provenance, units=own.units, label=own.label, link=own.link)
    details = {
        "null_mean": importances[1:].mean(axis=0),
        "p_value": p_values,
        "p_adjusted": adjusted(importances, p_values, correction),
    }
    names = tuple(players.names[at] for at in learned)
    return Importance(
        names, importances[0], real.std_error[learned], provenance, real.measure, details
    )


def _importance_in_fit(
    data: Observed, players: Players, split: Split, loss: Any, weights_move: bool, number: int
) -> Importance:
    """Fit 0 has the true target. All else is the same, so that the fits are comparable.

    With no test rows, it is the model's own importance.
    """
    rng, taken = np.random.default_rng([data.seed, number]), np.arange(len(data.y))
    for rows in split if number else ():
        taken[rows] = _shuffled(data, rows, rng)
    values, offsets = data.table.values.copy(), list(data.model.offsets)
    values[:, offsets] = values[:, offsets][taken]  # claims go with their exposure
    data = data._replace(
        y=data.y[taken], weights=data.weights_of(taken) if weights_move else data.weights
    )
    train, test = (values[rows] for rows in split)
    fitted = data.refit(train, split.train)
    if not len(test):
        return own_importance(fitted, players)
    judged = read_loss(fitted, loss, data.y[split.test], data.weights_of(split.test))
    clusters = among(data.clusters, split.test)
    with explaining_new_levels(fitted.schema, train, test):
        found = permuted_losses(
            judged, test, players, _REPEATS, data.seed, clusters=clusters, with_errors=not number
        )
    provenance = provenance_of(fitted, found.algorithm, exact=False)
    measure = found.increase.measure("when shuffled")
    return Importance(players.names, found.values, found.std_error, provenance, measure)


def _weights_go_with_y(data: Observed) -> bool:
    """Whether the weights depend on the target, by Kruskal and Wallis's test.

    Those that undo an undersampling do, and so do the exposures of rates. They must move with it.
    Any others must stay, or chance would lose their tie to the columns and look smaller than it is.
    """
    data = data.without_weightless()
    if (weights := data.uneven) is None:
        return False
    if data.model.adapter.classes:
        kinds = class_positions(data.model, data.y)
    else:
        kinds = np.searchsorted(quantiles(amounts(data.y), np.linspace(0, 1, 9)[:-1]), data.y)
    samples = [weights[kinds == kind] for kind in np.unique(kinds)]
    return len(samples) > 1 and bool(stats.kruskal(*samples).pvalue < _TIED_TO_Y)


def _shuffled(data: Observed, rows: Ints, rng: np.random.Generator) -> Ints:
    """The rows whose targets these rows take."""
    clusters = among(data.clusters, rows)
    if clusters is None or not len(rows):
        return rng.permutation(rows)
    for _ in range(_MOST_TRIES):
        taken = rows[exchanged(clusters, rng)]
        # A large cluster's targets are cut short, which can lose a rare class.
        if not data.model.adapter.classes or set(data.y[taken]) == set(data.y[rows]):
            return taken
    raise ValueError(
        "Some classes are so rare that exchanging targets between groups of rows always loses "
        "one. Merge or drop the rarest classes, or keep one row of each group."
    )


def _share_at_least(fits: Floats, real: Floats) -> Floats:
    """The real fit counts itself, and so do ties, which keeps the test valid."""
    return np.asarray((fits >= real - _TIE * np.abs(fits).max(axis=0)).mean(axis=0))


def adjusted(importances: Floats, p_values: Floats, correction: str) -> Floats:
    """Adjusted p-values, given every fit's importances ``[fits, d]`` with the real fit first."""
    if correction == "fdr":
        return np.asarray(stats.false_discovery_control(p_values))
    if correction == "holm":
        return holm(p_values)
    scores = _standard_scores(importances)
    return np.maximum(_share_at_least(scores.max(axis=1, keepdims=True), scores[0]), p_values)


def _standard_scores(importances: Floats) -> Floats:
    """On one scale for all features, found without knowing which fit is the real one."""
    importances = importances / unit_of(importances)
    # Leaving out each feature's largest value stops a real effect from inflating its own scale.
    others = np.sort(importances, axis=0)[:-1]
    centre, used = others.mean(axis=0), (others != 0).sum(axis=0)
    # Only the fits that use a feature count, or one that is seldom used would lead each of them.
    spread = np.sqrt(np.square(others - centre).sum(axis=0) / np.maximum(used, 1))
    usual = np.median(spread[spread > 0]) if spread.any() else 1.0
    scale = np.where((used < _FEWEST_USES) | (spread == 0), np.maximum(spread, usual), spread)
    return np.asarray((importances - centre) / scale)


def _warn_if_powerless(model: BoundModel, refits: int, tests: int) -> None:
    needed = math.ceil(tests / _LEVEL) - 1
    if refits < needed:
        other = ", or correction='max'" if tests > 1 else ""
        model.notes.warn(
            f"With {refits:,} refits, a feature that alone matters cannot reach an adjusted "
            f"p-value of {_LEVEL}. Use n_refits={needed} or more{other}."
        )
