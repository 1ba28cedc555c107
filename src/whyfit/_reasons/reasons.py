"""The largest parts of an attribution, as sentences that a customer can read."""

from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._checks import Notes, one_of, refuse_options, whole_number
from whyfit._confidence import Z_95
from whyfit._parallel import spans
from whyfit._reasons.codes import Factors, pool_shared_codes
from whyfit._reasons.result import Reasons
from whyfit._reasons.sentences import (
    SentenceWriter,
    TextArray,
    next_steps,
    note_searches,
    read_recourse,
)
from whyfit._reasons.sparse_reasons import in_batches
from whyfit._records.record import Texts
from whyfit._results.attribution import Attribution
from whyfit._results.sparse_attribution import SparseAttribution
from whyfit._results.wording import Wording
from whyfit._settings import rows_per_batch

_ROUNDING = 1e-12
_SLIGHT = 0.005  # of a row's effects together
_SHARPEN = "A larger budget or background for the attribution makes them surer."


class RankedReasons(NamedTuple):
    """Each is ``[rows, top]``, largest first."""

    picks: Ints  # positions among the features; -1 where a row has no more
    effects: Floats
    std_error: Floats
    sentences: TextArray
    codes: TextArray
    protected: Bools


def reasons(
    attribution: Attribution,
    *,
    top: int = 4,
    direction: str = "both",
    wording: Any = None,
    protected: Any = None,
    recourse: Any = None,
) -> Reasons:
    """Put each row's largest factors into sentences, with reason codes.

    The model is not called. Factors are ranked by their effects, and a row gets fewer than `top`
    only if it has no more. Features that share a code are one factor, so a code never repeats. The
    sentences describe the model, not causes. "Typical" is the median or commonest value of the
    background; a text that few rows share is never quoted as such.

    Parameters
    ----------
    attribution
        The result of `shapley` or `integrated_gradients`.
    top
        The most reasons for one row.
    direction
        ``"raises"`` or ``"lowers"`` keeps only the factors that move the prediction that way, as a
        notice of an adverse decision needs.
    wording
        A mapping with any of the keys ``"labels"``, ``"units"``, ``"codes"`` and ``"levels"``
        (each by column or group name), ``"texts"`` (a fixed sentence for each code) and
        ``"templates"``. Every other word comes from the templates, which docs/reasons.md lists.
    protected
        Columns to watch. One that is among a row's reasons stays there, is listed in the result's
        ``protected``, and gives a `ReliabilityWarning`.
    recourse
        The result of `recourse` for the same rows, or of `counterfactuals` for the one row. A list
        may have None for a row. They become ``next_steps`` and ``no_next_step``.

    References
    ----------
    Barocas, Selbst and Raghavan (2020), The hidden assumptions behind counterfactual explanations
    and principal reasons.

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> flats = pd.DataFrame({"area": [50.0, 60.0, 90.0], "floor": [1, 2, 3]})
    >>> why = wf.shapley(wf.Predictor(lambda t: 2 * t["area"], flats), flats)
    >>> wf.reasons(why, wording={"units": {"area": "m²"}}).sentences[2]
    ("The area is 90 m², above the typical 60 m². This raises the model's prediction.",)
    """
    if not isinstance(attribution, Attribution):
        raise TypeError(
            "reasons takes an Attribution, such as whyfit.shapley(p, X) returns; "
            f"got {type(attribution).__name__}."
        )
    if isinstance(attribution, SparseAttribution):
        refuse_options("to the attribution of a large sparse matrix", recourse=recourse)
        some = partial(reasons, top=top, direction=direction, wording=wording, protected=protected)
        return in_batches(attribution, some, whole_number("top", top), wording, protected)
    why, rows, notes = attribution, attribution._rows, Notes(attribution.provenance.notes)
    top = whole_number("top", top)
    one_of("direction", direction, ("both", "raises", "lowers"))
    words = Wording(wording, rows.schema, why.features, why.provenance)
    steps: tuple[Texts, ...] = ((),) * len(rows)
    causes: tuple[str | None, ...] = ()
    if recourse is not None:
        searches = read_recourse(recourse, rows)
        steps = next_steps(searches, rows, words)
        causes = tuple(getattr(one, "reason", None) for one in searches)
        note_searches(searches, rows, notes)
    ranked, made = rank_reasons(why, top, direction, words, protected, notes), why.provenance
    names = TextArray(list(why.features), ranked.picks)
    sentences, codes, features = _by_row(ranked.picks >= 0, ranked.sentences, ranked.codes, names)
    return Reasons(
        sentences,
        codes,
        features,
        steps,
        _by_row(ranked.protected, names)[0],
        ranked.effects,
        ranked.std_error,
        made if tuple(notes) == made.notes else replace(made, notes=tuple(notes)),
        rows.labels_only(),
        causes,
    )


