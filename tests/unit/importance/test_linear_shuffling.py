import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whyfit as wf

rng = np.random.default_rng(0)
# Few distinct rows among the columns that count, so that the AUC rests on ties.
TABLE = pd.DataFrame(rng.integers(3, size=(900, 24)) / 7).add_prefix("c")
TABLE["town"] = rng.choice(["Leeds", "York", "Bath"], 900)
SCORE = (7 * TABLE.c0 - 4 * TABLE.c5 + (TABLE.town == "York") + rng.normal(size=900)).to_numpy()
GROUPS = {"apart": ["town", "c0", "c3"]}


class Hidden:
    """The same model, with insides that cannot be read."""

    def __init__(self, model):
        for name in ("predict", "predict_proba", "classes_"):
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))


def fitted(last, y):
    used = ("passthrough", ["c0", "c3", "c5"])
    steps = make_column_transformer((OneHotEncoder(), ["town"]), used)
    return make_pipeline(steps, last).fit(TABLE[:300], y[:300])


@pytest.mark.parametrize(
    ("last", "y", "options"),
    [
        (LinearRegression(), SCORE, {"groups": GROUPS}),
        (PoissonRegressor(alpha=0.01), np.exp(SCORE / 2).round(), {"loss": "mae"}),
        (LogisticRegression(), SCORE > 1, {"loss": "auc"}),
        (LogisticRegression(), SCORE > 1, {"loss": "auc", "groups": GROUPS}),
        (LogisticRegression(), np.digitize(SCORE, [0, 1.5]), {}),
        (LogisticRegression(), np.digitize(SCORE, [0, 1.5]), {"loss": "error"}),
    ],
)
def test_shuffled_terms_give_what_calling_the_model_gives(last, y, options):
    model = fitted(last, y)

    def importance(model):
        p = wf.Predictor(model, TABLE[:300])
        return wf.permutation_importance(p, TABLE[300:], y[300:], n_repeats=2, **options)

    direct, called = importance(model), importance(Hidden(model))
    assert direct.provenance.algorithm == "permutation by linear terms"
    assert called.provenance.algorithm == "permutation"
    assert_allclose(direct.values, called.values, rtol=1e-9, atol=0)
    assert_allclose(direct.std_error, called.std_error, rtol=1e-7, atol=0)
    with wf.settings(memory="600 kB"):
        assert_array_equal(importance(model).values, direct.values)


def test_a_linear_model_s_sobol_indices_are_its_terms_shares_of_the_variance():
    rows, weights = np.random.default_rng(1).normal(size=(3000, 12)), np.arange(12.0)
    found = wf.sobol(wf.Predictor(LinearRegression().fit(rows, rows @ weights), rows))
    variances = (rows * weights).var(axis=0)
    assert found.provenance.algorithm.endswith("by linear terms")
    assert_allclose(found.values, variances / variances.sum(), atol=0.01)
    assert_allclose(found.details["first_order"], variances / variances.sum(), atol=0.01)
