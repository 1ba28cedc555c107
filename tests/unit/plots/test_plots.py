from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import whyfit as wf
from whyfit._plots.style import distinct, tick_texts

LEVELS = [f"level {letter}" for letter in "abcdefghijkl"]
WORTH = dict(zip(LEVELS, [5, 2, 11, 0, 7, 3, 9, 1, 10, 4, 8, 6], strict=True))


def predictor(ordered=False):
    X = pd.DataFrame({"kind": pd.Categorical(LEVELS * 5, ordered=ordered), "x": np.arange(60.0)})
    return wf.Predictor(lambda t: t["kind"].map(WORTH).astype(float) + 9 * t["x"], X), X


@pytest.mark.parametrize(
    ("ticks", "texts"),
    [
        ([0, 5000, 10_000], "0 5,000 10,000"),
        ([1990, 2000], "1990 2000"),
        ([-5e5, 0, 1.5e6], "−0.5M 0 1.5M"),
        ([2e9, 4e9], "2B 4B"),
    ],
)
def test_the_ticks_of_an_axis_share_one_form(ticks, texts):
    assert tick_texts(ticks) == texts.split()


@pytest.mark.parametrize("ordered", [False, True])
def test_many_levels_are_ranked_by_effect_unless_they_have_an_order(ordered):
    ax = wf.partial_dependence(predictor(ordered)[0], "kind").plot(ax=Figure().subplots())
    drawn = [label.get_text().removesuffix(" (5 rows)") for label in ax.get_yticklabels()]
    assert drawn == (LEVELS if ordered else sorted(LEVELS, key=WORTH.get, reverse=True))
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), [WORTH[n] + 9 * 29.5 for n in drawn])


def test_a_crowded_beeswarm_names_the_levels_at_both_ends():
    ax = wf.shapley(*predictor()).plot(ax=Figure().subplots())
    low, high = sorted(ax.texts, key=lambda text: text.get_position())
    assert (low.get_text(), high.get_text()) == ("level d", "level c")
    assert not low.get_window_extent().overlaps(high.get_window_extent())


def test_rounding_is_not_printed_as_an_effect():
    why = wf.shapley(*predictor())[0]
    printed = repr(replace(why, values=np.array([[3e-17, 2.0]])))
    assert printed.splitlines()[3].split()[-1] == "0"
    X = np.random.default_rng(0).normal(size=(30, 3))
    p = wf.Predictor(lambda t: t[:, 0] / 3 + t[:, 1] / 7, X)
    for rows in (X, X[:1]):
        assert "e-1" not in repr(wf.decompose(p, rows))


def test_labels_are_told_apart_wherever_they_differ():
    labels = [f"{'a' * 30}{i}{'b' * 30}{j}{'c' * 30} > 3" for i in "01" for j in "01"]
    labels += ["a" * 50, "a" * 51]
    for limit in (16, 40):
        texts = distinct([*labels, labels[0]], limit)
        assert len(set(texts)) == 6 and texts[0] == texts[-1] and max(map(len, texts)) <= limit


@pytest.mark.parametrize("kind", ["tree", "bar"])
def test_a_surrogate_s_long_conditions_stay_distinct(kind):
    levels = [f"{'start of a long name ' * 4}{at} {'and its long end ' * 4}" for at in range(2)]
    X = pd.DataFrame({"kind": levels * 100})
    small = wf.surrogate(wf.Predictor(lambda t: 1.0 * (t["kind"] == levels[0]), X))
    ax = small.plot(kind=kind, ax=Figure().subplots())
    drawn = [text.get_text() for text in (ax.texts[1:] if kind == "tree" else ax.get_yticklabels())]
    assert len(set(drawn)) == 2


def test_long_names_that_differ_in_the_middle_stay_distinct_and_pairs_stay_pairs():
    names = [f"{'start of a long name ' * 3}{at} {'and its long end ' * 3}" for at in range(3)]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=names)
    p = wf.Predictor(lambda t: t.prod(axis=1), X)
    for result, are_pairs in ((wf.shapley(p, X), False), (wf.h_statistic(p, pairwise=True), True)):
        drawn = {text.get_text() for text in result.plot(ax=Figure().subplots()).get_yticklabels()}
        assert len(drawn) == 3
        assert all(("\n× " in text) == are_pairs and len(text) < 95 for text in drawn)
