"""The routes of `shapley` with a shortcut before them, and results made from a sample."""

import copy
import threading
from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._checks import Notes
from whyfit._predictor.bound import Tally
from whyfit._predictor.predictor import Predictor
from whyfit._predictor.structure import Unreadable
from whyfit._results.attribution import Attribution
from whyfit._shapley.explainer.shortcut import Shortcut, earn_shortcut
from whyfit._shapley.request import Request, ShapleyValues
from whyfit._shapley.routes import Options, Routes
from whyfit._table import Table

_MOST_ROWS = 1024  # beside the work on more, asking the model costs little
_WARMING_ROWS = 32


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
        if self.shortcut is None:
            return None
        if len(request.table) > _MOST_ROWS and not self.shortcut.has_checked(request):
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
        if at == len(self._samples):  # the first call, which `ReadyRoutes` makes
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


class ReadyRoutes(Routes):
    """The routes of `shapley`, with a shortcut before them for each label that is asked for."""

    def __init__(self, p: Predictor, options: Options) -> None:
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
            if len(request.table) > _WARMING_ROWS:  # a batch, which would not repay the check
                return None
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
            ready.shortcut, ready.reason = None, "even its reference rows need it"
        return ready

    def summary(self) -> str:
        ready = list(self._ready.values())[-1]
        if ready.shortcut is None:
            return f"Every row goes to the model, because {ready.reason}."
        own = ready.shortcut
        return own.coverage.summary(own.levels.open_columns, bool(own.clips))
