"""The pieces that a page is made of. Their text is escaped when the page is rendered."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from whyfit._report.marks import Mark

Ticks = Sequence[tuple[float, str]]  # each is a place in the marks' box, and its number
Legend = Sequence[tuple[str, str]]  # each is a kind of mark, and what it stands for


class Bar(NamedTuple):
    """One line of `Bars`. Its words say all that its marks show."""

    label: str
    text: str
    marks: Sequence[Mark]
    note: str = ""  # in small print below the label
    kind: str = ""


@dataclass(frozen=True)
class Bars:
    """A figure with a line for each name: a table, so that the browser lays out the names."""

    caption: str
    measure: str
    rows: Sequence[Bar]
    ticks: Ticks = ()
    legend: Legend = ()


@dataclass(frozen=True)
class Chart:
    """A figure with two axes. Only their numbers are drawn; all words stand outside, and wrap."""

    caption: str
    measure: str  # of the upright axis
    across: str
    description: str  # for those who cannot see it
    marks: Sequence[Mark]
    ticks: Ticks
    heights: Ticks
    legend: Legend = ()


Figure = Bars | Chart


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # the others are numbers, set to the right


@dataclass(frozen=True)
class Block:
    """A heading, a paragraph, a table and figures side by side; any may be left out."""

    heading: str = ""
    text: str = ""
    grid: Grid | None = None
    figures: Sequence[Figure] = ()
    folded: bool = False


class Headline(NamedTuple):
    """One answer to "can I trust it", for the first screen."""

    status: str  # pass, warn, fail, or skip for what is neither good nor bad
    title: str
    detail: str
    section: str


@dataclass(frozen=True)
class Section:
    """What one topic adds to the summary, and to the page below it."""

    sentences: Sequence[str] = ()
    blocks: Sequence[Block] = ()
    headline: Headline | None = None
