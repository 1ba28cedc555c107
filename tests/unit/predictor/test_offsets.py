import pickle
import re
import warnings

import numpy as np
import offset_zoo as zoo
import pytest
from offset_zoo import COUNTS, EVENTS, LOG, OWN, X
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

import whyfit as wf
from whyfit._predictor.adapters.objectives import variance_power
from whyfit._predictor.bound import provenance_of
from whyfit._predictor.decisions import decided_for
from whyfit._predictor.predictor import bind
from whyfit._predictor.refitting.refit import refit
from whyfit._predictor.refitting.reproduction import require_reproduced
from whyfit._predictor.routing import choose_route

POISSON = PoissonRegressor().fit(X[OWN], COUNTS / X["e"], sample_weight=X["e"])


def of_means(p):
    return p.replace(units="probability" if p.labels else "prediction")


@pytest.mark.parametrize("name", zoo.NAMES)
def test_answers_structure_and_refit_are_the_librarys_own(name):
    case = zoo.case(name)
    with warnings.catch_warnings(action="error", category=wf.ReliabilityWarning):
        p = pickle.loads(pickle.dumps(case.predictor()))
    later = case.X[::-3]
    np.testing.assert_allclose(of_means(p).predict(later), case.mean(later), 3e-6, 1e-6)
    model = bind(p)
    assert len(model.offsets) == max(1, len(case.options.keys() - {"units"}))
    for label in (p.labels or [None]) if case.readable else ():
        for units in {"raw", "log_odds" if model.adapter.link == "sigmoid" else "raw"}:
            structure = choose_route(model.in_units(units, label), model.data).require()
            assert set(model.offsets) <= set(structure.columns_used())
            parts = sum(part.scores(model.data) for part in structure.parts())
            np.testing.assert_allclose(parts, structure.scores(model.data), atol=1e-12)
    if case.y is not None:
        again = refit(model, model.data, case.y)
        np.testing.assert_allclose(again.predict(model.data), model.predict(model.data), 1e-5, 1e-6)
        require_reproduced(model, model.data, case.y, None, 0, same_rows=True)


@pytest.mark.parametrize("name", ["xgb-gaps", "lgb-loaded", "sm-glm", "own-table", "fn-total"])
def test_an_exposure_is_a_player_with_its_own_log(name):
    case = zoo.case(name)
    p = case.predictor().replace(units="raw")
    why = wf.shapley(p, case.X[:3], background=case.X[:20])
    assert why.provenance.link == "log"
    np.testing.assert_allclose(why.values[:, p.features.index("e")], LOG[:3] - LOG[:20].mean())


def test_a_classifier_decides_after_its_offset():
    case = zoo.case("xgb-binary")
    p, shares = case.predictor(), case.mean(X)
    assert ((shares > 0.5) != case.model.predict(X[OWN])).any()
    np.testing.assert_array_equal(p.replace(units="prediction").predict(X), shares > 0.5)
    first = bind(p.replace(label=0, threshold=0.3))
    np.testing.assert_array_equal(decided_for(first, first.data), 1 - shares > 0.3)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_containers_reach_the_model_without_the_column(library):
    module, seen = pytest.importorskip(library), set()

    def function(rows, offset):
        seen.add((type(rows).__module__.partition(".")[0], rows.shape[1]))
        return np.exp(np.asarray(rows["a"]) + offset)

    cells = {name: X[name].to_numpy() for name in ("e", "a")}
    data = module.DataFrame(cells) if library == "polars" else module.table(cells)
    p = wf.Predictor(function, data, exposure="e")
    np.testing.assert_allclose(p.predict(data), np.exp(X["a"]) * X["e"])
    assert seen == {(library, 1)}


def test_a_refit_takes_weights_beside_the_offset_and_keeps_the_threshold():
    lightgbm, weights = pytest.importorskip("lightgbm"), np.arange(len(X)) % 3.0
    model = lightgbm.LGBMRegressor(objective="poisson", n_estimators=4, n_jobs=1, verbose=-1)
    model.fit(X[OWN], COUNTS, sample_weight=weights, init_score=LOG)
    bound = bind(wf.Predictor(model, X, exposure="e", threshold=2))
    again = refit(bound, bound.data, COUNTS, sample_weight=weights)
    np.testing.assert_allclose(again.predict(bound.data), bound.predict(bound.data), 1e-9)
    assert again.threshold() == bound.threshold()
    assert len(again.data) == len(again.weights) == 200


