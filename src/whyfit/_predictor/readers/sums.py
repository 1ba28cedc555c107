"""Blends: votes, stacks, bags, AdaBoost, calibration, transformed targets and ``p - q``.

Each is a little arithmetic on its members' outputs. So each has one function here, which does the
same arithmetic on expressions, and a member may be any readable model or another blend.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._predictor.adapter import Adapter, Units, model_name
from whyfit._predictor.adapters.difference import Difference, Side
from whyfit._predictor.adapters.regressors import RISING_TRANSFORMERS, SCALERS
from whyfit._predictor.readers import calibrations, dispatch, scikit_trees
from whyfit._predictor.readers.expressions import (
    Sum,
    complement,
    curve,
    mean,
    scores_of,
    side_by_side,
    structure_of,
    through,
    weighted,
)
from whyfit._predictor.readers.joining import Part, View, view_of
from whyfit._predictor.readers.members import Member, Source, of_member
from whyfit._predictor.readers.pipeline import EstimatorInputs
from whyfit._predictor.route_notes import no_sum
from whyfit._predictor.structure import Inputs, Structure, Unreadable
from whyfit._predictor.wrappers import Chain, is_a, is_stock, members_of, unwrap
from whyfit._table import Schema, Table, read_table
from whyfit._trees.links import Link

Reader = Callable[[Member, Units, int], Sum]

_FAR = 2.0**20  # a line's slope is measured over this much, so that its intercept costs no digits
_UNITS_OF: dict[str, Units] = {"predict_proba": "probability", "decision_function": "raw"}


def is_blend(model: Any) -> bool:
    return isinstance(model, Difference) or _reader(unwrap(model).final) is not None


def read(
    adapter: Adapter, schema: Schema, data: Floats, units: Units, position: int | None
) -> Structure:
    """With no `position` there is a score for each label, in units that need no link."""
    source = Source(view_of(schema, data), data, np.arange(len(schema)))
    output: Callable[[int], Sum]
    with dispatch.known_format():
        if isinstance(adapter.model, Difference):
            output = partial(_difference, adapter.model, source.view)
        elif adapter.offsets is None:
            output = partial(Member(adapter.model, source, _blended, adapter).output, units)
        else:
            output = partial(_with_offsets, adapter, source, units)
        if position is not None:
            return structure_of(output(position))
        each = []
        for at in range(max(1, len(adapter.labels))):
            each.append(output(at))
            if each[-1].curves:
                raise _no_sum(units)
        return side_by_side(each, Link())


def _no_sum(units: Units) -> Unreadable:
    return Unreadable(no_sum(units), expected=True)


def _reader(model: Any) -> Reader | None:
    if is_a(model, "BaggingClassifier", "BaggingRegressor"):
        coded = any(getattr(one, "is_categorical_", None) is not None for one in model.estimators_)
        return _bag if coded or not scikit_trees.recognises(model) else None
    if is_a(model, "MultiOutputRegressor"):
        return _one_of_several if is_blend(model.estimators_[0]) else None
    return next((reader for name, reader in _READERS.items() if is_a(model, name)), None)


def _blended(blend: Member, units: Units, position: int) -> Sum | None:
    """A reader is asked only for a score or a probability, and of two classes for the second's."""
    adapter = blend.adapter
    if (reader := _reader(blend.model)) is None:
        return None
    if (adapter.classes and units == "prediction") or (adapter.probability and not adapter.classes):
        raise _no_sum(units)
    if len(adapter.classes) == 2 and position == 0:
        second = blend.output(units, 1)
        return complement(second) if units == "probability" else second.times(-1)
    if units == "log_odds" and adapter.log_odds_range is None:
        if adapter.link == "sigmoid":
            return blend.output("raw", position).times(adapter.scale)
        return curve("logit", blend.output("probability", position))
    return reader(blend, units, position)


def _vote(blend: Member, units: Units, position: int) -> Sum:
    model = blend.model
    units = "probability" if blend.adapter.classes else "prediction"
    each = [blend.inner(one).output(units, position) for one in model.estimators_]
    return mean(each, model._weights_not_none)


def _bag(blend: Member, units: Units, position: int) -> Sum:
    model, each = blend.model, []
    source = blend.kept["array"] = blend.kept.get("array") or blend.source.as_array(model)
    for one, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        member = blend.inner(one, source._replace(columns=np.asarray(columns, np.int64)))
        if not blend.adapter.classes:
            each.append(member.output("prediction"))
        elif units not in member.adapter.available_units:
            raise Unreadable("it counts its members' decisions, which do not add up")
        elif position in member.adapter.classes:  # its members know the classes by position
            each.append(member.output(units, member.adapter.classes.index(position)))
        else:
            each.append(Sum())
    return mean(each)


