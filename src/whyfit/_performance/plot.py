"""Metrics by segment, calibration, the ROC and lift curves, the confusion and the swap set."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from whyfit._arrays import Array
from whyfit._checks import counted, one_of, refuse_options
from whyfit._performance.result import Performance
from whyfit._performance.segments import ALL
from whyfit._plots import style
from whyfit._table import show_number

_MODELS = {"model": "model", "against": "challenger"}
_SEGMENTS_LISTED, _SEGMENTS_OVERLAID, _CLASSES_SHOWN = 30, 6, 12
_FLAGGED_BY = ("both", "the model only", "the challenger only", "neither")


def draw(found: Performance, kind: str | None, metric: str | None, ax: Any) -> Any:
    tables = [name for name in found._tables if len(found._lines(name)["segment"])]  # the model's
    applies = {
        "calibration": "calibration" in tables,
        "roc": "curve" in tables and "ks" in found.metrics,
        "lift": "curve" in tables,
        "confusion": "confusion" in tables,
        "swaps": "swaps" in tables,
        "segments": True,
    }
    kinds = [name for name in applies if applies[name]]
    usual = "segments" if found.by is not None or metric is not None else kinds[0]
    kind = one_of("kind", usual if kind is None else kind, kinds)
    if kind == "segments":
        leading = "auc" if "auc" in found.metrics else found.main
        return _segments(found, one_of("metric", metric or leading, found.metrics), ax=ax)
    refuse_options(f"to kind={kind!r}", metric=metric)
    plots = {"calibration": _calibration, "roc": _roc, "lift": _lift, "confusion": _confusion}
    return plots.get(kind, _swaps)(found, ax=ax)


def _legend(ax: Any, **options: Any) -> None:
    lines = [line for line in ax.get_lines() if line.get_gid()]
    if len(lines) > 1:
        names = style.distinct((line.get_gid() for line in lines), 40)
        ax.legend(lines, names, fontsize=style.TEXT_SIZE - 1, frameon=False, **options)
    for line in lines:
        line.set_gid(None)


def _segments(found: Performance, metric: str, *, ax: Any = None) -> Any:
    shown = [ALL, *found._largest(_SEGMENTS_LISTED)]
    ax = style.axes(ax, height=style.height_for(len(shown)))
    kinds = {"value": "model"} | ({"against": "challenger"} if found._is_paired else {})
    for at, (kind, label) in enumerate(kinds.items()):
        value, low, high = np.array([found.get(metric, one, of=kind) for one in shown]).T
        rows = np.arange(len(shown)) + 0.3 * (at - (len(kinds) - 1) / 2)
        ax.hlines(rows, low, high, color=style.LEVELS[at], linewidth=1.2)
        ax.plot(value, rows, "o", color=style.LEVELS[at], markersize=5, gid=label)
    mark = 1.0 if metric == "actual_to_expected" else found.get(metric).value
    if np.isfinite(mark):
        ax.axvline(mark, color=style.MUTED, linewidth=0.8, linestyle="--")
    each = zip(found.segments, found._lines("sizes", segment=None)["rows"], strict=True)
    labels = [f"{name} ({counted(int(count), 'row')})" for name, count in each]
    style.name_rows(ax, [labels[found.segments.index(one)] for one in shown])
    title = metric + f" by {found.by}" * bool(found.by)
    title += f", the {len(shown) - 1} largest" * (len(shown) < len(found.segments))
    style.name_axes(ax, x=f"{metric} (lines: 95% intervals)", title=title)
    style.number_ticks(ax.xaxis)
    _legend(ax, loc="upper left", bbox_to_anchor=(1.01, 1))
    return ax


def _series(found: Performance, kind: str) -> Iterator[tuple[str, str, dict[str, Array]]]:
    """The name, colour and columns of each line: the two models, or else the largest segments."""
    # A segment of one class has no curve, and a lone line has no legend to say whose it is.
    drawn = [n for n in found._largest(_SEGMENTS_OVERLAID) if len(found._lines(kind, n)["segment"])]
    each = {name: (name, "model") for name in (drawn if len(drawn) > 1 else [ALL, *drawn])}
    if found._is_paired:
        each = {label: (ALL, model) for model, label in _MODELS.items()}
    for (label, key), colour in zip(each.items(), style.LEVELS, strict=False):
        if len((lines := found._lines(kind, *key))["segment"]):
            yield label, colour, lines


def _of_which(found: Performance) -> dict[str, Any]:
    """A legend's title, if it lists only some of the segments."""
    is_cut = len(found.segments) - 1 > _SEGMENTS_OVERLAID and not found._is_paired
    title = f"the {_SEGMENTS_OVERLAID} largest"
    return {"title": title, "title_fontsize": style.TEXT_SIZE - 1} if is_cut else {}


def _diagonal(ax: Any, low: Any, high: Any, x: str, y: str, title: str = "") -> Any:
    ax = style.axes(ax, grid="both")
    ax.plot([low, high], [low, high], color=style.MUTED, linewidth=0.8, linestyle="--")
    style.name_axes(ax, x=x, y=y, title=title)
    style.number_ticks(ax.xaxis)
    style.number_ticks(ax.yaxis)
    return ax


