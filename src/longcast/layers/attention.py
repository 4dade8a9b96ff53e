"""TimeAttention (Liu et al., ICLR 2025): one causal attention over the patches of every variable.

Axes: B windows, N variables, T tokens of each, D width.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.dropout import Dropout
from longcast.layers.positions import rotate


def time_mask(dependency: Tensor, tokens: int) -> Tensor:
    """`[N·T, N·T]`: token (m, i) may read token (n, j) where `dependency[m, n]` holds and j ≤ i."""
    return torch.kron(dependency, dependency.new_ones(tokens, tokens).tril())


class TimeAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        # The paper adds u within a variable and v between two. The softmax sees only u - v, which this is.
        self.same_variable = nn.Parameter(torch.randn(heads, 1, 1) * 2**0.5)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """`x` is `[B, N, T, D]`. With no mask, N must be 1."""
        batch, variables, tokens, width = x.shape
        size = width // self.heads
        qkv = self.project(x).view(batch, variables * tokens, 3, self.heads, size).permute(2, 0, 3, 1, 4)
        # Positions count patches, not flat tokens as the reference code does, so the order of columns is idle.
        q, k = rotate(qkv[:2], torch.arange(tokens, device=x.device).repeat(variables))
        v = qkv[2]
        if variables > 1:
            # A bias with a gradient would rule out the fused kernel. One-hot channels give the same product.
            channels = -(-variables // 8) * 8
            own = torch.eye(variables, channels, dtype=q.dtype, device=x.device).repeat_interleave(tokens, 0)
            own = own.expand(batch, self.heads, -1, -1)
            q, k = torch.cat([q, own * self.same_variable.to(q.dtype)], -1), torch.cat([k, own], -1)
            v = F.pad(v, (0, channels))
        mixed = F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None, scale=size**-0.5)
        return self.merge(mixed[..., :size].transpose(1, 2).reshape(x.shape))


class Block(nn.Module):
    """Attention, then a feed-forward layer. The published block normalises after each; ours does so before."""

    def __init__(self, width: int, heads: int, feedforward: int, dropout: float, *, post_norm: bool) -> None:
        super().__init__()
        self.post_norm = post_norm
        self.attention = TimeAttention(width, heads)
        self.feedforward = nn.Sequential(nn.Linear(width, feedforward), nn.ReLU(), nn.Linear(feedforward, width))
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        if self.post_norm:
            x = self.norm1(x + self.dropout(self.attention(x, mask)))
            return self.norm2(x + self.dropout(self.feedforward(x)))
        x = x + self.dropout(self.attention(self.norm1(x), mask))
        return x + self.dropout(self.feedforward(self.norm2(x)))
