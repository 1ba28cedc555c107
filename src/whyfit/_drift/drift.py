"""`drift`: read both tables once, compare their columns, and split the change in the mean."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whyfit._checks import QuietNotes, counted, seed, whole_number
from whyfit._drift import findings
from whyfit._drift.customers import by_customer
from whyfit._drift.findings import Shifts
from whyfit._drift.shifts import level_keys
from whyfit._drift.split import split
from whyfit._drift.tally import Job, Source, Tally, tally
from whyfit._masking.players import players_of
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.predictor import Predictor, bind
from whyfit._results.importance import Importance
from whyfit._table import Table

_TABLES = ("before", "after")
_BUDGET = 2**20


def drift(
    p: Predictor,
    before: Any,
    after: Any,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    cv_groups: Any = None,
    budget: int | None = None,
    random_state: int = 0,
) -> Importance:
    """Say why the mean prediction differs between two tables, and which columns moved.

    A feature's part is its mean Shapley value in the later rows, with the earlier rows as the
    background. The parts add up to the change in the mean, in the predictor's units, and change
    sign if the tables are swapped. They are exact for trees, linear models and sums of them, in
    units where those add up. For other models, and for deep trees on large tables, pairs of rows
    are sampled.

    Parameters
    ----------
    p, before, after
        The predictor and the two tables. Either may be a Dask DataFrame, which is read once and
        gives the result that it would in memory. The predictor's own rows are not used.
    groups
        As in `shapley`.
    sample_weight
        The name of a column that both tables have, or a pair with an entry for each table: a
        name, a weight for each row, or None.
    cv_groups
        Given in the same way. Rows with one label count as one in the errors, even across the
        tables, so that customers who are in both are compared with themselves. By default, an
        identifier that repeats within a table, or copies of rows, give its labels. A large table
        may then be read a second time.
    budget
        About the most predictions on mixed rows, if pairs are sampled. The default is a million.
    random_state
        The seed of all sampling.

    Returns
    -------
    Importance
        ``values`` are the parts. ``std_error`` counts that each table is only a sample of its
        population, even where the parts are exact, and any sampling of pairs. The frame adds

        - ``psi``, the population stability index, and ``psi_p_value``, the chance of such a shift
          between two samples of one population;
        - ``missing_before`` and ``missing_after``, the share of each table that has a gap;
        - ``new_levels``, how many levels only `after` has, and their ``new_level_share`` of it;
        - ``finding``, such as ``"moved, but does not matter"``.

        ``figures`` has each table's rows, mean and decision rate, and the changes and their errors.

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> may = pd.DataFrame({"area": [50.0, 80.0], "floor": [1.0, 2.0]})
    >>> june = pd.DataFrame({"area": [60.0, 80.0], "floor": [7.0, 9.0]})
    >>> moved = wf.drift(wf.Predictor(lambda t: 2 * t["area"], may), may, june)
    >>> moved.values, moved.figures["change"]
    (array([10.,  0.]), 10.0)
    """
    model = bind(p)
    job = Job(p, players_of(model, groups), seed(random_state))
    budget = _BUDGET if budget is None else whole_number("budget", budget)
    weights, labels = _for_each("sample_weight", sample_weight), _for_each("cv_groups", cv_groups)
    if sample_weight is None and model.weights is not None:
        model.notes.add(
            "The predictor's rows are weighted, but these tables are not. If they were sampled in "
            "the same way, pass sample_weight."
        )
    tallies = []
    for what, source in zip(_TABLES, map(Source, (before, after), weights, labels), strict=True):
        read = partial(tally, what=what, source=source)
        tallies.append(by_customer(read, job, what, model.notes))
        if tallies[-1].rows.is_one_group:
            raise ValueError(
                f"cv_groups gives every row the same label in {what}; it needs at least 2 groups."
            )
    return Comparison.of(model, job, tallies).result(budget)


def _for_each(option: str, given: Any) -> Sequence[Any]:
    if given is None or isinstance(given, str):
        return given, given
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise TypeError(
            f"{option} must name a column of both tables, or be a pair: (for before, for after). "
            f"Got {type(given).__name__}."
        )
    return given


class Comparison(NamedTuple):
    """Two tallied tables, coded alike. So far the model has seen only their own rows."""

    model: BoundModel
    job: Job
    tallies: list[Tally]
    shifts: Shifts

    @classmethod
    def of(cls, model: BoundModel, job: Job, tallies: Sequence[Tally]) -> "Comparison":
        known, quiet, matrices = model.schema, replace(model, notes=QuietNotes()), []
        for what, one in zip(_TABLES, tallies, strict=True):
            quiet, table = quiet.read(one.rows.table, what)
            matrices.append(table.values)
            model.sent.rows += one.evaluations
        model, coded = replace(quiet, notes=model.notes), []
        for one, values in zip(tallies, matrices, strict=True):
            coded.append(replace(one, rows=replace(one.rows, table=Table(values, model.schema))))
        shifts = Shifts.of(model, job, coded)
        for column, shift in zip(known.columns, shifts.each, strict=True):
            earlier = shift.keys[shift.weights[0] > 0]  # the later table's own count as new levels
            listed = column.kind == "category" and not column.withheld
            if listed and (unseen := len(np.setdiff1d(earlier, level_keys(column)))):
                model.notes.add(
                    f"In the earlier rows, {column.name!r} has {counted(unseen, 'level')} that the "
                    "predictor's data lack. Check the spelling."
                )
        return cls(model, job, coded, shifts)

    def result(self, budget: int = _BUDGET) -> Importance:
        found = split(self.model, self.job, self.tallies, budget)
        return findings.result(*self, found)
