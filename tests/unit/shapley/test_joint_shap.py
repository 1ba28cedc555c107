"""Exact values of models that make terms of their own, against brute force through the model."""

import math
import pickle
from itertools import combinations

import numpy as np
import pytest
from joint_zoo import NAMES, SEPARATE, case, formula_engine
from numpy.testing import assert_allclose, assert_array_equal
from oracles import brute_force_shapley, coalition_values, shapley_of_game

import whyfit as wf
from whyfit._predictor.joint import FunctionTerm, Products
from whyfit._predictor.predictor import bind
from whyfit._predictor.routing import choose_route
from whyfit._shapley.joint_shap import counter_trees
from whyfit._shapley.joint_shap.parts import parts_of
from whyfit._shapley.tree_shap import prepared

ONE_OF_EACH = ["cat-combined", "patsy-products", "patsy-functions"]


@pytest.fixture(autouse=True)
def engine(request):
    with formula_engine(request.node.name.partition("[")[2]):
        yield


def predictor(name, data=None, **options):
    """The model in the units in which it adds up, and its own output in those."""
    model, X, raw = case(name)
    data = X if data is None else data
    if "3class" in name:
        return wf.Predictor(model, data, units="raw", label=1, **options), lambda t: raw(t)[:, 1]
    plain = wf.Predictor(model, data, **options)
    return plain if plain.units == "log_odds" else plain.replace(units="raw"), raw


def interactions_of_game(worth):
    """Half of each pair's Shapley interaction index, and the rest of each value on the diagonal."""
    players = worth.shape[1].bit_length() - 1
    found = np.zeros((len(worth), players, players))
    for i, j in combinations(range(players), 2):
        for s in (s for s in range(2**players) if not s & (1 << i | 1 << j)):
            both = worth[:, s | 1 << i | 1 << j] - worth[:, s | 1 << i] - worth[:, s | 1 << j]
            share = (both + worth[:, s]) / (
                2 * (players - 1) * math.comb(players - 2, s.bit_count())
            )
            found[:, i, j] += share
            found[:, j, i] += share
    found[:, range(players), range(players)] = shapley_of_game(worth) - found.sum(axis=2)
    return found


@pytest.mark.parametrize("name", NAMES)
def test_values_and_interactions_are_those_of_the_models_own_game(name):
    (p, raw), own = predictor(name), case(name)
    worth = coalition_values(raw, own.rows, own.background)
    found = wf.shapley(p, own.rows, background=own.background)
    assert found.provenance.algorithm in ("tree", "linear"), found.provenance.notes
    assert found.provenance.exact
    assert bool(choose_route(bind(p), joint=True).require().joint) == (name not in SEPARATE)
    assert_allclose(found.values, shapley_of_game(worth), atol=1e-10)
    assert_allclose(found.baseline, worth[:, 0], atol=1e-10)
    pairs = wf.interactions(p, own.rows, background=own.background)
    assert pairs.provenance.algorithm == found.provenance.algorithm
    assert_allclose(pairs.values, interactions_of_game(worth), atol=1e-10)


def test_the_zoo_has_every_kind_of_combination():
    kinds = set()
    for name in ("cat-combined", "cat-combined-one-hot"):
        trees = choose_route(bind(predictor(name)[0]), joint=True).require().joint[0].trees
        kind = np.where(
            np.isnan(trees.low), "label", np.where(trees.high < np.inf, "one", "number")
        )
        kinds |= {tuple(own) for own in np.split(kind, trees.first_element[1:-1])}
    assert kinds >= {("label", "label"), ("label", "number"), ("label", "one")}
    assert any({"number", "one"} <= set(own) for own in kinds)


@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.filterwarnings("ignore:Column .* that the reference data lack")
def test_groups_are_players_and_weights_are_copies(name):
    own, copies = case(name), np.arange(10) % 3 + 1
    p, raw = predictor(name, own.background, sample_weight=copies)
    repeated = own.background.iloc[np.repeat(np.arange(10), copies)]
    found = wf.interactions(p, own.rows[:4], groups={"x": ["a", "job"], "y": ["town", "plan"]})
    columns = {"x": [0, 3], "y": [1, 4], "b": [2], "code": [5]}
    worth = coalition_values(raw, own.rows[:4], repeated, [columns[at] for at in found.features])
    assert found.provenance.algorithm in ("tree", "linear")
    assert_allclose(found.values, interactions_of_game(worth), atol=1e-10)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_rows_values_do_not_depend_on_the_batch(name, monkeypatch):
    X = case(name).X[:60]
    whole = wf.shapley(predictor(name, X)[0], X).values
    monkeypatch.setattr(counter_trees, "_ROWS_AT_ONCE", 7)
    monkeypatch.setattr(counter_trees, "_KEPT_BYTES", 0)
    p = predictor(name, X)[0]
    assert_array_equal(wf.shapley(p, X[20:40]).values, whole[20:40])
    assert_array_equal(wf.shapley(p, X[5:6]).values, whole[5:6])


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_sampled_background_has_errors_of_the_right_size(name):
    p, rows = predictor(name)[0], case(name).rows
    exact, sampled = wf.shapley(p, rows), wf.shapley(p, rows, background=100)
    assert exact.provenance.exact and not sampled.provenance.exact
    moved = sampled.std_error > 1e-9
    scores = (sampled.values - exact.values)[moved] / sampled.std_error[moved]
    assert moved.any() and 0.2 < np.sqrt(np.mean(scores**2)) < 2


