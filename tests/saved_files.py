"""What the saved fixtures were made from.

`python tests/saved_files.py` writes those that the current format version lacks, and never rewrites
one.
"""

import datetime
import json
import warnings
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import Ridge

import whyfit as wf
from whyfit._records.saving import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "fixtures"
FILES = sorted(FIXTURES.glob("format-*/*.json"))


def pinned_in(folder):
    return folder.with_name(f"{folder.name}-predictions.json")


def parcels(count=48):
    """Gaps, a time zone, durations, ordered levels, other scripts and a name that is a number."""
    at = np.arange(count)
    sizes = np.array(["small", "medium", "large"])[at // 2 % 3]
    return pd.DataFrame(
        {
            "weight, kg": np.where(at % 7 == 3, np.nan, at * 11 % 17 / 4),
            "città": np.array(["Zürich", "東京", '<b>"$x$"', None], object)[at * 3 % 7 % 4],
            "size": pd.Categorical(sizes, ["small", "medium", "large", "unused"], ordered=True),
            "express": at % 5 < 2,
            2024: pd.array([None if i % 11 == 5 else i % 4 for i in at], "Int8"),
            "sent": pd.Timestamp("2024-03-20", tz="Europe/Zurich")
            + pd.to_timedelta(at * 5 % 23, "D"),
            "wait": pd.to_timedelta(at * 7 % 13, "h"),
        },
        index=pd.Index([f"p{i * 5 % count}" for i in at], name="parcel"),
    )


def price(table):
    weight = table["weight, kg"].fillna(6).to_numpy(float)
    tokyo, large = (table["città"] == "東京").to_numpy(), (table["size"] == "large").to_numpy()
    late = (table["sent"] > pd.Timestamp("2024-04-01", tz="UTC")).to_numpy()
    return weight * (1 + table["express"].to_numpy()) + 5 * tokyo + 3 * large + 2 * late


def answers(saved):
    """What a saved thing that can predict says about the first parcels, by method."""
    return answers_of(saved, with_dummies(parcels()).iloc[:16])


def with_dummies(table):
    dummies = pd.get_dummies(table["size"].astype(str), prefix="is")
    return table.join(dummies).assign(trips=1 + np.arange(len(table)) % 3)


def answers_of(saved, rows):
    methods = [name for name in ("predict", "predict_proba", "applies") if hasattr(saved, name)]
    return {name: np.asarray(getattr(saved, name)(rows)).tolist() for name in methods}


def draw(saved, ax):
    if hasattr(saved, "plot_path"):
        return saved.plot_path(ax=ax)
    if hasattr(saved, "effect"):  # all of its terms would take a figure of their own
        return saved.plot(saved.selected_columns_[0], ax=ax)
    return saved.plot(ax=ax)


def scans():
    """Cells that float64 cannot hold, two spellings of a gap, and levels that are rare."""
    at = np.arange(24)
    office = datetime.timezone(datetime.timedelta(hours=-5), "Head office")
    moments = pd.to_datetime(1_700_000_000 * 10**9 + at * (10**14 + 1), utc=True)
    return pd.DataFrame(
        {
            "at": moments.tz_convert(office),
            "barcode": 2**60 + at * (2**50 + 1),
            "fee": [Decimal(f"{i}.50") for i in at],
            "depot": pd.Series([None, np.nan, "north"] * 8, dtype=object),
            "signed by": pd.Categorical([f"person {i}" for i in at]),
        }
    )


def of_sparse_rows():
    """Just too wide to be held as a table."""
    X = sparse.csr_array(([1.0, 2.0, 0.5, 3.0], ([0, 1, 2, 2], [0, 7, 7, 2_048])), (3, 2_049))
    return wf.shapley(wf.Predictor(Ridge().fit(X, [1.0, 2.0, 4.0]), X), X[:2])


def _makers():
    X = parcels()
    y = pd.Series(price(X), X.index, name="price")
    band = pd.Series(np.select([y < 5, y < 8], ["cheap", "fair"], "très cher"), name="band")
    p, rows, row = wf.Predictor(price, X), X.iloc[1:4], X.iloc[[5]]
    page = "<!doctype html><title>Parcels</title><p>東京</p>"
    wide, weights = with_dummies(X), 1 + np.arange(len(X)) % 4
    trips = wide[[*X, "trips"]]
    counts = (y * trips["trips"]).round().rename("scans")
    options = {"exposure": "trips", "sample_weight": weights}
    model = wf.fit_linear(trips, counts, monotone={"weight, kg": 1}, cv=2, **options)
    rates = wf.Predictor(model, trips, sample_weight=weights, threshold=20)
    limits = wf.Constraints(fixed=list(X)[1:])
    return {
        "AdditiveClassifier": lambda: wf.fit_additive(X, y > 6),
        "AdditiveRegressor": lambda: wf.fit_additive(
            trips, counts, pairs=[("weight, kg", "express")], **options
        ),
        "Scorecard": lambda: wf.fit_scorecard(X, y > 6, good=False),
        "Effect-rates": lambda: wf.partial_dependence(rates, "weight, kg", grid=3),
        "Reasons-recourse": lambda: wf.reasons(
            wf.shapley(rates, trips[:6], background="borderline"),
            recourse=wf.recourse(rates, trips[:6], constraints=limits),
        ),
        "Surrogate-rates": lambda: wf.surrogate(rates, max_terms=3),
        "TableRegressor-counts": lambda: model,
        "Anchor": lambda: wf.anchor(p, row, goal=(7, np.inf)),
        "Attribution": lambda: wf.shapley(p, rows, groups={"when": ["sent", "wait"]}),
        "Audit": lambda: wf.audit(p, X, y, protected=["città"]),
        "Decomposition": lambda: wf.decompose(p, rows),
        "Effect": lambda: wf.partial_dependence(p, "sent", grid=4, background=X.iloc[:5]),
        "Effect-pair": lambda: wf.partial_dependence(p, ("weight, kg", "città"), grid=3),
        "Examples": lambda: wf.counterfactuals(p, row, goal=(-np.inf, 4), n=2),
        "Examples-exact": lambda: wf.similar(
            wf.Predictor(lambda table: table["barcode"] % 7, scans()), scans()[:1], n=3
        ),
        "Examples-similar": lambda: wf.similar(p, row, n=3, y=y),
        "Importance": lambda: wf.permutation_importance(p, X.iloc[:20], y.iloc[:20]),
        "Importance-drift": lambda: wf.drift(p, X.iloc[:20], X.iloc[20:], budget=2_000),
        "Interactions": lambda: wf.interactions(p, rows.iloc[:2]),
        "LocalFit": lambda: wf.lime(p, rows, n_samples=500),
        "Performance": lambda: wf.performance(
            p.replace(threshold=7),
            X,
            y + weights - 1,
            by="express",
            against=wf.Predictor(lambda table: price(table) + 1, X),
        ),
        "Reasons": lambda: wf.reasons(wf.shapley(p, rows), top=2),
        "Report": lambda: replace(wf.report(p, X, y, n_rows=1, title="Parcels"), html=page),
        "SparseAttribution": of_sparse_rows,
        "Surrogate": lambda: wf.surrogate(p, max_terms=4),
        "Surrogate-linear": lambda: wf.surrogate(p, kind="linear", max_terms=4),
        "Surrogate-rules": lambda: wf.surrogate(p, kind="rules", max_terms=4),
        "WeakSpots": lambda: wf.weak_spots(
            p,
            many := parcels(400),
            price(many) + 2 * (many["express"] & (many["città"] == "東京")),
            cv_groups=np.arange(400),
        ),
        "TableClassifier": lambda: wf.fit_linear(X, band, cv=2),
        "TableClassifier-binary": lambda: wf.fit_linear(X, y > 6, cv=2),
        "TableRegressor-dummies": lambda: wf.fit_linear(wide.drop(columns="trips"), y, cv=2),
        "TableRegressor": lambda: wf.fit_linear(X, y, cv=2, bootstrap=3, categorical=[2024]),
    }


def write_missing(folder):
    folder.mkdir(exist_ok=True)
    predictions = pinned_in(folder)
    pinned = json.loads(predictions.read_text("ascii")) if predictions.exists() else {}
    for name, make in _makers().items():
        if not (path := folder / f"{name}.json").exists():
            made = make()
            made.save(path)
            # From the original, so that loading is held to something that it did not produce.
            if said := answers(made):
                pinned[name] = said
    lines = (f"{json.dumps(name)}: {json.dumps(pinned[name])}" for name in sorted(pinned))
    predictions.write_text("{\n" + ",\n".join(lines) + "\n}\n", "ascii")


if __name__ == "__main__":
    warnings.simplefilter("ignore", wf.ReliabilityWarning)
    write_missing(FIXTURES / f"format-{FORMAT_VERSION}")
