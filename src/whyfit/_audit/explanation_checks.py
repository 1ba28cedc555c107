"""Checks on the Shapley values themselves: additivity, brute force and stability."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from whyfit._arrays import Floats, Ints, differs
from whyfit._audit.data_checks import skipped
from whyfit._audit.result import Check
from whyfit._audit.rows import offset_players
from whyfit._audit.synthetic import drawn_by_weight
from whyfit._checks import counted, listing
from whyfit._estimates import halves
from whyfit._masking.background import reference_clusters, sample_positions
from whyfit._masking.players import Players
from whyfit._parallel import spans
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.predictor import Predictor
from whyfit._predictor.routing import choose_route
from whyfit._results.attribution import Attribution
from whyfit._shapley.shapley import shapley
from whyfit._table import Table, show_number

_ROWS, _BACKGROUND = 50, 300
_PLAYERS, _COALITIONS = 16, 256  # for a black box
_PREDICTIONS, _CELLS = 2**17, 10_000_000  # asked of a black box by one run
_TOP = 3
_NEAR_TIE = 0.8
_UNSTEADY = (
    "Most likely the model answers differently from call to call, or according to which rows are "
    "sent together. Fix its seed, switch off dropout, and fit any scaling beforehand; until then "
    "no explanation of it can be trusted."
)
_NOTHING_DIFFERS = (
    "the rows that were tried are the same as the reference rows, so there are no effects. Give "
    "the predictor a sample of real rows."
)


@dataclass(frozen=True)
class Trial:
    """The same rows, explained on two halves of the reference data with two seeds."""

    p: Predictor
    model: BoundModel
    rows: Floats
    players: Players  # with many and a black box, the weaker ones are joined as the last
    named: int  # how many of the players are the user's own
    halves: tuple[Floats, Floats]
    runs: tuple[Attribution, Attribution]
    reliance: Floats  # each column's player's share of the mean absolute effect
    seed: int


def run_trial(
    p: Predictor,
    model: BoundModel,
    values: Floats,
    weights: Floats | None,
    players: Players,
    seed: int,
) -> Trial:
    """Explain a sample twice, with fewer rows and players where the model is a black box."""
    count, most, named, sizes, joined = _ROWS, _BACKGROUND, len(players), None, players
    options: dict[str, Any] = {}
    structure = choose_route(model, values[:_ROWS], quiet=True).structure
    if structure is None or not structure.link.is_identity:
        pairs = min(_PREDICTIONS, _CELLS // len(model.schema)) // min(_COALITIONS, 2**named)
        most = int(np.clip(pairs // 8, 16, _BACKGROUND))
        count, options = int(np.clip(pairs // most, 3, _ROWS)), {"budget": _COALITIONS}
        if named > _PLAYERS:
            sizes = _sensitivity(model, values, weights, players, seed)
            joined, named = _strongest(players, sizes, _PLAYERS - 1), _PLAYERS - 1
    backgrounds = _halves(model, most, seed)
    rows = values[sample_positions(len(values), min(count, len(values)), seed, weights)]
    one, other = (
        _explain(p, model, rows, half, joined, seed + at, **options)
        for at, half in enumerate(backgrounds)
    )
    if sizes is None:
        sizes = np.abs(np.vstack([one.values, other.values])).mean(axis=0)
    sizes[offset_players(model, players) | (sizes <= 1e-12 * np.abs(one.prediction).max())] = 0
    reliance = (sizes / (sizes.sum() or 1.0))[players.of_column]
    return Trial(p, model, rows, joined, named, backgrounds, (one, other), reliance, seed)


def _halves(model: BoundModel, most: int, seed: int) -> tuple[Floats, Floats]:
    """Two backgrounds that share no customer. Their rows count alike, so they go by weight."""
    first, second = halves(reference_clusters(model), [seed, 1])

    def drawn(half: Ints) -> Floats:
        if model.weights is not None:
            return model.data[half[sample_positions(len(half), most, seed, model.weights[half])]]
        return model.data[half[:most]]

    return drawn(first), drawn(second if len(second) else first)


def _sensitivity(
    model: BoundModel, values: Floats, weights: Floats | None, players: Players, seed: int
) -> Floats:
    """How far predictions move when each player's cells are taken from other rows."""
    count = int(np.clip(_CELLS // (len(players) * len(model.schema)), 4, 64))
    generator = np.random.default_rng([seed, 2])
    rows = drawn_by_weight(values, weights, count, generator)
    donors = drawn_by_weight(model.data, model.weights, count, generator)
    own, sizes = model.predict(rows), []
    for batch in spans(len(players), 32):
        swapped = np.arange(len(players))[batch, None, None] == players.of_column
        said = model.predict(np.where(swapped, donors, rows).reshape(-1, rows.shape[1]))
        sizes.append(np.abs(said.reshape(-1, count) - own).mean(axis=1))
    return np.concatenate(sizes)


def _strongest(players: Players, sizes: Floats, count: int) -> Players:
    """The `count` strongest players, and all the others as one."""
    if len(players) <= count + 1:
        return players
    kept = np.argsort(-sizes, kind="stable")[:count]
    seat = np.full(len(players), count)
    seat[kept] = np.arange(count)
    rest = "other columns"
    while rest in players.names:
        rest += "_"
    return Players((*(players.names[at] for at in kept), rest), seat[players.of_column])


def _explain(
    p: Predictor,
    model: BoundModel,
    rows: Floats,
    background: Floats,
    players: Players,
    seed: int,
    **options: Any,
) -> Attribution:
    names = model.schema.names
    groups = {
        name: [names[at] for at in columns]
        for name, columns in zip(players.names, players.columns, strict=True)
    }
    why = shapley(
        p,
        Table(rows, model.schema),
        background=Table(background, model.schema),
        groups=groups,
        random_state=seed,
        **options,
    )
    model.sent.rows += why.provenance.evaluations
    # `shapley` puts a group where its first column stands.
    seats = [why.features.index(name) for name in players.names]
    return replace(why, values=why.values[:, seats], std_error=why.std_error[:, seats])


def _rounding(predictions: Floats) -> float:
    """What a model that works in float32 may be off by."""
    return float(1e-5 * np.abs(predictions).max() + 1e-4 * np.ptp(predictions))


def _nothing_differs(rows: Floats, background: Floats) -> bool:
    return not differs(np.vstack([rows, background]), rows[0]).any()


def additivity(trial: Trial) -> Check:
    """The baseline and the effects must sum to the prediction (the efficiency axiom)."""
    why, model = trial.runs[0], trial.model
    # Fresh calls in other company, so that a model which depends on its batch shows itself.
    said = model.predict(np.vstack([trial.rows, trial.halves[0]]))
    own, baseline = said[: len(why)], said[len(why) :].mean()
    gaps = [
        why.values.sum(axis=1) + why.baseline - own,
        why.baseline - baseline,
        model.predict(trial.rows[:1]) - own[0],
    ]
    gap = float(np.abs(np.concatenate(gaps)).max())
    rows, figures = counted(len(why), "row"), {"largest_gap": gap}
    if gap <= _rounding(said):
        if _nothing_differs(trial.rows, trial.halves[0]):
            return skipped(_NOTHING_DIFFERS)
        text = (
            f"On {rows}, the average and the columns' effects add up to the model's own "
            f"prediction (largest gap {show_number(gap, 2)}). Nothing to do."
        )
        return Check("pass", text, figures)
    text = (
        f"On {rows}, the average and the effects miss a fresh prediction by up to "
        f"{show_number(gap, 3)} ({why.provenance.quantity}). {_UNSTEADY}"
    )
    return Check("fail", text, figures)


def brute_force(trial: Trial) -> Check:
    """On a few rows and players, the route in use must agree with Shapley's formula."""
    model, first = trial.model, trial.runs[0]
    is_sampled = not first.provenance.exact
    sizes = np.abs(first.values).mean(axis=0)
    players = _strongest(trial.players, sizes, 7 if is_sampled else 5)
    rows, background = trial.rows[:3], trial.halves[0][:8]
    options = {"method": "kernel", "budget": 128} if is_sampled else {}
    why = _explain(trial.p, model, rows, background, players, trial.seed, **options)
    truth, said = _by_definition(model, rows, background, players)
    gaps = np.abs(why.values - truth)
    missed = gaps > _rounding(said) + 4 * why.std_error
    gap, route = float(gaps.max()), why.provenance.algorithm
    problem = f"{counted(len(rows), 'row')} and {counted(len(players), 'column')}"
    problem += " or groups" * (len(players) < len(model.schema))
    figures = {"largest_gap": gap, "algorithm": route}
    if not missed.any() and _nothing_differs(rows, background):
        return skipped(_NOTHING_DIFFERS)
    if missed.mean() <= (0.1 if is_sampled else 0):
        within = ", within their error bars" if is_sampled else ""
        text = (
            f"On {problem}, the effects match those found by trying every combination on the "
            f"model itself{within} (largest gap {show_number(gap, 2)}). Nothing to do."
        )
        return Check("pass", text, figures)
    cure = _UNSTEADY
    if route in ("tree", "linear"):
        cure = (
            "The model does not behave as its insides say, so do not rely on these effects. "
            "In Python, shapley(method='kernel') asks the model itself."
        )
    text = (
        f"On {problem}, the effects differ by up to {show_number(gap, 3)} "
        f"({why.provenance.quantity}) from those found by trying every combination on the model "
        f"itself. {cure}"
    )
    return Check("fail", text, figures)


def _by_definition(
    model: BoundModel, rows: Floats, background: Floats, players: Players
) -> tuple[Floats, Floats]:
    """Shapley values from their formula, sharing no code with the routes; and all predictions."""
    count, masks = len(players), np.arange(2 ** len(players))
    present = (masks[:, None] >> np.arange(count) & 1).astype(bool)
    known = present[:, None, players.of_column]
    mixed = np.where(known, rows[:, None, None], background).reshape(-1, rows.shape[1])
    said = model.predict(mixed)
    worth = said.reshape(len(rows), len(masks), -1).mean(axis=2)
    values = np.empty((len(rows), count))
    for player in range(count):
        without = masks[~present[:, player]]
        weights = 1 / (count * special.comb(count - 1, present[without].sum(axis=1)))
        values[:, player] = (worth[:, without | 1 << player] - worth[:, without]) @ weights
    return values, said


def stability(trial: Trial) -> Check:
    """The top reasons must survive another seed and another background."""
    if _nothing_differs(*trial.halves):
        return skipped("the reference rows are all the same. Give the predictor a real sample.")
    ranked = np.flatnonzero(~offset_players(trial.model, trial.players)[: trial.named])
    one, other = (why.values[:, ranked] for why in trial.runs)
    (top, lost), (other_top, other_lost) = _lost(one, other), _lost(other, one)
    largest = max(np.abs(one).max(), np.abs(other).max())
    if largest <= 1e-12 * np.abs(trial.runs[0].prediction).max():
        return skipped("no column moved a prediction, so there are no reasons to compare.")
    losses = lost.sum(axis=0) + other_lost.sum(axis=0)
    kept = float(1 - losses.sum() / (top.sum() + other_top.sum()))
    text = (
        f"{kept:.0%} of the top {min(_TOP, len(ranked))} reasons of {counted(len(one), 'row')} "
        f"hold on a second try, against {counted(len(trial.halves[0]), 'other reference row')}."
    )
    if trial.named < len(trial.players):
        text += f" Only the {trial.named} strongest columns or groups were ranked."
    if kept >= 0.85:
        return Check("pass", f"{text} Nothing to do.", {"share_kept": kept})
    worst = np.argsort(-losses, kind="stable")[:3]
    shaky = [trial.players.names[ranked[at]] for at in worst if losses[at]]
    text += (
        f" The least steady: {listing(shaky)}. Quote only reasons that are well outside their "
        "error bars. A table with more rows steadies them. So does tol= in Python's shapley."
    )
    return Check("warn" if kept >= 0.6 else "fail", text, {"share_kept": kept})


def _lost(values: Floats, again: Floats) -> tuple[Any, Any]:
    """Which are top reasons, and which of those change sign or fall clearly out of the top."""
    count, sizes = min(_TOP, values.shape[1]), np.abs(values)
    rank = np.argsort(np.argsort(-sizes, axis=1, kind="stable"), axis=1)
    # A factor that is tiny beside the leading ones is no reason, whatever its rank.
    largest = sizes.max(axis=1, keepdims=True)
    top = (rank < count) & (sizes > 0.1 * np.maximum(largest, largest.mean()))
    bar = np.sort(np.abs(again), axis=1)[:, [-count]]
    return top, top & ~(np.sign(values) * again > _NEAR_TIE * bar)
