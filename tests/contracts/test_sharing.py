"""One predictor or estimator, used from several threads or from a read-only unpickled copy."""

import dataclasses
import pickle
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_info, threadpool_limits

import whyfit as wf
from whyfit._predictor.predictor import bind
from whyfit._predictor.refitting.refit import on_refit_threads

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")

X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=list("abc"))
Y = X["a"] * X["b"] + X["a"] + np.sin(X["c"])


def formula(t):
    return t["a"] * t["b"] + t["a"]


MODELS = {
    "tree": lambda: DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, Y),
    "linear": lambda: wf.Ridge().fit(X, Y),
    "function": lambda: formula,
}
METHODS = [
    lambda p: wf.shapley(p, X[:5]),
    lambda p: wf.shapley(p, X[:5], background=X[10:20], groups={"ab": ["a", "b"]}),
    lambda p: wf.interactions(p, X[:3]),
    lambda p: wf.lime(p, X[:2]),
    lambda p: wf.partial_dependence(p, "a"),
    lambda p: wf.ale(p, "b"),
    lambda p: wf.permutation_importance(p, X[:40], Y[:40], n_repeats=2),
    lambda p: wf.counterfactuals(p, X[:1], goal=(1.0, None)),
]


def read_only_copy(value):
    """As joblib's memory maps and Ray's object store deliver it: every array is read-only."""
    buffers = []
    stream = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(stream, buffers=[bytes(buffer.raw()) for buffer in buffers])


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), check_exact=True)
    # A plan that is found ready saves calls to the model, and changes nothing else.
    ours, theirs = (dataclasses.replace(r.provenance, evaluations=0) for r in (found, expected))
    assert ours == theirs


@pytest.fixture
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("kind", MODELS)
def test_threads_that_share_a_new_predictor_get_the_answers_of_one(kind, eager_switching):
    model = MODELS[kind]()
    expected = [method(wf.Predictor(model, X)) for method in METHODS]
    p = wf.Predictor(model, X)
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda method: method(p), np.repeat(METHODS, 3)))
    for at, result in enumerate(found):
        assert_same(result, expected[at // 3])


@pytest.mark.parametrize("kind", MODELS)
def test_a_used_predictor_works_from_read_only_memory(kind):
    p = wf.Predictor(MODELS[kind](), X)
    expected, copy = [method(p) for method in METHODS], read_only_copy(p)
    assert not bind(copy).data.flags.writeable
    for method, result in zip(METHODS, expected, strict=True):
        assert_same(method(copy), result)


@pytest.mark.parametrize(
    "name", ["Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV", "LogisticNet"]
)
def test_estimators_predict_and_fit_again_from_read_only_memory(name):
    rows, y = X.to_numpy().copy(), (Y > 0).to_numpy(float)
    estimator = getattr(wf, name)()
    options = {"warm_start": True, "alpha": 0.02}
    estimator.set_params(**{k: v for k, v in options.items() if k in estimator.get_params()})
    copy, frozen, target = read_only_copy((estimator.fit(rows, y), rows, y))
    assert not (frozen.flags.writeable or copy.coef_.flags.writeable)
    assert_array_equal(copy.predict(frozen), estimator.predict(rows))
    assert_allclose(copy.fit(frozen, target).coef_, estimator.coef_, atol=1e-4)


def test_fits_on_several_threads_agree_and_restore_the_blas_threads(eager_switching):
    expected = wf.LassoCV().fit(X, Y).coef_
    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        for fit in pool.map(lambda _: wf.LassoCV().fit(X, Y), range(8)):
            assert_array_equal(fit.coef_, expected)
        assert threadpool_info() == before


def test_refits_keep_their_own_warnings_and_leave_the_filters_alone():
    p = wf.Predictor(MODELS["tree"](), X)
    inside = {name: threading.Event() for name in ("first", "second", "bystander")}

    def call(name, then):
        def task(_):
            inside[name].set()
            assert inside["bystander"].wait(60)
            inside[then].wait(0.2)  # the calls overlap here, unless they take turns
            warnings.warn(name, stacklevel=1)

        model = bind(p)
        on_refit_threads(model, task, range(2))
        return list(model.notes)

    with warnings.catch_warnings(record=True, action="default") as seen:
        before = list(warnings.filters)
        with ThreadPoolExecutor(2) as pool:
            calls = [pool.submit(call, "first", "second")]
            assert inside["first"].wait(60)
            calls.append(pool.submit(call, "second", "first"))
            warnings.warn("bystander", stacklevel=1)
            inside["bystander"].set()
        assert warnings.filters == before
    assert [str(warning.message) for warning in seen] == ["bystander"]
    for done, name in zip(calls, ("first", "second"), strict=True):
        assert done.result() == [f"Refitting gave warnings, such as UserWarning: {name}"]


def test_another_process_uses_a_pickled_predictor_without_importing_dask():
    p = wf.Predictor(MODELS["linear"](), X)
    script = (
        "import pickle, sys, whyfit as wf; p, X = pickle.load(sys.stdin.buffer); "
        "pickle.dump((wf.shapley(p, X), 'dask' in sys.modules), sys.stdout.buffer)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps((p, X)), capture_output=True, check=True
    )
    why, imported_dask = pickle.loads(run.stdout)
    assert_same(why, wf.shapley(p, X))
    assert not imported_dask


def test_a_network_stays_out_of_training_mode_until_the_last_thread_leaves():
    torch = pytest.importorskip("torch")
    entered, first_left = [threading.Event(), threading.Event()], threading.Event()

    class Network(torch.nn.Module):
        def forward(self, rows):
            if len(rows) == 1:
                entered[0].set()
                assert entered[1].wait(60)
            elif len(rows) == 2:
                entered[1].set()
                assert first_left.wait(60)
            return rows[:, 0] * 0 + self.training

    p = wf.Predictor(Network(), X)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(p.predict, X[:1])
        assert entered[0].wait(60)
        second = pool.submit(p.predict, X[:2])
        first.result()
        first_left.set()
        assert second.result().tolist() == [0, 0]
    assert p.model.training


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("has_own_code", [False, True])
def test_batches_of_a_network_share_threads_unless_the_users_code_would_run(has_own_code):
    callers = set()

    def own_step(rows):
        callers.add(threading.current_thread())
        return rows

    step = FunctionTransformer(own_step) if has_own_code else StandardScaler()
    network = make_pipeline(
        step, MLPRegressor(hidden_layer_sizes=[128], max_iter=2, random_state=0)
    )
    p = wf.Predictor(network.fit(X.to_numpy(), Y), X.to_numpy())
    rows = np.random.default_rng(1).normal(size=(10_000, 3))
    with wf.settings(threads=2):
        assert len(bind(p).batches(len(rows))) > 2
        assert_allclose(p.predict(rows), network.predict(rows), rtol=0, atol=1e-12)
    assert bind(p).adapter.shares_threads is not has_own_code
    assert callers <= {threading.current_thread()}
