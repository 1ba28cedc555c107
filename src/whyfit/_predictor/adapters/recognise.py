"""Which kind of model this is."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyfit._checks import Notes
from whyfit._predictor.adapter import Adapter, as_numbers, ask
from whyfit._predictor.adapters import (
    boosters,
    calibrated,
    functions,
    pytorch,
    scikit_learn,
    statsmodels_results,
)
from whyfit._predictor.adapters.links import Probe
from whyfit._predictor.wrappers import (
    booster_library,
    formula_of,
    is_a,
    is_statsmodels,
    is_stock,
    is_unaltered,
    unwrap,
)

_OF_CLASSIFIERS = ("classes_", "predict_proba")
_CACHED_NUMBERS, _FEWEST_ROWS_PER_CALL = 2**19, 4096
# Steps that run none of the user's code, which might not bear being called from several threads.
_READ_ONLY_STEPS = (
    "StandardScaler",
    "MinMaxScaler",
    "MaxAbsScaler",
    "RobustScaler",
    "SimpleImputer",
)


def adapt(model: Any, sample: Any, units: Any, notes: Notes, probe: Probe | None = None) -> Adapter:
    """Recognise a model, and try it on a few rows. What it declares is checked on the probe's."""
    probe = probe or (lambda: sample)
    if isinstance(model, type):
        raise TypeError(f"model is the class {model.__name__}; pass a fitted instance of it.")
    if pytorch.is_module(model):
        return pytorch.adapt(model, sample, probe, units, notes)
    if formula_of(unwrap(model).final) is not None:
        _require_rows_apart(model, probe())
    if is_statsmodels(model):
        return statsmodels_results.adapt(model, sample, probe, units, notes)
    if hasattr(model, "predict"):
        if booster_library(unwrap(model).final):
            return boosters.adapt(model, sample, probe)
        if is_a(model, "BaseEstimator") or any(hasattr(model, name) for name in _OF_CLASSIFIERS):
            adapter = _batched_for_cache(scikit_learn.adapt(model, sample, probe, units), sample)
            return calibrated.linked(
                adapter, sample, probe, partial(adapt, units=None, notes=notes)
            )
        return replace(functions.adapt(model.predict, sample, probe, units, notes), model=model)
    if callable(model):
        return functions.adapt(model, sample, probe, units, notes)
    raise TypeError(
        "model must have a predict method or be a function of a table; "
        f"got {type(model).__name__}. The model comes first: Predictor(model, data)."
    )


def _require_rows_apart(model: Any, rows: Any) -> None:
    """A formula's code runs anew on each table, so ``x - x.mean()`` takes that table's mean."""
    predict = (
        partial(statsmodels_results.answers, model) if is_statsmodels(model) else model.predict
    )
    count = len(rows)
    # Every row is sent twice, since a gap that is filled from the others shows in only a few.
    parts = [slice(1), slice(count // 2 + 1), slice(count // 2, None)]
    try:
        whole, *apart = (as_numbers(ask(model, predict, rows[at])) for at in (slice(None), *parts))
    except ValueError:  # which is reported if the user asks about such a row
        return
    tolerance = 1e-5 * np.abs(whole[np.isfinite(whole)]).max(initial=0)
    for part, own in zip(parts, apart, strict=True):
        is_whole = len(whole) == count and len(own) == len(whole[part])  # a gap may drop its row
        if is_whole and not np.allclose(own, whole[part], 0, tolerance, equal_nan=True):
            raise ValueError(
                "The model's prediction for a row depends on the other rows that it is sent with, "
                "so it has no explanation. A formula does that with a term like I(x - x.mean()). "
                "Write center(x) or standardize(x), or make the column before fitting."
            )


def _batched_for_cache(adapter: Adapter, sample: Any) -> Adapter:
    """A network on arrays costs little to call, and is quickest while its layers stay in cache.

    On one thread, small batches save 20 to 45% of ALE on 100,000 rows, and 35% of the Shapley
    values of a network with two layers of 256 units.
    """
    steps, last = unwrap(adapter.model)
    if not (is_a(last, "BaseMultilayerPerceptron") and isinstance(sample, np.ndarray)):
        return adapter
    widest = max(max(weights.shape) for weights in last.coefs_)
    plain = all(is_stock(step) and is_a(step, *_READ_ONLY_STEPS) for step in steps)
    return replace(
        adapter,
        rows_per_call=max(_FEWEST_ROWS_PER_CALL, _CACHED_NUMBERS // widest),
        shares_threads=plain and is_unaltered(adapter.model),
    )
