"""Closed times, flags that shut a target off, and rows of weight 0."""

import numpy as np
import pandas as pd
import pytest
from helpers import LEVELS, daily, forecast, forecaster, stores, wave
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import longcast as lc


def shops(**closed):
    """Twenty weeks from a Monday, without each shop's closed weekdays."""
    table = stores(**{name: wave(140, seed) for seed, name in enumerate(closed)})
    return table[[day not in closed[name] for name, day in zip(table.store, table.date.dt.day_of_week, strict=True)]]


@settings(max_examples=15)
@given(*[st.sets(st.integers(0, 6), max_size=3)] * 2, st.integers(1, 15))
def test_adding_a_series_changes_no_other_series_dates(own, other, horizon):
    table = shops(A=own, B=other)
    both, alone = (forecast("naive", rows, id="store", horizon=horizon) for rows in (table, table[table.store == "A"]))
    days = [day for day in pd.date_range("2024-05-20", periods=30) if day.weekday() not in own]
    assert both.date[both.store == "A"].tolist() == alone.date.tolist() == days[:horizon]


def test_a_closed_day_needs_no_future_row_and_one_that_has_a_row_is_zero():
    table = shops(A=[6], B=[]).assign(price=lambda rows: 5 + np.sin(rows.index))
    fitted = forecaster("linear", id="store", known="price").fit(table)
    future = fitted.future(table).assign(price=5.0)
    rows = fitted.predict(table, future).to_pandas()
    assert rows.date.dt.day.tolist() == future.date.dt.day.tolist() == [20, 21, 22, 23, 24, 25, 27, *range(20, 27)]
    assert_frame_equal(fitted.stream(table).predict(future).to_pandas(), rows)

    every_day = stores("2024-05-20", A=np.zeros(7), B=np.zeros(7)).assign(price=5.0)
    with pytest.warns(lc.LongcastWarning, match="closed, such as series store='A' at 2024-05-26"):
        rows = fitted.predict(table, every_day).to_pandas()
    assert (rows[LEVELS] == 0).all(axis=1).tolist() == [False] * 6 + [True] + [False] * 7
    assert fitted.explain(table, future).effects.date.tolist() == future.date.tolist()
    assert fitted.backtest(table, 2, in_sample=True).to_pandas().actual.notna().all()


@pytest.mark.parametrize(("closes", "weeks"), [(True, 5), (True, 30), (False, 4)])
def test_opening_times_may_change(closes, weeks):
    table = daily(wave(1050))
    lately = table.index >= 1050 - 7 * weeks
    weekdays = forecast("naive", table[(table.date.dt.day_of_week < 6) | (lately != closes)]).date.dt.day_of_week
    assert weekdays.tolist() == [0, 1, 2, 3, 4, 5, 0 if closes else 6]


def test_three_days_show_the_opening_hours():
    hours = pd.date_range("2024-03-04", periods=72, freq="h")
    table = pd.DataFrame({"time": hours, "y": wave(72)})[(hours.hour >= 9) & (hours.hour < 17)]
    assert forecast("naive", table, horizon=10).time.dt.hour.tolist() == [*range(9, 17), 9, 10]


@pytest.mark.parametrize("share", [0.05, 0.3, 0.6, 0.9])
def test_luck_closes_nothing(share):
    random = np.random.default_rng(0)
    table = stores(**{f"s{number}": wave(140) * (random.random(140) > share) for number in range(100)})
    assert not forecaster("naive", id="store").fit(table).fitted.output.zeros
    rows = forecast("naive", table[(table.y > 0) | (table.date >= "2024-05-18")], id="store")
    assert rows.date.max() == pd.Timestamp("2024-05-26")


@pytest.mark.parametrize("model", ["linear", "timer-xl"])
def test_a_flag_under_which_the_target_was_always_zero_gives_zero(model, tmp_path):
    is_open = np.append(np.random.default_rng(0).random(200) > 0.1, [1, 0, 1, 1, 0, 0, 1])
    table = daily(500 * wave(207) * is_open, open=is_open)
    forecaster(model, known="open", steps=2, lower_bound=None).fit(table[:200]).save(tmp_path / "model")
    rows = lc.load(tmp_path / "model").predict(table[:200], table[200:]).to_pandas()
    assert (rows[LEVELS] == 0).all(axis=1).tolist() == (is_open[200:] == 0).tolist()


def test_a_holiday_shuts_only_the_shops_that_it_has_always_shut(tmp_path):
    holiday = np.tile(np.arange(207) % 29 == 1, 2)
    table = stores(A=wave(207), B=wave(207, 1)).assign(holiday=holiday)
    table["y"] = table.y.mask(holiday & (table.store == "A"), 0).where(table.date < "2024-07-19")
    forecaster("linear", id="store", known="holiday").fit(table).save(tmp_path / "model")
    rows = lc.load(tmp_path / "model").predict(table).to_pandas()
    assert rows.loc[rows["q0.9"] == 0, ["store", "date"]].to_numpy().tolist() == [["A", pd.Timestamp("2024-07-23")]]


def test_nights_are_zero():
    hours = pd.date_range("2024-03-01", periods=24 * 30, freq="h")
    sun = np.maximum(np.sin((hours.hour.to_numpy() - 6.5) / 12 * np.pi), 0)
    table = pd.DataFrame({"time": hours, "y": sun * np.random.default_rng(0).uniform(20, 100, len(sun))})
    fitted = forecaster("naive", horizon=24).fit(table[:-12])
    for result in (fitted.predict(table), fitted.stream(table).predict()):
        assert (result.to_pandas()["q0.9"] == 0).tolist() == (sun[:24] == 0).tolist()


@pytest.mark.parametrize("model", ["naive", "seasonal-naive", "linear"])
def test_rows_of_weight_zero_are_not_history_and_keep_the_cutoff(model):
    in_stock = np.arange(200) < 190
    table = daily(wave(200, level=8) * in_stock, stocked=in_stock.astype(int))
    fitted = forecaster(model, weight="stocked").fit(table)
    rows = fitted.predict(table).to_pandas()
    assert rows.cutoff[0] == table.date.max()
    assert rows.forecast.mean() == pytest.approx(8, abs=1 if model == "naive" else 0.3)
    assert_frame_equal(fitted.stream(table[:180]).update(table[180:]).predict().to_pandas(), rows)
