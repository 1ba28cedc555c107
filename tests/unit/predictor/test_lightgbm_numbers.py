"""The numbers of a LightGBM dump are read exactly."""

import numpy as np
import pytest

from whyfit._predictor.readers import lightgbm_trees


def parse(text):
    return lightgbm_trees._numbers({"field": [text]}, "field", np.float64)


@pytest.mark.parametrize("reach", [0.3, 3, 40, 300])
def test_every_printed_float_comes_back_exactly(reach):
    random = np.random.default_rng(0)
    numbers = random.choice([-1, 1], 50_000) * 10 ** random.uniform(-reach, reach, 50_000)
    twos = 2.0 ** np.arange(-100, 100)
    numbers = np.r_[numbers, twos, np.nextafter(twos, 0), np.nextafter(twos, np.inf)]
    text = " ".join(f"{number:.17g}" for number in numbers)
    np.testing.assert_array_equal(parse(text), numbers)


@pytest.mark.parametrize(
    "text", ["", "  ", "0 -1  4294967295 ", "inf -inf 1e+22 0.5", "1 nan", "1e5", "1" * 30]
)
def test_whole_numbers_and_oddities(text):
    np.testing.assert_array_equal(parse(text), list(map(float, text.split())))
