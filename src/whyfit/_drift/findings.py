"""Which columns moved and which of them matter, in numbers and in words."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Array, Bools, Floats
from whyfit._checks import counted, listing
from whyfit._confidence import Z_95
from whyfit._drift.errors import Side, error_of_change
from whyfit._drift.sample import Sample
from whyfit._drift.shifts import Shift, level_keys
from whyfit._drift.split import Split
from whyfit._drift.tally import Job, Tally
from whyfit._estimates import std_of
from whyfit._predictor.bound import BoundModel, provenance_of
from whyfit._predictor.decisions import decides
from whyfit._records.provenance import Provenance
from whyfit._records.result import beyond_rounding, show_factor
from whyfit._results.importance import NOTABLE_PSI, Importance
from whyfit._table import Column, show_number
from whyfit._table.privacy import FEWEST_ROWS

MATTERS = "moved, and matters"
IDLE = "moved, but does not matter"
EVENS_OUT = "moved, and matters to single rows"
UNCLEAR = "moved; effect unclear"
SUBTLE = "moved little, but matters"

_NOTABLE_SHARE = 0.01  # of rows that turn to gaps or new levels
_LEVEL = 0.05  # the chance of a false finding, among all the columns
_LEVEL_ALONE = 0.01  # for a part that no shift of its column bears out
_SLIGHT, _SIZEABLE = 0.02, 0.1  # parts, in standard deviations of the prediction
_BESIDE_LARGEST = 0.1
_NAMED, _LEVELS_SHOWN = 3, 12


class Shifts(NamedTuple):
    """For each of the model's columns."""

    each: list[Shift]
    psi: Floats
    p_values: Floats

    @classmethod
    def of(cls, model: BoundModel, job: Job, tallies: Sequence[Tally]) -> "Shifts":
        each = list(map(Shift.between, tallies[0].columns, tallies[1].columns))
        sides = [one.side(job.size) for one in tallies]
        chances = [one.p_value(model.schema.columns[at], at, sides) for at, one in enumerate(each)]
        return cls(each, np.array([one.psi for one in each]), np.array(chances))

    @property
    def gaps(self) -> Floats:
        """``[2, columns]``: the share of each table."""
        return np.array([one.shares[:, -1] for one in self.each]).T

    def moved(self, level: float = _LEVEL) -> Bools:
        """By more than chance, and by enough to care."""
        odd = np.maximum(np.ptp(self.gaps, axis=0), [one.new_share for one in self.each])
        notable = (self.psi >= NOTABLE_PSI) | (odd >= _NOTABLE_SHARE)
        return np.asarray(notable & (self.p_values < level / len(self.each)))


def nameable(column: Column, at: int, samples: Sequence[Sample]) -> Bools:
    """The levels that point at nobody: common ones, which several groups have."""
    labels = np.concatenate([rows.labels for rows in samples])
    codes = np.concatenate([column.codes(rows.table.values[:, at]) for rows in samples])
    once = np.unique(labels + codes.astype(np.uint64), return_index=True)[1]
    several = np.bincount(codes[once], minlength=len(column.levels) + 1)[:-1] >= FEWEST_ROWS
    return np.asarray(several if column.common is None else several & column.common)


def result(
    model: BoundModel, job: Job, tallies: Sequence[Tally], shifts: Shifts, found: Split
) -> Importance:
    samples, names = [one.rows for one in tallies], job.players.names
    size = max(np.abs(rows.predictions).max() for rows in samples)
    parts, error = beyond_rounding(found.parts, size), beyond_rounding(found.std_error, size)
    details, moved = _details(job, shifts)
    spread = np.mean([std_of(rows.predictions, weights=rows.shares) for rows in samples])
    details["finding"] = said = _findings(parts, error, found.spreads, moved, float(spread))
    _note_new_levels(model, shifts, samples)
    figures = _figures(model, tallies, [one.side(job.size) for one in tallies])
    made = provenance_of(
        model, found.algorithm, exact=found.exact, removal="interventional", seed=job.seed
    )
    printed = ["importance", "std_error", "psi"]
    printed += ["missing_before", "missing_after"] * bool(shifts.gaps.any())
    printed += ["new_levels"] * bool(details["new_levels"].any())
    return Importance(
        names,
        parts,
        error,
        made,
        f"each feature's part of the change in the mean {made.quantity}",
        details,
        _printed=(*printed, *["finding"] * any(said)),
        figures=figures,
        summary=(*_change_in_words(model, made, figures), *_findings_in_words(names, parts, said)),
        _title="Drift",
        _signed=True,
    )


