import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import LinearSVC

import whyfit as wf

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(500, 3)), columns=["income", "age", "debt"])
TARGET = (2 * TABLE.income + TABLE.age + rng.normal(size=500)).to_numpy()
TRAIN, X, y = TABLE[:200], TABLE[200:], TARGET[200:]
WORDS = np.where(TARGET > 0, "good", "bad")
REGRESSOR = wf.Predictor(LinearRegression().fit(TRAIN, TARGET[:200]), TRAIN)
CLASSIFIER = wf.Predictor(LogisticRegression().fit(TRAIN, WORDS[:200]), TRAIN)
FOREST = RandomForestClassifier(9, random_state=0)


def test_a_model_may_overwrite_and_keep_the_rows_that_it_gets():
    kept = []

    def careless(t):
        t *= 2
        kept.append((t, t.copy()))
        return t[:, 0] + t[:, 1] / 2

    train, test = TRAIN.to_numpy(), X.to_numpy()
    with wf.settings(memory="20KB"):
        found = wf.permutation_importance(wf.Predictor(careless, train), test, y)
    careful = wf.Predictor(lambda t: 2 * t[:, 0] + t[:, 1], train)
    assert found.values == pytest.approx(wf.permutation_importance(careful, test, y).values)
    assert all(np.array_equal(*pair) for pair in kept)


def test_pimp_names_the_units_of_the_models_own_importance():
    p = CLASSIFIER.replace(units="probability")
    found = wf.pimp(p, X, WORDS[200:], statistic="model", n_refits=19)
    assert found.provenance.units == "log_odds"


def test_a_function_of_rows_or_of_all_agrees_with_the_named_loss():
    options = {"sample_weight": np.arange(300)}
    named = wf.permutation_importance(REGRESSOR, X, y, **options)
    by_row = wf.permutation_importance(REGRESSOR, X, y, loss=lambda y, f: (y - f) ** 2, **options)
    whole = wf.permutation_importance(REGRESSOR, X, y, loss=metrics.mean_squared_error, **options)
    assert by_row.values == pytest.approx(named.values)
    assert by_row.std_error == pytest.approx(named.std_error)
    assert whole.values == pytest.approx(named.values)

    def mean_error(loss):  # one jackknife over 16 groups is itself unsure by a quarter
        chosen = ({"loss": loss, "random_state": seed, **options} for seed in range(6))
        return np.mean(
            [wf.permutation_importance(REGRESSOR, X, y, **o).std_error for o in chosen], 0
        )

    assert mean_error(metrics.mean_squared_error) == pytest.approx(mean_error(None), rel=0.5)


def test_named_losses_ignore_the_units_and_the_side_of_a_binary_label():
    for loss in ("log_loss", "auc", "error", "mse"):
        usual = wf.permutation_importance(CLASSIFIER, X, WORDS[200:], loss=loss)
        other = CLASSIFIER.replace(units="probability", label="bad")
        found = wf.permutation_importance(other, X, WORDS[200:], loss=loss)
        assert found.values == pytest.approx(usual.values)


@pytest.mark.parametrize("loss", ["log_loss", "auc", "mse"])
def test_a_label_among_several_classes_is_judged_against_the_rest(loss):
    classes = np.digitize(TARGET, [-1, 1])
    model = FOREST.fit(TRAIN, classes[:200])
    own = wf.Predictor(lambda t: model.predict_proba(t)[:, 2], TRAIN, units="probability")
    found = wf.permutation_importance(
        wf.Predictor(model, TRAIN, label=2), X, classes[200:], loss=loss
    )
    expected = wf.permutation_importance(own, X, classes[200:] == 2, loss=loss)
    assert found.values == pytest.approx(expected.values)
    assert "2 against the rest" in found.measure


