"""Attention kinds. TimeAttention (Liu et al., ICLR 2025) is causal over the patches of every variable at once.

Axes: B windows, N variables, T tokens of each, D width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.dropout import Dropout
from longcast.layers.linear import Linear
from longcast.layers.positions import rotate

SUNK = 1e4  # a score this much lower has a weight of exactly zero


def time_mask(dependency: Tensor, tokens: int) -> Tensor:
    """`[N·T, N·T]`: token (m, i) may read token (n, j) where `dependency[m, n]` holds and j ≤ i."""
    return torch.kron(dependency, dependency.new_ones(tokens, tokens).tril())


class TimeAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = Linear(width, 3 * width)
        self.merge = Linear(width, width)
        # The paper adds u within a variable and v between two. The softmax sees only u - v, which this is.
        self.same_variable = nn.Parameter(torch.randn(heads, 1, 1) * 2**0.5)

    def forward(self, x: Tensor, mask: Tensor | None, padding: Tensor) -> Tensor:
        """`x` is `[B, N, T, D]`, and no token reads one that `padding` marks. With no mask, N must be 1."""
        q, k, v = self._project(x, padding)
        size = x.shape[-1] // self.heads
        mixed = F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None, scale=size**-0.5)
        return self.merge(mixed[..., :size].transpose(1, 2).reshape(x.shape))

    def weights(self, x: Tensor, mask: Tensor | None, padding: Tensor) -> Tensor:
        """`[B, head, N·T, N·T]`: the weights that `forward` never writes down."""
        q, k, _ = self._project(x, padding)
        allowed = q.new_ones(q.shape[2], q.shape[2], dtype=torch.bool).tril() if mask is None else mask
        return (q @ k.mT * (x.shape[-1] // self.heads) ** -0.5).masked_fill(~allowed, -torch.inf).softmax(-1)

    def _project(self, x: Tensor, padding: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        batch, variables, tokens, _ = x.shape
        qkv = self.project(x).view(batch, variables * tokens, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        # Positions count patches, not flat tokens as the reference code does, so the order of columns is idle.
        q, k = rotate(qkv[:2], torch.arange(tokens, device=x.device).repeat(variables))
        # Biases would need an N·T by N·T tensor and, with a gradient, rule out the fused kernel. Extra channels give
        # the same products: one for each variable, and one that sinks the padding.
        channels = variables // 8 * 8 + 8
        own = torch.eye(variables + 1, channels, dtype=q.dtype, device=x.device)
        own, sink = own[:-1].repeat_interleave(tokens, 0), own[-1]
        asks = (own * self.same_variable.to(q.dtype) + sink).expand(*q.shape[:3], -1)
        offers = (own - padding.view(batch, 1, -1, 1) * (SUNK * sink)).expand(asks.shape)
        return torch.cat([q, asks], -1), torch.cat([k, offers], -1), F.pad(qkv[2], (0, channels))


class Block(nn.Module):
    """Attention, then a feed-forward layer. The published block normalises after each; ours does so before."""

    def __init__(self, width: int, heads: int, feedforward: int, dropout: float, *, post_norm: bool) -> None:
        super().__init__()
        self.post_norm = post_norm
        self.attention = TimeAttention(width, heads)
        self.feedforward = nn.Sequential(Linear(width, feedforward), nn.ReLU(), Linear(feedforward, width))
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor | None, padding: Tensor) -> Tensor:
        if self.post_norm:
            x = self.norm1(x + self.dropout(self.attention(x, mask, padding)))
            return self.norm2(x + self.dropout(self.feedforward(x)))
        x = x + self.dropout(self.attention(self.norm1(x), mask, padding))
        return x + self.dropout(self.feedforward(self.norm2(x)))

    def weights(self, x: Tensor, mask: Tensor | None, padding: Tensor) -> Tensor:
        return self.attention.weights(x if self.post_norm else self.norm1(x), mask, padding)


class InterpretableAttention(nn.Module):
    """TFT's attention (Lim et al., 2021, equations 13 to 16): all heads share one value, so their weights average."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, size = heads, width // heads
        self.query, self.key = Linear(width, width, bias=False), Linear(width, width, bias=False)
        self.value, self.merge = Linear(width, size, bias=False), Linear(size, width, bias=False)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """`[B, queries, D]`. Only the last steps of `x` ask, as many as the `[B, 1, queries, keys]` mask has."""
        value = self.value(x)[:, None].expand(-1, self.heads, -1, -1)
        return self.merge(F.scaled_dot_product_attention(*self._project(x, mask), value, mask).mean(1))

    def weights(self, x: Tensor, mask: Tensor) -> Tensor:
        """`[B, head, queries, keys]`."""
        q, k = self._project(x, mask)
        return (q @ k.mT * q.shape[-1] ** -0.5).masked_fill(~mask, -torch.inf).softmax(-1)

    def _project(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        q, k = (y.unflatten(-1, (self.heads, -1)) for y in (self.query(x[:, -mask.shape[2] :]), self.key(x)))
        return q.transpose(1, 2), k.transpose(1, 2)
