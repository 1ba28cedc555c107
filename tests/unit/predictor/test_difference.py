"""``p - q``: why two models disagree, in the units of both."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from blend_zoo import F, X, encoded, f2, lgb, positive, tree, xgb, y, y3
from oracles import brute_force_shapley
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.svm import LinearSVC

import whyfit as wf

TEXT = np.where(f2, "late", "paid")
NUMBERS = pd.DataFrame(X, columns=list("abcdef"))


@pytest.fixture(scope="module")
def pair():
    """Of other columns, in other orders."""
    booster = lgb().fit(F[["e", "a", "c"]], TEXT)
    line = LogisticRegression().fit(F[["f", "a"]], TEXT)
    return wf.Predictor(booster, F, label="late"), wf.Predictor(line, F, label="late")


def linear(table=NUMBERS, target=y, **options):
    return wf.Predictor(LinearRegression().fit(table, target), table, **options)


def by_name(why):
    return pd.DataFrame(why.values, columns=why.features)


def test_values_are_exact_and_the_difference_of_the_two(pair):
    p, q = pair
    why = wf.shapley(p - q, F[:5])
    first, second = (by_name(wf.shapley(one, F[:5])) for one in pair)
    expected = first.sub(second, fill_value=0)[list(why.features)]
    np.testing.assert_allclose(why.values, expected, atol=1e-12)
    np.testing.assert_allclose(why.prediction, p.predict(F[:5]) - q.predict(F[:5]))
    assert (why.provenance.algorithm, why.provenance.exact) == ("tree", True)
    assert not why.provenance.notes


def test_probabilities_are_subtracted_on_our_own_kernels(pair):
    p, q = (one.model for one in pair)
    gap = (pair[0] - pair[1]).replace(units="probability", label="paid")
    rows = F[list(gap.features)]

    def own(table):
        return (p.predict_proba(table[["e", "a", "c"]]) - q.predict_proba(table[["f", "a"]]))[:, 1]

    why = wf.shapley(gap, rows[:2], background=rows[2:6])
    np.testing.assert_allclose(
        why.values, brute_force_shapley(own, rows[:2], rows[2:6]), atol=1e-12
    )
    assert why.provenance.evaluations < 32


def test_results_name_the_difference_and_derive_nothing_from_it(pair):
    gap = pair[0] - pair[1]
    assert (gap.units, gap.label, gap.threshold) == ("log_odds", "late", None)
    assert repr(gap).startswith("Predictor(LGBMClassifier - LogisticRegression, 300 rows x 4 col")
    why = wf.shapley(gap, F[:1])
    assert why.provenance.quantity == "difference in log-odds of 'late'"
    assert why.provenance.decision is None and why.provenance.threshold_in_units is None
    found = wf.counterfactuals(gap, F[:1], goal=(why.prediction[0] + 0.1, None), n=1)
    for result in (why, wf.reasons(why), wf.partial_dependence(gap, "a"), found):
        assert "difference in log-odds" in str(result) and "probability" not in str(result)
    with pytest.raises(ValueError, match="decides nothing"):
        gap.decide(F)
    assert np.array_equal(gap.replace(threshold=0.5).decide(F), gap.predict(F) > 0.5)


@pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")
def test_a_surrogate_of_a_difference_of_probabilities_may_be_negative(pair):
    gap = (pair[0] - pair[1]).replace(units="probability")
    assert wf.surrogate(gap, kind="rules").predict(F).min() < -0.1


def test_what_needs_a_target_is_refused(pair):
    for method in (wf.permutation_importance, wf.loco, wf.performance, wf.audit):
        with pytest.raises(ValueError, match=r"predicts no target.*against=q"):
            method(pair[0] - pair[1], F, TEXT)


def test_it_nests_pickles_and_follows_a_new_fit():
    p, q, r = linear(), wf.Predictor(tree().fit(NUMBERS, y), NUMBERS), linear(target=positive)
    gap = p - (q - r)
    wf.shapley(gap, NUMBERS[:1])
    r.model.fit(NUMBERS, -y)
    expected = p.model.predict(NUMBERS) - q.model.predict(NUMBERS) + r.model.predict(NUMBERS)
    for own in (gap, pickle.loads(pickle.dumps(gap))):
        why = wf.shapley(own, NUMBERS)
        assert why.provenance.algorithm == "tree"
        np.testing.assert_allclose(why.baseline + why.values.sum(axis=1), expected, atol=1e-12)
    assert "LinearRegression - (DecisionTreeRegressor - LinearRegression)" in repr(gap)
    assert not wf.shapley(p - p, NUMBERS[:2]).values.any()


def test_a_black_box_and_decisions_at_each_one_s_threshold(pair):
    p, q = (
        one.replace(units="prediction", threshold=t)
        for one, t in zip(pair, (0.3, 0.6), strict=True)
    )
    swaps = 1.0 * (p.decide(F) == "late") - (q.decide(F) == "late")
    assert np.array_equal((p - q).predict(F), swaps) and swaps.any()
    gap = linear() - wf.Predictor(lambda t: t["a"] * t["b"], NUMBERS)
    why = wf.shapley(gap, NUMBERS[:1], background=NUMBERS[:3])
    assert why.values == pytest.approx(brute_force_shapley(gap.predict, NUMBERS[:1], NUMBERS[:3]))
    assert "its second model cannot be read: it is a function" in why.provenance.notes[-1]


@pytest.mark.parametrize(
    "other",
    [X, X.astype(np.float32), pl.from_pandas(NUMBERS), pl.from_pandas(NUMBERS[["f", "b"]])],
    ids=["array", "float32", "polars", "polars-part"],
)
def test_each_model_gets_its_own_container(other):
    p = linear(NUMBERS if other.shape[1] == 6 else NUMBERS[["a", "b"]])
    q = wf.Predictor(tree().fit(other, y), other)
    why = wf.shapley(p - q, NUMBERS[:9])
    assert why.provenance.algorithm == "tree" and not why.provenance.notes
    expected = p.predict(NUMBERS[:9]) - q.model.predict(other[:9])
    np.testing.assert_allclose(why.baseline + why.values.sum(axis=1), expected, atol=1e-12)
    assert (q - p).predict(NUMBERS[:9]) == pytest.approx(-expected)


def test_levels_go_by_name_though_one_model_s_rows_lack_some():
    text = F.assign(c=F["c"].astype(str), e=F["e"].astype(str))
    few = text[text["c"] > "q"]
    p = wf.Predictor(encoded(LinearRegression()).fit(text, f2), text)
    q = wf.Predictor(encoded(tree()).fit(few, f2[few.index]), few)
    rows = text[:8].assign(e=["new", *text["e"][1:8]])
    with pytest.warns(wf.ReliabilityWarning, match="'e' has levels") as caught:
        why = wf.shapley(p - q, rows, background=text[8:11])
    expected = brute_force_shapley(
        lambda t: p.model.predict(t) - q.model.predict(t), rows, text[8:11]
    )
    np.testing.assert_allclose(why.values, expected, atol=1e-12)
    assert why.provenance.algorithm == "tree" and len(caught) == 1
    assert "different reference rows, and p's serve" in why.provenance.notes[0]


def test_weights_and_exposures_carry_over():
    table, weights = NUMBERS.assign(years=positive), np.arange(300) % 3
    p, q = (
        wf.Predictor(model, table, exposure="years", sample_weight=weights)
        for model in (PoissonRegressor(alpha=alpha).fit(NUMBERS, positive) for alpha in (0.1, 3))
    )
    why = wf.shapley(p - q, table[:3])
    expected = wf.shapley(p, table[:3]).values - wf.shapley(q, table[:3]).values
    np.testing.assert_allclose(why.values, expected, atol=1e-12)
    assert why.provenance.quantity == "difference in log of the prediction"
    assert not why.provenance.in_factors and "exposure='years', weighted" in repr(p - q)
    with pytest.raises(ValueError, match="must be above 0"):
        (p - q).predict(table.assign(years=0.0))


def test_single_precision_is_allowed_for_where_two_models_nearly_cancel():
    p, q = (wf.Predictor(xgb("Regressor", n_estimators=n).fit(X, y + 300), X) for n in (6, 7))
    why = wf.shapley(p - q, X)
    assert why.provenance.algorithm == "tree"
    np.testing.assert_allclose(
        why.values, wf.shapley(p, X).values - wf.shapley(q, X).values, atol=1e-12
    )


def test_several_classes_wait_for_a_label():
    p, q = (wf.Predictor(model.fit(X, y3), X) for model in (LogisticRegression(), lgb()))
    with pytest.raises(ValueError, match="say which"):
        (p - q).predict(X)
    expected = p.model.decision_function(X) - q.model.predict(X, raw_score=True)
    assert (p - q).replace(label=2).predict(X) == pytest.approx(expected[:, 2])


def classifier(target=TEXT, model=LogisticRegression, **options):
    return wf.Predictor(model().fit(NUMBERS, target), NUMBERS, **options)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (classifier, lambda: classifier(units="probability"), r"same units.*units='probability'"),
        (classifier, lambda: classifier(model=LinearSVC), r"same units.*units='raw'"),
        (classifier, lambda: classifier(label="late"), r"same label.*'paid'.*'late'.*replace"),
        (classifier, lambda: classifier(f2), "none in common"),
        (lambda: classifier(units="prediction"), linear, "same label.*q has none"),
        (
            lambda: linear(units="raw"),
            lambda: classifier(positive, PoissonRegressor),
            "q's is the log of the prediction",
        ),
        (lambda: linear(NUMBERS[["a"]]), lambda: linear(NUMBERS[["b"]][:9], y[:9]), "same data"),
        (linear, lambda: linear(X[:, :3]), "feature_names="),
        (linear, lambda: linear(NUMBERS.round(), categorical="a"), "'a' is a number in p's data"),
    ],
)
def test_unlike_predictors_are_refused_with_a_cure(first, second, message):
    with pytest.raises(ValueError, match=message):
        first() - second()


def test_only_a_predictor_can_be_subtracted():
    with pytest.raises(TypeError):
        linear() - 1
