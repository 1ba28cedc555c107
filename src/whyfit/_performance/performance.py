"""The public `performance`."""

from collections import defaultdict
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import Notes, counted, refuse_options, whole_number
from whyfit._estimates import unit_of
from whyfit._losses.observed import read_observed
from whyfit._performance import tables
from whyfit._performance.intervals import Estimate, Part, difference
from whyfit._performance.metrics import DIRECTIONS, estimates
from whyfit._performance.pairing import at_one_cut_off
from whyfit._performance.predictions import Predictions, guess, predict
from whyfit._performance.result import Performance, columns_of
from whyfit._performance.segments import ALL, OTHER, Segments, read_by, segments_of
from whyfit._predictor.bound import provenance_of
from whyfit._predictor.predictor import Predictor
from whyfit._table import warn_if_reordered

FEWEST_CUSTOMERS = 10  # with fewer, an interval is itself a guess
_MOST_BINS = 100


def performance(
    p: Predictor,
    X: Any,
    y: Any,
    *,
    by: Any = None,
    bins: int | None = None,
    against: Predictor | None = None,
    sample_weight: Any = None,
    cv_groups: Any = None,
) -> Performance:
    """How good the predictions are: the metrics that suit the model, with 95% intervals.

    Each is given beside the best constant guess, and equals scikit-learn's where it has one.
    Decisions are made at the predictor's threshold. Pass rows that the model was not trained on.

    - Two classes, or a label against the rest: ``auc``, ``gini``, ``ks``, ``log_loss``,
      ``brier``, ``actual_to_expected``, ``accuracy``, ``precision``, ``recall``, ``decision_rate``.
    - More classes and no label: ``log_loss``, ``brier``, ``accuracy``, and the means over the
      classes of ``auc`` (each against the rest), ``precision`` and ``recall``.
    - Amounts: ``rmse``, ``mae``, ``r2``, and ``actual_to_expected`` if none is negative. A Poisson,
      gamma or Tweedie model adds ``deviance``, and a threshold adds the four metrics of decisions.
    - A quantile: ``pinball``, ``mae``, and ``coverage``, the share at or below the prediction.
    - Survival: ``concordance``.

    Parameters
    ----------
    p, X, y
        The predictor, real rows, and their true outcomes. With an exposure, `y` holds the totals.
        For a survival model it holds the times, negative where they are censored.
    by
        A column of `X`, which the model need not take, or a value for each row. Every figure is
        also given for each of its levels, and for its gaps. Rare texts, and any beyond the 100
        commonest, are pooled as ``"(other)"``.
    bins
        A `by` of more than 12 distinct numbers or dates is cut into so many bins of equal weight;
        4 by default.
    against
        A second predictor, which may take other columns of `X`. It decides at the same cut-off.
        The result adds its figures, the differences with paired intervals, and the swap set.
    sample_weight
        Each row's weight in every figure. Intervals count the rows that were really seen.
    cv_groups
        A label for each row, such as its customer. Rows with one label count as one in the
        intervals. By default, an identifier that repeats in `X`, or copies of rows, give them.

    Examples
    --------
    >>> import numpy as np, whyfit as wf
    >>> X = np.arange(40.0).reshape(-1, 1)
    >>> found = wf.performance(wf.Predictor(lambda t: t[:, 0], X), X, X[:, 0] + 2)
    >>> found.get("rmse").value
    2.0
    """
    notes = Notes()
    if by is None:
        refuse_options("without by", bins=bins)
    count = 4 if bins is None else whole_number("bins", bins, minimum=2)
    if count > _MOST_BINS:
        raise ValueError(f"bins must be at most {_MOST_BINS}; got {count:,}.")
    if against is not None:
        p, against = at_one_cut_off(p, against, notes)
    every = read_observed(p, X, y, sample_weight, cv_groups, 0, "count as one in the intervals")
    data, seen = every.without_weightless(), every.seen
    model, weights = data.model, data.all_weights
    for note in notes:
        model.notes.add(note)
    if data.weights is None and model.weights is not None:
        model.notes.add(
            "The reference rows are weighted, but these are not. If both were sampled in the same "
            "way, these figures mislead: pass sample_weight too."
        )
    segments = None
    if by is not None:
        warn_if_reordered(every.table.index, model.notes, by=by)
        column = read_by(X, every.table, by).take(seen)
        segments = segments_of(column, weights, data.clusters, count)
    scaled = weights / unit_of(weights)  # so that products with the amounts stay in range
    said, other = predict(model, data.table.values, data.y, scaled), None
    if against is not None:
        other = predict(*every.for_challenger(against, X), data.y, scaled, like=said)
    usual = guess(data.y, scaled, *filter(None, (said, other)))
    return measure(said, usual, weights, data.clusters, segments, other, seen)


