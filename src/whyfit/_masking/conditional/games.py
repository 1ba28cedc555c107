"""The games of conditional removal: which sampler is fitted, and how its errors are counted."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Array, Bools, Floats, Ints
from whyfit._estimates import clusters_of, effective_size, evenly_by_weight, one_each
from whyfit._masking.background import Background, reference_clusters, sample_positions
from whyfit._masking.batching import rows_per_mixture
from whyfit._masking.conditional.donors import LocalRegression, Neighbors, TreeLeaves
from whyfit._masking.conditional.gaussian import Copula, Gaussian, suits_copula
from whyfit._masking.game import Game, panel_sizes
from whyfit._masking.players import Players
from whyfit._predictor.bound import BoundModel
from whyfit._table import Table

SAMPLERS = ("neighbors", "gaussian", "copula", "tree")
_MAX_REFERENCE_ROWS = 10_000
_MAX_COLUMNS = 1_000
_DRAWS_PER_ROW = 16  # beyond it, the fit's error leaves nothing for more draws to gain
_FEWEST_CHECKED = 32  # draws; the error of fewer hides a bias, so no more rows are spent on it
_MOST_BESIDE_LEAF = 128
_FEWEST_RESAMPLED = 256  # so that a short table of counts keeps its proportions

# From predictions less the draws' mean: each panel's pull on the estimate, and the mean's bias.
_Errors = Callable[[Floats], tuple[Floats, float]]


class Conditioner:
    """A sampler fitted to the background, from which games with any number of draws are made.

    A number given as the background is that of the draws: the sampler still learns from all rows.
    """

    def __init__(
        self, model: BoundModel, background: Background, name: str | None, seed: int
    ) -> None:
        self.model, self.seed, schema = model, seed, model.schema
        if len(schema) > _MAX_COLUMNS:
            raise ValueError(
                f"removal='conditional' takes at most {_MAX_COLUMNS:,} columns, since each "
                f"coalition needs a fit to them; got {len(schema):,}. Leave removal out."
            )
        self.asked = len(background) if background.is_sampled else None
        self.may_thin = background.is_default or background.is_sampled
        whole, rows = background.whole, background.whole.rows
        is_data = rows is model.data
        clusters = reference_clusters(model) if is_data else clusters_of(Table(rows, schema))
        most = max(_MAX_REFERENCE_ROWS, self.asked or 0)
        kept = np.arange(len(rows)) if whole.weights is None else _resampled(whole.shares, seed)
        if self.may_thin and name not in ("gaussian", "copula"):
            kept = kept[sample_positions(len(kept), most, seed)]
        rows, clusters, used = rows[kept], clusters[kept], len(np.unique(kept))
        self.name = name or ("copula" if suits_copula(schema, rows) else "tree")
        self.size = self.asked or used
        self.sampler: Gaussian | TreeLeaves | Neighbors
        self.local: LocalRegression | None = None  # a law that fits the data needs none
        # Shuffled, so that the first donors of any set are a fair sample of it.
        order = np.random.default_rng([seed, 1]).permutation(len(rows))
        if self.name in ("gaussian", "copula"):
            kind = Gaussian if name == "gaussian" else Copula
            independent = round(len(rows) ** 2 / (np.bincount(clusters) ** 2).sum())
            self.sampler = kind(schema, rows, model.notes, independent, model.exposure)
            order = order[:most]
            if not self.sampler.fits(rows[order[one_each(clusters[order], seed)]]):
                self.local = LocalRegression(schema, rows[order], clusters[order])
        else:
            self.local = LocalRegression(schema, rows[order], clusters[order])
            self.sampler = (TreeLeaves if self.name == "tree" else Neighbors)(
                schema, self.local.rows
            )
        source = f", from {used:,} of the {len(whole):,} rows" if used < len(whole) else ""
        source += "" if whole.weights is None else ", chosen by weight"
        model.notes.add(
            f"Unknown features were drawn by the {self.name!r} sampler{source}. A feature can "
            "earn credit for what it says of others, even if the model ignores it."
        )

    @property
    def useful_draws(self) -> int:
        """Beyond this many, more draws make no better game."""
        if self.asked is not None:
            return 0
        if isinstance(self.sampler, Gaussian):
            return _DRAWS_PER_ROW * self.sampler.size
        return len(self.local.rows) if self.local and self.may_thin else 0

    def game(self, players: Players, draws: int) -> Game:
        if isinstance(self.sampler, Gaussian):
            draws = self.asked or draws
            return GaussianGame(self.model, players, self.sampler, draws, self.seed, self.local)
        # Only ties make a neighbourhood large, and they are cut only when they run to thousands.
        limit = self.asked or (draws if self.name == "tree" else 32 * draws)
        assert self.local is not None
        limit = limit if self.may_thin else len(self.local.rows)
        return DonorGame(self.model, players, self.sampler, self.local, limit)


def _resampled(shares: Floats, seed: int) -> Ints:
    """Rows of equal weight that stand for weighted ones, by systematic resampling.

    There are as many as the weighted rows are worth (Kish's effective size), so that copies are
    few and a sampler does not take them for evidence. Errors count a row's copies as one cluster.
    """
    count = max(_FEWEST_RESAMPLED, round(effective_size(shares)))
    random = np.random.default_rng([seed, 8])
    order = random.permutation(len(shares))
    return np.sort(order[evenly_by_weight(shares[order], count, random.random())])


class _Completions(NamedTuple):
    """One coalition for one row."""

    mixed: Floats  # the rows to predict: the draws, then any that only measure their bias
    draws: int
    errors: _Errors


class _ConditionalGame(Game):
    """The mean over panels is that of the draws. Their spread is made to hold every error.

    Each error is linear in the predictions, so it passes through any estimator's weights as the
    worth itself does, and errors that coalitions share cancel or add up as they really do.
    """

    separable = False  # a coalition costs a fit, which all panels must share
    population = math.inf

    def __init__(self, model: BoundModel, players: Players, sizes: Floats, cost: int) -> None:
        self.model, self.of_column, self.players = model, players.of_column, len(players)
        self.sizes, self.cost, self.shares = sizes, cost, sizes / sizes.sum()
        # A bias of 1, spread over the panels with these weights, reads as a standard error of 1.
        signs = np.resize([1.0, -1.0], len(sizes))
        signs -= self.shares @ signs
        self._bias_weights = signs * math.sqrt((len(sizes) - 1) / (self.shares @ signs**2 or 1))
        nobody = np.zeros((1, 1, self.players), bool)
        self.baselines = self.values(model.data[:1], nobody)[0, :, 0]

    @abstractmethod
    def _parts(self, rows: Floats, coalitions: Bools) -> Iterator[_Completions]:
        """For each coalition of known columns, and within it for each row."""

    def values(self, rows: Floats, present: Bools) -> Floats:
        worth = np.empty((present.shape[1] * len(rows), len(self.sizes)))
        done = 0
        for mixed, parts in _packed(
            self._parts(rows, present[0][:, self.of_column]), rows.shape[1]
        ):
            predictions = self.model.predict(mixed)
            for span, part in parts:
                worth[done], done = self._worth(predictions[span], part), done + 1
            del mixed, parts, part  # or they would keep this batch in memory beside the next
        return np.ascontiguousarray(
            worth.reshape(-1, len(rows), len(self.sizes)).transpose(1, 2, 0)
        )

    def _worth(self, predictions: Floats, part: _Completions) -> Floats:
        """A panel is worth the mean, plus its pull on it and its part of the bias."""
        mean = predictions[: part.draws].sum() / part.draws
        pulls, bias = part.errors(predictions - mean)
        return np.asarray(mean + pulls / self.shares - pulls.sum() + bias * self._bias_weights)


def _packed(
    parts: Iterator[_Completions], width: int
) -> Iterator[tuple[Floats, list[tuple[slice, _Completions]]]]:
    """Whole parts, end to end in batches for the model, with the span of each."""
    size, held = rows_per_mixture(width), 0
    batch = np.empty((0, width))
    packed: list[tuple[slice, _Completions]] = []
    for part in parts:
        if held + len(part.mixed) > len(batch):
            if packed:
                yield batch[:held], packed
            batch, held, packed = np.empty((max(size, len(part.mixed)), width)), 0, []
        span = slice(held, held + len(part.mixed))
        batch[span], held = part.mixed, span.stop
        packed.append((span, part._replace(mixed=batch[span])))
    yield batch[:held], packed


class GaussianGame(_ConditionalGame):
    """The noise of the draws is also a made-up table from the fitted law.

    The pull that each of its rows would have on a fit, with a random sign, gives the fit's error (a
    wild bootstrap of the influence function). It takes no further predictions.
    """

    def __init__(
        self,
        model: BoundModel,
        players: Players,
        sampler: Gaussian,
        draws: int,
        seed: int,
        local: LocalRegression | None,
    ) -> None:
        sizes = 2 * panel_sizes(max(2, draws // 2))  # a draw and its mirror share a panel
        self.panel = np.repeat(np.arange(len(sizes)), sizes.astype(int))
        count, random = len(self.panel), np.random.default_rng([seed, 6])
        self.sampler, self.noise = sampler, sampler.noise(count, seed)
        self.whitened = np.linalg.solve(sampler.correlation, self.noise.T).T
        self.signs = random.choice([-1.0, 1.0], count)
        self.slips = random.standard_normal((len(sizes), self.noise.shape[1]))
        self.slips *= np.sqrt(sizes / count)[:, None]
        self.local = local if count >= _FEWEST_CHECKED else None
        self.real = sampler.to_scores(self.local.rows) if self.local else self.noise[:0]
        super().__init__(model, players, sizes, count)

    def _parts(self, rows: Floats, coalitions: Bools) -> Iterator[_Completions]:
        sampler, scores = self.sampler, self.sampler.to_scores(rows)
        slips, local = sampler.score_errors(scores), self.local
        count, panels = len(self.panel), len(self.sizes)
        placed = rows if local is None else local.embedding.of(rows)
        for known in coalitions:
            law = None
            for at, given in enumerate(np.isfinite(rows) & sampler.varies & known):
                if law is None or not np.array_equal(given, law.given):
                    law = sampler.law(given, known)
                    residuals = law.residuals(self.noise)
                own, drawn, check = scores[at, given], residuals, None
                if local is not None:  # a second estimate, with the residuals of real rows
                    near = local.neighbors.nearest(rows[at], given)[:count]
                    drawn = np.hstack([residuals, law.residuals(self.real[near])])
                    weights = local.weights(placed[at], given, near)
                    panel = local.clusters[near] % panels
                    check = partial(_local_estimate, weights, panel, panels, np.s_[count:])
                leverage = law.leverage(own), math.sqrt(count / max(1, sampler.size - len(own) - 1))
                shifts = (self.slips[:, given] * slips[at, given]) @ law.slopes
                errors = partial(self._errors, *leverage, shifts, law.unknown, check)
                yield _Completions(sampler.filled(rows[at], own, law, drawn), count, errors)

    def _errors(
        self,
        leverage: Floats,
        scale: float,
        shifts: Floats,
        unknown: Ints,
        check: _Errors | None,
        deviations: Floats,
    ) -> tuple[Floats, float]:
        """`shifts` are how far the errors of the row's own scores move the unknown columns."""
        drawn = deviations[: len(self.panel)] / len(self.panel)
        influence = scale * self.signs * (1 + self.noise @ leverage)
        # By Stein's lemma, these are the slopes of the worth in the unknown columns' means.
        slopes = (drawn @ self.whitened)[unknown]
        pulls = np.bincount(self.panel, (1 + influence) * drawn) + shifts @ slopes
        noise, bias = (0.0, 0.0) if check is None else check(deviations)
        return pulls + noise, bias


