"""The choice of alpha and `l1_ratio` by cross-validation, for every elastic net."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from whyfit._arrays import Floats
from whyfit._linear.plots import Trace, path_plot
from whyfit._linear.selection import Curve, best_ratio, checked_numbers, read_alphas
from whyfit._parallel import on_blas_threads


class Paths(Protocol):
    """What a search asks of a solver. The last two methods are called from several threads."""

    costly_folds: bool  # so costly to prepare that each should serve every l1_ratio at once

    def grid(self, l1_ratio: float, eps: object, count: int) -> Floats:
        """Alphas from the weakest that removes every column."""

    def held_out(self, fold: int, tries: list[tuple[float, Floats]]) -> list[Floats]:
        """The fold's held-out losses, for each l1_ratio and its alphas."""

    def follow(self, l1_ratio: float, alphas: Floats) -> None:
        """Find the path on all rows, and keep it."""


class Searched(NamedTuple):
    grids: Floats  # [l1_ratio, alpha]
    losses: Floats  # [l1_ratio, alpha, fold]
    l1_ratio: float
    chosen: int  # the position of `alpha_` in its grid
    derived: bool  # whether the grids come from the data


class PathCV(BaseEstimator):  # type: ignore[misc]
    """An estimator with `alphas`, `eps` and `rule`. A fit calls `_search`, then sets `_trace`."""

    _loss_name: str
    _trace: Trace

    def _search(self, paths: Paths, folds: int) -> Searched:
        ratios = checked_numbers("l1_ratio", getattr(self, "l1_ratio", 1.0), high=1.0).tolist()
        if isinstance(given := read_alphas(self.alphas), int):
            grids = np.array([paths.grid(ratio, self.eps, given) for ratio in ratios])
        else:
            grids = np.tile(given, (len(ratios), 1))
        losses, every = np.empty((*grids.shape, folds)), list(range(len(ratios)))

        def work(job: tuple[int, list[int]] | None) -> None:
            if job is None:
                paths.follow(ratios[0], grids[0])
            else:
                fold, own = job
                losses[own, :, fold] = paths.held_out(fold, [(ratios[k], grids[k]) for k in own])

        batches = [every] if paths.costly_folds else [[k] for k in every]
        jobs = [(fold, own) for own in batches for fold in range(folds)]
        # With one ratio, the path on all rows need not wait for the folds.
        on_blas_threads(work, [None, *jobs] if len(ratios) == 1 else jobs, "Cross-validating")
        best = best_ratio(losses)
        if len(ratios) > 1:
            paths.follow(ratios[best], grids[best])
        self._curve = Curve.of_folds(grids[best], losses[best])
        chosen = self._curve.choose(self.rule)
        self.alpha_ = float(grids[best, chosen])
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[best]
        return Searched(grids, losses, ratios[best], chosen, isinstance(given, int))

    def plot_path(self, *, ax: Any = None) -> Any:
        """Draw each coefficient against alpha, per standard deviation of its column."""
        check_is_fitted(self, "coef_")
        return path_plot(self, self._trace, ax)

    def plot_cv(self, *, ax: Any = None) -> Any:
        """Draw the held-out loss against alpha, with its standard error over the folds."""
        from whyfit._linear.plot_paths import draw_cv

        check_is_fitted(self, "coef_")
        ratio = f" at l1_ratio = {self.l1_ratio_:g}" if hasattr(self, "l1_ratio_") else ""
        return draw_cv(
            *self._curve,
            chosen=self.alpha_,
            n_nonzero=(self._trace.coefs != 0).sum(axis=1),
            y_label=f"Held-out {self._loss_name}",
            title=f"{type(self).__name__}: cross-validation{ratio}",
            ax=ax,
        )
