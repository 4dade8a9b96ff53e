"""Fast ways to compute TimeAttention. Each takes its `Operands` and gives `[B, head, N, query, d]`.

- `fused` is one call of torch's fused kernel.
- `tiled` takes a bias by distance too. It works a few queries at a time, and again in the backward pass, so that no
  T by T matrix ever exists.
- `pooled` reads near keys exactly and far keys as means over ever longer runs, which costs T log T.
- `between_groups` is linear attention to the variables of other groups.

Axes: B windows, N variables, T tokens, G blocks of queries, Q queries in one, K keys that it reads, d head width.
"""

import math
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.layers.kinds.base import SUNK

TILE_SCORES = 2**21  # in one tile on a processor, tuned to its cache
FEWEST_QUERIES = 128  # in one tile, however many scores that makes
BLOCK = 64  # queries that share their pooled keys
RUNS = 16  # of each length, that a block reads


class Operands(NamedTuple):
    """Queries, keys and values, with all that is added to their scores. The queries are the newest tokens."""

    q: Tensor  # [B, head, N, the last few tokens, d]
    k: Tensor  # [B, head, N, T, d]
    v: Tensor
    padding: Tensor  # [B, N, T] 1 where no query may read
    by_distance: Tensor  # [head, T]
    by_variable: Tensor  # [head, N, N] minus infinity where one may not read the other

    def for_queries(self, start: int, stop: int) -> "Operands":
        """The operands of the queries from `start` to `stop`, with the keys up to the last of those."""
        end = self.k.shape[3] - self.q.shape[3] + stop
        q, k, v = self.q[:, :, :, start:stop], self.k[:, :, :, :end], self.v[:, :, :, :end]
        return Operands(q, k, v, self.padding[..., :end], self.by_distance[:, :end], self.by_variable[:])


class Tile(NamedTuple):
    """Blocks of queries, each with the keys that it reads."""

    q: Tensor  # [B, head, G, N, Q, d]
    k: Tensor  # [B, head, G, N, K, d]
    v: Tensor
    padding: Tensor  # [B, G, N, K]
    bias: Tensor  # [head, G, Q, K]
    by_variable: Tensor

    def offsets(self) -> Tensor:
        """`[B, head, G, N, Q, N, K]`: all that is added to the scaled products."""
        by_key = self.by_variable[:, None, :, None, :, None] - SUNK * self.padding[:, None, :, None, None]
        return by_key + self.bias[:, :, None, :, None]

    def weights(self) -> Tensor:
        """`[B, head, G, N·Q, N·K]`."""
        q, k = self.q.flatten(3, 4), self.k.flatten(3, 4)
        offsets = self.offsets().flatten(5).flatten(3, 4)
        return (q * q.shape[-1] ** -0.5 @ k.mT).add_(offsets).softmax(-1)

    def mixed(self) -> Tensor:
        """`[B, head, N, G·Q, d]`."""
        if torch.is_grad_enabled():  # the fused kernels give no gradient for a bias
            mixed = self.weights() @ self.v.flatten(3, 4)
        else:
            q, k, v, offsets = (x.flatten(3, 4).flatten(1, 2) for x in (*self[:3], self.offsets().flatten(5)))
            mixed = F.scaled_dot_product_attention(q, k, v, offsets)
        return mixed.view(self.q.shape).transpose(2, 3).flatten(3, 4)


