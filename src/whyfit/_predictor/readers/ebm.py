"""interpret's Explainable Boosting Machine: a table over the bins of each term's columns."""

import math
from functools import partial
from typing import Any

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._predictor.readers.base import Coding, Lookup, ParsedTrees
from whyfit._predictor.readers.step_tables import StepTable, as_trees
from whyfit._predictor.structure import Unreadable
from whyfit._table import Schema

# Along each axis a term's table has the bin of gaps first, and that of unseen values last.
_MISSING, _UNSEEN = 0, -1
# Two cuts that leave every number between them, so that those two bins are steps like any other.
_LARGEST = np.finfo(np.float64).max
_INSIDE = np.nextafter(_LARGEST, 0)


def read(model: Any, schema: Schema) -> ParsedTrees:
    if len(model.bins_) != len(schema):
        raise Unreadable("it picks its columns from a wider table")
    intercept = np.atleast_1d(np.asarray(model.intercept_, np.float64))
    labels: dict[int, Lookup] = {}
    levels, numbers = {}, []
    for at in sorted({at for term in model.term_features_ for at in term}):
        if isinstance(model.bins_[at][0], dict):
            levels[at] = list(dict.fromkeys(name for own in model.bins_[at] for name in own))
            labels[at] = partial(_place, {name: float(own) for own, name in enumerate(levels[at])})
        elif schema.columns[at].kind == "category":
            labels[at] = _number
        else:
            numbers.append(at)
    tables = []
    for term, scores in zip(model.term_features_, model.term_scores_, strict=True):
        # A column may have coarser bins for pairs than on its own, and coarser still for triples.
        bins = [model.bins_[at][: len(term)][-1] for at in term]
        axes = [
            _steps(own, levels.get(at), at in labels) for at, own in zip(term, bins, strict=True)
        ]
        cuts, places = zip(*axes, strict=True)
        values = scores.reshape(*scores.shape[: len(term)], -1)[np.ix_(*places)]
        tables.append(_merged(StepTable(tuple(term), cuts, values)))
    coding = Coding(labels=labels, finish=partial(_clip, numbers))
    return as_trees(tables, intercept)._replace(coding=coding)


def _steps(bins: Any, levels: list[str] | None, is_text: bool) -> tuple[Floats, Ints]:
    """The cuts of one axis, and the bin of each step."""
    if levels is not None:
        places = [_MISSING, *(bins.get(name, _UNSEEN) for name in levels), _UNSEEN]
        return np.arange(len(levels) + 1) - 0.5, np.array(places)
    cuts = np.append(-_LARGEST, np.nextafter(bins, -np.inf))  # a number on a cut lies above it
    if is_text:
        return np.append(cuts, _LARGEST), np.append(np.arange(len(cuts) + 1), _UNSEEN)
    return cuts, np.arange(len(cuts) + 1)


def _merged(table: StepTable) -> StepTable:
    """Without the cuts that change nothing."""
    values, cuts = table.values, []
    for axis, own in enumerate(table.cuts):
        steps = np.moveaxis(values, axis, 0).reshape(len(own) + 1, -1)
        matters = (steps[1:] != steps[:-1]).any(axis=1)
        values = values.compress(np.append(True, matters), axis)
        cuts.append(own[matters])
    return StepTable(table.inputs, tuple(cuts), values)


def _place(places: dict[str, float], label: Any) -> float:
    """It knows a label by its text. Later releases write both 1.0 and True as 1."""
    if label is None:
        return math.nan
    text = str(label)
    if text not in places and isinstance(label, bool | float):
        text = str(label + 0.0).removesuffix(".0")
    return places.get(text, len(places))


def _number(label: Any) -> float:
    """Text in a column of numbers is an unseen value, unless it spells one."""
    try:
        return math.nan if label is None else float(np.clip(float(label), -_INSIDE, _INSIDE))
    except (TypeError, ValueError):
        return math.inf


def _clip(numbers: list[int], inputs: Floats) -> None:
    inputs[:, numbers] = inputs[:, numbers].clip(-_INSIDE, _INSIDE)
