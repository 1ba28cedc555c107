"""A model's outputs when one player at a time takes its values from other rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._importance.linear_swaps import LinearSwaps
from whyfit._kernels.importance.rewalk import score_changes, with_exact_sums
from whyfit._kernels.links import Link
from whyfit._kernels.trees import walk
from whyfit._model.bound import BoundModel, Structure
from whyfit._model.lending import without_copies
from whyfit._model.structure import LinearModel, TreeModel
from whyfit._parallel import spans
from whyfit._removal.batching import rows_per_request
from whyfit._removal.losses import Outputs
from whyfit._settings import rows_per_batch

_ROWS_CHECKED = 1000
# Reading and checking linear terms costs a few calls of the model, and makes its inputs dense.
_CELLS_WORTH_READING, _INPUTS_PER_CELL = 2**18, 32
# A forest's votes are meant to be shares such as 0, 1/2 and 1, where losses jump.
_VOTE_DECIMALS = 11


class Swap(NamedTuple):
    """Row ``i`` takes `columns` from row ``donors[r, i]`` of the source, for each repeat ``r``."""

    columns: tuple[int, ...]
    donors: Ints


class BlackBoxRoute:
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


class TreeRoute:
    """Walks again only the paths that a swap changes. The outputs are those of the black box."""

    words = " by tree paths"
    players_at_once = 512  # many, since they share each row's own walk

    def __init__(self, outputs: Outputs, parts: list[tuple[TreeModel, list[Link]]]) -> None:
        self.outputs, self._links = outputs, [links for _, links in parts]
        self._parts = [replace(part, trees=with_exact_sums(part.trees)) for part, _ in parts]

    def unchanged(self, rows: Floats) -> Floats:
        batches = self.outputs.model.batches(len(rows))
        linked = [_linked(self.outputs, self._links, self._scores(rows[at])) for at in batches]
        return np.concatenate(linked)

    def swapped(self, rows: Floats, own: Floats, source: Floats, swaps: Sequence[Swap]) -> Floats:
        repeats = len(swaps[0].donors)
        answers = np.empty((len(swaps), repeats, *own.shape))
        player = np.full(rows.shape[1], -1)
        for at, swap in enumerate(swaps):
            player[list(swap.columns)] = at
        inputs = max(rows.shape[1], *(len(part.inputs.owner) for part in self._parts))
        sums = sum(len(part.trees.base) for part in self._parts)
        numbers = (repeats + 1) * (4 * inputs + 4 * sums * len(swaps))
        for span in spans(len(rows), rows_per_batch(numbers)):
            # An input depends on one column alone, so one table holds every player's stand-ins.
            tables = np.repeat(rows[None, span], repeats + 1, axis=0)
            for columns, donors in swaps:
                for column in columns:
                    tables[1:, :, column] = source[donors[:, span], column]
            scores = [self._swapped_scores(part, tables, player) for part in self._parts]
            answers[:, :, span] = np.moveaxis(_linked(self.outputs, self._links, scores), 0, 2)
        return answers

    def _scores(self, rows: Floats) -> list[Floats]:
        return [walk.scores(part.trees, part.inputs.of(rows)) for part in self._parts]

    @staticmethod
    def _swapped_scores(part: TreeModel, tables: Floats, player: Ints) -> Floats:
        inputs = part.inputs.of(tables.reshape(-1, tables.shape[2])).reshape(*tables.shape[:2], -1)
        owner = player[part.inputs.owner]
        scores = score_changes(part.trees, owner, player.max() + 1, np.moveaxis(inputs, 0, 2))
        scores += walk.scores(part.trees, inputs[0])[:, None, None]
        return scores


class LinearRoute:
    """Swaps a linear model's terms, so a Pipeline encodes the rows once for all players."""

    words = " by linear terms"
    players_at_once = 512

    def __init__(self, outputs: Outputs, parts: list[tuple[LinearModel, list[Link]]]) -> None:
        self.outputs, self._links = outputs, [links for _, links in parts]
        self._parts = [LinearSwaps(part, len(outputs.model.schema)) for part, _ in parts]

    def unchanged(self, rows: Floats) -> Floats:
        return _linked(self.outputs, self._links, [part.scores(rows) for part in self._parts])

    def swapped(self, rows: Floats, own: Floats, source: Floats, swaps: Sequence[Swap]) -> Floats:
        answers = np.empty((len(swaps), len(swaps[0].donors), *own.shape))
        numbers = 6 * answers[0].size * max(1, len(self.outputs.model.adapter.labels))
        for some in spans(len(swaps), rows_per_batch(numbers // own.shape[1])):
            found = [part.swapped(rows, source, swaps[some]) for part in self._parts]
            answers[some] = _linked(self.outputs, self._links, [scores for scores, _ in found])
            # A player that changes nothing must not get the rounding of another order of sums.
            answers[some][list(set.intersection(*(set(idle) for _, idle in found)))] = own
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
    decided = outputs > 0.5 if len(columns) == 1 else outputs.argmax(axis=-1, keepdims=True)
    return np.asarray(decided, np.float64)


Route = BlackBoxRoute | TreeRoute | LinearRoute


def choose_route(outputs: Outputs, rows: Floats) -> Route:
    """A direct route if the model's parts reproduce it on these rows and on a mixture of them."""
    model, count = outputs.model, min(len(rows), _ROWS_CHECKED)
    views = [model]
    if outputs.kind != "number":
        if model.adapter.probability is None:
            return BlackBoxRoute(outputs)
        classes = model.adapter.classes
        labels = classes[1:] if outputs.kind == "decision" and len(classes) == 2 else classes
        views = [model.in_units("probability", label) for label in labels]
    picks = np.random.default_rng(0).integers(len(rows), size=(count, rows.shape[1]))
    mixed = np.take_along_axis(rows, picks, axis=0)
    route: Route
    if trees := _parts_of(views, lambda view: _trees(view, rows, mixed)):
        route = TreeRoute(outputs, trees)
    elif terms := _parts_of(views, lambda view: _terms_if_quicker(view, rows, mixed)):
        route = LinearRoute(outputs, terms)
    else:
        return BlackBoxRoute(outputs)
    if outputs.kind == "decision" and any(
        (route.unchanged(checked) != outputs.of(checked)).any() for checked in (rows, mixed)
    ):
        return BlackBoxRoute(outputs)
    return route


def _parts_of(
    views: list[BoundModel], read: Callable[[BoundModel], Structure | None]
) -> list[tuple[Structure, list[Link]]]:
    """The views' structures, each with the links that it serves; none if one cannot be read."""
    parts = []
    for view in views:
        part = read(view)
        if part is None:
            return []
        if part.link.name == "softmax" and len(views) > 1:
            return [(part, [Link("softmax", at) for at in range(len(views))])]
        parts.append((part, [part.link]))
    return parts


def _trees(model: BoundModel, rows: Floats, mixed: Floats) -> TreeModel | None:
    trees = model.trees(rows, mixed)
    return trees if trees is not None and len(trees.trees.score) else None


def _terms_if_quicker(model: BoundModel, rows: Floats, mixed: Floats) -> LinearModel | None:
    cells_per_row = rows.shape[1] ** 2  # that the black box is sent, for each repeat
    linear = model.linear() if len(rows) * cells_per_row > _CELLS_WORTH_READING else None
    if linear is None or len(linear.inputs.owner) > _INPUTS_PER_CELL * cells_per_row:
        return None
    return model.linear(rows, mixed)
