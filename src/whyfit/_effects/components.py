"""The functional decomposition: main and joint effects at given rows, from partial dependence.

With PD(U) the partial dependence on the columns U at a row's own values, a main effect is
PD(j) - PD(), and a joint effect is PD(j, k) - PD(j) - PD(k) + PD(), where k is one column or all
the others.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._effects.fast_pd import UNWANTED, FastPD
from whyfit._effects.ice import from_calls, on_inputs, row_blocks, sweep
from whyfit._estimates import deal, splits_by
from whyfit._masking.background import Background
from whyfit._parallel import track
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.route_notes import no_sum
from whyfit._predictor.structure import Inputs, Structure, Unreadable
from whyfit._settings import settings
from whyfit._table import Schema

_MOST_NUMBERS = 2**27
_MOST_CALLS = 10**9
_GROUPS = 10


@dataclass(frozen=True)
class WantedEffects:
    """The effects that are wanted: first the main effects of `columns`, then the joint ones."""

    columns: list[int]
    pairs: Ints  # [pairs, 2]: positions in `columns`
    against_rest: bool = False  # each column with all the others; the rows must be the background

    def __len__(self) -> int:
        return len(self.columns) * (1 + self.against_rest) + len(self.pairs)

    def names(self, schema: Schema) -> tuple[str, ...]:
        own = [schema.names[at] for at in self.columns]
        joint = own if self.against_rest else [f"{own[a]} × {own[b]}" for a, b in self.pairs]
        return (*own, *joint)


def chosen_columns(schema: Schema, features: Any) -> list[int]:
    columns = range(len(schema)) if features is None else schema.positions(features)
    if not columns:
        raise ValueError("features is empty; list some columns, or leave it out for all.")
    return sorted(set(columns))


def all_pairs(count: int, rows: int) -> Ints:
    require_room(count * (count + 1) // 2, rows)
    return np.array(list(combinations(range(count), 2)), np.intp).reshape(-1, 2)


def require_room(terms: int, rows: int) -> None:
    if terms * rows > _MOST_NUMBERS:
        raise ValueError(
            f"{terms:,} effects at {rows:,} rows are more than the {_MOST_NUMBERS:,} numbers that "
            "are held at once; use fewer rows, or name the columns that matter in features=."
        )


def random_groups(rows: int, seed: int, smallest: int) -> list[Ints]:
    """A sample's positions dealt into groups, whose separate answers show its sampling error."""
    return [split.test for split in splits_by(deal(rows, min(_GROUPS, rows // smallest), seed))]


@dataclass(frozen=True)
class Components:
    """Computes the `terms`, directly if the model's parts add up, and by calling it otherwise."""

    model: BoundModel
    structure: Structure | None
    terms: WantedEffects

    @property
    def is_direct(self) -> bool:
        return self.structure is not None and self.structure.link.is_identity

    def route(self) -> Structure | None:
        """The structure, unless most of the work is left to the model's own calls: then a note."""
        if self.structure is None or self.is_direct or not len(self.terms.pairs):
            return self.structure
        self.model.note_black_box(Unreadable(no_sum(self.model.stated_units), expected=True))
        return None

    @property
    def sweeps(self) -> int:
        """How many predictions one row and one background row cost, unless the route is direct."""
        return len(self.terms.columns) + len(self.terms.pairs)

    @property
    def work_per_row(self) -> int:
        """About how many additions a row costs on a direct route."""
        return (
            self._fast_pd.work_per_row
            if self.structure and self.structure.kind == "tree"
            else len(self.terms)
        )

    def require_affordable(self, rows: int, background: int) -> None:
        require_room(len(self.terms), rows)
        calls = self.sweeps * rows * background
        if not self.is_direct and calls > _MOST_CALLS:
            raise ValueError(
                f"This needs up to {calls:,} predictions, and the limit is {_MOST_CALLS:,}; use "
                "fewer rows, a smaller background, or name the columns that matter in features=."
            )

    def encoded(self, *tables: Floats) -> tuple["Components", list[Floats]]:
        """Equal components, and the tables as those take them, for many calls of `at`.

        A Pipeline's steps cost much the same for few rows as for many, so they are run just once.
        That makes H on 300 sampled rows 2.4 times as fast for a booster, and 5 times for a ridge.
        """
        structure, width = self.structure, len(self.model.schema)
        if structure is None or not self.is_direct:
            return self, list(tables)
        if structure.kind == "linear":
            inputs = Inputs(np.asarray, np.arange(width))
            summed = replace(structure, weights=np.ones((width, 1)), inputs=inputs)
            return replace(self, structure=summed), [
                np.ascontiguousarray(structure.terms(t)) for t in tables
            ]
        # Terms come with one column for each that a table has, so it may not get narrower.
        is_narrower = len(structure.weights) and len(structure.inputs.owner) < width
        if is_narrower or len(structure.inputs.batches(sum(map(len, tables)))) > 1:
            return self, list(tables)
        plain, encoded = on_inputs(structure, *tables)
        return replace(self, structure=plain), encoded

    def at(self, rows: Floats, background: Background) -> Floats:
        """The effects ``[terms, rows]``. Those of trees and of linear terms add up."""
        effects = np.zeros((len(self.terms), len(rows)))
        if self.structure is None or not self.is_direct:
            self._fill_by_sweeps(effects, rows, background)
            return effects
        for part in self.structure.parts():
            if part.kind == "tree":
                self._fast_pd.fill(
                    rows, background.rows, background.weights, *self._places(), effects
                )
            else:
                main = part.terms(rows) - background.mean(part.terms(background.rows))
                effects[: len(self.terms.columns)] += main.T[self.terms.columns]
        return effects

    @cached_property
    def _fast_pd(self) -> FastPD:
        assert self.structure is not None
        return FastPD(self.structure.trees, self.structure.inputs.of, self.structure.inputs.owner)

    def _places(self) -> tuple[Ints, Ints]:
        """Where `FastPD` is to put each effect."""
        terms, count = self.terms, len(self.terms.columns)
        wanted = np.full((len(self.model.schema), 2), UNWANTED, np.int64)
        wanted[terms.columns, 0] = np.arange(count)
        if terms.against_rest:
            wanted[terms.columns, 1] = count + np.arange(count)
        pair_of = np.full((count, count) if len(terms.pairs) else (0, 0), UNWANTED, np.int32)
        first, second = terms.pairs.T
        pair_of[first, second] = pair_of[second, first] = count + np.arange(len(first))
        return wanted, pair_of

    def _fill_by_sweeps(self, effects: Floats, rows: Floats, background: Background) -> None:
        columns, count = self.terms.columns, len(self.terms.columns)
        own = self.model.predict(background.rows)
        mean = float(background.mean(own))
        for at in track(range(self.sweeps), "Partial dependence"):
            with settings(progress=False):
                if at < count:
                    effects[at], without = self._single(rows, background, columns[at], mean)
                    if self.terms.against_rest:
                        effects[count + at] = own - without - mean - effects[at]
                else:
                    first, second = self.terms.pairs[at - count]
                    pair = [columns[first], columns[second]]
                    together = self._pair(rows, background, pair, mean)
                    effects[at] = together - effects[first] - effects[second]

    def _single(
        self, rows: Floats, background: Background, column: int, mean: float
    ) -> tuple[Floats, Floats]:
        """PD(column) at the rows; and PD(all others) at the background, if that is the rows."""
        points, point_of = np.unique(rows[:, column], return_inverse=True)
        shares, total, done = background.shares, np.zeros(len(points)), 0
        without = np.zeros(len(background))
        for curves in sweep(self.model, self.structure, background.rows, [column], [points]):
            block, done = slice(done, done + len(curves)), done + len(curves)
            curves -= mean
            total += np.einsum("i,ij->j", shares[block], curves)
            if self.terms.against_rest:
                without[block] = np.einsum("ij,j->i", curves, np.bincount(point_of, shares))
        return total[point_of], without

    def _pair(self, rows: Floats, background: Background, pair: list[int], mean: float) -> Floats:
        first, second = (np.unique(rows[:, at], return_inverse=True)[1] for at in pair)
        _, example, point_of = np.unique(first * len(rows) + second, True, True)
        points = rows[example][:, pair]
        shares, total = background.shares, np.zeros(len(points))
        for block in row_blocks(len(background), len(points)):
            answers = from_calls(self.model, background.rows[block], pair, points)
            total += np.einsum("i,ij->j", shares[block], answers - mean)
        return total[point_of]
