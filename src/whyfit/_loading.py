"""Open what whyfit saved."""

import importlib
from typing import Any

import whyfit
from whyfit._files import PathLike
from whyfit._records import saving
from whyfit._records.record import require


def load(path: PathLike) -> Any:
    """Read a saved result or model. It needs no model, and runs no code from the file.

    Parameters
    ----------
    path
        A JSON file that the ``save`` method of a result or of a fitted table model wrote.

    Raises
    ------
    ValueError
        If the file is cut short or damaged, is not whyfit's, or comes from a newer release.
    """
    return saving.read(path, _opened)


def _opened(content: Any) -> Any:
    """Only the type that the file names is imported, which states its own record and its parts'."""
    name = str(content.get("type")) if isinstance(content, dict) else ""
    if name == "LinearFit":
        from whyfit._linear.table.model import revived

        return revived(saving.from_json(content))
    if name == "AdditiveFit":
        from whyfit._additive import model

        return model.revived(saving.from_json(content))
    if name == "ScorecardFit":
        from whyfit._additive import scorecard

        return scorecard.revived(saving.from_json(content))
    if name == "SparseAttribution":
        importlib.import_module("whyfit._results.sparse_attribution")
        return saving.from_json(content)
    require(hasattr(getattr(whyfit, name, None), "save"), "it holds neither a result nor a model")
    return saving.from_json(content)
