"""What a reason may compare a row's cells with."""

from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import Notes
from whyfit._estimates import quantiles
from whyfit._masking.background import Background
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._predictor.wrappers import Chain, unwrap
from whyfit._table import Column, conform, read_table, typical_row
from whyfit._table.privacy import FEWEST_ROWS, common_levels

# A level that leads with less is no norm, and may be one customer's text on each of their rows.
_LEAST_SHARE = 0.05
_ROWS_TRIED = 1_000


def comparisons(model: BoundModel, background: Background | None) -> dict[str, Any]:
    """An `Attribution`'s fields that describe its background, if it has one."""
    special = special_codes(model)
    # The centre of a very small borderline would be the cells of a person whom nobody chose.
    if background is None or (background.borderline or FEWEST_ROWS) < FEWEST_ROWS:
        return {"_special": special}
    is_data = background.rows is model.data
    typical, average = _data_centres(model) if is_data else _centres(model, background)
    if (at := model.exposure) is not None and model.units == "raw":
        # Its factor is its ratio to the geometric mean. Beside a median that would look wrong.
        typical, average = typical.copy(), average.copy()
        typical[at] = average[at] = np.exp(background.mean(np.log(background.rows[:, at])))
    return {"_typical": typical, "_average": average, "_special": special}


@per_predictor
def special_codes(model: BoundModel) -> tuple[tuple[int, float], ...]:
    """Each column's position with each number that the model takes for a code in it."""
    found: list[tuple[int, float]] = []
    chain = unwrap(model.adapter.model)
    if hasattr(chain.final, "_reference"):  # one of our models of a raw table
        for name, codes in getattr(chain.final, "special_", {}).items():
            if chain.steps and not _passes_on(model, chain, name):
                continue
            at = model.schema.position(name)
            if model.schema.columns[at].is_categorical:  # dates that come as text
                continue
            cells = conform({name: list(codes)}, model.schema.select([at]), Notes()).values
            found += [(at, cell) for cell in cells[:, 0].tolist()]
    # The model knows a code such as -999.9 in single precision too.
    found += [(at, float(np.float32(code))) for at, code in found if code % 1]
    return tuple(dict.fromkeys(found))


def _passes_on(model: BoundModel, chain: Chain, name: str) -> bool:
    """Whether a Pipeline's steps hand this column to the estimator as it is."""
    rows = model.features_of(model.data[:_ROWS_TRIED])
    tables = rows, read_table(chain.transform(rows.decode()), shown=False)
    if not all(name in table.schema.names for table in tables):
        return False
    before, after = (table.values[:, table.schema.position(name)] for table in tables)
    return np.array_equal(before, after, equal_nan=True)


@per_predictor
def _data_centres(model: BoundModel) -> tuple[Floats, Floats]:
    return _centres(model, Background.of(model))


def _centres(model: BoundModel, background: Background) -> tuple[Floats, Floats]:
    """Each column's median or commonest level, and its mean; NaN where none may be quoted."""
    rows, weights = background.rows, background.weights
    if special := special_codes(model):
        rows = rows.copy()
        for at, code in special:
            rows[rows[:, at] == code, at] = np.nan
    typical, finite = typical_row(model.schema, rows), np.isfinite(rows)
    with np.errstate(invalid="ignore", over="ignore"):
        if weights is None:
            average = rows.sum(axis=0, where=finite) / finite.sum(axis=0)
        else:
            average = background.shares @ np.where(finite, rows, 0) / (background.shares @ finite)
    for at, (column, cells) in enumerate(zip(model.schema.columns, rows.T, strict=True)):
        if column.is_categorical and (seen := finite[:, at]).any():
            typical[at] = _norm(column, cells[seen], None if weights is None else weights[seen])
            average[at] = np.nan
        elif weights is not None:
            typical[at] = quantiles(cells, 0.5, weights)
    return typical, average


def _norm(column: Column, cells: Floats, weights: Floats | None) -> float:
    """The commonest level if it may be quoted. In a tiny table, a majority singles out no one."""
    totals = np.bincount(cells.astype(np.intp), weights)
    level, top = int(totals.argmax()), totals.max()
    if (totals >= top * (1 - 1e-9)).sum() > 1:  # as in a table with a row for each combination
        return np.nan
    if (cells == level).sum() > max(2, len(cells) / 2):
        return level
    return (
        level
        if top >= _LEAST_SHARE * totals.sum() and common_levels(column, cells)[level]
        else np.nan
    )
