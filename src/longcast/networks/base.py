"""What the training loop and the predictors ask of a network.

Axes: B windows, N targets, H steps ahead, T tokens, S chosen steps ahead, Q quantile levels.
"""

from abc import ABC, abstractmethod
from typing import Self

from torch import Tensor, nn

from longcast.data.problem import Problem
from longcast.data.scaling import Batch
from longcast.data.windows import Shape
from longcast.settings import ModelConfig


class Network(nn.Module, ABC):
    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """`[B, H, N, Q]` in the batch's units: the median in its own slot, and in the others unconstrained gaps."""


class DenseNetwork(Network):
    """A causal network, which can learn from a forecast at every token of a window."""

    @abstractmethod
    def dense(self, batch: Batch, leads: Tensor) -> Tensor:
        """`[B, N, T, S, Q]`: the last T tokens' outputs, `leads[t]` steps past their ends, in their blocks' units."""


class NetworkConfig(ModelConfig, ABC):
    @abstractmethod
    def resolved(self, problem: Problem) -> Self:
        """This config with every open setting chosen from the data."""

    @abstractmethod
    def build(self, problem: Problem) -> Network: ...

    def shape(self, problem: Problem) -> Shape:
        """The windows that the network takes. The config must be resolved."""
        return Shape(problem.horizon, block=problem.lookback)

    def training_defaults(self) -> dict[str, object]:
        """Training settings that suit this network better than the general ones."""
        return {}
