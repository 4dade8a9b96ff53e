"""Forecasting past a model's own horizon, by feeding it its forecasts.

Axes: B windows, H steps ahead, N targets, Q quantile levels.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from longcast.data.windows import Window
from longcast.predictors.base import Config, Predictor


class RollingPredictor(Predictor[Config], ABC):
    """A predictor that has learnt a fixed number of steps."""

    @property
    def steps_needed(self) -> int:
        return self.shape.horizon + 1

    @abstractmethod
    def one_pass(self, window: Window) -> Tensor:
        """`[B, H, N, Q]` for the model's own horizon, in the user's units."""

    def reach(self, horizon: int) -> int:
        return -(-horizon // self.shape.horizon) * self.shape.horizon

    def forecast(self, window: Window, horizon: int) -> Tensor:
        """Each level follows its own path. How far that pulls the next median is the doubt carried over.

        It adds in quadrature to the next pass's own spread, which is exact for a random walk and adds little to a
        series that forgets. Feeding back the median alone would start every pass as sure as the first.
        """
        median = self.problem.median
        passes = [self.one_pass(window)]
        paths = [window] * len(self.problem.levels)
        first_spread = (passes[0] - passes[0][..., median, None]).abs()
        side = (torch.arange(len(paths), device=self.device) - median).sign()
        while len(passes) * self.shape.horizon < horizon:
            paths = [path.advanced(passes[-1][..., level].transpose(1, 2)) for level, path in enumerate(paths)]
            outputs = [self.one_pass(path) for path in paths]
            centre = outputs[median][..., median, None]
            carried = torch.stack([output[..., median] for output in outputs], -1) - centre
            # A history of smooth forecasts looks calmer than the real one, so the first spread is a floor.
            own = torch.maximum((outputs[median] - centre).abs(), first_spread)
            passes.append((centre + side * torch.hypot(carried, own)).sort(-1).values)
        return torch.cat(passes, 1)[:, :horizon]
