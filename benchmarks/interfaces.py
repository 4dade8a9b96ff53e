"""Timer-XL's verbs through the command line and HTTP, on each shape of table; and a cold start beside neuralforecast's.

A command is timed from start to exit, with its whole peak memory. A request is timed as its client sees it, on the last
250 steps of up to 500 series, with the server's growth.
"""

import json
import sys
import tempfile
from pathlib import Path

from common import arguments, judged, server, show_table, transposed
from shapes import HORIZON, SHAPES, generated, measured, run, shown

import longcast as lc
from longcast.tables import records

given = arguments(__doc__, steps=50, peer=1)
COLD = """
import pandas as pd
from neuralforecast import NeuralForecast
NeuralForecast.load("peer").predict(pd.read_parquet("table.parquet")).to_csv("next.csv")
"""


def longcast(*words):
    return run(sys.executable, "-m", "longcast", *words, folder=folder)


def of_shape(shape):
    table, roles = generated(*shape)
    table.to_parquet(folder / "table.parquet")
    settings = {"horizon": HORIZON, "model": "timer-xl", "steps": given.steps, **roles}
    (folder / "settings.toml").write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in settings.items()))
    results = {
        "`longcast fit`": longcast("fit", "table.parquet", "--config", "settings.toml", "--out", "model"),
        "`longcast predict`": longcast("predict", "model", "table.parquet", "--out", "next.csv"),
        "`longcast backtest`": longcast("backtest", "table.parquet", "--config", "settings.toml", "--windows", 3),
        "`longcast explain`": longcast("explain", "model", "table.parquet"),
    }
    recent = table[table.unique_id < "s00500"].groupby("unique_id").tail(250)
    history, rows = (json.dumps({"history": records(recent)}), {"rows": records(recent[recent.ds == recent.ds.max()])})
    with server(folder) as (http, process):
        http.headers["content-type"] = "application/json"
        http.put("/streams/one", content=history).raise_for_status()
        requests = {
            "`POST /forecast`": [("/forecast", history)],
            "`POST /explain`": [("/explain", history)],
            "a stream's rows and forecast": [("/streams/one/rows", json.dumps(rows)), ("/streams/one/forecast", "{}")],
        }
        for verb, posts in requests.items():
            results[verb] = measured(
                lambda: [http.post(to, content=body).raise_for_status() for to, body in posts], process
            )
        http.delete("/streams/one")
    return {verb: shown(*result) for verb, result in results.items()}


def cold_start():
    from neuralforecast import NeuralForecast
    from neuralforecast.models import PatchTST
    from peers import QUIET

    table, roles = generated(7, 600, 1)
    table.to_parquet(folder / "table.parquet")
    sized = lc.PatchTST(width=128, heads=16, layers=3, feedforward=256, patch=16, stride=8)
    lc.Forecaster(sized, horizon=24, lookback=512, training=lc.Training(steps=1), **roles).fit(table).save(
        folder / "model"
    )
    peer = NeuralForecast([PatchTST(24, 512, max_steps=1, windows_batch_size=8, **QUIET)], freq="30min")
    peer.fit(table)
    peer.save(str(folder / "peer"), save_dataset=False)
    own = min(longcast("predict", "model", "table.parquet", "--out", "next.csv") for _ in range(2))
    other = min(run(sys.executable, "-c", COLD, folder=folder) for _ in range(2))
    return {"`longcast predict`": shown(*own), "neuralforecast": shown(*other), "Ratio": judged(other[0] / own[0], 2)}


with tempfile.TemporaryDirectory() as root:
    folder = Path(root)
    show_table("interfaces", transposed("Work", {name: of_shape(shape) for name, shape in SHAPES.items()}))
    if given.peer:
        show_table("saved model", [cold_start()])
