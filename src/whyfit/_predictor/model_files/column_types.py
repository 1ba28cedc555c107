"""How a fitted model knows each raw column: as a number, or as levels of which type and order.

Each column is followed through the steps that leave its cells as they are, to those that use them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._predictor.columns import trained_names
from whyfit._predictor.model_files import booster_columns
from whyfit._predictor.model_files.booster_columns import ClosedColumn, Evidence
from whyfit._predictor.readers.lineage import imputer_outputs
from whyfit._predictor.wrappers import (
    booster_library,
    first_step,
    is_a,
    is_passthrough,
    is_statsmodels,
    is_stock,
    members_of,
    unwrap,
)
from whyfit._table import Column
from whyfit._table.frames import levels_of

_NUMBER = Column("", "number")
_TEXT = Column("", "category", dtype=np.dtype(object))
_FACTOR = re.compile(r"""(?:C\()?(?:Q\(["'](.+?)["']\)|`(.+?)`|([\w.]+))(?:[,)].*)?""")


class _Source(NamedTuple):
    name: str
    unchanged: bool = True  # false once the user's own code has had the column


# The raw column that each of a step's inputs or outputs is; None for one that was made from them.
Sources = list[_Source | None]


def known_columns(model: Any, names: Sequence[str], evidence: Evidence) -> dict[str, Column]:
    """`names` are the model's own, or stand in its order if it has none. Unknowns are left out."""
    trained, walk = trained_names(first_step(model)), _Walk(evidence)
    inputs = trained if set(names) <= set(trained) else names
    walk.through(model, [_Source(name) for name in inputs])
    uses = {name: walk.uses[name] for name in names if walk.uses[name]}
    # Past unknown code, only a cell that is written as one of the levels shows that they apply.
    ambiguous = [name for name in names if walk.possible[name] and name not in uses]
    for name, texts in evidence.texts(ambiguous).items() if ambiguous else ():
        if any(texts.intersection(use.levels) for use in walk.possible[name]):
            uses[name] = walk.possible[name]
    return {name: replace(_merged(found), name=name, key=name) for name, found in uses.items()}


def _merged(uses: list[Column]) -> Column:
    """One way to read a column that suits all its uses. Levels that are numbers stay numbers."""
    listed = [use for use in uses if use.levels]
    if not listed:
        return next((use for use in uses if use.is_categorical), uses[0])
    # A booster needs the category dtype, which encoders take too.
    first = next((use for use in listed if not isinstance(use.dtype, np.dtype)), listed[-1])
    levels = tuple(dict.fromkeys(level for use in (first, *listed) for level in use.levels))
    gap = next((use.gap for use in uses if use.gap != "nan"), "nan")
    return replace(first, levels=levels, gap=gap)  # type: ignore[arg-type]


class _Walk:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self.uses: dict[str, list[Column]] = defaultdict(list)
        self.possible: dict[str, list[Column]] = defaultdict(list)

    def through(self, step: Any, sources: Sources) -> Sources:
        """Record how a step or model uses its inputs, and give those that it passes on."""
        if not any(sources) or is_passthrough(step):
            return sources
        chain = unwrap(step)
        if chain.final is not step:
            for part in (*chain.steps, chain.final):
                sources = self.through(part, sources)
            return sources
        if is_a(step, "FunctionTransformer") and step.func is None and is_stock(step):
            return sources
        sources = _lined_up(step, sources)
        if not any(sources):
            return []
        if is_a(step, "ColumnTransformer"):
            return self._by_columns(step, sources)
        if is_a(step, "FeatureUnion"):
            for _, part in step.transformer_list:
                self.through(part, [] if part == "drop" else sources)
        elif is_a(step, "SimpleImputer"):
            return self._imputed(step, sources)
        elif members := members_of(step):
            self._shared(step, members, sources)
        elif (uses := self._uses(step, sources)) is None:
            return [source and source._replace(unchanged=False) for source in sources]
        else:
            self._record(sources, uses)
        return []

    def _record(self, sources: Sources, uses: Sequence[Column | None]) -> None:
        for source, use in zip(sources, uses, strict=False):
            if source and use:
                (self.uses if source.unchanged else self.possible)[source.name].append(use)

    def _by_columns(self, step: Any, sources: Sources) -> Sources:
        spans = step.output_indices_
        outputs: Sources = [None] * max(span.stop for span in spans.values())
        for name, part, _ in step.transformers_:
            if width := spans[name].stop - spans[name].start:
                given = [sources[at] for at in step._transformer_to_input_indices[name]]
                if len(passed := self.through(part, given)) == width:
                    outputs[spans[name]] = passed
        return outputs

    def _shared(self, step: Any, members: list[Any], sources: Sources) -> None:
        subsets = getattr(step, "estimators_features_", [range(len(sources))] * len(members))
        for member, subset in zip(members, subsets, strict=True):
            if member is not getattr(step, "final_estimator_", None):
                self.through(member, [sources[at] for at in subset])
        if getattr(step, "passthrough", False):
            self._record(sources, [_NUMBER] * len(sources))

    def _imputed(self, step: Any, sources: Sources) -> Sources:
        marker, fills = step.missing_values, step.statistics_.tolist()
        text = replace(_TEXT, levels=(marker,) if isinstance(marker, str) else ())
        text = replace(text, gap="none" if marker is None else "nan")
        if step._fit_dtype.kind in "fiub":
            self._record(sources, [_NUMBER] * len(sources))
        else:
            self._record(sources, [text if isinstance(fill, str) else None for fill in fills])
        kept, flagged = imputer_outputs(step)
        return [*(sources[at] for at in kept), *[None] * len(flagged)]

    def _uses(self, step: Any, sources: Sources) -> Sequence[Column | None] | None:
        """How a step takes each input; None if its code is unknown."""
        if booster_library(step):
            names = [source.name if source and source.unchanged else None for source in sources]
            return booster_columns.columns_of(step, names, self._evidence)
        if is_a(step, "TableModel", library="whyfit"):
            return list(step._fitted().schema.columns)
        if is_a(step, "_BaseEncoder"):
            closed = getattr(step, "handle_unknown", None) == "error"
            return [_encoded(categories, closed) for categories in step.categories_]
        if is_a(step, "BaseHistGradientBoosting") and step.is_categorical_ is not None:
            own = iter(step._preprocessor.named_transformers_["encoder"].categories_)
            return [_encoded(next(own)) if coded else _NUMBER for coded in step.is_categorical_]
        if is_a(step, "_VectorizerMixin"):
            return [_TEXT]
        if is_statsmodels(step) or is_a(step, "GeneralizedLinearRegressorBase", library="glum"):
            stored = dict(_declared_levels(step))
            names = [source.name if source else None for source in sources]
            own_names = trained_names(step)
            return [
                Column("", "category", levels_of(stored[name]))
                if name in stored
                else (_NUMBER if own_names else None)  # a formula may do anything with a column
                for name in own_names or names
            ]
        if is_a(step, "FunctionTransformer"):
            return [_NUMBER] * len(sources) if isinstance(step.func, np.ufunc) else None
        if not is_stock(step) or is_a(step, "DummyClassifier", "DummyRegressor"):
            return None
        return [_NUMBER] * len(sources)


def _lined_up(step: Any, sources: Sources) -> Sources:
    """The step's inputs, where unknown code before it may have added, dropped or moved columns."""
    names = trained_names(step)
    by_name = {source.name: source for source in sources if source}
    if not any(source.unchanged for source in by_name.values()) and by_name.keys() & set(names):
        return [by_name.get(name) for name in names]
    width = len(names) or getattr(step, "n_features_in_", None) or len(sources)
    return sources if width == len(sources) else []


def _encoded(categories: Any, closed: bool = False) -> Column:
    """A column of one of scikit-learn's encoders, which list a gap among the categories."""
    levels = levels_of(categories)
    dtype = np.dtype(object) if categories.dtype.kind in "OUS" else categories.dtype
    column = (ClosedColumn if closed else Column)("", "category", levels, dtype=dtype)
    if levels and all(isinstance(level, bool) for level in levels):
        column = replace(column, kind="boolean", levels=(False, True))
    # With NaN beside None, which of them a file's gap stands for is unknown: NaN, as pandas reads.
    only_none = len(categories) == len(levels) + 1 and any(one is None for one in categories)
    return replace(column, gap="none") if only_none else column


def _declared_levels(model: Any) -> Iterator[tuple[str, Any]]:
    """The levels that glum, or a formula of patsy's or formulaic's, holds for a column."""
    held = vars(model.model.data if is_statsmodels(model) else model)
    yield from (held.get("_categorical_levels_") or held.get("categorical_levels_") or {}).items()
    for name, dtype in (held.get("_feature_dtypes_") or held.get("feature_dtypes_") or {}).items():
        if hasattr(dtype, "categories"):
            yield name, dtype.categories
    design = held.get("model_spec") or held.get("design_info") or held.get("X_model_spec_")
    factors = {f.name(): info.categories for f, info in getattr(design, "factor_infos", {}).items()}
    for code, (_, state) in getattr(design, "encoder_state", {}).items():
        factors[code] = state.get("categories")
    for code, levels in factors.items():
        if levels is not None and (match := _FACTOR.fullmatch(code)):
            yield next(filter(None, match.groups())), list(levels)
