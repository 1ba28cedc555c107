"""Choose the reader for a model, and put what it reads in the predictor's units."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import Notes
from whyfit._predictor.adapter import ROWS_TRIED, Adapter, Units
from whyfit._predictor.adapters import recognise
from whyfit._predictor.readers import (
    catboost_trees,
    ebm,
    formulas,
    lightgbm_trees,
    linear,
    polynomials,
    scikit_trees,
    step_tables,
    xgboost_trees,
)
from whyfit._predictor.readers.base import ParsedTrees
from whyfit._predictor.readers.pipeline import EstimatorInputs
from whyfit._predictor.structure import Inputs, Kind, Structure, Unreadable, tightened
from whyfit._predictor.wrappers import (
    Chain,
    booster_library,
    formula_of,
    is_a,
    is_ebm,
    is_statsmodels,
    unwrap,
)
from whyfit._table import Schema
from whyfit._trees.links import Link

_TREE_READERS: dict[str | None, Callable[[Any, Schema], ParsedTrees]] = {
    "xgboost": xgboost_trees.read,
    "lightgbm": lightgbm_trees.read,
    "catboost": catboost_trees.read,
}


NO_KIND = "it is not a tree model, a linear model or a blend of those"

# What each tree model was parsed into, by its id, so that each of its labels need not parse it.
Parsed = dict[int, tuple[Any, ParsedTrees]]


def read_any(
    adapter: Adapter, schema: Schema, data: Floats, units: Units, position: int | None, kept: Parsed
) -> Structure:
    """Like `read`, for whichever kind the model is."""
    for kind in ("tree", "linear"):
        try:
            return read(kind, adapter, schema, data, units, position, kept)
        except Unreadable as reason:
            if str(reason) != f"it is not a {kind} model":
                raise
    raise Unreadable(NO_KIND, expected=True)


def read(
    kind: Kind,
    adapter: Adapter,
    schema: Schema,
    data: Floats,
    units: Units,
    position: int | None,
    kept: Parsed | None = None,
) -> Structure:
    """The model's trees or terms. An offset or exposure is one more term, beside either.

    With no `position` there is a score for each label, in units that need no link.
    """
    reader = partial(_read_trees, kept=kept) if kind == "tree" else _read_linear
    offsets = adapter.offsets
    if offsets is None:
        return reader(adapter, schema, data, units, position)
    features = np.array(offsets.features)
    own = reader(adapter, schema.select(offsets.features), data[:, features], units, position)
    added = np.array(offsets.columns if offsets.added else (), np.int64)

    inputs = own.inputs.within(features)

    def with_offsets(inputs: Inputs) -> Inputs:
        def of(values: Floats) -> Floats:
            terms = offsets.terms(schema, values)[:, : len(added)]
            return np.hstack([inputs.of(values), terms])

        under = inputs.under
        wider = under and (lambda wider: with_offsets(under(wider)))
        return Inputs(of, np.append(inputs.owner, added), inputs.tested, wider)

    # As for any part of the raw score: 1, but negative for the first class, and scaled to log-odds.
    weight = _link(adapter, units, position, 1, "raw")[1]
    weights = own.weights if len(own.weights) else np.zeros((len(inputs.owner), own.n_scores))
    return replace(
        own,
        inputs=with_offsets(inputs),
        weights=np.vstack([weights, *[weight] * len(added)]),
        intercept=own.intercept + offsets.shift * weight[0],
    )


def _read_trees(
    adapter: Adapter,
    schema: Schema,
    data: Floats,
    units: Units,
    position: int | None,
    kept: Parsed | None,
) -> Structure:
    chain, adapter, position = _source(adapter, schema, data, units, position)
    with known_format():
        if hasattr(chain.final, "_step_tables"):
            sums = chain.final._step_tables()
            link, mix = _link(adapter, units, position, len(sums.intercept), "raw")
            inputs = EstimatorInputs(chain, schema, data).encoded(sums.encode, sums.sources)
            return step_tables.read(sums, inputs, link, mix)
        reader = _TREE_READERS.get(booster_library(chain.final))
        reader = ebm.read if is_ebm(chain.final) else reader
        if reader is None and not scikit_trees.recognises(chain.final):
            raise Unreadable("it is not a tree model", expected=True)
        received = EstimatorInputs(chain, schema, data)
        kept = kept if kept is not None and len(adapter.labels) > 2 else {}
        if id(chain.final) not in kept:
            kept[id(chain.final)] = (
                chain.final,
                (reader or scikit_trees.read)(chain.final, received.seen),
            )
        parsed = kept[id(chain.final)][1]
        link, mix = _link(adapter, units, position, len(parsed.base), parsed.sums)
        return tightened(received.structure(parsed, mix, link))


def _read_linear(
    adapter: Adapter, schema: Schema, data: Floats, units: Units, position: int | None
) -> Structure:
    chain, adapter, position = _source(adapter, schema, data, units, position)
    if is_statsmodels(chain.final) and adapter.raw is None:  # its parameters mean something else
        raise Unreadable("it is not a linear model", expected=True)
    with known_format():
        terms, inputs = _terms(chain, schema, data)
        link, mix = _link(adapter, units, position, len(terms.intercept), "raw")
    if len(terms.weights) != len(inputs.owner):
        raise Unreadable("it does not have one coefficient for each input", expected=True)
    weights, intercept = terms.weights @ mix, terms.intercept @ mix
    plain = Structure.of_terms(weights, intercept, inputs, link, terms.precision)
    return replace(plain, joint=tuple(part.times(mix) for part in terms.joint))


def _terms(chain: Chain, schema: Schema, data: Floats) -> tuple[linear.Terms, Inputs]:
    model = chain.final
    if hasattr(model, "_linear_terms"):
        own = model._linear_terms()
        return linear.Terms(*own[2:]), EstimatorInputs(chain, schema, data).encoded(*own[:2])
    if formula_of(model) is not None:
        return formulas.read(model, EstimatorInputs(chain, schema, data))
    terms = linear.read(model)
    if (expansion := polynomials.expansion_of(chain.steps)) is not None:
        terms, chain = expansion.applied_to(terms), Chain(expansion.steps, model)
    return terms, EstimatorInputs(chain, schema, data).inputs(terms.coding)


def _source(
    adapter: Adapter, schema: Schema, data: Floats, units: Units, position: int | None
) -> tuple[Chain, Adapter, int | None]:
    """The estimator that answers for a label, where a model keeps one for each."""
    chain = unwrap(adapter.model)
    if not is_a(chain.final, "_MultiOutputEstimator", "OneVsRestClassifier"):
        return chain, adapter, position
    if position is None:
        raise Unreadable("it keeps a model for each label", expected=True)
    members = chain.final.estimators_
    if adapter.output_names:
        member, label = members[adapter.output_names[position][0]], adapter.labels[position][1]
        position = member.classes_.tolist().index(label)
    elif len(adapter.classes) == 2:
        member = members[0]
    else:
        member = members[position]
        position = int(len(getattr(member, "classes_", ())) > 0)  # CatBoost's regressors have []
    sample = chain.transform(schema.decode(data[:ROWS_TRIED]))
    own = recognise.adapt(member, sample, None, Notes())
    rescaled = len(adapter.classes) > 2  # so that the probabilities sum to 1
    if units != "raw" and rescaled:
        raise Unreadable(f"its parts do not add up in {units} units", expected=True)
    inner = unwrap(member)
    return Chain(chain.steps + inner.steps, inner.final), own, position


@contextmanager
def known_format() -> Iterator[None]:
    """Readers rely on private attributes and dumps, which a later release may change."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, struct.error) as error:
        reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise Unreadable(f"it is stored in a form that whyfit does not know ({reason})") from error


