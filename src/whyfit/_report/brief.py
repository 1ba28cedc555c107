"""What a report is about: the models, the rows, and the record of how each figure was made."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._audit.rows import plain_offsets
from whyfit._checks import Notes
from whyfit._effects.result import Effect
from whyfit._estimates import evenly_by_weight
from whyfit._linear.table.base import TableModel
from whyfit._losses.observed import Observed
from whyfit._masking.background import sample_positions
from whyfit._performance.outcomes import predicts_y
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.predictor import Predictor, bind
from whyfit._records.provenance import Provenance
from whyfit._records.result import Result
from whyfit._report.rare_levels import RareLevels
from whyfit._results.attribution import Attribution
from whyfit._shapley.routes import Options, Routes
from whyfit._table import Column, Table
from whyfit._table.repeats import Repeats, find_repeats

_FEWEST_REFERENCE_ROWS = 10
ROUNDING = 1e-9
CHOSEN = "Chosen rows"
MORE_ROWS = "There are too few reference rows to show this. It takes a larger background table."

R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Subject:
    name: str
    p: Predictor

    @property
    def model(self) -> BoundModel:
        return bind(self.p)

    @cached_property
    def classes(self) -> tuple[Any, ...]:
        return self.model.adapter.classes

    @cached_property
    def predicts_y(self) -> bool:
        return predicts_y(self.model)

    @property
    def can_be_scored(self) -> bool:
        return self.model.adapter.family != "ranking"

    @property
    def lacks_reference(self) -> bool:
        """Whether the reference rows are too few to show which values the columns take."""
        return len(self.model.data) < _FEWEST_REFERENCE_ROWS

    def cutoff_chance(self, label: Any) -> float | None:
        """The chance of `label` above which the model decides for it, if it decides that way."""
        return self.model.in_units(self.model.units, label).threshold_in("probability")

    @cached_property
    def exposure(self) -> str | None:
        model = self.model
        return None if model.exposure is None else model.schema.names[model.exposure]

    def readable(self, label: Any = None) -> Predictor:
        """The predictor in the units that people think in: a chance, or the target's own."""
        offered = self.model.adapter.available_units
        plain = ("probability",) if self.classes else ("probability", "prediction")
        return self.p.replace(units=next((u for u in plain if u in offered), None), label=label)


class Rows(NamedTuple):
    """Rows to explain one by one. They need not be among those that the models are judged on."""

    table: Table
    names: Sequence[str]
    outcomes: Sequence[Any]  # None where it is not known
    groups: Sequence[str]  # why each is shown


