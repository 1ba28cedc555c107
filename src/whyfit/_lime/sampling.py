"""Weighted neighbours of each row, and the model's answers for them.

Rows share one sample, whose columns are drawn independently from the data, and weigh it each in
their own way. Where that would leave a row few useful neighbours, some cells are drawn again from
nearer the row, the weights undo the change, and only the changed neighbours go to the model.
Where a few steps hold all the model's variation, the steps are aimed at them and weighed likewise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._attribution.lime_aiming import Aim, better_centre
from whyfit._attribution.lime_kernel import CHOSEN, FACTORS, Proximity
from whyfit._kernels.neighbours import mark_conditions
from whyfit._model.bound import BoundModel
from whyfit._parallel import on_threads, serial_blas, track
from whyfit._removal.bins import Bins
from whyfit._settings import current, rows_per_batch, settings

R = TypeVar("R")

# When neighbours are drawn for a row, most suit the chosen width and a few suit each other one.
_MIXTURE = np.where(np.arange(len(FACTORS)) == CHOSEN, 0.8, 0.2 / (len(FACTORS) - 1))
_LEAST_EFFICIENCY = 0.5
_WANTED_ON_EACH_SIDE = 200
_COPIES_PER_FIT = 6
_MOST_AIMS = 4
_AIMED = 0.5  # the other steps stay around the row, which keeps every weight small


class Neighbours(NamedTuple):
    """`design` says how each neighbour differs from the usual one, which keeps its mean small.

    It is a step in standard deviations, or whether the condition holds, less `offset`.
    """

    columns: Ints  # those that vary
    design: Floats  # [columns, samples]
    offset: Floats  # [columns]: 1 where the condition mostly holds, else 0
    answers: Floats  # [samples]
    weights: Floats  # [widths, samples]; each row sums to 1


class _Sample(NamedTuple):
    ranks: Ints  # [d, samples]
    cells: Floats  # [d, samples]
    answers: Floats
    aim: Aim | None = None  # of the sloped columns, if there are any


@dataclass(frozen=True)
class Sampler:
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
        """The first rows of the shared sample."""
        return np.ascontiguousarray(self._cells.T[:count])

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
        neighbours = self._aimed(first)
        return lambda _: neighbours  # such rows are equal

    def _proposal(self, row: int) -> tuple[Floats, Bools]:
        """The chances ``[widths, d]`` to draw outside each bin, and which are not the data's."""
        share, sloped = self.bins.share(row), self.sloped(row)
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
        chance, redrawn = self._proposal(row)
        return np.where(redrawn, self.bins.which[row], -1).tobytes() + chance[:, redrawn].tobytes()

    def _generator(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])

    @cached_property
    def _ranks(self) -> Ints:
        shape = len(self.spread), self.size
        return self._generator(0).integers(self.bins.marginals.size, size=shape, dtype=np.int32)

    @cached_property
    def _cells(self) -> Floats:
        return np.take_along_axis(self.bins.draws, self._ranks, axis=1)

    @cached_property
    def _answers(self) -> Floats:
        return self.predict(self.mixed_rows(self.size))

    @cached_property
    def _width_of(self) -> Ints:
        return self._generator(1).choice(len(FACTORS), self.size, p=_MIXTURE)

    @cached_property
    def _uniforms(self) -> Floats:
        return self._generator(2).random((2, len(self.spread), self.size))

    @cached_property
    def _normals(self) -> Floats:
        normals = self._generator(3).standard_normal((len(self.spread), self.size))
        return np.asarray(normals * self.proximity.reach[self._width_of])

    def _aimed(self, row: int) -> Neighbours:
        """Steps around the row, drawn afresh while a handful of them hold all the variation."""

        def drawn(aim: Aim) -> Neighbours:
            sample = self._draw(row, aim)
            with serial_blas():
                return self._neighbours(row, sample)

        sloped, usable = self.sloped(row), self._width_of == CHOSEN
        aim = Aim(self._normals if sloped.all() else self._normals[sloped], np.zeros(sloped.sum()))
        near = drawn(aim)
        for attempt in range(_MOST_AIMS):
            centre = better_centre(aim, near.answers, near.weights[CHOSEN], usable)
            if centre is None:
                break
            # New numbers, since those that chose the centre would be biased towards it.
            rng = self._generator(4 + attempt)
            normals = rng.standard_normal(aim.normals.shape)
            normals *= self.proximity.reach[self._width_of]
            normals += np.outer(centre, usable & (rng.random(self.size) < _AIMED))
            aim = Aim(normals, centre)
            near = drawn(aim)
        return near

    def _draw(self, row: int, aim: Aim | None = None) -> _Sample:
        """A row with sloped columns needs an `aim`."""
        (chance, redrawn), sloped = self._proposal(row), self.sloped(row)
        own, ranks = self.bins.rows[row], self._ranks.copy() if redrawn.any() else self._ranks
        cells = np.empty(ranks.shape) if sloped.all() else self._cells.copy()
        for at in np.flatnonzero(redrawn).tolist():
            ranks[at] = self._redrawn(row, at, chance[self._width_of, at])
            cells[at] = np.append(self.bins.draws[at], own[at])[ranks[at]]
        if aim is not None:
            for at, normals in zip(np.flatnonzero(sloped).tolist(), aim.normals, strict=True):
                cells[at] = self._stepped(at, own[at], normals)
        if aim is not None or (changed := (ranks != self._ranks).any(axis=0)).mean() > 0.5:
            return _Sample(ranks, cells, self.predict(cells.T.copy()), aim)
        answers = self._answers.copy()
        if changed.any():
            answers[changed] = self.predict(np.ascontiguousarray(cells.T[changed]))
        return _Sample(ranks, cells, answers)

    def _redrawn(self, row: int, at: int, chance: Floats) -> Ints:
        """A column's ranks, with just enough moved across the bin's edge to meet the chances."""
        size, start, stop = self.bins.marginals.size, self.bins.start[row], self.bins.stop[row]
        start, stop = start[at], stop[at]
        held = min(stop, size) - start
        ranks, (whether, where) = self._ranks[at], self._uniforms[:, at]
        inside = (ranks >= start) & (ranks < stop)
        enters = ~inside & (whether * (1 - held / size) >= chance)
        leaves = inside & (whether * held / size >= 1 - chance)
        within = start + (where * (stop - start)).astype(np.int32)
        beyond = (where * (size - held)).astype(np.int32)
        beyond += held * (beyond >= start)
        return np.asarray(np.where(enters, within, np.where(leaves, beyond, ranks)))

    def _stepped(self, at: int, own: float, normals: Floats) -> Floats:
        """Normal steps from the row's value, kept to values that the column could hold."""
        cells = own + self.spread[at] * normals
        step, present = self.model.schema.columns[at].step, self.bins.marginals.present(at)
        if step:  # rounding at random keeps a small step from always vanishing
            cells = np.floor(cells / step + self._uniforms[0, at]) * step
        return np.asarray(cells.clip(min(own, present[0]), max(own, present[-1])))

    def _neighbours(self, row: int, sample: _Sample) -> Neighbours:
        share, sloped = self.bins.share(row), self.sloped(row)
        binned = np.flatnonzero((share < 1) & ~sloped)
        wanted, chance = self.proximity.mismatch(share[binned]), self._proposal(row)[0][:, binned]
        offset = np.append(wanted[CHOSEN] < 0.5, np.zeros(sloped.sum()))
        design = np.empty((len(offset), self.size))
        start, stop = self.bins.start[row], self.bins.stop[row]
        mark_conditions(sample.ranks, binned, start, stop, offset, design)
        for steps, at in zip(design[len(binned) :], np.flatnonzero(sloped), strict=True):
            np.divide(sample.cells[at] - self.bins.rows[row, at], self.spread[at], out=steps)
        mixed = sloped.any() or (chance != chance[0]).any()
        outside = np.vstack([wanted, chance if mixed else chance[:1]])
        densities = _log_density(outside, design[: len(binned)], offset[: len(binned)])
        target, source = densities[: len(wanted)], densities[len(wanted) :]
        if sample.aim is not None:
            (normals, centre), reach = sample.aim, self.proximity.reach[:, None]
            standard = normals / reach[CHOSEN]
            squares = np.einsum("ji,ji->i", standard, standard)
            of_steps = -0.5 * squares * (reach[CHOSEN] / reach) ** 2 - sloped.sum() * np.log(reach)
            target, source = target + of_steps, source + of_steps
            if centre.any():
                tilt = (centre @ normals - centre @ centre / 2) / reach[CHOSEN] ** 2
                source[CHOSEN] += np.logaddexp(np.log(1 - _AIMED), np.log(_AIMED) + tilt)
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
