"""Reasons for a large sparse matrix: a few rows at a time, on the features that can be reasons."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from itertools import chain
from typing import Any

import numpy as np

from whyfit._arrays import Ints
from whyfit._parallel import spans
from whyfit._reasons.result import Reasons
from whyfit._results.attribution import Attribution
from whyfit._results.sparse_attribution import SparseAttribution
from whyfit._table import Table

_ROWS_AT_ONCE = 64


def in_batches(
    why: SparseAttribution,
    reasons: Callable[[Attribution], Reasons],
    top: int,
    wording: Any,
    protected: Any,
) -> Reasons:
    """`reasons` gives those of an ordinary attribution, with the other three arguments."""
    named, each = _named(why, wording, protected), []
    for batch in spans(len(why), _ROWS_AT_ONCE):
        some = why[batch]
        each.append(reasons(some.only(np.union1d(_extremes(some, top, named), named))))
    joined: dict[str, Any] = {}
    for field in fields(Reasons):
        parts = [getattr(one, field.name) for one in each]
        if isinstance(parts[0], tuple):
            joined[field.name] = tuple(chain(*parts))
        elif isinstance(parts[0], np.ndarray):
            joined[field.name] = np.vstack(parts)
    notes = tuple(dict.fromkeys(chain(*(one.provenance.notes for one in each))))
    rows = Table(np.empty((len(why), 0)), each[0]._rows.schema)
    return Reasons(**joined, provenance=replace(why.provenance, notes=notes), _rows=rows)


def _named(why: SparseAttribution, wording: Any, protected: Any) -> Ints:
    """The features that the user speaks of, which may be pooled, and must be known by name."""
    sections = wording.values() if isinstance(wording, Mapping) else ()
    words = [name for section in sections if isinstance(section, Mapping) for name in section]
    several = np.iterable(protected) and not isinstance(protected, str)
    words += list(protected) if several else [protected]
    spoken = set(words)
    places = [at for at, name in enumerate(why.features) if name in spoken]
    places += [why._of_column[at] for at, name in enumerate(why._names or ()) if name in spoken]
    places += [
        why._of_column[at] for at in spoken if isinstance(at, int) and at < len(why._of_column)
    ]
    return np.unique(np.array(places, np.int64))


def _extremes(why: SparseAttribution, top: int, named: Ints) -> Ints:
    """Beside those named: the features with one of any row's `top` highest or lowest values."""
    effects = why._effects
    # A row's cells that are not stored hold the shift, so only its two ends can be among them.
    reach, order = top + len(named) + np.diff(effects.starts).max(), np.argsort(effects.shift)
    pool = np.concatenate([order[:reach], order[-reach:], effects.columns])
    pool = np.setdiff1d(pool, named)
    values = effects.dense(pool)
    picks = [np.argsort(way * values, axis=1, kind="stable")[:, :top] for way in (1, -1)]
    return np.unique(pool[np.hstack(picks)])
