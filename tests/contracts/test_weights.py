"""Weights act as copies in every public method, and bad rows or cut-offs are refused everywhere.

One population is spelled four ways. Its weights must give what its repeated rows give: exactly
where the results are exact, and within their errors elsewhere. Scaled weights must change nothing.
Ignoring the weights must fail the same comparison, which shows that it can fail.
"""

import functools
import inspect
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import PredefinedSplit
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor
from typer.testing import CliRunner

import whyfit as wf
from whyfit._cli.app import app

pytestmark = pytest.mark.filterwarnings(
    "ignore::whyfit.ReliabilityWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)

PUBLIC = {
    name: thing
    for name in wf.__all__
    if inspect.isfunction(thing := getattr(wf, name)) or hasattr(thing, "fit")
}
NO_ROWS = {"load", "settings"}

# Heavy rows are a minority with other values and another target. Rows of no weight are wild.
COUNT, _random = 600, np.random.default_rng(0)
_heavy, _void = _random.random(COUNT) < 0.3, np.arange(COUNT) % 15 == 7
WEIGHTS = np.where(_heavy, _random.integers(6, 11, COUNT), 1) * ~_void
X = pd.DataFrame(
    {
        "a": _random.normal(2 * _heavy - 1 + 3 * _void, 0.5 + _heavy).round(1),
        "b": _random.normal(2 * _heavy - 1 - 3 * _void, 0.7 + _heavy / 2).round(1),
        "c": 1.0 * (_random.random(COUNT) < 0.3 + 0.3 * _heavy),
    }
)
Y = (X.a + X.b + X.a * X.b / 2 + X.c * (1 + 4 * _heavy) - 9 * _void).to_numpy()
Y = Y + _random.normal(0, 0.3, COUNT)
ROWS = pd.DataFrame({"a": [-0.8, 0.4], "b": [-0.6, -1.1], "c": [0.0, 1.0]})
COPIES = np.repeat(np.arange(COUNT), WEIGHTS)
SCALE = 2.0**-7  # without rounding, which would break ties in scikit-learn's own trees
SPELLINGS = {
    "weighted": (np.arange(COUNT), WEIGHTS),
    "repeated": (COPIES, None),
    "scaled": (np.arange(COUNT), WEIGHTS * SCALE),
    "ignored": (np.flatnonzero(WEIGHTS), None),
}


def products(rows):
    """As a step of its own, PolynomialFeatures would be read."""
    cells = np.asarray(rows)
    first, second = np.triu_indices(cells.shape[1])
    return np.hstack([cells, cells[:, first] * cells[:, second]])


MODELS = {
    "tree": lambda: DecisionTreeRegressor(max_depth=4, random_state=0),
    "linear": LinearRegression,
    "black box": lambda: make_pipeline(FunctionTransformer(products), LinearRegression()),
}


@functools.cache
def fitted(kind, spelling):
    rows, weights = SPELLINGS[spelling]
    if kind == "network":
        return MLPRegressor(hidden_layer_sizes=(4,), max_iter=30, random_state=0).fit(X, Y)
    keyword = "linearregression__" * (kind == "black box") + "sample_weight"
    return MODELS[kind]().fit(X.iloc[rows], Y[rows], **{keyword: weights})


class Given:
    """A spelling of the population. A row's copies are one group, and share a fold."""

    def __init__(self, kind, spelling):
        self.kind, self.spelling = kind, spelling
        self.groups, self.weights = SPELLINGS[spelling]
        self.X, self.y = X.iloc[self.groups].reset_index(drop=True), Y[self.groups]
        self.rows = {"sample_weight": self.weights, "cv_groups": self.groups}
        self.folds = PredefinedSplit(self.groups % 2)

    @functools.cached_property
    def p(self):
        """The same model in every spelling."""
        model = fitted(self.kind, "weighted")
        return wf.Predictor(model, self.X, sample_weight=self.weights, threshold=3.0)

    @property
    def trained(self):
        """What the methods that refit need: a model of these very rows, the rows, and y."""
        model = fitted(self.kind, self.spelling)
        return wf.Predictor(model, self.X, sample_weight=self.weights), self.X, self.y


class Answer(NamedTuple):
    values: np.ndarray
    errors: np.ndarray = 0.0
    route: tuple = ()  # the algorithm, and whether it is exact
    tolerance: float = 1e-8


def of(result, values=None, errors=None):
    """A result with no errors, or that says it is exact, is held to rounding."""
    made = result.provenance
    errors = getattr(result, "std_error", 0.0) if errors is None else errors
    values = np.asarray(result.values if values is None else values, float)
    return Answer(values, 0.0 if made.exact else errors, (made.algorithm, made.exact))


def costs(found):
    return of(found, found.scores)


def anchor(g):
    """Sampling may find another rule, so its coverage is held to that among the repeated rows."""
    rule = wf.anchor(g.p, ROWS[:1], budget=3000)
    assert rule.conditions
    return of(rule, rule.coverage - rule.applies(X.iloc[COPIES]).mean())


def surrogate(g):
    """Its hold-out counts real rows, so the fits differ. Each must suit the repeated rows."""
    found = wf.surrogate(g.p, max_terms=2, cv_groups=g.groups)
    said, shares = found.predict(X), WEIGHTS / WEIGHTS.sum()
    in_top = said == said.max()
    gap = found.coverage[found.weights.argmax()] - shares @ in_top
    # Holding a quarter out moves a mean by a third of the variance of the whole.
    error = np.sqrt(np.sum((shares * (in_top - shares @ in_top)) ** 2) / 3)
    return of(found, [found.fidelity, gap], np.array([found.std_error, error]))


def reasons(g):
    told = wf.reasons(wf.shapley(g.p, ROWS), top=3)
    typical = re.findall(r"typical (-?\d+(?:\.\d+)?)", " ".join(sum(told.sentences, ())))
    return of(told, np.resize(np.array(typical or [0], float), 6), 0.0)


def audit(g):
    found = wf.audit(g.p, g.X, g.y, protected=["c"], **g.rows)
    groups = found.checks["protected"].figures["c"]["groups"]
    figures = [one[key] for _, one in sorted(groups.items()) for key in one if key != "rows"]
    return of(found, figures)


def performance(g):
    frame = wf.performance(g.p, g.X, g.y, by="a", **g.rows).to_frame()
    return Answer(frame[["value", "guess"]].fillna(0).to_numpy())


def report(g):
    found = wf.report(g.p, g.X, g.y, n_rows=1, **g.rows).importance
    order = np.argsort(found.features)
    return Answer(found.values[order], found.std_error[order])  # exact up to so many real rows


def influence(g, **options):
    first = np.flatnonzero(g.groups < 4)
    return costs(wf.influence(*g.trained, positions=first, **g.rows, **options))


def drift(g):
    """The population against its unweighted rows. PSI is exact on every route."""
    options = {"sample_weight": (g.weights, None), "cv_groups": (g.groups, None)}
    found = wf.drift(g.p, g.X, X[~_void], budget=20_000, **options)
    values = np.r_[found.values, found.details["psi"]]
    return of(found, values, np.pad(found.std_error, (0, len(found))))


def weak_spots(g):
    """The halves differ with the rows, and the gap on all of them does not."""
    found = wf.weak_spots(g.p, g.X, g.y + 1, **g.rows)
    return of(found, found.overall[0], 0.0)


def mean_size(g):
    return of(wf.shapley(g.p, g.X).importance(sample_weight=g.weights))


def prototypes(g):
    found = wf.prototypes(g.X, n=2, criticisms=1, sample_weight=g.weights)
    return of(found, np.c_[found.rows, found.scores])


def fit_additive(g):
    model = wf.fit_additive(g.X, g.y, pairs=0, **g.rows)
    effect = model.effect("c")
    return Answer(effect.values, effect.std_error)


def fit_scorecard(g):
    y = g.X["c"] == _heavy[g.groups]  # so the weights reverse the effect of c
    effect = wf.fit_scorecard(g.X, y, good=False, **g.rows).effect("c")
    return Answer(effect.values, effect.std_error)


def estimator(name, target=lambda y: y, **options):
    def use(g):
        own = options | ({"cv": g.folds} if name.endswith("CV") else {})
        if name.startswith("Ridge") and g.spelling == "scaled":
            # As in scikit-learn, ridge penalises a sum of squares, so alpha scales with weights.
            own |= {key: np.multiply(own[key], SCALE) for key in own if key.startswith("alpha")}
        model = getattr(wf, name)(**own).fit(g.X, target(g.y), sample_weight=g.weights)
        return Answer(np.append(model.coef_, model.intercept_), tolerance=1e-6)

    return use


def path(name):
    def use(g):
        _, coefs, _ = getattr(wf, name)(g.X, g.y, alphas=4, sample_weight=g.weights, tol=1e-12)
        return Answer(coefs, tolerance=1e-6)

    return use


LIMITS = wf.Constraints(fixed=["b", "c"], steps={"a": 0.25})
NET = {"tol": 1e-12}
# A name may be followed by a comma and a variant.
METHODS = {
    "shapley": lambda g: of(wf.shapley(g.p, ROWS)),
    "shapley, sampled": lambda g: of(wf.shapley(g.p, ROWS, background=150)),
    "shapley, borderline": lambda g: of(wf.shapley(g.p, ROWS, background="borderline")),
    "shapley, mean size": mean_size,
    "interactions": lambda g: of(wf.interactions(g.p, ROWS)),
    "lime": lambda g: of(wf.lime(g.p, ROWS[:1], n_samples=2000)),
    "permutation_importance": lambda g: of(wf.permutation_importance(g.p, g.X, g.y, **g.rows)),
    "sage": lambda g: of(wf.sage(g.p, g.X, g.y, budget=100, **g.rows)),
    "weak_spots": weak_spots,
    "pimp": lambda g: of(wf.pimp(*g.trained, n_refits=1, **g.rows)),
    "pimp, by gain": lambda g: of(wf.pimp(*g.trained, statistic="model", n_refits=1, **g.rows)),
    "loco": lambda g: of(wf.loco(*g.trained, cv=g.folds, **g.rows), errors=0.0),  # the same folds
    "influence": influence,
    "influence, on rows": lambda g: influence(g, on=ROWS),
    "drift": drift,
    "sobol": lambda g: of(wf.sobol(g.p, n_samples=2048)),
    "model_importance": lambda g: of(wf.model_importance(g.trained[0])),
    "h_statistic": lambda g: of(wf.h_statistic(g.p)),
    "partial_dependence": lambda g: of(wf.partial_dependence(g.p, "a", grid=4)),
    "ale": lambda g: of(wf.ale(g.p, "a", bins=4, cv_groups=g.groups)),
    "decompose": lambda g: of(wf.decompose(g.p, ROWS)),
    "surrogate": surrogate,
    "anchor": anchor,
    "counterfactuals": lambda g: costs(
        wf.counterfactuals(g.p, ROWS[:1], goal=(0, None), constraints=LIMITS, n=1)
    ),
    "recourse": lambda g: costs(wf.recourse(g.p, ROWS[:1], goal=(0, None), constraints=LIMITS)[0]),
    "adversarial_examples": lambda g: costs(
        wf.adversarial_examples(g.p, ROWS[:1], goal=(0, None), constraints=LIMITS)
    ),
    "similar": lambda g: costs(wf.similar(g.p, ROWS[:1], y=g.y, cv_groups=g.groups)),
    "reasons": reasons,
    "performance": performance,
    "audit": audit,
    "report": report,
    "integrated_gradients": lambda g: of(wf.integrated_gradients(g.p, ROWS)),
}
WITHOUT_MODEL = {
    "prototypes": prototypes,
    "fit_linear": lambda g: Answer(
        wf.fit_linear(g.X, g.y, cv=g.folds, sample_weight=g.weights).predict(ROWS), tolerance=1e-6
    ),
    "fit_additive": fit_additive,
    "fit_scorecard": fit_scorecard,
    "Ridge": estimator("Ridge", alpha=50.0),
    "RidgeCV": estimator("RidgeCV", alphas=[3.0, 30.0, 300.0]),
    "Lasso": estimator("Lasso", alpha=0.1, **NET),
    "LassoCV": estimator("LassoCV", alphas=5, **NET),
    "ElasticNet": estimator("ElasticNet", alpha=0.1, standardize=True, **NET),
    "ElasticNetCV": estimator("ElasticNetCV", alphas=5, **NET),
    "LogisticNet": estimator("LogisticNet", lambda y: y > 3, **NET),
    "LogisticNetCV": estimator("LogisticNetCV", lambda y: y > 3, alphas=5, **NET),
    "GLMNet": estimator("GLMNet", np.abs, **NET),
    "GLMNetCV": estimator("GLMNetCV", np.abs, alphas=5, **NET),
    "lasso_path": path("lasso_path"),
    "enet_path": path("enet_path"),
}
ONLY_FOR = {
    "integrated_gradients": ["network"],
    "model_importance": ["tree", "linear"],  # a black box has none
    "h_statistic": ["tree", "black box"],  # a linear model's is zero, whatever the rows
    "pimp": ["linear", "black box"],  # a tree's errors are too wide to tell the spellings apart
    "pimp, by gain": ["tree"],
    "influence": ["linear", "black box"],  # refits predict only a sample of the repeated rows
    "shapley, mean size": ["linear"],  # it never sees the model
    "report": ["linear"],  # the slowest call, and its parts are all tried on the other models
}
CASES = [(name, kind) for name in METHODS for kind in ONLY_FOR.get(name, MODELS)]
CASES += [(name, None) for name in WITHOUT_MODEL]
given = functools.cache(Given)


def agree(one, other):
    if np.shape(one.values) != np.shape(other.values):
        return False
    allowed = 3.5 * np.hypot(one.errors, other.errors) + one.tolerance * (1 + abs(one.values))
    return bool(np.all(abs(one.values - other.values) <= allowed))


def test_every_public_function_is_tried_or_has_no_rows_to_weight():
    assert {name.partition(",")[0] for name, _ in CASES} == PUBLIC.keys() - NO_ROWS


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_whole_weights_act_as_copies(name, kind):
    with wf.settings(threads=1):
        weighted, repeated, scaled, ignored = (
            (METHODS | WITHOUT_MODEL)[name](given(kind, spelling)) for spelling in SPELLINGS
        )
    assert np.size(weighted.values) and np.isfinite(weighted.values).all()
    assert agree(weighted, repeated), (weighted, repeated)
    assert not agree(ignored, repeated), (ignored, repeated)
    for ours, theirs in zip(scaled[:2], weighted[:2], strict=True):
        assert_allclose(ours, theirs, rtol=weighted.tolerance, atol=weighted.tolerance)
    assert weighted.route == scaled.route == ignored.route


def parameters(name):
    thing = getattr(wf, name)
    return inspect.signature(getattr(thing, "fit", thing)).parameters


def taking(*keywords):
    return [name for name in (*PUBLIC, "Predictor") if parameters(name).keys() & set(keywords)]


def test_every_function_that_takes_y_takes_weights_and_groups():
    # These follow scikit-learn: the paths split no rows, and estimators take groups through cv.
    drop_ins = {"lasso_path", "enet_path", *filter(lambda name: name[0].isupper(), PUBLIC)}
    assert set(taking("y")) <= set(taking("sample_weight"))
    assert set(taking("y")) - drop_ins <= set(taking("cv_groups"))


BOOK = X[:60].assign(years=np.linspace(0.2, 1, 60))
CLAIMS = (Y[:60] > 0).astype(int)
LAPSED = BOOK.assign(years=BOOK.years.where(BOOK.index > 0, 0))


@functools.cache
def rates():
    model = PoissonRegressor().fit(X[:60], CLAIMS / BOOK.years, sample_weight=BOOK.years)
    return wf.Predictor(model, BOOK, exposure="years", threshold=0.3)


def call(name, table=BOOK, **options):
    """Fill in whatever the signature needs, so that a new function is tried too."""
    known = {"p": rates(), "model": rates().model, "X": table, "data": table, "row": table[:1]}
    known |= {"before": table, "after": table}
    if name == "drift":  # which takes weights and groups for each of its tables
        options = {key: (value, value) for key, value in options.items()}
    known |= {"y": CLAIMS, "feature": "a", "good": 0}
    needed = {
        key: known[key]
        for key, parameter in parameters(name).items()
        if key == "y" or (key in known and parameter.default is parameter.empty)
    }
    if name == "Predictor":
        options = {"exposure": "years"} | options
    thing = getattr(wf, name)
    return (thing().fit if hasattr(thing, "fit") else thing)(**needed, **options)


@pytest.mark.parametrize("name", taking("sample_weight"))
def test_weights_that_are_negative_or_all_zero_are_refused(name):
    with pytest.raises(ValueError, match=r"sample_weight must be finite, and 0 or more; got -1"):
        call(name, sample_weight=np.arange(60) - 1)
    with pytest.raises(ValueError, match="sample_weight is zero for every row"):
        call(name, sample_weight=np.zeros(60))


@pytest.mark.parametrize("name", taking("cv_groups"))
def test_one_group_is_refused(name):
    with pytest.raises(ValueError, match=r"cv_groups gives every row the same label.* 2 groups"):
        call(name, cv_groups=["one"] * 60)


@pytest.mark.parametrize(
    "name",
    [name for name in taking("p") if name in taking("X", "row", "background")] + taking("exposure"),
)
def test_a_zero_exposure_is_refused(name):
    options = {"exposure": "years"} if name in taking("exposure") else {}
    if name not in taking("X", "row", "data"):
        options["background"] = LAPSED
    with pytest.raises(ValueError, match=r"(?s)(?=.*exposure)(?=.*'years')(?=.*above 0)"):
        call(name, LAPSED, **options)


@pytest.mark.parametrize("threshold", [0, 1, 8, -0.1, np.nan])
def test_a_threshold_outside_its_range_is_refused(threshold):
    assert taking("threshold") == ["Predictor"]  # every method reads it from there
    model = LogisticRegression().fit(BOOK, CLAIMS)
    with pytest.raises(ValueError, match=r"threshold (is a probability|must be a finite)"):
        wf.Predictor(model, BOOK, threshold=threshold)
    with pytest.raises(ValueError, match=r"threshold (is a probability|must be a finite)"):
        wf.Predictor(model, BOOK).replace(threshold=threshold)
    if threshold <= 0:
        with pytest.raises(ValueError, match="predicts only positive amounts"):
            rates().replace(threshold=threshold)


BAD_FLAGS = {
    "--weight negative": ("fit report explain", "'negative' is -1.* weight of 0 or more"),
    "--weight nought": ("fit report explain", r"--weight.*(every row|all)"),
    "--group nought": ("fit report", r"--group.*(same|one group|2 groups)"),
    "--exposure lapsed": ("fit report", r"exposure.*above 0"),
    "--threshold 8": ("report explain", "--threshold.*between 0 and 1"),
}


@pytest.mark.parametrize(
    ("command", "flag"), [(c, flag) for flag, (on, _) in BAD_FLAGS.items() for c in on.split()]
)
def test_the_commands_refuse_the_same(command, flag, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = X[:60].assign(y=CLAIMS, negative=np.arange(60) % 3 - 1, nought=0, lapsed=LAPSED.years)
    table.to_csv("rows.csv", index=False)
    source = "--target y"
    if command == "explain":
        wf.fit_linear(X[:60], CLAIMS, cv=2).save("model.json")
        source = "--model model.json --background rows.csv"
    result = CliRunner().invoke(app, f"{command} rows.csv {source} {flag} -o out.json".split())
    assert result.exit_code == 1 and not (tmp_path / "out.json").exists()
    assert re.search(BAD_FLAGS[flag][1], result.stderr.splitlines()[-1]), result.stderr
