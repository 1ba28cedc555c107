"""The round numbers and calendar dates at which a scorecard may cut a column."""

from whyfit._additive.cells import AdditiveAxis, amounts_axis, axis_with_cuts, middles_of, runs_of
from whyfit._arrays import Floats
from whyfit._results.cuts import round_cuts
from whyfit._table import Schema


def round_axis(
    schema: Schema, most: int, position: int, distinct: Floats, totals: Floats
) -> AdditiveAxis:
    """At most `most` steps, from a `tally`. Each cut is the roundest one near its quantile."""
    if len(distinct) < 2:
        return amounts_axis(position, distinct, totals)
    marks = distinct[middles_of(totals, runs_of(totals, most, distinct))]
    # A cut may lie anywhere from the middle of one run to that of the next.
    cuts = round_cuts(schema.columns[position], marks, distinct)
    return axis_with_cuts(position, cuts, distinct, totals)
