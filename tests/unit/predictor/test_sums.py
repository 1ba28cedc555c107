"""Blends of models are read as one structure, which gives what the blend itself gives."""

import blend_zoo as Z
import numpy as np
import pandas as pd
import pytest
from oracles import brute_force_shapley
from scipy import special
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

import whyfit as wf
from whyfit._predictor.predictor import bind
from whyfit._predictor.readers import joining
from whyfit._predictor.routing import choose_route


def own_answers(model, units, position):
    """Through the model's own methods, with no help from whyfit."""

    def answers(rows):
        if units == "raw" and hasattr(model, "regressor_"):
            return model.regressor_.predict(rows).reshape(len(rows), -1)[:, position]
        if not hasattr(model, "classes_"):
            return model.predict(rows).reshape(len(rows), -1)[:, position]
        if units == "prediction":
            return 1.0 * (model.predict(rows) == model.classes_[position])
        if units == "raw":
            scores = model.decision_function(rows)
            return scores[:, position] if scores.ndim == 2 else scores * (2 * position - 1)
        shares = model.predict_proba(rows)[:, position].astype(float)
        return shares if units == "probability" else special.logit(shares)

    return answers


def mixed(table, count=60):
    picks = np.random.default_rng(1).integers(len(table), size=(table.shape[1], count))
    if isinstance(table, np.ndarray):
        return np.take_along_axis(table, picks.T, axis=0)
    cells = zip(table.items(), picks, strict=True)
    return pd.DataFrame({name: column.array[rows] for (name, column), rows in cells})


def magnification(model):
    """Of float32 rounding. A probability has a quarter of a score's, times a calibrator's slope."""
    folds = getattr(model, "calibrated_classifiers_", [])
    return max([1, *(abs(getattr(c, "a_", 0)) / 4 for fold in folds for c in fold.calibrators)])


@pytest.mark.parametrize("name", Z.CASES)
def test_a_blend_is_read_and_gets_the_values_of_brute_force(name):
    model, table = Z.fitted(name)
    whole, rows = wf.Predictor(model, table), mixed(table)
    tolerance = 2e-6 * magnification(model) if "XGB" in repr(model.get_params()) else 1e-10
    for turn, (units, link) in enumerate(Z.CASES[name][3].items()):
        position = (turn + 1) % max(1, len(whole.labels))
        p = whole.replace(units=units, label=whole.labels[position] if whole.labels else None)
        route = choose_route(bind(p), joint=True)
        assert (route.structure and route.structure.link.name) == link, route.reason
        if link is None:
            continue
        own = own_answers(model, units, position)
        ours = route.structure.predict(bind(p).read(rows)[1].values)
        np.testing.assert_allclose(ours, own(rows), rtol=0, atol=tolerance)
        if turn == 0:
            why = wf.shapley(p, rows[:2], background=table[:4])
            expected = brute_force_shapley(own, rows[:2], table[:4])
            np.testing.assert_allclose(why.values, expected, rtol=0, atol=tolerance)
            assert why.provenance.exact and not why.provenance.notes
            assert why.provenance.evaluations < 64  # or 2 rows x 4 rows x 64 coalitions
            assert (why.provenance.algorithm in ("tree", "linear")) == (link == Z.SUM)


@pytest.mark.parametrize("name", ["sigmoid-hgb", "stack-forests", "ada", "temperature"])
def test_default_units_stay_probabilities(name):
    assert wf.Predictor(*Z.fitted(name)).units == "probability"


@pytest.mark.parametrize("name", ["bag-repeats", "bag-boosters", "ada"])
def test_members_that_code_a_column_alike_share_one_input(name):
    inputs = choose_route(bind(wf.Predictor(*Z.fitted(name), units="raw"))).require().inputs
    assert len(inputs.owner) == len(set(inputs.owner))


def test_members_that_round_a_column_differently_do_not():
    model, table = Z.fitted("vote-drop")
    tree = model.estimators_[0].tree_
    rows = np.tile(table[:1], (3, 1))
    rows[:, tree.feature[0]] = tree.threshold[0] + np.array([-1e-9, 0, 1e-9])
    structure = choose_route(bind(wf.Predictor(model, table))).require()
    np.testing.assert_allclose(structure.predict(rows), model.predict(rows), rtol=0, atol=1e-13)


