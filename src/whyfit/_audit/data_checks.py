"""Checks on how the columns go together.

Correlated columns share credit partly by accident. They also make an explainer's mixed rows
*off-manifold*, that is, unlike any real row, where the model's answers mean little.
"""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from whyfit._arrays import Bools, Floats, Ints, differs
from whyfit._audit import synthetic
from whyfit._audit.result import Check
from whyfit._checks import counted
from whyfit._estimates import standardised
from whyfit._masking.association import association_matrix
from whyfit._masking.players import STRONG, Players
from whyfit._predictor.bound import BoundModel
from whyfit._table import Schema

_FEWEST_ROWS = 20  # among fewer, unrelated columns often go together by chance
_COLUMNS_COMPARED = 200
_MATTERS = 0.02  # of the model's mean absolute effect
_DUPLICATE = 0.98
_PAIRS_NAMED = 4
_HOW_TO_GROUP = (
    "To do so, list them under [groups] in the --columns file, or in Python pass groups="
)
_FEWEST_TO_MIX = 60
_MIXED_ROWS = 1000
_PAIRS_MEASURED, _RELATED = 20, 0.5
_ODD_PAIRS_NAMED = 3
_NEAR = 0.02  # in ranks, which span 1
_REAL_SHARE = 0.95
_SLIGHT, _HEAVY = 0.01, 0.5  # of `_dependence`


def skipped(cause: str) -> Check:
    """A check that examined nothing neither clears the model nor accuses it."""
    return Check("skip", f"Not checked: {cause}")


def too_few(rows: int, needed: int) -> Check:
    return skipped(
        f"the data are worth only {counted(rows, 'independent real row')}, and this check needs "
        f"{needed}. Pass more rows."
    )


class Associations(NamedTuple):
    columns: Ints  # those that were compared, strongest first
    strength: Floats  # between each two of them; 0 within a player, and below the diagonal


def associations(schema: Schema, real: Floats, players: Players, reliance: Floats) -> Associations:
    """`reliance` is, for each column, its player's share of the model's mean absolute effect."""
    kept = _worth_comparing(real, reliance)
    strength = association_matrix(schema.select(kept), real[:, kept])
    player = players.of_column[kept]
    return Associations(kept, strength * np.triu(player[:, None] != player))


def _worth_comparing(real: Floats, reliance: Floats) -> Ints:
    """The leading columns, and those that a quick screening finds most like the strongest."""
    order, half = np.argsort(-reliance, kind="stable"), _COLUMNS_COMPARED // 2
    if len(order) <= _COLUMNS_COMPARED:
        return order
    scores = standardised(real)
    strongest = order[_matters(reliance[order])][:half]
    likeness = np.abs(scores[:, strongest].T @ scores).max(axis=0, initial=0)[order]
    likeness[:half] = np.inf
    return order[np.sort(np.argsort(-likeness, kind="stable")[:_COLUMNS_COMPARED])]


def _matters(share: Floats) -> Bools:
    """`share` is in falling order."""
    return np.asarray((share >= min(_MATTERS, share[0] / 2)) & (share > 0))


def correlation(
    schema: Schema, rows: int, players: Players, found: Associations, reliance: Floats
) -> Check:
    """Warn of close pairs among the columns that matter; fail if two are near copies."""
    if len(players) == 1:
        return skipped("there is one column or group, so there is no pair to compare.")
    if rows < _FEWEST_ROWS:
        return too_few(rows, _FEWEST_ROWS)
    if not reliance.any():
        return skipped("no column moved a prediction, so there is no credit to split.")
    kept, strength = found
    share = reliance[kept]
    matters = _matters(share)
    first, second = np.nonzero(matters[:, None] & (strength >= STRONG))
    order = np.argsort(-strength[first, second] * (share[first] + share[second]), kind="stable")
    pairs = tuple(
        (schema.names[kept[a]], schema.names[kept[b]], float(strength[a, b]))
        for a, b in zip(first[order], second[order], strict=True)
    )
    scope = ""
    if len(kept) < len(schema):
        scope = f" Only {len(kept)} columns were compared: the leading ones, and those like them."
    if not pairs:
        text = (
            f"No column that the model leans on goes closely with another (association {STRONG} "
            f"or more){', outside its group' * (len(players) < len(schema))}.{scope} Nothing to do."
        )
        return Check("pass", text, {"pairs": pairs})
    named = "; ".join(f"{a!r} and {b!r} ({value:.2f})" for a, b, value in pairs[:_PAIRS_NAMED])
    if len(pairs) > _PAIRS_NAMED:
        named += f"; and {counted(len(pairs) - _PAIRS_NAMED, 'more pair')}"
    twins = bool((matters[second] & (strength[first, second] >= _DUPLICATE)).any())
    text = (
        f"Columns that the model leans on go closely with others: {named}.{scope} "
        + "Some that it uses are near copies of each other. " * twins
        + "How credit is split within such a pair is partly an accident of fitting. Read their "
        f"effects together, or explain them as one. {_HOW_TO_GROUP} ('auto' finds them)."
    )
    return Check("fail" if twins else "warn", text, {"pairs": pairs})


