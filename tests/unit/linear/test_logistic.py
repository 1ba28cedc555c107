import threading

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_wine, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, LeaveOneOut, StratifiedKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import whyfit as wf
from whyfit._solver import design
from whyfit._solver.path import Solver

X, y = make_classification(150, 10, n_informative=4, flip_y=0.15, weights=[0.7], random_state=1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([wf.LogisticNet(), wf.LogisticNetCV(alphas=4, cv=3)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}])
def test_ridge_agrees_with_scikit_learn(class_weight):
    wine, kinds = load_wine(return_X_y=True)
    wine = wine / wine.std(axis=0)
    total = len(kinds) + 2 * (kinds == 0).sum() * isinstance(class_weight, dict)
    peer = LogisticRegression(C=1 / (0.02 * total), solver="newton-cg", tol=1e-12)
    peer.set_params(class_weight=class_weight).fit(wine, kinds)
    model = wf.LogisticNet(0.02, l1_ratio=0, class_weight=class_weight).fit(wine, kinds)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(wine), peer.predict_proba(wine), atol=1e-6)


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_held_out_losses_are_those_of_separate_fits_scaled_inside_the_fold(form, monkeypatch):
    monkeypatch.setattr(design, "_SMALL_SPARSE", 0)
    skewed, weights = np.exp(X), np.random.default_rng(0).uniform(0.2, 2, len(y))
    search = wf.LogisticNetCV(alphas=6, standardize=True).fit(form(skewed), y, weights)
    for fold, (train, test) in enumerate(StratifiedKFold().split(X, y)):
        for alpha, loss in zip(search.alphas_, search.loss_path_[:, fold], strict=True):
            alone = wf.LogisticNet(alpha, standardize=True)
            shares = alone.fit(skewed[train], y[train], weights[train]).predict_proba(skewed[test])
            assert loss == pytest.approx(
                log_loss(y[test], shares, sample_weight=weights[test]), 1e-3
            )


def test_the_grid_starts_where_the_first_column_enters():
    search = wf.LogisticNetCV(alphas=5, penalty_factor={0: 0.0}).fit(X, y)
    below = wf.LogisticNet(0.999 * search.alphas_[0], penalty_factor={0: 0.0}).fit(X, y)
    assert (np.count_nonzero(search.coef_path_[0]), below.n_nonzero_) == (1, 2)


def test_the_rules_choose_from_the_held_out_losses():
    options = {"alphas": 20, "l1_ratio": [0.1, 1.0]}
    best, simple = (wf.LogisticNetCV(rule=rule, **options).fit(X, y) for rule in ("min", "1se"))
    mean = best.loss_path_.mean(axis=2)
    ratio, at = np.unravel_index(mean.argmin(), mean.shape)
    assert (best.l1_ratio_, best.alpha_) == (options["l1_ratio"][ratio], best.alphas_[ratio, at])
    limit = mean.min() + best.loss_path_[ratio, at].std(ddof=1) / np.sqrt(5)
    assert simple.alpha_ == best.alphas_[ratio][mean[ratio] <= limit].max() > best.alpha_
    refit = wf.LogisticNet(simple.alpha_, l1_ratio=simple.l1_ratio_).fit(X, y)
    np.testing.assert_allclose(simple.coef_, refit.coef_, atol=1e-8)


