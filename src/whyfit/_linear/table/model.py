"""The scikit-learn estimators of a raw table that `fit_linear` returns."""

import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from whyfit import _checks
from whyfit._arrays import Array, Floats, Ints
from whyfit._estimates import numbered
from whyfit._files import PathLike
from whyfit._linear.base import LogOddsClassifier
from whyfit._linear.folds import splits_of, usable_splits
from whyfit._linear.selection import RULES, checked_numbers
from whyfit._linear.table.columns import read_factors, read_monotone, read_offsets
from whyfit._linear.table.encoding import EncodingRules
from whyfit._linear.table.fit import TableProblem, fit_table
from whyfit._linear.table.levels import (
    people_of,
    personal_levels,
    warn_of_unseen_levels,
    withhold_levels,
)
from whyfit._linear.table.reading import read_later_rows, read_training_rows
from whyfit._linear.table.record import LinearFit
from whyfit._linear.table.reference import made_up_rows, summarise_rows
from whyfit._linear.table.special_codes import read_special
from whyfit._linear.table.summary import block_labels, origin, summarise
from whyfit._linear.table.target import (
    MOST_CLASSES,
    OF_CLASSES,
    POWERS,
    Target,
    class_target,
    evident_family,
    name_of,
    numeric_target,
    power_of,
    read_target,
    shares_of,
)
from whyfit._parallel import serial_blas
from whyfit._predictor.adapter import Offsets
from whyfit._records import saving
from whyfit._table import Table, read_weights, warn_if_reordered
from whyfit._table.repeats import find_repeats

# An encoder of the user's tables, each input's column, the weights and the intercept.
_Form = tuple[Callable[[Any], Floats], list[str], Floats, Floats]


class TableModel(BaseEstimator):  # type: ignore[misc]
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _target(self, values: Array, weights: Floats, offsets: Floats | None) -> Target:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty by cross-validation, then fit all rows. `groups` goes to `cv`."""
        ratios = checked_numbers("l1_ratio", self.l1_ratio, high=1.0).tolist()
        rule, seed = _checks.one_of("rule", self.rule, RULES), _checks.seed(self.random_state)
        resamples = _checks.whole_number("bootstrap", self.bootstrap, minimum=0)
        table, text_dates = read_training_rows(X, self.categorical)
        values = read_target(y, len(table))
        vectors = {"y": y, "sample_weight": sample_weight, "groups": groups}
        warn_if_reordered(table.index, _checks.Notes(), **vectors)
        weights = read_weights(sample_weight, len(table))
        offsets = read_offsets(table.schema, self.offset, self.exposure)
        shifts = offsets.terms(table.schema, table.values, "X").sum(axis=1)
        shares = shares_of(weights, len(table))
        target = self._target(values, shares, shifts if offsets.columns else None)
        if self.exposure is not None and not target.loss.power:
            raise ValueError(
                "An exposure multiplies an expected count or amount, so it needs family='poisson', "
                "'gamma' or 'tweedie'. For a column that adds to the score, pass offset= instead."
            )
        rows = np.flatnonzero(target.loss.weights)
        cv, clusters = self._folding(table, groups)
        dealt = isinstance(cv, numbers.Number)
        splits = splits_of(cv, X, values, target.loss, clusters if dealt else groups, seed)
        splits = usable_splits(splits, target.loss)
        people = people_of(clusters)
        rules = self._rules(table, rows, people, offsets)
        if target.loss.width > 1 and (rules.signs or offsets.columns):
            raise ValueError(
                f"{'monotone' if rules.signs else 'offset'} acts on one score, but y has "
                f"{target.loss.width} classes with a score each. Leave it out, or fit one class "
                "against the rest."
            )
        factors = read_factors(table.schema, self.penalty_factor, offsets)
        problem = TableProblem(table, target, rules, factors, clusters)
        with serial_blas():
            fit = fit_table(problem, splits, ratios, rule, resamples, seed)
            fit = replace(fit, offset=offsets.offset, exposure=offsets.exposure)
            table, fit = withhold_levels(table, fit)
            reference = summarise_rows(table, target.loss.weights, people, fit.encoding, fit.terms)
        name = name_of(y)
        return self._adopt(replace(fit, target=name, text_dates=text_dates, reference=reference))

    def _folding(self, table: Table, groups: Any) -> tuple[Any, Ints | None]:
        """The folds, and a label for the rows that are not independent."""
        cv = 5 if self.cv is None else self.cv
        if groups is not None:
            return cv, numbered(groups, len(table), "groups")
        if (repeats := find_repeats(table)) is None:
            return cv, None
        if isinstance(cv, numbers.Integral) and int(repeats.groups.max()) < int(cv):
            cv = int(repeats.groups.max()) + 1
        return cv, repeats.groups

    def _rules(
        self, table: Table, rows: Ints, people: Ints | None, offsets: Offsets
    ) -> EncodingRules:
        min_rows = int(np.clip(len(rows) // 20, 2, 5))
        if self.min_rows is not None:
            min_rows = _checks.whole_number("min_rows", self.min_rows)
        named = [] if self.categorical is None else table.schema.positions(self.categorical)
        personal = personal_levels(table, people, named)
        special = read_special(self.special, table, rows)
        special = {at: codes for at, codes in special.items() if at not in offsets.columns}
        signs = read_monotone(table.schema, self.monotone, offsets)
        return EncodingRules(min_rows, special, personal, signs, offsets.columns)

    def _adopt(self, fit: LinearFit) -> Self:
        self._fit = fit
        self.n_features_in_ = len(fit.schema)
        self.__dict__.pop("feature_names_in_", None)
        if fit.schema.named:
            self.feature_names_in_ = np.array(fit.schema.names, object)
        if fit.classes is not None:
            self.classes_ = fit.classes
        self.alpha_, self.l1_ratio_, self.dual_gap_ = fit.alpha, fit.l1_ratio, fit.dual_gap
        self.family_, self.power_ = fit.family, fit.power if fit.classes is None else None
        self.target_, self.intercept_ = fit.target, origin(fit).squeeze()[()]
        self.alphas_, self.loss_path_ = fit.alphas, fit.cv_losses
        self.selected_columns_ = [fit.schema.names[at] for at in fit.columns_kept()]
        self.n_nonzero_ = len(self.selected_columns_)
        self.special_ = {
            fit.schema.names[at]: tuple(map(fit.schema.columns[at].value, codes))
            for at, codes in fit.encoding.special.items()
        }
        return self

    def _fitted(self) -> LinearFit:
        check_is_fitted(self)
        return self._fit

    def _scores(self, X: Any) -> Floats:
        fit = self._fitted()
        table = read_later_rows(X, fit.schema, fit.text_dates)
        for at in fit.columns_kept():
            known, given = fit.schema.columns[at], table.schema.columns[at]
            if len(given.levels) > len(known.levels):
                withheld = (
                    fit.reference.columns[at].share_of(len(known.levels)) if fit.reference else 0
                )
                warn_of_unseen_levels(known, given, table.values[:, at], withheld)
        return fit.scores(table.values)

    def _reference(self) -> Table | None:
        """Made-up rows that stand in for the training rows; None if the file had no summaries."""
        fit = self._fitted()
        if fit.reference is None:
            return None
        return made_up_rows(fit.reference, fit.schema, fit.encoding, fit.terms)

    def _linear_form(self) -> _Form:
        """The inputs that the penalty acts on, with an indicator for each level."""
        fit = self._fitted()

        def encode(X: Any) -> Floats:
            table = read_later_rows(X, fit.schema, fit.text_dates)
            return fit.encoding.encode(table.values, fit.schema)

        owners = fit.encoding.owners.repeat(fit.encoding.sizes)
        return encode, [fit.schema.names[at] for at in owners], fit.weights, fit.intercept

    def _offsets(self, X: Any) -> Floats | None:
        """What the offset and the exposure add to `_linear_form`."""
        fit = self._fitted()
        if not fit.offsets.columns:
            return None
        table = read_later_rows(X, fit.schema, fit.text_dates)
        return np.asarray(fit.offsets.terms(fit.schema, table.values, "X").sum(axis=1))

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

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, atomically. `whyfit.load` gives back a working estimator.

        A splitter cannot be stored, so it is saved as its number of folds.
        """
        fit, options = self._fitted(), self.get_params(deep=False)
        if not isinstance(self.cv, numbers.Integral):
            options["cv"] = max(2, fit.cv_losses.shape[1])
        if self.categorical is not None:
            labels = fit.schema.positions(self.categorical)
            options["categorical"] = [fit.schema.columns[at].key for at in labels]
        keys = [column.key for column in fit.schema.columns]
        if self.special:
            stated = (fit.schema.position(name) for name in self.special)
            names = fit.schema.names
            options["special"] = {keys[at]: list(self.special_.get(names[at], ())) for at in stated}
        if self.penalty_factor is not None:
            factors = read_factors(fit.schema, self.penalty_factor, fit.offsets).tolist()
            own = set(range(len(keys))) - set(fit.offsets.columns)
            options["penalty_factor"] = {keys[at]: factors[at] for at in own if factors[at] != 1}
        if self.monotone is not None:
            signs = read_monotone(fit.schema, self.monotone, fit.offsets)
            options["monotone"] = {keys[at]: int(sign) for at, sign in signs.items()}
        saving.save(replace(fit, options=options), path)


