"""Reliance on protected columns, and how the decisions on real rows fall across their groups."""

import re
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Array, Floats, Ints, differs
from whyfit._audit.data_checks import skipped
from whyfit._audit.result import Check, Status
from whyfit._audit.rows import RealRows
from whyfit._checks import listing
from whyfit._estimates import one_each
from whyfit._masking.association import association_matrix
from whyfit._masking.players import STRONG
from whyfit._predictor.bound import BoundModel, quantity_of
from whyfit._predictor.decisions import decided_classes
from whyfit._table import Column, Schema, Table, show_number
from whyfit._table.dummies import dummy_sets
from whyfit._table.privacy import FEWEST_ROWS

_FEWEST_IN_GROUP = 10
_MOST_VALUES = 6  # a number with more is cut into quarters
_ROWS_SWAPPED = 2000
_FOUR_FIFTHS = 0.8
_LARGE_GAP = 0.5  # between groups' mean predictions, in standard deviations
_COLUMNS_SEARCHED = 100
_ROWS_MATCHED, _FEWEST_MATCHES = 5000, 15
_WORST_FIRST: tuple[Status, ...] = ("fail", "warn", "skip", "pass")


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
    rows: RealRows,
    reliance: Floats,
    seed: int,
) -> Check:
    """Warn if a protected column moves predictions or its groups fare unequally; fail if both."""
    if not rows.protected:
        return skipped(
            "no column was named as protected. If the data hold any, such as sex or age, list "
            "them as protected = [...] in the --columns file, or in Python pass protected=[...]."
        )
    outcomes = _outcomes(model, values, truth)
    statuses, texts, figures = set(), [], {}
    for at in rows.table.schema.positions(rows.protected):
        column, cells = rows.table.schema.columns[at], rows.table.values[:, at]
        carriers = carriers_of(column.name, cells, Table(values, model.schema), rows.customers)
        moved, use = _use(model, values, column.name, carriers, seed)
        groups, sizes = _groups(column, cells, rows.customers, outcomes)
        unequal, rates = _comparison(groups, sizes, outcomes)
        texts += [use, rates]
        if unequal and not moved:
            texts.append(_proxy(model.schema, values, column, cells, reliance))
        if moved or unequal:
            statuses.add("fail" if moved and unequal else "warn")
        else:
            statuses.add("skip" if unequal is None else "pass")
        figures[column.name] = {"reliance": moved, "groups": groups}
    worst = next(status for status in _WORST_FIRST if status in statuses)
    cure = (
        "Have someone who knows the law that applies review this before the model is used. "
        "Dropping a column does not help if others stand in for it."
    )
    texts.append({"pass": "Nothing to do.", "skip": "Pass more rows."}.get(worst, cure))
    return Check(worst, " ".join(filter(None, texts)), figures)


def carriers_of(name: str, cells: Floats, table: Table, customers: Ints) -> list[int]:
    """The table's columns that are the protected one or are made from it, such as its dummies."""
    rows = one_each(customers)[:_ROWS_MATCHED]
    rows = rows[np.argsort(cells[rows], kind="stable")]
    alike = cells[rows[1:]] == cells[rows[:-1]]
    one, other = table.values[rows[1:][alike]], table.values[rows[:-1][alike]]
    # Customers who agree in the protected column always agree in a column that is made from it.
    made = np.zeros(len(table.schema), bool)
    if len(one) >= _FEWEST_MATCHES:
        made[:] = ~differs(one, other).any(axis=0) & differs(one, one[0]).any(axis=0)
    dummy = re.compile(re.escape(name) + r"[\W_].+", re.IGNORECASE)

    def is_named_dummy(at: int) -> bool:
        own = table.values[:, at]
        return bool(dummy.fullmatch(table.schema.names[at]) and np.isin(own, (0, 1)).all())

    names = enumerate(table.schema.names)
    found = {at for at, own in names if own == name or made[at] or is_named_dummy(at)}
    # A dummy that stays 0 would still let a row move between the other levels of its category.
    sets = [members.tolist() for members in dummy_sets(table.schema, table.values)] if found else []
    return sorted(found.union(*(members for members in sets if not found.isdisjoint(members))))


