"""The adapter between longcast and any family of pretrained models.

Axes: O origins, B windows, H steps ahead, N targets, Q quantile levels.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from longcast.data.config import CONFIGS
from longcast.data.panel import Origins, Panel
from longcast.data.windows import WindowCutter
from longcast.errors import LongcastError
from longcast.output.levels import interpolated
from longcast.predictors.base import Predictor, StateDict
from longcast.predictors.foundation.config import FoundationConfig
from longcast.predictors.foundation.contexts import Context, Units, contexts_of
from longcast.predictors.foundation.groups import groups
from longcast.predictors.foundation.weights import Weights, fetch_command, find_weights
from longcast.training.devices import pick_device
from longcast.training.settings import Training

Config = TypeVar("Config", bound=FoundationConfig)
STEPS_TO_MEASURE, FEWEST_WINDOWS = 2**19, 8  # steps of targets and inputs
CONFIDENCE = 50


class FoundationPredictor(Predictor[Config]):
    """A family writes `load`, `levels` and `forecast`. This finds and checks its weights, and cuts its windows."""

    model: Any  # what `load` gave
    device: torch.device
    precision: str
    digest: str

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, device: torch.device, precision: str) -> Any:
        """The model in this folder. Forecasters share it, so nothing may change it afterwards."""

    @property
    @abstractmethod
    def levels(self) -> Sequence[float]:
        """The model's own quantile levels, ascending. Others are interpolated."""

    @abstractmethod
    def forecast(self, contexts: list[Context], horizon: int, together: bool) -> np.ndarray:
        """`[B, H, N, Q]` at `levels`. Only if they are `together` may the contexts read each other."""

    def fit(self, panel: Panel, train_ends: np.ndarray, training: Training) -> None:
        weights = find_weights(self.config.weights, self.config.revision, download=True, progress=training.progress)
        self._open(weights, training.device, training.precision)

    def predict(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        """Its steps ahead read each other. So those of the fitted horizon have a pass of their own, and stay put."""
        fitted = self._pass(panel, origins, self.problem.horizon)[:, :horizon]
        if horizon <= self.problem.horizon:
            return fitted
        return np.concatenate([fitted, self._pass(panel, origins, horizon)[:, self.problem.horizon :]], 1)

    def contexts(self, panel: Panel, origins: Origins, horizon: int) -> tuple[list[Context], Units]:
        cutter = WindowCutter(panel, min(self.problem.lookback, int(origins.step.max()) + 1))
        return contexts_of(cutter.at(origins, horizon), self.problem)

    def state_dict(self) -> StateDict:
        return {"precision": self.precision, "digest": self.digest}

    def load_state_dict(self, state: StateDict, device: str) -> None:
        name, revision = self.config.weights, self.config.revision
        weights = find_weights(name, revision, download=False)
        if weights.digest != state["digest"]:
            fetch = f"Fetch them again with `{fetch_command(name, revision)} --force-download`"
            remedy = fetch if weights.revision else "Put the old ones back"
            raise LongcastError(f"{name!r} now holds other weights than at the fit. {remedy}, or fit again.")
        self._open(weights, device, state["precision"])

    @property
    def variables(self) -> int:
        """Of one series: its targets, and its inputs that change over time."""
        return self.problem.targets + len(self.problem.known) + len(self.problem.observed)

    @property
    def affordable_windows(self) -> int:
        steps = self.variables * (min(self.problem.lookback, self.problem.longest) + self.problem.horizon)
        return int(np.clip(STEPS_TO_MEASURE // steps, FEWEST_WINDOWS, super().affordable_windows))

    @property
    def joins_series(self) -> bool:
        return self.config.cross_learning

    @property
    def confidence(self) -> float:
        return CONFIDENCE

    def steps_ahead(self, horizon: int) -> int:
        return max(horizon, self.problem.horizon)

    def _pass(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        forecasts = np.empty((len(origins.series), horizon, self.problem.targets, len(self.problem.levels)))
        size = math.ceil(self.config.group_size / self.variables)
        with torch.random.fork_rng([]), torch.inference_mode():  # a library may draw from the user's generator
            for places, together in groups(panel, origins, self.config, size):
                contexts, units = self.contexts(panel, origins.take(places), horizon)
                own = torch.from_numpy(np.sort(self.forecast(contexts, horizon, together)).astype(float))
                forecasts[places] = units.restore(interpolated(own, tuple(self.levels), self.problem.levels).numpy())
        return forecasts

    def _open(self, weights: Weights, device: str, precision: str) -> None:
        named = weights.architectures
        if self.config.architecture and named and self.config.architecture not in named:
            other = family_of(weights)
            remedy = f"Use the model {other.name!r} for them" if other else "Name other weights"
            raise LongcastError(f"{self.config.weights!r} holds a {named[0]}, not {self.config.name!r}. {remedy}.")
        source = self.config.weights if weights.revision else str(weights.folder)
        self.config = self.config.replace(weights=source, revision=weights.revision)
        self.device = pick_device(device, needs_float64=False)  # its windows are cut on the processor
        self.precision, self.digest = precision, weights.digest
        self.model = _shared(type(self).load, weights.folder, self.digest, self.device, precision)


def family_of(weights: Weights) -> type[FoundationConfig] | None:
    families = (kind for kind in CONFIGS.values() if issubclass(kind, FoundationConfig))
    return next((kind for kind in families if kind.architecture in weights.architectures), None)


@lru_cache(maxsize=3)  # the folds of a backtest share one copy
def _shared(load: Any, folder: Path, digest: str, device: torch.device, precision: str) -> Any:
    with torch.random.fork_rng([]), torch.inference_mode(False):
        return load(folder, device, precision)
