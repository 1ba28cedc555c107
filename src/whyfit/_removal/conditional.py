"""The game in which unknown players are drawn to suit the known ones."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from itertools import product

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._model.bound import BoundModel
from whyfit._removal.background import Background, sample_rows
from whyfit._removal.batching import rows_per_mixture
from whyfit._removal.donors import Leaves, Neighbors
from whyfit._removal.game import Game, panel_sizes
from whyfit._removal.normal import Copula, Gaussian, suits_copula
from whyfit._removal.players import Players

SAMPLERS = ("neighbors", "gaussian", "copula", "tree")
_MAX_REFERENCE_ROWS = 10_000
_MAX_COLUMNS = 1_000


class Conditioner:
    """A sampler fitted to the background, from which games with any number of draws are made.

    A number given as the background is that of the draws. A sampler fitted to so few rows would
    estimate something else, by a margin that no standard error could count.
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
        whole = rows = model.data if self.may_thin else background.rows
        if self.may_thin and name not in ("gaussian", "copula"):
            rows = sample_rows(whole, max(_MAX_REFERENCE_ROWS, self.asked or 0), seed)
        self.name = name or ("copula" if suits_copula(schema, rows) else "tree")
        self.size = self.asked or len(rows)
        self.sampler: Gaussian | Leaves | Neighbors
        if self.name in ("gaussian", "copula"):
            self.sampler = (Gaussian if name == "gaussian" else Copula)(schema, rows, model.notes)
        else:
            # Shuffled, so that the first donors of any set are a fair sample of it.
            self.reference = rows[np.random.default_rng([seed, 1]).permutation(len(rows))]
            self.sampler = (Leaves if self.name == "tree" else Neighbors)(schema, self.reference)
        source = f", from {len(rows):,} of the {len(whole):,} rows" if rows is not whole else ""
        model.notes.add(
            f"Unknown features were drawn by the {self.name!r} sampler{source}; the standard "
            "errors do not count how well it fits the data. A feature can earn credit for what it "
            "says of others, even if the model ignores it."
        )

    def gains_from(self, draws: int) -> bool:
        """Whether a game with more than that many draws would be a better one."""
        if self.asked is not None:
            return False
        return isinstance(self.sampler, Gaussian) or (self.may_thin and draws < self.size)

    def game(self, players: Players, draws: int) -> Game:
        if isinstance(self.sampler, Gaussian):
            return _NormalGame(self.model, players, self.sampler, self.asked or draws, self.seed)
        # Only ties make a neighbourhood large, and they are cut only when they run to thousands.
        limit = self.asked or (draws if self.name == "tree" else 32 * draws)
        limit = limit if self.may_thin else len(self.reference)
        return _DonorGame(self.model, players, self.sampler, self.reference, limit)


class _ConditionalGame(Game):
    separable = False  # a coalition costs a fit, which all panels must share
    population = math.inf

    def __init__(self, model: BoundModel, players: Players, sizes: Floats, cost: int) -> None:
        self.model, self.of_column, self.players = model, players.of_column, len(players)
        self.sizes, self.cost = sizes, cost
        nobody = np.zeros((1, 1, self.players), bool)
        self.baselines = self.values(model.data[:1], nobody)[0, :, 0]

    @abstractmethod
    def _completions(self, rows: Floats, coalitions: Bools) -> Iterator[tuple[Floats, Ints]]:
        """For each coalition of known columns and then each row: rows to predict, and panels."""

    def values(self, rows: Floats, present: Bools) -> Floats:
        batches = _packed(self._completions(rows, present[0][:, self.of_column]), rows.shape[1])
        worth = np.vstack([self._worth(mixed, panels) for mixed, panels in batches])
        return np.ascontiguousarray(
            worth.reshape(-1, len(rows), len(self.sizes)).transpose(1, 2, 0)
        )

    def _worth(self, mixed: Floats, panel: list[Ints]) -> Floats:
        """A panel is worth the mean, plus the pull on it of the panel's own draws."""
        predictions, panels = self.model.predict(mixed), len(self.sizes)
        counts = np.array([len(part) for part in panel])
        item = np.repeat(np.arange(len(counts)), counts)
        means = np.bincount(item, predictions) / counts
        slot, size = item * panels + np.concatenate(panel), len(counts) * panels
        pulls = np.bincount(slot, predictions - means[item], size).reshape(-1, panels)
        return np.asarray(means[:, None] + pulls / (counts[:, None] * self.sizes / self.draws))


def _packed(
    parts: Iterator[tuple[Floats, Ints]], width: int
) -> Iterator[tuple[Floats, list[Ints]]]:
    """Whole parts, end to end in batches for the model, with each part's panels."""
    size, held = rows_per_mixture(width), 0
    batch = np.empty((0, width))
    panels: list[Ints] = []
    for mixed, panel in parts:
        if held + len(mixed) > len(batch):
            if panels:
                yield batch[:held], panels
            batch, held, panels = np.empty((max(size, len(mixed)), width)), 0, []
        batch[held : held + len(mixed)] = mixed
        held += len(mixed)
        panels.append(panel)
    yield batch[:held], panels


class _NormalGame(_ConditionalGame):
    def __init__(
        self, model: BoundModel, players: Players, sampler: Gaussian, draws: int, seed: int
    ) -> None:
        sizes = 2 * panel_sizes(max(2, draws // 2))  # a draw and its mirror share a panel
        self.panel = np.repeat(np.arange(len(sizes)), sizes.astype(int))
        self.sampler, self.noise = sampler, sampler.noise(len(self.panel), seed)
        super().__init__(model, players, sizes, len(self.panel))

    def _completions(self, rows: Floats, coalitions: Bools) -> Iterator[tuple[Floats, Ints]]:
        return ((mixed, self.panel) for mixed in self.sampler.fill(rows, coalitions, self.noise))


class _DonorGame(_ConditionalGame):
    """A reference row keeps to one panel, so the errors measure the luck of having these rows."""

    def __init__(
        self,
        model: BoundModel,
        players: Players,
        sampler: Leaves | Neighbors,
        reference: Floats,
        limit: int,
    ) -> None:
        self.sampler, self.reference, self.limit = sampler, reference, limit
        super().__init__(model, players, panel_sizes(len(reference)), min(limit, 128))

    def _completions(self, rows: Floats, coalitions: Bools) -> Iterator[tuple[Floats, Ints]]:
        found = self.sampler.donors(rows, coalitions)
        for (known, row), donors in zip(product(coalitions, rows), found, strict=True):
            used = donors[: self.limit]
            yield np.where(known, row, self.reference[used]), used % len(self.sizes)
