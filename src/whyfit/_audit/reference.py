"""Whether the audited rows are like the reference rows, with which every explanation compares them.

Rows may differ because the user chose them, as with all the declined. So they are excused if they
are reference rows themselves, or are like the reference rows that get the same predictions.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats
from whyfit._audit.data_checks import too_few
from whyfit._audit.result import Check
from whyfit._checks import Notes, listing
from whyfit._drift import findings
from whyfit._drift.drift import Comparison
from whyfit._drift.tally import Job, Source, tally
from whyfit._estimates import median, quantiles
from whyfit._masking.background import sample_rows
from whyfit._masking.players import players_of
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.predictor import Predictor
from whyfit._table import Column, Table, fingerprints, show_number

_FEWEST_ROWS, _FEWEST_ALIKE, _MOST_ROWS = 10, 30, 3000
_LEVEL = 0.01  # the chance of a false alarm, among all the columns
_LARGE_PSI = 0.25
_BUDGET = 20_000
_SELECTIVE = 0.95  # a range of predictions that holds more of the reference selects nothing
_TAIL, _MOSTLY = 0.005, 0.5
_NAMED = 3


class _Moved(NamedTuple):
    text: str
    is_foreign: bool  # most of its cells are ones that the reference hardly has


def are_reference_rows(model: BoundModel, values: Floats) -> bool:
    """Where reference rows repeat a lot, any table could be made of them, so it must be all."""
    if np.array_equal(values, model.data, equal_nan=True):
        return True
    known = np.unique(fingerprints(model.data))
    return 2 * len(known) > len(model.data) and bool(np.isin(fingerprints(values), known).all())


def same_rows() -> Check:
    text = "Not checked: these rows are themselves reference rows, so they cannot show a shift."
    return Check("skip", text, {"moved": ()})


def only_gross(check: Check) -> Check:
    """Rows that were made up from summaries have the real ones' range, but not their detail."""
    if check.status in ("fail", "skip"):
        return check
    text = (
        "No column that matters lies mostly outside what the model was fitted on. Smaller shifts "
        "were not looked for, since the reference rows are made up from the model's summaries."
    )
    return Check("pass", text, {"moved": ()})


def drift_check(
    p: Predictor, model: BoundModel, reference: Floats, own: Floats, seed: int
) -> Check:
    """Both matrices hold independent rows that count alike."""
    if (fewer := min(len(reference), len(own))) < _FEWEST_ROWS:
        return too_few(fewer, _FEWEST_ROWS)
    reference, own = (sample_rows(rows, _MOST_ROWS, seed) for rows in (reference, own))
    compared, names = _compare(p, model, reference, own, seed), model.schema.names
    moved, psi = compared.shifts.moved(_LEVEL), compared.shifts.psi
    figures: dict[str, object] = {"psi": dict(zip(names, psi.tolist(), strict=True)), "moved": ()}
    if not moved.any():
        text = "No column differs from the reference rows by more than a little or by chance."
        return Check("pass", f"{text} Nothing to do.", figures)
    theirs, ours = (one.rows.predictions for one in compared.tallies)
    alike = (theirs >= ours.min()) & (theirs <= ours.max())
    if _FEWEST_ALIKE <= alike.sum() <= _SELECTIVE * len(alike):
        moved &= _compare(p, model, reference[alike], own, seed).shifts.moved(_LEVEL)
        if not moved.any():
            text = (
                "The rows seem chosen by their prediction, and are like the reference rows that "
                f"get the same ({alike.mean():.0%} of them). If you chose them, nothing to do."
            )
            return Check("pass", text, figures)
    return _judged(compared, reference, own, moved, figures)


