"""`whyfit fit`."""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats
from whyfit._checks import counted
from whyfit._cli import screening
from whyfit._cli.console import ShownNotes, one_line
from whyfit._cli.description import Description, read_description, with_settings
from whyfit._cli.flags import Flags
from whyfit._cli.kinds import (
    FOLDS,
    directions,
    fit_model,
    is_of_first_class,
    refuse_other_flags,
    with_good_class,
)
from whyfit._cli.reference import predictor
from whyfit._cli.screening import Labelled
from whyfit._files import is_standard_output, writable
from whyfit._losses import formulas
from whyfit._losses.guess import constant_log_odds, constant_rate
from whyfit._predictor.decisions import label_is_wanted
from whyfit._predictor.predictor import bind
from whyfit._table import show_number
from whyfit._table.files.writer import write

_MOST_ROWS_FOR_FOLDS = 50_000


def run(flags: Flags, output: Path, notes: ShownNotes) -> None:
    refuse_other_flags(flags)
    flags.refuse_overwriting(output := writable(output))
    file, flags = screening.opened(with_settings(flags, "threshold"), notes)
    names, data = file.names, screening.read_labelled(file, flags, notes)
    del file  # its cells would stay in memory through the fit
    data = screening.screened(data, flags, notes)
    said = read_description(flags, names, data.table.schema.names)
    good_is_inferred = flags.kind == "scorecard" and flags.good is None
    if flags.kind == "scorecard":
        flags = with_good_class(data, flags)
    turned = is_of_first_class(data, flags)
    on_latest = _on_latest(data, flags, said, notes) if flags.time else None
    model = fit_model(data, flags, said)
    for words in directions(data, flags, said):
        notes.add(f"In this model, {words}")
    if good_is_inferred:
        _announce_good(model, data, flags, notes)
    model.save(output)
    notes.say(f"Wrote {output}: {_size(model, data, flags)}.")
    if scale := _scale(model, data, flags):
        notes.say(scale)
    if not flags.quiet:  # it may take further fits
        notes.say(_held_out(model, data, flags, said))
    if on_latest:
        notes.say(on_latest)
    if not is_standard_output(output):  # the summary would spoil the JSON
        _print(_turned(model, flags) if turned else model.summary(), notes)


def _announce_good(model: Any, data: Labelled, flags: Flags, notes: ShownNotes) -> None:
    """A card that is upside down looks like any other, so this is said even under --quiet."""
    p = predictor(model, data.table.take(slice(0, 100)), flags)
    if label_is_wanted(bind(p)):
        raise ValueError(
            f"Without --good, --label names the bad class, but {p.label!r} seems to be the good "
            "one. Say which class earns high points with --good."
        )
    notes.insist(
        f"note: --label {p.label!r} is taken as the bad class, so {model.good_!r} earns high "
        "points. If it is the other way round, give --good."
    )


def _size(model: Any, data: Labelled, flags: Flags) -> str:
    learnt = model.n_features_in_ - bool(flags.offset) - bool(flags.exposure)
    kept = model.n_nonzero_ if flags.kind == "linear" else len(model.selected_columns_)
    text = f"{kept:,} of {counted(learnt, 'column')} kept"
    if flags.kind == "additive":
        text += f", with {counted(len(model.pairs_), 'pair')}"
    text += f", from {counted(len(data.table), 'row')}"
    return f"{text}, at alpha {show_number(model.alpha_)}" if flags.kind == "linear" else text


def _scale(model: Any, data: Labelled, flags: Flags) -> str | None:
    """What the summary's numbers are."""
    target = data.target.name
    if flags.kind == "scorecard":
        return (
            f"{model.points_at_odds:g} points stand for odds of {model.odds:g} to 1 on {target} = "
            f"{model.good_}, and {model.double:g} more double them."
        )
    if len(classes := data.classes) == 2:
        label = classes[not is_of_first_class(data, flags)]
        return f"Effects are on the log-odds of {target} = {label}."
    per = f" per unit of {flags.exposure}" if flags.exposure else ""
    return f"Effects are on the log of the expected {target}{per}." if model.power_ else None


def _turned(model: Any, flags: Flags) -> Any:
    """The summary for the first of two classes. Points are the same for both."""
    summary = model.summary()
    if flags.kind == "linear":
        signed = ["effect", "standardized_effect"]
        summary[signed], summary["odds_ratio"] = 0.0 - summary[signed], 1 / summary["odds_ratio"]
    elif flags.kind == "additive":
        summary["low"], summary["high"] = 0.0 - summary["high"], 0.0 - summary["low"]
        summary["unit"] = f"log odds of {model.target_} = {model.classes_[0]}"
    return summary


def _print(summary: Any, notes: ShownNotes) -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    if sys.stdout.isatty():
        shown = summary.astype(object).where(summary.notna(), "")
        text = shown.map(
            lambda cell: show_number(cell) if isinstance(cell, float) else one_line(cell)
        )
        print(text.to_string(index=False))
    else:
        write([summary], sys.stdout.buffer, "csv", (), notes)


