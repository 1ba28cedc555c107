"""Influence with weights, groups, counts and exposures, against plain refits."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model as lm
from sklearn.base import clone

import whyfit as wf
from whyfit._influence.newton_step import LeaveOneOut
from whyfit._influence.objective import read_objective
from whyfit._predictor.predictor import bind

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(150, 4)), columns=list("abcd"))
Y = (X.a - X.b / 2 + RNG.normal(size=150)).to_numpy()
COPIES = RNG.integers(5, size=150)
GROUPS = RNG.permutation(np.repeat(np.arange(12), [1, 1, 2, 2, 3, 4, 7, 10, 20, 20, 30, 50]))
YEARS = RNG.uniform(0.2, 2, 150)
CLAIMS = RNG.poisson(3 * YEARS * np.exp(X.a / 3))
TIGHT = {"tol": 1e-13, "max_iter": 100_000}


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (lm.Ridge(3.0), "newton"),
        (lm.Ridge(3.0), "refit"),
        (lm.ElasticNet(0.2, l1_ratio=0.3, **TIGHT), "newton"),
        (lm.Lasso(0.02, positive=True, **TIGHT), "newton"),
    ],
)
@pytest.mark.parametrize("grouped", [False, True])
def test_a_weighted_row_or_group_is_left_out_whole(model, method, grouped):
    labels, rows = GROUPS if grouped else np.arange(150), X.to_numpy()
    whole = clone(model).fit(rows, Y, sample_weight=COPIES)
    given = {"sample_weight": COPIES, "cv_groups": labels, "method": method, "n": 12}
    found = wf.influence(wf.Predictor(whole, rows), rows, Y, **given)
    assert found.provenance.exact
    for score, at in zip(found.scores, found.details["position"], strict=True):
        without = clone(model).fit(rows, Y, sample_weight=COPIES * (labels != labels[at]))
        change = (whole.predict(rows) - without.predict(rows)).repeat(COPIES)
        assert score == pytest.approx(np.sqrt(np.mean(change**2)), rel=1e-7, abs=1e-12)
    if grouped:
        assert sorted(found.details["group"]) == list(range(12))
        assert (found.details["group_size"] == np.bincount(GROUPS)[found.details["group"]]).all()


@pytest.mark.parametrize("classes", [2, 3])
def test_weighted_rows_of_a_classifier_equal_their_repeats_as_groups(classes):
    y, rows = np.digitize(Y, [0, 1][: classes - 1]), np.arange(150).repeat(COPIES)
    model = lm.LogisticRegression(tol=1e-10).fit(X, y, sample_weight=COPIES)
    p = wf.Predictor(model, X, units="probability", label=1)
    weighted = wf.influence(p, X, y, sample_weight=COPIES)
    repeated = wf.influence(p, X.iloc[rows], y[rows], cv_groups=rows)
    assert weighted.scores == pytest.approx(repeated.scores)
    assert np.array_equal(weighted.details["position"], repeated.details["group"])


@pytest.mark.parametrize(
    ("model", "units"),
    [
        (wf.GLMNet(0.05, l1_ratio=0.5, family="poisson"), "prediction"),
        (wf.GLMNet(0.05, l1_ratio=0.0, family="gamma"), "raw"),
        (wf.GLMNet(0.01, l1_ratio=1.0, family="tweedie", power=1.3), "raw"),
        (wf.GLMNet(0.05, l1_ratio=0.5, family="gaussian"), "prediction"),
        (lm.PoissonRegressor(alpha=0.1, tol=1e-10), "prediction"),
    ],
)
def test_a_newton_step_with_an_offset_is_close_to_refitting(model, units):
    y, offset, table = CLAIMS + 0.5, np.log(YEARS), X.assign(o=np.log(YEARS))

    def predictor(kept):
        if isinstance(model, wf.GLMNet):
            fitted = clone(model).fit(X[kept], y[kept], offset=offset[kept])
        else:
            fitted = clone(model).fit(X[kept], (y / YEARS)[kept], sample_weight=YEARS[kept])
        return wf.Predictor(fitted, table, offset="o", units=units)

    p, on = predictor(YEARS > 0), table[:3]
    frame = wf.influence(p, table, y, on=on, n=None, method="newton").to_frame()
    frame = frame[~frame["approximate"]][:5] if "approximate" in frame else frame[:5]
    without = [predictor(np.arange(150) != at).predict(on) for at in frame.index]
    assert list(frame["influence"]) == pytest.approx((p.predict(on) - without).mean(1), rel=0.05)


@pytest.mark.parametrize(
    "options",
    [
        {"family": "poisson", "exposure": "years"},
        {"family": "tweedie", "exposure": "years", "penalty_factor": {"a": 0, "town": 0.2}},
        {"family": "gaussian", "offset": "years", "monotone": {"a": 1, "b": -1, "c": 1}},
    ],
)
def test_the_objective_of_fit_linear_is_read_with_all_its_options(options):
    table = X.assign(years=YEARS, town=np.where(CLAIMS / YEARS + Y > 4, "York", "Bath"))
    weights = COPIES + 1.0
    model = wf.fit_linear(table, CLAIMS, rule="1se", sample_weight=weights, **options)
    bound, read = bind(wf.Predictor(model, table)).read(table)
    objective = read_objective(bound, read.values, CLAIMS * 1.0, weights)
    assert LeaveOneOut(objective, weights).misfit() < 1e-4
    assert objective.signs[1:5, 0].tolist() == ([1, -1, 1, 0] if "monotone" in options else [0] * 4)
