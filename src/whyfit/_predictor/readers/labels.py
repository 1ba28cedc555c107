"""The columns that a model takes as labels, though they may hold numbers.

Between two such numbers there is nothing: the model refuses it, or takes it for an unseen level.
"""

import re
from typing import Any

import numpy as np

from whyfit._predictor.readers.formula_designs import design_of
from whyfit._predictor.readers.lineage import SHARING, UNKNOWN, imputer_outputs, raw_owners
from whyfit._predictor.wrappers import (
    booster_library,
    first_step,
    formula_of,
    is_a,
    is_ebm,
    is_passthrough,
    members_of,
    owner_of,
    unwrap,
)

_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
_CATEGORY = re.compile(r"""C\(\s*(?:Q\(["'](.+?)["']\)|`(.+?)`|(\w+))\s*[,)]""")


def label_columns(model: Any, names: tuple[str, ...]) -> set[int]:
    """Their positions among `names`, as far as the model's own records show."""
    try:
        return _label_columns(owner_of(model), names)
    except (AttributeError, LookupError):  # a release that keeps other records
        return set()


def _label_columns(model: Any, names: tuple[str, ...]) -> set[int]:
    steps, final = unwrap(model)
    if not steps and (spec := formula_of(final)) is not None:
        codes = (factor.code for term in design_of(spec).terms for factor in term.factors)
        named = {"".join(found.groups("")) for found in map(_CATEGORY.match, codes) if found}
        return {at for at, name in enumerate(names) if name in named}
    if not steps and is_a(final, *SHARING):
        stacked = getattr(final, "final_estimator_", None)  # which takes the others' answers
        each = (label_columns(one, names) for one in members_of(final) if one is not stacked)
        return set().union(*each)
    return _taken_by(model, raw_owners(first_step(model), names).tolist()) - {UNKNOWN}


def _taken_by(model: Any, columns: list[int]) -> set[int]:
    """Of the `columns` that a model or a step is given, those that reach an encoder as they are."""
    steps, final = unwrap(model)
    for step in (*steps, final):
        if is_a(step, "SimpleImputer") and step.n_features_in_ == len(columns):
            filled, flagged = imputer_outputs(step)
            columns = [*(columns[at] for at in filled), *[UNKNOWN] * len(flagged)]
        elif is_a(step, "Pipeline"):
            return _taken_by(step, columns)
        elif is_a(step, "ColumnTransformer"):
            reads = step._transformer_to_input_indices
            parts = ((part, reads[name]) for name, part, _ in step.transformers_ if reads[name])
            return set().union(*(_taken_by(one, [columns[at] for at in own]) for one, own in parts))
        elif not is_passthrough(step):
            return {columns[at] for at in _coded_by(step, len(columns)) if at < len(columns)}
    return set()


def _coded_by(step: Any, width: int) -> list[int]:
    if is_a(step, *_ENCODERS):
        return list(range(width))
    if booster_library(step) == "catboost":
        return list(step.get_cat_feature_indices())
    if is_ebm(step):
        return [at for at, bins in enumerate(step.bins_) if bins and isinstance(bins[0], dict)]
    flags = step.is_categorical_ if is_a(step, "BaseHistGradientBoosting") else None
    return [] if flags is None else np.flatnonzero(flags).tolist()
