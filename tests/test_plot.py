import os

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave

import longcast as lc
from longcast.report.fonts import family_with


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


def test_the_explanation_and_the_training_curve():
    table = daily(wave(), promo=np.arange(240) % 5 == 0).assign(y=lambda t: t.y.mask(t.index > 232))
    fitted = forecaster("tft", known="promo", steps=30).fit(table)
    explanation = fitted.explain(table)
    bars, effects, attention, _ = explanation.plot().axes
    assert sorted(bar.get_width() for bar in bars.patches) == sorted(100 * explanation.importance.importance)
    np.testing.assert_array_equal(effects.lines[-1].get_ydata(), explanation.effects.effect)
    np.testing.assert_array_equal(attention.images[0].get_array(), explanation.attention_map())
    validation = fitted.plot_training().axes[0].lines[1]
    np.testing.assert_array_equal(validation.get_ydata(), fitted.history.validation_loss.dropna())


@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_labels_have_glyphs(tmp_path):
    if not family_with("北"):
        assert not os.environ.get("LONGCAST_SKIP_NOTHING"), "install a CJK font"
        pytest.skip("no CJK font is installed")
    table = stores(北京=wave()).rename(columns={"y": "销量"})
    explanation = forecaster("naive", id="store", target="销量").fit(table).explain(table)
    assert explanation.forecast.plot(tmp_path / "a.png").axes[0].get_title("left") == "北京 · 销量"
    assert explanation.plot(tmp_path / "b.png").axes[0].get_yticklabels()[0].get_text() == "销量"
