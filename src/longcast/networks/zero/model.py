"""The network: patch, embed, blocks, head.

Axes: B series, L steps of history, T tokens, S steps ahead, D width, K profiles, J smoothers, Q quantile levels.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from longcast.layers.attention import Attention, Places, Trace
from longcast.layers.block import Block
from longcast.layers.kinds.base import Full
from longcast.layers.linear import output_layer
from longcast.layers.quantiles import normal_quantiles
from longcast.layers.seeding import seeded
from longcast.networks.zero.parts import ANCHORS, FEATURES, LONGEST_LEAD, Parts, parts_of
from longcast.networks.zero.summary import ALL_PROFILES, MEMORIES, PATCH, TOKENS, Summary
from longcast.networks.zero.tokens import describe

LEVELS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MEDIAN = LEVELS.index(0.5)


class Output(NamedTuple):
    quantiles: Tensor  # [B, T, S, Q] at `LEVELS`, from each token's centre and in its scale
    summary: Summary


class ZeroNetwork(nn.Module):
    """A causal decoder over one series. The default sizes are those of the shipped weights."""

    def __init__(self, width: int = 96, layers: int = 3, heads: int = 3, hidden: int = 96) -> None:
        super().__init__()
        described = describe(Summary(torch.zeros(1, PATCH), torch.zeros(1, 1), ())).shape[-1]
        self.embed = nn.Sequential(nn.Linear(described, 2 * width), nn.SiLU(), nn.Linear(2 * width, width))
        self.blocks = nn.ModuleList(
            Block(Attention(width, heads, Full(TOKENS, width // heads, causal=True), "rotary"), width, 2 * width, 0)
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)
        self.head = Head(width, FEATURES, hidden)

    @classmethod
    def seeded(cls, seed: int) -> Self:
        with seeded(seed):
            return cls()

    def forward(
        self, series: Tensor, zero: Tensor, seasons: Sequence[int], leads: Tensor, trace: Trace | None = None
    ) -> Output:
        """Forecasts from the last tokens of `[B, L]` series, each for its own row of the `[T, S]` steps ahead."""
        summary = Summary(series, zero, seasons)
        x = self.embed(describe(summary))
        steps = summary.origins - summary.origins[-1]
        places = Places(steps, steps[None] / PATCH, (summary.count == 0).float())
        for block in self.blocks:
            x = block(x, places, trace)
        return Output(self.head(self.norm(x[:, -len(leads) :]), parts_of(summary, leads), leads), summary)


class Head(nn.Module):
    """For each step ahead, weighs the parts of a forecast, and sets the quantiles about it.

        wave   = gain · Σ_k w_k · profile_k
        D_j    = level_j - gain · Σ_k w_k · offset_kj            the levels without that wave
        slope  = damping · Σ_j β_j · (D_j - D_j+1) / (age_j+1 - age_j)
        median = π_0 · (Σ_j r_j · (D_j + slope · (age_j + lead)) + wave) + Σ_i π_i · anchor_i + shift

    Each of w, β, r and π sums to one, so a part that is wild can be shut out altogether.
    """

    def __init__(self, width: int, features: int, hidden: int) -> None:
        super().__init__()
        smoothers = len(MEMORIES)
        self.sizes = [ALL_PROFILES, smoothers + 1, smoothers, ANCHORS, 4, len(LEVELS) - 1]
        self.of_token, self.of_step = nn.Linear(width, 2 * hidden), nn.Linear(features, hidden)
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU(), output_layer(hidden, sum(self.sizes)))
        self.direct = output_layer(width, sum(self.sizes))

    def forward(self, tokens: Tensor, parts: Parts, leads: Tensor) -> Tensor:
        """`[B, T, S, Q]` from `[B, T, D]`."""
        add, times = self.of_token(tokens)[:, :, None].chunk(2, -1)
        gates = self.mix(add + (1 + times) * self.of_step(parts.features)) + self.direct(tokens)[:, :, None]
        of_profiles, of_levels, of_slopes, of_anchors, others, gaps = gates.float().split(self.sizes, -1)
        gain, damping, shift, spread = others.split(1, -1)
        lead = leads[..., None].float()

        w = _weights(of_profiles.masked_fill(~parts.usable, -1e4)) * (gain / 4).clamp(-2, 2).exp()
        wave = (w * parts.profiles).sum(-1, keepdim=True)
        levels = parts.levels - w @ parts.offsets
        slopes = -levels.diff(dim=-1) / parts.ages.diff(dim=-1).clamp(min=0.02)
        # A slope starts out trusted for about as far as its smoother remembers. The last weight is that of no slope.
        reach = (lead / lead.new_tensor([*MEMORIES[1:], torch.inf])).log1p()
        slope = (_weights(of_slopes - 2 * reach)[..., :-1] * slopes).sum(-1, keepdim=True) * 2 * damping.sigmoid()
        r, wild = _weights(of_levels - 4 * (torch.arange(self.sizes[1], device=w.device) == len(MEMORIES))).split(
            len(MEMORIES), -1
        )
        carried = levels + slope * (parts.ages + lead)
        level = (r * carried).sum(-1, keepdim=True) + wild * (carried[..., :1] + parts.last)
        pi = _weights(torch.cat([torch.zeros_like(gain), of_anchors - 5], -1))
        median = (pi * torch.cat([level + wave, parts.anchors], -1)).sum(-1, keepdim=True)

        # Past the steps that pretraining showed, the spread keeps growing, at half the pace of a random walk's.
        spread = spread.clamp(-9, 9).exp() * (lead / LONGEST_LEAD).clamp(min=1) ** 0.25
        gaps = (gaps / 2).clamp(-9, 6).exp() * gaps.new_tensor(normal_quantiles(LEVELS)).diff()
        level_of, gap = (torch.arange(len(LEVELS) - less, device=w.device) for less in (0, 1))
        between = (gap[:, None] < level_of).float() - (gap[:, None] < MEDIAN).float()
        return median + spread * (shift / 4 + gaps @ between)


def _weights(scores: Tensor) -> Tensor:
    """A softmax, without the subnormal numbers that a processor is slow at."""
    weights = (scores - scores.amax(-1, keepdim=True).detach()).clamp(min=-25).exp()
    return weights / weights.sum(-1, keepdim=True)
