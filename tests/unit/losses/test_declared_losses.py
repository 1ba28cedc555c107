"""Each declared objective is judged by its own loss, against scikit-learn or a count of pairs."""

from functools import partial

import numpy as np
import pytest
from sklearn import ensemble, metrics
from sklearn import linear_model as lm
from sklearn.compose import TransformedTargetRegressor

import whyfit as wf
from whyfit._losses.concordance import discordance

rng = np.random.default_rng(0)
TRAIN, X = rng.normal(size=(2, 200, 2))
y_train, y = (rng.gamma(2, np.exp(rows[:, 0] / 2)) for rows in (TRAIN, X))
CENSORED = np.where(rng.random(200) < 0.3, -1, 1)


def booster(library, **options):
    module = pytest.importorskip(library)
    if library == "xgboost":
        return module.XGBRegressor(n_estimators=8, max_depth=2, n_jobs=1, **options)
    if library == "lightgbm":
        return module.LGBMRegressor(n_estimators=8, verbose=-1, n_jobs=1, **options)
    return module.CatBoostRegressor(8, verbose=False, allow_writing_files=False, **options)


def deviance(power):
    return partial(metrics.mean_tweedie_deviance, power=power)


def pinball(level):
    return partial(metrics.mean_pinball_loss, alpha=level)


@pytest.mark.parametrize(
    ("make", "oracle", "label"),
    [
        (lm.PoissonRegressor, deviance(1), None),
        (lambda: TransformedTargetRegressor(lm.TweedieRegressor(power=1.5)), deviance(1.5), None),
        (lm.GammaRegressor, deviance(2), None),
        (lambda: lm.TweedieRegressor(power=1.3), deviance(1.3), None),
        (lambda: lm.QuantileRegressor(quantile=0.8, alpha=0), pinball(0.8), None),
        (
            lambda: ensemble.GradientBoostingRegressor(loss="quantile", n_estimators=5),
            pinball(0.9),
            None,
        ),
        (
            lambda: ensemble.HistGradientBoostingRegressor("quantile", quantile=0.2, max_iter=5),
            pinball(0.2),
            None,
        ),
        (
            lambda: booster("xgboost", objective="reg:tweedie", tweedie_variance_power=1.2),
            deviance(1.2),
            None,
        ),
        (
            lambda: booster("xgboost", objective="reg:quantileerror", quantile_alpha=[0.1, 0.7]),
            pinball(0.7),
            1,
        ),
        (lambda: booster("lightgbm", objective="tweedie"), deviance(1.5), None),
        (lambda: booster("lightgbm", objective="quantile", alpha=0.3), pinball(0.3), None),
        (
            lambda: booster("catboost", loss_function="Tweedie:variance_power=1.7"),
            deviance(1.7),
            None,
        ),
        (lambda: booster("catboost", loss_function="Quantile"), pinball(0.5), None),
        (lambda: booster("catboost", loss_function="MultiQuantile:alpha=0.1,0.8"), pinball(0.8), 1),
    ],
)
def test_the_default_loss_is_the_one_that_the_model_was_fitted_by(make, oracle, label):
    p = wf.Predictor(make().fit(TRAIN, y_train), TRAIN, label=label)
    found, want = (wf.permutation_importance(p, X, y, loss=f, n_repeats=1) for f in (None, oracle))
    assert found.values == pytest.approx(want.values, abs=1e-5)
    assert found.values[0] > 0


def by_pairs(times, risks, weights):
    event, time = times > 0, np.abs(times)
    outlived = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    pairs = np.outer(weights * event, weights) * outlived
    return (pairs * (1 + np.sign(risks - risks[:, None])) / 2).sum() / pairs.sum()


@pytest.mark.parametrize("digits", [0, 6])
def test_concordance_and_each_rows_part_in_it_equal_a_count_of_pairs(digits):
    times, risks = CENSORED * (1 + y.round(digits)), X[:, 0].round(digits)
    weights = np.random.default_rng(1).integers(3, size=200).astype(float)
    value, influence = discordance(times, risks, weights)
    assert value == pytest.approx(by_pairs(times, risks, weights))
    nudged = [by_pairs(times, risks, weights * (1 + 1e-6 * row)) for row in np.eye(200)[:20]]
    assert influence[:20] == pytest.approx(200 * (np.array(nudged) - value) / 1e-6, abs=1e-4)


@pytest.mark.parametrize("kind", ["xgboost", "catboost", "aft"])
def test_a_survival_model_is_judged_by_concordance(kind):
    if kind == "aft":
        module = pytest.importorskip("xgboost")
        upper = np.where(CENSORED > 0, y_train, np.inf)
        rows = module.DMatrix(TRAIN, label_lower_bound=y_train, label_upper_bound=upper)
        model = module.train({"objective": "survival:aft", "max_depth": 2, "nthread": 1}, rows, 8)
    else:
        model = booster(kind, objective="Cox" if kind == "catboost" else "survival:cox")
        model.fit(TRAIN, CENSORED * y_train)

    def oracle(times, prediction):
        return by_pairs(times, -prediction if kind == "aft" else prediction, np.ones(len(times)))

    p, times = wf.Predictor(model, TRAIN), CENSORED * y
    found, want = (
        wf.permutation_importance(p, X, times, loss=f, n_repeats=1) for f in (None, oracle)
    )
    assert found.values == pytest.approx(want.values, abs=1e-3)
    assert found.values[0] > 0.05
    assert found.measure == "fall in concordance when shuffled"
    with pytest.raises(ValueError, match="use 'concordance'"):
        wf.permutation_importance(p, X, times, loss="mse")
    with pytest.raises(ValueError, match="judged by times"):
        wf.permutation_importance(p, X, CENSORED > 0)
    if kind != "aft":
        assert wf.loco(p, TRAIN, CENSORED * y_train, cv=2).values[0] > 0.05


def test_a_ranker_has_no_default_loss():
    grades = np.digitize(y_train, [1, 3])
    model = pytest.importorskip("xgboost").XGBRanker(n_estimators=4, max_depth=2, n_jobs=1)
    p, truth = (
        wf.Predictor(model.fit(TRAIN, grades, group=[20] * 10), TRAIN),
        np.digitize(y, [1, 3]),
    )
    for loss in (None, "mse"):
        with pytest.raises(ValueError, match="within queries"):
            wf.permutation_importance(p, X, truth, loss=loss)
    assert wf.permutation_importance(p, X, truth, loss="concordance").values[0] > 0.1


def test_an_outlier_detector_is_judged_by_how_it_ranks_the_outliers():
    model, odd = (
        ensemble.IsolationForest(n_estimators=10, random_state=0).fit(TRAIN),
        abs(X[:, 0]) > 1.7,
    )
    scores = wf.Predictor(lambda rows: -model.score_samples(rows), TRAIN)
    want = wf.permutation_importance(scores, X, odd, loss="auc").values
    for marks in (odd, np.where(odd, -1, 1)):
        found = wf.permutation_importance(wf.Predictor(model, TRAIN), X, marks)
        assert found.values == pytest.approx(want, abs=1e-3)


@pytest.mark.parametrize("loss", ["deviance", "pinball"])
def test_a_loss_that_needs_a_declared_objective_says_so(loss):
    with pytest.raises(ValueError, match=f"loss='{loss}' needs"):
        wf.permutation_importance(wf.Predictor(lambda t: t[:, 0], TRAIN), X, y, loss=loss)
