"""The rows by one column's levels or quantile bins. Gaps are a segment; rare texts are pooled."""

from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._checks import counted
from whyfit._estimates import among, quantiles
from whyfit._performance.intervals import Part
from whyfit._table import Column, Table, make_frame, read_table
from whyfit._table.column import column_of_levels
from whyfit._table.further import column_of
from whyfit._table.privacy import judge
from whyfit._table.repeats import Repeats

ALL, OTHER = "all", "(other)"
_MOST_VALUES = 12  # a number with more is cut into bins
_MOST_SEGMENTS = 100


class Segments(NamedTuple):
    column: str
    names: tuple[str, ...]
    of_row: Ints  # positions in `names`, each of which has a row

    def parts(self, whole: Part) -> list[Part]:
        order = np.argsort(self.of_row.astype(np.int16), kind="stable")
        each = map(whole.take, np.split(order, np.bincount(self.of_row).cumsum()[:-1]))
        return [part._replace(clusters=among(whole.clusters, part.at)) for part in each]  # type: ignore[arg-type]


def read_by(X: Any, table: Table, by: Any) -> Table:
    """The one column that `by` names or holds. `table` has the model's columns of `X`."""
    if np.ndim(by) == 0:
        return column_of(X, table, by, "by")
    if np.shape(by) not in ((len(table),), (len(table), 1)):
        raise ValueError(
            f"by must name one column of X, or have a value for each of the "
            f"{counted(len(table), 'row')}; got shape {np.shape(by)}."
        )
    name = getattr(by, "name", None)
    if hasattr(by, "to_frame"):
        return read_table(by.to_frame(str(name or "segment")), what="by")
    if hasattr(by, "columns"):
        return read_table(by, what="by")
    return read_table(make_frame({"segment": by if np.ndim(by) == 1 else np.ravel(by)}), what="by")


def segments_of(
    by: Table, weights: Floats, clusters: Ints | None, bins: int = 4, may_name: Bools | None = None
) -> Segments:
    """`by` has one column. `may_name` rules out more of its levels than these rows would."""
    column, cells = by.schema.columns[0], by.values[:, 0]
    group, names = (
        _levels(column, cells, clusters, may_name)
        if column.is_categorical
        else _bins(column, cells, weights, bins)
    )
    group = np.where(np.isnan(cells), len(names), group)
    present = np.bincount(group) > 0
    names = [name for name, has in zip([*names, "missing"], present, strict=False) if has]
    # A level may itself be spelled "all" or "missing".
    distinct = column_of_levels("", [ALL, *names], ordered=False).levels[1:]
    return Segments(column.name, distinct, (present.cumsum() - 1)[group])


def _levels(
    column: Column, cells: Floats, clusters: Ints | None, may_name: Bools | None
) -> tuple[Ints, list[str]]:
    codes = column.codes(cells)
    named = np.ones(len(column.levels), bool)
    if column.kind == "category":
        named = judge(column, cells, lambda: None if clusters is None else Repeats(clusters, None))
        named &= np.array([level != OTHER for level in column.levels], bool)
        named &= True if may_name is None else may_name
    counts = np.bincount(codes, minlength=len(named) + 1)[:-1] * named
    shown = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_SEGMENTS, named.sum())])
    shown = shown[counts[shown] > 0]
    recoded = np.full(len(named) + 1, len(shown))
    recoded[shown] = np.arange(len(shown))
    return recoded[codes], [*(column.show(at) for at in shown), OTHER]


def _bins(column: Column, cells: Floats, weights: Floats, bins: int) -> tuple[Ints, list[str]]:
    """Bins of about equal weight, named by their ends. The outer ends would each be one row's."""
    cuts = lows = distinct = np.unique(cells[~np.isnan(cells)])
    if len(distinct) > _MOST_VALUES:
        cuts = np.append(quantiles(cells, np.arange(1, bins) / bins, weights), distinct[-1])
        # If nearly all rows have the greatest value, the rest are still a bin of their own.
        cuts = np.unique(np.append(cuts, distinct[-2] if cuts[0] == distinct[-1] else []))
        lows = np.append(distinct[0], distinct[np.searchsorted(distinct, cuts[:-1], "right")])
    ends = np.union1d(lows, cuts)
    digits = next(
        (n for n in range(4, 17) if len({column.show(e, n) for e in ends}) == len(ends)), 4
    )
    pairs = zip(lows, cuts, strict=True)
    names = [" to ".join(dict.fromkeys(column.show(e, digits) for e in pair)) for pair in pairs]
    if len(distinct) > _MOST_VALUES:
        if lows[0] < cuts[0]:
            names[0] = f"up to {column.show(cuts[0], digits)}"
        if lows[-1] < cuts[-1]:
            names[-1] = f"over {column.show(cuts[-2], digits)}"
    return np.searchsorted(cuts, cells), names
