import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor

import whyfit as wf

lime_tabular = pytest.importorskip("lime.lime_tabular")


def test_exact_values_are_what_the_lime_package_tends_to():
    X = np.random.default_rng(0).lognormal(0, 0.5, size=(3000, 4))
    model = GradientBoostingRegressor(n_estimators=30, random_state=0)
    model.fit(X, X[:, 0] * X[:, 1] * (X[:, 2] > 1) - X[:, 3])
    row = np.array([2.5, 2.0, 1.2, 0.3])
    explainer = lime_tabular.LimeTabularExplainer(X, mode="regression", random_state=0)
    theirs = explainer.explain_instance(row, model.predict, num_samples=60_000)
    ours = wf.lime(wf.Predictor(model, X), row, method="exact")
    values = [value for _, value in sorted(theirs.local_exp[1])]
    assert ours.values[0] == pytest.approx(values, abs=0.03)
    assert ours.intercept[0] == pytest.approx(theirs.intercept[1], abs=0.03)
    assert ours.fidelity[0] == pytest.approx(theirs.score, abs=0.03)
