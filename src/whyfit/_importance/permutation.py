"""Permutation importance: how far the loss rises when a feature is shuffled."""

from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import one_of, seed, whole_number
from whyfit._confidence import Z_95
from whyfit._importance.loss_increase import COMPARISONS, LossIncrease
from whyfit._importance.shuffling import Subgroups, shuffles
from whyfit._importance.swapping import Swap, Swapper, swapper_for
from whyfit._losses.losses import Loss, read_loss
from whyfit._losses.observed import read_observed
from whyfit._masking.players import Players, players_of
from whyfit._parallel import on_threads, spans, track
from whyfit._predictor.bound import provenance_of
from whyfit._predictor.predictor import Predictor
from whyfit._predictor.sparse_structure import on_used_columns
from whyfit._results.importance import Importance
from whyfit._settings import rows_per_batch
from whyfit._table import show_number

_FEWEST_CONDITIONAL_ROWS = 40
_MOST_DONORS = 2**28
_CLEARLY = 4.0  # standard errors


def permutation_importance(
    p: Predictor,
    X: Any,
    y: Any,
    *,
    loss: Any = None,
    compare: str = "difference",
    groups: Any = None,
    removal: str = "interventional",
    n_repeats: int = 5,
    sample_weight: Any = None,
    cv_groups: Any = None,
    random_state: int = 0,
) -> Importance:
    """How far the model's loss rises when each feature takes its values from other rows.

    It costs `n_repeats` predictions of `X` per feature, and far less for trees and linear models.
    The standard errors cover both the shuffles and the sampling of rows.

    It misleads on the training rows, where a feature that the model overfits looks useful. With
    correlated columns a plain shuffle makes rows that never occur: group the columns, or use
    ``removal="conditional"``. See Fisher, Rudin and Dominici (2019), "All models are wrong, but
    many are useful", JMLR 20(177).

    Parameters
    ----------
    p, X, y
        The predictor, and held-out rows with their targets.
    loss
        ``"mse"``, ``"mae"``, ``"log_loss"``, ``"error"``, ``"deviance"``, ``"pinball"``, ``"auc"``
        or ``"concordance"`` (the last two as 1 less the index), or a function of `y` and the
        prediction that returns one number or one per row; lower is better. All judge the model's
        prediction or probability, whatever the predictor's units. The default follows the model's
        objective: log loss, deviance, pinball loss, concordance for survival, else squared error.
    compare
        ``"difference"`` or ``"ratio"`` of the shuffled loss to the model's own.
    groups
        Maps a name to columns that are shuffled together, or is ``"auto"``.
    removal
        ``"interventional"`` shuffles among all rows. ``"conditional"`` shuffles among rows that
        are alike in the other columns, and so measures what the feature adds to them.
    n_repeats
        How many shuffles are averaged.
    sample_weight
        Each row's weight, in the loss and as a source of shuffled values. A whole number acts as
        that many copies, but the errors count the rows that were really seen.
    cv_groups
        A label for each row, such as its customer. Rows with one label count as one draw in the
        errors. By default, an identifier that repeats in `X`, or copies of rows, give the labels.

    Examples
    --------
    >>> import numpy as np, whyfit as wf
    >>> train, test = np.random.default_rng(0).normal(size=(2, 5000, 2))
    >>> p = wf.Predictor(lambda x: 2 * x[:, 0], train)
    >>> wf.permutation_importance(p, test, 2 * test[:, 0]).values.round()
    array([8., 0.])
    """
    one_of("compare", compare, COMPARISONS)
    conditional = one_of("removal", removal, ("interventional", "conditional")) == "conditional"
    repeats, chosen_seed = whole_number("n_repeats", n_repeats), seed(random_state)
    effect = "count as one in the errors"
    p = p if conditional else on_used_columns(p, groups)
    given = read_observed(p, X, y, sample_weight, cv_groups, chosen_seed, effect)
    data = given.without_weightless()
    model, table, clusters = data.model, data.table, data.clusters
    fewest = _FEWEST_CONDITIONAL_ROWS if conditional else 2
    if (draws := data.people) < fewest:
        among = " among similar rows" if conditional else ""
        what = "rows" if clusters is None else "groups of rows"
        raise ValueError(f"Shuffling{among} needs at least {fewest} {what}; X has {draws}.")
    if repeats * len(table) > _MOST_DONORS:
        raise ValueError(
            f"n_repeats={repeats:,} times {len(table):,} rows is past the limit of "
            f"{_MOST_DONORS:,}; lower n_repeats, or pass a sample of the rows."
        )
    judged = read_loss(model, loss, data.y, data.weights)
    players = players_of(model, groups)
    data.warn_if_reference_rows()
    found = permuted_losses(
        judged,
        table.values,
        players,
        repeats,
        chosen_seed,
        compare=compare,
        alike=conditional,
        clusters=clusters,
    )
    shift = found.values - found.increase.neutral
    if callable(loss) and shift.max() < -shift.min() > _CLEARLY * found.std_error[shift.argmin()]:
        model.notes.warn(
            "The loss falls when features are shuffled. It must be lower for a better model: if "
            "it is a score, such as R squared or accuracy, negate it."
        )
    own = show_number(found.increase.before.value)
    rows = f"{len(table):,} {'weighted ' * (data.weights is not None)}rows"
    model.notes.add(f"Before shuffling, {judged.words} is {own} on these {rows}.")
    return Importance(
        players.names,
        found.values,
        found.std_error,
        provenance_of(model, found.algorithm, exact=False, removal=removal, seed=chosen_seed),
        found.increase.measure(
            "when shuffled among similar rows" if conditional else "when shuffled"
        ),
        _neutral=found.increase.neutral,
    )


