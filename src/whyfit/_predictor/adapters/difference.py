"""Two predictors as one model, which answers with the first one's number less the second's."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import QuietNotes
from whyfit._predictor.adapter import Units, model_name
from whyfit._table import Schema, Table, conform

if TYPE_CHECKING:
    from whyfit._predictor.bound import BoundModel

HAS_NO_TARGET = (
    "p - q is a difference between two models, and predicts no target, so it cannot be scored, "
    "audited or refitted. Pass p and q one at a time, or compare them with "
    "performance(p, X, y, against=q) or weak_spots(p, X, y, against=q)."
)


class Side(NamedTuple):
    model: "BoundModel"
    columns: tuple[int, ...]  # where its columns stand in the shared table

    def fresh(self, label: Any) -> "BoundModel":
        """For one use, which leaves no trace in the predictor that it came from."""
        model = self.model
        return replace(model, label=label, notes=QuietNotes(), sent=type(model.sent)(), given=[])

    def recoded(self, table: Table, schema: Schema) -> Table:
        """Its columns of the shared table under `schema`, with any levels that this lacks."""
        own = table.select(self.columns)
        pairs = zip(own.schema.columns, schema.columns, strict=True)
        columns = tuple(replace(ours, name=theirs.name, key=theirs.key) for ours, theirs in pairs)
        return conform(
            Table(own.values, replace(own.schema, columns=columns)), schema, QuietNotes()
        )

    def predict(self, table: Table, label: Any) -> Floats:
        own = self.recoded(table, self.model.schema)
        return replace(self.fresh(label), schema=own.schema).predict(own.values)


@dataclass(frozen=True, eq=False, repr=False)
class Difference:
    """The ``model`` of ``p - q``."""

    sides: tuple[Side, Side]
    schema: Schema
    units: Units  # of both sides
    link_name: str | None
    labels: tuple[Any, ...]  # those that both have

    def of(self, table: Table, label: Any) -> Floats:
        first, second = (side.predict(table, label) for side in self.sides)
        return first - second

    def predict(self, rows: Any) -> Floats:
        """A column for each label, if there are any."""
        table = conform(rows, self.schema, QuietNotes())
        if not self.labels:
            return self.of(table, None)
        return np.column_stack([self.of(table, label) for label in self.labels])

    def __repr__(self) -> str:
        models = (side.model.adapter.model for side in self.sides)
        return " - ".join(f"({m})" if isinstance(m, Difference) else model_name(m) for m in models)

    @property
    def __name__(self) -> str:
        return repr(self)

    def __getstate__(self) -> dict[str, Any]:
        sides = tuple(side._replace(model=replace(side.model, cache={})) for side in self.sides)
        return vars(self) | {"sides": sides}
