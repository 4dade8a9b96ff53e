"""A reader opens each page with the network off, and what they see is compared with the result's own tables."""

import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, wave

from longcast.report.wording import brief

HOSTILE = "</script><script>alert(1)</script>"
PROMO = '"><img src=x>'
ITEMS = [HOSTILE, "北京", "=1+1", "a_very_long_name_without_a_space_" * 4, *"ABCD"]
WIDTHS = pytest.mark.parametrize("width", [1280, 360], ids=["desktop", "phone"])


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Each kind of result of 16 series, with the address of its page."""
    promo, parts = np.random.default_rng(0).random(140) < 0.2, []
    promo[135] = True
    for number, (region, item) in enumerate((region, item) for region in ("North", "South") for item in ITEMS):
        sales = 1000 * (1 + number) * (wave(140, seed=number, noise=0.3) + 3 * promo)
        parts.append(daily(sales, region=region, item=item, **{PROMO: promo}))
    table = pd.concat(parts)
    table = table.assign(y=table.y.mask(table.date > "2024-05-12"))
    model = forecaster("linear", id=["region", "item"], known=PROMO)
    made = {"forecast": model.forecast(table), "explanation": model.explain(table)}
    made["backtest"] = forecaster("naive", id=["region", "item"]).backtest(table.dropna(), windows=2)
    folder = tmp_path_factory.mktemp("pages")
    for kind, result in made.items():
        result.report(folder / f"{kind}.html")
    return {kind: (result, folder / f"{kind}.html") for kind, result in made.items()}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        assert not os.environ.get("LONGCAST_SKIP_NOTHING"), "install chromium"
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a page. By the test's end it must have made no request, and raised no error or dialog."""
    trouble, tabs = [], []

    def opened(path, width=1280, **options):
        tab = browser.new_page(viewport={"width": width, "height": 800}, offline=True, has_touch=width < 500, **options)
        tabs.append(tab)
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda happened: trouble.append(str(happened)))
        tab.on(
            "request", lambda asked: asked.url.startswith(("data:", "blob:", path.as_uri())) or trouble.append(asked)
        )
        tab.goto(path.as_uri())
        if options.get("java_script_enabled", True):
            tab.wait_for_selector("html[data-ready] canvas")
        return tab

    yield opened
    for tab in tabs:
        tab.close()
    assert trouble == []


def numbers(text):
    return [float(word.replace(",", "").replace("−", "-")) for word in re.findall(r"−?\d[\d,.]*", text)]


def names(tab):
    return tab.locator(".listing:visible tbody th").all_inner_texts()


def fits(tab, width):
    """Nothing scrolls sideways: neither the page, nor a table within it."""
    spilling = "[...document.querySelectorAll('.scroll')].some(box => box.scrollWidth > box.clientWidth)"
    return tab.evaluate("document.documentElement.scrollWidth") <= width and not tab.evaluate(spilling)


@WIDTHS
def test_a_reader_finds_a_series_and_reads_its_numbers(results, visit, width):
    forecast, path = results["forecast"]
    tab, total = visit(path, width), forecast.total(by=[]).iloc[0]
    assert tab.locator(".tile .figure").first.inner_text() == brief(total.forecast)
    assert tab.locator(".tile .detail").first.inner_text() == f"Likely {brief(total['q0.1'])} to {brief(total['q0.9'])}"
    verdict = tab.locator(".verdict strong").bounding_box()
    assert verdict["y"] + verdict["height"] < 800

    tab.get_by_label("Search the series").fill("<SCRIPT>")
    assert names(tab) == [f"South · {HOSTILE}", f"North · {HOSTILE}"]
    tab.locator(".listing:visible tbody th").last.click()
    assert tab.locator("#chosen h3").inner_text() == f"North · {HOSTILE}"
    rows = forecast.to_pandas().query("region == 'North' and item == @HOSTILE")
    shown = [row.split("\t") for row in tab.locator("#chosen tbody tr").all_inner_texts()]
    assert [cells[0] for cells in shown] == [f"{day:%a} {day.day} May 2024" for day in rows.date]
    expected = rows[["forecast", "q0.1", "q0.9"]].round()
    assert [numbers(" ".join(cells[1:3])) for cells in shown] == expected.to_numpy().tolist()
    assert tab.locator("#chosen li").first.inner_text().startswith(f"{PROMO} being on, against off, adds")

    chart = tab.locator("#chosen .u-over").first
    (chart.tap if width < 500 else chart.hover)(position={"x": chart.bounding_box()["width"] - 3, "y": 50})
    day, values = tab.locator("#chosen .tip").first.inner_text().split("\n", 1)
    assert (day, numbers(values)[:3]) == ("Sun 19 May 2024", expected.iloc[-1].tolist())
    assert fits(tab, width)
    assert (tab.locator("script").count(), tab.locator("img").count()) == (2, 0)


