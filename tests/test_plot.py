import os

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave
from matplotlib.figure import Figure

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


@pytest.fixture(scope="module")
def departments():
    table = pd.concat([stores(Finance=wave(40), Mining=wave(40, level=1.2e7)).assign(state=state) for state in "AB"])
    return forecaster("naive", id=["state", "store"]).forecast(table)


@pytest.mark.parametrize(
    ("series", "expected"),
    [(["Finance"], ["A · Finance", "B · Finance"]), (("B", "Mining"), ["B · Mining"]), ("A · Mining", ["A · Mining"])],
)
def test_series_are_chosen_by_name(departments, series, expected):
    assert [axes.get_title("left") for axes in departments.plot(series=series).axes] == [f"{n} · y" for n in expected]


def test_a_misspelt_name_gets_a_suggestion(departments):
    with pytest.raises(lc.LongcastError, match=r"no series 'Finanse'.*Finance"):
        departments.plot(series=["Finanse"])


def test_it_draws_on_the_caller_s_axes(departments):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert departments.plot(series=[("A", "Finance")], ax=right) is figure
    assert (len(left.lines), len(right.lines)) == (0, 2)
    with pytest.raises(lc.LongcastError, match="2 charts, and ax= has 1"):
        departments.plot(series="Finance", ax=left)


def test_a_day_ahead_has_hours_and_millions():
    table = pd.DataFrame({"time": pd.date_range(end="2021-08-30 23:00", periods=96, freq="h"), "y": 1e6 * wave(96)})
    figure = forecaster("naive", horizon=24).forecast(table).plot()
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert "00:00\nTue 31 Aug" in [label.get_text() for label in axes.get_xticklabels()]
    assert all(label.get_text().endswith("m") for label in axes.get_yticklabels())


def test_results_show_themselves_in_a_notebook():
    table = stores(**{"<b>": wave(100)}).assign(promo=np.random.default_rng(0).random(100) < 0.3)
    table.loc[95, "promo"] = True
    table["y"] = (table.y + 5 * table.promo).mask(table.index > 92)
    model = forecaster("linear", id="store", known="promo")
    forecast = model.forecast(table)
    cards = [result._repr_html_() for result in (forecast, model.backtest(table, windows=2), model.explain(table))]
    assert all("&lt;b&gt;" in card and "<b>" not in card and "<script" not in card for card in cards)
    assert f"y: {forecast.total().forecast[0]:.3g} in all" in cards[0]
    assert "<svg" in cards[0]
    assert "seasonal naive" in cards[1]
    assert "promo being on, against off, adds" in cards[2]


def test_a_long_backtest_draws_its_latest_windows_and_stops_with_them():
    table = pd.DataFrame({"step": range(3000), "y": wave(3000)})
    axes = forecaster("naive", horizon=100).backtest(table, windows=20, start=499).plot().axes[0]
    assert axes.get_title("left") == "y · the last 11 of 20 forecasts"
    assert (axes.lines[1].get_xdata()[0], axes.lines[0].get_xdata()[-1]) == (1400, 2499)


def test_the_error_by_step_leaves_out_an_hour_that_only_one_day_has():
    times = pd.date_range(end="2024-10-30 23:00", periods=24 * 30, freq="h", tz="Europe/Berlin")
    backtest = forecaster("naive", horizon="1D").backtest(pd.DataFrame({"time": times, "y": wave(720)}), windows=8)
    assert backtest.by_step()["step"].max() == 25
    assert max(backtest.plot().axes[1].lines[0].get_xdata()) == 24
