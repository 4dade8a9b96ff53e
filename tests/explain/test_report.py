"""What a report says, read from its file. test_browser.py uses it as a reader does."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave

import longcast as lc
from longcast.explain import briefing
from longcast.report.wording import brief


@pytest.fixture
def read(tmp_path):
    def text_of(result, **options):
        result.report(tmp_path / "report.html", **options)
        page = re.sub(r"<(script|style).*?</\1>", "", (tmp_path / "report.html").read_text("utf-8"), flags=re.S)
        return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())

    return text_of


def promoted(ahead=(0, 1, 0)):
    """500 a day, 120 more in a promotion, and 60 less for each unit of price."""
    random = np.random.default_rng(0)
    promo, price = np.r_[random.random(400) < 0.2, ahead], np.r_[random.choice([4.5, 5, 5.5], 400), [5.5] * 3]
    sales = 800 + 120 * promo - 60 * price
    return daily(np.r_[sales[:400], [np.nan] * 3], promo=promo, price=price)


def test_the_first_screen_has_the_dates_the_total_and_the_year_before(read):
    months = pd.date_range("2012-07", periods=60, freq="MS")
    table = pd.DataFrame({"month": months, "y": 1e6 * (months.month + months.year - 2012)})
    forecast = forecaster("seasonal-naive", horizon=6, season=12).forecast(table)
    total, text = forecast.total().iloc[0], read(forecast)
    assert "Forecast of y, July to December 2017" in text
    assert (
        f"Total over 6 months {brief(total.forecast)} Likely {brief(total['q0.1'])} to {brief(total['q0.9'])}" in text
    )
    assert re.search(r"A year earlier 81m The forecast is .*? What was recorded for July to December 2016", text)
    assert not re.search("quantile|held-out|seasonal naive|WAPE|loss", text.split("For the analyst")[0])


def test_scores_come_from_steps_that_training_never_saw(read):
    training = {"validation": 42, "calibrate": False}
    text = read(forecaster("naive", training=training).forecast(daily(np.arange(200.0))))
    # The last 42 values average 178.5. Repeating the last value errs by 1 to 7, and the value of a week before by 7.
    assert "Typical error 2.2% About 4 per day" in text
    assert "A simple rule, which repeats the value from a week earlier, had 3.9%." in text
    assert "Scored on 42 values from 6 past forecasts, for 7 June to 18 July 2024. The model did not train" in text
    assert "Its range held 14% of the actual values, and aims for 80%, so it is too narrow." in text
    assert "Past forecasts of y ran low, by 4 per day" in text


def test_a_range_is_not_praised_on_the_errors_that_set_it(read):
    text = read(forecaster("naive", training={"validation": 42}).forecast(daily(np.arange(200.0))))
    assert "Its range, which was set from these same errors, held" in text
    assert "and its range held" not in text


def test_a_hierarchy_s_levels_are_groups_and_nothing_is_counted_twice(read):
    sizes = {"a": 10.0, "b": 20.0, "c": 40.0}
    table = pd.concat([stores(**{name: np.full(60, size) for name, size in sizes.items()}), stores(gone=wave(40))])
    table["state"] = table.store.map({"a": "TX", "b": "TX", "c": "NY", "gone": "NY"})
    text = read(forecaster("naive", id=["state", "store"], hierarchy=[["state"], []]).forecast(table))
    assert "all series together 490 " in text
    assert re.search(r"By state .* NY 280 .* TX 210 ", text)


def test_a_hierarchy_is_scored_on_dates_that_its_series_share(read):
    table = stores(a=wave(120), late=wave(118, seed=1), c=wave(120, seed=2), gone=wave(50))
    text = read(forecaster("linear", id="store", hierarchy=[[]], training={"validation": 21}).forecast(table))
    assert "Scored on 61 values from 9 past forecasts, for 9 to 29 April 2024" in text
    assert float(re.search(r"Typical error ([\d.]+)%", text)[1]) < 1.5  # the noise alone makes 0.8


def test_a_small_table_is_tested_with_a_copy_that_never_saw_the_test(read):
    table = daily(wave(300))
    text = read(forecaster("linear", training={"validation": 7}).forecast(table))
    backtest = forecaster("linear").backtest(table, windows=10)
    assert f"Typical error {backtest.metrics['wape']:.1%}" in text
    assert "Scored on 70 values from 10 past forecasts, for 18 August to 26 October 2024" in text
    assert "had never seen them" in text


@pytest.mark.parametrize(("validation", "expected"), [(0, "It could not be tested."), (3, "too little to tell")])
def test_a_table_too_short_to_score_says_so(read, validation, expected):
    text = read(forecaster("naive", training={"validation": validation}).forecast(daily(wave(30))))
    assert expected in text
    assert "too narrow" not in text


@pytest.mark.parametrize(
    ("plan", "expected"),
    [({}, "had never seen them"), ({"refit": 5}, "had never seen them"), ({"in_sample": True}, "not a fair test")],
)
def test_a_backtest_reports_its_own_windows(read, plan, expected):
    table = daily(wave())
    text = read(forecaster("linear").fit(table).backtest(table, **plan))
    assert "Scored on 70 values from 10 past forecasts" in text
    assert expected in text


def test_each_target_has_its_own_verdict(read):
    table = daily(wave(), walk=100 + np.random.default_rng(0).normal(size=240).cumsum() + np.arange(240))
    text = read(forecaster("naive", target=["y", "walk"], season=7).backtest(table, windows=20))
    assert re.search(r"y [^A-Za-z]+ No\. A simple rule did better\. walk [^A-Za-z]+ Yes", text)


def test_a_backtest_leads_with_every_model_and_anyone_s_forecasts(read):
    table = daily(wave())
    linear, naive = (forecaster(model).backtest(table) for model in ("linear", "naive"))
    theirs = table.assign(forecast=1.1 * table.y).drop(columns="y")
    text = read(linear, beside={"ours": linear, "naive": naive, "incumbent": theirs})
    ranking = lc.compare({"ours": linear, "naive": naive, "incumbent": theirs})
    names = ranking["model"].replace("seasonal naive", "Simple rule")
    assert re.search(".*".join(f"{n} .*?{wape:.1%}" for n, wape in zip(names[:3], ranking["wape"], strict=False)), text)
    assert f"ours {1 - ranking['relative_loss'][0]:.0%} better" in text
    assert re.search(r"incumbent [\d,]+% worse .*? 10%", text)


def test_a_gain_that_could_be_luck_is_called_so_everywhere(read):
    backtest = forecaster("naive", season=2).backtest(daily(wave(noise=20, level=100, seed=2)))
    ranking, text = lc.compare([backtest]).set_index("model"), read(backtest)
    assert ranking.loc["naive", "low"] < 1 < ranking.loc["naive", "high"]
    assert "did best, but that could be luck." in text
    assert "not clearly better than a simple rule" in text


def test_an_effect_has_its_value_and_its_reference(read):
    table = promoted()
    fitted = forecaster("linear", horizon=3, known=["promo", "price"]).fit(table)
    text = read(fitted.explain(table, reference={"price": 4.5}))
    assert re.search(r"promo being on, against off, adds 1[12]\d on Wednesday 5 February 2025", text)
    assert re.search(r"price of 5.5, against 4.5, takes off (5[6-9]|6[0-3])", text)
    assert text.index("against off") < text.index("Total over 3 days")
    assert "price of 5.5, against 4.5" in read(fitted.predict(table), reference={"price": 4.5})


def test_an_effect_on_another_day_names_the_day_of_its_cause():
    table = promoted(ahead=(1, 0, 0))
    effects = forecaster("linear", horizon=3, known="promo").fit(table).explain(table).all_effects
    effects.amounts[0, 0, 0] = [10, -50, 0]
    assert effects.example(0, 0) == (
        "promo being on (on Tuesday 4 February 2025), against off, takes off 50 on Wednesday 5 February 2025."
    )


def test_a_few_zeros_in_a_price_do_not_make_none_its_reference():
    random = np.random.default_rng(0)
    price = np.where(np.arange(240) % 40 == 0, 0, random.uniform(9, 11, 240))
    table = daily(np.r_[wave(233), [np.nan] * 7], price=price, discount=random.uniform(-2, 30, 240).clip(0))
    explanation = forecaster("linear", known=["price", "discount"]).fit(table).explain(table)
    assert explanation.effects.groupby("variable")["reference"].first().round().to_dict() == {
        "discount": 0,
        "price": 10,
    }


def test_nothing_to_explain(read):
    table = daily(wave())
    assert "There is nothing to explain: the model has no input" in read(forecaster("naive").fit(table).explain(table))
    table = promoted(ahead=(0, 0, 0))
    explanation = forecaster("linear", horizon=3, known="promo").fit(table).explain(table)
    assert "There is nothing to explain: no known input moves this forecast" in read(explanation)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("sales", {}, "Total over 1 week, all series together 280"),
        ("UnitPrice", {}, "Average over 1 week, across the series 20"),
        ("inventory", {}, "Average over 1 week, all series together 40"),
        ("price_list_orders", {"adds_up": True}, "Total over 1 week, all series together 280"),
        ("visitors", {"adds_up": False}, "Average over 1 week, across the series 20"),
    ],
)
def test_only_what_adds_up_is_added_up(read, name, options, expected):
    table = stores(a=np.full(30, 10.0), b=np.full(30, 30.0)).rename(columns={"y": name})
    text = read(forecaster("naive", id="store", target=name).forecast(table), **options)
    assert f"{expected} " in text
    assert "The forecast is the same" in text


def test_a_temperature_changes_by_degrees_and_not_by_percent(read):
    table = daily(np.r_[np.full(23, -4.0), np.full(6, 0.5), 7.5])
    assert re.search(
        r"A week earlier 1.5 The forecast is (6|5.9\d|6.0\d) higher", read(forecaster("naive").forecast(table))
    )


def test_like_is_compared_with_like_when_one_store_closes_on_sundays(read):
    table = stores(a=np.full(240, 10.0), b=np.full(240, 10.0)).query("store == 'a' or date.dt.day_of_week < 6")
    assert "The forecast is the same" in read(forecaster("naive", id="store").forecast(table))


def test_the_reader_is_told_of_doubtful_readings_and_of_series_left_out(read):
    table = pd.concat([stores(a=np.r_[wave(99), -9999], b=wave(100), c=wave(100)), stores(gone=wave(20))])
    text = read(forecaster("seasonal-naive", id="store").forecast(table))
    assert "looks like a code for a missing value" in text
    assert "There is no forecast for 1 series (gone)" in text


def test_past_its_size_a_page_says_which_series_it_left_out(read, monkeypatch):
    monkeypatch.setattr(briefing, "MOST_ROWS", 3)
    table = stores(**{f"s{size}": np.full(30, float(size)) for size in range(1, 6)})
    text = read(forecaster("naive", id="store").forecast(table))
    assert "leave out the 2 smallest of 5, whose y is 14 or less: s2 and s1. Together they are 20% of it." in text
    assert "all series together 105 " in text


def test_how_the_file_was_read(cli, tmp_path):
    (tmp_path / "sales.csv").write_text("Sales export\n\n" + daily(wave(30)).to_csv(index=False, sep=";"))
    assert cli("forecast", tmp_path / "sales.csv", "--horizon", 3, "--model", "naive", "--report", "next.html")[0] == 0
    text = html.unescape((tmp_path / "next.html").read_text("utf-8"))
    assert "separated by semicolons" in text
    assert "Sales export" in text
    assert str(tmp_path) not in text


@pytest.mark.parametrize(
    ("name", "options", "message"), [("report.pdf", {}, r"\.html"), ("report.html", {"beside": [1]}, "backtest")]
)
def test_mistakes_are_refused(tmp_path, name, options, message):
    with pytest.raises(lc.LongcastError, match=message):
        forecaster("naive").forecast(daily(wave())).report(tmp_path / name, **options)
