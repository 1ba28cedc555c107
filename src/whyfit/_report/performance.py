"""How well each model predicts, beside a guess that uses no column."""

from functools import partial
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats
from whyfit._checks import counted
from whyfit._confidence import Z_95
from whyfit._draw import agreement
from whyfit._draw.svg import svgs
from whyfit._model.decisions import decided_classes
from whyfit._removal.losses import Score, class_positions, read_loss
from whyfit._report.blocks import Block, Grid, figures
from whyfit._report.brief import Brief, Subject, percent
from whyfit._table import show_number

_CLASSES_TABULATED = 8
_FEW_ROWS = 100
_GUESS = "Best constant guess"


class Performance(NamedTuple):
    lead: Subject
    sentences: list[str]
    blocks: list[Block]


class _Scored(NamedTuple):
    subject: Subject
    scores: dict[str, Score]


def _margin(influence: Floats | None) -> float:
    assert influence is not None  # every named loss gives one
    return float(Z_95 * np.sqrt(np.sum(influence**2)) / max(1, len(influence) - 1))


def _scored(subject: Subject, brief: Brief, y: Array) -> _Scored:
    model, table = subject.model.read(brief.table)
    names = ["mse", "mae"]
    if model.adapter.classes:
        names = ["log_loss"] * (model.adapter.probability is not None)
        names += ["auc"] * (len(np.unique(y)) > 1 and bool(names)) + ["error"]
    losses = {name: read_loss(model, name, y) for name in names}
    scores = {name: loss.score(loss.outputs.of(table.values)) for name, loss in losses.items()}
    return _Scored(subject, scores)


def _guess(y: Array, has_classes: bool) -> dict[str, float]:
    if not has_classes:
        return {"mse": float(np.var(y)), "mae": float(np.abs(y - np.median(y)).mean())}
    shares = np.unique(y, return_counts=True)[1] / len(y)
    return {"log_loss": float(-shares @ np.log(shares)), "auc": 0.5, "error": 1 - shares.max()}


_HEADINGS = {
    "mse": "Root mean squared error (lower is better)",
    "mae": "Average miss (lower is better)",
    "log_loss": "Log loss (lower is better)",
    "auc": "AUC (0.5 is chance, 1 is perfect)",
    "error": "Right decisions",
}


def _cell(name: str, value: float, margin: float | None = None) -> str:
    if name == "mse":
        value, margin = np.sqrt(value), margin and margin / (2 * np.sqrt(value))
    show = "{:.1%}".format if name == "error" else partial(show_number, digits=3)
    text = show(1 - value if name in ("auc", "error") else value)
    if not margin:
        return text
    return f"{text} ± {show(margin) if name == 'error' else show_number(margin, 2)}"


def measure(brief: Brief) -> Performance:
    y = brief.y
    if y is None:
        text = "No true outcomes were given, so this page cannot say whether the model is right."
        return Performance(brief.subjects[0], [text], [])
    scored = [_scored(subject, brief, y) for subject in brief.subjects]
    names = [name for name in scored[0].scores if all(name in one.scores for one in scored)]
    guess = _guess(y, bool(brief.subjects[0].classes))
    rows = [
        [one.subject.title]
        + [_cell(n, one.scores[n].value, _margin(one.scores[n].influence)) for n in names]
        for one in scored
    ]
    rows.append([_GUESS, *(_cell(name, guess[name]) for name in names)])
    grid = Grid(["Model", *(_HEADINGS[name] for name in names)], rows)
    ranked = sorted(scored, key=lambda one: one.scores[names[0]].value)
    sentences = _verdict(ranked[0], guess, names[0], brief)
    if len(ranked) > 1:
        sentences.append(_comparison(ranked[0], ranked[1], names[0]))
    if len(y) < _FEW_ROWS:
        sentences.append(f"With only {counted(len(y), 'row')} to test on, these figures are rough.")
    text = f"Measured on {counted(len(y), 'row')}. The ± figures are 95% margins of error."
    if len(ranked) > 1:
        text += " The summary compares the two models row by row, which gives a narrower margin."
    return Performance(
        ranked[0].subject, sentences, [Block("", text, grid), _detail(scored, ranked[0], brief, y)]
    )


def _verdict(lead: _Scored, guess: dict[str, float], main: str, brief: Brief) -> list[str]:
    scores, opening = lead.scores, f"On {counted(len(brief.table), 'row')}, the {lead.subject.name}"
    if "mae" in scores:
        text = (
            f"{opening} misses {brief.event(None)} by {show_number(scores['mae'].value, 3)} on "
            f"average. Always guessing the median would miss by {show_number(guess['mae'], 3)}."
        )
    else:
        text = (
            f"{opening} picks the right class {percent(1 - scores['error'].value)} of the time. "
            f"Always guessing the commonest class would be right {percent(1 - guess['error'])} of "
            "the time."
        )
        if "auc" in scores and len(lead.subject.classes) == 2:
            text += (
                " Given one row of each class, it tells which is which "
                f"{percent(1 - scores['auc'].value)} of the time (50% is chance)."
            )
    judged = "auc" if "auc" in scores else main
    if scores[judged].value + _margin(scores[judged].influence) < guess[judged]:
        return [text]
    return [text, "That is not clearly better than guessing, so treat what follows with caution."]


def _comparison(lead: _Scored, other: _Scored, main: str) -> str:
    best, second, name = lead.scores[main], other.scores[main], other.subject.name
    measure = {"mse": "squared error", "log_loss": "log loss", "error": "error rate"}[main]
    assert best.influence is not None and second.influence is not None
    if second.value - best.value > _margin(second.influence - best.influence):
        return f"Its {measure} is better than the {name}'s, by more than the margin of error."
    return f"The {name} does about as well: the gap in {measure} is within the margin of error."


def _detail(scored: list[_Scored], lead: _Scored, brief: Brief, y: Array) -> Block:
    classes = lead.subject.classes
    if len(classes) > 2 or (classes and any("log_loss" not in one.scores for one in scored)):
        return _confusions(lead, brief, y)
    shown, plots = brief.sample(len(y) if classes else 3000), []
    for one in scored:
        said = one.subject.readable().predict(brief.table.take(shown))
        if classes:
            label = one.subject.p.label
            happened = (y[shown] == label).astype(float)
            plots.append(partial(agreement.calibration, said, happened, event=brief.event(label)))
        else:
            actual = y[shown].astype(float)
            plots.append(
                partial(agreement.predicted_and_actual, said, actual, target=brief.event(None))
            )
    unit = "a band of rows with a similar prediction" if classes else "a row"
    text = f"Each dot is {unit}. Dots on the dashed line are predicted well."
    names = [one.subject.title for one in scored]
    return Block("Predicted and actual", text, figures=figures(names, svgs(plots, same_scale="xy")))


def _confusions(lead: _Scored, brief: Brief, y: Array) -> Block:
    model, table = lead.subject.model.read(brief.table)
    classes = model.adapter.classes
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (class_positions(model, y), decided_classes(model, table.values)), 1)
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_CLASSES_TABULATED])
    header = ["Actual class", *(f"called {classes[at]}" for at in shown)]
    rows = [[str(classes[at]), *(f"{count:,}" for count in counts[at, shown])] for at in shown]
    cut = f" These are the {len(shown)} commonest classes." * (len(shown) < len(classes))
    text = f"How many rows of each class the {lead.subject.name} put in each class.{cut}"
    return Block("Predicted and actual", text, Grid(header, rows))