def _details(job: Job, shifts: Shifts) -> tuple[dict[str, Array], Bools]:
    """A group of columns has the figures of the one that moved most, and all their new levels."""
    members, gaps = [np.array(columns) for columns in job.players.columns], shifts.gaps
    most = [own[shifts.psi[own].argmax()] for own in members]
    gappiest = [
        own[(np.ptp(gaps[:, own], axis=0) + 1e-9 * gaps[1, own]).argmax()] for own in members
    ]
    new, moved = np.array([len(one.new_keys) for one in shifts.each]), shifts.moved()
    details = {
        "psi": shifts.psi[most],
        "psi_p_value": shifts.p_values[most],
        "missing_before": gaps[0, gappiest],
        "missing_after": gaps[1, gappiest],
        "new_levels": np.array([new[own].sum() for own in members]),
        "new_level_share": np.array([max(shifts.each[at].new_share for at in o) for o in members]),
    }
    return details, np.array([moved[own].any() for own in members])


def _findings(parts: Floats, error: Floats, effects: Floats, moved: Bools, spread: float) -> Array:
    sizes = np.abs(parts)

    def beyond_chance(level: float) -> Bools:
        return np.asarray(sizes > special.ndtri(1 - level / 2 / len(parts)) * error)

    matters = beyond_chance(_LEVEL) & (sizes >= _SLIGHT * spread)
    # A column that moves a lot also changes a little what others do together with it.
    subtle = matters & (sizes >= _BESIDE_LARGEST * sizes.max()) & beyond_chance(_LEVEL_ALONE)
    idle = sizes + Z_95 * error <= _SIZEABLE * spread
    # A column that is blanked or spread out can change every prediction, and leave their mean.
    relied_on = effects > _SIZEABLE * spread
    cases = [moved & matters, moved & idle & relied_on, moved & idle, moved, subtle]
    return np.select(cases, [MATTERS, EVENS_OUT, IDLE, UNCLEAR, SUBTLE], "")


def _figures(
    model: BoundModel, tallies: Sequence[Tally], sides: Sequence[Side]
) -> dict[str, float]:
    before, after = tallies
    terms = [np.column_stack([side.rows.predictions, side.rows.decided]) for side in sides]
    of_mean, of_rate = error_of_change(sides, terms).tolist()
    figures = {"rows_before": before.rows.seen, "rows_after": after.rows.seen}
    means = {"mean_before": before.mean, "mean_after": after.mean}
    means |= {"change": after.mean - before.mean, "change_std_error": of_mean}
    rates = {"decision_rate_before": before.rate, "decision_rate_after": after.rate}
    rates |= {"decision_rate_change": after.rate - before.rate, "decision_rate_std_error": of_rate}
    return {**figures, **means, **(rates if decides(model) else {})}


def _percent(share: float) -> str:
    """A rare event does not show as 0.0%."""
    return f"{show_number(100 * share, 2)}%" if 0 < share < 0.01 else f"{share:.1%}"


