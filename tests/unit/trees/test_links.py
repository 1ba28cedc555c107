"""Curves: their values, which way they go, their bounds and their inverse."""

import numpy as np
import pytest
from scipy import special

from whyfit._trees.links import Link, Step

RNG = np.random.default_rng(0)
KNOTS, HEIGHTS = (0.1, 0.3, 0.5, 0.9), (0.0, 0.4, 0.4, 1.0)
STAIRS = Link(
    "curve",
    steps=(Step("sigmoid", (0,), (1.0,)), Step("table", (1,), (1.0,), 0.0, KNOTS, HEIGHTS)),
)
GAP = Link(
    "curve",
    steps=(
        Step("sigmoid", (0,), (2.0,), 1.0),
        Step("exp", (1,), (1.0,)),
        Step("share", (3, 4)),
        Step("sum", (5, 2), (1.0, -0.5), 3.0),
    ),
)


def test_a_curve_is_its_formula_for_scores_of_any_shape():
    scores = RNG.normal(size=(4, 5, 3))
    first, second = special.expit(2 * scores[..., 0] + 1), np.exp(scores[..., 1])
    assert GAP.apply(scores) == pytest.approx(first / (first + second) - scores[..., 2] / 2 + 3)
    assert GAP.directions(3) == (1, -1, -1)


@pytest.mark.parametrize(
    "name", ["identity", "sigmoid", "exp", "logit", "softmax", "softmax_logit"]
)
def test_a_named_link_is_a_curve_too(name):
    k = 3 if "softmax" in name else 1
    link, scores = Link(name, k // 2), RNG.random((20, k))
    assert Link("curve", steps=link.as_steps(k)).apply(scores) == pytest.approx(link.apply(scores))
    assert link.directions(k) == ((1,) if k == 1 else (-1, 1, -1))


def test_a_score_that_pulls_both_ways_has_no_direction():
    steps = Step("sigmoid", (0,), (1.0,)), Step("sum", (0, 1), (1.0, -9.0))
    assert Link("curve", steps=steps).directions(1) == (0,)
    square = Step("function", (0,), (1.0,), function=np.square, rises=False)
    assert Link("curve", steps=(square,)).directions(1) == (0,)


def test_bounds_are_the_extremes_of_a_monotone_curve():
    low = RNG.normal(size=(50, 3))
    high = low + RNG.random((50, 3))
    corners = np.array(np.meshgrid(*[[0, 1]] * 3)).reshape(3, 1, -1).T
    answers = GAP.apply(np.where(corners, high, low))
    least, most = GAP.bounds(low, high)
    assert least == pytest.approx(answers.min(axis=0))
    assert most == pytest.approx(answers.max(axis=0))


def test_the_inverse_takes_in_all_of_a_flat_part():
    assert STAIRS.scores_between(0.4, 0.4) == pytest.approx(special.logit([0.3, 0.5]), abs=1e-12)
    above = STAIRS.scores_between(np.nextafter(0.4, 1), np.inf)
    assert above == pytest.approx((0, np.inf), abs=1e-12)
    assert STAIRS.scores_between(0, 0) == pytest.approx((-np.inf, special.logit(0.1)))
    assert STAIRS.scores_between(1.5, 2) == STAIRS.scores_between(-2, -1) == (np.inf, -np.inf)


def test_a_curve_without_an_answer_raises_as_the_model_would():
    root = Link("curve", steps=(Step("function", (0,), (1.0,), function=np.sqrt),))
    with pytest.raises(ValueError, match="no finite number"):
        root.apply(np.array([[-1.0]]))
