"""Every word that a reason can hold, and the user's replacements for them."""

import string
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from whyfit._checks import listing, suggestion
from whyfit._records.provenance import Provenance
from whyfit._table import DAY, Column, Schema, show_number

_COMPARED = ("label", "value", "typical")
_CHANGED = ("label", "before", "after")

# Each template's English text, and the placeholders that it may use.
TEMPLATES: dict[str, tuple[str, tuple[str, ...]]] = {
    "raises": ("{fact}. This raises {outcome}.", ("fact", "outcome")),
    "lowers": ("{fact}. This lowers {outcome}.", ("fact", "outcome")),
    "multiplies": ("{fact}. This multiplies {outcome} by {factor}.", ("fact", "outcome", "factor")),
    "outcome": ("the model's score for class {class}", ("class",)),
    "above": ("The {label} is {value}, above the typical {typical}", _COMPARED),
    "below": ("The {label} is {value}, below the typical {typical}", _COMPARED),
    "later": ("The {label} is {value}, later than the typical {typical}", _COMPARED),
    "earlier": ("The {label} is {value}, earlier than the typical {typical}", _COMPARED),
    "different": ("The {label} is {value}, while the most common is {typical}", _COMPARED),
    "typical": ("The {label} is {value} rather than {other}", (*_COMPARED, "other")),
    "another": ("another value", ()),
    "plain": ("The {label} is {value}", ("label", "value")),
    "missing": ("No {label} was given", ("label",)),
    "group": ("For {label}, the details are {members}", ("label", "members")),
    "member": ("{label}: {value}", ("label", "value")),
    "separator": ("; ", ()),
    "more": ("and {count} more", ("count",)),
    "absent": ("not given", ()),
    "next_step": ("The model's answer would change if {changes}.", ("changes", "outcome")),
    "increase": ("the {label} rose from {before} to {after}", _CHANGED),
    "decrease": ("the {label} fell from {before} to {after}", _CHANGED),
    "replace": ("the {label} were {after} instead of {before}", _CHANGED),
    "supply": ("the {label} were given as {after}", ("label", "after")),
    "and": (" and ", ()),
    "quantity": ("{value} {unit}", ("value", "unit")),
    "level": ("“{value}”", ("value",)),
    "days": ("{value} days", ("value",)),
    "yes": ("yes", ()),
    "no": ("no", ()),
    "digits": (string.digits, ()),
    "decimal": (".", ()),
    "thousands": (",", ()),
}
_ENGLISH = {key: text for key, (text, _) in TEMPLATES.items()}
SECTIONS = ("labels", "units", "codes", "texts", "levels", "templates")


class Codes(NamedTuple):
    raises: str
    lowers: str
    missing: str | None = None


class Wording:
    """A checked `wording` argument."""

    def __init__(
        self, wording: Any, schema: Schema, features: Sequence[str], made: Provenance
    ) -> None:
        given = {} if wording is None else _mapping("wording", wording, SECTIONS)
        names = dict.fromkeys([*schema.names, *features]) if given else {}

        def section(name: str, known: Collection[str], read: Any = _mapping) -> dict[str, Any]:
            return read(f"wording[{name!r}]", given[name], known) if name in given else {}

        self._labels: dict[str, str] = section("labels", names, _texts)
        self._units: dict[str, str] = section("units", names, _texts)
        for name, unit in self._units.items():
            _check_placeholders(f"wording['units'][{name!r}]", unit, ("value",))
        self._codes = {name: _codes(name, code) for name, code in section("codes", names).items()}
        self.has_codes = bool(self._codes)
        known = [name for name in features if name not in self._codes] if "texts" in given else []
        known += [code for codes in self._codes.values() for code in codes if code is not None]
        self._texts: dict[str, str] = section("texts", known, _texts)
        self._levels = {
            name: _texts(f"wording['levels'][{name!r}]", levels)
            for name, levels in section("levels", schema.names).items()
        }
        own = section("templates", TEMPLATES, _texts)
        for key, text in own.items():
            _check_placeholders(f"The template {key!r}", text, TEMPLATES[key][1])
        self._templates = _ENGLISH | _english(made) | own
        # Wording that has its own sentences, perhaps in another language, keeps them.
        has_own = "multiplies" not in own and not own.keys().isdisjoint({"raises", "lowers"})
        self.in_factors = made.in_factors and not has_own
        self._numerals = self._numeral_table() if own else {}
        self.outcome = self.fill("outcome", **{"class": made.label})

    def fill(self, key: str, **words: Any) -> str:
        return self._templates[key].format_map(words)

    def label(self, name: str) -> str:
        return self._labels.get(name, name)

    def codes(self, name: str) -> Codes:
        return self._codes.get(name) or Codes(name, name)

    def fixed_text(self, code: str) -> str | None:
        return self._texts.get(code)

    def named_levels(self, column: Column, *cells: float) -> int:
        """How many of the cells the wording has a name for."""
        names = self._levels.get(column.name)
        return sum(column.show(cell) in names for cell in cells) if names else 0

    def quotes(self, column: Column) -> bool:
        """Whether it has no name for any of the column's cells, and so quotes them all."""
        return column.name not in self._levels

    def names_two_levels(self, column: Column) -> bool:
        return len(self._levels.get(column.name, ())) == 2

    def alternative(self, column: Column, cell: float) -> str:
        """What a cell might have been instead: the other of two levels, if it may be named."""
        if len(column.levels) == 2 and not column.withheld and column.is_common(1 - cell):
            return self.cell(column, 1 - cell)
        named = self._levels.get(column.name, {})
        if set(named) == {"0", "1"} and column.show(cell) in named and not column.is_categorical:
            return named["0" if cell else "1"]
        return self.fill("another")

    def numerals(self, text: str) -> str:
        return text.translate(self._numerals) if self._numerals else text

    def cell(self, column: Column, cell: float, digits: str | None = None) -> str:
        """A cell in the reader's words. `digits` is a number's text, if it is already written."""
        if cell != cell:
            return self.fill("absent")
        text = column.show(cell) if digits is None or column.is_categorical else digits
        if column.name in self._levels and text in self._levels[column.name]:
            return self._levels[column.name][text]
        if column.kind == "boolean":
            return self.fill("yes" if column.value(cell) else "no")
        if column.kind == "category":
            return self.fill("level", value=text)
        if column.kind == "duration" and column.step != DAY and 0 <= cell < DAY:
            return str(column.value(cell)).removeprefix("0 days ")  # as on a clock
        if column.kind == "duration":
            return self.fill("days", value=self.numerals(digits or show_number(cell / DAY)))
        text, unit = self.numerals(text), self._units.get(column.name)
        if not unit:
            return text
        if "{value}" in unit:
            return unit.format(value=text)
        return self.fill("quantity", value=text, unit=unit)

    def _numeral_table(self) -> dict[int, str]:
        digits = self.fill("digits")
        if len(digits) != 10:
            raise ValueError(
                f"The template 'digits' must be the ten digits from zero to nine; got {digits!r}."
            )
        theirs = [*digits, self.fill("decimal"), self.fill("thousands")]
        pairs = zip(string.digits + ".,", theirs, strict=True)
        return {ord(ours): other for ours, other in pairs if ours != other}


