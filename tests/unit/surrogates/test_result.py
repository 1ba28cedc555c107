import numpy as np
import pandas as pd
import polars as pl
import pytest
import textbook
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import whyfit as wf

X, y = textbook.loans(300)
every_kind = pytest.mark.parametrize("kind", ["tree", "rules", "linear"])


@every_kind
def test_a_loaded_surrogate_predicts_prints_and_plots(kind, tmp_path):
    model = wf.surrogate(wf.Predictor(textbook.score, X), kind=kind)
    model.save(tmp_path / "model.json")
    loaded = wf.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(X[X.columns[::-1]]), model.predict(X))
    assert loaded.predict(X.iloc[3]) == model.predict(X)[3]
    assert repr(loaded) == repr(model)
    assert "on 75 held-out rows" in repr(model)
    assert loaded.to_frame()["term"].tolist()[kind != "tree" :] == list(model.terms)
    assert "held-out R²" in loaded.plot(ax=Figure().subplots()).get_title("left")


def test_every_row_is_in_one_leaf_even_with_new_levels_and_new_gaps():
    table = X.dropna()
    tree = wf.surrogate(table, y=textbook.score(table), max_terms=20)
    odd = X.assign(job="pilot", children=np.nan, owner=None)
    with pytest.warns(wf.ReliabilityWarning) as caught:
        answers = tree.predict(pd.concat([X, odd]))
    assert any("follow the larger branch" in str(warning.message) for warning in caught)
    assert np.isin(answers, tree.weights).all()
    assert tree.coverage.sum() == pytest.approx(1)


def test_a_target_needs_no_model_and_any_container_will_do():
    numbers = X[["income", "children"]]
    expected = wf.surrogate(numbers, y=y).weights
    for table in (numbers.to_numpy(), pl.from_pandas(numbers), wf.Predictor(len_of, numbers)):
        assert_array_equal(wf.surrogate(table, y=y).weights, expected)


def len_of(table):
    return np.ones(len(table))


def test_one_class_of_several_is_fitted_against_the_rest():
    grade = np.array(["low", "middle", "high"])[np.minimum(X["children"], 2)]
    tree = wf.surrogate(X, y=grade, label="middle")
    assert_array_equal(tree.predict(X), X["children"] == 1)
    assert tree.provenance.quantity == "probability of 'middle'"


def test_probabilities_stay_between_zero_and_one():
    p = wf.Predictor(lambda t: (t["children"] > 1) * 1.0, X, units="probability")
    answers = wf.surrogate(p, kind="linear").predict(X)
    assert (answers.min(), answers.max()) == (0, 1)


def test_a_poor_surrogate_warns():
    rows = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.warns(wf.ReliabilityWarning, match="poor account"):
        model = wf.surrogate(wf.Predictor(lambda x: x[:, 0] * x[:, 1], rows), kind="linear")
    assert "poor account" in model.provenance.notes[0]


@every_kind
def test_constant_models_and_useless_columns_give_a_constant(kind):
    table = pd.DataFrame({"same": 1.0, "none": np.nan, "id": [f"r{k}" for k in range(20)]})
    model = wf.surrogate(wf.Predictor(lambda t: np.full(len(t), 0.1), table), kind=kind)
    assert model.fidelity == 1
    assert_allclose(model.predict(table), 0.1)
    assert "0.1" in repr(model)
    model.plot(ax=Figure().subplots())
    assert np.ptp(wf.surrogate(table, y=np.arange(20.0), kind=kind).predict(table)) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wf.surrogate(X), "or pass y"),
        (lambda: wf.surrogate(X, y=y, kind="forest"), "kind must be one of"),
        (lambda: wf.surrogate(X, y=y, max_terms=0), "at least 1"),
        (lambda: wf.surrogate(X, y=y, max_terms=999), "at most 200"),
        (lambda: wf.surrogate(X[:5], y=y[:5]), "at least 12 rows"),
        (lambda: wf.surrogate(X, y=y[:5]), "one value for each of the 300 rows"),
        (lambda: wf.surrogate(X, y=X["job"].fillna("none")), "label=, one of 'fixed'"),
        (lambda: wf.surrogate(X, y=X["job"].fillna("none"), label="Free"), "Did you mean 'free'"),
        (lambda: wf.surrogate(wf.Predictor(textbook.score, X), label=1), "label does not apply"),
    ],
)
def test_bad_input_gets_a_cure(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
