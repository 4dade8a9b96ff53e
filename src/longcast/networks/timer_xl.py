"""Timer-XL (Liu et al., ICLR 2025): a causal decoder over patches, in which every token forecasts what follows it.

Axes: B windows, N targets, L steps of history, T tokens, P patch, S steps ahead, D width, Q quantile levels.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self, cast

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from longcast.data.problem import Horizon, Lookback, Problem
from longcast.data.scaling import Batch
from longcast.data.windows import Shape
from longcast.layers.attention import Block, time_mask
from longcast.layers.dropout import Dropout
from longcast.layers.history import present
from longcast.layers.inputs import InputChannels
from longcast.layers.positions import CalendarChannels
from longcast.layers.step_head import StepHead
from longcast.networks.base import DenseNetwork, Internals, NetworkConfig

MOST_JOINT_TARGETS = 16  # attention over all variables costs N² T²
INPUT_PARTS = 8  # an input enters a token as this many means, which overfits less than every step


class TimerXL(NetworkConfig):
    """Settings left as None are chosen from the data. `TimerXL.published()` is the paper's form."""

    name: ClassVar[str] = "timer-xl"

    width: Annotated[int, Field(ge=4, le=4096)] | None = None
    heads: Annotated[int, Field(ge=1, le=128)] = 4
    layers: Annotated[int, Field(ge=1, le=48)] = 2
    feedforward: Annotated[int, Field(ge=1, le=16_384)] | None = None
    patch: Lookback | None = None
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    noise: Annotated[float, Field(ge=0, le=10)] = 0.0
    statistics: Literal["running", "window"] = "running"
    variables: Literal["joint", "independent"] | None = None
    output: Horizon | None = None
    form: Literal["extended", "published"] = "extended"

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
        return self

    @property
    def roles(self) -> tuple[str, ...]:
        return ("observed",) if self.form == "published" else super().roles

    def resolved(self, problem: Problem) -> Self:
        unit = 4 * self.heads
        width = self.width or unit * math.ceil(64 / unit)
        patch = self.patch or _choose_patch(problem)
        return self.replace(
            width=width,
            feedforward=self.feedforward or 2 * width,
            patch=patch,
            variables=self.variables or ("joint" if problem.targets <= MOST_JOINT_TARGETS else "independent"),
            output=self.output or (patch if self.form == "published" else problem.horizon),
        )

    def build(self, problem: Problem) -> DenseNetwork:
        return (Published if self.form == "published" else Extended)(self, problem)

    def shape(self, problem: Problem) -> Shape:
        assert self.patch and self.output
        block = self.patch * (1 if self.statistics == "running" else -(-problem.lookback // self.patch))
        return Shape(self.output, block, self.patch, joint=self.variables == "joint")

    def training_defaults(self, problem: Problem) -> dict[str, object]:
        if self.form == "published":
            return {"loss": "mse", "learning_rate": 1e-4, "weight_decay": 0.0, "batch_size": 32}
        return {"learning_rate": 3e-3 * min(1, 64 / (self.width or 64))}


def _choose_patch(problem: Problem) -> int:
    """About 16 tokens, each a whole number of seasons or a whole part of one."""
    ideal = max(problem.lookback / 16, 1)
    season = min(problem.seasons, default=1)
    fitting = [size for size in range(1, int(2 * ideal) + 1) if size % season == 0 or season % size == 0]
    best = min(fitting, key=lambda size: abs(math.log(size / ideal)))
    return best if best > ideal / 1.25 else math.ceil(ideal)


class Decoder(DenseNetwork):
    """The stack that both forms share."""

    def __init__(self, config: TimerXL, problem: Problem) -> None:
        super().__init__()
        assert config.width and config.feedforward and config.patch and config.output, "resolve the config first"
        self.width, self.patch, self.horizon = config.width, config.patch, config.output
        self.joint = config.variables == "joint"
        self.blocks = nn.ModuleList(
            Block(self.width, config.heads, config.feedforward, config.dropout, post_norm=config.form == "published")
            for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(self.width)

    def forward(self, batch: Batch) -> Tensor:
        leads = torch.arange(1, self.horizon + 1, device=batch.past.device)
        return self.dense(batch, leads[None])[:, :, 0].transpose(1, 2)

    def patches(self, batch: Batch) -> Tensor:
        """`[B, N, T, P]`, each in the units of its own token."""
        return (batch.past.unflatten(-1, (-1, self.patch)) - batch.level[..., None]) / batch.spread[..., None]

    @abstractmethod
    def embed_tokens(self, batch: Batch) -> Tensor:
        """`[B, N + covariates, T, D]`. The targets read any further variables, which read only themselves."""

    def decode(self, x: Tensor, batch: Batch) -> Tensor:
        """`[B, N, T, D]`."""
        states, mask, padding = self._arrange(x, batch)
        for block in self.blocks:
            states = block(states, mask, padding)
        return self.norm(states.view(x.shape)[:, : batch.past.shape[1]])

    def internals(self, batch: Batch) -> Internals:
        """Attention over time: summed over the variables that are read, and averaged over the targets that read."""
        x, (windows, targets, length) = self.embed_tokens(batch), batch.past.shape
        (states, mask, padding), tokens, maps = self._arrange(x, batch), x.shape[2], []
        for block in cast(Iterable[Block], self.blocks):
            weights = block.weights(states, mask, padding).unflatten(3, (-1, tokens)).sum(3).unflatten(2, (-1, tokens))
            by_reader = weights.movedim(2, 1).reshape(windows, -1, weights.shape[1], tokens, tokens)
            maps.append(by_reader[:, :targets].mean(1))
            states = block(states, mask, padding)
        ends = torch.arange(self.patch - length, 1, self.patch)
        return Internals(torch.stack(maps, 1), queries=ends, keys=ends, forecasting=1)

    def _arrange(self, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor | None, Tensor]:
        """The tokens grouped by who may attend to whom, the dependency mask, and which tokens are padding."""
        (variables, tokens), targets = x.shape[1:3], batch.past.shape[1]
        padding = present(batch.past).unflatten(-1, (tokens, -1)).sum(-1).cumsum(-1) == 0
        if variables == 1 or not (self.joint or variables > targets):
            return x.flatten(0, 1)[:, None], None, padding.flatten(0, 1)
        dependency = torch.eye(variables, dtype=torch.bool, device=x.device)
        dependency[:targets, 0 if self.joint else targets :] = True
        padding = torch.cat([padding, padding.all(1, keepdim=True).expand(-1, variables - targets, -1)], 1)
        return x, time_mask(dependency, tokens), padding


class Published(Decoder):
    """Linear patches in and out. Observed inputs are further variables, behind a mask that is causal here too."""

    def __init__(self, config: TimerXL, problem: Problem) -> None:
        super().__init__(config, problem)
        self.observed = InputChannels(problem.observed, most_channels=2)
        self.embed = nn.Linear(self.patch, self.width)
        self.head = nn.Linear(self.width, self.horizon * len(problem.levels))

    def embed_tokens(self, batch: Batch) -> Tensor:
        covariates = self.observed(batch.observed).transpose(1, 2).unflatten(-1, (-1, self.patch))
        return self.embed(torch.cat([self.patches(batch), covariates], 1).nan_to_num())

    def dense(self, batch: Batch, leads: Tensor) -> Tensor:
        tokens = self.decode(self.embed_tokens(batch), batch)[:, :, -len(leads) :]
        outputs = self.head(tokens).unflatten(-1, (self.horizon, -1))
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
        return self._embed(self._with_channels(batch)) + self._context(batch)

    def dense(self, batch: Batch, leads: Tensor) -> Tensor:
        context, batch = self._context(batch), self._with_channels(batch)
        tokens = self.decode(self.token_dropout(self._embed(batch)) + context, batch)
        ends = torch.arange(self.patch - 1, batch.past.shape[-1], self.patch, device=leads.device)
        return self.head(tokens[:, :, -len(leads) :], context, batch, ends[-len(leads) :], leads)

    def _with_channels(self, batch: Batch) -> Batch:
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
        shared = [self.calendar(batch.calendar[:, self.patch - 1 : length : self.patch].movedim(-1, 0)).movedim(0, -1)]
        for inputs in (batch.known[:, :length], batch.observed):
            if inputs.shape[-1]:
                by_token = inputs.nan_to_num().unflatten(1, (-1, self.patch)).transpose(2, 3).flatten(0, 1)
                shared.append(F.adaptive_avg_pool1d(by_token, self.parts).reshape(len(inputs), patches.shape[2], -1))
        common = torch.cat(shared, -1)[:, None].expand(*patches.shape[:3], -1)
        features = torch.cat([patches.nan_to_num(), 3 * torch.stack(moved, -1).clamp(-1, 1), common], -1)
        return self.embed(features) + (1 - present(patches)) @ self.embed_gaps