class DonorGame(_ConditionalGame):
    """A cluster's rows keep to one panel, so the errors measure the luck of having these rows."""

    def __init__(
        self,
        model: BoundModel,
        players: Players,
        sampler: TreeLeaves | Neighbors,
        local: LocalRegression,
        limit: int,
    ) -> None:
        self.sampler, self.local, self.limit = sampler, local, limit
        self.checks_leaves = isinstance(sampler, TreeLeaves) and limit >= _FEWEST_CHECKED
        self.beside = min(local.neighbors.count, _MOST_BESIDE_LEAF, limit)
        super().__init__(
            model, players, panel_sizes(int(local.clusters.max()) + 1), min(limit, 128)
        )

    def _parts(self, rows: Floats, coalitions: Bools) -> Iterator[_Completions]:
        found, placed = self.sampler.donors(rows, coalitions), self.local.embedding.of(rows)
        for (known, at), donors in zip(product(coalitions, range(len(rows))), found, strict=True):
            used = asked = donors[: self.limit]
            checked = np.arange(len(used))
            if self.checks_leaves and len(donors) < len(self.local.rows):
                # A leaf was cut to show no trend, so its bias shows only against other rows.
                near = self.local.neighbors.nearest(rows[at], known, self.beside)[: self.limit]
                shared = np.isin(used, near, assume_unique=True)
                asked = np.append(used, np.setdiff1d(near, used, assume_unique=True))
                checked = np.append(checked[shared], np.arange(len(used), len(asked)))
            weights = self.local.weights(placed[at], known, asked[checked])
            mixed = np.where(known, rows[at], self.local.rows[asked])
            panels = len(self.sizes)
            panel = self.local.clusters[asked[checked]] % panels
            errors = partial(_local_estimate, weights, panel, panels, checked)
            yield _Completions(mixed, len(used), errors)


def _local_estimate(
    weights: Floats, panel: Ints, panels: int, places: Ints | slice, deviations: Floats
) -> tuple[Array, float]:
    """The errors that a nearly unbiased estimate shows: its own noise, and its distance."""
    bias = float(weights @ deviations[places])
    return np.bincount(panel, weights * (deviations[places] - bias), panels), bias