def _calibration(found: Performance, *, ax: Any = None) -> Any:
    """For each band of rows: its mean prediction, its actual mean, and that one's interval."""
    made, each = found.provenance, list(_series(found, "calibration"))
    names = "mean prediction", "actual mean"
    if "brier" in found.metrics:
        of = "the likeliest class" if made.label is None else repr(made.label)
        names = f"predicted chance of {of}", "share that really were"
    elif "concordance" in found.metrics:
        names = "predicted hazard ratio", "hazard ratio of the actual events"
    ends = np.concatenate(
        [own[n] for *_, own in each for n in ("expected", "low", "high")] or [np.zeros(1)]
    )
    low, high = np.nanmin(ends), np.nanmax(ends)
    low = 0 if 0 < low < high / 2 else low
    ax = _diagonal(ax, low, high, names[0], names[1], "Calibration (lines: 95% intervals)")
    if made.threshold is not None and "brier" in found.metrics:
        ax.axvline(made.threshold, color=style.UP, linewidth=0.8)
        place = {"xycoords": ax.get_xaxis_transform(), "textcoords": "offset points", "va": "top"}
        ax.annotate(
            "cut-off", (made.threshold, 1), (3, 0), c=style.UP, size=style.TEXT_SIZE, **place
        )
    for label, colour, own in each:
        ax.vlines(own["expected"], own["low"], own["high"], color=colour, linewidth=1)
        ax.plot(own["expected"], own["actual"], "o", color=colour, markersize=5, gid=label)
    _legend(ax, loc="lower right", **_of_which(found))
    return ax


def _as_shares(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(PercentFormatter(1))


def _roc(found: Performance, *, ax: Any = None) -> Any:
    title = f"ROC curve: {'overall ' * bool(found.by)}AUC {found.get('auc')}"
    if found._is_paired:
        ours, theirs = (found.get("auc", of=kind).value for kind in ("value", "against"))
        title = f"ROC curves: AUC {ours:.3f} against {theirs:.3f}"
    title += "; dots mark the cut-off" * ("recall" in found.metrics)
    ax = _diagonal(ax, 0, 1, "share of the others flagged", "share of the cases flagged", title)
    for label, colour, own in _series(found, "curve"):
        points = (np.append(0, own[name]) for name in ("false_positive_rate", "recall"))
        ax.plot(*points, color=colour, linewidth=1.4, gid=label)
        if "confusion" in found._tables:
            model = own["model"][0] if found._is_paired else "model"
            caught, _, alarms, _ = found._lines("confusion", own["segment"][0], model)["share"]
            ax.plot(alarms, caught, "o", color=colour, markersize=6)
    _as_shares(ax.xaxis, ax.yaxis)
    _legend(ax, loc="lower right", **_of_which(found))
    return ax


def _lift(found: Performance, *, ax: Any = None) -> Any:
    ax = style.axes(ax, grid="both")
    ax.axhline(1, color=style.MUTED, linewidth=0.8, linestyle="--")
    for label, colour, own in _series(found, "curve"):
        ax.plot(own["flagged"], own["lift"], color=colour, linewidth=1.4, gid=label)
    x = "share flagged, from the highest prediction down"
    style.name_axes(ax, x=x, y="their actual mean ÷ that of all", title="Lift")
    style.number_ticks(ax.yaxis)
    _as_shares(ax.xaxis)
    _legend(ax, loc="upper right", **_of_which(found))
    return ax


def _confusion(found: Performance, *, ax: Any = None) -> Any:
    lines, ax = found._lines("confusion"), style.axes(ax, grid=None)
    every = list(dict.fromkeys([*lines["actual"], *lines["decided"]]))
    totals = np.array([lines["weight"][lines["actual"] == name].sum() for name in every])
    names = [every[at] for at in np.sort(np.argsort(-totals, kind="stable")[:_CLASSES_SHOWN])]
    shares = np.zeros((len(names), len(names)))
    columns = (lines[name] for name in ("actual", "decided", "weight", "share"))
    for actual, decided, weight, share in zip(*columns, strict=True):
        if actual in names and decided in names and weight:
            cell = names.index(actual), names.index(decided)
            shares[cell] = share
            text = show_number(weight) + f"\n{share:.0%}" * (len(names) <= 6)
            colour = "white" if share > 0.6 else style.INK
            ax.text(*cell[::-1], text, ha="center", va="center", c=colour, size=style.TEXT_SIZE)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.set_xticks(range(len(names)), style.distinct(names, 60 // len(names)))
    ax.set_yticks(range(len(names)), style.distinct(names, 30))
    rule = found.provenance.decision
    x = "decided by the model" if found._is_paired else "decided"
    style.name_axes(ax, x=x, y="actual", title="Confusion" + f" at a {rule}" * bool(rule))
    return ax


def _swaps(found: Performance, *, ax: Any = None) -> Any:
    lines, ax = found._lines("swaps"), style.axes(ax, height=style.height_for(5))
    ax.hlines(range(4), lines["low"], lines["high"], color=style.MAIN, linewidth=1.2)
    ax.plot(lines["actual"], range(4), "o", color=style.MAIN, markersize=5)
    counts = (counted(int(count), "row") for count in lines["rows"])
    style.name_rows(ax, [f"{who} ({n})" for who, n in zip(_FLAGGED_BY, counts, strict=True)])
    x = "share that really are cases (lines: 95% intervals)"
    style.name_axes(ax, x=x, title="The swap set: rows that are flagged by")
    ax.set_xlim(left=0)
    _as_shares(ax.xaxis)
    return ax