def _adaboost(blend: Member, units: Units, position: int) -> Sum:
    classes = len(blend.adapter.classes)
    if "votes" not in blend.kept:
        blend.kept["votes"] = _votes(blend)
    votes: list[Sum] = blend.kept["votes"]
    if classes == 2:  # the first class's votes are the second's, negated
        return votes[1].times(2) if units == "raw" else curve("sigmoid", votes[1].times(2))
    if units == "raw":
        return votes[position]
    return through(Link("softmax", position), [own.times(1 / (classes - 1)) for own in votes])


def _votes(blend: Member) -> list[Sum]:
    """Each tree gives its weight to the class that it picks, and takes as much from the others."""
    model, classes, each = blend.model, len(blend.adapter.classes), []
    source = blend.source.as_array(model)
    for tree in model.estimators_:
        if not is_a(tree, "BaseDecisionTree"):
            raise Unreadable(f"it counts the decisions of a {model_name(tree)}, which is no tree")
        parsed = scikit_trees.read(tree, source.schema)
        picked = parsed.nodes.value.argmax(axis=1)[:, None] == np.arange(classes)
        nodes = parsed.nodes._replace(value=np.where(picked, 1.0, -1 / (classes - 1)))
        received = EstimatorInputs(Chain((), tree), source.schema, source.data)
        own = received.structure(parsed._replace(nodes=nodes), np.eye(classes), Link())
        each.append(scores_of(source.part(own, is_direct=True)))
    weights = model.estimator_weights_[: len(each)].tolist()
    return [mean(votes, weights) for votes in zip(*each, strict=True)]


def _stack(blend: Member, units: Units, position: int) -> Sum:
    model, given = blend.model, []
    link, weights, intercept = _top(blend, units, position)
    for one, method in zip(model.estimators_, model.stack_method_, strict=True):
        member = blend.inner(one)
        if method == "predict" and member.adapter.classes:
            raise Unreadable(f"it stacks the decisions of a {model_name(member.model)}")
        given += member.every(_UNITS_OF.get(method, "prediction"))
    key = "passed", weights.tobytes()  # the same for each class of a softmax
    if key not in blend.kept:
        blend.kept[key] = []
        for own, constant in zip(weights.T, intercept, strict=True):
            terms = [(term, weight) for term, weight in zip(given, own, strict=False) if weight]
            if model.passthrough:
                passed = blend.source.each_column(blend.source.received(model), own[len(given) :])
                terms.append((passed, 1.0))
            blend.kept[key].append(weighted(terms, constant))
    return through(link, blend.kept[key])


def _top(blend: Member, units: Units, position: int) -> tuple[Link, Floats, Floats]:
    """A stack's final estimator: its link, and the weights and intercept of each of its scores."""
    top = blend.model.final_estimator_
    sample = blend.model.transform(blend.source.sample())
    sample = sample.toarray() if hasattr(sample, "tocoo") else np.asarray(sample, np.float64)
    table = read_table(sample.astype(np.float64))
    source = Source(view_of(table.schema, table.values), table.values, np.arange(sample.shape[1]))
    steps, last = unwrap(top)
    refusal = Unreadable(f"its final estimator, a {model_name(last)}, is not linear")
    if not all(_is_affine(step) and not getattr(step, "clip", False) for step in steps):
        raise Unreadable("its final estimator has steps that are not linear")
    if is_blend(top) or hasattr(last, "_linear_terms"):
        raise refusal
    try:
        own = Member(top, source, _blended).part(units, position).structure
    except Unreadable as reason:
        raise refusal from reason
    if own.kind != "linear" or own.joint:
        raise refusal
    width = sample.shape[1]
    scores = own.scores(np.vstack([np.zeros(width), _FAR * np.eye(width)]))
    return own.link, (scores[1:] - scores[0]) / _FAR, scores[0]


