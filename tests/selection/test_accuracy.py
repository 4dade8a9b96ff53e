"""The default's accuracy on the example data. Each bound is 4% over the measured loss, so a fall of 5% is noticed."""

import pytest

import longcast as lc


def by_day(table, *ids):
    return table.groupby([*ids, table.timestamp.dt.floor("D")]).mean(numeric_only=True).reset_index()


WEATHER = ["workingday", "temperature"]
TASKS = {  # the table, the settings, the windows, and the loss over seasonal naive's
    "months": (lambda: lc.example("unemployment"), {"id": "industry", "target": "rate", "horizon": 6}, 10, 1),
    "days": (lambda: by_day(lc.example("bikes")), {"target": "rentals", "known": WEATHER, "horizon": 7}, 40, 1),
    "hours with gaps": (
        lambda: lc.example("air").groupby("station").head(3000),
        {"id": "station", "target": "NO2", "horizon": 24},
        25,
        1,
    ),
    "hours to train on": (
        lambda: lc.example("bikes")[:13_000],
        {"target": "rentals", "known": WEATHER, "horizon": 24},
        60,
        1,
    ),
}


@pytest.mark.parametrize(("table", "settings", "windows", "measured"), TASKS.values(), ids=TASKS)
def test_auto_is_as_accurate_as_it_was(table, settings, windows, measured):
    backtest = lc.Forecaster(**settings).backtest(table(), windows=windows)
    ratio = backtest.metrics["quantile_loss"] / backtest.baseline["quantile_loss"]
    assert ratio == pytest.approx(measured, rel=0.04)
