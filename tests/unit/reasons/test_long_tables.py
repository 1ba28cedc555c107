"""A long table's reasons are worded once for each distinct case, and equal each row's own."""

import numpy as np
import pandas as pd
import pytest

import whyfit as wf

rng = np.random.default_rng(0)
N = 150
X = pd.DataFrame(
    {
        "near": 1.2345 + rng.integers(-20, 20, N) / 20_000,  # often shown like its median
        "skewed": np.where(rng.random(N) < 0.2, np.nan, rng.lognormal(size=N)),
        "months": rng.choice([-7, 3, 4, 2000], N),
        "job": rng.choice(["cook", "clerk", None], N),
    }
)
SCORE = (
    X["near"] * 900 + X["skewed"].fillna(2).clip(0, 2) + (X["months"] < 0) + (X["job"] == "cook")
)
WORDING = {
    "codes": {"skewed": {"raises": "A", "lowers": "B", "missing": "C"}, "job": "A"},
    "texts": {"C": "Nothing was given."},
}


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
@pytest.mark.parametrize(
    ("groups", "wording"), [(None, None), (None, WORDING), ({"both": ["skewed", "job"]}, None)]
)
def test_each_row_gets_the_reasons_that_it_would_get_alone(family, groups, wording):
    model = wf.fit_linear(X, SCORE - SCORE.min() + 1, family=family, special={"months": [-7]}, cv=2)
    why = wf.shapley(wf.Predictor(model, X), X, groups=groups)
    together = wf.reasons(why, wording=wording)
    alone = [wf.reasons(why[at], wording=wording) for at in range(N)]
    assert together.sentences == tuple(one.sentences[0] for one in alone)
    assert together.codes == tuple(one.codes[0] for one in alone)
