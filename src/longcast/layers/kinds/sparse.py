"""Kinds in which a block of queries reads a few blocks of keys. Those are gathered, so the cost is linear.

Axes: B windows, T tokens, G blocks, Q queries in one, K keys that it reads, d head width.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.layers.kinds.base import SUNK, AttentionKind

BLOCK = 16  # tokens
RANDOM_BLOCKS = 3  # as in BigBird


class Sparse(AttentionKind):
    """Block-sparse attention. The first and the last block are global: they read all, and all read them.

    Blocks are counted from the first token. In a causal model only the first is global, and the causal mask applies.
    """

    can_be_causal = True

    def near(self, blocks: Tensor) -> Tensor:
        """`[G, count]`: the blocks that each of `[G, 1]` reads, apart from the global ones."""
        return blocks + torch.arange(-1, 2 - self.causal, device=blocks.device)

    def is_within(self, distance: Tensor) -> Tensor | bool:
        """Whether a query reads a key of those blocks at this distance."""
        return True

    def forward(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        tokens = q.shape[2]
        count = math.ceil(tokens / BLOCK)
        blocks, within = (torch.arange(n, device=q.device) for n in (count, BLOCK))
        ends = blocks[[0] if self.causal else [0, -1]]
        read = torch.cat([ends.expand(count, -1), self.near(blocks[:, None])], 1)
        repeated = (read[:, :, None] == read[:, None]).tril(-1).any(-1)
        keys = (read.masked_fill(repeated, -1)[..., None] * BLOCK + within).flatten(1)
        distance = (blocks[:, None] * BLOCK + within)[..., None] - keys[:, None]
        is_global = torch.arange(keys.shape[1], device=q.device) < len(ends) * BLOCK
        allowed = ((keys >= 0) & (keys < tokens))[:, None] & (is_global | self.is_within(distance))
        allowed = allowed & ((distance >= 0) | (not self.causal))

        rows = keys.clamp(0, tokens - 1).flatten()
        near_k, near_v, sunk = (x.index_select(2, rows).unflatten(2, keys.shape) for x in (k, v, -SUNK * padding))
        by_block = F.pad(q, (0, 0, 0, -tokens % BLOCK)).unflatten(2, (count, BLOCK))
        scores = (by_block * q.shape[-1] ** -0.5 @ near_k.mT).add_(torch.where(allowed, sunk.mT, -torch.inf))
        mixed = (scores.softmax(-1) @ near_v).flatten(2, 3)[:, :, :tokens]
        if self.causal:
            return mixed
        last = torch.arange(max(count - 1, 1) * BLOCK, max(tokens, BLOCK), device=q.device)
        everywhere = torch.cat([within[:tokens], last])
        in_full = F.scaled_dot_product_attention(q[:, :, everywhere], k, v, -SUNK * padding.mT)
        return mixed.index_copy(2, everywhere, in_full.to(mixed.dtype))


class SlidingWindow(Sparse):
    """Longformer (Beltagy et al., 2020): the keys within `BLOCK` tokens, and the global ones."""

    def is_within(self, distance: Tensor) -> Tensor:
        return distance.abs() <= BLOCK


class BigBird(Sparse):
    """BigBird (Zaheer et al., 2020): a block's neighbours, the global blocks, and a few random ones."""

    draws: Tensor

    def __init__(self, tokens: int, size: int, *, causal: bool = False) -> None:
        super().__init__(tokens, size, causal=causal)
        self.register_buffer("draws", torch.rand(math.ceil(tokens / BLOCK), RANDOM_BLOCKS))

    def near(self, blocks: Tensor) -> Tensor:
        random = (self.draws[: len(blocks)] * (blocks if self.causal else len(blocks))).long()
        return torch.cat([super().near(blocks), random], 1)
