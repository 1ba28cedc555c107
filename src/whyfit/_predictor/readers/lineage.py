"""Following columns through a Pipeline's steps, by the steps' own records.

`Lineage` goes forwards, to the raw column that each output comes from. `columns_read` goes
backwards, to the columns that can reach the model's answer at all.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from whyfit._arrays import Ints
from whyfit._predictor.columns import positions_of, trained_names
from whyfit._predictor.structure import Unreadable
from whyfit._predictor.wrappers import (
    first_step,
    inner_of,
    is_a,
    is_passthrough,
    is_stock,
    members_of,
)

UNKNOWN = -1
# The raw column of each output, or one number for all outputs, however many there are.
Owners = Ints | int

_ONE_TO_ONE = (
    "StandardScaler",
    "MinMaxScaler",
    "MaxAbsScaler",
    "RobustScaler",
    "PowerTransformer",
    "QuantileTransformer",
    "Binarizer",
    "OrdinalEncoder",
)
Positions = Ints | None  # None stands for all of them, however many there are

# Ensembles that hand their whole table on to each member.
SHARING = (
    *("TransformedTargetRegressor", "CalibratedClassifierCV", "_BaseVoting", "_BaseStacking"),
    *("_MultiOutputEstimator", "OneVsRestClassifier"),
)


class Lineage:
    """Follows columns through steps. The outputs of unknown code are `UNKNOWN`."""

    def __init__(self) -> None:
        self.opaque: list[str] = []  # the steps that made them so

    def through(self, steps: Iterable[Any], owners: Owners) -> Owners:
        for step in steps:
            owners = self._step(step, owners)
        return owners

    def _step(self, step: Any, owners: Owners) -> Owners:
        if is_passthrough(step):
            return owners
        if is_a(step, "FrozenEstimator"):
            return self._step(step.estimator, owners)
        distinct = np.unique(owners)
        if len(distinct) == 1 and distinct[0] != UNKNOWN:
            return int(distinct[0])  # whatever a step does to one column, it mixes none
        if is_a(step, "FunctionTransformer") and is_stock(step) and _is_elementwise(step):
            return owners
        if is_a(step, "FunctionTransformer") or not is_stock(step):
            name = getattr(getattr(step, "func", None), "__name__", None)
            self.opaque.append(f"{type(step).__name__}({name})" if name else type(step).__name__)
            return UNKNOWN
        if is_a(step, "Pipeline"):
            return self.through((part for _, part in step.steps), owners)
        if is_a(step, "FeatureUnion"):
            return self._union(step, owners)
        if np.ndim(owners) == 0 and not hasattr(step, "n_features_in_"):
            return UNKNOWN
        each = np.broadcast_to(owners, getattr(step, "n_features_in_", np.size(owners)))
        if is_a(step, "ColumnTransformer"):
            return self._by_columns(step, each)
        return each[_sources(step, len(each))]

    def _by_columns(self, step: Any, owners: Ints) -> Ints:
        spans = step.output_indices_
        outputs = np.full(max(span.stop for span in spans.values()), UNKNOWN)
        for name, part, _ in step.transformers_:
            if spans[name].stop > spans[name].start:
                given = owners[step._transformer_to_input_indices[name]]
                outputs[spans[name]] = self._step(part, given)
        return outputs

    def _union(self, step: Any, owners: Owners) -> Owners:
        kept = [part for _, part in step.transformer_list if part != "drop"]
        parts = [self._step(part, owners) for part in kept]
        if all(np.ndim(part) for part in parts):
            return np.concatenate(parts)
        self.opaque.append("FeatureUnion")  # which keeps no record of its parts' widths
        return UNKNOWN


def raw_owners(first: Any, names: tuple[str, ...]) -> Ints:
    """The table's columns as the first step numbers them, which may count some that it drops."""
    trained = trained_names(first)
    if len(trained) <= len(names):
        return np.arange(len(names))
    return np.array([UNKNOWN if at is None else at for at in positions_of(trained, names)])


def _is_elementwise(step: Any) -> bool:
    function = step.func
    ufunc = isinstance(function, np.ufunc) and function.nin == 1 and function.signature is None
    return function is None or (ufunc and not step.kw_args)


