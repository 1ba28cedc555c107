"""The parts of a change in the mean, against brute force through the model's own predict."""

import functools
import itertools
import math

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression

import whyfit as wf
from whyfit._drift import leaves, split, tally

close = functools.partial(assert_allclose, rtol=1e-9, atol=1e-11)


def table(rows, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    a, b, c, idle = rng.normal(size=(4, rows))
    return pd.DataFrame({"a": a + shift, "b": b + a / 2, "c": c - shift, "idle": idle})


def formula(t):
    return np.asarray(t["a"] * t["b"] + t["a"] + 2 * (t["c"] > 0) * (t["b"] > 0))


def with_levels(frame, seed):
    rng = np.random.default_rng(seed)
    levels = pd.Categorical(rng.choice(list("pqrs"), len(frame)), list("pqrs"))
    return frame.assign(idle=levels, b=frame["b"].mask(rng.random(len(frame)) < 0.2))


TRAIN = table(400, 0)


@functools.cache
def predictor(kind):
    if kind == "formula":
        return wf.Predictor(formula, TRAIN)
    if kind == "booster":
        X = with_levels(TRAIN, 0)
        y = formula(TRAIN) + X["idle"].isin(["p", "s"]) * X["a"]
        y += 3 * X["b"].isna() * np.sign(X["c"])  # so that gaps go left at some splits, and right
        model = LGBMRegressor(n_estimators=8, min_data_per_group=5, cat_smooth=1, verbose=-1)
        return wf.Predictor(model.fit(X, y + 3 * (X["idle"] == "q")), X)
    forest = RandomForestRegressor(3, random_state=0)
    model = (LinearRegression() if kind == "linear" else forest).fit(TRAIN, formula(TRAIN))
    return wf.Predictor(model, TRAIN, threshold=1.0)


def brute_force(predict, before, after, old=None, new=None):
    """Shapley's formula, where a coalition takes its columns from every later row."""
    i, j = np.divmod(np.arange(len(before) * len(after)), len(after))
    weights = None if old is None else old[i] * new[j]
    earlier, later = (t.iloc[at].reset_index(drop=True) for t, at in ((before, i), (after, j)))
    d, parts = before.shape[1], dict.fromkeys(before, 0.0)

    @functools.cache
    def worth(taken):
        return np.average(predict(earlier.assign(**{n: later[n] for n in taken})), weights=weights)

    for order in itertools.permutations(before):
        for at, name in enumerate(order):
            gain = worth(frozenset(order[: at + 1])) - worth(frozenset(order[:at]))
            parts[name] += gain / math.factorial(d)
    return np.array(list(parts.values()))


@pytest.fixture
def few_rows_kept(monkeypatch):
    """So that small tables take the routes of large ones."""
    monkeypatch.setattr(tally, "ROWS_KEPT", 24)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("kind", ["linear", "forest", "booster"])
def test_parts_equal_brute_force(kind, large, seed, request):
    if large:
        request.getfixturevalue("few_rows_kept")
    p, rng = predictor(kind), np.random.default_rng(seed)
    before, after = table(30, seed + 1), table(41, seed + 11, 0.7)
    if kind == "booster":
        before, after = with_levels(before, 1), with_levels(after, 2)
    weights = (rng.integers(0, 9, 30), rng.exponential(size=41)) if seed else (None, None)
    found = wf.drift(p, before, after, sample_weight=weights)
    close(found.values, brute_force(p.model.predict, before, after, *weights))
    assert found.provenance.exact
    close(found.values.sum(), found.figures["change"])


def test_counts_at_the_leaves_span_blocks_and_threads(few_rows_kept, monkeypatch):
    p, before, after = predictor("forest"), table(50, 1), table(37, 2, 1)
    monkeypatch.setattr(leaves, "_BLOCK", 16)
    monkeypatch.setattr(leaves, "_ROWS_AT_ONCE", 32)
    with wf.settings(threads=2):
        close(wf.drift(p, before, after).values, brute_force(p.model.predict, before, after))


def test_a_linear_model_gives_its_slope_times_the_change_in_the_mean():
    p, before, after = predictor("linear"), table(3000, 1), table(2000, 2, 0.3)
    found, slopes = wf.drift(p, before, after), p.model.coef_
    close(found.values, slopes * (after.mean() - before.mean()))
    welch = np.abs(slopes) * np.sqrt(before.var() / 3000 + after.var() / 2000)
    assert_allclose(found.std_error, welch, rtol=2e-3)
    rates = [(p.model.predict(t) > 1).mean() for t in (before, after)]
    close([found.figures[f"decision_rate_{when}"] for when in ("before", "after")], rates)
    binomial = np.sqrt(sum(r * (1 - r) / n for r, n in zip(rates, (3000, 2000), strict=True)))
    assert_allclose(found.figures["decision_rate_std_error"], binomial, rtol=2e-3)


def test_a_few_rows_of_any_model_are_exact():
    before, after = table(20, 1), table(30, 2, 1)
    found = wf.drift(predictor("formula"), before, after)
    close(found.values, brute_force(formula, before, after))
    assert found.provenance.exact


@pytest.mark.parametrize("size", [150, 2**15])
def test_sampled_parts_add_up_flip_and_come_near(size, monkeypatch):
    monkeypatch.setattr(tally, "ROWS_KEPT", size)
    p, before, after = predictor("formula"), table(200, 1), table(260, 2, 1)
    weights = tuple(np.random.default_rng(0).exponential(size=n) for n in (200, 260))
    found = wf.drift(p, before, after, sample_weight=weights, budget=20_000)
    assert not found.provenance.exact and found.provenance.evaluations < 22_000
    means = [
        np.average(formula(t), weights=w) for t, w in zip((before, after), weights, strict=True)
    ]
    close(found.values.sum(), means[1] - means[0])
    missed = np.abs(found.values - brute_force(formula, before, after, *weights))
    assert (missed <= (2 if size == 150 else 0.5) * found.std_error + 1e-12).all()
    assert found.values[3] == found.std_error[3] == 0
    back = wf.drift(p, after, before, sample_weight=weights[::-1], budget=20_000)
    close([-back.values, back.std_error], [found.values, found.std_error])
    assert not wf.drift(p, before, before, budget=20_000).values.any()


def test_sampling_is_exact_for_a_function_that_adds_up_its_columns():
    p = wf.Predictor(lambda t: np.exp(t["a"]) + t["b"] ** 2, TRAIN)
    before, after = table(700, 1), table(450, 2, 1)
    moves = [np.exp(after["a"]).mean() - np.exp(before["a"]).mean()]
    moves += [(after["b"] ** 2).mean() - (before["b"] ** 2).mean(), 0, 0]
    close(wf.drift(p, before, after).values, moves)


def test_deep_trees_on_large_tables_are_sampled_and_say_so(monkeypatch):
    monkeypatch.setattr(leaves, "_MOST_COUNTS", 10)
    monkeypatch.setattr(split, "_CYCLES_FOR_PARTS", 10)
    p, before, after = predictor("forest"), table(60, 1), table(80, 2, 1)
    found = wf.drift(p, before, after, budget=10_000)
    assert not found.provenance.exact and "would take too long" in repr(found)
    assert (abs(found.values - brute_force(p.model.predict, before, after)) < found.std_error).all()


def test_the_reference_rows_play_no_part_and_an_unchanged_column_gets_nothing():
    """Against the reference, whose b is far away, b would earn half of what a's shift does."""
    before = pd.DataFrame(itertools.product([0.0, 1.0], [1.0, 3.0]), columns=["a", "b"])
    p = wf.Predictor(lambda t: t["a"] * t["b"], before + 100)
    close(wf.drift(p, before, before.assign(a=before["a"] + 5)).values, [10, 0])


def test_a_group_is_one_player():
    p, before, after = predictor("linear"), table(300, 1), table(300, 2, 1)
    alone, joined = (wf.drift(p, before, after, groups=g) for g in (None, {"bc": ["b", "c"]}))
    assert joined.features == ("a", "bc", "idle")
    close(joined.values[1], alone.values[1:3].sum())
    assert joined.details["psi"][1] == alone.details["psi"][2]


def test_an_exposure_is_a_player_of_its_own():
    from sklearn.linear_model import PoissonRegressor

    X = TRAIN.assign(years=1.0)
    p = wf.Predictor(PoissonRegressor().fit(TRAIN, formula(TRAIN) ** 2), X, exposure="years")
    found = wf.drift(p, X, X.assign(years=2.0))
    close(found.values, [0, 0, 0, 0, np.log(2)])
    assert "a factor of 2" in repr(found)


@pytest.mark.parametrize("units", ["log_odds", "probability", "prediction"])
def test_decision_rates_follow_the_threshold_in_any_units(units):
    model = HistGradientBoostingClassifier(max_iter=5).fit(TRAIN, formula(TRAIN) > 1)
    before, after = table(40, 1), table(50, 2, 1)
    found = wf.drift(wf.Predictor(model, TRAIN, units=units, threshold=0.3), before, after)
    rates = [(model.predict_proba(t)[:, 1] > 0.3).mean() for t in (before, after)]
    close(found.figures["decision_rate_change"], rates[1] - rates[0])
    assert "above 30%" in repr(found)
    if units == "prediction":
        close(found.values.sum(), rates[1] - rates[0])


def test_copies_of_a_row_add_no_certainty():
    p, before, after = predictor("linear"), table(200, 1), table(200, 2)
    copied = [
        t.assign(customer_id=t.index + 200 * at).loc[t.index.repeat(5)]
        for at, t in enumerate((before, after))
    ]
    alone = wf.drift(p, before, after)
    for options in ({"cv_groups": "customer_id"}, {}):
        found = wf.drift(p, *copied, **options)
        close(found.std_error, alone.std_error)
        assert_allclose(found.details["psi_p_value"], alone.details["psi_p_value"], atol=0.01)


def test_customers_in_both_tables_are_compared_with_themselves():
    before = table(300, 1).assign(who=np.arange(300))
    after = before.assign(a=before["a"] + table(300, 2)["a"] / 10)
    p = predictor("linear")
    found = wf.drift(p, before, after[::-1], cv_groups="who")
    paired = abs(p.model.coef_[0]) * (after["a"] - before["a"]).sem()
    assert_allclose(found.std_error, [paired, 0, 0, 0], rtol=0.02, atol=1e-12)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_errors_of_a_large_table_are_those_of_all_its_rows(grouped, monkeypatch):
    p, rng = predictor("linear"), np.random.default_rng(0)
    before, after = (
        (
            table(1500, seed).loc[np.arange(1500).repeat(6)] + table(9000, seed + 5).to_numpy()
        ).assign(who=np.arange(9000) // 6 + 1500 * seed, w=rng.exponential(size=9000))
        for seed in (1, 2)
    )
    options = {"sample_weight": "w", "cv_groups": "who" if grouped else None}
    whole = wf.drift(p, before, after, **options)
    monkeypatch.setattr(tally, "ROWS_KEPT", 2048)
    thinned = wf.drift(p, before, after, **options)
    close(thinned.values, whole.values)
    assert_allclose(thinned.std_error, whole.std_error, rtol=0.15)


def test_a_large_table_is_grouped_by_a_column_named_as_the_customer(monkeypatch):
    monkeypatch.setattr(tally, "ROWS_KEPT", 1000)
    p, rows = predictor("linear"), np.arange(800).repeat(5)
    tables = [table(800, at).loc[rows].assign(policy_no=rows + 800 * at) for at in (1, 2)]
    close(wf.drift(p, *tables).std_error, wf.drift(p, *tables, cv_groups="policy_no").std_error)
    # With two values it is no identifier, whatever its name.
    tables = [table(4000, at).assign(policy_no=rows % 2) for at in (1, 2)]
    welch = abs(p.model.coef_) * np.sqrt(sum(t.var()[:4] for t in tables) / 4000)
    assert_allclose(wf.drift(p, *tables).std_error, welch, rtol=0.1)


@pytest.mark.parametrize("large", [False, True])
def test_a_difference_of_trees_and_a_line_is_exact(large, request):
    if large:
        request.getfixturevalue("few_rows_kept")
    p, q, before, after = predictor("forest"), predictor("linear"), table(30, 1), table(40, 2, 1)
    found = wf.drift(p - q, before, after)
    assert found.provenance.exact
    close(
        found.values, brute_force(lambda t: p.model.predict(t) - q.model.predict(t), before, after)
    )


@pytest.mark.parametrize("kind", ["linear", "formula"])
def test_intervals_cover_the_truth(kind):
    """Shifting a by 1 adds 1 to the formula's mean, and all of it is a's."""
    p, misses = predictor(kind), []
    truth = np.array([p.model.coef_[0] if kind == "linear" else 1.0, 0, 0])
    for seed in range(60):
        before, after = table(120, 2 * seed), table(80, 2 * seed + 1)
        labels = np.arange(120), 120 + np.arange(80)
        found = wf.drift(p, before, after.assign(a=after["a"] + 1), cv_groups=labels, budget=1500)
        misses.append((found.values[:3] - truth) / found.std_error[:3])
    assert 0.9 <= (np.abs(misses) <= 1.96).mean() <= 0.99


def psi(before, after):
    before, after = (np.maximum(np.divide(c, np.sum(c)), 1e-4) for c in (before, after))
    return np.sum((after - before) * np.log(after / before))


def shifts_of(before, after, **options):
    before, after = (pd.DataFrame({"x": cells}) for cells in (before, after))
    p = wf.Predictor(lambda t: np.zeros(len(t)), before)
    return wf.drift(p, before, after, **options).to_frame().iloc[0]


@pytest.mark.parametrize(("rows", "offset", "tolerance"), [(900, 0, 1e-9), (40_000, 1e9, 0.01)])
def test_psi_is_that_of_the_earlier_deciles(rows, offset, tolerance):
    before, after = table(rows, 1)["a"] + offset, table(rows, 2, 0.5)["a"] + offset
    cuts = np.quantile(before, np.arange(1, 10) / 10 - 1e-12, method="inverted_cdf")
    counts = (np.bincount(np.searchsorted(cuts, cells)) for cells in (before, after))
    assert_allclose(shifts_of(before, after)["psi"], psi(*counts), rtol=tolerance)


def test_a_constant_or_a_flag_can_move():
    for other in (-1.0, 1.0):
        close(shifts_of([0.0] * 50, [0.0] * 25 + [other] * 25)["psi"], psi([50, 0], [25, 25]))
    close(shifts_of([0] * 3 + [1] * 97, [0] * 9 + [1] * 91)["psi"], psi([3, 97], [9, 91]))


def test_gaps_and_new_levels_are_counted_and_rare_ones_never_named():
    before = ["clerk"] * 60 + ["nurse"] * 38 + [None] * 2
    after = ["clerk"] * 40 + ["Nurse"] * 30 + ["clerkk", "Ann Lee"] + [None] * 28
    row = shifts_of(before, after)
    assert (row["new_levels"], row["finding"]) == (3, "moved, but does not matter")
    close(row[["missing_before", "missing_after", "new_level_share"]].tolist(), [0.02, 0.28, 0.32])
    close(row["psi"], psi([60, 38, 0, 0, 0, 2], [40, 0, 30, 1, 1, 28]))
    tables = [pd.DataFrame({"job": cells}) for cells in (before, after)]
    text = repr(wf.drift(wf.Predictor(lambda t: 1.0 * (t["job"] == "nurse"), tables[0]), *tables))
    assert "including 'Nurse'." in text and "clerkk" not in text and "Ann" not in text


def test_chance_is_not_taken_for_a_shift():
    rng = np.random.default_rng(0)
    row = shifts_of(rng.normal(size=2000), rng.normal(size=25))
    assert row["psi"] > 0.1 and row["finding"] == ""
    postcodes = rng.integers(3000, size=(2, 2000)).astype(str)
    assert shifts_of(*postcodes)["psi"] < 0.01


def test_a_column_that_moved_but_does_not_matter_is_shown_as_that(tmp_path):
    before, after = table(900, 1), table(900, 2)
    after = after.assign(a=after["a"] + 1, idle=after["idle"] * 5)
    found = wf.drift(predictor("formula"), before, after, budget=10_000)
    said = ["moved, and matters", "", "", "moved, but does not matter"]
    assert found.to_frame()["finding"].tolist() == said
    assert "little or no effect on the mean: 'idle'" in repr(found)
    ax = found.plot(ax=Figure().subplots(), max_features=2)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "idle"]
    assert ax.texts[1].get_text().endswith(said[3])
    found.save(tmp_path / "drift.json")
    loaded = wf.load(tmp_path / "drift.json")
    assert repr(loaded) == repr(found) and loaded.figures == found.figures


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"sample_weight": np.ones(400)}, TypeError, "or be a pair"),
        ({"sample_weight": "idel"}, ValueError, "before has no column 'idel'. Did you mean 'idle'"),
        ({"sample_weight": "a"}, ValueError, "0 or more"),
        ({"sample_weight": (None, np.zeros(400))}, ValueError, "after has no rows, or sample_w"),
        ({"cv_groups": (None, ["x"] * 400)}, ValueError, "same label in after"),
        ({"budget": 0}, ValueError, "budget must be at least 1"),
    ],
)
def test_bad_options_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        wf.drift(predictor("linear"), TRAIN, TRAIN, **options)


