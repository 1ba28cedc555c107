import numpy as np
import pytest
from oracles import real_table
from sklearn import inspection
from sklearn.ensemble import HistGradientBoostingClassifier

import whyfit as wf


@pytest.mark.parametrize(("loss", "scoring"), [("log_loss", "neg_log_loss"), ("auc", "roc_auc")])
def test_permutation_importance_is_scikit_learns_within_shuffle_noise(loss, scoring):
    table = real_table("modeldata/credit_data")
    X, y = table[["Seniority", "Income", "Amount"]].to_numpy(float), table["Status"].to_numpy()
    model = HistGradientBoostingClassifier(max_iter=10).fit(X[800:], y[800:])
    theirs = inspection.permutation_importance(
        model, X[:800], y[:800], scoring=scoring, n_repeats=25, random_state=0
    )
    p = wf.Predictor(model, X[800:])
    ours = wf.permutation_importance(p, X[:800], y[:800], loss=loss, n_repeats=400)
    assert (np.abs(ours.values - theirs.importances_mean) < 3.5 * theirs.importances_std / 5).all()
