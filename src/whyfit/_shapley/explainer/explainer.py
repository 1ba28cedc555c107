"""The public `Explainer`, which follows its predictor and names the column that a model refuses."""

import copy
import importlib
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from whyfit._checks import QuietNotes, ReliabilityWarning
from whyfit._predictor.bound import BoundModel, Tally
from whyfit._predictor.predictor import Predictor, bind
from whyfit._results.attribution import Attribution
from whyfit._shapley.explainer.ready import ReadyRoutes
from whyfit._shapley.explainer.trials import passing
from whyfit._shapley.routes import NO_LABELS, Options
from whyfit._shapley.shapley import shapley
from whyfit._table import ColumnError

T = TypeVar("T")

_MOST_WARNINGS = 64


class _Built(NamedTuple):
    bound: BoundModel  # the predictor replaces it when the model is fitted again
    routes: "ReadyRoutes | _SparseRoutes"


class Explainer:
    """`shapley` made ready for one request at a time: ``explain = Explainer(p); explain(row)``.

    Building it reads the model, prepares the background and compiles. For a tree or linear model it
    then checks what it read on the reference rows, on mixed rows, on both sides of every cut, and
    on gaps, unseen levels and numbers beyond the data. Rows whose cells are all of a kind that
    passed are explained without calling the model. Any other row is checked against the model, as
    `shapley` does, and a black box is explained at its own speed. The values are `shapley`'s.

    Threads can share an explainer. A pickle holds the predictor and the options, and loading it
    builds the explainer again. So does the first call after the model has been fitted again.

    Parameters
    ----------
    p
        The predictor. If it has many labels and none is chosen, only `by_label` can be used.
    removal, method, background, groups, budget, tol, sampler, random_state
        As for `shapley`.

    Examples
    --------
    >>> import pandas as pd, whyfit as wf
    >>> from sklearn.linear_model import LinearRegression
    >>> flats = pd.DataFrame({"area": [50.0, 80.0, 50.0, 80.0], "floor": [1, 1, 3, 3]})
    >>> model = LinearRegression().fit(flats, 2 * flats["area"] + 5 * flats["floor"])
    >>> explain = wf.Explainer(wf.Predictor(model, flats))
    >>> why = explain({"area": 70, "floor": 1})
    >>> why.values.round(6), why.provenance.evaluations
    (array([[10., -5.]]), 0)
    """

    def __init__(
        self,
        p: Predictor,
        *,
        removal: str = "interventional",
        method: str = "auto",
        background: Any = None,
        groups: Any = None,
        budget: int | None = None,
        tol: float | None = None,
        sampler: str | None = None,
        random_state: int = 0,
    ) -> None:
        options = Options(removal, method, background, groups, budget, tol, sampler, random_state)
        model = replace(bind(p, corner=True), notes=QuietNotes())
        if not (background is None or np.isscalar(background) or p._sparse):
            background = model.read(background, "background")[1]  # without any other columns
        # Copies, since they are read again after a refit or a pickle.
        own = replace(options, background=copy.copy(background), groups=copy.deepcopy(groups))
        self.__setstate__({"_p": p, "_options": own})

    def __call__(self, X: Any) -> Attribution:
        """Explain a row (a dict, named tuple, dataclass or Series), a list of them, or a table.

        Raises `ColumnError`, whose ``column`` is the name, if a column is absent, or has a cell
        that cannot be read or that the model refuses.
        """
        return self._answer(self._current().routes.explain, X)

    def by_label(self, X: Any) -> dict[Any, Attribution]:
        """What each of the predictor's `labels` would get, in one pass where the units add up.

        If the predictor has a label of its own, the first short call prepares the others.
        """
        return self._answer(self._current().routes.by_label, X)

    def _answer(self, route: Callable[[Any], T], X: Any) -> T:
        _forget_old_warnings()
        try:
            return route(X)
        except ValueError as error:
            is_plain = isinstance(error, ColumnError) or self._p._sparse
            if is_plain or (name := _refused_column(self._built.bound, X)) is None:
                raise
            raise ColumnError(f"The model refuses the column {name!r}. {error}", name) from error

    def _current(self) -> _Built:
        if self._p._current() is not self._built.bound:
            with self._lock:
                if self._p._current() is not self._built.bound:
                    self._build()
        return self._built

    def _build(self) -> None:
        bound, kind = self._p._current(), _SparseRoutes if self._p._sparse else ReadyRoutes
        self._built = _Built(bound, kind(self._p, self._options))

    def __getstate__(self) -> dict[str, Any]:
        return {"_p": self._p, "_options": self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._p: Predictor = state["_p"]
        self._options: Options = state["_options"]
        self._lock = threading.Lock()
        self._build()
        # Names load on first use, which for `whyfit.reasons` would be during the first request.
        importlib.import_module("whyfit._reasons.reasons")

    def __repr__(self) -> str:
        return f"Explainer({self._p!r})\n{self._current().routes.summary()}"


class _SparseRoutes(NamedTuple):
    """A large sparse matrix has no table of cells to check, so `shapley` does all the work."""

    p: Predictor
    options: Options

    def explain(self, X: Any) -> Attribution:
        return shapley(self.p, X, **vars(self.options))

    def by_label(self, X: Any) -> dict[Any, Attribution]:
        if not self.p.labels:
            raise ValueError(NO_LABELS)
        return {own: self._replace(p=self.p.replace(label=own)).explain(X) for own in self.p.labels}

    def summary(self) -> str:
        return "Every row goes to the model, because the data are a large sparse matrix."


def _forget_old_warnings() -> None:
    """Python keeps each text that it has shown in the caller's module: one for every new level."""
    caller = sys._getframe(2).f_back  # none if a thread starts with the explainer itself
    shown = caller.f_globals.get("__warningregistry__", {}) if caller else {}
    if len(shown) > _MOST_WARNINGS:
        for key in list(shown):
            if isinstance(key, tuple) and key[1] is ReliabilityWarning:
                shown.pop(key, None)


def _refused_column(bound: BoundModel, X: Any) -> str | None:
    """The first column whose cells the model refuses even in rows that are otherwise its own."""
    try:
        model, table = replace(bound, notes=QuietNotes(), sent=Tally(), given=[]).read(X)
    except ValueError:
        return None

    def accepts(columns: list[int]) -> bool:
        rows = np.tile(model.data[0], (len(table), 1))
        rows[:, columns] = table.values[:, columns]
        schema = [*bound.schema.columns]
        for at in columns:
            schema[at] = model.schema.columns[at]
        try:
            replace(model, schema=replace(model.schema, columns=tuple(schema))).predict_all(rows)
        except ValueError:
            return False
        return True

    if not accepts([]):
        return None
    accepted = set(passing(range(len(model.schema)), accepts))
    refused = (at for at in range(len(model.schema)) if at not in accepted and not accepts([at]))
    return next((model.schema.names[at] for at in refused), None)
