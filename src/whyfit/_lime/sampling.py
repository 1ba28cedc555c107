"""LIME's neighbours: a sample for each row, its importance weights, and the model's answers.

Rows share one sample, whose columns are drawn independently from the data, and weigh it each in
their own way. Where that would leave a row few useful neighbours, some cells are drawn again from
nearer the row, the weights undo the change, and only the changed neighbours go to the model.
Where a few steps hold all the model's variation, the sample is moved there and weighed likewise.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._estimates import effective_size
from whyfit._lime.bins import Bins
from whyfit._parallel import on_threads, serial_blas, track
from whyfit._predictor.bound import BoundModel
from whyfit._settings import current, rows_per_batch, settings

R = TypeVar("R")

# The widths that a result compares, as multiples of the chosen one.
FACTORS = np.array([1 / 3, 1 / 2, 1, 2, 3])
CHOSEN = 2

# When neighbours are drawn for a row, most suit the chosen width and a few suit each other one.
_MIXTURE = np.where(np.arange(len(FACTORS)) == CHOSEN, 0.8, 0.2 / (len(FACTORS) - 1))
_LEAST_EFFICIENCY = 0.5
_WANTED_ON_EACH_SIDE = 200
_COPIES_PER_FIT = 6
_MOST_SHIFTS = 4
_SHIFTED = 0.5  # the other steps stay around the row, which keeps every weight small

# Below this a mismatch has no say in any average, and the arithmetic would run out of digits.
_LEAST_WEIGHT = 1e-10
# For a row's own value where the data have none like it. One row's share would change with copies.
_UNSEEN_SHARE = 0.001

_ENOUGH_TERMS = 25
_ENOUGH_SHARE = 0.025  # of a small sample; a linear model's variance is held by a third of it
_LEADING_SHARE = 0.1
_POWERS = 0.8 ** np.arange(20)


@dataclass(frozen=True)
class Proximity:
    """The kernel: a neighbour at distance ``D`` weighs ``exp(-D^2 / (2 width^2))``.

    The squared distance is a sum over columns, so the columns stay independent after weighting.
    """

    widths: Floats

    def mismatch(self, share: Floats) -> Floats:
        """For bins that hold `share` of the data, a neighbour's chance to lie outside, by width."""
        with np.errstate(over="ignore", divide="ignore"):
            weight = np.maximum(np.exp(-0.5 / self.widths**2), _LEAST_WEIGHT)
        inside = np.where(share > 0, share, _UNSEEN_SHARE)
        outside = np.multiply.outer(weight, 1 - inside)
        return np.asarray(outside / (inside + outside))

    @property
    def step_std(self) -> Floats:
        """By width, the standard deviation that a standard normal step has after weighting."""
        return np.asarray(self.widths / np.hypot(1, self.widths))


class Neighbours(NamedTuple):
    """`design` says how each neighbour differs from the usual one, which keeps its mean small.

    It is a step in standard deviations, or whether the condition holds, less `offset`.
    """

    columns: Ints  # those that vary
    design: Floats  # [columns, samples]
    offset: Floats  # [columns]: 1 where the condition mostly holds, else 0
    answers: Floats  # [samples]
    weights: Floats  # [widths, samples]; each row sums to 1


class _StepProposal(NamedTuple):
    """Normal steps from the row, some of them shifted to where the model varies."""

    normals: Floats  # [sloped columns, samples]: steps before rounding, in standard deviations
    centre: Floats  # [sloped columns]: where the shifted ones among them are centred


class _Sample(NamedTuple):
    ranks: Ints  # [d, samples]
    cells: Floats  # [d, samples]
    answers: Floats
    proposal: _StepProposal | None = None  # of the sloped columns, if there are any


