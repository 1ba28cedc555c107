"""Leave one covariate out: how far the loss rises when the model is refitted without a feature."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from whyfit._arrays import Array, Floats
from whyfit._checks import listing, one_of, seed
from whyfit._importance.rise import COMPARISONS, Rise
from whyfit._importance.splits import Split, explaining_new_levels, read_splits
from whyfit._model.bound import BoundModel
from whyfit._model.predictor import Predictor, bind
from whyfit._model.refit import FitFailed, on_refit_threads, refit, require_refittable
from whyfit._removal.losses import Loss, read_loss
from whyfit._removal.players import players_of
from whyfit._removal.record import provenance_of
from whyfit._results.importance import Importance
from whyfit._table import read_vector, show_number, typical_row, warn_if_reordered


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
    random_state: int = 0,
) -> Importance:
    """How far the cross-validated loss rises when the model is refitted without each feature.

    It says whether a column is worth collecting, not whether the fitted model uses it. A feature is
    left out by holding it constant, so a Pipeline that selects by name still works. It costs
    ``(d + 1) * cv`` refits, which run in parallel. The frame adds a 95% interval for each.

    Columns that can stand in for each other all look useless: group them. The intervals count the
    sampling of the tested rows, and only roughly the luck of each fit. See Lei et al. (2018),
    "Distribution-free predictive inference for regression", JASA 113(523).

    Parameters
    ----------
    p, X, y
        The predictor, whose model is cloned, and rows to refit it on: usually the training table.
    loss, compare, groups
        As in `permutation_importance`.
    cv
        A number of folds, a scikit-learn splitter, or ``(train, test)`` pairs of row positions.
        For groups of rows, pass ``GroupKFold().split(X, y, row_groups)``.
    sample_weight
        Each row's weight, in the fits and in the loss.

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
    model, table = bind(p).read(X)
    require_refittable(model)
    target = read_vector(y, len(table))
    judged = read_loss(model, loss, target, sample_weight)
    warn_if_reordered(table.index, model.notes, y=y, sample_weight=sample_weight)
    players = players_of(model.schema, groups, model.data, model.notes)
    splits = read_splits(model, cv, table, target, chosen_seed)
    refits = _Refits(model, judged, table.values, target, chosen_seed)
    tasks = [(columns, split) for columns in ((), *players.columns) for split in splits]
    answers = on_refit_threads(model, lambda task: refits.held_out(*task), tasks)
    tested = np.concatenate([split.test for split in splits])
    outputs = np.concatenate([answer.outputs for answer in answers])
    full, *reduced = outputs.reshape(len(players) + 1, len(tested), -1)
    model.sent.rows += len(outputs)
    shuffled = {at // len(splits) - 1 for at, answer in enumerate(answers) if answer.shuffled}
    if shuffled:
        names = listing(players.names[at] for at in sorted(shuffled))
        model.notes.add(
            f"The model cannot be fitted with {names} held constant, so it was fitted with "
            "shuffled values instead."
        )
    rise = Rise(judged.take(tested), full, compare, chosen_seed)
    values, std_error = np.array([rise.of(each[None]) for each in reduced]).T.copy()
    std_error = _with_luck_of_fits(values, std_error, rise, len(tested))
    own = show_number(rise.before.value)
    model.notes.add(f"With every feature, the cross-validated {judged.words} is {own}.")
    reach = stats.t.ppf(0.975, len(tested) - 1) * std_error
    return Importance(
        players.names,
        values,
        std_error,
        provenance_of(model, f"LOCO, {len(tasks):,} refits", exact=False, seed=chosen_seed),
        rise.measure("when refitted without the feature"),
        {"low": values - reach, "high": values + reach},
        _neutral=rise.neutral,
    )


def _with_luck_of_fits(values: Floats, std_error: Floats, rise: Rise, rows: int) -> Floats:
    """Errors that count the rows as they train too, and not only as they are tested.

    What a fit learns from noise comes from pairs of rows, and cross-validation meets each pair both
    ways round, so that part of the variance doubles. It is all of it for a useless feature, and
    fades as the rise becomes clear. The tested rows can also show next to no variance by chance,
    so the least that one fitted parameter brings is added: the spread of the rows' losses over
    their number (compare Verdinelli and Wasserman, 2024, "Decorrelated variable importance").
    """
    own, gain = rise.before, np.maximum(values - rise.neutral, 0)
    spread = np.sqrt(2) * abs(own.value) if own.influence is None else own.influence.std()
    floor = spread / rows / (own.value if rise.is_ratio else 1)
    moved = std_error != 0
    noise = (std_error / np.where(moved, np.hypot(std_error, gain), 1)) ** 2
    return np.where(moved, np.hypot(std_error * np.sqrt(1 + noise), floor), 0.0)


class _Answer(NamedTuple):
    outputs: Floats
    shuffled: bool


class _Refits(NamedTuple):
    model: BoundModel
    loss: Loss
    values: Floats
    y: Array
    seed: int

    def held_out(self, columns: tuple[int, ...], split: Split) -> _Answer:
        """The outputs for the test rows of a model that learned nothing from `columns`."""
        at, train, test = list(columns), self.values[split.train], self.values[split.test]
        trained = train[:, at]
        train[:, at] = test[:, at] = typical_row(self.model.schema.select(at), trained)
        try:
            return _Answer(self._outputs(train, test, split), False)
        except FitFailed:
            if not columns:
                raise
        # Some models, such as quadratic discriminants, refuse a constant column.
        shuffled = np.random.default_rng(self.seed).permutation(trained)
        train[:, at], test[:, at] = shuffled, shuffled[np.arange(len(test)) % len(train)]
        return _Answer(self._outputs(train, test, split), True)

    def _outputs(self, train: Floats, test: Floats, split: Split) -> Floats:
        y, weights = self.y[split.train], self.loss.take(split.train).weights
        fitted = refit(self.model, train, y, sample_weight=weights, seed=self.seed)
        with explaining_new_levels(fitted.schema, train, test):
            return self.loss.outputs.for_refit(fitted).of(test)
