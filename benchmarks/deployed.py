"""Shapley values of models as they are deployed: calibrated, with many classes, or very large.

    python benchmarks/deployed.py [calibrated] [classes] [deep]

Leave OMP_NUM_THREADS unset, so that LightGBM uses every core, as whyfit does.
"""

import functools
import sys
import warnings

import harness
import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV

import whyfit as wf

COMPARED_ROWS = 3  # the black box takes seconds for each
BATCH_ROWS = 20
REFERENCE_BUDGET = 512


def once(call):
    return harness.timed(call, repeats=1)


def rms(numbers):
    return float(np.sqrt(np.mean(np.square(numbers))))


def load_kernels():
    X = np.random.default_rng(0).normal(size=(700, 12))
    model = LGBMClassifier(n_estimators=3, verbose=-1).fit(X, X[:, 0] > X[:, 1])
    wf.shapley(wf.Predictor(model, X, units="probability"), X[:1])
    for removal in ("interventional", "tree_path"):
        wf.Explainer(wf.Predictor(model, X), removal=removal)


def calibrated_booster():
    X = harness.real_table("modeldata/lending_club")
    y = X.pop("Class") == "bad"
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return CalibratedClassifierCV(LGBMClassifier(verbose=-1)).fit(X, y), X


def calibrated():
    """Beside the same model wrapped as a function, which whyfit can only call."""
    model, X = calibrated_booster()
    # From the safest loan to the riskiest.
    order = np.argsort(model.predict_proba(X)[:, 1])
    rows = X.iloc[order[np.linspace(0, len(X) - 1, COMPARED_ROWS).astype(int)]]
    read, boxed = wf.Predictor(model, X), wf.Predictor(lambda t: model.predict_proba(t)[:, 1], X)
    first, _ = once(lambda: wf.shapley(read, X.iloc[[0]]))
    truth = wf.shapley(read, rows, background=X, budget=REFERENCE_BUDGET)
    harness.print_header(
        "LightGBM, calibrated on five folds", "Seconds a row", "Faster", "Error", "Stated error"
    )
    slowest = None
    for name, p in (("As a black box", boxed), ("Read, a row at a time", read)):
        runs = [once(functools.partial(wf.shapley, p, rows.iloc[[at]])) for at in range(len(rows))]
        seconds = float(np.median([run[0] for run in runs]))
        misses = np.vstack([why.values for _, why in runs]) - truth.values
        errors = np.vstack([why.std_error for _, why in runs])
        assert (np.abs(misses) <= 3 * np.hypot(errors, truth.std_error) + 1e-9).mean() > 0.9
        slowest = slowest or seconds
        harness.print_row(name, seconds, f"{slowest / seconds:.0f}x", rms(misses), rms(errors))
    seconds = once(lambda: wf.shapley(read, X.iloc[:BATCH_ROWS]))[0] / BATCH_ROWS
    harness.print_row(f"Read, {BATCH_ROWS} at a time", seconds, f"{slowest / seconds:.0f}x", "", "")
    asking = harness.timed(lambda: model.predict_proba(rows.iloc[[0]]))[0]
    print(
        f"\nThe target is 30x. The first call takes {first:.2g} s, and the model's own answer for "
        f"one row {asking:.2g} s. Errors are root mean squares, against all {len(X):,} rows as the "
        f"background, whose own error is {rms(truth.std_error):.1e}.\n"
    )


def booster_of_classes():
    X = harness.real_table("modeldata/leaf_id_flavia")
    y, X = X["species"], X.select_dtypes("number")
    return LGBMClassifier(verbose=-1).fit(X, y), X


def classes():
    """shap's default is tree-path values, so those are the ones that must agree."""
    import shap

    model, X = booster_of_classes()
    set_up, peer = once(lambda: shap.TreeExplainer(model))
    seconds, theirs = once(lambda: peer.shap_values(X, check_additivity=False))
    harness.print_header(
        f"{len(model.classes_)} classes, {len(X):,} rows",
        *("Building, s", "Explaining, s", "Faster once built", "Faster in all"),
    )
    harness.print_row("shap, tree-path", set_up, seconds, "", "")
    for removal in ("tree_path", "interventional"):
        build, explain = once(lambda r=removal: wf.Explainer(wf.Predictor(model, X), removal=r))
        own, found = once(functools.partial(explain.by_label, X))
        if removal == "tree_path":
            ours = np.stack([found[label].values for label in model.classes_], axis=2)
            np.testing.assert_allclose(ours, theirs, atol=1e-8)
        ratios = f"{seconds / own:.1f}x", f"{(set_up + seconds) / (build + own):.1f}x"
        harness.print_row(f"whyfit, {removal}", build, own, *ratios)
    print("\nThe target is 10x in all.\n")


def deep_booster():
    table = harness.real_table("ggplot2/diamonds").iloc[::10]
    for column in ("cut", "color", "clarity"):
        table[column] = table[column].astype("category").cat.codes
    X, y = table.drop(columns="price").to_numpy(float), np.log(table["price"].to_numpy())
    options = {"num_leaves": 255, "min_child_samples": 5, "learning_rate": 0.02, "max_bin": 63}
    return LGBMRegressor(n_estimators=2000, verbose=-1, **options).fit(X, y), X


def deep():
    model, X = deep_booster()
    p = wf.Predictor(model, X)
    runs = [once(functools.partial(wf.shapley, p, row[None])) for row in X[:6]]
    together = wf.shapley(p, X[:6])
    np.testing.assert_array_equal(np.vstack([why.values for _, why in runs]), together.values)
    harness.print_header("One row, 2,000 trees of 255 leaves", "First call, s", "Later calls, s")
    later = float(np.median([seconds for seconds, _ in runs[1:]]))
    harness.print_row(together.provenance, runs[0][0], later)


def main(names):
    cases = {"calibrated": calibrated, "classes": classes, "deep": deep}
    if unknown := set(names) - cases.keys():
        raise SystemExit(f"No case {sorted(unknown)}; the cases are {[*cases]}.")
    warnings.simplefilter("ignore")
    harness.describe_machine("shap", "lightgbm", "scikit-learn")
    load_kernels()
    for name in names or cases:
        cases[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
