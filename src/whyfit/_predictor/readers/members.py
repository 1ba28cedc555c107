"""A model inside a blend: the table that it is given, and its outputs as expressions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import Notes
from whyfit._predictor import offsets
from whyfit._predictor.adapter import ROWS_TRIED, Adapter, Units, ask, model_name
from whyfit._predictor.adapters import recognise
from whyfit._predictor.readers import dispatch, probing
from whyfit._predictor.readers.base import Coding
from whyfit._predictor.readers.expressions import Sum, scores_of, through
from whyfit._predictor.readers.joining import Part, View
from whyfit._predictor.readers.pipeline import EstimatorInputs
from whyfit._predictor.structure import Inputs, Structure, Unreadable
from whyfit._predictor.wrappers import Chain, booster_library, is_a, is_stock, unwrap
from whyfit._table import Column, Schema, Table
from whyfit._trees.links import Link

_MOST_VARIED = 2_048  # columns of a sparse matrix; beyond them, no unknown step is read anyway


class Source(NamedTuple):
    """Where a model's table comes from: some columns of a view, and then a Pipeline's steps."""

    view: View
    data: Floats  # the view's reference rows
    columns: Ints
    steps: tuple[Any, ...] = ()

    @property
    def schema(self) -> Schema:
        schema = self.view.schema
        return schema if self._is_whole else schema.select(self.columns.tolist())

    @property
    def _is_whole(self) -> bool:
        return np.array_equal(self.columns, np.arange(len(self.view.schema)))

    @property
    def rows(self) -> Floats:
        return self.data if self._is_whole else self.data.take(self.columns, axis=1)

    def sample(self) -> Any:
        """Some rows, as the model receives them."""
        return self.given(self.view.sample[:ROWS_TRIED].take(self.columns, axis=1))

    def given(self, values: Floats) -> Any:
        """Any rows, as the model receives them."""
        return Chain(self.steps, None).transform(self.schema.decode(values))

    def trials(self, model: Any) -> Floats:
        """Real rows and, if the classifier takes them, mixed ones that hold every column's ends."""
        rows = self.view.sample.take(self.columns, axis=1)
        if len(self.columns) > _MOST_VARIED:
            return rows
        varied = probing.varied(self.rows, seed=0)[:512]
        try:
            ask(model, model.predict_proba, self.given(varied))
        except ValueError:
            return rows
        return np.vstack([rows, varied])

    def received(self, model: Any) -> Inputs:
        """The numbers that `model` is given."""
        chain = Chain(self.steps, model)
        return EstimatorInputs(chain, self.schema, self.rows).inputs(Coding())

    def part(self, structure: Structure, is_direct: bool = False) -> Part:
        if not self._is_whole:
            structure = replace(structure, inputs=structure.inputs.within(self.columns))
        return Part(structure, self.view, is_direct and not self.steps)

    def each_column(self, inputs: Inputs, weights: Floats) -> Sum:
        """A weighted sum of some inputs."""
        terms = Structure.of_terms(weights[:, None], np.zeros(1), inputs, Link(), precision=0.0)
        return scores_of(self.part(terms))[0]

    def as_array(self, model: Any) -> "Source":
        """The same table as an array, which is what a bag hands on, made once for all members."""
        sample = self.sample()
        array = sample.toarray() if hasattr(sample, "tocoo") else np.asarray(sample)
        if array.dtype.kind not in "fiub" and not self.steps:
            columns = [_in_array(at, column) for at, column in enumerate(self.schema.columns)]
            made = Inputs(np.asarray, np.arange(len(columns)))
        else:
            dtype = np.dtype(np.float32 if array.dtype == np.float32 else np.float64)
            columns = [Column(f"x{at}", "number", dtype=dtype) for at in range(array.shape[1])]
            made = self.received(model)
        made = made.within(self.columns)
        # Reference rows serve a member only to try its unknown steps, and so a sample will do.
        is_wide = array.shape[1] > _MOST_VARIED and hasattr(sample, "tocoo") and not self.steps
        varied = self.data[:0] if is_wide else probing.varied(self.data, seed=0)[:512]
        data = made.of(np.vstack([self.view.sample, varied]))
        schema = Schema(tuple(columns), "numpy", named=False)
        view = View(schema, data[: len(self.view.sample)], self.view, made)
        return Source(view, data, np.arange(len(columns)))


def _in_array(at: int, column: Column) -> Column:
    return replace(column, name=f"x{at}", key=at, dtype=np.dtype(object))


class Member:
    """`blend` gives an output of a model that has members itself, and None for any other."""

    def __init__(
        self,
        model: Any,
        source: Source,
        blend: "Callable[[Member, Units, int], Sum | None]",
        adapter: Adapter | None = None,
    ) -> None:
        own, self._blend = unwrap(model), blend
        self.adapter = adapter or _adapted(model, source)
        self.model, self.source = own.final, source._replace(steps=source.steps + own.steps)
        self.kept: dict[Any, Any] = {}  # its own members, and what was worked out from them
        self._parsed: dispatch.Parsed = {}

    def inner(self, model: Any, source: Source | None = None) -> "Member":
        if id(model) not in self.kept:
            self.kept[id(model)] = Member(model, source or self.source, self._blend)
        member: Member = self.kept[id(model)]
        return member

    def output(self, units: Units, position: int = 0) -> Sum:
        if (units, position) not in self.kept:
            found = self._blend(self, units, position)
            self.kept[units, position] = found or self._read(units, position)
        answer: Sum = self.kept[units, position]
        return answer

    def every(self, units: Units) -> list[Sum]:
        """For each class, or for the second alone if there are two."""
        count = len(self.adapter.classes)
        return [self.output(units, at) for at in range(count == 2, max(1, count))]

    def _read(self, units: Units, position: int) -> Sum:
        if self.adapter.link == "softmax" and units != "prediction":  # all classes from one reading
            if "scores" not in self.kept:
                self.kept["scores"] = scores_of(self.part("probability", 0))
            scores: list[Sum] = self.kept["scores"]
            link = Link("softmax" if units == "probability" else "softmax_logit", position)
            return scores[position] if units == "raw" else through(link, scores)
        part = self.part(units, position)
        return through(part.structure.link, scores_of(part))

    def part(self, units: Units, position: int) -> Part:
        source = self.source
        adapter = replace(self.adapter, model=Chain(source.steps, self.model))
        is_own = is_a(self.model, "TableModel", library="whyfit")
        is_direct = bool(booster_library(self.model)) or (is_stock(self.model) and not is_own)
        marker = getattr(self.model, "missing", None)  # any number, which no probe need hold
        is_direct &= marker is None or marker != marker
        given = adapter, source.schema, source.rows, units, position, self._parsed
        try:
            structure = dispatch.read_any(*given)
        except Unreadable as reason:
            raise of_member(model_name(self.model), reason) from reason
        return source.part(structure, is_direct and not structure.joint)


def of_member(name: str, reason: Unreadable) -> Unreadable:
    return Unreadable(f"its {name} cannot be read: {reason}", expected=reason.expected)


def _adapted(model: Any, source: Source) -> Adapter:
    adapter = recognise.adapt(model, source.sample(), None, Notes())
    last = unwrap(model).final
    if not is_a(last, "TableModel", library="whyfit") or source.steps:
        return adapter
    # It reads its offset from the table, as it does outside a blend.
    table = Table(source.view.sample.take(source.columns, axis=1), source.schema)
    return replace(adapter, offsets=offsets.arranged(model, table, None, None)[1])
