"""How well each model predicts beside a constant guess, and whether a gap is more than chance."""

import math

from whyfit._checks import counted
from whyfit._performance.metrics import DIRECTIONS
from whyfit._performance.performance import FEWEST_CUSTOMERS
from whyfit._performance.result import Interval, Performance
from whyfit._report import calibration
from whyfit._report.blocks import Block, Grid, Headline, Section
from whyfit._report.brief import Brief, percent
from whyfit._report.scores import Scores, verdict
from whyfit._table import show_number

_FEW_ROWS = 100
_COMMONEST, _MEDIAN = "Always guessing the commonest class", "Always guessing the median"
_NAMES = {
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "log_loss": "log loss",
    "brier": "Brier score",
    "coverage": "share at or below the prediction",
    "rmse": "root mean squared error",
    "mae": "average miss",
    "r2": "R²",
    "actual_to_expected": "actual ÷ expected",
    "accuracy": "share of right decisions",
    "decision_rate": "share flagged",
}
_SHARES = ("share", "accuracy", "precision", "recall", "decision_rate", "coverage")


def name_of(metric: str, scores: Scores, *, capital: bool = False) -> str:
    words = scores.words if metric in ("deviance", "pinball") else _NAMES.get(metric, metric)
    return words[0].upper() + words[1:] if capital else words


def figure(metric: str, value: float, digits: int = 3) -> str:
    """As people quote it."""
    if math.isnan(value):
        return "none"
    return f"{value:.{digits - 2}%}" if metric in _SHARES else show_number(value, digits)


def cell(metric: str, found: Interval, *, signed: bool = False) -> str:
    texts = found.texts() if signed and metric not in _SHARES else None
    each = zip(found, texts or (figure(metric, one) for one in found), strict=True)
    value, low, high = ("+" * bool(signed and one > 0) + text for one, text in each)
    return f"{value} ({low} to {high})" if found.low < found.high else value


def section(brief: Brief, scores: Scores) -> Section:
    if not scores.each:
        unknown = "No true outcomes were given, so this page cannot say whether the model is right."
        ranks = (
            "The model ranks rows within queries, which this page does not know; it is not scored."
        )
        text = unknown if brief.y is None else ranks
        return Section([text], headline=Headline("skip", "It was not scored", text, ""))
    rows, people, names = len(brief.rows.table), brief.rows.people, _leading(brief, scores)
    count = counted(rows, "weighted row" if brief.is_weighted else "row")
    count += f" of {counted(people, brief.unit)}" * (people < rows)
    sentences = [f"On {count}, the {_verdict(brief, scores, names)}"]
    if brief.prefers_readable:
        sentences += _readability(brief, scores)
    else:
        sentences += [_comparison(brief, scores, other) for _, other in scores.pairs]
    text = f"Measured on {count}. Ranges are 95% intervals"
    text += f", which count {brief.unit}s, not rows" * (people < rows)
    text += ". The summary makes its comparisons row by row, which gives narrower margins."
    if any(subject.model.offsets for subject in brief.subjects):
        text += " The guess is given each row's offset or exposure, and no other column."
    if people < _FEW_ROWS:
        few = counted(people, "row" if people == rows else brief.unit)
        sentences.append(f"With only {few} to test on, these figures are rough.")
    blocks = [Block("", text, _grid(brief, scores, names)), _in_full(brief, scores)]
    return Section(sentences, blocks, _headline(brief, scores, names, count))


def _headline(brief: Brief, scores: Scores, names: list[str], count: str) -> Headline:
    found = scores.each[scores.lead.name]
    leads = [verdict(found, name, "gain", brief) for name in names]
    status, title = "warn", "It is not clearly better than guessing"
    if leads[0] > 0:
        status, title = "pass", "It is clearly better than guessing"
    elif max(leads) > 0:
        title = "It beats guessing on some measures only"
    elif leads[0] < 0:
        status, title = "fail", "It is clearly worse than guessing"
    shown = next((name for name in names if name in ("auc", "mae")), names[0])
    shown = shown if leads[names.index(shown)] == leads[0] else names[0]
    own, guess = _apart(shown, found, "guess")
    detail = f"On {count}, its {name_of(shown, scores)} is {own}, against {guess} for a guess."
    detail += " With so few, that is rough." * (brief.rows.people < _FEW_ROWS)
    return Headline(status, title, detail, "performance")