def fused(operands: Operands, same_variable: Tensor, allowed: Tensor | None) -> Tensor:
    """Every token must be a query. `allowed` is the `[N·T, N·T]` mask, or None for one variable's causal one.

    A bias with a gradient would rule the fused kernel out. So the biases ride in extra channels of the queries and
    keys, whose products add the same to the scores: a channel for each variable, and one that sinks the padding.
    """
    n_windows, _, n_variables, n_tokens, head_width = operands.q.shape
    q, k, v = (x.flatten(2, 3) for x in operands[:3])
    n_extra = 8 * math.ceil((n_variables + 1) / 8)  # the kernel wants a multiple of 8
    one_hot = torch.eye(n_variables + 1, n_extra, dtype=q.dtype, device=q.device)
    variable = one_hot[:-1].repeat_interleave(n_tokens, 0)
    sink = one_hot[-1]
    padding = operands.padding.reshape(n_windows, 1, -1, 1).to(q.dtype)
    extra_q = (variable * same_variable.to(q.dtype) + sink).expand(*q.shape[:3], -1)
    extra_k = (variable - padding * (SUNK * sink)).expand(extra_q.shape)
    q, k, v = torch.cat([q, extra_q], -1), torch.cat([k, extra_k], -1), F.pad(v, (0, n_extra))
    mixed = F.scaled_dot_product_attention(q, k, v, allowed, is_causal=allowed is None, scale=head_width**-0.5)
    return mixed[..., :head_width].unflatten(2, (n_variables, n_tokens))


