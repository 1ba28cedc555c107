"""A model from `fit_linear`: its table, and the curve that chose its penalty."""

from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from whyfit._checks import counted
from whyfit._linear.table.model import LinearTableModel
from whyfit._linear.table.record import LinearFit
from whyfit._linear.table.summary import INTERCEPT, block_labels
from whyfit._records.result import show_factor
from whyfit._report import marks, plot
from whyfit._report.blocks import Block, Chart, Grid
from whyfit._report.brief import Brief, Subject
from whyfit._report.marks import Span
from whyfit._report.rare_levels import RARE
from whyfit._table import show_number

_TERMS_SHOWN, _TERMS_PER_COLUMN, _TERMS_KEPT = 15, 4, 600
_PATHS_NAMED, _PATHS_DRAWN = 6, 40


def is_linear(subject: Subject) -> bool:
    return isinstance(subject.p.model, LinearTableModel)


def blocks(brief: Brief) -> list[Block]:
    subject = next(filter(is_linear, brief.subjects), None)
    if subject is None:
        return []
    model, classes, summary = subject.p.model, subject.classes, subject.p.model.summary()
    if len(classes) == 2 and subject.p.label == classes[0]:  # as in the rest of the page
        summary[["effect", "standardized_effect"]] *= -1
    hidden, every = _rare_levels(brief, model), summary.to_dict("records")
    terms = [term for term in every if (term["column"], term["level"]) not in hidden]
    columns = model.n_features_in_ - len(model._fitted().offsets.columns)
    text = (
        f"The penalty kept {model.n_nonzero_:,} of {counted(columns, 'column')}; "
        "the strongest terms come first. "
        "A number's effect is per unit, and a level's is against the commonest, "
        "with the other columns held fixed. "
        "The standardised effect makes columns comparable. Do not trust a term "
        "that rests on few rows."
    )
    if len(classes) == 2:
        text += f" An odds ratio above 1 makes {brief.event(subject.p.label)} more likely."
    elif classes:
        text += " An effect above 0 favours its class."
    elif "factor" in every[0]:
        text += f" Each factor multiplies the expected {brief.event(None)}, so 1 changes nothing."
    if len(terms) < len(every):
        text += " Levels that only a few customers have are not listed."
    leading = _leading([term for term in terms if term["column"] != INTERCEPT])
    leading += [term for term in terms if term["column"] == INTERCEPT]
    found = [Block("", text, _grid(brief, leading))]
    if len(leading) < len(terms):
        which = "All" if len(terms) <= _TERMS_KEPT else f"The first {_TERMS_KEPT} of"
        heading = f"{which} {len(terms):,} terms"
        found.append(Block(heading, grid=_grid(brief, terms[:_TERMS_KEPT]), folded=True))
    text = (
        "A larger penalty gives a simpler model. The marked one was chosen by its error on "
        "parts of the training rows that were set aside in turn."
    )
    shown = model._worded(
        brief.friendly, lambda *level: RARE if level in hidden else brief.cell(*level)
    )
    if drawn := _against_penalty(brief, shown._fitted()):
        found.append(Block("How the penalty was chosen", text, figures=drawn))
    return found


