"""The public `Explainer`, which follows its predictor and names the column that a model refuses."""

import copy
import importlib
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from whyfit._checks import Notes
from whyfit._predictor.bound import BoundModel, Tally
from whyfit._predictor.predictor import Predictor, bind
from whyfit._predictor.structure import Unreadable
from whyfit._results.attribution import Attribution
from whyfit._shapley.explainer.shortcut import Shortcut, earn_shortcut
from whyfit._shapley.explainer.trials import passing
from whyfit._shapley.request import Request, ShapleyValues
from whyfit._shapley.routes import Options, Routes
from whyfit._table import ColumnError, Table

T = TypeVar("T")

_MOST_ROWS = 1024  # beside the work on more, asking the model costs little
_WARMING_ROWS = 32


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
        if background is not None and not np.isscalar(background):
            # Its own copy, since a refit or a pickle reads it again.
            model = replace(bind(p), notes=_Unheard())
            options = replace(options, background=model.read(background, "background")[1])
        self.__setstate__({"_p": p, "_options": replace(options, groups=copy.deepcopy(groups))})

    def __call__(self, X: Any) -> Attribution:
        """Explain a row (a dict, named tuple, dataclass or Series), a list of them, or a table.

        Raises `ColumnError`, whose ``column`` is the name, if a column is absent, or has a cell
        that cannot be read or that the model refuses.
        """
        return self._answer(Routes.explain, X)

    def by_label(self, X: Any) -> dict[Any, Attribution]:
        """What each of the predictor's `labels` would get, in one pass where the units add up.

        If the predictor has a label of its own, the first call prepares the others.
        """
        return self._answer(Routes.by_label, X)

    def _answer(self, ask: Callable[[Routes, Any], T], X: Any) -> T:
        routes = self._routes
        if self._p._current() is not routes.bound:
            with self._lock:
                if self._p._current() is not self._routes.bound:
                    self._routes = _ReadyRoutes(self._p, self._options)
                routes = self._routes
        try:
            return ask(routes, X)
        except ColumnError:
            raise
        except ValueError as error:
            if (name := _refused_column(routes.bound, X)) is None:
                raise
            raise ColumnError(f"The model refuses the column {name!r}. {error}", name) from error

    def __getstate__(self) -> dict[str, Any]:
        return {"_p": self._p, "_options": self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._p: Predictor = state["_p"]
        self._options: Options = state["_options"]
        self._lock = threading.Lock()
        self._routes = _ReadyRoutes(self._p, self._options)
        # Names load on first use, which for `whyfit.reasons` would be during the first request.
        importlib.import_module("whyfit._reasons.reasons")

    def __repr__(self) -> str:
        return f"Explainer({self._p!r})\n{self._routes.summary()}"


class _Unheard(Notes):
    def warn(self, text: str) -> None:
        pass


class _Ready:
    """The shortcut for one request's label, or for all labels, with results to copy from."""

    def __init__(self, routes: Routes, request: Request, every_label: bool) -> None:
        model = request.model
        self.shortcut: Shortcut | None = None
        self.reason, self.notes = "", Notes()
        self._labels = model.adapter.labels if every_label else (model.label,)
        self._cache = model.cache
        self._samples: list[Attribution] = []
        trial = replace(request, model=replace(model, notes=self.notes, sent=Tally()))
        try:
            whole = routes.options.for_structure(trial)
            self.shortcut = earn_shortcut(whole, routes.options.method, every_label)
        except Unreadable as reason:
            self.reason = str(reason)

    def answer(self, routes: Routes, request: Request) -> list[Attribution] | None:
        if self.shortcut is None or len(request.table) > _MOST_ROWS:
            return None
        own = routes.options.for_structure(request)
        if request.table.schema is not self.shortcut.coverage.schema:
            # What the route has learned of the reference rows holds under a wider schema too.
            own = replace(own, model=replace(own.model, cache=self._cache))
        if (found := self.shortcut.values(own)) is None:
            return None
        for note in self.notes:
            request.model.notes.add(note)
        return [self._result(routes, request, at, shares) for at, shares in enumerate(found)]

    def _result(self, routes: Routes, request: Request, at: int, own: ShapleyValues) -> Attribution:
        assert self.shortcut is not None
        if at == len(self._samples):  # the first call, which `_ReadyRoutes` makes
            labelled = request.for_label(self._labels[at])
            self._samples.append(routes.result(labelled, self.shortcut.structure.kind, own))
        routes.options.note_tolerance(request, own)
        like, model = self._samples[at], request.model
        made, notes = like.provenance, tuple(model.notes)
        if (notes, model.sent.rows) != (made.notes, made.evaluations):
            made = replace(made, notes=notes, evaluations=model.sent.rows)
        error = np.zeros(own.values.shape) if own.std_error is None else own.std_error
        fields = like.features, own.values, error, own.baseline, own.prediction, made, request.table
        return Attribution(*fields, like._columns, like._typical, like._average, like._special)


class _ReadyRoutes(Routes):
    """The routes of `shapley`, with a shortcut before them for each label that is asked for."""

    def __init__(self, p: Predictor, options: Options) -> None:
        self.bound = p._current()
        self._ready: dict[tuple[Any, bool], _Ready] = {}
        self._preparing = threading.Lock()
        super().__init__(p, options)
        model = self.request.model
        model.sent.rows = 0
        row = Table(model.data[:1].copy(), model.schema)
        lacks_label = bool(model.adapter.labels) and model.label is None
        # So that a bad option shows now, and the first request finds nothing left to prepare.
        if not self.shortcut(self.request.about(row), every_label=lacks_label):
            trial = copy.copy(self)
            trial.options = replace(options, tol=None)
            (trial.by_label if lacks_label else trial.explain)(row)

    def shortcut(self, request: Request, every_label: bool) -> list[Attribution] | None:
        key = None if every_label else request.model.position, every_label
        if key not in self._ready:
            with self._preparing:
                if key not in self._ready:
                    self._ready[key] = self._prepared(request.model.label, every_label)
        return self._ready[key].answer(self, request)

    def _prepared(self, label: Any, every_label: bool) -> _Ready:
        request = self.request if every_label else self.request_for(label)
        ready, model = _Ready(self, request, every_label), request.model
        rows = model.data[np.linspace(0, len(model.data) - 1, _WARMING_ROWS).astype(int)]
        answers = [
            ready.answer(self, request.about(Table(some.copy(), model.schema)))
            for some in (rows, *rows[:4, None])
        ]
        if ready.shortcut is not None and not any(answers):
            ready.shortcut, ready.reason = None, "it has no finite answer for its reference rows"
        return ready

    def summary(self) -> str:
        ready = list(self._ready.values())[-1]
        if ready.shortcut is None:
            return f"Every row goes to the model, because {ready.reason}."
        return ready.shortcut.coverage.summary()


def _refused_column(bound: BoundModel, X: Any) -> str | None:
    """The first column whose cells the model refuses even in rows that are otherwise its own."""
    try:
        model, table = replace(bound, notes=_Unheard(), sent=Tally(), given=[]).read(X)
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
