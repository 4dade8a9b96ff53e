"""Variable selection by look-up, which is not in the paper.

Each variable's GRN, and its term of the first layer that weighs them, depend on that variable alone. So they are
computed once for each row of a table, instead of once for each step of every window. A category's code is a row. A
number lies between two knots, and takes a share of each one's row.

Axes: B windows, T steps, V variables, R rows of a variable's table, D width.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.networks.tft.gating import Record
from longcast.networks.tft.selection import LARGEST, VariableSelection, VariableType

KNOTS = 97  # every quarter of an hour falls on one


class TabulatedSelection(VariableSelection):
    """The same weights as its base, and nearly the same function. A step costs two weighted sums of rows."""

    def __init__(self, types: Sequence[VariableType], width: int, dropout: float, *, context: bool) -> None:
        super().__init__(types, width, dropout, context=context)
        self.knots = Knots(types)

    def forward(self, x: Tensor, c_s: Tensor | None = None, record: Record = None) -> Tensor:
        xi = self.variables(self.knots.grid)
        first = self.first_by_variable(xi).flatten(0, 1)
        xi_tilde = self.transforms(xi).flatten(0, 1)  # (7)

        rows, shares = self.knots(self.bounded(x))
        rows = rows.flatten(2)
        v = self.weigh(weighted_rows(first, rows, shares.flatten(2)), c_s, record)  # (6)
        return weighted_rows(xi_tilde, rows, (shares * v[:, :, None]).flatten(2))  # (8)


class Knots(nn.Module):
    """The values at which variables are tabulated, and where other values lie among them."""

    numbers: Tensor  # [KNOTS] the knots of a number
    grid: Tensor  # [R, V] the value of each row; the last is for a missing one
    is_category: Tensor  # [V]
    is_cycle: Tensor  # [V]

    def __init__(self, types: Sequence[VariableType]) -> None:
        super().__init__()
        numbers = torch.linspace(-math.asinh(LARGEST), math.asinh(LARGEST), KNOTS).sinh()  # closest around zero

        def knots_of(type_: VariableType) -> Tensor:
            if isinstance(type_, str):
                return torch.linspace(0, 1, KNOTS)
            return torch.arange(type_).float() if type_ else numbers

        columns = [knots_of(type_) for type_ in types]
        n_rows = max(map(len, columns)) + 1
        buffers = {
            "numbers": numbers,
            "grid": torch.stack([F.pad(column, (0, n_rows - len(column)), value=torch.nan) for column in columns], 1),
            "is_category": torch.tensor([isinstance(type_, int) and type_ > 0 for type_ in types]),
            "is_cycle": torch.tensor([isinstance(type_, str) for type_ in types]),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`[..., 2, V]` twice: the rows of the flat `[V, R]` table on either side of each value, and their shares."""
        n_rows, n_variables = self.grid.shape
        missing = x.isnan()
        x = x.nan_to_num()
        size = x.abs()
        place = (size + (size.square() + 1).sqrt_()).log_().copysign_(x) / math.asinh(LARGEST)  # a quick asinh
        place = torch.where(self.is_cycle, x, (place + 1) / 2) * (KNOTS - 1)
        low = place.floor().clamp_(0, KNOTS - 2)
        below, above = (self.numbers.take(low.long() + side) for side in (0, 1))
        between = ~(self.is_category | missing)
        share = torch.where(self.is_cycle, place - low, (x - below) / (above - below)) * between
        low = torch.where(self.is_category, x, low).masked_fill_(missing, n_rows - 1).int()
        low += n_rows * torch.arange(n_variables, dtype=low.dtype, device=x.device)
        return torch.stack([low, low + between], -2), torch.stack([1 - share, share], -2)


def weighted_rows(table: Tensor, rows: Tensor, shares: Tensor) -> Tensor:
    """`[..., D]`: the sum of the `[..., k]` rows of a table, each times its share."""
    flat = rows.flatten(0, -2), shares.flatten(0, -2).float()
    return _WeightedRows.apply(table.float(), *flat).unflatten(0, rows.shape[:-1])


class _WeightedRows(torch.autograd.Function):
    """torch's `embedding_bag`, whose own gradient for the table is four times slower than a second bag."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, shares: Tensor) -> Tensor:
        ctx.save_for_backward(table, rows, shares)
        return F.embedding_bag(rows, table, per_sample_weights=shares, mode="sum")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor | None]:
        table, rows, shares = ctx.saved_tensors
        gradient = gradient.contiguous()
        in_order, order = rows.flatten().sort(stable=True)
        starts = torch.searchsorted(in_order, torch.arange(len(table), dtype=rows.dtype, device=rows.device))
        bags = order // rows.shape[1]
        for_table = F.embedding_bag(bags, gradient, starts, per_sample_weights=shares.flatten()[order], mode="sum")
        for_shares = None
        if ctx.needs_input_grad[2]:
            with torch.enable_grad():
                shares = shares.detach().requires_grad_()
                again = F.embedding_bag(rows, table.detach(), per_sample_weights=shares, mode="sum")
            (for_shares,) = torch.autograd.grad(again, shares, gradient)
        return for_table, None, for_shares
