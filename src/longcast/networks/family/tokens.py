"""A window as a sequence of steps, and its cutting into tokens.

Axes: R sequences, L steps of history, H steps ahead, C targets in a sequence, T tokens, D width.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.data.problem import Problem
from longcast.layers.attention import Places
from longcast.layers.dropout import Dropout
from longcast.layers.history import first_reading, present
from longcast.layers.linear import FastLinear
from longcast.layers.positions import CalendarChannels, Positions, PositionsName, once_if_alike


@dataclass(frozen=True)
class Steps:
    """A window as sequences of steps, which is what an architecture of the family reads."""

    values: Tensor  # [R, L, C] NaN where missing
    observed: Tensor  # [R, L, channel]
    calendar: Tensor  # [R, L + H, cycle or marker]
    times: Tensor  # [R or 1, L + H] from the origin, in typical steps
    context: Tensor  # [R, 1, D] from the static inputs
    origin: int  # how many of the steps are history

    def ahead(self, label: int, steps: int) -> Self:
        """The last `label` steps of history, and so many placeholders after them."""

        def continued(x: Tensor) -> Tensor:
            kept = x[:, self.origin - label :]
            return F.pad(kept, (0, 0, 0, label + steps - kept.shape[1]), value=torch.nan)

        values, observed, calendar = map(continued, (self.values, self.observed, self.calendar))
        times = self.times[:, self.origin - label :]
        return replace(self, values=values, observed=observed, calendar=calendar, times=times, origin=label)


class Tokens(nn.Module):
    """A linear embedding of patches, with their calendar, position and static context.

    Each token reads `size` steps, and ends `stride` steps after the one before it. The last token ends with the last
    step, so it is the oldest that may be short.
    """

    def __init__(
        self,
        problem: Problem,
        *,
        steps: int,
        size: int,
        stride: int,
        channels: tuple[int, int],
        width: int,
        dropout: float,
        positions: PositionsName,
    ) -> None:
        """`channels` counts the targets and the observed channels of a step."""
        super().__init__()
        self.size = size
        self.stride = stride
        self.cycles = len(problem.cycles)
        self.count = math.ceil(steps / stride)
        self.calendar = CalendarChannels(problem.replace(flags=()))
        n_targets, n_observed = channels
        per_step = 2 * n_targets + n_observed  # a target has a flag for a gap, and a value
        self.embed = FastLinear(size * per_step + self.calendar.size, width)
        with torch.no_grad():
            self.embed.weight[:, : size * n_targets] = 0  # of the gaps: stays zero unless training has some
        self.positions = Positions(positions, self.count, width, problem.cycles)
        self.dropout = Dropout(dropout)

    def forward(self, steps: Steps) -> tuple[Tensor, Places]:
        """`[R, T, D]`."""
        length = steps.values.shape[1]
        seen = present(steps.values)
        ends = torch.arange(length - 1 - (self.count - 1) * self.stride, length, self.stride, device=seen.device)
        by_step = torch.cat([1 - seen, steps.values.nan_to_num(), steps.observed.nan_to_num()], -1).mT
        before = self.size + (self.count - 1) * self.stride - length
        patches = F.pad(by_step, (before, 0)).unfold(2, self.size, self.stride).transpose(1, 2).flatten(2)

        starts = (ends + 1 - self.stride).clamp_(min=0)
        calendar = steps.calendar[:, starts]
        times = steps.times[:, starts] / self.stride
        if self.calendar.size:
            channels = self.calendar.channels_last(once_if_alike(calendar))
            patches = torch.cat([patches, channels.expand(len(patches), -1, -1)], -1)
        x = self.dropout(self.positions(self.embed(patches), times, calendar[..., : self.cycles])) + steps.context
        padding = ends < first_reading(seen.amax(-1)).clamp_(max=steps.origin - 1)
        return x, Places(ends + 1 - steps.origin, times, padding.float())
