"""Dask collections give the in-memory answers, on threads and on a cluster of worker processes."""

import contextlib
import datetime
import decimal
import itertools
import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, PredefinedSplit
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf
from whyfit._linear.partitioned import fold_of_rows

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

CUTS = [0, 0, 1, 8, 8, 61, 130, 203, 203]
NAMES = list("abcde")


@pytest.fixture(scope="module")
def client():
    """Three workers: two tests kill one each, and nothing waits for a replacement."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    # The scheduler serves a health page even without a dashboard.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    # It would drop a worker's copy of the predictor whenever that worker is idle for a moment.
    with dask.config.set({"distributed.scheduler.active-memory-manager.start": False}):
        cluster = distributed.LocalCluster(
            n_workers=3, threads_per_worker=2, scheduler_kwargs=scheduler, **options
        )
        for nanny in cluster.workers.values():
            nanny.close_gracefully()  # which only keeps it from starting a replacement
        with distributed.Client(cluster, set_as_default=False) as client:
            yield client
        # After a worker's death, distributed 2025.5.1 can wait here for ever.
        with contextlib.suppress(TimeoutError):
            cluster.close(timeout=30)


def cut(frame, cuts=CUTS):
    parts = [dask.delayed(frame.iloc[a:b]) for a, b in itertools.pairwise(cuts)]
    return dd.from_delayed(parts, meta=frame.iloc[:0], verify_meta=False)


def numbers():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(203, 5)), columns=NAMES, index=rng.permutation(203))
    frame["b"] += frame["a"] + np.linspace(0, 3, 203)
    frame["e"] = 7.1
    frame["y"] = 3 + 2 * frame["a"] - frame["b"] + 2 * rng.normal(size=203)
    return frame.assign(z=frame["c"] + rng.normal(size=203), w=rng.integers(0, 4, 203))


def in_memory(p, X, **options):
    why = wf.shapley(p, X, **options)
    frame = why.to_frame().assign(baseline=why.baseline, prediction=why.prediction)
    errors = {f"std_error_{name}": why.std_error[:, at] for at, name in enumerate(why.features)}
    return frame if why.provenance.exact else frame.assign(**errors)


def assert_same(lazy, expected):
    found = lazy.compute()
    assert list(lazy.columns) == list(expected.columns)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-12, atol=1e-12)


def tree_predictor(frame):
    model = DecisionTreeRegressor(max_depth=4, random_state=0).fit(frame[NAMES], frame["y"])
    return wf.Predictor(model, frame[NAMES])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"removal": "tree_path"},
        {"background": 20, "groups": {"ab": ["a", "b"]}},
        {"method": "permutation", "budget": 64, "background": 4, "random_state": 3},
    ],
)
def test_shapley_values_do_not_depend_on_the_partitions(options):
    frame = numbers()
    p = tree_predictor(frame)
    assert_same(wf.shapley(p, cut(frame), **options), in_memory(p, frame, **options))


def test_converted_strings_and_unknown_categories_keep_their_meaning():
    days = [datetime.date(2020, 1, day) for day in (1, 5, 9)]
    cells = {
        "town": ["York", None, "Leeds"],
        "owner": [True, False, None],
        "code": [1, "x", 2.5],
        "day": days,
        "price": [decimal.Decimal(text) for text in ("0.1", "2.5", "3")],
    }
    frame = pd.DataFrame({name: pd.Series(c * 2, dtype=object) for name, c in cells.items()})
    frame["size"] = pd.Categorical(list("ssmmll"), categories=list("sml"))

    def model(t):
        flags = t["owner"].isin([True]) + 2.0 * t["code"].isin([1]) + t["town"].isna()
        return flags * (1 + t["size"].cat.codes) + t["day"].isin(days[:1]) * t["price"].map(float)

    p = wf.Predictor(model, frame)
    lazy = dd.from_pandas(frame.astype({"size": object}), npartitions=3)
    lazy = lazy.astype({"size": "category"})
    assert isinstance(lazy["owner"].dtype, pd.StringDtype) and not lazy["size"].cat.known
    assert_same(wf.shapley(p, lazy), in_memory(p, frame))


def test_shapley_reads_nothing_and_refuses_bad_input_at_once():
    frame = numbers()
    p = tree_predictor(frame)
    unread = cut(frame).map_partitions(lambda part: 1 / 0, meta=frame.iloc[:0])
    assert list(wf.shapley(p, unread).columns) == [*NAMES, "baseline", "prediction"]
    with pytest.raises(ValueError, match="lacks the column 'a'"):
        wf.shapley(p, unread.drop(columns="a"))
    with pytest.raises(ValueError, match="method='linear' cannot"):
        wf.shapley(p, unread, method="linear")
    with pytest.raises(TypeError, match="background must be in memory"):
        wf.shapley(p, unread, background=unread)
    with pytest.raises(TypeError, match="from_dask_array"):
        wf.shapley(p, da.zeros((4, 5)))


def test_a_name_clash_is_refused_with_a_cure_that_works():
    frame = pd.DataFrame({"baseline": [1.0, 3.0], "b": [0.0, 1.0]})
    p, lazy = wf.Predictor(lambda t: t["baseline"], frame), dd.from_pandas(frame, npartitions=2)
    with pytest.raises(ValueError, match=r"groups=\{'baseline_': \['baseline'\]\}"):
        wf.shapley(p, lazy)
    found = wf.shapley(p, lazy, groups={"baseline_": ["baseline"]}).compute()
    assert_allclose(found[["baseline_", "baseline"]], [[-1, 2], [1, 2]])


ESTIMATORS = [
    wf.Ridge(3.0, standardize=True),
    wf.Ridge(0.0, fit_intercept=False),
    wf.Lasso(0.1, penalty_factor={"c": 0}),
    wf.ElasticNet(0.1, positive=True),
    wf.RidgeCV(cv=4),
    wf.RidgeCV([0.1, 5, 1000], cv=3, scoring="neg_mean_squared_error"),
    wf.LassoCV(rule="1se", standardize=True),
    wf.ElasticNetCV(l1_ratio=[0.3, 0.9], cv=3),
]


def twins(estimator, frame):
    """A copy for Dask, and one that deals the rows to the same folds in memory."""
    ours, theirs = (type(estimator)(**estimator.get_params()) for _ in range(2))
    if hasattr(estimator, "cv"):
        theirs.cv = PredefinedSplit(
            fold_of_rows(frame[[*NAMES, "y"]].to_numpy(), estimator.cv or 5)
        )
    return ours, theirs


def assert_same_fit(ours, theirs):
    for name in ("coef_", "intercept_", "alpha_", "mse_path_", "best_score_", "n_nonzero_"):
        if hasattr(theirs, name):
            assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
            assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-10)


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
def test_a_fit_equals_the_fit_in_memory(estimator, weighted):
    frame = numbers()
    lazy, (ours, theirs) = cut(frame), twins(estimator, frame)
    ours.fit(lazy[NAMES], lazy["y"], lazy["w"] if weighted else None)
    assert_same_fit(ours, theirs.fit(frame[NAMES], frame["y"], frame["w"] if weighted else None))
    assert ours.get_params() == estimator.get_params()
    assert ours.feature_names_in_.tolist() == NAMES


def test_arrays_several_targets_and_lazy_predictions():
    frame = numbers()
    X, lazy = frame[NAMES].to_numpy(), cut(frame)
    blocks = da.from_array(X, chunks=(50, 2))
    for targets in ("y", ["y"], ["y", "z"]):
        y = frame[targets].to_numpy()
        theirs = wf.Ridge().fit(X, y)
        assert_same_fit(wf.Ridge().fit(blocks, y), theirs)
        ours = wf.Ridge().fit(blocks, da.from_array(y, chunks=70))
        assert_allclose(ours.predict(blocks).compute(), theirs.predict(X))
        ours.fit(lazy[NAMES], lazy[targets].values)
        assert_allclose(ours.predict(lazy[NAMES]).compute(), theirs.predict(X))
    assert_allclose(ours.score(lazy[NAMES], lazy[targets]), theirs.score(X, y))


def test_large_means_and_collinear_columns_keep_their_digits():
    x = np.linspace(1, 2, 400)
    powers = x[:, None] ** np.arange(1, 8)
    fit = wf.Ridge(0.0).fit(da.from_array(powers, chunks=(37, 7)), 1 + powers.sum(axis=1))
    assert_allclose(fit.coef_, 1, rtol=1e-5)
    steps = np.random.default_rng(0).integers(0, 9, (400, 2)).astype(float)
    fit = wf.Ridge(0.0).fit(da.from_array(1e9 + steps, chunks=(37, 2)), steps @ [2, -3])
    assert_allclose(fit.coef_, [2, -3], rtol=1e-7)
    one_hot = np.eye(3)[np.arange(400) % 3]
    fit = wf.Ridge(0.0).fit(da.from_array(one_hot, chunks=(37, 3)), one_hot @ [1, 2, 6])
    assert_allclose(fit.coef_, [-2, -1, 3])


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("order", ["periodic", "sorted"])
def test_folds_are_not_in_step_with_the_rows(order, noise):
    day = np.arange(500) % 5 if order == "periodic" else np.arange(500) // 100
    X = np.eye(5)[day]
    y = X @ [3, -2, 1, 0, -2] + noise * np.random.default_rng(0).normal(size=500)
    assert wf.LassoCV().fit(da.from_array(X, chunks=(170, 5)), y).score(X, y) > 0.95


@pytest.mark.parametrize("step", ["set_index", "merge"])
def test_rows_of_a_shuffled_frame_stay_side_by_side_or_are_refused(step):
    lazy = dd.from_pandas(numbers().assign(y=lambda t: 2 * t["a"] - t["c"]), npartitions=4)
    if step == "merge":
        other = dd.from_pandas(pd.DataFrame({"w": range(4)}), npartitions=4)
        lazy = lazy.merge(other, on="w", broadcast=False, shuffle_method="disk")
    else:
        lazy = lazy.set_index("w", shuffle_method="disk")
    X, y, both = lazy[["a", "c"]], lazy["y"], lazy[["a", "c", "y"]].values
    assert_allclose(wf.Ridge(1e-9).fit(both[:, :2], both[:, 2]).coef_, [2, -1])
    assert wf.Ridge(1e-9).fit(X, y).score(X, y) == pytest.approx(1)
    for apart in [(X.values, y.values), (X, y.values)]:
        with pytest.raises(ValueError, match="different orders"):
            wf.Ridge().fit(*apart)


def test_each_partition_is_read_once():
    frame, reads = numbers(), []
    lazy = cut(frame).map_partitions(lambda t: reads.append(len(t)) or t, meta=frame.iloc[:0])
    wf.LassoCV().fit(lazy[NAMES], lazy["y"], lazy["w"])
    assert sorted(reads) == sorted(np.diff(CUTS))


def test_what_cannot_work_in_one_pass_is_refused():
    frame = numbers()
    lazy = cut(frame)
    X, y = lazy[NAMES], lazy["y"]
    for message, fit in {
        "Leave-one-out": lambda: wf.RidgeCV().fit(X, y),
        "number of folds": lambda: wf.LassoCV(cv=KFold(3)).fit(X, y),
        "sums of squares": lambda: wf.RidgeCV(cv=3, scoring="max_error").fit(X, y),
        "groups does not apply": lambda: wf.LassoCV().fit(X, y, groups=lazy["w"]),
        "same partitions": lambda: wf.Lasso().fit(X, frame["y"]),
        "has 2 partitions": lambda: wf.Lasso().fit(X, cut(frame, [0, 9, 203])["y"]),
        "different rows": lambda: wf.Lasso().fit(X, cut(frame[::-1])["y"]),
        "mixes numbers with dates": lambda: wf.Lasso().fit(X.assign(a=pd.Timestamp(0)), y),
        r"y\.compute": lambda: wf.fit_linear(X, y),
        "2 dimensions": lambda: wf.Lasso().fit([[0], [1]], [0, 1]).predict(da.zeros(3)),
        "NaN": lambda: wf.Lasso().fit(X.assign(a=np.nan), y),
        "Encode text": lambda: wf.Lasso().fit(X.assign(a="York"), y),
        "weight above zero": lambda: wf.Lasso().fit(X, y, 0 * lazy["w"]),
        "at most 2,590": lambda: wf.LassoCV().fit(da.zeros((9, 3000)), np.zeros(9)),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            fit()


def test_an_additive_model_is_fitted_on_the_workers(client):
    frame = numbers().assign(job=np.arange(203) % 3).astype({"job": str})
    rows, names = cut(frame), [*NAMES, "job"]
    # In memory first, or each worker would compile the kernels.
    expected = wf.fit_additive(frame[names], frame["y"], sample_weight=frame["w"])
    with dask.config.set(scheduler=client):
        found = wf.fit_additive(rows[names], rows["y"], sample_weight=rows["w"])
    assert found.selected_columns_ == expected.selected_columns_ == ["a", "b"]
    assert_allclose(found.predict(frame), expected.predict(frame), atol=1e-8)


def test_each_worker_receives_the_predictor_once_and_reports_its_warnings(client, tmp_path):
    class Model:
        """Answers as before, and leaves a mark for each copy of itself that is used."""

        def __call__(self, t):
            (tmp_path / f"{os.getpid()}-{id(self)}").touch()
            vars(distributed).setdefault("whyfit_test_models", []).append(self)  # ids stay unique
            return t["a"] * t["b"] + (t["town"] == "York")

    frame = numbers()[["a", "b"]].assign(town=["York", "Leeds"] * 101 + ["Hull"])
    p = wf.Predictor(Model(), frame[:6])
    with pytest.warns(wf.ReliabilityWarning, match="'town' has 1 level"):
        expected = in_memory(p, frame)
    with warnings.catch_warnings(record=True) as caught, dask.config.set(scheduler=client):
        warnings.simplefilter("always")
        assert_same(wf.shapley(p, cut(frame, [*range(0, 203, 10), 203])), expected)
        wait_for(lambda: any("'town' has 1 level" in str(warning.message) for warning in caught))
    users = [mark.name.split("-")[0] for mark in tmp_path.iterdir()]
    assert len(users) == len(set(users)) > 1


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    raise AssertionError("The cluster never reached the expected state.")


def fatal(lazy, folder):
    """The same rows, but a worker that has already read a partition dies reading another."""

    def read(part):
        mine = Path(folder, str(os.getpid()))
        if mine.exists() and mine.stat().st_size >= 4:
            try:
                Path(folder, "died").touch(exist_ok=False)
                os._exit(1)
            except FileExistsError:
                pass
        with mine.open("a") as marks:
            marks.write(".")
        return part

    return lazy.map_partitions(read, meta=lazy._meta)


@pytest.mark.parametrize("job", ["shapley", "fit"])
def test_a_worker_that_dies_loses_nothing_and_doubles_nothing(client, tmp_path, job):
    frame = numbers()
    lazy = fatal(cut(frame, [*range(0, 203, 10), 203]), str(tmp_path))
    with dask.config.set(scheduler=client):
        if job == "shapley":
            p = wf.Predictor(lambda t: t["a"] * t["b"] * t["c"], frame[["a", "b", "c"]][:8])
            assert_same(wf.shapley(p, lazy), in_memory(p, frame))
        else:
            ours, theirs = twins(wf.RidgeCV([0.01, 3, 1000], cv=3), frame)
            ours.fit(lazy[NAMES], lazy["y"])
            assert_same_fit(ours, theirs.fit(frame[NAMES], frame["y"]))
    assert (tmp_path / "died").exists()
