"""The plots of attributions, importances and examples. Those of dots are in `plot_swarms`."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import one_of, refuse_options, suggestion, whole_number
from whyfit._confidence import Z_95
from whyfit._plots import style
from whyfit._plots.bars import bars, error_bars
from whyfit._records.provenance import Provenance
from whyfit._results.attribution import Attribution, signed, top_effects
from whyfit._results.plot_swarms import Cells, beeswarm, dependence
from whyfit._table import DAY, show_number

_KINDS = ("waterfall", "bar", "beeswarm", "dependence")
_FEATURES_SHOWN = 12
_PALE = "#9CCBE8"
_LABEL_WIDTH = 50
_LINES_IN_ALL = 40
_TITLE_WIDTH = 62


def _feature_cells(why: Attribution, at: int) -> Cells:
    if len(why._columns[at]) > 1:
        return Cells(why.features[at], None)
    position = why._columns[at][0]
    column, cells = why._rows.schema.columns[position], why._rows.values[:, position]
    name = why.features[at] + (" (days)" if column.kind == "duration" else "")
    levels = [str(level) for level in column.levels]
    return Cells(name, cells / DAY if column.is_temporal else cells, levels, column.kind == "date")


def plot_attribution(
    why: Attribution,
    kind: str | None,
    ax: Any,
    feature: str | None,
    color: str | None,
    max_features: int | None,
) -> Any:
    default = "dependence" if feature is not None else "waterfall" if len(why) == 1 else "beeswarm"
    kind = one_of("kind", default if kind is None else kind, _KINDS)
    axis, factors = why.provenance.effect_on, why.provenance.in_factors
    order = np.argsort(-np.abs(why.values).mean(axis=0), kind="stable")
    if kind == "dependence":
        refuse_options("to a dependence plot", max_features=max_features)
        return _dependence(why, order, feature, color, ax)
    refuse_options(f"to a {kind} plot", feature=feature, color=color)
    most = _FEATURES_SHOWN if max_features is None else whole_number("max_features", max_features)
    if kind == "waterfall":
        return _waterfall(why, most, ax)
    if len(why) == 1 and kind == "bar":
        labels, values, errors = top_effects(why, 0, most)
        return bars(
            labels, values, std_error=errors, axis=axis, signed=True, factors=factors, ax=ax
        )
    top = order[:most]
    part = f" (top {most} of {len(order):,})" if len(order) > most else ""
    if kind == "bar":
        overall = why.importance()
        names = [why.features[at] for at in top]
        values, errors = overall.values[top], overall.std_error[top]
        return bars(names, values, std_error=errors, axis=overall.measure + part, ax=ax)
    cells = [_feature_cells(why, at) for at in top]
    return beeswarm(cells, why.values[:, top], axis=axis + part, factors=factors, ax=ax)


def _waterfall(why: Attribution, most: int, ax: Any) -> Any:
    """One prediction, built up from the baseline a feature at a time."""
    if len(why) != 1:
        raise ValueError(
            f"A waterfall shows one row, and this result has {len(why):,}; pick one: why[0].plot()."
        )
    labels, steps, std_error = top_effects(why, 0, most)
    baseline, prediction = float(why.baseline[0]), float(why.prediction[0])
    labels = ["baseline", *labels, "this row"]
    made = why.provenance
    first, last = (
        show_number(np.exp(level) if made.in_factors else level, 3)
        for level in (baseline, prediction)
    )
    texts = [first, *(signed(step, made.in_factors) for step in steps), last]
    ax = style.axes(ax, height=style.height_for(len(labels)))
    levels = baseline + np.concatenate([[0], np.cumsum(steps)])
    rows = np.arange(1, len(steps) + 1)
    colours = [style.UP if step > 0 else style.DOWN for step in steps]
    ax.barh(rows, steps, left=levels[:-1], height=0.65, color=colours)
    ax.vlines(levels, np.arange(len(levels)), np.arange(len(levels)) + 1, style.MUTED, lw=0.8)
    ax.plot(levels[[0, -1]], [0, len(labels) - 1], "o", color=style.INK, markersize=5)

    ends, errors = np.append(levels, levels[-1]), np.pad(std_error, 1)
    starts = np.concatenate([levels[:1], levels[:-1], levels[-1:]])
    rightmost = np.maximum(starts, ends + Z_95 * errors)
    for row, text in enumerate(texts):
        ax.annotate(
            text.replace("-", "−"),
            (rightmost[row], row),
            xytext=(6, 0),
            textcoords="offset points",
            va="center",
            fontsize=style.TEXT_SIZE,
            color=style.INK,
        )
    style.name_axes(ax, x=made.amount + error_bars(ax, ends, errors))
    low, high = (ends - Z_95 * errors).min(), rightmost.max()
    low, high = _mark_threshold(ax, made, low, high)
    span = high - low or abs(high) or 1.0
    ax.set_xlim(low - 0.04 * span, high + 0.2 * span)
    style.name_rows(ax, labels)
    for label in ax.get_yticklabels()[:: len(labels) - 1]:
        label.set_fontweight("bold")
    style.exp_ticks(ax.xaxis, factors=False) if made.in_factors else style.number_ticks(ax.xaxis)
    return ax


def _mark_threshold(ax: Any, made: Provenance, low: float, high: float) -> tuple[float, float]:
    """Name the decision, and draw it unless that would squeeze the bars. Returns the new range."""
    cut, title = made.threshold_in_units, f"Threshold: {made.decision}" if made.decision else ""
    if cut is not None and 2 * low - high <= cut <= 2 * high - low:
        ax.axvline(cut, color=style.INK, linewidth=0.9, linestyle="--", zorder=0.9)
        low, high, title = min(low, cut), max(high, cut), f"{title} (dashed line)"
    elif cut is not None:
        title += f" (far to the {'left' if cut < low else 'right'})"
    style.name_axes(ax, title=title)
    return low, high


def _dependence(
    why: Attribution, order: Ints, feature: str | None, color: str | None, ax: Any
) -> Any:
    def single(option: str, name: str) -> int:
        if str(name) not in why.features:
            raise ValueError(f"{option}: there is no {name!r}. {suggestion(name, why.features)}")
        at = why.features.index(str(name))
        if len(why._columns[at]) > 1:
            raise ValueError(
                f"{option}: {name!r} is a group and has no single value; pick a column."
            )
        return at

    at = single("feature", why.features[order[0]] if feature is None else feature)
    return dependence(
        _feature_cells(why, at),
        why.values[:, at],
        why.std_error[:, at],
        color=None if color is None else _feature_cells(why, single("color", color)),
        axis=why.provenance.effect_on,
        factors=why.provenance.in_factors,
        ax=ax,
    )


def importance_bars(
    labels: Sequence[str],
    values: Floats,
    std_error: Floats,
    *,
    axis: str,
    title: str,
    neutral: float = 0.0,
    signed: bool = False,
    first_order: Floats | None = None,
    remarks: Sequence[str] = (),
    ax: Any = None,
) -> Any:
    """One bar per label, from the top down. `remarks` stand in the right margin."""
    ax = style.axes(ax, height=style.height_for(len(labels)))
    rows = np.arange(len(values))
    if first_order is None:
        colours = [style.UP if signed and value > 0 else style.MAIN for value in values]
        ax.barh(rows, values - neutral, left=neutral, height=0.65, color=colours)
        ax.use_sticky_edges = not signed
    else:
        ax.barh(rows, values, height=0.65, color=_PALE, label="with interactions (total)")
        ax.barh(rows, first_order, height=0.4, color=style.MAIN, label="alone (first order)")
        ax.legend(loc="best", frameon=False, fontsize=style.TEXT_SIZE)
    ax.axvline(neutral, color=style.MUTED, linewidth=0.8)
    intervals = error_bars(ax, values, std_error)
    style.name_axes(ax, x=axis, title=title + intervals)
    ax.xaxis.label.set_text(textwrap.fill(ax.get_xlabel(), _LABEL_WIDTH, break_on_hyphens=False))
    style.name_rows(ax, labels)
    style.number_ticks(ax.xaxis)
    margin = ax.get_yaxis_transform()
    for row, remark in enumerate(remarks):
        ax.text(1.01, row, remark, transform=margin, va="center", fontsize=style.TEXT_SIZE)
    return ax


def example_scores(
    names: Sequence[str], values: Floats, said: Sequence[str], axis: str, title: str, ax: Any
) -> Any:
    """One bar per row, from the top down, with the text `said` at its end."""
    ax = style.axes(ax, height=style.height_for(len(names)) + 0.3)
    _score_bars(ax, np.arange(len(names), dtype=float), values, said, axis, title)
    style.name_rows(ax, names)
    return ax


def example_changes(
    names: Sequence[str],
    lines: Sequence[Sequence[str]],
    values: Floats,
    said: Sequence[str],
    axis: str,
    title: str,
    ax: Any,
) -> Any:
    """Like `example_scores`, with each row's lines of text under its bar."""
    most = max(2, min(8, _LINES_IN_ALL // len(names)))
    shown = [
        [*row[: most - 1], f"and {len(row) - most + 1:,} more"] if len(row) > most else row
        for row in lines
    ]
    edges = np.cumsum([0, *(0.7 * max(1, len(row)) + 1.1 for row in shown)])
    ax = style.axes(ax, height=1.5 + 0.26 * edges[-1], grid=None)
    _score_bars(ax, edges[:-1], values, said, axis, title)
    for top, row in zip(edges, shown, strict=False):
        for at, line in enumerate(row or ["no change"]):
            ax.text(
                0.01,
                top + 0.75 + 0.7 * at,
                style.plain(line, 56),
                transform=ax.get_yaxis_transform(),
                va="center",
                fontsize=style.TEXT_SIZE,
                color=style.INK,
                in_layout=False,
            )
    style.name_rows(ax, [])
    ax.set_yticks(edges[:-1], style.distinct(names, 24))
    ax.set_ylim(edges[-1] - 0.4, -0.6)
    return ax


def no_examples(title: str, reason: str, ax: Any) -> Any:
    ax = style.axes(ax, height=2.2, grid=None)
    text = textwrap.fill(style.plain(reason, 400), 64)
    ax.text(0, 0.95, text, va="top", fontsize=style.TEXT_SIZE, color=style.INK)
    _entitle(ax, title)
    ax.set_axis_off()
    return ax


def _score_bars(
    ax: Any, places: Floats, values: Floats, said: Sequence[str], axis: str, title: str
) -> None:
    signed = bool((values < 0).any())
    colours = [style.UP if value > 0 else style.DOWN for value in values] if signed else style.MAIN
    marks = ax.barh(places, values, height=0.65, color=colours)
    ax.bar_label(marks, said, padding=3, fontsize=style.TEXT_SIZE - 1, color=style.MUTED)
    ax.axvline(0, color=style.MUTED, linewidth=0.8)
    ax.margins(x=0.3 if any(said) else 0.05)
    if not signed:
        ax.set_xlim(left=0)
    label = "\n".join(_wrapped(line) for line in axis.splitlines())
    ax.set_xlabel(label, fontsize=style.TEXT_SIZE, color=style.INK)
    _entitle(ax, title)
    style.number_ticks(ax.xaxis)


def _entitle(ax: Any, title: str) -> None:
    ax.set_title(_wrapped(title), fontsize=style.TEXT_SIZE + 1, color=style.INK, loc="left")


def _wrapped(text: str) -> str:
    return textwrap.fill(style.plain(text, 170), _TITLE_WIDTH)
