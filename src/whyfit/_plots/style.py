"""The one visual style. Colours are from Okabe and Ito's set, safe for colour-blind readers."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from os.path import commonprefix
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import Formatter, Locator, LogLocator, MaxNLocator

UP = "#D55E00"  # raises the prediction
DOWN = "#0072B2"  # lowers it
MAIN = DOWN  # a quantity with no sign
INK = "#222222"
MUTED = "#6B6B6B"
FAINT = "#E3E3E3"
MISSING = "#999999"
LEVELS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#B8A800")
LOW_TO_HIGH = LinearSegmentedColormap.from_list("low_to_high", [DOWN, "#A58FB5", UP])
DIVERGING = LinearSegmentedColormap.from_list("diverging", [DOWN, "#F7F7F7", UP])

WIDTH = 7.2
TEXT_SIZE = 9
_TIMES = " × "
_LINE = 44  # letters
_LARGE = ((10**6, "M"), (10**9, "B"))


def axes(ax: Any = None, *, height: float = 3.6, grid: str | None = "x") -> Axes:
    """The caller's axes or new ones, in the house style. No global setting is touched."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(WIDTH, height), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes; got {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(color=MUTED, labelcolor=INK, labelsize=TEXT_SIZE)
    ax.set_axisbelow(True)
    if grid is not None:
        ax.grid(axis=grid, color=FAINT, linewidth=0.7)  # type: ignore[arg-type]
    return ax


def height_for(rows: int) -> float:
    """The height of a figure that lists that many rows."""
    return 1.3 + 0.3 * rows


def _cut(text: object, limit: int) -> str:
    line = " ".join(str(text).split())
    tail = (limit - 1) // 2
    return line if len(line) <= limit else f"{line[: limit - 1 - tail]}…{line[-tail:]}"


def plain(text: object, limit: int = 200) -> str:
    """Users' text for a label: on one line, cut in the middle if long, never set as mathematics."""
    return _cut(text, limit).replace("$", r"\$")


def distinct(labels: Iterable[object], limit: int) -> list[str]:
    """Like `plain`, but labels that would be cut alike are cut to show where they differ."""
    whole = [" ".join(str(label).split()) for label in labels]
    texts = {line: _cut(line, limit) for line in whole}
    for lines in _alike(texts):
        shared = len(commonprefix(lines))  # noqa: RUF071  (they are not paths)
        head, start = limit // 4, shared - limit // 8
        texts |= {line: f"{line[:head]}…{_cut(line[start:], limit - head - 1)}" for line in lines}
    for lines in _alike(texts):  # they differ in several places
        texts |= {line: f"{texts[line]} ({at})" for at, line in enumerate(lines, 1)}
    return [plain(texts[line], limit) for line in whole]


def _alike(texts: dict[str, str]) -> list[list[str]]:
    sharing = defaultdict(list)
    for line, text in texts.items():
        sharing[text].append(line)
    return [lines for lines in sharing.values() if len(lines) > 1]


def _folded(text: str) -> str:
    """Long text on two lines, broken at a gap near the middle if there is one."""
    if len(text) <= _LINE:
        return text
    middle = len(text) // 2
    gaps = [at + 1 for at in range(middle - 6, middle + 6) if text[at] in " _"]
    cut = min(gaps, key=lambda at: abs(at - middle), default=middle + (text[middle] == "$"))
    return f"{text[:cut].rstrip()}\n{text[cut:]}"


def name_axes(ax: Axes, *, x: str | None = None, y: str | None = None, title: str = "") -> None:
    if x is not None:
        ax.set_xlabel(plain(x, 90), fontsize=TEXT_SIZE, color=INK)
    if y is not None:
        ax.set_ylabel(plain(y, 60), fontsize=TEXT_SIZE, color=INK)
    if title:
        ax.set_title(plain(title, 90), fontsize=TEXT_SIZE + 1, color=INK, loc="left")


