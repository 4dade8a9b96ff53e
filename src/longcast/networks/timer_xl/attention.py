"""TimeAttention (Liu et al., ICLR 2025, equations 6 to 8): causal attention over the patches of every variable at once.

Token i of variable m gives token j of variable n the score

    (rotated qₘᵢ · rotated kₙⱼ + (u if m = n, else v)) / √d

and takes the softmax over the pairs that the mask C ⊗ T allows. `kernels.py` computes this quickly.

Axes: B windows, N variables, T tokens of each, D width, d head width.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.cache import KeyValues
from longcast.layers.kinds.base import AttentionKind
from longcast.layers.linear import FastLinear
from longcast.layers.positions import rotate
from longcast.networks.timer_xl import kernels
from longcast.networks.timer_xl.distance import DistanceBias
from longcast.networks.timer_xl.kernels import Operands

MOST_FUSED_VARIABLES = 16  # each costs the fused kernel a channel


@dataclass(frozen=True)
class TokenMask:
    """Which token may read which. It is kept as its factors, since a long context cannot afford their product."""

    padding: Tensor  # [B, N, T] true for a token that none may read
    dependency: Tensor  # [N, N] the paper's C: true where the first variable may read the second
    n_groups: int = 1  # so many windows in a row are the groups of one, and read each other by linear attention

    def kronecker(self) -> Tensor:
        """`[N·T, N·T]`: the paper's mask C ⊗ T, where T is the causal mask of one variable."""
        n_tokens = self.padding.shape[2]
        causal = self.dependency.new_ones(n_tokens, n_tokens).tril()
        return torch.kron(self.dependency, causal)


class TimeAttention(nn.Module):
    """Multi-head attention over time and variables. The paper's form has a zero `distance` and no other switch.

    A `kind` takes the place of the scores, and reads one variable. `pool` reads far keys as means, `gate` scales each
    head's output, and `grouped` mixes in what the other groups of variables hold.
    """

    no_weight_decay = ("same_variable", "outside")

    def __init__(
        self,
        width: int,
        distance: DistanceBias,
        kind: AttentionKind | None = None,
        *,
        gate: bool = False,
        pool: bool = False,
        grouped: bool = False,
    ) -> None:
        super().__init__()
        self.heads = distance.heads
        self.distance = distance
        self.kind = kind
        self.pool = pool
        self.project = FastLinear(width, 3 * width)
        self.merge = FastLinear(width, width)
        self.same_variable = nn.Parameter(torch.randn(self.heads, 1, 1) * 2**0.5)  # u - v, all that the softmax sees
        self.gate = nn.Linear(3 * width, self.heads) if gate else None
        self.outside = nn.Parameter(torch.full((self.heads, 1, 1, 1), -1.0)) if grouped else None  # a share's logit

    def forward(
        self, x: Tensor, mask: TokenMask, n_queries: int | None = None, cache: KeyValues | None = None
    ) -> Tensor:
        """`[B, N, T, D]`, or only its last `n_queries` tokens. With a cache, `x` holds the tokens that it lacks."""
        n_queries = n_queries or x.shape[2]
        qkv = self.project(x)
        if self.kind:  # it knows its queries by their places, so every token must be one
            operands = self._operands(qkv, mask, x.shape[2], cache)
            mixed = self._by_kind(operands)[:, :, :, -n_queries:]
        else:
            operands = self._operands(qkv, mask, n_queries, cache)
            mixed = self._attend(operands, mask)
        if self.outside is not None and mask.n_groups > 1:
            mixed = mixed + self.outside.sigmoid() * (kernels.between_groups(operands, mask.n_groups) - mixed)
        mixed = mixed.permute(0, 2, 3, 1, 4)  # [B, N, query, head, d]
        if self.gate:
            mixed = mixed * self.gate(qkv[:, :, -n_queries:]).sigmoid()[..., None]
        return self.merge(mixed.flatten(3))

    def weights(self, x: Tensor, mask: TokenMask, queries: list[int]) -> Tensor:
        """`[B, N, head, query, T]`: the weights that `forward` never writes down, summed over the variables read."""
        n_tokens = x.shape[2]
        operands = self._operands(self.project(x), mask, n_tokens, None)
        if self.kind:
            one_hot = torch.eye(n_tokens, device=x.device).expand(*operands.v.shape[:3], -1, -1)
            return self._by_kind(operands._replace(v=one_hot))[:, :, :, queries].transpose(1, 2)
        rows = [kernels.last_weights(operands.for_queries(query, query + 1), pool=self.pool) for query in queries]
        return torch.stack([F.pad(row, (0, n_tokens - row.shape[-1])) for row in rows], 3).transpose(1, 2)

    def gates(self, x: Tensor) -> Tensor | None:
        """`[B, N, head, T]`: how far open each head is."""
        return self.gate(self.project(x)).sigmoid().mT if self.gate else None

    def _operands(self, qkv: Tensor, mask: TokenMask, n_queries: int, cache: KeyValues | None) -> Operands:
        qkv = qkv.unflatten(-1, (3, self.heads, -1)).permute(3, 0, 4, 1, 2, 5)  # [3, B, head, N, token, d]
        n_variables, n_fresh, head_width = qkv.shape[3:]
        n_tokens = mask.padding.shape[2]
        # Positions count patches, not flat tokens as the reference code does, so the order of columns does not matter.
        end = n_tokens + (cache.first if cache else 0)
        q, k = rotate(qkv[:2], torch.arange(end - n_fresh, end, device=qkv.device))
        v = qkv[2]
        if cache:
            k, v = cache.with_fresh(k, v)
        own = self.same_variable * head_width**-0.5 * torch.eye(n_variables, device=qkv.device)
        by_variable = own.masked_fill(~mask.dependency, -torch.inf)
        by_distance = self.distance(n_tokens, qkv.device)
        return Operands(q[:, :, :, -n_queries:], k, v, mask.padding.float(), by_distance, by_variable)

    def _attend(self, operands: Operands, mask: TokenMask) -> Tensor:
        """`[B, head, N, query, d]`, by the quickest kernel that can."""
        if self.pool:
            return kernels.pooled(operands)
        n_variables, n_queries = operands.q.shape[2:4]
        if self.distance.is_zero and n_queries == operands.k.shape[3] and n_variables <= MOST_FUSED_VARIABLES:
            return kernels.fused(operands, self.same_variable, mask.kronecker() if n_variables > 1 else None)
        return kernels.tiled(operands)

    def _by_kind(self, operands: Operands) -> Tensor:
        assert self.kind
        q, k, v = (x[:, :, 0] for x in operands[:3])
        return self.kind(q, k, v, operands.padding[..., None])[:, :, None]
