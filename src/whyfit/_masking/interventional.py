"""The game in which unknown players take their cells from background rows, whatever the rest."""

from collections.abc import Callable

import numpy as np

from whyfit._arrays import Bools, Floats, differs
from whyfit._masking.background import Background
from whyfit._masking.batching import rows_per_mixture
from whyfit._masking.game import PANELS, Game, panel_sizes
from whyfit._masking.mixing import mix_rows
from whyfit._masking.players import NOBODY, Players
from whyfit._parallel import on_threads, spans
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.structure import Structure
from whyfit._settings import rows_per_batch
from whyfit._trees.mixed import mixed_predictions


def interventional_game(
    model: BoundModel,
    players: Players,
    background: Background,
    seed: int,
    structure: Structure | None,
) -> Game:
    """`structure` must have been verified; the game is then played on it and not on the model."""
    if structure is None:
        return _BlackBoxGame(model, players, background, seed)
    kind = _TreeGame if structure.kind == "tree" else _LinearGame
    return kind(model, players, background, seed, structure)


class _BlackBoxGame(Game):
    separable = True

    def __init__(
        self, model: BoundModel, players: Players, background: Background, seed: int
    ) -> None:
        self.model, self.of_column, self.players = model, players.of_column, len(players)
        self.population, self.cost = background.population, len(background)
        # With nothing sampled, panels serve only to vary the coalitions, and each takes a fit.
        panels = PANELS if background.is_sampled else min(max(12, len(background) // 8), 2 * PANELS)
        self.sizes = panel_sizes(len(background), panels)
        # Panels must be alike, however the table was sorted.
        order = np.random.default_rng([seed, 1]).permutation(len(background))
        self.background = background.rows[order]
        self.panel = np.repeat(np.arange(len(self.sizes)), self.sizes.astype(int))
        self.starts = np.flatnonzero(np.diff(self.panel, prepend=-1))
        self.baselines = self._by_panel(model.predict(self.background))
        self.unused = self.of_column == NOBODY
        self.z_scores = None  # [panels, players]: the mean z-score of each player's first column
        if background.z_scores is not None:
            first = [np.argmax(self.of_column == player) for player in range(self.players)]
            self.z_scores = self._by_panel(background.z_scores[order][:, first].T).T

    def _by_panel(self, predictions: Floats) -> Floats:
        return np.add.reduceat(predictions, self.starts, axis=-1) / self.sizes

    def draw_error(self, by_panel: Floats) -> Floats:
        """What a balanced column explains of the spread counts only as far as its mean is off."""
        if self.z_scores is None:
            return super().draw_error(by_panel)
        scores = self.z_scores
        if by_panel.shape[-1] != self.players:  # interactions, with own effects on the diagonal
            scores = (scores[:, :, None] * np.eye(self.players)).reshape(len(scores), -1)
        off, panels = self.mean(scores), len(scores)
        centred = scores - off
        spread = self.mean(centred**2)
        deviations = by_panel - self.mean(by_panel)[..., None, :]
        slope = self.mean(deviations * centred) / np.where(spread > 1e-12, spread, np.inf)
        left = super().draw_error(deviations - slope[..., None, :] * centred)
        return np.asarray(np.hypot(left * np.sqrt((panels - 1) / (panels - 2)), slope * off))

    def idle(self, row: Floats) -> Bools:
        same = ~differs(self.background, row) | self.unused
        idle = np.ones((self.players, len(self.sizes)), bool)
        np.logical_and.at(idle, self.of_column, np.logical_and.reduceat(same, self.starts).T)
        return idle.T

    def values(self, rows: Floats, present: Bools) -> Floats:
        by_column = present[:, :, self.of_column]
        return self._mixed(rows, self.background, by_column, self.model.predict)

    def _mixed(
        self, rows: Floats, others: Floats, present: Bools, predict: Callable[[Floats], Floats]
    ) -> Floats:
        rows, present = np.require(rows, requirements=["C", "W"]), np.ascontiguousarray(present)
        design = self.panel if len(present) > 1 else np.zeros_like(self.panel)
        width, draws = rows.shape[1], self.draws
        per_call = rows_per_mixture(width)
        worth = np.empty((len(rows) * present.shape[1], len(self.sizes)))
        for block in spans(len(worth), max(1, per_call // draws)):
            predictions = np.empty((block.stop - block.start) * draws)
            for batch in spans(len(predictions), per_call):
                mixed = np.empty((batch.stop - batch.start, width))
                mix_rows(rows, others, present, design, block.start * draws + batch.start, mixed)
                predictions[batch] = predict(mixed)
            worth[block] = self._by_panel(predictions.reshape(-1, draws))
        return np.ascontiguousarray(worth.reshape(len(rows), -1, len(self.sizes)).swapaxes(1, 2))


class _LinearGame(_BlackBoxGame):
    """Mixes each column's term of the score, which spares a Pipeline its encoding."""

    def __init__(
        self,
        model: BoundModel,
        players: Players,
        background: Background,
        seed: int,
        linear: Structure,
    ) -> None:
        super().__init__(model, players, background, seed)
        self.linear, self.scores = linear, linear.n_scores
        self.terms = self._terms(self.background)
        self.unused = ~np.isin(np.arange(len(self.of_column)), linear.columns_used())

    def _terms(self, rows: Floats) -> Floats:
        terms = np.empty((len(rows), self.scores, rows.shape[1]))
        for batch in self.linear.inputs.batches(len(rows)):
            for score in range(self.scores):
                terms[batch, score] = self.linear.terms(rows[batch], score)
        return terms.reshape(len(rows), -1)

    def _predict(self, terms: Floats) -> Floats:
        scores = terms.reshape(len(terms), self.scores, -1).sum(axis=2)
        return self.linear.link.apply(scores + self.linear.intercept)

    def values(self, rows: Floats, present: Bools) -> Floats:
        by_term = present[:, :, np.tile(self.of_column, self.scores)]
        return self._mixed(self._terms(rows), self.terms, by_term, self._predict)


class _TreeGame(_BlackBoxGame):
    """Walks the trees in a compiled kernel, on mixed rows that are never built."""

    def __init__(
        self,
        model: BoundModel,
        players: Players,
        background: Background,
        seed: int,
        trees: Structure,
    ) -> None:
        super().__init__(model, players, background, seed)
        self.trees, self.inputs = trees, trees.inputs.of(self.background)
        self.unused = ~np.isin(np.arange(len(self.of_column)), trees.columns_used())

    def values(self, rows: Floats, present: Bools) -> Floats:
        trees, link = self.trees.trees, self.trees.link
        player = self.of_column[self.trees.inputs.owner]
        worth = np.empty((len(rows), len(self.sizes), present.shape[1]))
        inputs = self.trees.inputs.of(rows)

        def play(task: tuple[int, int]) -> None:
            row, design = task
            shared = len(present) == 1
            others = self.inputs if shared else self.inputs[self.panel == design]
            width = 4 * len(others) * len(trees.base) + len(player)
            for block in spans(present.shape[1], rows_per_batch(width)):
                known = np.ascontiguousarray(present[design, block][:, player])
                predictions = mixed_predictions(trees, link, inputs[row], others, known)
                if shared:
                    worth[row, :, block] = self._by_panel(predictions).T
                else:
                    worth[row, design, block] = predictions.mean(axis=1)

        on_threads(play, [(row, at) for row in range(len(rows)) for at in range(len(present))])
        return worth
