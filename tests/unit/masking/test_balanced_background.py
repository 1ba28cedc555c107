"""The default background, where it has to be thinned."""

import numpy as np

import whyfit as wf
from whyfit._masking.background import balanced_sample
from whyfit._table import read_table

X = np.random.default_rng(0).normal(size=(4100, 30))


def test_a_small_effect_keeps_its_sign_and_size():
    p = wf.Predictor(lambda rows: rows[:, :4].sum(axis=1), X)
    why = wf.shapley(p, X.mean(axis=0) + 0.08)
    assert why.provenance.background_size < 1000
    assert why.std_error.max() < 0.02  # a plain sample of that size has 0.04
    assert (np.abs(why.values[0, :4] - 0.08) <= 1.96 * why.std_error[0, :4]).all()


def test_error_bars_cover_what_balance_cannot_remove():
    data = X[:1100, :9]
    p = wf.Predictor(lambda t: t[:, 0] * t[:, 1] + t[:, 2] ** 2 + np.tanh(t[:, 3]), data)
    exact = wf.shapley(p, data[0], background=data).values[0, :4]
    runs = [wf.shapley(p, data[0], random_state=seed) for seed in range(20)]
    misses = np.array([why.values[0, :4] - exact for why in runs])
    errors = np.array([why.std_error[0, :4] for why in runs])
    assert np.mean(np.abs(misses) <= 1.96 * errors) >= 0.9
    assert (np.median(errors, axis=0) < 3 * misses.std(axis=0)).all()


def test_an_outlier_is_as_likely_to_be_drawn_as_any_row():
    table = read_table(np.append(X[:63, 0], 50.0)[:, None])
    drawn = [63 in balanced_sample(table.schema, table.values, 16, s)[0] for s in range(400)]
    assert abs(np.mean(drawn) - 16 / 64) < 0.06
