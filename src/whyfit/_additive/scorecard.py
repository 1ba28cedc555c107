"""`fit_scorecard`, and the scikit-learn estimator that it returns."""

from functools import partial
from typing import Any, Self, cast

import numpy as np

from whyfit import _checks
from whyfit._additive.bins import stepped
from whyfit._additive.card import ScorecardFit
from whyfit._additive.card_table import card_table
from whyfit._additive.cells import MOST_STEPS
from whyfit._additive.fit import rows_of
from whyfit._additive.model import AdditiveClassifier, plan_of
from whyfit._additive.points import Scale, scored
from whyfit._additive.record import AdditiveFit
from whyfit._additive.round_cuts import round_axis
from whyfit._additive.search import fit_terms
from whyfit._arrays import Array, Floats, Ints
from whyfit._linear.table.encoding import EncodingRules
from whyfit._linear.table.target import Target, class_target
from whyfit._parallel import serial_blas
from whyfit._table import Table
from whyfit._table.privacy import common_levels

_STEPS_OFFERED = 40  # to choose a few bins from
_MOST_POINTS = 1e9


class Scorecard(AdditiveClassifier):
    """A card of whole points. `whyfit.fit_scorecard` describes the options.

    Its `points` is ``points_at_odds`` here, since a method has that name.
    """

    # The points are the whole model, so these are not options.
    pairs, family, power, offset, exposure = 0, "binomial", 1.5, None, None

    def __init__(
        self,
        *,
        good: Any = None,
        points_at_odds: float = 600,
        odds: float = 50,
        double: float = 20,
        max_bins: int = 6,
        monotone: Any = None,
        categorical: Any = None,
        special: Any = None,
        random_state: int = 0,
    ) -> None:
        self.good = good
        self.points_at_odds = points_at_odds
        self.odds = odds
        self.double = double
        self.max_bins = max_bins
        self.monotone = monotone
        self.categorical = categorical
        self.special = special
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _target(self, values: Array, weights: Floats, offsets: Floats | None) -> Target:
        target = class_target(values, weights)
        if (count := target.loss.classes) > 2:
            fractional = values.dtype.kind == "f" and (values % 1).any()
            raise ValueError(
                "Only binary classification is supported. A scorecard needs a good and a bad "
                f"class, but y has {count:,} {'continuous values' if fractional else 'classes'}. "
                "Merge them into two, or use fit_additive."
            )
        return target

    def _rules(self, table: Table, *others: Any, **named: Any) -> EncodingRules:
        """A card is printed, so every level that may not be named goes to the pool."""
        rules = super()._rules(table, *others, **named)
        pooled = dict(rules.personal)
        for at, column in enumerate(table.schema.columns):
            if column.kind == "category":
                rare = np.flatnonzero(~common_levels(column, table.values[:, at]))
                pooled[at] = np.union1d(pooled.get(at, rare), rare)
        return rules._replace(personal=pooled)

    def _scale(self, classes: list[Any]) -> Scale:
        if np.ndim(self.good) or self.good not in classes:
            raise ValueError(
                f"good must be the class of y that earns high points, {classes[0]!r} or "
                f"{classes[1]!r}; got {self.good!r}."
            )
        return Scale(
            classes.index(self.good),
            _checks.real_number("points", self.points_at_odds, -_MOST_POINTS, _MOST_POINTS),
            _checks.real_number("odds", self.odds, above=True),
            _checks.real_number("double", self.double, 1, _MOST_POINTS),
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn the bins and their points. `groups` labels the rows that are not independent."""
        _checks.seed(self.random_state)
        max_bins = _checks.whole_number("max_bins", self.max_bins, minimum=2)
        given = self._read(X, y, sample_weight, groups)
        scale, schema = self._scale(np.asarray(given.target.classes).tolist()), given.table.schema
        most = min(max(_STEPS_OFFERED, 2 * max_bins), MOST_STEPS)
        with serial_blas():
            encoding, rows = rows_of(given, partial(round_axis, schema, most))
            plan = plan_of(0, schema, rows.axes, given.rules)
            smooth = fit_terms(rows, plan)
            tables = stepped(smooth, schema, encoding, plan.signs, max_bins)
            return self._finish(scored(smooth, tables, given, encoding, scale), given)

    def _adopt(self, fit: AdditiveFit) -> Self:
        assert isinstance(fit, ScorecardFit)
        self.good_ = np.asarray(fit.classes).tolist()[fit.good]
        self.base_points_ = fit.base_points
        return super()._adopt(fit)

    def _card(self) -> ScorecardFit:
        return cast(ScorecardFit, self._fitted())

    def points(self, X: Any) -> Ints:
        """Each row's total: the base points, plus those of its bin in each column."""
        card = self._card()
        totals = self._scores(X)[:, 0] * card.points_per_unit + card.even_points
        return np.asarray(np.rint(totals), np.int64)

    def summary(self, *, dropped: bool = False) -> Any:
        """The card as a pandas frame: ``column``, ``bin``, ``rows``, ``bad_rate`` and ``points``.

        The base points come first, and then the strongest column. The bad rate is weighted, and is
        left out of a bin with under five rows. ``dropped=True`` lists the unused columns too.
        """
        return card_table(self._card(), _checks.one_of("dropped", dropped, (True, False)))

    def _saved_options(self) -> dict[str, Any]:
        return super()._saved_options() | {"good": self.good_}


def fit_scorecard(
    X: Any,
    y: Any,
    *,
    good: Any,
    points: float = 600,
    odds: float = 50,
    double: float = 20,
    max_bins: int = 6,
    monotone: Any = None,
    special: Any = None,
    categorical: Any = None,
    sample_weight: Any = None,
    cv_groups: Any = None,
    random_state: int = 0,
) -> Scorecard:
    """Fit a scorecard: a few bins with round ends for each column, and whole points for each bin.

    The curves of `fit_additive`, without pairs, are cut into the steps that lose least of them. The
    points are the model: the odds of `good` are ``odds * 2 ** ((total - points) / double)``.

    Parameters
    ----------
    X, y
        As for `fit_additive`. `y` has two classes.
    good
        The class that earns high points. It may be either one.
    points, odds, double
        A total of `points` stands for odds of `odds` to 1 that a row is good, and `double` more
        for twice those odds.
    max_bins
        The most ranges, or groups of levels, in a column. Gaps, special codes and unseen levels
        come on top of these.
    monotone
        As for `fit_additive`, it speaks of the log odds of the second class in sorted order,
        whichever is `good`. If y is 1 for a default, ``{"income": -1}`` says that the risk never
        rises with income, and so the points never fall.
    special, categorical, sample_weight, cv_groups, random_state
        As for `fit_additive`.

    Returns
    -------
    A fitted scikit-learn classifier with all that `fit_additive` returns, and `points`,
    ``base_points_`` and ``good_``. Its `summary` is the card.

    Examples
    --------
    >>> import numpy as np, pandas as pd, whyfit as wf
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"age": rng.integers(18, 70, 5000)})
    >>> defaulted = rng.random(5000) < np.where(X["age"] <= 30, 0.4, 0.1)
    >>> card = wf.fit_scorecard(X, defaulted, good=False, max_bins=2)
    >>> card.summary()["bin"].tolist()
    ['(all)', 'up to 30', 'over 30', '(missing)']
    """
    card = Scorecard(
        good=good,
        points_at_odds=points,
        odds=odds,
        double=double,
        max_bins=max_bins,
        monotone=monotone,
        categorical=categorical,
        special=special,
        random_state=random_state,
    )
    return card.fit(X, y, sample_weight, cv_groups)


def revived(fit: ScorecardFit) -> Scorecard:
    """The estimator that a saved scorecard stands for."""
    return Scorecard(**fit.options)._adopt(fit)
