"""LinearSHAP: a linear model's Shapley value is the column's term, less its background mean."""

import numpy as np

from whyfit._arrays import Floats
from whyfit._masking.rare_rows import allow_for_unseen_rows
from whyfit._parallel import spans
from whyfit._predictor.structure import Structure
from whyfit._settings import rows_per_batch
from whyfit._shapley.request import Request, ShapleyValues


def values(request: Request, linear: Structure, paired: bool = False) -> ShapleyValues:
    """Shapley values ``[n, d]``, or interactions ``[n, d, d]`` if `paired`. Raises `Unreadable`."""
    model, background, rows = request.model, request.background, request.table.values
    prediction = model.verify(linear, rows)
    baseline = background.mean(model.verify(linear, background.rows))
    at_once = rows_per_batch(4 * max(len(linear.weights), rows.shape[1]))

    def by_player(matrix: Floats) -> Floats:
        terms = np.zeros((len(request.players), len(matrix)))
        for batch in spans(len(matrix), at_once):
            np.add.at(terms[:, batch], request.players.of_column, linear.terms(matrix[batch]).T)
        return terms.T

    reference = by_player(background.rows)
    shares = by_player(rows) - background.mean(reference)
    error = np.tile(background.std_error(reference), (len(rows), 1))
    background.allow_for_rare_values(error, model, request.players)
    sizes = np.abs(prediction) + abs(baseline)
    allow_for_unseen_rows(error, sizes, model, background, request.players, linear)
    if paired:  # terms that add up do not interact, so only the diagonal is filled
        diagonal = np.eye(len(request.players), dtype=bool)
        shares, error = (np.where(diagonal, own[:, :, None], 0.0) for own in (shares, error))
    return ShapleyValues(
        shares,
        error if background.is_sampled else None,
        np.full(len(rows), baseline),
        prediction,
        len(background),
    )
