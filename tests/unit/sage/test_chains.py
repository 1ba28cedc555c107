"""Scores along an order, against walking the mixed rows themselves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf
from whyfit._predictor.predictor import bind
from whyfit._predictor.routing import choose_route
from whyfit._sage.chains import chain_scores, chains_of
from whyfit._sage.coalitions import Orders

RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.normal(size=(400, 4)).round(1), RANDOM.integers(5, size=400)])
Y = (X[:, 0] * X[:, 1] + X[:, 2] + X[:, 4] % 2 + RANDOM.normal(size=400)).round() % 3
X[RANDOM.random(X.shape) < 0.1] = np.nan
PLAYER = np.array([0, 1, 2, 1, 3])


def structure_of(model, **options):
    return choose_route(bind(wf.Predictor(model.fit(X, Y), X, **options))).require()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (HistGradientBoostingClassifier(max_iter=3, categorical_features=[4]), {"label": 1}),
        (DecisionTreeRegressor(max_leaf_nodes=64, random_state=0), {}),
    ],
)
def test_every_coalition_of_both_directions(model, options):
    structure, random = structure_of(model, **options), np.random.default_rng(1)
    trees, inputs, owner = structure.trees, structure.inputs.of(X), structure.inputs.owner
    orders, others = Orders.drawn(random, 60, 4), random.integers(400, size=(60, 11))
    chains = chains_of(trees, PLAYER[owner])
    found = chain_scores(trees, chains, inputs[:60], inputs, others, orders.places)
    mixed = np.where(orders.present[:, :, None, PLAYER], X[:60, None, None], X[others][:, None])
    assert_allclose(found, structure.scores(mixed.reshape(-1, 5)).reshape(found.shape), atol=1e-12)


def test_a_tree_with_more_leaves_than_bits_is_left_to_the_general_kernel():
    model = DecisionTreeRegressor(max_leaf_nodes=65, random_state=0)
    assert chains_of(structure_of(model).trees, PLAYER) is None
    own, called = (
        wf.sage(wf.Predictor(one, X[200:]), X[:40], Y[:40], budget=72)
        for one in (model, lambda x: model.predict(x))
    )
    assert "tree paths" in own.provenance.algorithm
    assert_allclose(own.values, called.values, atol=1e-12)
