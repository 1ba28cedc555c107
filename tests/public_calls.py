"""One small use of each public function, held to a closed form where there is one."""

import copy
import functools

import numpy as np
import pandas as pd
import polars
from awkward_tables import FRAMES, Additive, as_numbers, in_container
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf

close = functools.partial(assert_allclose, rtol=1e-6, atol=1e-8)
CALLS = {}


def call(function):
    """Register a use of the public name. It checks what it can, and returns numbers to compare."""
    CALLS[function.__name__] = function
    return function


class Given:
    def __init__(self, case, container):
        frame = FRAMES[case]
        self.model = Additive.of(frame)
        self.terms = self.model.terms(frame)
        self.shares = self.terms - self.terms.mean(axis=0)
        self.truth = self.terms.sum(axis=1)
        self.X, self.rows, self.row = (
            in_container(part, container) for part in (frame, frame.iloc[:3], frame.iloc[:1])
        )
        self.y, self.classes = self.truth.copy(), self.truth > np.median(self.truth)
        if container == "pandas":
            self.y, self.classes = (pd.Series(v, frame.index) for v in (self.y, self.classes))
        elif container == "polars":
            self.y, self.classes = polars.Series(self.y), polars.Series(self.classes)
        self.inputs = (self.X, self.rows, self.row, self.y, self.classes)
        self.originals = copy.deepcopy(self.inputs)

    @functools.cached_property
    def p(self):
        return wf.Predictor(self.model, self.X)

    @functools.cached_property
    def linear(self):
        if len(self.truth) == 1:
            return wf.Predictor(wf.Ridge().fit(self.X, self.y), self.X)
        return wf.Predictor(self.table_model, self.X)

    @functools.cached_property
    def table_model(self):
        return wf.fit_linear(self.X, self.y, task="regression", cv=2)

    @functools.cached_property
    def pipeline(self):
        return wf.Predictor(self.fitted(Ridge(1e-3)), self.X)

    def fitted(self, estimator):
        return make_pipeline(FunctionTransformer(as_numbers), estimator).fit(self.X, self.y)

    @property
    def other_half(self):
        """The half of the predictions that the first row is not in."""
        middle = np.median(self.truth)
        return (-np.inf, middle) if self.truth[0] > middle else (middle + 0.01, np.inf)

    def assert_unchanged(self):
        for now, before in zip(self.inputs, self.originals, strict=True):
            if isinstance(now, np.ndarray):
                assert now.flags.writeable
                now, before = pd.DataFrame(now), pd.DataFrame(before)
            if isinstance(now, pd.DataFrame | pd.Series):
                pd.testing.assert_frame_equal(
                    pd.DataFrame(now), pd.DataFrame(before), check_exact=True
                )
            else:
                assert now.equals(before)


def shown(result):
    assert result.provenance.algorithm in repr(result)
    assert isinstance(result.to_frame(), pd.DataFrame)
    return result


@call
def Predictor(g):
    close(g.p.predict(g.X), g.truth)
    return g.p.predict(g.row)


@call
def shapley(g):
    for method in ("auto", "kernel", "permutation"):
        why = shown(wf.shapley(g.p, g.rows, method=method, background=g.X))
        close(why.values, g.shares[:3])
    assert type(why.data) is type(g.rows)
    close(as_numbers(why.data), as_numbers(g.rows))
    return why.values


@call
def shapley_of_a_tree(g):
    tree = g.fitted(DecisionTreeRegressor(max_depth=3, random_state=0))
    p = wf.Predictor(tree, g.X)
    why = wf.shapley(p, g.rows)
    close(why.values, wf.shapley(p, g.rows, method="exact").values)
    close(why.values.sum(axis=1) + why.baseline, tree.predict(g.rows))
    return why.values


@call
def interactions(g):
    values = shown(wf.interactions(g.p, g.row)).values
    close(values[0], np.diag(g.shares[0]))
    return values


@call
def integrated_gradients(g):
    network = MLPRegressor(activation="identity", solver="lbfgs", max_iter=3, random_state=0)
    p = wf.Predictor(g.fitted(network), g.X)
    why = shown(wf.integrated_gradients(p, g.rows))
    numbers, slopes = as_numbers(g.X), (network.coefs_[0] @ network.coefs_[1])[:, 0]
    close(why.values, ((numbers - numbers.mean(axis=0)) * slopes)[:3], rtol=1e-4, atol=1e-6)
    return why.values


@call
def lime(g):
    fit = shown(wf.lime(g.p, g.row, n_samples=300))
    close(fit.prediction, g.truth[:1])
    close(fit.values[0, ~g.shares.round(9).any(axis=0)], 0)
    return fit.values


