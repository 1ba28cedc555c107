"""The sentence and the code for each chosen factor of an attribution."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._results.attribution import Attribution
from whyfit._review.wording import Wording
from whyfit._table import Column

_MEMBERS_NAMED = 4
_DIGITS = 4  # as in `Column.show`


def as_shown(column: Column, cells: Floats) -> Floats:
    """The cells without the digits that are not shown, so that a long table has few distinct."""
    if column.is_categorical or column.is_temporal:
        return cells
    with np.errstate(divide="ignore", invalid="ignore"):
        unit = 10 ** np.minimum(np.floor(np.log10(np.abs(cells))) + 1 - _DIGITS, 0)
        steps = np.rint(cells / unit)
        # Near a tie, only the formatter can tell which way a number goes.
        return np.where(np.abs(cells / unit - steps) < 0.499, steps * unit, cells)


class Phrases(NamedTuple):
    """An array of texts, most of them repeats: each cell is a position in `texts`."""

    texts: list[str]
    which: Ints

    def put(self, places: Ints, texts: list[str], which: Ints | int = 0) -> None:
        self.which.put(places, len(self.texts) + which)
        self.texts.extend(texts)

    def cells(self) -> Array:
        return np.array(self.texts, object)[self.which]


@dataclass(frozen=True)
class Writer:
    why: Attribution
    words: Wording

    def write(self, picks: Ints, effects: Floats) -> tuple[Phrases, Phrases]:
        """Sentences and codes in the shape of `picks`; the empty text where nothing was picked."""
        words = self.words
        sentences, codes = (Phrases([""], np.zeros(picks.shape, np.intp)) for _ in range(2))
        for feature in np.flatnonzero(np.bincount(picks[picks >= 0])).tolist():
            name, chosen = self.why.features[feature], np.flatnonzero(picks == feature)
            raises = effects.ravel()[chosen] > 0
            for case, places in (("raises", chosen[raises]), ("lowers", chosen[~raises])):
                rows = places // picks.shape[1]
                cells = self.why._rows.values[np.ix_(rows, self.why._columns[feature])]
                facts, which = self._facts(feature, cells)
                written = [words.fill(case, fact=fact, outcome=words.outcome) for fact in facts]
                sentences.put(places, written, which)
                codes.put(places, [words.code(name, case) or name])
                if (code := words.code(name, "missing")) is not None:
                    codes.put(places[np.isnan(cells).all(axis=1)], [code])
        return sentences, codes

    def _facts(self, feature: int, cells: Floats) -> tuple[list[str], Ints]:
        """The facts that these rows' cells make, and which is each row's."""
        name, members = self.why.features[feature], self.why._columns[feature]
        columns = [self.why._rows.schema.columns[at] for at in members]
        if len(members) > 1:
            return self._of_group(name, columns, cells), np.arange(len(cells))
        typical = math.nan if self.why._typical is None else self.why._typical[members[0]]
        usual = float(as_shown(columns[0], np.array(typical)))
        distinct, which = np.unique(as_shown(columns[0], cells[:, 0]), return_inverse=True)
        return self._of_column(name, columns[0], distinct.tolist(), usual), which

    def _of_column(self, name: str, column: Column, cells: list[float], usual: float) -> list[str]:
        words, facts = self.words, []
        label, typical = words.label(name), words.cell(column, usual)
        less, more = ("earlier", "later") if column.kind == "date" else ("below", "above")
        if column.is_categorical or words.names_levels(column):
            less = more = "different"
        for cell in cells:
            value = words.cell(column, cell)
            key = "typical" if value == typical else more if cell > usual else less
            key = "missing" if math.isnan(cell) else "plain" if math.isnan(usual) else key
            facts.append(words.fill(key, label=label, value=value, typical=typical))
        return facts

    def _of_group(self, name: str, columns: list[Column], cells: Floats) -> list[str]:
        words, parts = self.words, []
        for column, own in zip(columns[:_MEMBERS_NAMED], cells.T, strict=False):
            distinct, which = np.unique(as_shown(column, own), return_inverse=True)
            texts = [
                words.fill("member", label=words.label(column.name), value=words.cell(column, cell))
                for cell in distinct.tolist()
            ]
            parts.append(np.array(texts, object)[which].tolist())
        if unnamed := len(columns) - len(parts):
            parts.append([words.fill("more", count=words.numerals(str(unnamed)))] * len(cells))
        label, separator = words.label(name), words.fill("separator")
        return [
            words.fill("missing" if empty else "group", label=label, members=separator.join(texts))
            for empty, *texts in zip(np.asarray(np.isnan(cells).all(axis=1)), *parts, strict=True)
        ]