class PermutedLosses(NamedTuple):
    values: Floats
    std_error: Floats
    increase: LossIncrease
    algorithm: str


def permuted_losses(
    loss: Loss,
    rows: Floats,
    players: Players,
    repeats: int,
    seed: int,
    *,
    compare: str = "difference",
    alike: bool = False,
    clusters: Ints | None = None,
    with_errors: bool = True,
) -> PermutedLosses:
    """Each player's increase in loss. With `alike`, rows swap values only with similar ones."""
    swapper = swapper_for(loss.outputs, rows)
    own = swapper.unchanged(rows)
    increase = LossIncrease(loss, own, compare, seed, clusters=clusters, with_errors=with_errors)
    schema, weights = loss.outputs.model.schema, loss.weights
    subgroups = Subgroups(schema, rows, seed, clusters, weights) if alike else None
    among_all = shuffles(np.zeros(len(rows), np.intp), repeats, seed, clusters, weights)

    def swap_of(columns: tuple[int, ...]) -> Swap:
        if subgroups is None:
            return Swap(columns, among_all)
        return Swap(columns, shuffles(subgroups.strata(columns), repeats, seed, clusters, weights))

    columns, found = players.columns, []
    at_once = min(swapper.players_at_once, rows_per_batch(2 * repeats * (own.size + len(own))))
    for batch in track(spans(len(players), at_once), "Shuffling"):
        swaps = on_threads(swap_of, columns[batch]) if alike else [*map(swap_of, columns[batch])]
        outputs = swapper.swapped(rows, own, rows, swaps)
        found += [increase.of(each, swap.donors) for each, swap in zip(outputs, swaps, strict=True)]
    values, std_error = np.array(found).T.copy()
    for at in np.flatnonzero((std_error == 0) & with_errors):
        std_error[at] = _error_of_unseen(increase, swapper, rows, own, columns[at])
    return PermutedLosses(values, std_error, increase, "permutation" + swapper.words)


def _error_of_unseen(
    increase: LossIncrease, swapper: Swapper, rows: Floats, own: Floats, columns: tuple[int, ...]
) -> float:
    """The error for a player that is constant in these rows, though not in the predictor's data.

    Other values may still be in 3 of every n rows (the rule of three), as donor and as taker.
    """
    at, data = list(columns), swapper.outputs.model.data
    usual = rows[:1].take(at, axis=1).view(np.int64)
    if (rows.take(at, axis=1).view(np.int64) != usual).any():
        return 0.0
    others = np.flatnonzero((data.take(at, axis=1).view(np.int64) != usual).any(axis=1))
    if not len(others):
        return 0.0
    changed = rows.copy()
    changed[:, at] = data[np.resize(others, len(rows))[:, None], at]
    outputs = swapper.swapped(rows, own, changed, [Swap(columns, np.arange(len(rows))[None])])[0]
    return (
        abs(increase.value_of(outputs[0]) - increase.neutral)
        * min(1, 2 * 3 / increase.effective_draws)
        / Z_95
    )
