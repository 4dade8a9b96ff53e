"""What a kind of attention is, and the plain one.

Axes: B windows, T tokens, d head width.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SUNK = 1e4  # a score this much lower has a weight of exactly zero
# Tuned for speed on a processor: heads so narrow, with so few scores, do better without the fused kernel.
NARROW = 8
CACHED_SCORES = 2**21


def _is_surely_zero(x: Tensor) -> bool:
    """Whether `x` is all zeros. False, unread, where reading would stall a GPU or fix the answer in an export."""
    return x.is_cpu and not torch.compiler.is_compiling() and not x.any()


class AttentionKind(nn.Module, ABC):
    """A way to mix values by their queries and keys. It has no projections of its own."""

    can_be_causal: ClassVar[bool] = False

    def __init__(self, tokens: int, size: int, *, causal: bool = False) -> None:
        """For up to so many tokens, with heads of this width. What is random is drawn here, and saved."""
        super().__init__()
        assert self.can_be_causal or not causal, "the config refuses this"
        self.causal = causal

    @abstractmethod
    def forward(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        """All `[B, head, T, d]`; but `padding` is `[B, 1, T, 1]`, with 1 at the keys that none may read.

        The result is linear in `v`, which may have any width. So a one-hot `v` gives the weights.
        """


class Full(AttentionKind):
    """Softmax attention to every key. If it is causal and has fewer queries than keys, they are the last tokens."""

    can_be_causal = True

    def forward(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor, bias: Tensor | None = None) -> Tensor:
        # With heads this narrow, the fused kernel cannot fill a processor's vectors. Queries along the last axis can.
        narrow = q.is_cpu and q.shape[3] <= NARROW and q[..., 0].numel() * k.shape[2] <= CACHED_SCORES
        offsets = None if _is_surely_zero(padding) else -SUNK * padding.mT
        if bias is not None:
            offsets = bias if offsets is None else bias + offsets
        if self.causal and (narrow or offsets is not None or k.shape[2] > q.shape[2]):
            later = q.new_full((q.shape[2], k.shape[2]), -torch.inf).triu(1 + k.shape[2] - q.shape[2])
            offsets = later if offsets is None else later + offsets
        if not narrow:
            return F.scaled_dot_product_attention(q, k, v, offsets, is_causal=self.causal and offsets is None)
        scores = k @ (q * q.shape[3] ** -0.5).mT
        return (v.mT @ (scores if offsets is None else scores + offsets.mT).softmax(2)).mT
