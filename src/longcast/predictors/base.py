"""The predictor protocol, and the part of it that every model working on windows shares.

Axes: O origins, B windows, H steps ahead, N targets, Q quantile levels.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from longcast.data.panel import Origins, Panel
from longcast.data.problem import Problem
from longcast.data.windows import Shape, Window, WindowCutter
from longcast.disk.archive import Arrays
from longcast.networks.base import Internals
from longcast.output.calibration import calibrate, calibrated
from longcast.output.holdout import Holdout
from longcast.settings import ModelConfig
from longcast.training.diagnosis import Finding
from longcast.training.settings import Training
from longcast.training.state import HISTORY

Config = TypeVar("Config", bound=ModelConfig)
HOLDOUT_WINDOWS, HOLDOUT_VALUES = 2048, 2**17


@dataclass(frozen=True)
class Outcome:
    """How a fit went."""

    history: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=HISTORY, dtype=float))
    findings: list[Finding] = field(default_factory=list)
    choice: str = ""  # for a model that chooses among others: what it chose, and why

    @property
    def by_step(self) -> pd.DataFrame:
        return self.history.set_axis(pd.RangeIndex(1, len(self.history) + 1, name="step")).reset_index()


class Predictor(Generic[Config]):
    shape: Shape
    device = torch.device("cpu")

    def __init__(self, config: Config, problem: Problem) -> None:
        self.config, self.problem = config, problem
        self.factors: np.ndarray | None = None  # [H, N, Q] from calibration

    @property
    def steps_needed(self) -> int:
        """How long the longest training series must be."""
        return 1

    @property
    def affordable_windows(self) -> int:
        """How many windows to forecast when the aim is only to measure the model."""
        return int(np.clip(HOLDOUT_VALUES // (self.problem.horizon * self.problem.targets), 32, HOLDOUT_WINDOWS))

    @property
    def validated(self) -> "Predictor[Any]":
        """The model as it was before it trained on the held-out data too, if it did."""
        return self

    @property
    def explained(self) -> "Predictor[Any]":
        """The model whose internals explain this one."""
        return self

    def fit(self, panel: Panel, train_ends: np.ndarray, training: Training, started: float) -> Outcome:
        """Learn from each series' first `train_ends` steps, and validate and calibrate on the rest."""
        outcome = self.learn(panel, train_ends, training, started)
        if not training.calibrate:
            return outcome
        holdout = Holdout.of(panel, train_ends, self.problem, self.affordable_windows)
        self.factors, findings = calibrate(holdout, self.uncalibrated(panel, holdout.origins, self.problem.horizon))
        return replace(outcome, findings=outcome.findings + findings)

    def learn(self, panel: Panel, train_ends: np.ndarray, training: Training, started: float) -> Outcome:
        return Outcome()

    def tuned(self, panel: Panel, training: Training) -> Self:
        """A copy that has briefly learnt from this panel too; or itself, if it has nothing that could."""
        return self

    def with_cache(self) -> Self:
        """A copy for one caller, which may keep what it worked out for one forecast to speed up the next."""
        return copy(self)

    def predict(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        """`[O, H, N, Q]` in the user's units, in order along Q."""
        quantiles = self.uncalibrated(panel, origins, horizon)
        return quantiles if self.factors is None else calibrated(quantiles, self.factors, self.problem.median)

    def uncalibrated(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        quantiles = np.empty((len(origins.series), horizon, self.problem.targets, len(self.problem.levels)))
        done = 0
        with torch.inference_mode():
            for window in self.windows(panel, origins, self.steps_ahead(horizon)):
                quantiles[done : (done := done + len(window.past))] = self.forecast(window, horizon).cpu().numpy()
        return quantiles

    def internals(self, panel: Panel, origins: Origins) -> Iterator[Internals]:
        """What the network attends to and selects, a chunk of origins at a time. Nothing, for other models."""
        return iter(())

    def windows(self, panel: Panel, origins: Origins, ahead: int) -> Iterator[Window]:
        """The windows at these origins, in chunks that keep memory flat."""
        windows = WindowCutter(panel, self.problem.lookback, self.shape.block, self.device)
        size = windows.at_once(self.paths(ahead) * self.shape.cost(windows.length, self.problem.targets, ahead))
        for number, start in enumerate(range(0, len(origins.series), size)):
            yield replace(windows.at(origins.take(slice(start, start + size)), ahead, self.shape.jump), number=number)

    def steps_ahead(self, horizon: int) -> int:
        """How many steps ahead a window must hold."""
        return horizon

    def paths(self, ahead: int) -> int:
        """How many copies of a window it takes to forecast that far."""
        return 1

    def forecast(self, window: Window, horizon: int) -> Tensor:
        """`[B, H, N, Q]` in the user's units. A predictor gives this, or `uncalibrated` itself."""
        raise NotImplementedError

    def state(self) -> Arrays:
        """All that was learnt."""
        return self.learnt() | ({} if self.factors is None else {"calibration": self.factors})

    def restore(self, state: Arrays, device: str) -> None:
        """Take back what `state` returned."""
        self.factors = state.pop("calibration", None)
        self.recall(state, device)

    def learnt(self) -> Arrays:
        return {}

    def recall(self, learnt: Arrays, device: str) -> None:
        """Take back what `learnt` returned."""
