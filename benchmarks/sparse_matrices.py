"""Shapley values of a sparse TF-IDF matrix with 100,000 columns: time and peak memory, beside shap.

Each entry runs in a process of its own, which loads the matrix and the fitted model, explains the
rows, and reads every value. Its peak memory is that of the whole process. shap's TreeExplainer is
run path-dependently, the only way in which it takes sparse rows.

    python benchmarks/sparse_matrices.py [--rows 300] [--models logistic lightgbm xgboost forest]
"""

import argparse
import multiprocessing
import pickle
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import describe_machine, print_header, print_row, resident_bytes
from scipy import sparse

DOCUMENTS, WORDS, LENGTH = 20_000, 100_000, 80
COMPARED = 5  # rows, whose values go back to the parent


def corpus():
    """Words by Zipf's law, of which 400 decide the class."""
    from sklearn.feature_extraction.text import TfidfTransformer

    rng = np.random.default_rng(0)
    chances = 1 / (np.arange(WORDS) + 10)
    words = rng.choice(WORDS, DOCUMENTS * LENGTH, p=chances / chances.sum())
    cells = np.ones(len(words)), (np.repeat(np.arange(DOCUMENTS), LENGTH), words)
    X = TfidfTransformer().fit_transform(sparse.csr_matrix(cells, (DOCUMENTS, WORDS)))
    weights = np.zeros(WORDS)
    weights[rng.choice(3_000, 400, replace=False)] = rng.normal(0, 20, 400)
    return X, (X @ weights + rng.logistic(size=DOCUMENTS) > 0).astype(int)


def unfitted(name):
    if name == "lightgbm":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(n_estimators=40, max_bin=15, min_child_samples=100, verbose=-1)
    if name == "xgboost":
        from xgboost import XGBClassifier

        return XGBClassifier(n_estimators=30, max_depth=6, tree_method="exact")
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression

    forest = RandomForestClassifier(5, random_state=0, n_jobs=-1)
    return forest if name == "forest" else LogisticRegression(solver="liblinear")


def explain(path, library, rows):
    """Seconds, peak bytes, the first rows' values, and the size of the background."""
    X, model = pickle.loads(path.read_bytes())
    is_linear = hasattr(model, "coef_")
    if library == "shap":
        import shap

        def run(some):
            if is_linear:
                return shap.LinearExplainer(model, (np.ravel(X.mean(axis=0)), None)).shap_values(
                    some
                ), None
            return shap.TreeExplainer(model).shap_values(some, check_additivity=False), None
    else:
        import whyfit as wf

        def run(some):
            removal = "tree_path" if library == "whyfit, tree_path" else "interventional"
            why = wf.shapley(wf.Predictor(model, X), some, removal=removal)
            return why.values, why.provenance.background_size

    run(X[:2])  # loads the kernels
    start = time.perf_counter()
    values, background = run(X[:rows])
    seconds, first = time.perf_counter() - start, values[:COMPARED]
    first = first.toarray() if sparse.issparse(first) else np.array(first)
    return seconds, resident_bytes("VmHWM"), first, background


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--models", nargs="+", default=["logistic", "lightgbm", "xgboost"])
    parser.add_argument("--keep", type=Path, help="a folder in which fitted models are kept")
    options = parser.parse_args()
    describe_machine("shap", "scipy")
    print_header("Model", "Library", "Background", "Seconds", "Peak MB", "Largest difference")
    context, (X, y) = multiprocessing.get_context("spawn"), corpus()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.models:
            path = (options.keep or Path(folder)) / f"{name}.pickle"
            if not path.exists():
                path.write_bytes(pickle.dumps((X, unfitted(name).fit(X, y))))
            libraries = ["whyfit", *["whyfit, tree_path"] * (name != "logistic")]
            # For a scikit-learn forest shap takes only dense rows.
            for library in [*libraries, *["shap"] * (name != "forest")]:
                with context.Pool(1) as pool:
                    seconds, peak, values, size = pool.apply(explain, (path, library, options.rows))
                if library != "shap":
                    ours, difference = values, ""
                else:
                    difference = float(np.abs(values - ours).max())
                    assert difference < 1e-4, f"{name}: the values differ from shap's"
                print_row(name, library, size or "", seconds, peak >> 20, difference)


if __name__ == "__main__":
    main()
