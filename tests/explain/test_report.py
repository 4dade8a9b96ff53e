import html
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave

import longcast as lc

HOSTILE = "<script>alert(1)</script>"


def text_of(result, folder):
    result.report(folder / "report.html")
    return html.unescape(re.sub(r"<[^>]+>", " ", (folder / "report.html").read_text("utf-8")))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    names = [HOSTILE, "北京", "a_very_long_name_without_a_space_" * 4, *"ABCDE"]
    table = stores(**{name: wave(120, seed=n, level=99 - n) for n, name in enumerate(names)})
    table = table.assign(
        **{'"><img src=x>': np.arange(len(table)) % 5 == 0, "y": table.y.mask(table.date > "2024-04-22")}
    )
    path = tmp_path_factory.mktemp("page") / "report.html"
    forecaster("tft", id="store", known='"><img src=x>', country="CN", steps=30).forecast(table).report(path)
    return path


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        assert not os.environ.get("LONGCAST_SKIP_NOTHING"), "install chromium"
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.mark.parametrize("width", [1280, 360], ids=["desktop", "phone"])
def test_the_page_in_a_browser(page, browser, width):
    tab, trouble, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
    for event in ("console", "pageerror", "dialog"):
        tab.on(event, lambda happened: trouble.append(str(happened)))
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(page.as_uri())
    assert trouble == []
    assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert tab.locator("script").count() == 0
    assert tab.locator("figcaption").first.inner_text() == f"{HOSTILE} · y"
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 15
    assert tab.locator("h2").all_inner_texts()[-3:] == ["How far to trust it", "Why", "How the data was read"]


def test_scores_come_from_steps_that_training_never_saw(tmp_path):
    table = daily(np.arange(200.0))
    text = text_of(forecaster("naive", training={"validation": 21, "calibrate": False}).forecast(table), tmp_path)
    assert "Scored on 21 values from 3 past forecasts. The model did not train on them" in text
    assert re.search(r"naive\s+4\s+-4\s", text)  # it errs by 1 to 7
    assert re.search(r"seasonal naive\s+7\s+-7\s", text)
    assert "43% lower than seasonal naive's" in text
    assert "The 80% interval is too narrow: 14% of held-out values" in text
    assert "Forecasts of y ran low, by 4 on average" in text


@pytest.mark.parametrize(
    ("validation", "expected"), [(0, "there is no held-out data"), (3, "Scored on 3 values from 1 past forecasts")]
)
def test_little_or_nothing_held_out(tmp_path, validation, expected):
    assert expected in text_of(
        forecaster("naive", training={"validation": validation}).forecast(daily(wave())), tmp_path
    )


@pytest.mark.parametrize(
    ("in_sample", "expected"), [(False, "has never seen them"), (True, "these figures flatter it")]
)
def test_a_backtest_reports_its_own_windows(tmp_path, in_sample, expected):
    table = daily(wave())
    text = text_of(forecaster("linear").fit(table).backtest(table, in_sample=in_sample), tmp_path)
    assert "Scored on 70 values from 10 past forecasts" in text
    assert expected in text


def test_an_effect_in_words_and_how_the_file_was_read(cli, tmp_path):
    promo = np.r_[np.random.default_rng(0).random(400) < 0.2, 0, 1, 0]
    table = daily(np.r_[(500 + 120 * promo)[:400], [np.nan] * 3], promo=promo)
    (tmp_path / "sales.csv").write_text("Sales export\n\n" + table.to_csv(index=False, sep=";"))
    flags = ["--horizon", 3, "--model", "linear", "--known", "promo", "--report", "next.html"]
    assert cli("forecast", tmp_path / "sales.csv", *flags)[0] == 0
    text = html.unescape((tmp_path / "next.html").read_text("utf-8"))
    assert re.search(r"promo adds 1[12]\d on Wednesday 2025-02-05", text)
    assert "separated by semicolons" in text
    assert "Sales export" in text
    assert str(tmp_path) not in text


def test_three_thousand_series_show_the_largest_and_the_worst(tmp_path):
    table = pd.MultiIndex.from_product(
        [range(3000), pd.date_range("2024", periods=40)], names=["store", "date"]
    ).to_frame(index=False)
    table["y"] = table.store + 500.0 * ((table.store == 17) & (table.date == table.date.max()))
    text = text_of(forecaster("naive", id="store").forecast(table), tmp_path)
    assert re.search(
        r"The largest of 3,000 forecasts.*?2999 · y.*The largest errors.*?17 · y \(mean error 71.4\)", text, re.S
    )
    assert (tmp_path / "report.html").stat().st_size < 500_000


def test_a_report_needs_an_html_name(tmp_path):
    with pytest.raises(lc.LongcastError, match=r"\.html"):
        forecaster("naive").forecast(daily(wave())).report(tmp_path / "report.pdf")
