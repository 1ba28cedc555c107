"""Reliance on protected columns, and how the decisions on real rows fall across their groups."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints, differs
from whyfit._audit.data_checks import skipped
from whyfit._audit.gaps import chances_of_gaps
from whyfit._audit.result import Check, Status
from whyfit._audit.synthetic import drawn_by_weight
from whyfit._checks import listing
from whyfit._counterfactuals.constraints import Constraints
from whyfit._estimates import clusters_of, one_each, std_of
from whyfit._losses.observed import Observed
from whyfit._masking.association import association_matrix
from whyfit._masking.background import reference_clusters
from whyfit._masking.players import STRONG
from whyfit._performance.intervals import Part
from whyfit._performance.outcomes import Outcomes, decisions_of, predicts_y, rates_of
from whyfit._performance.segments import OTHER, Segments, segments_of
from whyfit._predictor.bound import BoundModel, quantity_of
from whyfit._predictor.decisions import decided_classes, decided_for, decides
from whyfit._records.result import show_factor
from whyfit._table import Column, Schema, Table, show_number
from whyfit._table.dummies import dummy_sets
from whyfit._table.privacy import FEWEST_ROWS

_FEWEST_IN_GROUP = 10
_ROWS_SWAPPED = 2000
_FOUR_FIFTHS = 0.8
_LARGE_GAP = 0.5  # between groups' mean predictions, in standard deviations
_COLUMNS_SEARCHED = 100
_ROWS_MATCHED, _FEWEST_MATCHES = 5000, 15
_WORST_FIRST: tuple[Status, ...] = ("fail", "warn", "skip", "pass")


class _Compared(NamedTuple):
    outcomes: Outcomes  # the decisions for the label; or else the predictions
    is_rate: bool
    words: str

    def show(self, value: float) -> str:
        return f"{value:.1%}" if self.is_rate else show_number(value)


def require_truth(model: BoundModel, y: Array | None) -> None:
    """Refuse a `y` that is not on the scale of the model's answers, before the long work."""
    classes = model.adapter.classes
    if y is None or not predicts_y(model):
        return
    if set(y.tolist()) <= set(classes) if classes else y.dtype.kind in "biuf":
        return
    wanted = f"the model's classes, {listing(classes)}" if classes else "numbers"
    raise ValueError(f"y must hold {wanted}; got {listing(dict.fromkeys(y.tolist()), 5)}.")


def protected_check(
    model: BoundModel, values: Floats, rows: Observed, protected: Sequence[str], reliance: Floats
) -> Check:
    """Warn if a protected column moves predictions or its groups fare unequally; fail if both."""
    if not protected:
        return skipped(
            "no column was named as protected. If the data hold any, such as sex or age, list "
            "them as protected = [...] in the --columns file, or in Python pass protected=[...]."
        )
    compared = _compared(model, values, rows.y)
    whole = Part(slice(None), rows.all_weights, rows.clusters)
    statuses, texts, figures = set(), [], {}
    for at in rows.table.schema.positions(protected):
        column, cells = rows.table.schema.columns[at], rows.table.values[:, at]
        carriers = carriers_of(column.name, cells, Table(values, model.schema), rows.labels)
        moved, use = _use(model, values, rows.uneven, column.name, carriers, rows.seed)
        segments = segments_of(rows.table.select([at]), whole.weights, rows.clusters)
        groups, large = _groups(segments, whole, compared.outcomes)
        unequal, rates = _comparison(groups, large, segments.of_row, rows, compared)
        texts += [use, rates]
        if unequal and not moved:
            texts.append(_proxy(model.schema, values, rows.uneven, column, cells, reliance))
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


def sparing_protected(
    constraints: Any,
    protected: Sequence[str] | None,
    model: BoundModel,
    table: Table | None = None,
    customers: Ints | None = None,
) -> Constraints:
    """The constraints, with the protected columns fixed, and those that are made from them.

    These are found in the reference rows, and in `table`, which may hold more than the model takes.
    """
    given = Constraints() if constraints is None else constraints
    if not isinstance(given, Constraints):
        raise TypeError(f"constraints must be a whyfit.Constraints; got {given!r}.")
    reference, held = Table(model.data, model.schema), set()
    sources = [(reference, reference, reference_clusters(model))] if protected else []
    if protected and table is not None:
        own = clusters_of(table) if customers is None else customers
        sources.append((table, model.read(table)[1], own))
    for name, (whole, taken, clusters) in product(protected or (), sources):
        if name in whole.schema.names:
            cells = whole.values[:, whole.schema.position(name)]
            held.update(carriers_of(name, cells, taken, clusters))

    def free(option: str) -> dict[Any, Any]:
        """Bounds on a protected column would move a row that starts outside them."""
        limits = getattr(given, option).items()
        return {
            name: own for name, own in limits if model.schema.position(name, option) not in held
        }

    fixed = [*given.fixed, *(model.schema.columns[at].key for at in sorted(held))]
    return replace(given, fixed=fixed, bounds=free("bounds"), relative=free("relative"))


def _cut_off(model: BoundModel) -> str:
    return "" if (rule := model.threshold()) is None else f" ({rule})"


def _compared(model: BoundModel, values: Floats, y: Array | None) -> _Compared:
    if decides(model):
        rule, words = model.threshold(), f"the decision {model.label!r}{_cut_off(model)}"
        if rule is not None and rule.units == "prediction":
            words = f"a {rule}"
        return _Compared(decisions_of(model, values, y), True, f"the rate of {words}")
    natural = "prediction" in model.adapter.available_units
    said = (model.in_units("prediction") if natural else model).predict(values)
    rates = rates_of(model, values, said, y)
    if np.isin(said, (0, 1)).all():
        return _Compared(rates, True, "the rate of the answer 1")
    unit = "" if model.exposure is None else f" per unit of {model.schema.names[model.exposure]!r}"
    return _Compared(rates, False, f"the mean prediction{unit}")


