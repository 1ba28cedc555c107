"""What a reader of the print-out and the plots is told."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

import whyfit as wf
from whyfit._performance.result import Interval

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=3000)})
Y = X["a"] + RNG.normal(size=3000)
GOOD, POOR = (wf.Predictor(f, X[:50]) for f in (lambda x: x["a"], lambda x: x["a"] / 4))


def test_a_long_list_shows_the_largest_segments_whatever_their_names():
    shops = [f"shop {at % 30:02}" for at in range(1500)] + ["zone"] * 1500
    assert "\nzone " in repr(wf.performance(GOOD, X, Y, by=shops))


def test_the_print_out_says_which_model_is_better():
    assert "is better than" in repr(wf.performance(GOOD, X, Y, against=POOR))
    assert "is worse than" in repr(wf.performance(POOR, X, Y, against=GOOD))
    assert "not clearly" in repr(wf.performance(GOOD, X, Y, against=GOOD))


def test_a_wide_interval_does_not_round_the_value_away():
    assert str(Interval(0.31, -30.0, 0.9)) == "0.3 (-30.0 to 0.9)"


def test_segments_of_one_class_leave_the_curve_of_all_rows():
    p = wf.Predictor(wf.fit_linear(X, Y > 0, cv=2), X)
    ax = wf.performance(p, X, Y > 0, by=Y > 0).plot(kind="roc", ax=Figure().subplots())
    assert max(len(line.get_xdata()) for line in ax.get_lines()) > 10


def test_segments_of_many_classes_show_more_than_the_auc():
    y = np.digitize(Y, [-1, 1])
    found = wf.performance(wf.Predictor(GaussianNB().fit(X, y), X), X, y, by="a")
    assert repr(found).splitlines()[1].split()[2:] == ["auc", "log_loss", "accuracy"]


def test_the_title_of_paired_curves_has_both_aucs():
    rows = X.assign(noisy=X["a"] + np.random.default_rng(1).normal(size=len(X)))
    p, q = (wf.Predictor(GaussianNB().fit(rows[[n]], Y > 0), rows[[n]]) for n in rows)
    ax = wf.performance(p, rows, Y > 0, against=q).plot(kind="roc", ax=Figure().subplots())
    ours, theirs = (roc_auc_score(Y > 0, rows[name]) for name in rows)
    assert f"AUC {ours:.3f} against {theirs:.3f}" in ax.get_title("left")
