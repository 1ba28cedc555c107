"""How well each model predicts beside a constant guess, and whether a gap is more than chance."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import counted
from whyfit._confidence import Z_95
from whyfit._estimates import standard_error
from whyfit._losses.losses import Loss, Score, class_positions, read_loss
from whyfit._predictor.decisions import decided_classes
from whyfit._report import plot
from whyfit._report.blocks import Block, Grid
from whyfit._report.brief import Brief, Subject, percent
from whyfit._report.svg import figures
from whyfit._table import Table, show_number

FEWEST_CUSTOMERS = 10  # with fewer, a margin of error is itself a guess
_CLASSES_TABULATED = 8
_FEW_ROWS = 100
_GUESS = "Best constant guess"


class Measured(NamedTuple):
    own: Score
    guess: Score


def scores_of(subject: Subject, table: Table, y: Array) -> dict[str, Measured]:
    """By the loss's name. The first is the one that suits the model; the rest are for reading."""
    model, rows = subject.model.read(table)
    if len(subject.classes) > 2:
        model = replace(model, label=None)  # it is judged on all its classes
    usual = read_loss(model, None, y)
    names = ["mse", "mae"] * (usual.name in ("mse", "deviance"))
    if subject.classes:
        has_chances = model.adapter.probability is not None
        names = ["auc"] * (has_chances and len(np.unique(y)) > 1) + ["error"]
    # Two models' deviances or pinball losses compare only if they are of the same kind.
    losses = {usual.words if usual.name in ("deviance", "pinball") else str(usual.name): usual}
    losses |= {name: read_loss(model, name, y) for name in names if name != usual.name}
    return {name: _measured(loss, rows.values) for name, loss in losses.items()}


def _measured(loss: Loss, values: Floats) -> Measured:
    guess = np.tile(_best_constant(loss), (len(values), 1))
    return Measured(loss.score(loss.outputs.of(values)), loss.score(guess))


def _best_constant(loss: Loss) -> Floats:
    """The best answer that uses no column, in the form that the loss takes."""
    target = np.asarray(loss.target, np.float64)
    if loss.outputs.kind == "probabilities":
        return np.asarray(target.mean(axis=0))
    if loss.outputs.kind == "decision":
        return np.array([np.bincount(loss.target).argmax()], np.float64)
    if loss.name in ("mae", "pinball", "error"):
        return np.quantile(target, [loss.quantile or 0.5], method="inverted_cdf")
    mean: Floats = target.mean(keepdims=True)
    if loss.outputs.model.units == "log_odds":
        mean = special.logit(mean.clip(1e-15, 1 - 1e-15))
    return mean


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
    clear = abs(gap) > margin(other.influence - one.influence, brief.customers) + rounding
    return int(np.sign(gap)) if clear and brief.people >= FEWEST_CUSTOMERS else 0


class Performance(NamedTuple):
    lead: Subject
    sentences: list[str]
    blocks: list[Block]


class _Scored(NamedTuple):
    subject: Subject
    scores: dict[str, Measured]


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
    value, error = score.value, margin(score.influence, brief.customers)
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
    y = brief.y
    if y is None:
        text = "No true outcomes were given, so this page cannot say whether the model is right."
        return Performance(brief.subjects[0], [text], [])
    if not all(subject.can_be_scored for subject in brief.subjects):
        text = (
            "The model ranks rows within queries, which this page does not know; it is not scored."
        )
        return Performance(brief.subjects[0], [text], [])
    scored = [_Scored(subject, scores_of(subject, brief.table, y)) for subject in brief.subjects]
    names = [name for name in scored[0].scores if all(name in one.scores for one in scored)]
    if not names:
        raise ValueError(
            "The model and the challenger predict different things, and no loss suits both. "
            "Make a report for each."
        )
    ranked = sorted(scored, key=lambda one: one.scores[names[0]].own.value)
    count, people = counted(len(y), "row"), brief.people
    count += f" of {counted(people, 'customer')}" * (people < len(y))
    sentences = [f"On {count}, the {_verdict(ranked[0], brief)}"]
    text = f"Measured on {count}. The ± figures are 95% margins of error"
    text += ", which count customers, not rows" * (people < len(y))
    text += ". The summary makes its comparisons row by row, which gives narrower margins."
    if len(ranked) > 1:
        sentences.append(_comparison(ranked[0], ranked[1], names[0], brief))
    if people < _FEW_ROWS:
        few = counted(people, "row" if people == len(y) else "customer")
        sentences.append(f"With only {few} to test on, these figures are rough.")
    blocks = [Block("", text + _decisions(brief), _grid(scored, names, brief))]
    if all(one.subject.predicts_y for one in scored):
        blocks.append(_detail(scored, ranked[0], brief, y))
    return Performance(ranked[0].subject, sentences, blocks)


