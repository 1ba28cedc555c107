import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf
from whyfit._counterfactuals.tree_search import CutFinder

X = np.random.default_rng(0).uniform(0, 10, (200, 2))
MODEL = DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, X.sum(axis=1))


def test_cuts_stored_by_another_call_meanwhile_are_not_used(monkeypatch):
    p, row = wf.Predictor(MODEL, X), np.array([[1.0, 1.0]])
    alone = wf.counterfactuals(p, row, goal=(12, None), n=1)
    unsearched, replaced = CutFinder._unsearched, []

    def interrupted(self, space, at, *known):
        span = unsearched(self, space, at, *known)
        if (cuts := self._known.get(at)) is not None:
            nothing = np.empty(0)
            self._known[at] = cuts._replace(low=0, high=0, below=nothing, above=nothing)
            replaced.append(at)
        return span

    monkeypatch.setattr(CutFinder, "_unsearched", interrupted)
    again = wf.counterfactuals(p, row, goal=(12, None), n=1)
    assert replaced
    assert again.scores.tolist() == alone.scores.tolist() != []


@pytest.mark.parametrize("method", [wf.counterfactuals, wf.anchor, wf.similar])
@pytest.mark.parametrize("goal", [5, "ab", {1, 2}, (2, 1), (None, None), (np.nan, 1)])
def test_every_method_refuses_the_same_goals(method, goal):
    with pytest.raises((TypeError, ValueError), match=r"goal (must be \(low|needs low <=)"):
        method(wf.Predictor(MODEL, X), X[:1], goal=goal)
