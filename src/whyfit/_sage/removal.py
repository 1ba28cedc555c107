"""What the model says when some columns come from background rows, and how a loss judges it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats, Ints
from whyfit._losses.losses import Loss, Outputs
from whyfit._masking.background import Background
from whyfit._masking.batching import rows_per_mixture
from whyfit._masking.players import Players
from whyfit._parallel import on_threads, spans
from whyfit._predictor.bound import BoundModel, without_copies
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Structure
from whyfit._sage.chains import Chains, chain_scores, chains_of
from whyfit._sage.coalitions import AllCoalitions, Orders
from whyfit._settings import rows_per_batch
from whyfit._trees.mixed import mixed_scores

_ROWS_CHECKED = 1000
_ROWS_PER_TASK = 16
_GOLDEN = (5**0.5 - 1) / 2


class Scale(NamedTuple):
    """The outputs whose mean is taken, which are not always those that the loss takes."""

    averaged: Callable[[Floats], Floats]  # a matrix to [n, outputs]
    judged: Callable[[Floats], Floats]  # means of those to what the loss takes
    views: list[BoundModel]  # the model of each averaged output, if there is one
    decides: bool = False  # whether the loss jumps


def _scale_of(outputs: Outputs, rows: Floats, own: Floats) -> Scale:
    model = outputs.model
    classes, has_probability = model.adapter.classes, model.adapter.probability is not None
    if outputs.kind == "probabilities":
        views = [model.in_units("probability", label) for label in classes]
        return Scale(outputs.of, _probabilities, views)
    if outputs.kind == "number" and model.units in ("log_odds", "probability"):
        view = model.in_units("probability")
        judged = _log_odds if model.units == "log_odds" else _probabilities
        return Scale(Outputs(view).of, judged, [view])
    if outputs.kind == "number" and (model.units == "raw" or not (classes or has_probability)):
        return Scale(outputs.of, np.asarray, [model])
    if has_probability:
        scale = _decided_by_probability(outputs)
        # A model may have a rule of its own, which nothing declares.
        if scale is not None and (scale.judged(scale.averaged(rows.copy())) == own).all():
            return scale
    choices = np.arange(max(len(classes), 2) if outputs.kind == "decision" else 2)
    return Scale(lambda x: 1.0 * (outputs.of(x) == choices), _likeliest, [], True)


def _decided_by_probability(outputs: Outputs) -> Scale | None:
    model, classes = outputs.model, outputs.model.adapter.classes
    if outputs.kind == "decision" and len(classes) > 2:
        every = Outputs(model.in_units("probability"), "probabilities")
        views = [model.in_units("probability", label) for label in classes]
        if (given := model.given_threshold) is None:
            return Scale(every.of, _likeliest, views, True)
        return Scale(every.of, lambda p: 1.0 * given.decide(p, classes)[:, None], views, True)
    view = model.in_units("probability", classes[1] if outputs.kind == "decision" else None)
    rule, value = view.threshold(), view.threshold_in("probability")
    if rule is None or value is None:
        return None
    cut = rule._replace(units="probability", value=value)
    return Scale(Outputs(view).of, lambda p: 1.0 * cut.holds(p), [view], True)


def _probabilities(means: Floats) -> Floats:
    return means.clip(0, 1)  # a sum of trees may be out by rounding


def _log_odds(means: Floats) -> Floats:
    return np.asarray(special.logit(means.clip(1e-300, 1 - 2**-53)))


def _likeliest(means: Floats) -> Floats:
    return np.asarray(means.argmax(axis=1)[:, None], np.float64)


class Removal:
    """Averages a model's outputs over background rows.

    Only the players in `playing` can change them, and coalitions are of those alone. `own` is what
    the loss judges with every column known, and `empty` is the mean with none.
    """

    def __init__(self, loss: Loss, rows: Floats, players: Players) -> None:
        model, self.rows = loss.outputs.model, rows
        outputs = replace(loss.outputs, model=without_copies(model))
        self.own = loss.outputs.of(rows)
        self.scale = _scale_of(outputs, rows, self.own)
        background = Background.of(model)
        said = self.scale.averaged(background.rows.copy())
        self.empty = background.mean(said)
        # In this order, even steps through the rows give a stratified sample.
        order = np.lexsort((said.max(axis=1), said.argmax(axis=1)))
        self.background, self._order = background.rows, order
        self.shares, self._below = background.shares, background.shares[order].cumsum()
        self._parts = _parts(self.scale.views, rows, background.rows)
        used = [part.columns_used() for part in self._parts] or [model.columns_read()]
        self.playing = np.unique(players.of_column[np.concatenate(used)])
        # A column that is never read may follow any player.
        self._of_column = np.searchsorted(self.playing[:-1], players.of_column)
        self._chains = [
            chains_of(part.trees, self._of_column[part.inputs.owner])
            if len(part.trees.score)
            else None
            for part in self._parts
        ]

    @property
    def route(self) -> str:
        kinds = {part.kind for part in self._parts}
        return " by tree paths" if "tree" in kinds else " by linear terms" if kinds else ""

    def chances(self, rows: Ints) -> Floats:
        """A classifier's own probabilities for these rows."""
        own = self.own[rows]
        return np.asarray(special.expit(own)) if self.scale.judged is _log_odds else own

    def drawn(self, random: np.random.Generator, rows: int, pieces: int, draws: int) -> Ints:
        """``[rows, pieces * draws]``: each piece has a background row from each equal stratum.

        A row's pieces are independent. From one row to the next, the place within a stratum moves
        by the golden ratio, so that neighbouring rows cover it evenly and their luck cancels.
        """
        within = (random.random((pieces, draws)) + _GOLDEN * np.arange(rows)[:, None, None]) % 1
        steps = ((np.arange(draws) + within) / draws).reshape(rows, -1)
        return np.asarray(self._order[np.searchsorted(self._below[:-1], steps * self._below[-1])])

    def mixed(self, rows: Ints, others: Ints, played: Orders | AllCoalitions) -> Floats:
        """``[n, coalitions, m, outputs]``, with each row's `others` ``[n, m]`` as its background.

        All rows may share one entry of `others`, and one order.
        """
        others = np.broadcast_to(others, (len(rows), others.shape[1]))
        cells = 4 * (others.shape[1] + played.size) * len(self._of_column)
        answers = [
            self._mixed(self.rows[rows[some]], others[some], played.of_rows(some))
            for some in spans(len(rows), rows_per_batch(cells))
        ]
        return answers[0] if len(answers) == 1 else np.concatenate(answers)

    def _mixed(self, rows: Floats, others: Ints, played: Orders | AllCoalitions) -> Floats:
        known = played.present[:, :, self._of_column]
        if not self._parts:
            return self._called(rows, others, known)
        distinct, others = np.unique(others, return_inverse=True)
        given, outputs = (rows, self.background[distinct], others.reshape(len(rows), -1), known), []
        for part, chains in zip(self._parts, self._chains, strict=True):
            along = (chains, played.places) if chains and isinstance(played, Orders) else None
            scores = _mixed_scores(part, *given, along)
            if len(self._parts) < len(self.empty):
                return np.asarray(special.softmax(scores, axis=-1))
            outputs.append(part.link.apply(scores))
        return np.stack(outputs, axis=-1)

    def _called(self, rows: Floats, others: Ints, known: Bools) -> Floats:
        (count, draws), (coalitions, width) = others.shape, known.shape[1:]
        answers = np.empty((count * coalitions, draws, len(self.empty)))
        at_once = rows_per_mixture(width)
        for some in spans(draws, at_once):
            theirs = self.background[others[:, some]]
            for block in spans(len(answers), max(1, at_once // draws)):
                row, coalition = np.divmod(np.arange(block.start, block.stop), coalitions)
                mixed = theirs[row]
                np.copyto(mixed, rows[row, None], where=known[row % len(known), coalition, None])
                said = self.scale.averaged(mixed.reshape(-1, width))
                answers[block, some] = said.reshape(*mixed.shape[:2], -1)
        return answers.reshape(count, coalitions, draws, -1)


def _parts(views: list[BoundModel], rows: Floats, background: Floats) -> list[Structure]:
    """Each view's structure, or just one if it has every class's score; none for a black box."""
    random, parts = np.random.default_rng(0), []
    own, theirs = (x[random.integers(len(x), size=_ROWS_CHECKED)] for x in (rows, background))
    mixed = np.where(random.random(own.shape) < 0.5, own, theirs)
    for view in views:
        if (part := choose_route(view, own, mixed, joint=True).structure) is None:
            return []
        if part.link.name == "softmax" and part.n_scores == len(views):
            return [part]
        parts.append(part)
    return parts


def _mixed_scores(
    part: Structure,
    rows: Floats,
    background: Floats,
    others: Ints,
    known: Bools,
    along: tuple[Chains, Ints] | None,
) -> Floats:
    """``[n, coalitions, m, scores]``, on mixed rows that are never built.

    `along` has the players' places, if the coalitions follow orders and the trees are small.
    """
    scores = np.zeros((len(rows), known.shape[1], others.shape[1], part.n_scores)) + part.intercept
    for score in range(part.n_scores if len(part.weights) else 0):
        own, theirs = part.terms(rows, score), part.terms(background, score)[others]
        scores[..., score] += 1.0 * known @ own[:, :, None] + 1.0 * ~known @ theirs.swapaxes(1, 2)
    if not (part.joint or len(part.trees.score)):
        return scores
    own, theirs = part.inputs.of(rows), part.inputs.of(background)
    mixers = [joint.mixed_scores for joint in part.joint]
    if along is not None:
        scores += chain_scores(part.trees, along[0], own, theirs, others, along[1])
    elif len(part.trees.score):
        mixers.append(partial(mixed_scores, part.trees))

    def add(some: slice) -> None:
        for at, mix in product(range(some.start, some.stop), mixers):
            taken = known[at % len(known)][:, part.inputs.owner]
            scores[at] += mix(own[at], theirs[others[at]], taken)

    on_threads(add, spans(len(rows) if mixers else 0, _ROWS_PER_TASK))
    return scores
