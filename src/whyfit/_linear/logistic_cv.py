"""`LogisticNet`, with its penalty chosen by held-out log loss."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from whyfit._arrays import Floats, Ints
from whyfit._checks import counted, one_of, real_number, warn
from whyfit._linear.folds import splits_for, usable_splits
from whyfit._linear.inputs import read_threads
from whyfit._linear.logistic import LogisticBase, LogisticProblem, derived_alphas
from whyfit._linear.plots import Trace, cv_plot, path_plot
from whyfit._linear.selection import RULES, Curve, best_ratio, checked_numbers, read_alphas
from whyfit._parallel import on_blas_threads, serial_blas, spans
from whyfit._settings import settings
from whyfit._solver.design import design_of
from whyfit._solver.path import Solver

_SCORES_AT_ONCE = 20


class _Traced(NamedTuple):
    values: Floats  # at each alpha: a fold's held-out loss, or the coefficients of all rows
    unfinished: int


class LogisticNetCV(LogisticBase):
    """`LogisticNet`, with alpha and `l1_ratio` chosen by cross-validated log loss.

    It costs ``cv + 1`` paths for each `l1_ratio`, run on threads. The least held-out loss is
    optimistic as an estimate of future loss, since it was used to choose.

    Parameters
    ----------
    l1_ratio
        The lasso's share of the penalty, or a list to choose from.
    alphas
        The alphas to try, or how many, starting at the weakest that removes every column.
    eps
        The smallest alpha of that grid, as a share of the largest.
    cv
        A number of stratified folds, any scikit-learn splitter, or pairs of row positions.
    rule
        ``"min"`` takes the alpha with the least held-out loss, ``"1se"`` the largest within one
        standard error of that.
    fit_intercept, standardize, penalty_factor, class_weight, tol, max_iter
        As for `LogisticNet`. Standardising is done inside each fold, and the weights count in the
        held-out loss too.
    n_jobs
        Threads, by default those of `settings`.

    Attributes
    ----------
    alpha_, l1_ratio_
        What was chosen.
    alphas_, loss_path_
        The grid, descending, and the held-out loss ``[alpha, fold]``. With several values of
        `l1_ratio`, both have a first axis for those.
    coef_path_
        The coefficients ``[alpha, score, column]`` on all rows, for the chosen `l1_ratio`.
    coef_, intercept_, dual_gap_, n_nonzero_, n_iter_
        As for `LogisticNet`.

    Examples
    --------
    >>> import whyfit as wf
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = wf.LogisticNetCV(l1_ratio=1.0, standardize=True, rule="1se").fit(X, y)
    >>> model.coef_.shape, model.score(X, y) > 0.98
    ((3, 13), True)
    """

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        alphas: Any = 100,
        eps: float = 1e-3,
        cv: Any = None,
        rule: str = "min",
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        class_weight: Any = None,
        tol: float = 1e-6,
        max_iter: int = 200,
        n_jobs: int | None = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.rule = rule
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty, then fit all rows. `groups` goes to the splitter."""
        ratios = checked_numbers("l1_ratio", self.l1_ratio, high=1.0).tolist()
        rule, given = one_of("rule", self.rule, RULES), read_alphas(self.alphas)
        problem = self._problem(X, y, sample_weight)
        labels = self.classes_[problem.loss.targets.astype(np.intp)]
        splits = splits_for(self.cv, problem.matrix, labels, classifier=True, groups=groups)
        splits = usable_splits(splits, problem.loss)
        with settings(threads=read_threads(self.n_jobs)), serial_blas():
            solver, self._spread = problem.solver()
            grids = self._grids(solver, ratios, given)
            losses, paths = _search(problem, splits, ratios, grids)
            best = best_ratio(losses)
            self._curve = curve = Curve.of_folds(grids[best], losses[best])
            chosen, path = curve.choose(rule), paths[best]
            self.alpha_, self.l1_ratio_ = float(curve.alphas[chosen]), ratios[best]
            solver.restart(path[chosen])
            self._finish(problem, solver, self.alpha_, self.l1_ratio_)
        self.coef_path_ = np.array([problem.uncentred(solver, coefs)[0] for coefs in path])
        self.coef_path_[chosen] = self.coef_
        several = slice(None) if len(ratios) > 1 else 0
        self.alphas_, self.loss_path_ = grids[several], losses[several]
        self._warn_at_edge(chosen, derived=isinstance(given, int))
        return self

    def _grids(self, solver: Solver, ratios: list[float], given: int | Floats) -> Floats:
        if not isinstance(given, int):
            return np.tile(given, (len(ratios), 1))
        eps = real_number("eps", self.eps, high=1.0, above=True)
        return np.array([derived_alphas(solver, ratio, eps, given) for ratio in ratios])

    def _warn_at_edge(self, chosen: int, *, derived: bool) -> None:
        """Only where going further could help: the loss still falls, or columns remain."""
        curve = self._curve
        if chosen == 0 and (derived or self.n_nonzero_ == 0):
            return
        if curve.best == len(curve.alphas) - 1:
            recent = curve.mean[curve.alphas <= max(2 * curve.alphas[-1], *curve.alphas[-2:])]
            if recent[0] - recent[-1] < 1e-3 * curve.mean.max():
                return
        lower = "Lower eps" if derived else "Add smaller alphas"
        if not self.standardize:
            lower += ", or set standardize=True if the columns differ much in scale"
        curve.warn_at_edge(lower=f"{lower}.", higher="Add larger alphas.")

    def _trace(self) -> Trace:
        check_is_fitted(self, "coef_")
        coefs = self.coef_path_.reshape(len(self.coef_path_), -1)
        return Trace(self._curve.alphas, coefs, self._spread, self.alpha_)

    def plot_path(self, *, ax: Any = None) -> Any:
        """Draw each coefficient against alpha, per standard deviation of its column."""
        return path_plot(self, self._trace(), ax)

    def plot_cv(self, *, ax: Any = None) -> Any:
        """Draw the held-out log loss against alpha, with its standard error over the folds."""
        coefs = self._trace().coefs
        return cv_plot(self, self._curve, coefs, "log loss", ax)


