import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import RandomForestRegressor

import whyfit as wf

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")

RNG = np.random.default_rng(0)
NUMBERS = RNG.normal(size=(400, 4))
LOANS = pd.DataFrame(
    {
        "income": np.where(np.arange(400) % 10, np.arange(400) * 10.0, np.nan),
        "job": ["fixed", "partime", "fixed", None] * 100,
        "opened": pd.date_range("2020-01-01", periods=400),
        "owner": np.arange(400) % 9 > 0,
        "flag": (np.arange(400) % 11 > 0).astype(int),
        "same": 3.0,
        "empty": np.nan,
    },
    index=[f"r{at}" for at in range(400)],
)


def score(t):
    late = t["opened"] > "2020-10-26"
    return 5.0 * t["income"].isna() + 2 * (t["job"] == "partime") + late + 3 * t["flag"]


def forest():
    model = RandomForestRegressor(5, random_state=0).fit(NUMBERS, NUMBERS.prod(axis=1))
    return wf.Predictor(model, NUMBERS)


@pytest.mark.parametrize("polars", [False, True])
def test_conditions_are_in_the_tables_own_terms(polars):
    data = pl.from_pandas(LOANS) if polars else LOANS
    p = wf.Predictor((lambda t: score(t.to_pandas())) if polars else score, data)
    fit = wf.lime(p, LOANS.iloc[[390, 1, 3]])
    assert fit.conditions[0] == (
        "income is missing",
        "job = fixed",
        "opened > 2020-10-26",
        "owner = True",
        "flag = 1",
        "same = 3",
        "empty is missing",
    )
    assert fit.conditions[1][:2] == ("income <= 990", "job = partime")
    assert fit.conditions[2][1] == "job is missing"
    assert fit.values[0] == pytest.approx([5, -1, 1, 0, 3, 0, 0], abs=0.08)


def test_missing_cells_are_drawn_at_their_own_rate_and_no_value_is_invented():
    seen = []
    p = wf.Predictor(lambda t: seen.append(t) or score(t), LOANS)
    wf.lime(p, LOANS[1:2])
    sample = max(seen, key=len)
    assert sample["income"].isna().mean() == pytest.approx(0.1, abs=0.015)
    assert all(sample[name].dropna().isin(LOANS[name]).all() for name in LOANS)


def test_continuous_steps_stay_possible_and_are_named():
    seen = []
    p = wf.Predictor(lambda t: seen.append(t) or score(t), LOANS)
    fit = wf.lime(p, LOANS[:2], discretize=False)
    assert fit.conditions[0][0] == "income is missing"
    assert fit.conditions[1][:3] == (
        "income up by 1,155",
        "job = partime",
        "opened later by 115.5 days",
    )
    sample = seen[-1]
    assert sample["income"].between(10, 3990).all() and sample["opened"].isin(LOANS["opened"]).all()


@pytest.mark.parametrize("discretize", [True, False])
def test_what_the_data_never_held_is_a_bin_of_its_own(discretize):
    def model(t):
        return 4.0 * (t["job"] == "retired") + t["same"] + 2 * t["empty"].notna()

    row = LOANS[1:2].assign(job="retired", same=10.0, empty=1.0)
    fit = wf.lime(wf.Predictor(model, LOANS), row, discretize=discretize)
    assert fit.values[0] == pytest.approx([0, 4, 0, 0, 0, 7, 2], abs=1e-6)
    assert fit.conditions[0][5:] == ("same = 10", "empty = 1")


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "sampled"}, {"method": "sampled", "kernel_width": 0.4}, {"discretize": False}],
)
def test_a_row_gets_the_same_fit_alone_and_under_any_settings(options):
    p = forest()
    together = wf.lime(p, NUMBERS[:9], n_samples=500, **options)
    with wf.settings(threads=3, memory="20KB"):
        squeezed = wf.lime(forest(), NUMBERS[:9], n_samples=500, **options)
    alone = wf.lime(p, NUMBERS[7], n_samples=500, **options)
    for name in ("values", "std_error", "intercept", "fidelity", "_by_width"):
        np.testing.assert_array_equal(getattr(together, name), getattr(squeezed, name))
        np.testing.assert_array_equal(getattr(together[7], name), getattr(alone, name))


def test_rows_share_their_neighbours():
    fit = wf.lime(forest(), NUMBERS[:50], method="sampled")
    assert fit.provenance.evaluations == 5050 and not fit.provenance.exact


@pytest.mark.parametrize("discretize", [True, False])
def test_degenerate_tables_and_models(discretize):
    one_row = wf.lime(wf.Predictor(np.ravel, [[2.0]]), [[2.0], [5.0]], discretize=discretize)
    assert one_row.values[:, 0] == pytest.approx([0, 3])
    flat = wf.Predictor(lambda x: np.full(len(x), 0.1), NUMBERS)
    fit = wf.lime(flat, NUMBERS[0], discretize=discretize, max_features=2)
    assert not fit.values.any() and fit.fidelity == 1
    assert len(fit.provenance.notes) == 1 + discretize  # only quartiles could have been exact
    for width in (1e-200, 1e200):
        fit = wf.lime(forest(), NUMBERS[0], discretize=discretize, kernel_width=width)
        assert np.isfinite(fit.values).all()


@pytest.mark.parametrize(
    ("model", "options", "doubt"),
    [
        (lambda x: x @ [4, 2, 1, 0], {}, None),
        (lambda x: x[:, 0] + 9 * np.sin(99 * x[:, 1]), {"n_samples": 20_000}, "fit is poor"),
        (lambda x: x @ [9, 0, 0, 0], {"n_samples": 150}, "effective sample is tiny"),
        (lambda x: np.exp(30 * x.sum(axis=1)), {}, "handful of neighbours"),
        (
            lambda x: x[:, 0] * (x[:, 1] + 2) + 2 * x[:, 1],
            {"discretize": False},
            "ranking is unstable",
        ),
    ],
)
def test_each_doubt_is_raised_when_it_is_due(model, options, doubt):
    symmetric = np.column_stack([NUMBERS[:, 0]] * 4)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = wf.lime(wf.Predictor(model, symmetric), np.ones(4), **options)
    doubts = [note for note in fit.provenance.notes if "black box" not in note]
    assert [str(warning.message) for warning in caught] == doubts
    assert any(doubt in note for note in fit.provenance.notes) if doubt else not caught


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_samples": 5}, "at least 16"),
        ({"n_samples": 10**10}, "use at most 7,142,857"),
        ({"kernel_width": 0}, "above 0"),
        ({"max_features": 0}, "at least 1"),
        ({"discretize": "quartile"}, "one of True, False"),
        ({"method": "exact"}, "because it is a function"),
        ({"method": "exact", "discretize": False}, "is for discretize=True"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        wf.lime(wf.Predictor(score, LOANS), LOANS[:1], **options)


def test_the_result_prints_plots_and_saves(tmp_path):
    fit = wf.lime(wf.Predictor(score, LOANS), LOANS[:3])
    fit.save(tmp_path / "fit.json")
    loaded = wf.load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(loaded.to_frame(), fit.to_frame())
    assert fit.to_frame().loc["r1", "condition"].tolist() == list(fit.conditions[1])
    assert repr(loaded[0]) == repr(fit[0]) and "income is missing" in repr(fit[0])
    assert loaded[0].plot().get_yticklabels()[0].get_text() == "income is missing"
    assert "mean size of effect on the prediction" in loaded.plot().get_xlabel()
    line = loaded[0].plot(kind="widths").lines[0]
    assert (line.get_xdata()[2], line.get_ydata()[2]) == (fit.kernel_width, fit.values[0, 0])
