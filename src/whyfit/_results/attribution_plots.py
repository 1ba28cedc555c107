"""An attribution as the arrays and labels that its plots draw."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import counted, one_of, refuse_options, suggestion, whole_number
from whyfit._results.columns import beyond_rounding
from whyfit._results.rows import cells_text
from whyfit._table import DAY, show_number

if TYPE_CHECKING:
    from whyfit._draw.swarms import Cells
    from whyfit._results.attribution import Attribution

_KINDS = ("waterfall", "bar", "beeswarm", "dependence")
_FEATURES_SHOWN = 12


class Steps(NamedTuple):
    """One row's largest effects, then the sum of the others."""

    labels: list[str]
    values: Floats
    std_error: Floats


def steps_of(
    why: "Attribution", row: int, most: int, label: Callable[[str, str], str] = "{} = {}".format
) -> Steps:
    values, errors = beyond_rounding(why.values[row]), why.std_error[row]
    order = np.argsort(-np.abs(values), kind="stable")
    top, rest = (order, order[:0]) if len(order) <= most else (order[: most - 1], order[most - 1 :])
    labels = [label(why.features[at], cells_text(why._rows, row, why._columns[at])) for at in top]
    if not rest.size:
        return Steps(labels, values[top], errors[top])
    return Steps(
        [*labels, counted(len(rest), "other feature")],
        np.append(values[top], values[rest].sum()),
        np.append(errors[top], 0.0),  # no bar: the error of a sum needs covariances
    )


def signed(number: float) -> str:
    return ("+" if number > 0 else "") + show_number(number, 3)


def feature_cells(why: "Attribution", at: int) -> "Cells":
    from whyfit._draw.swarms import Cells

    if len(why._columns[at]) > 1:
        return Cells(why.features[at], None)
    position = why._columns[at][0]
    column, cells = why._rows.schema.columns[position], why._rows.values[:, position]
    name = why.features[at] + (" (days)" if column.kind == "duration" else "")
    levels = [str(level) for level in column.levels]
    return Cells(name, cells / DAY if column.is_temporal else cells, levels, column.kind == "date")


def plot_attribution(
    why: "Attribution",
    kind: str | None,
    ax: Any,
    feature: str | None,
    color: str | None,
    max_features: int | None,
) -> Any:
    default = "dependence" if feature is not None else "waterfall" if len(why) == 1 else "beeswarm"
    kind = one_of("kind", default if kind is None else kind, _KINDS)
    axis = f"effect on the {why.provenance.quantity}"
    order = np.argsort(-np.abs(why.values).mean(axis=0), kind="stable")
    if kind == "dependence":
        refuse_options("to a dependence plot", max_features=max_features)
        return _dependence(why, order, feature, color, axis, ax)
    refuse_options(f"to a {kind} plot", feature=feature, color=color)
    most = _FEATURES_SHOWN if max_features is None else whole_number("max_features", max_features)
    if kind == "waterfall":
        return _waterfall(why, most, ax)
    from whyfit._draw import bars, swarms

    if len(why) == 1 and kind == "bar":
        labels, values, errors = steps_of(why, 0, most)
        return bars.bars(labels, values, std_error=errors, axis=axis, signed=True, ax=ax)
    top = order[:most]
    part = f" (top {most} of {len(order):,})" if len(order) > most else ""
    if kind == "bar":
        overall = why.importance()
        names = [why.features[at] for at in top]
        values, errors = overall.values[top], overall.std_error[top]
        return bars.bars(names, values, std_error=errors, axis=overall.measure + part, ax=ax)
    cells = [feature_cells(why, at) for at in top]
    return swarms.beeswarm(cells, why.values[:, top], axis=axis + part, ax=ax)


def _waterfall(why: "Attribution", most: int, ax: Any) -> Any:
    from whyfit._draw.waterfall import waterfall

    if len(why) != 1:
        raise ValueError(
            f"A waterfall shows one row, and this result has {len(why):,}; pick one: why[0].plot()."
        )
    labels, values, errors = steps_of(why, 0, most)
    baseline, prediction = float(why.baseline[0]), float(why.prediction[0])
    return waterfall(
        ["baseline", *labels, "this row"],
        values,
        errors,
        texts=[show_number(baseline, 3), *map(signed, values), show_number(prediction, 3)],
        baseline=baseline,
        axis=why.provenance.quantity,
        ax=ax,
    )


def _dependence(
    why: "Attribution", order: Ints, feature: str | None, color: str | None, axis: str, ax: Any
) -> Any:
    from whyfit._draw.swarms import dependence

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
        feature_cells(why, at),
        why.values[:, at],
        why.std_error[:, at],
        color=None if color is None else feature_cells(why, single("color", color)),
        axis=axis,
        ax=ax,
    )
