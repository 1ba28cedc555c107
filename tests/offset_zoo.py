"""Models fitted with an offset or exposure, each beside its library's own answers.

`mean` takes rows like `X` and passes the offset as the library wants it. For a classifier it is the
probability of the second class.
"""

import functools
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import whyfit as wf

N, OWN = 300, ["a", "b"]
_r = np.random.default_rng(0)
# The exposure stands between the features, and the offset is no function of it.
X = pd.DataFrame(
    {"a": _r.normal(size=N), "e": _r.uniform(0.1, 1, N), "b": _r.normal(size=N)}
).assign(o=_r.normal(size=N) / 2, town=_r.choice(["x", "y", "z"], N))
GAPS = X.assign(b=X["b"].where(_r.random(N) > 0.2))
LOG = np.log(X["e"])
COUNTS = _r.poisson(4 * X["e"] * np.exp(X["a"] / 2 + (X["town"] == "x") / 2))
AMOUNTS = (3 + X["a"] + X["o"] + _r.normal(size=N)).to_numpy()
EVENTS = (X["a"] + X["o"] + _r.logistic(size=N) > 0.7).to_numpy().astype(int)
EXPOSURE, OFFSET, BOTH = {"exposure": "e"}, {"offset": "o"}, {"exposure": "e", "offset": "o"}


class Case(NamedTuple):
    model: Any
    X: Any
    options: dict[str, Any]  # for the Predictor
    mean: Any
    y: Any = None  # if a refit must give the model again
    readable: bool = True

    def predictor(self, **options):
        return wf.Predictor(self.model, self.X, **self.options, **options)


def _log(rows):
    return np.log(rows["e"].to_numpy())


def _encoder():
    return make_column_transformer((OneHotEncoder(), ["town"]), (StandardScaler(), OWN))


def _xgb():
    xgb = pytest.importorskip("xgboost")
    k = {"n_estimators": 6, "max_depth": 3, "n_jobs": 1}
    poisson = functools.partial(xgb.XGBRegressor, objective="count:poisson", **k)

    def own(m, columns=OWN):
        return lambda t: m.predict(t[columns], base_margin=_log(t))

    m = poisson().fit(GAPS[OWN], COUNTS, base_margin=LOG)
    yield "gaps", m, GAPS, EXPOSURE, own(m), COUNTS
    yield "reordered", m, GAPS[["b", "e", "a"]], EXPOSURE, own(m), COUNTS
    loaded = xgb.Booster(model_file=m.get_booster().save_raw("json"))
    yield "loaded", loaded, GAPS, EXPOSURE, own(m)
    m = poisson().fit(X[["a", "e"]], COUNTS, base_margin=LOG)
    yield "also-a-feature", m, X, EXPOSURE, own(m, ["a", "e"]), COUNTS
    bare = poisson().fit(X[OWN].to_numpy(), COUNTS, base_margin=LOG)
    first = X[["e", *OWN]].to_numpy()
    mean = lambda t: bare.predict(t[:, 1:], base_margin=np.log(t[:, 0]))  # noqa: E731
    yield "array", bare, first, {"exposure": 0}, mean, COUNTS
    both = xgb.XGBRegressor(objective="reg:tweedie", **k)
    both.fit(X[OWN], COUNTS, base_margin=LOG + X["o"])
    yield (
        "both",
        both,
        X,
        BOTH,
        lambda t: both.predict(t[OWN], base_margin=_log(t) + t["o"]),
        COUNTS,
    )
    plain = xgb.XGBRegressor(**k).fit(X[OWN], AMOUNTS, base_margin=X["o"])
    yield "no-link", plain, X, OFFSET, lambda t: plain.predict(t[OWN], base_margin=t["o"]), AMOUNTS
    c = xgb.XGBClassifier(**k).fit(X[OWN], EVENTS, base_margin=X["o"])
    yield (
        "binary",
        c,
        X,
        OFFSET,
        lambda t: c.predict_proba(t[OWN], base_margin=t["o"])[:, 1],
        EVENTS,
    )
    pipe = make_pipeline(_encoder(), poisson()).fit(X, COUNTS, xgbregressor__base_margin=LOG)
    yield "pipeline", pipe, X, EXPOSURE, lambda t: pipe.predict(t, base_margin=_log(t)), COUNTS
    search = GridSearchCV(poisson(), {"max_depth": [2]}, cv=2).fit(X[OWN], COUNTS, base_margin=LOG)
    yield "search", search, X, EXPOSURE, own(search.best_estimator_), COUNTS


