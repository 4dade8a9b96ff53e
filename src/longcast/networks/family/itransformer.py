"""iTransformer (Liu et al., 2024): each variable's whole window is one token, and attention runs between variables.

Axes: B windows, N targets, V targets and other variables, L steps of history, D width.
"""

from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from longcast.data.batch import Batch
from longcast.data.config import LookbackRule
from longcast.data.problem import Problem
from longcast.layers.attention import Places, Trace
from longcast.layers.dropout import Dropout
from longcast.layers.history import present
from longcast.layers.linear import FastLinear, output_layer
from longcast.networks.base import Internals, Network, Width
from longcast.networks.family.base import AttendingConfig, FamilyNetwork
from longcast.networks.family.tokens import Steps


class ITransformer(AttendingConfig):
    """iTransformer. Variables have no order, so their "positions" are a learnt vector each, or are left out."""

    name: ClassVar[str] = "itransformer"
    lookback_rule = LookbackRule(steps=56, horizons=2, seasons=2, most=512)
    weight_decay: ClassVar[float] = 1.0  # its head has a weight for every step ahead, and overfits
    paper: ClassVar[dict[str, Any]] = {"width": 256, "heads": 8, "feedforward": 256, "positions": "none"}

    width: Width = 64
    positions: Literal["learned", "none"] = "learned"

    @property
    def joint(self) -> bool:
        return True

    def tokens(self, problem: Problem) -> int:
        return 4 * problem.targets + 100  # in effect: embedding a whole window costs as much as several tokens

    def build(self, problem: Problem) -> Network:
        return Inverted(self, problem)


class Inverted(FamilyNetwork):
    """An encoder over the targets, the observed inputs and the calendar, with a linear head on each target's token."""

    def __init__(self, config: ITransformer, problem: Problem) -> None:
        super().__init__(config, problem)
        variables = problem.targets + self.observed.size + len(problem.cycles) + problem.markers
        self.embed = FastLinear(problem.lookback, config.width)
        self.embed_gaps = nn.Parameter(torch.zeros(problem.lookback, config.width))  # zero unless training has gaps
        self.identity = nn.Parameter(0.2 * torch.randn(variables, config.width)) if config.positions != "none" else 0
        self.dropout = Dropout(config.dropout)
        self.encoder = nn.ModuleList(config.block(variables, post_norm=True) for _ in range(config.layers))
        self.head = output_layer(config.width, problem.horizon * problem.outputs)

    def forecast(self, steps: Steps, trace: Trace | None) -> Tensor:
        series = torch.cat([steps.values, steps.observed, steps.calendar[:, : steps.origin] - 0.5], -1).mT
        x = self.embed(series.nan_to_num()) + self.identity + steps.context
        x = self.dropout(x + (1 - present(series)) @ self.embed_gaps)
        numbers = torch.arange(x.shape[1], device=x.device)
        places = Places(numbers, numbers[None], torch.zeros_like(series[..., 0]))
        for block in self.encoder:
            x = block(x, places, trace)
        by_target = self.head(x[:, : self.columns]).unflatten(-1, (self.problem.horizon, -1))
        return by_target.transpose(1, 2).flatten(2)

    def internals(self, batch: Batch) -> Internals:
        trace = Trace(most=None)
        self(batch, trace)
        weights = torch.stack(trace.weights, 1)[..., : self.columns, :]
        sizes = [self.columns, self.observed.size, len(self.problem.cycles) + self.problem.markers]
        targets, observed, calendar = weights.split(sizes, -1)
        return Internals(between={"past": targets, "observed": self.observed.by_column(observed), "calendar": calendar})
