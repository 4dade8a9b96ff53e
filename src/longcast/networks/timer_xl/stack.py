"""Timer-XL's blocks, and the arranging of its tokens by who may read whom.

Axes: B windows, N targets, V targets and covariates, T tokens, D width.
"""

from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.data.problem import Problem
from longcast.data.scaling import Batch
from longcast.layers.block import Block
from longcast.layers.cache import KeyValues
from longcast.layers.distance import DistanceBias
from longcast.layers.history import present
from longcast.networks.base import Caches, Internals
from longcast.networks.timer_xl.attention import Access, TimeAttention
from longcast.networks.timer_xl.spectral import SpectralFilter

if TYPE_CHECKING:
    from longcast.networks.timer_xl.model import TimerXL

MOST_SHOWN_QUERIES = 64


class Stack(nn.Module):
    groups: Tensor | None  # [group, member] target columns, and -1 for no one

    def __init__(self, config: "TimerXL", problem: Problem) -> None:
        super().__init__()
        assert config.width and config.feedforward and config.patch
        width, grouped = config.width, config.variables == "grouped"
        self.patch, self.joint = config.patch, config.variables != "independent"
        self.filter = SpectralFilter(width) if config.spectral_filter else None
        self.blocks: Any = nn.ModuleList()
        for _ in range(config.layers):
            tokens = -(-problem.lookback // config.patch)
            distance = DistanceBias(config.heads, tokens, decay=config.decay, relative=config.relative_bias)
            kind = config.plain_kind(tokens, width // config.heads, causal=True) if config.plain_kind else None
            how = {"gate": config.gate, "pool": config.attention == "pooled", "grouped": grouped}
            attention = TimeAttention(width, distance, kind, **how)
            form = {"post_norm": config.form == "published", "layer_scale": config.layer_scale}
            self.blocks.append(Block(attention, width, config.feedforward, config.dropout, activation=nn.ReLU, **form))
        self.norm = nn.LayerNorm(width)
        count = -(-problem.targets // config.group_size)
        self.register_buffer("groups", torch.zeros(count, -(-problem.targets // count)).long() if grouped else None)

    def forward(self, x: Tensor, batch: Batch, asking: int, caches: Caches | None) -> Tensor:
        """`[B, V, T, D]`, or the tokens that the caches lack, to `[B, N, asking, D]`."""
        states, access = self._arrange(x, batch)
        for layer, block in enumerate(self.blocks):
            cache = None if caches is None else caches.setdefault(layer, KeyValues())
            states = block(states, access, asking if block is self.blocks[-1] else None, cache)
        return self.norm(self._by_target(states, batch))

    def internals(self, x: Tensor, batch: Batch) -> Internals:
        """Attention over time: summed over the variables that are read, and averaged over the targets that read."""
        (states, access), tokens = self._arrange(x, batch), x.shape[2]
        queries = list(range(tokens - 1, -1, -tokens // MOST_SHOWN_QUERIES))[::-1]
        maps, gates = [], []
        for block in self.blocks:
            attended = block.attended(states)
            maps.append(self._by_target(block.attention.weights(attended, access, queries), batch).mean(1))
            if (open_by := block.attention.gates(attended)) is not None:
                gates.append(self._by_target(open_by, batch).mean(1))
            states = block(states, access)
        ends = torch.arange(self.patch * (1 - tokens), 1, self.patch)
        distances = [block.attention.distance for block in self.blocks]
        return Internals(
            torch.stack(maps, 1),
            queries=ends[queries],
            keys=ends,
            forecasting=1,
            rates=None if distances[0].rates is None else torch.stack([d.rates for d in distances]) / self.patch,
            bias=None if distances[0].idle else torch.stack([d(tokens, x.device) for d in distances]).flip(-1),
            head_gates=torch.stack(gates, 1) if gates else None,
            groups=self.groups,
        )

    def _arrange(self, x: Tensor, batch: Batch) -> tuple[Tensor, Access]:
        """Variables that read each other in full share a window. Each of the others gets a window of its own."""
        variables, targets = x.shape[1], batch.past.shape[1]
        padding = present(batch.past).unflatten(-1, (-1, self.patch)).sum(-1).cumsum(-1) == 0
        padding = torch.cat([padding, padding.all(1, keepdim=True).expand(-1, variables - targets, -1)], 1)
        if self.filter:
            x = self.filter(x * ~padding[..., None])
        if self.groups is not None:
            members, size = self.groups.flatten() % (targets + 1), self.groups.shape[1]
            x, padding = F.pad(x, (0, 0, 0, 0, 0, 1)), F.pad(padding, (0, 0, 0, 1), value=True)
            x, padding = (y.index_select(1, members).view(-1, size, *y.shape[2:]) for y in (x, padding))
            return x, Access(padding, padding.new_ones(size, size), len(self.groups))
        if not self.joint and variables == targets:
            return x.flatten(0, 1)[:, None], Access(padding.flatten(0, 1)[:, None], padding.new_ones(1, 1))
        dependency = torch.eye(variables, dtype=torch.bool, device=x.device)
        dependency[:targets, 0 if self.joint else targets :] = True
        return x, Access(padding, dependency)

    def _by_target(self, arranged: Tensor, batch: Batch) -> Tensor:
        """`[B, N, ...]`: the targets' part, back in their own order."""
        windows, targets = batch.past.shape[:2]
        by_window = arranged.reshape(windows, -1, *arranged.shape[2:])
        if self.groups is None:
            return by_window[:, :targets]
        return by_window.index_select(1, self.groups.flatten().argsort()[-targets:])
