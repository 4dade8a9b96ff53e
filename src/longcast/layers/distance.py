"""Buckets of distances between a query and a key, and a learnt bias for each."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SIGNED_BUCKETS = 72  # on each side, which reaches a distance of 1,024


def bucket(distance: Tensor) -> Tensor:
    """One distance to a bucket below 32, eight below 128, and 32 from there on."""
    coarse = torch.where(distance < 128, 32 + (distance - 32) // 8, 44 + (distance - 128) // 32)
    return torch.where(distance < 32, distance, coarse)


class SignedBias(nn.Module):
    """Relative positions for attention that looks both ways."""

    no_weight_decay = ("table",)

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(2 * SIGNED_BUCKETS + 1, heads))

    def forward(self, distance: Tensor) -> Tensor:
        """`[R, query, key]` to `[R, head, query, key]`."""
        buckets = bucket(distance.abs().round().long()).clamp_(max=SIGNED_BUCKETS) * distance.sign().long()
        return F.embedding(buckets + SIGNED_BUCKETS, self.table).movedim(-1, 1)