@call
def permutation_importance(g):
    values = shown(wf.permutation_importance(g.p, g.X, g.y, n_repeats=2)).values
    assert ((values > 1e-9) == (g.terms.var(axis=0) > 1e-9)).all()
    return values


@call
def sage(g):
    values = shown(wf.sage(g.p, g.X, g.y)).values
    close(values, g.shares.T @ g.shares.sum(axis=1) / len(g.truth))
    return values


@call
def weak_spots(g):
    spots = shown(wf.weak_spots(g.p, g.X, g.y + 2))
    assert spots.off_everywhere and spots.applies(g.X).shape == (len(g.truth), 0)
    close(spots.overall[0], 2)
    return spots.overall


@call
def pimp(g):
    return shown(wf.pimp(g.pipeline, g.X, g.y, n_refits=2)).values


@call
def loco(g):
    values = shown(wf.loco(g.pipeline, g.X, g.y, cv=2)).values
    assert values[0] > 1
    return values


@call
def drift(g):
    found = shown(wf.drift(g.p, g.X, g.rows))
    close(found.values, g.shares[:3].mean(axis=0))
    return np.r_[found.values, found.details["psi"]]


@call
def sobol(g):
    found, variances = shown(wf.sobol(g.p, n_samples=256)), g.terms.var(axis=0)
    expected = variances / (variances.sum() or 1)
    assert (abs(found.values - expected) <= 5 * found.std_error + 1e-8).all()
    return found.values


@call
def model_importance(g):
    values = shown(wf.model_importance(g.linear)).values
    assert values.argmax() == 0
    return values


@call
def h_statistic(g):
    values = shown(wf.h_statistic(g.p)).values
    assert_allclose(values, 0, atol=1e-6)
    return values


@call
def partial_dependence(g):
    effects = [shown(wf.partial_dependence(g.p, name, grid=4)) for name in g.p.features]
    first = effects[0]
    rest = g.terms[:, 1:].sum(axis=1).mean()
    close(first.values, np.asarray(first.grid, float) * g.model.weights[0] + rest)
    return np.concatenate([np.sort(effect.values) for effect in effects])


@call
def ale(g):
    effects = [shown(wf.ale(g.p, name)) for name in g.p.features]
    first = effects[0]
    close(np.diff(first.values), np.diff(np.asarray(first.grid, float)) * g.model.weights[0])
    return np.concatenate([np.sort(effect.values) for effect in effects])


@call
def decompose(g):
    parts = shown(wf.decompose(g.p, g.rows))
    width = g.terms.shape[1]
    close(parts.values[:, :width], g.shares[:3])
    close(parts.values[:, width:], 0)
    return parts.values[:, :width]


@call
def surrogate(g):
    return shown(wf.surrogate(g.p, max_terms=3)).predict(g.X)


@call
def surrogate_of_terms(g):
    kinds = ("rules", "linear")
    return [shown(wf.surrogate(g.p, kind=kind, max_terms=3)).predict(g.X) for kind in kinds]


@call
def anchor(g):
    rule = shown(wf.anchor(g.p, g.row, goal=(g.truth[0] - 3, g.truth[0] + 3), budget=2_000))
    assert rule.applies(g.row).all()
    close(rule.coverage, rule.applies(g.X).mean())
    return rule.applies(g.X)


def reached(g, found):
    low, high = g.other_half
    assert len(shown(found)) == (len(g.truth) > 1)  # a lone row has no other values to take
    if not len(found):
        return found.scores
    assert type(found.rows) is type(g.X)
    close(found.prediction, g.model(found.rows))
    assert low <= found.prediction[0] <= high
    return found.scores


@call
def counterfactuals(g):
    return reached(g, wf.counterfactuals(g.p, g.row, goal=g.other_half, n=1, budget=500))


@call
def recourse(g):
    (found,) = wf.recourse(g.p, g.row, goal=g.other_half, budget=500)
    return reached(g, found)


@call
def adversarial_examples(g):
    return reached(g, wf.adversarial_examples(g.p, g.row, goal=g.other_half, budget=500))


@call
def similar(g):
    found = shown(wf.similar(g.p, g.row, n=4, y=g.y))
    close(found.prediction, g.truth[found.details["position"]])
    close(found.prediction, found.details["actual"])
    assert found.scores[0] == 0
    assert (np.diff(found.scores) >= 0).all()
    return found.scores


@call
def prototypes(g):
    found = shown(wf.prototypes(g.X, n=2, criticisms=1))
    assert np.isin(g.model(found.rows).round(6), g.truth.round(6)).all()
    return g.model(found.rows)


@call
def influence(g):
    return shown(wf.influence(g.linear, g.X, g.y, n=2)).scores