def _search(
    problem: LogisticProblem, splits: list[tuple[Ints, Ints]], ratios: list[float], grids: Floats
) -> tuple[Floats, list[Floats]]:
    """The held-out losses ``[l1_ratio, alpha, fold]``, and each l1_ratio's path on all rows."""

    def trace(job: tuple[int, tuple[Ints, Ints] | None]) -> _Traced:
        at, split = job
        solver, _ = problem.solver(None if split is None else split[0])
        path = solver.path(grids[at], ratios[at])
        values = path if split is None else _held_out(problem, solver, split[1], path)
        return _Traced(values, solver.unfinished)

    jobs = [(at, split) for at in range(len(ratios)) for split in (None, *splits)]
    traces = on_blas_threads(trace, jobs, "Choosing alpha")
    if unfinished := sum(one.unfinished for one in traces):
        warn(
            f"{counted(unfinished, 'fit')} along the paths did not converge, so the held-out "
            "losses may be off. Raise max_iter or eps, or set standardize=True.",
            ConvergenceWarning,
        )
    by_ratio = [traces[span] for span in spans(len(traces), len(splits) + 1)]
    losses = np.array([[fold.values for fold in own[1:]] for own in by_ratio])
    return losses.transpose(0, 2, 1), [own[0].values for own in by_ratio]


def _held_out(problem: LogisticProblem, solver: Solver, rows: Ints, path: Floats) -> Floats:
    design, loss = design_of(problem.matrix, rows, solver.design.centre), problem.loss.take(rows)
    losses = []
    for span in spans(len(path), max(1, _SCORES_AT_ONCE // loss.width)):
        scores = design.scores(np.hstack(list(path[span])))
        losses += [loss.at(own)[0] for own in np.hsplit(scores, len(path[span]))]
    return np.array(losses)
