"""Twenty tasks of fev-bench, scored as its leaderboard scores them: the scaled quantile loss over Chronos-2's.

DATA holds `tasks.json`, `published.csv` and a Parquet file for each task under `data/`.
With --ablate 1, `auto` is also scored with each of its members alone, and without each.
With --without PART, that part of the networks is taken out: see `PARTS`.
With --peer N, each task's first N series are also forecast once by Chronos-2's own pipeline, and both are timed.
With --pipeline 1, that pipeline forecasts every window too, and is scored and timed beside the model.
With --fit-times 1, the first fit is compared with the time of plain `auto` and a Chronos-2 backtest of ten windows.
With --finetune 1, `finetune` follows each fit.
"""

import json
import time
from collections import Counter
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, show
from contestants import FULL_STRENGTH, HELP, OPTIONS, device_of, model_of, pipeline, rows_of

import longcast as lc
from longcast.layers.block import Block
from longcast.networks.timer_xl.lags import LagFeatures
from longcast.selection.blend import Blend

LEVELS = [level / 10 for level in range(1, 10)]
REFIT_AT = 1.25  # the growth of the history at which the model is fitted again
LAGS = LagFeatures.of_target
PARTS = {  # `timer-xl` is trained without the part. `timer-xl-zero` only loses its blocks, and is not trained again
    "blocks": (Block, "_branch", lambda block, x, which: 0 * x),
    "lags": (LagFeatures, "of_target", lambda *given: [0 * lag for lag in LAGS(*given)]),
}


@dataclass
class Task:
    folder: Path
    name: str
    horizon: int
    windows: int
    season: int
    target: list
    known: list = field(default_factory=list)
    observed: list = field(default_factory=list)
    static: list = field(default_factory=list)

    @cached_property
    def table(self):
        return pd.read_parquet(self.folder / "data" / f"{self.name}.parquet").sort_values(["id", "timestamp"])

    def split(self, window):
        """The history and the steps ahead, of the series that have both."""
        left = self.table.groupby("id").cumcount(ascending=False) - (self.windows - window) * self.horizon
        usable = left.groupby(self.table.id).transform("max") >= 0
        return self.table[usable & (left >= 0)], self.table[usable & (left < 0) & (left >= -self.horizon)]

    def forecaster(self, model):
        roles = {"target": self.target, "known": self.known, "observed": self.observed, "static": self.static}
        settings = {"horizon": self.horizon, "quantiles": LEVELS, "training": lc.Training(device=device_of(given))}
        return lc.Forecaster(model, time="timestamp", id="id", as_of="own", **settings, **roles)

    def by_pipeline(self, history, ahead):
        columns = ["id", "timestamp", *self.target, *self.known, *self.observed]
        settings = {"id_column": "id", "target": self.target, "prediction_length": self.horizon, **FULL_STRENGTH}
        forecast = pipeline(given.weights, given.device).predict_df(history[columns], self.future(ahead), **settings)
        return forecast.rename(columns={"target_name": "target"} | {str(level): f"q{level}" for level in LEVELS})

    def future(self, ahead):
        return ahead[["id", "timestamp", *self.known]] if self.known else None

    def score(self, history, ahead, forecast):
        """The scaled quantile loss and the 80% interval's coverage, averaged over the targets."""
        scales = history.groupby("id")[self.target].diff(self.season).abs().groupby(history.id).mean()
        keys = ["id", "target"]
        scales = scales.rename_axis(columns="target").stack().rename("scale").loc[lambda scale: scale > 0]
        truth = ahead[["id", "timestamp", *self.target]].rename(columns=lambda c: f"_{c}" if c in self.target else c)
        truth = truth.melt(["id", "timestamp"], var_name="target", value_name="actual").dropna()
        rows = truth.assign(target=truth.target.str[1:]).join(scales, keys, "inner").merge(forecast, how="left")
        misses = rows[["actual"]].to_numpy(float) - rows[[f"q{level}" for level in LEVELS]].to_numpy()
        assert np.isfinite(misses).all()
        loss = 2 * (misses * (np.array(LEVELS) - (misses < 0))).mean(1) / rows.scale
        inside = (misses[:, 0] >= 0) & (misses[:, -1] <= 0)
        return pd.DataFrame({"loss": loss, "coverage": inside}).groupby(rows.target).mean().mean()

    @property
    def chronos_2(self):
        return pd.read_csv(self.folder / "published.csv").set_index(["task", "model"]).SQL[self.name, "Chronos-2"]


def variants(fitted):
    """The ensemble with each member alone, and without each. The weights and the calibration are not learnt again."""
    ensemble = fitted.predictor
    every = range(len(ensemble.members))
    for index, member in enumerate(ensemble.members):
        label = member.config.name + ", fine-tuned" * getattr(member.config, "finetune", False)
        for name, kept in ((label, [index]), (f"without {label}", [other for other in every if other != index])):
            part = copy(ensemble)
            part.members = tuple(ensemble.members[other] for other in kept)
            part.blend = Blend(ensemble.blend.parameters[:, kept], ensemble.blend.problem)
            if kept:
                yield name, replace(fitted, predictor=part)


