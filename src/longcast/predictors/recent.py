"""A ridge regression that is solved afresh for every forecast, on the series' own history up to that moment.

Its examples are the earlier forecasts from the same point of the season, with more weight on the newer ones. So it
follows changes that came after the fit. The scheme is that of LEAR (Lago et al., 2021), with a ridge for the lasso.

Axes: B windows of one target, K examples, L steps of history, H steps ahead, F features, C input channels.
"""

import math
import warnings
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.data.config import LookbackRule, ModelConfig
from longcast.data.panel import Panel
from longcast.data.problem import Problem
from longcast.data.scaling import measure
from longcast.data.windows import Window, WindowSpec
from longcast.errors import LongcastError, LongcastWarning
from longcast.layers.history import filled
from longcast.layers.inputs import as_flags
from longcast.layers.positions import CalendarChannels
from longcast.layers.quantiles import normal_quantiles
from longcast.predictors.rolling import RollingPredictor
from longcast.training.settings import Training

FEWEST_EXAMPLES, MOST_EXAMPLES, MOST_STEPS = 60, 730, 36_000
BINS, INPUT_BINS = 24, 96  # a season enters as this many means; all known inputs together as this many
HALF_LIFE = 250  # examples; tuned, as are the bins, the two below and the gains on the features
KNEE, PENALTY = 2.5, 12.0  # in mean deviations, beyond which values are tamed; in mean squared outcomes


class RecentRidge(ModelConfig):
    """A regression on each series' own recent history. It suits a few long series."""

    name: ClassVar[str] = "recent-ridge"
    lookback_rule = LookbackRule(steps=MOST_STEPS, horizons=0, seasons=0, most=MOST_STEPS)

    @property
    def roles(self) -> tuple[str, ...]:
        return ("known", "observed")  # a static input is the same in all of one series' examples


