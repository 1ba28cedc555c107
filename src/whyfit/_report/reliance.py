"""What each model relies on overall."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import counted
from whyfit._confidence import Z_95
from whyfit._estimates import standard_error
from whyfit._importance.permutation import permutation_importance
from whyfit._losses.observed import Observed
from whyfit._predictor.predictor import bind
from whyfit._predictor.routing import choose_route
from whyfit._report import plot
from whyfit._report.blocks import Bars, Block
from whyfit._report.brief import (
    ROUNDING,
    Brief,
    Subject,
    are_offsets,
    dots,
    in_words,
    percent,
    without_offsets,
)
from whyfit._report.marks import Span
from whyfit._report.swarms import swarms
from whyfit._results.attribution import Attribution, signed
from whyfit._results.importance import Importance
from whyfit._table import show_number

_ROWS_IF_READABLE, _ROWS_IF_BLACK_BOX = 600, 60
_ROWS_SHUFFLED = 2000
_FEW_ROWS = 20
_CLASSES_EXPLAINED = 6
_FEATURES_SHOWN, _FEATURES_FIRST = 10, 6


@dataclass(frozen=True)
class Reliance:
    subject: Subject
    by_label: dict[Any, Attribution]
    weights: Floats  # of the explained rows
    overall: Importance
    offsets: list[str]  # the features that are left out, since the model did not learn them

    def sizes(self, label: Any) -> Floats:
        return self.by_label[label].importance(sample_weight=self.weights).values

    def leading_columns(self, count: int) -> list[tuple[str, Any]]:
        """The columns that matter most, each with the label that it matters to most."""
        sizes = {label: self.sizes(label) for label in self.by_label}
        why, found = next(iter(self.by_label.values())), []
        for at in np.argsort(-self.overall.values, kind="stable"):
            if self.overall.values[at] > 0:
                label = max(sizes, key=lambda label: sizes[label][at])
                found += [(self.subject.p.features[column], label) for column in why._columns[at]]
        return found[:count]


def labels_to_explain(brief: Brief, lead: Subject) -> list[Any]:
    """The predictor's own label, or else the classes that it gives most often."""
    p = lead.p
    if p.label is not None or not lead.classes:
        return [p.label]
    if len(p.labels) <= _CLASSES_EXPLAINED:
        return list(p.labels)
    rows = brief.sample(_ROWS_IF_READABLE)
    usual = (
        np.array([lead.readable(label).predict(rows.table) for label in p.labels])
        @ rows.all_weights
    )
    brief.notes.add(
        f"Of {len(p.labels)} classes, the {_CLASSES_EXPLAINED} likeliest are explained overall. "
        "To see another, give it as the label."
    )
    return [p.labels[at] for at in np.sort(np.argsort(-usual)[:_CLASSES_EXPLAINED])]


def study(brief: Brief, subject: Subject, labels: list[Any]) -> Reliance:
    model = bind(subject.p.replace(label=labels[0]))
    readable = choose_route(model, model.data[:64], additive=True).structure
    count = _ROWS_IF_READABLE if readable else _ROWS_IF_BLACK_BOX
    rows = brief.sample(count)
    by_label = brief.explain(subject, labels, rows.table)
    first = by_label[labels[0]]
    offsets = list(compress(first.features, are_offsets(subject, first)))
    by_label = {label: without_offsets(subject, why) for label, why in by_label.items()}
    each = [_mean_sizes(why, rows, len(brief.rows.table) > count) for why in by_label.values()]
    overall = each[0]
    if len(each) > 1:
        overall = replace(
            overall,
            values=np.mean([one.values for one in each], axis=0),
            std_error=np.mean([one.std_error for one in each], axis=0),
            measure=f"mean size of the effect on the scores of {len(each)} classes"
            + f" of {brief.event(None)}" * bool(brief.target),
            provenance=replace(overall.provenance, label=None),
        )
    # An unused column's value may be rounding and not quite zero.
    sizes = np.where(overall.values > ROUNDING * overall.values.max(), overall.values, 0.0)
    return Reliance(subject, by_label, rows.all_weights, replace(overall, values=sizes), offsets)


def _mean_sizes(why: Attribution, rows: Observed, is_sample: bool) -> Importance:
    """The error counts the luck of a sample, whose weights say how often each row was drawn."""
    sizes = why.importance(sample_weight=rows.all_weights)
    if not is_sample:
        return sizes
    luck = standard_error(np.abs(why.values).repeat(rows.all_weights.astype(np.intp), axis=0))
    return replace(sizes, std_error=np.hypot(sizes.std_error, luck))


