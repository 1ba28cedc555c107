"""TreeSHAP's entry point: prepare it once for each predictor, and check it against the model."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import Notes
from whyfit._masking.background import Background
from whyfit._masking.rare_rows import allow_for_unseen_rows
from whyfit._parallel import spans, track
from whyfit._predictor.readers import probing
from whyfit._predictor.reading import answers_for
from whyfit._predictor.structure import Structure, Unreadable, require_agreement
from whyfit._settings import rows_per_batch
from whyfit._shapley.joint_shap.parts import growth_of
from whyfit._shapley.kept import fingerprint, remembered
from whyfit._shapley.request import Request, ShapleyValues
from whyfit._shapley.tree_shap import path_dependent, prepared
from whyfit._shapley.tree_shap.game import ROWS_BY_TABLES
from whyfit._shapley.tree_shap.plan import Plan, plans_by_score
from whyfit._shapley.tree_shap.prepared import TreeShap
from whyfit._trees.links import Link

T = TypeVar("T")

_SMALL_CALLS = 32  # by when they have taken about as long as it takes to make tables


def values(request: Request, structure: Structure, paired: bool = False) -> ShapleyValues:
    """Shapley values ``[n, d]``, or interactions ``[n, d, d]`` if `paired`. Raises `Unreadable`."""
    return _values(request, structure, prepare(request, structure, paired=paired), paired, True)[0]


def values_by_label(request: Request, structure: Structure) -> list[ShapleyValues]:
    """Like `values`, for a structure with a score for each label."""
    return _values(request, structure, prepare(request, structure), False, True)


def unchecked(request: Request, structure: Structure, ready: TreeShap) -> list[ShapleyValues]:
    """Each score's values without calling the model, for rows on which it is known to agree."""
    return _values(request, structure, ready, False, False)


def _values(
    request: Request, structure: Structure, ready: TreeShap, paired: bool, check: bool
) -> list[ShapleyValues]:
    rows, scores = request.table.values, ready.scores
    shape = (len(rows), *[len(request.players)] * (1 + paired))
    found = [
        ShapleyValues(
            np.empty(shape),
            np.empty(shape) if score.is_sampled else None,
            np.full(len(rows), score.baseline),
            np.empty(len(rows)),
            None if score.background is None else len(score.background),
        )
        for score in scores
    ]
    at_once = 1
    if len(rows) > 1:
        at_once = min(score.game.rows_per_batch(paired) for score in scores)
        at_once = min(at_once, rows_per_batch(16 * len(structure.inputs.owner)))
    for batch in track(spans(len(rows), at_once), "Tree Shapley values" if at_once > 1 else None):
        inputs = structure.inputs.of(rows[batch])
        theirs = _answers(request, structure, rows[batch]) if check else None
        for at, (score, own) in enumerate(zip(scores, found, strict=True)):
            error = None if own.std_error is None else own.std_error[batch]
            ours = score.fill(inputs, own.values[batch], error)
            own.prediction[batch] = ours if theirs is None else theirs[:, at]
            # The values add up to the trees' own score, so this checks the reader and the kernel.
            if theirs is not None:
                require_agreement(ours, theirs[:, at], structure.precision, score.size)
    # Only now, since a route that fails its check must leave no note behind.
    for at, (score, own) in enumerate(zip(scores, found, strict=True)):
        if score.background is not None and own.std_error is not None:
            _allow_for_sampling(request, structure, at, score.background, own.std_error, own)
    return found


def _answers(request: Request, structure: Structure, rows: Floats) -> Floats:
    return answers_for(request.model, structure, rows).reshape(len(rows), -1)


def _allow_for_sampling(
    request: Request,
    structure: Structure,
    score: int,
    background: Background,
    error: Floats,
    found: ShapleyValues,
) -> None:
    model = request.model
    if request.background.is_default:
        background.note_thinning(model.notes)
    if structure.n_scores > 1:
        model = model.in_units(model.units, model.adapter.labels[score])
        structure = replace(structure, link=Link(position=score))
    background.allow_for_rare_values(error, model, request.players)
    scales = np.abs(found.prediction) + np.abs(found.baseline)
    allow_for_unseen_rows(error, scales, model, background, request.players, structure)


@dataclass
class _Prepared:
    ready: TreeShap
    small_calls: int = 0

    @property
    def kept_bytes(self) -> int:
        return self.ready.kept_bytes


def prepare(
    request: Request, structure: Structure, *, single_rows: bool = False, paired: bool = False
) -> TreeShap:
    """All that does not depend on the rows, kept for later calls. Raises `Unreadable`.

    With several scores, they must be those of the model's labels. `single_rows` spends time and
    memory now to make a lone row quick, which otherwise happens once many such have come.
    """
    if request.removal == "tree_path":
        kept = _by_covers(request, structure, paired)
    else:
        kept = _by_background(request, structure)
    kept.small_calls += not (paired or single_rows) and len(request.table) <= ROWS_BY_TABLES
    if not kept.ready.is_tabulated and (single_rows or kept.small_calls >= _SMALL_CALLS):
        kept.ready = kept.ready.tabulated()
    if single_rows:  # so that the first request loads no kernel
        inputs = structure.inputs.of(request.model.data[:1])
        for rows in (1, ROWS_BY_TABLES + 1):
            kept.ready.scores[0].game.sums(inputs.repeat(rows, axis=0), False)
    return kept.ready


def _by_covers(request: Request, structure: Structure, paired: bool) -> _Prepared:
    players, data = request.players.of_column[structure.inputs.owner], Background.of(request.model)

    def make() -> _Prepared:
        if np.isnan(structure.trees.cover).any():
            raise Unreadable("its terms are tables, which have no branches to count", expected=True)
        probing.require_owners_shown(structure.inputs, data.rows)
        plans = plans_by_score(path_dependent.gate_empty_splits(structure.trees), players)
        count = len(request.players)
        return _Prepared(prepared.by_covers(structure, plans, players, count, data, paired))

    return _remembered(request, structure, ("tree_path", paired), make)


def _by_background(request: Request, structure: Structure) -> _Prepared:
    model, whole, seed = request.model, request.background, request.seed
    players = request.players.of_column[structure.inputs.owner]
    plans: list[Plan] = _remembered(
        request, structure, "plans", lambda: plans_by_score(structure.trees, players)
    )
    sizes = [len(whole)] * len(plans)
    if whole.is_default:
        joint, size = growth_of(model, structure, players, len(request.players)), len(whole)
        sizes = [min(size, prepared.affordable_size(plan, size, joint)) for plan in plans]

    def make() -> _Prepared:
        samples = {size: whole.affordable(size, seed, Notes()) for size in set(sizes)}
        backgrounds, count = [samples[size] for size in sizes], len(request.players)
        ready, ours = prepared.by_backgrounds(structure, plans, players, count, backgrounds, seed)
        size = max(score.size for score in ready.scores)
        for rows, sample in samples.items():
            theirs = _answers(request, structure, sample.rows)
            require_agreement(ours[rows], theirs, structure.precision, size)
        return _Prepared(ready)

    is_sampled = whole.is_sampled or min(sizes) < len(whole)
    key = fingerprint(model, whole), tuple(sizes), seed if is_sampled else None
    return _remembered(request, structure, key, make)


def _remembered(request: Request, structure: Structure, what: Hashable, make: Callable[[], T]) -> T:
    label = request.model.position if structure.n_scores == 1 else None
    return remembered(request, (request.model.units, label, what), make)
