"""Where a token or a step lies: rotary positions, and calendar waves."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from longcast.data.calendar import HARMONICS, Cycle


def rotate(x: Tensor, positions: Tensor) -> Tensor:
    """Rotary positions (Su et al., 2021) on the first half of each head, as in Timer-XL. `x` is `[..., token, d]`."""
    pairs, all_pairs = x.shape[-1] // 4, x.shape[-1] // 2
    index = torch.arange(all_pairs, device=x.device)
    angles = positions[:, None] * (10_000 ** (-index / pairs) * (index < pairs))
    # A turn of each adjacent pair is one complex product. The second half turns by nothing.
    turned = torch.view_as_complex(x.float().unflatten(-1, (-1, 2))) * torch.polar(torch.ones_like(angles), angles)
    return torch.view_as_real(turned).flatten(-2).to(x.dtype)


class CalendarWaves(nn.Module):
    """Expands each cycle's phase into the sines and cosines of its first harmonics."""

    frequencies: Tensor
    shifts: Tensor

    def __init__(self, cycles: Sequence[Cycle]) -> None:
        super().__init__()
        waves = [(row, k + 1) for row, cycle in enumerate(cycles) for k in range(HARMONICS[cycle]) for _ in "sc"]
        self.size = len(waves)
        frequencies = torch.zeros(len(cycles), self.size)
        for column, (row, harmonic) in enumerate(waves):
            frequencies[row, column] = 2 * math.pi * harmonic
        self.register_buffer("frequencies", frequencies, persistent=False)
        self.register_buffer("shifts", torch.arange(self.size) % 2 * (math.pi / 2), persistent=False)

    def forward(self, phases: Tensor) -> Tensor:
        """`[cycle, ...]` to `[wave, ...]`."""
        with torch.autocast(phases.device.type, enabled=False):
            angles = torch.addmm(self.shifts[:, None], self.frequencies.T, phases.flatten(1))
        return angles.sin_().nan_to_num_().unflatten(1, phases.shape[1:])