@pytest.mark.parametrize(
    "model", [FixedThresholdClassifier(FOREST, threshold=0.8), LinearSVC()], ids=["moved", "svm"]
)
def test_the_error_rate_is_that_of_the_models_own_decisions(model):
    truth = (TARGET > 0).astype(int)
    model.fit(TRAIN, truth[:200])
    found = wf.permutation_importance(wf.Predictor(model, TRAIN), X, truth[200:], loss="error")
    decisions = wf.Predictor(lambda t: model.predict(t), TRAIN)
    expected = wf.permutation_importance(decisions, X, truth[200:], loss="mae")
    assert found.values == pytest.approx(expected.values)


def test_one_of_several_targets_is_judged_by_its_own_probability():
    targets = (TABLE[["income", "age"]] > 0).to_numpy(int)
    model = RandomForestClassifier(9, random_state=0).fit(TRAIN, targets[:200])
    p = wf.Predictor(model, TRAIN, label=1)
    own = wf.Predictor(lambda t: model.predict_proba(t)[1][:, 1], TRAIN, units="probability")
    found, expected = (wf.permutation_importance(each, X, targets[200:, 1]) for each in (p, own))
    assert found.values == pytest.approx(expected.values)


@pytest.mark.parametrize("removal", ["interventional", "conditional"])
@pytest.mark.parametrize("hidden", [False, True])
def test_threads_and_memory_do_not_change_the_result(hidden, removal):
    model = RandomForestRegressor(4, random_state=0).fit(TRAIN, TARGET[:200])
    p, found = wf.Predictor((lambda t: model.predict(t)) if hidden else model, TRAIN), []
    for threads, memory in ((1, "30KB"), (3, "1GB")):
        with wf.settings(threads=threads, memory=memory):
            found.append(
                wf.permutation_importance(p, X, y, removal=removal, n_repeats=2).to_frame()
            )
    pd.testing.assert_frame_equal(*found, check_exact=True)


@pytest.mark.parametrize("removal", ["interventional", "conditional"])
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_text_dates_gaps_and_constants_are_values_like_any_other(container, removal):
    table = TABLE.assign(
        income=TABLE.income.mask(TABLE.income > 0),
        age=np.where(TABLE.age > 0, "old", "young"),
        debt=pd.date_range("2020-01-01", periods=500),
        same=1,
        empty=np.nan,
    )
    table, before = container(table), table.copy()

    def model(t):
        return np.isnan(t["income"].to_numpy()) + 2.0 * (t["age"] == "old").to_numpy()

    p = wf.Predictor(model, table[:200])
    found = wf.permutation_importance(p, table[200:], model(table[200:]), removal=removal)
    assert found.values == pytest.approx([0.5, 2, 0, 0, 0], rel=0.15)
    assert table.equals(container(before))


@pytest.mark.parametrize("rows", [slice(200), slice(150, 50, -1), slice(500)])
def test_the_reference_rows_get_a_warning(rows):
    with pytest.warns(wf.ReliabilityWarning, match="reference rows") as caught:
        found = wf.permutation_importance(REGRESSOR, TABLE[rows], TARGET[rows])
    assert str(caught[0].message) in found.provenance.notes


def test_fresh_rows_that_match_by_chance_get_none():
    coarse = (TABLE > 0).astype(int)
    found = wf.permutation_importance(wf.Predictor(lambda t: t.age, coarse[:200]), coarse[200:], y)
    assert not any("reference" in note for note in found.provenance.notes)


@pytest.mark.parametrize(
    ("loss", "message"),
    [(metrics.r2_score, "negate it"), (lambda y, f: np.sum((y - f) ** 2), "not an average")],
)
def test_a_function_that_is_not_an_average_loss_gets_a_warning(loss, message):
    with pytest.warns(wf.ReliabilityWarning, match=message):
        wf.permutation_importance(REGRESSOR, X, y, loss=loss)