def _against_penalty(brief: Brief, fit: LinearFit) -> list[Chart]:
    """The held-out loss, and each term's effect."""
    alphas, loss, error = fit.curve
    if min(np.count_nonzero(alphas), np.count_nonzero(fit.alphas)) < 2 or not fit.path.size:
        return []
    with np.errstate(divide="ignore"):  # no penalty at all is drawn at the left edge
        tried, fitted, chosen = np.log(alphas), np.log(fit.alphas), np.log(fit.alpha)
    x = plot.axis("penalty", Span.of(tried, fitted), "amount")
    cut, key = marks.upright("cut", x.span(chosen)), ("cut", "the chosen penalty")
    words = f"error in predicting {brief.event(None)}, on rows set aside"
    y = plot.axis(words, Span.of(loss - error, loss + error, margin=0.05).upright)
    band = marks.band("", x.span(tried), y.span(loss - error), y.span(loss + error))
    said = f"It is least at {show_number(alphas[np.nanargmin(loss)], 3)}."
    said += f" The chosen penalty is {show_number(fit.alpha, 3)}."
    drawn = [band, marks.line("", x.span(tried), y.span(loss)), cut]
    losses = plot.chart(
        "Cross-validation", x, y, said, drawn, [("band", "one standard error"), key]
    )

    path = np.abs(fit.path)  # a term of several levels or classes has a size, but no sign
    at_chosen, reach = path[np.abs(fit.alphas - fit.alpha).argmin()], path.max(axis=0)
    ranked = np.lexsort((-reach, -at_chosen))[: min(np.count_nonzero(reach), _PATHS_DRAWN)]
    words = f"size of the standardised effect on {brief.event(None)}"
    y = plot.axis(words, Span.of(0, path, margin=0.05).upright)
    kinds = [f"s{at}" if at < _PATHS_NAMED else "zero" for at in range(len(ranked))]
    each = zip(kinds, ranked, strict=True)
    drawn = [marks.line(kind, x.span(fitted), y.span(path[:, term])) for kind, term in each]
    labels = block_labels(fit)
    legend = [(kinds[at], labels[term]) for at, term in enumerate(ranked[:_PATHS_NAMED])]
    said = f"At the chosen penalty, {np.count_nonzero(at_chosen):,} of {len(labels):,} are not 0."
    return [
        losses,
        plot.chart(
            "Effects as the penalty changes", x, y, said, [*drawn[::-1], cut], [*legend, key]
        ),
    ]


def _rare_levels(brief: Brief, model: LinearTableModel) -> set[tuple[str, str]]:
    """Each is a column's name and a level's text."""
    return {
        (column.name, column.show(at))
        for column in model._fitted().schema.columns
        for at in np.flatnonzero(~brief.rare.may_name(column)).tolist()
    }


def _leading(terms: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The strongest columns' strongest terms, so that many levels do not crowd out the rest."""
    leading: list[dict[str, Any]] = []
    for _, of_column in groupby(terms, itemgetter("column")):
        own = list(of_column)
        if len(own) > _TERMS_PER_COLUMN:
            # A term of zero is the level that the others are measured against; once is enough.
            zeros = [term for term in own if term["effect"] == 0]
            others = (term for term in own if term["effect"] != 0)
            own = zeros[:1] + sorted(others, key=lambda term: -abs(term["standardized_effect"]))
        leading += own[:_TERMS_PER_COLUMN]
        if len(leading) >= _TERMS_SHOWN:
            break
    return leading


def _grid(brief: Brief, terms: list[dict[str, Any]]) -> Grid | None:
    if not terms:
        return None
    words = [name for name in ("column", "class") if name in terms[0]]
    ratios = (name for name in ("odds_ratio", "factor") if name in terms[0])
    main = "effect" if "class" in terms[0] else next(ratios, "effect")
    header = [words[0].capitalize(), "Term", *map(str.capitalize, words[1:])]
    header += [
        main.replace("_", " ").capitalize(),
        f"Standardised {'factor' if main == 'factor' else 'effect'}",
        "Rows",
    ]
    rows = [
        [
            brief.friendly(term["column"]),
            brief.cell(term["column"], _term(term)),
            *(str(term[name]) for name in words[1:]),
            show_factor(term["effect"]) if main != "effect" else show_number(term[main], 3),
            _standardised(term, main == "factor"),
            f"{term['rows']:,.0f}",
        ]
        for term in terms
    ]
    return Grid(header, rows, len(words) + 1)


def _standardised(term: dict[str, Any], as_factor: bool) -> str:
    if term["column"] == INTERCEPT:
        return ""
    effect = term["standardized_effect"]
    return show_factor(effect) if as_factor else show_number(effect, 2)


def _term(term: dict[str, Any]) -> str:
    level = term["level"]
    return str(term["unit"] if level is None or level != level or level == "" else level)
