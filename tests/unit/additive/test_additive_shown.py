"""What an additive model shows of itself is what it predicts with, and its bands cover."""

import functools
import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special

import whyfit as wf
from whyfit._table.column import column_of_levels


@functools.cache
def fitted():
    rng, rows = np.random.default_rng(0), 1500
    X = pd.DataFrame({"months": rng.integers(0, 60, rows) * 1.0, "noise": rng.normal(size=rows)})
    X["job"], X["pet"] = rng.choice(["clerk", "cook", None], rows), rng.choice(["cat", "dog"], rows)
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    X.loc[:99, "months"], X.loc[100:199, "months"], X.loc[200:299, "months"] = -7, 30, np.nan
    X.loc[:9, "job"], X["years"] = [f"Ann {at}" for at in range(10)], rng.uniform(0.5, 2, rows)
    score = np.select([X["months"] == -7, X["months"] == 30], [1, -1], X["months"].fillna(0) / 60)
    score = score * np.where(X["job"] == "cook", 1, 0.3) + 0.3 * np.sin(X["day"].dt.month / 2)
    y = rng.poisson(4 * X["years"] * np.exp(score))
    return wf.fit_additive(X, y, exposure="years", special={"months": [-7, 30]}), X


def test_the_effects_add_up_to_the_prediction():
    model, X = fitted()
    assert set(model.summary()["term"]) == {
        *("months", "job", "day (month)", "months × job", "(intercept)")
    }
    pair, curve, jobs = (model.effect(term) for term in [("months", "job"), "months", "job"])
    march = model.effect("day (month)").to_frame().set_index("day (month)")["effect"]["March"]
    for job in ("clerk", "cook", None):
        rows = X.iloc[[0] * len(pair.grid[0])].assign(months=pair.grid[0], job=job, years=1.0)
        total = pair.values[:, list(pair.grid[1]).index(job)] + model.intercept_ + march
        total += jobs.values[list(jobs.grid).index(job)]
        total += pd.Series(curve.values, curve.grid)[pair.grid[0]].to_numpy()
        rows["day"] = pd.Timestamp("2021-03-05")
        np.testing.assert_allclose(total, np.log(model.predict(rows)), atol=1e-12)


def test_the_summary_describes_the_effects():
    model, X = fitted()
    frame = model.summary()
    assert frame["size"].is_monotonic_decreasing and frame["low"].iloc[-1] == model.intercept_
    for term in frame[:-1].itertuples():
        effect = model.effect(term.term)
        assert effect.counts.sum() == len(X)
        assert (effect.shares * effect.values).sum() == pytest.approx(0, abs=1e-10)
        assert term.size == pytest.approx(np.sqrt((effect.shares * effect.values**2).sum()))
        seen = effect.values[effect.counts > 0]
        assert (term.low, term.high_factor) == (seen.min(), pytest.approx(np.exp(seen.max())))
        assert 0 < term.freedom < effect.values.size
    more = model.summary(dropped=True).query("size == 0")["term"].tolist()
    assert more == ["noise", "pet", "day", "day (weekday)", "(intercept)"]


def test_a_pair_comes_in_either_order():
    one, other = (fitted()[0].effect(pair) for pair in (("months", "job"), ["job", "months"]))
    assert other.features == ("job", "months") and (other.values == one.values.T).all()
    assert (other.counts == one.counts.T).all() and (other.std_error == one.std_error.T).all()


def test_codes_and_gaps_are_points_of_their_own():
    model, X = fitted()
    effect = model.effect("months")
    frame = effect.to_frame()
    assert frame.query("is_code")["months"].tolist() == [-7, 30]
    assert frame["count"][-3:].tolist() == [100, (X["months"] == 30).sum(), 100]
    assert "code -7" in repr(effect) and "code 30" in repr(effect)
    ax = model.plot("months")
    assert [text.get_text() for text in ax.get_xticklabels()][-3:] == [
        *("code -7", "code 30", "missing")
    ]
    along, heights = ax.lines[0].get_data()
    assert (along.min(), along.max()) == (0, 59) and set(heights) == set(effect.values[:-3])


@pytest.mark.parametrize("name", ["noise", "pet", "day", "day (weekday)"])
def test_a_dropped_column_is_flat(name):
    model, X = fitted()
    effect = model.effect(name)
    assert len(effect.values) > 1 and not effect.values.any() and effect.counts.sum() == len(X)
    assert "no effect of its own" in effect.provenance.notes[0]
    assert model.plot(name).has_data()


