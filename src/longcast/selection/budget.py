"""Sharing one fit's time limit and checkpoint among the models that it tries."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from longcast.data.panel import Panel
from longcast.output.holdout import Holdout
from longcast.predictors.base import Predictor
from longcast.selection.auto import Auto
from longcast.training.settings import Training

HURRIED, WINDOWS_A_SECOND = 20, 16  # under this many seconds, one network does better than a share for each of several
KEPT_BACK = 0.1  # of the time, for forecasting the held-out data and blending
PRETRAINED_WINDOWS = 16  # of each series


class Budget:
    def __init__(self, training: Training, started: float) -> None:
        self.training = training
        self.shared = 0
        limit = training.time_limit or math.inf
        self.deadline = started + limit * (1 - KEPT_BACK)
        self.hurried = limit < HURRIED
        self.windows = int(min(32 + WINDOWS_A_SECOND * limit, 2**31))

    @property
    def left(self) -> float:
        return self.deadline - time.perf_counter()

    def share(self, among: int) -> Training:
        """The settings for the next of so many networks. What one does not use passes to the others."""
        self.shared += 1
        training = self.training.within(self.left / among)
        if training.checkpoint and self.shared > 1:
            training = training.replace(checkpoint=f"{training.checkpoint}.{self.shared}")
        return training


def pretrained_windows(config: Auto, models: Sequence[Predictor[Any]], panel: Panel) -> int:
    """The held-out forecasts that each pretrained model makes. Unless the user says, wide or long tables get fewer."""
    windows = (config.pretrained_budget or PRETRAINED_WINDOWS) * int(np.count_nonzero(panel.ends)) // len(models)
    if not config.pretrained_budget:
        windows = min(windows, *(model.affordable_windows for model in models))
    return max(windows, 1)


def forecast_for(
    seconds: float, predictors: Sequence[Predictor[Any]], panel: Panel, holdout: Holdout
) -> tuple[Holdout, np.ndarray]:
    """As many whole dates of the holdout as there is time for, at least one; and each predictor's forecasts of them."""
    started, horizon = time.perf_counter(), holdout.actual.shape[1]
    dates, date = np.unique(panel.timeline.instants(*holdout.origins), return_inverse=True)
    turn = np.random.default_rng(0).permutation(len(dates))[date]
    places, made = [], []
    done, count = 0, 1 if math.isfinite(seconds) else max(len(dates), 1)
    while count > 0:
        places.append(np.flatnonzero((turn >= done) & (turn < done + count)))
        made.append(np.stack([each.predict(panel, holdout.origins.take(places[-1]), horizon) for each in predictors]))
        done += count
        spent = time.perf_counter() - started + 1e-9
        count = int(min(len(dates) - done, done, (seconds - spent) / spent * done))
    kept = np.concatenate(places)
    part = replace(holdout.take(np.sort(kept)), horizons=min(holdout.horizons, len(kept)))
    return part, np.concatenate(made, 1)[:, np.argsort(kept)]
