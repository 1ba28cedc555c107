"""Actual against expected: over all rows, and in bands of rows with a similar prediction."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._audit.rows import RealRows, exposure_of
from whyfit._confidence import Z_95
from whyfit._estimates import quantiles, share_of, standard_error
from whyfit._predictor.adapters.objectives import quantile_level, variance_power
from whyfit._report import plot
from whyfit._report.blocks import Block
from whyfit._report.brief import Brief, Subject, dots, percent
from whyfit._report.svg import figures
from whyfit._table import show_number

_MOST_BANDS, _EVENTS_PER_BAND = 10, 15
_ROWS_PLOTTED = 3000


class Rates(NamedTuple):
    """Predictions and outcomes for each unit of exposure, which is a part of the weights."""

    said: Floats
    actual: Floats  # booleans, for a class
    weights: Floats
    customers: Ints

    def band(self, rows: slice | Ints) -> tuple[float, float, float, float]:
        """The mean prediction, the actual mean, and the ends of its 95% interval."""
        actual, weights, customers = self.actual[rows], self.weights[rows], self.customers[rows]
        expected = float(np.average(self.said[rows], weights=weights))
        if actual.dtype == bool:
            return expected, *share_of(actual != 0, weights, customers)[:3]
        # Wilson's interval, for a variance that is `unit` times the mean, as a count's is. A band
        # with no event shows no variance, so it takes the whole table's.
        shown = self if not actual.any() else Rates(self.said[rows], actual, weights, customers)
        error = standard_error(shown.actual, shown.customers, weights=shown.weights, widen="tails")
        events = shown.actual @ shown.weights or np.inf
        unit = float((error * shown.weights.sum()) ** 2 / events / weights.sum())
        mean = float(np.average(actual, weights=weights))
        middle, reach = mean + Z_95**2 * unit / 2, np.sqrt(mean * unit + (Z_95 * unit / 2) ** 2)
        return expected, mean, max(middle - Z_95 * reach, 0.0), middle + Z_95 * reach

    def bands(self) -> Floats:
        """``[bands, 4]``, of equal weight. Rows with the same prediction share one."""
        events = len(self.said) if self.actual.dtype == bool else np.count_nonzero(self.actual)
        count = int(np.clip(events // _EVENTS_PER_BAND, 1, _MOST_BANDS))
        cuts = quantiles(self.said, np.arange(1, count) / count, self.weights)
        band = np.searchsorted(cuts, self.said)
        return np.array([self.band(np.flatnonzero(band == at)) for at in np.unique(band)])


def rates_of(subject: Subject, rows: RealRows) -> Rates | None:
    """None unless the model predicts the chance of one of two classes, a hazard, or amounts."""
    assert rows.y is not None
    p, (model, table) = subject.readable(), subject.model.read(rows.table)
    if subject.classes and (len(subject.classes) > 2 or p.units != "probability"):
        return None
    if p.units == "probability":
        happened = rows.y == (p.label if subject.classes else 1)
        return Rates(p.predict(table), happened, rows.weights, rows.customers)
    y, exposure = rows.y.astype(np.float64), exposure_of(model, table.values)
    if model.adapter.family == "cox":
        # With the baseline's cumulative hazard as the exposure, it is a Poisson model of events.
        said = p.predict(table)
        exposure = _breslow(y, said, rows.weights)
        at = exposure > 0
        weights = rows.weights[at] * exposure[at]
        return Rates(said[at], (y[at] > 0) / exposure[at], weights, rows.customers[at])
    if not subject.predicts_y or (y < 0).any():
        return None
    return Rates(p.predict(table) / exposure, y / exposure, rows.weights * exposure, rows.customers)


def _breslow(y: Floats, risks: Floats, weights: Floats) -> Floats:
    """The baseline's cumulative hazard at each row's time, which is negative if censored."""
    time = np.unique(np.abs(y), return_inverse=True)[1]
    at_risk = np.bincount(time, weights * risks)[::-1].cumsum()[::-1]
    return np.asarray((np.bincount(time, weights * (y > 0)) / at_risk).cumsum()[time])


def _is_banded(subject: Subject) -> bool:
    """Single outcomes say little of a chance, a hazard or a skewed mean."""
    adapter = subject.model.adapter
    return bool(adapter.probability or adapter.family == "cox" or variance_power(adapter))


def overall(brief: Brief, subject: Subject, rates: Rates | None = None) -> str:
    """The end of a sentence on the model's general level; empty where it has none."""
    rows, model = brief.rows, subject.model
    if model.adapter.family == "quantile" and (
        level := quantile_level(model.adapter, model.position)
    ):
        under = np.asarray(rows.y) <= subject.readable().predict(rows.table)
        share = share_of(under, rows.weights, rows.customers)
        return (
            f"aims to have {percent(level)} of the actual values at or below its prediction, and "
            f"{percent(share.value)} are ({percent(share.low)} to {percent(share.high)})."
        )
    is_level = _is_banded(subject) and subject.predicts_y
    if not is_level or (rates := rates or rates_of(subject, rows)) is None:
        return ""
    expected, actual, low, high = rates.band(slice(None))
    # The predictions come from the same rows, so only the misses make the ratio unsure.
    misses = rates.actual - actual / (expected or 1.0) * rates.said
    error = standard_error(misses, rates.customers, weights=rates.weights)
    if actual > 0:
        low, high = max(actual - Z_95 * float(error), 0), actual + Z_95 * float(error)
    if rates.actual.dtype == bool:
        what = f"{brief.event(subject.p.label)} in {expected:.1%} of rows, against {actual:.1%}"
    else:
        what = f"{brief.event(None)} to average {show_number(expected, 3)}{brief.per_unit(subject)}"
        what += f", against {show_number(actual, 3)}"
    if not expected > 0 or not np.isfinite(high):
        return f"expects {what} in fact."
    ratio, low, high = actual / expected, low / expected, high / expected
    return (
        f"expects {what} in fact (actual ÷ expected is {ratio:.2f}, from {low:.2f} to {high:.2f})."
    )


