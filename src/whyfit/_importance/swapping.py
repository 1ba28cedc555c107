"""A model's outputs when one player at a time takes its values from other rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from whyfit._arrays import Array, Floats, Ints
from whyfit._importance.tree_swaps import score_changes, with_exact_sums
from whyfit._losses.losses import Outputs
from whyfit._masking.batching import rows_per_request
from whyfit._parallel import spans
from whyfit._predictor.bound import BoundModel, without_copies
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Structure, Unreadable
from whyfit._predictor.thresholds import Threshold
from whyfit._settings import rows_per_batch
from whyfit._trees import walk
from whyfit._trees.links import Link

_ROWS_CHECKED = 1000
# Checking linear terms costs a few calls of the model, and makes its inputs dense.
_CELLS_WORTH_READING, _INPUTS_PER_CELL = 2**18, 32
# A forest's votes are meant to be shares such as 0, 1/2 and 1, where losses jump.
_VOTE_DECIMALS = 11


class Swap(NamedTuple):
    """Row ``i`` takes `columns` from row ``donors[r, i]`` of the source, for each repeat ``r``."""

    columns: tuple[int, ...]
    donors: Ints


class BlackBoxSwapper:
    """Calls the model, on those rows only that a swap changes."""

    words = ""
    players_at_once = 8  # few, so that progress shows

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs

    def unchanged(self, rows: Floats) -> Floats:
        """``[n, outputs]``."""
        return self.outputs.of(rows)

    def swapped(self, rows: Floats, own: Floats, source: Floats, swaps: Sequence[Swap]) -> Floats:
        """``[swaps, repeats, n, outputs]``, given the rows' `own` unchanged outputs."""
        answers = np.tile(own, (len(swaps), len(swaps[0].donors), 1, 1))
        width = rows.shape[1]
        queue = _Queue(self.outputs, width, len(rows))
        for swap, by_repeat in zip(swaps, answers, strict=True):
            columns = list(swap.columns)
            old, offered = rows[:, columns], source[:, columns]
            for donors, answer in zip(swap.donors, by_repeat, strict=True):
                new = offered[donors]
                # Comparing the bits makes a missing cell equal to a missing cell.
                changed = np.flatnonzero((new.view(np.int64) != old.view(np.int64)).any(axis=1))
                while len(changed):
                    at, changed = changed[: queue.free], changed[queue.free :]
                    room = queue.room_for(answer, at)
                    np.take(rows, at, axis=0, out=room, mode="clip")
                    room[:, columns] = new[at]
        queue.send()
        return answers


class _Queue:
    """Rows that wait for one call of the model, and where their answers go."""

    def __init__(self, outputs: Outputs, width: int, rows: int) -> None:
        capacity = min(rows_per_request(outputs.model, rows), rows_per_batch(8 * width))
        self._outputs = replace(outputs, model=without_copies(outputs.model))
        self._rows = np.empty((capacity, width))
        self._waiting: list[tuple[Floats, Ints, slice]] = []
        self._filled = 0

    @property
    def free(self) -> int:
        """How many rows `room_for` takes next. Calls are sent full, so that there are few."""
        return len(self._rows) - self._filled or len(self._rows)

    def room_for(self, answer: Floats, at: Ints) -> Floats:
        if self._filled == len(self._rows):
            self.send()
        span = slice(self._filled, self._filled + len(at))
        self._waiting.append((answer, at, span))
        self._filled = span.stop
        return self._rows[span]

    def send(self) -> None:
        if self._filled:
            outputs = self._outputs.of(self._rows[: self._filled])
            for answer, at, span in self._waiting:
                answer[at] = outputs[span]
            self._rows = np.empty_like(self._rows)  # the model may have kept the last
        self._waiting, self._filled = [], 0


class StructureSwapper:
    """Works on the model's trees and linear terms. The outputs are those of the black box."""

    players_at_once = 512  # many, since they share each row's own walk and encoding

    def __init__(self, outputs: Outputs, parts: list[tuple[Structure, list[Link]]]) -> None:
        self.outputs, self._links = outputs, [links for _, links in parts]
        self._parts = [
            [_swaps_of(kind, len(outputs.model.schema)) for kind in whole.parts()]
            for whole, _ in parts
        ]
        self.words = " by tree paths" if len(parts[0][0].trees.score) else " by linear terms"
        self._scores = sum(part.n_scores for part, _ in parts)

    def unchanged(self, rows: Floats) -> Floats:
        scores = [reduce(np.add, (kind.scores(rows) for kind in part)) for part in self._parts]
        return _linked(self.outputs, self._links, scores)

    def swapped(self, rows: Floats, own: Floats, source: Floats, swaps: Sequence[Swap]) -> Floats:
        answers = np.empty((len(swaps), len(swaps[0].donors), *own.shape))
        for some in spans(len(swaps), rows_per_batch(4 * answers[0, ..., 0].size * self._scores)):
            scores = [
                reduce(np.add, (kind.swapped(rows, source, swaps[some]) for kind in part))
                for part in self._parts
            ]
            answers[some] = _linked(self.outputs, self._links, scores)
        return answers


