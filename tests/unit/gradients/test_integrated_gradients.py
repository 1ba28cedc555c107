"""Integrated gradients against small steps through the model's own predictions."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import whyfit as wf

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(300, 3))
Y = X.prod(axis=1) + X[:, 0]
SMALL = {"hidden_layer_sizes": (6, 5), "max_iter": 15, "solver": "lbfgs", "random_state": 0}


def by_small_steps(predict, row, background, steps=2000):
    """Along each line, the change from moving one column across each step, with the rest midway."""
    middles, values = (np.arange(steps)[:, None] + 0.5) / steps, np.zeros(len(row))
    for start in background:
        points = start + middles * (row - start)
        for at, half in enumerate(np.diag(row - start) / (2 * steps)):
            values[at] += (predict(points + half) - predict(points - half)).sum()
    return values / len(background)


def check(p, tolerance=1e-6):
    why = wf.integrated_gradients(p, X[:1], background=X[1:4], tol=tolerance / 10)
    expected = by_small_steps(p.predict, X[0], X[1:4])
    assert abs(expected).max() > 1e-3
    assert why.values[0] == pytest.approx(expected, abs=tolerance * max(1, abs(expected).max()))
    assert why.baseline == pytest.approx(p.predict(X[1:4]).mean())


@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
def test_a_regressor_after_a_scaler(activation):
    model = make_pipeline(StandardScaler(), MLPRegressor(activation=activation, **SMALL))
    check(wf.Predictor(model.fit(3 * X + 1, Y), X), 1e-3 if activation == "relu" else 1e-6)


@pytest.mark.parametrize("units", ["probability", "log_odds"])
@pytest.mark.parametrize(
    ("y", "label"), [(Y > 0, False), (Y > 0, True), (np.digitize(Y, [-1, 1]), 1), (X > 0, 2)]
)
def test_a_classifier_in_each_unit(y, label, units):
    model = MLPClassifier(activation="tanh", alpha=1.0, **SMALL).fit(X, y)
    check(wf.Predictor(model, X, units=units, label=label), 1e-5)


def test_a_raw_column_gets_the_sum_of_its_inputs():
    table = pd.DataFrame({"x": np.where(Y > 2, np.nan, X[:, 0]), "town": list("abc") * 100})
    steps = make_column_transformer(
        (SimpleImputer(add_indicator=True), ["x"]), (OneHotEncoder(), ["town"])
    )
    model = make_pipeline(steps, MLPRegressor(activation="tanh", **SMALL)).fit(table, Y)
    row, background = table[:1].assign(x=np.nan), table[1:4]
    why = wf.integrated_gradients(wf.Predictor(model, table), row, background=background, tol=1e-8)
    inputs = by_small_steps(model[-1].predict, steps.transform(row)[0], steps.transform(background))
    assert why.values[0] == pytest.approx([inputs[:2].sum(), inputs[2:].sum()], abs=1e-5)


def test_errors_cover_the_values_over_the_whole_background_and_completeness_is_stated():
    p = wf.Predictor(MLPRegressor(activation="tanh", **SMALL).fit(X, Y), X)
    whole = wf.integrated_gradients(p, X[:2], background=X)
    gap = abs(whole.values.sum(axis=1) + whole.baseline - whole.prediction).max()
    stated = whole.provenance.notes[0].split("at most ")[1].split(":")[0]
    assert float(stated) == pytest.approx(gap, rel=0.1, abs=1e-14) and gap < 1e-3
    runs = [wf.integrated_gradients(p, X[:2], random_state=seed) for seed in range(80)]
    covered = np.mean([abs(run.values - whole.values) < 1.96 * run.std_error for run in runs])
    assert 0.90 <= covered <= 0.99
    with wf.settings(memory="4KB"):
        assert wf.integrated_gradients(p, X[1]).values == pytest.approx(
            runs[0].values[1:], abs=1e-12
        )


@pytest.mark.parametrize(
    ("model", "reason"),
    [(Ridge(), "neither a PyTorch module"), (make_pipeline(PCA(), MLPRegressor(**SMALL)), "PCA")],
)
def test_a_model_without_gradients_by_column_is_refused(model, reason):
    with pytest.raises(ValueError, match=reason):
        wf.integrated_gradients(wf.Predictor(model.fit(X, Y), X), X[:1])


@pytest.fixture
def torch():
    library = pytest.importorskip("torch")
    library.manual_seed(0)
    return library


@pytest.mark.parametrize(
    ("outputs", "last", "declared", "units", "label"),
    [
        (1, "Identity", None, "prediction", None),
        (3, "Identity", None, "prediction", 2),
        (1, "Identity", "log_odds", "probability", 0),
        (1, "Sigmoid", "probability", "log_odds", 1),
        (2, "Identity", "probability", "raw", 0),
        (3, "Identity", "raw", "raw", 1),
        (3, "Identity", "probability", "probability", 1),
        (3, "Softmax", None, "log_odds", 2),
    ],
)
def test_a_torch_module_in_each_unit(torch, outputs, last, declared, units, label):
    nn = torch.nn
    end = nn.Softmax(1) if last == "Softmax" else getattr(nn, last)()
    module = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, outputs), end).double()
    p = wf.Predictor(module, X, units=declared).replace(units=units, label=label)
    check(p)
    if units == "probability" and outputs > 1:
        expected = module(torch.tensor(X)).softmax(1)[:, label].detach().numpy()
        assert pickle.loads(pickle.dumps(p)).predict(X) == pytest.approx(expected)


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, pl.DataFrame])
def test_a_torch_module_is_left_as_it_was_found(torch, container):
    nn = torch.nn
    module = nn.Sequential(
        nn.ReLU(inplace=True), nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1)
    )
    module[1].eval().weight.requires_grad_(False)
    module[4].bias.grad = torch.ones(1)

    def state():
        tensors = [(t.dtype, t.tolist()) for t in module.state_dict().values()]
        grads = [(t.requires_grad, t.grad is None or t.grad.tolist()) for t in module.parameters()]
        return tensors, grads, [part.training for part in module.modules()]

    before, p = state(), wf.Predictor(module, container(X))
    with torch.inference_mode():
        why = wf.integrated_gradients(p, X[:2], background=X[2:5])
    with pytest.raises(ValueError, match="RuntimeError"):
        wf.Predictor(module, X[:, :2])
    assert state() == before
    assert why.prediction == pytest.approx(
        module.eval()(torch.tensor(X[:2]).float())[:, 0].tolist()
    )
    # The module is additive, so its Shapley values are the same thing.
    assert why.values == pytest.approx(wf.shapley(p, X[:2], background=X[2:5]).values, abs=2e-3)


def test_a_jump_shows_as_a_completeness_error_and_text_is_refused(torch):
    class Jump(torch.nn.Module):
        def forward(self, x):
            return x[:, 0] + 5 * (x[:, 1] > 0)

    with pytest.warns(wf.ReliabilityWarning, match="miss 5 of the change"):
        why = wf.integrated_gradients(wf.Predictor(Jump(), X), [1, 1, 1], background=[[0, -1, 0]])
    assert why.values[0] == pytest.approx([1, 0, 0])
    with pytest.raises(ValueError, match="takes only numbers"):
        wf.Predictor(Jump(), pd.DataFrame({"a": [1.0], "b": ["x"]}))


def test_separate_probabilities_are_not_silently_taken_for_logits(torch):
    module = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Sigmoid())
    with pytest.warns(wf.ReliabilityWarning, match="separate probabilities"):
        wf.Predictor(module, X, units="probability")
    p = wf.Predictor(module, X, label=2)
    assert p.predict(X) == pytest.approx(module(torch.tensor(X).float())[:, 2].tolist())
