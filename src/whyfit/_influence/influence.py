"""The training rows that move the model's predictions most."""

from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._checks import counted, one_of, refuse_options, seed, whole_number
from whyfit._estimates import unit_of
from whyfit._influence.newton_step import LeaveOneOut
from whyfit._influence.objective import read_objective
from whyfit._losses.losses import amounts, class_positions
from whyfit._losses.observed import Observed, read_observed
from whyfit._masking.background import sample_rows
from whyfit._parallel import on_blas_threads, serial_blas, spans
from whyfit._predictor.bound import BoundModel, provenance_of
from whyfit._predictor.predictor import Predictor
from whyfit._predictor.refitting.refit import on_refit_threads, require_refittable
from whyfit._predictor.structure import Unreadable
from whyfit._records.result import row_positions
from whyfit._results.examples import Examples
from whyfit._table import show_number

_REFITS = 1000
_ROWS_PREDICTED = 1000
_CELLS_AT_ONCE = 2**20  # fixed, so that no setting changes the rounding
_MISFIT = 0.02
_UNCONVERGED = 1e-3  # about the share by which the loss may exceed its minimum
_NOISE_REFITS = 3
_INSTEAD = "similar, which finds the nearest real rows without a refit"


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
          ridge, lasso, elastic net, logistic regression and `fit_linear`. It is exact for squared
          error, except in rows that it marks as approximate. A Pipeline's steps and a tuned
          penalty are held fixed.
        - ``"refit"``: fit a copy of the model once for each row.
        - ``"auto"``: the first that applies.
    positions
        The positions in `X` of the only rows to score.
    budget
        The most rows to refit for; 1,000 by default. A call that needs more is refused.
    sample_weight
        The weights that the model was fitted with, if any.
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
    data = read_observed(p, X, y, sample_weight, None, chosen_seed, None)
    model, table, target = data[:3]
    if len(table) < 2:
        raise ValueError("X has 1 row; pass all the rows that the model was fitted to.")
    numbers, asked = (
        class_positions(model, target) if model.adapter.classes else amounts(target),
        None,
    )
    if on is not None:
        model, rows = model.read(on, "on")
        data, asked = data._replace(model=model), rows.values
    scored = _positions(positions, len(table))
    found, why = None, ""
    if method != "refit":
        try:
            with serial_blas():
                found = _by_newton(data, numbers, asked, scored)
        except Unreadable as reason:
            if method == "newton":
                raise ValueError(
                    f"method='newton' cannot serve this model, because {reason}. Use 'refit'."
                ) from None
            model.note_black_box(reason)
            why = "" if reason.expected else f" No quicker way serves it, because {reason}."
    if found is None:
        require_refittable(model, _INSTEAD)
        if len(scored) > budget:
            raise ValueError(
                f"This model must be refitted once for each of {len(scored):,} rows, and the "
                f"budget is {budget:,}. Raise budget=, or name the rows worth trying with "
                f"positions=.{why}"
            )
        found = _by_refits(data, asked, scored)
    order = np.argsort(-np.abs(found.scores), kind="stable")[:n]
    picked = table.take(scored[order])
    details = {"position": scored[order], "actual": target[scored[order]]}
    measure = "root mean square change of the predictions when the row is left out"
    if asked is not None:
        measure = f"how much the row raises the {'mean ' * (len(asked) > 1)}prediction in question"
    return Examples(
        picked,
        model.predict(picked.values),
        found.scores[order],
        np.full(len(order), found.exact and len(scored) == len(table)),
        provenance_of(model, found.algorithm, exact=found.exact, seed=chosen_seed),
        measure,
        details=details | {name: cells[order] for name, cells in found.details.items()},
        _title="Most influential training rows",
        _score_name="influence",
    )


def _positions(positions: Any, rows: int) -> Ints:
    try:
        return np.unique(row_positions(slice(None) if positions is None else positions, rows))
    except (IndexError, TypeError):
        raise ValueError(
            f"positions must be among the {rows:,} rows of X; got {positions!r}."
        ) from None


