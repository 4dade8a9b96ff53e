"""Timer-XL (Liu et al., ICLR 2025): a causal decoder over patches, in which every token forecasts what follows it.

`Decoder.dense` is the whole pass: patch, embed, blocks, head. In the blocks, all variables' tokens attend as one
sequence under the mask C ⊗ T (`TokenMask.kronecker`). C says which variable may read which, and T is causal.

`Published` is the paper's network. `Extended`, the default, departs from it in its embedding and its head.

Axes: B windows, N targets, V targets and covariates, T tokens, P patch, S steps ahead, D width, Q quantile levels.
"""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.data.batch import Batch
from longcast.data.groups import correlated_groups
from longcast.data.panel import Panel
from longcast.data.problem import Problem
from longcast.layers.block import Block
from longcast.layers.cache import KeyValues
from longcast.layers.dropout import Dropout
from longcast.layers.history import present
from longcast.layers.inputs import InputChannels
from longcast.layers.positions import CalendarChannels
from longcast.networks.base import Caches, DenseNetwork, Internals
from longcast.networks.timer_xl.attention import TimeAttention, TokenMask
from longcast.networks.timer_xl.config import TimerXLSettings
from longcast.networks.timer_xl.distance import DistanceBias
from longcast.networks.timer_xl.head import StepHead
from longcast.networks.timer_xl.internals import read_internals
from longcast.networks.timer_xl.spectral import SpectralFilter

# These were tuned, not derived.
INPUT_PARTS = 8  # an input enters a token as this many means, which overfits less than every step
UNITS_GAIN = 3  # on the change of units from one patch to the next


class TimerXL(TimerXLSettings):
    """Timer-XL. Settings left as None are chosen from the data. `TimerXL.published()` is the paper's form."""

    name: ClassVar[str] = "timer-xl"

    def build(self, problem: Problem) -> DenseNetwork:
        return (Published if self.form == "published" else Extended)(self, problem)


class TimerXLDecay(TimerXL):
    """Timer-XL with decay, a bias by distance and gated heads. This is not the paper's form."""

    name: ClassVar[str] = "timer-xl-decay"

    decay: bool = True
    relative_bias: bool = True
    gate: bool = True


class Decoder(DenseNetwork):
    """The forward pass of both forms. Each supplies its embedding and its head."""

    head: nn.Module

    def __init__(self, config: TimerXL, problem: Problem) -> None:
        super().__init__()
        assert config.width and config.patch and config.output, "resolve the config first"
        self.width = config.width
        self.patch = config.patch
        self.horizon = config.output
        self.stack = Stack(config, problem)

    def dense(self, batch: Batch, leads: Tensor, caches: Caches | None = None) -> Tensor:
        batch = self.with_channels(batch)
        # Cached tokens are not embedded again, but for the last: the first new token's units are compared with it.
        fresh = batch.newest(batch.level.shape[-1] - caches[0].held + 1) if caches else batch

        patches = self.patchify(fresh)
        tokens = self.embed_tokens(patches, fresh)
        states = self.stack(tokens[:, :, 1:] if caches else tokens, batch, len(leads), caches)
        return self.apply_head(states, batch, leads)

    def forward(self, batch: Batch, caches: Caches | None = None) -> Tensor:
        """The last token's forecast of every step ahead."""
        leads = torch.arange(1, self.horizon + 1, device=batch.past.device)
        return self.dense(batch, leads[None], caches)[:, :, 0].transpose(1, 2)

    @abstractmethod
    def with_channels(self, batch: Batch) -> Batch:
        """The batch with its inputs as channels of numbers, which is how the later steps take it."""

    def patchify(self, batch: Batch) -> Tensor:
        """`[B, N, T, P]`, each patch in the units of its own token."""
        return (batch.past.unflatten(-1, (-1, self.patch)) - batch.level[..., None]) / batch.spread[..., None]

    @abstractmethod
    def embed_tokens(self, patches: Tensor, batch: Batch) -> Tensor:
        """`[B, V, T, D]`: the targets' tokens, and then those of any covariates."""

    @abstractmethod
    def apply_head(self, states: Tensor, batch: Batch, leads: Tensor) -> Tensor:
        """`[B, N, T, S, Q]` from the `[B, N, T, D]` states of the last T tokens."""

    def last_layers(self) -> list[nn.Module]:
        return [self.stack.blocks[-1], self.stack.norm, self.head]

    def survey(self, panel: Panel, train_ends: np.ndarray) -> None:
        if (groups := self.stack.groups) is not None:
            groups.copy_(torch.from_numpy(correlated_groups(panel, train_ends, len(groups))))

    def internals(self, batch: Batch) -> Internals:
        batch = self.with_channels(batch)
        x, mask = self.stack.arrange(self.embed_tokens(self.patchify(batch), batch), batch)
        found = read_internals(self.stack.blocks, x, mask, self.patch, partial(self.stack.by_target, batch=batch))
        return replace(found, groups=self.stack.groups)