def test_every_label_of_a_blend_is_read_at_once():
    model, table = Z.fitted("stack-3class")
    route = choose_route(bind(wf.Predictor(model, table, units="raw")), table, every_label=True)
    np.testing.assert_allclose(route.require().scores(table), model.decision_function(table))
    np.testing.assert_allclose(route.answers[0], model.decision_function(table))
    assert choose_route(bind(wf.Predictor(model, table)), every_label=True).structure is None


def test_a_curve_of_one_score_rises_for_either_label():
    for label in (0, 1):
        link = choose_route(bind(wf.Predictor(*Z.fitted("isotonic"), label=label))).require().link
        assert link.directions(1) == (1,)


def test_an_offset_adds_to_the_whole_blend():
    model, table = Z.fitted("sigmoid-hgb")
    data = table.assign(prior=np.linspace(-1, 1, len(table)))
    p = wf.Predictor(model, data, offset="prior", label=0)

    def own(rows):
        score = special.logit(model.predict_proba(rows[list(table)])[:, 1]) + rows["prior"]
        return special.expit(-score.to_numpy())

    assert choose_route(bind(p)).require().link.name == "sigmoid"
    why = wf.shapley(p, data[:1], background=data[-3:])
    np.testing.assert_allclose(
        why.values, brute_force_shapley(own, data[:1], data[-3:]), atol=1e-12
    )


def test_a_frozen_member_s_new_fit_and_a_vote_s_new_weights_are_followed():
    member = Ridge().fit(Z.X, Z.y)
    model = Z.vote(FrozenEstimator(member), Z.tree(), weights=[1, 1]).fit(Z.X, Z.y)
    p = wf.Predictor(model, Z.X)
    for change in (lambda: 0, lambda: member.fit(Z.X, -Z.y), lambda: model.weights.reverse()):
        model.weights[0] += 1
        wf.shapley(p, Z.X[:1])
        change()
        why = wf.shapley(p, Z.X[:1], background=Z.X[1:3])
        assert why.provenance.algorithm == "tree"
        assert why.values == pytest.approx(brute_force_shapley(model.predict, Z.X[:1], Z.X[1:3]))


def test_a_member_that_caps_its_answers_is_found_out():
    class Capped(Ridge):
        def predict(self, X):
            return np.minimum(super().predict(X), super().predict(Z.X).max())

    why = wf.shapley(wf.Predictor(Z.vote(Capped(), Z.tree()).fit(Z.X, Z.y), Z.X), Z.X[:1])
    assert "misses its own predictions" in why.provenance.notes[-1]


def test_a_blend_that_is_read_wrongly_is_refused(monkeypatch):
    weighted = joining._weighted
    monkeypatch.setattr(joining, "_weighted", lambda t, w, *more: weighted(t, w * 1.001, *more))
    for name in ("vote", "sigmoid-folds", "isotonic"):
        route = choose_route(
            bind(wf.Predictor(*Z.fitted(name), label=None if name == "vote" else 1))
        )
        assert "misses its own predictions" in str(route.reason)


@pytest.mark.skipif(not Z.ON_LOGITS, reason="earlier releases do not clip")
def test_a_calibrator_s_clip_of_a_sure_model_is_followed():
    inner = LogisticRegression().fit(Z.X, Z.f2)
    inner.coef_ *= 30
    model = Z.calibrated(FrozenEstimator(inner), ensemble="auto").fit(Z.X, Z.f2)
    assert np.abs(inner.decision_function(Z.X)).max() > 40
    structure = choose_route(bind(wf.Predictor(model, Z.X)), Z.X).require()
    assert structure.link.name == "curve"
    np.testing.assert_allclose(structure.predict(Z.X), model.predict_proba(Z.X)[:, 1], atol=1e-12)


