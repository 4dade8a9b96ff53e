"""What the known inputs and the calendar add to each step, learnt apart from the network that forecasts the rest.

It is taken out of the history and put back into the forecast. So any architecture can use known inputs, and in none
does a step read those of a later one.

Axes: B windows, N targets, L steps of history, H steps ahead.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.data.problem import Problem
from longcast.data.scaling import Batch
from longcast.layers.inputs import InputChannels
from longcast.layers.linear import Linear
from longcast.layers.positions import CalendarChannels

HIDDEN = 32


class Effects(nn.Module):
    def __init__(self, problem: Problem, width: int) -> None:
        super().__init__()
        self.known, self.calendar = InputChannels(problem.known, most_channels=4), CalendarChannels(problem)
        self.hidden = Linear(2 * self.known.size + self.calendar.size, HIDDEN)
        self.context = nn.Linear(width, HIDDEN, bias=False)
        self.weights = nn.Parameter(torch.zeros(1 + problem.targets, 1, self.known.size + HIDDEN))  # shared, and own

    def forward(self, batch: Batch, static: Tensor) -> Tensor:
        """`[B, N, L + H]`, at a mean of zero over the history. `static` is `[B, D]`."""
        known, length = self.known(batch.known).nan_to_num(), batch.past.shape[-1]
        calendar = self.calendar(batch.calendar.movedim(-1, 0)).movedim(0, -1)
        features = torch.cat([known, F.pad(known, (0, 0, 1, -1)), calendar], -1)
        hidden = F.silu(self.hidden(features) + self.context(static)[:, None])
        effects = (self.weights[0] + self.weights[1 + batch.target, 0]) @ torch.cat([4 * known, hidden], -1).mT
        seen = ~batch.past.isnan()
        return effects - (effects[..., :length] * seen).sum(-1, keepdim=True) / seen.sum(-1, keepdim=True).clamp(min=1)
