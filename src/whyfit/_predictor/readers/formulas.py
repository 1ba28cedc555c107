"""A linear model with a formula, sorted into what each column adds alone and what they add jointly.

- A term on one column, such as a spline or a category, is one input for each score: what it adds.
- A product of factors that are each on one column is a `Products` of the factors' columns.
- A term with a factor on several columns, such as ``log(a / b)``, is a `FunctionTerm` of its cells.
"""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats
from whyfit._checks import Notes
from whyfit._predictor.adapter import ask
from whyfit._predictor.joint import FunctionTerm, Joint, Products
from whyfit._predictor.readers import linear
from whyfit._predictor.readers.formula_designs import Coded, Design, Factor, dense, design_of
from whyfit._predictor.readers.linear import Terms
from whyfit._predictor.readers.pipeline import EstimatorInputs
from whyfit._predictor.structure import Inputs, Unreadable
from whyfit._predictor.wrappers import formula_of, is_statsmodels
from whyfit._table import Schema, conform

_Evaluate = Callable[[Any, Iterable[Factor]], dict[Factor, Coded]]


class _Fitted(NamedTuple):
    factors: tuple[Factor, ...]
    weights: Floats  # [each factor's width..., scores]

    def value(self, coded: dict[Factor, Coded]) -> Floats:
        """``[rows, scores]``. Without BLAS, so that no row's digits depend on the batch."""
        first, weights = coded[self.factors[0]], self.weights.reshape(len(self.weights), -1)
        sums = dense(first) * weights if len(weights) == 1 else sparse.csr_array(first) @ weights
        for factor in self.factors[1:]:
            own = dense(coded[factor])
            sums = sums.reshape(*own.shape, -1)
            sums = sum(own[:, [at]] * sums[:, at] for at in range(own.shape[1]))
        return np.asarray(sums)


def read(model: Any, received: EstimatorInputs) -> tuple[Terms, Inputs]:
    design, seen, stored = design_of(formula_of(model)), received.seen, linear.coefficients(model)
    evaluate: _Evaluate = partial(_evaluated, model, design)
    factors = dict.fromkeys(factor for term in design.terms for factor in term.factors)
    columns = {factor: _columns_in(factor.code, seen) for factor in factors}
    # Each is given only its own columns here, which proves that it needs no other.
    sample = received.sample()
    widths = {
        factor: evaluate(sample.select(own).decode(), [factor])[factor].shape[1]
        for factor, own in columns.items()
    }
    intercept, terms = _with_coefficients(design, widths, stored)

    def read_by(term: _Fitted) -> list[int]:
        return sorted({at for factor in term.factors for at in columns[factor]})

    alone = [term for term in terms if len(read_by(term)) == 1]
    called = [term for term in terms if any(len(columns[own]) > 1 for own in term.factors)]
    products = [term for term in terms if not any(term is own for own in alone + called)]
    multiplied = list(dict.fromkeys(factor for term in products for factor in term.factors))
    raw = sorted({at for term in called for at in read_by(term)})

    scores = len(intercept)
    owners = [read_by(term)[0] for term in alone for _ in range(scores)]
    weights = np.tile(np.eye(scores), (len(alone), 1))
    joint: list[Joint] = [_products(products, multiplied, widths, len(owners))] if products else []
    owners += [columns[factor][0] for factor in multiplied for _ in range(widths[factor])]
    for term in called:
        reads = len(owners) + np.searchsorted(raw, read_by(term))
        places = [[read_by(term).index(at) for at in columns[own]] for own in term.factors]
        function = partial(_call, evaluate, seen.select(read_by(term)), places, term)
        joint.append(FunctionTerm(reads, np.eye(scores), _reason(term), function))
    owners += raw
    if not owners:
        raise Unreadable("its formula reads no column")
    encode = partial(_encode, evaluate, alone, multiplied, seen.select(raw))
    inputs = received.encoded(encode, [seen.names[at] for at in owners])
    _require_values(inputs, len(weights), joint, received.varied())
    weights = np.vstack([weights, np.zeros((len(owners) - len(weights), scores))])
    found = Terms(weights, intercept, precision=max(stored.precision, 1e-11), joint=tuple(joint))
    return found, replace(inputs, under=None) if raw else inputs