def _outcomes(model: BoundModel, values: Floats, truth: Floats | None) -> _Outcomes:
    if model.adapter.classes:
        said: Floats = np.asarray(decided_classes(model, values) == model.position, np.float64)
        return _Outcomes(said, truth, True, f"the rate of the decision {model.label!r}")
    natural = "prediction" in model.adapter.available_units
    said = (model.in_units("prediction") if natural else model).predict(values)
    if np.isin(said, (0, 1)).all():
        return _Outcomes(said, truth, True, "the rate of the answer 1")
    return _Outcomes(said, truth, False, "the mean prediction")


def _use(
    model: BoundModel, values: Floats, name: str, carriers: list[int], seed: int
) -> tuple[float, str]:
    """The mean change in the prediction when only this column changes, and that in words."""
    if not carriers:
        return 0.0, f"The model is not given {name!r}."
    donors = np.vstack([values[:, carriers], model.data[:, carriers]])
    if not differs(donors, donors[0]).any():
        return 0.0, f"Every row has the same {name!r}, so its use could not be tried."
    if len(model.adapter.classes) > 2 and "probability" in model.adapter.available_units:
        model = model.in_units("probability")  # one class's raw score hides a use by the others
    generator = np.random.default_rng([seed, 5])
    rows = values[generator.integers(len(values), size=min(_ROWS_SWAPPED, 20 * len(values)))]
    swapped = rows.copy()
    swapped[:, carriers] = generator.choice(donors, len(rows))
    own = model.predict(rows)
    moved = float(np.abs(model.predict(swapped) - own).mean())
    if moved <= 1e-9 * np.abs(own).max():
        return 0.0, f"Changing {name!r} alone never moved a prediction."
    others = [model.schema.names[at] for at in carriers if model.schema.names[at] != name]
    through = f" (counting {listing(others, 4)}, made from it)" if others else ""
    text = f"The model uses {name!r}{through}: giving a row another's value moves its prediction"
    text += f" by {show_number(moved, 2)} on average"
    if model.units != "prediction":
        text += f" ({quantity_of(model)})"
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


def _groups(
    column: Column, cells: Floats, customers: Ints, outcomes: _Outcomes
) -> tuple[dict[str, dict[str, Any]], dict[str, float]]:
    """Each group's figures, and how many independent rows it is worth.

    A group of a few customers is left out: its name and its figures would point at them.
    """
    group, names = _bands(column, cells)
    counts, width = np.bincount(group), customers.max() + 1
    pairs, own_rows = np.unique(group * width + customers, return_counts=True)
    people, squares = np.bincount(pairs // width), np.bincount(pairs // width, own_rows**2)
    parts = {"model": outcomes.said}
    if outcomes.actual is not None:
        parts |= {"actual": outcomes.actual, "error": np.abs(outcomes.said - outcomes.actual)}
    sums = {key: np.bincount(group, part) for key, part in parts.items()}
    shown = np.flatnonzero(people >= FEWEST_ROWS)
    figures = {
        names[at]: {"rows": int(counts[at])} | {k: float(sums[k][at] / counts[at]) for k in sums}
        for at in shown
    }
    # Kish's effective size, which takes a customer's rows to say the same thing.
    compared = shown[people[shown] >= _FEWEST_IN_GROUP]
    return figures, {names[at]: float(counts[at] ** 2 / squares[at]) for at in compared}


def _comparison(
    groups: dict[str, dict[str, Any]], sizes: dict[str, float], outcomes: _Outcomes
) -> tuple[bool | None, str]:
    """Whether two groups differ by much, and by more than chance; None if none can be compared."""
    if len(sizes) < 2:
        needed = f"two with {_FEWEST_IN_GROUP} independent rows each"
        return None, f"Its groups were not compared: that takes {needed}."
    names = sorted(sizes, key=lambda name: -sizes[name])[:100]
    means, rows = np.array([(groups[name]["model"], sizes[name]) for name in names]).T
    gaps, spread = means[:, None] - means, float(outcomes.said.std()) or 1.0
    scores = gaps / (spread * np.sqrt(1 / rows[:, None] + 1 / rows))
    large = gaps > _LARGE_GAP * spread
    if outcomes.is_rate:
        # Which decision is the favourable one is not known, so both are held to the rule.
        large = (means < _FOUR_FIFTHS * means[:, None]) | (
            1 - means[:, None] < _FOUR_FIFTHS * (1 - means)
        )
    # A z-test of each ordered pair, with Bonferroni's correction.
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
