"""Briefly training a fitted model on recent data, and keeping the result only if it wins on the newest of it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from longcast.data.panel import Panel
from longcast.fitted import Fitted, transformed
from longcast.predictors.calibration import calibrate
from longcast.predictors.trial import Trial

STEPS = 100
MARGIN = 0.98  # a smaller gain is as likely to be luck
TRIAL_WINDOWS = 256


def tuned(fitted: Fitted, panel: Panel, train_ends: np.ndarray, steps: int = STEPS) -> tuple[Fitted, float]:
    """The better of the two, and the tuned model's held-out error over the old one's; NaN if there was no contest."""
    old, problem, panel = fitted.predictor, fitted.problem, transformed(panel, fitted.request)
    trial = Trial.of(panel, train_ends, problem, min(old.affordable_windows, TRIAL_WINDOWS))
    if not steps or train_ends.max() < 2 or not trial.weight.any():
        return fitted, np.nan
    plain = {"checkpoint": None, "time_limit": None, "patience": None, "growing_lookback": False, "progress": False}
    training = fitted.request.training.replace(steps=steps, weight_decay=0.0, **plain)
    new = old.tuned(replace(panel, ends=train_ends), training)
    if new is old:
        return fitted, np.nan
    before, after = (model.uncalibrated(panel, trial.origins, problem.horizon) for model in (old, new))
    ratio = trial.absolute_error(after) / (trial.absolute_error(before) or np.nan)
    if not ratio < MARGIN:
        return fitted, ratio
    new.factors = calibrate(trial, after)[0] if training.calibrate else None
    return _having_read(replace(fitted, predictor=new), panel, train_ends), ratio


def _having_read(fitted: Fitted, panel: Panel, train_ends: np.ndarray) -> Fitted:
    """So that a backtest does not score the new weights on what they learnt from."""
    every = np.arange(len(train_ends))
    trained, seen = (panel.timeline.instants(every, ends - 1) for ends in (train_ends, panel.ends))
    earlier = pd.DataFrame({"trained": fitted.trained_until, "seen": fitted.seen_until}, fitted.series)
    now = pd.DataFrame({"trained": trained, "seen": seen}, panel.timeline.hashes())
    read = pd.concat([earlier, now]).groupby(level=0).max()
    until = {f"{name}_until": column.to_numpy() for name, column in read.items()}
    return replace(fitted, series=read.index.to_numpy(), **until)
