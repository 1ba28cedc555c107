"""Weak spots: rules are found on one part of the rows, and confirmed on the other."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats
from whyfit._checks import Notes, QuietNotes, counted, seed, whole_number
from whyfit._estimates import deal, holm
from whyfit._losses.losses import Loss, read_loss
from whyfit._losses.observed import Observed, are_reference_rows, read_observed
from whyfit._performance.pairing import at_one_cut_off
from whyfit._predictor.bound import provenance_of
from whyfit._predictor.predictor import Predictor, bind
from whyfit._results.conditions import meeting
from whyfit._table import Table
from whyfit._table.further import column_of, with_columns
from whyfit._weak_spots import sentences
from whyfit._weak_spots.bins import binned
from whyfit._weak_spots.evidence import Judge, stands_out
from whyfit._weak_spots.faults import faults_of
from whyfit._weak_spots.result import WeakSpots
from whyfit._weak_spots.search import MOST_PAIRED, MOST_RULES, Candidate, Search
from whyfit._weak_spots.sentences import Finding

_FEWEST_ROWS, _FEWEST_CLUSTERS = 40, 20
_TERMS_SEARCHED, _FEWEST_SEARCHED = 2**19, 2**15  # rows times faults; and rows, however many faults
# The one-sided chances of a false spot and of a false trend. Together they stay well below 5%.
_SPOT_LEVEL, _TREND_LEVEL = 0.025, 0.01
_SMALLEST_REST = 0.25  # of the rows, outside all spots, that can speak for everywhere


class _Spot(NamedTuple):
    candidate: Candidate
    inside: Bools
    finding: Finding
    p_adjusted: float


def weak_spots(
    p: Predictor,
    X: Any,
    y: Any,
    *,
    loss: Any = None,
    against: Predictor | None = None,
    max_conditions: int = 2,
    features: Any = None,
    sample_weight: Any = None,
    cv_groups: Any = None,
    random_state: int = 0,
) -> WeakSpots:
    """Short rules for the rows on which the model is biased, or loses to another.

    Half of the rows, or fewer of a large table, are searched over every column and pair. The rest
    confirm the rules, with a correction for their number, and give their gaps. A true model shows
    nothing in 95% of tables or more, and a segment that is only noisier is no fault. A model that
    is off everywhere is reported as that, with only those rules that stand out from it.

    Use held-out rows: on its training rows, a flexible model hides its faults.

    Parameters
    ----------
    p, X, y
        The predictor, and at least 40 held-out rows with their targets.
    loss
        As in `permutation_importance`, but it needs a value for each row. It says what bias is.
        For ``"mse"``, ``"deviance"`` and ``"log_loss"``, the mean of `y` or a class's rate is not
        the predicted one. For ``"pinball"`` and ``"mae"``, too much of `y` lies on one side of the
        prediction. For ``"error"``, more decisions at the threshold are wrong than the model's
        probabilities allow for. For a function, or a model without probabilities, a slightly moved
        prediction or a constant decision has a lower loss.
    against
        Another predictor. The rules are then for the rows on which its loss is lower than `p`'s.
        It is judged at `p`'s threshold.
    max_conditions
        The most columns in a rule. One condition may be a range or a set of levels.
    features
        The columns that rules may use; by default those of the model and of `against`. Any column
        of `X` may be named, which shows whether the model should have had it.
    sample_weight
        Each row's weight. The tests count the rows that were really seen.
    cv_groups
        A label for each row, such as its customer. Rows with one label stay in one half, and count
        as one draw. By default, an identifier that repeats in `X`, or copies of rows, give them.

    Examples
    --------
    >>> import numpy as np, pandas as pd, whyfit as wf
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"age": rng.integers(20, 70, 4000), "job": rng.choice([*"abc"], 4000)})
    >>> y = X.age / 10 + 2 * ((X.age > 60) & (X.job == "b")) + rng.normal(size=4000)
    >>> wf.weak_spots(wf.Predictor(lambda x: x.age / 10, X[:100]), X, y).rules
    ('age > 60 and job = b',)
    """
    most, chosen_seed = whole_number("max_conditions", max_conditions), seed(random_state)
    notes = Notes()
    if against is not None:
        p, against = at_one_cut_off(
            p, against, notes if _judges_decisions(p, loss) else QuietNotes()
        )
    effect = "stay in one half, and count as one in the tests"
    every = read_observed(p, X, y, sample_weight, cv_groups, chosen_seed, effect)
    data = every.without_weightless()
    _require_enough(data)
    model, judged = data.model, read_loss(data.model, loss, data.y, data.weights)
    for note in notes:
        model.notes.add(note)
    rival, names = None, model.schema.names
    if against is not None:
        other, theirs = every.for_challenger(against, X)
        rival = read_loss(other, judged.name or loss, data.y, data.weights), theirs
        _require_alike(judged, rival[0])
        names += other.schema.names if other.schema.named and model.schema.named else ()
    faults = faults_of(judged, data.table.values, getattr(y, "name", None), rival)
    table, positions = _searchable(X, every, names if features is None else features)
    judges = [Judge(fault, data.weights, data.clusters) for fault in faults]
    searched = _searched_rows(data, len(faults))
    rows = np.flatnonzero(searched)
    search = Search(binned(table.schema, table.values[rows], positions), judges, rows, most)
    candidates = search.candidates()
    spots = _confirmed(candidates, judges, table.values, ~searched)
    _note_limits(data, searched, len(candidates), len(positions) if most > 1 else 0)
    return _result(data, table, judges, spots, against is not None)


def _judges_decisions(p: Predictor, loss: Any) -> bool:
    adapter = bind(p).adapter
    if loss is None:
        return bool(adapter.classes) and adapter.probability is None
    return callable(loss) or loss == "error"


def _require_enough(data: Observed) -> None:
    if len(data.y) < _FEWEST_ROWS:
        raise ValueError(
            f"Weak spots are found on some rows and confirmed on others, which takes at least "
            f"{_FEWEST_ROWS} rows; X has {len(data.y)}. Pass more."
        )
    if (count := data.people) < _FEWEST_CLUSTERS:
        raise ValueError(
            f"Weak spots are found on some groups of rows and confirmed on others, which takes at "
            f"least {_FEWEST_CLUSTERS} groups; X has {count}. Pass more, or finer cv_groups."
        )


def _require_alike(ours: Loss, theirs: Loss) -> None:
    if ours.words.partition(" (deciding")[0] != theirs.words.partition(" (deciding")[0]:
        raise ValueError(
            f"The model is judged by its {ours.words}, and against by its {theirs.words}. Pass a "
            "loss that means the same for both, such as 'mse'."
        )


def _searchable(X: Any, every: Observed, features: Any) -> tuple[Table, list[int]]:
    """The rows that count, with any further columns after the model's; and where `features` are."""
    table = every.table
    wanted = [features] if np.ndim(features) == 0 else list(features)
    if not wanted:
        raise ValueError("features is empty; name the columns that rules may use, or leave it out.")
    names = [name for name in wanted if name in table.schema.names]
    for name in (name for name in wanted if name not in every.table.schema.names):
        own = column_of(X, every.table, name, "features")
        names.append(own.schema.names[0])
        table = with_columns(table, own)
    positions = sorted({table.schema.names.index(name) for name in names})
    return table if len(every.seen) == len(table) else table.take(every.seen), positions


