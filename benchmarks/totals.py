"""Totals and peaks: against exact answers on generated panels, their coverage in backtests, and their cost."""

import resource
import time
from dataclasses import replace
from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
from common import arguments, show_as_made

import longcast as lc
from longcast.model.sampling import Sampler
from longcast.output.dependence import Dependence

LEVELS = ["q0.1", "q0.5", "q0.9"]
# How much of a surprise lasts to the next step, in a series' own part and in the shared part; and the shared variance.
PROCESSES = [(0, 0, 0.5), (0.7, 0.7, 0.3), (1, 1, 0.5), (0, 0.9, 0.2)]
BACKTESTS = {  # settings, windows, and the questions as method, over and by
    "carparts": (
        {"id": "part", "target": "sales", "horizon": 6},
        4,
        [("total", "horizon", None), ("total", 1, []), ("total", "horizon", [])],
    ),
    "walmart": (
        {"id": ["Store", "Dept"], "target": "Weekly_Sales", "horizon": 6},
        9,  # a whole year
        [
            ("total", "horizon", None),
            ("total", 1, "Store"),
            ("total", 1, "Dept"),
            ("total", "horizon", "Store"),
            ("total", 1, []),
        ],
    ),
    "stallion": (
        {"id": ["agency", "sku"], "time": "date", "target": "volume", "horizon": 6},
        4,
        [
            ("total", "horizon", None),
            ("total", 1, "agency"),
            ("total", 1, "sku"),
            ("total", "horizon", "agency"),
            ("total", 1, []),
        ],
    ),
    "vic_electricity": (
        {"time": "Time", "target": "Demand", "horizon": 48, "timezone": "Australia/Melbourne"},
        365,
        [("total", "horizon", None), ("peak", "horizon", None)],
    ),
}


def continued(random, state, process, steps):
    """`[step, ..., series]` from the last `[..., series + 1]` state, whose first entry is shared; and the next."""
    own, shared, share = process
    kept, values = np.append(shared, np.full(state.shape[-1] - 1, own)), []
    for _ in range(steps):
        state = kept * state + random.normal(size=state.shape)
        values.append(100 + share**0.5 * state[..., :1] + (1 - share) ** 0.5 * state[..., 1:])
    return np.stack(values), state


def generated(model, series=20, length=1500, horizon=14):
    """The distance from the exact quantiles, in widths of the exact 80% interval. `shape` takes the medians' out."""
    for seed, process in enumerate(PROCESSES):
        random = np.random.default_rng(seed)
        past, state = continued(random, np.zeros(series + 1), process, length)
        ahead = continued(random, np.tile(state, (20_000, 1)), process, horizon)[0]
        table = pd.DataFrame(past).rename_axis(index="step", columns="id").stack().rename("y").reset_index()
        forecast = lc.Forecaster(model, horizon=horizon, id="id", time="step", target="y").forecast(table)
        row = {"process": str(process)}
        for (name, reduce), by in product({"total": np.sum, "peak": np.max}.items(), (None, [])):
            exact = np.quantile(reduce(ahead if by is None else ahead.sum(-1, keepdims=True), 0), [0.1, 0.5, 0.9], 0).T
            miss = (getattr(forecast, name)("horizon", by)[LEVELS].to_numpy() - exact) / np.ptp(exact, axis=1)[:, None]
            label = f"{name} of {'each' if by is None else 'all'}"
            row |= {label: np.abs(miss).mean(0).max(), f"{label}: shape": np.abs(miss - miss[:, 1:2]).mean(0).max()}
        yield row


def with_dependence(correlation, share):
    """In place of the learnt one."""

    def fixed(sampler, horizon):
        matrix, count = correlation + (1 - correlation) * np.eye(horizon), len(sampler.columns)
        return Dependence(
            matrix, matrix, np.zeros((count, 0)), np.zeros((1, count), int), np.array([share]), np.zeros((0, 0))
        )

    return mock.patch.object(Sampler, "_dependence", fixed)


def scored(name, backtest):
    """Steps and series that move as one have the summed quantiles for their own."""
    for method, over, by in BACKTESTS[name][2]:
        ours = lc.score(getattr(backtest, method)(over, by)).iloc[0]
        row = {"data": name, "question": f"{method} over {over} by {by}", "count": int(ours["points"])}
        row |= {"coverage": ours["coverage"], "loss": ours["wql"]}
        for other, dependence in {"summed": (1, 1), "independent": (0, 0)}.items():
            with with_dependence(*dependence):
                theirs = lc.score(getattr(replace(backtest), method)(over, by)).iloc[0]
            row |= {other: theirs["coverage"], f"{other}: loss": theirs["wql"]}
        yield row | {"q0.9 held": ours["q0.9_held"], "mean's bias": ours["mean_bias"], "at": ours.get("at_error")}


def backtested(folder, model, name):
    settings, windows, _ = BACKTESTS[name]
    return lc.Forecaster(model, **settings).backtest(pd.read_parquet(folder / f"{name}.parquet"), windows)


def cost(series=30_000, length=112, horizon=28):
    random = np.random.default_rng(0)
    rates = random.lognormal(0, 1, (series, 1)) * random.lognormal(0, 0.2, length)
    ids = pd.MultiIndex.from_product([range(10), range(series // 10), pd.date_range("2024", periods=length)])
    table = ids.to_frame(index=False, name=["store", "item", "date"]).assign(sales=random.poisson(rates).ravel())
    forecast = lc.Forecaster("linear", horizon=horizon, id=["store", "item"]).forecast(table)  # any model would do
    for method, over, by in [*product(["total"], ["horizon", "MS"], [None, "store", "item", []]), ("peak", "W", None)]:
        start = time.process_time()
        rows = len(getattr(replace(forecast), method)(over, by))  # a copy, which shares no work with the last
        seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        yield {"question": f"{method} over {over} by {by}", "rows": rows, "seconds": seconds, "peak GB so far": peak}


if __name__ == "__main__":
    given = arguments(__doc__, model="auto", parts=["generated", *BACKTESTS, "cost"])
    for part in given.parts:
        if part in BACKTESTS:
            show_as_made(scored(part, backtested(given.data, given.model, part)))
        else:
            show_as_made(generated(given.model) if part == "generated" else cost())