def test_a_refit_of_a_cross_validated_net_keeps_groups_in_one_fold():
    groups = np.arange(len(X)) % 30
    model = wf.GLMNetCV(alphas=8, cv=3).fit(X[OWN], COUNTS, offset=LOG, groups=groups)
    bound = bind(wf.Predictor(model, X, exposure="e"))
    again = refit(bound, bound.data, COUNTS, clusters=groups).adapter.model
    np.testing.assert_allclose(again.loss_path_, model.loss_path_)


def test_the_predictor_keeps_its_exposure_when_the_model_is_fitted_again():
    model = PoissonRegressor().fit(X[OWN], COUNTS)
    p = wf.Predictor(model, X, exposure="e", units="prediction")
    model.fit(X[OWN], COUNTS[::-1])
    np.testing.assert_allclose(p.predict(X), model.predict(X[OWN]) * X["e"])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("sm-glm", "was fitted with an exposure"),
        ("sm-logit", "was fitted with an offset"),
        ("own-net", "was fitted with an offset"),
        ("lgb-loaded", "init_score"),
        ("xgb-loaded", "base_margin"),
    ],
)
def test_a_model_that_shows_an_offset_and_gets_none_is_warned_of(name, words):
    case = zoo.case(name)
    if name == "xgb-loaded" and pytest.importorskip("xgboost").__version__ < "3":
        pytest.skip("its intercept is not the mean")
    with pytest.warns(wf.ReliabilityWarning, match=words):
        p = wf.Predictor(case.model, case.X)
    assert any(words in note for note in bind(p).notes)


def test_half_of_what_statsmodels_was_given_is_warned_of():
    with pytest.warns(wf.ReliabilityWarning, match="an exposure and an offset"):
        wf.Predictor(zoo.case("sm-formula").model, X, exposure="e")


@pytest.mark.parametrize("subsample", [1.0, 0.7])
def test_an_xgboost_model_of_rates_is_warned_that_the_margin_displaces_its_intercept(subsample):
    xgboost = pytest.importorskip("xgboost", "3")
    model = xgboost.XGBRegressor(objective="count:poisson", n_estimators=4, subsample=subsample)
    model.fit(X[OWN], COUNTS / X["e"], sample_weight=X["e"])
    with warnings.catch_warnings(action="error"):
        wf.Predictor(model, X)
    with pytest.warns(wf.ReliabilityWarning, match="fitted without one.*as sample_weight"):
        p = wf.Predictor(model, X, exposure="e", units="prediction")
    np.testing.assert_allclose(p.predict(X), model.predict(X[OWN], base_margin=LOG), 3e-6)


@pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")
@pytest.mark.parametrize(
    ("scale", "options"),
    [(COUNTS.sum() / X["e"].sum(), {}), (1, {"max_delta_step": 0.04}), (1, {"reg_alpha": 1e4})],
    ids=["calibrated", "short-steps", "penalised"],
)
def test_a_margin_fit_gives_xgboosts_numbers_whatever_its_first_tree_and_the_rows(scale, options):
    xgboost = pytest.importorskip("xgboost")
    data = X.assign(e=X["e"] * scale)
    model = xgboost.XGBRegressor(objective="count:poisson", n_estimators=4, **options)
    model.fit(X[OWN], COUNTS, base_margin=np.log(data["e"]))
    p = wf.Predictor(model, data[X["e"] > 0.6], exposure="e", units="prediction")
    own = model.predict(X[OWN], base_margin=np.log(data["e"]))
    np.testing.assert_allclose(p.predict(data), own, 3e-6)


def test_xgboost_inside_another_estimator_is_refused_since_its_intercept_is_in_doubt():
    booster = pytest.importorskip("xgboost").XGBRegressor(n_estimators=2)
    model = TransformedTargetRegressor(booster, func=np.log, inverse_func=np.exp)
    model.fit(X[OWN], COUNTS + 1, base_margin=LOG)
    with pytest.raises(ValueError, match="holds an XGBoost model"):
        wf.Predictor(model, X, exposure="e")