def _link(
    adapter: Adapter, units: Units, position: int | None, scores: int, sums: str
) -> tuple[Link, Floats]:
    """The link, and the matrix from the model's scores to those that the link takes."""
    if position is None:
        labels = range(max(1, len(adapter.labels)))
        links, mixes = zip(*(_link(adapter, units, at, scores, sums) for at in labels), strict=True)
        if not links[0].is_identity:
            raise Unreadable(f"its parts do not add up in {units} units", expected=True)
        return links[0], np.hstack(mixes)
    each = np.eye(scores)
    if sums == "raw" and len(adapter.classes) == 2 and scores <= 2:
        own = (np.array([[-1.0], [1.0]]) if scores == 2 else each) * (1 if position else -1)
    elif scores == max(1, len(adapter.labels)):
        own = each[:, [position]]
    else:
        raise Unreadable("it does not have one score for each label", expected=True)
    if units == sums or (units == "prediction" and adapter.link == "identity"):
        return Link(), own
    if sums == "probability":
        if units == "log_odds":
            return Link("logit"), own
    elif units == "prediction":
        if adapter.link in ("exp", "logistic") and adapter.probability is None:
            return Link("exp" if adapter.link == "exp" else "sigmoid"), own * adapter.scale
    elif adapter.link == "softmax":
        return Link("softmax" if units == "probability" else "softmax_logit", position), each
    elif adapter.link in ("sigmoid", "logistic"):
        return Link("sigmoid" if units == "probability" else "identity"), own * adapter.scale
    raise Unreadable(f"its parts do not add up in {units} units", expected=True)
