"""Causal attention with a bias by distance, a few queries at a time, so that no T by T matrix ever exists.

`exact` reads every key, and works its tiles out again in the backward pass. `pooled` reads near keys exactly and far
keys as means over ever longer runs, which costs T log T.

Axes: B windows, N variables, T tokens, G blocks of queries, Q queries in one, K keys that it reads, d head width.
"""

from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.layers.kinds.base import SUNK

TILE_SCORES, FEWEST_QUERIES = 2**21, 128
BLOCK, RUNS = 64, 16  # queries that share their keys; and the runs of each length that they read


class Operands(NamedTuple):
    q: Tensor  # [B, head, N, the last few tokens, d]
    k: Tensor  # [B, head, N, T, d]
    v: Tensor
    padding: Tensor  # [B, N, T] 1 where no query may read
    by_distance: Tensor  # [head, T]
    by_variable: Tensor  # [head, N, N] minus infinity where one may not read the other

    def asked_by(self, start: int, stop: int) -> "Operands":
        """Those of the queries, with the keys up to the last of them."""
        end = self.k.shape[3] - self.q.shape[3] + stop
        q, k, v = self.q[:, :, :, start:stop], self.k[:, :, :, :end], self.v[:, :, :, :end]
        return Operands(q, k, v, self.padding[..., :end], self.by_distance[:, :end], self.by_variable[:])


class Tile(NamedTuple):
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
        q, k, offsets = self.q.flatten(3, 4), self.k.flatten(3, 4), self.offsets().flatten(5).flatten(3, 4)
        return (q * q.shape[-1] ** -0.5 @ k.mT).add_(offsets).softmax(-1)

    def mixed(self) -> Tensor:
        """`[B, head, N, G·Q, d]`."""
        if torch.is_grad_enabled():  # the fused kernels give no gradient for a bias
            mixed = self.weights() @ self.v.flatten(3, 4)
        else:
            q, k, v, offsets = (x.flatten(3, 4).flatten(1, 2) for x in (*self[:3], self.offsets().flatten(5)))
            mixed = F.scaled_dot_product_attention(q, k, v, offsets)
        return mixed.view(self.q.shape).transpose(2, 3).flatten(3, 4)


