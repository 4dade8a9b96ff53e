"""How fast `read` is beside pyarrow, and how it scales.

python benchmarks/reading.py [--rows 10000000]
python benchmarks/reading.py --shapes          # a small file, a wide one, times across the columns; and writing
python benchmarks/reading.py FOLDER            # rows and span of each file in it
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from longcast.errors import LongcastError
from longcast.tables import Reading, parse_times, read, time_columns, write

READERS = {"pyarrow": "csv.read_csv(path).to_pandas()", "longcast": "read(path)"}
# Each reading gets a fresh process, so that its peak memory is its own. VmHWM needs Linux.
TRIAL = """
import re, sys, time
from pathlib import Path
from pyarrow import csv
from longcast.tables import read
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024
path, before, start = sys.argv[1], peak(), time.perf_counter()
{reader}
print([time.perf_counter() - start, peak() - before])
"""


def write_panel(path: Path, series: int, steps: int) -> None:
    random = np.random.default_rng(0)
    columns = {
        "store": pa.array([f"s{number}" for number in range(series)]).take(np.repeat(np.arange(series), steps)),
        "time": np.tile(pd.date_range("2000", periods=steps, freq="min", unit="s"), series),
        "sales": random.uniform(0, 1000, series * steps).round(2),
        "visits": random.integers(0, 500, series * steps),
    }
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))


def measure(reader: str, path: Path) -> tuple[float, float]:
    """Seconds and added peak megabytes, the best of three."""
    command = [sys.executable, "-c", TRIAL.format(reader=READERS[reader]), str(path)]
    seconds, megabytes = np.min([json.loads(subprocess.check_output(command)) for _ in range(3)], axis=0)
    return seconds, megabytes


def compare(rows: int) -> None:
    steps = rows // 1000
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "panel.csv")
        write_panel(path, 1000, steps)
        (theirs, their_peak), (ours, peak) = measure("pyarrow", path), measure("longcast", path)
        print(f"{rows:,} rows, {path.stat().st_size / 1e6:.0f} MB")
        print(f"pyarrow   {theirs:.2f} s, {their_peak:.0f} MB")
        print(f"longcast  {ours:.2f} s, {peak:.0f} MB: {ours / theirs:.2f}x the time")
        for grown, shape in {"steps": (1000, steps // 10), "series": (100, steps)}.items():
            write_panel(path, *shape)
            seconds, megabytes = measure("longcast", path)
            print(f"10x the {grown}: {ours / seconds:.1f}x the time, {peak / megabytes:.1f}x the memory")


def shapes() -> None:
    """Processor time, which a busy machine distorts least."""
    random, days = np.random.default_rng(0), pd.date_range("2000", periods=5000, name="date")
    sales = [",".join(map(str, random.poisson(3 * mean, 2000))) for mean in range(20)]
    header = ",".join(["item", *days[:2000].astype(str)])
    texts = {
        "150 rows": pd.DataFrame({"y": random.normal(100, 9, 150).round(2)}, days[:150]).to_csv(),
        "5,000 rows by 200 columns": pd.DataFrame(random.normal(100, 9, (5000, 200)).round(2), days).to_csv(),
        "30,000 series by 2,000 days": "\n".join([header, *(f"s{n},{sales[n % 20]}" for n in range(30_000))]),
    }
    with tempfile.TemporaryDirectory() as folder:
        for (shape, text), repeats in zip(texts.items(), (50, 5, 1), strict=True):
            (path := Path(folder, "table.csv")).write_text(text)
            theirs, ours = (
                1000 * min(timeit.repeat(reader, timer=time.process_time, number=1, repeat=repeats))
                for reader in (lambda: csv.read_csv(path).to_pandas(), lambda: read(path))
            )
            print(f"{shape}: pyarrow {theirs:,.1f} ms, longcast {ours:,.1f} ms")


def writing(series: int = 10_000, horizon: int = 14) -> None:
    random, days = np.random.default_rng(0), pd.date_range("2020", periods=horizon + 1)
    forecast = pd.DataFrame({"id": pd.Index([f"s{number}" for number in range(series)]).repeat(horizon)})
    forecast = forecast.assign(date=np.tile(days[1:], series), cutoff=days[0], target="y")
    forecast[["forecast", "q0.1", "q0.5", "q0.9", "mean"]] = 100 * random.random((len(forecast), 5))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "next.csv")
        theirs, ours = (
            min(timeit.repeat(writer, timer=time.process_time, number=1, repeat=3))
            for writer in (lambda: forecast.to_csv(path, index=False), lambda: write(forecast, path))
        )
    print(f"Writing {len(forecast):,} rows: pandas {theirs:.2f} s, longcast {ours:.2f} s")


def survey(folder: Path) -> None:
    for path in sorted(path for path in folder.iterdir() if path.suffix != ".md"):
        try:
            frame = read(path)
            spans = {name: parse_times(frame[name], Reading()) for name in time_columns(frame)[:1]}
        except LongcastError as error:
            print(f"{path.name}: {error}")
            continue
        span = "".join(f", {name!r} from {times.min()} to {times.max()}" for name, times in spans.items())
        print(f"{path.name}: {len(frame):,} rows{span}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--shapes", action="store_true")
    arguments = parser.parse_args()
    if arguments.folder:
        survey(arguments.folder)
    elif arguments.shapes:
        shapes()
        writing()
    else:
        compare(arguments.rows)
