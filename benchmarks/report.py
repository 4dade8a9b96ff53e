"""The size of a report of 3,000 series and 28 steps, and the processor time to write it and to open it in Chromium.

python benchmarks/report.py
"""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import longcast as lc

STORES, ITEMS, DAYS, HORIZON = 30, 100, 150, 28


def sales() -> pd.DataFrame:
    random, days = np.random.default_rng(0), pd.date_range("2024", periods=DAYS)
    ids = [f"Store {store}" for store in range(STORES)], [f"Item {item:04}" for item in range(ITEMS)]
    table = pd.MultiIndex.from_product([*ids, days], names=["store", "item", "date"]).to_frame(index=False)
    table["promo"] = random.random(len(table)) < 0.15
    table["price"] = random.normal(5, 0.4, len(table)).round(2)
    size = random.lognormal(5, 1.5, STORES * ITEMS).repeat(DAYS)
    shape = 1.5 + 0.3 * np.sin(table["date"].dt.day_of_week) + 0.4 * table["promo"] - 0.1 * table["price"]
    units = (size * shape * random.lognormal(0, 0.2, len(table))).round(2)
    return table.assign(units=units.where(table["date"] < days[-HORIZON]))


def seconds_to_open(page: Path) -> tuple[float, float]:
    """Of the processor and of the clock, until the first series is charted."""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        tools = tab.context.new_cdp_session(tab)
        tools.send("Performance.enable")
        tab.goto(page.as_uri())
        tab.wait_for_selector("#chosen canvas")
        metrics = {metric["name"]: metric["value"] for metric in tools.send("Performance.getMetrics")["metrics"]}
        return metrics["ProcessTime"], tab.evaluate("performance.now()") / 1000


if __name__ == "__main__":
    forecaster = lc.Forecaster(
        "linear", horizon=HORIZON, id=["store", "item"], target="units", known=["promo", "price"]
    )
    forecast = forecaster.forecast(sales())
    with tempfile.TemporaryDirectory() as folder:
        page, started = Path(folder) / "report.html", time.process_time()
        forecast.report(page)
        print(f"{page.stat().st_size / 1e6:.1f} MB, written in {time.process_time() - started:.1f} s")
        print("opened in {:.2f} s of processor time, and {:.2f} s on the clock".format(*seconds_to_open(page)))
