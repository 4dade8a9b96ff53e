"""The variable selection network of the Temporal Fusion Transformer (Lim et al., 2021, equations 6 to 8).

Each variable's GRN, and its part of the first layer that weighs them, depend on that variable alone. So they can be
tabulated, and a step costs two weighted sums of rows however wide the network is.

Axes: B windows, T steps, P points, V variables, D width.
"""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.dropout import Dropout
from longcast.layers.inputs import squash
from longcast.layers.linear import Linear
from longcast.networks.tft.gating import Gate, Record
from longcast.networks.tft.tabulated import LARGEST, Kind, Knots, Variables, weighted_rows


class SeparateGRNs(nn.Module):
    """A GRN for each variable, run as one batched product."""

    def __init__(self, count: int, width: int, dropout: float) -> None:
        super().__init__()
        sizes = (width, width, 2 * width)
        self.weights = nn.ParameterList((torch.rand(count, width, size) * 2 - 1) * width**-0.5 for size in sizes)
        self.biases = nn.ParameterList((torch.rand(count, 1, size) * 2 - 1) * width**-0.5 for size in sizes)
        self.gain, self.shift = nn.Parameter(torch.ones(count, 1, width)), nn.Parameter(torch.zeros(count, 1, width))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        """`[V, P, D]`."""
        first, second, glu = (
            partial(torch.baddbmm, b, batch2=w) for w, b in zip(self.weights, self.biases, strict=True)
        )
        gated = F.glu(glu(self.dropout(second(F.elu(first(x))))))
        return torch.addcmul(self.shift, self.gain, F.layer_norm(x + gated, x.shape[-1:]))


class VariableSelection(nn.Module):
    def __init__(self, kinds: Sequence[Kind], width: int, dropout: float, *, context: bool, tabulate: bool) -> None:
        super().__init__()
        self.count, self.width = len(kinds), width
        self.variables = Variables(kinds, width)
        self.knots = Knots(kinds) if tabulate else None
        self.transforms = SeparateGRNs(self.count, width, dropout)
        # The GRN that weighs the variables. Its first layer and its skip projection are one matrix.
        self.first = nn.Linear(self.count * width, width + self.count)
        self.context = nn.Linear(width, width, bias=False) if context else None
        self.second = Linear(width, width)
        self.gate = Gate(width, self.count, dropout)
        self.register_buffer("numeric", torch.tensor([kind == 0 for kind in kinds]), persistent=False)

    def forward(self, x: Tensor, context: Tensor | None = None, record: Record = None) -> Tensor:
        """`[B, T, V]` to `[B, T, D]`. A record gets the `[B, T, V]` weights."""
        x = torch.where(self.get_buffer("numeric"), squash(x).clamp_(-LARGEST, LARGEST), x)
        embedded = self.variables(self.knots.grid if self.knots else x.flatten(0, 1))
        matrices = self.first.weight.view(-1, self.count, self.width).permute(1, 2, 0)
        parts, transformed = torch.baddbmm(self.first.bias / self.count, embedded, matrices), self.transforms(embedded)
        if self.knots is None:
            weights = self._weigh(parts.sum(0).unflatten(0, x.shape[:2]), context, record)
            return (transformed.unflatten(1, x.shape[:2]) * weights.permute(2, 0, 1)[..., None]).sum(0)
        rows, shares = self.knots(x)
        weights = self._weigh(weighted_rows(parts.flatten(0, 1), rows.flatten(2), shares.flatten(2)), context, record)
        return weighted_rows(transformed.flatten(0, 1), rows.flatten(2), (shares * weights[:, :, None]).flatten(2))

    def _weigh(self, first: Tensor, context: Tensor | None, record: Record) -> Tensor:
        hidden, skip = first.split([self.width, self.count], -1)
        if self.context:
            hidden = hidden + self.context(context)[:, None]
        weights = self.gate(self.second(F.elu(hidden)), skip, record).softmax(-1)
        if record is not None:
            record[self] = weights
        return weights
