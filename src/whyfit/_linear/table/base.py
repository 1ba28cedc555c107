"""What every estimator of a raw table does: read its rows and target, predict, and save."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from whyfit import _checks
from whyfit._arrays import Array, Floats, Ints
from whyfit._estimates import numbered
from whyfit._files import PathLike
from whyfit._linear.base import LogOddsClassifier
from whyfit._linear.table.columns import read_monotone, warn_if_reversed
from whyfit._linear.table.encoding import EncodingRules
from whyfit._linear.table.levels import (
    people_of,
    personal_levels,
    warn_of_unseen_levels,
    withhold_levels,
)
from whyfit._linear.table.reading import read_later_rows, read_training_rows
from whyfit._linear.table.record import TableFit
from whyfit._linear.table.reference import made_up_rows, summarise_rows
from whyfit._linear.table.special_codes import read_special
from whyfit._linear.table.target import (
    MOST_CLASSES,
    OF_CLASSES,
    POWERS,
    Target,
    class_target,
    evident_family,
    is_categorical,
    name_of,
    numeric_target,
    power_of,
    read_target,
    shares_of,
)
from whyfit._predictor.adapter import Offsets
from whyfit._predictor.offsets import read_offsets
from whyfit._records import saving
from whyfit._sql.export import to_sql
from whyfit._table import Table, holds_classes, read_weights, warn_if_reordered

F = TypeVar("F", bound=TableFit)

ONE_GROUP = "cv_groups gives every row the same label; it needs at least 2 groups."


class Training(NamedTuple):
    """The arguments of `fit`, read and checked."""

    table: Table
    y: Array
    target: Target
    rules: EncodingRules
    offsets: Offsets
    clusters: Ints | None  # a label for the rows that are not independent
    look_alike: bool  # whether the clusters were found from the rows' likeness alone
    text_dates: tuple[int, ...]
    name: str  # the target's


def wants_classes(y: Any, task: str, family: str, exposure: Any) -> bool:
    _checks.one_of("task", task, ("auto", "regression", "classification"))
    _checks.one_of("family", family, ("auto", *POWERS, *OF_CLASSES))
    if family != "auto" and task != "auto" and (family in POWERS) == (task == "classification"):
        raise ValueError(f"family={family!r} is not for task={task!r}; leave task out.")
    if task == family == "auto" and exposure is None:
        values = read_target(y, len(y) if hasattr(y, "__len__") else 0)
        return holds_classes(values, categorical=is_categorical(y))
    return task == "classification" or family in OF_CLASSES


def require_suited(target: Target, rules: EncodingRules, offsets: Offsets) -> None:
    if offsets.exposure is not None and not target.loss.power:
        raise ValueError(
            "An exposure multiplies an expected count or amount, so it needs family='poisson', "
            "'gamma' or 'tweedie'. For a column that adds to the score, pass offset= instead."
        )
    if target.loss.width > 1 and (rules.signs or offsets.columns):
        raise ValueError(
            f"{'monotone' if rules.signs else 'offset'} acts on one score, but y has "
            f"{target.loss.width} classes with a score each. Leave it out, or fit one class "
            "against the rest."
        )


def least_rows(rows: int) -> int:
    """How many rows a level needs, by default, for an effect of its own."""
    return int(np.clip(rows // 20, 2, 5))


class TableModel(BaseEstimator, Generic[F]):  # type: ignore[misc]
    """Subclasses have these parameters, and all that they learn is in one record, a `TableFit`."""

    family: str
    power: float
    offset: Any
    exposure: Any
    monotone: Any
    categorical: Any
    special: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _target(self, values: Array, weights: Floats, offsets: Floats | None) -> Target:
        raise NotImplementedError

    def _read(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, min_rows: int | None = None
    ) -> Training:
        table, text_dates, find_repeats = read_training_rows(X, self.categorical)
        values = read_target(y, len(table))
        vectors = {"y": y, "sample_weight": sample_weight, "groups": groups}
        warn_if_reordered(table.index, _checks.Notes(), **vectors)
        shares = shares_of(read_weights(sample_weight, len(table)), len(table))
        offsets = read_offsets(table.schema, self.offset, self.exposure)
        shifts = offsets.terms(table.schema, table.values, "X").sum(axis=1)
        target = self._target(values, shares, shifts if offsets.columns else None)
        repeats = find_repeats() if groups is None else None
        if groups is None:
            clusters = None if repeats is None else repeats.groups
        elif not (clusters := numbered(groups, len(table), "cv_groups")).any():
            raise ValueError(ONE_GROUP)
        rules = self._rules(table, np.flatnonzero(shares), people_of(clusters), offsets, min_rows)
        require_suited(target, rules, offsets)
        warn_if_reversed(table, values, target.classes, rules.signs)
        alike = repeats is not None and repeats.column is None
        return Training(
            table, values, target, rules, offsets, clusters, alike, text_dates, name_of(y)
        )

    def _rules(
        self, table: Table, rows: Ints, people: Ints | None, offsets: Offsets, min_rows: int | None
    ) -> EncodingRules:
        least = least_rows(len(rows))
        least = least if min_rows is None else _checks.whole_number("min_rows", min_rows)
        named = [] if self.categorical is None else table.schema.positions(self.categorical)
        personal = personal_levels(table, people, named)
        special = read_special(self.special, table, rows)
        special = {at: codes for at, codes in special.items() if at not in offsets.columns}
        signs = read_monotone(table.schema, self.monotone, offsets)
        return EncodingRules(least, special, personal, signs, offsets.columns)

    def _finish(self, fit: F, given: Training) -> Self:
        """Add what the fit needs of its training rows, and withhold what it does not."""
        loss, people = given.target.loss, people_of(given.clusters)
        fit = replace(
            fit,
            target=given.name,
            text_dates=given.text_dates,
            power=loss.power,
            offset=given.offsets.offset,
            exposure=given.offsets.exposure,
            rows=int(np.count_nonzero(loss.weights)),
        )
        values = given.table.values.copy()
        fit = withhold_levels(fit, dict(enumerate(values.T)), {})
        table = Table(values, fit.schema)
        reference = summarise_rows(table, loss.weights, people, fit.encoding, fit.terms)
        return self._adopt(replace(fit, reference=reference))

    def _adopt(self, fit: F) -> Self:
        self._fit = fit
        self.n_features_in_ = len(fit.schema)
        self.__dict__.pop("feature_names_in_", None)
        if fit.schema.named:
            self.feature_names_in_ = np.array(fit.schema.names, object)
        if fit.classes is not None:
            self.classes_ = fit.classes
        self.family_, self.power_ = fit.family, fit.power if fit.classes is None else None
        self.target_ = fit.target
        self.selected_columns_ = [fit.schema.names[at] for at in fit.columns_kept()]
        self.special_ = {
            fit.schema.names[at]: tuple(map(fit.schema.columns[at].value, codes))
            for at, codes in fit.encoding.special.items()
        }
        return self

    def _fitted(self) -> F:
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

    def _offsets(self, X: Any) -> Floats | None:
        """What the offset and the exposure add to the score."""
        fit = self._fitted()
        if not fit.offsets.columns:
            return None
        table = read_later_rows(X, fit.schema, fit.text_dates)
        return np.asarray(fit.offsets.terms(fit.schema, table.values, "X").sum(axis=1))

    def _worded(self, name: Callable[[str], str], level: Callable[[str, str], str]) -> Self:
        """A copy for drawing only, with a reader's words for the columns, levels and target."""
        fit = self._fitted()
        columns = tuple(
            replace(c, name=name(c.name), levels=tuple(level(c.name, str(v)) for v in c.levels))
            for c in fit.schema.columns
        )
        worded = replace(fit, schema=replace(fit.schema, columns=columns), target=name(fit.target))
        return type(self)()._adopt(worded)

    def _saved_options(self) -> dict[str, Any]:
        """The parameters as plain data, with each column under its own key."""
        fit, options = self._fitted(), dict(self.get_params(deep=False))
        keys, names = [column.key for column in fit.schema.columns], fit.schema.names
        if self.categorical is not None:
            options["categorical"] = [keys[at] for at in fit.schema.positions(self.categorical)]
        if self.special:
            stated = (fit.schema.position(name) for name in self.special)
            options["special"] = {keys[at]: list(self.special_.get(names[at], ())) for at in stated}
        if self.monotone is not None:
            signs = read_monotone(fit.schema, self.monotone, fit.offsets)
            options["monotone"] = {keys[at]: int(sign) for at, sign in signs.items()}
        return options

    def to_sql(
        self,
        table: Any,
        *,
        dialect: str,
        prefix: str = "",
        reasons: int = 0,
        direction: str = "both",
        label: Any = None,
        wording: Any = None,
        groups: Any = None,
        background: Any = None,
        threshold: float | None = None,
    ) -> str:
        """One ``SELECT`` that keeps the table's columns and adds the model's answers.

        It adds ``score``, on the scale of the link, then ``probability`` (of the second class) or
        ``prediction``, and a scorecard's ``points``. More than two classes get ``score_<class>``,
        ``probability_<class>`` and ``prediction``. A row that `predict` would refuse gets NULL.

        Parameters
        ----------
        table
            One name, dots and all, or a tuple such as ``("analytics", "applicants")``.
        dialect
            ``"postgresql"``, ``"duckdb"``, ``"sqlite"`` or ``"spark"``.
        prefix
            Goes before each added name, for a table that has such a column already.
        reasons
            Adds so many columns, from ``reason_code_1``: the codes that `whyfit.reasons` gives for
            the Shapley values of the score.
        direction, wording, groups
            As for `whyfit.reasons` and `whyfit.shapley`.
        label
            The class that the reasons are about. The default is the second of two, or a
            scorecard's bad class.
        background
            The rows that reasons compare with, or ``"borderline"``. The default is the model's own
            summary of its training rows.
        threshold
            Only rows whose probability of `label`, or whose amount, is above it get reasons.
        """
        fit = self._fitted()
        return to_sql(
            self,
            lambda X: read_later_rows(X, fit.schema, fit.text_dates),
            table,
            dialect,
            prefix,
            reasons,
            direction=direction,
            label=label,
            wording=wording,
            groups=groups,
            background=background,
            threshold=threshold,
        )

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, atomically. `whyfit.load` gives back a working estimator."""
        saving.save(replace(self._fitted(), options=self._saved_options()), path)


class AmountsModel(RegressorMixin, TableModel[Any]):  # type: ignore[misc]
    """A table model of a numeric target."""

    def _power(self, values: Array) -> float:
        family = _checks.one_of("family", self.family, ("auto", *POWERS))
        if family == "auto":
            family = evident_family(values, self.offset is not None, self.exposure is not None)
        return power_of(family, self.power)

    def _target(self, values: Array, weights: Floats, offsets: Floats | None) -> Target:
        return numeric_target(values, weights, offsets, self._power(values))

    def predict(self, X: Any) -> Floats:
        """The expected target."""
        scores = self._scores(X)[:, 0]
        return np.exp(scores) if self.power_ else scores


class ClassesModel(LogOddsClassifier, TableModel[Any]):
    """A table model of classes."""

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
