"""Timer-XL (Liu et al., ICLR 2025): a causal decoder over patches, in which every token forecasts what follows it.

Axes: B windows, N targets, L steps of history, T tokens, P patch, S steps ahead, D width, Q quantile levels.
"""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from longcast.data.groups import correlated_groups
from longcast.data.panel import Panel
from longcast.data.problem import Horizon, Lookback, Problem
from longcast.data.scaling import Batch
from longcast.data.windows import Shape
from longcast.layers.cache import JUMPS
from longcast.layers.dropout import Dropout
from longcast.layers.history import present
from longcast.layers.inputs import InputChannels
from longcast.layers.kinds import KINDS, KindName
from longcast.layers.kinds.base import Kind
from longcast.layers.positions import CalendarChannels
from longcast.networks.base import Caches, DenseNetwork, Feedforward, Heads, Internals, Layers, NetworkConfig, Share
from longcast.networks.timer_xl.head import StepHead
from longcast.networks.timer_xl.stack import Stack

MOST_JOINT_TARGETS = 16  # attention over all variables costs N² T²
PASS, FEW_HORIZONS = 96, 100
INPUT_PARTS = 8  # an input enters a token as this many means, which overfits less than every step


class TimerXL(NetworkConfig):
    """Settings left as None are chosen from the data. `TimerXL.published()` is the paper's form."""

    name: ClassVar[str] = "timer-xl"

    width: Annotated[int, Field(ge=4, le=4096)] | None = None
    heads: Heads = 4
    layers: Layers = 2
    feedforward: Feedforward | None = None
    patch: Lookback | None = None
    dropout: Share = 0.1
    noise: Annotated[float, Field(ge=0, le=10)] = 0.0
    statistics: Literal["running", "window"] = "running"
    variables: Literal["joint", "grouped", "independent"] | None = None
    group_size: Annotated[int, Field(ge=2, le=256)] = 8
    output: Horizon | None = None
    form: Literal["extended", "published"] = "extended"
    attention: KindName | Literal["pooled"] = "full"
    decay: bool = False
    relative_bias: bool = False
    gate: bool = False
    layer_scale: bool = False
    spectral_filter: bool = False

    @classmethod
    def published(cls, **changes: Any) -> Self:
        """The architecture of the paper, at its sizes for ETTh1."""
        paper = {"width": 1024, "heads": 8, "layers": 1, "patch": 96, "statistics": "window", "variables": "joint"}
        return cls(**{**paper, "form": "published", **changes})

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width and self.width % (4 * self.heads):
            raise ValueError(
                f"width={self.width} cannot be split among heads={self.heads}: each head needs a multiple of 4 "
                f"channels for its rotary positions. Use a width that is a multiple of {4 * self.heads}."
            )
        if self.form == "published" and self.variables == "grouped":
            raise ValueError("The published form has no groups. Use variables='joint', or the extended form.")
        return self

    @model_validator(mode="after")
    def _attention_is_causal(self) -> Self:
        if self.plain_kind and not self.plain_kind.can_be_causal:
            raise ValueError(
                f"attention={self.attention!r} cannot be causal, and Timer-XL is. "
                "Use 'full', 'pooled', 'window', 'bigbird' or 'performer'."
            )
        several = self.variables in ("joint", "grouped") or self.form == "published"
        if self.plain_kind and (self.decay or self.relative_bias or several):
            raise ValueError(
                f"attention={self.attention!r} reads one variable, with no decay or bias. Use 'pooled' or 'full'."
            )
        return self

    @property
    def plain_kind(self) -> type[Kind] | None:
        """The kind of attention, if it is one that knows nothing of variables or distances."""
        return None if self.attention in ("full", "pooled") else KINDS[self.attention]

    @property
    def roles(self) -> tuple[str, ...]:
        return ("observed",) if self.form == "published" else super().roles

    def pass_length(self, problem: Problem) -> int:
        """A long horizon that the data shows few times is learnt better in passes. But those lose observed inputs."""
        rare = problem.values < FEW_HORIZONS * problem.horizon * problem.targets and not problem.observed
        return self.output or (PASS if rare and problem.horizon >= 2 * PASS else problem.horizon)

    def resolved(self, problem: Problem) -> Self:
        unit = 4 * self.heads
        width = self.width or unit * math.ceil(64 / unit)
        patch = self.patch or _choose_patch(problem)
        joint = problem.targets <= MOST_JOINT_TARGETS and not self.plain_kind
        return self.replace(
            width=width,
            feedforward=self.feedforward or 2 * width,
            patch=patch,
            variables=self.variables or ("joint" if joint else "independent"),
            output=self.output or (patch if self.form == "published" else self.pass_length(problem)),
        )

    def build(self, problem: Problem) -> DenseNetwork:
        return (Published if self.form == "published" else Extended)(self, problem)

    def shape(self, problem: Problem) -> Shape:
        assert self.patch and self.output
        tokens, running = -(-problem.lookback // self.patch), self.statistics == "running"
        cached = running and self.attention == "full" and self.variables != "grouped" and not self.spectral_filter
        return Shape(
            self.output,
            block=self.patch * (1 if running else tokens),
            patch=self.patch,
            joint=self.variables != "independent",
            jump=self.patch * (tokens // JUMPS) if cached and tokens >= 2 * JUMPS else 1,
        )

    def training_defaults(self, problem: Problem) -> dict[str, object]:
        if self.form == "published":
            return {"loss": "mse", "learning_rate": 1e-4, "weight_decay": 0.0, "batch_size": 32}
        return {"learning_rate": 3e-3 * min(1, 64 / (self.width or 64))}


class TimerXLDecay(TimerXL):
    """Timer-XL with decay, a bias by distance and gated heads. This is not the paper's form."""

    name: ClassVar[str] = "timer-xl-decay"

    decay: bool = True
    relative_bias: bool = True
    gate: bool = True


def _choose_patch(problem: Problem) -> int:
    """About 16 tokens, each a whole number of seasons or a whole part of one."""
    ideal = max(problem.lookback / 16, 1)
    season = min(problem.seasons, default=1)
    fitting = [size for size in range(1, int(2 * ideal) + 1) if size % season == 0 or season % size == 0]
    best = min(fitting, key=lambda size: abs(math.log(size / ideal)))
    return best if best > ideal / 1.25 else math.ceil(ideal)


class Decoder(DenseNetwork):
    """What both forms share."""

    def __init__(self, config: TimerXL, problem: Problem) -> None:
        super().__init__()
        assert config.width and config.feedforward and config.patch and config.output, "resolve the config first"
        self.width, self.patch, self.horizon = config.width, config.patch, config.output
        self.stack = Stack(config, problem)

    def forward(self, batch: Batch, caches: Caches | None = None) -> Tensor:
        leads = torch.arange(1, self.horizon + 1, device=batch.past.device)
        return self.dense(batch, leads[None], caches)[:, :, 0].transpose(1, 2)

    def last_layers(self) -> list[nn.Module]:
        return [self.stack.blocks[-1], self.stack.norm, self.get_submodule("head")]

    def survey(self, panel: Panel, train_ends: np.ndarray) -> None:
        if (groups := self.stack.groups) is not None:
            groups.copy_(torch.from_numpy(correlated_groups(panel, train_ends, len(groups))))

    def internals(self, batch: Batch) -> Internals:
        return self.stack.internals(self.embed_tokens(self.with_channels(batch)), batch)

    def patches(self, batch: Batch) -> Tensor:
        """`[B, N, T, P]`, each in the units of its own token."""
        return (batch.past.unflatten(-1, (-1, self.patch)) - batch.level[..., None]) / batch.spread[..., None]

    @abstractmethod
    def with_channels(self, batch: Batch) -> Batch:
        """With its inputs as channels, which is how `embed_tokens` and `decode` take it."""

    @abstractmethod
    def embed_tokens(self, batch: Batch) -> Tensor:
        """`[B, N + covariates, T, D]`. The targets read any further variables, which read only themselves."""

    def decode(self, batch: Batch, asking: int, caches: Caches | None) -> Tensor:
        """`[B, N, asking, D]`. Only the tokens that the caches lack are embedded."""
        if not caches:
            return self.stack(self.embed_tokens(batch), batch, asking, caches)
        fresh = batch.level.shape[-1] - caches[0].held  # and the one before them, which the first is compared with
        return self.stack(self.embed_tokens(batch.newest(fresh + 1))[:, :, 1:], batch, asking, caches)


class Published(Decoder):
    """Linear patches in and out. Observed inputs are further variables, behind a mask that is causal here too."""

    def __init__(self, config: TimerXL, problem: Problem) -> None:
        super().__init__(config, problem)
        self.observed = InputChannels(problem.observed, most_channels=2)
        self.embed = nn.Linear(self.patch, self.width)
        self.head = nn.Linear(self.width, self.horizon * len(problem.levels))

    def with_channels(self, batch: Batch) -> Batch:
        return replace(batch, observed=self.observed(batch.observed))

    def embed_tokens(self, batch: Batch) -> Tensor:
        covariates = batch.observed.transpose(1, 2).unflatten(-1, (-1, self.patch))
        return self.embed(torch.cat([self.patches(batch), covariates], 1).nan_to_num())

    def dense(self, batch: Batch, leads: Tensor, caches: Caches | None = None) -> Tensor:
        outputs = self.head(self.decode(self.with_channels(batch), len(leads), caches)).unflatten(
            -1, (self.horizon, -1)
        )
        return outputs.take_along_dim(leads[None, None, :, :, None] - 1, 3)


class Extended(Decoder):
    """Inputs and the calendar join each patch, and a head shared over the steps ahead reads the known inputs."""

    def __init__(self, config: TimerXL, problem: Problem) -> None:
        super().__init__(config, problem)
        self.known = InputChannels(problem.known, most_channels=4)
        self.observed = InputChannels(problem.observed, most_channels=4)
        self.static = InputChannels(problem.static, most_channels=16)
        self.calendar = CalendarChannels(problem)
        self.parts = min(self.patch, INPUT_PARTS)
        inputs = self.parts * (self.known.size + self.observed.size) + self.calendar.size
        self.embed = nn.Linear(self.patch + 2 + inputs, self.width)
        self.embed_gaps = nn.Parameter(torch.zeros(self.patch, self.width))  # idle unless training has gaps
        self.embed_target = nn.Parameter(torch.zeros(problem.targets, self.width))
        self.embed_static = nn.Linear(self.static.size, self.width, bias=False) if self.static.size else None
        self.token_dropout = Dropout(config.dropout, whole_rows=True)
        channels = {"known": self.known.size, "observed": self.observed.size}
        self.head = StepHead(problem, self.horizon, self.width, config.dropout, config.noise, **channels)

    def embed_tokens(self, batch: Batch) -> Tensor:
        return self.token_dropout(self._embed(batch)) + self._context(batch)

    def dense(self, batch: Batch, leads: Tensor, caches: Caches | None = None) -> Tensor:
        batch = self.with_channels(batch)
        tokens = self.decode(batch, len(leads), caches)
        ends = torch.arange(self.patch - 1, batch.past.shape[-1], self.patch, device=leads.device)
        return self.head(tokens, self._context(batch), batch, ends[-len(leads) :], leads)

    def with_channels(self, batch: Batch) -> Batch:
        return replace(batch, known=self.known(batch.known), observed=self.observed(batch.observed))

    def _context(self, batch: Batch) -> Tensor:
        """`[B, N, 1, D]`: which target this is, and the series' static inputs."""
        context = self.embed_target[batch.target][:, :, None]
        if self.embed_static:
            context = context + self.embed_static(self.static(batch.static).nan_to_num())[:, None, None]
        return context

    def _embed(self, batch: Batch) -> Tensor:
        length, patches = batch.past.shape[-1], self.patches(batch)
        level, spread = batch.level.expand(patches.shape[:3]), batch.spread.expand(patches.shape[:3])
        # Each patch has its own units, so its token is told how they differ from the last patch's.
        moved = level.diff(prepend=level[..., :1]) / spread, spread.log().diff(prepend=spread[..., :1].log())
        shared = [self.calendar.last(batch.calendar[:, self.patch - 1 : length : self.patch])]
        for inputs in (batch.known[:, :length], batch.observed):
            if inputs.shape[-1]:
                by_token = inputs.nan_to_num().unflatten(1, (-1, self.patch)).transpose(2, 3).flatten(0, 1)
                shared.append(F.adaptive_avg_pool1d(by_token, self.parts).reshape(len(inputs), patches.shape[2], -1))
        common = torch.cat(shared, -1)[:, None].expand(*patches.shape[:3], -1)
        features = torch.cat([patches.nan_to_num(), 3 * torch.stack(moved, -1).clamp(-1, 1), common], -1)
        return self.embed(features) + (1 - present(patches)) @ self.embed_gaps
