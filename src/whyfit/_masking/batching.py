"""How many mixed rows to hand a black box at once."""

from whyfit._predictor.bound import BoundModel
from whyfit._settings import current, rows_per_batch

# Enough to hide the fixed cost of calling a model, which is several times larger with a frame.
# Beyond that, the model's own copies leave the cache and need fresh pages of memory.
_ARRAY_CELLS, _FRAME_CELLS = 2**18, 2**20
_BATCHES_PER_THREAD = 2
_MIXTURE_CELLS, _FEWEST_MIXED_ROWS = 2**21, 2**15


def is_given_arrays(model: BoundModel) -> bool:
    return model.schema.container == "numpy" or model.adapter.takes_matrix


def rows_per_request(model: BoundModel, table_rows: int) -> int:
    """At least the whole table, and a batch for every thread if the model can share them."""
    cells = _ARRAY_CELLS if is_given_arrays(model) else _FRAME_CELLS
    wanted, threads = max(table_rows, cells // len(model.schema)), current().threads
    if model.adapter.shares_threads and threads > 1:
        return max(wanted, _BATCHES_PER_THREAD * threads * model.adapter.rows_per_call)
    return wanted


def rows_per_mixture(width: int) -> int:
    """For a game, which makes too many calls to pay a forest's fixed cost on small ones."""
    return min(rows_per_batch(8 * width), max(_MIXTURE_CELLS // width, _FEWEST_MIXED_ROWS))
