"""The sentence and code for each chosen factor of an attribution, and for each counterfactual."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import Notes, counted
from whyfit._predictor.route_notes import is_on_route
from whyfit._records.result import show_factor
from whyfit._results.attribution import Attribution
from whyfit._results.examples import Change, Examples
from whyfit._results.wording import Wording
from whyfit._table import DAY, Column, Table, show_number

_BLANK = "\0"  # in place of a cell's text, in a sentence that many cells share
_FEW_ROWS = 16  # for which finding the distinct cases would cost more than it saves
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


class _Cases(NamedTuple):
    """One of each distinct sentence of a feature."""

    cells: Floats  # [cases, the feature's columns]
    effects: Floats
    kinds: Ints  # equal where the effect is worded alike


class _Norm(NamedTuple):
    """What a column's cells are compared with."""

    column: Column
    usual: float
    text: str  # `usual` in words
    average: float
    codes: list[float]

    def misleads(self, cells: Any) -> Any:
        """Whether it would mislead to call a cell, or each of many, above or below the typical."""
        # Effects are measured from the average. A cell that is above the median and below the
        # mean acts as a low one, so "above the typical" would point the reader the wrong way.
        usual, average = self.usual, self.average
        found = (usual < cells) & (cells < average) | (average < cells) & (cells < usual)
        for code in self.codes:
            found = found | (cells == code)
        return found