def _held_out(model: Any, data: Labelled, flags: Flags, said: Description) -> str:
    by = f" by {flags.group}" if flags.group else ""
    if flags.kind == "linear":  # it was cross-validated to choose its penalty
        folds = model.loss_path_[model.alphas_ == model.alpha_][0]
        plain = _loss(model, data, _guess(model, data, data))
        return f"Held out in {len(folds)} folds{by}{_figures(model, folds.mean(), plain, data)}."
    # One fold of a large table is precise enough.
    sides = list(screening.folds(data, FOLDS, flags.seed))
    sides = sides[:1] if len(data.cells) > _MOST_ROWS_FOR_FOLDS else sides
    if not sides:
        return "There is no held-out figure: no rows can be set aside without losing a class."
    try:
        with warnings.catch_warnings(action="ignore"):  # they would not be about the saved model
            *losses, weights = np.array([_tested(data, aside, flags, said) for aside in sides]).T
    except ValueError as error:
        return f"There is no held-out figure, since a part of the rows gives no model: {error}"
    loss, plain = np.average(losses, axis=1, weights=weights)
    where = f"in {len(sides)} folds" if sides[1:] else f"on {counted(int(sides[0].sum()), 'row')}"
    return f"Held out {where}{by}{_figures(model, loss, plain, data)}."


def _tested(data: Labelled, aside: Bools, flags: Flags, said: Description) -> list[float]:
    """On the rows `aside`: the loss of a model of the others, that of a guess, and their weight."""
    train, test = data.take(~aside), data.take(aside)
    model = fit_model(train, flags, said)
    losses = (_loss(model, test, v) for v in (_means(model, test), _guess(model, train, test)))
    return [*losses, len(test.cells) if test.weights is None else float(test.weights.sum())]


def _on_latest(data: Labelled, flags: Flags, said: Description, notes: ShownNotes) -> str:
    """How a second model, fitted to the earlier rows alone, does on the latest."""
    aside = screening.latest(data, flags, notes)
    train, test = data.take(~aside), data.take(aside)
    model = fit_model(train, flags, said)
    means, plain = _means(model, test), _loss(model, test, _guess(model, train, test))
    text = _figures(model, _loss(model, test, means), plain, data)
    actual = _outcomes(model, test)
    if data.has_classes and len(np.unique(test.cells)) > 1:
        text += f"; AUC {1 - formulas.auc_shortfall(actual, means, test.weights).value:.3f}"
    if model.power_ or means.shape[1] == 2:
        at = 0 if is_of_first_class(data, flags) else -1
        ratio = np.divide(*(np.average(v[:, at], weights=test.weights) for v in (actual, means)))
        of = f" for {model.classes_[at]}" if data.has_classes else ""
        text += f"; actual to expected{of} {ratio:.3f}"
    rows = f"{counted(len(test.cells), 'row')} by {flags.time}"
    return f"On the latest {rows}, when fitted without them{text}."


def _means(model: Any, data: Labelled) -> Any:
    rows = data.table
    return model.predict_proba(rows) if data.has_classes else model.predict(rows)[:, None]


def _outcomes(model: Any, data: Labelled) -> Any:
    return data.y[:, None] == model.classes_ if data.has_classes else data.cells[:, None]


def _loss(model: Any, data: Labelled, means: Floats) -> float:
    if data.has_classes:
        return formulas.log_loss(_outcomes(model, data), means, data.weights).value
    if model.power_:
        return formulas.deviance(model.power_, data.cells, means, data.weights).value
    return formulas.squared(data.cells, means, data.weights).value


def _guess(model: Any, train: Labelled, test: Labelled) -> Floats:
    """The best means for the test rows from no column but the offset or exposure."""
    outcomes, before, after = (
        _outcomes(model, train),
        *(model._offsets(d.table) for d in (train, test)),
    )
    weights = np.ones(len(outcomes)) if train.weights is None else train.weights
    if before is None:
        return np.tile(np.average(outcomes, 0, weights), (len(test.cells), 1))
    y = outcomes[:, -1]
    if train.has_classes:
        odds = after + constant_log_odds(y, weights, before)
        return np.asarray(special.expit(np.outer(odds, [-1, 1])))
    if model.power_:
        rate = constant_rate(y / np.exp(before), weights, np.exp(before), model.power_)
        return np.asarray(rate * np.exp(after[:, None]))
    return np.asarray(np.average(y - before, weights=weights) + after[:, None])


def _figures(model: Any, loss: float, plain: float, data: Labelled) -> str:
    """The family's own loss, beside that of the best guess."""
    gain = 1 - loss / plain if plain else np.nan
    name, share = "log loss", f"{gain:.1%} of the deviance explained"
    if model.power_:
        name = f"{model.family_.capitalize()} deviance"
    elif not data.has_classes:
        name, share, loss, plain = "RMSE", f"R² {gain:.3f}", loss**0.5, plain**0.5
    weighted = "" if data.weights is None else ", weighted"
    return (
        f"{weighted}: {name} {show_number(loss)}, against {show_number(plain)} for a constant "
        f"guess ({share})"
    )
