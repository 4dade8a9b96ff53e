"""PatchTST (Nie et al., 2023): each target alone, as overlapping patches, through an encoder and one flat head."""

import math
from typing import Any, ClassVar, Self

from pydantic import model_validator
from torch import Tensor, nn

from longcast.data.config import LookbackRule
from longcast.data.problem import Lookback, Problem
from longcast.layers.attention import Trace
from longcast.layers.linear import output_layer
from longcast.networks.base import Network, Share, Width
from longcast.networks.family.base import AttendingConfig, FamilyNetwork, patch_for
from longcast.networks.family.tokens import Steps

TOKENS = 28  # in a default window; tuned


class PatchTST(AttendingConfig):
    """PatchTST. By default there are a few dozen tokens, and a patch is two strides."""

    name: ClassVar[str] = "patchtst"
    lookback_rule = LookbackRule(steps=56, horizons=4, seasons=3, most=512)
    weight_decay: ClassVar[float] = 1.0  # its head has a weight for every step ahead, and overfits
    paper: ClassVar[dict[str, Any]] = {
        "width": 128,
        "heads": 16,
        "layers": 3,
        "feedforward": 256,
        "dropout": 0.2,
        "patch": 16,
        "stride": 8,
    }

    width: Width = 16
    dropout: Share = 0.2
    patch: Lookback | None = None
    stride: Lookback | None = None

    @model_validator(mode="after")
    def _no_step_is_skipped(self) -> Self:
        if self.patch and self.stride and self.stride > self.patch:
            raise ValueError(f"stride={self.stride} is longer than patch={self.patch}, which skips steps. Shorten it.")
        return self

    def resolved(self, problem: Problem) -> Self:
        half_patch = math.ceil(self.patch / 2) if self.patch else None
        stride = self.stride or patch_for(problem.replace(horizon=1), half_patch, TOKENS)  # no tokens lie ahead
        return self.replace(stride=stride, patch=self.patch or 2 * stride)

    def tokens(self, problem: Problem) -> int:
        return math.ceil(problem.lookback / (self.stride or 1))

    def build(self, problem: Problem) -> Network:
        return PatchEncoder(self, problem)


class PatchEncoder(FamilyNetwork):
    """An encoder over patches, and one linear head on all its tokens."""

    def __init__(self, config: PatchTST, problem: Problem) -> None:
        super().__init__(config, problem)
        assert config.patch and config.stride, "resolve the config first"
        self.embed = self.tokens(problem.lookback, config.patch, config.stride, config.positions)
        self.encoder = nn.ModuleList(config.block(self.embed.count, post_norm=True) for _ in range(config.layers))
        self.head = output_layer(self.embed.count * config.width, problem.horizon * self.outputs)

    def forecast(self, steps: Steps, trace: Trace | None) -> Tensor:
        x, places = self.embed(steps)
        for block in self.encoder:
            x = block(x, places, trace)
        return self.head((x * (1 - places.padding[..., None])).flatten(1)).unflatten(1, (-1, self.outputs))