def measure(
    said: Predictions,
    usual: Predictions,
    weights: Floats,
    clusters: Ints | None,
    segments: Segments | None = None,
    other: Predictions | None = None,
    positions: Ints | None = None,
) -> Performance:
    """`usual` is the guess, `other` the challenger, and `positions` the rows' among the user's."""
    unit = float(unit_of(weights))
    whole = Part(slice(None), weights / unit, clusters)
    parts = {ALL: whole}
    if segments is not None:
        parts |= zip(segments.names, segments.parts(whole), strict=True)
    main = main_metric(*filter(None, (said, other)))
    each = [_figures(said, usual, other, part) for part in parts.values()]
    names = tuple(name for name in DIRECTIONS if name in each[0]["value"])
    figures: dict[str, Array] = {}
    for kind in each[0]:
        found = np.array([[one[kind].get(name, Estimate())[:3] for name in names] for one in each])
        figures |= zip(columns_of(kind), np.moveaxis(found, -1, 0), strict=True)
    cells = None if other is None else tables.swap_cells(said, other)
    swapped = {}
    if cells is not None:
        at = np.arange(len(cells)) if positions is None else positions
        swapped = {name: at[cells == tables.SWAPS.index(name)] for name in ("model", "against")}
    _note_limits(said, parts)
    return Performance(
        metrics=names,
        segments=tuple(parts),
        main=main,
        by=None if segments is None else segments.column,
        swapped=swapped,
        provenance=provenance_of(said.model, "performance", exact=False),
        _figures=figures,
        _tables=_tables(said, other, cells, parts, unit),
    )


def main_metric(*each: Predictions) -> str:
    """The one that suits the first model, of those that all can be judged by."""
    offered = [[*one.losses, *["accuracy"] * bool(one.model.adapter.classes)] for one in each]
    for name in offered[0]:
        if all(name in own for own in offered):
            return name
    raise ValueError(
        "The model and the challenger predict different things, and no metric suits both. "
        "Measure each on its own."
    )


def _figures(
    said: Predictions, usual: Predictions, other: Predictions | None, part: Part
) -> dict[str, dict[str, Estimate]]:
    """By kind and metric, without the influence functions, each of which is as long as the part."""
    own, guessed = estimates(said, part), estimates(usual, part, is_guess=True)
    guessed = {n: one for n, one in guessed.items() if n in own}
    gain = {name: difference(own[name], one, part) for name, one in guessed.items()}
    found = {"value": own, "guess": guessed, "gain": gain}
    if other is not None:
        rival = {name: one for name, one in estimates(other, part).items() if name in own}
        same = _are_same(said, other)
        gaps = {name: difference(own[name], one, part, same) for name, one in rival.items()}
        found |= {"against": rival, "difference": gaps}
    return {k: {n: Estimate(*one[:3]) for n, one in of.items()} for k, of in found.items()}


def _are_same(said: Predictions, other: Predictions) -> bool:
    pairs = zip(said.losses.values(), other.losses.values(), strict=False)
    equal = [np.array_equal(one.outputs, two.outputs) for one, two in pairs]
    return bool(equal) and all(equal)


def _tables(
    said: Predictions, other: Predictions | None, cells: Any, parts: dict[str, Part], unit: float
) -> dict[str, dict[str, Array]]:
    models = {"model": said} if other is None else {"model": said, "against": other}
    lines: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    total = float(parts[ALL].weights.sum())
    for segment, part in parts.items():
        for name, one in models.items():
            made = {
                "calibration": tables.calibration(one, part),
                "curve": tables.curve(one, part),
                "confusion": tables.confusion(one, part, unit),
            }
            if name == "model":
                made["sizes"] = tables.sizes(said, part, total)
                made["swaps"] = iter(()) if cells is None else tables.swaps(said, cells, part)
            for kind, more in made.items():
                lines[kind] += [(segment, name, *line) for line in more]
    found = {}
    for kind, own in lines.items():
        if own:
            header = ("segment", "model", *tables.COLUMNS[kind])
            found[kind] = dict(zip(header, map(np.array, zip(*own, strict=True)), strict=True))
            if other is None or kind in ("sizes", "swaps"):
                del found[kind]["model"]
    return found


def _note_limits(said: Predictions, parts: dict[str, Part]) -> None:
    notes = said.model.notes
    if OTHER in parts:
        notes.add(f"Levels that are too rare to name, or too many to list, are pooled as {OTHER}.")
    few = [name for name, part in parts.items() if round(part.size) < FEWEST_CUSTOMERS]
    if few:
        which = "The table has" if ALL in few else f"In {counted(len(few), 'segment')} there are"
        by_weight = " by weight" * any(parts[name].people >= FEWEST_CUSTOMERS for name in few)
        notes.add(
            f"{which} under {FEWEST_CUSTOMERS} independent rows{by_weight}, too few for an "
            "interval to hold."
        )
    if said.model.offsets:
        notes.add("The guess is given each row's offset or exposure, and no other column.")
