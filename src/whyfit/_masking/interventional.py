"""The game in which unknown players take their cells from background rows, whatever the rest."""

from itertools import product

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
from whyfit._trees.mixed import mixed_scores

_NUMBERS_PER_TASK = 2**21


class _BackgroundGame(Game):
    """`answers` are the model's, for the background's rows."""

    separable = True

    def __init__(
        self, players: Players, background: Background, seed: int, answers: Floats
    ) -> None:
        self.of_column, self.players = players.of_column, len(players)
        self.population, self.cost = background.population, len(background)
        # With nothing sampled, panels serve only to vary the coalitions, and each takes a fit.
        panels = PANELS if background.is_sampled else min(max(12, len(background) // 8), 2 * PANELS)
        self.sizes = panel_sizes(len(background), panels)
        # Panels must be alike, however the table was sorted.
        order = np.random.default_rng([seed, 1]).permutation(len(background))
        self.background = background.rows[order]
        self.panel = np.repeat(np.arange(len(self.sizes)), self.sizes.astype(int))
        self.starts = np.flatnonzero(np.diff(self.panel, prepend=-1))
        shares = background.shares[order]
        self.shares = np.add.reduceat(shares, self.starts)
        self.within = shares / self.shares[self.panel]  # each row's part of its panel's weight
        self.baselines = self.by_panel(answers[order])
        self.unused = self.of_column == NOBODY
        self.z_scores = None  # [panels, players]: the mean z-score of each player's first column
        if background.z_scores is not None:
            first = [np.argmax(self.of_column == player) for player in range(self.players)]
            self.z_scores = self.by_panel(background.z_scores[order][:, first].T).T

    def by_panel(self, predictions: Floats) -> Floats:
        """The mean of each panel, along the last axis."""
        return np.add.reduceat(predictions * self.within, self.starts, axis=-1)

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


class BlackBoxGame(_BackgroundGame):
    """Builds the mixed rows, and asks the model."""

    def __init__(
        self, model: BoundModel, players: Players, background: Background, seed: int
    ) -> None:
        super().__init__(players, background, seed, model.predict(background.rows))
        self.model = model

    def values(self, rows: Floats, present: Bools) -> Floats:
        rows = np.require(rows, requirements=["C", "W"])
        present, others = np.ascontiguousarray(present[:, :, self.of_column]), self.background
        design = self.panel if len(present) > 1 else np.zeros_like(self.panel)
        width, draws = rows.shape[1], self.draws
        per_call = rows_per_mixture(width)
        worth = np.empty((len(rows) * present.shape[1], len(self.sizes)))
        for block in spans(len(worth), max(1, per_call // draws)):
            predictions = np.empty((block.stop - block.start) * draws)
            for batch in spans(len(predictions), per_call):
                mixed = np.empty((batch.stop - batch.start, width))
                mix_rows(rows, others, present, design, block.start * draws + batch.start, mixed)
                predictions[batch] = self.model.predict(mixed)
            worth[block] = self.by_panel(predictions.reshape(-1, draws))
        return np.ascontiguousarray(worth.reshape(len(rows), -1, len(self.sizes)).swapaxes(1, 2))


class StructureGame(_BackgroundGame):
    """Adds up the model's own parts, on mixed rows that are never built. Threads can share it.

    The structure must have been checked against the `answers`.
    """

    def __init__(
        self,
        structure: Structure,
        players: Players,
        background: Background,
        seed: int,
        answers: Floats,
    ) -> None:
        super().__init__(players, background, seed, answers)
        self.structure, self.has_trees = structure, len(structure.trees.score) > 0
        self.by_row = self.has_trees or bool(structure.joint)
        self.inputs, self.terms = self._parts(self.background)
        self.unused = ~np.isin(np.arange(len(self.of_column)), structure.columns_used())

    def _parts(self, rows: Floats) -> tuple[Floats, Floats]:
        """The inputs, and the terms ``[rows, scores, columns]``. Either is empty if not needed."""
        parts, scores = self.structure, range(self.structure.n_scores)
        inputs = parts.inputs.of(rows) if self.by_row else rows[:, :0]
        if not len(parts.weights):
            return inputs, np.empty((len(rows), len(scores), 0))
        return inputs, np.stack([parts.terms(rows, score) for score in scores], axis=1)

    def _scores(self, inputs: Floats, terms: Floats, others: Bools, known: Bools) -> Floats:
        """``[rows, coalitions, background rows, scores]``, for the `known` columns of some rows."""
        parts, scores = self.structure, self.structure.intercept
        if terms.size:
            own = scores + np.einsum("kd,rsd->rks", 1.0 * known, terms)
            scores = own[:, :, None] + np.einsum("kd,msd->kms", 1.0 * ~known, self.terms[others])
        if not self.by_row:
            return scores
        theirs, taken = self.inputs[others], known[:, parts.inputs.owner]
        if self.has_trees:
            scores = scores + mixed_scores(parts.trees, inputs[0], theirs, taken)[None]
        for joint in parts.joint:
            scores = scores + joint.mixed_scores(inputs[0], theirs, taken)[None]
        if parts.joint and not np.isfinite(scores).all():
            raise ValueError(
                "The model gives no finite number for some mixed rows. It must return one for "
                "every row. Join the columns that cannot be mixed with groups=."
            )
        return scores

    def values(self, rows: Floats, present: Bools, slopes: Floats | None = None) -> Floats:
        """With `slopes` ``[rows, background rows, scores]``, less those times the scores."""
        worth = np.empty((len(rows), len(self.sizes), present.shape[1]))
        (inputs, terms), shared = self._parts(rows), len(present) == 1
        numbers = 4 * self.draws * self.structure.n_scores // len(present)  # for one coalition

        def play(task: tuple[slice, int]) -> None:
            some, design = task
            others, width = shared | (self.panel == design), 2 * rows.shape[1] + inputs.shape[1]
            for block in spans(
                present.shape[1], rows_per_batch(len(terms[some]) * numbers + width)
            ):
                known = present[design, block][:, self.of_column]
                scores = self._scores(inputs[some], terms[some], others, known)
                predictions = self.structure.link.apply(scores)
                if slopes is not None:
                    for at, slope in enumerate(slopes[some, others].transpose(2, 0, 1)):
                        predictions = predictions - scores[..., at] * slope[:, None]
                if shared:
                    worth[some, :, block] = self.by_panel(predictions).swapaxes(1, 2)
                else:
                    worth[some, design, block] = (predictions * self.within[others]).sum(axis=2)

        # Trees are walked row by row, while terms are so quick that rows must share a task.
        at_once = 1 if self.by_row else max(1, _NUMBERS_PER_TASK // (numbers * present.shape[1]))
        on_threads(play, product(spans(len(rows), at_once), range(len(present))))
        return worth