@call
def reasons(g):
    told = shown(wf.reasons(wf.shapley(g.p, g.row), top=1))
    strongest = abs(g.shares[0]).argmax()
    expected = (g.p.features[strongest],) if g.shares.any() else ()
    assert tuple(told.features[0]) == expected
    return len(told.sentences[0])


@call
def performance(g):
    found = shown(wf.performance(g.p, g.X, g.y + 1, by=g.p.features[-1], against=g.p))
    close(found.get("rmse").value, 1)
    assert found.sizes["rows"][1:].sum() == len(g.truth)
    return [found.get("mae", of=kind).value for kind in ("value", "guess", "difference")]


@call
def audit(g):
    checks = shown(wf.audit(g.p, g.X, g.y, protected=g.p.features[-1:])).checks
    return [("pass", "warn", "fail", "skip").index(check.status) for check in checks.values()]


@call
def report(g):
    page = wf.report(g.p, g.X, g.y, n_rows=1)
    close(page.importance.values, abs(g.shares).mean(axis=0))
    return page.importance.values


@call
def fit_linear(g):
    predicted = g.table_model.predict(g.X)
    assert np.mean((predicted - g.truth) ** 2) < 0.1 * g.truth.var()
    return [predicted, wf.fit_linear(g.X, g.classes, cv=2).predict_proba(g.X)[:, 1]]


@call
def fit_additive(g):
    predicted = wf.fit_additive(g.X, g.y, task="regression", pairs=0).predict(g.X)
    assert np.mean((predicted - g.truth) ** 2) < 0.1 * g.truth.var()
    return predicted


@call
def fit_scorecard(g):
    return wf.fit_scorecard(g.X, g.y > np.median(g.y), good=True).points(g.X)


def centred(g):
    X = as_numbers(g.X)
    return X - X.mean(axis=0), g.truth - g.truth.mean()


def assert_optimal(X, residual, coef, alpha, l1_ratio):
    """The elastic net's conditions: a coefficient is a fixed point of the proximal step."""
    moved = coef + X.T @ residual / len(X) - alpha * (1 - l1_ratio) * coef
    assert_allclose(coef, np.sign(moved) * np.maximum(abs(moved) - alpha * l1_ratio, 0), atol=1e-3)


def regressor(make, l1_ratio):
    def use(g):
        model = make().fit(g.X, g.y)
        alpha = getattr(model, "alpha_", None) or model.alpha
        alpha /= 1 if l1_ratio else len(g.truth)  # ridge penalises a sum, the others a mean
        assert_optimal(centred(g)[0], g.truth - model.predict(g.X), model.coef_, alpha, l1_ratio)
        return model.predict(g.X)

    return use


def classifier(make):
    def use(g):
        model = make().fit(g.X, g.classes)
        chance, alpha = model.predict_proba(g.X)[:, 1], getattr(model, "alpha_", 0.01)
        assert_optimal(centred(g)[0], np.asarray(g.classes) - chance, model.coef_[0], alpha, 0.5)
        return chance

    return use


def counts(make):
    def use(g):
        claims = np.exp(g.truth / 8).round(1) + 1
        model = make().fit(g.X, claims)
        mean, alpha = model.predict(g.X), getattr(model, "alpha_", 0.01)
        assert_optimal(centred(g)[0], claims - mean, model.coef_, alpha, 0.5)
        return mean

    return use


def path(name, l1_ratio):
    def use(g):
        alphas, coefs, _ = getattr(wf, name)(g.X, g.y, alphas=[0.5, 0.1])
        X = as_numbers(g.X)
        for alpha, coef in zip(alphas, coefs.T, strict=True):
            assert_optimal(X, g.truth - X @ coef, coef, alpha, l1_ratio)
        return X @ coefs

    return use


ON_NUMBERS = {
    "Ridge": regressor(lambda: wf.Ridge(), 0),
    "RidgeCV": regressor(lambda: wf.RidgeCV(), 0),
    "Lasso": regressor(lambda: wf.Lasso(0.1), 1),
    "LassoCV": regressor(lambda: wf.LassoCV(alphas=5, cv=2), 1),
    "ElasticNet": regressor(lambda: wf.ElasticNet(0.1), 0.5),
    "ElasticNetCV": regressor(lambda: wf.ElasticNetCV(alphas=5, cv=2), 0.5),
    "LogisticNet": classifier(lambda: wf.LogisticNet()),
    "LogisticNetCV": classifier(lambda: wf.LogisticNetCV(alphas=5, cv=2)),
    "GLMNet": counts(lambda: wf.GLMNet()),
    "GLMNetCV": counts(lambda: wf.GLMNetCV(alphas=5, cv=2)),
    "lasso_path": path("lasso_path", 1),
    "enet_path": path("enet_path", 0.5),
}
CALLS |= ON_NUMBERS
