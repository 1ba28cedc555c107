"""Every public function over awkward tables in every container.

Each gives the right answer, the same in every container, or a refusal that is listed here, and
leaves its input as it was.
"""

import functools
import inspect

import numpy as np
import pytest
from awkward_tables import FRAMES
from public_calls import CALLS, ON_NUMBERS, Given, close

import whyfit as wf

pytestmark = pytest.mark.filterwarnings(
    "ignore::whyfit.ReliabilityWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)

# The calls that must be refused, and words that the message must have.
REFUSALS = {
    **{(name, "missing column"): "NaN|missing" for name in ON_NUMBERS},
    **{(name, "mixed dtypes"): "use fit_linear" for name in ON_NUMBERS},
    ("permutation_importance", "one row"): "at least 2 rows",
    ("sage", "one row"): "at least 2 rows",
    ("weak_spots", "one row"): "at least 40 rows",
    ("pimp", "one row"): "at least 6 rows",
    ("loco", "one row"): "at least 4 rows",
    ("surrogate", "one row"): "at least 12 rows",
    ("surrogate_of_terms", "one row"): "at least 12 rows",
    ("influence", "one row"): "X has 1 row",
    ("fit_linear", "one row"): "only one value",
    ("fit_additive", "one row"): "only one value",
    ("fit_scorecard", "one row"): "only one class",
    ("RidgeCV", "one row"): "at least 2 rows",
    ("LassoCV", "one row"): "number of samples",
    ("ElasticNetCV", "one row"): "number of samples",
    ("GLMNetCV", "one row"): "number of samples",
    ("LogisticNet", "one row"): "only one class",
    ("LogisticNetCV", "one row"): "only one class",
}

# These differ from a table above only in labels, which only pandas has.
RELABELLED = ("shuffled index", "repeated index", "numbers as names", "tuples as names")
# A report takes about a second, and its parts are tried on every table in every container.
NOT_REPORTED = ("repeated index", "tuples as names", "narrow numbers", "constant column")
# The costly calls, and the one table that each gets in every container.
SLOW = {"report": "one row", "surrogate_of_terms": "mixed dtypes"}


@functools.cache
def given(case, container):
    return Given(case, container)


@functools.cache
def answer(name, case, container):
    with wf.settings(threads=1):
        return np.asarray(CALLS[name](given(case, container)), float)


def containers(name, case):
    if case in RELABELLED or (name in SLOW and case != SLOW[name]):
        return ("pandas",)
    return ("pandas", "numpy", "polars")


def test_no_public_function_is_left_out():
    takes_no_table = {"load", "settings"}
    expected = {
        name
        for name in wf.__all__
        if inspect.isfunction(thing := getattr(wf, name)) or hasattr(thing, "fit")
    }
    assert expected - takes_no_table <= CALLS.keys()


@pytest.mark.parametrize(
    ("name", "case"),
    [(n, case) for n in CALLS for case in FRAMES if n != "report" or case not in NOT_REPORTED],
)
def test_right_answer_or_clear_refusal(name, case):
    for container in containers(name, case):
        if (name, case) in REFUSALS:
            with pytest.raises((ValueError, TypeError), match=REFUSALS[name, case]):
                answer(name, case, container)
        else:
            found = answer(name, case, container)
            assert np.isfinite(found).all(), container
            usual = answer(name, "plain" if case in RELABELLED else case, "pandas")
            close(found, usual, err_msg=container)
        given(case, container).assert_unchanged()
