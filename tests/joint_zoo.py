"""Models that make terms of their own: CatBoost's combinations, EBMs, formulas and polynomials.

The first N_EXPLAIN rows of a case are to be explained, and the next N_BACKGROUND are the
background. Gaps, unseen levels and values on a cut are placed there, as far as the model takes
them. `raw` is the library's own additive output.
"""

import contextlib
import functools
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, PolynomialFeatures, StandardScaler
from zoo import HEAD, Case

N = 400
LABELS = ["town", "job", "plan", "code"]


def table():
    """Two amounts, two texts, a text with two levels and a numbered category; and a target."""
    r = np.random.default_rng(0)
    town, job, plan, code = (r.integers(size, size=N) for size in (7, 5, 2, 4))
    a, b = r.uniform(1, 3, (2, N))
    y = 2 * r.normal(size=(7, 5))[town, job] + r.normal(size=(7, 2))[town, 1 * (a > 2)] + a * b
    y += 2 * r.normal(size=(5, 2))[job, plan] + r.normal(size=(4, 5))[code, job]
    X = pd.DataFrame(
        {
            "a": a,
            "town": np.array([f"t{at}" for at in range(7)])[town],
            "b": b,
            "job": np.array(list("vwxyz"))[job],
            "plan": np.array(["basic", "full"])[plan],
            "code": 10 * code,
        }
    )
    return X, (y - y.mean()) / y.std() + 0.2 * r.normal(size=N)


def with_gaps(X, *columns):
    r = np.random.default_rng(1)
    return X.assign(**{name: X[name].mask(r.random(N) < 0.15) for name in columns})


def with_unseen(X):
    X = X.copy()
    X.loc[:HEAD:5, "town"], X.loc[1:HEAD:7, "plan"], X.loc[2:HEAD:6, "code"] = "new", "gold", 99
    return X


def _catboost(kind, target, **options):
    catboost = pytest.importorskip("catboost")
    X, y = table()
    X = with_gaps(X, "a")
    # Some pairs of known levels are left out of training.
    kept = (X["town"] != "t0") | (X["job"] == "v")
    settings = {"iterations": 25, "depth": 5, "max_ctr_complexity": 4, "model_size_reg": 0}
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False, "random_seed": 0}
    model = getattr(catboost, f"CatBoost{kind}")(cat_features=LABELS, **settings | quiet | options)
    model.fit(X[kept], target(y)[kept])
    X = with_unseen(X)
    for column, name in ((0, "a"), (2, "b")):
        X.loc[3:6, name] = np.resize(model.get_borders()[column][1:], 4)
    return Case(model, X, functools.partial(model.predict, prediction_type="RawFormulaVal"))


def _ebm(kind, target, prepare=with_unseen, **options):
    glassbox = pytest.importorskip("interpret.glassbox")
    X, y = table()
    X = with_gaps(X, "a", "job")
    settings = {"outer_bags": 1, "max_rounds": 12, "smoothing_rounds": 0, "n_jobs": 1}
    settings |= {"interaction_smoothing_rounds": 0, "max_bins": 24, "max_interaction_bins": 6}
    settings |= {"interactions": [(0, 2), (1, 3), (0, 4), (3, 5)], "learning_rate": 0.2}
    model = getattr(glassbox, f"ExplainableBoosting{kind}")(**settings | options).fit(X, target(y))
    X = prepare(X)
    if X["b"].dtype == float:
        X.loc[3:6, "b"] = [*model.bins_[2][0][:2], model.bins_[2][-1][0], np.nan]
    return Case(model, X, model._predict_score)


def _as_text(X):
    """A column of numbers that arrives as text, with some that spells no number."""
    return X.assign(b=X["b"].round(1).astype(str).mask(X.index % 4 == 0, "unknown"))


@contextlib.contextmanager
def formula_engine(name):
    """statsmodels needs the engine with which a model was fitted to predict with it, too."""
    with pytest.MonkeyPatch.context() as patch:
        if name.startswith("formulaic"):
            if not hasattr(formulas := pytest.importorskip("statsmodels.formula"), "options"):
                pytest.skip("this statsmodels takes only patsy")
            patch.setattr(formulas.options, "formula_engine", "formulaic")
        yield


def _statsmodels(kind, formula, target, engine="patsy", family=None):
    smf = pytest.importorskip("statsmodels.formula.api")
    import statsmodels.api as sm

    pytest.importorskip(engine)
    X, y = table()
    options = {} if family is None else {"family": getattr(sm.families, family)()}
    with formula_engine(engine):
        model = getattr(smf, kind)(f"y ~ {formula}", X.assign(y=target(y)), **options)
    result = model.fit(**({"disp": 0} if "logit" in kind else {}))
    linear = {} if kind == "ols" else {"which": "linear"}
    return Case(result, X, lambda rows: np.asarray(result.predict(rows, **linear)))