class SentenceWriter:
    """`_reason` words one factor. Of a long table, it is asked once for each form of sentence."""

    def __init__(self, why: Attribution, words: Wording, direction: str) -> None:
        self.why, self.words, self.direction = why, words, direction
        self._members: dict[tuple[int, float], str] = {}
        self._norms: dict[int, _Norm] = {}

    def write(self, picks: Ints, effects: Floats) -> tuple[TextArray, TextArray]:
        """Sentences and codes in the shape of `picks`; the empty text where nothing was picked."""
        which, sentences, codes = np.zeros(picks.shape, np.intp), [""], [""]
        values, members = self.why._rows.values, self.why._columns
        if len(picks) <= _FEW_ROWS:
            for row, own in enumerate(zip(picks.tolist(), effects.tolist(), strict=True)):
                for rank, (feature, effect) in enumerate(zip(*own, strict=True)):
                    if feature >= 0:
                        cells = [values.item(row, at) for at in members[feature]]
                        sentence, code = self._reason(feature, cells, effect)
                        which[row, rank] = len(sentences)
                        sentences.append(sentence)
                        codes.append(code)
        else:
            for feature in np.flatnonzero(np.bincount(picks[picks >= 0])).tolist():
                places = np.flatnonzero(picks == feature)
                rows = values[np.ix_(places // picks.shape[1], members[feature])]
                cases, case = self._distinct(feature, rows, effects.take(places))
                which.put(places, len(sentences) + case)
                texts, own_codes = self._reasons(feature, cases)
                sentences += texts
                codes += own_codes
        return TextArray(sentences, which), TextArray(codes, which)

    def _distinct(self, feature: int, cells: Floats, effects: Floats) -> tuple[_Cases, Ints]:
        """One case for each text that these rows get, and which is each row's."""
        why, members = self.why, self.why._columns[feature]
        columns = [why._rows.schema.columns[at] for at in members]
        if len(members) > 1:
            cells = np.column_stack(list(map(as_shown, columns, cells.T)))
            first: Ints = np.arange(len(cells))
            fact = first
        else:
            own, norm = cells[:, 0], self._norm(members[0])
            # Beside the typical value, a sentence may take more digits to tell the two apart.
            near = np.isclose(own, norm.usual, rtol=10.0 ** (1 - _DIGITS), atol=0)
            shown = np.unique(np.where(near, own, as_shown(columns[0], own)), return_inverse=True)
            first, fact = _firsts(2 * shown[1] + norm.misleads(own))
        kind = 1 * (effects > 0)
        if self.words.in_factors:
            sizes, size = np.unique(effects, return_inverse=True)
            factor = np.unique([show_factor(log) for log in sizes], return_inverse=True)[1]
            kind += 2 * factor[size]
        some, case = _firsts(fact * (kind.max() + 1) + kind)
        return _Cases(cells[first[fact[some]]], effects[some], kind[some]), case

    def _reasons(self, feature: int, cases: _Cases) -> tuple[Sequence[str], Sequence[str]]:
        """Sentences and codes. An amount has thousands of cases, but few forms of sentence."""
        (cells, effects, kinds), words = cases, self.words
        norm = self._norm(self.why._columns[feature][0])
        if cells.shape[1] > 1 or norm.column.is_categorical or not words.quotes(norm.column):
            pairs = zip(cells.tolist(), effects.tolist(), strict=True)
            sentences, codes = zip(*(self._reason(feature, *pair) for pair in pairs), strict=True)
            return sentences, codes
        own = cells[:, 0]
        texts = [words.cell(norm.column, cell) for cell in own.tolist()]
        apart = np.isnan(own) | np.array([text == norm.text for text in texts])
        shared = 4 * kinds + 2 * norm.misleads(own) + (own > norm.usual)
        some, form = _firsts(np.where(apart, -1 - np.arange(len(own)), shared))
        forms, codes = zip(
            *(
                self._reason(feature, [own.item(at)], effects.item(at), not apart[at])
                for at in some
            ),
            strict=True,
        )
        each = form.tolist()
        filled = [forms[at].replace(_BLANK, text) for at, text in zip(each, texts, strict=True)]
        return filled, [codes[at] for at in each]

    def _reason(
        self, feature: int, cells: list[float], effect: float, blank: bool = False
    ) -> tuple[str, str]:
        """The sentence and the code. With `blank`, the cell's own text is left open."""
        words, name = self.words, self.why.features[feature]
        case, empty = "raises" if effect > 0 else "lowers", all(map(math.isnan, cells))
        raises, lowers, missing = words.codes(name)
        # One text cannot be true both of a factor that raises and of one that lowers.
        code, fits = raises if effect > 0 else lowers, self.direction != "both" or raises != lowers
        if empty and missing is not None:
            code, fits = missing, True
        if fits and (text := words.fixed_text(code)) is not None:
            return text, code
        if empty:
            fact = words.fill("missing", label=words.label(name))
        elif len(cells) > 1:
            fact = self._of_group(feature, cells)
        else:
            fact = self._of_cell(name, self._norm(self.why._columns[feature][0]), cells[0], blank)
        if not words.in_factors:
            return words.fill(case, fact=fact, outcome=words.outcome), code
        factor = words.numerals(show_factor(effect))
        return words.fill("multiplies", fact=fact, outcome=words.outcome, factor=factor), code

    def _norm(self, at: int) -> _Norm:
        if at not in self._norms:
            why, column = self.why, self.why._rows.schema.columns[at]
            usual = math.nan if why._typical is None else why._typical.item(at)
            average = math.nan if why._average is None else why._average.item(at)
            codes = [code for position, code in why._special if position == at]
            self._norms[at] = _Norm(column, usual, self.words.cell(column, usual), average, codes)
        return self._norms[at]

    def _of_cell(self, name: str, norm: _Norm, cell: float, blank: bool) -> str:
        words, column, typical = self.words, norm.column, norm.text
        usual = math.nan if norm.misleads(cell) else norm.usual  # NaN for no comparison
        value = _BLANK if blank else words.cell(column, cell)
        named = words.named_levels(column, cell, usual)
        if math.isnan(usual):
            key = "plain"
        elif cell == usual:
            key = "typical"
        elif column.is_categorical or (named == 2 and words.names_two_levels(column)):
            key = "plain" if value == typical else "different"
        elif named:  # words have no order, and a median need not be the most common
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

    def _of_group(self, feature: int, cells: list[float]) -> str:
        words = self.words
        parts = list(map(self._member, self.why._columns[feature][:_MEMBERS_NAMED], cells))
        if unnamed := len(cells) - len(parts):
            parts.append(words.fill("more", count=words.numerals(str(unnamed))))
        label = words.label(self.why.features[feature])
        return words.fill("group", label=label, members=words.fill("separator").join(parts))

    def _member(self, at: int, cell: float) -> str:
        key = (at, cell if cell == cell else math.nan)  # a dict finds a NaN only by its identity
        if key not in self._members:
            words, column = self.words, self.why._rows.schema.columns[at]
            label, value = words.label(column.name), words.cell(column, cell)
            self._members[key] = words.fill("member", label=label, value=value)
        return self._members[key]


def _firsts(keys: Ints) -> tuple[Ints, Ints]:
    """A position of each distinct key, and which of them each key is."""
    distinct, which = np.unique(keys, return_inverse=True)
    some = np.empty(len(distinct), np.intp)
    some[which] = np.arange(len(keys))
    return some, which


def read_recourse(recourse: Any, rows: Table) -> Sequence[Examples | None]:
    """One result, or None, for each row."""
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
            for note in [note for note in found.provenance.notes if not is_on_route(note)][:last]:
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
