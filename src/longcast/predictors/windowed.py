"""Predictors that forecast from windows, which are cut for them a chunk at a time.

Axes: B windows, H steps ahead, N targets, Q quantile levels.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from longcast.data.panel import Origins, Panel
from longcast.data.windows import Window, WindowCutter, WindowSpec
from longcast.predictors.base import Config, Predictor
from longcast.training.allocator import expect_large_arrays


class WindowedPredictor(Predictor[Config]):
    """A `Window` holds nothing that a forecast may not read, so a subclass cannot leak."""

    device = torch.device("cpu")

    @cached_property
    def spec(self) -> WindowSpec:
        """The windows that it takes. A subclass may assign others."""
        return WindowSpec(self.problem.horizon, block=self.problem.lookback)

    @abstractmethod
    def forecast(self, window: Window, horizon: int) -> Tensor:
        """`[B, H, N, Q]` in the window's units."""

    def predict(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        quantiles = np.empty((len(origins.series), horizon, self.problem.targets, self.problem.outputs))
        start = 0
        with torch.inference_mode():
            for window in self.windows(panel, origins, self.steps_ahead(horizon)):
                stop = start + len(window.past)
                quantiles[start:stop] = self.forecast(window, horizon).cpu().numpy()
                start = stop
        return quantiles

    def windows(self, panel: Panel, origins: Origins, ahead: int) -> Iterator[Window]:
        """The windows at these origins, in chunks that keep memory flat."""
        expect_large_arrays()
        cutter = WindowCutter(panel, self.problem.lookback, self.spec.block, self.device)
        size = cutter.at_once(self._copies(ahead) * self.spec.cost(cutter.length, self.problem.targets, ahead))
        for number, start in enumerate(range(0, len(origins.series), size)):
            window = cutter.at(origins.take(slice(start, start + size)), ahead, self.spec.jump)
            yield replace(window, number=number)

    def _copies(self, ahead: int) -> int:
        """How many of a window it takes to forecast that far."""
        return 1
