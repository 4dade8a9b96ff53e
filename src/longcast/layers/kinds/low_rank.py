"""Kinds that pass all attention through a few features, projections or landmarks.

Axes: B windows, T tokens, d head width.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.kinds.base import SUNK, AttentionKind

CHUNK = 64  # tokens that a causal Performer reads pair by pair
PROJECTIONS = 64  # Linformer's k
LANDMARKS = 32  # Nyströmformer's m
INVERSE_STEPS = 6  # of its iteration


class Performer(AttentionKind):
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
            phi_q = (q @ self.directions.T).softmax(-1)
            phi_k = (k @ self.directions.T - k.square().sum(-1, keepdim=True) / 2).clamp(min=-30).exp()
            values = F.pad(v.float(), (0, 1), value=1) * (1 - padding)  # the last channel sums the weights
            sums = _prefix_sums(phi_q, phi_k, values) if self.causal else phi_q @ (phi_k.mT @ values)
            return sums[..., :-1] / sums[..., -1:].clamp(min=1e-15)


def _prefix_sums(phi_q: Tensor, phi_k: Tensor, values: Tensor) -> Tensor:
    """Causal sums: pair by pair within a chunk, and from running totals before it, which saves memory."""
    tokens = phi_q.shape[2]
    q, k, v = (F.pad(x, (0, 0, 0, -tokens % CHUNK)).unflatten(2, (-1, CHUNK)) for x in (phi_q, phi_k, values))
    earlier = F.pad((k.mT @ v).cumsum(2), (0, 0, 0, 0, 1, -1))
    return ((q @ k.mT).tril() @ v + q @ earlier).flatten(2, 3)[:, :, :tokens]


class Linformer(AttentionKind):
    """Wang et al., 2020: keys and values are projected along time by one learnt matrix."""

    def __init__(self, tokens: int, size: int, *, causal: bool = False) -> None:
        super().__init__(tokens, size, causal=causal)
        self.project = nn.Parameter(torch.randn(min(PROJECTIONS, tokens), tokens) * tokens**-0.5)

    def forward(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        k, v = (self.project @ (x * (1 - padding)) for x in (k, v))
        return F.scaled_dot_product_attention(q, k, v)


class Nystrom(AttentionKind):
    """Xiong et al., 2021: attention by way of landmarks, which are the means of equal runs of tokens."""

    def forward(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        with torch.autocast(q.device.type, enabled=False):
            q, k = (x.float() * (1 - padding) * x.shape[-1] ** -0.25 for x in (q, k))
            pooled = min(LANDMARKS, q.shape[2]), q.shape[3]
            q_landmarks, k_landmarks = (F.adaptive_avg_pool2d(x, pooled) for x in (q, k))
            gathered = (q_landmarks @ k.mT - SUNK * padding.mT).softmax(-1) @ v.float()
            to_landmarks = (q @ k_landmarks.mT).softmax(-1)
            between_landmarks = (q_landmarks @ k_landmarks.mT).softmax(-1)
            return to_landmarks @ (pseudo_inverse(between_landmarks) @ gathered)


def pseudo_inverse(a: Tensor) -> Tensor:
    """By the paper's iteration. Each matrix has its own scale, so that no forecast depends on the rest of its batch."""
    one = torch.eye(a.shape[-1], device=a.device)
    z = a.mT / a.sum(-2).amax(-1)[..., None, None]
    for _ in range(INVERSE_STEPS):
        az = a @ z
        z = z @ (13 * one - az @ (15 * one - az @ (7 * one - az))) / 4
    return z
