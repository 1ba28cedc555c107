"""A fitted formula as terms, each a product of factors, from patsy's or formulaic's own records.

The libraries evaluate the factors themselves, with the state that they learnt when fitted: the
means of ``center``, the knots of a spline, the levels of a category.
"""

import sys
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from whyfit._arrays import Floats
from whyfit._predictor.wrappers import is_a

Coded = Any  # a factor's columns [rows, width], dense or sparse; NaN where a row has no value


class Factor(NamedTuple):
    code: str  # as in the formula
    coding: Hashable  # the same factor may have other contrasts in another term


class Term(NamedTuple):
    """Its columns are all products of its factors' columns, with the first changing fastest."""

    factors: tuple[Factor, ...]
    scale: float = 1.0


class Design(NamedTuple):
    terms: list[Term]  # in the order of the coefficients
    evaluate: Callable[[Any, Iterable[Factor]], dict[Factor, Coded]]  # of a frame


def design_of(spec: Any) -> Design:
    return _of_patsy(spec) if is_a(spec, "DesignInfo", library="patsy") else _of_formulaic(spec)


def _of_patsy(info: Any) -> Design:
    terms, parts = [], {}
    for subterm in (one for own in info.term_codings.values() for one in own):
        factors = []
        for factor in subterm.factors:
            contrast = subterm.contrast_matrices.get(factor)
            factors.append(Factor(factor.name(), contrast and tuple(contrast.column_suffixes)))
            parts[factors[-1]] = info.factor_infos[factor], contrast
        terms.append(Term(tuple(factors)))
    return Design(terms, partial(_by_patsy, parts))


def _by_patsy(
    parts: dict[Factor, Any], frame: Any, factors: Iterable[Factor]
) -> dict[Factor, Coded]:
    patsy, coded = sys.modules["patsy"], {}
    for factor in factors:
        info, contrast = parts[factor]
        cells = info.factor.eval(info.state, frame)
        if contrast is None:
            coded[factor] = np.asarray(cells, np.float64).reshape(len(frame), -1)
        else:
            codes = patsy.categorical.categorical_to_int(cells, info.categories, patsy.NAAction())
            codes = np.asarray(codes)
            coded[factor] = np.where(codes[:, None] < 0, np.nan, contrast.matrix[codes])
    return coded


def _of_formulaic(spec: Any) -> Design:
    terms, parts = [], {}
    for scoped in (one for own in spec.structure if own.columns for one in own.scoped_terms):
        factors = []
        for one in scoped.factors:
            factors.append(Factor(one.factor.expr, one.reduced))
            parts[factors[-1]] = one.factor.factor
        if spec.materializer == "tabmat":  # which joins a term's categories into one, first
            factors.sort(key=lambda own: spec.encoder_state[own.code][0].value != "categorical")
        terms.append(Term(tuple(factors), scoped.scale))
    return Design(terms, partial(_by_formulaic, spec, parts))


def _by_formulaic(
    spec: Any, parts: dict[Factor, Any], frame: Any, factors: Iterable[Factor]
) -> dict[Factor, Coded]:
    context = {"pd": sys.modules["pandas"]}  # which statsmodels has in scope when it predicts
    materializer, coded = spec.get_materializer(frame, context=context), {}
    for factor in factors:
        dropped: set[int] = set()
        cells = materializer._evaluate_factor(parts[factor], spec, dropped)
        columns = materializer._encode_evaled_factor(cells, spec, [], reduced_rank=factor.coding)
        own = _joined(list(columns.values()), len(frame))
        if dropped:
            own = dense(own)
            own[list(dropped)] = np.nan
        coded[factor] = own
    return coded


def _joined(columns: list[Any], rows: int) -> Coded:
    """formulaic's columns, or tabmat's, which keeps a category as its codes."""
    columns = [getattr(column, "__wrapped__", column) for column in columns]
    if len(columns) == 1 and is_a(columns[0], "_InteractableCategoricalVector", library="tabmat"):
        codes, width = columns[0].codes, len(columns[0].categories)
        kept = np.flatnonzero(codes >= 0)
        return sparse.csr_array((np.ones(len(kept)), (kept, codes[kept])), (rows, width))
    joined = np.empty((rows, len(columns)))
    for at, column in enumerate(columns):
        is_wrapped = is_a(column, "_InteractableVector", library="tabmat")
        joined[:, at] = dense(column.values if is_wrapped else column).ravel()
    return joined


def dense(coded: Coded) -> Floats:
    return np.asarray(coded.toarray() if sparse.issparse(coded) else coded, np.float64)
