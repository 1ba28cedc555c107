"""Sobol indices: the shares of the prediction's variance that each feature accounts for."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats

from whyfit._arrays import Floats, Ints
from whyfit._checks import seed, whole_number
from whyfit._confidence import Z_95
from whyfit._estimates import effective_size, median, standard_error, unit_of
from whyfit._importance.swapping import Swap, Swapper, swapper_for
from whyfit._losses.losses import Outputs
from whyfit._masking.association import association_matrix
from whyfit._masking.background import Background, read_background
from whyfit._masking.players import Players, players_of
from whyfit._parallel import spans, track
from whyfit._predictor.bound import BoundModel, provenance_of
from whyfit._predictor.predictor import Predictor, bind
from whyfit._results.importance import Importance
from whyfit._settings import rows_per_batch

_REPLICATES = 16
_BITS = 30
_MOST_PLAYERS = 10_000  # two dimensions each, of the 21,201 that the sequence has
_MOST_SAMPLES = 2**24
_DEPENDENT = 0.3
_ROWS_COMPARED = 5000


def sobol(
    p: Predictor,
    *,
    background: Any = None,
    groups: Any = None,
    n_samples: int = 16384,
    random_state: int = 0,
) -> Importance:
    """Each feature's share of the prediction's variance, with and without its interactions.

    The values are total indices: the share that involves the feature at all. The frame adds
    ``first_order``, the share that the feature explains alone, and 95% intervals for both. No
    target is needed. It costs ``(d + 2) * n_samples`` predictions, and far less for tree models.

    Features are drawn independently, each from its own values in the background. If they depend
    on each other, that judges the model on rows that never occur; a warning says so, and `groups`
    keeps such columns together. See Saltelli et al. (2010), "Variance based sensitivity analysis
    of model output", Computer Physics Communications 181(2).

    Parameters
    ----------
    background
        The rows that values are drawn from. The default is all of the predictor's data, each row
        as often as its weight says.
    groups
        Maps a name to columns that are drawn together, or is ``"auto"``.
    n_samples
        How many pairs of rows are drawn; it is rounded up to a power of two.

    Examples
    --------
    >>> import numpy as np, whyfit as wf
    >>> signs = np.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> p = wf.Predictor(lambda x: x[:, 0] + x[:, 0] * x[:, 1], signs)
    >>> shares = wf.sobol(p)
    >>> shares.values.round(2), abs(shares.details["first_order"]).round(2)
    (array([1. , 0.5]), array([0.5, 0. ]))
    """
    samples, chosen_seed = whole_number("n_samples", n_samples, 4 * _REPLICATES), seed(random_state)
    model, rows = read_background(bind(p), background, chosen_seed)
    players = players_of(model, groups)
    if samples > _MOST_SAMPLES or len(players) > _MOST_PLAYERS:
        raise ValueError(
            f"sobol takes up to {_MOST_SAMPLES:,} samples and {_MOST_PLAYERS:,} features; got "
            f"n_samples={samples:,} and {len(players):,}. Lower n_samples, or pass groups."
        )
    checked = rows.sample(samples, 0)
    swapper = swapper_for(Outputs(model), checked.rows)
    usual = swapper.unchanged(checked.rows)[:, 0]
    # Any fixed centre leaves the estimates unbiased, and one near the mean keeps them precise.
    scale = median(usual, checked.weights), float(unit_of(usual))
    _warn_if_dependent(model, rows.sample(_ROWS_COMPARED, 0), players)
    draws = _draws(rows, players, (samples - 1).bit_length(), chosen_seed)
    moments = np.array(
        [
            _moments(swapper, players, *next(draws), *scale)
            for _ in track(range(_REPLICATES), "Sobol")
        ]
    )
    (first, total), (first_error, total_error) = _indices(model, moments)
    if rows.is_sampled:
        model.notes.add("The intervals take the sampled background rows as given.")
    provenance = provenance_of(
        model,
        "Sobol sequence" + swapper.words,
        exact=False,
        background_size=len(rows),
        borderline=rows.borderline,
        seed=chosen_seed,
    )
    details: dict[str, Floats] = {}
    for name, value, error in (("first_order", first, first_error), ("total", total, total_error)):
        low, high = value - Z_95 * error, value + Z_95 * error
        details |= {name: value, f"{name}_low": low, f"{name}_high": high}
    measure = f"share of the variance of the {provenance.quantity}"
    return Importance(
        players.names, total, total_error, provenance, measure, details, _printed=tuple(details)
    )


def _draws(
    background: Background, players: Players, power: int, seed: int
) -> Iterator[tuple[Floats, Floats]]:
    """Pairs of tables, each from the same Sobol points under an independent random shift."""
    rows, weights = background.rows, background.weights
    rng, count = np.random.default_rng(seed), 2**power // _REPLICATES
    engine = stats.qmc.Sobol(2 * len(players), bits=_BITS, seed=rng)
    points = (engine.random(count) * 2**_BITS).astype(np.int64)
    # Evenly spread points help only if nearby positions hold similar values.
    orders: list[Ints] = [np.lexsort(rows[:, columns[::-1]].T) for columns in players.columns]
    ends = [] if weights is None else [weights[order].cumsum() / weights.sum() for order in orders]
    while True:
        # Some dimensions of a short sequence go together, so each pair deals them out afresh.
        shifted = rng.permutation(points, axis=1) ^ rng.integers(2**_BITS, size=points.shape[1])
        picks = shifted * len(rows) >> _BITS
        for player, own in enumerate(ends):  # each row takes a stretch as long as its weight
            both = slice(2 * player, 2 * player + 2)
            picks[:, both] = np.searchsorted(own[:-1], (shifted[:, both] + 0.5) / 2**_BITS)
        pair = np.empty((2, count, rows.shape[1]))
        for column, player in enumerate(players.of_column):
            pair[:, :, column] = rows[
                orders[player][picks[:, 2 * player : 2 * player + 2].T], column
            ]
        yield pair[0], pair[1]


def _moments(
    swapper: Swapper, players: Players, one: Floats, other: Floats, centre: float, unit: float
) -> Floats:
    """``[5, players]``: mean, mean square, Saltelli's and Jansen's sums, and pairs that differ."""
    count, columns = len(one), players.columns
    both = swapper.unchanged(np.vstack([one, other]))
    centred = (both[:, 0] - centre) / unit
    moments = np.empty((5, len(players)))
    moments[0], moments[1] = centred.mean(), np.square(centred).mean()
    for batch in spans(len(players), rows_per_batch(4 * count)):
        swaps = [Swap(own, np.arange(count)[None]) for own in columns[batch]]
        change = swapper.swapped(one, both[:count], other, swaps)[:, 0, :, 0] - both[:count, 0]
        change /= unit
        moments[2, batch] = (change * centred[count:]).mean(axis=1)
        moments[3, batch] = np.square(change).mean(axis=1) / 2
        moments[4, batch] = np.count_nonzero(change, axis=1)
    return moments


def _indices(model: BoundModel, moments: Floats) -> tuple[Floats, Floats]:
    """First-order and total indices ``[2, players]``, and their errors over the replicates."""
    mean = moments[:, 0].mean(axis=0)
    variances = moments[:, 1] - 2 * mean * moments[:, 0] + mean**2
    variance, numerators = variances.mean(axis=0), moments[:, 2:4]
    if not variance[0] > 0:
        model.notes.add("The prediction is the same for every row, so every share is set to 0.")
        return np.zeros((2, len(mean))), np.zeros((2, len(mean)))
    indices = numerators.mean(axis=0) / variance
    residuals = (numerators - indices * variances[:, None]) / variance
    # Evenly spread points can meet a rare value equally often in every replicate, and still too
    # seldom. So the error is at least what one more such pair would bring, to any of the shares.
    one_pair = indices[1] / np.maximum(moments[:, 4].sum(axis=0), 1)
    least = np.maximum(one_pair, one_pair.max() * np.abs(indices))
    return indices, np.maximum(standard_error(residuals), least)


def _warn_if_dependent(model: BoundModel, rows: Background, players: Players) -> None:
    strength = association_matrix(model.schema, rows.rows, rows.weights)
    strength = np.where(players.of_column[:, None] == players.of_column, 0, strength)
    one, other = np.unravel_index(strength.argmax(), strength.shape)
    by_chance = (2 + np.sqrt(4 * np.log(len(strength)))) / np.sqrt(effective_size(rows.shares))
    if strength[one, other] > max(_DEPENDENT, min(by_chance, 0.9)):
        names = model.schema.names
        model.notes.warn(
            f"Sobol indices treat columns as independent, but {names[one]!r} and {names[other]!r} "
            f"are not (association {strength[one, other]:.2f}), so the model was judged on rows "
            "that never occur. Keep such columns together with groups=."
        )
