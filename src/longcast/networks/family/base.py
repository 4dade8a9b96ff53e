"""What the networks share that read a whole window and give the whole horizon at once.

Each is given its targets as `Steps`, with the effect of the known inputs taken out, and forecasts what is left.

Axes: B windows, N targets, R sequences, C targets in one, L steps of history, H steps ahead, Q quantile levels.
"""

import math
from abc import abstractmethod
from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor, nn

from longcast.data.batch import Batch
from longcast.data.problem import Lookback, Problem
from longcast.data.windows import WindowSpec
from longcast.layers.attention import Attention, Trace
from longcast.layers.block import Block
from longcast.layers.inputs import InputChannels
from longcast.layers.kinds import KINDS, KindName
from longcast.layers.positions import PositionsName
from longcast.networks.base import (
    Feedforward,
    HeadCount,
    Internals,
    LayerCount,
    Network,
    NetworkConfig,
    Share,
    Width,
    check_heads,
)
from longcast.networks.family.anchor import Anchor
from longcast.networks.family.effects import Effects
from longcast.networks.family.tokens import Steps, Tokens

VariableMode = Literal["independent", "joint"]
STEP_TOKENS = 4096  # in a training step; tuned, like the other training defaults


class FamilyConfig(NetworkConfig):
    """The settings that every network of the family has. `paper` holds the published ones."""

    paper: ClassVar[dict[str, Any]]
    weight_decay: ClassVar[float] = 0.1

    width: Width = 32
    layers: LayerCount = 2
    dropout: Share = 0.1

    @classmethod
    def published(cls, **changes: Any) -> Self:
        """At the sizes of its paper."""
        return cls(**cls.paper | changes)

    @property
    def joint(self) -> bool:
        return getattr(self, "variables", None) == "joint"

    @abstractmethod
    def tokens(self, problem: Problem) -> int:
        """How many tokens a target's window makes. The config must be resolved."""

    def window_spec(self, problem: Problem) -> WindowSpec:
        return WindowSpec(problem.horizon, block=problem.lookback, joint=self.joint, tokens=self.tokens(problem))

    def training_defaults(self, problem: Problem) -> dict[str, object]:
        batch_size = min(max(STEP_TOKENS // self.tokens(problem), 4), 64)
        return {
            "batch_size": batch_size,
            "learning_rate": 3e-3 * min(1, 32 / self.width),
            "weight_decay": self.weight_decay,
        }


class HeadedConfig(FamilyConfig):
    """The settings of a network with heads and feed-forward layers."""

    heads: HeadCount = 4
    feedforward: Feedforward | None = None  # twice the width

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        check_heads(self.width, self.heads)
        return self

    @property
    def hidden(self) -> int:
        return self.feedforward or 2 * self.width


class AttendingConfig(HeadedConfig):
    """The settings of a network whose kinds of attention and positions can be chosen."""

    attention: KindName = "full"
    positions: PositionsName = "learned"

    @model_validator(mode="after")
    def _positions_suit_attention(self) -> Self:
        if self.positions == "relative" and self.attention != "full":
            raise ValueError(f"positions='relative' needs attention='full', not {self.attention!r}. Use 'rotary'.")
        if self.positions == "rotary" and self.width % (4 * self.heads):
            raise ValueError(f"positions='rotary' needs a width that is a multiple of {4 * self.heads}. Change it.")
        return self

    def attention_layer(self, tokens: int, kind: str | None = None, *, causal: bool = False) -> Attention:
        mixing = KINDS[kind or self.attention](tokens, self.width // self.heads, causal=causal)
        return Attention(self.width, self.heads, mixing, self.positions)

    def block(self, tokens: int, *, post_norm: bool) -> Block:
        return Block(self.attention_layer(tokens), self.width, self.hidden, self.dropout, post_norm=post_norm)


def patch_for(problem: Problem, patch: Lookback | None, tokens: int) -> int:
    """The stated patch, or the shortest that makes no more than about so many tokens and fits into the season."""
    least = math.ceil((problem.lookback + problem.horizon) / tokens)
    season = min(problem.seasons, default=1)
    return patch or next((n for n in range(least, 2 * least) if season % n == 0 or n % season == 0), least)


class FamilyNetwork(Network):
    """The frame around an architecture's `forecast`: the inputs' effects go out before it, and come back after."""

    def __init__(self, config: FamilyConfig, problem: Problem) -> None:
        super().__init__()
        self.config = config
        self.problem = problem
        self.columns = problem.targets if config.joint else 1  # targets in a sequence
        self.outputs = self.columns * problem.outputs  # for each step ahead
        self.observed = InputChannels(problem.observed, 4)
        self.static = InputChannels(problem.static, 16)
        self.embed_static = nn.Parameter(torch.randn(self.static.size, config.width))
        self.effects = Effects(problem, config.width) if problem.known or problem.calendar_columns else None
        self.levels = Anchor(problem, config.width)  # saved files know it by this name

    @abstractmethod
    def forecast(self, steps: Steps, trace: Trace | None) -> Tensor:
        """`[R, H, C·Q]`, or more steps than H. A trace is given to the attention that explains the forecast best."""

    def tokens(self, steps: int, size: int, stride: int, positions: PositionsName = "none") -> Tokens:
        """A layer that cuts so many steps into tokens."""
        sizes = {"steps": steps, "size": size, "stride": stride, "width": self.config.width}
        channels = (self.columns, self.observed.size)
        dropout = self.config.dropout
        return Tokens(self.problem, **sizes, channels=channels, dropout=dropout, positions=positions)

    def forward(self, batch: Batch, trace: Trace | None = None) -> Tensor:
        problem = self.problem
        n_targets, length = batch.past.shape[1:]
        static = self.static(batch.static).nan_to_num() @ self.embed_static
        effects = self.effects(batch, static) if self.effects else None
        calendar = batch.calendar[..., : len(problem.cycles) + problem.markers]
        shared = self.observed(batch.observed), calendar, static[:, None]
        copies = n_targets // self.columns  # sequences in a window
        observed, calendar, context = (x.repeat_interleave(copies, 0) if copies > 1 else x for x in shared)
        unexplained = batch.past if effects is None else batch.past - effects[..., :length]
        values = unexplained.reshape(-1, self.columns, length).mT

        raw = self.forecast(Steps(values, observed, calendar, self._times(calendar), context, length), trace)
        # A sum lies in memory as its first term does, and the anchor's order is the quicker for all that follows.
        raw = self.levels(values, context) + raw[:, : problem.horizon].unflatten(-1, (self.columns, -1))

        raw = raw.unflatten(0, (-1, copies)).transpose(1, 2).flatten(2, 3)
        return raw if effects is None else raw + self.levels.is_median * effects[..., length:].mT[..., None]

    def last_layers(self) -> list[nn.Module]:
        stack = getattr(self, "decoder", None) or getattr(self, "encoder", [])
        return [*stack[-1:], self.get_submodule("head"), self.levels, *filter(None, [self.effects])]

    def internals(self, batch: Batch) -> Internals | None:
        trace = Trace()
        self(batch, trace)
        if not trace.weights:
            return None
        weights = torch.stack(trace.weights, 1).unflatten(0, (len(batch.past), -1)).mean(1)
        ahead = int((trace.queries > 0).sum())
        return Internals(weights, trace.queries, trace.keys, forecasting=ahead or len(trace.queries))

    def _times(self, calendar: Tensor) -> Tensor:
        """`[R or 1, L + H]` from the origin, in typical steps."""
        length = calendar.shape[1] - self.problem.horizon
        if not self.problem.irregular:
            return torch.arange(1.0 - length, self.problem.horizon + 1, device=calendar.device)[None]
        # The last marker is interval / (interval + 1), for the time since the step before.
        elapsed = (1 / (1 - calendar[..., -1].nan_to_num(0.5).clamp(max=1 - 1e-6)) - 1).cumsum(1)
        return elapsed - elapsed[:, length - 1, None]
