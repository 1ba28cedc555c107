"""The structure is a sum of parts, and one function says whether a method may use it."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import whyfit as wf
from whyfit._predictor.bound import per_output, per_predictor
from whyfit._predictor.predictor import bind
from whyfit._predictor.routing import choose_route
from whyfit._predictor.structure import Unreadable, side_by_side

X = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32).astype(np.float64)
Y = X[:, 0] * X[:, 1] + X[:, 2]
CLASSES = np.digitize(Y, [-0.5, 0.5])


def bound(model, y=Y, **options):
    return bind(wf.Predictor(model.fit(X, y), X, **options))


def test_trees_and_terms_add_up_in_one_structure():
    booster, line = GradientBoostingRegressor(n_estimators=5), LinearRegression()
    trees, terms = (choose_route(bound(model), X).require() for model in (booster, line))
    assert (trees.kind, terms.kind) == ("tree", "linear")
    both = replace(trees, weights=terms.weights, intercept=terms.intercept)
    total = booster.predict(X) + line.predict(X)
    np.testing.assert_allclose(both.scores(X), total[:, None], atol=1e-12)
    both.check(X, total)
    with pytest.raises(Unreadable, match="misses its own predictions"):
        both.check(X, booster.predict(X))


def test_the_scores_of_each_class_stand_side_by_side():
    forest = RandomForestClassifier(3, max_depth=3, random_state=0)
    model = bound(forest, CLASSES)
    each = [choose_route(model.in_units("probability", label)).require() for label in range(3)]
    np.testing.assert_allclose(side_by_side(each).scores(X), forest.predict_proba(X), atol=1e-12)
    other = choose_route(bound(GradientBoostingRegressor(n_estimators=3))).require()
    assert side_by_side([each[0], other]) is None


def test_a_route_carries_the_model_s_own_answers():
    model = bound(LinearRegression())
    route = choose_route(model, X[:3], X[3:8])
    assert [len(answers) for answers in route.answers] == [3, 5]
    np.testing.assert_array_equal(route.answers[1], model.adapter.model.predict(X[3:8]))


def test_a_link_closes_the_route_only_to_a_method_that_needs_a_sum():
    model = bound(LogisticRegression(), Y > 0, units="probability")
    assert choose_route(model, X).require().link.name == "sigmoid"
    with pytest.raises(Unreadable, match="its terms do not add up in probability units"):
        choose_route(model, X, only="linear", additive=True).require()


def test_a_black_box_gets_a_note_unless_the_question_is_quiet():
    neighbours = bound(KNeighborsRegressor())
    reason = "it is not a tree model, a linear model or a blend of those"
    assert str(choose_route(neighbours).reason) == reason
    assert list(neighbours.notes) == [f"The model was treated as a black box, because {reason}."]
    rotated = bound(make_pipeline(PCA(), LinearRegression()))
    assert "PCA mixes columns" in str(choose_route(rotated, quiet=True).reason)
    assert not list(rotated.notes)
    choose_route(rotated)
    assert list(rotated.notes) == [
        "The model was treated as a black box, because its Pipeline's PCA mixes columns."
    ]


@pytest.mark.parametrize(("cached", "calls"), [(per_predictor, 3), (per_output, 4)])
def test_the_cache_is_shared_by_calls_until_the_model_is_fitted_again(cached, calls):
    made = []
    make = cached(lambda model, at: made.append(at))
    p = wf.Predictor(LogisticRegression().fit(X, Y > 0), X)
    for view, at in [(p, 0), (p, 0), (p, 1), (p.replace(units="probability"), 0)]:
        make(bind(view), at)
    p.model.fit(X, Y > 1)
    make(bind(p), 0)
    assert len(made) == calls
