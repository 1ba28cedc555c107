"""`fit_additive`, and the scikit-learn estimators that it returns."""

import numbers
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from whyfit import _checks
from whyfit._additive.cells import AdditiveAxis
from whyfit._additive.effect import effect_of
from whyfit._additive.fit import recorded, rows_of
from whyfit._additive.partitioned import fit_partitions
from whyfit._additive.record import AdditiveFit
from whyfit._additive.search import TermRules, fit_terms
from whyfit._additive.steps import step_tables
from whyfit._additive.terms import sides_of, summarise
from whyfit._effects.result import Effect
from whyfit._linear.table.base import AmountsModel, ClassesModel, TableModel, wants_classes
from whyfit._linear.table.encoding import EncodingRules
from whyfit._linear.table.partitioned import few_targets
from whyfit._parallel import serial_blas
from whyfit._predictor.readers.step_tables import StepTables
from whyfit._table import Schema
from whyfit._table.partitions import is_dask


class AdditiveModel(TableModel[AdditiveFit]):
    """An additive model of a raw table. `whyfit.fit_additive` describes the options."""

    def __init__(
        self,
        *,
        pairs: Any = "auto",
        family: str = "auto",
        power: float = 1.5,
        offset: Any = None,
        exposure: Any = None,
        monotone: Any = None,
        categorical: Any = None,
        special: Any = None,
        random_state: int = 0,
    ) -> None:
        self.pairs = pairs
        self.family = family
        self.power = power
        self.offset = offset
        self.exposure = exposure
        self.monotone = monotone
        self.categorical = categorical
        self.special = special
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn the curves and pairs. `groups` labels the rows that are not independent."""
        _checks.seed(self.random_state)
        if is_dask(X):
            with serial_blas():
                plan_for = partial(plan_of, self.pairs)
                return self._adopt(fit_partitions(self, plan_for, X, y, sample_weight, groups))
        given = self._read(X, y, sample_weight, groups)
        schema = given.table.schema
        with serial_blas():
            encoding, rows = rows_of(given)
            plan = plan_of(self.pairs, schema, rows.axes, given.rules)
            fit = recorded(fit_terms(rows, plan), schema, encoding, given.target, plan.signs)
            return self._finish(fit, given)

    def _adopt(self, fit: AdditiveFit) -> Self:
        self.intercept_ = fit.intercept.squeeze()[()]
        pairs = (sides_of(fit, term) for term in fit.parts if len(term.axes) == 2)
        self.pairs_ = [(first.name(fit), second.name(fit)) for first, second in pairs]
        return super()._adopt(fit)

    def summary(self, *, dropped: bool = False) -> Any:
        """The terms as a pandas frame, strongest first. The intercept comes last.

        Its columns are ``term``, ``column``, ``paired_with``, ``class`` (with more than two),
        ``size`` (the standard deviation over the training rows), ``low`` and ``high`` (the range,
        also as factors under a log link), their ``unit``, and ``freedom``: how many free numbers
        the term amounts to. With ``dropped=True`` the columns with no effect are listed too.
        """
        return summarise(self._fitted(), _checks.one_of("dropped", dropped, (True, False)))

    def effect(self, term: Any, *, label: Any = None) -> Effect:
        """What a column, or a pair of them, adds to the score. Its mean over the rows is 0.

        `term` may also be a name in `summary`, such as ``"opened (month)"`` for a cycle of dates.
        `label` is the class whose score is meant; of two, by default the second.
        """
        return effect_of(self._fitted(), term, label)

    def plot(self, term: Any = None, *, label: Any = None, top: int = 12, ax: Any = None) -> Any:
        """Draw the `top` strongest terms on one scale, and return an array of their axes.

        Given a `term`, as for `effect`, draw it alone on that scale and return its axes.
        """
        from whyfit._additive import plot

        if term is not None:
            return plot.draw_term(self._fitted(), term, label, top, ax)
        if ax is not None:
            raise ValueError("One axes holds one term, so say which: plot('age', ax=ax).")
        return plot.draw_terms(self._fitted(), label, top)

    def _step_tables(self) -> StepTables:
        """The whole scores, in the form that the `Predictor` reads."""
        return step_tables(self._fitted())

    def _saved_options(self) -> dict[str, Any]:
        options, schema = super()._saved_options(), self._fitted().schema
        if _is_list(self.pairs):
            keys = [[schema.columns[at].key for at in schema.positions(p)] for p in self.pairs]
            options["pairs"] = [tuple(pair) for pair in keys]
        return options


class AdditiveRegressor(AmountsModel, AdditiveModel):
    """What `whyfit.fit_additive` returns for a numeric target."""


class AdditiveClassifier(ClassesModel, AdditiveModel):
    """What `whyfit.fit_additive` returns for a target of classes."""


def _is_list(pairs: Any) -> bool:
    return np.iterable(pairs) and not isinstance(pairs, str)


def plan_of(
    pairs: Any, schema: Schema, axes: Sequence[AdditiveAxis], rules: EncodingRules
) -> TermRules:
    signs = {at: rules.signs[a.position] for at, a in enumerate(axes) if a.position in rules.signs}
    if isinstance(pairs, str) and pairs == "auto":
        return TermRules(signs)
    if pairs is None or pairs is False or isinstance(pairs, numbers.Integral):
        return TermRules(signs, _checks.whole_number("pairs", pairs or 0, minimum=0))
    if not (_is_list(pairs) and all(_is_list(pair) and len(pair) == 2 for pair in pairs)):
        raise ValueError(
            "pairs must be 'auto', the most pairs to keep, or a list such as [('age', 'job')]; "
            f"got {pairs!r}."
        )
    first = {axis.position: at for at, axis in reversed(list(enumerate(axes)))}
    stated = set()
    for pair in pairs:
        positions = {schema.position(name, "pairs") for name in pair}
        if len(positions) < 2 or positions & {*rules.signs, *rules.offsets}:
            raise ValueError(
                f"pairs: {tuple(pair)!r} must be two different columns, neither of them monotone, "
                "an offset or an exposure."
            )
        if positions <= first.keys():  # a constant column has no axis
            stated.add((min(first[at] for at in positions), max(first[at] for at in positions)))
    return TermRules(signs, 0, tuple(sorted(stated)))


def fit_additive(
    X: Any,
    y: Any,
    *,
    pairs: Any = "auto",
    task: str = "auto",
    family: str = "auto",
    power: float = 1.5,
    monotone: Any = None,
    special: Any = None,
    categorical: Any = None,
    sample_weight: Any = None,
    cv_groups: Any = None,
    offset: Any = None,
    exposure: Any = None,
    random_state: int = 0,
) -> AdditiveRegressor | AdditiveClassifier:
    """Fit a curve to each number, an effect to each level, and the few pairs that earn a place.

    The score is ``intercept + sum of f(column) + sum of f(column, column)``. It is one ridge
    regression whose penalties are learnt from the marginal likelihood, so there is nothing to tune.
    Columns that add no evidence are dropped, and a curve stays flat beyond the data. Of more than
    150 columns the most promising 150 are fitted, and pairs are sought among 80 of those.

    Parameters
    ----------
    X, y
        A pandas, polars or Arrow frame or a 2-D array, and one target for each row. Columns are
        read as `fit_linear` reads them. A Dask DataFrame is fitted where its partitions are; take
        `y`, `sample_weight` and `cv_groups` from the same frame.
    pairs
        ``"auto"`` finds up to 24 pairs, and a number up to that many. A list such as
        ``[("age", "job")]`` gives exactly those.
    task, family, power, special, categorical, offset, exposure
        As for `fit_linear`.
    monotone
        ``{"income": -1}`` says that the score never rises with that column, for any row, and 1 that
        it never falls. Such a column joins no pair. Gaps and codes keep their own effects.
        With two classes the score is the second's, in sorted order: "good", of "bad" and "good".
    sample_weight
        A weight for each row. The evidence counts the rows that were really seen, so scaling all
        weights changes nothing.
    cv_groups
        A label for each row. Rows with one label count as less than independent evidence. By
        default these are the rows of one customer, where an identifier repeats or rows are exact
        copies.
    random_state
        The fit draws nothing at random, so every seed gives the same model.

    Returns
    -------
    A fitted scikit-learn estimator that takes raw tables, with `summary`, `effect`, `plot`,
    `to_sql` and `save`, and the attributes ``intercept_``, ``selected_columns_``, ``pairs_``,
    ``family_`` and ``special_``.

    References
    ----------
    Lou, Caruana, Gehrke and Hooker (2013), Accurate intelligible models with pairwise interactions.
    Wood and Fasiolo (2017), A generalized Fellner-Schall method for smoothing parameter
    optimization with application to Tweedie location, scale and shape models.

    Examples
    --------
    >>> import numpy as np, pandas as pd, whyfit as wf
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.uniform(-3, 3, (500, 2)), columns=["wave", "noise"])
    >>> model = wf.fit_additive(X, np.sin(X["wave"]) + rng.normal(0, 0.1, 500))
    >>> model.selected_columns_
    ['wave']
    """
    few = few_targets(y) if is_dask(X) else y
    kind = AdditiveClassifier if wants_classes(few, task, family, exposure) else AdditiveRegressor
    model = kind(
        pairs=pairs,
        family=family,
        power=power,
        offset=offset,
        exposure=exposure,
        monotone=monotone,
        categorical=categorical,
        special=special,
        random_state=random_state,
    )
    return model.fit(X, y, sample_weight, cv_groups)


def revived(fit: AdditiveFit) -> AdditiveModel:
    """The estimator that a saved additive model stands for."""
    kind = AdditiveRegressor if fit.classes is None else AdditiveClassifier
    return kind(**fit.options)._adopt(fit)
