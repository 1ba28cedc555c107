"""Integrated gradients: a network's slopes, summed along lines from the background to a row."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Floats
from whyfit._checks import Notes, counted, real_number, seed
from whyfit._masking.background import Background, read_background
from whyfit._masking.players import players_of
from whyfit._masking.typical import comparisons
from whyfit._parallel import spans, track
from whyfit._predictor.bound import BoundModel, provenance_of
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.readers.gradients import Network, read_network
from whyfit._predictor.structure import Unreadable
from whyfit._results.attribution import Attribution
from whyfit._settings import rows_per_batch
from whyfit._table import show_number

_DEFAULT_BACKGROUND = 100
_STEPS = tuple(2**power for power in range(3, 12))
# Larger batches fall out of the processor's cache, and run slower.
_MOST_NUMBERS_PER_BATCH = 2**19
_SHARE_TO_WARN = 0.01


class _Integral(NamedTuple):
    values: Floats
    std_error: Floats
    gap: float  # the sum of the values, less what it should be
    scale: float  # the mean size of the change in prediction along a line
    steps: int


def integrated_gradients(
    p: Predictor, X: Any, *, background: Any = None, tol: float = 1e-3, random_state: int = 0
) -> Attribution:
    """Share each row's prediction among its features, by a neural network's gradients.

    A feature's value is its gradient times its change, integrated along the straight line from a
    background row to the explained row, and averaged over the background. In theory the values add
    up to the prediction less the baseline. How far they miss, the completeness error, is stated in
    ``provenance.notes``, and the values are never rescaled to hide it.

    The cost is rows x background rows x steps evaluations of the gradient. The lines pass through
    rows that may never occur, such as half of one category, and a jump in the model has no
    gradient at all, which shows as a completeness error and a `ReliabilityWarning`.

    Parameters
    ----------
    p
        A predictor of a PyTorch module, or of a scikit-learn MLP, alone or after Pipeline steps
        that keep columns apart. The lines are straight in the network's own inputs.
    X
        The rows to explain.
    background
        A table, used whole: one row gives the classic single baseline. A number asks for a sample
        of the predictor's data, and ``"borderline"`` is as in `shapley`. By default it is 100 rows
        of the data, drawn by weight, and `std_error` counts that.
    tol
        The steps double, up to 2,048, until neither the completeness error nor the last change in
        any value is more than this share of the mean change in prediction along the row's lines.

    References
    ----------
    Sundararajan, Taly and Yan (2017), "Axiomatic attribution for deep networks".

    Examples
    --------
    >>> import numpy as np, whyfit as wf
    >>> from sklearn.neural_network import MLPRegressor
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> net = MLPRegressor(hidden_layer_sizes=4, activation="identity", solver="lbfgs")
    >>> p = wf.Predictor(net.fit(X, 3 * X[:, 0] - X[:, 1]), X)
    >>> wf.integrated_gradients(p, [[1.0, 2.0]], background=[[0.0, 0.0]]).values.round(1)
    array([[ 3., -2.]])
    """
    tol, chosen_seed = real_number("tol", tol, high=1.0, above=True), seed(random_state)
    model, table = bind(p).read(X)
    model, reference = read_background(model, background, chosen_seed)
    reference = reference.affordable(_DEFAULT_BACKGROUND, chosen_seed, model.notes)
    try:
        network = read_network(model)
        prediction, starts = (_checked(model, network, x) for x in (table.values, reference.rows))
    except Unreadable as reason:
        raise ValueError(
            f"integrated_gradients cannot explain this model, because {reason}. "
            "whyfit.shapley works for any model."
        ) from None
    origins, integrals = network.inputs.of(reference.rows), []
    for batch in network.inputs.batches(len(table)):
        ends = list(zip(network.inputs.of(table.values[batch]), prediction[batch], strict=True))
        for end, answer in track(ends, "Integrated gradients"):
            lines = partial(_integrate, model, network, origins, end)
            integrals.append(_refined(lines, reference, answer - starts, tol))
    values, errors, gaps, scales, steps = map(np.array, zip(*integrals, strict=True))
    columns = players_of(model, None)
    reference.allow_for_rare_values(errors, model, columns)
    rounding = 16 * network.epsilon * max(np.abs(prediction).max(), np.abs(starts).max())
    _report(model.notes, np.abs(gaps), max(tol, _SHARE_TO_WARN) * scales + rounding, steps.max())
    provenance = provenance_of(
        model,
        "integrated gradients",
        exact=False,
        background_size=len(reference),
        seed=chosen_seed,
        borderline=reference.borderline,
    )
    return Attribution(
        model.schema.names,
        values,
        errors,
        np.full(len(table), reference.mean(starts)),
        prediction,
        provenance,
        table,
        columns.columns,
        **comparisons(model, reference),
    )


def _batch_size(network: Network) -> int:
    numbers = 4 * (network.width + len(network.inputs.owner))
    return min(rows_per_batch(numbers), max(256, _MOST_NUMBERS_PER_BATCH // numbers))


def _checked(model: BoundModel, network: Network, rows: Floats) -> Floats:
    """The model's answers for the rows, once the network has reproduced them."""
    batches = spans(len(rows), _batch_size(network))
    return np.concatenate([network.verify(model, rows[batch]) for batch in batches])


