"""The training rows that move the model's predictions most."""

from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import counted, one_of, refuse_options, seed, whole_number
from whyfit._estimates import unit_of
from whyfit._influence.newton_step import LeaveOneOut
from whyfit._influence.objective import offsets_of, read_objective
from whyfit._losses.losses import amounts, class_positions
from whyfit._losses.observed import Observed, read_observed
from whyfit._masking.background import Background
from whyfit._parallel import on_blas_threads, serial_blas, spans
from whyfit._predictor.bound import provenance_of
from whyfit._predictor.predictor import Predictor
from whyfit._predictor.refitting.refit import on_refit_threads, require_refittable
from whyfit._predictor.structure import Unreadable
from whyfit._records.result import row_positions
from whyfit._results.examples import Examples
from whyfit._table import read_vector, show_number

_REFITS = 1000
_ROWS_PREDICTED = 1000
_CELLS_AT_ONCE = 2**20  # fixed, so that no setting changes the rounding
_MISFIT = 0.02
_UNCONVERGED = 1e-3  # about the share by which the loss may exceed its minimum
_NOISE_REFITS = 3
_INSTEAD = "similar, which finds the nearest real rows without a refit"


class _Groups(NamedTuple):
    """Sets of rows that are each left out together. Without `cv_groups`, each is one row."""

    rows: Ints  # positions in X, group after group
    sizes: Ints


class _Found(NamedTuple):
    scores: Floats
    algorithm: str
    exact: bool
    details: dict[str, Array]


def influence(
    p: Predictor,
    X: Any,
    y: Any,
    *,
    on: Any = None,
    n: int | None = 10,
    method: str = "auto",
    positions: Any = None,
    budget: int | None = None,
    sample_weight: Any = None,
    cv_groups: Any = None,
    random_state: int = 0,
) -> Examples:
    """The training rows whose removal would change the predictions most.

    Rows are left out one at a time, so a group of near copies can matter greatly while each scores
    little. An influential row may be a mistake, or the only evidence about its kind.

    Parameters
    ----------
    p, X, y
        The predictor, and the rows and target that its model was fitted to. The call is refused if
        fitting to them does not give the model again.
    on
        Rows whose prediction is in question. A score is then their mean prediction with the
        training row, less that without it. By default it is the root mean square of that change
        over `X`. Both are in the predictor's units.
    n
        How many rows to return, largest first; None for all.
    method
        - ``"newton"``: one Newton step per row from a single factorisation, for least squares,
          ridge, lasso, elastic net, logistic regression, Poisson, gamma and Tweedie models, and
          `fit_linear`. It is exact for squared error, except in rows that it marks as approximate.
          A Pipeline's steps and a tuned penalty are held fixed.
        - ``"refit"``: fit a copy of the model once for each row.
        - ``"auto"``: the first that applies.
    positions
        The positions in `X` of the only rows to score.
    budget
        The most rows, or groups, to refit for; 1,000 by default. A call that needs more is refused.
    sample_weight
        The weights that the model was fitted with, if any. A row is left out with all the copies
        that it stands for, and the mean over `X` is weighted.
    cv_groups
        A label for each row, such as its customer. Each group is then left out whole, and is shown
        by its first row, with its ``group`` and ``group_size``.
    random_state
        The seed for a model that has none, and for sampling the rows of `X` that are predicted.

    References
    ----------
    Cook (1977), Detection of influential observation in linear regression.
    Pregibon (1981), Logistic regression diagnostics.

    Examples
    --------
    >>> import numpy as np, whyfit as wf
    >>> X, y = np.array([[0.0], [1], [2], [3], [4]]), np.array([0.0, 1, 2, 3, 9])
    >>> p = wf.Predictor(wf.Ridge(alpha=0).fit(X, y), X)
    >>> found = wf.influence(p, X, y, on=[[4.0]], n=1)
    >>> found.rows, found.scores.round(6)
    (array([[4.]]), array([3.]))
    """
    one_of("method", method, ("auto", "newton", "refit"))
    n, chosen_seed = None if n is None else whole_number("n", n), seed(random_state)
    if method == "newton":
        refuse_options("to method='newton', which refits nothing", budget=budget)
    budget = _REFITS if budget is None else whole_number("budget", budget)
    effect = None if cv_groups is None else "were left out together"
    data = read_observed(p, X, y, sample_weight, cv_groups, chosen_seed, effect)
    model, table, target = data[:3]
    if len(table) < 2:
        raise ValueError("X has 1 row; pass all the rows that the model was fitted to.")
    asked = None
    if on is not None:
        model, rows = model.read(on, "on")
        data, asked = data._replace(model=model), rows.values
    scored, groups = _left_out(data, _positions(positions, len(table)))
    found = _scores(data, asked, groups, method, budget)
    order = np.argsort(-np.abs(found.scores), kind="stable")[:n]
    picked = table.take(scored[order])
    details = {"position": scored[order], "actual": target[scored[order]]}
    what = "row" if data.clusters is None else "row's group"
    if data.clusters is not None:
        details["group"] = read_vector(cv_groups, len(table), "cv_groups")[scored[order]]
        details["group_size"] = groups.sizes[order]
    measure = f"root mean square change of the predictions when the {what} is left out"
    if asked is not None:
        measure = (
            f"how much the {what} raises the {'mean ' * (len(asked) > 1)}prediction in question"
        )
    return Examples(
        picked,
        model.predict(picked.values),
        found.scores[order],
        np.full(len(order), found.exact and len(groups.rows) == len(table)),
        provenance_of(model, found.algorithm, exact=found.exact, seed=chosen_seed),
        measure,
        details=details | {name: cells[order] for name, cells in found.details.items()},
        _title="Most influential training rows",
        _score_name="influence",
    )


