"""Reliance on protected columns, and how the decisions on real rows fall across their groups."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import listing
from whyfit._model.bound import BoundModel
from whyfit._model.decisions import decided_classes
from whyfit._removal.association import association_matrix
from whyfit._removal.players import STRONG
from whyfit._results.audit import Check, Status
from whyfit._table import Column, Schema, Table, show_number

_FEWEST_IN_GROUP = 10
_MOST_VALUES = 6  # a number with more is cut into quarters
_ROWS_SWAPPED = 2000
_FOUR_FIFTHS = 0.8
_LARGE_GAP = 0.5  # between groups' mean predictions, in standard deviations
_COLUMNS_SEARCHED = 100


class _Outcomes(NamedTuple):
    said: Floats  # 1 where the model decides for the label; or else its prediction
    actual: Floats | None
    is_rate: bool
    words: str

    def show(self, value: float) -> str:
        return f"{value:.1%}" if self.is_rate else show_number(value)


def read_truth(model: BoundModel, y: Array) -> Floats:
    """`y` on the scale of the model's decisions."""
    classes = model.adapter.classes
    if classes and set(y.tolist()) <= set(classes):
        return np.asarray(y == classes[model.position], np.float64)
    if not classes and y.dtype.kind in "biuf":
        return y.astype(np.float64)
    wanted = f"the model's classes, {listing(classes)}" if classes else "numbers"
    raise ValueError(f"y must hold {wanted}; got {listing(dict.fromkeys(y.tolist()), 5)}.")


def protected_check(
    model: BoundModel,
    values: Floats,
    truth: Floats | None,
    watched: Table | None,
    reliance: Floats,
    seed: int,
) -> Check:
    """`watched` holds the protected columns of the same rows; the model need not take them."""
    if watched is None:
        text = (
            "No column was named as protected, so none was examined. If the data hold any, such "
            "as sex or age, list them as protected = [...] in the --columns file, or in Python "
            "pass protected=[...]."
        )
        return Check("pass", text)
    outcomes = _outcomes(model, values, truth)
    statuses, texts, figures = set(), [], {}
    for column, cells in zip(watched.schema.columns, watched.values.T, strict=True):
        moved, use = _use(model, values, column.name, seed)
        groups = _groups(column, cells, outcomes)
        unequal, rates = _comparison(groups, outcomes)
        texts += [use, rates]
        if unequal and not moved:
            texts.append(_proxy(model.schema, values, column, cells, reliance))
        status: Status = "fail" if moved and unequal else "warn"
        statuses.add("pass" if not moved and unequal is False else status)
        figures[column.name] = {"reliance": moved, "groups": groups}
    worst: Status = "fail" if "fail" in statuses else "warn" if "warn" in statuses else "pass"
    cure = (
        "Have someone who knows the law that applies review this before the model is used. "
        "Dropping a column does not help if others stand in for it."
    )
    texts.append("Nothing to do." if worst == "pass" else cure)
    return Check(worst, " ".join(filter(None, texts)), figures)


def _outcomes(model: BoundModel, values: Floats, truth: Floats | None) -> _Outcomes:
    if model.adapter.classes:
        said: Floats = np.asarray(decided_classes(model, values) == model.position, np.float64)
        return _Outcomes(said, truth, True, f"the rate of the decision {model.label!r}")
    natural = "prediction" in model.adapter.available_units
    said = (model.in_units("prediction") if natural else model).predict(values)
    if np.isin(said, (0, 1)).all():
        return _Outcomes(said, truth, True, "the rate of the answer 1")
    return _Outcomes(said, truth, False, "the mean prediction")


def _use(model: BoundModel, values: Floats, name: str, seed: int) -> tuple[float, str]:
    """The mean change in the prediction when only this column changes, and that in words."""
    if name not in model.schema.names:
        return 0.0, f"The model is not given {name!r}."
    if len(model.adapter.classes) > 2 and "probability" in model.adapter.available_units:
        model = model.in_units("probability")  # one class's raw score hides a use by the others
    at, generator = model.schema.position(name), np.random.default_rng([seed, 5])
    rows = values[generator.integers(len(values), size=min(_ROWS_SWAPPED, 20 * len(values)))]
    swapped = rows.copy()
    swapped[:, at] = generator.choice(np.append(values[:, at], model.data[:, at]), len(rows))
    own = model.predict(rows)
    moved = float(np.abs(model.predict(swapped) - own).mean())
    if moved <= 1e-9 * np.abs(own).max():
        return 0.0, f"Changing {name!r} alone never moved a prediction."
    text = f"The model uses {name!r}: giving a row another's value moves its prediction"
    text += f" by {show_number(moved, 2)} on average"
    if model.units != "prediction":
        text += f" (in {model.units.replace('_', '-')} units)"
    if model.adapter.classes:
        changed = (decided_classes(model, swapped) != decided_classes(model, rows)).mean()
        text += f", and changes {changed:.1%} of decisions"
    return moved, text + "."


