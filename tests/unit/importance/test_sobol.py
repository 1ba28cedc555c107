"""Sobol indices against closed forms and sums over a full grid."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier

import whyfit as wf


def uniform_columns(rows, columns):
    """Evenly spaced, so that each column's own distribution is as good as uniform."""
    rng, grid = np.random.default_rng(0), (np.arange(rows) + 0.5) / rows
    return np.column_stack([rng.permutation(grid) for _ in range(columns)])


def ishigami(x):
    return np.sin(x[:, 0]) + 7 * np.sin(x[:, 1]) ** 2 + 0.1 * x[:, 2] ** 4 * np.sin(x[:, 0])


ISHIGAMI = wf.Predictor(ishigami, np.pi * (2 * uniform_columns(2000, 3) - 1))
ALONE = np.array([(1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0])
TOGETHER = 0.01 * np.pi**8 * 8 / 225
TRUTH = {
    "first_order": ALONE / (ALONE.sum() + TOGETHER),
    "total": (ALONE + TOGETHER * np.array([1, 0, 1])) / (ALONE.sum() + TOGETHER),
}


def test_the_ishigami_function_has_its_known_indices():
    found = wf.sobol(ISHIGAMI, n_samples=2**15)
    assert found.details["first_order"] == pytest.approx([0.3139, 0.4424, 0], abs=0.01)
    assert found.values == pytest.approx([0.5576, 0.4424, 0.2437], abs=0.01)


def test_sobol_intervals_cover_at_about_their_nominal_rate():
    runs = [wf.sobol(ISHIGAMI, n_samples=1024, random_state=seed).details for seed in range(60)]
    for name, truth in TRUTH.items():
        covered = [(run[f"{name}_low"] < truth) & (truth < run[f"{name}_high"]) for run in runs]
        assert 0.9 <= np.mean(covered) <= 0.99


def test_indices_do_not_depend_on_the_level_or_scale_of_the_prediction():
    moved = wf.Predictor(lambda x: 1e6 - 3 * ishigami(x), ISHIGAMI._bound.data)
    for name, values in wf.sobol(ISHIGAMI, n_samples=256).details.items():
        assert wf.sobol(moved, n_samples=256).details[name] == pytest.approx(values, abs=1e-8)


def test_categories_gaps_and_groups_match_sums_over_the_full_grid():
    levels = [["a", "b", "c"], [1.0, 4.0, np.nan], [(0, 5), (1, 7)], [0, 1]]
    cells = [(kind, size, *pair, idle) for kind, size, pair, idle in itertools.product(*levels)]
    X = pd.DataFrame(cells, columns=["kind", "size", "u", "v", "idle"])

    def model(t):
        return (t.kind == "b") * t["size"].fillna(-2) * t.u + t.v / 2 + t["size"].isna()

    grid = model(X).to_numpy().reshape(3, 3, 2, 2)
    first = [grid.mean(axis=tuple({0, 1, 2, 3} - {at})).var() for at in range(4)] / grid.var()
    total = [grid.var(axis=at).mean() for at in range(4)] / grid.var()
    found = wf.sobol(wf.Predictor(model, X), groups={"uv": ["u", "v"]}, n_samples=2**17)
    assert found.details["first_order"] == pytest.approx(first, abs=0.02)
    assert found.values == pytest.approx(total, abs=0.02)
    assert found.values[3] == found.details["first_order"][3] == found.std_error[3] == 0


def test_the_tree_route_gives_the_indices_of_the_black_box():
    X = uniform_columns(300, 4)
    model = GradientBoostingClassifier(n_estimators=10).fit(X, X[:, :3].prod(axis=1) > 0.1)
    fast = wf.sobol(wf.Predictor(model, X, units="probability"), n_samples=256)
    slow = wf.sobol(wf.Predictor(lambda x: model.predict_proba(x)[:, 1], X), n_samples=256)
    assert "tree" in fast.provenance.algorithm
    for name, values in slow.details.items():
        assert fast.details[name] == pytest.approx(values, abs=1e-10)


def test_dependent_columns_get_a_warning_until_they_are_grouped():
    X = uniform_columns(500, 3)
    X[:, 2] += 2 * X[:, 0]
    p = wf.Predictor(lambda x: x.sum(axis=1), X)
    with pytest.warns(wf.ReliabilityWarning, match="'x0' and 'x2' are not"):
        wf.sobol(p, n_samples=64)
    assert wf.sobol(p, groups="auto").values == pytest.approx([10 / 11, 1 / 11], abs=0.02)


def test_a_constant_prediction_has_no_shares():
    found = wf.sobol(wf.Predictor(lambda x: x[:, 0] + 0.1, np.ones((1, 2))), n_samples=64)
    assert found.values.tolist() == [0, 0]
    assert "same for every row" in found.provenance.notes[0]
