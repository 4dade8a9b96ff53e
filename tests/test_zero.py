"""`timer-xl-zero` on tables with planted answers. The contract suite holds it to all that every model promises."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import LEVELS, daily, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.networks.zero import weights
from longcast.predictors.zero.regression import regress

ZERO = "timer-xl-zero"


def ahead(table, horizon, model=ZERO, **settings):
    """The forecast of the table's last steps, beside their truth."""
    hidden = table.assign(y=table.y.where(table.date < table.date.unique()[-horizon]))
    result = lc.Forecaster(model, horizon=horizon, target="y", **settings).forecast(hidden).to_pandas()
    return result.merge(table)


@pytest.mark.parametrize(("freq", "season"), [("5min", 288), ("h", 24), ("B", 5), ("W", 52), ("MS", 12), ("QS", 4)])
def test_any_frequency_continues_its_season(freq, season):
    steps = np.arange(12 * season)
    signal = 50 + 10 * np.sin(2 * np.pi * steps / season) ** 3
    noisy = signal + np.random.default_rng(0).normal(0, 0.5, len(steps))
    result = ahead(pd.DataFrame({"date": pd.date_range("2001", periods=len(steps), freq=freq), "y": noisy}), season)
    assert np.abs(result.forecast - signal[-season:]).mean() < 0.7  # a constant errs by 4
    assert (result["q0.9"] - result["q0.1"]).mean() == pytest.approx(2.56 * 0.5, rel=1)


def test_it_needs_no_training_and_takes_any_horizon_and_level():
    fitted = lc.Forecaster(ZERO, horizon=3, quantiles=[0.001, 0.37, 0.999]).fit(daily(wave(60)))
    result = fitted.predict(daily(wave(60)), horizon=10_000).to_pandas()
    assert fitted.history.empty
    assert (np.diff(result[["q0.001", "q0.37", "forecast", "q0.999"]]) > 0).all()
    assert result.forecast.between(7, 13).all()


def test_a_curved_effect_is_found_and_useless_inputs_do_no_harm():
    random = np.random.default_rng(0)
    warmth, useless = random.normal(size=700), {f"x{n}": random.normal(size=700).cumsum() for n in range(10)}
    table = daily(wave(700) + 2 * np.abs(warmth), warmth=warmth, **useless)
    assert np.abs((result := ahead(table, 14, known="warmth")).forecast - result.y).mean() < 0.25  # 1 without it
    plain, burdened = (ahead(table.assign(y=wave(700)), 14, known=known) for known in ([], list(useless)))
    assert burdened.forecast.to_numpy() == pytest.approx(plain.forecast.to_numpy(), abs=0.05)


def test_where_an_input_is_missing_ahead_the_interval_admits_its_effect():
    price = np.random.default_rng(0).normal(size=400)
    table = daily(wave(400) + 3 * price, price=np.where(np.arange(400) == 397, np.nan, price))
    width = ahead(table, 7, known="price").eval("`q0.9` - `q0.1`").to_numpy()
    assert width[4] > 4 * np.delete(width, 4).max()


def test_a_target_that_leads_another_is_read():
    first = np.random.default_rng(0).normal(size=603)
    table = daily(10 + 2 * first[:-3], first=first[3:])
    result = lc.Forecaster(ZERO, horizon=5, target=["y", "first"]).forecast(table).to_pandas().query("target == 'y'")
    assert result.forecast[:3].to_numpy() == pytest.approx(10 + 2 * first[-3:], abs=0.2)
    assert result.forecast[3:].to_numpy() == pytest.approx(10, abs=0.6)


def test_the_regression_is_least_squares_for_a_clear_effect_and_drops_a_chance_one():
    x = torch.randn(1, 6, 500, generator=torch.Generator().manual_seed(0))
    y = 3 * x[:, :1] - x[:, 1:2] + x[:, 5:]
    fit = regress(x[:, :5], y, torch.ones(1, 1, 500), torch.eye(5).double())
    exact = np.linalg.lstsq(x[0, :2].T.numpy(), y[0, 0].numpy(), rcond=None)[0]
    assert fit.coefficients[0, :, 0].tolist() == pytest.approx([*exact, 0, 0, 0], abs=0.02)
    assert float(fit.covariance[0, 0, 0].sqrt()) == pytest.approx(500**-0.5, rel=0.2)


def test_zeros_before_a_launch_are_not_history():
    fitted = lc.Forecaster(ZERO, horizon=7).fit(daily(wave()))
    table = daily(np.r_[np.zeros(200), wave(21)])
    assert fitted.predict(table).values == pytest.approx(fitted.predict(table[200:]).values, rel=1e-4)


def test_a_saved_model_keeps_its_weights_when_the_shipped_ones_change(tmp_path, monkeypatch):
    table = daily(wave())
    (fitted := lc.Forecaster(ZERO, horizon=7).fit(table)).save(tmp_path / "model")
    weights.write_weights(tmp_path / "later", weights.ZeroNetwork.seeded(1))
    monkeypatch.setattr("longcast.predictors.zero.predictor.SHIPPED", tmp_path / "later")
    expected = fitted.predict(table).to_pandas()
    assert_frame_equal(lc.load(tmp_path / "model").predict(table).to_pandas(), expected, check_exact=True)
    assert not np.allclose(lc.Forecaster(ZERO, horizon=7).forecast(table).to_pandas()[LEVELS], expected[LEVELS])


def test_fine_tuning_learns_what_the_prior_cannot_know():
    """A cycle of three days, which is no season that it is told of."""
    noise = np.random.default_rng(0).normal(0, 0.3, (40, 120))
    table = stores(**{f"s{n}": 20 + own + 3 * (np.arange(120) % 3 == n % 3) for n, own in enumerate(noise)})
    fitted = lc.Forecaster(ZERO, horizon=3, id="store", season=7).fit(table[table.date < "2024-04-10"])
    before = fitted.backtest(table, windows=5).metrics["quantile_loss"]
    fitted.finetune(table[table.date < "2024-04-10"], steps=40)
    assert fitted.backtest(table, windows=5).metrics["quantile_loss"] < 0.9 * before


def test_it_streams_and_explains_holidays_with_their_run_up():
    dates = pd.date_range("2020-01-01", "2024-04-02")
    easter = pd.to_datetime(["2020-04-10", "2021-04-02", "2022-04-15", "2023-04-07", "2024-03-29"])
    effect = 3.0 * dates.isin(easter - pd.Timedelta(days=1)) - 5.0 * dates.isin(easter)
    table = daily(wave(len(dates)) + effect, "2020-01-01")[:-7]
    fitted = lc.Forecaster(ZERO, horizon=7, country="DE", training=lc.Training(validation=14)).fit(table)
    why = fitted.explain(table)
    assert why.effects.effect.to_numpy() == pytest.approx(effect[-7:], abs=0.5)
    assert why.attention.groupby(["layer", "head"]).weight.sum().to_numpy() == pytest.approx(1, abs=1e-5)
    stream = fitted.stream(table[:-3])
    stream.update(table[-3:])
    assert stream.predict().values == pytest.approx(fitted.predict(table).values, rel=1e-4)
