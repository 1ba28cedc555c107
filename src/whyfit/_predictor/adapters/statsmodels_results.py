"""A fitted statsmodels result as a model. statsmodels itself is never imported."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyfit._checks import Notes
from whyfit._predictor.adapter import Adapter, width_of
from whyfit._predictor.adapters import functions, links, regressors
from whyfit._predictor.wrappers import is_a

_LEVEL = re.compile(r"(.+?)\[(.*)\]")  # a formula's name for the indicator of a level


def adapt(result: Any, sample: Any, probe: links.Probe, units: Any, notes: Notes) -> Adapter:
    model, predict = result.model, partial(answers, result)
    outputs = width_of(result, predict, sample)
    if is_a(model, "MNLogit", "OrderedModel", library="statsmodels"):
        classes = _classes(model, outputs)
        plain = Adapter(result, "probability", predict, predict, classes=classes, outputs=outputs)
        if outputs == 2 or not is_a(model, "MNLogit", library="statsmodels"):
            return plain
        linked = replace(plain, raw=partial(result.predict, which="linear"), link="softmax")
        return links.confirmed(linked, sample, probe) or plain
    if units in ("probability", "log_odds") and not regressors.is_binomial(result):
        # As for a function, the units state what it predicts, such as a linear probability.
        return replace(functions.adapt(predict, sample, probe, units, notes), model=result)
    adapter = regressors.adapt(result, predict, outputs, sample, probe, units)
    return replace(adapter, classes=_failure_and_success(model)) if adapter.classes else adapter


def answers(result: Any, rows: Any) -> Any:
    answer = result.predict(exog=rows)  # a Cox model's first argument is the time
    return answer.predicted_values if is_a(result.model, "PHReg", library="statsmodels") else answer


def _classes(model: Any, count: int) -> tuple[Any, ...]:
    """The target's own values, in the order of the predicted columns. MNLogit keeps only text."""
    if hasattr(model, "labels"):
        return tuple(np.asarray(model.labels).tolist())
    return _levels([model._ynames_map[at] for at in range(count)], model.data.orig_endog)


def _failure_and_success(model: Any) -> tuple[Any, ...]:
    """A formula makes two indicators of a text or boolean target, and the first is the success."""
    data = model.data
    names = () if data.orig_endog is None or isinstance(data.ynames, str) else data.ynames
    found = [match for name in np.ravel(names) if (match := _LEVEL.fullmatch(str(name)))]
    if len(found) != 2 or found[0][1] != found[1][1]:
        return (0, 1)
    target = data.frame[found[0][1]] if found[0][1] in getattr(data, "frame", ()) else None
    return _levels([found[1][2], found[0][2]], target)


def _levels(names: list[str], target: Any) -> tuple[Any, ...]:
    """The values that statsmodels has turned into these texts."""
    if target is not None and np.shape(target)[1:] in ((), (1,)):
        values = set(np.ravel(target).tolist())
        spelled = {str(value): value for value in values}
        spelled |= {f"{value:.0f}": value for value in values if _is_whole(value)}
        if set(names) <= set(spelled):
            return tuple(spelled[name] for name in names)
    if set(names) == {"False", "True"}:
        return tuple(name == "True" for name in names)
    return tuple(int(float(name)) if re.fullmatch(r"-?\d+(\.0)?", name) else name for name in names)


def _is_whole(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer()


def width(result: Any) -> int | None:
    """How many columns it takes; None for a formula, which picks its own."""
    model = result.model
    if hasattr(model, "formula"):
        return None
    if getattr(model, "exog", None) is not None:
        return int(model.exog.shape[1])
    return len(result.params) - int(getattr(model, "k_extra", 0))


def column_names(result: Any) -> list[Any]:
    """None for an array, nor for a formula, which picks its columns by name itself."""
    model, data = result.model, result.model.data
    if hasattr(model, "formula") or not is_a(data, "PandasData", library="statsmodels"):
        return []
    if data.orig_exog is not None:
        return list(getattr(data.orig_exog, "columns", ()))
    # After remove_data only the parameters' names are left, and those are made up for an array.
    names = list(data.xnames or ())
    names = names[: len(names) - getattr(model, "k_extra", 0)]
    numbered = [name for name in names if name != "const"]
    return [] if numbered == [f"x{at + 1}" for at in range(len(numbered))] else names
