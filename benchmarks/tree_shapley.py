"""Tree Shapley values beside shap, the boosters' own routines, shapiq and woodelf.

    python benchmarks/tree_shapley.py [CASE ...]

The cases are those of `JOBS`, "one-row" and "million". Every time is for the whole call, from the
fitted model and the arrays to the values; whyfit gets a new Predictor each time. Leave
OMP_NUM_THREADS unset, so that the boosters use every core.
"""

import contextlib
import functools
import io
import signal
import sys
import time
import warnings
from typing import NamedTuple

import harness
import numpy as np
import pandas as pd

import whyfit as wf

PEER_SECONDS = 1.0  # how long a peer whose time is linear in the rows is run for
AGREEMENT = 1e-4  # several peers compute in float32

workload = functools.cache(harness.tree_workload)


class Job(NamedTuple):
    model: str
    background: int | None  # None for tree-path values
    target: int
    paired: bool = False


SIX = {
    f"{model}-{name}": Job(model, background, 5)
    for name, background in (("path", None), ("100", 100))
    for model in ("xgb", "lgb", "forest")
}
JOBS = SIX | {
    "xgb-5000": Job("xgb", 5000, 10),
    "lgb-5000": Job("lgb", 5000, 10),
    "xgb-pairs-path": Job("xgb", None, 5, paired=True),
    "xgb-pairs-100": Job("xgb", 100, 5, paired=True),
}


def sample(X, size):
    return X[np.random.default_rng(0).choice(len(X), size, replace=False)]


def by_whyfit(model, X, rows, background, paired):
    explain = wf.interactions if paired else wf.shapley
    options = {"removal": "tree_path"} if background is None else {"background": background}
    return explain(wf.Predictor(model, X), rows, method="tree", **options).values


def by_shap(model, rows, background, paired):
    import shap

    if background is None:
        explainer = shap.TreeExplainer(model, feature_perturbation="tree_path_dependent")
    else:
        masker = shap.maskers.Independent(background, max_samples=len(background))
        explainer = shap.TreeExplainer(model, masker, feature_perturbation="interventional")
    if paired:
        return explainer.shap_interaction_values(rows)
    return explainer.shap_values(rows, check_additivity=False)


def by_native(model, rows, _background, paired):
    if not hasattr(model, "get_booster"):
        return model.predict(rows, pred_contrib=True)[:, :-1]
    from xgboost import DMatrix

    if paired:
        return model.get_booster().predict(DMatrix(rows), pred_interactions=True)[:, :-1, :-1]
    return model.get_booster().predict(DMatrix(rows), pred_contribs=True)[:, :-1]


def by_shapiq(model, rows, background, paired):
    import shapiq

    # Left to itself it hands large jobs to woodelf, which is timed separately.
    explainer = shapiq.TreeExplainer(
        model,
        mode="pathdependent" if background is None else "interventional",
        reference_dataset=background,
        max_order=2 if paired else 1,
        index="SII" if paired else "SV",
        backend="shapiq",
    )
    results = explainer.explain_X(rows)
    shapley = np.array([result.get_n_order_values(1) for result in results])
    if not paired:
        return shapley
    matrix = np.array([result.get_n_order_values(2) for result in results]) / 2
    return matrix + (shapley - matrix.sum(axis=2))[:, :, None] * np.eye(rows.shape[1])


def by_woodelf(model, rows, background, paired):
    from woodelf.explainer import WoodelfExplainer

    def frame(matrix):
        return pd.DataFrame(matrix, columns=[f"f{j}" for j in range(matrix.shape[1])])

    explainer = WoodelfExplainer(model, None if background is None else frame(background))
    explain = explainer.shap_interaction_values if paired else explainer.shap_values
    return explain(frame(rows), verbose=False)


def extrapolated(peer, model, rows, *rest):
    """(seconds, values, mark). If the rows take too long, the set-up is still counted only once."""
    set_up, _ = harness.timed(lambda: peer(model, rows[:1], *rest), repeats=2, patience=1.5)
    count = 1
    while True:
        count = min(len(rows), 4 * count)
        # The best of two, or one stall on a few rows would be scaled up to all of them.
        seconds, values = harness.timed(lambda n=count: peer(model, rows[:n], *rest), repeats=2)
        if count == len(rows):
            return seconds, values, ""
        if seconds - set_up > max(PEER_SECONDS, set_up):
            return set_up + (seconds - set_up) * (len(rows) - 1) / (count - 1), values, "*"
        if seconds - set_up < PEER_SECONDS / 16:
            count *= 2


class OutOfTime(BaseException):
    pass


