"""Exact values of models that make terms of their own, beside the same model as a black box.

CatBoost is at its defaults, so it counts combinations of columns. Its own values are shown for
their speed alone: they follow training counts, and share a combination equally among its columns.
`--more` adds an EBM at its defaults, whose fit takes a while.
"""

import pickle
import sys
from pathlib import Path

import catboost
import numpy as np
import statsmodels.formula.api as smf
from harness import describe_machine, print_header, print_row, real_table, timed

import whyfit as wf

CACHE = Path(__file__).parent / ".cache"
FEW = 3


def ames():
    table = real_table("modeldata/ames")
    X = table.drop(columns="Sale_Price")
    labels = [name for name in X if X[name].dtype.kind not in "if"]
    X[labels] = X[labels].fillna("None")
    path = CACHE / f"ames-catboost-{catboost.__version__}.pickle"
    if not path.exists():
        model = catboost.CatBoostRegressor(
            cat_features=labels, verbose=0, allow_writing_files=False
        )
        model.fit(X, np.log(table["Sale_Price"]))
        CACHE.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(model))
    return pickle.loads(path.read_bytes()), X


def wages():
    table = real_table("ISLR/Wage")
    return table.drop(columns=["wage", "logwage", "region"]), table["logwage"]


def models():
    yield "CatBoost, ames", *ames()
    X, y = wages()
    terms = (
        "bs(age, df=5) * education + center(year):jobclass + maritl + race + health * health_ins"
    )
    yield "OLS with interactions, Wage", smf.ols(f"y ~ {terms}", X.assign(y=y)).fit(), X
    terms += " + np.log(age / (year - 2000))"
    yield "the same, with a ratio's log", smf.ols(f"y ~ {terms}", X.assign(y=y)).fit(), X
    if "--more" in sys.argv:
        from interpret.glassbox import ExplainableBoostingRegressor

        yield "EBM, Wage", ExplainableBoostingRegressor().fit(X, y), X


def measure(name, model, X):
    few = X[:FEW]
    wf.shapley(wf.Predictor(model, X[:50]), few)  # which compiles
    first, _ = timed(lambda: wf.shapley(wf.Predictor(model, X), few))
    p = wf.Predictor(model, X)
    later, exact = timed(lambda: wf.shapley(p, few), repeats=10)
    bulk, every = timed(lambda: wf.shapley(wf.Predictor(model, X), X))
    boxed = wf.Predictor(lambda rows: model.predict(rows), X)
    slow, sampled = timed(lambda: wf.shapley(boxed, few), repeats=1)
    assert every.provenance.exact and np.array_equal(every.values[:FEW], exact.values)
    # The black box is exact too, once it is given the same few background rows and few players.
    groups = {f"g{at}": list(X.columns[at::6]) for at in range(6)}
    one, other = (wf.shapley(q, few, background=X[-20:], groups=groups) for q in (p, boxed))
    assert other.provenance.exact and np.allclose(one.values, other.values, atol=1e-9)
    per_row = slow / FEW / (bulk / len(X))
    error = float(np.abs(sampled.values - exact.values).max())
    print_row(name, slow, error, first, later, slow / later, f"{len(X):,}", bulk, f"{per_row:,.0f}")
    return bulk


def main():
    describe_machine("catboost", "statsmodels")
    print_header(
        *("Model", f"Black box, {FEW} rows, s", "Its largest error"),
        *(f"Exact, {FEW} rows, first call, s", "Later calls, s", "Faster"),
        *("Rows", "Exact, all rows, first call, s", "Faster for each row"),
    )
    bulk, *_ = [measure(*case) for case in models()]
    model, X = ames()
    labels = model.get_cat_feature_indices()
    native, _ = timed(
        lambda: model.get_feature_importance(
            catboost.Pool(X, cat_features=labels), type="ShapValues"
        )
    )
    print(f"\nAll rows of ames: CatBoost's own values {native:.3g} s, whyfit's {bulk:.3g} s.")


if __name__ == "__main__":
    main()