@pytest.mark.parametrize(
    ("p", "target", "options", "message"),
    [
        (REGRESSOR, y, {"groups": {"g": ["incom"]}}, "Did you mean 'income'"),
        (REGRESSOR, y, {"loss": "logloss"}, "Did you mean 'log_loss'"),
        (REGRESSOR, y, {"loss": "log_loss"}, "for classifiers"),
        (REGRESSOR, y, {"loss": "auc"}, "for classifiers"),
        (REGRESSOR, y, {"loss": lambda y, f: y[:2]}, r"shape \(2,\)"),
        (REGRESSOR, y, {"removal": "tree_path"}, "'conditional'"),
        (REGRESSOR, y, {"n_repeats": 10**9}, "past the limit"),
        (REGRESSOR, y, {"sample_weight": -np.ones(300)}, "0 or more"),
        (REGRESSOR, y[:9], {}, "300 rows"),
        (REGRESSOR, WORDS[200:], {}, "must hold numbers"),
        (REGRESSOR, REGRESSOR.predict(X), {"compare": "ratio"}, "which is 0"),
        (CLASSIFIER, WORDS[200:], {"loss": "mae"}, "does not suit"),
        (CLASSIFIER, WORDS[200:], {"loss": metrics.zero_one_loss}, "units='prediction'"),
        (CLASSIFIER, y > 0, {}, "classes are 'bad', 'good'"),
        (CLASSIFIER, ["bad"] * 300, {"loss": "auc"}, "both classes"),
    ],
)
def test_bad_input_is_refused_with_a_cure(p, target, options, message):
    with pytest.raises(ValueError, match=message):
        wf.permutation_importance(p, X, target, **options)


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="at least 2 rows"):
        wf.permutation_importance(REGRESSOR, X[:1], y[:1])
    with pytest.raises(ValueError, match="at least 40 rows"):
        wf.permutation_importance(REGRESSOR, X[:9], y[:9], removal="conditional")


@pytest.mark.parametrize(
    "make",
    [
        lambda: wf.permutation_importance(REGRESSOR, X, y, compare="ratio"),
        lambda: wf.pimp(REGRESSOR, X, y, n_refits=19, statistic="model"),
        lambda: wf.sobol(CLASSIFIER, n_samples=64),
        lambda: wf.model_importance(CLASSIFIER),
    ],
)
def test_results_save_load_print_and_plot(make, tmp_path):
    found = make()
    found.save(tmp_path / "importance.json")
    loaded = wf.load(tmp_path / "importance.json")
    pd.testing.assert_frame_equal(loaded.to_frame(), found.to_frame())
    assert repr(loaded) == repr(found)
    assert repr(found).splitlines()[2].startswith("income")
    ax = loaded.plot()
    assert ax.get_xlabel().split() == found.measure.split()
    assert ax.patches[0].get_x() + ax.patches[0].get_width() == pytest.approx(found.values.max())


@pytest.mark.parametrize(("most", "shown"), [(None, 20), (3, 3), (30, 30)])
def test_a_plot_of_500_features_shows_the_leading_ones(most, shown):
    names, values = tuple(f"f{at}" for at in range(500)), np.arange(500.0)
    found = wf.Importance(names, values, values / 9, wf.Provenance(algorithm="a"), "size")
    ax = found.plot(max_features=most)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(names[::-1][:shown])
    assert f"{shown} of 500" in ax.get_title(loc="left")


@pytest.mark.parametrize(
    ("model", "target", "function", "name"),
    [
        (PoissonRegressor(), np.exp(TARGET / 4), metrics.mean_absolute_error, "mae"),
        (LogisticRegression(), WORDS, metrics.log_loss, "log_loss"),
        (LogisticRegression(), np.digitize(TARGET, [-1, 1]), metrics.log_loss, "log_loss"),
    ],
)
def test_a_function_judges_what_a_named_loss_does(model, target, function, name):
    p = wf.Predictor(model.fit(TRAIN, target[:200]), TRAIN)
    found, named = (wf.permutation_importance(p, X, target[200:], loss=f) for f in (function, name))
    np.testing.assert_allclose(found.values, named.values)


def test_a_function_gets_decisions_if_the_predictor_gives_those():
    model = LogisticRegression().fit(TRAIN, TARGET[:200] > 0)
    p = wf.Predictor(model, TRAIN, units="prediction")
    found = wf.permutation_importance(p, X, y > 0, loss=metrics.zero_one_loss)
    named = wf.permutation_importance(p, X, y > 0, loss="error")
    np.testing.assert_allclose(found.values, named.values)
