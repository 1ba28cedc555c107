"""The cells that a model cannot take, or has not met."""

from typing import Any

import numpy as np

from whyfit._predictor.model_files.booster_columns import ClosedColumn, HashedColumn
from whyfit._table import Column
from whyfit._table.errors import CellError


def unseen(cells: Any, known: Column) -> Any:
    listed = known.kind == "category" and known.levels and not known.withheld
    return cells[cells.notna() & ~cells.isin(known.levels)] if listed else cells[:0]


def takes_gaps(known: Column) -> bool:
    return not isinstance(known, HashedColumn)


def refuse_untaken(cells: Any, known: Column) -> None:
    """`cells` is a Series, whose index names the rows."""
    if cells.dtype.kind == "f" and len(bad := cells[np.isinf(cells)]):
        fault = "is infinite; correct or empty the cell."
    elif isinstance(known, HashedColumn) and len(bad := cells[cells.isna()]):
        fault = "is missing, and CatBoost takes no gaps there. Fill it as the training rows were"
        fault += "." if known.filler is None else f": they have the label {known.filler!r}."
    elif isinstance(known, ClosedColumn) and len(bad := unseen(cells, known)):
        level = str(bad.iloc[0])
        fault = (
            f"is {level!r}, and the model takes only the levels that it was fitted on."
            f"{known.level_hint(level)} Correct the cell, or remove the row."
        )
    else:
        return
    raise CellError(int(bad.index[0]), known.name, fault)
