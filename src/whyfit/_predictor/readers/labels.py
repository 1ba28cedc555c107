"""The columns that a model takes as labels, though they may hold numbers.

Between two such numbers there is nothing: the model refuses it, or takes it for an unseen level.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import compress, repeat
from typing import Any

from whyfit._predictor.bound import BoundModel
from whyfit._predictor.readers.formula_designs import design_of
from whyfit._predictor.readers.lightgbm_trees import first_round
from whyfit._predictor.readers.lineage import SHARING, UNKNOWN, imputer_outputs, raw_owners
from whyfit._predictor.wrappers import (
    booster_library,
    first_step,
    formula_of,
    inner_of,
    is_a,
    is_ebm,
    is_passthrough,
    members_of,
    owner_of,
    unwrap,
)

_ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
_ENSEMBLES = (*SHARING, "BaseBagging", "BaseWeightBoosting", "OneVsOneClassifier")
_CATEGORY = re.compile(r"""C\(\s*(?:Q\(["'](.+?)["']\)|`(.+?)`|(\w+))\s*[,)]""")


def label_columns(model: BoundModel) -> set[int]:
    """Their positions, as far as the model's own records show, whether or not it can be read."""
    if (pair := model.difference) is not None:
        return {side.columns[at] for side in pair.sides for at in label_columns(side.model)}
    own, trail = owner_of(model.adapter.model), _Trail(model.schema.select(model.features).names)
    with suppress(AttributeError, LookupError):  # a release that keeps other records
        trail.through(own, raw_owners(first_step(own), trail.names).tolist())
    return {int(model.features[at]) for at in trail.labels - {UNKNOWN}}


class _Trail:
    """Follows columns for as long as they stay as they are, and notes those that get encoded."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self.labels: set[int] = set()

    def through(self, step: Any, columns: list[int]) -> list[int]:
        """The column that each output of a step is, or `UNKNOWN`; none if it alters them all."""
        is_identity = is_a(step, "FunctionTransformer") and step.func is None
        if not columns or is_identity or is_passthrough(step):
            return columns
        if inner_of(step) is not None:
            steps, final = unwrap(step)
            for part in (*steps, final):
                columns = self.through(part, columns)
            return columns
        if is_a(step, "SimpleImputer"):
            filled, flagged = imputer_outputs(step)
            return [*(columns[at] for at in filled), *[UNKNOWN] * len(flagged)]
        if is_a(step, "SelectorMixin"):
            return [columns[at] for at in step.get_support(indices=True)]
        if is_a(step, "ColumnTransformer"):
            return self._by_columns(step, columns)
        if is_a(step, *_ENSEMBLES):
            stacked = getattr(step, "final_estimator_", None)  # which takes the others' answers
            drawn = getattr(step, "estimators_features_", repeat(range(len(columns))))
            for member, own in zip(members_of(step), drawn, strict=False):
                if member is not stacked:
                    self.through(member, [columns[at] for at in own])
        elif (spec := formula_of(step)) is not None:
            codes = (factor.code for term in design_of(spec).terms for factor in term.factors)
            named = {"".join(found.groups("")) for found in map(_CATEGORY.match, codes) if found}
            self.labels.update(at for at in columns if self.names[at] in named)
        else:
            self.labels.update(compress(columns, _coded_by(step, len(columns))))
        return []

    def _by_columns(self, step: Any, columns: list[int]) -> list[int]:
        spans, reads = step.output_indices_, step._transformer_to_input_indices
        outputs = [UNKNOWN] * max(span.stop for span in spans.values())
        for name, part, _ in step.transformers_:
            if own := self.through(part, [columns[at] for at in reads[name]]):
                outputs[spans[name]] = own
        return outputs


def _coded_by(step: Any, width: int) -> Iterable[bool]:
    """For each input of an encoder or an estimator, whether it is taken as a label."""
    library = booster_library(step)
    if is_a(step, *_ENCODERS):
        return repeat(True)
    if library == "catboost":
        coded = set(step.get_cat_feature_indices())
        return (at in coded for at in range(width))
    if library == "lightgbm":  # it lists a category's labels, and a number's range in brackets
        each = first_round(step)["feature_infos"].split()
        return (info != "none" and not info.startswith("[") for info in each)
    if library == "xgboost":
        booster = step.get_booster() if hasattr(step, "get_booster") else step
        return (kind == "c" for kind in booster.feature_types or ())
    if is_ebm(step):
        return (bool(bins) and isinstance(bins[0], dict) for bins in step.bins_)
    if is_a(step, "TableModel", library="whyfit"):
        return (column.is_categorical for column in step._fit.schema.columns)
    flags = getattr(step, "is_categorical_", None)  # scikit-learn's trees
    return () if flags is None else list(flags)
