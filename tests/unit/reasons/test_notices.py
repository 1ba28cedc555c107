"""Reasons that can be sent: shared codes, fixed texts, and factors under a log link."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import PoissonRegressor

import whyfit as wf

NAMES = list("abcde")


def explained(rows):
    """An attribution whose values are the cells themselves, with -2 for a gap."""
    zero = pd.DataFrame([[0.0] * 5], columns=NAMES)
    p = wf.Predictor(lambda t: t.fillna(-2).sum(axis=1), zero)
    return wf.shapley(p, pd.DataFrame(rows, columns=NAMES, dtype=float))


def told(row, codes, **options):
    wording = {"codes": codes, "texts": options.pop("texts", {})}
    return wf.reasons(explained([row]), wording=wording, **options)


def test_columns_that_share_a_code_are_one_factor():
    reasons = told([2, 3, 4, 1, 0], {"a": "debt", "b": "debt"}, top=3)
    assert reasons.codes == (("debt", "c", "d"),)
    assert reasons.features == (("b", "c", "d"),)
    np.testing.assert_allclose(reasons.values, [[5, 4, 1]])


def test_a_shared_code_is_against_the_row_only_if_its_sum_is():
    for codes in ("debt", {"raises": "high", "lowers": "low"}):
        reasons = told([2, -3, 1, 0, 0], {"a": codes, "b": codes}, direction="raises")
        assert reasons.codes == (("c",),)


def test_a_code_for_gaps_joins_only_the_columns_that_are_missing():
    codes = {name: {"raises": name * 2, "missing": "gap"} for name in NAMES}
    reasons = told([np.nan, np.nan, 3, 1, 0], codes)
    assert reasons.codes == (("gap", "cc", "dd"),)
    np.testing.assert_allclose(reasons.values[0, :3], [-4, 3, 1])


def test_a_protected_column_cannot_hide_behind_a_shared_code():
    with pytest.warns(wf.ReliabilityWarning, match="protected 'a'"):
        reasons = told([1, 3, 0, 0, 0], {"a": 7, "b": 7}, protected=["a"])
    assert reasons.protected == (("b",),)
    assert told([0, 3, 0, 0, 0], {"a": 7, "b": 7}, protected=["a"]).protected == ((),)


CASES = st.dictionaries(st.sampled_from(["raises", "lowers", "missing"]), st.sampled_from("axyz"))
CELLS = st.sampled_from([np.nan, -5.0, -1.5, 0.0, 1.0, 3.25, 7.0])


@given(
    st.dictionaries(st.sampled_from(NAMES), st.sampled_from("axyz") | CASES),
    st.lists(st.lists(CELLS, min_size=5, max_size=5), min_size=1, max_size=4),
)
def test_codes_never_repeat_and_nothing_is_lost(codes, rows):
    reasons = wf.reasons(explained(rows), top=5, wording={"codes": codes})
    assert all(len(set(own)) == len(own) for own in reasons.codes)
    totals = np.nan_to_num(rows, nan=-2).sum(axis=1)
    np.testing.assert_allclose(np.nansum(reasons.values, axis=1), totals, atol=1e-9)


def test_a_code_has_its_fixed_text():
    texts = {"R1": "Too much debt {a}", "c": "Short history"}
    reasons = told([2, 3, 4, 1, 0], {"a": "R1", "b": "R1"}, texts=texts, direction="raises")
    assert reasons.sentences[0][:2] == ("Too much debt {a}", "Short history")
    assert reasons.sentences[0][2].startswith("The d is 1")


def test_a_fixed_text_is_not_said_of_both_directions():
    codes = {"a": "R1", "b": {"raises": "R2"}}
    reasons = told([-3, 2, 0, 0, 0], codes, texts={"R1": "Too much debt", "R2": "Arrears"})
    assert reasons.sentences[0][0].endswith("This lowers the model's prediction.")
    assert reasons.sentences[0][1] == "Arrears"


def test_a_text_for_an_unknown_code_is_refused():
    with pytest.raises(ValueError, match=r"unknown key 'R11'.*'R1'"):
        told([1, 0, 0, 0, 0], {"a": "R1"}, texts={"R11": "Too much debt"})


@pytest.fixture(scope="module")
def claims():
    X = pd.DataFrame({"young": [0.0, 1, 0, 1], "power": [1.0, 1, 3, 3]})
    model = PoissonRegressor().fit(X, [1, 2, 1, 3])
    model.coef_, model.intercept_ = np.log([1.3, 0.99]), np.log(0.1)
    return wf.shapley(wf.Predictor(model, X, units="raw"), X[3:], background=X[:1])


def test_a_log_link_speaks_in_factors(claims):
    wording = {"templates": {"outcome": "the expected claims"}}
    assert [s.partition(". ")[2] for s in wf.reasons(claims, wording=wording).sentences[0]] == [
        "This multiplies the expected claims by 1.3.",
        "This multiplies the expected claims by 0.98.",
    ]
    assert "×1.3" in str(claims)
    ax = claims.plot()
    assert [text.get_text() for text in ax.texts] == ["0.099", "×1.3", "×0.98", "0.126"]
    for plot in (ax, claims.plot(kind="bar"), claims.plot(kind="beeswarm")):
        plot.figure.canvas.draw()
        shown = [float(label.get_text().lstrip("×")) for label in plot.get_xticklabels()]
        assert len(shown) > 1
        np.testing.assert_allclose(shown, np.exp(plot.get_xticks()))


def test_translated_sentences_stay_in_their_language(claims):
    wording = {"templates": {"raises": "{fact}: hoger.", "lowers": "{fact}: lager."}}
    sentences = wf.reasons(claims, wording=wording).sentences[0]
    assert [s.rpartition(" ")[2] for s in sentences] == ["hoger.", "lager."]


def test_a_waterfall_draws_and_names_the_threshold():
    X = pd.DataFrame({"x": np.linspace(-5, 1, 200)})
    p = wf.Predictor(lambda t: t["x"], X, units="log_odds", threshold=0.08)
    ax = wf.shapley(p, X[-1:]).plot()
    assert "above 8%" in ax.get_title("left")
    [line] = [line for line in ax.lines if line.get_linestyle() == "--"]
    assert line.get_xdata()[0] == pytest.approx(np.log(0.08 / 0.92))
    [[sentence]] = wf.reasons(wf.shapley(p, X[-1:], background="borderline")).sentences
    assert "among borderline cases" in sentence


def test_a_model_that_knows_its_target_names_it():
    X = pd.DataFrame({"x": np.linspace(0, 2, 50)})
    model = wf.fit_linear(X, np.exp(X["x"]).round().rename("{claims}"), family="poisson")
    [[sentence]] = wf.reasons(wf.shapley(wf.Predictor(model, X), X[-1:])).sentences
    assert "This multiplies the expected {claims} by" in sentence
