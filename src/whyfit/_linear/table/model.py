"""The scikit-learn estimators of a raw table that `fit_linear` returns."""

import numbers
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from whyfit import _checks
from whyfit._arrays import Floats
from whyfit._linear.folds import splits_of, usable_splits
from whyfit._linear.selection import RULES, checked_numbers
from whyfit._linear.table.base import AmountsModel, ClassesModel, TableModel
from whyfit._linear.table.columns import read_factors
from whyfit._linear.table.fit import TableProblem, fit_table
from whyfit._linear.table.reading import read_later_rows
from whyfit._linear.table.record import LinearFit
from whyfit._linear.table.summary import block_labels, origin, summarise
from whyfit._parallel import serial_blas

# An encoder of the user's tables, each input's column, the weights and the intercept.
_Form = tuple[Callable[[Any], Floats], list[str], Floats, Floats]


class LinearTableModel(TableModel[LinearFit]):
    """A penalised linear model of a raw table. `whyfit.fit_linear` describes the options."""

    def __init__(
        self,
        *,
        family: str = "auto",
        power: float = 1.5,
        offset: Any = None,
        exposure: Any = None,
        l1_ratio: Any = 0.9,
        penalty_factor: Any = None,
        monotone: Any = None,
        cv: Any = 5,
        rule: str = "min",
        categorical: Any = None,
        special: Any = None,
        min_rows: int | None = None,
        bootstrap: int = 0,
        random_state: int = 0,
    ) -> None:
        self.family = family
        self.power = power
        self.offset = offset
        self.exposure = exposure
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.monotone = monotone
        self.cv = cv
        self.rule = rule
        self.categorical = categorical
        self.special = special
        self.min_rows = min_rows
        self.bootstrap = bootstrap
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty by cross-validation, then fit all rows. `groups` goes to `cv`."""
        ratios = checked_numbers("l1_ratio", self.l1_ratio, high=1.0).tolist()
        rule, seed = _checks.one_of("rule", self.rule, RULES), _checks.seed(self.random_state)
        resamples = _checks.whole_number("bootstrap", self.bootstrap, minimum=0)
        given = self._read(X, y, sample_weight, groups, self.min_rows)
        cv, clusters, loss = 5 if self.cv is None else self.cv, given.clusters, given.target.loss
        if isinstance(cv, numbers.Integral) and groups is None and clusters is not None:
            cv = min(int(cv), int(clusters.max()) + 1)
        labels = clusters if isinstance(cv, numbers.Number) else groups
        splits = usable_splits(splits_of(cv, X, given.y, loss, labels, seed), loss)
        factors = read_factors(given.table.schema, self.penalty_factor, given.offsets)
        problem = TableProblem(given.table, given.target, given.rules, factors, clusters)
        with serial_blas():
            return self._finish(fit_table(problem, splits, ratios, rule, resamples, seed), given)

    def _adopt(self, fit: LinearFit) -> Self:
        self.alpha_, self.l1_ratio_, self.dual_gap_ = fit.alpha, fit.l1_ratio, fit.dual_gap
        self.alphas_, self.loss_path_ = fit.alphas, fit.cv_losses
        self.intercept_, self.n_nonzero_ = origin(fit).squeeze()[()], len(fit.columns_kept())
        return super()._adopt(fit)

    def _linear_form(self) -> _Form:
        """The inputs that the penalty acts on, with an indicator for each level."""
        fit = self._fitted()

        def encode(X: Any) -> Floats:
            table = read_later_rows(X, fit.schema, fit.text_dates)
            return fit.encoding.encode(table.values, fit.schema)

        owners = fit.encoding.owners.repeat(fit.encoding.sizes)
        return encode, [fit.schema.names[at] for at in owners], fit.weights, fit.intercept

    def _linear_terms(self) -> _Form:
        """The whole scores, from fewer inputs: a block of many levels gives its effect on each."""
        fit = self._fitted()
        encoding, scores = fit.encoding, len(fit.intercept)
        weights = np.split(fit.weights, encoding.sizes.cumsum())
        first, patterns = len(encoding.numbers), encoding.patterns()
        for block, effects in enumerate(fit.slot_effects):
            if len(weights[first + block]) > scores:
                patterns[block], weights[first + block] = effects, np.eye(scores) * effects.any()

        def encode(X: Any) -> Floats:
            table = read_later_rows(X, fit.schema, fit.text_dates)
            inputs = encoding.encode(table.values, fit.schema, patterns)
            return np.hstack([inputs, fit.offsets.terms(fit.schema, table.values, "X")])

        owners = [*encoding.owners.repeat([len(own) for own in weights[:-1]]), *fit.offsets.columns]
        weights.append(np.ones((len(fit.offsets.columns), scores)))
        return encode, [fit.schema.names[at] for at in owners], np.vstack(weights), fit.intercept

    def summary(self, *, dropped: bool = False) -> Any:
        """The effects in the table's own terms, as a pandas frame, strongest column first.

        Its columns are ``column``, ``level``, ``class`` (with more than two classes), ``effect``,
        ``odds_ratio`` (classifiers) or ``factor`` (a log link), ``unit``, ``standardized_effect``,
        ``rows`` and, after a fit with `bootstrap`, ``selection_frequency``. The intercept comes
        last. With ``dropped=True`` the terms that the penalty removed are listed too.
        """
        return summarise(self._fitted(), _checks.one_of("dropped", dropped, (True, False)))

    def plot_path(self, *, ax: Any = None) -> Any:
        """Draw each term's standardised effect against alpha, and return the axes.

        A term with several coefficients, for levels or classes, is drawn by its size.
        """
        from whyfit._linear.plot_paths import draw_path

        fit = self._fitted()
        y_label = f"Standardised effect on {fit.quantity}"
        labels = block_labels(fit)
        if len(fit.intercept) > 1:
            y_label = f"Size of effect on {fit.quantity}"
        return draw_path(fit.alphas, fit.path, labels, chosen=fit.alpha, y_label=y_label, ax=ax)

    def plot_cv(self, *, ax: Any = None) -> Any:
        """Draw the held-out loss against alpha, and return the axes."""
        from whyfit._linear.plot_paths import draw_cv

        fit = self._fitted()
        loss = "mean squared error" if fit.classes is None else "log loss"
        loss = f"{fit.family.capitalize()} deviance" if fit.power else loss
        return draw_cv(
            *fit.curve,
            chosen=fit.alpha,
            n_nonzero=np.count_nonzero(fit.path, axis=1),
            y_label=f"Held-out {loss} of {fit.target}",
            ax=ax,
        )

    def _saved_options(self) -> dict[str, Any]:
        """A splitter cannot be stored, so it is saved as its number of folds."""
        fit, options = self._fitted(), super()._saved_options()
        if not isinstance(self.cv, numbers.Integral):
            options["cv"] = max(2, fit.cv_losses.shape[1])
        if self.penalty_factor is not None:
            factors = read_factors(fit.schema, self.penalty_factor, fit.offsets).tolist()
            options["penalty_factor"] = {
                column.key: factors[at]
                for at, column in enumerate(fit.schema.columns)
                if factors[at] != 1 and at not in fit.offsets.columns
            }
        return options


class TableRegressor(AmountsModel, LinearTableModel):
    """What `whyfit.fit_linear` returns for a numeric target."""


class TableClassifier(ClassesModel, LinearTableModel):
    """What `whyfit.fit_linear` returns for a target of classes."""


def revived(fit: LinearFit) -> LinearTableModel:
    """The estimator that a saved linear model stands for."""
    kind = TableRegressor if fit.classes is None else TableClassifier
    return kind(**fit.options)._adopt(fit)
