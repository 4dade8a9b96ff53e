"""Briefly training a fitted model on recent data, and judging the result on the newest of it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from longcast.data.panel import Panel
from longcast.model.fitted import Fitted, transformed
from longcast.output.calibration import calibrate
from longcast.output.holdout import Holdout
from longcast.predictors.base import Predictor

STEPS, HOLDOUT_WINDOWS = 150, 256
LUCK, LEAST_GAIN = 0.3, 0.02  # the share of its error that a model may gain by luck on one horizon; and on very many


class Contest:
    """On each series' steps after `train_ends`."""

    def __init__(self, fitted: Fitted, panel: Panel, train_ends: np.ndarray) -> None:
        self.fitted, self.panel, self.train_ends = fitted, transformed(panel, fitted.request), train_ends
        windows = min(fitted.predictor.affordable_windows, HOLDOUT_WINDOWS)
        self.holdout = Holdout.of(self.panel, train_ends, fitted.problem, windows)
        self.margin = 1 - max(LUCK / max(self.holdout.horizons, 1) ** 0.5, LEAST_GAIN)

    def error(self, fitted: Fitted) -> float:
        return self.holdout.absolute_error(self._forecast(fitted.predictor))

    def challenger(self, steps: int = STEPS) -> Fitted | None:
        """The model, tuned on the steps before. None if it has nothing to tune, or there is too little data."""
        if not steps or self.train_ends.max() < 2 or not self.holdout.weight.any():
            return None
        plain = {"checkpoint": None, "time_limit": None, "patience": None, "growing_lookback": False, "progress": False}
        training = self.fitted.request.training.replace(steps=steps, weight_decay=0.0, **plain)
        new = self.fitted.predictor.tuned(replace(self.panel, ends=self.train_ends), training)
        if new is self.fitted.predictor:
            return None
        new.factors = calibrate(self.holdout, self._forecast(new))[0] if training.calibrate else None
        return _having_read(replace(self.fitted, predictor=new), self.panel, self.train_ends)

    def _forecast(self, predictor: Predictor[Any]) -> np.ndarray:
        return predictor.uncalibrated(self.panel, self.holdout.origins, self.fitted.problem.horizon)


def _having_read(fitted: Fitted, panel: Panel, train_ends: np.ndarray) -> Fitted:
    """So that a backtest does not score the new weights on what they learnt from."""
    every = np.arange(len(train_ends))
    trained, seen = (panel.timeline.instants(every, ends - 1) for ends in (train_ends, panel.ends))
    earlier = pd.DataFrame({"trained": fitted.trained_until, "seen": fitted.seen_until}, fitted.series)
    now = pd.DataFrame({"trained": trained, "seen": seen}, panel.timeline.hashes())
    read = pd.concat([earlier, now]).groupby(level=0).max()
    until = {f"{name}_until": column.to_numpy() for name, column in read.items()}
    return replace(fitted, series=read.index.to_numpy(), **until)
