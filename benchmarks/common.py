"""What the benchmarks share: the data folder, timing, and the standard long-horizon protocol."""

import argparse
import logging
import statistics
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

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


def show(rows):
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format), flush=True)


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
        if table["date"].duplicated().any():
            table["date"] = np.arange(len(table))
        values = table.drop(columns="date")
        table[values.columns] = (values - values[:train].mean()) / values[:train].std(ddof=0)
        return cls(table[:end], list(values), train, test)

    def fit(self, horizon, model="timer-xl", **training):
        training = lc.Training(validation=self.test - self.train, **training)
        return lc.Forecaster(model, horizon=horizon, target=self.targets, training=training).fit(
            self.table[: self.test]
        )

    def score(self, forecaster):
        backtest = forecaster.backtest(
            self.table, windows=len(self.table) - self.test - forecaster.horizon + 1, stride=1
        )
        assert not backtest.refitted
        return {name: backtest.metrics[name] for name in ("mse", "mae", "coverage")}