@dataclass(frozen=True)
class Brief:
    subjects: tuple[Subject, ...]
    table: Table  # it may hold protected columns that no model takes
    y: Array | None
    target: str | None
    customers: Ints  # a label for each row of the table
    rare: RareLevels
    groups: Any = None
    wording: Mapping[str, Any] | None = None
    protected: Sequence[str] | None = None
    constraints: Any = None
    n_rows: int = 24  # how many the report picks, beside those that are `asked` for
    asked: Rows | None = None
    ids: Array | None = None  # [rows, columns]: texts that name the table's rows
    seed: int = 0
    explainer: Callable[[Options], Routes] | None = None  # the command's, for a saved model
    made_up: bool = False  # whether the reference rows are made up from the model's summaries
    weights: Floats | None = None  # of the table's rows
    unit: str = "customer"  # what to call the rows that share a label in `customers`
    time: str | None = None  # the column by which the rows are later than the training rows
    # The subjects are a linear model, an additive one and a booster. Only the lead is explained.
    prefers_readable: bool = False
    only_first: bool = False  # whether the challenger is just compared, and is not explained
    by: Table | None = None  # one column, for whose segments the performance is given
    notes: Notes = field(default_factory=Notes)  # about the data
    methods: dict[tuple[str, str], list[Provenance]] = field(default_factory=dict)

    @property
    def titles(self) -> list[str]:
        return [one.name.capitalize() for one in self.subjects]

    def explaining(self, lead: Subject) -> "Brief":
        """With the subjects that are explained in full. It shares the notes and the methods."""
        return replace(self, subjects=(lead,)) if self.prefers_readable or self.only_first else self

    @cached_property
    def every_row(self) -> Observed:
        are_alone = np.bincount(self.customers).max() == 1
        own = self.table, self.y, self.weights, None if are_alone else self.customers
        return Observed(self.subjects[0].model, *own, self.seed)

    @cached_property
    def rows(self) -> Observed:
        """Those that have any weight, on which every figure rests."""
        return self.every_row.without_weightless()

    @property
    def is_weighted(self) -> bool:
        return bool((self.rows.all_weights != 1).any())

    @property
    def each_dot(self) -> str:
        return "Each dot is a row" + ", and heavier rows get more dots" * self.is_weighted + "."

    def made(self, figure: str, subject: Subject, result: R) -> R:
        """Record how a figure was made, for the last section of the page."""
        self.methods.setdefault((figure, subject.name), []).append(result.provenance)
        return result

    def explain(self, subject: Subject, labels: list[Any], rows: Table) -> dict[Any, Attribution]:
        """All of a model's classes are valued in one pass."""
        options = Options(groups=self.groups, random_state=self.seed)
        routes = Routes(subject.p, options) if self.explainer is None else self.explainer(options)
        each = routes.by_label(rows, labels).items()
        return {label: self.made("Shapley values", subject, why) for label, why in each}

    def discreet(self, notes: Iterable[str]) -> list[str]:
        return self.rare.masked(notes, [*self.table.schema.names, self.target or ""])

    def drawn(self, count: int) -> tuple[Ints, Floats]:
        """The positions of at most `count` rows, and their weights: how often each was drawn."""
        seen = self.every_row.seen
        if len(seen) <= count:
            return seen, self.rows.all_weights
        picks = sample_positions(len(seen), count, self.seed, self.rows.uneven)
        at, times = np.unique(picks, return_counts=True)
        return seen[at], times.astype(np.float64)

    def sample(self, count: int) -> Observed:
        return self.every_row.take(*self.drawn(count))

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
        is_number = self.target and made.label is not None and not isinstance(made.label, str)
        return replace(made, label=self.event(made.label)) if is_number else made

    def named(self, words: str, made: Provenance) -> str:
        """Words on what was `made`, with the target's own name for its label or "prediction"."""
        if (label := made.label) is not None:
            bare = repr(label) if isinstance(label, str) else f"label {label}"
            words = words.replace(f" of {bare}", f" of {self.event(label)}")
        if self.target is None or self.subjects[0].classes:
            return words
        name = f"predicted {self.event(None)}"
        return re.sub(r"(?<![\w'])prediction(?![\w'])", lambda _: name, words)

    def worded(self, effect: Effect) -> Effect:
        """With the reader's names for its columns and levels, for drawing."""
        columns = tuple(
            replace(
                one,
                name=self.friendly(one.name),
                levels=tuple(self.cell(one.name, str(level)) for level in one.levels),
            )
            for one in effect._columns
        )
        exposure = effect._exposure and self.friendly(effect._exposure)
        return replace(effect, _columns=columns, _exposure=exposure)

    def codes(self, column: Column) -> list[str]:
        """Numbers stay numbers on an axis, so the reader's words for them go beside it."""
        words = {} if column.is_categorical else self.levels(column.name)
        return [f"{value}: {word}" for value, word in words.items()]

    def event(self, label: Any) -> str:
        """What a predictor's number is about, such as ``Status = bad``."""
        if label is None:
            return self.friendly(self.target) if self.target else "the outcome"
        if not self.subjects[0].classes:
            return f"{self.event(None)} (output {label})" if self.target else f"output {label}"
        return f"{self.friendly(self.target)} = {label}" if self.target else f"class {label}"

    def per_unit(self, subject: Subject) -> str:
        name = subject.exposure
        return "" if name is None else f" per unit of {self.friendly(name)}"

    def outcome(self, subject: Subject) -> str:
        """What the model decides for: a class, or an amount above its threshold."""
        rule = subject.model.threshold()
        if rule is None or rule.units != "prediction":
            return self.event(subject.p.label if rule is None else rule.label)
        return f"{self.event(None)} above {rule.shown}"

    def decision(self, subject: Subject) -> str:
        """The threshold in force as a sentence; empty if there is none."""
        if (rule := subject.model.threshold()) is None:
            return ""
        if rule.units == "prediction":
            return f"The {subject.name} flags a row where its prediction is above {rule.shown}."
        what = "the chance" if rule.units == "probability" else "its raw score"
        return (
            f"The {subject.name} decides for {self.outcome(subject)} where {what} is above "
            f"{rule.shown}{', or exactly that' * rule.inclusive}."
        )


def dots(weights: Floats) -> Ints:
    """As many positions as rows, each repeated or left out in proportion to its weight."""
    return evenly_by_weight(weights, len(weights))


def are_offsets(subject: Subject, why: Attribution) -> Bools:
    """For each feature. An offset has its part in a prediction, but the model did not learn it."""
    offsets = set(plain_offsets(subject.model))
    return np.array([offsets.issuperset(columns) for columns in why._columns])


def without_offsets(subject: Subject, why: Attribution) -> Attribution:
    """For ranking the features only, since the values no longer add up."""
    kept = np.flatnonzero(~are_offsets(subject, why))
    return replace(
        why,
        features=tuple(why.features[at] for at in kept),
        values=why.values[:, kept],
        std_error=why.std_error[:, kept],
        _columns=tuple(why._columns[at] for at in kept),
    )


def rare_levels(subjects: Sequence[Subject], table: Table, repeats: Repeats | None) -> RareLevels:
    """Judged by the report's rows, the reference rows, and what a model kept of its own."""
    rare = RareLevels()
    rare.count(table, repeats)
    for one in subjects:
        model = one.p.model
        own = model._reference() if isinstance(model, TableModel) else None
        for rows in filter(None, (Table(one.model.data, one.model.schema), own)):
            rare.count(rows, find_repeats(rows))
    return rare


def percent(share: float, cutoff: float | None = None) -> str:
    """Near the `cutoff` of a decision, it says on which side the share is."""
    ends = () if cutoff is None or share == cutoff else (share, cutoff)
    if cutoff is not None and len({percent(end).replace(".0%", "%") for end in ends}) == 1:
        return f"just {'over' if share > cutoff else 'under'} {100 * cutoff:.6g}%"
    if 0.999 < share < 1 or 0 < share < 0.001:
        return "over 99.9%" if share > 0.5 else "under 0.1%"
    return f"{share:.0%}" if 0.1 <= share <= 0.9 or share in (0, 1) else f"{share:.1%}"


def in_words(items: list[str]) -> str:
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)
