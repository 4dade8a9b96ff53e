import numpy as np
import pytest
import torch
from helpers import LEVELS, daily, forecaster, wave
from hypothesis import given
from hypothesis import strategies as st

import longcast as lc
from longcast.data.panel import Origins
from longcast.output.calibration import calibrate, calibrated
from longcast.output.holdout import Holdout

NINETY = (0.05, 0.5, 0.95)


def holdout_of(errors, levels=NINETY):
    """Of `[origin, step, target]` errors, from a forecast of 0."""
    origins = Origins(np.zeros(len(errors), int), np.arange(len(errors)))
    return Holdout(origins, levels, errors, np.ones(errors.shape), np.full(errors.shape, -np.inf)[:, :1], len(errors))


def unit_band(shape):
    return np.broadcast_to([-1.0, 0.0, 1.0], (*shape, 3)).copy()


def test_each_step_and_target_of_independent_errors_is_covered():
    size = np.array([0.3, 1, 3, 9])[:, None] * [1, 4]
    held, fresh = np.random.default_rng(0).standard_t(4, (2, 5000, 4, 2)) * size
    factors, findings = calibrate(holdout_of(held), unit_band(held.shape))
    low, _, high = np.moveaxis(calibrated(torch.tensor(unit_band(fresh.shape)), factors, 1).numpy(), -1, 0)
    assert ((low <= fresh) & (fresh <= high)).mean(0) == pytest.approx(0.9, abs=0.02)
    assert findings == []


def test_forecasts_with_no_width_do_not_widen_the_others():
    errors = np.random.default_rng(0).normal(size=(4000, 2, 1))
    band = 1.645 * unit_band(errors.shape)
    band[:800] *= 1e-4  # as of items that had never sold
    assert calibrate(holdout_of(errors), band)[0] == pytest.approx(np.ones((2, 1, 3)), abs=0.05)


def test_the_rank_is_the_finite_sample_one():
    errors = np.arange(1.0, 5000)[:, None, None] / 4500 * np.where(np.arange(4999) % 2, 1, -1)[:, None, None]
    factors, _ = calibrate(holdout_of(errors), unit_band(errors.shape))
    assert factors.ravel() == pytest.approx(1, abs=1e-9)  # the 4,500th of 4,999: 90% of 5,000


def test_five_errors_are_too_few_for_90_percent():
    errors = np.full((5, 1, 1), 50.0)
    factors, (finding,) = calibrate(holdout_of(errors), unit_band(errors.shape))
    assert (factors == 1).all()
    assert "5 held-out errors are too few to calibrate the 90% interval, which needs 9" in finding.message


@given(seed=st.integers(0, 999), origins=st.integers(1, 80), steps=st.integers(1, 9))
def test_the_median_stays_and_no_quantile_crosses(seed, origins, steps):
    random, levels = np.random.default_rng(seed), (0.02, 0.1, 0.4, 0.5, 0.9)
    forecast = np.sort(random.standard_cauchy((origins, steps, 2, 5)))
    factors, _ = calibrate(holdout_of(random.standard_cauchy(forecast.shape[:3]), levels), forecast)
    result = calibrated(torch.tensor(forecast), factors, 3).numpy()
    assert np.array_equal(result[..., 3], forecast[..., 3])
    assert (np.diff(result) >= 0).all()


@pytest.mark.parametrize("model", [lc.TimerXL(width=16, heads=2, layers=1), "naive"])
def test_a_model_s_intervals_hold_and_survive_saving(model, tmp_path):
    noise = np.random.default_rng(0).standard_t(2, 4000) * np.where(np.arange(4000) < 1000, 0.03, 0.15)
    table = daily(wave(4000, noise=0) + noise)
    raw, fitted = (
        forecaster(model, steps=150, lookback=28, training={"validation": 1500, "calibrate": on}).fit(table[:2500])
        for on in (False, True)
    )
    fitted.save(tmp_path / "m")
    before, after, loaded = (each.backtest(table, 1400, stride=1) for each in (raw, fitted, lc.load(tmp_path / "m")))
    assert after.metrics["coverage"] == pytest.approx(0.8, abs=0.03)
    assert before.metrics["coverage"] != pytest.approx(0.8, abs=0.05)
    assert before.to_pandas().forecast.equals(after.to_pandas().forecast)
    assert loaded.to_pandas()[LEVELS].equals(after.to_pandas()[LEVELS])


@pytest.mark.parametrize("model", ["naive", "linear"])
def test_a_stated_bound_is_calibrated_as_zero_would_be(model):
    values = np.random.default_rng(0).normal(0, 1, 190).clip(0)  # half of them lie on the bound
    at_zero, at_fifty = (forecaster(model, lower_bound=bound).forecast(daily(values + bound)) for bound in (0, 50))
    assert at_fifty.values - 50 == pytest.approx(at_zero.values, abs=1e-4)


def test_without_a_bound_a_positive_target_is_calibrated_as_any_other():
    values = np.random.default_rng(0).exponential(1, 300)
    positive, shifted = (forecaster("naive", lower_bound=None).forecast(daily(values - k)) for k in (0, 100))
    assert shifted.values + 100 == pytest.approx(positive.values)