def rank_reasons(
    why: Attribution, top: int, direction: str, words: Wording, protected: Any, notes: Notes
) -> RankedReasons:
    """The reasons as arrays, which a long file is written from without a step for each row."""
    watched = _watched(why, protected)
    batches = spans(len(why.values), rows_per_batch(8 * len(why.features)))
    parts = [_ranked(why, batch, top, direction, words, watched, notes) for batch in batches]
    picks, effects, errors, held = (
        map(np.vstack, zip(*parts, strict=True)) if len(parts) > 1 else parts[0]
    )
    is_protected = held >= 0
    for at in np.unique(held[is_protected]).astype(int) if watched else ():
        notes.warn(
            f"The protected {why.features[at]!r} is among the top reasons. Have those decisions "
            "reviewed before their reasons go out; whyfit.audit measures the reliance on it."
        )
    sentences, codes = SentenceWriter(why, words, direction).write(picks, effects)
    return RankedReasons(picks, effects, errors, sentences, codes, is_protected)


def _watched(why: Attribution, protected: Any) -> list[int]:
    """The features that are protected, or hold a protected column."""
    if protected is None:
        return []
    several = np.iterable(protected) and not isinstance(protected, str)
    names = list(protected) if several else [protected]
    others = [name for name in names if name not in why.features]
    columns = set(why._rows.schema.positions(others, "protected"))
    columns.update(at for at, name in enumerate(why._rows.schema.names) if name in names)
    return [
        at
        for at, name in enumerate(why.features)
        if name in names or columns.intersection(why._columns[at])
    ]


def _ranked(
    why: Attribution,
    batch: slice,
    top: int,
    direction: str,
    words: Wording,
    watched: list[int],
    notes: Notes,
) -> tuple[Array, ...]:
    """Each row's features, largest first and -1 where it has no more, then their `Factors`."""
    values, errors = why.values[batch].copy(), why.std_error[batch].copy()
    sizes, sampled = np.abs(values), np.count_nonzero(errors)
    total = sizes.sum(axis=1, keepdims=True)
    rounding = _ROUNDING * (total + np.abs(why.baseline[batch, None]))
    noise = sizes <= rounding
    if sampled:
        # An error larger than all of a row's effects together leaves not even a direction.
        swamped = ~noise & (errors > total)
        if swamped.any():
            notes.add(f"Factors within sampling noise were left out of the reasons. {_SHARPEN}")
        noise |= swamped
        if why.provenance.algorithm == "kernel":
            noise |= _stray_credit(values, errors)
    values[noise] = errors[noise] = 0.0
    factors = Factors(values, errors, np.full(values.shape, -1))
    for at in watched:
        factors.protected[:, at] = at
    pool_shared_codes(factors, why, batch, words)
    sizes = np.abs(values) if direction == "both" else values if direction == "raises" else -values
    order = (-sizes).argsort(axis=1, kind="stable")[:, :top]
    places = order + np.arange(0, sizes.size, sizes.shape[1])[:, None]
    given = sizes.take(places) > rounding
    picks = np.where(given, order, -1)
    effects, errors, held = (np.where(given, cells.take(places), np.nan) for cells in factors)
    if sampled and (np.abs(effects) < Z_95 * errors).any():
        notes.add(f"Some reasons are smaller than their margins of error. {_SHARPEN}")
    return picks, effects, errors, held


def _stray_credit(values: Floats, errors: Floats) -> Bools:
    """What KernelSHAP's regression spills on the columns that a model ignores.

    Those have only the error of sampled coalitions, which is about the same for every column. A
    column that is used adds the error of the sampled background, and stands out by it.
    """
    floor, ceiling = errors.min(axis=1, keepdims=True), errors.max(axis=1, keepdims=True)
    total = np.abs(values).sum(axis=1, keepdims=True)
    at_floor = (errors <= 4 * floor) & ((errors < ceiling / 3) | (errors < _SLIGHT * total))
    return np.asarray(at_floor & (np.abs(values) < 4 * errors))


def _by_row(kept: Bools, *tables: TextArray) -> list[tuple[Texts, ...]]:
    """Of each table, the texts that are kept, as a tuple for each row."""
    if not np.count_nonzero(kept):
        return [((),) * len(kept)] * len(tables)
    ends = list(accumulate(kept.sum(axis=1).tolist(), initial=0))
    rows = list(map(slice, ends, ends[1:]))
    flat = [tuple(map(texts.__getitem__, which[kept].tolist())) for texts, which in tables]
    return [tuple(map(texts.__getitem__, rows)) for texts in flat]