def _bands(column: Column, cells: Floats) -> tuple[Ints, list[str]]:
    """Each row's group, and the groups' names. Missing cells make the last group."""
    gaps = np.isnan(cells)
    distinct = np.unique(cells[~gaps])
    if column.is_categorical or len(distinct) <= _MOST_VALUES:
        cuts, names = distinct, [column.show(cell) for cell in distinct]
    else:
        quartiles = np.quantile(cells[~gaps], [0.25, 0.5, 0.75, 1], method="lower")
        cuts = np.unique(np.append(quartiles, distinct[-2] if quartiles[0] == distinct[-1] else []))
        lows = [distinct[0], *distinct[np.searchsorted(distinct, cuts[:-1], "right")]]
        ends = (dict.fromkeys(map(column.show, pair)) for pair in zip(lows, cuts, strict=True))
        names = [" to ".join(pair) for pair in ends]
    return np.where(gaps, len(cuts), np.searchsorted(cuts, cells)), [*names, "missing"]


def _groups(column: Column, cells: Floats, outcomes: _Outcomes) -> dict[str, dict[str, Any]]:
    group, names = _bands(column, cells)
    counts = np.bincount(group)
    parts = {"model": outcomes.said}
    if outcomes.actual is not None:
        parts |= {"actual": outcomes.actual, "error": np.abs(outcomes.said - outcomes.actual)}
    sums = {key: np.bincount(group, part) for key, part in parts.items()}
    return {
        names[at]: {"rows": int(counts[at])} | {k: float(sums[k][at] / counts[at]) for k in sums}
        for at in np.flatnonzero(counts)
    }


def _comparison(groups: dict[str, dict[str, Any]], outcomes: _Outcomes) -> tuple[bool | None, str]:
    """Whether two groups differ by much, and by more than chance; None if none can be compared."""
    names = [name for name, group in groups.items() if group["rows"] >= _FEWEST_IN_GROUP]
    if len(names) < 2:
        return None, f"Its groups were not compared: that takes two of {_FEWEST_IN_GROUP} rows."
    names = sorted(names, key=lambda name: -groups[name]["rows"])[:100]
    means, rows = (np.array([groups[name][key] for name in names]) for key in ("model", "rows"))
    gaps, spread = means[:, None] - means, float(outcomes.said.std()) or 1.0
    scores = gaps / (spread * np.sqrt(1 / rows[:, None] + 1 / rows))
    large = gaps > _LARGE_GAP * spread
    if outcomes.is_rate:
        # Which decision is the favourable one is not known, so both are held to the rule.
        large = (means < _FOUR_FIFTHS * means[:, None]) | (
            1 - means[:, None] < _FOUR_FIFTHS * (1 - means)
        )
    clear = large & (scores > -special.ndtri(0.05 / (len(names) * (len(names) - 1))))
    ranking = np.where(clear, gaps, 0) if clear.any() else gaps - np.eye(len(names))
    high, low = (names[at] for at in divmod(int(ranking.argmax()), len(names)))
    one, other = groups[high], groups[low]
    text = (
        f"On real rows {outcomes.words} is {outcomes.show(one['model'])} for {high!r} "
        f"({one['rows']:,} rows) and {outcomes.show(other['model'])} for {low!r} "
        f"({other['rows']:,} rows)"
    )
    if clear.any():
        rule = "outside the four-fifths rule" if outcomes.is_rate else "a large gap"
        text += f", which is {rule} and more than chance."
    else:
        text += f", a gap that {'chance could explain' if large.any() else 'is small'}."
    if outcomes.actual is not None:
        actual = " and ".join(outcomes.show(group["actual"]) for group in (one, other))
        errors = " and ".join(outcomes.show(group["error"]) for group in (one, other))
        kind = "is wrong for" if outcomes.is_rate else "is off on average by"
        text += f" The actual figures are {actual}, and the model {kind} {errors}."
    return bool(clear.any()), text


def _proxy(schema: Schema, values: Floats, column: Column, cells: Floats, reliance: Floats) -> str:
    used = np.argsort(-reliance, kind="stable")[:_COLUMNS_SEARCHED]
    others = [at for at in used if reliance[at] > 0 and schema.names[at] != column.name]
    if not others:
        return ""
    joined = Schema((column, *schema.select(others).columns), schema.container)
    strength = association_matrix(joined, np.column_stack([cells, values[:, others]]))[0, 1:]
    best = int(strength.argmax())
    if strength[best] < STRONG / 3:
        return ""
    name = schema.names[others[best]]
    return f"The model uses {name!r}, which may stand in for it (association {strength[best]:.2f})."