def _require_values(inputs: Inputs, alone: int, joint: list[Joint], rows: Floats) -> None:
    """The check against the model takes such rows. The first `alone` inputs are whole terms."""
    for batch in inputs.batches(len(rows)):
        own = inputs.of(rows[batch])
        sums = [own[:, :alone], *(part.scores(own) for part in joint)]
        if not np.isfinite(np.hstack(sums)).all():
            raise Unreadable("its formula has no value for some mixtures of the data's rows")


def _evaluated(
    model: Any, design: Design, frame: Any, factors: Iterable[Factor]
) -> dict[Factor, Coded]:
    if is_statsmodels(model) and hasattr(frame, "to_pandas"):  # as statsmodels does itself
        frame = frame.to_pandas()
    coded: dict[Factor, Coded] = ask(model, lambda rows: design.evaluate(rows, factors), frame)
    return coded


def _columns_in(code: str, schema: Schema) -> list[int]:
    """The columns that a factor names. One too many, such as in a keyword, costs only time."""
    if code in schema.names:
        return [schema.names.index(code)]
    spelled = (rf"(?<![\w.]){re.escape(name)}(?!\w|\(|\s*=[^=])" for name in schema.names)
    named = [at for at, pattern in enumerate(spelled) if re.search(pattern, code)]
    if not named:
        raise Unreadable(f"its formula's {code} names no column")
    return named


def _with_coefficients(
    design: Design, widths: dict[Factor, int], stored: Terms
) -> tuple[Floats, list[_Fitted]]:
    """The intercept, and the other terms but for those that add nothing."""
    intercept, terms, first = stored.intercept, [], 0
    for term in design.terms:
        shape = [widths[factor] for factor in term.factors]
        weights = term.scale * stored.weights[first : first + math.prod(shape)]
        first += math.prod(shape)
        if first > len(stored.weights):
            raise Unreadable("its formula has more columns than it has coefficients")
        if not shape:
            intercept = intercept + weights[0]
        elif weights.any():
            terms.append(_Fitted(term.factors, weights.reshape(*shape, -1, order="F")))
    return intercept, terms


def _products(
    terms: list[_Fitted], factors: list[Factor], widths: dict[Factor, int], first: int
) -> Products:
    """The columns of the `factors` are the inputs from `first` on."""
    *starts, count = np.cumsum([0, *(widths[factor] for factor in factors)])
    start, longest = dict(zip(factors, starts, strict=True)), max(len(t.factors) for t in terms)
    every, weights = [], []
    for term in terms:
        places = np.argwhere(term.weights.any(axis=-1))
        own = places + [start[factor] for factor in term.factors]
        every.append(np.pad(own, [(0, 0), (0, longest - own.shape[1])], constant_values=count))
        weights.append(term.weights[*places.T])
    reads, mix = first + np.arange(count), np.eye(weights[0].shape[1])
    return Products(reads, mix, _reason(terms[0]), np.vstack(every), np.vstack(weights))


def _reason(term: _Fitted) -> str:
    return f"its formula's term {':'.join(factor.code for factor in term.factors)} mixes columns"


def _encode(
    evaluate: _Evaluate, alone: list[_Fitted], multiplied: list[Factor], raw: Schema, frame: Any
) -> Floats:
    needed = [*(factor for term in alone for factor in term.factors), *multiplied]
    coded = evaluate(frame, dict.fromkeys(needed))
    blocks = [*(term.value(coded) for term in alone), *(dense(coded[own]) for own in multiplied)]
    if len(raw):
        table = conform(frame, raw, Notes())
        if table.schema is not raw:
            raise Unreadable("its Pipeline gives its formula levels that were not foreseen")
        blocks.append(table.values)
    return np.hstack(blocks)


def _call(
    evaluate: _Evaluate, schema: Schema, places: list[list[int]], term: _Fitted, cells: Floats
) -> Floats:
    """`places` gives each factor's columns among the term's."""
    coded = {}
    with np.errstate(all="ignore"):  # whoever mixed the rows reports a value that is not finite
        for factor, own in zip(term.factors, places, strict=True):
            rows, which = cells[:, own], np.arange(len(cells))
            if len(own) == 1:  # mixed rows repeat a column's cells, and categories are slow to code
                distinct, which = np.unique(rows[:, 0], return_inverse=True)
                rows = distinct[:, None]
            coded[factor] = evaluate(schema.select(own).decode(rows), [factor])[factor][which]
        return term.value(coded)
