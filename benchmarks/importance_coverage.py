"""How often the 95% intervals of importance hold the truth, in simulated tables.

Run it as ``python benchmarks/importance_coverage.py [tables]``. The model is the true mean of y, so
under squared error a shuffle costs twice its variance, and leaving it out costs that variance.
A customer has 8 rows, which share 70% of the variance of the feature and of the noise.
"""

import sys
import warnings

import numpy as np
from sklearn.linear_model import LinearRegression

import whyfit as wf

FIRST_SEED = 10_000
CASES = {
    "a normal feature, 300 rows": ("normal", 300, 1, None),
    "10 rows": ("normal", 10, 1, None),
    "a flag in 1% of 500 rows": ("flag", 500, 1, None),
    "a lognormal feature (sigma 0.7), 300 rows": ("lognormal", 300, 1, None),
    "a lognormal target (sigma 1), 300 rows": ("lognormal target", 300, 1, None),
    "900 rows, undersampled and weighted": ("normal", 900, 1, "undersampled"),
    "10 customers": ("normal", 10, 8, None),
    "30 customers": ("normal", 30, 8, None),
    "100 customers": ("normal", 100, 8, None),
    "10 customers, exponential weights": ("normal", 10, 8, "exponential"),
    "30 customers, exponential weights": ("normal", 30, 8, "exponential"),
    "100 customers, exponential weights": ("normal", 100, 8, "exponential"),
}


def table(rng, shape, customers, size, weighting):
    """The true mean as the one column, y, the options, and that column's variance."""
    customer = np.arange(customers).repeat(size)
    x, noise = np.sqrt(0.7) * rng.normal(size=(2, customers))[:, customer]
    x, noise = (x, noise) + np.sqrt(0.3) * rng.normal(size=(2, len(customer)))
    variance = 1.0
    if shape == "flag":
        x, variance = 1.0 * (rng.random(len(x)) < 0.01), 0.01 * 0.99
    elif shape != "normal":
        x, variance = np.exp(0.7 * x), np.expm1(0.49) * np.exp(0.49)
    y = x * np.exp(0.7 * noise - 0.245) if shape == "lognormal target" else x + noise
    weights = rng.exponential(size=customers)[customer] if weighting else np.ones(len(y))
    if weighting == "undersampled":
        weights = np.where(y > 1, 1.0, 5.0 * (rng.random(len(y)) < 0.2))
    return x[:, None], y, {"sample_weight": weights, "cv_groups": customer}, variance


def covered(case, seed):
    X, y, options, variance = table(np.random.default_rng(seed), *case)
    known = wf.Predictor(lambda rows: rows[:, 0], np.array([[0.0], [1.0]]))
    fitted = wf.Predictor(LinearRegression().fit(X, y, options["sample_weight"]), X)
    shuffled = wf.permutation_importance(known, X, y, random_state=seed, **options)
    dropped = wf.loco(fitted, X, y, random_state=seed, **options)
    pairs = (shuffled, 2 * variance), (dropped, variance)
    return [abs(found.values[0] - truth) <= 1.96 * found.std_error[0] for found, truth in pairs]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    seeds = range(FIRST_SEED, FIRST_SEED + int(sys.argv[1] if sys.argv[1:] else 400))
    print("| Case | `permutation_importance` | `loco` |\n|---|---|---|")
    for name, case in CASES.items():
        shares = np.mean([covered(case, seed) for seed in seeds], axis=0)
        print(f"| {name} | {shares[0]:.1%} | {shares[1]:.1%} |", flush=True)
