"""What `shapley` and `interactions` share: trying the insides, and recording the outcome."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._attribution.request import Request, Shares
from whyfit._checks import one_of
from whyfit._model.structure import Unreadable
from whyfit._removal.record import provenance_of
from whyfit._results.provenance import Provenance
from whyfit._table import Table

Route = Callable[[Request], Shares]


def check_method(removal: Any, method: Any, methods: Mapping[str, tuple[str, ...]]) -> None:
    """`methods` lists those that go with each removal."""
    one_of("removal", removal, methods)
    one_of("method", method, methods["interventional"])
    one_of(f"With removal={removal!r}, method", method, methods[removal])


def demand(removal: str, method: str) -> str:
    """The option that fixes the route, as the user wrote it."""
    return f"removal={removal!r}" if removal == "tree_path" else f"method={method!r}"


def from_structure(
    request: Request, method: str, linear: Route, tree: Route
) -> tuple[str, Shares] | None:
    """The linear or tree route and its outcome, if one is asked for or open."""
    if request.removal == "conditional":
        return None
    wanted = "tree" if request.removal == "tree_path" else method
    for name, route in (("linear", linear), ("tree", tree)):
        if wanted not in (name, "auto"):
            continue
        try:
            return name, route(request)
        except Unreadable as reason:
            if wanted == name:
                option = demand(request.removal, method)
                raise ValueError(
                    f"{option} cannot explain this model, because {reason}. "
                    f"Leave {option.partition('=')[0]} out to use a route that can."
                ) from None
            request.model.note_black_box(reason)
    return None


def result_fields(
    request: Request, algorithm: str, shares: Shares
) -> tuple[tuple[str, ...], Floats, Floats, Floats, Floats, Provenance, Table]:
    """The fields that `Attribution` and `Interactions` have in common, in their order."""
    provenance = provenance_of(
        request.model,
        algorithm,
        exact=shares.std_error is None,
        removal=request.removal,
        background_size=shares.background_size,
        seed=request.seed,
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
