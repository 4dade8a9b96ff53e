"""Series on their real time stamps."""

import numpy as np
import pandas as pd
import pytest
from helpers import forecaster
from pandas.testing import assert_frame_equal

import longcast as lc


def readings(count=900, seed=0, **columns):
    """A daily wave, read after waits of a minute to six hours."""
    minutes = np.random.default_rng(seed).integers(1, 360, count).cumsum()
    times = pd.Timestamp("2024-03-01", tz="Europe/Berlin") + pd.to_timedelta(minutes, "min")
    return pd.DataFrame({"time": times, "y": truth(times), **columns})


def truth(times):
    return 10 + np.sin(2 * np.pi * np.asarray(times.hour + times.minute / 60) / 24)


@pytest.fixture(scope="module")
def panel():
    table = pd.concat([readings(300, 1, site="a"), readings(200, 2, site="b")], ignore_index=True)
    table["load"] = np.cos(table.index)
    model = lc.Transformer(patch=1, positions="time2vec")
    settings = {"id": "site", "known": "load", "country": "DE", "freq": "irregular", "horizon": 4, "lookback": 16}
    return forecaster(model, as_of="own", **settings).fit(table.groupby("site").head(-8)), table


@pytest.mark.parametrize("model", ["timer-xl", "transformer"])
def test_forecasts_fall_at_the_named_times_and_follow_the_clock(model):
    table = readings()
    fitted = forecaster(model, freq="irregular", horizon=3, lookback=12, steps=200).fit(table)
    times = table.time.max() + pd.to_timedelta([47, 300, 611], "min")
    result = fitted.predict(table, pd.DataFrame({"time": times})).to_pandas()
    assert list(result.time) == list(times)
    assert result.forecast.to_numpy() == pytest.approx(truth(times), abs=0.25)


def test_without_named_times_the_steps_are_the_typical_gap_apart():
    table = pd.DataFrame({"step": [0, 3, 5, 8, 11, 40], "y": 1.0})
    result = forecaster("naive", freq="irregular", horizon=2).forecast(table).to_pandas()
    assert list(result.step) == [43, 46]


def test_a_fold_equals_predict_with_a_future_table_and_with_closing_rows(panel):
    fitted, table = panel
    history, ahead = table.groupby("site").head(-4), table.groupby("site").tail(4)
    fold = fitted.backtest(table, windows=1).to_pandas()
    assert fold.actual.tolist() == ahead.y.tolist()
    expected = fold.drop(columns="actual")
    assert_frame_equal(fitted.predict(history[::-1], table.drop(columns="y")).to_pandas(), expected)
    assert_frame_equal(fitted.predict(pd.concat([history, ahead.assign(y=np.nan)])).to_pandas(), expected)


def test_each_series_gets_as_many_rows_as_it_names(panel, tmp_path):
    fitted, table = panel
    fitted.save(tmp_path / "model")
    history, ahead = table.groupby("site").head(-4), table.groupby("site").tail(4)[:5]
    result = lc.load(tmp_path / "model").predict(history, ahead).to_pandas()
    assert_frame_equal(result[["site", "time"]], ahead[["site", "time"]].reset_index(drop=True))
    with pytest.raises(lc.LongcastError, match="no time after the last row of series site='b'"):
        fitted.predict(history, ahead[:4])


def test_attention_is_on_the_real_times(panel, tmp_path):
    fitted, table = panel
    why = fitted.explain(history := table.groupby("site").head(-4), table)
    assert set(why.attention.query("site == 'b'").time) == set(history.time[-16:])
    why.report(tmp_path / "page.html")


def test_validation_by_date_and_a_repeated_time():
    table = readings(100)
    fitted = forecaster(freq="irregular", training={"validation": table.time[80]}).fit(table)
    assert fitted.fitted.problem.longest == 80
    with pytest.raises(lc.LongcastError, match=f"several rows for the series at {table.time[7]:%F %T}"):
        fitted.predict(pd.concat([table, table[7:8].assign(y=0)]))


def test_inspect_and_fit_agree_that_readings_have_no_season():
    table = readings(300).assign(y=np.sin(2 * np.pi * np.arange(300) / 7))
    assert lc.inspect(table, freq="irregular").seasons == ()
    assert forecaster("seasonal-naive", freq="irregular").fit(table).config.season == 1
