"""How the prediction changes with one feature, or with a pair."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._checks import counted, one_of
from whyfit._records.provenance import Provenance
from whyfit._records.record import (
    Key,
    record,
    require,
    require_cells,
    require_positions,
    require_shape,
)
from whyfit._records.result import Result, beyond_rounding, joined, show_factor
from whyfit._table import DAY, Column, make_frame
from whyfit._table.frames import whole_numbers

if TYPE_CHECKING:
    from whyfit._effects.plot import GridAxis, Scale

CURVES_DRAWN = 150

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
        among numbers, NaT among times, and None among levels. A model's special codes are points
        too, which are printed and drawn apart from the amounts.
    values, std_error
        ``[points]``, or ``[first, second]`` for a pair, in the predictor's units.
    counts
        The real rows behind each point, whatever their weights. For partial dependence, those
        nearest to it; for accumulated local effects, those above the previous point and up to it.
    shares
        Those rows' share of all the weight; for a model with an exposure, of weight times exposure.
    per_exposure
        For partial dependence with an exposure, the rows' total prediction over their total
        exposure, such as claims a year, whatever the predictor's units. Otherwise None.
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
    _shares: Floats | None = None  # None if the rows count alike
    _exposure: str | None = None  # the column's name
    _rates: Floats | None = None  # [2, *grid]: the prediction per unit of it, and its error
    _drawn: Ints | None = None  # the individual curves to plot, which are drawn by weight
    _drawn_exposures: Floats | None = None
    _cuts: tuple[Floats, ...] | None = None  # of a step function: one between each two amounts
    _codes: tuple[tuple[float, ...], ...] | None = None  # the points that are no amounts

    @property
    def shares(self) -> Floats:
        return self.counts / (int(self.counts.sum()) or 1) if self._shares is None else self._shares

    @property
    def per_exposure(self) -> Floats | None:
        return None if self._rates is None else self._rates[0]

    @property
    def _is_level(self) -> bool:
        """Whether the values are predictions, and not changes in them."""
        return self.measure == "partial dependence"

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(column.name for column in self._columns)

    @property
    def grid(self) -> Any:
        axes = tuple(map(_decoded, self._columns, self._points))
        return axes if len(axes) == 2 else axes[0]

    def to_frame(self) -> Any:
        """One row per grid point: the features' values, ``effect``, ``std_error`` and ``count``.

        With weights or an exposure ``share`` follows, and then ``per_exposure`` where it applies.
        If some points are special codes, ``is_code`` marks them.
        """
        points = np.indices(self.values.shape).reshape(self.values.ndim, -1)
        axes = zip(self._columns, self._points, points, strict=True)
        own: dict[str, Array] = {"effect": self.values, "std_error": self.std_error}
        own["count"] = self.counts
        more = {"share": self._shares, "per_exposure": self.per_exposure}
        own |= {name: array for name, array in more.items() if array is not None}
        if any(self._codes or ()):
            own["is_code"] = np.any([self._is_code(a)[at] for a, at in enumerate(points)], axis=0)
        return make_frame(self._joined([_decoded(c, cells)[at] for c, cells, at in axes], own))

    def plot(self, *, kind: str | None = None, ax: Any = None) -> Any:
        """Draw the effect, with 95% intervals where it is estimated.

        For one feature `kind` is ``"average"``, or with individual curves also ``"ice"`` or
        ``"centered"``, which starts every curve at zero. For a pair it is ``"heatmap"``, or
        ``"lines"``: the default for a number and a category with few levels. A log link is shown
        in factors or amounts, and a threshold that was set as a dashed line. With an exposure,
        partial dependence is drawn `per_exposure`.
        """
        return self._draw(kind, ax)

    def _draw(self, kind: str | None, ax: Any, reach: float | None = None) -> Any:
        """`reach` is that of a map's colours."""
        from whyfit._effects import plot

        kept = [self._points_drawn(axis) for axis in range(len(self._columns))]
        axes = [self._drawn_axis(axis, at) for axis, at in enumerate(kept)]
        is_rate = self._rates is not None and kind != "centered"
        scale = self._scale(self._is_level and kind != "centered", is_rate)._replace(reach=reach)
        shown = (
            self._rates if is_rate and self._rates is not None else (self.values, self.std_error)
        )
        values, errors = (array[np.ix_(*kept)] for array in shown)
        if len(axes) == 2:
            return self._plot_pair(kind, axes, kept, values, errors, scale, ax)
        kinds = ("average",) if self.individual is None else ("average", "ice", "centered")
        chosen, curves = one_of("kind", "average" if kind is None else kind, kinds), None
        if self.individual is not None and chosen != "average":
            drawn = self._drawn
            drawn = _evenly(len(self.individual), CURVES_DRAWN) if drawn is None else drawn
            curves = self.individual[np.ix_(drawn, kept[0])]
            scale = scale._replace(title=f"{scale.title} (grey: {counted(len(set(drawn)), 'row')})")
            if chosen == "centered":
                curves, values, errors = curves - curves[:, :1], values - values[0], 0 * errors
            elif self._drawn_exposures is not None:
                amounts = np.exp(curves) if self.provenance.in_factors else curves
                curves = amounts / self._drawn_exposures[:, None]
        return plot.effect(axes[0], values, errors, curves, scale, ax)

    def _scale(self, is_level: bool, is_rate: bool) -> "Scale":
        from whyfit._effects.plot import Scale

        made, title = self.provenance, self.measure[0].upper() + self.measure[1:]
        title += f" (decided by {made.decision})" * made.is_of_decisions
        if not is_level:
            words = made.effect_on if made.in_factors else f"change in {made.amount}"
            return Scale(words, title, False, made.in_factors)
        words = made.amount + " (geometric mean)" * made.in_factors
        words = f"{made.amount} per unit of {self._exposure}" if is_rate else words
        was_set = made.label is None or made.threshold not in (None, 0.5)
        # A threshold is an amount of the total, which has no place on an axis of rates.
        line = made.threshold_in_units if was_set and not is_rate else None
        return Scale(words, title, True, made.in_factors and not is_rate, line, made.decision)

    def _trimmed(self) -> dict[str, Any]:
        columns, points, rugs = [], [], []
        for whole, cells, rug in zip(self._columns, self._points, self._rugs, strict=True):
            column, recode = whole.trimmed(cells)
            columns.append(column)
            points.append(recode(cells))
            rugs.append(recode(rug))
        return {"_columns": tuple(columns), "_points": tuple(points), "_rugs": tuple(rugs)}

    def _plot_pair(
        self,
        kind: str | None,
        axes: list["GridAxis"],
        kept: list[Ints],
        values: Floats,
        errors: Floats,
        scale: "Scale",
        ax: Any,
    ) -> Any:
        from whyfit._effects import plot

        # A number runs along the bottom, and a category is told by rows or by lines.
        order = (1, 0) if axes[0].labels is not None and axes[1].labels is None else (0, 1)
        across, down = (axes[axis] for axis in order)
        values, errors = values.transpose(order), errors.transpose(order)
        suits_lines = across.labels is None and 0 < len(down.labels or ()) <= _LINES_DRAWN
        default = "lines" if suits_lines else "heatmap"
        if one_of("kind", default if kind is None else kind, ("heatmap", "lines")) == "heatmap":
            counts = self._support()[np.ix_(*kept)].transpose(order)
            return plot.heatmap(across, down, values, counts, scale, ax)
        some = _evenly(len(kept[order[1]]), _LINES_DRAWN)
        labels = self._shown(order[1], kept[order[1]][some])
        return plot.lines(across, down, labels, values.T[some], errors.T[some], scale, ax)

    def _support(self) -> Ints:
        """The counts, except that the lowest edge of a number's bins shares the first bin's."""
        counts = self.counts.copy()
        for axis, (column, cells) in enumerate(zip(self._columns, self._points, strict=True)):
            is_binned = "accumulated" in self.measure and not column.is_categorical
            if is_binned and np.isfinite(cells).sum() > 1:
                along = counts.swapaxes(0, axis)
                along[:2] = along[:2].sum(axis=0)
        return counts

    def _is_code(self, axis: int) -> Bools:
        return np.isin(self._points[axis], self._codes[axis] if self._codes else ())

    def _shown(self, axis: int, at: Ints) -> list[str]:
        cells = zip(self._points[axis][at], self._is_code(axis)[at], strict=True)
        return ["code " * bool(is_code) + self._columns[axis].show(cell) for cell, is_code in cells]

    def _has_amounts(self, axis: int) -> bool:
        amounts = self._points[axis][~self._is_code(axis)]
        return not (self._columns[axis].is_categorical or np.isnan(amounts).all())

    def _totals(self, array: Array, axis: int) -> Array:
        return np.asarray(array if array.ndim == 1 else array.sum(axis=1 - axis))

    def _points_drawn(self, axis: int) -> Ints:
        """Numbers in order, or the most frequent levels (if many, by effect); missing is last."""
        cells = self._points[axis]
        if not self._columns[axis].is_categorical:
            distinct = np.unique(cells, return_index=True)[1]
            distinct = distinct[~np.isinf(cells[distinct])]
            is_mark = self._is_code(axis) | np.isnan(cells)
            return distinct[np.argsort(is_mark[distinct], kind="stable")]
        weight = np.where(np.isnan(cells), np.inf, self._totals(self.shares, axis))
        kept = np.sort(np.argsort(-weight, kind="stable")[:_LEVELS_DRAWN])
        if len(kept) <= _LEVELS_UNSORTED or getattr(self._columns[axis].dtype, "ordered", False):
            return kept
        means = np.moveaxis(self.values, axis, 0)[kept].reshape(len(kept), -1).mean(axis=1)
        return kept[np.lexsort((-means, np.isnan(cells[kept])))]

    def _drawn_axis(self, axis: int, kept: Ints) -> "GridAxis":
        from whyfit._effects.plot import GridAxis

        column, cells, name = self._columns[axis], self._points[axis][kept], self.features[axis]
        if not self._has_amounts(axis):
            if len(kept) < len(self._points[axis]):
                name += f" ({len(kept)} most frequent of {len(self._points[axis]):,})"
            labels = self._shown(axis, kept)
            sizes = [counted(count, "row") for count in self._totals(self.counts, axis)[kept]]
            if self._shares is not None:
                whole = "weight" if self._exposure is None else self._exposure
                shares = zip(sizes, self._totals(self._shares, axis)[kept], strict=True)
                sizes = [f"{size}, {100 * share:.3g}% of {whole}" for size, share in shares]
            return GridAxis.of_levels(name, labels, sizes)
        unit = DAY if column.kind == "date" else 1.0
        if column.zone is not None:
            name += " (UTC)"
        if column.kind == "duration":
            longest = np.nanmax(np.abs(cells))
            word = next((w for w, size in _TIME_UNITS.items() if longest >= 3 * size), "seconds")
            name, unit = f"{name} ({word})", _TIME_UNITS[word]
        cells = np.where(self._is_code(axis)[kept], np.nan, cells)
        cuts = self._cuts[axis] / unit if self._cuts and len(self._cuts[axis]) else None
        marks, rug = self._shown(axis, kept[np.isnan(cells)]), self._rugs[axis] / unit
        return GridAxis(name, cells / unit, rug, column.kind, marks=marks, cuts=cuts)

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
            codes = np.flatnonzero(self._is_code(0))
            return [np.union1d(_evenly(shape[0], max(2, _POINTS_PRINTED - len(codes))), codes)]
        second = min(shape[1], max(4, _POINTS_PRINTED // shape[0]))
        return [_evenly(shape[0], _POINTS_PRINTED // second), _evenly(shape[1], second)]

    def _overview(self) -> Mapping[str, Any]:
        points = tuple(at.ravel() for at in np.meshgrid(*self._points_printed(), indexing="ij"))
        own: dict[str, Array] = {"effect": beyond_rounding(self.values)[points]}
        if self.std_error.any():
            own["std_error"] = self.std_error[points]
        if self.provenance.in_factors and not self._is_level:
            own["factor"] = np.array([f"×{show_factor(log)}" for log in own["effect"]])
        elif (rates := self.per_exposure) is not None:
            own[f"per unit of {self._exposure}"] = rates[points]
        elif self.provenance.in_factors:
            own[self.provenance.amount] = np.exp(own["effect"])
        own["count"] = self.counts[points]
        if self._shares is not None:
            own["share"] = self._shares[points]
        return self._joined([self._shown(axis, at) for axis, at in enumerate(points)], own)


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
    require_shape(effect, shape, "values", "std_error", "counts", "_shares")
    require_shape(effect, (2, *shape), "_rates")
    if effect.individual is not None:
        require_shape(effect, (len(effect.individual), *shape), "individual")
        drawn = () if effect._drawn is None else effect._drawn
        require_positions(drawn, len(effect.individual), "_drawn")
        require_shape(effect, (len(drawn),), "_drawn_exposures")
    for column, cells, rug in zip(effect._columns, effect._points, effect._rugs, strict=True):
        require_cells(column, np.append(cells, rug))
    require(len(effect._codes or shape) == len(effect._cuts or shape) == len(shape), "axes differ")
    for axis, cuts in enumerate(effect._cuts or ()):
        amounts = np.unique(effect._points[axis][~effect._is_code(axis)])
        steps = np.searchsorted(cuts, amounts[np.isfinite(amounts)])
        fits = np.array_equal(steps, np.arange(len(cuts) + 1)) and np.isfinite(cuts).all()
        require(fits or not len(cuts), "its cuts do not lie between its points")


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
    _shares=Floats | None,
    _exposure=str | None,
    _rates=Floats | None,
    _drawn=Key(Ints | None, "drawn>0"),
    _drawn_exposures=Key(Floats | None, "drawn"),
    _cuts=tuple[Floats, ...] | None,
    _codes=tuple[tuple[float, ...], ...] | None,
)