class Published(Decoder):
    """The paper's form: linear patches in and out. Observed inputs are further variables, which are causal here too."""

    def __init__(self, config: TimerXL, problem: Problem) -> None:
        super().__init__(config, problem)
        self.observed = InputChannels(problem.observed, most_channels=2)
        self.embed = nn.Linear(self.patch, self.width)
        self.head = nn.Linear(self.width, self.horizon * problem.outputs)

    def with_channels(self, batch: Batch) -> Batch:
        return replace(batch, observed=self.observed(batch.observed))

    def embed_tokens(self, patches: Tensor, batch: Batch) -> Tensor:
        covariates = batch.observed.transpose(1, 2).unflatten(-1, (-1, self.patch))
        return self.embed(torch.cat([patches, covariates], 1).nan_to_num())

    def apply_head(self, states: Tensor, batch: Batch, leads: Tensor) -> Tensor:
        every_step = self.head(states).unflatten(-1, (self.horizon, -1))
        return every_step.take_along_dim(leads[None, None, :, :, None] - 1, 3)


class Extended(Decoder):
    """The default form: inputs and the calendar join each patch, and the head is a `StepHead`."""

    def __init__(self, config: TimerXL, problem: Problem) -> None:
        super().__init__(config, problem)
        self.known = InputChannels(problem.known, most_channels=4)
        self.observed = InputChannels(problem.observed, most_channels=4)
        self.static = InputChannels(problem.static, most_channels=16)
        self.calendar = CalendarChannels(problem)
        self.parts = min(self.patch, INPUT_PARTS)
        n_inputs = self.parts * (self.known.size + self.observed.size) + self.calendar.size
        self.embed = nn.Linear(self.patch + 2 + n_inputs, self.width)  # 2 for the change of level and of spread
        self.embed_gaps = nn.Parameter(torch.zeros(self.patch, self.width))  # stays zero unless training has gaps
        self.embed_target = nn.Parameter(torch.zeros(problem.targets, self.width))
        self.embed_static = nn.Linear(self.static.size, self.width, bias=False) if self.static.size else None
        self.token_dropout = Dropout(config.dropout, whole_rows=True)
        channels = {"n_known": self.known.size, "n_observed": self.observed.size}
        self.head = StepHead(problem, self.horizon, self.width, config.dropout, config.noise, **channels)

    def with_channels(self, batch: Batch) -> Batch:
        return replace(batch, known=self.known(batch.known), observed=self.observed(batch.observed))

    def embed_tokens(self, patches: Tensor, batch: Batch) -> Tensor:
        by_token = patches.shape[:3]
        inputs = self._inputs(batch)[:, None].expand(*by_token, -1)
        features = torch.cat([patches.nan_to_num(), _change_of_units(batch, by_token), inputs], -1)
        tokens = self.embed(features) + (1 - present(patches)) @ self.embed_gaps
        return self.token_dropout(tokens) + self._context(batch)

    def apply_head(self, states: Tensor, batch: Batch, leads: Tensor) -> Tensor:
        ends = torch.arange(self.patch - 1, batch.past.shape[-1], self.patch, device=leads.device)
        return self.head(states, self._context(batch), batch, ends[-len(leads) :], leads)

    def _inputs(self, batch: Batch) -> Tensor:
        """`[B, T, channel]`: the calendar at each patch's last step, and each input's means over its parts."""
        n_windows, _, length = batch.past.shape
        found = [self.calendar.channels_last(batch.calendar[:, self.patch - 1 : length : self.patch])]
        for inputs in (batch.known[:, :length], batch.observed):
            if inputs.shape[-1]:
                by_token = inputs.nan_to_num().unflatten(1, (-1, self.patch)).transpose(2, 3).flatten(0, 1)
                found.append(F.adaptive_avg_pool1d(by_token, self.parts).reshape(n_windows, length // self.patch, -1))
        return torch.cat(found, -1)

    def _context(self, batch: Batch) -> Tensor:
        """`[B, N, 1, D]`: which target this is, and the series' static inputs."""
        context = self.embed_target[batch.target][:, :, None]
        if self.embed_static:
            context = context + self.embed_static(self.static(batch.static).nan_to_num())[:, None, None]
        return context


def _change_of_units(batch: Batch, by_token: torch.Size) -> Tensor:
    """`[B, N, T, 2]`. Each patch has its own units, so its token is told how they differ from the last patch's."""
    level, spread = batch.level.expand(by_token), batch.spread.expand(by_token)
    shift = level.diff(prepend=level[..., :1]) / spread
    growth = spread.log().diff(prepend=spread[..., :1].log())
    return UNITS_GAIN * torch.stack([shift, growth], -1).clamp(-1, 1)


class Stack(nn.Module):
    """The Transformer blocks, and the mask that they attend under."""

    groups: Tensor | None  # [group, member] target columns, and -1 for no one

    def __init__(self, config: TimerXL, problem: Problem) -> None:
        super().__init__()
        assert config.width and config.patch
        self.patch = config.patch
        self.joint = config.variables != "independent"
        self.filter = SpectralFilter(config.width) if config.spectral_filter else None
        n_tokens = math.ceil(problem.lookback / config.patch)
        self.blocks: Any = nn.ModuleList(_block(config, n_tokens) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)
        n_groups = math.ceil(problem.targets / config.group_size)
        groups = torch.zeros(n_groups, math.ceil(problem.targets / n_groups), dtype=torch.long)
        self.register_buffer("groups", groups if config.variables == "grouped" else None)

    def forward(self, tokens: Tensor, batch: Batch, n_queries: int, caches: Caches | None) -> Tensor:
        """`[B, N, n_queries, D]`: the states of the last tokens, from those of `[B, V, T, D]` that the caches lack."""
        x, mask = self.arrange(tokens, batch)
        for layer, block in enumerate(self.blocks):
            cache = None if caches is None else caches.setdefault(layer, KeyValues())
            x = block(x, mask, n_queries if block is self.blocks[-1] else None, cache)
        return self.norm(self.by_target(x, batch))

    def arrange(self, x: Tensor, batch: Batch) -> tuple[Tensor, TokenMask]:
        """The tokens and their mask. Where C is block-diagonal, each block gets a window of its own, to save work."""
        n_variables, n_targets = x.shape[1], batch.past.shape[1]
        padding = present(batch.past).unflatten(-1, (-1, self.patch)).sum(-1).cumsum(-1) == 0
        padding = torch.cat([padding, padding.all(1, keepdim=True).expand(-1, n_variables - n_targets, -1)], 1)
        if self.filter:
            x = self.filter(x * ~padding[..., None])
        if self.groups is not None:
            return _in_groups(x, padding, self.groups)
        if not self.joint and n_variables == n_targets:
            return x.flatten(0, 1)[:, None], TokenMask(padding.flatten(0, 1)[:, None], padding.new_ones(1, 1))
        # C: every variable reads itself. A target reads the covariates too, and if joint, the other targets.
        dependency = torch.eye(n_variables, dtype=torch.bool, device=x.device)
        dependency[:n_targets, 0 if self.joint else n_targets :] = True
        return x, TokenMask(padding, dependency)

    def by_target(self, arranged: Tensor, batch: Batch) -> Tensor:
        """`[B, N, ...]`: undoes `arrange`, and drops the covariates."""
        n_windows, n_targets = batch.past.shape[:2]
        by_window = arranged.reshape(n_windows, -1, *arranged.shape[2:])
        if self.groups is None:
            return by_window[:, :n_targets]
        return by_window.index_select(1, self.groups.flatten().argsort()[-n_targets:])


def _block(config: TimerXL, n_tokens: int) -> Block:
    assert config.width and config.feedforward
    attention = TimeAttention(
        config.width,
        DistanceBias(config.heads, n_tokens, decay=config.decay, relative=config.relative_bias),
        config.plain_kind(n_tokens, config.width // config.heads, causal=True) if config.plain_kind else None,
        gate=config.gate,
        pool=config.attention == "pooled",
        grouped=config.variables == "grouped",
    )
    form = {"post_norm": config.form == "published", "layer_scale": config.layer_scale}
    return Block(attention, config.width, config.feedforward, config.dropout, activation=nn.ReLU, **form)


def _in_groups(x: Tensor, padding: Tensor, groups: Tensor) -> tuple[Tensor, TokenMask]:
    """A window for each group. An empty place takes an extra variable, which is all padding."""
    n_groups, size = groups.shape
    members = groups.flatten() % (x.shape[1] + 1)
    x = F.pad(x, (0, 0, 0, 0, 0, 1))
    padding = F.pad(padding, (0, 0, 0, 1), value=True)
    x, padding = (y.index_select(1, members).view(-1, size, *y.shape[2:]) for y in (x, padding))
    return x, TokenMask(padding, padding.new_ones(size, size), n_groups)
