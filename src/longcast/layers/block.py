"""A Transformer block around any attention."""

from typing import Any

import torch
from torch import Tensor, nn

from longcast.layers.dropout import Dropout
from longcast.layers.linear import FastLinear

FIRST_SCALE = 1e-4  # of LayerScale (Touvron et al., 2021)


def feed_forward(width: int, hidden: int, activation: type[nn.Module] = nn.GELU) -> nn.Module:
    return nn.Sequential(FastLinear(width, hidden), activation(), FastLinear(hidden, width))


class Block(nn.Module):
    """Attention, then a feed-forward layer, each normalised before it runs or after it is added."""

    no_weight_decay = ("scales",)

    def __init__(
        self,
        attention: nn.Module,
        width: int,
        feedforward: int,
        dropout: float,
        *,
        post_norm: bool = False,
        layer_scale: bool = False,
        activation: type[nn.Module] = nn.GELU,
    ) -> None:
        super().__init__()
        self.post_norm = post_norm
        self.attention = attention
        self.feedforward = feed_forward(width, feedforward, activation)
        self.norm1 = nn.LayerNorm(width)
        self.norm2 = nn.LayerNorm(width)
        self.dropout = Dropout(dropout)
        self.scales = nn.Parameter(torch.full((2, 1, width), FIRST_SCALE)) if layer_scale else None

    def forward(self, x: Tensor, *others: Any) -> Tensor:
        """`[..., T, D]`, or only the last tokens if the attention returns only those. `others` go to the attention."""
        attended = self.attention(self.attention_input(x), *others)
        x = x[..., -attended.shape[-2] :, :] + self._branch(attended, 0)
        if self.post_norm:
            x = self.norm1(x)
            return self.norm2(x + self._branch(self.feedforward(x), 1))
        return x + self._branch(self.feedforward(self.norm2(x)), 1)

    def attention_input(self, x: Tensor) -> Tensor:
        return x if self.post_norm else self.norm1(x)

    def _branch(self, x: Tensor, which: int) -> Tensor:
        return self.dropout(x if self.scales is None else x * self.scales[which])
