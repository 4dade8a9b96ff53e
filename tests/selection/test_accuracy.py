"""The default's accuracy on the example data. It must stay within 4% of what was measured."""

import pytest

import longcast as lc

RENTALS = {"target": "rentals", "known": ["workingday", "temperature"]}


def assert_loss(measured, table, windows, **settings):
    """The quantile loss over seasonal naive's."""
    backtest = lc.Forecaster(**settings).backtest(table, windows=windows)
    ratio = backtest.metrics["quantile_loss"] / backtest.baseline["quantile_loss"]
    assert ratio == pytest.approx(measured, rel=0.04)


def test_a_panel_of_months():
    assert_loss(0.552, lc.example("unemployment"), 10, id="industry", target="rate", horizon=6)


def test_days_with_inputs():
    days = lc.example("bikes").resample("D", on="timestamp").mean().reset_index()
    assert_loss(0.693, days, 40, horizon=7, **RENTALS)


def test_hours_with_gaps():
    assert_loss(0.736, lc.example("air").groupby("station").head(3000), 25, id="station", target="NO2", horizon=24)


def test_enough_hours_to_train_on():
    assert_loss(0.460, lc.example("bikes")[:13_000], 60, horizon=24, **RENTALS)
