"""TreeSHAP made ready once: for lone rows, for every label, and between calls."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import brute_force_shapley
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

import whyfit as wf
from whyfit._predictor.predictor import bind
from whyfit._predictor.routing import choose_route
from whyfit._shapley import kept
from whyfit._shapley.request import read_request
from whyfit._shapley.tree_shap import explain, interventional_masks, prepared

X = np.random.default_rng(0).normal(size=(300, 4))
CLASSES = (X[:, 0] * X[:, 1] > 0) + 2 * (X[:, 2] > X[:, 3])


@pytest.fixture(scope="module")
def booster():
    return HistGradientBoostingClassifier(max_iter=5).fit(X, CLASSES)


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(4, random_state=0).fit(X, CLASSES)


def every_label(p, rows, background=None, removal="interventional"):
    request = read_request(p, rows, removal, background, None, 0)
    return request, choose_route(request.model, additive=True, every_label=True).require()


@pytest.mark.parametrize("kind", ["booster", "forest"])
def test_all_labels_in_one_pass_are_those_of_brute_force(kind, request):
    model = request.getfixturevalue(kind)
    predict = model.predict_proba if kind == "forest" else model.decision_function
    p = wf.Predictor(model, X[:40], units="probability" if kind == "forest" else "raw")
    for label, found in enumerate(explain.values_by_label(*every_label(p, X[-3:]))):
        truth = brute_force_shapley(lambda x, at=label: predict(x)[:, at], X[-3:], X[:40])
        assert_allclose(found.values, truth, atol=1e-13)
        assert_allclose(found.baseline, predict(X[:40])[:, label].mean(), atol=1e-13)


@pytest.mark.parametrize("options", [{}, {"background": 30}, {"removal": "tree_path"}], ids=str)
def test_a_pickled_copy_gives_every_label_the_bits_of_shapley(booster, options):
    p = wf.Predictor(booster, X, units="raw")
    request, structure = every_label(p, X[:20], **options)
    ready = pickle.loads(pickle.dumps(explain.prepare(request, structure, single_rows=True)))
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(ready.values, structure.inputs.of(X[:20])[:, None]))
    for label in range(4):
        why = wf.shapley(p.replace(label=label), X[:20], **options)
        assert_array_equal(np.vstack([own[0] for own in alone])[..., label], why.values)
        assert ready.baseline[label] == why.baseline[0]
        if not why.provenance.exact:
            errors = np.vstack([own[1] for own in alone])[..., label]
            assert_allclose(errors, why.std_error, rtol=1e-12)


def test_each_label_is_thinned_as_it_would_be_alone(forest, monkeypatch):
    monkeypatch.setattr(prepared, "_AFFORDABLE_CYCLES", 1)
    monkeypatch.setattr(interventional_masks, "LONGEST", 0)
    p = wf.Predictor(forest, X, units="probability")
    for label, found in enumerate(explain.values_by_label(*every_label(p, X[:3]))):
        why = wf.shapley(p.replace(label=label), X[:3])
        assert found.background_size == why.provenance.background_size == 100
        assert_array_equal(found.values, why.values)
        assert_allclose(found.std_error, why.std_error, rtol=1e-12)


def test_later_calls_count_no_background_and_keep_their_bits(booster, monkeypatch):
    p = wf.Predictor(booster, X, units="raw", label=1)
    together = wf.shapley(p, X[:40])
    monkeypatch.delattr(interventional_masks, "count_background")
    alone = [wf.shapley(p, row[None]).values for row in X[:40]]
    assert_array_equal(np.vstack(alone), together.values)
    request = read_request(p, X[:1], "interventional", None, None, 0)
    assert explain.prepare(request, choose_route(request.model).require()).is_tabulated


def test_what_is_kept_is_bounded_in_bytes(booster, monkeypatch):
    monkeypatch.setattr(kept, "_MOST_BYTES", 1)
    p = wf.Predictor(booster, X, units="raw", label=1)
    for start in range(5):
        wf.shapley(p, X[:1], background=X[start : start + 20])
    assert len(kept._kept(bind(p))) == 2


@pytest.mark.parametrize("counts", [[1.0, 255.0], [256.0, 2.0], [70_000.0, 1.0], [0.5, 3.0]])
@pytest.mark.parametrize("key", [255, 2**16, 2**60])
def test_packing_a_histogram_loses_nothing(key, counts):
    given = interventional_masks.Histogram(np.array([0, 2]), np.array([0, key]), np.c_[counts])
    for found, array in zip(given.packed().unpacked(), given, strict=True):
        assert_array_equal(found, array, strict=True)
