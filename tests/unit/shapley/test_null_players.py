"""Columns that a model provably ignores get zero, and count against no limit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingRegressor
from sklearn.feature_selection import RFE, SelectKBest, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier

import whyfit as wf
from whyfit._predictor.readers.lineage import columns_read

WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3050))).add_prefix("x")
X = WIDE.iloc[:, :6]
Y = 2 * X["x1"] + 1.5 * X["x4"]


def best(count):
    return SelectKBest(f_regression, k=count)


def only(*columns, step="passthrough"):
    return make_column_transformer((step, list(columns)))


class Peeking(Pipeline):
    def predict(self, X):
        return super().predict(X) + X["x0"].to_numpy()


@pytest.mark.parametrize(
    ("model", "read"),
    [
        (make_pipeline(StandardScaler(), best(2), PCA(1), SVR()), [1, 4]),
        (make_pipeline(only("x5", "x2", step=PCA(1)), SVR()), [2, 5]),
        (make_pipeline(only("x4", "x0", "x1"), best(2), SVR()), [1, 4]),
        (make_pipeline(make_union(best(1), only("x3")), SVR()), [1, 3]),
        (make_pipeline(only("x2", "x3", step=FunctionTransformer(np.fliplr)), SVR()), [2, 3]),
        (VotingRegressor([(n, make_pipeline(only(n), SVR())) for n in ("x0", "x5")]), [0, 5]),
        (RFE(LinearRegression(), n_features_to_select=2), [1, 4]),
        (make_pipeline(PCA(3), best(1), SVR()), range(6)),
        (make_pipeline(FunctionTransformer(lambda t: np.cumsum(t, 1)), best(1), SVR()), range(6)),
        (Peeking([("best", best(1)), ("svr", SVR())]), range(6)),
    ],
)
def test_values_are_those_of_the_game_with_every_player(model, read):
    model.fit(X, Y)
    assert columns_read(model, tuple(X.columns)).tolist() == list(read)
    for explain in (wf.shapley, wf.interactions):
        ours, blind = (
            explain(wf.Predictor(each, X), X[:1], background=X[1:4])
            for each in (model, lambda rows: model.predict(rows))
        )
        np.testing.assert_allclose(ours.values, blind.values, atol=1e-10)


def test_a_wide_table_is_explained_exactly_when_few_columns_are_passed_on():
    model = make_pipeline(best(3), SVR()).fit(WIDE, Y)
    why = wf.shapley(wf.Predictor(model, WIDE[:5]), WIDE[5:6])
    assert why.provenance.exact
    np.testing.assert_array_equal(why.values[0] != 0, model[0].get_support())
    np.testing.assert_allclose(why.values.sum() + why.baseline, model.predict(WIDE[5:6]))


def test_columns_that_no_tree_tests_are_no_players():
    data = WIDE.to_numpy()
    model = DecisionTreeClassifier(max_depth=2, random_state=0).fit(data, Y > 0)
    why = wf.shapley(wf.Predictor(model, data), data[:1], method="exact")
    np.testing.assert_allclose(why.values, wf.shapley(wf.Predictor(model, data), data[:1]).values)


def test_a_dropped_column_still_earns_conditional_credit():
    twins = X.assign(x0=X["x1"] + X["x0"] / 10)[["x0", "x1"]]
    p = wf.Predictor(make_pipeline(only("x1"), LinearRegression()).fit(twins, twins["x1"]), twins)
    why = wf.shapley(p, {"x0": 1.0, "x1": 1.0}, removal="conditional", sampler="gaussian")
    assert why.values[0, 0] > 0.3