class RecentRidgePredictor(RollingPredictor[RecentRidge]):
    def __init__(self, config: RecentRidge, problem: Problem) -> None:
        horizon = problem.horizon
        seasons = [season for season in problem.seasons if season > 1]
        self.period = period = min(seasons, default=max(horizon // 2, 1))
        self.long = long = max((season for season in seasons if season <= 14 * period), default=period)
        self.back = math.ceil(horizon / long) * long  # to the last time that looked like the steps ahead
        self.skipped = math.ceil(horizon / period)  # the latest examples, whose outcome is not known yet
        context = max(self.back + 2 * long, 3 * period, 12)
        lookback = min(problem.lookback, context + MOST_EXAMPLES * period, MOST_STEPS)
        super().__init__(config, problem.replace(lookback=lookback))
        self.length = max(lookback, context + self.skipped * period)  # a short window is padded to hold one example
        self.examples = (self.length - context) // period + 1 - self.skipped
        self.spec = WindowSpec(horizon, block=self.length)
        self.calendar = CalendarChannels(problem.replace(flags=()))

    def fit(self, panel: Panel, train_ends: np.ndarray, training: Training) -> None:
        if not self.can_weigh(panel):
            raise LongcastError(
                f"The model {self.config.name!r} learns as it forecasts, when the weights are gone. "
                "Leave out weight=, or use 'linear'."
            )
        if self.examples < FEWEST_EXAMPLES:
            warnings.warn(
                f"The model {self.config.name!r} finds {self.examples} examples in its lookback, and wants "
                f"{FEWEST_EXAMPLES}. Add history, raise lookback, or use 'linear'.",
                LongcastWarning,
                stacklevel=2,
            )

    @staticmethod
    def can_weigh(panel: Panel) -> bool:
        return panel.weights is None or np.nanmin(panel.weights) >= 1

    @property
    def affordable_windows(self) -> int:
        return max(512 // self.problem.targets, 32)

    def _copies(self, ahead: int) -> int:
        """With many inputs, a window's equations are far larger than the window."""
        channels = sum(min(max(slots, 1), 6) for slots in self.problem.known + self.problem.observed)
        return super()._copies(ahead) * (1 + (6 * channels) ** 2 // (8 * self.length))

    def one_pass(self, window: Window) -> Tensor:
        horizon, targets = self.problem.horizon, self.problem.targets
        past = window.past.flatten(0, 1)
        centre = past.nanmean(1, keepdim=True)
        unit = (past - centre).abs().nanmean(1, keepdim=True) * KNEE + 1e-300
        scale = measure(window, self.problem, self.length)  # a history that never moved borrows a typical deviation
        unit = torch.where(scale.flat, scale.deviation * KNEE, unit.view(scale.flat.shape)).flatten(0, 1)
        seen = ~past.isnan()
        # The inverse hyperbolic sine tames spikes, so that least squares lands near the median.
        past = filled(((past - centre) / unit).float().asinh().T, self.long).T * KNEE

        level = self._span(past, -self.period, self.period).mean(-1, keepdim=True)
        x = torch.cat([*self._of_target(past, level), self._of_inputs(window).repeat_interleave(targets, 0)], -1)
        count = self.examples
        x, now, y = x[:, :count], x[:, -1:], (self._span(past, 0, horizon) - level)[:, :count]
        labelled = self._span(seen.float(), 0, horizon).mean(-1) > 0.7
        started = self._span(seen.cumsum(1).clamp(max=1), -self.back, 1)[..., 0]
        weight = ((labelled * started)[:, :count] * 0.5 ** (torch.arange(count).flip(0) / HALF_LIFE))[..., None]

        total = weight.sum(1, keepdim=True) + 1e-6
        mean_x, mean_y = weight.mT @ x / total, weight.mT @ y / total
        x, y = (x - mean_x) * weight.sqrt(), (y - mean_y) * weight.sqrt()
        gram = (x.mT @ x).double()
        size = y.square().mean((1, 2)) * count / total[:, 0, 0] + 1e-4
        gram.diagonal(dim1=1, dim2=2).add_(PENALTY * size[:, None] + 1e-5 * gram.amax((1, 2))[:, None])
        coefficients = torch.cholesky_solve((x.mT @ y).double(), torch.linalg.cholesky(gram)).float()

        median = level[:, -1:] + mean_y + (now - mean_x) @ coefficients
        errors = ((y - x @ coefficients).abs() * weight.sqrt()).sum(1, keepdim=True)
        spread = (1.25 * errors + 0.5) / (total + 0.5)  # with few examples, the series' own deviation
        quantiles = median.mT + spread.mT * torch.tensor(normal_quantiles(self.problem.levels))
        quantiles = centre[..., None] + unit[..., None] * (quantiles / KNEE).clamp(-8, 8).double().sinh()
        return quantiles.unflatten(0, (-1, targets)).transpose(1, 2)

    def _of_target(self, past: Tensor, level: Tensor) -> list[Tensor]:
        horizon, period = self.problem.horizon, self.period
        bins = min(BINS * self.skipped, 2 * BINS)
        earlier = [self._span(past, -self.back - k * self.long, horizon, bins) for k in range(3)]
        lags = [
            self._span(past, -4, 4),
            self._span(past, -period, period, BINS),
            self._span(past, -3 * period, 2 * period, BINS),
            self._span(past, -self.back - period, period, BINS // 4),
            earlier[0],
            (earlier[1] + earlier[2]) / 2,
        ]
        return [level, *(lag - level for lag in lags)]

    def _of_inputs(self, window: Window) -> Tensor:
        problem, horizon, period = self.problem, self.problem.horizon, self.period
        length = self.length + horizon
        calendar = window.calendar[:, :length]
        known = filled(as_flags(window.known[:, :length], problem.known, 6).transpose(0, 1), period).transpose(0, 1)
        known = torch.cat([known, calendar[..., len(problem.cycles) :]], -1)
        observed = as_flags(window.observed, problem.observed, 6)
        known, observed = (x.float().nan_to_num().clamp(-6, 6).mT.contiguous() for x in (known, observed))
        waves = self.calendar(self._span(calendar.mT, 0, 1)[..., 0].transpose(0, 1)).transpose(0, 1)
        features = [0.5 * waves[..., None]]
        if channels := known.shape[1]:
            bins = max(min(BINS, INPUT_BINS // channels), 3)
            features += [
                self._span(known, 0, horizon, bins),
                self._span(known.abs(), 0, horizon, bins // 2),
                self._span(known, -period, period, bins // 2),
                self._span(known, -self.back, horizon, bins // 3),
            ]
        if observed.shape[1]:
            features += [self._span(observed, -1, 1), self._span(observed, -period, period, 4)]
        return torch.cat([0.5 * feature.transpose(1, 2).flatten(2) for feature in features], -1)

    def _span(self, x: Tensor, start: int, width: int, bins: int | None = None) -> Tensor:
        """`[..., K, bins]` from `[..., step]`: `width` steps from `start` after each example's origin, oldest first.

        The forecast's own origin is the last. What lies past the end of `x` is zero.
        """
        origins = self.examples + self.skipped
        first = self.length - (origins - 1) * self.period + start
        x = F.pad(x[..., first:], (0, (origins - 1) * self.period + width - (x.shape[-1] - first)))
        spans = x.unfold(-1, width, self.period)
        if bins is None or bins >= width:
            return spans
        return spans @ F.adaptive_avg_pool1d(torch.eye(width), bins)
