"""Hierarchies: the quantile loss over all levels, and the time to reconcile, beside hierarchicalforecast's MinT.

Run it with `--who peer` where hierarchicalforecast and statsforecast are installed, and with `--who auto` for ours.
The peer is set up as its own guide has it: AutoETS, MinTrace with `mint_shrink`, and normal intervals.
Both are fitted afresh for each window.
"""

import argparse
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

LEVELS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
COLUMNS = [f"q{level}" for level in LEVELS]
TASKS = {  # ids, time, target, step, season, horizon
    "labour": (["state", "sex", "status"], "month", "employed", "MS", 12, 8),
    "wiki2": (["language", "access", "agent", "page"], "date", "views", "D", 7, 7),
}


def ours(model, table, ids, time_column, target, step, season, horizon):
    """Rows of every level, and the seconds of reconciling, with and without the table of their quantiles."""
    import longcast as lc
    from longcast.model import hierarchy

    levels = tuple(tuple(ids[:depth]) for depth in range(len(ids)))
    roles = {"id": ids, "time": time_column, "target": target}
    with mock.patch.object(hierarchy, "reconciled", wraps=hierarchy.reconciled) as spy:
        lc.Forecaster(model, horizon=horizon, quantiles=LEVELS, hierarchy=levels, **roles).forecast(table)
    reconciled = partial(hierarchy.reconciled, *spy.call_args.args)
    rows, seconds = best_of_three(lambda: replace(reconciled(), hierarchy=levels).all_levels())
    names = rows[ids].apply(lambda own: "/".join(["all", *map(str, own.dropna())]), axis=1)
    return rows.assign(unique_id=names, ds=rows[time_column]), {"s": seconds, "no table": best_of_three(reconciled)[1]}


def best_of_three(work):
    """What it returns, and the least processor time that it took."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def peer(table, ids, time_column, target, step, season, horizon):
    from hierarchicalforecast.core import HierarchicalReconciliation
    from hierarchicalforecast.methods import MinTrace
    from hierarchicalforecast.utils import aggregate
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    table = table.rename(columns={time_column: "ds", target: "y"}).astype(dict.fromkeys(ids, str)).assign(top="all")
    every, summing, tags = aggregate(table, [["top", *ids[:depth]] for depth in range(len(ids) + 1)])
    engine, widths = StatsForecast([AutoETS(season_length=season)], freq=step), [20, 40, 60, 80]
    base = engine.forecast(df=every, h=horizon, fitted=True, level=widths)
    given = {"Y_hat_df": base, "Y_df": engine.forecast_fitted_values(), "S_df": summing, "tags": tags, "level": widths}
    rows, seconds = best_of_three(
        lambda: HierarchicalReconciliation([MinTrace(method="mint_shrink")]).reconcile(**given)
    )
    name = "AutoETS/MinTrace_method-mint_shrink"
    theirs = [*(f"{name}-lo-{width}" for width in widths[::-1]), name, *(f"{name}-hi-{width}" for width in widths)]
    return rows.rename(columns=dict(zip(theirs, COLUMNS, strict=True))), {"s": seconds}


def loss_by_depth(rows, table, ids, time_column, target):
    """Twice the mean pinball loss over the mean of the truth, for each level of the hierarchy."""
    losses = []
    for depth in range(len(ids) + 1):
        names = table[ids[:depth]].astype(str).apply(lambda own: "/".join(["all", *own]), axis=1) if depth else "all"
        truth = table.assign(unique_id=names, ds=table[time_column]).groupby(["unique_id", "ds"])[target].sum()
        own = rows[["unique_id", "ds", *COLUMNS]].merge(truth.reset_index())
        assert len(own) == len(truth)
        miss = own[[target]].to_numpy() - own[COLUMNS].to_numpy()
        losses.append(2 * np.maximum(miss * LEVELS, miss * np.subtract(LEVELS, 1)).mean() / own[target].abs().mean())
    return losses


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--who", default="auto", help="'peer', or one of our models")
    parser.add_argument("--windows", type=int, default=5, help="the table's last horizon, and so many less one before")
    parser.add_argument("--tasks", nargs="+", default=list(TASKS))
    given = parser.parse_args()
    for name in given.tasks:
        ids, time_column, target, _, _, horizon = task = TASKS[name]
        table, results = pd.read_parquet(given.data / f"{name}.parquet"), []
        dates = np.sort(table[time_column].unique())
        forecast = peer if given.who == "peer" else partial(ours, given.who)
        for ahead in dates[-horizon * given.windows :].reshape(-1, horizon):
            rows, seconds = forecast(table[table[time_column] < ahead[0]], *task)
            losses = loss_by_depth(rows, table[table[time_column].isin(ahead)], ids, time_column, target)
            results.append({"from": str(ahead[0])[:10], "loss": np.mean(losses), **seconds, **dict(enumerate(losses))})
        results = pd.DataFrame(results).set_index("from")
        results.loc["mean"] = results.mean()
        print(name, results.to_string(float_format="{:.4g}".format), sep="\n", flush=True)
