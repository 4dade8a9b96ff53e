"""Informer's attention (Zhou et al., 2021): only the queries that stand out attend. The rest take the mean value."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.layers.kinds.base import SUNK, AttentionKind

FACTOR = 5  # the paper's c: c ln T keys are sampled, and as many queries attend


class ProbSparse(AttentionKind):
    """ProbSparse attention. Every query is measured on one saved sample of the keys, so a forecast is never random."""

    sample: Tensor

    def __init__(self, tokens: int, size: int, *, causal: bool = False) -> None:
        super().__init__(tokens, size, causal=causal)
        self.register_buffer("sample", torch.randperm(tokens)[: FACTOR * max(math.ceil(math.log(tokens)), 1)].clone())

    def forward(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        scores = k.detach().index_select(2, self.sample) @ q.detach().mT
        sparsity = (scores.amax(2) - scores.mean(2))[..., None] - SUNK * padding
        active = sparsity.topk(len(self.sample), 2, sorted=False).indices
        attended = F.scaled_dot_product_attention(
            q.gather(2, active.expand(-1, -1, -1, q.shape[3])), k, v, -SUNK * padding.mT
        )
        shares = (1 - padding) / (1 - padding).sum(2, keepdim=True).clamp(min=1)
        mean = (shares.mT @ v).to(attended.dtype).expand_as(v)
        return mean.scatter(2, active.expand_as(attended), attended)
