"""Timer-XL (Liu et al., ICLR 2025): a causal decoder over patches, in which every token forecasts what follows it.

Axes: B windows, N targets, L steps of history, T tokens, P patch, S steps ahead, D width, Q quantile levels.
"""

import math
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from longcast.data.problem import Horizon, Lookback, Problem
from longcast.data.scaling import Batch
from longcast.data.windows import Shape
from longcast.layers.attention import Block, time_mask
from longcast.layers.dropout import Dropout
from longcast.layers.inputs import InputChannels
from longcast.layers.positions import CalendarWaves
from longcast.layers.step_head import StepHead
from longcast.networks.base import DenseNetwork, NetworkConfig

MOST_JOINT_TARGETS = 16  # attention over all variables costs N² T²


class TimerXL(NetworkConfig):
    """Settings left as None are chosen from the data. `TimerXL.published()` is the paper's form."""

    name: ClassVar[str] = "timer-xl"

    width: Annotated[int, Field(ge=4, le=4096)] | None = None
    heads: Annotated[int, Field(ge=1, le=128)] = 4
    layers: Annotated[int, Field(ge=1, le=48)] = 2
    feedforward: Annotated[int, Field(ge=1, le=16_384)] | None = None
    patch: Lookback | None = None
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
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

    def training_defaults(self) -> dict[str, object]:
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

    def decode(self, x: Tensor, covariates: int = 0) -> Tensor:
        """`[B, N, T, D]` for the targets. They read the last `covariates` variables, which read only themselves."""
        variables, tokens = x.shape[1:3]
        if variables == 1 or not (self.joint or covariates):
            states, mask = x.flatten(0, 1)[:, None], None
        else:
            dependency = torch.eye(variables, dtype=torch.bool, device=x.device)
            dependency[: variables - covariates, 0 if self.joint else variables - covariates :] = True
            states, mask = x, time_mask(dependency, tokens)
        for block in self.blocks:
            states = block(states, mask)
        return self.norm(states.view(x.shape)[:, : variables - covariates])


class Published(Decoder):
    """Linear patches in and out. Observed inputs are further variables, behind a mask that is causal here too."""

    def __init__(self, config: TimerXL, problem: Problem) -> None:
        super().__init__(config, problem)
        self.observed = InputChannels(problem.observed, most_channels=2)
        self.embed = nn.Linear(self.patch, self.width)
        self.head = nn.Linear(self.width, self.horizon * len(problem.levels))

    def dense(self, batch: Batch, leads: Tensor) -> Tensor:
        covariates = self.observed(batch.observed).transpose(1, 2).unflatten(-1, (-1, self.patch))
        patches = torch.cat([self.patches(batch), covariates], 1).nan_to_num()
        tokens = self.decode(self.embed(patches), self.observed.size)[:, :, -len(leads) :]
        outputs = self.head(tokens).unflatten(-1, (self.horizon, -1))
        return outputs.take_along_dim(leads[None, None, :, :, None] - 1, 3)


class Extended(Decoder):
    """Inputs and the calendar join each patch, and a head shared over the steps ahead reads the known inputs."""

    def __init__(self, config: TimerXL, problem: Problem) -> None:
        super().__init__(config, problem)
        self.known = InputChannels(problem.known, most_channels=4)
        self.observed = InputChannels(problem.observed, most_channels=4)
        self.static = InputChannels(problem.static, most_channels=16)
        self.calendar = CalendarWaves(problem.cycles)
        self.parts = min(self.patch, 8)
        self.embed = nn.Linear(
            self.patch + 2 + self.parts * (self.known.size + self.observed.size) + self.calendar.size, self.width
        )
        self.embed_gaps = nn.Parameter(torch.zeros(self.patch, self.width))
        self.embed_target = nn.Parameter(torch.zeros(problem.targets, self.width))
        self.embed_static = nn.Linear(self.static.size, self.width, bias=False) if self.static.size else None
        self.token_dropout = Dropout(config.dropout, whole_rows=True)
        self.head = StepHead(
            problem, self.horizon, self.width, config.dropout, known=self.known.size, observed=self.observed.size
        )

    def dense(self, batch: Batch, leads: Tensor) -> Tensor:
        length, patches = batch.past.shape[-1], self.patches(batch)
        ends = torch.arange(self.patch - 1, length, self.patch, device=leads.device)
        known, observed = self.known(batch.known), self.observed(batch.observed)
        level, spread = batch.level.expand(patches.shape[:3]), batch.spread.expand(patches.shape[:3])

        # Each patch has its own units, so its token is told how they differ from the last patch's.
        moved = torch.stack(
            [level.diff(prepend=level[..., :1]) / spread, spread.log().diff(prepend=spread[..., :1].log())], -1
        )
        shared = [self.calendar(batch.calendar[:, ends].movedim(-1, 0)).movedim(0, -1)]
        for inputs in (known[:, :length], observed):
            if inputs.shape[-1]:
                by_token = inputs.nan_to_num().unflatten(1, (-1, self.patch)).transpose(2, 3)
                shared.append(
                    F.adaptive_avg_pool1d(by_token.flatten(0, 1), self.parts).reshape(len(inputs), len(ends), -1)
                )
        common = torch.cat(shared, -1)[:, None].expand(*patches.shape[:3], -1)
        context = self.embed_target[batch.target][:, :, None]
        if self.embed_static:
            context = context + self.embed_static(self.static(batch.static).nan_to_num())[:, None, None]
        x = (
            self.embed(torch.cat([patches.nan_to_num(), moved.clamp(-1, 1) * 3, common], -1))
            + patches.isnan().float() @ self.embed_gaps
        )
        tokens = self.decode(self.token_dropout(x) + context)

        last = slice(-len(leads), None)
        return self.head(tokens[:, :, last], context, replace(batch, known=known, observed=observed), ends[last], leads)
