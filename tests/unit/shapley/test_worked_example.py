"""Why was this order held? The published figures need the model of scikit-learn 1.8.0."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from oracles import brute_force_shapley, orders, shapley_of_game
from sklearn.ensemble import HistGradientBoostingClassifier

import whyfit as wf

PUBLISHED = sklearn.__version__ == "1.8.0"
TABLE = orders()
FEATURES = TABLE.drop(columns="fraud")
TRAIN, TEST = FEATURES[:3200], FEATURES[3200:]
BACKGROUND = TRAIN.sample(100, random_state=1)
ORDER = pd.DataFrame([[9600, 10, 6, 0, 1]], columns=FEATURES.columns)


@pytest.fixture(scope="module")
def model():
    return HistGradientBoostingClassifier(
        max_iter=80, max_leaf_nodes=4, min_samples_leaf=50, random_state=0
    ).fit(TRAIN, TABLE["fraud"][:3200])


@pytest.fixture(scope="module")
def p(model):
    return wf.Predictor(model, TRAIN)


def assert_three_decimals(found, published):
    np.testing.assert_allclose(np.squeeze(found), published, rtol=0, atol=5e-4)


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"method": "exact"}, {"method": "kernel", "budget": 32}], ids=str
)
def test_interventional_values(model, p, options, hidden):
    p = wf.Predictor(lambda X: model.decision_function(X), TRAIN) if hidden else p
    why = wf.shapley(p, ORDER, background=BACKGROUND, **options)
    assert why.provenance.exact
    assert why.provenance.algorithm == options.get("method", "exact" if hidden else "tree")
    expected = brute_force_shapley(model.decision_function, ORDER, BACKGROUND)
    np.testing.assert_allclose(why.values, expected, atol=1e-10)
    if PUBLISHED:
        assert_three_decimals(why.values, [1.578, 0.595, 1.644, -0.268, 0.799])
        assert_three_decimals([why.baseline, why.prediction], [-3.457, 0.892])


def test_probability_units(model, p):
    why = wf.shapley(p.replace(units="probability"), ORDER, background=BACKGROUND)
    expected = brute_force_shapley(lambda X: model.predict_proba(X)[:, 1], ORDER, BACKGROUND)
    np.testing.assert_allclose(why.values, expected, atol=1e-10)
    if PUBLISHED:
        assert_three_decimals(why.prediction, 0.709)


def test_tree_path_values(model, p):
    row = ORDER.to_numpy()[0]

    def expectation(nodes, at, mask):
        node = nodes[at]
        if node["is_leaf"]:
            return node["value"]
        children, feature = (node["left"], node["right"]), node["feature_idx"]
        if mask >> feature & 1:
            return expectation(nodes, children[int(row[feature] > node["num_threshold"])], mask)
        sums = (nodes[child]["count"] * expectation(nodes, child, mask) for child in children)
        return sum(sums) / node["count"]

    game = [sum(expectation(t.nodes, 0, mask) for (t,) in model._predictors) for mask in range(32)]
    why = wf.shapley(p, ORDER, removal="tree_path")
    assert why.provenance.algorithm == "tree"
    np.testing.assert_allclose(why.values, shapley_of_game(np.array([game])), atol=1e-10)
    if PUBLISHED:
        assert_three_decimals(why.values, [1.540, 0.592, 1.632, -0.216, 0.790])


def test_mean_absolute_values_on_the_test_set(model, p):
    why = wf.shapley(p, TEST, background=BACKGROUND)
    expected = brute_force_shapley(model.decision_function, TEST[::40], BACKGROUND)
    np.testing.assert_allclose(why.values[::40], expected, atol=1e-10)
    if PUBLISHED:
        assert_three_decimals(np.abs(why.values).mean(axis=0), [0.786, 0.064, 0.494, 0.093, 0.277])


def test_conditional_values_from_the_50_nearest_rows(model, p):
    gaps = ((TRAIN - ORDER.iloc[0]) / TRAIN.std()).to_numpy() ** 2
    game = []
    for mask in range(32):
        known = [j for j in range(5) if mask >> j & 1]
        distance = gaps[:, known].sum(axis=1).round(12)
        near = TRAIN[distance <= np.sort(distance)[49]]
        mixed = near.assign(**ORDER.iloc[0, known])
        game.append(model.decision_function(mixed).mean())
    why = wf.shapley(p, ORDER, removal="conditional", sampler="neighbors")
    np.testing.assert_allclose(why.values, shapley_of_game(np.array([game])), atol=1e-10)
    if PUBLISHED:
        assert_three_decimals(why.baseline, -3.446)
        # Those figures broke ties arbitrarily: for `night` alone, they rest on 50 rows of hundreds.
        np.testing.assert_allclose(why.values[0], [1.016, 1.205, 1.312, -0.024, 0.829], atol=0.1)


@pytest.mark.parametrize(("budget", "plain"), [(14, 0.237), (20, 0.074)])
def test_few_coalitions_beat_plain_kernel_shap(model, p, budget, plain):
    exact = brute_force_shapley(model.decision_function, ORDER, BACKGROUND)
    options = {"method": "kernel", "budget": budget, "background": BACKGROUND}
    runs = [wf.shapley(p, ORDER, random_state=seed, **options) for seed in range(9)]
    assert 0 < np.median([np.abs(why.values - exact).max() for why in runs]) < plain / 2


def test_eight_coalitions_are_too_few(p):
    with pytest.raises(ValueError, match="at least 14"):
        wf.shapley(p, ORDER, method="kernel", budget=8)


def test_the_two_correlated_pairs_are_found(p):
    why = wf.shapley(p, ORDER, groups="auto")
    assert why.features == ("amount + items", "acct_days + past_orders", "night")
