"""Timer-XL's settings, and how the open ones are chosen from the data."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from longcast.data.problem import Horizon, Lookback, Problem
from longcast.data.windows import WindowSpec
from longcast.layers.cache import JUMPS
from longcast.layers.kinds import KINDS, KindName
from longcast.layers.kinds.base import AttentionKind
from longcast.networks.base import Feedforward, HeadCount, LayerCount, NetworkConfig, Share

MOST_JOINT_TARGETS = 16  # attention over all variables costs N² T²

# These were tuned, not derived.
WIDTH = 64
TOKENS = 16
LEARNING_RATE = 3e-3  # at that width; a wider network takes less
ROLLED_PASS = 96  # steps in each pass of a rolled forecast
FEW_HORIZONS = 100  # with fewer in the training data, a long horizon is rolled


class TimerXLSettings(NetworkConfig):
    """All of the config but `build`, which is beside the network."""

    width: Annotated[int, Field(ge=4, le=4096)] | None = None
    heads: HeadCount = 4
    layers: LayerCount = 2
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
    def plain_kind(self) -> type[AttentionKind] | None:
        """The kind of attention, if it is one that knows nothing of variables or distances."""
        return None if self.attention in ("full", "pooled") else KINDS[self.attention]

    @property
    def roles(self) -> tuple[str, ...]:
        return ("observed",) if self.form == "published" else super().roles

    def pass_length(self, problem: Problem) -> int:
        """A long horizon that the data shows few times is rolled, unless later passes would lack observed inputs."""
        rare = problem.values < FEW_HORIZONS * problem.horizon * problem.targets and not problem.observed
        return self.output or (ROLLED_PASS if rare and problem.horizon >= 2 * ROLLED_PASS else problem.horizon)

    def resolved(self, problem: Problem) -> Self:
        unit = 4 * self.heads
        width = self.width or unit * math.ceil(WIDTH / unit)
        patch = self.patch or _choose_patch(problem)
        joint = problem.targets <= MOST_JOINT_TARGETS and not self.plain_kind
        return self.replace(
            width=width,
            feedforward=self.feedforward or 2 * width,
            patch=patch,
            variables=self.variables or ("joint" if joint else "independent"),
            output=self.output or (patch if self.form == "published" else self.pass_length(problem)),
        )

    def window_spec(self, problem: Problem) -> WindowSpec:
        assert self.patch and self.output
        n_tokens = math.ceil(problem.lookback / self.patch)
        running = self.statistics == "running"
        cached = running and self.attention == "full" and self.variables != "grouped" and not self.spectral_filter
        return WindowSpec(
            self.output,
            block=self.patch * (1 if running else n_tokens),
            patch=self.patch,
            joint=self.variables != "independent",
            jump=self.patch * (n_tokens // JUMPS) if cached and n_tokens >= 2 * JUMPS else 1,
        )

    def training_defaults(self, problem: Problem) -> dict[str, object]:
        if self.form == "published":
            return {"loss": "mse", "learning_rate": 1e-4, "weight_decay": 0.0, "batch_size": 32}
        return {"learning_rate": LEARNING_RATE * min(1, WIDTH / (self.width or WIDTH))}


def _choose_patch(problem: Problem) -> int:
    """About `TOKENS` tokens, each a whole number of seasons or a whole part of one."""
    ideal = max(problem.lookback / TOKENS, 1)
    season = min(problem.seasons, default=1)
    fitting = [size for size in range(1, int(2 * ideal) + 1) if size % season == 0 or season % size == 0]
    best = min(fitting, key=lambda size: abs(math.log(size / ideal)))
    return best if best > ideal / 1.25 else math.ceil(ideal)  # fitting the season is not worth many more tokens