def test_one_row_has_parts_but_no_errors():
    p = predictor("linear")
    found = wf.drift(p, TRAIN[:1], TRAIN)
    close(found.values, p.model.coef_ * (TRAIN.mean() - TRAIN.iloc[0]))
    assert np.isnan(found.std_error).all() and "too few rows" in repr(found)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("kind", ["booster", "function of texts"])
def test_dask_reads_each_partition_once_and_gives_the_result_in_memory(kind, grouped, monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(tally, "ROWS_KEPT", 300)
    monkeypatch.setattr("whyfit._drift.shifts._MOST_VALUES", 200)
    rng, reads, tables = np.random.default_rng(0), [], []
    for seed in (1, 2):
        frame = with_levels(table(1000, seed, seed / 2), seed)
        if kind != "booster":
            frame["idle"] = np.sort(rng.choice(list("pqrstuv")[seed:], 1000))[::-1]
        weights = rng.integers(0, 4, 1000) * (np.arange(1000) > 20)
        tables.append(frame.assign(w=weights, who=rng.integers(400, size=1000).astype(str)))
    p = predictor("booster")
    if kind != "booster":
        reference = tables[0].iloc[-200:, :4]
        p = wf.Predictor(lambda t: t["a"] * t["c"] * (t["idle"] == "u"), reference)

    def read(which, span):
        reads.append((which, span))
        return tables[which].iloc[slice(*span)]

    spans = [(0, 10), (10, 10), (10, 450), (450, 600), (600, 1000)]
    lazy = [dd.from_map(read, [at] * 5, spans, meta=tables[at][:0]) for at in (0, 1)]
    options = {"sample_weight": "w", "cv_groups": "who" if grouped else None, "budget": 5000}
    found, expected = wf.drift(p, *lazy, **options), wf.drift(p, *tables, **options)
    assert sorted(reads) == sorted(itertools.product((0, 1), spans))
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), rtol=1e-8)
    assert found.figures == pytest.approx(expected.figures)
    assert found.provenance.notes == expected.provenance.notes
    assert found.provenance.exact == (kind == "booster")


