"""Shapley values of a linear model: each column's term, less its mean over the background."""

import numpy as np

from whyfit._arrays import Floats
from whyfit._attribution.request import Request, Shares
from whyfit._model.structure import Unreadable
from whyfit._parallel import spans
from whyfit._settings import rows_per_batch


def values(request: Request) -> Shares:
    model, background, rows = request.model, request.background, request.table.values
    linear = model.read_linear()
    if not linear.link.is_identity:
        raise Unreadable(f"its terms do not add up in {model.units} units", expected=True)
    prediction = model.verify(linear, rows)
    baseline = model.verify(linear, background.rows).mean()
    at_once = rows_per_batch(4 * max(len(linear.weights), rows.shape[1]))

    def by_player(matrix: Floats) -> Floats:
        terms = np.zeros((len(request.players), len(matrix)))
        for batch in spans(len(matrix), at_once):
            np.add.at(terms[:, batch], request.players.of_column, linear.terms(matrix[batch]).T)
        return terms.T

    reference = by_player(background.rows)
    shares = by_player(rows) - reference.mean(axis=0)
    error = np.tile(background.std_error(reference), (len(rows), 1))
    background.allow_for_rare_values(error, model, request.players)
    return Shares(
        shares,
        error if background.is_sampled else None,
        np.full(len(rows), baseline),
        prediction,
        len(background),
    )
