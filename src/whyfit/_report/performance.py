"""How well each model predicts beside a constant guess, and whether a gap is more than chance."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._audit.rows import RealRows
from whyfit._checks import counted
from whyfit._confidence import Z_95
from whyfit._estimates import standard_error
from whyfit._losses.guess import best_constant
from whyfit._losses.losses import Loss, Score, read_loss
from whyfit._report import calibration
from whyfit._report.blocks import Block, Grid
from whyfit._report.brief import Brief, Subject, percent
from whyfit._table import show_number

FEWEST_CUSTOMERS = 10  # with fewer, a margin of error is itself a guess
_FEW_ROWS = 100
_COMMONEST, _MEDIAN = "Always guessing the commonest class", "Always guessing the median"


class Measured(NamedTuple):
    own: Score
    guess: Score


def _losses_of(subject: Subject, rows: RealRows, is_even: bool) -> dict[str, Loss]:
    """By name. The first is the one that suits the model; the rest are for reading."""
    assert rows.y is not None
    model, y = subject.model.read(rows.table)[0], rows.y
    if len(subject.classes) > 2:
        model = replace(model, label=None)  # it is judged on all its classes
    usual = read_loss(model, None, y, rows.uneven)
    # The average miss rewards the median, which for rare counts is a guess of 0.
    names = {"mse": ["mae"], "deviance": ["mse"]}.get(str(usual.name), [])
    if subject.classes:
        adapter = model.adapter
        ranks = adapter.probability is not None or (adapter.raw is not None and not is_even)
        names = ["auc"] * (ranks and len(np.unique(y)) > 1) + ["error"]
    # Two models' deviances or pinball losses compare only if they are of the same kind.
    losses = {usual.words if usual.name in ("deviance", "pinball") else str(usual.name): usual}
    return losses | {n: read_loss(model, n, y, rows.uneven) for n in names if n != usual.name}


def _scores(brief: Brief) -> tuple[list["_Scored"], list[str]]:
    """Each model's scores, and the names of those that all have."""
    rows, scored = brief.rows, []
    rules = [subject.model.threshold() for subject in brief.subjects]
    is_even = all(rule is None or rule.is_even for rule in rules)
    each = [_losses_of(subject, rows, is_even) for subject in brief.subjects]
    values = [subject.model.read(rows.table)[1].values for subject in brief.subjects]
    name, usual = next(iter(each[0].items()))
    if usual.name == "deviance" and name not in each[-1] and "mse" in each[-1]:
        outputs = each[-1]["mse"].outputs  # any positive mean can be judged by the model's loss
        if (outputs.of(values[-1]) > 0).all():
            each[-1] = {name: replace(usual, outputs=outputs), "mse": each[-1]["mse"]}
    names = [name for name in each[0] if name in each[-1]]
    if not names:
        raise ValueError(
            "The model and the challenger predict different things, and no loss suits both. "
            "Make a report for each."
        )
    if "error" in names and len(names) > 1 and not is_even:
        names.remove("error")  # one kind of mistake costs more, so a count of both would mislead
    fair = int(np.argmax([len(subject.model.offsets) for subject in brief.subjects]))
    guesses = {n: each[fair][n].score(best_constant(each[fair][n], values[fair])) for n in names}
    for subject, losses, own in zip(brief.subjects, each, values, strict=True):
        scores = {n: losses[n].score(losses[n].outputs.of(own)) for n in names}
        scored.append(_Scored(subject, {n: Measured(scores[n], guesses[n]) for n in names}))
    return scored, names


def margin(influence: Floats | None, customers: Ints) -> float:
    """Half the 95% interval of a mean over rows, of which each customer's may go together."""
    assert influence is not None  # every named loss gives one
    error = float(standard_error(influence, customers))
    return np.inf if np.isnan(error) else Z_95 * error


def _compare(one: Score, other: Score, brief: Brief) -> int:
    """1 if the first is clearly better on the same rows, -1 if it is clearly worse, else 0."""
    assert one.influence is not None and other.influence is not None
    gap = other.value - one.value
    rounding = 1e-9 * max(abs(one.value), abs(other.value))
    clear = abs(gap) > margin(other.influence - one.influence, brief.rows.customers) + rounding
    return int(np.sign(gap)) if clear and brief.rows.people >= FEWEST_CUSTOMERS else 0


class Performance(NamedTuple):
    lead: Subject
    sentences: list[str]
    blocks: list[Block]


class _Scored(NamedTuple):
    subject: Subject
    scores: dict[str, Measured]

    @property
    def loss(self) -> str:
        """The name of the one that suits the model."""
        return next(iter(self.scores))

    @property
    def main(self) -> Score:
        return self.scores[self.loss].own


