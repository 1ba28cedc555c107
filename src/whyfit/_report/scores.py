"""All the figures on how good the models are, gathered before any is put into words."""

from dataclasses import dataclass, field, replace
from functools import cache

from whyfit._performance.metrics import DIRECTIONS
from whyfit._performance.outcomes import decisions_of
from whyfit._performance.performance import FEWEST_CUSTOMERS, main_metric, measure
from whyfit._performance.predictions import Predictions, guess, predict
from whyfit._performance.result import Performance
from whyfit._performance.segments import segments_of
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.decisions import decides
from whyfit._report.brief import Brief, Subject
from whyfit._weak_spots.result import WeakSpots
from whyfit._weak_spots.weak_spots import weak_spots


@dataclass(frozen=True)
class Scores:
    """Results by the subjects' names. They are empty if the models cannot be scored."""

    lead: Subject
    flagged: float | None = None  # the share of rows that the lead decides for its label
    main: str = ""  # the metric that suits all the models
    words: str = ""  # what its loss calls it
    each: dict[str, Performance] = field(default_factory=dict)  # on all the classes
    decided: dict[str, Performance] = field(default_factory=dict)  # for the threshold's label
    pairs: dict[tuple[str, str], Performance] = field(default_factory=dict)  # one against another
    detail: Performance | None = None  # the lead's, by segment and against any challenger
    spots: WeakSpots | None = None


def gather(brief: Brief) -> Scores:
    if brief.y is None or not all(one.can_be_scored for one in brief.subjects):
        return Scores(brief.subjects[0], _flagged(brief, brief.subjects[0]))
    rows, named = brief.rows, {one.name: one for one in brief.subjects}
    first, weights = brief.subjects[0], rows.all_weights
    is_narrower = len(first.classes) > 2 and first.model.threshold() is not None

    @cache
    def said(name: str, deciding: bool) -> Predictions:
        model, table = _asked(named[name], deciding).read(rows.table)
        like = None if name == first.name else said(first.name, deciding)
        return predict(model, table.values, rows.y, weights, like)

    @cache
    def scored(name: str, other: str | None, deciding: bool, by: bool) -> Performance:
        usual = guess(rows.y, weights, *(said(one, deciding) for one in named))
        rival, segments = None if other is None else said(other, deciding), None
        if by and brief.by is not None:
            column = brief.by.take(brief.every_row.seen)
            allowed = brief.rare.may_name(column.schema.columns[0])
            segments = segments_of(column, weights, rows.clusters, may_name=allowed)
        return measure(said(name, deciding), usual, weights, rows.clusters, segments, rival)

    pairs: dict[tuple[str, str], Performance] = {}

    def compare(one: Subject, other: Subject) -> int:
        found = pairs[one.name, other.name] = scored(one.name, other.name, False, False)
        return verdict(found, main, "difference", brief)

    main = main_metric(*(said(name, False) for name in named))
    each = {name: scored(name, None, False, False) for name in named}
    lead, rival = first, None
    if brief.prefers_readable:  # the additive model leads, unless another is clearly better
        linear, additive, trees = brief.subjects
        readable = linear if compare(linear, additive) > 0 else additive
        lead = trees if compare(readable, trees) < 0 else readable
    elif len(named) > 1:
        order = sorted(named, key=lambda name: -DIRECTIONS[main] * each[name].get(main).value)
        lead, other = (named[name] for name in (named if brief.only_first else order))
        rival = other.name
        compare(lead, other)
    loss = said(first.name, False).losses.get(main)
    return Scores(
        lead,
        _flagged(brief, lead),
        main,
        main if loss is None else loss.loss.words,
        each,
        {name: scored(name, None, is_narrower, False) for name in named},
        pairs,
        scored(lead.name, rival, is_narrower, brief.by is not None),
        _weak_spots(brief, lead),
    )


def verdict(found: Performance, metric: str, of: str, brief: Brief) -> int:
    """1 if the model is clearly better on the same rows, -1 if it is clearly worse, else 0.

    `of` is "gain" beside the guess, or "difference" beside another model.
    """
    gap, rounding = found.get(metric, of=of), 1e-9 * abs(found.get(metric).value)
    side = (gap.low > rounding) - (gap.high < -rounding)
    return side * DIRECTIONS[metric] if brief.rows.people >= FEWEST_CUSTOMERS else 0


def _asked(subject: Subject, deciding: bool) -> BoundModel:
    """A model of many classes is judged on all of them, and its threshold on that one's class."""
    model, rule = subject.model, subject.model.threshold()
    if len(subject.classes) <= 2:
        return model
    return replace(model, label=rule.label if deciding and rule is not None else None)


def _flagged(brief: Brief, lead: Subject) -> float | None:
    model, table = _asked(lead, deciding=True).read(brief.rows.table)
    if not decides(model) or (model.threshold() is None and len(lead.classes) != 2):
        return None
    weights = brief.rows.all_weights
    return float(decisions_of(model, table.values, None).said @ weights / weights.sum())


def _weak_spots(brief: Brief, lead: Subject) -> WeakSpots | None:
    rows = brief.rows
    try:
        found = weak_spots(
            lead.p,
            rows.table,
            rows.y,
            sample_weight=rows.uneven,
            cv_groups=rows.labels,
            random_state=brief.seed,
        )
    except ValueError:  # too few rows, or a model with no loss for each row; the page says so
        return None
    return brief.made("Weak spots", lead, found)
