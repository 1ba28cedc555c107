"""The pieces that a page is made of. Their text is escaped when the page is rendered."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    caption: str
    svg: str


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


@dataclass(frozen=True)
class Section:
    """What one topic adds to the summary, and to the page below it."""

    sentences: Sequence[str] = ()
    blocks: Sequence[Block] = ()