def _use(
    model: BoundModel,
    values: Floats,
    weights: Floats | None,
    name: str,
    carriers: list[int],
    seed: int,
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
    rows = drawn_by_weight(values, weights, min(_ROWS_SWAPPED, 20 * len(values)), generator)
    # The two tables' weights may be on different scales.
    sides = (weights, len(values)), (model.weights, len(model.data))
    chances = np.concatenate([np.ones(n) if w is None else w / w.mean() for w, n in sides])
    swapped = rows.copy()
    swapped[:, carriers] = drawn_by_weight(donors, chances, len(rows), generator)
    own = model.predict(rows)
    moved = float(np.abs(model.predict(swapped) - own).mean())
    if moved <= 1e-9 * np.abs(own).max():
        return 0.0, f"Changing {name!r} alone never moved a prediction."
    others = [model.schema.names[at] for at in carriers if model.schema.names[at] != name]
    through = f" (counting {listing(others, 4)}, made from it)" if others else ""
    text = f"The model uses {name!r}{through}: giving a row another's value moves its prediction"
    if model.link_name == "log":
        text += f" by a factor of {show_factor(moved)} on average"
    else:
        text += f" by {show_number(moved, 2)} on average"
        text += f" ({quantity_of(model)})" * (model.units != "prediction")
    if decides(model):
        decided = decided_classes if model.adapter.classes else decided_for
        changed = (decided(model, swapped) != decided(model, rows)).mean()
        text += f", and changes {changed:.1%} of decisions{_cut_off(model)}"
    return moved, text + "."


def _groups(
    segments: Segments, whole: Part, outcomes: Outcomes
) -> tuple[dict[str, dict[str, Any]], dict[str, int]]:
    """Each group's figures, and the numbers of those that are large enough to compare.

    A group of a few customers is left out, whatever its weight: its name and its figures would
    point at them.
    """
    figures, large = {}, {}
    for at, (name, part) in enumerate(zip(segments.names, segments.parts(whole), strict=True)):
        if name != OTHER and part.people >= FEWEST_ROWS:
            means = zip(("model", "actual", "error"), outcomes.means(part), strict=False)
            figures[name] = {"rows": len(part.weights), **dict(means)}
            if part.people >= _FEWEST_IN_GROUP:
                large[name] = at
    return figures, large


def _comparison(
    groups: dict[str, dict[str, Any]],
    compared: dict[str, int],
    group: Ints,
    rows: Observed,
    shown: _Compared,
) -> tuple[bool | None, str]:
    """Whether two groups differ by much, and by more than chance; None if none can be compared."""
    if len(compared) < 2:
        needed = f"two with {_FEWEST_IN_GROUP} independent rows each"
        return None, f"Its groups were not compared: that takes {needed}."
    names = list(compared)
    means = np.array([groups[name]["model"] for name in names])
    outcomes = shown.outcomes
    said = 1.0 * outcomes.said
    weights = outcomes.weighted(Part(slice(None), rows.all_weights, None)).weights
    gaps, spread = means[:, None] - means, std_of(said, weights=weights) or 1.0
    large = gaps > _LARGE_GAP * spread
    if shown.is_rate:
        # Which decision is the favourable one is not known, so both are held to the rule.
        large = (means < _FOUR_FIFTHS * means[:, None]) | (
            1 - means[:, None] < _FOUR_FIFTHS * (1 - means)
        )
    chances = chances_of_gaps(said / spread, weights, group, rows.labels, list(compared.values()))
    clear = large & (chances < 0.05 / (len(names) * (len(names) - 1)))  # Bonferroni's correction
    ranking = np.where(clear, gaps, 0) if clear.any() else gaps - np.eye(len(names))
    high, low = (names[at] for at in divmod(int(ranking.argmax()), len(names)))
    one, other = groups[high], groups[low]
    text = (
        f"On real rows {shown.words} is {shown.show(one['model'])} for {high!r} "
        f"({one['rows']:,} rows) and {shown.show(other['model'])} for {low!r} "
        f"({other['rows']:,} rows)"
    )
    if clear.any():
        rule = "outside the four-fifths rule" if shown.is_rate else "a large gap"
        text += f", which is {rule} and more than chance."
    else:
        text += f", a gap that {'chance could explain' if large.any() else 'is small'}."
    if outcomes.actual is not None:
        actual = " and ".join(shown.show(group["actual"]) for group in (one, other))
        errors = " and ".join(shown.show(group["error"]) for group in (one, other))
        kind = "is wrong for" if shown.is_rate else "is off on average by"
        text += f" The actual figures are {actual}, and the model {kind} {errors}."
    return bool(clear.any()), text


def _proxy(
    schema: Schema,
    values: Floats,
    weights: Floats | None,
    column: Column,
    cells: Floats,
    reliance: Floats,
) -> str:
    used = np.argsort(-reliance, kind="stable")[:_COLUMNS_SEARCHED]
    others = [at for at in used if reliance[at] > 0 and schema.names[at] != column.name]
    if not others:
        return ""
    joined = Schema((column, *schema.select(others).columns), schema.container)
    table = np.column_stack([cells, values[:, others]])
    strength = association_matrix(joined, table, weights)[0, 1:]
    best = int(strength.argmax())
    if strength[best] < STRONG / 3:
        return ""
    name = schema.names[others[best]]
    return f"The model uses {name!r}, which may stand in for it (association {strength[best]:.2f})."
