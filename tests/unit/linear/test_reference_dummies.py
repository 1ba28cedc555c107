import numpy as np
import pandas as pd
import pytest

import whyfit as wf


@pytest.mark.parametrize("drop", [False, True])
def test_a_saved_models_made_up_rows_keep_dummies_valid(drop, tmp_path):
    random = np.random.default_rng(0)
    raw = pd.DataFrame({"income": random.normal(size=300), "job": random.choice(list("abcd"), 300)})
    X = pd.get_dummies(raw, drop_first=drop)
    wf.fit_linear(X, raw["income"] + (raw["job"] == "b"), cv=2).save(tmp_path / "model.json")
    jobs = wf.load(tmp_path / "model.json")._reference().to_frame().filter(like="job_")
    assert set(jobs.sum(axis=1)) == ({0, 1} if drop else {1})
    np.testing.assert_allclose(jobs.mean(), X.filter(like="job_").mean())
