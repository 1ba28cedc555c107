"""Recourse for a batch, relative bounds and kept gaps, against the model's own predict."""

import multiprocessing
import os
import re
import threading
import time
from concurrent.futures import wait

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import whyfit as wf
from whyfit._counterfactuals import processes

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "income": np.where(np.arange(400) % 9 == 4, np.nan, RANDOM.integers(10, 90, 400)),
        "debt": RANDOM.integers(0, 40, 400),
        "job": pd.Categorical(RANDOM.choice(["casual", "fixed", None], 400)),
    },
    index=np.arange(400) + 1000,
)
RISK = X.debt / 8 - X.income.fillna(20) / 15 - (X.job == "fixed") + RANDOM.logistic(size=400)
MODEL = HistGradientBoostingClassifier(max_iter=25, max_depth=3).fit(
    X, np.where(RISK > 0, "bad", "good")
)
P = wf.Predictor(MODEL, X, label="bad", threshold=0.2)
LIMITS = wf.Constraints(relative={"income": (1, 1.2), "debt": (0.5, 1)}, keep_missing=True)


def chance(rows):
    return MODEL.predict_proba(rows)[:, 0]


def test_each_row_gets_the_cheapest_change_of_exhaustive_search_or_its_reason():
    rows, costs = X[:30], {"income": 1.0, "debt": 1.7, "job": 6.0}
    limits = wf.Constraints(**vars(LIMITS) | {"costs": costs})
    results = wf.recourse(P, rows, constraints=limits)
    for (label, row), found in zip(rows.iterrows(), results, strict=True):
        incomes = (
            [np.nan] if np.isnan(row.income) else np.arange(row.income, row.income * 1.2 + 0.1)
        )
        jobs = [None] if pd.isna(row.job) else ["casual", "fixed"]
        values = [incomes, range((row.debt + 1) // 2, row.debt + 1), jobs]
        grid = pd.MultiIndex.from_product(values, names=list(X)).to_frame(index=False)
        cost = (grid.income - row.income).fillna(0) + 1.7 * (row.debt - grid.debt)
        cost += 6.0 * (grid.job.notna() & (grid.job != row.job))
        least = cost[chance(grid.astype(X.dtypes)) <= 0.2].min()
        assert f"Row {label} " in repr(found) and found.provenance.exact
        assert found.reason == (
            "impossible" if np.isnan(least) else None if least else "already_met"
        )
        assert found.scores.tolist() == pytest.approx([least] if least > 0 else [])
    assert {found.reason for found in results} == {None, "impossible", "already_met"}


@pytest.mark.parametrize("label", ["bad", "good"])
def test_an_accepted_row_is_never_told_how_to_be_declined(label):
    p, accepted = P.replace(label=label), X[chance(X) <= 0.2][:5]
    outside = wf.Constraints(bounds={"debt": (39, 40)})
    for limits in (None, outside):
        assert not any(wf.recourse(p, accepted, constraints=limits))
    (found,) = wf.recourse(p, X[chance(X) > 0.2][:1])
    assert chance(found.rows) <= 0.2


def test_by_default_the_label_or_the_answer_one_is_adverse():
    for p in (
        wf.Predictor(lambda t: (t.debt > 20) * 1, X),
        wf.Predictor(lambda t: t.debt * 2.0, X, threshold=40),
        wf.Predictor(lambda t: t.debt / 40, X, units="probability", threshold=0.5),
    ):
        low, high = wf.recourse(p, X[:2].assign(debt=[5, 30]), budget=3000)
        assert (low.reason, high.rows.debt.tolist()) == ("already_met", [20])
    with pytest.raises(ValueError, match="which answer people want"):
        wf.recourse(wf.Predictor(lambda t: 1 + (t.debt > 20), X), X)


def test_a_row_with_no_answer_does_not_stop_the_rest(tmp_path):
    p = wf.Predictor(lambda t: t.income.fillna(0) / 3 - t.debt, X)
    rows = X[:3].assign(income=[60.0, 60.0, 10.0], debt=[39, 25, 30])
    limits = wf.Constraints(fixed=["debt"], bounds={"debt": (0, 30)}, steps={"income": 0.001})
    results = wf.recourse(p, rows, goal=(0, None), constraints=limits, budget=1000)
    assert [found.reason for found in results] == ["out_of_bounds", None, "not_found"]
    assert "'debt' is 39, outside its bounds" in results[0].provenance.notes[-2]
    assert "budget of 1,000" in results[2].provenance.notes[-2]
    assert all("black box" in found.provenance.notes[-1] for found in results)
    assert not results[1].provenance.notes[2:] and "may exist" in repr(results[2])
    results[0].save(tmp_path / "none.json")
    assert wf.load(tmp_path / "none.json").reason == "out_of_bounds"


def test_reasons_say_which_row_has_no_next_step_and_whose_each_note_is(tmp_path):
    p = wf.Predictor(lambda t: t.income.fillna(0) / 3 - t.debt, X)
    rows = X[:4].assign(income=[60.0, 60.0, 80.0, 10.0], debt=[5, 25, 35, 39])
    limits = wf.Constraints(fixed=["debt"], bounds={"income": (0, 110)})
    results = wf.recourse(p, rows, goal=(0, None), constraints=limits)
    told = wf.reasons(wf.shapley(p, rows), top=1, recourse=results)
    assert told.no_next_step == ("already_met", None, None, "impossible")
    assert told.next_steps[1] == (
        "The model's answer would change if the income rose from 60 to 75.",
    )
    assert re.search("1000 +next step +No change is needed", repr(told))
    assert re.search("1003 +next step +No allowed change", repr(told))
    route, note = told.provenance.notes
    assert route.startswith("The model was treated as a black box")
    assert note.startswith("Next step for row 1002: Option 1 lies far from the data")
    frame = told.to_frame()
    assert frame["next_step"].tolist() == ["".join(steps) for steps in told.next_steps]
    assert frame["no_next_step"].tolist() == ["already_met", "", "", "impossible"]
    told.save(tmp_path / "told.json")
    assert repr(wf.load(tmp_path / "told.json")) == repr(told)
    assert results[0].plot().texts[0].get_text().startswith("No change is needed.")


def test_decisions_follow_the_threshold_and_results_about_them_name_it():
    assert (P.decide(X) == np.where(chance(X) > 0.2, "bad", "good")).all()
    assert (wf.Predictor(lambda t: t.debt * 2.0, X, threshold=40).decide(X) == (X.debt > 20)).all()
    rule = "decided by probability of 'bad' above 20%"
    assert rule in repr(wf.h_statistic(P.replace(units="prediction"), background=20))
    assert rule not in repr(wf.shapley(P, X[:1]))


@pytest.mark.parametrize(
    ("own", "multiples", "least", "most"),
    [
        (100, (1, 1.15), 100, 115),
        (-100, (1, 1.15), -115, -100),
        (-100, (None, 1.1), -110, 200),
        (100, (0.5, None), 50, 200),
        (100, (-0.5, 0.5), -50, 50),
        (190, (1, 1.2), 190, 228),
        (0, (0.5, 2), 0, 0),
        (0, (1, None), 0, 200),
    ],
)
def test_relative_bounds_are_multiples_of_the_rows_own_value(own, multiples, least, most):
    data = pd.DataFrame({"x": np.arange(-200, 201)})
    p = wf.Predictor(LinearRegression().fit(data, data.x), data)
    limits = wf.Constraints(relative={"x": multiples})

    def reached(*goal):
        return wf.counterfactuals(p, {"x": own}, goal=goal, constraints=limits, n=1).rows.x.tolist()

    assert (reached(None, least + 0.5), reached(most - 0.5, None)) == ([least], [most])
    assert reached(None, least - 0.5) == reached(most + 0.5, None) == []


def test_a_gap_is_filled_only_if_nothing_forbids_it():
    p = wf.Predictor(lambda t: t.income.notna() + 2.0 * t.job.notna(), X)
    row = X[:1].assign(income=np.nan, job=None)

    def reached(low, **given):
        limits = wf.Constraints(**given)
        return len(wf.counterfactuals(p, row, goal=(low, None), constraints=limits, n=1))

    assert reached(3) and not reached(1, keep_missing=True)
    assert reached(2, relative={"income": (1, 2)}) and not reached(3, relative={"income": (1, 2)})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"relative": {"income": 1.2}}, "multiples of the row's value"),
        ({"relative": {"income": (1.2, 1)}}, "low <= high"),
        ({"relative": {"income": (1, np.nan)}}, "finite"),
        ({"relative": {"job": (1, 2)}}, "no multiples"),
        ({"relative": {"incme": (1, 2)}}, "Did you mean 'income'"),
        ({"keep_missing": ["income"]}, "True or False"),
    ],
)
def test_bad_constraints_stop_the_whole_batch(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wf.recourse(P, X, constraints=wf.Constraints(**given))


@pytest.fixture
def eager(monkeypatch):
    """Helpers start after the first item."""
    monkeypatch.setattr(processes, "_SECONDS_TIMED", 0)
    monkeypatch.setattr(processes, "_SECONDS_WORTH_HELP", 0)
    monkeypatch.setattr(processes, "_SECONDS_PER_PART", 1e-9)
    before = set(multiprocessing.active_children())
    with wf.settings(threads=2):
        yield
    assert set(multiprocessing.active_children()) <= before


def test_helpers_give_what_this_process_gives(eager, monkeypatch):
    limits = wf.Constraints(**vars(LIMITS) | {"rule": lambda t: t.debt != 11})
    with wf.settings(threads=1):
        alone = wf.recourse(P, X[:16], constraints=limits, n=2, budget=2000)
    # If this process waits for the helper, that does most rows, from the last one backwards.
    helped = []

    def patient(futures, timeout):
        ready, others = wait(futures, 120)
        helped.extend(at for future in ready for at in future.result())
        return ready, others

    monkeypatch.setattr(processes, "wait", patient)
    shared = wf.recourse(P, X[:16], constraints=limits, n=2, budget=2000)
    assert len(helped) >= 4
    for ours, theirs in zip(alone, shared, strict=True):
        assert (ours.provenance, repr(ours)) == (theirs.provenance, repr(theirs))
        pd.testing.assert_frame_equal(ours.rows, theirs.rows, check_exact=True)


def test_work_is_shared_and_an_interrupt_ends_the_helpers(eager, tmp_path):
    parent, sign = os.getpid(), tmp_path / "helped"

    def task(item):
        if os.getpid() != parent:
            sign.touch()
            time.sleep(600)
        deadline = time.monotonic() + 120
        while item and time.monotonic() < deadline:
            if sign.exists():
                raise KeyboardInterrupt
            time.sleep(0.05)

    with pytest.raises(KeyboardInterrupt):
        processes.on_processes(task, range(3), "")


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_helper_that_dies_costs_only_its_help(eager, tmp_path):
    parent, sign = os.getpid(), tmp_path / "died"

    def task(item):
        if os.getpid() != parent:
            sign.touch()
            os._exit(1)
        deadline = time.monotonic() + 120
        while item and not sign.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(0.02)
        return -item

    assert processes.on_processes(task, range(12), "") == {item: -item for item in range(12)}
    assert sign.exists()


def test_a_model_that_cannot_be_sent_is_served_here(eager):
    lock = threading.Lock()
    found = processes.on_processes(lambda item: (item, lock.locked()), range(5), "")
    assert found == {item: (item, False) for item in range(5)}


@pytest.mark.parametrize("trees", [False, True])
def test_a_fee_is_part_of_the_cost_that_is_proved_least(trees):
    rows = X[["income", "debt"]].dropna()
    amount = rows.debt - 0.37 * rows.income
    model = HistGradientBoostingRegressor(max_iter=30) if trees else LinearRegression()
    p = wf.Predictor(model.fit(rows, amount), rows, threshold=0)
    spread, costs = (rows - rows.median()).abs().median(), pd.Series({"income": 0.4, "debt": 1.0})
    values = [np.arange(10.0, 90), np.arange(40)]
    grid = pd.MultiIndex.from_product(values, names=list(rows)).to_frame(index=False)
    grid, declined, changed = grid[model.predict(grid) <= 0], rows[model.predict(rows) > 2][:12], []
    for fee in (0, 0.3):
        limits = wf.Constraints(costs=dict(costs), fee=fee)
        results = wf.recourse(p, declined, constraints=limits)
        for (_, row), found in zip(declined.iterrows(), results, strict=True):
            moves = (grid - row).abs()
            least = ((moves + (moves > 0) * fee * spread) @ costs).min()
            assert found.optimal[0] and found.scores[0] == pytest.approx(least)
        changed.append(sum(len(found.changes[0]) for found in results))
    assert changed[1] < changed[0]


def test_a_row_that_sits_on_a_cut_is_shown_a_step_that_can_be_read():
    rows = pd.DataFrame({"ratio": np.linspace(0, 1, 100)})  # on no grid
    p = wf.Predictor(lambda t: (t.ratio >= 0.31) * 1, rows)
    on_it, beside = wf.recourse(p, pd.DataFrame({"ratio": [0.31, 0.31002]}), budget=3000)
    assert on_it.changes[0] == (("ratio", "0.31", "0.3099"),)
    assert beside.changes[0] == (("ratio", "0.31002", "0.3099"),)


@pytest.mark.parametrize(
    ("name", "wanted"), [("approved", 1), ("is_good", 1), ("not_approved", 0), ("default", 0)]
)
def test_the_name_of_a_target_of_zeros_and_ones_says_which_is_wanted(name, wanted):
    model = wf.fit_linear(X[["debt"]], (RISK > 0).astype(int).rename(name))
    rows = pd.DataFrame({"debt": [0, 39]})
    results = wf.recourse(wf.Predictor(model, X), rows)
    assert [found.reason is None for found in results] == list(model.predict(rows) != wanted)