@cache
def _gauss_rule(steps: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre rules of 8 points, side by side on [0, 1]."""
    nodes, weights = special.roots_legendre(_STEPS[0])
    panels = steps // _STEPS[0]
    places = (np.arange(panels)[:, None] + (nodes + 1) / 2) / panels
    return places.ravel(), np.tile(weights / (2 * panels), panels)


def _integrate(
    model: BoundModel, network: Network, origins: Floats, end: Floats, steps: int
) -> Floats:
    """The values ``[lines, columns]`` of the lines to `end`, in the network's inputs."""
    (places, weights), size = _gauss_rule(steps), _batch_size(network)
    shares = np.zeros((len(model.schema), len(origins)))
    for lines in spans(len(origins), max(1, size // steps)):
        changes = end - origins[lines, None]
        for part in spans(steps, size):
            points = origins[lines, None] + places[part, None] * changes
            slopes = network.evaluate(points.reshape(-1, len(end)))[1]
            by_input = weights[part] @ slopes.reshape(points.shape) * changes[:, 0]
            np.add.at(shares[:, lines], network.inputs.owner, by_input.T)
    model.sent.rows += steps * len(origins)
    if not np.isfinite(shares).all():
        raise ValueError(
            "The network's gradient is not finite between a background row and an explained "
            "row. Fill in missing values first, and if probabilities reach 0 or 1, explain "
            "them in units='probability'."
        )
    return shares.T


def _refined(
    lines: Callable[[int], Floats], background: Background, changes: Floats, tol: float
) -> _Integral:
    """Double the steps until the values settle and add up to the mean of the lines' `changes`."""
    scale, values = float(background.mean(np.abs(changes))), background.mean(lines(_STEPS[0]))
    for steps in _STEPS[1:]:
        shares, previous = lines(steps), values
        values = background.mean(shares)
        gap, moved = values.sum() - background.mean(changes), np.abs(values - previous)
        # Values can be large where they cancel along a line that ends as high as it began.
        if max(abs(gap), moved.max()) <= tol * (scale or np.abs(values).max()):
            break
    error = np.hypot(background.std_error(shares), moved)
    return _Integral(values, error, float(gap), scale or np.abs(values).max(), steps)


def _report(notes: Notes, gaps: Floats, allowed: Floats, steps: int) -> None:
    worst = show_number(float(gaps.max()), 2)
    notes.add(
        f"The completeness error is at most {worst}: the values add up to the "
        f"prediction less the baseline within that, with up to {steps:,} steps a line."
    )
    bad = np.flatnonzero(gaps > allowed)
    if bad.size:
        notes.warn(
            f"The completeness error is large for {counted(bad.size, 'row')}, first at position "
            f"{bad[0]}: the gradients miss {show_number(gaps[bad[0]], 2)} of the change in "
            "prediction. The model may jump, or round or index by a column; use whyfit.shapley."
        )
