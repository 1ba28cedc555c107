"""What a reader of the print-out and the plots is told."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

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