def _glum(formula=None, gaps=(), **options):
    glum = pytest.importorskip("glum")
    X, y = table()
    X = with_gaps(X, *gaps).astype(dict.fromkeys(["town", "job", "plan"], "category"))
    model = glum.GeneralizedLinearRegressor(
        family="poisson", alpha=0.01, formula=formula, **options
    )
    model.fit(X, _counts(y))
    return Case(model, X, model.linear_predictor)


def _polynomial(*steps, classes=False):
    X, y = table()
    X = with_gaps(X, "a")
    final = LogisticRegression(max_iter=30) if classes else Ridge(solver="lsqr")
    model = make_pipeline(*steps, final).fit(X, _three(y) if classes else y)
    return Case(model, with_unseen(X), model.decision_function if classes else model.predict)


def _encoded(*numeric):
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["town", "plan"]),
        (make_pipeline(SimpleImputer(add_indicator=True), *numeric), ["a", "b", "code"]),
    )


def _two(y):
    return 1 * (y > 0)


def _three(y):
    return np.digitize(y, [-0.5, 0.5])


def _counts(y):
    return np.round(np.exp(y))


_SEPARATE = "np.log(a) + I(a ** 2) + bs(b, df=4) + C(town, Sum) + job + center(code)"
_PRODUCTS = "center(a) * np.log(b) + bs(b, df=3):plan + town * plan + a:b:C(code) + a:I(a ** 2)"
_FUNCTIONS = "np.log(a / b) + I(a * b > 4):plan + I(np.sqrt(a + b + code)) + job:a"

_CASES = {
    "cat-combined": lambda: _catboost("Regressor", np.array),
    "cat-combined-nan-max": lambda: _catboost("Regressor", np.array, nan_mode="Max", depth=7),
    "cat-combined-one-hot": lambda: _catboost("Regressor", np.array, one_hot_max_size=4),
    "cat-combined-2class": lambda: _catboost("Classifier", _two),
    "cat-combined-3class": lambda: _catboost("Classifier", _three),
    "cat-combined-means": lambda: _catboost(
        "Regressor", np.array, combinations_ctr=["BinarizedTargetMeanValue:TargetBorderCount=3"]
    ),
    "ebm": lambda: _ebm("Regressor", np.array),
    "ebm-text": lambda: _ebm("Regressor", np.array, _as_text),
    "ebm-triples": lambda: _ebm("Regressor", np.array, interactions=[(0, 2), (0, 1, 4)]),
    "ebm-nominal-numbers": lambda: _ebm(
        "Regressor", np.array, feature_types=[None, "nominal", None, None, None, "nominal"]
    ),
    "ebm-nominal-floats": lambda: _ebm(
        "Regressor",
        np.array,
        lambda X: X.assign(code=X["code"].mask(X.index % 5 == 0)),
        feature_types=[None, None, None, None, None, "nominal"],
    ),
    "ebm-poisson": lambda: _ebm("Regressor", _counts, objective="poisson_deviance"),
    "ebm-2class": lambda: _ebm("Classifier", _two),
    "ebm-3class": lambda: _ebm("Classifier", _three),
    "patsy-separate": lambda: _statsmodels("ols", _SEPARATE, np.array),
    "patsy-products": lambda: _statsmodels("glm", _PRODUCTS, _counts, family="Poisson"),
    "patsy-functions": lambda: _statsmodels("logit", _FUNCTIONS, _two),
    "patsy-no-intercept": lambda: _statsmodels("ols", "0 + job:plan + te(cr(a, 3), cr(b, 3))", abs),
    "patsy-3class": lambda: _statsmodels("mnlogit", "a * plan + I(a / b) + job", _three),
    "formulaic-separate": lambda: _statsmodels("ols", _SEPARATE, np.array, "formulaic"),
    "formulaic-products": lambda: _statsmodels("glm", _PRODUCTS, _counts, "formulaic", "Poisson"),
    "formulaic-functions": lambda: _statsmodels("logit", _FUNCTIONS, _two, "formulaic"),
    "glum-categories": _glum,
    "glum-categories-dropped": lambda: _glum(
        None, ["job"], drop_first=True, cat_missing_method="zero"
    ),
    "glum-categories-gaps": lambda: _glum(None, ["job"], cat_missing_method="convert"),
    "glum-products": lambda: _glum(_PRODUCTS, drop_first=True),
    "glum-products-gaps": lambda: _glum(
        "bs(a, df=3):job:plan + 2:b:town + job", ["job"], cat_missing_method="convert"
    ),
    "glum-functions": lambda: _glum("np.log(a / b):plan + I(a * code) + town"),
    "polynomial": lambda: _polynomial(_encoded(), PolynomialFeatures(2), StandardScaler()),
    "polynomial-3class": lambda: _polynomial(
        _encoded(StandardScaler()), PolynomialFeatures(3, interaction_only=True), classes=True
    ),
    "polynomial-branch": lambda: _polynomial(_encoded(PolynomialFeatures(3), MinMaxScaler())),
}
NAMES = list(_CASES)
# Those in which no term is joint.
SEPARATE = [name for name in NAMES if name.startswith(("ebm", "glum-cat")) or "separate" in name]


@functools.cache
def case(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _CASES[name]()