def _leading(brief: Brief, scores: Scores) -> list[str]:
    """The metric that suits the models, and then those that are easier to read."""
    # The average miss rewards the median, which for rare counts is a guess of 0.
    more = {"rmse": ["mae"], "deviance": ["rmse"]}.get(scores.main, [])
    if scores.lead.classes:
        # Away from 50% one kind of mistake costs more, so a count of both would mislead.
        rules = (subject.model.threshold() for subject in brief.subjects)
        more = ["auc"] + ["accuracy"] * all(rule is None or rule.is_even for rule in rules)
    each = scores.each.values()
    known = [
        n for n in more if all(n in p.metrics and not math.isnan(p.get(n).value) for p in each)
    ]
    return list(dict.fromkeys([scores.main, *known]))


def _grid(brief: Brief, scores: Scores, names: list[str]) -> Grid:
    def heading(name: str) -> str:
        scale = "lower is better" if DIRECTIONS[name] < 0 else "0.5 is chance, 1 is perfect"
        words = f"{name_of(name, scores, capital=True)} ({scale})"
        return "Right decisions" if name == "accuracy" else words

    rows = [
        [title, *(cell(name, found.get(name)) for name in names)]
        for title, found in zip(brief.titles, scores.each.values(), strict=True)
    ]
    what = "rate" if any(one.exposure for one in brief.subjects) else "guess"
    guesses = (figure(n, scores.each[scores.lead.name].get(n, of="guess").value) for n in names)
    return Grid(["Model", *map(heading, names)], [*rows, [f"Best constant {what}", *guesses]])


def _in_full(brief: Brief, scores: Scores) -> Block:
    """Every metric of the lead; or of both, with their paired differences."""
    lead, kinds = scores.lead.name, ["value"]
    found, header, text = scores.each[lead], ["", lead.capitalize()], ""
    if scores.pairs and not brief.prefers_readable:
        [((_, other), found)] = scores.pairs.items()
        kinds += ["against", "difference"]
        header += [other.capitalize(), f"{lead.capitalize()} less {other}"]
        text = "The differences are taken row by row. One whose range holds 0 may be chance."
    is_paired = bool(text)
    if len(scores.lead.classes) > 2 and scores.lead.p.label is None:
        text += " The AUC, precision and recall are means over the classes."
    rows = [
        [name_of(name, scores, capital=True)]
        + [cell(name, found.get(name, of=kind), signed=kind == "difference") for kind in kinds]
        for name in found.metrics
    ]
    return Block("Every metric", text.strip(), Grid(header, rows), folded=not is_paired)


def _apart(name: str, found: Performance, other: str) -> tuple[str, str]:
    """The model's figure and another, with the digits that it takes to tell them apart."""
    values = found.get(name).value, found.get(name, of=other).value
    pairs = [(figure(name, values[0], n), figure(name, values[1], n)) for n in range(3, 7)]
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])


def _against(scores: Scores, found: Performance, other: str) -> str:
    figures = _apart(scores.main, found, other)
    return "its {} is {} against {}".format(name_of(scores.main, scores), *figures)


def _readability(brief: Brief, scores: Scores) -> list[str]:
    """What is lost beside the booster, and how the two readable models compare."""
    ((_, additive), plain), ((readable, trees), paired) = scores.pairs.items()
    main, lead = scores.main, scores.lead.name
    own, rival = _apart(main, paired, "against")
    figures = f"the {readable}'s {name_of(main, scores)} is {own} against the {trees}'s {rival}"
    cost = f"It is too little to tell what readability costs, too: {figures}."
    if brief.rows.people >= FEWEST_CUSTOMERS:
        gaps = paired.get(main, of="difference")
        gap, low, high = ("+" * (one > 0) + show_number(one, 2) for one in gaps)
        size = {1: "costs nothing", 0: "has no clear cost", -1: "has a cost"}
        cost = (
            f"Readability {size[verdict(paired, main, 'difference', brief)]} here: {figures}, a "
            f"difference of {gap} (95% interval {low} to {high}; lower is better)."
        )
    cost += f" This page explains the {lead}"
    cost += "." if lead == additive else ", and also shows the additive model's curves."
    how = {1: "is clearly better than", 0: "cannot be told from", -1: "is clearly worse than"}
    order, figures = verdict(plain, main, "difference", brief), _against(scores, plain, "against")
    return [cost, f"The linear model {how[order]} the additive model: {figures}."]


