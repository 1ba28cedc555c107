"""The attribution of a large sparse matrix, which is held as compactly as the rows themselves.

Whatever shows it picks the few features that matter, and hands them to an ordinary `Attribution`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats, Ints
from whyfit._checks import counted, suggestion, whole_number
from whyfit._records.provenance import Provenance
from whyfit._records.record import Key, Texts, record, require, require_shape
from whyfit._records.result import row_positions
from whyfit._results.attribution import Attribution
from whyfit._results.importance import Importance
from whyfit._table import Table, read_weights
from whyfit._table.sparse import SparseSchema, frame_of_matrix

_MOST_VALUES = 2**28  # 2 GB
_MOST_CONVERTED = 2**22  # for shap, which gets an object for each cell
_PRINTED, _PLOTTED = 20, 12


@dataclass(frozen=True, eq=False)
class Shifted:
    """A matrix ``[n, d]``: one in the CSR format, plus `shift` in every row."""

    cells: Floats
    columns: Ints
    starts: Ints
    shift: Floats

    @classmethod
    def of(cls, matrix: Any, shift: Floats) -> "Shifted":
        return cls(matrix.data, matrix.indices, matrix.indptr, shift)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __add__(self, other: "Shifted") -> "Shifted":
        return Shifted.of(self.matrix + other.matrix, self.shift + other.shift)

    @property
    def matrix(self) -> Any:
        parts = self.cells, self.columns, self.starts
        return sparse.csr_array(parts, shape=(len(self), len(self.shift)))

    def take(self, rows: Ints) -> "Shifted":
        return Shifted.of(self.matrix[rows], self.shift)

    def dense(self, columns: Ints | None = None) -> Floats:
        """Read-only. Rows with no entries share their memory."""
        shift = self.shift if columns is None else self.shift[columns]
        if not len(self.cells):
            return np.broadcast_to(shift, (len(self), len(shift)))
        values: Floats = (self.matrix if columns is None else self.matrix[:, columns]).toarray()
        if 2 * len(shifted := np.flatnonzero(shift)) > len(shift):
            values += shift
        else:  # pages of zeros that are never written take no memory
            values[:, shifted] += shift[shifted]
        values.flags.writeable = False
        return values

    def row_sums(self) -> Floats:
        return np.asarray(self.matrix.sum(axis=1) + self.shift.sum())

    def row_sizes(self) -> Floats:
        """At least each row's sum, signs aside."""
        return np.asarray(abs(self.matrix).sum(axis=1) + np.abs(self.shift).sum())

    def mean_sizes(self, weights: Floats | None = None) -> Floats:
        """Each column's mean absolute value."""
        shares = np.ones(len(self)) if weights is None else weights
        shares, shift = shares / shares.sum(), self.shift[self.columns]
        more = np.repeat(shares, np.diff(self.starts)) * (
            np.abs(self.cells + shift) - np.abs(shift)
        )
        return np.abs(self.shift) + np.bincount(self.columns, more, len(self.shift))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SparseAttribution(Attribution):
    """An `Attribution` whose `values` and `std_error` are made when they are first read.

    They take 8 bytes for each row and feature. Printing, plots, `importance`, `reasons`, saving
    and pickling do without them.
    """

    _effects: Shifted
    _errors: Shifted
    _stored: Shifted  # the explained rows; the shift only says what an absent cell is
    _of_column: Ints  # each column's feature
    _names: Texts | None  # of the columns, if they are not the features
    _is_array: bool
    _counts: bool
    if not TYPE_CHECKING:  # declared so, these are no longer fields
        values: ClassVar[Any]
        std_error: ClassVar[Any]
        _rows: ClassVar[Any]
        _columns: ClassVar[Any]
        _average: ClassVar[Any]
        _special: ClassVar[Any]

    @cached_property  # type: ignore[misc]
    def values(self) -> Floats:
        self._require_room("values", _MOST_VALUES)
        return self._effects.dense()

    @cached_property  # type: ignore[misc]
    def std_error(self) -> Floats:
        if len(self._errors.cells):
            self._require_room("std_error", _MOST_VALUES)
        return self._errors.dense()

    @property
    def data(self) -> Any:
        """The explained rows, as a CSR matrix."""
        cells = self._stored
        return self._layout.matrix(cells.cells.copy(), cells.columns.copy(), cells.starts.copy())

    @property
    def _layout(self) -> SparseSchema:
        shift, dtype = self._stored.shift, self._stored.cells.dtype.type
        more: dict[str, Any] = {"is_array": self._is_array, "counts": self._counts, "dtype": dtype}
        return SparseSchema((), "numpy", width=len(shift), absent=float(shift[0]), **more)

    def _require_room(self, what: str, most: int) -> None:
        if len(self) > (rows := max(1, most // len(self.features))):
            raise ValueError(
                f"{what} of {len(self):,} rows and {len(self.features):,} features would be "
                f"{len(self) * len(self.features):,} numbers. Take at most {counted(rows, 'row')} "
                f"at a time, as in why[:{rows}].{what}, or use importance() or whyfit.reasons."
            )

    def __len__(self) -> int:
        return len(self.baseline)

    def __getitem__(self, rows: Any) -> Self:
        at = row_positions(rows, len(self))
        own = {name: getattr(self, name).take(at) for name in ("_effects", "_errors", "_stored")}
        own |= {"baseline": self.baseline[at], "prediction": self.prediction[at]}
        return replace(self, **own)

    def only(self, features: Sequence[int] | Ints) -> Attribution:
        """The features at these positions as an ordinary attribution, which no longer adds up."""
        chosen = np.unique(features)
        columns = np.flatnonzero(np.isin(self._of_column, chosen))
        schema = self._layout.with_columns(columns, self._names or self.features)
        members: list[list[int]] = [[] for _ in chosen]
        for at, feature in enumerate(np.searchsorted(chosen, self._of_column[columns]).tolist()):
            members[feature].append(at)
        return Attribution(
            tuple(self.features[at] for at in chosen.tolist()),
            *(self._effects.dense(chosen), self._errors.dense(chosen), self.baseline),
            *(self.prediction, self.provenance, Table(schema.cells(self._stored.matrix), schema)),
            tuple(map(tuple, members)),
            None if self._typical is None else self._typical[columns],
        )

    def _leading(self, count: int) -> Ints:
        return np.argsort(-self._effects.mean_sizes(), kind="stable")[:count]

    def to_frame(self) -> Any:
        self._require_room("to_frame()", _MOST_VALUES)
        values = self._effects.matrix.toarray()
        values += self._effects.shift
        return frame_of_matrix(values, self.features)

    def importance(self, *, sample_weight: Any = None) -> Importance:
        weights = read_weights(sample_weight, len(self))
        sizes, errors = self._effects.mean_sizes(weights), self._errors.mean_sizes(weights)
        measure = f"mean size of the effect on the {self.provenance.quantity}"
        return Importance(self.features, sizes, errors, self.provenance, measure)

    def to_shap(self) -> Any:
        self._require_room("to_shap()", _MOST_CONVERTED)
        return self.only(np.arange(len(self.features))).to_shap()

    def plot(
        self,
        *,
        kind: str | None = None,
        ax: Any = None,
        feature: str | None = None,
        color: str | None = None,
        max_features: int | None = None,
    ) -> Any:
        most = _PLOTTED if max_features is None else whole_number("max_features", max_features)
        shown = self._leading(len(self.features) if len(self) == 1 else most).tolist()
        for option, name in (("feature", feature), ("color", color)):
            if name is not None and name not in self.features:
                raise ValueError(
                    f"{option}: there is no feature {name!r}. {suggestion(name, self.features)}"
                )
            shown += [] if name is None else [self.features.index(name)]
        options: dict[str, Any] = {"kind": kind, "feature": feature, "color": color}
        ax = self.only(shown).plot(ax=ax, max_features=max_features, **options)
        if len(shown) < len(self.features) and feature is None and kind != "dependence":
            label, *rest = ax.get_xlabel().split("\n")
            ax.set_xlabel("\n".join([f"{label} (top {most} of {len(self.features):,})", *rest]))
        return ax

    def _overview(self) -> Mapping[str, Any]:
        return self.only(self._leading(_PRINTED))._overview()

    def _cells(self) -> tuple[list[list[str]], list[bool], list[str]]:
        rows, numeric, footer = super()._cells()
        more = len(self.features) - _PRINTED
        return rows, numeric, [f"... and {more:,} more"] * (more > 0) + footer

    def _trimmed(self) -> dict[str, Any]:
        return {}


def _check_matrix(held: Shifted) -> None:
    require(held.starts[-1] == len(held.cells), "a sparse matrix's rows do not end with its cells")
    held.matrix.check_format(full_check=True)


def _check(why: SparseAttribution) -> None:
    count, width = len(why.features), len(why._of_column)
    for held, needed in ((why._effects, count), (why._errors, count), (why._stored, width)):
        require((len(held), len(held.shift)) == (len(why), needed), "a matrix has another shape")
    require(np.array_equal(np.unique(why._of_column), np.arange(count)), "a feature has no column")
    require_shape(why, (width,), "features" if why._names is None else "_names")
    require(
        why._stored.cells.dtype.kind == why._effects.cells.dtype.kind == "f", "cells are not floats"
    )


record(
    Shifted,
    "SparseMatrix",
    check=_check_matrix,
    cells=Key(Floats, "entries"),
    columns=Key(Ints, "entries"),
    starts=Key(Ints, "_>0"),
    shift=Key(Floats, "_>0"),
)
record(
    SparseAttribution,
    "SparseAttribution",
    check=_check,
    features=Key(Texts, "d>0"),
    baseline=Key(Floats, "n>0"),
    prediction=Key(Floats, "n"),
    provenance=Provenance,
    _effects=Shifted,
    _errors=Shifted,
    _stored=Shifted,
    _of_column=Key(Ints, "columns"),
    _names=Texts | None,
    _is_array=bool,
    _counts=bool,
    _typical=Key(Floats | None, "columns"),
)