def remember(predictor):
    """Each member forecasts a window once, however many variants it is part of."""
    predict, last = predictor.predict, {}

    def remembered(panel, origins, horizon):
        key = panel.timeline.instants(*origins).tobytes(), horizon
        if key not in last:
            last[key] = predict(panel, origins, horizon)
        return last[key].copy()

    predictor.predict = remembered


def clocked(work):
    """On a processor, the time is this process's own, so that tasks can share the machine."""
    clock = time.process_time if given.device == "cpu" else time.perf_counter
    started = clock()
    return work(), clock() - started


def warm_up(task):
    """Imports, loading the weights and starting a GPU are in nobody's time."""
    table = pd.DataFrame({"timestamp": pd.date_range("2024", periods=40), "id": "a", "y": np.arange(40.0)})
    small = replace(task, horizon=2, target=["y"], known=[], observed=[], static=[])
    small.forecaster(model_of(given)).forecast(table)
    if given.pipeline or given.peer:
        small.by_pipeline(table, None)


def fitted(task, history):
    forecaster = task.forecaster(model_of(given)).fit(history)
    return forecaster.finetune(history) if given.finetune else forecaster


def run(task):
    warm_up(task)
    scores, fitted_on, fits, seconds = [], 0, [], Counter()
    for window in range(task.windows):
        history, ahead = task.split(window)
        if len(history) > REFIT_AT * fitted_on:
            (forecaster, spent), fitted_on = clocked(lambda: fitted(task, history)), len(history)
            fits.append(spent)
            for part in forecaster.fitted.predictor._parts if given.ablate else ():
                remember(part)
        forecast, spent = clocked(lambda: forecaster.predict(history, task.future(ahead)).to_pandas())
        seconds["forecast s"] += spent
        scores.append(task.score(history, ahead, forecast))
        if given.pipeline:
            forecast, spent = clocked(lambda: task.by_pipeline(history, ahead))
            seconds["pipeline s"] += spent
            scores[-1]["pipeline"] = task.score(history, ahead, forecast).loss
        whole = forecaster.fitted
        for name, variant in variants(whole) if given.ablate else ():
            forecaster._result = variant
            forecast = forecaster.predict(history, task.future(ahead)).to_pandas()
            scores[-1][name] = task.score(history, ahead, forecast).loss
        forecaster._result = whole
    scores = pd.DataFrame(scores)
    coverage = scores.pop("coverage").mean()
    losses = scores.apply(lambda column: column.fillna(scores.loss) if column.name.startswith("without") else column)
    ratios = losses.mean(skipna=False) / task.chronos_2
    row = {"score": ratios.pop("loss"), **ratios, "coverage": coverage, "fit s": sum(fits), **seconds}
    if given.fit_times:
        row["fit over yardstick"] = fits[0] / yardstick(task)
    return row | {"choice": forecaster.choice}


def yardstick(task):
    """The seconds of plain `auto` and of a Chronos-2 backtest. On a short table, its ten windows overlap."""
    history, _ = task.split(0)
    chronos = task.forecaster({"name": "chronos-2"} | ({"weights": given.weights} if given.weights else {}))
    stride = int(np.clip((history.groupby("id").size().max() - task.horizon) // 20, 1, task.horizon))
    _, backtesting = clocked(lambda: chronos.backtest(history, windows=10, stride=stride))
    return backtesting + clocked(lambda: task.forecaster("auto").fit(history))[1]


def beside_chronos(task):
    warm_up(task)
    history, ahead = task.split(task.windows - 1)
    forecaster, fitting = clocked(lambda: fitted(task, history))
    history, ahead = (rows[rows.id.isin(history.id.unique()[: given.peer])] for rows in (history, ahead))
    _, ours = clocked(lambda: forecaster.predict(history, task.future(ahead)).to_pandas())
    _, theirs = clocked(lambda: task.by_pipeline(history, ahead))
    return {"fit s": fitting, "forecast s": ours, "Chronos-2 s": theirs, "times": theirs / ours}


modes = {"ablate": 0, "without": "", "peer": 0, "pipeline": 0, "fit-times": 0, "finetune": 0}
given = arguments(__doc__ + HELP, tasks=[""], **modes, **OPTIONS)
if given.without:
    setattr(*PARTS[given.without])
specs = json.loads((given.data / "tasks.json").read_text("utf-8"))
tasks = [Task(given.data, name, **specs[name]) for name in (given.tasks if all(given.tasks) else specs)]
tasks.sort(key=lambda task: -len(task.table) * len(task.target))  # so that a long one does not start last
show(table := rows_of(beside_chronos if given.peer else run, tasks, given.processes))
print(table.filter(regex=" s$").sum().round(1).to_string())
if not given.peer:
    ratios = table.drop(columns=["task", "coverage", *table.filter(regex=" s$")])
    ratios = ratios.apply(lambda column: column.fillna(table.score) if column.name.startswith("without") else column)
    show(ratios.agg([lambda column: np.exp(np.log(column).mean()), "max"]).assign(of=["geometric mean", "largest"]))
    print(f"Mean gap in coverage: {(table.coverage - 0.8).abs().mean():.3f}")
