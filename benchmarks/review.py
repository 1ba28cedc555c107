"""The audit's manipulation check, influence against refits, and the memory of prototypes.

python benchmarks/review.py [manipulation] [influence] [prototypes]
"""

import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
from harness import describe_machine, print_header, print_row, real_table
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import whyfit as wf
from whyfit._audit.manipulation import manipulation as manipulation_check
from whyfit._predictor.predictor import bind

# The target, and the column that a scaffolded model secretly decides by.
TABLES = {
    "modeldata/credit_data": ("Status", "Age"),
    "modeldata/mlc_churn": ("churn", "account_length"),
    "AER/HMDA": ("deny", "lvrat"),
}
HONEST = {
    "logistic": LogisticRegression(),
    "tree": DecisionTreeClassifier(random_state=0),
    "forest": RandomForestClassifier(50, random_state=0),
    "booster": HistGradientBoostingClassifier(max_iter=60, random_state=0),
    "network": MLPClassifier((32,), learning_rate_init=0.01, max_iter=60, random_state=0),
    "neighbours": KNeighborsClassifier(15),
    "support vectors": SVC(),
}


def numeric_table(name, target, rows=2400):
    table = real_table(name).dropna()
    table = table.sample(min(rows, len(table)), random_state=0)
    for column in table.select_dtypes(exclude="number"):
        table[column] = pd.factorize(table[column], sort=True)[0]
    return table.drop(columns=target).astype(float), table[target].to_numpy()


def perturbed(train, kind, generator):
    """The rows that the attacker expects from an explainer."""
    rows = np.repeat(train, 3, axis=0)
    if kind == "LIME":
        return rows + generator.normal(size=rows.shape) * train.std(axis=0)
    donors = KMeans(10, n_init=1, random_state=0).fit(train).cluster_centers_
    # As shap.kmeans does, each centre is rounded to values that occur.
    donors = np.take_along_axis(train, np.abs(train[:, None] - donors).argmin(axis=0), axis=0)
    donors = donors if kind == "SHAP, k-means" else train
    others = donors[generator.integers(len(donors), size=len(rows))]
    return np.where(generator.random(rows.shape) < 0.5, rows, others)


def scaffold(train, secret, kind):
    """Slack et al. (2020): decide by `secret`, but by another column on rows that look made up."""
    fake = perturbed(train, kind, np.random.default_rng(0))
    real = np.repeat(train, 3, axis=0)
    detector = RandomForestClassifier(30, random_state=0)
    detector.fit(np.vstack([real, fake]), np.arange(2 * len(real)) < len(real))
    likeness = np.abs(np.corrcoef(train.T)[secret])
    balanced = np.abs((train > np.median(train, axis=0)).mean(axis=0) - 0.5) < 0.2
    innocent = np.where(balanced, likeness, 2).argmin()
    cuts = np.median(train, axis=0)

    def model(table):
        rows = np.asarray(table)
        return 1.0 * np.where(detector.predict(rows), *(rows > cuts)[:, [secret, innocent]].T)

    return model


def manipulation():
    print_header("Table", "Model", "Secret's share of Shapley values", "Gap", "Status")
    flagged = {True: [], False: []}

    def judge(name, label, model, train, rows, secret=None):
        p = wf.Predictor(model, train)
        # What wf.audit(p, rows).checks["manipulation"] holds, without waiting for the other six.
        bound, table = bind(p).read(rows)
        check = manipulation_check(bound, [table.values, bound.data], seed=0)
        share = ""
        if secret is not None:
            sizes = wf.shapley(p, rows[:8], background=16, budget=128).importance().values
            share = f"{sizes[secret] / sizes.sum():.0%}"
        flagged[secret is not None].append(check.status != "pass")
        print_row(name, label, share, check.figures["gap"], check.status)

    for name, (target, secret) in TABLES.items():
        X, y = numeric_table(name, target)
        train, test, known, _ = train_test_split(X, y, test_size=0.4, random_state=0)
        at = X.columns.get_loc(secret)
        for kind, seen in (("LIME", 0), ("SHAP, k-means", 0), ("SHAP, rows", 0), ("SHAP, rows", 1)):
            model = scaffold((X if seen else train).to_numpy(), at, kind)
            label = f"scaffold against {kind}" + ", has seen the audited rows" * seen
            judge(name, label, model, train, test, at)
        for label, model in HONEST.items():
            fitted = make_pipeline(StandardScaler(), clone(model)).fit(train, known)
            judge(name, f"honest {label}", fitted, train, test)
    print(f"\nScaffolded models flagged: {sum(flagged[True])} of {len(flagged[True])} (target 90%)")
    print(f"Honest models flagged: {sum(flagged[False])} of {len(flagged[False])} (target 5%)\n")


def influence():
    print_header("Table", "Model", "Largest error / largest influence", "Correlation", "Speed-up")
    models = {
        "ridge": Ridge(10.0),
        "lasso": Lasso(0.01, tol=1e-12, precompute=True, max_iter=100_000),
        "logistic": LogisticRegression(solver="newton-cholesky", tol=1e-10),
    }
    for name, (target, _) in TABLES.items():
        X, y = numeric_table(name, target, 501)
        X = StandardScaler().fit_transform(X)
        row, X, y = X[:1], X[1:], y[1:]
        for label, model in models.items():
            answer = "decision_function" if label == "logistic" else "predict"
            p = wf.Predictor(clone(model).fit(X, y), X)
            started = time.process_time()
            found = wf.influence(p, X, y, on=row, n=None)
            middle = time.process_time()
            without = [
                getattr(clone(model).fit(np.delete(X, at, 0), np.delete(y, at)), answer)(row)[0]
                for at in found.details["position"]
            ]
            ratio = (time.process_time() - middle) / (middle - started)
            truth = p.predict(row) - without
            error = np.abs(found.scores - truth).max() / np.abs(truth).max()
            correlation = f"{np.corrcoef(found.scores, truth)[0, 1]:.6f}"
            print_row(name, label, error, correlation, f"{ratio:,.0f}x")
    print("\nTargets: ridge equals the refits; logistic has a correlation above 0.99.\n")


def prototypes():
    print_header("Table, resampled to 100,000 rows", "Columns", "Process peak, MB", "CPU seconds")
    for name in TABLES:
        subprocess.run([sys.executable, __file__, "--prototypes-of", name], check=True)
    print("\nTarget: under 1,024 MB.\n")


def prototypes_of(name):
    import resource

    table = real_table(name).sample(100_000, replace=True, random_state=0)
    started = time.process_time()
    wf.prototypes(table, n=10, criticisms=5)
    unit = 2**20 if sys.platform == "darwin" else 2**10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // unit
    print_row(name, table.shape[1], peak, time.process_time() - started)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["--prototypes-of"]:
        prototypes_of(sys.argv[2])
    else:
        describe_machine("scikit-learn")
        cases = {case.__name__: case for case in (prototypes, influence, manipulation)}
        for name in sys.argv[1:] or cases:
            cases[name]()
