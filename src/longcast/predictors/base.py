"""The predictor protocol, and the part of it that every model working on windows shares.

Axes: O origins, B windows, H steps ahead, N targets, Q quantile levels.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from longcast.archive import Arrays
from longcast.data.panel import Origins, Panel
from longcast.data.problem import Problem
from longcast.data.windows import VALUES_AT_ONCE, Shape, Window, Windows
from longcast.networks.base import Internals
from longcast.settings import ModelConfig
from longcast.training.diagnosis import Finding
from longcast.training.settings import Training
from longcast.training.state import HISTORY

Config = TypeVar("Config", bound=ModelConfig)


@dataclass(frozen=True)
class Outcome:
    """How a fit went."""

    history: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=HISTORY, dtype=float))
    findings: list[Finding] = field(default_factory=list)

    @property
    def by_step(self) -> pd.DataFrame:
        return self.history.set_axis(pd.RangeIndex(1, len(self.history) + 1, name="step")).reset_index()


class Predictor(ABC, Generic[Config]):
    shape: Shape
    device = torch.device("cpu")

    def __init__(self, config: Config, problem: Problem) -> None:
        self.config, self.problem = config, problem

    @property
    def steps_needed(self) -> int:
        """How long the longest training series must be."""
        return 1

    def fit(self, panel: Panel, train_ends: np.ndarray, training: Training, started: float) -> Outcome:
        """Learn from each series' first `train_ends` steps, and validate on the rest."""
        return Outcome()

    def predict(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        """`[O, H, N, Q]` in the user's units, in order along Q."""
        quantiles = np.empty((len(origins.series), horizon, self.problem.targets, len(self.problem.levels)))
        done = 0
        with torch.inference_mode():
            for window in self.windows(panel, origins, self.reach(horizon)):
                quantiles[done : (done := done + len(window.past))] = self.forecast(window, horizon).cpu().numpy()
        return quantiles

    def internals(self, panel: Panel, origins: Origins) -> Iterator[Internals]:
        """What the network attends to and selects, a chunk of origins at a time. Nothing, for other models."""
        return iter(())

    def windows(self, panel: Panel, origins: Origins, ahead: int) -> Iterator[Window]:
        """The windows at these origins, in chunks that keep memory flat."""
        windows = Windows(panel, self.problem.lookback, self.shape.block, self.device)
        size = max(VALUES_AT_ONCE // self.shape.cost(windows.length, self.problem.targets, ahead), 1)
        for start in range(0, len(origins.series), size):
            yield windows.at(origins.take(slice(start, start + size)), ahead)

    def reach(self, horizon: int) -> int:
        """How many steps ahead a window must hold."""
        return horizon

    @abstractmethod
    def forecast(self, window: Window, horizon: int) -> Tensor:
        """`[B, H, N, Q]` in the user's units."""

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays, device: str) -> None:
        """Take back what `state` returned."""
