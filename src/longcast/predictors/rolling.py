"""Forecasting past a model's own horizon, by feeding it its forecasts.

Axes: B windows, H steps ahead, N targets, Q quantile levels.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from longcast.data.windows import Window
from longcast.predictors.base import Config, Predictor
from longcast.predictors.cache import Cache


class RollingPredictor(Predictor[Config], ABC):
    """A predictor that has learnt a fixed number of steps."""

    @property
    def steps_needed(self) -> int:
        return self.shape.horizon + 1

    @abstractmethod
    def one_pass(self, window: Window) -> Tensor:
        """`[B, H, N, Q]` for the model's own horizon, in the user's units."""

    def cached_pass(self, window: Window, earlier: Cache | None) -> tuple[Tensor, Cache | None]:
        """The same, and what a later pass can reuse."""
        return self.one_pass(window), None

    def steps_ahead(self, horizon: int) -> int:
        return -(-horizon // self.shape.horizon) * self.shape.horizon

    def paths(self, ahead: int) -> int:
        return len(self.problem.levels) if ahead > self.shape.horizon else 1

    def forecast(self, window: Window, horizon: int) -> Tensor:
        return self.rolled(window, *self.cached_pass(window, None), horizon)

    def rolled(self, window: Window, first: Tensor, cache: Cache | None, horizon: int) -> Tensor:
        """Each level follows its own path. How far that pulls the next median is the doubt carried over.

        It adds in quadrature to the next pass's own spread, which is exact for a random walk and adds little to a
        series that forgets. Feeding back the median alone would start every pass as sure as the first.
        """
        if horizon <= self.shape.horizon:
            return first[:, :horizon]
        median, levels, passes = self.problem.median, len(self.problem.levels), [first]
        paths, cache = window.repeated(levels), cache and cache.repeated(levels)
        first_spread = (first - first[..., median, None]).abs()
        side = (torch.arange(levels, device=self.device) - median).sign()
        while len(passes) * self.shape.horizon < horizon:
            paths = paths.advanced(passes[-1].permute(0, 3, 2, 1).flatten(0, 1))
            outputs, cache = self.cached_pass(paths, cache)
            outputs = outputs.unflatten(0, (-1, levels))
            centre = outputs[:, median, ..., median, None]
            carried = outputs[..., median].movedim(1, -1) - centre
            # A history of smooth forecasts looks calmer than the real one, so the first spread is a floor.
            own = torch.maximum((outputs[:, median] - centre).abs(), first_spread)
            passes.append((centre + side * torch.hypot(carried, own)).sort(-1).values)
        return torch.cat(passes, 1)[:, :horizon]
