"""Whether the model follows one rule on real rows and another on made-up ones.

A surrogate learns the model from real rows, and another from made-up rows. An honest model may
surprise the first, since made-up rows go where real ones never do. But they also surround the real
ones, so it does not surprise the second as well.
"""

import contextlib
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor

from whyfit._arrays import Floats, Ints, differs
from whyfit._audit import synthetic
from whyfit._audit.data_checks import skipped, too_few
from whyfit._audit.result import Check
from whyfit._estimates import standard_error
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Kind
from whyfit._predictor.wrappers import is_a

_FEWEST_ROWS = 100
_ROWS, _CELLS = 1200, 100_000
_KINDS = (
    "with shuffled columns",
    "with half their cells set to typical values",
    "with added noise",
)
_COORDINATES = 16
_WARN, _FAIL = 0.4, 0.9


class _Surrogate(NamedTuple):
    forest: ExtraTreesRegressor
    used: Ints

    @classmethod
    def of(cls, points: Floats, target: Floats, seed: int) -> "_Surrogate":
        centred = points - points.mean(axis=0)
        likeness = np.abs(target @ centred) / (np.linalg.norm(centred, axis=0) + 1e-12)
        used = np.argsort(-likeness, kind="stable")[:_COORDINATES]
        forest = ExtraTreesRegressor(16, min_samples_leaf=3, n_jobs=1, random_state=seed % 2**32)
        return cls(forest.fit(points[:, used], target), used)

    def errors(self, points: Floats, target: Floats) -> Floats:
        return np.asarray((self.forest.predict(points[:, self.used]) - target) ** 2)

    def reliance(self, owners: Ints) -> Floats:
        shares = np.bincount(owners[self.used], self.forest.feature_importances_, owners[-1] + 1)
        return shares.astype(np.float64)


def manipulation(model: BoundModel, sources: list[Floats], seed: int) -> Check:
    """Each of the `sources` of real rows is tried, since a disguise may know only one as real."""
    generator = np.random.default_rng([seed, 4])
    count = int(np.clip(_CELLS // len(model.schema), 3 * _FEWEST_ROWS, _ROWS))
    pools = [rows[generator.permutation(len(rows))[:count]] for rows in sources]
    most = max(map(len, pools))
    tried = np.vstack([rows for pool in pools for rows in (pool, generator.permuted(pool, axis=0))])
    varies = differs(tried, tried[0]).any()
    # Trees can hold a disguise, but not those that stand for the curves of one of our own fits.
    is_own = is_a(model.adapter.model, "AdditiveModel", library="whyfit")
    kind: Kind = "tree" if is_own else "linear"
    if varies and choose_route(model, tried, only=kind, quiet=True).structure:
        formula = "sum of curves" if is_own else "linear formula"
        text = f"One {formula} gives the model's answers on real and made-up rows alike."
        return Check("pass", f"{text} Nothing to do.", {"gap": 0.0})
    if most < _FEWEST_ROWS:
        return too_few(most, _FEWEST_ROWS)
    if not varies:
        return skipped("the real rows are all the same, so no others can be made from them.")
    is_opaque = not choose_route(model, tried[:_FEWEST_ROWS], only="tree", quiet=True).structure
    found = [_compare(model, real, is_opaque, seed) for real in pools if len(real) >= _FEWEST_ROWS]
    return max(found, key=lambda check: check.figures["gap"])


def _asked(model: BoundModel, real: Floats, is_opaque: bool, seed: int) -> tuple[Floats, Floats]:
    """The real rows and each of `_KINDS` of made-up ones, stacked; and the model's answers."""
    schema, generator = model.schema, np.random.default_rng([seed, 6])
    shuffled = generator.permuted(real, axis=0)
    rows = np.vstack([real, shuffled, synthetic.half_typical(schema, real, generator)])
    noisy, said = synthetic.noisy(schema, real, generator), None
    if is_opaque:
        # Impossible cells are what gives LIME's rows away, but a model has every right to refuse
        # them, with an error of any type.
        with contextlib.suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            said = replace(model, schema=synthetic.with_fractions(schema)).predict(noisy)
    if said is None:
        noisy = synthetic.tamed(schema, real, noisy)
        try:
            said = model.predict(noisy)
        except ValueError:  # an encoder that knows only the numbers that it saw
            return rows, model.predict(rows)
    return np.vstack([rows, noisy]), np.append(model.predict(rows), said)


def _compare(model: BoundModel, real: Floats, is_opaque: bool, seed: int) -> Check:
    rows, said = _asked(model, real, is_opaque, seed)
    points, owners = synthetic.as_points(model.schema, real, rows)
    points = points.reshape(-1, len(real), len(owners))
    # Ranks within each kind: honest models often drift or flatten away from the data.
    said = np.round(said / (np.abs(said[: len(real)]).max() or 1.0), 12)
    targets = stats.rankdata(said.reshape(-1, len(real)), axis=1) / len(real)
    cut = 2 * len(real) // 3
    surrogates = [
        _Surrogate.of(x[:cut], y[:cut], seed) for x, y in zip(points, targets, strict=True)
    ]

    def surprise(trained_on: int, tested_on: int) -> float:
        """A low bound on the error that comes of having learned from the wrong kind of row."""
        held = points[tested_on, cut:], targets[tested_on, cut:]
        extra = surrogates[trained_on].errors(*held) - surrogates[tested_on].errors(*held)
        spread = max(targets[trained_on].var(), targets[tested_on].var(), 1e-12)
        return float((extra.mean() - 2 * standard_error(extra, widen="none")) / spread)

    gaps = [max(0.0, min(surprise(0, kind), surprise(kind, 0))) for kind in range(1, len(points))]
    worst = int(np.argmax(gaps))
    hidden = surrogates[0].reliance(owners) - surrogates[worst + 1].reliance(owners)
    column = model.schema.names[hidden.argmax()] if hidden.max() > 0.2 else None
    return _verdict(gaps[worst], _KINDS[worst], column)


def _verdict(gap: float, kind: str, column: str | None) -> Check:
    if gap < _WARN:
        text = (
            "The model follows much the same rule on real rows as on the made-up rows that "
            "explainers use. This cannot rule out a disguise that spares these rows. Nothing to do."
        )
        return Check("pass", text, {"gap": gap})
    text = (
        f"The model follows one rule on real rows and another on made-up rows {kind}. What is "
        f"learned from either kind mispredicts the other (gap {gap:.2f}; the limit is {_WARN}). "
    )
    if column is not None:
        text += f"On real rows its answers follow {column!r} far more closely. "
    text += (
        "A model built to fool LIME and SHAP does this, and so may an honest one that extrapolates "
        "badly. Do not rely on its explanations until you have read its code; judge it by its "
        "decisions on real rows."
    )
    return Check("fail" if gap >= _FAIL else "warn", text, {"gap": gap, "column": column})