def limited(limit, peer, *arguments):
    """Like `extrapolated`, for a peer that must see all rows: it is stopped at the limit."""

    def stop(*_):
        raise OutOfTime

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        return *harness.timed(lambda: peer(*arguments), repeats=1), ""
    except OutOfTime:
        return limit, None, "+"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def compare(name, job):
    """Print a job's row; returns each peer's time over whyfit's."""
    model, X, count = workload(job.model)
    if job.model == "forest":
        # The forest rounds its inputs like this, and shapiq is right only if that has been done.
        X = X.astype(np.float32).astype(np.float64)
    rows = X[: 500 if job.paired else count]
    task = (rows, job.background and sample(X, job.background), job.paired)
    by_whyfit(model, X, rows[:2], *task[1:])  # loads the kernels
    seconds, ours = harness.timed(lambda: by_whyfit(model, X, *task))

    def gap(values):
        return np.abs(values - ours[: len(values)]).max() / np.abs(ours).max()

    runs = {}
    with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
        if job.background is None or not job.paired:
            runs["shap"] = extrapolated(by_shap, model, *task)
        if job.background is None and job.model != "forest":
            runs["native"] = extrapolated(by_native, model, *task)
        runs["shapiq"] = extrapolated(by_shapiq, model, *task)
        # A peer that disagrees sets no limit, or nothing might be left to confirm the values.
        right = [run[0] for run in runs.values() if gap(run[1]) <= AGREEMENT]
        runs["woodelf"] = limited(min(right, default=30.0), by_woodelf, model, *task)
    gaps = {peer: gap(values) for peer, (_, values, _) in runs.items() if values is not None}
    cells = [
        f"{runs[peer][0]:.3g}{runs[peer][2]}" if peer in runs else ""
        for peer in ("shap", "native", "shapiq", "woodelf")
    ]
    ratios = {peer: run[0] / seconds for peer, run in runs.items()}
    differences = ", ".join(f"{peer} {size:.0e}" for peer, size in gaps.items())
    if min(gaps.values()) > AGREEMENT:
        differences += " (NO PEER AGREES)"
    ratio = f"{min(ratios.values()):.1f}x"
    harness.print_row(name, seconds, *cells, ratio, f"{job.target}x", differences)
    return ratios


def against_peers(names):
    import shap  # noqa: F401  (so that no import is timed)
    import shapiq  # noqa: F401
    import woodelf.explainer  # noqa: F401

    peers = ("shap", "native", "shapiq", "woodelf")
    harness.print_header("Case", "whyfit, s", *peers, "Over fastest", "Target", "Relative gap")
    ratios = {name: compare(name, JOBS[name]) for name in names}
    print("\n\\* scaled up from fewer rows. + stopped, once slower than another peer.\n")
    if ratios.keys() >= SIX.keys():
        mean = harness.geometric_mean(min(ratios[name].values()) for name in SIX)
        print(f"Geometric mean of the first six: {mean:.1f}x (target 10x).")
    if "forest-path" in ratios:
        print(f"Forest, tree-path, over shap: {ratios['forest-path']['shap']:.0f}x (target 20x).")


def one_row():
    model, X, _ = workload("xgb")
    print()
    harness.print_header("One row, xgb", "Median ms", "95% within", "Target")
    backgrounds = {"100 given rows": sample(X, 100), "100 sampled, with errors": 100, "all": None}
    for name, background in backgrounds.items():
        explain = functools.partial(wf.shapley, wf.Predictor(model, X), background=background)
        explain(X[:1])
        times = [harness.timed(functools.partial(explain, row[None]), 1)[0] for row in X[1:61]]
        harness.print_row(f"Background: {name}", *1000 * np.quantile(times, [0.5, 0.95]), 10)


def million():
    """Rows are jittered, since copies would share their work."""
    model, X, _ = workload("xgb")
    rng, background = np.random.default_rng(0), sample(X, 100)
    rows = X[rng.integers(len(X), size=1_000_000)]
    rows *= rng.uniform(0.98, 1.02, rows.shape)
    wf.shapley(wf.Predictor(model, X), rows[:2], background=background)  # loads the kernels
    print()
    harness.print_header("Rows, xgb", "Seconds", "µs a row", "Peak MB over the values", "Target")
    for count in (100_000, 1_000_000):
        before, started = harness.reset_peak_memory(), time.perf_counter()
        why = wf.shapley(wf.Predictor(model, X), rows[:count], background=background)
        seconds, peak = time.perf_counter() - started, harness.resident_bytes("VmHWM") - before
        extra = (peak - why.values.nbytes) / 1e6
        harness.print_row(f"{count:,}", seconds, 1e6 * seconds / count, extra, 500)
        del why


def main(names):
    others = {"one-row": one_row, "million": million}
    if unknown := set(names) - JOBS.keys() - others.keys():
        raise SystemExit(f"No case {sorted(unknown)}; the cases are {[*JOBS, *others]}.")
    names = names or [*JOBS, *others]
    warnings.simplefilter("ignore")
    harness.describe_machine("shap", "shapiq", "woodelf_explainer", "xgboost", "lightgbm")
    if jobs := [name for name in names if name in JOBS]:
        against_peers(jobs)
    for name in names:
        if name in others:
            others[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
