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
from longcast.layers.positions import CalendarChannels, once_if_alike

HIDDEN = 32


class Effects(nn.Module):
    def __init__(self, problem: Problem, width: int) -> None:
        super().__init__()
        self.known, self.calendar = InputChannels(problem.known, most_channels=4), CalendarChannels(problem)
        self.hidden = Linear(2 * self.known.size + self.calendar.size, HIDDEN)
        self.context, self.has_static = nn.Linear(width, HIDDEN, bias=False), bool(problem.static)
        self.weights = nn.Parameter(torch.zeros(1 + problem.targets, 1, self.known.size + HIDDEN))  # shared, and own

    def forward(self, batch: Batch, static: Tensor) -> Tensor:
        """`[B, N, L + H]`, at a mean of zero over the history. `static` is `[B, D]`."""
        length, alone = batch.past.shape[-1], not self.known.size
        features = self.calendar.last(once_if_alike(batch.calendar) if alone else batch.calendar)
        if not alone:
            known = self.known(batch.known).nan_to_num()
            features = torch.cat([known, F.pad(known, (0, 0, 1, -1)), features], -1)
        hidden = self.hidden(features)
        hidden = F.silu(hidden + self.context(static)[:, None] if self.has_static else hidden)
        hidden = hidden if alone else torch.cat([4 * known, hidden], -1)
        weights = self.weights[0] + self.weights[1 + batch.target, 0]
        effects = weights @ (hidden[0].T if len(hidden) == 1 else hidden.mT)
        seen = ~batch.past.isnan()
        return effects - (effects[..., :length] * seen).sum(-1, keepdim=True) / seen.sum(-1, keepdim=True).clamp(min=1)
