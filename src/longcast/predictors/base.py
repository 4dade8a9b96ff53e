"""The predictor protocol, and the part of it that every model working on windows shares.

Axes: O origins, B windows, H steps ahead, N targets, Q quantile levels.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from longcast.archive import Arrays
from longcast.data.panel import Origins, Panel
from longcast.data.problem import Problem
from longcast.data.windows import Shape, Window, Windows
from longcast.settings import ModelConfig
from longcast.training.diagnosis import Finding
from longcast.training.settings import Training
from longcast.training.state import HISTORY

Config = TypeVar("Config", bound=ModelConfig)
VALUES_AT_ONCE = 2**18  # keeps a chunk's activations near the processor's cache


@dataclass(frozen=True)
class Outcome:
    """How a fit went."""

    history: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=HISTORY, dtype=float))
    findings: list[Finding] = field(default_factory=list)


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
        windows, problem = Windows(panel, self.problem.lookback, self.shape.block, self.device), self.problem
        quantiles = np.empty((len(origins.series), horizon, problem.targets, len(problem.levels)))
        size = max(VALUES_AT_ONCE // (problem.targets * (windows.length + 8 * horizon)), 1)
        with torch.inference_mode():
            for start in range(0, len(quantiles), size):
                part = slice(start, start + size)
                window = windows.at(Origins(origins.series[part], origins.step[part]), self.reach(horizon))
                quantiles[part] = self.forecast(window, horizon).cpu().numpy()
        return quantiles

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
