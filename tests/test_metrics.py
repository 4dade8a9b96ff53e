import numpy as np
import pandas as pd
import pytest
from helpers import LEVELS, daily, forecaster, stores, wave
from utilsforecast import losses

NAMES = {"id_col": "store", "target_col": "actual"}


@pytest.fixture(scope="module")
def table():
    return stores(A=wave(), B=wave(seed=1, level=3), C=wave(seed=2, level=-40, noise=1))


def test_each_series_scores_as_in_utilsforecast(table):
    backtest = forecaster("linear", id="store", horizon=21).backtest(table, windows=1)
    rows, ours = backtest.to_pandas().drop(columns="cutoff"), backtest.by_series()
    history = table[table.date < rows.date.min()].rename(columns={"y": "actual", "date": "ds"})

    def theirs(loss, models=("forecast",), **settings):
        return loss(rows, list(models), **settings, **NAMES).iloc[:, -1].to_numpy()

    for name in ("mae", "mse", "rmse", "mape"):
        assert ours[name].to_numpy() == pytest.approx(theirs(getattr(losses, name))), name
    assert ours.bias.to_numpy() == pytest.approx(theirs(losses.bias))
    assert ours.smape.to_numpy() == pytest.approx(2 * theirs(losses.smape))  # theirs runs from 0 to 1, ours to 2
    assert ours.wape.to_numpy() == pytest.approx(theirs(losses.nd))
    assert ours.mase.to_numpy() == pytest.approx(theirs(losses.mase, seasonality=7, train_df=history))
    for name, loss in {"quantile_loss": losses.mqloss, "wql": losses.scaled_crps}.items():
        expected = loss(rows, {"model": LEVELS}, np.array([0.1, 0.5, 0.9]), **NAMES)
        assert ours[name].to_numpy() == pytest.approx(expected["model"].to_numpy()), name
    rows = rows.rename(columns={"q0.1": "forecast-lo-80", "q0.9": "forecast-hi-80"})
    assert ours.coverage.to_numpy() == pytest.approx(theirs(losses.coverage, level=80))


def test_totals_and_steps_match_the_table_and_skip_missing_truth(table):
    holed = table.assign(y=table.y.mask(table.index % 9 == 4))
    backtest = forecaster("linear", id="store").backtest(holed, windows=17, stride=3)
    everything = backtest.to_pandas()
    rows = everything.dropna()
    miss = rows.actual - rows["q0.9"]
    expected = {
        "mse": ((rows.actual - rows.forecast) ** 2).mean(),
        "q0.9_risk": 2 * np.where(miss > 0, 0.9 * miss, -0.1 * miss).sum() / rows.actual.abs().sum(),
        "width": (rows["q0.9"] - rows["q0.1"]).mean(),
        "points": len(rows),
        "missing": len(everything) - len(rows),
    }
    assert len(everything) == 3 * 17 * 7 > len(rows)
    assert {name: backtest.metrics[name] for name in expected} == pytest.approx(expected)
    by_step = (rows.actual - rows.forecast).abs().groupby(rows.date - rows.cutoff).mean()
    assert backtest.by_step().mae.to_numpy() == pytest.approx(by_step.to_numpy())


def test_a_zero_is_left_out_of_mape_and_counted():
    model = forecaster("seasonal-naive", horizon=2, season=2)
    scores = model.backtest(daily([3.0, 1, 3, 1, 2, 0]), windows=1).metrics
    assert (scores["mape"], scores["mape_excluded"]) == (0.5, 1)


def test_a_constant_series_leaves_mase_finite():
    scores = forecaster("naive", id="store").backtest(stores(A=np.arange(50.0), B=np.ones(50)), windows=2).metrics
    assert (scores["mase"], scores["mase_excluded"]) == (pytest.approx(4 / 7), 14)


@pytest.mark.parametrize(
    ("actual", "within", "precision", "recall"),
    [
        ([0, 9, 9, 0, 0, 0], 0, 1, 1),
        ([0, 0, 9, 9, 0, 0], 0, 0, 0),
        ([0, 0, 9, 9, 0, 0], 1, 1, 1),
        ([0, 9, 9, 9, 9, 9], 1, 0.5, 1),
        ([0, 9, 9, 0, 0, 9], 1, 1, 2 / 3),
        ([0, -9, -9, -9, -9, -9], 1, 0, 0),
    ],
)
def test_turning_points(actual, within, precision, recall):
    table = daily(np.array([0, 9, 9, 0, 0, 0] * 3 + actual, float))
    found = forecaster("seasonal-naive", horizon=6, season=6).backtest(table, windows=1).turning_points(5, within)
    assert (found["precision"], found["recall"]) == pytest.approx((precision, recall))


def test_a_forecast_that_only_trails_its_input_stands_out():
    naive, linear = (forecaster(model).backtest(daily(wave())).metrics["trailing"] for model in ("naive", "linear"))
    assert naive == 1
    assert linear < 0.2


def test_no_metric_is_infinite_on_zeros():
    scores = pd.Series(forecaster("naive").backtest(daily(np.zeros(99))).metrics)
    assert not np.isinf(scores).any()
    assert scores.mae == 0
