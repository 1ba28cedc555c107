"""The kernels' best conditions, against trying every one on the rows themselves."""

from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pytest

from whyfit._weak_spots import scan

SIZE, ROWS = 6, 300
LIMITS = scan.Limits(fewest=5.0, most=270.0, skew=0.0, trust=0.0, prior=2.0)
RUNS = [list(range(a, b + 1)) for a, b in combinations_with_replacement(range(1, SIZE), 2)]


def drawn(seed, unordered=False):
    random = np.random.default_rng(seed)
    codes = random.integers(SIZE, size=(2, ROWS), dtype=np.uint8)
    gaps = random.normal(size=ROWS) + random.normal(size=(SIZE, SIZE))[tuple(codes)]
    terms = np.column_stack([gaps, gaps**2, np.zeros(ROWS), np.ones(ROWS)])
    axes = scan.Axes(np.array([SIZE, SIZE]), np.full(2, unordered), np.zeros((2, scan.BINS)))
    return codes, terms, axes


def strength(gaps):
    if not LIMITS.fewest <= len(gaps) <= LIMITS.most or gaps.sum() <= 0:
        return -np.inf
    squared_z = gaps.sum() ** 2 / (len(gaps) * gaps.var() + LIMITS.prior)
    return scan._AMPLE * np.log1p(squared_z / scan._AMPLE)


def best_run(gaps, codes):
    choices = [(run, 0.0) for run in RUNS] + [([0, *run], scan._GAP_COST) for run in [[], *RUNS]]
    return max(strength(gaps[np.isin(codes, run)]) - cost for run, cost in choices)


@pytest.mark.parametrize("seed", range(5))
def test_the_best_interval_and_the_best_box(seed):
    codes, terms, axes = drawn(seed)
    gaps, rows, chosen = terms[:, 0], np.arange(0, ROWS, 2), np.zeros(scan.BINS, bool)
    merit, cost = scan.best_condition(codes, axes, 1, rows, terms, LIMITS, chosen)
    assert merit == pytest.approx(best_run(gaps[rows], codes[1, rows]))
    assert merit + cost == pytest.approx(strength(gaps[rows][chosen[codes[1, rows]]]))
    strips = {(run[0], run[-1]): np.isin(codes[0], run) for run in [[0], *RUNS]}
    merits = {ends: best_run(gaps[strip], codes[1, strip]) for ends, strip in strips.items()}
    merit, *ends = scan.best_box(codes, axes, 0, 1, terms, LIMITS)
    assert merit == pytest.approx(max(merits.values())) == merits[tuple(ends)]


def test_any_clear_set_of_levels_is_recovered_and_the_pool_comes_only_with_the_rest():
    codes, terms, axes = drawn(0, unordered=True)
    for count, has_pool in product((1, 2, 3), (False, True)):
        for named in combinations((0, 2, 3, 4, 5), count):
            wanted = np.isin(np.arange(SIZE), named) != has_pool
            gaps = 20.0 * wanted[codes[0]] + terms[:, 0]
            own, chosen = np.column_stack([gaps, gaps**2, terms[:, 2:]]), np.zeros(scan.BINS, bool)
            scan.best_condition(codes, axes, 0, np.arange(ROWS), own, LIMITS, chosen)
            assert (chosen[:SIZE] == wanted).all()