_NAMES = {
    "mse": "root mean squared error",
    "mae": "average miss",
    "log_loss": "log loss",
    "error": "share of right decisions",
    "auc": "AUC",
}


def _heading(name: str) -> str:
    if name == "error":
        return "Right decisions"
    words = _NAMES.get(name, name)
    scale = "0.5 is chance, 1 is perfect" if name in ("auc", "concordance") else "lower is better"
    return f"{words[0].upper()}{words[1:]} ({scale})"


def _figure(name: str, value: float, digits: int = 3) -> str:
    """A loss as people quote it."""
    if name == "error":
        return f"{1 - value:.{digits - 2}%}"
    if name in ("auc", "concordance"):
        return show_number(1 - value, digits)
    return show_number(np.sqrt(value) if name == "mse" else value, digits)


def _cell(name: str, score: Score, brief: Brief) -> str:
    value, error = score.value, margin(score.influence, brief.rows.customers)
    if not 0 < error < np.inf:
        return _figure(name, value)
    error = error / (2 * np.sqrt(value)) if name == "mse" else error
    return (
        f"{_figure(name, value)} ± {f'{error:.1%}' if name == 'error' else show_number(error, 2)}"
    )


def _apart(name: str, one: float, other: float) -> tuple[str, str]:
    """Two losses, with the digits that it takes to tell them apart."""
    pairs = [(_figure(name, one, digits), _figure(name, other, digits)) for digits in range(3, 7)]
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])


def _against(name: str, one: float, other: float) -> str:
    return "its {} is {} against {}".format(_NAMES.get(name, name), *_apart(name, one, other))


def measure(brief: Brief) -> Performance:
    y = brief.rows.y
    if y is None:
        text = "No true outcomes were given, so this page cannot say whether the model is right."
        return Performance(brief.subjects[0], [text], [])
    if not all(subject.can_be_scored for subject in brief.subjects):
        text = (
            "The model ranks rows within queries, which this page does not know; it is not scored."
        )
        return Performance(brief.subjects[0], [text], [])
    scored, names = _scores(brief)
    lead, comparisons = (_readable_first if brief.prefers_readable else _best_first)(scored, brief)
    count, people = (
        counted(len(y), "weighted row" if brief.is_weighted else "row"),
        brief.rows.people,
    )
    count += f" of {counted(people, brief.unit)}" * (people < len(y))
    sentences = [f"On {count}, the {_verdict(lead, brief)}", *comparisons]
    text = f"Measured on {count}. The ± figures are 95% margins of error"
    text += f", which count {brief.unit}s, not rows" * (people < len(y))
    text += ". The summary makes its comparisons row by row, which gives narrower margins."
    if any(subject.model.offsets for subject in brief.subjects):
        text += " The guess is given each row's offset or exposure, and no other column."
    if people < _FEW_ROWS:
        few = counted(people, "row" if people == len(y) else brief.unit)
        sentences.append(f"With only {few} to test on, these figures are rough.")
    blocks = [Block("", text, _grid(scored, names, brief))]
    blocks += calibration.blocks(brief.explaining(lead.subject))
    return Performance(lead.subject, sentences, blocks)


def _best_first(scored: list[_Scored], brief: Brief) -> tuple[_Scored, list[str]]:
    best, *others = sorted(scored, key=lambda one: one.main.value)
    return best, [_comparison(best, other, brief) for other in others]


def _readable_first(scored: list[_Scored], brief: Brief) -> tuple[_Scored, list[str]]:
    """The additive model leads, unless the linear one or the booster is clearly better."""
    linear, additive, trees = scored
    order = _compare(linear.main, additive.main, brief)
    readable = linear if order > 0 else additive
    lead = trees if _compare(trees.main, readable.main, brief) > 0 else readable
    cost = f"{_cost(readable, trees, brief)} This page explains the {lead.subject.name}"
    cost += "." if lead is additive else ", and also shows the additive model's curves."
    how = {1: "is clearly better than", 0: "cannot be told from", -1: "is clearly worse than"}
    figures = _against(linear.loss, linear.main.value, additive.main.value)
    return lead, [cost, f"The linear model {how[order]} the additive model: {figures}."]


def _cost(readable: _Scored, trees: _Scored, brief: Brief) -> str:
    """What is lost beside the booster, with the interval of the row-by-row differences."""
    own, other, name = readable.main, trees.main, readable.loss
    shown, rival = _apart(name, own.value, other.value)
    figures = (
        f"the {readable.subject.name}'s {_NAMES.get(name, name)} is {shown} against the "
        f"{trees.subject.name}'s {rival}"
    )
    if brief.rows.people < FEWEST_CUSTOMERS:
        return f"It is too little to tell what readability costs, too: {figures}."
    assert own.influence is not None and other.influence is not None
    reach = margin(own.influence - other.influence, brief.rows.customers)
    gaps = own.value - other.value + np.array([0, -reach, reach])
    if name == "mse":  # a difference of squares, over the sum of the roots, is that of the roots
        gaps /= np.sqrt(own.value) + np.sqrt(other.value) or 1.0
    gap, low, high = ("+" * bool(one > 0) + show_number(one, 2) for one in gaps)
    cost = {1: "costs nothing", 0: "has no clear cost", -1: "has a cost"}
    return (
        f"Readability {cost[_compare(own, other, brief)]} here: {figures}, a difference of {gap} "
        f"(95% interval {low} to {high}; lower is better)."
    )