@pytest.mark.skipif(not Z.ON_LOGITS, reason="earlier releases do not clip")
@pytest.mark.parametrize("units", ["log_odds", "probability", "raw"])
def test_a_clip_that_only_mixed_rows_reach_is_followed(units):
    r = np.random.default_rng(0)
    X = r.normal(size=(3000, 2))
    y = r.random(3000) < special.expit(0.1 * (X[:, 0] - X[:, 1]))
    inner = LogisticRegression().fit(X, y)
    inner.coef_[:] = 1, -1
    model = Z.calibrated(FrozenEstimator(inner), ensemble="auto").fit(X, y)
    X[:2] = [[-30, -30], [30, 30]]
    own = own_answers(model, units, 1)
    if units == "raw":
        line = model.calibrated_classifiers_[0].calibrators[0]
        own = lambda rows: -line.a_ * inner.decision_function(rows) - line.b_  # noqa: E731
    why = wf.shapley(wf.Predictor(model, X, units=units), X[:1], background=X[1:2])
    np.testing.assert_allclose(why.values, brute_force_shapley(own, X[:1], X[1:2]), atol=1e-9)
    assert (why.provenance.algorithm == "linear") == (units == "raw")


def test_a_rare_number_that_one_member_takes_for_missing_is_not_shared():
    members = [("tree", DecisionTreeClassifier(max_depth=6)), ("xgb", Z.xgb(missing=0.25))]
    model = VotingClassifier(members, voting="soft").fit(Z.X, Z.f2)
    rows = np.where(np.random.default_rng(0).random(Z.X.shape) < 0.5, 0.25, Z.X)
    structure = choose_route(bind(wf.Predictor(model, Z.X))).require()
    np.testing.assert_allclose(structure.predict(rows), model.predict_proba(rows)[:, 1], atol=1e-6)


def stepped(width, share):
    """An XGBoost model whose calibration jumps at some of its real scores, within `width`."""
    booster = Z.xgb(n_estimators=30).fit(Z.X, Z.f2)
    model = Z.calibrated(FrozenEstimator(booster), "isotonic", "auto").fit(Z.X, Z.f2)
    calibrator = model.calibrated_classifiers_[0].calibrators[0]
    middles = np.unique(booster.predict_proba(Z.X)[:, 1].round(7))[100:200][:: int(1 / share)]
    knots = (middles[:, None] + np.array([-width, width])).ravel().astype(np.float32)
    heights = np.arange(1, len(knots) + 1) // 2 / len(middles)
    calibrator.X_thresholds_, calibrator.y_thresholds_ = knots, heights.astype(np.float32)
    calibrator.X_min_, calibrator.X_max_ = knots[0], knots[-1]
    calibrator._build_f(knots, calibrator.y_thresholds_)
    return model


def test_rounding_on_a_steep_step_is_no_reason_to_refuse():
    model = stepped(2e-5, 0.1)
    structure = choose_route(bind(wf.Predictor(model, Z.X)), Z.X).require()
    miss = np.abs(structure.predict(Z.X) - model.predict_proba(Z.X)[:, 1])
    assert miss.max() > 10 * structure.precision and miss.mean() < 1e-5


def test_steps_finer_than_the_rounding_go_to_the_model():
    route = choose_route(bind(wf.Predictor(stepped(1e-7, 0.5), Z.X)))
    assert "finer than its own rounding" in str(route.reason)


def test_a_row_that_rounding_moves_up_a_rare_step_gets_the_model_s_own_values():
    p = wf.Predictor(stepped(1e-7, 0.01), Z.X)
    booster = p.model.calibrated_classifiers_[0]
    step = np.abs(booster.estimator.predict_proba(Z.X)[:, 1] - booster.calibrators[0].X_min_)
    rows = Z.X[[step.argmin()]]
    expected = brute_force_shapley(own_answers(p.model, "probability", 1), rows, Z.X[:8])
    np.testing.assert_allclose(wf.shapley(p, rows, background=Z.X[:8]).values, expected, atol=1e-3)


def test_tree_path_values_of_a_vote_are_the_mean_of_its_members():
    members = Z.forest("Regressor"), Z.lgb("Regressor")
    model = Z.vote(*members, weights=[1, 3]).fit(Z.X, Z.y)
    whole, first, second = (
        wf.shapley(wf.Predictor(one, Z.X), Z.X[:3], removal="tree_path").values
        for one in (model, *model.estimators_)
    )
    np.testing.assert_allclose(whole, (first + 3 * second) / 4, atol=1e-12)
