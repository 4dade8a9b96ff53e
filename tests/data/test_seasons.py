import numpy as np
import pandas as pd
import pytest

import longcast as lc

STEPS = np.arange(2000)
NOISE = np.random.default_rng(0).normal(size=2000)


def seasons(values, times=STEPS):
    return lc.inspect(pd.DataFrame({"time": times, "y": values})).seasons


@pytest.mark.parametrize("period", [2, 5, 24, 50, 137])
def test_a_planted_cycle_is_found_under_noise_and_trend(period):
    assert seasons(np.cos(2 * np.pi * STEPS / period) + 0.3 * NOISE + STEPS / 100)[0] == period


@pytest.mark.parametrize(("weekend", "expected"), [(0.4, (24, 168)), (1, (168, 24))])
def test_a_week_of_undated_hours(weekend, expected):
    assert seasons(np.sin(2 * np.pi * STEPS / 24) + weekend * (STEPS % 168 < 48) + 0.1 * NOISE) == expected


@pytest.mark.parametrize(
    "values", [NOISE, NOISE.cumsum(), STEPS * 1.0, STEPS * 0.0], ids=["noise", "walk", "line", "flat"]
)
def test_none_is_invented(values):
    assert seasons(values) == ()


def test_a_cycle_that_ignores_the_calendar_comes_first():
    hours = pd.date_range("2024", periods=2000, freq="h")
    assert seasons(np.sin(2 * np.pi * STEPS / 37), hours) == (37, 24, 168)
    assert seasons(NOISE, hours) == (24, 168)