def test_any_splitter_serves_and_a_fold_may_lack_a_class():
    labels = np.where(np.arange(len(y)) == 0, "rare", np.array(["no", "yes"])[y])
    grouped = wf.LogisticNetCV(alphas=6, cv=GroupKFold(3))
    grouped.fit(X, labels, groups=np.arange(len(y)) // 10)
    assert grouped.loss_path_.shape == (6, 3) and grouped.loss_path_.max() < 1
    assert (
        wf.LogisticNetCV(alphas=4, cv=LeaveOneOut()).fit(X[:25], y[:25]).loss_path_.shape[1] == 25
    )


def test_threads_and_batches_change_nothing():
    fits = []
    for threads in (1, 3):
        with wf.settings(threads=threads):
            fits.append(wf.LogisticNetCV(alphas=8).fit(X, y))
    assert np.array_equal(fits[0].loss_path_, fits[1].loss_path_)
    assert fits[0].decision_function(X[7:8])[0] == fits[1].decision_function(X)[7]


def test_a_warm_start_begins_at_the_last_fit():
    model = wf.LogisticNet(1e-3, warm_start=True).fit(X + 5, y)
    assert model.n_iter_ > 2 and model.fit(X + 5, y).n_iter_ == 1


def test_warnings_say_what_to_change():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        wf.LogisticNet(1e-4, max_iter=1).fit(X, y)
    with pytest.warns(wf.ReliabilityWarning, match="Lower eps"):
        wf.LogisticNetCV(alphas=4, eps=0.5).fit(X, y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (wf.LogisticNet(-1), "alpha"),
        (wf.LogisticNet(l1_ratio=2), "l1_ratio"),
        (wf.LogisticNet(penalty_factor=[1, 2]), "penalty_factor"),
        (wf.LogisticNet(class_weight="even"), "class_weight"),
        (wf.LogisticNet(class_weight={"a": 2}), "the classes are 0, 1"),
        (wf.LogisticNet(class_weight={0: 0}), "fewer than two"),
        (wf.LogisticNetCV(rule="max"), "rule"),
        (wf.LogisticNetCV(n_jobs=0), "n_jobs"),
        (wf.LogisticNetCV(alphas=[-1.0]), "alphas"),
    ],
)
def test_bad_options_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_a_gap_in_a_large_matrix_is_refused():
    large = np.zeros((1_100, 1_000))
    large[5, 7] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        wf.LogisticNet().fit(large, np.arange(1_100) % 2)


def test_plots_name_columns_and_classes():
    frame = pd.DataFrame(X).add_prefix("c")
    model = wf.LogisticNetCV(alphas=8).fit(frame, np.array(["no", "yes"])[y])
    ax = model.plot_path()
    assert "Log odds of yes" in ax.get_ylabel()
    assert ax.get_legend().get_texts()[0].get_text() in frame.columns
    drawn = model.plot_cv().lines[0].get_ydata()
    np.testing.assert_allclose(drawn[::-1], model.loss_path_.mean(axis=1))


@pytest.mark.parametrize(("classes", "alpha"), [(2, 0.02), (3, 0.02), (2, 1e-6)])
def test_the_path_plot_passes_through_the_fit(classes, alpha):
    frame = pd.DataFrame(X[:, :2] * [1, 30], columns=["a", "b"])
    labels = np.where(np.arange(len(y)) < 30, classes - 1, y)
    model = wf.LogisticNet(alpha, standardize=True).fit(frame, labels)
    lines = {line.get_label(): line for line in model.plot_path(frame, labels).lines}
    for label, coefs in enumerate(model.coef_):
        for name, coef in zip(frame.columns, coefs, strict=True):
            line = lines.get(name if classes == 2 else f"{name}, class {label}")
            drawn = np.interp(alpha, *line.get_data()) if line else 0.0
            assert drawn == pytest.approx(coef * frame[name].std(ddof=0), abs=1e-3)
    with pytest.raises(ValueError, match="pass the training data"):
        model.plot_path(frame, labels + 1)
    assert list(model.feature_names_in_) == ["a", "b"] and model.classes_[0] == 0


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_n_jobs_overrides_the_settings(n_jobs, monkeypatch):
    seen, path = set(), Solver.path

    def watched(*arguments):
        seen.add(threading.current_thread() is threading.main_thread())
        return path(*arguments)

    monkeypatch.setattr(Solver, "path", watched)
    with wf.settings(threads=3 - n_jobs):
        wf.LogisticNetCV(alphas=8, n_jobs=n_jobs).fit(X, y)
    assert seen == {n_jobs == 1}
