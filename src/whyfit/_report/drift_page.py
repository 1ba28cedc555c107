"""The page of `whyfit drift`: a comparison that has been made, laid out."""

from collections.abc import Callable, Sequence

import numpy as np

from whyfit._arrays import Floats
from whyfit._confidence import Z_95
from whyfit._drift.drift import Comparison
from whyfit._drift.findings import named_bins
from whyfit._report import marks, plot
from whyfit._report.blocks import Bar, Bars, Block, Grid
from whyfit._report.rendering import render
from whyfit._results.importance import Importance
from whyfit._table import show_number
from whyfit._version import __version__

_BARS_SHOWN, _COLUMNS_DRAWN = 20, 8
_MOST_DECIMALS = 8


def build(compared: Comparison, found: Importance, introduction: str) -> str:
    return render(
        "drift.html",
        title=f"Why the mean {found.provenance.quantity} changed",
        introduction=introduction,
        summary=found.summary,
        notes=found.provenance.notes,  # not the file reader's, which may quote cells
        parts=[Block(figures=_parts(found)), Block(grid=_table(found))],
        shifts=[Block(figures=_distributions(compared, found))],
        made=found.provenance,
        version=__version__,
    )


def _parts(found: Importance) -> list[Bars]:
    shown = found._ranking()[:_BARS_SHOWN]
    names = [found.features[at] for at in shown]
    cut = f", for {len(shown)} of {len(found):,} columns" * (len(shown) < len(found))
    parts = names, found.values[shown], Z_95 * found.std_error[shown], _shown(found)
    measure = f"change in the mean {found.provenance.quantity}"
    drawn = [plot.bars(f"The parts of the change{cut}", measure, *parts, signed=True)]
    if len(known := shown[~np.isnan(found._shown_psi()[shown])]):
        names, psi = [found.features[at] for at in known], found._shown_psi()[known]
        words = "How far each moved", "population stability index (PSI)"
        drawn.append(plot.bars(*words, names, psi, 0 * psi, "{:.2f}".format))
    return drawn


def _shown(found: Importance) -> Callable[[float], str]:
    largest = np.nanmax(np.abs([found.values, Z_95 * found.std_error])) or 1.0
    places = 2 - int(np.floor(np.log10(largest)))

    def shown(number: float) -> str:
        """With the same decimals throughout, so that sizes can be compared by eye."""
        if abs(places) > _MOST_DECIMALS:
            return show_number(number, 3)
        return f"{round(number, max(places, 0)) + 0.0:,.{max(places, 0)}f}"

    return shown


def _table(found: Importance) -> Grid:
    details, reach, shown = found.details, Z_95 * found.std_error, _shown(found)
    columns = {
        "Column": list(found.features),
        "Finding": details["finding"].tolist(),
        "Part": [shown(part) for part in found.values],
        "95% interval": [
            f"{shown(low)} to {shown(high)}" if high > low else ""
            for low, high in zip(found.values - reach, found.values + reach, strict=True)
        ],
        "PSI": ["too few rows" if np.isnan(psi) else f"{psi:.2f}" for psi in found._shown_psi()],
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


def _distributions(compared: Comparison, found: Importance) -> list[Bars]:
    """Of the columns that moved, those with the largest parts."""
    shifts, columns = compared.shifts, compared.model.schema.columns
    order = np.argsort(-np.abs(found.values)[compared.job.players.of_column], kind="stable")
    shown, samples = (
        order[shifts.moved()[order]][:_COLUMNS_DRAWN],
        [t.rows for t in compared.tallies],
    )
    return [
        _shares(
            f"{columns[at].name}: PSI {shifts.psi[at]:.2f}",
            *named_bins(shifts.each[at], columns[at], at, samples),
        )
        for at in shown
    ]


def _shares(caption: str, bins: Sequence[str], shares: Floats) -> Bars:
    """`shares` is ``[2, bins]``."""
    place = marks.Span.of(0, shares)
    rows = [
        Bar(
            name,
            f"{before:.0%} → {after:.0%}",
            [
                marks.bar("half grey", 0, place(before), 330),
                marks.bar("half", 0, place(after), 670),
            ],
        )
        for name, before, after in zip(bins, *shares, strict=True)
    ]
    return Bars(caption, "share of the rows", rows, legend=[("grey", "before"), ("s0", "after")])
