"""A table of loans with awkward identifiers and cells, and models of it, for the app's tests."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import whyfit as wf
from whyfit._cli.console import ShownNotes
from whyfit._cli.flags import Flags
from whyfit._cli.serving import service_for

TOKEN = "a-token-for-the-tests"
MARKUP = "<img src=x onerror=alert(1)>"
AWKWARD = ["1007", "007", "7", "AB 12/x", "ab12/X", "..", "a?b=c&d#e%20", MARKUP, "ঢাকা-৭", "007-b"]

_rng, _N = np.random.default_rng(0), 300
IDS = [*AWKWARD, *(f"L{n}" for n in range(100, 100 + _N - len(AWKWARD)))]
X = pd.DataFrame(
    {
        "income": np.where(_rng.random(_N) < 0.1, np.nan, _rng.normal(3000, 900, _N).round(1)),
        "debts": _rng.integers(0, 6, _N),
        "home": _rng.choice(["own", "rent", MARKUP], _N),
        "insured": _rng.random(_N) < 0.5,
        "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(_rng.integers(0, 900, _N), "D"),
        # Also a name that a form has for itself.
        "action": [
            f"sole trader {n}" if n % 20 == 1 else ("mill", "farm")[n % 2] for n in range(_N)
        ],
        "years": _rng.uniform(0.5, 2, _N).round(2),
    }
)
NUMBERS = ["debts", "years"]
KEYS = {name: f"c{at}" for at, name in enumerate(X)}
RISK = X["debts"] - X["income"].fillna(2000) / 900 + (X["home"] == "rent") - X["insured"]
RISK += (X["opened"].dt.year - 2020) + (X["action"] == "mill")
RISKY = int((RISK.between(1.8, 2.4) & (X["income"] > 0) & (X.index > 100)).argmax())
SAFE = int(RISK.argmin())
RISK += _rng.normal(size=_N)
LATE = (RISK > 1).astype(int).rename("late")
WIDE = pd.DataFrame(_rng.normal(size=(_N, 80)).round(2)).add_prefix("measure_")
_COUNTS = pd.Series(_rng.poisson(X["years"] * np.exp(RISK / 4)), name="claims")
_GRADES = pd.Series(np.array(["A", "B", "C"])[np.digitize(RISK, [0, 2])], name="grade")


@cache
def model_of(kind):
    fits = {
        "late": lambda: wf.fit_linear(X, LATE),
        "grade": lambda: wf.fit_linear(X, _GRADES),
        "loss": lambda: wf.fit_linear(X, (100 * RISK).rename("loss")),
        "claims": lambda: wf.fit_linear(X, _COUNTS, family="poisson", exposure="years"),
        "no gaps": lambda: LogisticRegression().fit(X[NUMBERS], LATE),
        "two amounts": lambda: LinearRegression().fit(X[NUMBERS], np.c_[RISK, -RISK]),
        "wide": lambda: LogisticRegression().fit(WIDE, WIDE @ np.arange(80) > 0),
    }
    return fits[kind]()


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """``serve(kind, **flags)`` gives what `whyfit serve` would. `columns` is the file's text."""
    folder = tmp_path_factory.mktemp("loans")
    X.join(WIDE).assign(loan=IDS, late=LATE).to_csv(folder / "loans.csv", index=False)

    @cache
    def service(kind="late", columns=None, id=("loan",), **flags):
        model, path = model_of(kind), folder / "model.json"
        if not hasattr(model, "save"):
            (path := folder / "model.pkl").write_bytes(pickle.dumps(model))
            flags["trust_pickle"] = True
        else:
            model.save(path)
        if columns is not None:
            flags["columns"] = folder / "columns.toml"
            flags["columns"].write_text(columns)
        given = Flags(folder / "loans.csv", model=path, id=list(id), **flags)
        return service_for(given, ShownNotes(quiet=True))

    return service


def edited(at, **cells):
    """One row of the table, with other cells."""
    return X.iloc[[at]].assign(**cells)


def chances(rows=X):
    return model_of("late").predict_proba(rows)[:, 1]
