"""ICE curves: each row's predictions as one or two of its columns sweep a grid.

They come from the model's structure where it can be read, in any units, since the link is applied
to the swept scores. Otherwise the model is called on rows x points.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import iadd

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._effects.tree_ice import NOT_SWEPT, swept_scores
from whyfit._masking.background import Background
from whyfit._masking.batching import is_given_arrays, rows_per_request
from whyfit._parallel import spans, track
from whyfit._predictor.bound import (
    BoundModel,
    only_reads,
    per_output,
    provenance_of,
    without_copies,
)
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Inputs, Kind, Structure
from whyfit._records.provenance import Provenance
from whyfit._settings import rows_per_batch

# Blocks do not depend on the settings, so neither does the order in which they are summed.
_ANSWERS_PER_BLOCK = 2**20
_FEWEST_ROWS_PER_BLOCK = 16
# Beyond these log-odds, rounding in a sum of probabilities could hide an exact 0 or 1.
_LARGEST_SAFE_LOGIT = 12.0
_ROWS_RECHECKED = 64
# With no copy to push them out of the cache, more rows can share scikit-learn's checks of a call.
_SHARED_CELLS = 2**20


@per_output
def _checked_on_data(model: BoundModel) -> set[Kind]:
    """The kinds of structure that have reproduced the model on all the predictor's data."""
    return set()


def checked_structure(model: BoundModel, *matrices: Floats) -> Structure | None:
    """Trees or linear terms that reproduce the model on these rows, if there are any."""
    # Curves are asked for feature after feature, and checking again would double each call.
    passed, fresh = _checked_on_data(model), [rows for rows in matrices if rows is not model.data]
    checked = (fresh or [model.data[:_ROWS_RECHECKED]]) if passed else matrices
    structure = choose_route(model, *checked).structure
    if structure is not None and len(fresh) < len(matrices):
        passed.add(structure.kind)
    return structure


def provenance_over(
    rows: Background, model: BoundModel, structure: Structure | None, seed: int
) -> Provenance:
    """For an average over `rows`, of the structure's answers or else the model's own."""
    route = "model calls" if structure is None else structure.kind
    more = {"background_size": len(rows), "borderline": rows.borderline, "seed": seed}
    return provenance_of(model, route, exact=not rows.is_sampled, removal="interventional", **more)


def probes(rows: Floats, columns: Sequence[int], axes: Sequence[Floats]) -> Floats:
    """Rows that between them hold every value of the axes, each axis from its start."""
    count = max(map(len, axes))
    mixed = rows[np.arange(count) % len(rows)]
    for column, points in zip(columns, axes, strict=True):
        mixed[:, column] = np.resize(points, count)
    return mixed


def row_blocks(rows: int, points: int) -> list[slice]:
    return spans(rows, max(_FEWEST_ROWS_PER_BLOCK, _ANSWERS_PER_BLOCK // points))


def sweep(
    model: BoundModel,
    structure: Structure | None,
    rows: Floats,
    columns: Sequence[int],
    axes: Sequence[Floats],
) -> Iterator[Floats]:
    """For one block of rows after another, the predictions ``[rows, *grid]`` on the axes' grid."""
    shape = tuple(map(len, axes))
    for block in row_blocks(len(rows), int(np.prod(shape))):
        if structure is not None:
            curves = _from_structure(structure, rows[block], columns, axes)
            if structure.link.name != "logit" or (np.abs(curves) < _LARGEST_SAFE_LOGIT).all():
                yield curves.reshape(-1, *shape)
                continue
        points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        yield from_calls(model, rows[block], columns, points).reshape(-1, *shape)


def from_calls(model: BoundModel, rows: Floats, columns: Sequence[int], points: Floats) -> Floats:
    """The model's own predictions ``[rows, points]``, for `points` ``[points, columns]``."""
    width = rows.shape[1]
    is_shared = model.schema.container == "numpy" and only_reads(model)
    wanted = max(rows_per_request(model, len(rows)), _SHARED_CELLS // width if is_shared else 1)
    per_call = min(rows_per_batch(width), wanted)
    calls = spans(len(points), max(1, per_call // len(rows)))
    # Only the swept columns change between calls.
    mixed = np.tile(rows, (calls[0].stop, 1, 1))
    if not is_given_arrays(model):
        # A frame is built column by column, which this layout makes a plain copy.
        mixed = np.moveaxis(np.ascontiguousarray(np.moveaxis(mixed, 2, 0)), 0, 2)
    sent = mixed.view()
    if is_shared:
        model, sent.flags.writeable = without_copies(model), False
    answers = np.empty((len(points), len(rows)))
    for some in track(calls, "Calling the model"):
        count = some.stop - some.start
        for column, cells in zip(columns, points[some].T, strict=True):
            mixed[:count, :, column] = cells[:, None]
        answers[some] = model.predict(sent[:count].reshape(-1, width)).reshape(count, -1)
    return np.ascontiguousarray(answers.T)


def _from_structure(
    structure: Structure, rows: Floats, columns: Sequence[int], axes: Sequence[Floats]
) -> Floats:
    """The scores of the trees and of the terms are swept apart, and added before the link."""
    shape = (len(axes[0]), len(axes[1]) if len(axes) == 2 else 1)
    numbers = len(structure.inputs.owner) + structure.n_scores * shape[0] * shape[1]
    curves, on_axes = np.empty((len(rows), *shape)), probes(rows, columns, axes)

    def scores(part: Structure, table: Floats) -> Floats:
        axis_of = np.full(len(part.inputs.owner), NOT_SWEPT)
        for axis, column in enumerate(columns):
            axis_of[part.inputs.owner == column] = axis
        points, inputs = np.split(part.inputs.of(table), [len(on_axes)])
        if part.kind == "tree":
            return swept_scores(part.trees, inputs, axis_of, points, shape)
        return _linear_scores(part, inputs, axis_of, points, shape)

    for some in spans(len(rows), rows_per_batch(3 * numbers)):
        # Together, since a Pipeline's steps cost much the same for few rows as for many.
        plain, (both,) = on_inputs(structure, np.vstack([on_axes, rows[some]]))
        curves[some] = structure.link.apply(
            reduce(iadd, (scores(part, both) for part in plain.parts()))
        )
    return curves


def on_inputs(structure: Structure, *tables: Floats) -> tuple[Structure, list[Floats]]:
    """The same structure, taking its inputs as they are; and those of the tables."""
    plain = replace(structure, inputs=Inputs(np.asarray, structure.inputs.owner))
    return plain, [structure.inputs.of(table) for table in tables]


def _linear_scores(
    linear: Structure, inputs: Floats, axis_of: Ints, points: Floats, shape: tuple[int, int]
) -> Floats:
    def part(matrix: Floats, axis: int) -> Floats:
        # Unlike a matrix product's, these sums do not depend on how many rows there are.
        weights = linear.weights.T * (axis_of == axis)
        return np.column_stack([(matrix * of_score).sum(axis=1) for of_score in weights])

    grid = part(points[: shape[0]], 0)[:, None] + part(points[: shape[1]], 1) + linear.intercept
    return np.asarray(part(inputs, NOT_SWEPT)[:, None, None] + grid)
