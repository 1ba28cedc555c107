"""A model from `fit_additive` or `fit_scorecard`: its own curves and pairs, and its points."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from whyfit._additive.effect import effect_of
from whyfit._additive.model import AdditiveModel
from whyfit._additive.record import AdditiveTerm
from whyfit._additive.scorecard import Scorecard
from whyfit._additive.terms import Side, score_of, sides_of
from whyfit._checks import counted
from whyfit._effects.result import Effect
from whyfit._report.blocks import Block, Figure, Grid
from whyfit._report.brief import Brief, Subject, in_words
from whyfit._report.effect_figures import figures
from whyfit._report.rare_levels import RARE
from whyfit._results.attribution import signed
from whyfit._table import Column, show_number

_CURVES_DRAWN, _PAIRS_DRAWN, _UNUSED_NAMED = 8, 2, 8
_BINS_SHOWN = 40


def is_additive(subject: Subject) -> bool:
    return isinstance(subject.p.model, AdditiveModel)


class Curves:
    """Of several `labels`, each term is drawn for the one whose score it moves most."""

    def __init__(self, brief: Brief, subject: Subject, labels: Sequence[Any]) -> None:
        self._brief, self._subject, self._labels = brief, subject, labels
        self._fit = fit = subject.p.model._fitted()
        # A model that was fitted to an array takes the predictor's names by position.
        self._names = fit.schema.names if fit.schema.named else subject.p.features
        self._singles = [term for term in fit.parts if len(term.axes) == 1]
        self._pairs = [term for term in fit.parts if len(term.axes) == 2]

    def effects(self) -> list[Block]:
        name, fit = self._subject.name, self._fit
        if not fit.parts:
            return [Block(text=f"The {name} has no curves: no column showed an effect.")]
        drawn = self._figures[: min(len(self._singles), _CURVES_DRAWN)]
        text = f"These curves are the {name} itself: read a row's value off each"
        text += ", and off each pair below," * bool(self._pairs)
        text += (
            " and multiply the factors. ×1 is the typical row."
            if fit.power
            else " and add them up. Zero is the average row."
        )
        if len(self._labels) > 1:
            text = (
                f"The {name} has a curve for each column and class. Each column is drawn for the "
                "class that it moves most, so only curves of one class add up. Zero is the "
                "average row."
            )
        text += (
            " The strongest comes first, and all share one scale. Bands and lines are 95% "
            "intervals, and the marks along the bottom show where the training rows lie. "
            "Columns that carry the same information share their effect, and have wide bands."
        )
        if len(drawn) < len(self._singles):
            text += f" These are the top {len(drawn)} of {len(self._singles):,}."
        used = {*fit.columns_kept(), *fit.offsets.columns}
        if unused := [self._name(Side(at)) for at in range(len(self._names)) if at not in used]:
            if len(unused) > _UNUSED_NAMED:
                unused = [counted(len(unused), "column")]
            text += f" It makes no use of {in_words(unused)}."
        found = [Block("", text, figures=drawn)]
        if len(drawn) < len(self._singles):
            heading = f"The sizes of all {len(self._singles):,} curves"
            found.append(Block(heading, grid=self._sizes("Column", self._singles), folded=True))
        return found + self._card()

    def interactions(self) -> Block:
        name, count = self._subject.name, len(self._pairs)
        if not count:
            return Block(text=f"The {name} has no interactions: each column acts on its own.")
        text = (
            f"The {name} has {counted(count, 'pair')} of columns whose effects depend on each "
            "other, and no other interaction."
        )
        drawn = self._figures[-min(count, _PAIRS_DRAWN) :]
        return Block("", text, self._sizes("Pair", self._pairs), drawn)

    @cached_property
    def _figures(self) -> list[Figure]:
        """The strongest curves, then the strongest pairs."""
        terms = self._singles[:_CURVES_DRAWN] + self._pairs[:_PAIRS_DRAWN]
        effects = [self._effect(term) for term in terms]
        return figures(self._brief, [self._caption(term) for term in terms], effects)

    def _effect(self, term: AdditiveTerm) -> Effect:
        fit, brief = self._fit, self._brief

        def size(label: Any) -> float:
            return float((term.shares * term.values[..., score_of(fit, label)[1]] ** 2).sum())

        sides = sides_of(fit, term)
        effect = effect_of(fit, sides, max(self._labels, key=size))
        brief.made("Curves", self._subject, effect)
        columns = tuple(map(self._worded, sides, effect._columns))
        return replace(effect, _columns=columns)

    def _worded(self, side: Side, column: Column) -> Column:
        own = self._names[side.position]
        unit = (self._brief.wording or {}).get("units", {}).get(own)
        if column.kind != "category":
            return replace(column, name=self._name(side) + (f" ({unit})" if unit else ""))
        texts = [self._level(side.position, str(level)) for level in column.levels]
        return replace(column, name=self._name(side), levels=tuple(texts))

    def _level(self, at: int, text: str) -> str:
        return RARE if text in self._hidden[at] else self._brief.cell(self._names[at], text)

    @cached_property
    def _hidden(self) -> list[set[str]]:
        """For each column. The model counted rows, and the page counts customers too."""
        columns = self._fit.schema.columns
        rare = (np.flatnonzero(~self._brief.rare.may_name(column)) for column in columns)
        return [{str(c.levels[at]) for at in own} for c, own in zip(columns, rare, strict=True)]

    def _name(self, side: Side) -> str:
        name = self._brief.friendly(self._names[side.position])
        return name if side.cycle is None else f"{name} ({side.cycle})"

    def _title(self, term: AdditiveTerm) -> str:
        return " × ".join(map(self._name, sides_of(self._fit, term)))

    def _caption(self, term: AdditiveTerm) -> str:
        columns, sides = self._fit.schema.columns, sides_of(self._fit, term)
        own = (replace(columns[side.position], name=self._names[side.position]) for side in sides)
        keys = [key for column in own for key in self._brief.codes(column)]
        return self._title(term) + f" ({'; '.join(keys)})" * bool(keys)

    def _sizes(self, heading: str, terms: Sequence[AdditiveTerm]) -> Grid:
        in_factors, strongest = bool(self._fit.power), self._fit.parts[0].spread
        rows = [
            [
                self._title(term),
                signed(term.spread, True) if in_factors else show_number(term.spread, 2),
                f"{term.spread / strongest:.0%}",
            ]
            for term in terms
        ]
        size = "Typical factor" if in_factors else "Typical effect"
        size += f" on {self._brief.event(self._subject.p.label)}"
        size += {"binomial": " (log-odds)", "multinomial": " (raw score)"}.get(self._fit.family, "")
        return Grid([heading, size, "Against the strongest term"], rows)

    def _card(self) -> list[Block]:
        card, names = self._subject.p.model, self._fit.schema.names
        if not isinstance(card, Scorecard):
            return []
        # Only the levels are reworded here, since the reader may give two columns one name.
        shown = card._worded(str, lambda name, text: self._level(names.index(name), text))
        friendly = dict(zip(names, map(self._brief.friendly, self._names), strict=True))
        rows = [
            [
                friendly.get(name, name),
                words,
                f"{count:,}",
                f"{rate:.1%}" * (rate >= 0),
                str(points),
            ]
            for name, words, count, rate, points in shown.summary().itertuples(index=False)
        ]
        text = (
            "A row's total is the base points, plus those of its bin in each column. "
            f"{card.points_at_odds:g} points stand for odds of {card.odds:g} to 1 on "
            f"{self._brief.event(card.good_)}, and {card.double:g} more double them."
        )
        grid = Grid(["Column", "Bin", "Training rows", "Bad rate", "Points"], rows, 2)
        return [Block("The card", text, grid, folded=len(rows) > _BINS_SHOWN)]
