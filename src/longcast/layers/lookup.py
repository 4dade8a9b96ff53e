"""Variables as rows of a table, so that any function of one variable can be tabulated.

A category's code is a row. A number lies between two knots, and takes a share of each one's row. Whatever is computed
from one variable alone is then computed once a row, instead of once a step of every window.

Axes: V variables, R rows of the table, D width.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.data.calendar import HARMONICS, Cycle
from longcast.layers.inputs import squash
from longcast.layers.positions import waves

KNOTS = 129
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

    knots: Tensor
    first_rows: Tensor
    codes: Tensor
    cyclic: Tensor

    def __init__(self, kinds: Sequence[Kind], width: int) -> None:
        super().__init__()
        self.kinds = list(kinds)
        # A last row stands for a missing number; a category has its code for the unknown.
        self.sizes = [kind if isinstance(kind, int) and kind else KNOTS + 1 for kind in kinds]
        self.embeddings = nn.ModuleList(
            nn.Linear(2 * HARMONICS[kind], width)
            if isinstance(kind, str)
            else nn.Embedding(kind, width)
            if kind
            else nn.Linear(1, width)
            for kind in kinds
        )
        self.missing = nn.Parameter(torch.zeros(len(kinds), width))
        buffers = {
            "knots": torch.linspace(-math.asinh(LARGEST), math.asinh(LARGEST), KNOTS).sinh(),  # closest around zero
            "first_rows": torch.tensor([0, *self.sizes[:-1]]).cumsum(0).int(),
            "codes": torch.tensor([isinstance(kind, int) and kind > 0 for kind in kinds]),
            "cyclic": torch.tensor([isinstance(kind, str) for kind in kinds]),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    def tables(self) -> list[Tensor]:
        """`[R, D]` for each variable."""
        tables = []
        for kind, embedding, missing in zip(self.kinds, self.embeddings, self.missing, strict=True):
            if isinstance(embedding, nn.Embedding):
                tables.append(embedding.weight)
                continue
            phases = torch.linspace(0, 1, KNOTS, device=missing.device)
            points = waves(phases, kind).T if isinstance(kind, str) else self.knots[:, None]
            tables.append(torch.cat([embedding(points), (embedding.bias + missing)[None]]))
        return tables

    def locate(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`[..., 2, V]` twice: the rows on either side of each value, and their shares."""
        missing, number = x.isnan(), squash(x.nan_to_num()).clamp_(-LARGEST, LARGEST)
        size = number.abs()
        place = (size + (size.square() + 1).sqrt_()).log_().copysign_(number) / math.asinh(LARGEST)  # a quick asinh
        place = torch.where(self.cyclic, number, (place + 1) / 2) * (KNOTS - 1)
        low = place.floor().clamp_(0, KNOTS - 2)
        below, above = (self.knots.take(low.long() + side) for side in (0, 1))
        share = torch.where(self.cyclic, place - low, (number - below) / (above - below)) * ~(self.codes | missing)
        low = torch.where(self.codes, x.nan_to_num(), low.masked_fill_(missing, KNOTS)).int() + self.first_rows
        return torch.stack([low, low + ~(self.codes | missing)], -2), torch.stack([1 - share, share], -2)