def _linked(wanted: Outputs, links_of_parts: list[list[Link]], scores: list[Floats]) -> Floats:
    columns, is_decision = [], wanted.kind == "decision"
    for sums, links in zip(scores, links_of_parts, strict=True):
        for link in links:
            votes = link.is_identity and (wanted.model.units == "probability" or is_decision)
            columns.append(sums[..., 0].round(_VOTE_DECIMALS) if votes else link.apply(sums))
    outputs = np.stack(columns, axis=-1)
    if not is_decision:
        return outputs
    rule, classes = _rule_of(wanted.model), wanted.model.adapter.classes
    decided: Array
    if rule is None:
        decided = outputs.argmax(axis=-1)
    elif len(classes) == 2:
        decided = rule.holds(outputs[..., 0])
    else:
        decided = rule.decide(outputs.reshape(-1, len(classes)), classes)
    return np.asarray(decided, np.float64).reshape(*outputs.shape[:-1], 1)


def _rule_of(model: BoundModel) -> Threshold | None:
    """A classifier's threshold on the probabilities; with two classes, on the second's."""
    classes = model.adapter.classes
    rule = model.threshold(classes[1])
    if rule is not None and rule.is_even:
        return rule._replace(units="probability", value=0.5)
    return rule if rule is not None and rule.units == "probability" else None


Swapper = BlackBoxSwapper | StructureSwapper


def swapper_for(outputs: Outputs, rows: Floats) -> Swapper:
    """One that works on the model's structure, if that holds on these rows and mixtures of them."""
    model, count = outputs.model, min(len(rows), _ROWS_CHECKED)
    views = [model]
    if outputs.kind != "number":
        if model.adapter.probability is None:
            return BlackBoxSwapper(outputs)
        classes = model.adapter.classes
        if outputs.kind == "decision" and len(classes) == 2 and _rule_of(model) is None:
            return BlackBoxSwapper(outputs)  # a check on rows could miss a threshold near one half
        labels = classes[1:] if outputs.kind == "decision" and len(classes) == 2 else classes
        views = [model.in_units("probability", label) for label in labels]
    picks = np.random.default_rng(0).integers(len(rows), size=(count, rows.shape[1]))
    mixed = np.take_along_axis(rows, picks, axis=0)
    parts = _parts_of(views, rows, mixed)
    if not parts:
        return BlackBoxSwapper(outputs)
    swapper = StructureSwapper(outputs, parts)
    if outputs.kind == "decision" and any(
        (swapper.unchanged(checked) != outputs.of(checked)).any() for checked in (rows, mixed)
    ):
        return BlackBoxSwapper(outputs)
    return swapper


def _parts_of(
    views: list[BoundModel], rows: Floats, mixed: Floats
) -> list[tuple[Structure, list[Link]]]:
    """The views' structures, each with the links that it serves; none if one cannot be read."""
    parts = []
    for view in views:
        part = _structure_if_quicker(view, rows, mixed)
        if part is None:
            return []
        if part.link.name == "softmax" and len(views) > 1:
            return [(part, [Link("softmax", at) for at in range(len(views))])]
        parts.append((part, [part.link]))
    return parts


def _structure_if_quicker(model: BoundModel, rows: Floats, mixed: Floats) -> Structure | None:
    if (structure := choose_route(model).structure) is None:
        return None
    cells_per_row = rows.shape[1] ** 2  # that the black box is sent, for each repeat
    is_small = len(rows) * cells_per_row <= _CELLS_WORTH_READING
    is_wide = len(structure.inputs.owner) > _INPUTS_PER_CELL * cells_per_row
    if structure.kind == "linear" and (is_small or is_wide):
        model.note_black_box(Unreadable("calling it is quicker here than adding up its terms"))
        return None
    return choose_route(model, rows, mixed).structure


def _swaps_of(part: Structure, columns: int) -> "_TreeSwaps | _TermSwaps":
    return _TreeSwaps(part) if part.kind == "tree" else _TermSwaps(part, columns)


