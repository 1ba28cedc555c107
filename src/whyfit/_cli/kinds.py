"""The three kinds of model that the command fits, and their options from the flags."""

from dataclasses import replace
from typing import Any

from whyfit._additive.model import fit_additive
from whyfit._additive.scorecard import fit_scorecard
from whyfit._checks import listing, one_of, refuse_options
from whyfit._cli.description import Description
from whyfit._cli.flags import Flags
from whyfit._cli.reference import find_label, which_label
from whyfit._cli.screening import Labelled
from whyfit._linear.table.fit_linear import fit_linear
from whyfit._predictor.decisions import is_event
from whyfit._table import Schema, make_frame
from whyfit._table.files.reader import find_column

FOLDS = 5
_OWN_FLAGS = {
    "linear": ("l1_ratio", "rule", "penalty_factor"),
    "additive": ("pairs",),
    "scorecard": ("good", "points", "odds", "double", "max_bins"),
}


def refuse_other_flags(flags: Flags) -> None:
    """Called before the columns file is read, since that may serve every kind."""
    one_of("--kind", flags.kind, tuple(_OWN_FLAGS))
    for kind, names in _OWN_FLAGS.items():
        if kind != flags.kind:
            given = {f"--{name.replace('_', '-')}": getattr(flags, name) for name in names}
            refuse_options(f"without --kind {kind}", **given)


def with_good_class(data: Labelled, flags: Flags) -> Flags:
    """For a scorecard. Without --good, --label names the bad class, as it does for notices."""
    for role in ("offset", "exposure"):
        if getattr(flags, role):
            raise ValueError(
                f"A scorecard's points are its whole score, so it takes no --{role}. Leave that "
                "out, or give --kind additive."
            )
    if len(classes := data.classes) != 2:
        found = f"has {len(classes)} classes" if classes else "is taken as an amount"
        raise ValueError(
            f"A scorecard needs a good and a bad class, but {data.target.name!r} {found}. "
            "Give it two classes, or give --kind additive."
        )
    if flags.good is not None:
        return replace(flags, good=str(find_label(classes, flags.good, "--good")))
    if flags.label is None:
        raise ValueError(
            f"Say which class earns high points with --good: one of {listing(classes)}."
        )
    return replace(flags, good=str(classes[is_of_first_class(data, flags)]))


def fit_model(data: Labelled, flags: Flags, said: Description) -> Any:
    """The model of ``flags.kind``."""
    schema, groups = data.table.schema, data.customers
    if groups is not None and not groups.any():  # the other group is held out
        groups = None
    X, y = data.table, make_frame({data.target.name: data.y})[data.target.name]
    own = _OWN_FLAGS[flags.kind] + ("family", "power") * (flags.kind != "scorecard")
    options = {name: getattr(flags, name) for name in own if getattr(flags, name) is not None}
    options |= {
        "monotone": _signs(data, flags, said) or None,
        "special": (said.special or {}) | _special_codes(flags.special, schema) or None,
        "sample_weight": data.weights,
        "cv_groups": groups,
        "random_state": flags.seed,
    }
    if flags.kind == "scorecard":
        options["good"] = find_label(data.classes, options["good"], "--good")
        return fit_scorecard(X, y, **options)
    task = "classification" if data.has_classes else "regression"
    options |= {"task": task, "offset": flags.offset, "exposure": flags.exposure}
    if flags.kind == "additive":
        return fit_additive(X, y, **options)
    stated = _numbers("--penalty-factor", flags.penalty_factor, schema, "age=0")
    options["penalty_factor"] = (said.penalty_factor or {}) | stated or None
    folds = FOLDS if groups is None else min(FOLDS, int(groups.max()) + 1)
    return fit_linear(X, y, cv=folds, **options)


def _signs(data: Labelled, flags: Flags, said: Description) -> dict[str, Any]:
    """As the library takes them: about the second of two classes."""
    stated = _numbers("--monotone", flags.monotone, data.table.schema, "income=-1")
    found: dict[str, Any] = {}
    # A --label for one look at the model must not turn the directions of a file with its own.
    for signs, label in ((said.monotone, said.label or flags.label), (stated, flags.label)):
        if not signs:
            continue
        if label is None and len(classes := data.classes) == 2 and not is_event(classes):
            raise ValueError(f"monotone is about the score of one class. {which_label(classes)}")
        turned = is_of_first_class(data, replace(flags, label=label))
        found |= {name: -s if turned and s in (1, -1) else s for name, s in signs.items()}
    return found


def directions(data: Labelled, flags: Flags, said: Description) -> list[str]:
    """The signs that a fit has accepted, in words, so that one for the wrong class is seen."""
    if not (signs := _signs(data, flags, said)):
        return []
    what, turned = f"the predicted {data.target.name}", is_of_first_class(data, flags)
    if data.has_classes:
        what = f"the chance of {data.target.name} = {data.classes[not turned]}"
    return [
        f"{what} never {verb} with a higher {listing(names)}."
        for sign, verb in ((1, "falls"), (-1, "rises"))
        if (names := [name for name, own in signs.items() if own == (-sign if turned else sign)])
    ]


def _numbers(flag: str, given: list[str] | None, schema: Schema, example: str) -> dict[str, float]:
    return {name: _number(flag, text) for name, text in _by_column(flag, given, schema, example)}


def is_of_first_class(data: Labelled, flags: Flags) -> bool:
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


def _special_codes(given: list[str] | None, schema: Schema) -> dict[str, list[Any]]:
    """From ``months=-7,-8``. With nothing after the sign, the column has no codes."""
    codes: dict[str, list[Any]] = {}
    for name, listed in _by_column("--special", given, schema, "months=-7,-8"):
        texts = [text.strip() for text in listed.split(",") if text.strip()]
        is_time = schema.columns[schema.position(name)].is_temporal
        codes.setdefault(name, []).extend(t if is_time else _number("--special", t) for t in texts)
    return codes
