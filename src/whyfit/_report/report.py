"""The public `report`."""

from collections.abc import Mapping
from typing import Any

from whyfit._audit.rows import with_protected
from whyfit._checks import counted, listing, seed
from whyfit._estimates import labels_of, repeats_in
from whyfit._importance.permutation import are_reference_rows
from whyfit._predictor.adapter import model_name
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.wrappers import unwrap
from whyfit._records.result import row_positions
from whyfit._report import page
from whyfit._report.brief import Brief, Subject, rare_levels
from whyfit._report.cases import checked_count
from whyfit._report.result import Report
from whyfit._table import read_vector, warn_if_reordered


def report(
    p: Predictor,
    X: Any,
    y: Any = None,
    *,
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

    The page has a plain summary, performance, a linear model's table, importance, effects,
    interactions, single rows with their reasons, the audit, and how each figure was made. It takes
    seconds for trees and linear models, and for others several million model calls.

    Performance misleads if the model was trained on `X`, so pass held-out rows. The page holds
    the cells of the rows that it explains. It shows no other record, and names no level that is
    rare enough to point at a person.

    Parameters
    ----------
    y
        The true outcomes. Without them the page says nothing of performance.
    challenger
        A second predictor of the same target from the same columns, to show beside the first.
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
    subjects = (Subject("model", p),) if challenger is None else _pair(p, challenger)
    name = getattr(y, "name", None)
    chosen = [] if positions is None else _checked_positions(positions, len(table))
    if y is not None and are_reference_rows(table.values, model.data):
        model.notes.add(
            "These are the predictor's own reference rows. If the model was trained on them, it "
            "will do worse on new ones than here."
        )
    count = max(checked_count("n_rows", n_rows), checked_count("positions", len(chosen) or 1))
    warn_if_reordered(table.index, model.notes, y=y)
    repeats = repeats_in(X, table)
    table, watched = with_protected(X, table, protected)
    brief = Brief(
        subjects,
        table,
        None if y is None else read_vector(y, len(table)),
        str(name) if name else None,
        labels_of(repeats, len(table)),
        rare_levels(subjects, table, repeats),
        groups,
        wording,
        watched,
        constraints,
        count,
        chosen,
        seed(random_state),
        notes=model.notes,
    )
    introduction = (
        f"The model ({model_name(unwrap(p.model).final)}) takes "
        f"{counted(len(p.features), 'column')}. "
        f"It is explained on {counted(len(table), 'row')}, against "
        f"{counted(len(model.data), 'reference row')}."
    )
    if challenger is not None:
        introduction += f" The challenger is a {model_name(unwrap(challenger.model).final)}."
    return page.build(brief, introduction, title)


def _checked_positions(positions: Any, count: int) -> list[int]:
    try:
        return list(dict.fromkeys(row_positions(positions, count).tolist()))
    except (IndexError, TypeError):
        raise ValueError(
            f"positions must pick rows of X by position, from 0 to {count - 1:,}; "
            f"got {positions!r:.80}."
        ) from None


def _pair(p: Predictor, challenger: Predictor) -> tuple[Subject, ...]:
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
    return Subject("model", p), Subject("challenger", challenger)
