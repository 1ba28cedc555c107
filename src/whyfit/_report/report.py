"""The public `report`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._audit.rows import read_rows
from whyfit._checks import counted, listing, refuse_options, seed
from whyfit._estimates import repeats_in
from whyfit._losses.observed import Observed, are_reference_rows
from whyfit._performance.pairing import at_one_cut_off
from whyfit._performance.segments import read_by
from whyfit._predictor.adapter import model_name
from whyfit._predictor.adapters.objectives import target_name
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.wrappers import unwrap
from whyfit._records.result import row_positions
from whyfit._report import naming, page
from whyfit._report.brief import CHOSEN, Brief, Subject, rare_levels
from whyfit._report.cases import rows_at
from whyfit._report.result import Report
from whyfit._table import Table, warn_if_reordered
from whyfit._table.further import column_of, with_columns
from whyfit._table.repeats import Repeats


def report(
    p: Predictor,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    cv_groups: Any = None,
    challenger: Predictor | None = None,
    by: Any = None,
    title: str | None = None,
    n_rows: int = 24,
    positions: Any = None,
    id: Any = None,
    show: Any = None,
    groups: Any = None,
    wording: Mapping[str, Any] | None = None,
    protected: Any = None,
    constraints: Any = None,
    random_state: int = 0,
) -> Report:
    """Run the standard set of explanations, and lay it out as one offline HTML page.

    The page has a plain summary, performance, weak spots, a linear model's table, importance,
    effects (an additive model's own curves), interactions, single rows with their reasons, the
    audit, and how each figure was made. It takes seconds for trees, linear and additive models,
    and for others several million model calls.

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
        A second predictor of the same target, to show beside the first, with the swap set. It is
        judged at the first one's threshold, and the page says so if its own is another. If it
        takes other columns of `X`, it is compared but not explained.
    by
        A column of `X` or a value for each row, as in `performance`: the page gives each segment.
    n_rows, positions
        How many rows the picker offers, and the positions in `X` of any that it must offer. The
        rest are the most extreme, typical and wrong.
    id, show
        A column of `X`, or several, whose cells name the rows on the page; and the identifiers of
        more rows to explain, or without `id` their labels in the index. With ``n_rows=0`` the
        page holds only those.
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
    rows, spared = read_rows(p, X, y, sample_weight, cv_groups, protected, seed(random_state))
    model, table = rows.model, rows.table.select(range(len(rows.model.schema)))
    if not model.adapter.classes:
        model.position  # noqa: B018  (it refuses several outputs with no label)
    if y is None:
        refuse_options("without y", by=by)
    subjects: tuple[Subject, ...] = (Subject("model", p),)
    whole = rows.table
    if challenger is not None:
        subjects, whole = _with_challenger(p, challenger, X, rows)
    name = getattr(y, "name", None)
    ids = naming.identifiers([_cells(X, whole, column) for column in _listed(id)])
    chosen = [] if positions is None else _checked_positions(positions, len(table))
    count = naming.checked_count("n_rows", n_rows) - naming.checked_count("positions", len(chosen))
    chosen = [*dict.fromkeys([*naming.find(whole, ids, _listed(show), "show").tolist(), *chosen])]
    if y is not None and are_reference_rows(table.values, model.data):
        model.notes.add(
            "These rows are also the reference rows. If the model was trained on them, it "
            "will do worse on new ones than here."
        )
    rare = rare_levels(subjects, whole, repeats_in(X, table))
    if cv_groups is not None:
        rare.count(whole, Repeats(rows.labels, None))
    warn_if_reordered(table.index, model.notes, by=by)
    if (column := None if by is None else read_by(X, whole, by)) is not None:
        rare.count(column, Repeats(rows.labels, None))
    brief = Brief(
        subjects,
        whole,
        rows.y,
        str(name) if name else target_name(p.model),
        rows.labels,
        rare,
        groups,
        wording,
        spared,
        constraints,
        max(count, 0),
        ids=ids,
        seed=rows.seed,
        weights=rows.weights,
        unit="customer" if cv_groups is None else "group",
        time=_later_in(model, table),
        only_first=set(subjects[-1].p.features) != set(p.features),
        by=column,
        notes=model.notes,
    )
    asked = rows_at(brief, np.array(chosen, np.intp), [CHOSEN] * len(chosen))
    return page.build(replace(brief, asked=asked), _introduction(brief), title)


def _introduction(brief: Brief) -> str:
    p, kinds = brief.subjects[0].p, [model_name(unwrap(s.p.model).final) for s in brief.subjects]
    text = (
        f"The model ({kinds[0]}) takes {counted(len(p.features), 'column')}. "
        f"It is explained on {counted(len(brief.rows.table), 'row')}, against "
        f"{counted(len(brief.subjects[0].model.data), 'reference row')}."
    )
    if brief.time is not None:
        text += f" By {brief.friendly(brief.time)}, they come after all the reference rows."
    elif brief.y is not None:
        text += " It was not stated how these rows were held out."
    if len(kinds) > 1:
        text += f" The challenger is a {kinds[1]}."
        text += " It takes other columns, so it is only compared." * brief.only_first
    return text


def _listed(given: Any) -> list[Any]:
    if np.iterable(given) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def _cells(X: Any, table: Table, name: Any) -> Any:
    """From the frame itself if there is one, since a long number does not survive as a float."""
    own = column_of(X, table, name, "id")
    if name in list(getattr(X, "column_names", getattr(X, "columns", ()))):
        cells = X[name]
        return cells.to_pylist() if hasattr(cells, "to_pylist") else cells
    return map(own.schema.columns[0].value, own.values[:, 0])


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


def _with_challenger(
    p: Predictor, challenger: Predictor, X: Any, rows: Observed
) -> tuple[tuple[Subject, ...], Table]:
    """The two at one cut-off, and the table with any columns that only the challenger takes."""
    pair, table = at_one_cut_off(p, challenger, rows.model.notes), rows.table
    bind(challenger).require_one_model()
    if set(challenger.features) != set(p.features):
        if not (table.schema.named and bind(challenger).schema.named):
            odd = set(challenger.features) ^ set(p.features)
            raise ValueError(
                "Without names, the challenger must take the same columns; only one takes "
                f"{listing(odd)}. Give both predictors frames."
            )
        table = with_columns(table, bind(challenger).read(X)[1])
    return (Subject("model", pair[0]), Subject("challenger", pair[1])), table
