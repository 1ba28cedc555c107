"""The public `report`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from whyfit._audit.rows import read_rows
from whyfit._checks import Notes, counted, listing, seed
from whyfit._estimates import repeats_in
from whyfit._importance.permutation import are_reference_rows
from whyfit._predictor.adapter import model_name
from whyfit._predictor.adapters.objectives import target_name
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.wrappers import unwrap
from whyfit._records.result import row_positions
from whyfit._report import page
from whyfit._report.brief import Brief, Subject, rare_levels
from whyfit._report.cases import checked_count
from whyfit._report.result import Report
from whyfit._table import Table
from whyfit._table.repeats import Repeats


def report(
    p: Predictor,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    cv_groups: Any = None,
    challenger: Predictor | None = None,
    title: str | None = None,
    n_rows: int = 24,
    positions: Any = None,
    groups: Any = None,
    wording: Mapping[str, Any] | None = None,
    protected: Any = None,
    constraints: Any = None,
    random_state: int = 0,
) -> Report:
    """Run the standard set of explanations, and lay it out as one offline HTML page.

    The page has a plain summary, performance, a linear model's table, importance, effects (an
    additive model's own curves), interactions, single rows with their reasons, the audit, and how
    each figure was made. It takes seconds for trees, linear and additive models, and for others
    several million model calls.

    Performance misleads if the model was trained on `X`, so pass held-out rows. The page holds
    the cells of the rows that it explains. It shows no other record, and names no level that is
    rare enough to point at a person.

    Parameters
    ----------
    y
        The true outcomes. Without them the page says nothing of performance.
        With an exposure they are the totals, not the rates.
    sample_weight
        Each row's weight in every figure. The predictor's own weights apply only to its data.
    cv_groups
        A label for each row, such as its customer. Rows with one label count as one in the margins
        of error. By default, an identifier that repeats in `X`, or copies of rows, give the labels.
    challenger
        A second predictor of the same target from the same columns, to show beside the first. It
        is judged at the first one's threshold, and the page says so if its own is another.
    n_rows, positions
        How many rows the picker offers, and the positions in `X` of any that it must offer. The
        rest are the most extreme, typical and wrong.
    groups, wording, protected, constraints
        As in `shapley`, `reasons`, `audit` and `counterfactuals`. No change that the page offers
        touches a protected column, or a column that is made from one.

    Examples
    --------
    >>> import numpy as np, whyfit as wf
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> p = wf.Predictor(lambda t: 3 * t[:, 1], X[:150])
    >>> wf.report(p, X[150:], n_rows=1).summary[1]
    'The model relies most on x1.'
    """
    model, table = bind(p).read(X)
    if not model.adapter.classes:
        model.position  # noqa: B018  (it refuses several outputs with no label)
    subjects = (Subject("model", p),) if challenger is None else _pair(p, challenger, model.notes)
    name = getattr(y, "name", None)
    chosen = [] if positions is None else _checked_positions(positions, len(table))
    if y is not None and are_reference_rows(table.values, model.data):
        model.notes.add(
            "These are the predictor's own reference rows. If the model was trained on them, it "
            "will do worse on new ones than here."
        )
    count = max(checked_count("n_rows", n_rows), checked_count("positions", len(chosen) or 1))
    rows = read_rows(model, X, table, y, sample_weight, cv_groups, protected)
    rare = rare_levels(subjects, rows.table, repeats_in(X, table))
    if cv_groups is not None:
        rare.count(rows.table, Repeats(rows.customers, None))
    brief = Brief(
        subjects,
        rows.table,
        rows.y,
        str(name) if name else target_name(p.model),
        rows.customers,
        rare,
        groups,
        wording,
        rows.protected,
        constraints,
        count,
        chosen,
        seed(random_state),
        weights=rows.weights,
        unit="customer" if cv_groups is None else "group",
        time=_later_in(model, table),
        notes=model.notes,
    )
    introduction = (
        f"The model ({model_name(unwrap(p.model).final)}) takes "
        f"{counted(len(p.features), 'column')}. "
        f"It is explained on {counted(len(brief.rows), 'row')}, against "
        f"{counted(len(model.data), 'reference row')}."
    )
    if brief.time is not None:
        introduction += f" By {brief.friendly(brief.time)}, they come after all the reference rows."
    elif y is not None:
        introduction += " It was not stated how these rows were held out."
    if challenger is not None:
        introduction += f" The challenger is a {model_name(unwrap(challenger.model).final)}."
    return page.build(brief, introduction, title)


def _later_in(model: BoundModel, table: Table) -> str | None:
    """A column of dates that shows the rows to have been held out by time."""
    for column, own, reference in zip(
        table.schema.columns, table.values.T, model.data.T, strict=True
    ):
        if column.kind == "date" and np.fmin.reduce(own) > np.fmax.reduce(reference):
            return column.name
    return None


def _checked_positions(positions: Any, count: int) -> list[int]:
    try:
        return list(dict.fromkeys(row_positions(positions, count).tolist()))
    except (IndexError, TypeError):
        raise ValueError(
            f"positions must pick rows of X by position, from 0 to {count - 1:,}; "
            f"got {positions!r:.80}."
        ) from None


def _pair(p: Predictor, challenger: Predictor, notes: Notes) -> tuple[Subject, ...]:
    bind(challenger)
    if set(challenger.features) != set(p.features):
        odd = set(challenger.features) ^ set(p.features)
        raise ValueError(
            f"The challenger must take the same columns; only one takes {listing(odd)}."
        )
    if (challenger.labels, challenger.label) != (p.labels, p.label):
        raise ValueError(
            f"The challenger must have the same labels and label; it has {challenger.label!r} of "
            f"{challenger.labels}, and the model {p.label!r} of {p.labels}."
        )
    pair = Subject("model", p), Subject("challenger", challenger)
    if pair[0].model.threshold() is None:
        return _at_cut_off(pair[0], pair[1], notes), pair[1]
    return pair[0], _at_cut_off(pair[1], pair[0], notes)


def _at_cut_off(subject: Subject, other: Subject, notes: Notes) -> Subject:
    """The subject at the other's threshold, since unlike decisions cannot be compared."""
    own, rule = subject.model.threshold(), other.model.threshold()
    if rule is None or own == rule or (own is not None and own.is_even and rule.is_even):
        return subject
    value = other.model.in_units(other.model.units, rule.label).threshold_in("probability")
    value = rule.value if rule.units == "prediction" else value
    if value is None or (subject.classes and subject.model.adapter.probability is None):
        notes.warn(
            "One of the two models gives no probabilities, so they cannot be put at one cut-off. "
            "Each decides by its own rule, and their decisions are not like for like."
        )
        return subject
    value = float(np.nextafter(value, 0)) if rule.inclusive else value
    p = subject.p.replace(label=rule.label, threshold=value).replace(label=subject.p.label)
    text = f"Both models are judged at the {other.name}'s cut-off ({rule})"
    if own is None or own.is_even or str(own) == str(rule):
        notes.add(f"{text}.")
    else:
        notes.warn(f"{text}, and not at the {subject.name}'s own ({own}).")
    return Subject(subject.name, p)