def name_rows(ax: Axes, labels: Iterable[object], limit: int = 2 * _LINE) -> None:
    """Label rows 0, 1, ... from the top down."""
    whole = [str(label) for label in labels]
    texts = [_folded(text) for text in distinct(whole, limit)]
    # A cut in the middle of a long pair would leave what looks like one name.
    pairs = {at: w.split(_TIMES) for at, w in enumerate(whole) if len(w) > _LINE < limit}
    pairs = {at: names for at, names in pairs.items() if len(names) == 2}
    halves = iter(distinct((name for names in pairs.values() for name in names), _LINE))
    for at in pairs:
        texts[at] = f"{next(halves)}\n× {next(halves)}"
    ax.set_yticks(range(len(texts)), texts, linespacing=1.1)
    ax.set_ylim(len(texts) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def colour_bar(ax: Any, cells: Any, measure: str, extend: str | None = None) -> None:
    bar = ax.figure.colorbar(cells, ax=ax, aspect=30, pad=0.03, extend=extend)
    bar.outline.set_visible(False)
    bar.ax.tick_params(labelsize=TEXT_SIZE, color=MUTED)
    name_axes(bar.ax, y=measure)
    number_ticks(bar.ax.yaxis)


def number_ticks(axis: Any, *, whole: bool = False) -> None:
    """Ticks as people write numbers, with no offset or power of ten in the corner."""
    if axis.get_scale() == "linear" and axis.isDefault_majloc:
        axis.set_major_locator(_RoomyLocator("auto", steps=[1, 2, 2.5, 5, 10], integer=whole))
    axis.set_major_formatter(_Numbers())


def exp_ticks(axis: Any, *, factors: bool) -> None:
    """Mark an axis of logarithms with what they stand for: amounts, or factors such as ×2."""
    axis.set_major_locator(_ExpLocator())
    axis.set_major_formatter(_Exponentials("×" if factors else ""))


def effect_ticks(axis: Any, factors: bool) -> None:
    """An axis of effects: plain numbers, or under a log link the factors that they are."""
    exp_ticks(axis, factors=True) if factors else number_ticks(axis)


class _ExpLocator(Locator):
    """The logarithms of round numbers."""

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = (math.exp(min(max(x, -700), 700)) for x in sorted(axis.get_view_interval()))
        room = min(8, max(3, axis.get_tick_space() * 3 // 4))
        if high < 8 * low:
            ticks = MaxNLocator(room, steps=[1, 2, 5, 10]).tick_values(low, high)
        else:
            decades = math.log10(high) - math.log10(low)
            subs = (1.0, 2.0, 5.0) if 3 * decades <= room else (1.0,)
            ticks = LogLocator(subs=subs, numticks=room + 2).tick_values(low, high)
        return [math.log(tick) for tick in ticks if low <= tick <= high]


class _Exponentials(Formatter):
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.prefix + tick_texts([math.exp(min(x, 700))])[0]


class _RoomyLocator(MaxNLocator):
    """Fewer ticks where long numbers would run into each other."""

    def __call__(self) -> Any:
        axis: Any = self.axis
        longest = max(map(len, tick_texts([float(f"{x:.2g}") for x in axis.get_view_interval()])))
        room = axis.get_tick_space() * (3.4 / max(3.4, longest) if axis.axis_name == "x" else 1)
        self.set_params(nbins=int(min(8, max(3, room))))
        return super().__call__()


class _Numbers(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return tick_texts([x])[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        return tick_texts(values)


def tick_texts(ticks: Sequence[float]) -> list[str]:
    """All in one form, which the largest decides."""
    largest = max(map(abs, ticks), default=0)
    # A year reads wrongly with a separator.
    form = ",.12g" if largest >= 10_000 else ".12g"
    size, word = next(((s, w) for s, w in _LARGE if s <= largest < 1000 * s), (1, ""))
    return [f"{tick / size + 0.0:{form}}{word if tick else ''}".replace("-", "−") for tick in ticks]
