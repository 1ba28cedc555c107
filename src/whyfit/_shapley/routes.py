"""From a request to its values: the options, the choice of route, and all labels in one pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import counted, one_of, real_number, refuse_options, whole_number
from whyfit._masking.conditional import SAMPLERS
from whyfit._masking.players import NOBODY, Players
from whyfit._predictor.predictor import Predictor
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Structure, Unreadable
from whyfit._results.attribution import Attribution
from whyfit._shapley import exact, games, linear_shap, sampled
from whyfit._shapley.request import (
    TOL_REACHED,
    Request,
    ShapleyValues,
    attribution_of,
    standing_request,
)
from whyfit._shapley.tree_shap import explain

_METHODS = {
    "interventional": ("auto", "exact", "kernel", "permutation", "tree", "linear"),
    "conditional": ("auto", "exact", "kernel", "permutation"),
    "tree_path": ("auto", "tree"),
}

_BY_COALITIONS = ("exact", "kernel", "permutation")
NO_LABELS = "by_label does not apply: the model has one output. Call the explainer itself."


@dataclass(frozen=True)
class Options:
    """Those of `shapley`. The ones that need no predictor are checked here."""

    removal: str = "interventional"
    method: str = "auto"
    background: Any = None
    groups: Any = None
    budget: int | None = None
    tol: float | None = None
    sampler: str | None = None
    random_state: int = 0

    def __post_init__(self) -> None:
        removal, method = self.removal, self.method
        check_method(removal, method, _METHODS)
        if removal != "conditional":
            refuse_options(f"to removal={removal!r}, only to 'conditional'", sampler=self.sampler)
        elif self.sampler is not None:
            one_of("sampler", self.sampler, SAMPLERS)
        if removal == "tree_path" or method in ("exact", "tree", "linear"):
            reason = f"to {forcing_option(removal, method)}, which samples no coalitions"
            refuse_options(reason, budget=self.budget, tol=self.tol)
        if self.budget is not None:
            object.__setattr__(self, "budget", whole_number("budget", self.budget))
        if self.tol is not None:
            object.__setattr__(self, "tol", real_number("tol", self.tol, above=True))

    def for_structure(self, request: Request) -> Request:
        """With a tolerance to meet, the linear and tree routes can afford the whole background."""
        if self.tol is None:
            return request
        return replace(request, background=replace(request.background, is_default=False))

    def note_tolerance(self, request: Request, shares: ShapleyValues) -> None:
        if (tol := self.tol) is None:
            return
        error = np.zeros(shares.values.shape) if shares.std_error is None else shares.std_error
        short = int((error > tol).any(axis=1).sum())
        if not short:
            request.model.notes.add(f"tol={tol:g} {TOL_REACHED}")
            return
        cure = "Raise tol or budget"
        if request.removal == "conditional" or request.background.is_sampled:
            cure = "Raise tol, or use more background rows and a larger budget"
        request.model.notes.warn(
            f"tol={tol:g} was not reached for {counted(short, 'row')} of {len(error):,} before the "
            f"budget ran out: the largest standard error is {error.max():.3g}. {cure}."
        )


class Routes:
    """A predictor with its players and background, for any number of tables.

    Every answer is checked against the model, which costs little beside the work on a long table.
    `shapley` is one call of it, and `Explainer` adds a `shortcut`.
    """

    def __init__(self, p: Predictor, options: Options) -> None:
        self._p, self.options = p, options
        self.request = self._standing(p)
        self._by_label = {self.request.model.label: self.request}

    def _standing(self, p: Predictor) -> Request:
        own = self.options
        return standing_request(p, own.removal, own.background, own.groups, own.random_state)

    def request_for(self, label: Any) -> Request:
        """The standing request of any label. Each has a borderline of its own."""
        if label not in self._by_label:
            apart = self.request.background.borderline is not None
            own = self._standing(self._p.replace(label=label)) if apart else self.request
            self._by_label[label] = own.for_label(label)
        return self._by_label[label]

    def explain(self, X: Any) -> Attribution:
        return self._one_label(self.request.about(X))

    def by_label(self, X: Any, labels: Sequence[Any] = ()) -> dict[Any, Attribution]:
        """For these `labels`, or else for all. Only all of them can be valued in one pass."""
        every = self.request.model.adapter.labels
        if not (labels := tuple(labels) or every):
            raise ValueError(NO_LABELS)
        if self.request.background.borderline is not None:
            return {label: self._one_label(self.request_for(label).about(X)) for label in labels}
        request, found = self.request.about(X), None
        if labels == every:
            found = self.shortcut(request, every_label=True) or self._in_one_pass(request)
        found = found or [self._one_label(request.for_label(label)) for label in labels]
        return dict(zip(labels, found, strict=True))

    def shortcut(self, request: Request, every_label: bool) -> list[Attribution] | None:
        return None

    def _one_label(self, request: Request) -> Attribution:
        if found := self.shortcut(request, every_label=False):
            return found[0]
        own = self.options
        algorithm, shares = from_structure(own.for_structure(request), own.method) or (
            without_null_players(request, lambda few: _from_game(few, own))
        )
        return self.result(request, algorithm, shares)

    def _in_one_pass(self, request: Request) -> list[Attribution] | None:
        try:
            structure = exact_structure(request, self.options.method, every_label=True)
            found = route_of(structure).values_by_label(
                self.options.for_structure(request), structure
            )
        except Unreadable:
            return None
        pairs = zip(request.model.adapter.labels, found, strict=True)
        return [self.result(request.for_label(label), structure.kind, own) for label, own in pairs]

    def result(self, request: Request, algorithm: str, shares: ShapleyValues) -> Attribution:
        self.options.note_tolerance(request, shares)
        return attribution_of(request, algorithm, shares)


def check_method(removal: Any, method: Any, methods: Mapping[str, tuple[str, ...]]) -> None:
    """`methods` lists those that go with each removal."""
    one_of("removal", removal, methods)
    one_of("method", method, methods["interventional"])
    one_of(f"With removal={removal!r}, method", method, methods[removal])


def forcing_option(removal: str, method: str) -> str:
    """The option that fixes the route, as the user wrote it."""
    return f"removal={removal!r}" if removal == "tree_path" else f"method={method!r}"


def _needed_kind(removal: str, method: str) -> Any:
    return "tree" if removal == "tree_path" else method if method in ("tree", "linear") else None


def exact_structure(request: Request, method: str, every_label: bool = False) -> Structure:
    """The structure on which LinearSHAP or TreeSHAP would work. Raises `Unreadable`."""
    if request.removal == "conditional" or method in _BY_COALITIONS:
        raise Unreadable("the options ask for the worth of coalitions", expected=True)
    only = _needed_kind(request.removal, method)
    joint = request.removal == "interventional"  # no training counts say how to share such terms
    return choose_route(
        request.model, only=only, additive=True, joint=joint, every_label=every_label
    ).require()


def route_of(structure: Structure) -> ModuleType:
    """Both have ``prepare``, ``values``, ``values_by_label`` and ``unchecked``."""
    return explain if structure.kind == "tree" or structure.joint else linear_shap


def from_structure(
    request: Request, method: str, paired: bool = False
) -> tuple[str, ShapleyValues] | None:
    """LinearSHAP or TreeSHAP, with the route's name; None if the model has to be called instead."""
    structure = None
    try:
        structure = exact_structure(request, method)
        return structure.kind, route_of(structure).values(request, structure, paired)
    except Unreadable as reason:
        if structure is not None:  # each route checks its own results against the model
            request.model.note_black_box(reason)
        if _needed_kind(request.removal, method) is None:
            return None
        option = forcing_option(request.removal, method)
        raise ValueError(
            f"{option} cannot explain this model, because {reason}. "
            f"Leave {option.partition('=')[0]} out to use a route that can."
        ) from None