def blocks(brief: Brief) -> list[Block]:
    subjects, rows = brief.subjects, brief.rows
    is_banded = any(map(_is_banded, subjects))
    each = [rates_of(one, rows) if is_banded else None for one in subjects]
    ends = {one.name: overall(brief, one, own) for one, own in zip(subjects, each, strict=True)}
    text = "".join(f"The {name} {end} " for name, end in ends.items() if end)
    if all(rates is not None for rates in each):
        plots = [
            partial(plot.calibration, rates.bands(), **_axes(brief, one))
            for one, rates in zip(subjects, filter(None, each), strict=True)
        ]
        text += (
            "Each dot is a band of rows with a similar prediction, and its line is a 95% interval. "
            "Dots on the dashed line are predicted well."
        )
        if not subjects[0].predicts_y:
            text += " Hazards are relative to a baseline that is fitted to these rows."
    elif not subjects[0].classes and all(one.predicts_y for one in subjects):
        sample = brief.sample(_ROWS_PLOTTED)
        shown = sample.take(dots(sample.weights), np.ones(len(sample)))
        actual = np.asarray(shown.y, np.float64)
        said = [one.readable().predict(shown.table) for one in subjects]
        plots = [
            partial(plot.predicted_and_actual, s, actual, target=brief.event(None)) for s in said
        ]
        is_quantile = subjects[0].model.adapter.family == "quantile"
        text += brief.each_dot + " Dots on the dashed line are predicted well." * (not is_quantile)
    else:
        return []
    return [Block("Predicted and actual", text, figures=figures(brief.titles, plots, "xy"))]


def _axes(brief: Brief, subject: Subject) -> dict[str, Any]:
    if subject.model.adapter.probability:
        x, y = f"predicted chance of {brief.event(subject.p.label)}", "share that really were"
        return {"x": x, "y": y, "cutoff": subject.cutoff_chance(subject.p.label)}
    if subject.model.adapter.family == "cox":
        return {"x": "predicted hazard ratio", "y": "hazard ratio of the actual events"}
    what = brief.event(None) + brief.per_unit(subject)
    return {"x": f"expected {what}", "y": f"actual {what}"}
