"""TimeAttention (Liu et al., ICLR 2025): causal attention over the patches of every variable at once.

Axes: B windows, N variables, T tokens of each, D width, d head width.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.cache import KeyValues
from longcast.layers.distance import DistanceBias
from longcast.layers.kinds.base import SUNK, Kind
from longcast.layers.linear import Linear
from longcast.layers.positions import rotate
from longcast.networks.timer_xl.kernels import Operands, exact, last_weights, pooled

MOST_FUSED_VARIABLES = 16  # each costs the fused kernel a channel


@dataclass(frozen=True)
class Access:
    """Who may read whom, apart from time."""

    padding: Tensor  # [B, N, T] true for a token that none may read
    dependency: Tensor  # [N, N] true where the first variable may read the second
    groups: int = 1  # so many windows in a row are the groups of one, and read each other by linear attention


class TimeAttention(nn.Module):
    def __init__(
        self,
        width: int,
        distance: DistanceBias,
        kind: Kind | None = None,
        *,
        gate: bool = False,
        pool: bool = False,
        grouped: bool = False,
    ) -> None:
        """A `kind` takes the place of the scores, and reads one variable."""
        super().__init__()
        self.heads, self.distance, self.kind, self.pool = distance.heads, distance, kind, pool
        self.project = Linear(width, 3 * width)
        self.merge = Linear(width, width)
        # The paper adds u within a variable and v between two. The softmax sees only u - v, which this is.
        self.same_variable = nn.Parameter(torch.randn(self.heads, 1, 1) * 2**0.5)
        self.gate = nn.Linear(3 * width, self.heads) if gate else None
        self.outside = nn.Parameter(torch.full((self.heads, 1, 1, 1), -1.0)) if grouped else None

    def forward(self, x: Tensor, access: Access, asking: int | None = None, cache: KeyValues | None = None) -> Tensor:
        """`[B, N, T, D]`, or only the last `asking` tokens of it. With a cache, `x` holds the tokens that it lacks."""
        projected = self.project(x)
        variables, queries = x.shape[1], asking or x.shape[2]
        given = self._operands(projected, access, x.shape[2] if self.kind else queries, cache)
        if self.kind:  # it knows its queries by their places, so all must ask
            mixed = self._by_kind(given)[:, :, :, -queries:]
        elif self.pool:
            mixed = pooled(given)
        elif self.distance.idle and queries == given.k.shape[3] and variables <= MOST_FUSED_VARIABLES:
            mixed = _fused(given, self.same_variable, access.dependency)
        else:
            mixed = exact(given)
        if self.outside is not None and access.groups > 1:
            mixed = mixed + self.outside.sigmoid() * (between_groups(given, access.groups) - mixed)
        mixed = mixed.permute(0, 2, 3, 1, 4)
        if self.gate:
            mixed = mixed * self.gate(projected[:, :, -queries:]).sigmoid()[..., None]
        return self.merge(mixed.flatten(3))

    def weights(self, x: Tensor, access: Access, queries: list[int]) -> Tensor:
        """`[B, N, head, query, T]`: the weights that `forward` never writes down, summed over the variables read."""
        given = self._operands(self.project(x), access, x.shape[2], None)
        if self.kind:
            marks = torch.eye(x.shape[2], device=x.device).expand(*given.v.shape[:3], -1, -1)
            return self._by_kind(given._replace(v=marks))[:, :, :, queries].transpose(1, 2)
        rows = [last_weights(given.asked_by(query, query + 1), pool=self.pool) for query in queries]
        return torch.stack([F.pad(row, (0, x.shape[2] - row.shape[-1])) for row in rows], 3).transpose(1, 2)

    def gates(self, x: Tensor) -> Tensor | None:
        """`[B, N, head, T]`: how far open each head is."""
        return self.gate(self.project(x)).sigmoid().mT if self.gate else None

    def _by_kind(self, given: Operands) -> Tensor:
        assert self.kind
        return self.kind(*(x[:, :, 0] for x in given[:3]), given.padding[..., None])[:, :, None]

    def _operands(self, projected: Tensor, access: Access, asking: int, cache: KeyValues | None) -> Operands:
        qkv = projected.unflatten(-1, (3, self.heads, -1)).permute(3, 0, 4, 1, 2, 5)
        tokens, device = access.padding.shape[2], qkv.device
        # Positions count patches, not flat tokens as the reference code does, so the order of columns is idle.
        end = tokens + (cache.first if cache else 0)
        (q, k), v = rotate(qkv[:2], torch.arange(end - qkv.shape[4], end, device=device)), qkv[2]
        if cache:
            k, v = cache.with_fresh(k, v)
        own = self.same_variable * q.shape[-1] ** -0.5 * torch.eye(q.shape[2], device=device)
        by_variable = own.masked_fill(~access.dependency, -torch.inf)
        return Operands(q[:, :, :, -asking:], k, v, access.padding.float(), self.distance(tokens, device), by_variable)


def _fused(given: Operands, same_variable: Tensor, dependency: Tensor) -> Tensor:
    """One call of the fused kernel, which a bias with a gradient would rule out. Extra channels give the same
    products: one for each variable, and one that sinks the padding.
    """
    windows, _, variables, tokens, size = given.q.shape
    q, k, v = (x.flatten(2, 3) for x in given[:3])
    channels = variables // 8 * 8 + 8
    own = torch.eye(variables + 1, channels, dtype=q.dtype, device=q.device)
    own, sink = own[:-1].repeat_interleave(tokens, 0), own[-1]
    asks = (own * same_variable.to(q.dtype) + sink).expand(*q.shape[:3], -1)
    offers = (own - given.padding.reshape(windows, 1, -1, 1).to(q.dtype) * (SUNK * sink)).expand(asks.shape)
    mask = torch.kron(dependency, dependency.new_ones(tokens, tokens).tril()) if variables > 1 else None
    q, k, v = torch.cat([q, asks], -1), torch.cat([k, offers], -1), F.pad(v, (0, channels))
    mixed = F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None, scale=size**-0.5)
    return mixed[..., :size].unflatten(2, (variables, tokens))


def between_groups(given: Operands, groups: int) -> Tensor:
    """`[B, head, N, query, d]`: linear attention (Katharopoulos et al., 2020) to the other groups, up to each time."""
    with torch.autocast(given.q.device.type, enabled=False):
        q, k = (F.elu(x.float()).transpose(2, 3) + 1 for x in (given.q, given.k))
        values = F.pad(given.v.float(), (0, 1), value=1) * (1 - given.padding)[:, None, ..., None]
        own = (k.mT @ values.transpose(2, 3)).cumsum(2)[:, :, -q.shape[2] :].unflatten(0, (-1, groups))
        sums = (q @ (own.sum(1, keepdim=True) - own).flatten(0, 1)).transpose(2, 3)
        return sums[..., :-1] / sums[..., -1:].clamp(min=1e-3)
