"""People's names stay out of a saved model, whatever their column is called."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

import whyfit as wf

PEOPLE = list(
    itertools.product(
        ["Ann", "José", "Li", "Omar", "Mary-Jo", "Piet", "Ida", "Sam"],
        ["Lee", "O'Neil", "van Dam", "Kaya", "Ruiz", "Öberg", "Nowak", "Sato"],
    )
)


def named_levels(column, levels):
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(len(levels)), 8)
    X = pd.DataFrame({column: np.array(levels)[who], "x": rng.normal(size=len(who))})
    saved = pickle.dumps(wf.fit_linear(X, rng.normal(size=len(levels))[who] + X["x"]))
    return sum(level.encode() in saved for level in levels)


@pytest.mark.parametrize("spelling", ["{0} {1}".format, lambda a, b: f"{b}, {a}".upper()])
def test_the_names_of_people_with_a_few_rows_each_are_not_saved(spelling):
    assert named_levels("versicherter", [spelling(*person) for person in PEOPLE]) == 0


def test_shops_named_after_people_keep_their_effects():
    assert named_levels("shop", [" ".join(person) for person in PEOPLE]) > 50