def exact(given: Operands) -> Tensor:
    """`[B, head, N, query, d]`."""
    windows, heads, variables, queries, _ = given.q.shape
    scores = TILE_SCORES if given.q.is_cpu else 32 * TILE_SCORES
    size = max(scores // (windows * heads * variables**2 * given.k.shape[3]), -(-FEWEST_QUERIES // variables))
    if size >= queries:
        return _exact_tile(given).mixed()
    return _TileByTile.apply([(start, min(start + size, queries)) for start in range(0, queries, size)], *given)


class _TileByTile(torch.autograd.Function):
    """Keeps only its operands. Unlike torch's `checkpoint` it runs the fused kernel on the way forward, and gathers
    results in place, so that nothing small is left between the freed tiles to keep their memory from being reused.
    """

    @staticmethod
    def forward(ctx: Any, spans: list[tuple[int, int]], *operands: Tensor) -> Tensor:
        ctx.save_for_backward(*operands)
        ctx.spans, given, mixed = spans, Operands(*operands), torch.empty_like(operands[0])
        for start, stop in reversed(spans):
            mixed[:, :, :, start:stop] = _exact_tile(given.asked_by(start, stop)).mixed()
        return mixed

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        given, needed = Operands(*(x.detach().float() for x in ctx.saved_tensors)), ctx.needs_input_grad[1:]
        totals = Operands(*map(torch.zeros_like, given))
        for start, stop in reversed(ctx.spans):
            part = Operands(*map(Tensor.requires_grad_, given.asked_by(start, stop), needed))
            with torch.enable_grad():
                mixed = _exact_tile(part).mixed()
            found = torch.autograd.grad(mixed, list(compress(part, needed)), gradient[:, :, :, start:stop].float())
            torch._foreach_add_(list(compress(totals.asked_by(start, stop), needed)), found)
        return None, *totals


def pooled(given: Operands) -> Tensor:
    """`[B, head, N, query, d]`."""
    queries, tokens = given.q.shape[3], given.k.shape[3]
    return _pooled_tile(given).mixed().narrow(3, (tokens - queries) % BLOCK, queries)


def last_weights(given: Operands, *, pool: bool) -> Tensor:
    """`[B, head, N, T]`: the last query's weights, summed over the variables read. A run's tokens share its weight."""
    tokens, given = given.k.shape[3], given._replace(q=given.q[:, :, :, -1:])
    tile = _pooled_tile(given) if pool else _exact_tile(given)
    weights = tile.weights()[:, :, 0].unflatten(3, tile.k.shape[3:5]).sum(3).unflatten(2, tile.q.shape[3:5])
    if not pool:
        return weights[:, :, :, 0]
    lengths = torch.tensor(_runs(tokens)[2][-1], device=weights.device)
    return (weights[:, :, :, (tokens - 1) % BLOCK] / lengths.clamp(min=1)).repeat_interleave(lengths, -1)


def _exact_tile(given: Operands) -> Tile:
    # Each query's biases are the next one's, moved by a key: all are windows onto one row.
    row = F.pad(given.by_distance.flip(-1), (0, given.q.shape[3] - 1), value=-torch.inf)
    bias = row.unfold(-1, given.k.shape[3], 1).flip(1)
    q, k, v = (x[:, :, None] for x in given[:3])
    return Tile(q, k, v, given.padding[:, None], bias[:, None], given.by_variable)


def _pooled_tile(given: Operands) -> Tile:
    tokens, device = given.k.shape[3], given.k.device
    first = tokens - given.q.shape[3]
    rows, starts, lengths = (torch.tensor(x[first // BLOCK :], device=device) for x in _runs(tokens))

    def read(x: Tensor) -> Tensor:
        """`[..., N, T, d]` to `[..., G, N, K, d]`."""
        means = [x]
        while (pairs := means[-1].shape[-2] // 2) > 0:
            means.append(means[-1][..., : 2 * pairs, :].unflatten(-2, (pairs, 2)).mean(-2))
        return torch.cat(means, -2).index_select(-2, rows.flatten()).unflatten(-2, rows.shape).transpose(-4, -3)

    places = torch.arange(first // BLOCK * BLOCK, -(-tokens // BLOCK) * BLOCK, device=device).view(-1, BLOCK, 1)
    distance = places - (starts + lengths // 2)[:, None]
    bias = F.embedding(distance.clamp(0, tokens - 1), given.by_distance.T).permute(3, 0, 1, 2)
    # A run speaks for all its tokens, so its weight is that many times as large.
    bias = bias + torch.where(distance < 0, -torch.inf, lengths[:, None].log())
    q = F.pad(given.q, (0, 0, first % BLOCK, -tokens % BLOCK)).unflatten(3, (-1, BLOCK)).transpose(2, 3)
    return Tile(q, read(given.k), read(given.v), read(given.padding[..., None])[..., 0].sign(), bias, given.by_variable)


@lru_cache(maxsize=4)
def _runs(tokens: int) -> np.ndarray:
    """`[3, G, K]`: the runs that each block reads, oldest first: the row of their means, their start and their length.

    A block reads itself and the one before it token by token, and then about `RUNS` runs of 2 tokens, of 4, and so on.
    Each run starts at a multiple of its length, so all blocks share the means. Unused places have length 0.
    """
    blocks = []
    for own in range(0, tokens, BLOCK):
        stop, start, length, offset, levels = min(own + BLOCK, tokens), max(own - BLOCK, 0), 1, 0, []
        while stop:
            starts = np.arange(start, stop, length)
            levels.append([offset + starts // length, starts, np.full(len(starts), length)])
            offset, length, stop = offset + tokens // length, 2 * length, start
            start = max((stop - RUNS * length) // (2 * length) * (2 * length), 0)
        blocks.append(np.hstack(levels[::-1]))
    most = max(block.shape[1] for block in blocks)
    return np.stack([np.pad(block, ((0, 0), (0, most - block.shape[1]))) for block in blocks], 1)
