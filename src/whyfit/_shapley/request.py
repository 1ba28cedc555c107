"""One checked call of `shapley` or `interactions`, as every route receives it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from whyfit._arrays import Floats
from whyfit._checks import refuse_options, seed
from whyfit._model.bound import BoundModel
from whyfit._model.predictor import Predictor, bind
from whyfit._removal.background import Background, read_background
from whyfit._removal.players import Players, players_of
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


class Shares(NamedTuple):
    """What a route returns. `values` is ``[n, d]``, or ``[n, d, d]`` for interactions."""

    values: Floats
    std_error: Floats | None  # None if exact
    baseline: Floats  # [n]
    prediction: Floats  # [n], the model's own
    background_size: int | None


def read_request(
    p: Predictor, X: Any, removal: str, background: Any, groups: Any, random_state: int
) -> Request:
    if removal == "tree_path":
        refuse_options(
            "to removal='tree_path', which uses the trees' own counts", background=background
        )
    chosen_seed = seed(random_state)
    model, table = bind(p).read(X)
    model, rows = read_background(model, background, chosen_seed)
    players = players_of(model.schema, groups, model.data, model.notes)
    return Request(model, table, players, removal, rows, chosen_seed)
