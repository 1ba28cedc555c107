"""Leave one covariate out: how far the loss rises when the model is refitted without a feature."""

import numbers
from typing import Any, cast

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import listing, one_of, seed
from whyfit._confidence import Z_95
from whyfit._estimates import Split, among, quantiles, std_of, totals_by
from whyfit._importance.loss_increase import COMPARISONS, LossIncrease
from whyfit._importance.refits import explaining_new_levels, learned_players, read_splits
from whyfit._losses.losses import Loss, Outputs, read_loss
from whyfit._losses.observed import Observed, read_observed
from whyfit._masking.players import players_of
from whyfit._predictor.bound import provenance_of
from whyfit._predictor.predictor import Predictor
from whyfit._predictor.refitting.refit import FitFailed, on_refit_threads, require_refittable
from whyfit._results.importance import Importance
from whyfit._table import show_number


def loco(
    p: Predictor,
    X: Any,
    y: Any,
    *,
    loss: Any = None,
    compare: str = "difference",
    groups: Any = None,
    cv: Any = 5,
    sample_weight: Any = None,
    cv_groups: Any = None,
    random_state: int = 0,
) -> Importance:
    """How far the cross-validated loss rises when the model is refitted without each feature.

    It says whether a column is worth collecting, not whether the fitted model uses it. A feature is
    left out by holding it constant, so a Pipeline that selects by name still works. It costs
    ``(d + 1) * cv`` refits, which run in parallel. The frame adds a 95% interval for each.

    An offset or exposure stays in every refit, and gets no value.

    Columns that can stand in for each other all look useless: group them. The intervals count the
    sampling of the tested rows, and only roughly the luck of each fit. See Lei et al. (2018),
    "Distribution-free predictive inference for regression", JASA 113(523).

    Parameters
    ----------
    p, X, y
        The predictor, whose model is cloned, and rows to refit it on: usually the training table.
        The call is refused if a clone that is fitted to them does not reproduce the model.
    loss, compare, groups
        As in `permutation_importance`.
    cv
        A number of folds, a scikit-learn splitter, or ``(train, test)`` pairs of row positions.
    sample_weight
        Each row's weight, in the fits and in the loss. Pass those that the model was fitted with.
    cv_groups
        As in `permutation_importance`. Rows with one label also share a fold.

    Examples
    --------
    >>> import numpy as np, whyfit as wf
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.random.default_rng(0).normal(size=(2000, 2))
    >>> y = X @ [2.0, 1.0]
    >>> wf.loco(wf.Predictor(LinearRegression().fit(X, y), X), X, y).values.round()
    array([4., 1.])
    """
    one_of("compare", compare, COMPARISONS)
    chosen_seed = seed(random_state)
    effect = "share a fold and " * isinstance(cv, numbers.Number) + "count as one in the errors"
    data = read_observed(p, X, y, sample_weight, cv_groups, chosen_seed, effect)
    model = data.model
    require_refittable(model)
    judged = read_loss(model, loss, data.y, data.weights)
    players = players_of(model, groups)
    learned, columns = learned_players(model, players), players.columns
    names = tuple(players.names[at] for at in learned)
    splits = read_splits(data, cv)
    data.require_reproduced()
    tasks = [(own, split) for own in ((), *(columns[at] for at in learned)) for split in splits]
    answers = on_refit_threads(model, lambda task: _held_out(data, judged.outputs, *task), tasks)
    tested = np.concatenate([split.test for split in splits])
    outputs = np.concatenate([own for own, _ in answers])
    full, *reduced = outputs.reshape(len(names) + 1, len(tested), -1)
    model.sent.rows += len(outputs)
    shuffled = {at // len(splits) - 1 for at, (_, was) in enumerate(answers) if was}
    if shuffled:
        which = listing(names[at] for at in sorted(shuffled))
        model.notes.add(
            f"The model cannot be fitted with {which} held constant, so it was fitted with "
            "shuffled values instead."
        )
    clusters = among(data.clusters, tested)
    increase = LossIncrease(judged.take(tested), full, compare, chosen_seed, clusters=clusters)
    values, std_error = np.array([increase.of(each[None]) for each in reduced]).T.copy()
    std_error = _with_luck_of_fits(values, std_error, increase, clusters)
    unseen = _error_of_unseen(data, judged, [columns[at] for at in learned])
    std_error = np.maximum(std_error, unseen / (increase.before.value if increase.is_ratio else 1))
    own = show_number(increase.before.value)
    model.notes.add(f"With every feature, the cross-validated {judged.words} is {own}.")
    reach = Z_95 * std_error
    return Importance(
        names,
        values,
        std_error,
        provenance_of(model, f"LOCO, {len(tasks):,} refits", exact=False, seed=chosen_seed),
        increase.measure("when refitted without the feature"),
        {"low": values - reach, "high": values + reach},
        _neutral=increase.neutral,
    )


def _with_luck_of_fits(
    values: Floats, std_error: Floats, increase: LossIncrease, clusters: Ints | None
) -> Floats:
    """Errors that count the rows as they train too, and not only as they are tested.

    What a fit learns from noise comes from pairs of rows, and cross-validation meets each pair both
    ways round, so that part of the variance doubles. It is all of it for a useless feature, and
    fades as the increase gets clear. The tested rows can also show next to no variance by chance,
    so the least that one fitted parameter brings is added: the spread of the rows' losses over
    their number (compare Verdinelli and Wasserman, 2024, "Decorrelated variable importance"). It
    is about doubled, because a weak feature that shows no increase shows too little variance too.
    """
    own, gain = increase.before, np.maximum(values - increase.neutral, 0)
    spread = np.sqrt(2) * abs(own.value)
    if own.influence is not None:
        spread = std_of(totals_by(clusters, own.influence)) * increase.draws / len(own.influence)
    floor = Z_95 * spread / np.sqrt(increase.draws * increase.effective_draws)
    floor /= own.value if increase.is_ratio else 1
    moved = std_error != 0
    noise = (std_error / np.where(moved, np.hypot(std_error, gain), 1)) ** 2
    return np.where(moved, np.hypot(std_error * np.sqrt(1 + noise), floor), 0.0)


def _error_of_unseen(data: Observed, loss: Loss, players: list[tuple[int, ...]]) -> Floats:
    """What three more clusters would bring, like the one where the model most needs each player.

    Cross-validation sees nothing of a rare value whose rows share a fold, but the model has.
    """
    loss, data = loss.take(data.seen), data.without_weightless()
    values, errors = data.table.values, np.zeros(len(players))
    before = loss.score(loss.outputs.of(values)).influence
    if before is None:
        return errors
    for at, columns in enumerate(players):
        changed = values.copy()
        changed[:, columns] = _typical(data, np.arange(len(values)), columns)
        parts = cast(Floats, loss.score(loss.outputs.of(changed)).influence) - before
        errors[at] = 3 * totals_by(data.clusters, parts).max() / len(values) / Z_95
    return errors


def _typical(data: Observed, rows: Ints, columns: tuple[int, ...]) -> Floats:
    """Each column's commonest level or lower median in these rows; NaN if all are missing."""
    typical, weights = np.empty(len(columns)), data.weights_of(rows)
    for at, column in enumerate(columns):
        cells = data.table.values[rows, column]
        typical[at], known = quantiles(cells, 0.5, weights), ~np.isnan(cells)
        if data.model.schema.columns[column].is_categorical and known.any():
            counts = np.bincount(cells[known].astype(np.intp), data.weights_of(rows[known]))
            typical[at] = counts.argmax()
    return typical


def _held_out(
    data: Observed, wanted: Outputs, columns: tuple[int, ...], split: Split
) -> tuple[Floats, bool]:
    """The outputs for the test rows of a model that learned nothing from `columns`, and whether
    those had to be shuffled."""
    at, (train, test) = list(columns), (data.table.values[rows] for rows in split)

    def outputs() -> Floats:
        fitted = data.refit(train, split.train)
        with explaining_new_levels(fitted.schema, train, test):
            return wanted.for_refit(fitted).of(test)

    trained = train[:, at]
    train[:, at] = test[:, at] = _typical(data, split.train, columns)
    try:
        return outputs(), False
    except FitFailed:
        if not columns:
            raise
    # Some models, such as quadratic discriminants, refuse a constant column.
    shuffled = np.random.default_rng(data.seed).permutation(trained)
    train[:, at], test[:, at] = shuffled, shuffled[np.arange(len(test)) % len(train)]
    return outputs(), True
