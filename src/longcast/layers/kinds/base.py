"""What a kind of attention is, and the plain one.

Axes: B windows, T tokens, d head width.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SUNK = 1e4  # a score this much lower has a weight of exactly zero


def is_surely_zero(x: Tensor) -> bool:
    """Never where looking would stall a GPU, or fix one answer in an exported graph."""
    return x.is_cpu and not torch.compiler.is_compiling() and not x.any()


class Kind(nn.Module, ABC):
    can_be_causal: ClassVar[bool] = False

    def __init__(self, tokens: int, size: int, *, causal: bool = False) -> None:
        """For up to so many tokens, with heads of this width. What is random is drawn here, and saved."""
        super().__init__()
        assert self.can_be_causal or not causal, "the config refuses this"
        self.causal = causal

    @abstractmethod
    def forward(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        """All `[B, head, T, d]`; but `padding` is `[B, 1, T, 1]`, with 1 at the keys that none may read.

        The result is linear in `v`, which may have any width. So a `v` that marks each key gives the weights.
        """


class Full(Kind):
    can_be_causal = True

    def forward(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor, bias: Tensor | None = None) -> Tensor:
        if bias is None and is_surely_zero(padding):
            return F.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        offsets = -SUNK * padding.mT if bias is None else bias - SUNK * padding.mT
        if self.causal:
            offsets = offsets + q.new_full((q.shape[2], k.shape[2]), -torch.inf).triu(1)
        return F.scaled_dot_product_attention(q, k, v, offsets)