def test_a_reader_sorts_turns_the_page_and_rolls_up(results, visit):
    forecast, path = results["forecast"]
    tab, totals = visit(path), forecast.total().sort_values("forecast")
    ascending = (totals.region + " · " + totals["item"]).tolist()
    assert names(tab) == ascending[::-1][:12]
    tab.get_by_role("button", name="Total").click()
    tab.get_by_role("button", name="Next").click()
    assert names(tab) == ascending[12:]
    tab.get_by_label("Group the series").select_option(label="By region")
    cells = [row.split("\t")[:3] for row in tab.locator(".listing:visible tbody tr").all_inner_texts()]
    regions = forecast.total(by="region").to_dict("records")
    assert cells == [[r["region"], brief(r["forecast"]), f"{brief(r['q0.1'])} to {brief(r['q0.9'])}"] for r in regions]


def test_the_download_is_the_written_table(results, visit, tmp_path):
    forecast, path = results["forecast"]
    forecast.write(tmp_path / "written.csv")
    tab = visit(path)
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Download the numbers").click()
    downloaded, written = (
        pd.read_csv(file).sort_values(["region", "item", "date"], ignore_index=True)
        for file in (download.value.path(), tmp_path / "written.csv")
    )
    pd.testing.assert_frame_equal(downloaded, written, rtol=1e-4, check_dtype=False)
    assert "'=1+1" in set(downloaded["item"])


@WIDTHS
def test_a_backtest_counts_and_names_the_series_that_lost(results, visit, width):
    backtest, path = results["backtest"]
    tab, own = visit(path, width), backtest.by_series()
    lost = own[own["mae"] > backtest.by_series(baseline=True)["mae"]]
    assert 0 < len(lost) < 16
    assert tab.locator(".tile .figure").all_inner_texts()[1:] == [str(len(lost)), str((own["coverage"] < 0.6).sum())]
    link = tab.locator("[data-flag=lost] [data-entry]").first
    link.click()
    assert tab.locator("#chosen h3").inner_text() == link.inner_text()
    assert set(names(tab)) <= set(lost.region + " · " + lost["item"])
    assert tab.locator(".pager span").inner_text().endswith(f"of {len(lost)}")
    assert "Simple rule" in tab.locator("#chosen .lc-legend").inner_text()
    assert fits(tab, width)


@WIDTHS
def test_an_explanation_leads_with_its_largest_effect(results, visit, width):
    explanation, path = results["explanation"]
    tab, top = visit(path, width), explanation.effects.nlargest(1, "effect").iloc[0]
    lead = tab.locator(".example").first
    assert lead.inner_text() == (
        f"{PROMO} being on, against off, adds {brief(top.effect)} on {top.date:%A} {top.date.day} May 2024, "
        f"for {top.region} · {top['item']}."
    )
    assert lead.bounding_box()["y"] < 400
    assert fits(tab, width)


def test_the_page_reads_without_scripts_in_print_and_in_the_dark(results, visit):
    _, path = results["forecast"]
    plain = visit(path, java_script_enabled=False)
    assert plain.locator(".listing").first.locator("tbody tr:visible").count() == 16
    assert plain.locator(".answer .lc-sketch").is_visible()
    assert not plain.get_by_label("Search the series").is_visible()

    tab, paper = visit(path, color_scheme="dark"), "getComputedStyle(document.body).backgroundColor"
    assert max(numbers(tab.evaluate(paper).replace(", ", " "))) < 40
    tab.emulate_media(media="print")
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert tab.evaluate(paper) == "rgb(255, 255, 255)"
    assert len(names(tab)) == 16
    assert tab.locator(".steps tr:visible").count() == 1 + 7


def test_three_thousand_series_fit_in_a_small_page(visit, tmp_path):
    table = pd.MultiIndex.from_product([range(3000), pd.date_range("2024", periods=90)], names=["store", "date"])
    table = table.to_frame(index=False).assign(y=np.random.default_rng(0).lognormal(8, 1, len(table)))
    forecaster("seasonal-naive", id="store", horizon=28).forecast(table).report(tmp_path / "many.html")
    assert (tmp_path / "many.html").stat().st_size < 5_000_000
    tab = visit(tmp_path / "many.html")
    assert tab.locator(".pager span").inner_text() == "1 to 12 of 3,000"
    tab.get_by_label("Search the series").fill("17")
    assert tab.locator("#chosen h3").inner_text() == "17"
    assert tab.locator("#chosen tbody tr").count() == 28


def test_the_insides_of_a_network_are_drawn(visit, tmp_path):
    forecaster("tft", steps=3).forecast(daily(wave(120))).report(tmp_path / "tft.html")
    tab = visit(tmp_path / "tft.html")
    tab.get_by_text("Inside the model").click()
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    assert tab.get_by_text("How far each gate is open").is_visible()
