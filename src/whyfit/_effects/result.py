"""How the prediction changes with one feature, or with a pair."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import one_of
from whyfit._records.provenance import Provenance
from whyfit._records.record import (
    Key,
    record,
    require,
    require_cells,
    require_shape,
)
from whyfit._records.result import Result, beyond_rounding, joined
from whyfit._table import DAY, Column, make_frame
from whyfit._table.frames import whole_numbers

if TYPE_CHECKING:
    from whyfit._effects.plot import GridAxis

_POINTS_PRINTED = 20
_LEVELS_DRAWN = 25
_LEVELS_UNSORTED = 8
_LINES_DRAWN = 8
_TIME_UNITS = {"days": DAY, "hours": DAY / 24, "minutes": DAY / 1440, "seconds": DAY / 86_400}


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Result):
    """A curve over one feature's grid, or a surface over a pair's.

    Attributes
    ----------
    features, grid
        The column's name and its values, or for a pair two of each. Missing is a grid point: NaN
        among numbers, NaT among times, and None among levels.
    values, std_error
        ``[points]``, or ``[first, second]`` for a pair, in the predictor's units.
    counts
        The rows behind each point. For partial dependence, those nearest to it; for accumulated
        local effects, those above the previous point and up to this one.
    individual
        ``[background rows, points]``: the curves (ICE) that one feature's partial dependence
        averages. Otherwise None.
    measure
        What the values are, in words.
    """

    values: Floats
    std_error: Floats
    counts: Ints
    individual: Floats | None
    measure: str
    provenance: Provenance
    _columns: tuple[Column, ...]
    _points: tuple[Floats, ...]  # each feature's grid, in the matrix's coding
    _rugs: tuple[Floats, ...]

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(column.name for column in self._columns)

    @property
    def grid(self) -> Any:
        axes = tuple(map(_decoded, self._columns, self._points))
        return axes if len(axes) == 2 else axes[0]

    def to_frame(self) -> Any:
        """One row per grid point: the features' values, ``effect``, ``std_error`` and ``count``."""
        points = np.indices(self.values.shape).reshape(self.values.ndim, -1)
        axes = zip(self._columns, self._points, points, strict=True)
        own = {"effect": self.values, "std_error": self.std_error, "count": self.counts}
        return make_frame(self._joined([_decoded(c, cells)[at] for c, cells, at in axes], own))

    def plot(self, *, kind: str | None = None, ax: Any = None) -> Any:
        """Draw the effect, with 95% intervals where it is estimated.

        For one feature `kind` is ``"average"``, or with individual curves also ``"ice"`` or
        ``"centered"``, which starts every curve at zero. For a pair it is ``"heatmap"``, or
        ``"lines"``: the default for a number and a category with few levels.
        """
        from whyfit._effects import plot

        kept = [self._points_drawn(axis) for axis in range(len(self._columns))]
        axes = [self._drawn_axis(axis, at) for axis, at in enumerate(kept)]
        title = self.measure[0].upper() + self.measure[1:]
        quantity = self.provenance.quantity
        if self.measure != "partial dependence":
            quantity = f"change in {quantity}"
        if len(axes) == 2:
            return self._plot_pair(kind, axes, kept, quantity=quantity, title=title, ax=ax)
        kinds = ("average",) if self.individual is None else ("average", "ice", "centered")
        chosen = one_of("kind", "average" if kind is None else kind, kinds)
        values, errors, curves = self.values[kept[0]], self.std_error[kept[0]], None
        if self.individual is not None and chosen != "average":
            curves = self.individual[:, kept[0]]
        if curves is not None and chosen == "centered":
            curves, values, errors = curves - curves[:, :1], values - values[0], 0 * errors
            quantity = f"change in {self.provenance.quantity}"
        return plot.effect(axes[0], values, errors, curves, quantity=quantity, title=title, ax=ax)

    def _trimmed(self) -> dict[str, Any]:
        columns, points, rugs = [], [], []
        for whole, cells, rug in zip(self._columns, self._points, self._rugs, strict=True):
            column, recode = whole.trimmed(cells)
            columns.append(column)
            points.append(recode(cells))
            rugs.append(recode(rug))
        return {"_columns": tuple(columns), "_points": tuple(points), "_rugs": tuple(rugs)}

    def _plot_pair(
        self, kind: str | None, axes: list["GridAxis"], kept: list[Ints], **words_and_ax: Any
    ) -> Any:
        from whyfit._effects import plot

        # A number runs along the bottom, and a category is told by rows or by lines.
        order = (1, 0) if axes[0].labels is not None and axes[1].labels is None else (0, 1)
        across, down = (axes[axis] for axis in order)
        arrays: tuple[Array, ...] = (self.values, self.std_error, self._support())
        values, errors, counts = (array[np.ix_(*kept)].transpose(order) for array in arrays)
        suits_lines = across.labels is None and 0 < len(down.labels or ()) <= _LINES_DRAWN
        default = "lines" if suits_lines else "heatmap"
        if one_of("kind", default if kind is None else kind, ("heatmap", "lines")) == "heatmap":
            signed = self.measure != "partial dependence"
            return plot.heatmap(across, down, values, counts, signed=signed, **words_and_ax)
        column, cells = self._columns[order[1]], self._points[order[1]][kept[order[1]]]
        some = _evenly(len(cells), _LINES_DRAWN)
        labels = [column.show(cell) for cell in cells[some]]
        return plot.lines(across, down, labels, values.T[some], errors.T[some], **words_and_ax)

    def _support(self) -> Ints:
        """The counts, except that the lowest edge of a number's bins shares the first bin's."""
        counts = self.counts.copy()
        for axis, (column, cells) in enumerate(zip(self._columns, self._points, strict=True)):
            is_binned = "accumulated" in self.measure and not column.is_categorical
            if is_binned and np.isfinite(cells).sum() > 1:
                along = counts.swapaxes(0, axis)
                along[:2] = along[:2].sum(axis=0)
        return counts

    def _totals(self, axis: int) -> Ints:
        return np.asarray(self.counts if self.counts.ndim == 1 else self.counts.sum(axis=1 - axis))

    def _points_drawn(self, axis: int) -> Ints:
        """Numbers in order, or the most frequent levels (if many, by effect); missing is last."""
        cells = self._points[axis]
        if not self._columns[axis].is_categorical:
            distinct = np.unique(cells, return_index=True)[1]
            return distinct[~np.isinf(cells[distinct])]
        weight = np.where(np.isnan(cells), np.inf, self._totals(axis))
        kept = np.sort(np.argsort(-weight, kind="stable")[:_LEVELS_DRAWN])
        if len(kept) <= _LEVELS_UNSORTED or getattr(self._columns[axis].dtype, "ordered", False):
            return kept
        means = np.moveaxis(self.values, axis, 0)[kept].reshape(len(kept), -1).mean(axis=1)
        return kept[np.lexsort((-means, np.isnan(cells[kept])))]

    def _drawn_axis(self, axis: int, kept: Ints) -> "GridAxis":
        from whyfit._effects.plot import GridAxis

        column, cells, name = self._columns[axis], self._points[axis][kept], self.features[axis]
        if column.is_categorical or np.isnan(cells).all():
            if len(kept) < len(self._points[axis]):
                name += f" ({len(kept)} most frequent of {len(self._points[axis]):,})"
            labels = [column.show(cell) for cell in cells]
            return GridAxis.of_levels(name, labels, self._totals(axis)[kept])
        unit = DAY if column.kind == "date" else 1.0
        if column.zone is not None:
            name += " (UTC)"
        if column.kind == "duration":
            longest = np.nanmax(np.abs(cells))
            word = next((w for w, size in _TIME_UNITS.items() if longest >= 3 * size), "seconds")
            name, unit = f"{name} ({word})", _TIME_UNITS[word]
        return GridAxis(name, cells / unit, self._rugs[axis] / unit, column.kind)

    def _joined(self, axes: list[Any], own: Mapping[str, Array]) -> dict[str, Any]:
        columns = dict(zip(self.features, axes, strict=True))
        return joined(columns, {name: array.ravel() for name, array in own.items()})

    def _heading(self) -> str:
        link = "on" if "dependence" in self.measure else "of"
        text = f"{self.measure} {link} {' and '.join(self.features)}, in {self.provenance.quantity}"
        shown = self.values[np.ix_(*self._points_printed())].size
        cut = f" ({shown} of {self.values.size:,} points)" if shown < self.values.size else ""
        return text[0].upper() + text[1:] + cut

    def _points_printed(self) -> list[Ints]:
        shape = self.values.shape
        if len(shape) == 1:
            return [_evenly(shape[0], _POINTS_PRINTED)]
        second = min(shape[1], max(4, _POINTS_PRINTED // shape[0]))
        return [_evenly(shape[0], _POINTS_PRINTED // second), _evenly(shape[1], second)]

    def _overview(self) -> Mapping[str, Any]:
        points = tuple(at.ravel() for at in np.meshgrid(*self._points_printed(), indexing="ij"))
        axes = zip(self._columns, self._points, points, strict=True)
        own: dict[str, Array] = {"effect": beyond_rounding(self.values)[points]}
        if self.std_error.any():
            own["std_error"] = self.std_error[points]
        own["count"] = self.counts[points]
        return self._joined([[c.show(cell) for cell in cells[at]] for c, cells, at in axes], own)


def _evenly(count: int, limit: int) -> Ints:
    """At most `limit` positions among `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(np.intp)


def _decoded(column: Column, cells: Floats) -> Array:
    if column.is_categorical or column.zone is not None:
        return np.fromiter(map(column.value, cells), object, len(cells))
    if column.is_temporal:
        return column.times(cells)
    if column.kind == "integer" and not np.isnan(cells).any():
        whole: Array | None = whole_numbers(column, cells, np.int64)
        if whole is not None:
            return whole
    return cells.astype(np.float64)


def _check(effect: Effect) -> None:
    shape = tuple(map(len, effect._points))
    require(len(shape) in (1, 2) and effect.measure, "it has no grid or measure")
    require_shape(effect, shape, "values", "std_error", "counts")
    if effect.individual is not None:
        require_shape(effect, (len(effect.individual), *shape), "individual")
    for column, cells, rug in zip(effect._columns, effect._points, effect._rugs, strict=True):
        require_cells(column, np.append(cells, rug))


record(
    Effect,
    "Effect",
    check=_check,
    values=Floats,
    std_error=Floats,
    counts=Ints,
    individual=Floats | None,
    measure=str,
    provenance=Provenance,
    _columns=Key(tuple[Column, ...], "axes"),
    _points=Key(tuple[Floats, ...], "axes _>0"),
    _rugs=Key(tuple[Floats, ...], "axes _"),
)
