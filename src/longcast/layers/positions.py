"""Where a token or a step lies: rotary positions, and calendar waves."""

import math

import torch
from torch import Tensor

from longcast.data.calendar import HARMONICS, Cycle
from longcast.data.problem import Problem


def rotate(x: Tensor, positions: Tensor) -> Tensor:
    """Rotary positions (Su et al., 2021) on the first half of each head, as in Timer-XL. `x` is `[..., token, d]`."""
    pairs, all_pairs = x.shape[-1] // 4, x.shape[-1] // 2
    index = torch.arange(all_pairs, device=x.device)
    angles = positions[:, None] * (10_000 ** (-index / pairs) * (index < pairs))
    # A turn of each adjacent pair is one complex product. The second half turns by nothing.
    turned = torch.view_as_complex(x.float().unflatten(-1, (-1, 2))) * torch.polar(torch.ones_like(angles), angles)
    return torch.view_as_real(turned).flatten(-2).to(x.dtype)


def waves(phase: Tensor, cycle: Cycle) -> Tensor:
    """`[wave, ...]`: the sines and cosines of a cycle's first harmonics."""
    harmonics = torch.arange(1, HARMONICS[cycle] + 1, device=phase.device).view(-1, *[1] * phase.ndim)
    angles = 2 * math.pi * harmonics * phase
    return torch.cat([angles.sin(), angles.cos()])


class CalendarChannels:
    """A batch's calendar as channels: waves for each cycle, and the markers as they are."""

    def __init__(self, problem: Problem) -> None:
        self.cycles = problem.cycles
        self.size = problem.calendar_columns + sum(2 * HARMONICS[cycle] - 1 for cycle in self.cycles)

    def __call__(self, calendar: Tensor) -> Tensor:
        """`[column, ...]` to `[channel, ...]`."""
        calendar = calendar.contiguous()
        markers = 2 * calendar[len(self.cycles) :]  # as large as a standard score
        return torch.cat([*map(waves, calendar, self.cycles), markers]).nan_to_num_()
