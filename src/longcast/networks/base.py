"""What the training loop and the predictors ask of a network.

Axes: B windows, N targets, H steps ahead, T tokens, S chosen steps ahead, Q quantile levels.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np
from pydantic import Field
from torch import Tensor, nn

from longcast.data.batch import Batch
from longcast.data.config import ModelConfig
from longcast.data.panel import Panel
from longcast.data.problem import Problem
from longcast.data.windows import WindowSpec
from longcast.layers.cache import KeyValues

Caches = dict[int, KeyValues]  # by layer
Width = Annotated[int, Field(ge=2, le=4096)]
HeadCount = Annotated[int, Field(ge=1, le=128)]
LayerCount = Annotated[int, Field(ge=1, le=48)]
Feedforward = Annotated[int, Field(ge=1, le=16_384)]
Share = Annotated[float, Field(ge=0, lt=1)]


def check_heads(width: int | None, heads: int) -> None:
    if width and width % heads:
        raise ValueError(f"heads={heads} does not divide width={width}. Change one of them.")


@dataclass(frozen=True)
class Internals:
    """What a network did on a batch. Steps count from the origin, which is 0."""

    attention: Tensor = field(default_factory=Tensor)  # [B, layer, head, query, key]
    queries: Tensor = field(default_factory=Tensor)  # [query] the step at which each ends
    keys: Tensor = field(default_factory=Tensor)  # [key]
    forecasting: int = 1  # how many of the last queries make the forecast
    selection: dict[str, Tensor] = field(default_factory=dict)  # by role: [B, step, variable], NaN in the padding
    gates: dict[str, Tensor] = field(default_factory=dict)  # by block: [B] how far open it is
    between: dict[str, Tensor] = field(default_factory=dict)  # by field: [B, layer, head, target, column] attention
    rates: Tensor | None = None  # [layer, head] of decay, for each step of distance
    bias: Tensor | None = None  # [layer, head, key] what its distance from the last query adds to a key's score
    head_gates: Tensor | None = None  # [B, layer, head, key] how far open each head is at that token
    groups: Tensor | None = None  # [group, member] target columns, and -1 for no one

    def has(self, part: str) -> bool:
        """Whether the network filled in the field of that name."""
        return getattr(self, part) is not None and len(getattr(self, part)) > 0


class Network(nn.Module, ABC):
    """A module that maps a normalised batch of windows to their forecasts."""

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """`[B, H, N, Q]` in the batch's units: the median in its own slot, and in the others their raw spacings.

        Q is `problem.outputs`. Under the squared error the median's slot learns the mean, and a last one the way from
        there to the median.
        """

    def internals(self, batch: Batch) -> Internals | None:
        """What the network attended to and selected, or None if it has nothing to show."""
        return None

    def last_layers(self) -> list[nn.Module]:
        """The layers that fine-tuning trains."""
        return [self]

    def survey(self, panel: Panel, train_ends: np.ndarray) -> None:
        """Take from the training data what is computed once, and not trained."""


class DenseNetwork(Network):
    """A causal network, which can learn from a forecast at every token of a window."""

    @abstractmethod
    def dense(self, batch: Batch, leads: Tensor, caches: Caches | None = None) -> Tensor:
        """`[B, N, T, S, Q]`: the last T tokens' outputs, `leads[t]` steps past their ends, in their blocks' units.

        A network whose windows jump can be given a cache for each layer, which it fills.
        """


class NetworkConfig(ModelConfig, ABC):
    """A network's settings, which say what windows it takes, and build it."""

    def resolved(self, problem: Problem) -> Self:
        """This config with every open setting chosen from the data."""
        return self

    @abstractmethod
    def build(self, problem: Problem) -> Network: ...

    def window_spec(self, problem: Problem) -> WindowSpec:
        """The windows that the network takes. The config must be resolved."""
        return WindowSpec(problem.horizon, block=problem.lookback, tokens=1)

    def selected(self, problem: Problem) -> dict[str, list[tuple[str, int]]]:
        """The variables that the network selects among, by role: each as a field of the batch, and its column."""
        return {}

    def training_defaults(self, problem: Problem) -> dict[str, object]:
        """Training settings that suit this network better than the general ones."""
        return {}
