"""The attention of the Temporal Fusion Transformer (Lim et al., 2021, equations 13 to 16)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.linear import FastLinear


class InterpretableAttention(nn.Module):
    """Multi-head attention in which all heads share their values, so that their weights can be averaged."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = FastLinear(width, width, bias=False)  # W_Q of every head
        self.key = FastLinear(width, width, bias=False)  # W_K of every head
        self.value = FastLinear(width, width // heads, bias=False)  # W_V
        self.merge = FastLinear(width // heads, width, bias=False)  # W_H

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """`[B, query, D]`. The queries are the last steps of `x`, as many as the `[B, 1, query, key]` mask has."""
        v = self.value(x)[:, None].expand(-1, self.heads, -1, -1)
        q, k = self._queries_and_keys(x, mask)
        h_tilde = F.scaled_dot_product_attention(q, k, v, mask).mean(1)  # (16)
        return self.merge(h_tilde)  # (13)

    def weights(self, x: Tensor, mask: Tensor) -> Tensor:
        """`[B, head, query, key]`."""
        q, k = self._queries_and_keys(x, mask)
        return (q @ k.mT * q.shape[-1] ** -0.5).masked_fill(~mask, -torch.inf).softmax(-1)

    def _queries_and_keys(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        n_queries = mask.shape[2]
        q, k = (y.unflatten(-1, (self.heads, -1)) for y in (self.query(x[:, -n_queries:]), self.key(x)))
        return q.transpose(1, 2), k.transpose(1, 2)