def _change_in_words(model: BoundModel, made: Provenance, figures: dict[str, float]) -> list[str]:
    def interval(change: float, error: float) -> str:
        if np.isnan(error):
            return " (too few rows for an interval)"
        low, high = (show_number(change + sign * Z_95 * error, 3) for sign in (-1, 1))
        chance = ", which chance could explain" * (0 < abs(change) <= Z_95 * error)
        return f" (95% interval: {low} to {high}){chance}"

    before, after, error = (figures[n] for n in ("mean_before", "mean_after", "change_std_error"))
    change = float(beyond_rounding(np.array(figures["change"]), abs(before)))
    factor = f" That is a factor of {show_factor(change)}." if made.in_factors else ""
    sentences = [
        f"The mean {made.quantity} went from {show_number(before)} to {show_number(after)}, a "
        f"change of {show_number(change, 3)}{interval(change, error)}.{factor}"
    ]
    if decides(model):
        rule, points = model.threshold(), 100 * figures["decision_rate_change"]
        who = f"with a {rule}" if rule and rule.label == model.label else f"given {model.label!r}"
        sentences.append(
            f"The share of rows {who} went from {_percent(figures['decision_rate_before'])} to "
            f"{_percent(figures['decision_rate_after'])}, a change of {show_number(points, 3)} "
            f"points{interval(points, 100 * figures['decision_rate_std_error'])}."
        )
    return sentences


def _findings_in_words(names: Sequence[str], parts: Floats, said: Array) -> list[str]:
    order = np.argsort(-np.abs(parts), kind="stable")
    openings = {
        "The mean was moved by {}.": (MATTERS, SUBTLE),
        "Moved, and can change single predictions, though hardly their mean: {}.": (EVENS_OUT,),
        "Moved, with little or no effect on the mean: {}.": (IDLE,),
        "Moved, but the rows are too few to tell the effect: {}.": (UNCLEAR,),
    }
    sentences = [
        sentence.format(listing(chosen, 5))
        for sentence, kinds in openings.items()
        if (chosen := [names[at] for at in order if said[at] in kinds])
    ]
    return sentences or ["No feature has clearly moved, or clearly moved the mean."]


def _note_new_levels(model: BoundModel, shifts: Shifts, samples: Sequence[Sample]) -> None:
    for at, (column, shift) in enumerate(zip(model.schema.columns, shifts.each, strict=True)):
        if len(new := shift.new_keys):
            named = np.isin(level_keys(column), new) & nameable(column, at, samples)
            levels = sorted((column.levels[level] for level in np.flatnonzero(named)), key=str)
            including = f", including {listing(levels[:_NAMED])}" if levels else ""
            model.notes.add(
                f"{column.name!r} has {counted(len(new), 'new level')}, in "
                f"{_percent(shift.new_share)} of the later rows{including}."
            )


def named_bins(
    shift: Shift, column: Column, at: int, samples: Sequence[Sample]
) -> tuple[list[str], Floats]:
    """A label for each bin that has rows, and its shares ``[2, bins]``. Rare levels are pooled."""
    count = shift.shares.shape[1] - 1
    if column.is_categorical:
        named = np.flatnonzero(nameable(column, at, samples))
        texts = dict(zip(level_keys(column)[named], named.tolist(), strict=True))
        alone = np.bincount(shift.bins)[shift.bins] == 1
        own = [place for place in np.flatnonzero(alone) if shift.keys[place] in texts]
        own = sorted(own, key=lambda place: -shift.weights[:, place].sum())[:_LEVELS_SHOWN]
        own.sort(key=lambda place: texts[shift.keys[place]])
        labels = [*(column.show(texts[shift.keys[place]]) for place in own), "other levels"]
        rest = np.delete(shift.weights, own, axis=1).sum(axis=1)
        shares = np.column_stack([shift.weights[:, own], rest, shift.shares[:, -1]])
    else:
        # Only the cuts are shown, since the least and greatest values are single rows'.
        ends = np.searchsorted(shift.bins, np.arange(count), side="right") - 1
        tops, sizes = [column.show(top, 3) for top in shift.numbers(ends)], np.bincount(shift.bins)
        labels = [f"{low} to {high}" for low, high in zip(["", *tops], tops, strict=False)]
        for place in range(count):
            if sizes[place] == 1 and shift.shares[0, place] > _NOTABLE_SHARE:
                labels[place] = tops[place]
            elif place == count - 1:
                labels[place] = f"over {tops[place - 1]}" if place else "any value"
            elif place == 0:
                labels[place] = f"up to {tops[place]}"
        shares = shift.shares
    kept = np.asarray(shares.any(axis=0))
    return list(compress([*labels, "missing"], kept)), shares[:, kept]
