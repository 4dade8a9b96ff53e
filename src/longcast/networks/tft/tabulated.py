"""Variables as rows of a table, so that any function of one variable can be tabulated.

A category's code is a row. A number lies between two knots, and takes a share of each one's row. Whatever is computed
from one variable alone is then computed once a row, instead of once a step of every window.

Axes: P points, V variables, R rows of the table, D width.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.data.calendar import HARMONICS, Cycle
from longcast.layers.positions import waves

KNOTS = 97  # every quarter of an hour falls on one
LARGEST = 20.0  # squashing brings any standard score up to nine million within this
Kind = int | Cycle  # 0 for a number, a category's count of codes, or a calendar cycle


class _WeightedRows(torch.autograd.Function):
    """torch's `embedding_bag`, whose own gradient for the table is four times slower than a second bag."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, shares: Tensor) -> Tensor:
        ctx.save_for_backward(table, rows, shares)
        return F.embedding_bag(rows, table, per_sample_weights=shares, mode="sum")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor | None]:
        table, rows, shares = ctx.saved_tensors
        gradient, for_shares = gradient.contiguous(), None
        in_order, order = rows.flatten().sort(stable=True)
        starts = torch.searchsorted(in_order, torch.arange(len(table), dtype=rows.dtype, device=rows.device))
        bags = order // rows.shape[1]
        for_table = F.embedding_bag(bags, gradient, starts, per_sample_weights=shares.flatten()[order], mode="sum")
        if ctx.needs_input_grad[2]:
            with torch.enable_grad():
                shares = shares.detach().requires_grad_()
                again = F.embedding_bag(rows, table.detach(), per_sample_weights=shares, mode="sum")
            (for_shares,) = torch.autograd.grad(again, shares, gradient)
        return for_table, None, for_shares


def weighted_rows(table: Tensor, rows: Tensor, shares: Tensor) -> Tensor:
    """`[..., D]`: the sum of the `[..., k]` rows of a table, each times its share."""
    flat = rows.flatten(0, -2), shares.flatten(0, -2).float()
    return _WeightedRows.apply(table.float(), *flat).unflatten(0, rows.shape[:-1])


class Variables(nn.Module):
    """Each variable's embedding: a line for a number, waves for a cycle, a vector for each code of a category."""

    def __init__(self, kinds: Sequence[Kind], width: int) -> None:
        super().__init__()
        self.kinds = list(kinds)
        self.embeddings = nn.ModuleList(
            nn.Linear(2 * HARMONICS[kind], width)
            if isinstance(kind, str)
            else nn.Embedding(kind, width)
            if kind
            else nn.Linear(1, width)
            for kind in kinds
        )
        self.missing = nn.Parameter(torch.zeros(len(kinds), 1, width))  # idle unless training has gaps

    def forward(self, x: Tensor) -> Tensor:
        """`[V, P, D]` from `[P, V]`, whose numbers are already squashed."""
        embedded = []
        for kind, embed, column in zip(self.kinds, self.embeddings, x.T, strict=True):
            if isinstance(embed, nn.Embedding):
                embedded.append(embed(column.nan_to_num().long()))
            else:
                embedded.append(
                    embed((waves(column, kind).T if isinstance(kind, str) else column[:, None]).nan_to_num())
                )
        return torch.stack(embedded) + x.T.isnan()[..., None] * self.missing


class Knots(nn.Module):
    """The values at which variables are tabulated, and where other values lie among them."""

    numbers: Tensor
    grid: Tensor  # [R, V] the value of each row; the last is for a missing one
    codes: Tensor
    cyclic: Tensor

    def __init__(self, kinds: Sequence[Kind]) -> None:
        super().__init__()
        numbers = torch.linspace(-math.asinh(LARGEST), math.asinh(LARGEST), KNOTS).sinh()  # closest around zero
        points = [
            torch.linspace(0, 1, KNOTS) if isinstance(k, str) else torch.arange(k) * 1.0 if k else numbers
            for k in kinds
        ]
        rows = max(map(len, points)) + 1
        buffers = {
            "numbers": numbers,
            "grid": torch.stack([F.pad(column, (0, rows - len(column)), value=torch.nan) for column in points], 1),
            "codes": torch.tensor([isinstance(kind, int) and kind > 0 for kind in kinds]),
            "cyclic": torch.tensor([isinstance(kind, str) for kind in kinds]),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`[..., 2, V]` twice: the rows of the flat `[V, R]` table on either side of each value, and their shares."""
        (rows, count), missing, x = self.grid.shape, x.isnan(), x.nan_to_num()
        size = x.abs()
        place = (size + (size.square() + 1).sqrt_()).log_().copysign_(x) / math.asinh(LARGEST)  # a quick asinh
        place = torch.where(self.cyclic, x, (place + 1) / 2) * (KNOTS - 1)
        low = place.floor().clamp_(0, KNOTS - 2)
        below, above = (self.numbers.take(low.long() + side) for side in (0, 1))
        between = ~(self.codes | missing)
        share = torch.where(self.cyclic, place - low, (x - below) / (above - below)) * between
        low = torch.where(self.codes, x, low).masked_fill_(missing, rows - 1).int()
        low += rows * torch.arange(count, dtype=low.dtype, device=x.device)
        return torch.stack([low, low + between], -2), torch.stack([1 - share, share], -2)
