"""The rules for rows on which the leading model is biased, or that there are none."""

from dataclasses import replace

from whyfit._checks import counted
from whyfit._performance.result import Interval
from whyfit._report.blocks import Block, Grid, Headline, Section
from whyfit._report.brief import Brief, percent
from whyfit._report.performance import cell, figure
from whyfit._report.rare_levels import RARE
from whyfit._report.scores import Scores
from whyfit._results.conditions import Condition
from whyfit._weak_spots.result import WeakSpots

_METHOD = (
    "A weak spot is a set of rows, picked by one or two conditions, whose outcomes are clearly "
    "above or below what the model expects. Being harder to predict is not enough. Rules are found "
    "on some of the rows and confirmed on the others, so a small or mild spot can go unnoticed."
)
_UNSEARCHED = (
    "No search for weak spots was made. That takes 40 rows of 20 {unit}s, and a model whose "
    "prediction can be compared with each row's outcome."
)


def section(brief: Brief, scores: Scores) -> Section:
    if not scores.each:
        return Section()
    if (spots := scores.spots) is None:
        return Section(blocks=[Block("", _UNSEARCHED.format(unit=brief.unit))])
    verdict = _spelled(brief, spots, spots.verdict)
    # Unless it is off, the general level is left to the part on calibration.
    opening = verdict if spots.off_everywhere else verdict.partition(". ")[0] + "."
    if not len(spots):
        status = "warn" if spots.off_everywhere else "pass"
        title, _, detail = opening.removesuffix(".").partition(". ")
        detail = (
            f"{detail}."
            if detail
            else "The search was for kinds of row on which it is clearly off."
        )
        headline = Headline(status, title, detail, "weak_spots")
        return Section([opening], [Block("", f"{opening} {_METHOD}")], headline)
    rules = [" and ".join(_worded(brief, one) for one in rule) for rule in spots._conditions]
    kind = "share" if spots._kind == "share" else "amount"
    rows = [
        [
            rule,
            _spelled(brief, spots, spots.measures[at]),
            f"{spots.rows[at]:,} ({spots.share[at]:.1%})",
            *(figure(kind, own[at]) for own in (spots.actual, spots.expected)),
            cell(kind, Interval(spots.gap[at], spots.low[at], spots.high[at]), signed=True),
        ]
        for at, rule in enumerate(rules)
    ]
    (_, measure, _, actual, expected, _), size = rows[0], percent(spots.share[0])
    worst = (
        f"Where {rules[0]}, in {size} of the rows, the {measure} is {actual}, and the "
        f"{scores.lead.name} expects {expected}."
    )
    grid = Grid(["Where", "Measure", "Rows", "Actual", "Expected", "Gap (95% interval)"], rows, 2)
    headline = Headline("warn", f"It has {counted(len(spots), 'weak spot')}", worst, "weak_spots")
    return Section([f"{opening} {worst}"], [Block("", f"{opening} {_METHOD}", grid)], headline)


def _spelled(brief: Brief, spots: WeakSpots, text: str) -> str:
    """A bare class such as 1 says little."""
    label = spots.provenance.label
    return text if label is None else text.replace(f"label {label}", brief.event(label))


def _worded(brief: Brief, condition: Condition) -> str:
    """In the reader's words, and without any level that this page may not name."""
    column = condition.column
    levels = zip(column.levels, brief.rare.may_name(column), strict=True)
    shown = tuple(brief.cell(column.name, str(level)) if named else RARE for level, named in levels)
    own = replace(column, name=brief.friendly(column.name), levels=shown)
    return str(replace(condition, column=own))
