"""Shapley values of a Dask DataFrame, as a lazy Dask DataFrame."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyfit._checks import ReliabilityWarning, listing
from whyfit._predictor.predictor import Predictor, bind
from whyfit._records.provenance import Provenance
from whyfit._results.attribution import Attribution
from whyfit._settings import current, settings
from whyfit._shapley.request import TOL_REACHED
from whyfit._table import Table, make_frame
from whyfit._table.partitions import is_dask, is_frame, shared, undo_string_conversion, used_columns


@dataclass(frozen=True, eq=False)
class _Job:
    """All that a worker needs. The predictor keeps its plans from one partition to the next."""

    explain: Callable[..., Attribution]
    p: Predictor
    options: dict[str, Any]
    trial: Provenance
    columns: list[str]
    memory: int


def lazy_values(explain: Callable[..., Attribution], p: Predictor, X: Any, **options: Any) -> Any:
    """``explain(p, partition, **options)`` for each partition. Nothing of X is computed here."""
    model = bind(p)
    if not is_frame(X) or X.ndim != 2:
        raise TypeError(
            f"X must be a Dask DataFrame; got a Dask {type(X).__name__}. "
            "Convert it with dask.dataframe.from_dask_array or to_frame."
        )
    if is_dask(options["background"]):
        raise TypeError(
            "background must be in memory; got a Dask collection. Pass a sample of it, such as "
            "background.sample(frac=0.001).compute()."
        )
    X = used_columns(X, model.schema)
    # One reference row shows the route and the names, and brings out a bad option at once.
    trial = explain(p, Table(model.data[:1].copy(), model.schema), **options | {"tol": None})
    added = ["baseline", "prediction"]
    if options["tol"] is not None or not trial.provenance.exact:
        added += [f"std_error_{name}" for name in trial.features]
    if clashes := [name for name in trial.features if name in added]:
        raise ValueError(
            f"The result has its own column called {listing(clashes)}, and so has X. Give the "
            f"feature another name in the result: groups={{'{clashes[0]}_': [{clashes[0]!r}]}}."
        )
    job = _Job(explain, p, options, trial.provenance, [*trial.features, *added], current().memory)
    return X.map_partitions(_explain_partition, shared(job), meta=_no_rows(X._meta, job))


def _no_rows(part: Any, job: _Job) -> Any:
    return make_frame({name: np.empty(0) for name in job.columns}, part.index)


def _explain_partition(part: Any, job: _Job) -> Any:
    if not len(part):
        return _no_rows(part, job)
    rows = undo_string_conversion(part, bind(job.p).schema)
    # Dask already runs a task on every core.
    with settings(threads=1, progress=False, memory=job.memory):
        why = job.explain(job.p, rows, **job.options)
    if why.provenance.algorithm != job.trial.algorithm:
        raise ValueError(
            f"The reference rows took the {job.trial.algorithm!r} route, but a partition needed "
            f"{why.provenance.algorithm!r}, so the values would depend on the partitioning. "
            f"Pass method={why.provenance.algorithm!r}. {' '.join(why.provenance.notes)}"
        )
    _tell_client([note for note in why.provenance.notes if note not in job.trial.notes])
    cells = [*why.values.T, why.baseline, why.prediction, *why.std_error.T]
    return make_frame(dict(zip(job.columns, cells, strict=False)), part.index)


def _tell_client(notes: list[str]) -> None:
    """A frame has no provenance, and a worker's own warnings reach only its log."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return
    try:
        distributed.get_worker()
    except ValueError:  # a local scheduler, whose warnings the user has already seen
        return
    for note in notes:
        if not note.endswith(TOL_REACHED):
            distributed.warn(note, ReliabilityWarning)