def test_a_costly_term_thins_the_default_background(monkeypatch):
    monkeypatch.setattr(prepared, "_AFFORDABLE_CYCLES", 1e4)
    rows = case("patsy-functions").rows
    assert wf.shapley(predictor("patsy-functions")[0], rows).provenance.background_size == 100
    assert wf.shapley(predictor("patsy-products")[0], rows).provenance.exact


@pytest.mark.parametrize(
    ("name", "units", "answer"),
    [
        ("cat-combined-2class", "probability", lambda m, t: m.predict_proba(t)[:, 1]),
        ("cat-combined-3class", "probability", lambda m, t: m.predict_proba(t)[:, 1]),
        ("ebm-3class", "probability", lambda m, t: m.predict_proba(t)[:, 1]),
        ("ebm-poisson", "prediction", lambda m, t: m.predict(t)),
        ("patsy-functions", "probability", lambda m, t: m.predict(t)),
        ("patsy-3class", "probability", lambda m, t: np.asarray(m.predict(t))[:, 1]),
        ("glum-products", "prediction", lambda m, t: m.predict(t)),
        ("polynomial-3class", "probability", lambda m, t: m.predict_proba(t)[:, 1]),
    ],
)
def test_under_a_link_the_coalitions_do_not_call_the_model(name, units, answer):
    own = case(name)
    p = wf.Predictor(own.model, own.X, units=units, label=1 if units == "probability" else None)
    found = wf.shapley(p, own.rows[:4], background=own.background, method="exact")
    expected = brute_force_shapley(lambda t: answer(own.model, t), own.rows[:4], own.background)
    assert_allclose(found.values, expected, atol=1e-10)
    again = wf.shapley(p, own.rows[:4], background=own.background, method="exact")
    assert again.provenance.evaluations < 2**6


@pytest.mark.parametrize("seed", range(5))
def test_random_products_agree_with_enumeration_and_with_the_definition(seed):
    r = np.random.default_rng(seed)
    players, factors, weights = r.integers(4, size=6), r.integers(7, size=(9, 4)), r.normal(size=9)
    factors[:, 0] %= 6

    def polynomial(cells):
        return np.column_stack([cells, np.ones(len(cells))])[:, factors].prod(axis=2) @ weights

    rows, background = r.normal(size=(3, 6)), r.integers(-1, 3, size=(8, 6)).astype(float)
    groups = [np.flatnonzero(players == at).tolist() for at in range(4)]
    expected, common = (
        brute_force_shapley(polynomial, rows, background, groups),
        (np.arange(6), np.eye(1), ""),
    )
    taken = r.random((5, 6)) < 0.5
    mixed = np.where(taken[:, None], rows[0], background).reshape(-1, 6)
    for terms in (
        Products(*common, factors, weights[:, None]),
        FunctionTerm(*common, lambda cells: polynomial(cells)[:, None]),
    ):
        totals, one_fold = np.zeros((4, 1, 3)), np.zeros(8, int)
        for add, _ in parts_of([terms], 0, players, 4, background, one_fold, np.full(8, 1 / 8)):
            add(rows.T, False, totals)
        assert_allclose(totals[:, 0].T, expected, atol=1e-11)
        assert_allclose(terms.mixed_scores(rows[0], background, taken).ravel(), polynomial(mixed))


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_each_fold_gets_the_values_of_its_own_rows(name):
    model = bind(predictor(name)[0])
    structure = choose_route(model, joint=True).require()
    inputs, owner, fold = (
        structure.inputs.of(model.data[:14]),
        structure.inputs.owner,
        np.arange(12) % 3,
    )
    rows, others, totals = inputs[:2], inputs[2:], np.zeros((6, 3, 2))
    parts = parts_of(structure.joint, 0, owner, 6, others, fold, np.full(12, 1 / 4))
    for add, _ in pickle.loads(pickle.dumps(parts)) if name == "cat-combined" else parts:
        add(rows.T, False, totals)

    def joint(mixed):
        return sum(terms.scores(mixed) for terms in structure.joint)

    groups = [np.flatnonzero(owner == at).tolist() for at in range(6)]
    for at in range(3):
        expected = brute_force_shapley(joint, rows, others[fold == at], groups)
        assert_allclose(totals[:, at].T, expected, atol=1e-11)
