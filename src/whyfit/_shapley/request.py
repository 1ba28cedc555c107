"""One checked call of `shapley` or `interactions`: what every route takes, and what it returns."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import Notes, refuse_options, seed
from whyfit._masking.background import Background, read_background
from whyfit._masking.players import Players, players_of
from whyfit._masking.typical import comparisons
from whyfit._predictor.bound import BoundModel, Tally, provenance_of
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.routing import Route
from whyfit._records.provenance import Provenance
from whyfit._results.attribution import Attribution
from whyfit._table import Table

# How the one note ends that is good news, which a Dask worker therefore does not pass on.
TOL_REACHED = "was reached: no standard error is larger."


@dataclass(frozen=True)
class Request:
    model: BoundModel
    table: Table
    players: Players
    removal: str
    background: Background  # not used by "tree_path"
    seed: int
    checked: Route | None = None  # for a game, once the structure has been tried on these rows

    def about(self, X: Any) -> "Request":
        """The same request for the user's rows, with notes and a tally of its own."""
        model, table = _afresh(self.model, self.model.label).read(X)
        return Request(model, table, self.players, self.removal, self.background, self.seed)

    def for_label(self, label: Any) -> "Request":
        """None stands for the predictor's own."""
        own = self.model.label if label is None else label
        return replace(self, model=_afresh(self.model, own))


def _afresh(model: BoundModel, label: Any) -> BoundModel:
    notes, sent = Notes(model.notes), Tally(model.sent.rows)
    return replace(model, label=label, notes=notes, sent=sent, given=list(model.given))


class ShapleyValues(NamedTuple):
    """What a route returns. `values` is ``[n, d]``, or ``[n, d, d]`` for interactions."""

    values: Floats
    std_error: Floats | None  # None if exact
    baseline: Floats  # [n]
    prediction: Floats  # [n], the model's own
    background_size: int | None


def read_request(
    p: Predictor, X: Any, removal: str, background: Any, groups: Any, random_state: int
) -> Request:
    return standing_request(p, removal, background, groups, random_state).about(X)


def standing_request(
    p: Predictor, removal: str, background: Any, groups: Any, random_state: int
) -> Request:
    """All that does not depend on the rows to explain. Its own table has none."""
    if removal == "tree_path":
        refuse_options(
            "to removal='tree_path', which uses the trees' own counts", background=background
        )
    chosen_seed = seed(random_state)
    model, rows = read_background(bind(p), background, chosen_seed)
    table, players = Table(model.data[:0], model.schema), players_of(model, groups)
    return Request(model, table, players, removal, rows, chosen_seed)


def result_fields(
    request: Request, algorithm: str, shares: ShapleyValues
) -> tuple[tuple[str, ...], Floats, Floats, Floats, Floats, Provenance, Table]:
    """The fields that `Attribution` and `Interactions` have in common, in their order."""
    provenance = provenance_of(
        request.model,
        algorithm,
        exact=shares.std_error is None,
        removal=request.removal,
        background_size=shares.background_size,
        seed=request.seed,
        borderline=request.background.borderline,
    )
    return (
        request.players.names,
        shares.values,
        np.zeros(shares.values.shape) if shares.std_error is None else shares.std_error,
        shares.baseline,
        shares.prediction,
        provenance,
        request.table,
    )


def attribution_of(request: Request, algorithm: str, shares: ShapleyValues) -> Attribution:
    fields = result_fields(request, algorithm, shares)
    compared = None if request.removal == "tree_path" else request.background
    return Attribution(*fields, request.players.columns, **comparisons(request.model, compared))
