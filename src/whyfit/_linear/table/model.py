"""The scikit-learn estimators that take a raw table."""

import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from whyfit import _checks
from whyfit._arrays import Array, Floats
from whyfit._files import PathLike
from whyfit._linear import table_fit, table_target
from whyfit._linear.class_splits import splits_of, usable_splits
from whyfit._linear.log_odds import LogOddsClassifier
from whyfit._linear.selection import RULES, checked_numbers
from whyfit._linear.table_record import LinearFit, summarise
from whyfit._parallel import serial_blas, spans
from whyfit._results import saving
from whyfit._settings import rows_per_batch
from whyfit._table import Table, conform, read_table, read_weights, warn_if_reordered


class _Unspoken(_checks.Notes):
    def warn(self, text: str) -> None:
        self.add(text)


class TableModel(BaseEstimator):  # type: ignore[misc]
    """A penalised linear model of a raw table. `whyfit.fit_linear` describes the options."""

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.9,
        cv: Any = 5,
        rule: str = "min",
        categorical: Any = None,
        min_rows: int | None = None,
        bootstrap: int = 0,
        random_state: int = 0,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.rule = rule
        self.categorical = categorical
        self.min_rows = min_rows
        self.bootstrap = bootstrap
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _target(self, values: Array, weights: Floats) -> table_target.Target:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty by cross-validation, then fit all rows. `groups` goes to `cv`."""
        ratios = checked_numbers("l1_ratio", self.l1_ratio, high=1.0).tolist()
        rule, seed = _checks.one_of("rule", self.rule, RULES), _checks.seed(self.random_state)
        resamples = _checks.whole_number("bootstrap", self.bootstrap, minimum=0)
        table = _finite(read_table(X, categorical=self.categorical, what="X"))
        values = table_target.read_target(y, len(table))
        vectors = {"y": y, "sample_weight": sample_weight, "groups": groups}
        warn_if_reordered(table.index, _checks.Notes(), **vectors)
        weights = read_weights(sample_weight, len(table))
        target = self._target(values, table_target.shares_of(weights, len(table)))
        min_rows = int(np.clip(np.count_nonzero(target.loss.weights) // 20, 2, 5))
        if self.min_rows is not None:
            min_rows = _checks.whole_number("min_rows", self.min_rows)
        splits = splits_of(self.cv, X, values, target.loss, groups, seed)
        splits = usable_splits(splits, target.loss)
        problem = table_fit.TableProblem(table, target, min_rows)
        with serial_blas():
            fit = table_fit.fit_table(problem, splits, ratios, rule, resamples, seed)
        return self._adopt(replace(fit, target=table_target.name_of(y)))

    def _adopt(self, fit: LinearFit) -> Self:
        self._fit = fit
        self.n_features_in_ = len(fit.schema)
        self.__dict__.pop("feature_names_in_", None)
        if fit.schema.named:
            self.feature_names_in_ = np.array(fit.schema.names, object)
        if fit.classes is not None:
            self.classes_ = fit.classes
        self.alpha_, self.l1_ratio_, self.dual_gap_ = fit.alpha, fit.l1_ratio, fit.dual_gap
        self.alphas_, self.loss_path_ = fit.alphas, fit.cv_losses
        self.selected_columns_ = [fit.schema.names[at] for at in fit.columns_kept()]
        self.n_nonzero_ = len(self.selected_columns_)
        return self

    def _fitted(self) -> LinearFit:
        check_is_fitted(self)
        return self._fit

    def _scores(self, X: Any) -> Floats:
        fit = self._fitted()
        table = _finite(conform(X, fit.schema, _Unspoken()))
        for at in fit.columns_kept():
            known = fit.schema.columns[at]
            if unseen := table.schema.columns[at].levels[len(known.levels) :]:
                _checks.warn(
                    f"Column {known.name!r} has levels that the model was not fitted on: "
                    f"{_checks.listing(unseen, 5)}.{known.level_hint(unseen[0])} "
                    "They get the effect of rare levels, or else the average one."
                )
        scores, by_score = np.empty((len(table), len(fit.intercept))), fit.weights.T.copy()
        for span in spans(len(table), rows_per_batch(3 * len(fit.weights))):
            inputs = fit.encoding.encode(table.values[span], fit.schema)
            # Unlike BLAS, einsum adds in the same order for a row alone and in a batch.
            scores[span] = np.einsum("ij,kj->ik", inputs, by_score) + fit.intercept
        return scores

    def _linear_form(self) -> tuple[Callable[[Any], Floats], list[str], Floats, Floats]:
        """An encoder of the user's tables, each input's column, the weights and the intercept."""
        fit = self._fitted()

        def encode(X: Any) -> Floats:
            table = _finite(conform(X, fit.schema, _Unspoken()))
            return fit.encoding.encode(table.values, fit.schema)

        owners = fit.encoding.owners.repeat(fit.encoding.sizes)
        return encode, [fit.schema.names[at] for at in owners], fit.weights, fit.intercept

    def _worded(self, name: Callable[[str], str], level: Callable[[str, str], str]) -> Self:
        """A copy for drawing only, with a reader's words for the columns, levels and target."""
        fit = self._fitted()
        columns = tuple(
            replace(c, name=name(c.name), levels=tuple(level(c.name, str(v)) for v in c.levels))
            for c in fit.schema.columns
        )
        worded = replace(fit, schema=replace(fit.schema, columns=columns), target=name(fit.target))
        return type(self)()._adopt(worded)

    def summary(self, *, dropped: bool = False) -> Any:
        """The effects in the table's own terms, as a pandas frame, strongest column first.

        Its columns are ``column``, ``level``, ``class`` (with more than two classes), ``effect``,
        ``odds_ratio`` (classifiers), ``unit``, ``standardized_effect``, ``rows`` and, after a fit
        with `bootstrap`, ``selection_frequency``. With ``dropped=True`` the terms that the
        penalty removed are listed too.
        """
        return summarise(self._fitted(), _checks.one_of("dropped", dropped, (True, False)))

    def plot_path(self, *, ax: Any = None) -> Any:
        """Draw each term's standardised effect against alpha, and return the axes.

        A term with several coefficients, for levels or classes, is drawn by its size.
        """
        from whyfit._draw.paths import draw_path

        fit = self._fitted()
        y_label = f"Standardised effect on {fit.quantity}"
        labels = fit.block_labels()
        if len(fit.intercept) > 1:
            y_label = f"Size of effect on {fit.quantity}"
        return draw_path(fit.alphas, fit.path, labels, chosen=fit.alpha, y_label=y_label, ax=ax)

    def plot_cv(self, *, ax: Any = None) -> Any:
        """Draw the held-out loss against alpha, and return the axes."""
        from whyfit._draw.paths import draw_cv

        fit = self._fitted()
        loss = "mean squared error" if fit.classes is None else "log loss"
        return draw_cv(
            *fit.curve,
            chosen=fit.alpha,
            n_nonzero=np.count_nonzero(fit.path, axis=1),
            y_label=f"Held-out {loss} of {fit.target}",
            ax=ax,
        )

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, atomically. `whyfit.load` gives back a working estimator.

        A splitter cannot be stored, so it is saved as its number of folds.
        """
        fit, options = self._fitted(), self.get_params(deep=False)
        if not isinstance(self.cv, numbers.Integral):
            options["cv"] = max(2, fit.cv_losses.shape[1])
        if self.categorical is not None:
            named = fit.schema.positions(self.categorical)
            options["categorical"] = [fit.schema.columns[at].key for at in named]
        saving.save(replace(fit, options=options), path)


class TableRegressor(RegressorMixin, TableModel):  # type: ignore[misc]
    """What `whyfit.fit_linear` returns for a numeric target."""

    def _target(self, values: Array, weights: Floats) -> table_target.Target:
        return table_target.numeric_target(values, weights)

    def predict(self, X: Any) -> Floats:
        """The expected target."""
        return self._scores(X)[:, 0]


class TableClassifier(LogOddsClassifier, TableModel):
    """What `whyfit.fit_linear` returns for a target of classes."""

    _scores = TableModel._scores

    def _target(self, values: Array, weights: Floats) -> table_target.Target:
        target = table_target.class_target(values, weights)
        if target.loss.classes > table_target.MOST_CLASSES:
            raise ValueError(
                f"y has {target.loss.classes:,} classes, and the limit is "
                f"{table_target.MOST_CLASSES}; merge the rare ones, or if y is a quantity, pass "
                "it as numbers with task='regression'."
            )
        return target


def revived(content: Any) -> Any:
    """The estimator that a saved linear model stands for; any other content as it is."""
    if not isinstance(content, LinearFit):
        return content
    kind = TableRegressor if content.classes is None else TableClassifier
    return kind(**content.options)._adopt(content)


def _finite(table: Table) -> Table:
    infinite = (table.values > table_target.LARGEST) | (table.values < -table_target.LARGEST)
    if infinite.any():
        row, at = np.argwhere(infinite)[0]
        raise ValueError(
            f"Column {table.schema.names[at]!r} is infinite or too large to square at position "
            f"{row} ({table.values[row, at]:g}); rescale it, or use NaN for missing."
        )
    return table
