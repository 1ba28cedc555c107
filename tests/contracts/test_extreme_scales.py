"""Explanations follow a change of scale, even where the squares are beyond float64."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")

X = np.random.default_rng(0).normal(size=(60, 8))
SCALES = (2.0**600, 2.0**-600)


def formula(x):
    return x[:, 0] * x[:, 1] * x[:, 2] + np.sin(x.sum(axis=1))


def box(scale):
    return wf.Predictor(lambda x: scale * formula(x), X)


def linear(scale):
    model = LinearRegression().fit(X, formula(X))
    model.coef_, model.intercept_ = scale * model.coef_, scale * model.intercept_
    return wf.Predictor(model, X)


def tree(scale):
    model = DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, formula(X))
    model.tree_.value[:] *= scale
    return wf.Predictor(model, X)


@pytest.mark.parametrize(
    ("model", "explain", "options"),
    [
        (box, wf.shapley, {"budget": 100, "background": X[:2]}),
        (box, wf.shapley, {"budget": 60, "background": 5, "method": "permutation"}),
        (box, wf.shapley, {"budget": 30, "background": 8, "removal": "conditional"}),
        (box, wf.interactions, {"background": 5}),
        (linear, wf.shapley, {"background": 5}),
        (tree, wf.shapley, {"background": 20}),
        (box, wf.lime, {"n_samples": 300, "max_features": 3}),
        (linear, wf.lime, {"max_features": 3}),
        (tree, wf.lime, {"n_samples": 300, "max_features": 3}),
    ],
)
def test_values_and_errors_scale_with_the_model(model, explain, options):
    plain = explain(model(1.0), X[10], **options)
    for scale in SCALES:
        scaled = explain(model(scale), X[10], **options)
        assert scaled.values / scale == pytest.approx(plain.values)
        assert scaled.std_error / scale == pytest.approx(plain.std_error)
        if explain is wf.lime:
            assert scaled.fidelity == pytest.approx(plain.fidelity)


@pytest.mark.parametrize("model", [box, linear, tree])
def test_drift_scales_with_the_model(model):
    plain, *others = (wf.drift(model(s), X[:30], X[30:] + 1, budget=2000) for s in (1.0, *SCALES))
    for scale, scaled in zip(SCALES, others, strict=True):
        assert scaled.values / scale == pytest.approx(plain.values)
        assert scaled.std_error / scale == pytest.approx(plain.std_error)
        assert scaled.details["finding"].tolist() == plain.details["finding"].tolist()


def test_tol_scales_with_the_model():
    def spent(scale):
        options = {"method": "permutation", "background": X[:2], "tol": 0.03 * scale}
        return wf.shapley(box(scale), X[10], **options).provenance.evaluations

    assert spent(SCALES[0]) == spent(1.0) == spent(SCALES[1])


def test_influence_scales_with_the_target():
    plain = wf.influence(linear(1.0), X, formula(X))
    for scale in SCALES:
        scaled = wf.influence(linear(scale), X, scale * formula(X))
        assert scaled.scores / scale == pytest.approx(plain.scores)
        assert scaled.provenance.exact


@pytest.mark.parametrize(
    "explain",
    [
        lambda p, rows: wf.lime(p, rows[0], n_samples=100).values,
        lambda p, rows: wf.lime(p, rows[0], n_samples=100, discretize=False).values,
        lambda p, rows: wf.shapley(p, rows[0], removal="conditional", sampler="neighbors").values,
        lambda p, rows: wf.shapley(p, rows[0], removal="conditional", sampler="gaussian").values,
        lambda p, rows: wf.shapley(p, rows[0], groups="auto").values,
        lambda p, rows: wf.prototypes(rows).scores,
    ],
)
def test_the_scale_of_the_columns_does_not_matter(explain):
    data = np.column_stack([X[:, :2], X[:, 0] + X[:, 2] / 3])

    def found(scale):
        return explain(wf.Predictor(lambda x: formula(x / scale), scale * data), scale * data)

    assert found(SCALES[0]) == pytest.approx(found(1.0)) == found(SCALES[1])