def _verdict(brief: Brief, scores: Scores, names: list[str]) -> str:
    """The figures that people know, and then the test on the metric that suits the model."""
    found, main = scores.each[scores.lead.name], scores.main
    leads = {name: verdict(found, name, "gain", brief) for name in names}
    figures, opening = _against(scores, found, "guess"), _familiar_figures(brief, scores, leads)
    what = "amounts" if not scores.lead.classes else "chances" if main == "log_loss" else "scores"
    if brief.rows.people < FEWEST_CUSTOMERS:
        return f"{opening} That is too little to tell whether it is better than guessing."
    if leads[main] > 0:
        if "accuracy" in leads and found.get("accuracy", of="gain").value <= 0:
            return (
                f"{opening} So its decisions are right no more often than that guess, but the "
                f"{what} that it gives are clearly better: {figures}."
            )
        if leads.get("accuracy", 1) < 1:
            return (
                f"{opening} The {what} that it gives are clearly better than guessing: {figures}."
            )
        return f"{opening} It is clearly better than guessing: {figures}."
    gap = "clearly worse than" if leads[main] else "within the margin of error of"
    if other := next((name for name in leads if leads[name] > 0), None):
        return (
            f"{opening} Its {name_of(other, scores)} is clearly better than guessing, but the "
            f"{what} that it gives are {gap} a constant guess ({figures}), so do not take them at "
            "face value."
        )
    return (
        f"{opening} That is not clearly better than guessing ({figures}, "
        f"{'which is clearly worse' if leads[main] else 'a gap that chance could explain'}), "
        "so treat what follows with caution."
    )


def _familiar_figures(brief: Brief, scores: Scores, leads: dict[str, int]) -> str:
    lead, name, ranks = scores.lead, scores.lead.name, ""
    found = scores.each[name]
    if "auc" in leads and len(lead.classes) == 2:
        ranks = f"{percent(found.get('auc').value)} of the time (50% is chance)."
    if "accuracy" in leads:
        own, guess = (percent(found.get("accuracy", of=kind).value) for kind in ("value", "guess"))
        if own == guess:
            own, guess = _apart("accuracy", found, "guess")
        usual = "Going by the offset alone" if lead.model.offsets else _COMMONEST
        return (
            f"{name} picks the right class {own} of the time. "
            f"{usual} would be right {guess} of the time."
        ) + f" Given one row of each class, it tells which is which {ranks}" * bool(ranks)
    if ranks:
        return f"{name} ranks a row with {brief.event(lead.p.label)} above one without {ranks}"
    # The average miss rewards the median, so for rare counts it can rank a guess above the truth.
    if "mae" in leads and (leads[scores.main] < 1 or found.get("mae", of="gain").value < 0):
        own, guess = _apart("mae", found, "guess")
        usual = "A guess from the offset" if lead.model.offsets else _MEDIAN
        return (
            f"{name} misses {brief.event(None)} by {own} on average. {usual} would miss by {guess}."
        )
    if "mae" not in leads and (level := calibration.overall(brief, lead, found)):
        return f"{name} {level}"
    return f"{name} was compared with a guess that uses no column."


def _comparison(brief: Brief, scores: Scores, other: str) -> str:
    found = scores.pairs[scores.lead.name, other]
    figures = _against(scores, found, "against")
    if order := verdict(found, scores.main, "difference", brief):
        how = "better" if order > 0 else "worse"
        return f"It is {how} than the {other} by more than the margin of error: {figures}."
    if brief.rows.people < FEWEST_CUSTOMERS:
        return f"It is too little to tell it from the {other}, too."
    how = (
        "worse"
        if DIRECTIONS[scores.main] * found.get(scores.main, of="difference").value < 0
        else "better"
    )
    return f"It is not clearly {how} than the {other}: {figures}, a gap that chance could explain."
