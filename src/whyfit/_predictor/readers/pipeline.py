"""What the final estimator receives: the table itself, or what a Pipeline's steps make of it."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._predictor.adapter import ROWS_TRIED, ask
from whyfit._predictor.columns import trained_names
from whyfit._predictor.readers import probing
from whyfit._predictor.readers.base import Coding, ParsedTrees
from whyfit._predictor.readers.lineage import Lineage, raw_owners
from whyfit._predictor.structure import Inputs, Structure, Unreadable
from whyfit._predictor.wrappers import Chain, first_step
from whyfit._table import Column, Schema, Table, read_table
from whyfit._trees.ensemble import LEAF
from whyfit._trees.links import Link

_Of = Callable[[Floats], Floats]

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
        return self._inputs_by(lambda given: given._coded(coding), self._owner)

    def _coded(self, coding: Coding) -> _Of:
        if self._chain.steps:
            return self._after_steps(coding)
        code, narrow = coding.coder(self._schema), _narrow_columns(self._schema)
        if not narrow or (coding.single and set(narrow) == {"f4"}):
            return code
        return lambda values: code(_as_stored(values, narrow))

    def _inputs_by(self, make: Callable[["EstimatorInputs"], _Of], owner: Ints) -> Inputs:
        """`make` gives the function for our schema, and again for any wider one."""

        def under(schema: Schema) -> Inputs:
            wider = copy.copy(self)
            wider._schema = schema
            return Inputs(make(wider), owner)

        return self._settled(Inputs(make(self), owner, self._tested, under))

    def varied(self) -> Floats:
        """Rows of the raw table whose cells are mixed, and often rare."""
        return probing.varied(self._data, seed=0)

    def sample(self) -> Table:
        """A few of the rows that the final estimator receives."""
        rows = self._data[:ROWS_TRIED]
        return read_table(self._transformed(rows)) if self._chain.steps else Table(rows, self.seen)

    def structure(self, parsed: ParsedTrees, mix: Floats, link: Link) -> Structure:
        """The trees on their inputs. Steps can make thousands, so only those in use are kept."""
        trees, coding, owner = parsed.combined(mix), parsed.coding, self._owner
        joint = [part.times(mix) for part in parsed.joint]
        read = np.concatenate([np.maximum(trees.feature, 0), *(part.reads for part in joint)])
        if read.max() >= len(owner):  # the kernels do not check their indices
            raise Unreadable("its trees test more columns than it is given")
        if not self._chain.steps:
            plain = Structure.of_trees(trees, self.inputs(coding), link, parsed.precision)
            return replace(plain, joint=tuple(joint))
        tested = np.bincount(read) > 0
        kept, place = np.flatnonzero(tested), np.append(np.cumsum(tested) - 1, LEAF)

        def of(every: Inputs, values: Floats) -> Floats:
            inputs = np.empty((len(values), len(kept)))
            for batch in every.batches(len(values)):
                inputs[batch] = every.of(values[batch])[:, kept]
            return inputs

        renumbered = trees._replace(feature=place[trees.feature].astype(np.int32))
        inputs = self._inputs_by(
            lambda given: partial(of, Inputs(given._after_steps(coding), owner)), owner[kept]
        )
        plain = Structure.of_trees(renumbered, inputs, link, parsed.precision)
        return replace(plain, joint=tuple(part.moved(place) for part in joint))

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

        def of(given: EstimatorInputs, values: Floats) -> Floats:
            return np.ascontiguousarray(encode(given._transformed(values)), np.float64)

        return self._inputs_by(lambda given: partial(of, given), owner)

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