def _transformed_target(blend: Member, units: Units, position: int) -> Sum:
    member, transformer = blend.inner(blend.model.regressor_), blend.model.transformer_
    inner = member.output(units, position)
    inverse = transformer.inverse_func if is_a(transformer, "FunctionTransformer") else transformer
    if units == "raw" or inverse is None:
        return inner
    if inverse is np.exp or inverse is np.expm1:
        return curve("exp", inner).times(1, -1.0 * (inverse is np.expm1))
    outputs = blend.adapter.outputs
    if _is_affine(transformer):
        ends = transformer.inverse_transform(np.outer([0, _FAR], np.ones(outputs)))
        start, end = np.asarray(ends)[:, position]
        return inner.times((end - start) / _FAR, start)
    if outputs > 1:
        raise _no_sum(units)
    rises = is_a(transformer, *RISING_TRANSFORMERS)
    return curve("function", inner, function=partial(_inverse, transformer), rises=rises)


def _is_affine(step: Any) -> bool:
    return is_stock(step) and is_a(step, *SCALERS)


def _inverse(transformer: Any, scores: Floats) -> Floats:
    return np.asarray(transformer.inverse_transform(scores[:, None]), np.float64).ravel()


def _one_of_several(blend: Member, units: Units, position: int) -> Sum:
    return blend.inner(members_of(blend.model)[position]).output(units)


def _refused(reason: str, *_: Any) -> Sum:
    raise Unreadable(reason)


_READERS: dict[str, Reader] = {
    "VotingClassifier": _vote,
    "VotingRegressor": _vote,
    "StackingClassifier": _stack,
    "StackingRegressor": _stack,
    "AdaBoostClassifier": _adaboost,
    "AdaBoostRegressor": partial(_refused, "it takes the median of its members, which is no sum"),
    "CalibratedClassifierCV": calibrations.read,
    "TransformedTargetRegressor": _transformed_target,
}


def _with_offsets(adapter: Adapter, source: Source, units: Units, position: int) -> Sum:
    """They add to the raw score of the blend as a whole."""
    offsets, schema = adapter.offsets, source.schema
    assert offsets is not None
    features = source._replace(columns=np.array(offsets.features))
    blend = Member(adapter.model, features, _blended, replace(adapter, offsets=None))
    if not offsets.added:
        return blend.output(units, position)
    terms = Inputs(partial(offsets.terms, schema), np.array(offsets.columns))
    added = source.each_column(terms, np.ones(len(offsets.columns)))
    raw = weighted([(blend.output("raw", len(adapter.classes) // 2), 1), (added, 1)], offsets.shift)
    raw = raw.times(-1) if adapter.classes and position == 0 else raw
    if units == "raw" or (units, adapter.link) == ("prediction", "identity"):
        return raw
    if (units, adapter.link) == ("prediction", "exp"):
        return curve("exp", raw)
    if units == "prediction" or adapter.link != "sigmoid":
        raise _no_sum(units)
    raw = raw.times(adapter.scale)
    return raw if units == "log_odds" else curve("sigmoid", raw)


def _difference(model: Difference, view: View, position: int) -> Sum:
    label, each = model.labels[position] if model.labels else None, []
    for name, side in zip(("first model", "second model"), model.sides, strict=True):
        try:
            structure = _of_side(side, view, label)
        except Unreadable as reason:
            raise of_member(name, reason) from reason
        each.append(through(structure.link, scores_of(Part(structure, view))))
    return weighted(zip(each, (1, -1), strict=True))


def _of_side(side: Side, view: View, label: Any) -> Structure:
    """One model's own checked structure, with inputs from the table that both share."""
    specimen = _every_level(view)
    model, columns = side.fresh(label), np.array(side.columns)
    own = side.recoded(specimen, model.schema)
    if own.schema is not model.schema:
        model = replace(model, schema=own.schema, cache={})
    structure = model.read_structure()
    inputs = structure.inputs
    codes = {at: own.values[:, at] for at, one in enumerate(own.schema.columns) if one.levels}

    def of(values: Floats) -> Floats:
        values = values.take(columns, axis=1)
        for at, code in codes.items():
            known = ~np.isnan(values[:, at])
            values[known, at] = code[values[known, at].astype(np.intp)]
        return inputs.of(values)

    return replace(structure, inputs=Inputs(of, columns[inputs.owner], inputs.tested))


def _every_level(view: View) -> Table:
    """Row ``i`` has each column's level ``i``, and numbers as fine as the column can hold."""
    columns = view.schema.columns
    values = view.sample[:1].repeat(max(1, *(len(column.levels) for column in columns)), axis=0)
    for at, column in enumerate(columns):
        if column.levels:
            values[:, at] = np.arange(len(values)) % len(column.levels)
        elif column.kind == "number" and column.originals is None:
            values[:, at] = 1 / 3
    return Table(values, view.schema)
