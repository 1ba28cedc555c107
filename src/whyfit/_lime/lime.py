"""LIME: a linear model fitted around each row."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._attribution import lime_exact, lime_fit
from whyfit._attribution.lime_doubts import raise_doubts
from whyfit._attribution.lime_kernel import CHOSEN, FACTORS, Proximity
from whyfit._attribution.lime_sampling import Sampler
from whyfit._checks import counted, one_of, real_number, seed, whole_number
from whyfit._model.bound import BoundModel
from whyfit._model.predictor import Predictor, bind
from whyfit._model.structure import LinearModel, TreeModel, Unreadable
from whyfit._removal.bins import Marginals, marginals_of, quartile_bins
from whyfit._removal.record import provenance_of
from whyfit._removal.spread import std_of
from whyfit._results.local_fit import LocalFit
from whyfit._table import DAY, Column, show_number

_MOST_CELLS = 50_000_000
_MIXED_ROWS_CHECKED = 500


class _Fits(NamedTuple):
    """The fields of `lime_fit.RowFit`, for all rows."""

    values: Floats
    std_error: Floats
    intercept: Floats
    fidelity: Floats
    effective: Floats
    carriers: Floats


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
    ``plot(kind="widths")``. Columns are drawn independently, so the model is asked about rows that
    may never occur. A `ReliabilityWarning` says when the fit is poor, the effective sample tiny or
    the ranking unstable.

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
    found = None
    if discretize and method != "sampled":
        found = _structure(sampler, required=method == "exact")
    structure, prediction = found or (None, model.predict(table.values))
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
    raise_doubts(fit, fits.carriers, model.notes)
    return replace(fit, provenance=replace(fit.provenance, notes=tuple(model.notes)))


def _sampler(
    model: BoundModel, rows: Floats, discretize: bool, width: Any, n_samples: Any, seed: int
) -> Sampler:
    columns = len(model.schema)
    width = 0.75 * np.sqrt(columns) if width is None else width
    widths = FACTORS * real_number("kernel_width", width, above=True)
    size = whole_number(f"n_samples, for {counted(columns, 'column')},", n_samples, 2 * columns + 2)
    if size * columns > _MOST_CELLS:
        raise ValueError(
            f"n_samples={size:,} with {counted(columns, 'column')} is more than the "
            f"{_MOST_CELLS:,} cells that a sample may have; use at most {_MOST_CELLS // columns:,}."
        )
    marginals = marginals_of(model)
    spread = np.array([0.0 if discretize else _spread(marginals, at) for at in range(columns)])
    proximity = Proximity(widths, marginals.size)
    return Sampler(model, quartile_bins(model, rows), proximity, spread, size, seed, model.predict)


def _spread(marginals: Marginals, at: int) -> float:
    """A column's standard deviation; 0 if it has too few values to have a slope."""
    cells = marginals.ordered[at, np.isfinite(marginals.ordered[at])]
    if marginals.schema.columns[at].is_categorical or np.count_nonzero(np.diff(cells)) < 2:
        return 0.0
    return float(std_of(cells))


def _conditions(sampler: Sampler) -> tuple[tuple[str, ...], ...]:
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


def _structure(
    sampler: Sampler, *, required: bool
) -> tuple[TreeModel | LinearModel, Floats] | None:
    """Trees or terms that give the model's answers, for neighbours too; and the rows' answers."""
    model, reasons = sampler.model, []
    for read in (model.read_trees, model.read_linear):
        try:
            structure: TreeModel | LinearModel = read()
            if not structure.link.is_identity:
                raise Unreadable(f"its parts do not add up in {model.units} units", expected=True)
            rows = np.vstack([sampler.bins.rows, sampler.mixed_rows(_MIXED_ROWS_CHECKED)])
            return structure, model.verify(structure, rows)[: len(sampler.bins.rows)]
        except Unreadable as reason:
            model.note_black_box(reason)
            reasons.append(str(reason))
    if required:
        raise ValueError(
            "method='exact' cannot explain this model, because "
            f"{' and '.join(dict.fromkeys(reasons))}. Leave method out to sample."
        )
    return None


def _sampled(sampler: Sampler, most: int | None) -> _Fits:
    features = len(sampler.spread)
    fits = sampler.each_row(lambda _, neighbours: lime_fit.fit(neighbours, features, most))
    return _Fits(*(np.array(part) for part in zip(*fits, strict=True)))


def _walked(structure: TreeModel | LinearModel, rows: Floats) -> Floats:
    return np.concatenate(
        [structure.predict(rows[at]) for at in structure.inputs.batches(len(rows))]
    )


def _exact(structure: TreeModel | LinearModel, sampler: Sampler, most: int | None) -> _Fits:
    bins, proximity = sampler.bins, sampler.proximity
    if isinstance(structure, TreeModel):
        effects, mean, spread = lime_exact.of_trees(structure, bins, proximity)
    else:
        effects, mean, spread = lime_exact.of_linear(structure, bins, proximity)
    fails = proximity.mismatch(bins.share(slice(None)))[CHOSEN]
    explained = np.abs(effects[:, CHOSEN]) * np.sqrt(fails * (1 - fails))
    if most is not None:
        # Independent columns enter the lasso path in the order of the spread that they explain.
        kept = np.argsort(np.argsort(-explained, axis=1, kind="stable"), axis=1) < most
        effects, explained = np.where(kept[:, None], effects, 0.0), explained * kept
    values = effects[:, CHOSEN]
    if spread is None:
        sampler = replace(sampler, predict=partial(_walked, structure))
        fidelity = np.array(
            sampler.each_row(lambda at, near: lime_fit.fidelity_of(near, values[at]))
        )
        sampler.model.notes.add(
            f"The values are exact; the fidelity is estimated from {sampler.size:,} neighbours."
        )
    else:
        in_all = np.hypot.reduce(explained, axis=1)
        fidelity = np.divide(in_all, spread, out=np.ones(len(values)), where=spread > 0) ** 2
    intercept = mean - (values * (1 - fails)).sum(axis=1)
    endless = np.full(len(values), np.inf)
    return _Fits(effects, np.zeros(effects.shape), intercept, fidelity.clip(0, 1), endless, endless)
