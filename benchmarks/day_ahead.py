"""Daily 10:00 forecasts of tomorrow's demand in Victoria, in local time, with a fresh fit each month.

It times the one command, and then checks the last month against `predict` on the table as it stood at each cutoff.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from common import arguments, show, timed

import longcast as lc

given = arguments(__doc__, model="auto", start="2013-12-31 10:00")
path, zone = given.data / "vic_electricity.parquet", "Australia/Melbourne"
job = {"time": "Time", "target": "Demand", "known": "Holiday", "observed": "Temperature", "horizon": "1D", "gap": 27}
schedule = {"model": given.model, "timezone": zone, "start": given.start, "stride": "1D", "refit": "MS"}

with tempfile.TemporaryDirectory() as folder:
    out = Path(folder) / "forecasts.parquet"
    flags = [f"--{name}={value}" for name, value in (job | schedule | {"show": "forecasts", "out": out}).items()]
    _, seconds = timed(lambda: subprocess.run([sys.executable, "-m", "longcast", "backtest", path, *flags], check=True))
    rows = pd.read_parquet(out)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)

table, levels = lc.read(path, timezone=zone), ["q0.1", "q0.5", "q0.9"]
last_month = rows[rows.cutoff.dt.strftime("%Y-%m") == rows.cutoff.max().strftime("%Y-%m")]
forecaster = lc.Forecaster(given.model, **job).fit(table[table.Time <= last_month.cutoff.min()])
differences = []
for cutoff, fold in last_month.groupby("cutoff"):
    alone = forecaster.predict(table[table.Time <= cutoff], table[["Time", "Holiday"]]).to_pandas()
    assert alone.Time.tolist() == fold.Time.tolist()
    differences.append(abs(alone[levels].to_numpy() / fold[levels].to_numpy() - 1).max())

result = {
    "windows": rows.cutoff.nunique(),
    "seconds": seconds,
    "processor s": usage.ru_utime + usage.ru_stime,
    "mae": (rows.forecast - rows.actual).abs().mean(),
    "coverage": rows.actual.between(rows["q0.1"], rows["q0.9"]).mean(),
    "largest relative difference from predict": max(differences),
}
show([result])
