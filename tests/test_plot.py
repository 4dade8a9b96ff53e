import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave

import longcast as lc


def test_the_picture_holds_the_history_the_forecast_and_the_band():
    table = daily(wave())
    result = forecaster("seasonal-naive").forecast(table)
    (axes,) = result.plot(history=10).axes
    rows, (history, forecast) = result.to_pandas(), axes.lines
    np.testing.assert_array_equal(history.get_ydata(), table.y[-10:])
    np.testing.assert_array_equal(forecast.get_ydata(), rows.forecast)
    band = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (rows["q0.1"].min(), rows["q0.9"].max())


def test_a_panel_shows_its_largest_series_and_their_names_stay_text(tmp_path):
    table = stores(**{f"${number}_^$": wave(40, level=number + 5) for number in range(9)})
    figure = forecaster("naive", id="store").forecast(table).plot(tmp_path / "next.png", series=2)
    assert [axes.get_title("left") for axes in figure.axes] == ["$7_^$ · y", "$8_^$ · y"]
    assert (tmp_path / "next.png").read_bytes().startswith(b"\x89PNG")


def test_a_backtest_draws_each_window_on_integer_steps():
    table = pd.DataFrame({"step": range(60), "y": wave(60)})
    (axes,) = forecaster("naive").backtest(table, windows=3).plot().axes
    assert [line.get_xdata()[0] for line in axes.lines[1:]] == [39, 46, 53]


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(lc.LongcastError, match=r"\.png"):
        forecaster("naive").forecast(daily(wave())).plot(tmp_path / "next.bmp")