def test_no_rare_level_is_named(tmp_path):
    rng = np.random.default_rng(0)
    towns = [f"t{at}" for at in range(60)]
    X = pd.DataFrame({"town": np.repeat(towns, [40] * 20 + [6] * 20 + [1] * 20)})
    X["size"] = rng.normal(size=len(X))
    y = pd.factorize(X["town"])[0] % 3 * (1 + X["size"]) + rng.normal(0, 0.1, len(X))
    model = wf.fit_additive(X, y, pairs=[("town", "size")])
    assert len(model.effect("town").values) == 41
    for term in ("town", ("town", "size")):
        model.effect(term).save(tmp_path / "effect.json")
        named = {town for town in towns if f'"{town}"' in (tmp_path / "effect.json").read_text()}
        assert set() != named <= set(towns[:20])


def test_labels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.integers(0, 9, 500)})
    noisy = X["x"] + rng.normal(size=500)
    two = wf.fit_additive(X, np.where(noisy > 4, "yes", "no"))
    assert two.effect("x").provenance.quantity == "log-odds of 'yes'"
    assert (two.effect("x", label="no").values == -two.effect("x").values).all()
    three = wf.fit_additive(X, np.array(list("abc"))[np.digitize(noisy, [3, 6])])
    scores = three.decision_function(pd.DataFrame({"x": range(9)})) - three.intercept_
    for at, label in enumerate("abc"):
        np.testing.assert_allclose(three.effect("x", label=label).values, scores[:, at], atol=1e-12)
    assert three.summary()["class"].tolist() == list("abcabc")
    assert [ax.get_ylabel()[-3:] for ax in three.plot()] == ["'a'", "'b'", "'c'"]
    with pytest.raises(ValueError, match=r"3 classes.*label="):
        three.effect("x")
    with pytest.raises(ValueError, match="no label 'd'"):
        three.effect("x", label="d")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.effect(("months", "pet")), "no term for months × pet.*'months × job'.*pairs="),
        (lambda m: m.effect("month"), "no column 'month'.*'months'"),
        (lambda m: m.effect(("job", "job")), "two different"),
        (lambda m: m.effect("years"), "offset or exposure"),
        (lambda m: m.effect("job", label=1), "regressor"),
        (lambda m: m.plot(ax=Figure().subplots()), "say which"),
        (lambda m: m.plot(top=0), "top"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(fitted()[0])


def test_a_map_names_its_outer_steps_by_numbers_near_the_data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"year": rng.uniform(2016.5, 2017.6, 1500), "flag": rng.random(1500) < 0.5})
    y = (X["year"] - 2017) * X["flag"] + rng.normal(0, 0.1, 1500)
    model = wf.fit_additive(X, y, pairs=[("year", "flag")])
    ax = model.effect(("year", "flag")).plot(kind="heatmap", ax=Figure().subplots())
    named = [float(tick.get_text().replace(",", "")) for tick in ax.get_xticklabels()]
    assert "by rank" in ax.get_xlabel()
    assert len(named) == 5 and all(2016.4 < year < 2017.7 for year in named)


def test_the_panels_are_ranked_and_share_a_scale_in_factors():
    model = fitted()[0]
    axes = {ax.get_title("left"): ax for ax in model.plot()}
    assert list(axes) == model.summary()["term"][:-1].tolist()
    assert axes["months"].get_ylim() == axes["job"].get_xlim() == axes["day (month)"].get_xlim()
    axes["job"].figure.savefig(io.BytesIO(), format="svg")
    assert "×1" in [text.get_text() for text in axes["months"].get_yticklabels()]
    assert axes["day (month)"].get_yticklabels()[1].get_text().startswith("February (")
    crosses = axes["months × job"].lines[0].get_xdata()
    assert len(crosses) == (model.effect("months × job").counts == 0).sum() > 0
    ax = Figure().subplots()
    assert model.plot("months", ax=ax) is ax and ax.get_ylim() == axes["months"].get_ylim()
    assert len(model.plot(top=2)) == 2


def test_every_listed_pair_is_a_term_also_with_a_cycle_of_dates():
    rng = np.random.default_rng(0)
    days = rng.integers(0, 600, 1500)
    X = pd.DataFrame({"day": pd.Timestamp("2020-01-06") + pd.to_timedelta(days, "D")})
    model = wf.fit_additive(X, (days % 7 > 4) * (days - 300) / 100 + rng.normal(size=1500))
    assert [model.effect(pair).features for pair in model.pairs_] == [("day", "day (weekday)")]


def test_rare_levels_are_not_called_missing_where_gaps_have_their_own_effect():
    jobs = ["clerk"] * 100 + ["cook"] * 100 + [None] * 50 + ["spy"] * 2
    y = np.repeat([0, 1, 2, 0], [100, 100, 50, 2]) + np.random.default_rng(0).normal(size=252)
    effect = wf.fit_additive(pd.DataFrame({"job": jobs}), y).effect("job")
    assert list(effect.grid[:3]) == ["clerk", "cook", "(rare)"]
    assert effect.counts.tolist() == [100, 100, 2, 50]