def sentence(brief: Brief, lead: Reliance) -> str:
    sizes = lead.overall.values
    name, rows = lead.subject.name, len(brief.rows.table)
    where = "On this row" if rows == 1 else f"On these {rows:,} rows"
    if not sizes.any() and min(rows, len(lead.subject.model.data)) < _FEW_ROWS:
        return f"{where}, no column moves the prediction, but that is too little to judge by."
    if not sizes.any() and lead.offsets:
        return f"The {name} uses no column: only the offset or exposure sets the rows here apart."
    if not sizes.any():
        return f"The {name} uses no column: it gives every row here the same prediction."
    top = [at for at in np.argsort(-sizes, kind="stable")[:3] if sizes[at] > 0]
    names = in_words([brief.friendly(lead.overall.features[at]) for at in top])
    text = f"{'The' if rows >= _FEW_ROWS else where + ', the'} {name} relies most on {names}."
    if len(top) < np.count_nonzero(sizes):
        share = sizes[top].sum() / sizes.sum()
        text += (
            f" They carry {share:.0%} of all the influence, and "
            f"{counted(int(np.count_nonzero(sizes)) - len(top), 'other column')} the rest."
        )
    return text


def leading(brief: Brief, lead: Reliance) -> Bars | None:
    """For the first screen, as shares, which need no units."""
    sizes, subject = lead.overall.values, lead.subject
    if not sizes.any():
        return None
    top = np.argsort(-sizes, kind="stable")[: min(_FEATURES_FIRST, np.count_nonzero(sizes))]
    what = brief.event(subject.p.label) + ", over its classes" * (len(lead.by_label) > 1)
    names = [brief.friendly(lead.overall.features[at]) for at in top]
    shares, measure = sizes[top] / sizes.sum(), f"share of all the influence on {what}"
    return plot.bars(subject.name.capitalize(), measure, names, shares, 0 * shares, percent)


def _top_bars(brief: Brief, studies: list[Reliance], each: list[Importance]) -> list[Bars]:
    """One for each model, on one scale if they measure the same."""
    ends = [one.values + side * Z_95 * one.std_error for one in each for side in (-1, 1)]
    shared = Span.of(0, *ends) if len({one.measure for one in each}) == 1 else None
    found = []
    for title, study, one in zip(brief.titles, studies, each, strict=True):
        order, made = np.argsort(-one.values, kind="stable"), one.provenance
        top = [at for at in order if one.features[at] not in study.offsets][:_FEATURES_SHOWN]
        words, show = brief.named(one.measure, made), partial(show_number, digits=2)
        if one is not study.overall:
            words += f", in predicting {brief.event(study.subject.p.label)}"
        elif made.in_factors:
            words = brief.named(f"typical {made.effect_on}, up or down", made)
            show = partial(signed, as_factor=True)
        names = [brief.friendly(one.features[at]) for at in top]
        shown = names, one.values[top], Z_95 * one.std_error[top]
        found.append(plot.bars(title, words, *shown, show, span=shared))
    return found


def blocks(brief: Brief, studies: list[Reliance]) -> list[Block]:
    first, total = studies[0], len(studies[0].overall)
    text = "How far each column moves a prediction, up or down, on average (Shapley values)."
    text += f" These are the top {_FEATURES_SHOWN} of {total:,}." * (total > _FEATURES_SHOWN)
    if offsets := in_words([brief.friendly(name) for name in first.offsets]):
        text += f" The part of {offsets} is given, not learned, so it is left out here."
    found = [Block("", text, figures=_top_bars(brief, studies, [one.overall for one in studies]))]
    for at, label in enumerate(first.by_label):
        drawn = [
            swarms(brief, title, one.by_label[label][dots(one.weights)])
            for title, one in zip(brief.titles, studies, strict=True)
        ]
        what = "the prediction" if label is None else f"the score for {brief.event(label)}"
        text = f"{brief.each_dot} Right of the line, the column raised {what}; left, it lowered it."
        heading = "In which direction" + ("" if label is None else f": {brief.event(label)}")
        found.append(Block(heading, text, figures=drawn, folded=at > 0))
    scorable = brief.y is not None and all(one.can_be_scored for one in brief.subjects)
    rows = brief.sample(_ROWS_SHUFFLED)
    if scorable and rows.people > 1:  # one customer's rows cannot be shuffled
        found.append(_shuffled(brief, studies, rows))
    return found


def _shuffled(brief: Brief, studies: list[Reliance], rows: Observed) -> Block:
    each = []
    for one in studies:
        importance = permutation_importance(
            one.subject.p,
            rows.table,
            rows.y,
            sample_weight=rows.uneven,
            cv_groups=rows.labels,
            groups=brief.groups,
            # Many rows average out a shuffle's luck as repeats do.
            n_repeats=int(np.clip(_ROWS_SHUFFLED // len(rows.table), 2, 5)),
            random_state=brief.seed,
        )
        each.append(brief.made("Shuffling", one.subject, importance))
    return Block(
        "Which of them help",
        "How much worse the predictions get when a column is shuffled. Where the line crosses "
        "zero, it may not help at all. Columns that carry the same information hide each other.",
        figures=_top_bars(brief, studies, each),
    )
