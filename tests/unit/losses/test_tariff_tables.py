"""An insurer's table: a row for each combination of levels, with its exposure and claims."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance

import whyfit as wf

X = pd.DataFrame(itertools.product("abcdef", "uvwxyz"), columns=["area", "age"])
RNG = np.random.default_rng(0)
YEARS = RNG.uniform(20, 900, len(X))
CLAIMS = RNG.poisson(YEARS * np.where(X["age"] == "z", 0.3, 0.1))


@pytest.mark.filterwarnings("ignore:X holds the predictor's own")
@pytest.mark.parametrize("given", [{"exposure": YEARS}, {"offset": np.log(YEARS)}])
@pytest.mark.parametrize("kind", ["glm", "poisson"])
def test_a_rate_is_scored_against_rates_and_never_against_counts(kind, given):
    sm, smf = map(pytest.importorskip, ["statsmodels.api", "statsmodels.formula.api"])
    family = {"family": sm.families.Poisson()} if kind == "glm" else {}
    model = getattr(smf, kind)("n ~ area + age", X.assign(n=CLAIMS), **given, **family).fit(disp=0)
    with pytest.warns(wf.ReliabilityWarning, match="was fitted with an"):
        p = wf.Predictor(model, X)
    with pytest.raises(ValueError, match=r"predicts a rate.*y / exposure"):
        wf.permutation_importance(p, X, CLAIMS)
    found = wf.permutation_importance(p, X, CLAIMS / YEARS, sample_weight=YEARS)
    before = mean_poisson_deviance(CLAIMS / YEARS, model.predict(X), sample_weight=YEARS)
    assert f"deviance is {before:.4g}" in str(found)


def test_no_level_is_called_the_most_common_where_they_tie():
    p = wf.Predictor(lambda rows: (rows["age"] == "z").to_numpy(float), X)
    told = str(wf.reasons(wf.shapley(p, X.tail(1))))
    assert "The age is “z”. This raises" in told


def test_glum_with_a_category_of_two_levels_is_not_said_to_miss_its_predictions():
    glum = pytest.importorskip("glum")
    rows = pd.DataFrame({"years": YEARS / 900, "old": X["age"].map({"z": "yes"}).fillna("no")})
    rows = rows.astype({"old": "category"})
    model = glum.GeneralizedLinearRegressor(family="poisson", drop_first=True).fit(rows, CLAIMS)
    why = wf.shapley(wf.Predictor(model, rows, units="raw"), rows)
    assert not why.provenance.notes
    np.testing.assert_allclose(why.values[:, 0], model.coef_[0] * (YEARS - YEARS.mean()) / 900)
