"""Multi-head attention of any kind, over a sequence of tokens.

Axes: R sequences, T tokens, D width.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.distance import SignedBias
from longcast.layers.kinds.base import AttentionKind
from longcast.layers.linear import FastLinear
from longcast.layers.positions import PositionsName, rotate


class Places(NamedTuple):
    """Where a sequence's tokens lie."""

    steps: Tensor  # [T] the step at which each ends; the origin is 0
    times: Tensor  # [R or 1, T] its real time from the origin, in typical distances between tokens
    padding: Tensor  # [R, T] 1 before the first reading

    def take(self, tokens: slice) -> "Places":
        return Places(*(x[..., tokens] for x in self))


@dataclass
class Trace:
    """Collects the weights of the layers that it is given to, for an explanation."""

    most: int | None = 256  # keys or queries; more are shown in runs
    weights: list[Tensor] = field(default_factory=list)  # [R, head, query, key] for each layer
    queries: Tensor = field(default_factory=Tensor)
    keys: Tensor = field(default_factory=Tensor)

    def add(self, kind: nn.Module, q: Tensor, k: Tensor, others: list[Tensor], queries: Tensor, keys: Tensor) -> None:
        """Keep one layer's weights. Those of a low-rank kind can be negative, so their sizes are kept."""
        shown, runs = (_run_ends(len(steps), self.most or len(steps), steps.device) for steps in (queries, keys))
        one_hot = F.one_hot(torch.searchsorted(runs, torch.arange(len(keys), device=keys.device))).float()
        weights = kind(q, k, one_hot.expand(*k.shape[:2], -1, -1), *others)[:, :, shown].abs()
        self.weights.append(weights / weights.sum(-1, keepdim=True).clamp(min=1e-30))
        self.queries = queries[shown].cpu()
        self.keys = keys[runs].cpu()


def _run_ends(count: int, most: int, device: torch.device) -> Tensor:
    """The last place of each of at most `most` equal runs, which are counted back from the end."""
    return torch.arange(count - 1, -1, -math.ceil(count / most), device=device).flip(0)


class Attention(nn.Module):
    """Multi-head attention: the projections and positions around an `AttentionKind`, which does the mixing."""

    def __init__(self, width: int, heads: int, kind: AttentionKind, positions: PositionsName = "none") -> None:
        super().__init__()
        self.heads = heads
        self.kind = kind
        self.rotary = positions == "rotary"
        self.query, self.key, self.value, self.merge = (FastLinear(width, width) for _ in range(4))
        self.bias = SignedBias(heads) if positions == "relative" else None

    def forward(
        self, x: Tensor, places: Places, trace: Trace | None = None, memory: tuple[Tensor, Places] | None = None
    ) -> Tensor:
        """`[R, T, D]`. The tokens read each other, or else the `memory`."""
        source, source_places = memory or (x, places)
        q, k, v = (
            y.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for y in (self.query(x), self.key(source), self.value(source))
        )
        if self.rotary:
            q, k = rotate(q, places.times[:, None]), rotate(k, source_places.times[:, None])
        others = [source_places.padding[:, None, :, None]]
        if self.bias:
            others.append(self.bias(places.times[:, :, None] - source_places.times[:, None]))
        if trace:
            trace.add(self.kind, q, k, others, places.steps, source_places.steps)
        return self.merge(self.kind(q, k, v, *others).transpose(1, 2).flatten(2))
