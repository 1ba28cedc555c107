"""Reasons to distrust a local fit."""

import numpy as np

from whyfit._arrays import Bools, Floats
from whyfit._checks import Notes
from whyfit._confidence import Z_95
from whyfit._results.local_fit import LocalFit

_POOR_FIDELITY = 0.1
# The errors allow for leverage, so they hold until a neighbour has about a fifth of its own fit.
_FEWEST_SAMPLES, _FEWEST_SAMPLES_PER_FEATURE = 250, 5
_FEWEST_CARRIERS = 10
_MATERIAL = 0.1  # of the largest value: less noise than this cannot change the story below it
_SHARE_TO_WARN = 0.1


def raise_doubts(fit: LocalFit, carriers: Floats, notes: Notes) -> None:
    """Warn of each doubt that concerns a tenth of the rows or more, and note the others."""
    poor = fit.fidelity < _POOR_FIDELITY
    if poor.any():
        text = (
            f"The local fit is poor{_where(poor)}: it explains as little as "
            f"{fit.fidelity.min():.0%} of how the model varies around the row. Try another "
            "kernel_width, the other setting of discretize, or Shapley values."
        )
        _tell(notes, poor, text)
    needed = max(_FEWEST_SAMPLES, _FEWEST_SAMPLES_PER_FEATURE * len(fit.features))
    tiny = (fit.effective_samples < needed) | np.isinf(fit.std_error).any(axis=1)
    if tiny.any():
        text = (
            f"The effective sample is tiny{_where(tiny)}: the neighbours count as "
            f"{fit.effective_samples[tiny].min():,.0f}, too few to trust the values or their "
            "standard errors. Raise n_samples."
        )
        _tell(notes, tiny, text)
    spiky = (carriers < _FEWEST_CARRIERS) & ~tiny
    if spiky.any():
        text = (
            f"The effective sample is tiny{_where(spiky)}: a handful of neighbours hold nearly all "
            "of the model's variation, so the standard errors may be too small. Raise n_samples, "
            "or if this is a probability near 0 or 1, use units='log_odds'."
        )
        _tell(notes, spiky, text)
    order = np.argsort(-np.abs(fit.values), axis=1, kind="stable")[:, :3]
    sizes, errors = (
        np.take_along_axis(part, order, 1) for part in (abs(fit.values), fit.std_error)
    )
    noise = Z_95 * np.hypot(errors[:, :-1], errors[:, 1:])
    least = sizes[:, :1] * np.array([1e-6, _MATERIAL])[: noise.shape[1]]
    swaps = (sizes[:, :-1] - sizes[:, 1:] < noise) & (noise > least)
    if swaps.any():
        row, place = np.argwhere(swaps)[0]
        first, second = (fit.features[at] for at in order[row, place : place + 2])
        text = (
            f"The ranking is unstable{_where(swaps.any(axis=1))}: {first!r} and {second!r} are "
            "within sampling error of each other, so another seed may swap them. Raise n_samples."
        )
        _tell(notes, swaps.any(axis=1), text)


def _where(rows: Bools) -> str:
    if len(rows) == 1:
        return ""
    return f" for {rows.sum():,} of {len(rows):,} rows, first at position {rows.argmax()}"


def _tell(notes: Notes, rows: Bools, text: str) -> None:
    (notes.warn if rows.mean() >= _SHARE_TO_WARN else notes.add)(text)
