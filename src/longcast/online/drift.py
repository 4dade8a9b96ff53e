"""Scoring a stream's own forecasts as the truth arrives.

Axes: F forecasts, H steps ahead, N targets, Q quantile levels.
"""

import math
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from longcast.explain.samples import RECENT_SHARE, sample_origins
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast
from longcast.online.history import History
from longcast.output.levels import interpolated
from longcast.settings import Settings

KEPT_A_HORIZON = 4  # forecasts that overlap more say nothing new
MEMORY_FORECASTS, MEMORY_STEPS, USUAL_WINDOWS = 16, 100, 256
STRETCH_RATE, HASTE, WIDEST = 0.03, 4, 3.0  # the last is a logarithm


@dataclass(frozen=True)
class Drift:
    """How a stream's latest forecasts have done."""

    detected: bool
    ratio: float  # their error over the usual one
    coverage: float  # the share of their truth that lay within the widest interval
    scored: int  # forecasts, since the stream began
    adaptations: int  # how often the weights were changed


class Scores(Settings):
    usual: float = 0.0  # the mean absolute error on the first history, in each series' deviations; 0 until known
    recent: float = 0.0
    coverage: float = 0.0
    scored: int = 0
    rounds: float = 0.0  # forecasts scored for each series: the stream's clock
    drifting: bool = False
    stretch: tuple[float, ...]  # [Q] the logarithm of a factor on each quantile's distance from the median
    changed: float | None = None  # the round from which an adapting stream learns
    next_attempt: float = 0.0
    wins: int = 0  # of tuned weights, in a row
    adaptations: int = 0


class Issued(NamedTuple):
    origin: int  # a tick
    values: np.ndarray  # [H, N, Q]


def is_drifting(recent: ArrayLike, usual: ArrayLike, was: ArrayLike, threshold: float) -> np.ndarray:
    """Drift ends well below where it begins, so that a half-cured one is still treated."""
    return np.greater(recent, np.where(was, 1 + (threshold - 1) / 3, threshold) * usual)


class Scoreboard:
    def __init__(self, fitted: Fitted, threshold: float, scores: Scores | None = None) -> None:
        self.problem = problem = fitted.problem.replace(levels=fitted.output.watched)
        self.threshold = threshold
        levels = problem.levels
        self.scores = scores or Scores(stretch=[0.0] * len(levels), coverage=levels[-1] - levels[0])
        self.spacing = -(-problem.horizon // KEPT_A_HORIZON)  # the steps of one round
        self.memory = max(MEMORY_FORECASTS, MEMORY_STEPS / self.spacing)  # in rounds
        self.pending: dict[str, tuple[Issued, ...]] = {}
        self.scales: dict[str, np.ndarray] = {}  # [N], fixed when a series is first scored

    def copy(self) -> Self:
        twin = copy(self)
        twin.pending, twin.scales = dict(self.pending), dict(self.scales)
        return twin

    @property
    def drift(self) -> Drift:
        scores = self.scores
        ratio = scores.recent / scores.usual if scores.usual else 1.0
        return Drift(scores.drifting, ratio, scores.coverage, scores.scored, scores.adaptations)

    def measure_usual(self, fitted: Fitted, history: History) -> None:
        """From forecasts of the end of the history."""
        panel, horizon, labels = history.panel(), self.problem.horizon, list(history.tracks)
        origins = sample_origins(
            panel, horizon, min(fitted.predictor.affordable_windows // 4, USUAL_WINDOWS), RECENT_SHARE
        )
        if len(origins.series):
            errors = fitted.before_refit.forecast(panel, origins, horizon).median - panel.after(origins, horizon)
            errors = (
                np.abs(errors[:, self.problem.gap :])
                / np.array([self._scale(history, labels[n]) for n in origins.series])[:, None]
            )
            usual = float(np.nansum(errors) / max(np.count_nonzero(errors == errors), 1))
            self.scores = self.scores.replace(usual=usual, recent=usual)

    def note(self, forecast: Forecast) -> None:
        """Keep it, to be scored once its steps have been read."""
        timeline = forecast.panel.timeline
        labels = timeline.keys.index[forecast.origins.series].tolist()
        inner = interpolated(torch.from_numpy(forecast.values), forecast.levels, self.problem.levels).numpy()
        for name, origin, values in zip(labels, timeline.ticks(*forecast.origins).tolist(), inner, strict=True):
            waiting = self.pending.get(name, ())
            due = not waiting or origin >= waiting[-1].origin + self.spacing * timeline.grid.stride
            if due and len(waiting) <= 2 * KEPT_A_HORIZON:
                self.pending[name] = (*waiting, Issued(origin, values[: self.problem.horizon].copy()))

    def score(self, history: History, labels: list[str]) -> None:
        """Take in those of these series' forecasts whose last step has now been read."""
        ripe = []
        for name in labels:
            track = history.tracks[name]
            while waiting := self.pending.get(name):
                start = (waiting[0].origin - track.first) // history.grid.stride + 1
                if start + len(waiting[0].values) > history.settled(track):
                    break
                values, self.pending[name] = waiting[0].values, waiting[1:]
                if start > 0:
                    actual = track.values[start : start + len(values), : self.problem.targets, None]
                    ripe.append((actual - values) / self._scale(history, name)[:, None])
        misses = np.concatenate(ripe or [np.empty(0)]).reshape(-1, len(self.problem.levels))
        if len(misses := misses[~np.isnan(misses[:, 0])]):
            self._take_in(misses, len(ripe), len(ripe) / len(history.tracks))

    def forget(self, name: str) -> None:
        self.pending.pop(name, None)
        self.scales.pop(name, None)

    def _take_in(self, misses: np.ndarray, count: int, rounds: float) -> None:
        """`[point, Q]`: the truth less each quantile."""
        old, levels = self.scores, np.array(self.problem.levels)
        error, share = float(np.abs(misses[:, self.problem.median]).mean()), -math.expm1(-rounds / self.memory)
        inside = float(np.mean((misses[:, 0] >= 0) & (misses[:, -1] <= 0)))
        usual = old.usual or error
        recent = (1 - share) * (old.recent or usual) + share * error
        drifting = bool(is_drifting(recent, usual, old.drifting, self.threshold))

        # Adaptive conformal inference (Gibbs and Candès, 2021), on the width and not on the level.
        tails, beyond = np.minimum(levels, 1 - levels), (misses * np.sign(levels - 0.5) > 0).mean(0)
        rate = STRETCH_RATE * min(rounds, 4) * (HASTE if drifting else 1)
        stretch = np.clip(old.stretch + rate * (beyond - tails) / np.sqrt(tails), -WIDEST / 2, WIDEST) * (levels != 0.5)
        self.scores = old.replace(
            usual=usual,
            recent=recent,
            coverage=old.coverage + share * (inside - old.coverage),
            scored=old.scored + count,
            rounds=old.rounds + rounds,
            drifting=drifting,
            stretch=stretch.tolist(),
        )

    def _scale(self, history: History, name: str) -> np.ndarray:
        if name not in self.scales:
            values = history.tracks[name].values[:, : self.problem.targets]
            deviation, size = np.nanstd(values, 0), np.nanmax(np.abs(values), 0)
            self.scales[name] = np.where(deviation > 1e-9 * size, deviation, np.where(size > 0, size, 1))
        return self.scales[name]