def _searched_rows(data: Observed, faults: int) -> Bools:
    """Half of them, or fewer where the search would be long. The rest then confirm more surely."""
    count = len(data.y)
    parts = max(2, -(-count // max(_TERMS_SEARCHED // faults, _FEWEST_SEARCHED)))
    parts = min(parts, 2 * data.people // _FEWEST_CLUSTERS)
    return np.asarray(deal(data.labels, parts, data.seed) == 0)


def _confirmed(
    candidates: list[Candidate], judges: list[Judge], values: Floats, held_out: Bools
) -> list[_Spot]:
    """A rule must show its fault on its held-out rows, and on those that no earlier rule has."""
    insides = [meeting(candidate.conditions, values) for candidate in candidates]
    covered, p_values = np.zeros((len(judges), len(values)), bool), []
    for (fault, _, explains), inside in zip(candidates, insides, strict=True):
        parts = inside & held_out, inside & held_out & ~covered[fault]
        p_values.append(max(judges[fault].test(part).p_value for part in parts))
        covered[explains] |= inside
    corrected = holm(np.array(p_values))
    passed = np.flatnonzero(corrected <= _SPOT_LEVEL)
    # One real spot must not pass for the trend that another has to stand out from.
    in_any = np.any([np.zeros(len(values), bool), *(insides[at] for at in passed)], axis=0)
    covered[:], spots = False, []
    for at in passed:
        candidate, inside = candidates[at], insides[at]
        own, outside = inside & held_out & ~covered[candidate.fault], ~in_any
        if outside.mean() < _SMALLEST_REST:
            outside = ~inside & ~covered.any(axis=0)
        if stands_out(judges, candidate.fault, own, outside, inside.mean(), searched=False):
            finding = sentences.finding(judges[candidate.fault], inside & held_out)
            spots.append(_Spot(candidate, inside, finding, 2 * corrected[at]))
            covered[candidate.explains] |= inside
    return spots


def _shared_fault(judges: list[Judge], outside: Bools) -> tuple[Judge, bool] | None:
    """A fault of all rows that the spots do not account for, and whether it is one of slope.

    A model that was fitted to a spot too makes up for it a little in all other rows. That is not
    a fault of its own, so the whole table must show the same.
    """
    if outside.mean() < _SMALLEST_REST:
        return None
    everyone, level = np.ones(len(outside), bool), _TREND_LEVEL / (2 * len(judges))
    shown = []
    for judge, (is_slope, test) in product(judges, ((False, Judge.test), (True, Judge.slope))):
        if (whole := test(judge, everyone)).p_value < level:
            rest = whole if outside.all() else test(judge, outside)
            if rest.p_value < level and rest.gap > whole.gap / 2:
                shown.append((whole.depth / whole.gap, (judge, is_slope)))
    return min(shown, key=lambda pair: pair[0])[1] if shown else None


def _note_limits(data: Observed, searched: Bools, tested: int, paired: int) -> None:
    notes, count = data.model.notes, int(searched.sum())
    notes.add(
        f"The search of {count:,} rows gave {counted(tested, 'rule')} to test. The other "
        f"{len(searched) - count:,} rows give the tests and the gaps."
    )
    if tested == MOST_RULES:
        notes.add(f"The search stops at {MOST_RULES} rules, so there may be more weak spots.")
    if paired > MOST_PAIRED:
        notes.add(
            f"Every pair was tried among only the {MOST_PAIRED} most telling of the {paired:,} "
            "columns, so a spot that neither of its columns shows alone may be missed. Choose "
            "them with features=."
        )
    if are_reference_rows(data.table.values[:_FEWEST_SEARCHED], data.model.data):
        notes.add(
            "X holds the predictor's own reference rows. If the model was trained on them, it may "
            "hide its weak spots; pass held-out rows."
        )


def _result(
    data: Observed, table: Table, judges: list[Judge], spots: list[_Spot], is_paired: bool
) -> WeakSpots:
    weights, everyone = judges[0].weights, np.ones(len(table), bool)
    # By the loss that a repair would save, which goes with the square of a bias.
    power = 1 if judges[0].fault.kind == "loss" else 1 / 2
    spots = sorted(spots, key=lambda s: -abs(s.finding.gap) * weights[s.inside].sum() ** power)
    outside = ~np.any([~everyone, *(spot.inside for spot in spots)], axis=0)
    shared = _shared_fault(judges, outside)
    largest = max(judges, key=lambda judge: judge.unit * (judge.weights @ judge.gaps))
    overall = sentences.finding(largest if shared is None else shared[0], everyone)
    highest = sentences.of_highest(shared[0]) if shared and shared[1] else None
    words = None if shared is None else sentences.of_trend(overall, highest)
    shares = [float(weights[spot.inside].sum() / weights.sum()) for spot in spots]
    rules = [spot.candidate.conditions for spot in spots]
    findings = [spot.finding for spot in spots]
    figures = {
        name: np.array([getattr(one, name) for one in findings], np.float64)
        for name in ("actual", "expected", "gap", "low", "high")
    }
    texts = tuple(map(sentences.rule_text, rules))
    return WeakSpots(
        verdict=sentences.verdict(overall, words, len(spots), is_paired),
        off_everywhere=shared is not None,
        overall=(overall.gap, overall.low, overall.high),
        rules=texts,
        sentences=tuple(map(sentences.of_spot, texts, shares, findings)),
        measures=tuple(one.fault.measure for one in findings),
        rows=np.array([spot.inside.sum() for spot in spots], np.int64),
        share=np.array(shares, np.float64),
        **figures,
        p_adjusted=np.array([spot.p_adjusted for spot in spots], np.float64),
        provenance=provenance_of(data.model, "search and confirm", exact=False, seed=data.seed),
        _kind=overall.fault.kind,
        _overall_measure=overall.fault.measure,
        _conditions=tuple(rules),
        _schema=table.schema,
        _highest=None if highest is None else (highest.gap, highest.low, highest.high),
    )
