"""What every model does. `protocols.py` has what a model may do besides.

Axes: O origins, H steps ahead, N targets, Q quantile levels.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, get_args

import numpy as np
import pandas as pd

from longcast.data.config import ModelConfig
from longcast.data.panel import Origins, Panel
from longcast.data.problem import Problem
from longcast.disk import scratch
from longcast.errors import Finding
from longcast.training.settings import Training
from longcast.training.state import HISTORY

Config = TypeVar("Config", bound=ModelConfig)
StateDict = dict[str, Any]  # each value is a numpy array, or something that JSON can hold
FEWEST_WINDOWS, MOST_WINDOWS, MOST_VALUES = 32, 2048, 2**17  # forecast only to measure a model


@dataclass(frozen=True)
class Outcome:
    """How a fit went."""

    history: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=HISTORY, dtype=float))
    findings: list[Finding] = field(default_factory=list)
    choice: str = ""  # for a model that chooses among others: what it chose, and why

    @property
    def by_step(self) -> pd.DataFrame:
        return self.history.set_axis(pd.RangeIndex(1, len(self.history) + 1, name="step")).reset_index()


class Predictor(ABC, Generic[Config]):
    """A model that gives raw quantiles. Calibration, the inverse transform and the floor come after it.

    `class Mine(Predictor[MyConfig])` makes it the predictor of that config and of the config's subclasses.
    """

    iterative = False  # whether its fit takes steps, and so needs a share of `auto`'s time limit

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for base in vars(cls).get("__orig_bases__", ()):
            for config in get_args(base):
                if isinstance(config, type) and issubclass(config, ModelConfig):
                    PREDICTORS[config] = cls

    def __init__(self, config: Config, problem: Problem) -> None:
        """A subclass may fill in open settings or change the lookback. Both are saved, and come back here."""
        self.config = config
        self.problem = problem

    def fit(self, panel: Panel, train_ends: np.ndarray, training: Training) -> Outcome | None:
        """Learn from each series' first `train_ends` steps. The later ones may validate, but must not teach."""
        return None

    @abstractmethod
    def predict(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        """`[O, H, N, Q]` float64 in the panel's units, at `problem.levels`, for any horizon.

        It may read `problem.lookback` steps up to each origin, and after it only known inputs and the calendar.
        A predictor that sets `problem.learns_mean` gives the mean too, after the last level.
        """

    def blocks(self, panel: Panel, origins: Origins, width: int) -> Iterator[slice | np.ndarray]:
        """The origins to `predict` at once, if each takes `width` values. Series that read each other stay together."""
        if not self.joins_series or not len(origins.series):
            yield from scratch.blocks(len(origins.series), width)
            return
        _, date, sizes = np.unique(panel.timeline.instants(*origins), return_inverse=True, return_counts=True)
        block = (np.cumsum(sizes) * width // scratch.BLOCK)[date]
        yield from (np.flatnonzero(block == number) for number in np.unique(block))

    def state_dict(self) -> StateDict:
        """All that `fit` learnt."""
        return {}

    def load_state_dict(self, state: StateDict, device: str) -> None:
        """Take back what `state_dict` gave."""

    @property
    def steps_needed(self) -> int:
        """How long the longest training series must be."""
        return 1

    @property
    def affordable_windows(self) -> int:
        """How many windows to forecast when the aim is only to measure the model."""
        return int(np.clip(MOST_VALUES // (self.problem.horizon * self.problem.targets), FEWEST_WINDOWS, MOST_WINDOWS))

    @property
    def joins_series(self) -> bool:
        """Whether a forecast reads the other series that are forecast from the same date."""
        return False

    @property
    def finetuning_seconds(self) -> float:
        """The time limit of `finetune`, unless the user gives one."""
        return math.inf

    @property
    def confidence(self) -> float:
        """The held-out horizons that its own intervals are worth. Calibration moves them little on fewer."""
        return 0

    def steps_ahead(self, horizon: int) -> int:
        """How many steps of known inputs it reads to forecast that far."""
        return horizon


PREDICTORS: dict[type[ModelConfig], type[Predictor[Any]]] = {}
