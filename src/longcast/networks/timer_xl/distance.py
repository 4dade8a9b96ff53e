"""What a key's distance from its query adds to its score in `timer-xl-decay`."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.distance import bucket

FASTEST = 0.1  # the first head's starting rate; the last starts at about 1 / tokens, and so sees the whole context


class DistanceBias(nn.Module):
    """For each head, `table[bucket(distance)] - rate * distance`. Either term can be left out."""

    no_weight_decay = ("table",)

    def __init__(self, heads: int, tokens: int, *, decay: bool, relative: bool) -> None:
        super().__init__()
        self.heads = heads
        n_buckets = int(bucket(torch.tensor(tokens - 1, device="cpu"))) + 1
        slowest = min(1 / tokens, FASTEST / 2)
        rates = torch.logspace(math.log10(slowest), math.log10(FASTEST), heads).flip(0)
        self.raw_rates = nn.Parameter(rates.expm1().log()) if decay else None
        self.table = nn.Parameter(torch.zeros(heads, n_buckets)) if relative else None

    @property
    def rates(self) -> Tensor | None:
        """`[head]`, always positive: a negative rate would favour the most distant key."""
        return None if self.raw_rates is None else F.softplus(self.raw_rates)

    @property
    def is_zero(self) -> bool:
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
