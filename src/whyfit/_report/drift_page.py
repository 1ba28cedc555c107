"""The page of `whyfit drift`: a comparison that has been made, laid out."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from whyfit._confidence import Z_95
from whyfit._drift.drift import Comparison
from whyfit._drift.findings import named_bins
from whyfit._drift.plot import shares_by_bin
from whyfit._plots.bars import bars
from whyfit._report import svg
from whyfit._report.blocks import Block, Figure, Grid
from whyfit._report.rendering import render
from whyfit._results.importance import Importance
from whyfit._table import show_number
from whyfit._version import __version__

_BARS_SHOWN, _COLUMNS_DRAWN = 20, 8
_MOST_DECIMALS = 8


def build(compared: Comparison, found: Importance, introduction: str, notes: Sequence[str]) -> str:
    return render(
        "drift.html",
        title=f"Why the mean {found.provenance.quantity} changed",
        introduction=introduction,
        summary=found.summary,
        notes=notes,
        parts=[Block(figures=_parts(found)), Block(grid=_table(found))],
        shifts=[Block(figures=_distributions(compared, found))],
        made=found.provenance,
        version=__version__,
    )


def _parts(found: Importance) -> list[Figure]:
    shown = found._ranking()[:_BARS_SHOWN]
    names = [found.features[at] for at in shown]
    parts = partial(
        bars,
        names,
        found.values[shown],
        std_error=found.std_error[shown],
        axis=f"part of the change in the mean {found.provenance.quantity}",
        signed=True,
    )
    cut = f", for {len(shown)} of {len(found):,} columns" * (len(shown) < len(found))
    psi = partial(bars, names, found.details["psi"][shown], axis="population stability index (PSI)")
    return svg.figures([f"The parts of the change{cut}", "How far each moved"], [parts, psi])


def _table(found: Importance) -> Grid:
    details, reach = found.details, Z_95 * found.std_error
    largest = np.nanmax(np.abs([found.values, reach])) or 1.0
    places = 2 - int(np.floor(np.log10(largest)))

    def shown(number: float) -> str:
        """With the same decimals throughout, so that sizes can be compared by eye."""
        if abs(places) > _MOST_DECIMALS:
            return show_number(number, 3)
        return f"{round(number, max(places, 0)) + 0.0:,.{max(places, 0)}f}"

    columns = {
        "Column": list(found.features),
        "Finding": details["finding"].tolist(),
        "Part": [shown(part) for part in found.values],
        "95% interval": [
            f"{shown(low)} to {shown(high)}" if high > low else ""
            for low, high in zip(found.values - reach, found.values + reach, strict=True)
        ],
        "PSI": [f"{psi:.2f}" for psi in details["psi"]],
        "Missing before": [f"{share:.1%}" * bool(share) for share in details["missing_before"]],
        "Missing after": [f"{share:.1%}" * bool(share) for share in details["missing_after"]],
        "New levels": [
            f"{count:,} ({share:.1%} of rows)" * bool(count)
            for count, share in zip(details["new_levels"], details["new_level_share"], strict=True)
        ],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    rows = [[cells[at] for cells in columns.values()] for at in found._ranking()]
    return Grid(list(columns), rows, 1 + ("Finding" in columns))


def _distributions(compared: Comparison, found: Importance) -> list[Figure]:
    """Of the columns that moved, those with the largest parts."""
    shifts, columns = compared.shifts, compared.model.schema.columns
    order = np.argsort(-np.abs(found.values)[compared.job.players.of_column], kind="stable")
    shown, samples = (
        order[shifts.moved()[order]][:_COLUMNS_DRAWN],
        [t.rows for t in compared.tallies],
    )
    plots = [
        partial(shares_by_bin, *named_bins(shifts.each[at], columns[at], at, samples))
        for at in shown
    ]
    return svg.figures([f"{columns[at].name}: PSI {shifts.psi[at]:.2f}" for at in shown], plots)
