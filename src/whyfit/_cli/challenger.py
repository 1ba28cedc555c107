"""Gradient-boosted trees on the raw table, to test whether a readable model leaves much unsaid."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn._loss.loss import HalfTweedieLoss
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, mean_tweedie_deviance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

from whyfit._arrays import Array, Floats
from whyfit._cli.flags import Flags
from whyfit._cli.reference import predictor
from whyfit._cli.screening import Labelled, held_out
from whyfit._predictor.offsets import read_offsets
from whyfit._predictor.predictor import Predictor
from whyfit._table import Table, read_table

_MOST_LEVELS = 250  # the booster has 255 bins; rarer levels share one
_ROWS_TO_SPARE_SOME = 1000  # for deciding when to stop
_FEW_ROUNDS, _ROUNDS_AT_ONCE = 80, 100


def _as_numbers(times: Any) -> Floats:
    return read_table(times).values


def fit_challenger(data: Labelled, flags: Flags, power: float | None) -> Predictor:
    """`power` is that of the linear model's family; None for classes."""
    schema, own, weights = data.table.schema, data, data.weights
    offsets = read_offsets(schema, flags.offset, flags.exposure)
    if power is None:  # scikit-learn's trees take no offset, so they learn it like any column
        flags = replace(flags, offset=None)
    elif offsets.columns:
        # The same deviance as with the offset: that of the rate, with its weight.
        shift = offsets.terms(schema, data.table.values).sum(axis=1)
        cells = data.cells / np.exp(shift) if power else data.cells - shift
        if power:
            weights = (1.0 if weights is None else weights) * np.exp(shift * (2 - power))
        features = data.table.select(sorted(set(range(len(schema))) - set(offsets.columns)))
        own = data._replace(table=features, cells=cells)
    # The booster's own penalty would count for more beside small weights.
    own = own._replace(weights=None if weights is None else weights / weights.mean())
    model, as_array = _boosted(own, power, flags.seed)
    return predictor(model, _as_array(data.table) if as_array else data.table, flags, data.weights)


def _as_array(table: Table) -> Table:
    plain = [
        replace(c, dtype=np.dtype(object)) if c.is_categorical else c for c in table.schema.columns
    ]
    return replace(table, schema=replace(table.schema, columns=tuple(plain), container="numpy"))


def _boosted(data: Labelled, power: float | None, seed: int) -> tuple[Any, bool]:
    """The fitted model, and whether it takes the table as an array."""
    columns, rows = data.table.schema.columns, len(data.table)
    levels = [column.name for column in columns if column.is_categorical]
    times = [column.name for column in columns if column.is_temporal]
    booster = HistGradientBoostingClassifier if data.has_classes else HistGradientBoostingRegressor
    stop_early = rows >= _ROWS_TO_SPARE_SOME
    model = booster(
        learning_rate=0.06,
        max_iter=400 if stop_early else _FEW_ROUNDS,
        max_depth=5,
        max_leaf_nodes=16,
        min_samples_leaf=int(np.clip(rows // 20, 2, 20)),
        l2_regularization=1.0,
        early_stopping=stop_early,
        n_iter_no_change=20,
        categorical_features=[column.is_categorical for column in columns],
        random_state=seed,
    )
    if power:
        model.set_params(
            loss={1.0: "poisson", 2.0: "gamma"}.get(power) or HalfTweedieLoss(power=power)
        )
    if not times and all(len(column.levels) <= _MOST_LEVELS for column in columns):
        # The booster encodes an array five times as fast as a frame, and is called often.
        return _fit(model, _as_array(data.table).decode(), data, power, seed), True
    encoder = OrdinalEncoder(
        max_categories=_MOST_LEVELS, handle_unknown="use_encoded_value", unknown_value=np.nan
    )
    steps = [("levels", encoder, levels)]
    steps += [(f"time {at}", FunctionTransformer(_as_numbers), [n]) for at, n in enumerate(times)]
    model.set_params(categorical_features=list(range(len(levels))) or None)
    encoding = ColumnTransformer(steps, remainder="passthrough")
    numbers = encoding.fit_transform(data.table.decode())
    return make_pipeline(encoding, _fit(model, numbers, data, power, seed)), False


def _fit(model: Any, X: Any, data: Labelled, power: float | None, seed: int) -> Any:
    """The booster's own early stopping would test on rows whose customers it has learned."""
    y, weights = data.y, data.weights
    if data.repeats is not None and model.early_stopping:
        aside = held_out(data, seed)
        if not aside.any():  # each class belongs to a customer or two
            return model.set_params(early_stopping=False, max_iter=_FEW_ROUNDS).fit(X, y, weights)
        train, test = (None, None) if weights is None else (weights[~aside], weights[aside])
        trial = clone(model).set_params(early_stopping=False, warm_start=True)
        losses: list[float] = []
        for rounds in range(_ROUNDS_AT_ONCE, model.max_iter + 1, _ROUNDS_AT_ONCE):
            trial.set_params(max_iter=rounds).fit(X[~aside], y[~aside], train)
            losses = _losses_by_round(trial, X[aside], y[aside], test, power)
            if rounds - np.argmin(losses) > model.n_iter_no_change:
                break
        model.set_params(early_stopping=False, max_iter=int(np.argmin(losses)) + 1)
    return model.fit(X, y, weights)


def _losses_by_round(model: Any, X: Any, y: Array, weights: Any, power: Any) -> list[float]:
    if power is None:
        shares = model.staged_predict_proba(X)
        return [log_loss(y, said, sample_weight=weights, labels=model.classes_) for said in shares]
    means = model.staged_predict(X)
    return [mean_tweedie_deviance(y, said, sample_weight=weights, power=power) for said in means]
