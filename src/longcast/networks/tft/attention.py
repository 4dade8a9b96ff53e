"""TFT's attention (Lim et al., 2021, equations 13 to 16)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.linear import Linear


class InterpretableAttention(nn.Module):
    """All heads share one value, so their weights average."""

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