def _english(made: Provenance) -> dict[str, str]:
    """The defaults that depend on what was explained, and on whom it was compared with."""
    texts = {"outcome": _english_outcome(made)}
    if made.borderline:
        for key in ("above", "below", "later", "earlier", "different"):
            texts[key] = TEMPLATES[key][0] + " among borderline cases"
    return texts


def _english_outcome(made: Provenance) -> str:
    if made.difference:
        return "the first model's lead over the second" + " for “{class}”" * (
            made.label is not None
        )
    if made.link is not None:
        which = "" if made.label is None else " for {class}"
        if made.in_factors:
            named = (made.target or "").replace("{", "{{").replace("}", "}}")
            return f"the expected {named}{which}" if named else f"the model's prediction{which}"
        return f"the {made.link} of the model's prediction{which}"
    if made.label is None:
        return f"the model's {'prediction' if made.units in (None, 'prediction') else 'score'}"
    if isinstance(made.label, str):
        return "the model's score for “{class}”"
    if made.units == "prediction":
        return "the model's prediction for {class}"
    return TEMPLATES["outcome"][0]


def _mapping(what: str, given: Any, known: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(given, dict | Mapping):
        raise TypeError(f"{what} must be a mapping, such as a dict; got {given!r}.")
    entries = {str(key): value for key, value in given.items()}
    allowed = set(entries if known is None else known)
    for key in entries:
        if key not in allowed:
            raise ValueError(f"{what} has the unknown key {key!r}. {suggestion(key, known or ())}")
    return entries


def _texts(what: str, given: Any, known: Collection[str] | None = None) -> dict[str, str]:
    entries = _mapping(what, given, known)
    for key, text in entries.items():
        if not isinstance(text, str):
            raise TypeError(f"{what}[{key!r}] must be text; got {text!r}.")
    return entries


def _codes(name: str, given: Any) -> Codes:
    if isinstance(given, str):
        return Codes(given, given)
    what = f"wording['codes'][{name!r}]"
    by_case = given if isinstance(given, Mapping) else {"raises": given, "lowers": given}
    cases = _mapping(what, by_case, Codes._fields)
    if any(isinstance(code, bool) or not isinstance(code, str | int) for code in cases.values()):
        raise TypeError(f"{what} must be text or a whole number; got {given!r}.")
    return Codes(name, name)._replace(**{case: str(code) for case, code in cases.items()})


def _check_placeholders(what: str, text: str, allowed: Sequence[str]) -> None:
    """Only bare names pass, so that filling a template can do nothing but insert text."""
    try:
        parts = list(string.Formatter().parse(text))
    except ValueError as error:
        raise ValueError(
            f"{what} cannot be read ({error}): {text!r}. Write a literal brace twice."
        ) from None
    for _, name, form, conversion in parts:
        if name is not None and (name not in allowed or form or conversion):
            whole = name + (f"!{conversion}" if conversion else "") + (f":{form}" if form else "")
            choices = listing(f"{{{one}}}" for one in allowed) or "none"
            raise ValueError(
                f"{what} has the unknown placeholder {{{whole}}}. It may use {choices}."
            )