def tiled(operands: Operands) -> Tensor:
    n_windows, n_heads, n_variables, n_queries, _ = operands.q.shape
    scores = TILE_SCORES if operands.q.is_cpu else 32 * TILE_SCORES
    scores_per_query = n_windows * n_heads * n_variables**2 * operands.k.shape[3]
    size = max(scores // scores_per_query, math.ceil(FEWEST_QUERIES / n_variables))
    if size >= n_queries:
        return _exact_tile(operands).mixed()
    spans = [(start, min(start + size, n_queries)) for start in range(0, n_queries, size)]
    return _TileByTile.apply(spans, *operands)


class _TileByTile(torch.autograd.Function):
    """Attention that saves only its operands, and computes each tile again in the backward pass.

    Unlike torch's `checkpoint` it runs the fused kernel on the way forward, and gathers results in place, so that
    nothing small is left between the freed tiles to keep their memory from being reused.
    """

    @staticmethod
    def forward(ctx: Any, spans: list[tuple[int, int]], *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(*tensors)
        ctx.spans = spans
        operands = Operands(*tensors)
        mixed = torch.empty_like(operands.q)
        for start, stop in reversed(spans):
            mixed[:, :, :, start:stop] = _exact_tile(operands.for_queries(start, stop)).mixed()
        return mixed

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        operands = Operands(*(x.detach().float() for x in ctx.saved_tensors))
        needed = ctx.needs_input_grad[1:]
        totals = Operands(*map(torch.zeros_like, operands))
        for start, stop in reversed(ctx.spans):
            part = Operands(*map(Tensor.requires_grad_, operands.for_queries(start, stop), needed))
            with torch.enable_grad():
                mixed = _exact_tile(part).mixed()
            found = torch.autograd.grad(mixed, list(compress(part, needed)), gradient[:, :, :, start:stop].float())
            torch._foreach_add_(list(compress(totals.for_queries(start, stop), needed)), found)
        return None, *totals


def pooled(operands: Operands) -> Tensor:
    n_queries, n_tokens = operands.q.shape[3], operands.k.shape[3]
    return _pooled_tile(operands).mixed().narrow(3, (n_tokens - n_queries) % BLOCK, n_queries)


def between_groups(operands: Operands, n_groups: int) -> Tensor:
    """Causal linear attention (Katharopoulos et al., 2020). Each `n_groups` windows in a row are the groups of one."""
    with torch.autocast(operands.q.device.type, enabled=False):
        q, k = (F.elu(x.float()).transpose(2, 3) + 1 for x in (operands.q, operands.k))
        values = F.pad(operands.v.float(), (0, 1), value=1)  # the last channel sums the weights
        values = values * (1 - operands.padding)[:, None, ..., None]
        own = (k.mT @ values.transpose(2, 3)).cumsum(2)[:, :, -q.shape[2] :].unflatten(0, (-1, n_groups))
        others = (own.sum(1, keepdim=True) - own).flatten(0, 1)
        sums = (q @ others).transpose(2, 3)
        return sums[..., :-1] / sums[..., -1:].clamp(min=1e-3)


def last_weights(operands: Operands, *, pool: bool) -> Tensor:
    """`[B, head, N, T]`: the last query's weights, summed over the variables read. A run's tokens share its weight."""
    n_tokens = operands.k.shape[3]
    operands = operands._replace(q=operands.q[:, :, :, -1:])
    tile = _pooled_tile(operands) if pool else _exact_tile(operands)
    weights = tile.weights()[:, :, 0].unflatten(3, tile.k.shape[3:5]).sum(3).unflatten(2, tile.q.shape[3:5])
    if not pool:
        return weights[:, :, :, 0]
    lengths = torch.tensor(_runs(n_tokens)[2][-1], device=weights.device)
    return (weights[:, :, :, (n_tokens - 1) % BLOCK] / lengths.clamp(min=1)).repeat_interleave(lengths, -1)


def _exact_tile(operands: Operands) -> Tile:
    # Each query's biases are the next one's, moved by a key: all are windows onto one row.
    row = F.pad(operands.by_distance.flip(-1), (0, operands.q.shape[3] - 1), value=-torch.inf)
    bias = row.unfold(-1, operands.k.shape[3], 1).flip(1)
    q, k, v = (x[:, :, None] for x in operands[:3])
    return Tile(q, k, v, operands.padding[:, None], bias[:, None], operands.by_variable)


def _pooled_tile(operands: Operands) -> Tile:
    device = operands.k.device
    n_tokens = operands.k.shape[3]
    first = n_tokens - operands.q.shape[3]
    rows, starts, lengths = (torch.tensor(x[first // BLOCK :], device=device) for x in _runs(n_tokens))

    def read(x: Tensor) -> Tensor:
        """`[..., N, T, d]` to `[..., G, N, K, d]`."""
        means = [x]
        while (pairs := means[-1].shape[-2] // 2) > 0:
            means.append(means[-1][..., : 2 * pairs, :].unflatten(-2, (pairs, 2)).mean(-2))
        return torch.cat(means, -2).index_select(-2, rows.flatten()).unflatten(-2, rows.shape).transpose(-4, -3)

    places = torch.arange(first // BLOCK * BLOCK, math.ceil(n_tokens / BLOCK) * BLOCK, device=device).view(-1, BLOCK, 1)
    distance = places - (starts + lengths // 2)[:, None]
    bias = F.embedding(distance.clamp(0, n_tokens - 1), operands.by_distance.T).permute(3, 0, 1, 2)
    # A run speaks for all its tokens, so its weight is that many times as large.
    bias = bias + torch.where(distance < 0, -torch.inf, lengths[:, None].log())
    q = F.pad(operands.q, (0, 0, first % BLOCK, -n_tokens % BLOCK)).unflatten(3, (-1, BLOCK)).transpose(2, 3)
    k, v = read(operands.k), read(operands.v)
    padding = read(operands.padding[..., None])[..., 0].sign()  # a run with any padding is not read
    return Tile(q, k, v, padding, bias, operands.by_variable)


@lru_cache(maxsize=4)
def _runs(n_tokens: int) -> np.ndarray:
    """`[3, G, K]`: the runs that each block reads, oldest first: the row of their means, their start and their length.

    A block reads itself and the one before it token by token, and then about `RUNS` runs of 2 tokens, of 4, and so on.
    Each run starts at a multiple of its length, so all blocks share the means. Unused places have length 0.
    """
    blocks = []
    for own in range(0, n_tokens, BLOCK):
        start, stop = max(own - BLOCK, 0), min(own + BLOCK, n_tokens)
        length = 1
        offset = 0  # the row of the first mean of this length
        by_length = []
        while stop:
            starts = np.arange(start, stop, length)
            by_length.append([offset + starts // length, starts, np.full(len(starts), length)])
            offset += n_tokens // length
            length *= 2
            stop = start
            start = max((stop - RUNS * length) // (2 * length) * (2 * length), 0)
        blocks.append(np.hstack(by_length[::-1]))
    most = max(block.shape[1] for block in blocks)
    return np.stack([np.pad(block, ((0, 0), (0, most - block.shape[1]))) for block in blocks], 1)
