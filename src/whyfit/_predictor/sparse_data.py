"""A SciPy sparse matrix as a predictor's data.

A small one becomes an ordinary table, which decodes to sparse rows, so every method takes it. A
large one stays as it is, in a `SparseData`. The predictor's own table is then only a corner of it,
on which the model is recognised and tried. `sparse_structure` has what methods do with the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import counted, refuse_options
from whyfit._parallel import spans
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.columns import needed_names
from whyfit._predictor.wrappers import booster_library, members_of, owner_of, unwrap
from whyfit._table import Table, read_weights
from whyfit._table.reading import column_names
from whyfit._table.sparse import SparseRows, SparseSchema, is_sparse

_SMALL_CELLS, _SMALL_COLUMNS = 2**22, 2_048
_CORNER_ROWS, _CORNER_COLUMNS = 256, 512
_ROWS_PER_CALL = 8_192


@dataclass(frozen=True, eq=False)
class SparseData:
    matrix: Any  # CSR, without the rows that have no weight
    weights: Floats | None
    names: tuple[str, ...]
    layout: SparseSchema  # with no columns

    def schema(self, columns: Any) -> SparseSchema:
        return self.layout.with_columns(columns, self.names)

    def refusal(self, cause: str = "This method works on a dense table") -> ValueError:
        rows, columns = self.matrix.shape
        return ValueError(
            f"{cause}. The predictor's data is a sparse matrix of {counted(rows, 'row')} x "
            f"{counted(columns, 'column')}, or {rows * columns / 2**27:,.2f} GB if dense. Use "
            "shapley, which takes it as it is for linear and tree models. Every method takes a "
            f"sparse matrix of up to {_SMALL_COLUMNS:,} columns and {_SMALL_CELLS:,} cells."
        )


def read_sparse(
    model: Any, data: Any, feature_names: Any, sample_weight: Any, **others: Any
) -> tuple[Table, Any, SparseData | None]:
    """The predictor's table and its weights, and the whole matrix if that is only a corner."""
    refuse_options("to a sparse matrix", **others)
    names = needed_names(model) if feature_names is None else feature_names
    named = feature_names is not None or len(names) == data.shape[-1]
    # XGBoost takes an entry that is not stored for missing, and only a stored zero for zero.
    skips = any(booster_library(part) == "xgboost" for part in estimators_in(model))
    layout = SparseSchema.of(data, np.nan if skips else 0.0, named)
    matrix = layout.compressed(data, "data")
    rows, width = matrix.shape
    names = tuple(column_names("numpy", list(range(width)), names if named else None))
    if width <= _SMALL_COLUMNS and rows * width <= _SMALL_CELLS:
        return layout.with_columns(range(width), names).read(matrix, "data"), sample_weight, None
    if (weights := read_weights(sample_weight, rows)) is not None:
        matrix, weights = matrix[weights > 0], weights[weights > 0]
    whole = SparseData(
        matrix, weights if weights is not None and np.ptp(weights) else None, names, layout
    )
    some = matrix[np.sort(np.random.default_rng(0).permutation(matrix.shape[0])[:_CORNER_ROWS])]
    fullest = np.argsort(-np.bincount(some.indices, minlength=width), kind="stable")
    return whole.schema(np.sort(fullest[:_CORNER_COLUMNS])).read(some, "data"), None, whole


def chains_in(model: Any) -> Iterator[Any]:
    """The model's own chain, and those of the members that it combines."""
    chain = unwrap(owner_of(model))
    yield chain
    for member in members_of(chain.final):
        yield from chains_in(member)


def estimators_in(model: Any) -> Iterator[Any]:
    return (chain.final for chain in chains_in(model))


@dataclass(frozen=True, eq=False)
class _OnSparseRows(BoundModel):
    """The same model, which answers for `SparseRows` as well as for a table's values."""

    def read(self, rows: Any, what: str = "X") -> tuple[BoundModel, Any]:
        """The table's values are `SparseRows`."""
        schema: Any = self.schema
        values: Any = SparseRows(schema.compressed(rows, what))
        return self, Table(values, schema)

    def batches(self, rows: int) -> list[slice]:
        return spans(rows, _ROWS_PER_CALL)

    def for_model(self, values: Any) -> Any:
        return values.matrix if isinstance(values, SparseRows) else super().for_model(values)

    def _accepted(self, answers: Floats, values: Any) -> Floats:
        if isinstance(values, SparseRows) and not np.isfinite(answers).all():
            at = int(np.argwhere(~np.isfinite(answers))[0, 0])
            raise ValueError(
                f"The model returned {answers[at]} for the row at position {at:,}. It must return "
                "a finite number for every row."
            )
        return super()._accepted(answers, values)


def on_sparse_rows(model: BoundModel) -> Any:
    """It shares the notes, tally and cache of `model`."""
    return _OnSparseRows(**{field.name: getattr(model, field.name) for field in fields(BoundModel)})


def rows_to_predict(model: BoundModel, X: Any) -> tuple[BoundModel, Any]:
    """The model and the values of any predictor's rows. Sparse rows stay sparse."""
    schema = model.schema
    if isinstance(schema, SparseSchema) and (is_sparse(X) or len(schema) < schema.width):
        model = on_sparse_rows(model)
    model, table = model.read(X)
    return model, table.values
