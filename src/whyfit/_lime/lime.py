"""`lime`: check the options, fit by sampling or exactly, and say when a fit is unreliable."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._arrays import Bools, Floats
from whyfit._checks import Notes, counted, one_of, real_number, seed, whole_number
from whyfit._confidence import Z_95
from whyfit._estimates import std_of
from whyfit._lime import exact, regression
from whyfit._lime.bins import quartile_bins
from whyfit._lime.regression import Coefficients
from whyfit._lime.result import LocalFit
from whyfit._lime.sampling import CHOSEN, FACTORS, NeighbourSampler, Proximity
from whyfit._masking.marginals import Marginal
from whyfit._predictor.bound import BoundModel, provenance_of
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Structure
from whyfit._table import DAY, Column, show_number

_MOST_CELLS = 50_000_000
_MIXED_ROWS_CHECKED = 500

_POOR_FIDELITY = 0.1
# The errors allow for leverage, so they hold until a neighbour has about a fifth of its own fit.
_FEWEST_SAMPLES, _FEWEST_SAMPLES_PER_FEATURE = 250, 5
_FEWEST_INFLUENTIAL = 10
_MATERIAL = 0.1  # of the largest value: less noise does not count as a swap of lower ranks
_SHARE_TO_WARN = 0.1


def lime(
    p: Predictor,
    X: Any,
    *,
    discretize: bool = True,
    kernel_width: float | None = None,
    max_features: int | None = None,
    n_samples: int = 5000,
    method: str = "auto",
    random_state: int = 0,
) -> LocalFit:
    """Fit a linear model around each row, to neighbours weighted by how near they are.

    The cost is `n_samples` predictions in all by quartile, since rows share their neighbours, and
    `n_samples` for each row with ``discretize=False`` or a narrow kernel. Slopes of a probability
    very near 0 or 1 take up to five times that.

    The values do not add up to the prediction, and they depend on the kernel width: see
    ``plot(kind="widths")``. Columns are drawn independently, by the predictor's ``sample_weight``,
    so the model is asked about rows that may never occur. A `ReliabilityWarning` says when the fit
    is poor, the effective sample tiny or the ranking unstable.

    Parameters
    ----------
    p, X
        The predictor, and the rows to explain.
    discretize
        If true, a value is how much higher the prediction is when the column is in the row's
        quartile than when it is not. If false, it is the slope around the row, per standard
        deviation. Categories, two-valued columns and missing cells are conditions either way.
    kernel_width
        A neighbour at distance ``D`` weighs ``exp(-D**2 / (2 * kernel_width**2))``, where ``D**2``
        counts failed conditions and adds squared steps in standard deviations. The default is
        ``0.75 * sqrt(columns)``.
    max_features
        Keep only the first so many features to enter the lasso path, and refit. The others get 0.
    n_samples
        How many neighbours to draw. On the exact route they serve only for a tree model's fidelity.
    method
        ``"exact"`` gives the limit of endless neighbours, by quartile, for a linear model or a sum
        of trees in the units in which its parts add up. ``"auto"`` takes it where it can, and
        ``"sampled"`` never does.

    References
    ----------
    Ribeiro, Singh and Guestrin (2016), "Why should I trust you?".

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> flats = pd.DataFrame({"area": range(1, 101), "town": ["Leeds", "York"] * 50})
    >>> p = wf.Predictor(lambda t: 50 * (t["area"] > 75) + 30 * (t["town"] == "York"), flats)
    >>> fit = wf.lime(p, {"area": 90, "town": "Leeds"})
    >>> fit.conditions[0], fit.values.round(2)
    (('area > 75', 'town = Leeds'), array([[ 50., -30.]]))
    """
    one_of("discretize", discretize, (True, False))
    one_of("method", method, ("auto", "exact", "sampled"))
    if method == "exact" and not discretize:
        raise ValueError("method='exact' is for discretize=True; leave one of the two out.")
    most = None if max_features is None else whole_number("max_features", max_features)
    model, table = bind(p).read(X)
    sampler = _sampler(model, table.values, discretize, kernel_width, n_samples, seed(random_state))
    structure, prediction = _route(sampler, method if discretize else "sampled")
    fits = _sampled(sampler, most) if structure is None else _exact(structure, sampler, most)
    if most is not None and most < len(model.schema):
        model.notes.add(
            f"The lasso kept up to {counted(most, 'feature')}; the others are set to 0."
        )
    algorithm = "quartile LIME" if discretize else "continuous LIME"
    values, sloped = fits.values[:, CHOSEN], np.isfinite(table.values) & (sampler.spread > 0)
    fit = LocalFit(
        features=model.schema.names,
        values=values.copy(),
        std_error=fits.std_error[:, CHOSEN].copy(),
        conditions=_conditions(sampler),
        intercept=fits.intercept,
        fidelity=fits.fidelity,
        prediction=prediction,
        local_prediction=fits.intercept + np.where(sloped, 0.0, values).sum(axis=1),
        effective_samples=fits.effective,
        kernel_width=float(sampler.proximity.widths[CHOSEN]),
        provenance=provenance_of(model, algorithm, exact=structure is not None, seed=sampler.seed),
        _rows=table,
        _widths=sampler.proximity.widths,
        _by_width=np.stack([fits.values, fits.std_error], axis=1),
    )
    _warn_if_unreliable(fit, fits.influential, model.notes)
    return replace(fit, provenance=replace(fit.provenance, notes=tuple(model.notes)))


def _sampler(
    model: BoundModel, rows: Floats, discretize: bool, width: Any, n_samples: Any, seed: int
) -> NeighbourSampler:
    columns = len(model.schema)
    width = 0.75 * np.sqrt(columns) if width is None else width
    widths = FACTORS * real_number("kernel_width", width, above=True)
    size = whole_number(f"n_samples, for {counted(columns, 'column')},", n_samples, 2 * columns + 2)
    if size * columns > _MOST_CELLS:
        raise ValueError(
            f"n_samples={size:,} with {counted(columns, 'column')} is more than the "
            f"{_MOST_CELLS:,} cells that a sample may have; use at most {_MOST_CELLS // columns:,}."
        )
    bins, spread = quartile_bins(model, rows), np.zeros(columns)
    if not discretize:
        spread[:] = [_spread(own.marginal) for own in bins.columns]
    return NeighbourSampler(model, bins, Proximity(widths), spread, size, seed, model.predict)


def _spread(own: Marginal) -> float:
    """A column's standard deviation; 0 if it has too few values to have a slope."""
    finite = np.isfinite(own.values)
    if own.column.is_categorical or finite.sum() < 3:
        return 0.0
    return float(std_of(own.values[finite], weights=own.mass[finite]))