@dataclass(frozen=True)
class NeighbourSampler:
    """A cell is drawn as a rank among its column's values, so that a bin is a range of ranks."""

    model: BoundModel
    bins: Bins
    proximity: Proximity
    spread: Floats  # [d]: the standard deviation of a column that gets a slope, else 0
    size: int
    seed: int
    predict: Callable[[Floats], Floats]  # the model's own, or that of its verified trees

    def sloped(self, row: int) -> Bools:
        return np.asarray((self.spread > 0) & np.isfinite(self.bins.rows[row]))

    def mixed_rows(self, count: int) -> Floats:
        """Rows like those of the shared sample."""
        return np.ascontiguousarray(replace(self, size=count)._cells.T)

    def each_row(self, task: Callable[[int, Neighbours], R]) -> list[R]:
        """``task(row, its neighbours)`` for every row. The model is called from this thread."""
        alike: dict[bytes, list[int]] = {}
        for row in range(len(self.bins.rows)):
            alike.setdefault(self._sample_key(row), []).append(row)
        done: dict[int, R] = {}
        fitting = rows_per_batch(_COPIES_PER_FIT * self.size * len(self.spread))
        groups = list(alike.values())
        for rows in track(groups, "LIME"):
            neighbours_of = self._sampled_for(rows[0])

            def run(row: int, neighbours_of: Callable[[int], Neighbours] = neighbours_of) -> R:
                return task(row, neighbours_of(row))

            with settings(threads=min(current().threads, fitting)), serial_blas():
                results = on_threads(run, rows, "LIME" if len(groups) == 1 else None)
            done.update(zip(rows, results, strict=True))
        return [done[row] for row in range(len(done))]

    def _sampled_for(self, first: int) -> Callable[[int], Neighbours]:
        """The neighbours of any row that has the same key as `first`."""
        if not self.sloped(first).any():
            return partial(self._neighbours, sample=self._draw(first))
        neighbours = self._cross_entropy(first)
        return lambda _: neighbours  # such rows are equal

    def _bin_proposal(self, row: int) -> tuple[Floats, Bools]:
        """The chances ``[widths, d]`` to draw outside each bin, and which are not the data's."""
        share, sloped = self.bins.share[row], self.sloped(row)
        wanted = self.proximity.mismatch(share)
        chance = np.tile(1 - share, (len(FACTORS), 1))
        mixed = (share > 0) & (share < 1)
        outside, inside = wanted[CHOSEN, mixed], share[mixed]
        waste = np.log(outside**2 / (1 - inside) + (1 - outside) ** 2 / inside).sum()
        if sloped.any() or waste > -np.log(_LEAST_EFFICIENCY):
            chance = wanted
        varies = (share < 1) & ~sloped
        floor = min(0.1, _WANTED_ON_EACH_SIDE / self.size)
        rare = varies & (np.abs(chance[CHOSEN] - 0.5) > 0.5 - floor)
        floor = min(floor, 1 / max(1, int(rare.sum())))  # or the weights would grow too uneven
        chance = np.where(varies, chance.clip(floor, 1 - floor), 1 - share)
        return chance, (chance != 1 - share).any(axis=0)

    def _sample_key(self, row: int) -> bytes:
        """Rows with the same key get the same neighbours."""
        if self.sloped(row).any():
            return bytes(self.bins.rows[row].tobytes())
        chance, redrawn = self._bin_proposal(row)
        return np.where(redrawn, self.bins.which[row], -1).tobytes() + chance[:, redrawn].tobytes()

    def _generator(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])

    @cached_property
    def _ranks(self) -> Ints:
        generator = self._generator(0)
        return np.array([own.ranks(generator.random(self.size)) for own in self.bins.columns])

    @cached_property
    def _cells(self) -> Floats:
        return np.array(
            [own.values.take(at) for own, at in zip(self.bins.columns, self._ranks, strict=True)]
        )

    @cached_property
    def _answers(self) -> Floats:
        return self.predict(np.ascontiguousarray(self._cells.T))

    @cached_property
    def _width_of(self) -> Ints:
        return self._generator(1).choice(len(FACTORS), self.size, p=_MIXTURE)

    @cached_property
    def _uniforms(self) -> Floats:
        return self._generator(2).random((2, len(self.spread), self.size))

    @cached_property
    def _normals(self) -> Floats:
        normals = self._generator(3).standard_normal((len(self.spread), self.size))
        return np.asarray(normals * self.proximity.step_std[self._width_of])

    def _cross_entropy(self, row: int) -> Neighbours:
        """Steps around the row, drawn afresh while a handful of them hold all the variation."""

        def drawn(proposal: _StepProposal) -> Neighbours:
            sample = self._draw(row, proposal)
            with serial_blas():
                return self._neighbours(row, sample)

        sloped, usable = self.sloped(row), self._width_of == CHOSEN
        proposal = _StepProposal(
            self._normals if sloped.all() else self._normals[sloped], np.zeros(sloped.sum())
        )
        near = drawn(proposal)
        for attempt in range(_MOST_SHIFTS):
            centre = _better_centre(proposal, near.answers, near.weights[CHOSEN], usable)
            if centre is None:
                break
            # New numbers, since those that chose the centre would be biased towards it.
            rng = self._generator(4 + attempt)
            normals = rng.standard_normal(proposal.normals.shape)
            normals *= self.proximity.step_std[self._width_of]
            normals += np.outer(centre, usable & (rng.random(self.size) < _SHIFTED))
            proposal = _StepProposal(normals, centre)
            near = drawn(proposal)
        return near

    def _draw(self, row: int, proposal: _StepProposal | None = None) -> _Sample:
        """A row with sloped columns needs a `proposal`."""
        (chance, redrawn), sloped = self._bin_proposal(row), self.sloped(row)
        own, ranks = self.bins.rows[row], self._ranks.copy() if redrawn.any() else self._ranks
        cells = np.empty(ranks.shape) if sloped.all() else self._cells.copy()
        changed = np.zeros(self.size, bool)
        for at in np.flatnonzero(redrawn).tolist():
            moved, to = self._redrawn(row, at, chance[self._width_of, at])
            ranks[at, moved], changed[moved] = to, True
            cells[at, moved] = np.append(self.bins.columns[at].values, own[at])[to]
        if proposal is not None:
            for at, normals in zip(np.flatnonzero(sloped).tolist(), proposal.normals, strict=True):
                cells[at] = self._stepped(at, own[at], normals)
        if proposal is not None or changed.mean() > 0.5:
            return _Sample(ranks, cells, self.predict(cells.T.copy()), proposal)
        answers = self._answers.copy()
        if changed.any():
            answers[changed] = self.predict(np.ascontiguousarray(cells.T[changed]))
        return _Sample(ranks, cells, answers)

    def _redrawn(self, row: int, at: int, chance: Floats) -> tuple[Ints, Ints]:
        """Which neighbours must cross the bin's edge to meet the chances, and their new ranks."""
        own, start, stop = self.bins.columns[at], self.bins.start[row, at], self.bins.stop[row, at]
        share, ranks, (whether, where) = (
            self.bins.share[row, at],
            self._ranks[at],
            self._uniforms[:, at],
        )
        inside = (ranks >= start) & (ranks < stop)
        enters = ~inside & (whether * (1 - share) >= chance)
        moved = np.flatnonzero(enters | inside & (whether * share >= 1 - chance))
        if not share:
            return moved, np.full(len(moved), start)
        enters, where, low = enters[moved], where[moved], own.places[start]
        beyond = where * (1 - share)
        return moved, own.ranks(
            np.where(enters, low + where * share, beyond + share * (beyond >= low))
        )

    def _stepped(self, at: int, own: float, normals: Floats) -> Floats:
        """Normal steps from the row's value, kept to values that the column could hold."""
        cells = own + self.spread[at] * normals
        step, present = self.model.schema.columns[at].step, self.bins.columns[at].marginal.values
        if step:  # rounding at random keeps a small step from always vanishing
            cells = np.floor(cells / step + self._uniforms[0, at]) * step
        return np.asarray(cells.clip(min(own, present[0]), max(own, present[-1])))

    def _neighbours(self, row: int, sample: _Sample) -> Neighbours:
        """The design, and weights that turn the distribution drawn from into each width's."""
        share, sloped = self.bins.share[row], self.sloped(row)
        binned = np.flatnonzero((share < 1) & ~sloped)
        wanted, chance = (
            self.proximity.mismatch(share[binned]),
            self._bin_proposal(row)[0][:, binned],
        )
        offset = np.append(wanted[CHOSEN] < 0.5, np.zeros(sloped.sum()))
        design = np.empty((len(offset), self.size))
        start, stop = self.bins.start[row], self.bins.stop[row]
        ranks = sample.ranks[binned]
        inside = (ranks >= start[binned, None]) & (ranks < stop[binned, None])
        design[: len(binned)] = inside.view(np.int8) - offset[: len(binned), None].astype(np.int8)
        for steps, at in zip(design[len(binned) :], np.flatnonzero(sloped), strict=True):
            np.divide(sample.cells[at] - self.bins.rows[row, at], self.spread[at], out=steps)
        # `target` is the log density that each width wants, and `source` what was drawn from.
        mixed = sloped.any() or (chance != chance[0]).any()
        outside = np.vstack([wanted, chance if mixed else chance[:1]])
        densities = _log_density(outside, design[: len(binned)], offset[: len(binned)])
        target, source = densities[: len(wanted)], densities[len(wanted) :]
        if sample.proposal is not None:
            (normals, centre), std = sample.proposal, self.proximity.step_std[:, None]
            standard = normals / std[CHOSEN]
            squares = np.einsum("ji,ji->i", standard, standard)
            of_steps = -0.5 * squares * (std[CHOSEN] / std) ** 2 - sloped.sum() * np.log(std)
            target, source = target + of_steps, source + of_steps
            if centre.any():
                tilt = (centre @ normals - centre @ centre / 2) / std[CHOSEN] ** 2
                source[CHOSEN] += np.logaddexp(np.log(1 - _SHIFTED), np.log(_SHIFTED) + tilt)
        # The sample is a mixture over the widths, so that is what the weights divide by.
        top = source.max(axis=0)
        target -= top + np.log(_MIXTURE @ np.exp(source - top)) if mixed else top
        weights = np.exp(target - target.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        columns = np.append(binned, np.flatnonzero(sloped))
        return Neighbours(columns, design, offset, sample.answers, weights)


def _log_density(outside: Floats, marks: Floats, offset: Floats) -> Floats:
    """The log chance of each sample's pattern of conditions, which is ``marks + offset``."""
    log_outside = np.log(outside)
    odds = np.log1p(-outside) - log_outside
    densities: Floats = odds @ marks
    densities += (log_outside.sum(axis=1) + odds @ offset)[:, None]
    return densities


def effective_count(terms: Floats) -> float:
    """How many of the terms, in effect, hold their sum of squares."""
    return effective_size(np.square(terms / np.abs(terms).max()))


def _better_centre(
    proposal: _StepProposal, answers: Floats, weight: Floats, usable: Bools
) -> Floats | None:
    """The middle of the steps that hold the variation, or None if enough of them share it.

    A probability near 0 grows exponentially with the steps, so its slopes are decided by neighbours
    too rare for a plain sample, whose errors then miss them too. Moving the sample there is the
    cross-entropy method of importance sampling (Rubinstein and Kroese, 2004).
    """
    order = np.argsort(answers)
    usual = answers[order[np.searchsorted(weight[order].cumsum(), 0.5)]]
    influence = weight * np.abs(answers - usual)
    enough = min(_ENOUGH_TERMS, _ENOUGH_SHARE * len(answers))
    if not influence[usable].any() or effective_count(influence) >= enough:
        return None
    # A mean over a handful is mostly noise, so the weights are tempered until enough count.
    influence = influence[usable] / influence[usable].max()
    for power in _POWERS:
        tempered = influence**power
        if effective_count(np.sqrt(tempered)) >= _LEADING_SHARE * len(tempered):
            break
    return np.asarray(proposal.normals[:, usable] @ tempered / tempered.sum())
