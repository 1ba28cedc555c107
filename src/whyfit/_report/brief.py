"""What a report is about: the models, the rows, and the record of how each figure was made."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from whyfit._arrays import Array
from whyfit._checks import Notes
from whyfit._model.bound import BoundModel
from whyfit._model.predictor import Predictor, bind
from whyfit._results.attribution import Attribution
from whyfit._results.effect import Effect
from whyfit._results.provenance import Provenance
from whyfit._results.result import Result
from whyfit._table import Table, show_number

R = TypeVar("R", bound=Result)
Drawn = TypeVar("Drawn", Attribution, Effect)


class Subject(NamedTuple):
    name: str
    p: Predictor

    @property
    def title(self) -> str:
        return self.name.capitalize()

    @property
    def model(self) -> BoundModel:
        return bind(self.p)

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.model.adapter.classes

    def about(self, label: Any) -> Predictor:
        return self.p if label is None else self.p.replace(label=label)

    def readable(self, label: Any = None) -> Predictor:
        """The predictor in the units that people think in: a chance, or the target's own."""
        offered = self.model.adapter.available_units
        plain = ("probability",) if self.classes else ("prediction",)
        return self.p.replace(units=next((u for u in plain if u in offered), None), label=label)


@dataclass(frozen=True)
class Brief:
    subjects: tuple[Subject, ...]
    table: Table  # it may hold protected columns that no model takes
    y: Array | None
    target: str | None
    groups: Any = None
    wording: Mapping[str, Any] | None = None
    protected: Any = None
    constraints: Any = None
    n_rows: int = 24
    positions: Sequence[int] = ()
    seed: int = 0
    notes: Notes = field(default_factory=Notes)  # about the data
    methods: dict[tuple[str, str], list[Provenance]] = field(default_factory=dict)

    def made(self, figure: str, subject: Subject, result: R) -> R:
        """Record how a figure was made, for the last section of the page."""
        self.methods.setdefault((figure, subject.name), []).append(result.provenance)
        return result

    def sample(self, count: int) -> Array:
        """The positions of at most `count` rows. Smaller samples lie inside larger ones."""
        return np.sort(np.random.default_rng(self.seed).permutation(len(self.table))[:count])

    def friendly(self, feature: str) -> str:
        return str((self.wording or {}).get("labels", {}).get(feature, feature))

    def reworded(self, message: str) -> str:
        """A message with the reader's names in place of the column names that it quotes."""
        labels = (self.wording or {}).get("labels", {})
        quoted = {repr(str(name)): repr(label) for name, label in labels.items()}
        if not quoted:
            return message
        return re.sub("|".join(map(re.escape, quoted)), lambda name: quoted[name[0]], message)

    def levels(self, column: str) -> dict[str, str]:
        """The reader's words for a column's values, if it has any."""
        words = (self.wording or {}).get("levels", {}).get(column, {})
        return {str(level): word for level, word in words.items()}

    def cell(self, column: str, text: str) -> str:
        return self.levels(column).get(text, text)

    def plain(self, made: Provenance) -> Provenance:
        """A bare class such as 1 says little, so it is spelled out: ``fraud = 1``."""
        is_bare = self.target and made.label is not None and not isinstance(made.label, str)
        return replace(made, label=self.event(made.label)) if is_bare else made

    def worded(self, result: Drawn) -> Drawn:
        """The result with the reader's names in it, for drawing."""
        made = self.plain(result.provenance)
        if isinstance(result, Attribution):
            names = tuple(map(self.friendly, result.features))
            return replace(result, features=names, provenance=made)
        columns = tuple(replace(one, name=self.friendly(one.name)) for one in result._columns)
        return replace(result, _columns=columns, provenance=made)

    def event(self, label: Any) -> str:
        """What a predictor's number is about, such as ``Status = bad``."""
        if label is None:
            return self.friendly(self.target) if self.target else "the outcome"
        return f"{self.friendly(self.target)} = {label}" if self.target else f"class {label}"


def with_columns(table: Table, watched: Table) -> Table:
    """The model's columns, and then the protected ones that it does not take."""
    names = watched.schema.names
    more = watched.select(at for at, name in enumerate(names) if name not in table.schema.names)
    if not more.schema.columns:
        return table
    schema = replace(table.schema, columns=table.schema.columns + more.schema.columns)
    return Table(np.hstack([table.values, more.values]), schema, table.index)


def percent(share: float) -> str:
    if 0.999 < share < 1 or 0 < share < 0.001:
        return "over 99.9%" if share > 0.5 else "under 0.1%"
    if 0 < abs(share - 0.5) < 0.005:  # which side of a decision it falls on matters
        return f"just {'over' if share > 0.5 else 'under'} 50%"
    return f"{share:.0%}" if 0.1 <= share <= 0.9 or share in (0, 1) else f"{share:.1%}"


def amount(number: float, p: Predictor) -> str:
    return percent(number) if p.units == "probability" else show_number(number)


def in_words(items: list[str]) -> str:
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)
