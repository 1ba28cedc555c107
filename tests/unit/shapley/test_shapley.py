import tracemalloc

import numpy as np
import pandas as pd
import pytest
from oracles import brute_force_shapley
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import whyfit as wf

DATA = np.random.default_rng(0).normal(size=(600, 14))
SAMPLERS = ("neighbors", "tree", "gaussian", "copula")


def curved(X):
    return X[:, 0] * X[:, 1] * X[:, 2] + np.abs(X).max(axis=1)


def black_box(rows=600, columns=14):
    return wf.Predictor(curved, DATA[:rows, :columns])


def noted(why, words):
    return any(words in note for note in why.provenance.notes)


def test_auto_takes_the_cheapest_exact_route():
    X, y = DATA[:40], curved(DATA[:40])
    linear = wf.Predictor(LinearRegression().fit(X, y), X)
    trees = wf.Predictor(GradientBoostingRegressor(n_estimators=5).fit(X, y), X)
    for p, options, algorithm in [
        (linear, {"budget": 5}, "linear"),
        (trees, {"tol": 1e-9}, "tree"),
        (black_box(5, 11), {}, "exact"),
        (black_box(5, 12), {"budget": 4096}, "exact"),
        (black_box(5, 11), {"budget": 100}, "kernel"),
        (black_box(2, 12), {}, "kernel"),
        (linear, {"removal": "conditional", "budget": 40}, "kernel"),
    ]:
        why = wf.shapley(p, DATA[50, : len(p.features)], **options)
        assert why.provenance.algorithm == algorithm
        assert why.provenance.exact == (algorithm != "kernel") == (not why.std_error.any())


def test_trees_that_cannot_be_read_go_to_the_game_with_a_note():
    X, y = DATA[:30, :4], curved(DATA[:30])

    class Altered(GradientBoostingRegressor):
        def predict(self, X):
            return super().predict(X) ** 2

    model = Altered(n_estimators=5).fit(X, y)
    why = wf.shapley(wf.Predictor(model, X), X[:2])
    assert noted(why, "black box")
    np.testing.assert_allclose(why.values, brute_force_shapley(model.predict, X[:2], X), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "kernal"}, "got 'kernal'"),
        ({"removal": "marginal"}, "got 'marginal'"),
        ({"method": "tree"}, "method='tree' cannot explain this model, because"),
        ({"method": "linear"}, "method='linear' cannot explain this model, because"),
        ({"removal": "tree_path"}, "removal='tree_path' cannot explain"),
        ({"removal": "tree_path", "method": "kernel"}, "'auto', 'tree'"),
        ({"removal": "conditional", "method": "linear"}, "removal='conditional'"),
        ({"removal": "conditional", "sampler": "vine"}, "got 'vine'"),
        ({"sampler": "tree"}, "sampler does not apply"),
        ({"method": "exact", "budget": 99}, "budget does not apply"),
        ({"method": "tree", "tol": 0.1}, "tol does not apply"),
        ({"budget": 31}, "at least 32"),
        ({"method": "permutation", "budget": 53}, "at least 54"),
        ({"tol": 0}, "above 0"),
        ({"groups": "automatic"}, "must be 'auto'"),
    ],
    ids=str,
)
def test_refusals_say_why(options, message):
    with pytest.raises(ValueError, match=message):
        wf.shapley(black_box(), DATA[:1], **options)


def test_too_many_players_are_refused_before_the_model_is_called():
    calls = []
    X = np.ones((3, 21))
    p = wf.Predictor(lambda X: calls.append(len(X)) or X[:, 0], X)
    calls.clear()
    with pytest.raises(ValueError, match="limit is 20 players"):
        wf.shapley(p, X, method="exact")
    with pytest.raises(ValueError, match="limit is 20 players"):
        wf.interactions(p, X)
    with pytest.raises(ValueError, match="at least 16,384"):
        wf.interactions(black_box(), DATA[:1], budget=1000)
    assert not calls


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((3, 3_001), {}, "at most 3,000 players; got 3,001"),
        ((3, 1_001), {"removal": "conditional"}, "at most 1,000 columns"),
        ((3, 5_001), {"groups": "auto"}, "at most 5,000; got 5,001"),
        ((5_000, 20), {"method": "exact", "background": 4_097}, "at most 4,096 background rows"),
    ],
    ids=str,
)
def test_a_job_past_a_limit_is_refused(shape, options, message):
    X = np.ones(shape)
    with pytest.raises(ValueError, match=message):
        wf.shapley(wf.Predictor(lambda X: X[:, 0], X), X[:1], **options)


@pytest.mark.parametrize("options", [{}, {"tol": 1e-9}, {"method": "permutation"}], ids=str)
@pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")
def test_the_budget_caps_the_predictions(options):
    why = wf.shapley(black_box(4), DATA[-2:], budget=601, **options)
    assert 0.8 * 2 * 4 * 601 < why.provenance.evaluations <= 2 * 4 * 601


def test_a_table_is_used_whole_and_only_the_default_is_thinned():
    whole = wf.shapley(black_box(), DATA[:1], background=DATA, budget=1024, method="permutation")
    assert whole.baseline[0] == pytest.approx(curved(DATA).mean(), abs=1e-12)
    assert whole.provenance.background_size == 600 and not noted(whole, "sample of")
    thinned = wf.shapley(black_box(), DATA[:1], budget=1024)
    assert thinned.provenance.background_size == 128
    assert noted(thinned, "sample of 128 of the 600")