@pytest.mark.parametrize("sign", ["copies", "identifier", "filler", "named filler"])
def test_a_large_table_shows_its_customers_as_a_small_one_does(sign, monkeypatch):
    p, rows = predictor("linear"), np.random.default_rng(0).permutation(6000) % 1000
    who = np.where(("filler" in sign) & (rows < 200), -1, rows)
    tables = [table(1000, at).loc[rows].reset_index(drop=True) for at in (1, 2)]
    if sign != "copies":
        tables = [
            (own + table(6000, at + 5) / 20).assign(id=np.where(who < 0, -1, who + 1000 * at))
            for at, own in enumerate(tables)
        ]
    if sign == "named filler":
        tables = [own.rename(columns={"id": "customer_id"}) for own in tables]
    labels = np.where(who < 0, 10_000 + np.arange(6000), who)
    told = wf.drift(p, *tables, cv_groups=(labels, labels + 20_000))
    monkeypatch.setattr(tally, "ROWS_KEPT", 2048)
    found = wf.drift(p, *tables)
    assert_allclose(found.std_error, told.std_error, rtol=0.15)
    assert "second pass" in repr(found)
    frames = pytest.importorskip("dask.dataframe")
    parted = wf.drift(p, *(frames.from_pandas(own, npartitions=3) for own in tables))
    close(parted.std_error, found.std_error)


