"""The variable selection network of the Temporal Fusion Transformer (Lim et al., 2021, equations 6 to 8).

Each variable's GRN, and its part of the first layer that weighs them, depend on that variable alone. So they are
tabulated, and a step costs two weighted sums of rows however wide the network is.

Axes: B windows, T steps, V variables, D width.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.gating import GRN, Gate, Record
from longcast.layers.lookup import Kind, Variables, weighted_rows


class VariableSelection(nn.Module):
    def __init__(self, kinds: Sequence[Kind], width: int, dropout: float, *, context: bool) -> None:
        super().__init__()
        count = len(kinds)
        self.variables = Variables(kinds, width)
        self.transforms = nn.ModuleList(GRN(width, dropout) for _ in kinds)
        # The GRN that weighs the variables. Its first layer and its skip projection are one matrix.
        self.first = nn.Linear(count * width, width + count)
        self.context = nn.Linear(width, width, bias=False) if context else None
        self.second = nn.Linear(width, width)
        self.gate = Gate(width, count, dropout)

    def forward(self, x: Tensor, context: Tensor | None = None, record: Record = None) -> Tensor:
        """`[B, T, V]` to `[B, T, D]`. A record gets the `[B, T, V]` weights."""
        count, tables = x.shape[-1], self.variables.tables()
        rows, shares = self.variables.locate(x)
        rows = rows.flatten(-2)

        parts = torch.cat([F.linear(*pair) for pair in zip(tables, self.first.weight.chunk(count, 1), strict=True)])
        summed = weighted_rows(parts + self.first.bias / count, rows, shares.flatten(-2))
        hidden, skip = summed.split([self.second.in_features, count], -1)
        if self.context:
            hidden = hidden + self.context(context)[:, None]
        weights = self.gate(self.second(F.elu(hidden)), skip, record).softmax(-1)
        if record is not None:
            record[self] = weights

        transformed = torch.cat([transform(table) for transform, table in zip(self.transforms, tables, strict=True)])
        return weighted_rows(transformed, rows, (shares * weights[..., None, :]).flatten(-2))
