"""What a reason may compare a row's cells with."""

from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import Notes
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._table import Column, Schema, conform, typical_row
from whyfit._table.privacy import common_levels

# A level that leads with less is no norm, and may be one customer's text on each of their rows.
_LEAST_SHARE = 0.05


def comparisons(model: BoundModel, rows: Floats | None) -> dict[str, Any]:
    """An `Attribution`'s fields that describe its background `rows`; None if it has none."""
    special = special_codes(model)
    if rows is None:
        return {"_special": special}
    is_data = rows is model.data
    typical, average = _data_centres(model) if is_data else _centres(model.schema, rows, special)
    return {"_typical": typical, "_average": average, "_special": special}


def special_codes(model: BoundModel) -> tuple[tuple[int, float], ...]:
    """Each column's position with each number that the model takes for a code in it."""
    found: list[tuple[int, float]] = []
    if hasattr(model.adapter.model, "_linear_form"):  # one of fit_linear's
        for name, codes in getattr(model.adapter.model, "special_", {}).items():
            at = model.schema.position(name)
            if model.schema.columns[at].is_categorical:  # dates that come as text
                continue
            cells = conform({name: list(codes)}, model.schema.select([at]), Notes()).values
            found += [(at, cell) for cell in cells[:, 0].tolist()]
    return tuple(found)


@per_predictor
def _data_centres(model: BoundModel) -> tuple[Floats, Floats]:
    return _centres(model.schema, model.data, special_codes(model))


def _centres(
    schema: Schema, rows: Floats, special: tuple[tuple[int, float], ...]
) -> tuple[Floats, Floats]:
    """Each column's median or commonest level, and its mean; NaN where none may be quoted."""
    if special:
        rows = rows.copy()
        for at, code in special:
            rows[rows[:, at] == code, at] = np.nan
    typical, finite = typical_row(schema, rows), np.isfinite(rows)
    with np.errstate(invalid="ignore", over="ignore"):
        average = rows.sum(axis=0, where=finite) / finite.sum(axis=0)
    for at, column in enumerate(schema.columns):
        if column.is_categorical and not np.isnan(typical[at]):
            average[at] = np.nan
            if not _is_norm(column, rows[finite[:, at], at], int(typical[at])):
                typical[at] = np.nan
    return typical, average


def _is_norm(column: Column, cells: Floats, level: int) -> bool:
    """Whether the commonest level may be quoted. In a tiny table, a majority singles out no one."""
    counts = np.bincount(cells.astype(np.intp))
    count = int(counts[level])
    if (counts == count).sum() > 1:  # a tie, as in a table with a row for each combination
        return False
    if count > max(2, len(cells) / 2):
        return True
    return count >= _LEAST_SHARE * len(cells) and bool(common_levels(column, cells)[level])