def _lgb():
    lgb = pytest.importorskip("lightgbm")
    k = {"n_estimators": 6, "max_depth": 3, "n_jobs": 1, "verbose": -1}

    def own(m):
        return lambda t: np.exp(m.predict(t[OWN], raw_score=True) + _log(t))

    m = lgb.LGBMRegressor(objective="poisson", **k).fit(GAPS[OWN], COUNTS, init_score=LOG)
    yield "gaps", m, GAPS, EXPOSURE, own(m), COUNTS
    yield "loaded", lgb.Booster(model_str=m.booster_.model_to_string()), GAPS, EXPOSURE, own(m)
    m = lgb.LGBMRegressor(objective="poisson", **k)
    m.fit(X[OWN], COUNTS / X["e"], sample_weight=X["e"])
    yield "rates", m, X, EXPOSURE, own(m), COUNTS
    c = lgb.LGBMClassifier(sigmoid=2.0, **k).fit(X[OWN], EVENTS, init_score=X["o"])
    mean = lambda t: expit(2 * (c.predict(t[OWN], raw_score=True) + t["o"]))  # noqa: E731
    yield "steep-sigmoid", c, X, OFFSET, mean, EVENTS


def _cat():
    cb = pytest.importorskip("catboost")
    k = {"iterations": 6, "depth": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
    m = cb.CatBoostRegressor(loss_function="Poisson", **k).fit(X[OWN], COUNTS, baseline=LOG)
    yield "poisson", m, X, EXPOSURE, lambda t: m.predict(cb.Pool(t[OWN], baseline=_log(t))), COUNTS
    c = cb.CatBoostClassifier(**k).fit(X[OWN], EVENTS, baseline=X["o"])
    c.set_scale_and_bias(0.5, 0.3)
    mean = lambda t: c.predict_proba(cb.Pool(t[OWN], baseline=t["o"].to_numpy()))[:, 1]  # noqa: E731
    yield "scale-bias", c, X, OFFSET, mean


def _sm():
    sm, smf = (pytest.importorskip(f"statsmodels.{name}") for name in ("api", "formula.api"))
    data, columns = X.assign(const=1.0), ["const", *OWN]

    def own(m):
        return lambda t: m.predict(t[columns], exposure=t["e"])

    m = sm.GLM(COUNTS, data[columns], sm.families.Poisson(), exposure=X["e"]).fit()
    yield "glm", m, data, EXPOSURE, own(m)
    m = sm.NegativeBinomial(COUNTS, data[columns], exposure=X["e"]).fit(disp=0)
    yield "negative-binomial", m, data, EXPOSURE, own(m)
    bare = sm.Poisson(COUNTS, data[columns].to_numpy(), exposure=X["e"].to_numpy()).fit(disp=0)
    middle = data[["const", "a", "e", "b"]].to_numpy()
    mean = lambda t: bare.predict(t[:, [0, 1, 3]], exposure=t[:, 2])  # noqa: E731
    yield "array", bare, middle, {"exposure": 2}, mean
    f = smf.poisson("y ~ a + town", X.assign(y=COUNTS), exposure=X["e"], offset=X["o"]).fit(disp=0)
    yield "formula", f, X, BOTH, lambda t: f.predict(t, exposure=t["e"], offset=t["o"]), None, False
    z = sm.ZeroInflatedPoisson(COUNTS, data[columns], exposure=X["e"]).fit(disp=0)
    yield "zero-inflated", z, data, EXPOSURE, own(z), None, False
    family = sm.families.Binomial(sm.families.links.CLogLog())
    c = sm.GLM(EVENTS, data[columns], family, offset=X["o"]).fit()
    yield "cloglog", c, data, OFFSET, lambda t: c.predict(t[columns], offset=t["o"])
    g = sm.Logit(EVENTS, data[columns], offset=X["o"]).fit(disp=0)
    yield "logit", g, data, OFFSET, lambda t: g.predict(t[columns], offset=t["o"].to_numpy())


def _glum():
    glum = pytest.importorskip("glum")
    m = glum.GeneralizedLinearRegressor(family="poisson", alpha=0.01)
    m.fit(X[OWN], COUNTS, offset=LOG)
    yield "poisson", m, X, EXPOSURE, lambda t: m.predict(t[OWN], offset=_log(t)), COUNTS
    c = glum.GeneralizedLinearRegressor(family="binomial", link="cloglog", alpha=0.01)
    c.fit(X[OWN], EVENTS, offset=X["o"])
    yield "cloglog", c, X, OFFSET, lambda t: c.predict(t[OWN], offset=t["o"]), EVENTS


def _sk():
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.linear_model import Ridge

    m = HistGradientBoostingRegressor(loss="poisson", max_iter=6)
    m.fit(X[OWN], COUNTS / X["e"], sample_weight=X["e"])
    yield "rates", m, X, EXPOSURE, lambda t: m.predict(t[OWN]) * t["e"], COUNTS
    r = Ridge().fit(X[OWN], AMOUNTS - X["o"])
    yield "difference", r, X, OFFSET, lambda t: r.predict(t[OWN]) + t["o"], AMOUNTS


def _own():
    m = wf.fit_linear(X.drop(columns="o"), COUNTS, family="poisson", exposure="e", cv=2)
    yield "table", m, X, {}, m.predict, COUNTS
    c = wf.fit_linear(X[["o", "a"]].to_numpy(), EVENTS, offset=0, cv=2)
    yield "table-array", c, X[["o", "a"]].to_numpy(), {}, lambda t: c.predict_proba(t)[:, 1], EVENTS
    net = wf.GLMNet(0.01, family="poisson").fit(X[OWN], COUNTS, offset=LOG)
    yield "net", net, X, EXPOSURE, lambda t: net.predict(t[OWN], offset=_log(t)), COUNTS


def rate(t):
    return np.exp(t["a"] / 2)


def log_rate(t):
    return t["a"] / 2


def total(t):
    return rate(t) * t["e"]


def with_keyword(t, offset):
    assert "e" not in t
    return np.exp(log_rate(t) + offset)


def _fn():
    for function in (rate, total, with_keyword):
        yield function.__name__, function, X, EXPOSURE, total, None, False
    yield "log_rate", log_rate, X, EXPOSURE | {"units": "raw"}, total, None, False
    options = OFFSET | {"units": "log_odds"}
    yield "log_odds", log_rate, X, options, lambda t: expit(log_rate(t) + t["o"]), None, False


FAMILIES = {f.__name__[1:]: f for f in (_xgb, _lgb, _cat, _sm, _glum, _sk, _own, _fn)}
# Listed by name, so that collecting tests fits nothing.
NAMES = [
    "xgb-gaps", "xgb-reordered", "xgb-loaded", "xgb-also-a-feature", "xgb-array", "xgb-both",
    "xgb-no-link", "xgb-binary", "xgb-pipeline", "xgb-search", "lgb-gaps", "lgb-loaded",
    "lgb-rates", "lgb-steep-sigmoid", "cat-poisson", "cat-scale-bias", "sm-glm",
    "sm-negative-binomial", "sm-array", "sm-formula", "sm-zero-inflated", "sm-cloglog", "sm-logit",
    "glum-poisson", "glum-cloglog", "sk-rates", "sk-difference", "own-table", "own-table-array",
    "own-net", "fn-rate", "fn-total", "fn-with_keyword", "fn-log_rate", "fn-log_odds",
]  # fmt: skip


@functools.cache
def family(prefix):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {name: Case(*case) for name, *case in FAMILIES[prefix]()}


def case(name):
    prefix, _, rest = name.partition("-")
    return family(prefix)[rest]
