"""How a prediction follows from a raw score: as the model declares it, checked on its answers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Array, Floats
from whyfit._predictor.adapter import Adapter, Family, Output, Response, as_numbers, ask
from whyfit._predictor.wrappers import overrides_predictions

Probe = Callable[[], Any]  # gives rows from all over the data, in the model's container

_NAMES: dict[Response | None, str] = {"exp": "log", "logistic": "logit", "sigmoid": "logit"}
_RELATIVE_ERROR = 1e-4


class DeclaredLink(NamedTuple):
    """What a model's objective says of its raw score. `raw` is None if it has none to give."""

    raw: Output | None
    link: Response | None
    scale: float = 1.0
    name: str | None = None  # of a link that is no `Response`
    family: Family | None = None
    parameters: tuple[float, ...] = ()  # of the family

    def regressor(self, model: Any, predict: Output, outputs: int) -> Adapter:
        return Adapter(
            model,
            "prediction",
            predict,
            raw=self.raw,
            link="logistic" if self.link == "sigmoid" else self.link,
            scale=self.scale,
            outputs=outputs,
            link_name=self.name or (_NAMES.get(self.link) if self.scale == 1 else None),
            family=self.family,
            family_parameters=self.parameters,
        )


def confirmed(adapter: Adapter, sample: Any, probe: Probe) -> Adapter | None:
    """The adapter, if the model's own answers are its link of the raw scores; else None.

    The user's own code may part from the link on any row, by a cap for instance. No sample can
    rule that out, so such a model is checked on every call.
    """
    try:
        follows = _follows(adapter, probe())
    except ValueError:  # a row that the model cannot take is reported when it is asked about
        follows = _follows(adapter, sample)
    if not follows:
        return None
    if overrides_predictions(adapter.model):
        return replace(adapter, raw=partial(_reconciled, adapter))
    return adapter


def _follows(adapter: Adapter, rows: Any) -> bool:
    raw, theirs = ask(adapter.model, partial(_both, adapter), rows)
    ours, theirs = response(adapter, raw), as_numbers(theirs)
    return ours.shape == theirs.shape and np.allclose(
        ours, theirs, rtol=_RELATIVE_ERROR, atol=1e-6, equal_nan=True
    )


def _both(adapter: Adapter, rows: Any) -> tuple[Floats, Array]:
    answer = adapter.probability or adapter.predict
    assert answer is not None and adapter.raw is not None
    count = rows.shape[0]
    raw = as_numbers(adapter.raw(rows)).reshape(count, -1)
    return raw, np.asarray(answer(rows)).reshape(count, -1)


def response(adapter: Adapter, raw: Floats) -> Floats:
    if adapter.link == "softmax":
        return np.asarray(special.softmax(raw, axis=1))
    if adapter.link == "sigmoid":
        return np.asarray(special.expit(adapter.scale * np.hstack([-raw, raw])))
    if adapter.link == "logistic":
        return np.asarray(special.expit(adapter.scale * raw))
    with np.errstate(over="ignore"):
        return np.exp(raw) if adapter.link == "exp" else raw


def lead(scores: Any, rows: Any) -> Array:
    """The one raw score of two classes that each have their own."""
    return np.diff(as_numbers(scores(rows)), axis=1)


def logarithm(predict: Any, rows: Any) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.log(as_numbers(predict(rows))))


def _reconciled(adapter: Adapter, rows: Any) -> Floats:
    """The raw scores, except on rows where the answer implies others."""
    raw, theirs = _both(adapter, rows)
    rounding = 4 * np.finfo(np.result_type(theirs, np.float32)).eps
    agrees = np.isclose(response(adapter, raw), theirs, _RELATIVE_ERROR, rounding).all(axis=1)
    own = as_numbers(theirs[~agrees])
    with np.errstate(divide="ignore", invalid="ignore"):
        if adapter.link == "sigmoid":
            raw[~agrees] = np.diff(np.log(own)) / adapter.scale
        elif adapter.link == "logistic":
            raw[~agrees] = special.logit(own) / adapter.scale
        else:
            raw[~agrees] = own if adapter.link == "identity" else np.log(own)
    return raw
