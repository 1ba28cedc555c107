"""The sentence and code for each chosen factor of an attribution, and for each counterfactual."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._checks import Notes, counted
from whyfit._records.result import show_factor
from whyfit._results.attribution import Attribution
from whyfit._results.examples import Change, Examples
from whyfit._results.wording import Wording
from whyfit._table import DAY, Column, Table, show_number

_MEMBERS_NAMED = 4
_ROWS_NAMED = 8
_DIGITS = 4  # as in `Column.show`
_MOST_DIGITS = 12  # numbers that agree so far differ only by rounding


def as_shown(column: Column, cells: Floats) -> Floats:
    """The cells without the digits that are not shown, so that a long table has few distinct."""
    if column.is_categorical or column.is_temporal:
        return cells
    with np.errstate(divide="ignore", invalid="ignore"):
        unit = 10 ** np.minimum(np.floor(np.log10(np.abs(cells))) + 1 - _DIGITS, 0)
        steps = np.rint(cells / unit)
        # Near a tie, only the formatter can tell which way a number goes.
        return np.where(np.abs(cells / unit - steps) < 0.499, steps * unit, cells)


def _distinguished(column: Column, cell: float, usual: float) -> tuple[str, str] | None:
    """Texts for two cells that are usually shown alike; None if nothing real is between them."""
    if column.kind == "date":
        return str(column.value(cell)), str(column.value(usual))
    with np.errstate(over="ignore"):
        narrow = float(np.float32(cell)), float(np.float32(usual))
    if narrow[0] == usual or narrow[1] == cell:  # the same number, once read as float32
        return None
    scale = DAY if column.kind == "duration" else 1
    for digits in range(_DIGITS + 1, _MOST_DIGITS + 1):
        one, other = (show_number(number / scale, digits) for number in (cell, usual))
        if one != other:
            return one, other
    return None


class TextArray(NamedTuple):
    """An array of texts, most of them repeats: each cell is a position in `texts`."""

    texts: list[str]
    which: Ints

    def put(self, places: Ints, texts: list[str], which: Ints | int = 0) -> None:
        self.which.put(places, len(self.texts) + which)
        self.texts.extend(texts)

    def cells(self) -> Array:
        return np.array(self.texts, object)[self.which]


@dataclass(frozen=True)
class SentenceWriter:
    why: Attribution
    words: Wording

    def write(self, picks: Ints, effects: Floats, direction: str) -> tuple[TextArray, TextArray]:
        """Sentences and codes in the shape of `picks`; the empty text where nothing was picked."""
        sentences, codes = (TextArray([""], np.zeros(picks.shape, np.intp)) for _ in range(2))
        for feature in np.flatnonzero(np.bincount(picks[picks >= 0])).tolist():
            own = self.words.codes(self.why.features[feature])
            chosen = np.flatnonzero(picks == feature)
            raises = effects.ravel()[chosen] > 0
            for case, places in (("raises", chosen[raises]), ("lowers", chosen[~raises])):
                rows = places // picks.shape[1]
                cells = self.why._rows.values[np.ix_(rows, self.why._columns[feature])]
                code, empty = getattr(own, case), np.isnan(cells).all(axis=1)
                empty &= own.missing is not None
                sentences.put(places, *self._sentences(feature, case, cells, effects.take(places)))
                # One text cannot be true both of a factor that raises and of one that lowers.
                one_way = direction != "both" or own.raises != own.lowers
                for some, given, fits in ((~empty, code, one_way), (empty, own.missing, True)):
                    codes.put(places[some], [given or ""])
                    if fits and (text := self.words.fixed_text(given or "")) is not None:
                        sentences.put(places[some], [text])
        return sentences, codes

    def _sentences(
        self, feature: int, case: str, cells: Floats, effects: Floats
    ) -> tuple[list[str], Ints]:
        words, (facts, which) = self.words, self._facts(feature, cells)
        if not words.in_factors:
            return [words.fill(case, fact=fact, outcome=words.outcome) for fact in facts], which
        sizes, size = np.unique(effects, return_inverse=True)
        factors, factor = np.unique([show_factor(log) for log in sizes], return_inverse=True)
        pairs, which = np.unique(which * len(factors) + factor[size], return_inverse=True)
        return [
            words.fill("multiplies", fact=facts[fact], outcome=words.outcome, factor=by)
            for fact, by in zip(
                pairs // len(factors),
                map(words.numerals, factors[pairs % len(factors)].tolist()),
                strict=True,
            )
        ], which

    def _facts(self, feature: int, cells: Floats) -> tuple[list[str], Ints]:
        """The facts that these rows' cells make, and which is each row's."""
        name, members = self.why.features[feature], self.why._columns[feature]
        columns = [self.why._rows.schema.columns[at] for at in members]
        if len(members) > 1:
            return self._of_group(name, columns, cells), np.arange(len(cells))
        why, at, column, own = self.why, members[0], columns[0], cells[:, 0]
        usual = math.nan if why._typical is None else float(why._typical[at])
        shown = as_shown(column, own)
        shown = np.where(shown == as_shown(column, np.array(usual)), own, shown)
        distinct, which = np.unique(shown, return_inverse=True)
        cases, which = np.unique(
            2 * which + self._incomparable(at, own, usual), return_inverse=True
        )
        compared = [(other, self.words.cell(column, other)) for other in (usual, math.nan)]
        facts = [
            self._of_cell(name, column, float(distinct[case // 2]), *compared[case % 2])
            for case in cases.tolist()
        ]
        return facts, which

    def _incomparable(self, at: int, cells: Floats, usual: float) -> Bools:
        """The cells that it would mislead to call above or below the typical one."""
        why = self.why
        codes = np.isin(cells, [code for position, code in why._special if position == at])
        if why._average is None:
            return codes
        # Effects are measured from the average. A cell that is above the median and below the
        # mean acts as a low one, so "above the typical" would point the reader the wrong way.
        average = why._average[at]
        between = (usual < cells) & (cells < average) | (average < cells) & (cells < usual)
        return np.asarray(codes | between)

    def _of_cell(self, name: str, column: Column, cell: float, usual: float, typical: str) -> str:
        """One fact. `typical` is `usual` in words, and a NaN `usual` means no comparison."""
        words = self.words
        value = words.cell(column, cell)
        named = words.names_level(column, cell), words.names_level(column, usual)
        if math.isnan(cell):
            key = "missing"
        elif math.isnan(usual):
            key = "plain"
        elif cell == usual:
            key = "typical"
        elif column.is_categorical or (all(named) and words.names_two_levels(column)):
            key = "plain" if value == typical else "different"
        elif any(named):  # words have no order, and a median need not be the most common
            key = "plain"
        else:
            key = (("below", "above"), ("earlier", "later"))[column.kind == "date"][cell > usual]
            if value == typical and (texts := _distinguished(column, cell, usual)):
                value, typical = (
                    words.cell(column, cell, texts[0]),
                    words.cell(column, usual, texts[1]),
                )
            key = "typical" if value == typical else key
        other = words.alternative(column, cell) if key == "typical" else ""
        return words.fill(key, label=words.label(name), value=value, typical=typical, other=other)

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


def read_recourse(recourse: Any, rows: Table) -> Sequence[Examples | None]:
    """One result, or None, for each row."""
    if recourse is None:
        return [None] * len(rows)
    each = [recourse] if isinstance(recourse, Examples) else recourse
    if not isinstance(each, Sequence) or not all(isinstance(e, Examples | None) for e in each):
        raise TypeError(
            "recourse must be the result of whyfit.recourse or whyfit.counterfactuals; "
            f"got {type(recourse).__name__}."
        )
    if len(each) != len(rows):
        raise ValueError(
            f"recourse is for {counted(len(each), 'row')}, but the attribution has {len(rows):,}. "
            "Pick the row, as in reasons(why[0], recourse=...), or pass a list with one result "
            "(or None) for each row."
        )
    return each


def note_searches(each: Sequence[Examples | None], rows: Table, notes: Notes) -> None:
    """Pass on the searches' notes, each once, and with its rows unless it is about them all."""
    about = defaultdict(list)
    for at, found in enumerate(each):
        if found is not None:
            # The last note spells out the reason, which a batch gives beside the row instead.
            last = -1 if found.reason and len(each) > 1 else None
            for note in found.provenance.notes[:last]:
                about[note].append(at if rows.index is None else rows.index[at])
    for note, labels in about.items():
        named = ", ".join(map(str, labels[:_ROWS_NAMED]))
        named += f" and {len(labels) - _ROWS_NAMED:,} more" * (len(labels) > _ROWS_NAMED)
        whose = f"Next step for row{'s' * (len(labels) > 1)} {named}: "
        notes.add(whose * (len(labels) < len(each)) + note)


