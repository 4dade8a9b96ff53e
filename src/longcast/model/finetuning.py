"""Briefly training a fitted model on recent data, and judging the result on the newest of it."""

import math
import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from longcast.data.panel import Panel
from longcast.errors import LongcastError, LongcastWarning
from longcast.ingest.source import Source
from longcast.ingest.split import Validation, split_targets
from longcast.model.fitted import Fitted
from longcast.output.stage import transformed
from longcast.predictors.base import Predictor
from longcast.predictors.protocols import Finetunable, finetuned
from longcast.selection.budget import forecast_for

STEPS, HOLDOUT_WINDOWS = 150, 256
LUCK, LEAST_GAIN = 0.3, 0.02  # the share of its error that a model may gain by luck on one horizon; and on very many
JUDGING = 0.2  # of a time limit, at most, for each model's held-out forecasts


def finetune_model(
    fitted: Fitted, source: Source, steps: int, validation: Validation, time_limit: float | None = None
) -> Fitted:
    """The fine-tuned model if it wins on the table's end; or else the old one, with a warning."""
    starts, ends = source.spans
    if not ends.any():
        raise LongcastError("The table has no target values to learn from. Check it.")
    starts, split, ends = split_targets(source.rows.timeline, starts, ends, validation, fitted.problem.horizon)
    panel = fitted.schema.panel(source, starts, ends, weighted=True)
    if not steps:
        return fitted
    reason = f"{fitted.model.name!r} has no weights to tune. Fit it afresh, or use a model such as 'auto'"
    if isinstance(fitted.predictor, Finetunable):
        seconds = time_limit or fitted.request.training.time_limit or fitted.predictor.finetuning_seconds
        contest = Contest(fitted, panel, np.maximum(split - starts, 0), seconds)
        reason = "there are no weights to tune, or nothing is held out to judge them on. Add data, or fit afresh"
        if challenger := contest.challenger(steps):
            old, new = contest.error(fitted), contest.error(challenger)
            if new < contest.margin * old:
                return challenger
            reason = (
                f"its error on the held-out end was {new / (old or np.nan):.2f} times the old one, and had to be under "
                f"{contest.margin:.2f}. Add data or steps, or fit afresh"
            )
    warnings.warn(f"Fine-tuning changed nothing: {reason}.", LongcastWarning, stacklevel=3)
    return fitted


class Contest:
    """Compares a model with its fine-tuned copy, on each series' steps after `train_ends`, in so many `seconds`."""

    def __init__(self, fitted: Fitted, panel: Panel, train_ends: np.ndarray, seconds: float = math.inf) -> None:
        started = time.perf_counter()
        self.fitted = fitted
        self.panel = transformed(panel, fitted.output.log1p)
        self.train_ends = train_ends
        windows = min(fitted.predictor.affordable_windows, HOLDOUT_WINDOWS)
        holdout = fitted.output.holdout(self.panel, train_ends, fitted.problem, windows)
        self.holdout, (forecast,) = forecast_for(JUDGING * seconds, [fitted.predictor], self.panel, holdout)
        self.forecasts = {fitted.predictor: forecast}
        self.margin = 1 - max(LUCK / max(self.holdout.horizons, 1) ** 0.5, LEAST_GAIN)
        # The challenger's forecasts will take as long as these.
        self.time_limit = max(seconds - 2 * (time.perf_counter() - started), 1e-3) if seconds < math.inf else None

    def error(self, fitted: Fitted) -> float:
        return self.holdout.absolute_error(self._forecast(fitted.predictor))

    def challenger(self, steps: int = STEPS) -> Fitted | None:
        """The model, fine-tuned on the steps before. None if it has nothing to tune, or there is too little data."""
        fitted = self.fitted
        if self.train_ends.max() < 2 or not self.holdout.weight.any():
            return None
        plain = {"checkpoint": None, "patience": None, "growing_lookback": False, "progress": False}
        training = fitted.request.training.replace(steps=steps, time_limit=self.time_limit, weight_decay=0.0, **plain)
        new = finetuned(fitted.predictor, replace(self.panel, ends=self.train_ends), training)
        if new is fitted.predictor:
            return None
        output = fitted.output.uncalibrated()
        if training.calibrate:
            output, _ = output.calibrated_on(self.holdout, self._forecast(new), self.panel.timeline, new.confidence)
        return _having_read(replace(fitted, predictor=new, output=output), self.panel, self.train_ends)

    def _forecast(self, predictor: Predictor[Any]) -> np.ndarray:
        if predictor not in self.forecasts:
            self.forecasts[predictor] = predictor.predict(self.panel, self.holdout.origins, self.fitted.problem.horizon)
        return self.forecasts[predictor]


def _having_read(fitted: Fitted, panel: Panel, train_ends: np.ndarray) -> Fitted:
    """So that a backtest does not score the new weights on what they learnt from."""
    every = np.arange(len(train_ends))
    trained, seen = (panel.timeline.instants(every, ends - 1) for ends in (train_ends, panel.ends))
    earlier = pd.DataFrame({"trained": fitted.trained_until, "seen": fitted.seen_until}, fitted.series)
    now = pd.DataFrame({"trained": trained, "seen": seen}, panel.timeline.hashes())
    read = pd.concat([earlier, now]).groupby(level=0).max()
    until = {f"{name}_until": column.to_numpy() for name, column in read.items()}
    return replace(fitted, series=read.index.to_numpy(), **until)
