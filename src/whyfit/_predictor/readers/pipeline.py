"""What the final estimator receives: the table itself, or what a Pipeline's steps make of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._predictor.adapter import ROWS_TRIED, ask
from whyfit._predictor.columns import trained_names
from whyfit._predictor.readers import probing
from whyfit._predictor.readers.base import Coding
from whyfit._predictor.readers.lineage import Lineage, raw_owners
from whyfit._predictor.structure import Inputs, Unreadable
from whyfit._predictor.wrappers import Chain, first_step
from whyfit._table import Column, Schema, read_table
from whyfit._trees.ensemble import LEAF, Trees

_NARROW_FLOATS = {"float32": "f4", "float": "f4", "float16": "f2", "halffloat": "f2"}


class EstimatorInputs:
    """`seen` describes the columns that the final estimator receives."""

    def __init__(self, chain: Chain, schema: Schema, data: Floats) -> None:
        self._chain, self._schema, self._data = chain, schema, data
        self._owner: Ints = np.arange(len(schema))
        self._tested: str | None = None
        self.seen = schema
        if chain.steps:
            lineage = Lineage()
            first = first_step(chain.steps[0])
            owners = lineage.through(chain.steps, raw_owners(first, schema.names))
            self.seen = _describe(self._transformed(data[:ROWS_TRIED]))
            self._owner = np.array(np.broadcast_to(owners, len(self.seen)))
            if (self._owner < 0).any():
                self._tested = " or ".join(dict.fromkeys(lineage.opaque))

    def inputs(self, coding: Coding) -> Inputs:
        """The inputs of a library that codes what it receives in that way."""
        if self._chain.steps:
            return self._settled(Inputs(self._after_steps(coding), self._owner, self._tested))
        code, narrow = coding.coder(self._schema), _narrow_columns(self._schema)
        if not narrow or (coding.single and set(narrow) == {"f4"}):
            return Inputs(code, self._owner)
        return Inputs(lambda values: code(_as_stored(values, narrow)), self._owner)

    def inputs_of(self, trees: Trees, coding: Coding) -> tuple[Trees, Inputs]:
        """Like `inputs`. Steps can make thousands, so only those that the trees test are kept."""
        if trees.feature.max() >= len(self._owner):  # the kernels do not check their indices
            raise Unreadable("its trees test more columns than it is given")
        if not self._chain.steps:
            return trees, self.inputs(coding)
        every = Inputs(self._after_steps(coding), self._owner)
        tested = np.bincount(np.maximum(trees.feature, 0)) > 0
        kept, place = np.flatnonzero(tested), np.append(np.cumsum(tested) - 1, LEAF)

        def of(values: Floats) -> Floats:
            inputs = np.empty((len(values), len(kept)))
            for batch in every.batches(len(values)):
                inputs[batch] = every.of(values[batch])[:, kept]
            return inputs

        renumbered = trees._replace(feature=place[trees.feature].astype(np.int32))
        return renumbered, self._settled(Inputs(of, self._owner[kept], self._tested))

    def encoded(self, encode: Callable[[Any], Floats], sources: list[str]) -> Inputs:
        """The inputs of an estimator that encodes its table itself, each from a named column."""
        numbered = [f"x{at}" for at in range(len(self.seen))]
        for names in (trained_names(self._chain.final), list(self.seen.names), numbered):
            places = {name: at for at, name in enumerate(names)}
            if len(names) == len(self.seen) and places.keys() >= set(sources):
                break
        else:
            raise Unreadable("its terms name columns that it does not receive")
        owner = self._owner[[places[name] for name in sources]]

        def of(values: Floats) -> Floats:
            return np.ascontiguousarray(encode(self._transformed(values)), np.float64)

        return self._settled(Inputs(of, owner, self._tested))

    def _transformed(self, values: Floats) -> Any:
        return ask(self._chain.final, self._chain.transform, self._schema.decode(values))

    def _after_steps(self, coding: Coding) -> Callable[[Floats], Floats]:
        code = coding.coder(self.seen)
        numeric = all(column.kind in ("number", "integer") for column in self.seen.columns)

        def of(values: Floats) -> Floats:
            output = self._transformed(values)
            if hasattr(output, "tocoo"):
                return code(_dense(output, coding.absent))
            if numeric:
                try:
                    return code(np.asarray(output, np.float64))
                except (TypeError, ValueError):  # pandas' NA
                    pass
            table = read_table(output, shown=False)  # afresh, as each batch has its own levels
            return coding.coder(table.schema)(table.values)

        return of

    def _settled(self, inputs: Inputs) -> Inputs:
        if inputs.tested is not None:
            inputs = replace(inputs, owner=probing.find_owners(inputs, self._data))
            probing.require_separate(inputs, probing.varied(self._data, seed=2), self._data)
        return inputs


def _describe(output: Any) -> Schema:
    plain = isinstance(output, np.ndarray) and output.dtype.kind in "fiub" and output.ndim == 2
    if not (plain or hasattr(output, "tocoo")):
        return read_table(output, what="the Pipeline's output").schema
    columns = (Column(f"x{at}", "number", dtype=output.dtype) for at in range(output.shape[1]))
    return Schema(tuple(columns), "numpy", named=False)


def _dense(matrix: Any, absent: float) -> Floats:
    if absent == 0:
        return np.asarray(matrix.toarray(), np.float64)
    entries, dense = matrix.tocoo(), np.full(matrix.shape, absent)
    dense[entries.row, entries.col] = entries.data
    return dense


def _narrow_columns(schema: Schema) -> dict[str, list[int]]:
    """The columns that lose digits on their way to the model, by the type that holds them."""
    narrow: dict[str, list[int]] = {}
    for at, column in enumerate(schema.columns):
        if column.kind == "number" and column.dtype is not np.dtype(np.float64):
            name = str(column.dtype).lower().removesuffix("[pyarrow]")
            if name in _NARROW_FLOATS:
                narrow.setdefault(_NARROW_FLOATS[name], []).append(at)
    return narrow


def _as_stored(values: Floats, narrow: dict[str, list[int]]) -> Floats:
    values = values.copy()
    for dtype, columns in narrow.items():
        values[:, columns] = values[:, columns].astype(dtype)
    return values
