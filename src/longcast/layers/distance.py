"""What a key's distance from its query adds to its score: a decay, and a learnt bias for each bucket of distances."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FASTEST = 0.1  # the first head's starting rate; the last starts at about 1 / tokens, and so sees the whole context
SIGNED_BUCKETS = 72  # on each side, which reaches a distance of 1,024


def bucket(distance: Tensor) -> Tensor:
    """One distance to a bucket below 32, eight below 128, and 32 from there on."""
    coarse = torch.where(distance < 128, 32 + (distance - 32) // 8, 44 + (distance - 128) // 32)
    return torch.where(distance < 32, distance, coarse)


class SignedBias(nn.Module):
    """Relative positions for attention that looks both ways."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(2 * SIGNED_BUCKETS + 1, heads))

    def forward(self, distance: Tensor) -> Tensor:
        """`[R, query, key]` to `[R, head, query, key]`."""
        buckets = bucket(distance.abs().round().long()).clamp_(max=SIGNED_BUCKETS) * distance.sign().long()
        return F.embedding(buckets + SIGNED_BUCKETS, self.table).movedim(-1, 1)


class DistanceBias(nn.Module):
    def __init__(self, heads: int, tokens: int, *, decay: bool, relative: bool) -> None:
        super().__init__()
        self.heads, buckets = heads, int(bucket(torch.tensor(tokens - 1))) + 1
        slowest = min(1 / tokens, FASTEST / 2)
        rates = torch.logspace(math.log10(slowest), math.log10(FASTEST), heads).flip(0)
        self.raw_rates = nn.Parameter(rates.expm1().log()) if decay else None
        self.table = nn.Parameter(torch.zeros(heads, buckets)) if relative else None

    @property
    def rates(self) -> Tensor | None:
        """`[head]`, always positive: a negative rate would favour the most distant key."""
        return None if self.raw_rates is None else F.softplus(self.raw_rates)

    @property
    def idle(self) -> bool:
        return self.raw_rates is None and self.table is None

    def forward(self, tokens: int, device: torch.device) -> Tensor:
        """`[head, distance]`, for distances from 0 up to `tokens`."""
        distance = torch.arange(tokens, device=device)
        bias = torch.zeros(self.heads, tokens, device=device)
        if (rates := self.rates) is not None:
            bias = bias - rates[:, None] * distance
        if self.table is not None:
            bias = bias + self.table.index_select(1, bucket(distance).clamp_(max=self.table.shape[1] - 1))
        return bias