class _TreeSwaps:
    """Walks again only the paths that a swap changes."""

    def __init__(self, part: Structure) -> None:
        self._part = replace(part, trees=with_exact_sums(part.trees))
        self.scores = self._part.scores

    def swapped(self, rows: Floats, source: Floats, swaps: Sequence[Swap]) -> Floats:
        """``[swaps, repeats, n, scores]``."""
        part, repeats, width = self._part, len(swaps[0].donors), rows.shape[1]
        scores = np.empty((len(rows), len(swaps), repeats, part.n_scores))
        player = np.full(width, -1)
        for at, swap in enumerate(swaps):
            player[list(swap.columns)] = at
        owner = player[part.inputs.owner]
        numbers = 4 * (repeats + 1) * (max(width, len(owner)) + part.n_scores * len(swaps))
        for span in spans(len(rows), rows_per_batch(numbers)):
            # An input depends on one column alone, so one table holds every player's stand-ins.
            tables = np.repeat(rows[None, span], repeats + 1, axis=0)
            for columns, donors in swaps:
                for column in columns:
                    tables[1:, :, column] = source[donors[:, span], column]
            inputs = part.inputs.of(tables.reshape(-1, width)).reshape(*tables.shape[:2], -1)
            scores[span] = score_changes(part.trees, owner, len(swaps), np.moveaxis(inputs, 0, 2))
            scores[span] += (walk.scores(part.trees, inputs[0]) + part.intercept)[:, None, None]
        return np.moveaxis(scores, 0, 2)


class _TermSwaps:
    """No term is ever subtracted, so rows that a swap makes equal stay tied, as the AUC needs."""

    def __init__(self, linear: Structure, columns: int) -> None:
        self._linear, self._columns = linear, columns
        owner, (inputs, scores) = linear.inputs.owner, linear.weights.shape
        term = (owner[:, None] * scores + np.arange(scores)).ravel()
        entries = (linear.weights.ravel(), (term, np.repeat(np.arange(inputs), scores)))
        self._by_column = sparse.csr_array(entries, (columns * scores, inputs))
        self._rows_per_batch = rows_per_batch(4 * (inputs + columns * scores))

    def scores(self, rows: Floats) -> Floats:
        """``[n, scores]``."""
        batches = spans(len(rows), self._rows_per_batch)
        sums = [_total(self._terms(rows[some])) for some in batches]
        return np.asarray(np.concatenate(sums) + self._linear.intercept)

    def swapped(self, rows: Floats, source: Floats, swaps: Sequence[Swap]) -> Floats:
        """``[swaps, repeats, n, scores]``."""
        players = [list(columns) for columns, _ in swaps]
        own, rest = self._own_and_rest(rows, [*players, []])
        offered = own if source is rows else self._own_and_rest(source, players)[0]
        taken = np.stack(
            [terms[donors] for terms, (_, donors) in zip(offered, swaps, strict=False)]
        )
        idle = (taken == own[:-1, None]).all(axis=(1, 2, 3))
        taken += rest[:-1, None]
        taken[idle] = rest[-1]  # the unchanged scores, not rounded by another order of sums
        return taken

    def _terms(self, rows: Floats) -> Floats:
        """``[columns, n, scores]``."""
        terms = self._by_column @ self._linear.inputs.of(rows).T
        return np.asarray(terms.reshape(self._columns, -1, len(rows)).transpose(0, 2, 1))

    def _own_and_rest(self, rows: Floats, players: list[list[int]]) -> tuple[Floats, Floats]:
        """What each player adds to the scores, and what all else does: ``[players, n, scores]``."""
        own, rest = np.empty((2, len(players), len(rows), len(self._linear.intercept)))
        for some in spans(len(rows), self._rows_per_batch):
            terms = self._terms(rows[some])
            before, after = np.zeros((2, len(terms) + 1, *terms.shape[1:]))
            np.cumsum(terms, axis=0, out=before[1:])
            np.cumsum(terms[::-1], axis=0, out=after[-2::-1])
            for at, columns in enumerate(players):  # with no columns, the rest is the whole score
                first, end = min(columns, default=len(terms)), max(columns, default=-2) + 1
                between = sorted(set(range(first, end)).difference(columns))
                own[at, some] = _total(terms[columns])
                rest[at, some] = before[first] + _total(terms[between]) + after[end]
        return own, rest + self._linear.intercept


def _total(terms: Floats) -> Floats:
    """Added one by one, since NumPy's own order depends on how many rows there are."""
    return sum(terms, np.zeros(terms.shape[1:]))