def _rows_predicted(model: BoundModel, values: Floats, seed: int) -> Floats:
    if len(values) > _ROWS_PREDICTED:
        model.notes.add(
            f"Changes were measured on a sample of {_ROWS_PREDICTED:,} of the {len(values):,} rows."
        )
    return sample_rows(values, _ROWS_PREDICTED, seed)


def _summary(changes: Floats, signed: bool) -> Floats:
    if signed:
        return np.asarray(changes.mean(axis=-1))
    unit = unit_of(changes, axis=-1)
    return np.asarray(unit * np.sqrt(np.square(changes / unit[..., None]).mean(axis=-1)))


def _by_newton(data: Observed, y: Array, asked: Floats | None, scored: Ints) -> _Found:
    model, values, seed = data.model, data.table.values, data.seed
    objective = read_objective(model, values, y, data.weights)
    solver, (width, classes) = LeaveOneOut(objective), objective.coefs.shape
    fitted = _is_at_minimum(data, solver)
    if asked is not None:
        points = objective.encode(asked)
    elif objective.link.is_identity and len(values) > width:
        # As few made-up rows as there are inputs, with the same mean squares.
        points = np.linalg.qr(objective.inputs, "r") * np.sqrt(width / len(values))
    elif objective.link.is_identity:
        points = objective.inputs
    else:
        points = _rows_predicted(model, objective.inputs, seed)
    before = points @ objective.coefs

    def score(rows: slice) -> tuple[Floats, Array]:
        steps = solver.steps(rows)
        shifts = np.tensordot(steps.changes, points, (1, 1)).swapaxes(1, 2)
        changes = -objective.answers(shifts)
        if not objective.link.is_identity:
            changes = objective.answers(before) - objective.answers(before + shifts)
        return _summary(changes, asked is not None), steps.holds

    size = max(1, _CELLS_AT_ONCE // (classes * max(len(points), width * classes)))
    parts = on_blas_threads(score, spans(len(values), size), "Influence")
    scores, holds = (np.concatenate(part)[scored] for part in zip(*parts, strict=True))
    _note_limits(model, solver, holds)
    exact = fitted and not (objective.classifies or objective.adapts) and bool(holds.all())
    details = {} if holds.all() else {"approximate": ~holds}
    return _Found(scores, "one Newton step per row", exact, details)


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


def _note_limits(model: BoundModel, solver: LeaveOneOut, holds: Array) -> None:
    if solver.objective.adapts:
        model.notes.add(
            "The scaling, encoding and any tuned penalty were held as fitted; method='refit' "
            "learns them again without each row."
        )
    if not holds.all():
        model.notes.add(
            f"Leaving out any of {counted(int((~holds).sum()), 'row')} changes which coefficients "
            "are zero, so their scores are marked as approximate. method='refit' with positions= "
            "gives the true figures."
        )


def _by_refits(data: Observed, asked: Floats | None, scored: Ints) -> _Found:
    model, values, seed = data.model, data.table.values, data.seed
    data.require_reproduced(same_rows=True)
    points = _rows_predicted(model, values, seed) if asked is None else asked
    everyone, signed = np.arange(len(values)), asked is not None

    def answers(rows: Ints) -> Floats:
        return data.refit(values[rows], rows, rows).predict(points)

    # Leaving a row out also shifts the others, which a model that samples rows takes as a new seed.
    generator = np.random.default_rng(seed)
    orders = [everyone, *(generator.permutation(everyone) for _ in range(_NOISE_REFITS))]
    whole, *again = on_refit_threads(model, answers, orders)
    noise = float(_summary(_summary(whole - np.array(again), signed), signed=False))
    scores = np.array(
        on_refit_threads(
            model, lambda at: _summary(whole - answers(np.delete(everyone, at)), signed), scored
        )
    )
    model.sent.rows += len(points) * (len(orders) + len(scored))
    rounding = 1e-6 * float(np.abs(whole).max())
    if noise > rounding:
        say = model.notes.warn if np.abs(scores).max() < 4 * noise else model.notes.add
        say(
            f"Refitting on the same rows in another order already gives a score of about "
            f"{show_number(noise, 2)}. Scores that are not several times that are noise."
        )
    sampled = asked is None and len(points) < len(values)
    return _Found(scores, "one refit per row", noise <= rounding and not sampled, {})
