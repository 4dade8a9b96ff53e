"""An LSTM that reads the history, and runs on over a placeholder for each step ahead."""

import math
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from longcast.data.config import LookbackRule
from longcast.data.problem import Lookback, Problem
from longcast.layers.attention import Trace
from longcast.layers.dropout import Dropout
from longcast.layers.recurrent import MixedLSTM
from longcast.networks.base import LayerCount, Network, Width
from longcast.networks.family.base import FamilyConfig, FamilyNetwork, VariableMode, patch_for
from longcast.networks.family.tokens import Steps

TOKENS = 32  # in a default window; tuned


class LSTM(FamilyConfig):
    """An LSTM over patches. The preset has the sizes of DeepAR (Salinas et al., 2020)."""

    name: ClassVar[str] = "lstm"
    lookback_rule = LookbackRule(steps=56, horizons=2, seasons=2, most=1024)
    paper: ClassVar[dict[str, Any]] = {"width": 40, "layers": 3, "patch": 1}

    width: Width = 64
    layers: LayerCount = 1
    patch: Lookback | None = None
    variables: VariableMode = "independent"

    def resolved(self, problem: Problem) -> Self:
        return self.replace(patch=patch_for(problem, self.patch, TOKENS))

    def tokens(self, problem: Problem) -> int:
        return math.ceil((problem.lookback + problem.horizon) / (self.patch or 1))

    def training_defaults(self, problem: Problem) -> dict[str, object]:
        return super().training_defaults(problem) | {"learning_rate": 5e-3 * min(1, 64 / self.width)}

    def build(self, problem: Problem) -> Network:
        return Recurrent(self, problem)


class Recurrent(FamilyNetwork):
    """An LSTM with a linear head on each patch ahead."""

    def __init__(self, config: LSTM, problem: Problem) -> None:
        super().__init__(config, problem)
        assert config.patch, "resolve the config first"
        self.tokens_ahead = math.ceil(problem.horizon / config.patch)
        self.ahead = self.tokens_ahead * config.patch
        self.embed = self.tokens(problem.lookback + self.ahead, config.patch, config.patch)
        self.lstm = MixedLSTM(config.width, config.width, config.layers, batch_first=True)
        self.dropout = Dropout(config.dropout)
        self.head = nn.Linear(config.width, config.patch * self.outputs)

    def forecast(self, steps: Steps, trace: Trace | None) -> Tensor:
        x, _ = self.embed(steps.ahead(steps.origin, self.ahead))
        states, _ = self.lstm(x)
        return self.head(self.dropout(states[:, -self.tokens_ahead :])).reshape(-1, self.ahead, self.outputs)