def _conditions(sampler: NeighbourSampler) -> tuple[tuple[str, ...], ...]:
    bins = sampler.bins
    texts = np.empty(bins.rows.shape, object)
    for at, column in enumerate(sampler.model.schema.columns):
        distinct = np.array([str(each) for each in bins.conditions[at]], object)
        texts[:, at] = distinct[bins.which[:, at]]
        if sampler.spread[at] > 0:
            texts[np.isfinite(bins.rows[:, at]), at] = _step_text(column, sampler.spread[at])
    return tuple(map(tuple, texts.tolist()))


def _step_text(column: Column, step: float) -> str:
    if not column.is_temporal:
        return f"{column.name} up by {show_number(step)}"
    unit, name = (DAY, "days") if step >= DAY else (DAY / 86_400, "seconds")
    more = "later" if column.kind == "date" else "longer"
    return f"{column.name} {more} by {show_number(step / unit)} {name}"


def _route(sampler: NeighbourSampler, method: str) -> tuple[Structure | None, Floats]:
    """A structure that holds for the neighbours too, if one is wanted; and the rows' answers."""
    model, rows = sampler.model, sampler.bins.rows
    if method != "sampled":
        checked = np.vstack([rows, sampler.mixed_rows(min(_MIXED_ROWS_CHECKED, sampler.size))])
        structure, reason, answers = choose_route(model, checked, additive=True)
        if structure is not None:
            return structure, answers[0][: len(rows)]
        if method == "exact":
            raise ValueError(
                f"method='exact' cannot explain this model, because {reason}. "
                "Leave method out to sample."
            )
    return None, model.predict(rows)


