"""Forecasting past a model's own horizon, by feeding it its forecasts.

Axes: B windows, H steps ahead, N targets, Q quantile levels.
"""

import math
from abc import abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from longcast.data.windows import Window
from longcast.predictors.base import Config
from longcast.predictors.windowed import WindowedPredictor


class RollingPredictor(WindowedPredictor[Config]):
    """A predictor that has learnt a fixed number of steps."""

    @abstractmethod
    def one_pass(self, window: Window) -> Tensor:
        """`[B, H, N, Q]` for the model's own horizon, in the window's units."""

    @property
    def steps_needed(self) -> int:
        return self.spec.horizon + 1

    def steps_ahead(self, horizon: int) -> int:
        return math.ceil(horizon / self.spec.horizon) * self.spec.horizon

    def forecast(self, window: Window, horizon: int) -> Tensor:
        return self._rolled(window, self.one_pass(window), self.one_pass, horizon)

    def _copies(self, ahead: int) -> int:
        return self.problem.outputs if ahead > self.spec.horizon else 1

    def _rolled(self, window: Window, first: Tensor, next_pass: Callable[[Window], Tensor], horizon: int) -> Tensor:
        """Each level follows its own path, as does a mean.

        How far a path pulls the next median is the doubt carried over. It adds in quadrature to the next pass's own
        spread, which is exact for a random walk and adds little to a series that forgets. Feeding back the median
        alone would start every pass as sure as the first.
        """
        if horizon <= self.spec.horizon:
            return first[:, :horizon]
        median, levels = self.problem.median, len(self.problem.levels)
        first_spread = (first[..., :levels] - first[..., median, None]).abs()
        side = (torch.arange(levels, device=self.device) - median).sign()
        paths = window.repeated(self.problem.outputs)
        passes = [first]
        while len(passes) * self.spec.horizon < horizon:
            paths = paths.advanced(passes[-1].permute(0, 3, 2, 1).flatten(0, 1))
            by_path = next_pass(paths).unflatten(0, (-1, self.problem.outputs))  # [B, path, H, N, Q]
            centre = by_path[:, median, ..., median, None]
            carried = by_path[:, :levels, ..., median].movedim(1, -1) - centre
            # A history of smooth forecasts looks calmer than the real one, so the first spread is a floor.
            own = torch.maximum((by_path[:, median, ..., :levels] - centre).abs(), first_spread)
            quantiles = (centre + side * torch.hypot(carried, own)).sort(-1).values
            mean = by_path[:, -1, ..., -1:]
            passes.append(torch.cat([quantiles, mean], -1) if self.problem.learns_mean else quantiles)
        return torch.cat(passes, 1)[:, :horizon]
