"""Where a token or a step lies: positions of each kind, and the calendar."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from longcast.data.calendar import HARMONICS, Cycle
from longcast.data.problem import Problem

# "rotary" and "relative" act within attention. The others are added to the tokens.
PositionsName = Literal["sinusoidal", "learned", "rotary", "relative", "calendar", "time2vec", "none"]
SLOTS: dict[Cycle, int] = {"hour": 12, "day": 24, "week": 7, "month": 31, "year": 12}  # "calendar" vectors


def rotate(x: Tensor, positions: Tensor) -> Tensor:
    """Rotary positions (Su et al., 2021) on the first half of each head, as in Timer-XL. `x` is `[..., token, d]`."""
    n_pairs = x.shape[-1] // 2
    n_turned = n_pairs // 2
    index = torch.arange(n_pairs, device=x.device)
    angles = positions[..., None] * (10_000 ** (-index / n_turned) * (index < n_turned))
    # A turn of each adjacent pair is one complex product. The second half turns by nothing.
    turned = torch.view_as_complex(x.float().unflatten(-1, (-1, 2))) * torch.polar(torch.ones_like(angles), angles)
    return torch.view_as_real(turned).flatten(-2).to(x.dtype)


def sinusoids(times: Tensor, width: int) -> Tensor:
    """`[..., width]`: a sine in each even channel, and its cosine in the next."""
    channel = torch.arange(width, device=times.device)
    frequency = (channel // 2 * (-2 * math.log(10_000) / width)).exp()
    return (times[..., None] * frequency + channel % 2 * (math.pi / 2)).sin()


class Positions(nn.Module):
    """Absolute positions, added to each of so many tokens. The kinds that act within attention add nothing."""

    def __init__(self, name: PositionsName, tokens: int, width: int, cycles: tuple[Cycle, ...]) -> None:
        super().__init__()
        self.name = name
        self.tokens = tokens
        self.width = width
        if name == "learned":
            self.table = nn.Parameter(torch.rand(tokens, width) * 0.4 - 0.2)
        elif name == "calendar":
            self.tables = nn.ParameterList(0.2 * torch.randn(SLOTS[cycle], width) for cycle in cycles)
        elif name == "time2vec":  # Kazemi et al., 2019; from a straight line over the window to a wave of four tokens
            self.frequencies = nn.Parameter(torch.logspace(0, math.log10(tokens * math.pi / 2), width))
            self.phases = nn.Parameter(torch.rand(width) * 2 * math.pi * (torch.arange(width) > 0))

    def forward(self, x: Tensor, times: Tensor, phases: Tensor) -> Tensor:
        """`[R, T, D]`, given `[R or 1, T]` times from the origin and `[R, T, cycle]` phases of the calendar."""
        if self.name == "sinusoidal":
            return x + sinusoids(times, self.width)
        if self.name == "learned":
            return x + self.table
        if self.name == "calendar":
            for table, phase in zip(self.tables, phases.nan_to_num().unbind(-1), strict=True):
                x = x + table[(phase * len(table) + 1e-3).long() % len(table)]
        if self.name == "time2vec":
            line = times[..., None] / self.tokens * self.frequencies + self.phases
            return x + torch.cat([line[..., :1], line[..., 1:].sin()], -1)
        return x


def waves(phase: Tensor, cycle: Cycle) -> Tensor:
    """`[wave, ...]`: the sines and cosines of a cycle's first harmonics."""
    harmonics = torch.arange(1, HARMONICS[cycle] + 1, device=phase.device).view(-1, *[1] * phase.ndim)
    angles = 2 * math.pi * harmonics * phase
    return torch.cat([angles.sin(), angles.cos()])


def once_if_alike(calendar: Tensor) -> Tensor:
    """`[1, ...]` from `[window, ...]` if all windows have the same dates, as those of one forecast usually do."""
    if len(calendar) < 2 or torch.is_grad_enabled() or not calendar.is_cpu:  # looking would stall a GPU
        return calendar
    bits = calendar.view(torch.int32)  # so that NaN equals NaN
    return calendar[:1] if torch.equal(bits[1:], bits[:-1]) else calendar


class CalendarChannels:
    """A batch's calendar as channels: waves for each cycle, and the markers as they are."""

    def __init__(self, problem: Problem) -> None:
        self.cycles = problem.cycles
        self.size = problem.calendar_columns + sum(2 * HARMONICS[cycle] - 1 for cycle in self.cycles)

    def channels_last(self, calendar: Tensor) -> Tensor:
        """`[..., column]` to `[..., channel]`."""
        return self(calendar.movedim(-1, 0)).movedim(0, -1)

    def __call__(self, calendar: Tensor) -> Tensor:
        """`[column, ...]` to `[channel, ...]`."""
        calendar = calendar.contiguous()
        markers = 2 * calendar[len(self.cycles) :]  # as large as a standard score
        return torch.cat([*map(waves, calendar, self.cycles), markers]).nan_to_num_()
