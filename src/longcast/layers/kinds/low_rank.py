"""Kinds that pass all attention through a few features, projections or landmarks.

Axes: B windows, T tokens, d head width.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.kinds.base import SUNK, Kind

CHUNK, PROJECTIONS, LANDMARKS, INVERSE_STEPS = 64, 64, 32, 6


class Performer(Kind):
    """Choromanski et al., 2021: positive random features, whose products estimate the softmax's terms."""

    can_be_causal = True
    directions: Tensor

    def __init__(self, tokens: int, size: int, *, causal: bool = False) -> None:
        super().__init__(tokens, size, causal=causal)
        blocks = max(math.ceil(math.log(size)), 1)
        orthogonal = torch.cat([nn.init.orthogonal_(torch.empty(size, size)) for _ in range(blocks)])
        self.register_buffer("directions", orthogonal * torch.randn_like(orthogonal).norm(dim=1, keepdim=True))

    def forward(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        with torch.autocast(q.device.type, enabled=False):
            q, k = (x.float() * x.shape[-1] ** -0.25 for x in (q, k))
            # A query's own factors cancel. No maximum is taken over keys, which would let later ones move earlier.
            asks = (q @ self.directions.T).softmax(-1)
            offers = (k @ self.directions.T - k.square().sum(-1, keepdim=True) / 2).clamp(min=-30).exp()
            values = F.pad(v.float(), (0, 1), value=1) * (1 - padding)  # the last channel sums the weights
            sums = _prefix_sums(asks, offers, values) if self.causal else asks @ (offers.mT @ values)
            return sums[..., :-1] / sums[..., -1:].clamp(min=1e-15)


def _prefix_sums(asks: Tensor, offers: Tensor, values: Tensor) -> Tensor:
    """Pair by pair within a chunk, and from running totals before it: a total for every token would be d times more."""
    tokens = asks.shape[2]
    q, k, v = (F.pad(x, (0, 0, 0, -tokens % CHUNK)).unflatten(2, (-1, CHUNK)) for x in (asks, offers, values))
    earlier = F.pad((k.mT @ v).cumsum(2), (0, 0, 0, 0, 1, -1))
    return ((q @ k.mT).tril() @ v + q @ earlier).flatten(2, 3)[:, :, :tokens]


class Linformer(Kind):
    """Wang et al., 2020: keys and values are projected along time by one learnt matrix."""

    def __init__(self, tokens: int, size: int, *, causal: bool = False) -> None:
        super().__init__(tokens, size, causal=causal)
        self.project = nn.Parameter(torch.randn(min(PROJECTIONS, tokens), tokens) * tokens**-0.5)

    def forward(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        k, v = (self.project @ (x * (1 - padding)) for x in (k, v))
        return F.scaled_dot_product_attention(q, k, v)


class Nystrom(Kind):
    """Xiong et al., 2021: attention by way of landmarks, which are the means of equal runs of tokens."""

    def forward(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        with torch.autocast(q.device.type, enabled=False):
            q, k = (x.float() * (1 - padding) * x.shape[-1] ** -0.25 for x in (q, k))
            q_marks, k_marks = (F.adaptive_avg_pool2d(x, (min(LANDMARKS, x.shape[2]), x.shape[3])) for x in (q, k))
            gathered = (q_marks @ k.mT - SUNK * padding.mT).softmax(-1) @ v.float()
            return (q @ k_marks.mT).softmax(-1) @ (pseudo_inverse((q_marks @ k_marks.mT).softmax(-1)) @ gathered)


def pseudo_inverse(a: Tensor) -> Tensor:
    """Each matrix is scaled by its own largest column sum, so that no forecast depends on the rest of its batch."""
    one, z = torch.eye(a.shape[-1], device=a.device), a.mT / a.sum(-2).amax(-1)[..., None, None]
    for _ in range(INVERSE_STEPS):
        az = a @ z
        z = z @ (13 * one - az @ (15 * one - az @ (7 * one - az))) / 4
    return z
