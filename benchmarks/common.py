"""What the benchmarks share: the data folder, timing, and the standard long-horizon protocol."""

import argparse
import logging
import multiprocessing
import re
import resource
import statistics
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import longcast as lc

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)


def arguments(description, **options):
    """Parse the data folder, and a flag for each option with its default."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of Parquet files that docs/benchmarks.md lists")
    for name, default in options.items():
        several = {"nargs": "+", "type": type(default[0])} if isinstance(default, list) else {"type": type(default)}
        parser.add_argument(f"--{name}", default=default, **several)
    return parser.parse_args()


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def median_seconds(work, repeats):
    work()
    return statistics.median(timed(work)[1] for _ in range(repeats))


def isolated(work, *given):
    """What `work` returns in a process of its own, and the MB by which that process grew at its peak. Linux only."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_with_growth, work, *given).result()


def _with_growth(work, *given):
    lc.Forecaster("timer-xl", horizon=1, training=lc.Training(steps=1)).fit(pd.DataFrame({"step": range(9), "y": 1.0}))
    before = psutil.Process().memory_info().rss / 2**20
    return work(*given), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 - before


def on_each_core(work, jobs):
    """For scores, never for times."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork"), initializer=_one_thread) as pool:
        yield from pool.map(work, jobs)


def _one_thread():
    import torch

    torch.set_num_threads(1)


@contextmanager
def server(folder):
    """A client of a real server for the folder's `model`, and its process id. It is killed at the end."""
    import httpx

    command = [sys.executable, "-m", "longcast", "serve", "model", "--port", "0", "--state", "state"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            address, limits = re.search(r"http://[\d.:]+", process.stderr.readline())[0], httpx.Limits()
            yield httpx.Client(base_url=address, timeout=120, trust_env=False, limits=limits), process.pid
        finally:
            process.kill()


def show(rows):
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format), flush=True)


def show_as_made(rows):
    """Each row at once on standard error, and then the table."""
    made = []
    for row in rows:
        print(*(f"{value:.4g}" if isinstance(value, float) else value for value in row.values()), file=sys.stderr)
        made.append(row)
    show(made)


def show_table(name, rows):
    """Each row at once on standard error, and then all as Markdown, under the mark that docs/speed.md has for them."""
    made = []
    for row in rows:
        made.append({column: figure(value) if isinstance(value, float) else value for column, value in row.items()})
        print(*made[-1].values(), sep=" | ", file=sys.stderr)
    columns = list(dict.fromkeys(column for row in made for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in made)]
    print(f"<!-- {name} -->", *(f"| {' | '.join(map(str, line))} |" for line in lines), "", sep="\n", flush=True)


def transposed(first, columns):
    """Rows for `show_table`, from a dict of cells for each column."""
    names = dict.fromkeys(name for cells in columns.values() for name in cells)
    return [{first: name, **{column: cells.get(name, "") for column, cells in columns.items()}} for name in names]


def figure(value):
    """With two digits or more, and no exponent."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}" if value >= 0.995 else f"{value:.2f}"


def judged(ratio, least=0, most=np.inf):
    """In bold if it misses its target."""
    if least <= ratio <= most:
        return figure(ratio)
    return f"**{ratio:.3g}**" if figure(ratio) in map(figure, (least, most)) else f"**{figure(ratio)}**"


@dataclass
class LongHorizon:
    """Columns standardised on the training rows, every test window at stride 1, and errors on that scale."""

    table: pd.DataFrame
    targets: list[str]
    train: int
    test: int  # the first test row

    @classmethod
    def load(cls, folder, name):
        table = pd.read_parquet(folder / f"{name}.parquet")
        borders = {"ETTh1": (8640, 11520, 14400), "ETTm1": (34560, 46080, 57600)}
        train, test, end = borders.get(name) or (int(0.7 * len(table)), len(table) - int(0.2 * len(table)), len(table))
        table = table.rename(columns={"timestamp": "date"})
        if table["date"].duplicated().any():
            table["date"] = np.arange(len(table))
        values = table.drop(columns="date")
        table[values.columns] = (values - values[:train].mean()) / values[:train].std(ddof=0)
        return cls(table[:end], list(values), train, test)

    def before_test(self):
        """The same protocol with the validation rows as its test, for choosing settings."""
        return replace(self, table=self.table[: self.test], train=int(0.85 * self.train), test=self.train)

    def fit(self, horizon, model="timer-xl", lookback=None, **training):
        training = lc.Training(validation=self.test - self.train, **training)
        forecaster = lc.Forecaster(model, horizon=horizon, target=self.targets, lookback=lookback, training=training)
        return forecaster.fit(self.table[: self.test])

    def score(self, forecaster, stride=1):
        windows = (len(self.table) - self.test - forecaster.horizon) // stride + 1
        backtest = forecaster.backtest(self.table, windows=windows, stride=stride)
        assert not backtest.refitted
        actual, mean = backtest.truth.actual, backtest.mean if backtest.learnt_mean else backtest.median
        return {"mse": np.nanmean((mean - actual) ** 2), "mae": np.nanmean(np.abs(backtest.median - actual))}