def _compare(
    p: Predictor, model: BoundModel, before: Floats, after: Floats, seed: int
) -> Comparison:
    quiet = replace(model, notes=Notes())
    job = Job(p, players_of(quiet, None), seed)
    # Each row is its own group, which spares a search for repeats.
    labels = np.split(np.arange(len(before) + len(after)), [len(before)])
    tallies = [
        tally(job, "X", Source(Table(rows, model.schema), cv_groups=own))
        for rows, own in zip((before, after), labels, strict=True)
    ]
    return Comparison.of(quiet, job, tallies)


def _judged(
    compared: Comparison, reference: Floats, own: Floats, moved: Bools, figures: dict[str, object]
) -> Check:
    found, psi = compared.result(_BUDGET), compared.shifts.psi
    names, said = found.features, found.details["finding"]
    order = [int(at) for at in np.argsort(-np.abs(found.values), kind="stable") if moved[at]]
    figures |= {
        "moved": tuple(names[at] for at in order),
        "parts": dict(zip(names, found.values.tolist(), strict=True)),
        "change": found.figures["change"],
    }
    is_used = (found.values != 0) | (found.std_error != 0)
    serious = [
        at
        for at in order
        if said[at] == findings.MATTERS or (is_used[at] and psi[at] >= _LARGE_PSI)
    ]
    if not serious:
        text = (
            f"The rows differ from the reference rows in {listing(names[at] for at in order)}, "
            "with little or no effect on the mean prediction. Nothing to do."
        )
        return Check("pass", text, figures)
    columns = compared.model.schema.columns
    each = {at: _described(columns[at], reference[:, at], own[:, at]) for at in serious}
    broken = [at for at in serious if each[at].is_foreign and said[at] != findings.IDLE]
    shown = list(dict.fromkeys([*broken, *serious]))
    text = f"The rows differ from the reference rows in {listing((names[at] for at in shown), 5)}."
    for at in shown[:_NAMED]:
        text += (
            f" {names[at]!r} has a PSI of {psi[at]:.2f}{each[at].text}, and moves the mean "
            f"{found.provenance.quantity} by {show_number(found.values[at], 2)}."
        )
    if broken:
        cure = (
            f"In {listing(names[at] for at in broken)}, most rows have a value or a gap that the "
            "reference rows hardly ever have. Check the source and the units before using these "
            "predictions."
        )
    else:
        cure = (
            "That is expected if you chose such rows. If not, the population has changed or a "
            "column is prepared differently."
        )
    return Check(
        "fail" if broken else "warn", f"{text} {cure} `drift` gives every column.", figures
    )


def _described(column: Column, reference: Floats, own: Floats) -> _Moved:
    gaps, usual_gaps = np.isnan(own), float(np.isnan(reference).mean())
    text, known = "", reference[~np.isnan(reference)]
    if column.is_categorical:
        counts = np.bincount(column.codes(known), minlength=len(column.levels) + 1)
        # Among many rare levels, such as postcodes, an unseen one is nothing unusual.
        is_closed = not column.withheld and (counts == 1).sum() < _MOSTLY / 2 * len(known)
        odd = (counts[column.codes(own)] == 0) & is_closed
        if (share := (odd & ~gaps).mean()) > 2 * _TAIL:
            text = f" ({share:.0%} of the rows have a level that the reference lacks)"
    else:
        low, high = quantiles(known, [_TAIL, 1 - _TAIL])
        odd = ~((own >= low) & (own <= high))
        if min(len(known), (~gaps).sum()) >= _FEWEST_ROWS and median(own) != median(known):
            text = f" (median {column.show(median(own))}, against {column.show(median(known))})"
    if (change := abs(gaps.mean() - usual_gaps)) > _MOSTLY / 25:  # even a few give a large PSI
        text = "" if change > _MOSTLY / 5 else text
        text += f" (missing in {gaps.mean():.0%} of the rows, against {usual_gaps:.0%})"
    # Gaps are foreign only where they have replaced most of the values.
    has_emptied = gaps.mean() - usual_gaps > _MOSTLY
    return _Moved(text, bool(has_emptied or (odd & ~gaps).sum() > _MOSTLY * (~gaps).sum()))
