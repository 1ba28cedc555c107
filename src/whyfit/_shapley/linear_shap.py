"""LinearSHAP: a linear model's Shapley value is the column's term, less its background mean."""

from dataclasses import dataclass, replace

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._masking.rare_rows import allow_for_unseen_rows
from whyfit._parallel import spans
from whyfit._predictor.structure import Inputs, Structure
from whyfit._settings import rows_per_batch
from whyfit._shapley.kept import fingerprint, remembered
from whyfit._shapley.request import Request, ShapleyValues
from whyfit._trees.links import Link


@dataclass(frozen=True)
class _Terms:
    """The inputs that have a weight, in runs that each belong to one player."""

    players: int
    used: Ints
    weights: Floats  # [k, 1, used]
    starts: Ints  # of the runs
    holders: Ints  # each run's player

    @classmethod
    def of(cls, linear: Structure, request: Request) -> "_Terms":
        used = np.flatnonzero(linear.weights.any(axis=1))
        holders = request.players.of_column[linear.inputs.owner[used]]
        used = used[order := holders.argsort(kind="stable")]
        holders, starts = np.unique(holders[order], return_index=True)
        return cls(len(request.players), used, linear.weights[used].T[:, None], starts, holders)

    def by_player(self, inputs: Inputs, rows: Floats) -> Floats:
        """``[k, n, players]``: what each player adds to each score."""
        terms = np.zeros((len(self.weights), len(rows), self.players))
        for batch in spans(len(rows), rows_per_batch(4 * len(inputs.owner) * len(terms))):
            products = inputs.of(rows[batch]).take(self.used, axis=1) * self.weights
            terms[:, batch, self.holders] = np.add.reduceat(products, self.starts, axis=2)
        return terms


@dataclass(frozen=True)
class LinearShap:
    """All that does not depend on the rows to explain. Each array has a row for each score."""

    terms: _Terms
    means: Floats  # [k, 1, players]
    errors: Floats  # [k, players]
    baseline: Floats


def prepare(request: Request, linear: Structure, *, single_rows: bool = False) -> LinearShap:
    """Kept for later calls, and as quick for `single_rows` as for many. Raises `Unreadable`."""
    model, background = request.model, request.background

    def make() -> LinearShap:
        answers = model.verify(linear, background.rows).reshape(len(background), -1)
        terms = _Terms.of(linear, request)
        reference = terms.by_player(linear.inputs, background.rows)
        means = np.array([background.mean(own) for own in reference])
        errors = np.array([background.std_error(own) for own in reference])
        return LinearShap(terms, means[:, None], errors, background.mean(answers))

    label = model.position if linear.n_scores == 1 else None
    return remembered(request, ("linear", model.units, label, fingerprint(model, background)), make)


def values(request: Request, linear: Structure, paired: bool = False) -> ShapleyValues:
    """Shapley values ``[n, d]``, or interactions ``[n, d, d]`` if `paired`. Raises `Unreadable`."""
    (found,) = values_by_label(request, linear)
    if not paired:
        return found
    diagonal = np.eye(len(request.players), dtype=bool)  # terms that add up do not interact
    error = None if found.std_error is None else np.where(diagonal, found.std_error[..., None], 0.0)
    return found._replace(values=np.where(diagonal, found.values[..., None], 0.0), std_error=error)


def values_by_label(request: Request, linear: Structure) -> list[ShapleyValues]:
    """Like `values`, for each score."""
    rows = request.table.values
    answers = request.model.verify(linear, rows).reshape(len(rows), -1)
    found = unchecked(request, linear, prepare(request, linear))
    return [own._replace(prediction=theirs) for own, theirs in zip(found, answers.T, strict=True)]


def unchecked(request: Request, linear: Structure, ready: LinearShap) -> list[ShapleyValues]:
    """Each score's values without calling the model, for rows on which it is known to agree."""
    shares = ready.terms.by_player(linear.inputs, request.table.values)
    shares -= ready.means
    found = []
    for score, own in enumerate(shares):
        baseline = np.full(len(own), ready.baseline[score])
        prediction, error = baseline + own.sum(axis=1), None
        if request.background.is_sampled:
            error = np.tile(ready.errors[score], (len(own), 1))
            _allow_for_sampling(
                request, linear, score, error, np.abs(prediction) + np.abs(baseline)
            )
        found.append(ShapleyValues(own, error, baseline, prediction, len(request.background)))
    return found


def _allow_for_sampling(
    request: Request, linear: Structure, score: int, error: Floats, sizes: Floats
) -> None:
    model, background = request.model, request.background
    if linear.n_scores > 1:
        model = model.in_units(model.units, model.adapter.labels[score])
        linear = replace(linear, link=Link(position=score))
    background.allow_for_rare_values(error, model, request.players)
    allow_for_unseen_rows(error, sizes, model, background, request.players, linear)
