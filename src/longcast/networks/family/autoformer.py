"""Autoformer (Wu et al., 2021), and FEDformer (Zhou et al., 2022), which puts Fourier blocks into the same frame.

A decomposition follows every layer. The encoder drops the trends, and the decoder adds them up.

Axes: R sequences, T steps, D width, C targets in a sequence, Q quantile levels.
"""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from longcast.data.config import LookbackRule
from longcast.data.problem import Lookback, Problem
from longcast.layers.attention import Attention, Places, Trace
from longcast.layers.block import feed_forward
from longcast.layers.dropout import Dropout
from longcast.layers.linear import output_layer
from longcast.networks.base import LayerCount, Network
from longcast.networks.family.base import FamilyNetwork, HeadedConfig, VariableMode
from longcast.networks.family.correlation import AutoCorrelation
from longcast.networks.family.decomposition import Decomposition
from longcast.networks.family.fourier import FourierAttention, FourierBlock
from longcast.networks.family.tokens import Steps


class Autoformer(HeadedConfig):
    """Autoformer. `trend` is the width of the moving mean, or several to mix. `label` defaults to half the lookback."""

    name: ClassVar[str] = "autoformer"
    # Every step is a token.
    lookback_rule = LookbackRule(steps=56, horizons=1, seasons=1, most=96)
    paper: ClassVar[dict[str, Any]] = {
        "width": 512,
        "heads": 8,
        "layers": 2,
        "feedforward": 2048,
        "dropout": 0.05,
        "label": 48,
        "variables": "joint",
    }

    layers: LayerCount = 1
    decoder_layers: LayerCount = 1
    label: Annotated[int, Field(ge=0)] | None = None
    trend: Annotated[tuple[Lookback, ...], Field(min_length=1, max_length=8)] = (25,)
    variables: VariableMode = "independent"

    def resolved(self, problem: Problem) -> Self:
        return self.replace(label=problem.lookback // 2 if self.label is None else min(self.label, problem.lookback))

    def tokens(self, problem: Problem) -> int:
        return problem.lookback + (self.label or 0) + problem.horizon

    def build(self, problem: Problem) -> Network:
        return Decomposing(self, problem)

    def mixer(self, tokens: int, memory_tokens: int | None = None) -> nn.Module:
        """The layer in the place of self-attention, or with `memory_tokens`, of cross-attention."""
        return Attention(self.width, self.heads, AutoCorrelation(tokens, self.width // self.heads))


class FEDformer(Autoformer):
    """FEDformer in its Fourier form. `modes` counts the frequencies that each block keeps."""

    name: ClassVar[str] = "fedformer"
    paper: ClassVar[dict[str, Any]] = Autoformer.paper | {"trend": (24,)}

    modes: Annotated[int, Field(ge=1, le=4096)] = 64

    def mixer(self, tokens: int, memory_tokens: int | None = None) -> nn.Module:
        if memory_tokens is None:
            return FourierBlock(tokens, self.width, self.heads, self.modes)
        return FourierAttention(tokens, memory_tokens, self.width, self.heads, self.modes)


class DecomposingLayer(nn.Module):
    """A layer of the encoder, or with `memory_tokens`, of the decoder. Each of its parts ends in a decomposition."""

    def __init__(self, config: Autoformer, tokens: int, memory_tokens: int | None = None) -> None:
        super().__init__()
        self.mix = config.mixer(tokens)
        self.across = config.mixer(tokens, memory_tokens) if memory_tokens else None
        self.feedforward = feed_forward(config.width, config.hidden)
        self.dropout = Dropout(config.dropout)
        self.split = Decomposition(config.trend)

    def forward(
        self, x: Tensor, places: Places, trace: Trace | None, memory: tuple[Tensor, Places] | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """`[R, T, D]`: the seasonal part, and the trends that were taken out of it."""
        x, *trends = self.split(x + self.dropout(self.mix(x, places, trace)))
        if self.across:
            x, trend = self.split(x + self.dropout(self.across(x, places, None, memory)))
            trends.append(trend)
        x, trend = self.split(x + self.dropout(self.feedforward(x)))
        return x, [*trends, trend]


class SeasonalNorm(nn.LayerNorm):
    """LayerNorm, less its mean over time, since a seasonal part has no level."""

    def forward(self, input: Tensor) -> Tensor:
        normal = super().forward(input)
        return normal - normal.mean(1, keepdim=True)


class Decomposing(FamilyNetwork):
    """The encoder and decoder of Autoformer and FEDformer."""

    def __init__(self, config: Autoformer, problem: Problem) -> None:
        super().__init__(config, problem)
        assert config.label is not None, "resolve the config first"
        self.label = config.label
        length = config.label + problem.horizon
        width = config.width
        self.split = Decomposition(config.trend)
        self.embed_past = self.tokens(problem.lookback, 3, 1)
        self.embed_ahead = self.tokens(length, 3, 1)
        self.encoder = nn.ModuleList(DecomposingLayer(config, problem.lookback) for _ in range(config.layers))
        self.decoder = nn.ModuleList(
            DecomposingLayer(config, length, problem.lookback) for _ in range(config.decoder_layers)
        )
        self.to_trend = nn.ModuleList(output_layer(width, self.columns) for _ in self.decoder)
        self.encoder_norm = SeasonalNorm(width)
        self.decoder_norm = SeasonalNorm(width)
        self.head = output_layer(width, self.outputs)

    def forecast(self, steps: Steps, trace: Trace | None) -> Tensor:
        x, places = self.embed_past(steps)
        for layer in self.encoder:
            x, _ = layer(x, places, trace)
        memory = self.encoder_norm(x), places

        # The trend ahead starts at the window's mean, which is zero here, and the seasonal part as placeholders.
        seasonal = steps.values - self.split(steps.values.nan_to_num())[1]
        y, places = self.embed_ahead(replace(steps, values=seasonal).ahead(self.label, self.problem.horizon))
        trend = torch.zeros(())
        for layer, to_trend in zip(self.decoder, self.to_trend, strict=True):
            y, trends = layer(y, places, None, memory)
            trend = trend + to_trend(sum(part[:, self.label :] for part in trends))
        median = self.problem.median
        levels = self.problem.outputs
        trend = F.pad(trend[..., None], (median, levels - 1 - median)).flatten(2)
        return self.head(self.decoder_norm(y)[:, self.label :]) + trend