def _grid(scored: list[_Scored], names: list[str], brief: Brief) -> Grid:
    rows = [
        [title, *(_cell(name, one.scores[name].own, brief) for name in names)]
        for title, one in zip(brief.titles, scored, strict=True)
    ]
    guess = (
        "Best constant rate"
        if any(one.exposure for one in brief.subjects)
        else "Best constant guess"
    )
    rows.append([guess, *(_figure(name, scored[0].scores[name].guess.value) for name in names)])
    return Grid(["Model", *map(_heading, names)], rows)


def _verdict(best: _Scored, brief: Brief) -> str:
    """The figures that people know, and then the test on the loss that suits the model."""
    scores, main = best.scores, best.loss
    own, guess = scores[main]
    leads = {name: _compare(one.own, one.guess, brief) for name, one in scores.items()}
    figures = _against(main, own.value, guess.value)
    opening = _familiar_figures(best, leads[main], brief)
    if brief.rows.people < FEWEST_CUSTOMERS:
        return f"{opening} That is too little to tell whether it is better than guessing."
    if leads[main] > 0:
        if "error" in scores and scores["error"].own.value >= scores["error"].guess.value:
            return (
                f"{opening} So its decisions are right no more often than that guess, but the "
                f"chances that it gives are clearly better: {figures}."
            )
        if "error" in scores and leads["error"] < 1:
            return (
                f"{opening} The chances that it gives are clearly better than guessing: {figures}."
            )
        return f"{opening} It is clearly better than guessing: {figures}."
    gap = "clearly worse than" if leads[main] else "within the margin of error of"
    if other := next((name for name in leads if leads[name] > 0), None):
        name = _NAMES.get(other, other)
        what = "chances" if best.subject.classes else "amounts"
        return (
            f"{opening} Its {name} is clearly better than guessing, but the {what} that it gives "
            f"are {gap} a constant guess ({figures}), so do not take them at face value."
        )
    return (
        f"{opening} That is not clearly better than guessing ({figures}, "
        f"{'which is clearly worse' if leads[main] else 'a gap that chance could explain'}), "
        "so treat what follows with caution."
    )


def _familiar_figures(best: _Scored, verdict: int, brief: Brief) -> str:
    scores, name = best.scores, best.subject.name
    ranks = ""
    if "auc" in scores and len(best.subject.classes) == 2:
        share = percent(1 - scores["auc"].own.value)
        ranks = f"{share} of the time (50% is chance)."
    if "error" in scores:
        wrong = scores["error"].own.value, scores["error"].guess.value
        own, guess = (percent(1 - share) for share in wrong)
        if own == guess:
            own, guess = _apart("error", *wrong)
        usual = "Going by the offset alone" if best.subject.model.offsets else _COMMONEST
        return (
            f"{name} picks the right class {own} of the time. "
            f"{usual} would be right {guess} of the time."
        ) + f" Given one row of each class, it tells which is which {ranks}" * bool(ranks)
    if ranks:
        return (
            f"{name} ranks a row with {brief.event(best.subject.p.label)} above one without {ranks}"
        )
    # The average miss rewards the median, so for rare counts it can rank a guess above the truth.
    if "mae" in scores and (verdict < 1 or scores["mae"].own.value < scores["mae"].guess.value):
        own, guess = _apart("mae", scores["mae"].own.value, scores["mae"].guess.value)
        usual = "A guess from the offset" if best.subject.model.offsets else _MEDIAN
        return (
            f"{name} misses {brief.event(None)} by {own} on average. {usual} would miss by {guess}."
        )
    if "mae" not in scores and (level := calibration.overall(brief, best.subject)):
        return f"{name} {level}"
    return f"{name} was compared with a guess that uses no column."


def _comparison(best: _Scored, other: _Scored, brief: Brief) -> str:
    own, second, name = best.main, other.main, other.subject.name
    figures = _against(best.loss, own.value, second.value)
    if _compare(own, second, brief) > 0:
        return f"It is better than the {name} by more than the margin of error: {figures}."
    if brief.rows.people < FEWEST_CUSTOMERS:
        return f"It is too little to tell it from the {name}, too."
    return f"It is not clearly better than the {name}: {figures}, a gap that chance could explain."