def _from_game(request: Request, options: Options) -> tuple[str, ShapleyValues]:
    method, budget, tol, sampler = options.method, options.budget, options.tol, options.sampler
    if method == "auto":
        method = "exact" if sampled.covers_all(len(request.players), budget) else "kernel"
    if method == "exact":
        return method, exact.values(request, sampler, tol)
    return method, sampled.values(request, method, budget, tol, sampler)


def without_null_players(
    request: Request, route: Callable[[Request], tuple[str, ShapleyValues]]
) -> tuple[str, ShapleyValues]:
    """Run a route without the players that the model provably ignores.

    Their values are zero, and removing a null player changes no one else's value.
    """
    players = request.players
    if request.removal == "conditional":  # where a column earns credit for what it says of others
        return route(request)
    request = games.checked(request)
    used = _columns_used(request)
    kept = np.unique(players.of_column[used])
    if len(kept) in (0, len(players)):
        return route(request)
    of_column = np.full(len(players.of_column), NOBODY)
    of_column[used] = np.searchsorted(kept, players.of_column[used])
    fewer = Players(tuple(players.names[at] for at in kept), of_column)
    algorithm, shares = route(replace(request, players=fewer))

    def padded(values: Floats) -> Floats:
        whole = np.zeros((len(values), *[len(players)] * (values.ndim - 1)))
        whole[np.ix_(np.arange(len(values)), *[kept] * (values.ndim - 1))] = values
        return whole

    error = None if shares.std_error is None else padded(shares.std_error)
    return algorithm, shares._replace(values=padded(shares.values), std_error=error)


def _columns_used(request: Request) -> Ints:
    model, structure = request.model, request.checked.structure if request.checked else None
    # A game on terms or trees skips idle players itself, which is enough where there are few.
    if structure is not None and not sampled.covers_all(len(request.players), None):
        return structure.columns_used()
    return model.columns_read()