def _positions(positions: Any, rows: int) -> Ints:
    try:
        return np.arange(rows) if positions is None else np.unique(row_positions(positions, rows))
    except (IndexError, TypeError):
        raise ValueError(
            f"positions must be among the {rows:,} rows of X; got {positions!r}."
        ) from None


def _left_out(data: Observed, positions: Ints) -> tuple[Ints, _Groups]:
    """The first of the positions in each group that has any, and all the rows of that group."""
    if data.clusters is None:
        return positions, _Groups(positions, np.ones_like(positions))
    labels, first = np.unique(data.clusters[positions], return_index=True)
    order = np.argsort(data.clusters, kind="stable")
    rows = order[np.isin(data.clusters[order], labels)]
    return positions[first], _Groups(rows, np.bincount(data.clusters)[labels])


def _scores(
    data: Observed, asked: Floats | None, groups: _Groups, method: str, budget: int
) -> _Found:
    model, why = data.model, ""
    numbers = class_positions(model, data.y) if model.adapter.classes else amounts(data.y)
    if method != "refit":
        try:
            with serial_blas():
                return _by_newton(data, numbers, asked, groups)
        except Unreadable as reason:
            if method == "newton":
                raise ValueError(
                    f"method='newton' cannot serve this model, because {reason}. Use 'refit'."
                ) from None
            model.note_black_box(reason)
            why = "" if reason.expected else f" No quicker way serves it, because {reason}."
    require_refittable(model, _INSTEAD)
    if len(groups.sizes) > budget:
        raise ValueError(
            f"This model must be refitted once for each of {len(groups.sizes):,} {_unit(data)}s, "
            f"and the budget is {budget:,}. Raise budget=, or name the rows worth trying with "
            f"positions=.{why}"
        )
    return _by_refits(data, asked, groups)


def _unit(data: Observed) -> str:
    return "row" if data.clusters is None else "group"


def _rows_predicted(data: Observed, asked: Floats | None) -> Background:
    if asked is not None:
        return Background(asked)
    seen = data.seen
    weights = data.weights_of(seen)
    rows = Background(
        data.table.values[seen], weights if weights is None or np.ptp(weights) else None
    )
    if len(rows) > _ROWS_PREDICTED:
        data.model.notes.add(
            f"Changes were measured on a sample of {_ROWS_PREDICTED:,} of the {len(rows):,} rows."
        )
    return rows.sample(_ROWS_PREDICTED, data.seed)


def _summary(changes: Floats, signed: bool, weights: Floats | None = None) -> Floats:
    if signed:
        return np.asarray(changes.mean(axis=-1))
    unit = unit_of(changes, axis=-1)
    return np.asarray(unit * np.sqrt(np.average(np.square(changes / unit[..., None]), -1, weights)))


