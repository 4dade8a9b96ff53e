"""What happens after a predictor: the errors that are kept, the levels and the mean."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave

import longcast as lc


def test_kept_errors_share_their_dates_and_show_which_series_err_together(tmp_path):
    random = np.random.default_rng(0)
    shared, own = random.normal(size=1500), random.normal(size=(40, 1500))
    walks = {f"s{n:02}": (shared * (n < 2) + own[n] * (0.5 if n < 2 else 1)).cumsum()[20 * n :] for n in range(40)}
    table = pd.concat(
        daily(y, pd.Timestamp("2020") + pd.Timedelta(days=1500 - len(y)), store=s) for s, y in walks.items()
    )
    forecaster("naive", id="store", horizon=2).fit(table).save(tmp_path / "m")
    fitted = lc.load(tmp_path / "m").fitted
    kept = fitted.output.residuals
    by_date = pd.Series(kept.errors[:, 0, 0], [kept.cutoff, kept.series]).unstack()[fitted.series]
    assert by_date.shape == (2048 // 40, 40)
    assert by_date.notna().all(axis=None)
    assert by_date.corr().iloc[0, 1:3].tolist() == pytest.approx([1 / 1.25, 0], abs=0.25)
    assert kept.errors.std() == pytest.approx(1, abs=0.05)  # in the forecasts' own deviations


def test_kept_errors_are_bounded(monkeypatch):
    monkeypatch.setattr("longcast.output.residuals.MOST_VALUES", 70)
    kept = forecaster("naive", id="store").fit(stores(A=wave(), B=wave(seed=1))).fitted.output.residuals
    assert kept.errors.shape == (10, 7, 1)
    assert len(set(kept.cutoff)) == 5


def test_many_levels_come_from_a_few_and_a_normal_forecast_stays_exact():
    levels, table = np.arange(1, 200) / 200, daily(100 + 2 * (np.arange(60) % 2))
    fitted = forecaster("naive", horizon=1, quantiles=levels, training={"calibrate": False}).fit(table)
    assert len(fitted.fitted.problem.levels) == 17
    assert fitted.predict(table).values.ravel() == pytest.approx([NormalDist(102, 2).inv_cdf(p) for p in levels])


def test_many_levels_stay_in_order_and_stream(tmp_path):
    table = daily(np.random.default_rng(0).poisson(0.7, 300))
    forecaster("linear", quantiles=np.arange(1, 100) / 100).fit(table).save(tmp_path / "m")
    stream = lc.load(tmp_path / "m").stream(table[:280], adapt=True)
    assert (np.diff(stream.predict().values) >= 0).all()
    assert stream.update(table[280:]).drift.scored == 1
    assert stream.predict().values.shape == (1, 7, 1, 99)


@pytest.mark.parametrize("model", [lc.TimerXL(width=16, heads=2, layers=1, output=2), lc.LSTM(width=16, layers=1)])
def test_the_squared_error_gives_the_mean_beside_a_real_median(model, tmp_path):
    signal = wave(3000, noise=0)
    table = daily(signal + np.random.default_rng(0).exponential(1, 3000))
    settings = {"horizon": 4, "lookback": 56, "steps": 150, "training": {"loss": "mse", "learning_rate": 5e-3}}
    forecaster(model, **settings).fit(table[:2600]).save(tmp_path / "m")
    backtest = lc.load(tmp_path / "m").backtest(table, windows=100)
    result = backtest.to_pandas()
    assert list(result)[-2:] == ["q0.9", "mean"]
    assert (result[["q0.5", "mean"]].mean() - signal[2600:].mean()).tolist() == pytest.approx([np.log(2), 1], abs=0.1)
    assert backtest.metrics["mse"] == pytest.approx(((result["mean"] - result.actual) ** 2).mean())


def test_auto_blends_means_with_the_medians_of_members_that_have_none(monkeypatch, tmp_path):
    monkeypatch.setattr("longcast.selection.blend.LEAST_SHARE", 0)
    model = lc.Auto(candidates=["timer-xl", "seasonal-naive"])
    forecaster(model, steps=0, training={"loss": "mse"}).fit(table := daily(wave())).save(tmp_path / "m")
    forecast = lc.load(tmp_path / "m").predict(table)
    assert forecast.mean == pytest.approx(forecast.median, abs=0.05)  # an untrained network has the two together