class TableRegressor(RegressorMixin, TableModel):  # type: ignore[misc]
    """What `whyfit.fit_linear` returns for a numeric target."""

    def _target(self, values: Array, weights: Floats, offsets: Floats | None) -> Target:
        family = _checks.one_of("family", self.family, ("auto", *POWERS))
        if family == "auto":
            family = evident_family(values, self.offset is not None, self.exposure is not None)
        return numeric_target(values, weights, offsets, power_of(family, self.power))

    def predict(self, X: Any) -> Floats:
        """The expected target."""
        scores = self._scores(X)[:, 0]
        return np.exp(scores) if self.power_ else scores


class TableClassifier(LogOddsClassifier, TableModel):
    """What `whyfit.fit_linear` returns for a target of classes."""

    _scores = TableModel._scores

    def _target(self, values: Array, weights: Floats, offsets: Floats | None) -> Target:
        power_of(_checks.one_of("family", self.family, ("auto", *OF_CLASSES)), self.power)
        target = class_target(values, weights)
        target = target._replace(loss=replace(target.loss, offsets=offsets))
        if self.family == "binomial" and target.loss.classes > 2:
            raise ValueError(
                f"family='binomial' needs two classes, but y has {target.loss.classes:,} values. "
                "Pass family='multinomial' for more classes, or 'poisson' for counts."
            )
        if target.loss.classes > MOST_CLASSES:
            raise ValueError(
                f"y has {target.loss.classes:,} classes, and the limit is "
                f"{MOST_CLASSES}; merge the rare ones, or if y is a quantity, pass "
                "it as numbers with task='regression'."
            )
        return target


def revived(fit: LinearFit) -> TableModel:
    """The estimator that a saved linear model stands for."""
    kind = TableRegressor if fit.classes is None else TableClassifier
    return kind(**fit.options)._adopt(fit)
