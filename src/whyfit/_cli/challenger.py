"""Gradient-boosted trees on the raw table, to test whether a linear model leaves much unsaid."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

from whyfit._arrays import Array, Floats
from whyfit._cli.screening import Labelled, held_out
from whyfit._table import Table, read_table

_MOST_LEVELS = 250  # the booster has 255 bins; rarer levels share one
_ROWS_TO_SPARE_SOME = 1000  # for deciding when to stop
_FEW_ROUNDS, _ROUNDS_AT_ONCE = 80, 100


def _as_numbers(times: Any) -> Floats:
    return read_table(times).values


def fit_challenger(data: Labelled, seed: int) -> tuple[Any, Table]:
    """The fitted model, and the table in the form that it takes."""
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
    if not times and all(len(column.levels) <= _MOST_LEVELS for column in columns):
        # The booster encodes an array five times as fast as a frame, and is called often.
        plain = [replace(c, dtype=np.dtype(object)) if c.is_categorical else c for c in columns]
        schema = replace(data.table.schema, columns=tuple(plain), container="numpy")
        table = replace(data.table, schema=schema)
        return _fit(model, table.decode(), data, seed), table
    encoder = OrdinalEncoder(
        max_categories=_MOST_LEVELS, handle_unknown="use_encoded_value", unknown_value=np.nan
    )
    steps = [("levels", encoder, levels)]
    steps += [(f"time {at}", FunctionTransformer(_as_numbers), [n]) for at, n in enumerate(times)]
    model.set_params(categorical_features=list(range(len(levels))) or None)
    encoding = ColumnTransformer(steps, remainder="passthrough")
    numbers = encoding.fit_transform(data.table.decode())
    return make_pipeline(encoding, _fit(model, numbers, data, seed)), data.table


def _fit(model: Any, X: Any, data: Labelled, seed: int) -> Any:
    """The booster's own early stopping would test on rows whose customers it has learned."""
    if data.repeats is not None and model.early_stopping:
        aside, y = held_out(data, seed), data.y
        if not aside.any():  # each class belongs to a customer or two
            return model.set_params(early_stopping=False, max_iter=_FEW_ROUNDS).fit(X, y)
        trial = clone(model).set_params(early_stopping=False, warm_start=True)
        losses: list[float] = []
        for rounds in range(_ROUNDS_AT_ONCE, model.max_iter + 1, _ROUNDS_AT_ONCE):
            trial.set_params(max_iter=rounds).fit(X[~aside], y[~aside])
            losses = _losses_by_round(trial, X[aside], y[aside])
            if rounds - np.argmin(losses) > model.n_iter_no_change:
                break
        model.set_params(early_stopping=False, max_iter=int(np.argmin(losses)) + 1)
    return model.fit(X, data.y)


def _losses_by_round(model: Any, X: Any, y: Array) -> list[float]:
    if hasattr(model, "classes_"):
        return [log_loss(y, said, labels=model.classes_) for said in model.staged_predict_proba(X)]
    return [mean_squared_error(y, said) for said in model.staged_predict(X)]
