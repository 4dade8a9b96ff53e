"""Twenty tasks of fev-bench, scored as its leaderboard scores them: the scaled quantile loss over Chronos-2's.

DATA holds `tasks.json`, `published.csv` and a Parquet file for each task under `data/`.
With --ablate 1, `auto` is also scored with each of its members alone, and without each.
With --without PART, that part of the networks is taken out: see `PARTS`.
With --peer N, each task's first N series are also forecast once by Chronos-2's own pipeline, and both are timed.
"""

import json
import time
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, on_each_core, show, timed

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

    def fit(self, model, history):
        roles = {"target": self.target, "known": self.known, "observed": self.observed, "static": self.static}
        forecaster = lc.Forecaster(model, horizon=self.horizon, time="timestamp", id="id", quantiles=LEVELS, **roles)
        return forecaster.fit(history)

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


def run(task):
    scores, fitted_on, seconds = [], 0, 0.0
    for window in range(task.windows):
        history, ahead = task.split(window)
        started = time.process_time()
        if len(history) > REFIT_AT * fitted_on:
            forecaster, fitted_on = task.fit(given.model, history), len(history)
            for part in forecaster.fitted.predictor._parts if given.ablate else ():
                remember(part)
        forecast = forecaster.predict(history, task.future(ahead)).to_pandas()
        seconds += time.process_time() - started
        scores.append(task.score(history, ahead, forecast))
        whole = forecaster.fitted
        for name, variant in variants(whole) if given.ablate else ():
            forecaster._result = variant
            scores[-1][name] = task.score(
                history, ahead, forecaster.predict(history, task.future(ahead)).to_pandas()
            ).loss
        forecaster._result = whole
    scores = pd.DataFrame(scores)
    coverage = scores.pop("coverage").mean()
    losses = scores.apply(lambda column: column.fillna(scores.loss) if column.name.startswith("without") else column)
    ratios = losses.mean(skipna=False) / task.chronos_2
    row = {"task": task.name, "score": ratios.pop("loss"), "coverage": coverage, "seconds": seconds, **ratios}
    print(json.dumps(row), forecaster.choice, flush=True)
    return row


def beside_chronos(task, pipeline):
    history, ahead = task.split(task.windows - 1)
    forecaster, fitting = timed(lambda: task.fit(given.model, history))
    history, ahead = (rows[rows.id.isin(history.id.unique()[: given.peer])] for rows in (history, ahead))
    _, ours = timed(lambda: forecaster.predict(history, task.future(ahead)).to_pandas())
    columns = ["id", "timestamp", *task.target, *task.known, *task.observed]
    settings = {"id_column": "id", "target": task.target, "prediction_length": task.horizon, "cross_learning": True}
    _, theirs = timed(
        lambda: pipeline.predict_df(history[columns], task.future(ahead), quantile_levels=LEVELS, **settings)
    )
    row = {"task": task.name, "fit s": fitting, "forecast s": ours, "Chronos-2 s": theirs, "times": theirs / ours}
    print(json.dumps(row), flush=True)
    return row


given = arguments(__doc__, tasks=[""], model="auto", ablate=0, without="", peer=0)
if given.without:
    setattr(*PARTS[given.without])
specs = json.loads((given.data / "tasks.json").read_text("utf-8"))
tasks = [Task(given.data, name, **specs[name]) for name in (given.tasks if all(given.tasks) else specs)]
if given.peer:
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2")
    show(table := pd.DataFrame(beside_chronos(task, pipeline) for task in tasks))
    print(table.filter(regex=" s$").sum().round(2).to_string())
else:
    show(table := pd.DataFrame(on_each_core(run, tasks)))
    ratios = table.drop(columns=["task", "coverage", "seconds"])
    ratios = ratios.apply(lambda column: column.fillna(table.score) if column.name.startswith("without") else column)
    print(np.exp(np.log(ratios).mean()).round(3).to_string())
    print(f"Mean gap in coverage: {(table.coverage - 0.8).abs().mean():.3f}. Seconds: {table.seconds.sum():.0f}")