def test_levels_that_are_shown_under_one_name_stay_apart():
    shown = column_of_levels("job", ["(other)"] * 3, False)
    assert shown.levels == ("(other)", "(other)'", "(other)''")


def test_a_long_last_tick_does_not_run_into_the_word_for_gaps():
    rng = np.random.default_rng(0)
    X = rng.choice([2500, 75_000, 200_000, np.nan], (400, 3))
    model = wf.fit_additive(X, np.nan_to_num(X).sum(axis=1) / 1e5 + rng.normal(size=400))
    (ax := model.plot()[0]).figure.draw_without_rendering()
    *others, last, gap = ax.get_xticklabels()
    assert others and gap.get_text() == "missing"
    assert gap.get_rotation() or not gap.get_window_extent().overlaps(last.get_window_extent())


def test_a_long_tail_does_not_squeeze_a_curve_and_the_plot_says_so():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 2, (3000, 1))
    ax = wf.fit_additive(X, np.log(X[:, 0]) + rng.normal(size=3000)).plot(0)
    assert "without the outer 1%" in ax.get_xlabel()
    assert (ax.lines[0].get_xdata().max() < X).mean() == pytest.approx(0.01, abs=0.004)


@pytest.mark.parametrize("term", ["months", "day (month)", ("job", "months"), "noise"])
def test_an_effect_is_saved_whole(term, tmp_path):
    effect = fitted()[0].effect(term)
    effect.save(tmp_path / "effect.json")
    for again in (wf.load(tmp_path / "effect.json"), pickle.loads(pickle.dumps(effect))):
        assert repr(again) == repr(effect)
        drawn = [one.plot(ax=Figure().subplots()).lines[0].get_xydata() for one in (again, effect)]
        np.testing.assert_array_equal(*drawn)


def test_an_effect_with_cuts_in_the_wrong_place_is_refused(tmp_path):
    fitted()[0].effect("months").save(path := tmp_path / "effect.json")
    document = json.loads(path.read_text())
    document["content"]["value"]["_cuts"][0]["value"]["cells"][3] = 1000.0
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="cuts do not lie between"):
        wf.load(path)


def test_made_up_rows_keep_the_mean_of_each_curve():
    model, X = fitted()
    real, made_up = (wf.Predictor(model, rows) for rows in (X, model._reference()))
    expected, found = (wf.shapley(p, X[:100]).values for p in (real, made_up))
    assert np.abs(found - expected).mean() < 0.03 * np.abs(expected).mean()


TRUTHS = {
    "straight": lambda x: 0.4 * x,
    "smooth": lambda x: 0.7 * np.sin(2 * x),
    "stepped": lambda x: 1.0 * (x > 0.5),
}


def coverage(family, design, seeds, rows=1000):
    """By truth, the share of the rows at which the band holds the true, centred curve."""
    covered = np.zeros((len(seeds), len(TRUTHS)))
    for run, seed in enumerate(seeds):
        rng, options, weights = np.random.default_rng(seed), {}, np.ones(rows)
        x, shared = rng.uniform(-2, 2, (rows, len(TRUTHS))).round(2), np.arange(rows)
        if design == "weights":
            weights = options["sample_weight"] = rng.lognormal(0, 0.7, rows)
        if design == "groups":  # a customer's four rows have the same cells, and like luck
            shared = options["cv_groups"] = np.arange(rows) // 4
        x = x[shared]
        luck = np.sqrt(0.5) * (rng.normal(size=rows) + rng.normal(size=rows)[shared])
        score = sum(truth(own) for truth, own in zip(TRUTHS.values(), x.T, strict=True))
        if family == "poisson":
            y = (special.ndtr(luck) > special.pdtr(np.arange(60), np.exp(score)[:, None]).T).sum(0)
        else:
            y = score + luck if family == "gaussian" else special.ndtr(luck) < special.expit(score)
        model = wf.fit_additive(x, y, family=family, **options)
        for at, truth in enumerate(TRUTHS.values()):
            effect = model.effect(at)
            miss = effect.values - truth(effect.grid) + np.average(truth(x[:, at]), weights=weights)
            covered[run, at] = effect.shares @ (np.abs(miss) <= 1.96 * effect.std_error)
    return covered


@pytest.mark.parametrize("design", ["plain", "weights", "groups"])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_bands_cover_the_true_curves(family, design):
    assert 0.90 <= coverage(family, design, range(10)).mean() <= 0.99


if __name__ == "__main__":  # the figures in docs/additive-models.md
    for family in ("gaussian", "binomial", "poisson"):
        for design in ("plain", "weights", "groups"):
            found = coverage(family, design, range(100, 140))
            print(family, design, found.mean(axis=0).round(3), (found < 0.05).sum(axis=0))
