"""Work on a background that is kept on the predictor, so that the next call is quick."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from whyfit._masking.background import Background
from whyfit._predictor.bound import BoundModel, per_predictor
from whyfit._shapley.request import Request

T = TypeVar("T")

_MOST_KEPT = 8
_MOST_BYTES = 2**29
_KEEPING = threading.Lock()


@per_predictor
def _kept(model: BoundModel) -> dict[Hashable, Any]:
    """What was used last, oldest first."""
    return {}


def remembered(request: Request, what: Hashable, make: Callable[[], T]) -> T:
    """``make()``, kept with a few others. A large result tells its size as ``kept_bytes``.

    `what` must name all that it depends on, but for the predictor's fit and the players.
    """
    kept, key = _kept(request.model), (request.players.of_column.tobytes(), what)
    found: T = kept.get(key) or make()
    with _KEEPING:
        is_new = kept.pop(key, None) is None
        kept[key] = found
        # The last two stay whatever their size, since one call may need both.
        while is_new and len(kept) > 2 and (len(kept) > _MOST_KEPT or _bytes(kept) > _MOST_BYTES):
            del kept[next(iter(kept))]
    return found


def _bytes(kept: dict[Hashable, Any]) -> int:
    return sum(getattr(own, "kept_bytes", 0) for own in kept.values())


def fingerprint(model: BoundModel, background: Background) -> Hashable:
    """Equal for two backgrounds only if they give the same values and errors."""
    if background.rows is model.data and background.weights is model.weights:
        return "data"
    cells = hashlib.sha256(background.rows.tobytes() + background.shares.tobytes()).digest()
    return cells, background.population, background.borderline