def _sources(step: Any, width: int) -> Ints:
    """For each output of one of scikit-learn's transformers, the input that it is made from."""
    inputs = np.arange(width)
    if is_a(step, *_ONE_TO_ONE):
        return inputs
    if is_a(step, "SelectorMixin"):
        return np.flatnonzero(step.get_support())
    if is_a(step, "MissingIndicator"):
        return np.asarray(step.features_)
    if is_a(step, "SimpleImputer"):
        return np.concatenate(imputer_outputs(step))
    if is_a(step, "OneHotEncoder"):
        return np.repeat(inputs, step._n_features_outs)
    if is_a(step, "KBinsDiscretizer"):
        return inputs if step.encode == "ordinal" else np.repeat(inputs, step.n_bins_)
    if is_a(step, "SplineTransformer"):
        return np.repeat(inputs, step.n_features_out_ // width)
    if is_a(step, "TargetEncoder"):
        return np.repeat(inputs, len(step.encodings_) // width)
    if is_a(step, "PolynomialFeatures") and ((step.powers_ > 0).sum(axis=1) <= 1).all():
        return np.asarray(step.powers_.argmax(axis=1))
    raise Unreadable(f"its Pipeline's {type(step).__name__} mixes columns")


def imputer_outputs(imputer: Any) -> tuple[Ints, Ints]:
    """The inputs that it fills, and those that it flags. One that had no values may be dropped."""
    flagged = imputer.indicator_.features_ if imputer.add_indicator else np.empty(0, int)
    keeps_all = len(imputer.get_feature_names_out()) - len(flagged) == imputer.n_features_in_
    return np.flatnonzero([keeps_all or fill == fill for fill in imputer.statistics_]), flagged


def columns_read(model: Any, names: tuple[str, ...]) -> Ints:
    """The table's columns, but for those that selectors and ColumnTransformers provably drop."""
    read = _needed(model, None)
    if read is None:
        return np.arange(len(names))
    owners = raw_owners(first_step(model), names)[read]
    return np.unique(owners[owners != UNKNOWN])


def _needed(step: Any, wanted: Positions) -> Positions:
    """The inputs of a step on which its `wanted` outputs may depend."""
    if is_passthrough(step) or is_a(step, "BaseSampler", library="imblearn"):
        return wanted
    if not (is_stock(step) or type(step).__module__ == "imblearn.pipeline"):
        return None
    if (inner := inner_of(step)) is not None:
        parts = [part for _, part in step.steps] if is_a(step, "Pipeline") else [inner]
        for part in reversed(parts):
            wanted = _needed(part, wanted)
        return wanted
    if is_a(step, "FeatureUnion"):
        return _union(_needed(part, None) for _, part in step.transformer_list if part != "drop")
    if is_a(step, "ColumnTransformer"):
        return _by_columns(step, wanted)
    if is_a(step, *SHARING) and not getattr(step, "passthrough", False):
        stacked = getattr(step, "final_estimator_", None)  # which takes the others' answers
        return _union(_needed(member, None) for member in members_of(step) if member is not stacked)
    return _inputs_behind(step, wanted)


def _by_columns(step: Any, wanted: Positions) -> Positions:
    parts = []
    for name, part, _ in step.transformers_:
        span = step.output_indices_[name]
        outputs = np.arange(span.start, span.stop)
        own = outputs if wanted is None else np.intersect1d(outputs, wanted)
        if len(own):
            given = np.asarray(step._transformer_to_input_indices[name], np.intp)
            needed = _needed(part, own - span.start)
            parts.append(given if needed is None else given[needed])
    return _union(parts)


def _inputs_behind(step: Any, wanted: Positions) -> Positions:
    if not (is_a(step, "TransformerMixin") and hasattr(step, "n_features_in_")):
        return None
    try:
        owners = np.asarray(Lineage().through([step], np.arange(step.n_features_in_)))
    except Unreadable:  # the step mixes columns
        return None
    if owners.ndim == 0 or (owners == UNKNOWN).any():
        return None
    return np.unique(owners if wanted is None else owners[wanted])


def _union(parts: Iterable[Positions]) -> Positions:
    found: Ints = np.empty(0, np.intp)
    for part in parts:
        if part is None:
            return None
        found = np.union1d(found, part)
    return found