def next_steps(
    each: Sequence[Examples | None], rows: Table, wording: Wording
) -> tuple[tuple[str, ...], ...]:
    """For each row, one sentence for each of its counterfactuals."""
    return tuple(
        _sentences(found, rows, at, wording) if found else () for at, found in enumerate(each)
    )


def _sentences(found: Examples, rows: Table, row: int, wording: Wording) -> tuple[str, ...]:
    if not found.changes or found._table.schema.names != rows.schema.names:
        raise ValueError(
            "recourse must come from whyfit.counterfactuals on the same predictor; "
            f"got {found._title.splitlines()[0]!r}."
        )
    sentences = []
    for option, changes in enumerate(found.changes):
        _require_same_row(found._table, option, changes, rows, row)
        parts = [_change(change, rows, row, found._table, option, wording) for change in changes]
        if parts:
            joined = wording.fill("and").join(parts)
            sentences.append(wording.fill("next_step", changes=joined, outcome=wording.outcome))
    return tuple(sentences)


def _require_same_row(
    changed: Table, option: int, changes: tuple[Change, ...], rows: Table, row: int
) -> None:
    listed = {name for name, _, _ in changes}
    for at, (ours, theirs) in enumerate(
        zip(rows.schema.columns, changed.schema.columns, strict=True)
    ):
        own, other = rows.values[row, at], changed.values[option, at]
        if ours.name not in listed and ours.value(own) != theirs.value(other):
            raise ValueError(
                f"recourse was found for another row: it has {ours.name} = {theirs.show(other)}, "
                f"and the explained row has {ours.show(own)}. Use the same row in both calls."
            )


def _change(
    change: Change, rows: Table, row: int, changed: Table, option: int, wording: Wording
) -> str:
    name, old_text, new_text = change
    at = rows.schema.position(name)
    column, old, new = rows.schema.columns[at], rows.values[row, at], changed.values[option, at]
    key = "increase" if new > old else "decrease"
    if math.isnan(old):
        key = "supply"
    elif column.is_categorical or column.kind == "date" or math.isnan(new):
        key = "replace"
    # The search's own text has the digits that it takes to cross the model's threshold.
    digits = (None, None) if column.kind == "duration" else (old_text, new_text)
    before = wording.cell(column, old, digits[0])
    after = wording.cell(changed.schema.columns[at], new, digits[1])
    return wording.fill(key, label=wording.label(name), before=before, after=after)
