"""Seconds for each verb with default settings, on four shapes of table, from Python and from the command line."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, median_seconds, show, timed

import longcast as lc

given = arguments(__doc__, model="timer-xl", steps=50)


def panel(series, length):
    random, rows = np.random.default_rng(0), series * length
    price = random.uniform(1, 2, rows)
    sales = random.poisson(random.lognormal(3, 1, series).repeat(length) / price) * 1.0
    days = np.tile(pd.date_range("2023", periods=length), series)
    table = pd.DataFrame({"item": np.arange(series).astype(str).repeat(length), "date": days, "price": price})
    return table.assign(sales=np.where(days > days.max() - np.timedelta64(14, "D"), np.nan, sales))


def command(*words):
    subprocess.run([sys.executable, "-m", "longcast", *map(str, words), "--quiet"], check=True, capture_output=True)


traffic = pd.read_parquet(given.data / "la_traffic_speed.parquet")
SHAPES = {
    "122 months": (lc.example("unemployment").query("industry == 'Finance'"), {"horizon": 12, "target": "rate"}),
    "350,000 steps": (pd.read_parquet(given.data / "elia_load_15min.parquet"), {"horizon": 96}),
    "10,000 series": (panel(10_000, 300), {"horizon": 14, "id": "item", "known": "price"}),
    "207 variables": (traffic, {"horizon": 12, "target": traffic.columns[1:]}),
}
rows = []
with tempfile.TemporaryDirectory() as folder:
    model, file, out, page = (Path(folder, name) for name in ("m.longcast", "t.parquet", "out.parquet", "page.html"))
    for name, (table, settings) in SHAPES.items():
        table.to_parquet(file)
        forecaster = lc.Forecaster(given.model, **settings, training=lc.Training(steps=given.steps))
        verbs = {
            f"fit {given.steps} steps": timed(lambda: forecaster.fit(table))[1],
            "predict": median_seconds(lambda: forecaster.predict(table).to_pandas(), 3),
            "backtest 3": timed(lambda: forecaster.backtest(table, 3, in_sample=True).metrics)[1],
            "report": timed(lambda: forecaster.predict(table).report(page))[1],
            "save, load": timed(lambda: (forecaster.save(model), lc.load(model)))[1],
            "predict command": timed(lambda: command("predict", model, file, "--out", out))[1],
        }
        rows.append({"table": name, **verbs})
show(rows)