def test_expected_counts_as_exposure_are_not_mistaken_for_a_model_of_rates():
    xgboost = pytest.importorskip("xgboost")
    data = X.assign(e=X["e"] * COUNTS.sum() / X["e"].sum())
    model = xgboost.XGBRegressor(objective="count:poisson", n_estimators=4)
    model.fit(X[OWN], COUNTS, base_margin=np.log(data["e"]))
    p = wf.Predictor(model, data, exposure="e", units="prediction")
    own = model.predict(X[OWN], base_margin=np.log(data["e"]))
    np.testing.assert_allclose(p.predict(data), own, 3e-6)


def test_whyfits_models_declare_their_family_and_target():
    model = wf.GLMNet(0.01, family="tweedie", power=1.3).fit(X[OWN], COUNTS)
    bound = bind(wf.Predictor(model, X))
    assert (bound.units, bound.link_name, variance_power(bound.adapter)) == ("raw", "log", 1.3)
    named = wf.fit_linear(X[OWN], X["o"], cv=2)
    assert provenance_of(bind(wf.Predictor(named, X)), "", exact=True).target == "o"


@pytest.mark.parametrize("cell", [0.0, -1.0, np.nan, np.inf])
def test_an_exposure_must_be_positive_in_every_row_that_counts(cell):
    bad = X.assign(e=X["e"].mask(X.index == 7, cell))
    with pytest.raises(ValueError, match=r"'e' must be above 0.* 1 row of data: at position 7"):
        wf.Predictor(POISSON, bad, exposure="e")
    p = wf.Predictor(POISSON, bad, exposure="e", sample_weight=X.index != 7)
    with pytest.raises(ValueError, match="1 row of X"):
        p.predict(bad)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (POISSON, {"exposure": "twon"}, "exposure: there is no column 'twon'. Did you mean"),
        (POISSON, {"offset": "town"}, "must hold numbers"),
        (POISSON, {"offset": "e", "exposure": "e"}, "the same column"),
        (POISSON, {"exposure": X["e"]}, "must name a column"),
        (LinearRegression().fit(X[OWN], COUNTS), {"exposure": "e"}, "log link"),
        (LogisticRegression().fit(X[OWN], EVENTS), {"exposure": "e"}, "log link"),
        (LogisticRegression().fit(X[OWN], X["town"]), {"offset": "o"}, "adds to one score"),
        (RandomForestClassifier(2).fit(X[OWN], EVENTS), {"offset": "o"}, "no raw score"),
        (zoo.rate, {"offset": "o"}, "no raw score"),
        (zoo.total, zoo.BOTH, "but not the other"),
    ],
    ids=[
        "unknown",
        "text",
        "twice",
        "vector",
        "linear",
        "logistic",
        "classes",
        "forest",
        "unstated",
        "half",
    ],
)
def test_what_cannot_be_added_is_refused(model, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        wf.Predictor(model, X, **options)


def test_a_boosters_bare_method_is_refused_since_it_hides_the_intercept():
    with pytest.raises(ValueError, match="no raw score"):
        wf.Predictor(zoo.case("xgb-gaps").model.predict, X, exposure="e")


def test_a_table_model_refuses_another_exposure_than_its_own():
    with pytest.raises(ValueError, match="was fitted with exposure='e'"):
        wf.Predictor(zoo.case("own-table").model, X, exposure="a")


@pytest.mark.parametrize("name", ["sm-glm", "own-table"])
def test_an_exposures_reason_gives_the_ratio_of_its_two_numbers_as_the_factor(name):
    case = zoo.case(name)
    told = wf.reasons(wf.shapley(case.predictor(), case.X[case.X["e"] == X["e"].max()]), top=9)
    sentence = told.sentences[0][told.codes[0].index("e")]
    own, typical, factor = map(float, re.findall(r"\d+\.?\d*", sentence))
    assert "multiplies" in sentence and own / typical == pytest.approx(factor, abs=0.006)


def test_a_name_in_place_of_weights_is_told_what_to_pass():
    with pytest.raises(TypeError, match=r"not a name; pass table\['e'\]"):
        wf.Predictor(POISSON, X, sample_weight="e")
