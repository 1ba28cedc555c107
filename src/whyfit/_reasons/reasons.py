"""The largest parts of an attribution, as sentences that a customer can read."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._checks import Notes, one_of, whole_number
from whyfit._confidence import Z_95
from whyfit._parallel import spans
from whyfit._reasons.result import Reasons
from whyfit._reasons.sentences import SentenceWriter, TextArray, next_steps
from whyfit._reasons.wording import Wording
from whyfit._results.attribution import Attribution
from whyfit._settings import rows_per_batch

_ROUNDING = 1e-12
_SLIGHT = 0.005  # of a row's effects together
_SHARPEN = "A larger budget or background for the attribution makes them surer."


class RankedReasons(NamedTuple):
    """Each is ``[rows, top]``, largest first."""

    picks: Ints  # positions among the features; -1 where a row has no more
    effects: Floats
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
    only if it has no more. The sentences describe the model, not causes. "Typical" is the median or
    commonest value of the background; a text that few rows share is never quoted as such.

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
        (each by column or group name) and ``"templates"``. Every word comes from the templates,
        which docs/reasons.md lists.
    protected
        Columns to watch. One that is among a row's reasons stays there, is listed in the result's
        ``protected``, and gives a `ReliabilityWarning`.
    recourse
        The row's `counterfactuals`, or a list with one such result (or None) for each row. They
        become ``next_steps``.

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
    why, rows, notes = attribution, attribution._rows, Notes(attribution.provenance.notes)
    top = whole_number("top", top)
    one_of("direction", direction, ("both", "raises", "lowers"))
    words = Wording(wording, rows.schema, why.features, why.provenance)
    steps = next_steps(recourse, rows, words, notes)
    ranked = rank_reasons(why, top, direction, words, protected, notes)
    names, given = np.array(why.features, object)[ranked.picks], ranked.picks >= 0
    return Reasons(
        _by_row(ranked.sentences.cells(), given),
        _by_row(ranked.codes.cells(), given),
        _by_row(names, given),
        steps,
        _by_row(names, ranked.protected),
        ranked.effects,
        _picked(why.std_error, ranked.picks),
        replace(why.provenance, notes=tuple(notes)),
        rows.select([]),
    )


def rank_reasons(
    why: Attribution, top: int, direction: str, words: Wording, protected: Any, notes: Notes
) -> RankedReasons:
    """The reasons as arrays, which a long file is written from without a step for each row."""
    watched = _watched(why, protected)
    picks = np.vstack(
        [
            _ranked(why, batch, top, direction, notes)
            for batch in spans(len(why), rows_per_batch(6 * len(why.features)))
        ]
    )
    effects, flagged = _picked(why.values, picks), np.isin(picks, watched)
    for at in np.unique(picks[flagged]):
        notes.warn(
            f"The protected {why.features[at]!r} is among the top reasons. Have those decisions "
            "reviewed before their reasons go out; whyfit.audit measures the reliance on it."
        )
    return RankedReasons(picks, effects, *SentenceWriter(why, words).write(picks, effects), flagged)


def _picked(cells: Floats, picks: Ints) -> Floats:
    return np.where(picks < 0, np.nan, np.take_along_axis(cells, picks, axis=1))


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


def _ranked(why: Attribution, batch: slice, top: int, direction: str, notes: Notes) -> Ints:
    """Each row's features, largest first; -1 where it has no more."""
    values = why.values[batch]
    sizes = np.abs(values) if direction == "both" else values if direction == "raises" else -values
    total, errors = np.abs(values).sum(axis=1, keepdims=True), why.std_error[batch]
    real = sizes > _ROUNDING * (total + np.abs(why.baseline[batch, None]))
    if errors.any():
        # An error larger than all of a row's effects together leaves not even a direction.
        swamped = real & (errors > total)
        if swamped.any():
            notes.add(f"Factors within sampling noise were left out of the reasons. {_SHARPEN}")
        real &= ~swamped
        if why.provenance.algorithm == "kernel":
            real &= ~_stray_credit(values, errors)
    sizes = np.where(real, sizes, 0.0)
    order = np.argsort(-sizes, axis=1, kind="stable")[:, :top]
    kept = np.take_along_axis(sizes, order, axis=1)
    if ((kept > 0) & (kept < Z_95 * np.take_along_axis(errors, order, axis=1))).any():
        notes.add(f"Some reasons are smaller than their margins of error. {_SHARPEN}")
    return np.where(kept > 0, order, -1)


def _stray_credit(values: Floats, errors: Floats) -> Bools:
    """What KernelSHAP's regression spills on the columns that a model ignores.

    Those have only the error of sampled coalitions, which is about the same for every column. A
    column that is used adds the error of the sampled background, and stands out by it.
    """
    floor, ceiling = errors.min(axis=1, keepdims=True), errors.max(axis=1, keepdims=True)
    total = np.abs(values).sum(axis=1, keepdims=True)
    at_floor = (errors <= 4 * floor) & ((errors < ceiling / 3) | (errors < _SLIGHT * total))
    return np.asarray(at_floor & (np.abs(values) < 4 * errors))


def _by_row(cells: Array, kept: Array) -> tuple[tuple[str, ...], ...]:
    if not kept.any():
        return ((),) * len(cells)
    flat, ends = tuple(cells[kept].tolist()), np.cumsum(kept.sum(axis=1)).tolist()
    return tuple([flat[start:end] for start, end in zip([0, *ends], ends, strict=False)])