@pytest.mark.parametrize(("method", "tol"), [("kernel", 0.0005), ("permutation", 0.005)])
def test_tol_spends_what_it_needs_and_says_whether_that_was_enough(method, tol):
    p, options = black_box(3), {"method": method}
    loose, tight = (wf.shapley(p, DATA[-1], tol=aim, **options) for aim in (0.1, tol))
    assert tight.std_error.max() <= tol
    assert noted(tight, f"tol={tol} was reached")
    assert loose.provenance.evaluations < tight.provenance.evaluations
    with pytest.warns(wf.ReliabilityWarning, match="tol=1e-07 was not reached for 1 row"):
        short = wf.shapley(p, DATA[-1], tol=1e-7, budget=300, **options)
    assert noted(short, "not reached")


def test_tol_ends_at_the_exact_values():
    p, rows = wf.Predictor(lambda X: np.sin(3 * X.sum(axis=1)), DATA[:1, :12]), DATA[1:2, :12]
    why = wf.shapley(p, rows, tol=1e-14)
    assert why.provenance.exact
    assert why.provenance.evaluations == 4096
    np.testing.assert_allclose(why.values, wf.shapley(p, rows, method="exact").values, atol=1e-10)


def test_tol_takes_more_of_the_default_background():
    why = wf.shapley(black_box(columns=10), DATA[:1, :10], tol=1e-3)
    assert (why.provenance.background_size, why.provenance.exact) == (600, True)
    assert not noted(why, "random sample")


@pytest.mark.parametrize(
    "options",
    [
        {"groups": {"most": range(4, 14)}, "background": 9},
        {"budget": 150, "background": DATA[:14]},
        {"tol": 0.02, "background": DATA[:2]},
        {"budget": 60, "background": 40},
        {"budget": 60, "background": 40, "method": "permutation"},
        *({"removal": "conditional", "sampler": s, "budget": 32} for s in SAMPLERS),
    ],
    ids=lambda options: " ".join(k if k == "background" else str(v) for k, v in options.items()),
)
def test_a_row_is_explained_alike_alone_and_under_any_settings(options):
    p, rows = black_box(100), DATA[-3:]
    together = wf.shapley(p, rows, **options)
    with wf.settings(threads=1, memory="200KB"):
        reversed_ = wf.shapley(p, rows[::-1], **options)[::-1]
    for other, at in ((reversed_, slice(None)), (wf.shapley(p, rows[1], **options), [1])):
        for field in ("values", "std_error", "baseline"):
            np.testing.assert_array_equal(getattr(other, field), getattr(together, field)[at])
    assert (wf.shapley(p, rows[0], random_state=1, **options).values != together.values[0]).any()


@pytest.mark.parametrize(
    "options",
    [{"budget": 200}, {"groups": {"most": range(6, 14)}}, {"removal": "conditional", "budget": 64}],
    ids=str,
)
def test_memory_stays_under_the_setting(options):
    p = black_box()
    wf.shapley(p, DATA[:1], background=50, **options)
    tracemalloc.start()
    with wf.settings(memory="4MB"):
        why = wf.shapley(p, DATA[:6], background=DATA, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert why.provenance.evaluations * 14 * 8 > 20 * 2**20
    assert peak < 4 * 2**20


def awkward_table():
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "town": rng.choice(["Leeds", "York", None], 60),
            "income": np.where(rng.random(60) < 0.2, np.nan, rng.normal(size=60)),
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(60), "D"),
            "owner": rng.random(60) < 0.5,
            "constant": 7,
            "empty": np.nan,
        }
    )


@pytest.mark.parametrize("size", [1, 60])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"budget": 40},
        {"method": "permutation"},
        {"groups": "auto"},
        {"removal": "conditional"},
        {"removal": "conditional", "sampler": "neighbors", "method": "permutation", "budget": 40},
    ],
    ids=str,
)
def test_strings_gaps_dates_and_dead_columns(options, size, tmp_path):
    X = awkward_table()

    def model(rows):
        assert rows.dtypes.equals(X.dtypes)
        return (rows["town"] == "York") * rows["income"].fillna(2) * rows["opened"].dt.day

    why = wf.shapley(wf.Predictor(model, X), X[-8:], background=X[:size], **options)
    np.testing.assert_allclose(why.values.sum(axis=1) + why.baseline, model(X[-8:]), atol=1e-10)
    assert np.isfinite(why.std_error).all()
    np.testing.assert_allclose(why.values[:, -2:], 0, atol=1e-12)
    why.save(tmp_path / "why.json")
    np.testing.assert_array_equal(wf.load(tmp_path / "why.json").std_error, why.std_error)


@pytest.mark.parametrize("sampler", ["gaussian", "copula"])
def test_normal_samplers_refuse_categories_but_keep_whole_numbers_whole(sampler):
    X, options = awkward_table(), {"removal": "conditional", "sampler": sampler}
    with pytest.raises(ValueError, match=r"'town', 'income'.*sampler='tree'"):
        wf.shapley(wf.Predictor(lambda t: t["constant"], X), X[:1], **options)
    X = X[["opened", "constant"]].assign(count=np.arange(60) % 7)

    def model(rows):
        assert rows.dtypes.equals(X.dtypes)
        assert (rows["constant"] == 7).all()
        return rows["count"] * rows["opened"].dt.day

    assert wf.shapley(wf.Predictor(model, X), X[:1], **options).values[0, 1] == pytest.approx(0)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "kernel"},
        {"method": "permutation", "groups": "auto"},
        *({"removal": "conditional", "sampler": sampler} for sampler in SAMPLERS),
    ],
    ids=str,
)
def test_one_column_gets_everything(options):
    why = wf.shapley(wf.Predictor(lambda X: X[:, 0] ** 2, DATA[:30, :1]), [[2.0]], **options)
    np.testing.assert_allclose(why.values[0], 4 - why.baseline)