def off_manifold(
    model: BoundModel, real: Floats, players: Players, found: Associations, seed: int
) -> Check:
    """Compare how far mixed rows and held-out real rows lie from their nearest real neighbours.

    `real` is in random order.
    """
    if len(players) == 1:
        return skipped("there is one column or group, so no rows are mixed.")
    if len(real) < _FEWEST_TO_MIX:
        return too_few(len(real), _FEWEST_TO_MIX)
    if len(np.unique(players.of_column[differs(real, real[0]).any(axis=0)])) < 2:
        return skipped("fewer than two columns or groups vary, so mixing makes no new rows.")
    # Mixed rows come from held-out rows only, or they would lie near their own parents.
    held, kept = len(real) // 3, found.columns
    mixed = synthetic.mixed(real[:held], players, _MIXED_ROWS, np.random.default_rng([seed, 3]))
    schema, pairs = model.schema.select(kept), np.argwhere(found.strength >= _RELATED)
    pairs = pairs[np.argsort(-found.strength[tuple(pairs.T)], kind="stable")[:_PAIRS_MEASURED]]
    beyond = _far(schema, real[:, kept], held, mixed[2][:, kept], pairs)
    far = np.asarray(beyond.any(axis=0))
    share, usual = float(far[held:].mean()), float(far[:held].mean())
    text = (
        f"{share:.0%} of the mixed rows that explanations send to the model lie far from any real "
        f"row, against {usual:.0%} of real rows."
    )
    figures = {"share_of_mixed": share, "share_of_real": usual}
    # The cut is itself an estimate, and a rough one from few rows.
    if share <= 0.1 + 2 * np.sqrt(_REAL_SHARE * (1 - _REAL_SHARE) / held):
        return Check("pass", f"{text} Nothing to do.", figures)
    broken = beyond[1:, held:].mean(axis=1)
    worst = np.argsort(-broken)[:_ODD_PAIRS_NAMED]
    worst = pairs[worst[broken[worst] > 1 - _REAL_SHARE]]
    if len(worst):
        named = "; ".join(f"{schema.names[a]!r} and {schema.names[b]!r}" for a, b in worst)
        text += f" The pairs most often at odds in them: {named}."
    dependence = _dependence(model, mixed[:, far[held:]])
    fails = share > 2 / 3 and dependence > _HEAVY
    figures["dependence"] = dependence
    return Check("fail" if fails else "warn", f"{text} {_advice(dependence)}", figures)


def _far(schema: Schema, real: Floats, held: int, made: Floats, pairs: Ints) -> Bools:
    """``[1 + pairs, held + made]``: which rows are far over all columns, and in each pair."""
    points, owners = synthetic.as_points(schema, real, np.vstack([real, made]))
    asked, known = np.vstack([points[:held], points[len(real) :]]), points[held : len(real)]
    distances = np.empty((1 + len(pairs), len(asked)))
    # Among many columns one impossible pair adds little distance, so pairs are measured too.
    for at, columns in enumerate((np.arange(len(schema)), *pairs)):
        seen = np.isin(owners, columns)
        own = pairwise_distances_argmin_min(asked[:, seen], known[:, seen])[1]
        distances[at] = own / (np.quantile(own[:held], 0.99) + _NEAR)
    cut = np.quantile(distances[:, :held].max(axis=0), _REAL_SHARE, method="higher")
    return np.asarray(distances > cut + 1e-4)


def _dependence(model: BoundModel, mixed: Floats) -> float:
    """How far the effect of the same traded cells differs between two rows, from 0 to 1.

    It is 0 for a sum of one term per column, whose effects no choice of mixed rows can alter.
    """
    said = model.predict(np.concatenate(mixed))
    first, second, new_first, new_second = said.reshape(4, -1)
    here, there = new_first - first, second - new_second
    # What a model that works in float32 may be off by is no effect.
    size = np.mean(np.abs(here) + np.abs(there)) + 1e-5 * np.abs(said).mean()
    return float(np.abs(here - there).mean() / (size or 1.0))


def _advice(dependence: float) -> str:
    usual = (
        "That is usual where columns go together. The effects are true of this model, but one that "
        "agrees with it on every real row could share them otherwise among those columns."
    )
    cure = f"Read such columns' effects together, or explain them as one. {_HOW_TO_GROUP}."
    if dependence < _SLIGHT:
        return f"{usual} This model adds up one part per column, even in the far rows. {cure}"
    text = f"In the far rows, {dependence:.0%} of a change's effect depends on the rest of the row"
    if dependence <= _HEAVY:
        return f"{usual} {text}. {cure}"
    return (
        f"{text}, so the effects rest largely on what the model says of cases that never occur. "
        f"Explain related columns as one. {_HOW_TO_GROUP}. There, shapley(removal='conditional') "
        "also keeps rows realistic."
    )