def _grid(scored: list[_Scored], names: list[str], brief: Brief) -> Grid:
    rows = [
        [title, *(_cell(name, one.scores[name].own, brief) for name in names)]
        for title, one in zip(brief.titles, scored, strict=True)
    ]
    rows.append([_GUESS, *(_figure(name, scored[0].scores[name].guess.value) for name in names)])
    return Grid(["Model", *map(_heading, names)], rows)


def _decisions(brief: Brief) -> str:
    text = ""
    for one in brief.subjects:
        if (cutoff := one.model.cutoff()) is not None and one.cutoff_chance(one.classes[1]) != 0.5:
            point = f"its raw score is above {show_number(cutoff.value)}"
            if cutoff.units == "probability":
                point = f"the chance is above {100 * cutoff.value:.4g}%"
            text += f" The {one.name} decides for {brief.event(one.classes[1])} where {point}."
    return text


def _verdict(best: _Scored, brief: Brief) -> str:
    """The figures that people know, and then the test on the loss that suits the model."""
    scores, main = best.scores, next(iter(best.scores))
    own, guess = scores[main]
    leads = {name: _compare(one.own, one.guess, brief) for name, one in scores.items()}
    figures = _against(main, own.value, guess.value)
    opening = _familiar_figures(best, main, leads[main], brief)
    if brief.people < FEWEST_CUSTOMERS:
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


def _familiar_figures(best: _Scored, main: str, verdict: int, brief: Brief) -> str:
    scores, name = best.scores, best.subject.name
    if "error" in scores:
        wrong = scores["error"].own.value, scores["error"].guess.value
        own, guess = (percent(1 - share) for share in wrong)
        if own == guess:
            own, guess = _apart("error", *wrong)
        text = (
            f"{name} picks the right class {own} of the time. "
            f"Always guessing the commonest class would be right {guess} of the time."
        )
        if "auc" in scores and len(best.subject.classes) == 2:
            text += (
                " Given one row of each class, it tells which is which "
                f"{percent(1 - scores['auc'].own.value)} of the time (50% is chance)."
            )
        return text
    # The average miss rewards the median, so for rare counts it can rank a guess above the truth.
    if "mae" in scores and (verdict < 1 or scores["mae"].own.value < scores["mae"].guess.value):
        own, guess = _apart("mae", scores["mae"].own.value, scores["mae"].guess.value)
        return (
            f"{name} misses {brief.event(None)} by {own} on average. "
            f"Always guessing the median would miss by {guess}."
        )
    return f"{name} was compared with a guess that uses no column."


def _comparison(best: _Scored, other: _Scored, main: str, brief: Brief) -> str:
    own, second, name = best.scores[main].own, other.scores[main].own, other.subject.name
    figures = _against(main, own.value, second.value)
    if _compare(own, second, brief) > 0:
        return f"It is better than the {name} by more than the margin of error: {figures}."
    if brief.people < FEWEST_CUSTOMERS:
        return f"It is too little to tell it from the {name}, too."
    return f"It is not clearly better than the {name}: {figures}, a gap that chance could explain."


def _detail(scored: list[_Scored], best: _Scored, brief: Brief, y: Array) -> Block:
    classes = best.subject.classes
    if len(classes) > 2 or (classes and any("log_loss" not in one.scores for one in scored)):
        return _confusions(best, brief, y)
    shown, plots = brief.sample(len(y) if classes else 3000), []
    for one in scored:
        said = one.subject.readable().predict(brief.table.take(shown))
        if classes:
            label = one.subject.p.label
            happened = (y[shown] == label).astype(float)
            plots.append(partial(plot.calibration, said, happened, event=brief.event(label)))
        else:
            actual = y[shown].astype(float)
            plots.append(partial(plot.predicted_and_actual, said, actual, target=brief.event(None)))
    unit = "a band of rows with a similar prediction" if classes else "a row"
    text = f"Each dot is {unit}. Dots on the dashed line are predicted well."
    return Block("Predicted and actual", text, figures=figures(brief.titles, plots, "xy"))


def _confusions(best: _Scored, brief: Brief, y: Array) -> Block:
    model, table = best.subject.model.read(brief.table)
    classes = model.adapter.classes
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (class_positions(model, y), decided_classes(model, table.values)), 1)
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_CLASSES_TABULATED])
    header = ["Actual class", *(f"called {classes[at]}" for at in shown)]
    rows = [[str(classes[at]), *(f"{count:,}" for count in counts[at, shown])] for at in shown]
    cut = f" These are the {len(shown)} commonest classes." * (len(shown) < len(classes))
    text = f"How many rows of each class the {best.subject.name} put in each class.{cut}"
    return Block("Predicted and actual", text, Grid(header, rows))