def _by_newton(data: Observed, y: Array, asked: Floats | None, groups: _Groups) -> _Found:
    model, values = data.model, data.table.values
    objective = read_objective(model, values, y, data.weights)
    members, sizes = groups
    starts = sizes.cumsum() - sizes
    solver = LeaveOneOut(objective, np.add.reduceat(objective.weights[members], starts))
    fitted, (width, classes) = _is_at_minimum(data, solver), objective.coefs.shape
    if asked is None and objective.link.is_identity:
        points, weights = objective.inputs, None
        if data.weights is not None:
            points = points * np.sqrt(data.weights / data.weights.mean())[:, None]
        if len(values) > width:  # one made-up row for each input, with the same mean squares
            points = np.linalg.qr(points, "r") * np.sqrt(width / len(values))
    else:
        rows = _rows_predicted(data, asked)
        points, weights = objective.encode(rows.rows), rows.weights
        before = points @ objective.coefs + offsets_of(model, rows.rows)

    def score(batch: Ints) -> tuple[Floats, Array]:
        steps = solver.steps(members[starts[batch, None] + np.arange(sizes[batch[0]])])
        shifts = np.tensordot(steps.changes, points, (1, 1)).swapaxes(1, 2)
        if objective.link.is_identity:
            changes = -objective.answers(shifts)
        else:
            changes = objective.answers(before) - objective.answers(before + shifts)
        return _summary(changes, asked is not None, weights), steps.holds

    batches = []
    for size in np.flatnonzero(np.bincount(sizes)):  # groups of one size are solved together
        alike, cells = (
            np.flatnonzero(sizes == size),
            classes * max(len(points), size * width * classes),
        )
        batches += [alike[some] for some in spans(len(alike), max(1, _CELLS_AT_ONCE // cells))]
    parts, order = on_blas_threads(score, batches, "Influence"), np.concatenate(batches).argsort()
    scores, holds = (np.concatenate(part)[order] for part in zip(*parts, strict=True))
    _note_limits(data, solver, holds)
    is_quadratic = not (objective.classifies or objective.power)
    exact = fitted and is_quadratic and not objective.adapts and bool(holds.all())
    details = {} if holds.all() else {"approximate": ~holds}
    return _Found(scores, f"one Newton step per {_unit(data)}", exact, details)


def _is_at_minimum(data: Observed, solver: LeaveOneOut) -> bool:
    """False if the solver stopped a little short. Raises if these are not the model's rows."""
    misfit = solver.misfit()
    if misfit <= _MISFIT:
        return True
    require_refittable(data.model, _INSTEAD)
    data.require_reproduced(same_rows=True)
    if misfit * solver.active.sum() / len(data.y) > _UNCONVERGED:
        raise Unreadable(
            "its solver stopped far from the best fit (scale the columns, raise max_iter or lower "
            "tol)"
        )
    data.model.notes.add(
        "The solver stopped a little short of the best fit, so scores are approximate."
    )
    return False


def _note_limits(data: Observed, solver: LeaveOneOut, holds: Array) -> None:
    model, count = data.model, counted(int((~holds).sum()), _unit(data))
    if solver.objective.adapts:
        model.notes.add(
            "The scaling, encoding and any tuned penalty were held as fitted; method='refit' "
            "learns them again without each row."
        )
    if not holds.all():
        model.notes.add(
            f"Leaving out any of {count} changes which coefficients are zero, or leaves one "
            "unknown, so their scores are marked as approximate. method='refit' with positions= "
            "gives the true figures."
        )


def _by_refits(data: Observed, asked: Floats | None, groups: _Groups) -> _Found:
    model, values, seed = data.model, data.table.values, data.seed
    data.require_reproduced(same_rows=True)
    points = _rows_predicted(data, asked)
    everyone, signed = np.arange(len(values)), asked is not None

    def answers(rows: Ints) -> Floats:
        return data.refit(values[rows], rows).predict(points.rows)

    def score(rows: Ints) -> Floats:
        return _summary(whole - answers(np.delete(everyone, rows)), signed, points.weights)

    # Leaving a row out also shifts the others, which a model that samples rows takes as a new seed.
    generator = np.random.default_rng(seed)
    orders = [everyone, *(generator.permutation(everyone) for _ in range(_NOISE_REFITS))]
    whole, *again = on_refit_threads(model, answers, orders)
    noise = float(_summary(_summary(whole - np.array(again), signed, points.weights), signed=False))
    scores = np.array(
        on_refit_threads(model, score, np.split(groups.rows, groups.sizes.cumsum()[:-1]))
    )
    model.sent.rows += len(points) * (len(orders) + len(groups.sizes))
    rounding = 1e-6 * float(np.abs(whole).max())
    if noise > rounding:
        say = model.notes.warn if np.abs(scores).max() < 4 * noise else model.notes.add
        say(
            f"Refitting on the same rows in another order already gives a score of about "
            f"{show_number(noise, 2)}. Scores that are not several times that are noise."
        )
    exact = noise <= rounding and not points.is_sampled
    return _Found(scores, f"one refit per {_unit(data)}", exact, {})
