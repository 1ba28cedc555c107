"""`whyfit fit`."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from whyfit._arrays import Floats
from whyfit._checks import counted
from whyfit._cli import screening
from whyfit._cli.console import ShownNotes, one_line
from whyfit._cli.description import Description, read_description, with_settings
from whyfit._cli.flags import Flags
from whyfit._cli.reference import find_label, which_label
from whyfit._cli.screening import Labelled
from whyfit._files import is_standard_output, writable
from whyfit._linear.table.fit_linear import fit_linear
from whyfit._losses import formulas
from whyfit._losses.guess import constant_log_odds, constant_rate
from whyfit._predictor.decisions import is_event
from whyfit._table import Schema, make_frame, show_number
from whyfit._table.files.reader import find_column
from whyfit._table.files.writer import write

_FOLDS = 5


def fit_penalised(data: Labelled, flags: Flags, said: Description) -> Any:
    schema, groups = data.table.schema, data.customers
    given = {name: getattr(flags, name) for name in ("family", "power", "l1_ratio")}
    options = {name: value for name, value in given.items() if value is not None}
    for name in ("monotone", "penalty_factor"):
        flag = f"--{name.replace('_', '-')}"
        own = _by_column(
            flag, getattr(flags, name), schema, "income=-1" if name == "monotone" else "age=0"
        )
        stated = {column: _number(flag, text) for column, text in own}
        options[name] = (getattr(said, name) or {}) | stated or None
    if (signs := options["monotone"]) and _is_of_first_class(data, flags):
        options["monotone"] = {name: {1: -1, -1: 1}.get(s, s) for name, s in signs.items()}
    elif signs and flags.label is None and len(data.classes) == 2 and not is_event(data.classes):
        raise ValueError(f"monotone is about the score of one class. {which_label(data.classes)}")
    return fit_linear(
        data.table,
        make_frame({data.target.name: data.y})[data.target.name],
        task="classification" if data.has_classes else "regression",
        offset=flags.offset,
        exposure=flags.exposure,
        cv=_FOLDS if groups is None else min(_FOLDS, int(groups.max()) + 1),
        rule=flags.rule,
        special=_special_codes(flags.special, schema),
        sample_weight=data.weights,
        cv_groups=groups,
        random_state=flags.seed,
        **options,
    )


def _is_of_first_class(data: Labelled, flags: Flags) -> bool:
    """Whether --label names the first of two classes. A model's own score is the second's."""
    classes = data.classes
    return bool(flags.label) and [find_label(classes, flags.label or "")] == classes[:-1]


def _by_column(
    flag: str, given: list[str] | None, schema: Schema, example: str
) -> list[tuple[str, str]]:
    entries = [entry.rpartition("=") for entry in given or ()]
    for _, sign, text in entries:
        if not sign:
            form = "COLUMN=CODES" if flag == "--special" else "COLUMN=NUMBER"
            raise ValueError(f"{flag} takes {form}, such as {example}; got {text!r}.")
    return [(find_column(wanted, schema.names, flag), text) for wanted, _, text in entries]


def _number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{flag}: {text!r} is not a number.") from None


def _special_codes(given: list[str] | None, schema: Schema) -> dict[str, list[Any]] | None:
    """From ``months=-7,-8``. With nothing after the sign, the column has no codes."""
    codes: dict[str, list[Any]] = {}
    for name, listed in _by_column("--special", given, schema, "months=-7,-8"):
        texts = [text.strip() for text in listed.split(",") if text.strip()]
        is_time = schema.columns[schema.position(name)].is_temporal
        codes.setdefault(name, []).extend(t if is_time else _number("--special", t) for t in texts)
    return codes or None


def run(flags: Flags, output: Path, notes: ShownNotes) -> None:
    flags.refuse_overwriting(output := writable(output))
    file, flags = screening.opened(with_settings(flags, "threshold"), notes)
    names, data = file.names, screening.read_labelled(file, flags, notes)
    del file  # its cells would stay in memory through the fit
    data = screening.screened(data, flags, notes)
    said = read_description(flags, names, data.table.schema.names)
    turned = _is_of_first_class(data, flags)
    on_latest = _on_latest(data, flags, said, notes) if flags.time else None
    model = fit_penalised(data, flags, said)
    model.save(output)
    learnt = model.n_features_in_ - bool(flags.offset) - bool(flags.exposure)
    notes.say(
        f"Wrote {output}: {model.n_nonzero_:,} of {counted(learnt, 'column')} kept, "
        f"from {counted(len(data.table), 'row')}, at alpha {show_number(model.alpha_)}."
    )
    if len(classes := data.classes) == 2:
        notes.say(f"Effects are on the log-odds of {data.target.name} = {classes[not turned]}.")
    elif model.power_:
        per = f" per unit of {flags.exposure}" if flags.exposure else ""
        notes.say(f"Effects are on the log of the expected {data.target.name}{per}.")
    folds = model.loss_path_[model.alphas_ == model.alpha_][0]
    held_out = f"Held out in {len(folds)} folds{f' by {flags.group}' if flags.group else ''}"
    notes.say(f"{held_out}{_figures(model, float(folds.mean()), data, data)}.")
    if on_latest:
        notes.say(on_latest)
    if is_standard_output(output):
        return  # the summary would spoil the JSON
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    summary = model.summary()
    if turned:
        signed = ["effect", "standardized_effect"]
        summary[signed], summary["odds_ratio"] = 0.0 - summary[signed], 1 / summary["odds_ratio"]
    if sys.stdout.isatty():
        shown = summary.astype(object).where(summary.notna(), "")
        text = shown.map(
            lambda cell: show_number(cell) if isinstance(cell, float) else one_line(cell)
        )
        print(text.to_string(index=False))
    else:
        write([summary], sys.stdout.buffer, "csv", (), notes)


def _on_latest(data: Labelled, flags: Flags, said: Description, notes: ShownNotes) -> str:
    """How a second model, fitted to the earlier rows alone, does on the latest."""
    aside = screening.latest(data, flags, notes)
    train, test = data.take(~aside), data.take(aside)
    model = fit_penalised(train, flags, said)
    means = (
        model.predict_proba(test.table) if data.has_classes else model.predict(test.table)[:, None]
    )
    text = _figures(model, _loss(model, test, means), train, test)
    actual = _outcomes(model, test)
    if data.has_classes and len(np.unique(test.cells)) > 1:
        text += f"; AUC {1 - formulas.auc_shortfall(actual, means, test.weights).value:.3f}"
    if model.power_ or means.shape[1] == 2:
        at = 0 if _is_of_first_class(data, flags) else -1
        ratio = np.divide(*(np.average(v[:, at], weights=test.weights) for v in (actual, means)))
        of = f" for {model.classes_[at]}" if data.has_classes else ""
        text += f"; actual to expected{of} {ratio:.3f}"
    rows = f"{counted(len(test.cells), 'row')} by {flags.time}"
    return f"On the latest {rows}, when fitted without them{text}."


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


def _figures(model: Any, loss: float, train: Labelled, test: Labelled) -> str:
    """The family's own loss, beside that of the best guess."""
    plain = _loss(model, test, _guess(model, train, test))
    gain = 1 - loss / plain if plain else np.nan
    name, share = "log loss", f"{gain:.1%} of the deviance explained"
    if model.power_:
        name = f"{model.family_.capitalize()} deviance"
    elif not test.has_classes:
        name, share, loss, plain = "RMSE", f"R² {gain:.3f}", loss**0.5, plain**0.5
    weighted = "" if train.weights is None else ", weighted"
    return (
        f"{weighted}: {name} {show_number(loss)}, against {show_number(plain)} for a constant "
        f"guess ({share})"
    )