def _sampled(sampler: NeighbourSampler, most: int | None) -> Coefficients[Floats]:
    features = len(sampler.spread)
    fits = sampler.each_row(lambda _, neighbours: regression.fit(neighbours, features, most))
    return Coefficients(*(np.array(part) for part in zip(*fits, strict=True)))


def _exact(
    structure: Structure, sampler: NeighbourSampler, most: int | None
) -> Coefficients[Floats]:
    bins, proximity = sampler.bins, sampler.proximity
    effects, mean, spread = exact.limit(structure, bins, proximity)
    fails = proximity.mismatch(bins.share)[CHOSEN]
    explained = np.abs(effects[:, CHOSEN]) * np.sqrt(fails * (1 - fails))
    if most is not None:
        # Independent columns enter the lasso path in the order of the spread that they explain.
        kept = np.argsort(np.argsort(-explained, axis=1, kind="stable"), axis=1) < most
        effects, explained = np.where(kept[:, None], effects, 0.0), explained * kept
    values = effects[:, CHOSEN]
    if spread is None:
        sampler = replace(sampler, predict=structure.predict)
        fidelity = np.array(
            sampler.each_row(lambda at, near: regression.fidelity_of(near, values[at]))
        )
        sampler.model.notes.add(
            f"The values are exact; the fidelity is estimated from {sampler.size:,} neighbours."
        )
    else:
        in_all = np.hypot.reduce(explained, axis=1)
        fidelity = np.divide(in_all, spread, out=np.ones(len(values)), where=spread > 0) ** 2
    intercept = mean - (values * (1 - fails)).sum(axis=1)
    endless = np.full(len(values), np.inf)
    return Coefficients(
        effects, np.zeros(effects.shape), intercept, fidelity.clip(0, 1), endless, endless
    )


def _warn_if_unreliable(fit: LocalFit, influential: Floats, notes: Notes) -> None:
    """Warn of each weakness that concerns a tenth of the rows or more, and note the others."""

    def report(rows: Bools, fault: str, detail: str) -> None:
        if len(rows) > 1:
            fault += f" for {rows.sum():,} of {len(rows):,} rows, first at position {rows.argmax()}"
        if rows.any():
            (notes.warn if rows.mean() >= _SHARE_TO_WARN else notes.add)(f"{fault}: {detail}")

    report(
        fit.fidelity < _POOR_FIDELITY,
        "The local fit is poor",
        f"it explains as little as {fit.fidelity.min():.0%} of how the model varies around the "
        "row. Try another kernel_width, the other setting of discretize, or Shapley values.",
    )
    needed = max(_FEWEST_SAMPLES, _FEWEST_SAMPLES_PER_FEATURE * len(fit.features))
    tiny = (fit.effective_samples < needed) | np.isinf(fit.std_error).any(axis=1)
    report(
        tiny,
        "The effective sample is tiny",
        f"the neighbours count as {fit.effective_samples[tiny].min(initial=np.inf):,.0f}, too few "
        "to trust the values or their standard errors. Raise n_samples.",
    )
    report(
        (influential < _FEWEST_INFLUENTIAL) & ~tiny,
        "The effective sample is tiny",
        "a handful of neighbours hold nearly all of the model's variation, so the standard errors "
        "may be too small. Raise n_samples, or if this is a probability near 0 or 1, use "
        "units='log_odds'.",
    )
    order = np.argsort(-np.abs(fit.values), axis=1, kind="stable")[:, :3]
    sizes = np.take_along_axis(abs(fit.values), order, 1)
    errors = np.take_along_axis(fit.std_error, order, 1)
    noise = Z_95 * np.hypot(errors[:, :-1], errors[:, 1:])
    least = sizes[:, :1] * np.array([1e-6, _MATERIAL])[: noise.shape[1]]
    swaps = (sizes[:, :-1] - sizes[:, 1:] < noise) & (noise > least)
    if swaps.any():
        row, place = np.argwhere(swaps)[0]
        first, second = (fit.features[at] for at in order[row, place : place + 2])
        report(
            swaps.any(axis=1),
            "The ranking is unstable",
            f"{first!r} and {second!r} are within sampling error of each other, so another seed "
            "may swap them. Raise n_samples.",
        )