@pytest.mark.parametrize("name", ["linear", "formula"])
def test_a_used_column_that_keeps_the_mean_is_not_said_not_to_matter(name):
    before = table(4000, 1).assign(b=0.0)
    after = before.assign(a=before["a"].mean())
    found = wf.drift(predictor(name), before, after, budget=50_000)
    assert found.details["finding"][0] == "moved, and matters to single rows"


def test_the_audit_fails_a_blanked_column_though_the_mean_stays():
    rows = table(1500, 1)
    rows.loc[:20, "a"] = np.nan
    model = wf.fit_linear(rows, rows["a"].fillna(0) + rows["c"] + table(1500, 3)["c"], cv=2)
    checked = wf.audit(wf.Predictor(model, rows), table(1500, 2).assign(a=np.nan))
    assert checked.checks["drift"].status == "fail"


@pytest.mark.parametrize("units", ["raw", "probability"])
def test_no_warning_names_one_persons_text(units):
    rows = table(600, 1).assign(job=["clerk", "cook"] * 300)
    y = rows["a"] + 2 * (rows["job"] == "cook") + table(600, 2)["c"] > 1
    p = wf.Predictor(wf.fit_linear(rows, y, cv=2), rows, units=units)
    later = rows.copy()
    later.loc[7, "job"] = "Jane Doe"
    with pytest.warns(wf.ReliabilityWarning, match="'job' has levels") as caught:
        found = wf.drift(p, rows, later, budget=20_000)
    assert "Jane" not in repr(found) + "".join(str(one.message) for one in caught)
    assert "in 0.17% of the later rows" in repr(found)


@pytest.mark.parametrize(("rows", "hidden"), [(8, 4), (60, 3), (3000, 0)])
def test_a_psi_that_is_mostly_noise_is_neither_printed_nor_drawn(rows, hidden):
    before, after = table(rows, 1), table(rows, 2)
    found = wf.drift(predictor("linear"), before, after.assign(a=after["a"] + 1.2))
    assert repr(found).count("too few rows") == hidden and np.isfinite(found.details["psi"]).all()
    remarks = [text.get_text() for text in found.plot(ax=Figure().subplots()).texts]
    assert sum("PSI" in remark for remark in remarks) == 4 - hidden
