"""The variable selection network of the Temporal Fusion Transformer (Lim et al., 2021, equations 6 to 8).

Axes: B windows, T steps, P points (such as all the steps of all windows), V variables, D width.
"""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.data.calendar import HARMONICS, Cycle
from longcast.layers.dropout import Dropout
from longcast.layers.inputs import squash
from longcast.layers.linear import FastLinear
from longcast.layers.positions import waves
from longcast.networks.tft.gating import GateAddNorm, Record

LARGEST = 20.0  # squashing brings any standard score up to nine million within this
VariableType = int | Cycle  # 0 for a number, a category's count of codes, or a calendar cycle


class VariableSelection(nn.Module):
    """A weighted sum of the variables, each through its own GRN. Another GRN chooses the weights at every step."""

    numeric: Tensor  # [V]

    def __init__(self, types: Sequence[VariableType], width: int, dropout: float, *, context: bool) -> None:
        super().__init__()
        self.n_variables = len(types)
        self.width = width
        self.variables = VariableEmbeddings(types, width)
        self.transforms = SeparateGRNs(len(types), width, dropout)
        # The GRN that chooses the weights. Its first layer and its skip projection are one matrix.
        self.first = nn.Linear(len(types) * width, width + len(types))
        self.context = nn.Linear(width, width, bias=False) if context else None
        self.second = FastLinear(width, width)
        self.gate = GateAddNorm(width, len(types), dropout)
        self.register_buffer("numeric", torch.tensor([type_ == 0 for type_ in types]), persistent=False)

    def forward(self, x: Tensor, c_s: Tensor | None = None, record: Record = None) -> Tensor:
        """`[B, T, V]` to `[B, T, D]`, given the `[B, D]` static context. A record gets the `[B, T, V]` weights."""
        steps = x.shape[:2]
        xi = self.variables(self.bounded(x).flatten(0, 1))
        first = self.first_by_variable(xi).sum(0).unflatten(0, steps)
        xi_tilde = self.transforms(xi).unflatten(1, steps)  # (7)
        v = self.weigh(first, c_s, record)  # (6)
        return (xi_tilde * v.permute(2, 0, 1)[..., None]).sum(0)  # (8)

    def bounded(self, x: Tensor) -> Tensor:
        """The variables, with the numbers among them brought within `LARGEST`."""
        return torch.where(self.numeric, squash(x).clamp_(-LARGEST, LARGEST), x)

    def first_by_variable(self, xi: Tensor) -> Tensor:
        """`[V, P, D + V]`: each variable's term of `first(Ξ)`, where Ξ is all the embeddings side by side."""
        matrices = self.first.weight.view(-1, self.n_variables, self.width).permute(1, 2, 0)
        return torch.baddbmm(self.first.bias / self.n_variables, xi, matrices)

    def weigh(self, first: Tensor, c_s: Tensor | None, record: Record) -> Tensor:
        """`[B, T, V]`: softmax(GRN(Ξ, c_s)), from the output of that GRN's first layer."""
        hidden, skip = first.split([self.width, self.n_variables], -1)
        if self.context:
            hidden = hidden + self.context(c_s)[:, None]
        v = self.gate(self.second(F.elu(hidden)), skip, record).softmax(-1)
        if record is not None:
            record[self] = v
        return v


class VariableEmbeddings(nn.Module):
    """Each variable's ξ: a line for a number, waves for a cycle, a vector for each code of a category."""

    def __init__(self, types: Sequence[VariableType], width: int) -> None:
        super().__init__()
        self.types = list(types)
        self.embeddings = nn.ModuleList(_embedding(type_, width) for type_ in types)
        self.missing = nn.Parameter(torch.zeros(len(types), 1, width))  # stays zero unless training has gaps

    def forward(self, x: Tensor) -> Tensor:
        """`[V, P, D]` from `[P, V]`, whose numbers are already bounded."""
        embedded = []
        for type_, embed, column in zip(self.types, self.embeddings, x.T, strict=True):
            if isinstance(type_, str):
                embedded.append(embed(waves(column, type_).T.nan_to_num()))
            elif type_:
                embedded.append(embed(column.nan_to_num().long()))
            else:
                embedded.append(embed(column[:, None].nan_to_num()))
        return torch.stack(embedded) + x.T.isnan()[..., None] * self.missing


def _embedding(type_: VariableType, width: int) -> nn.Module:
    if isinstance(type_, str):
        return nn.Linear(2 * HARMONICS[type_], width)
    return nn.Embedding(type_, width) if type_ else nn.Linear(1, width)


class SeparateGRNs(nn.Module):
    """A GRN for each variable, run as one batched product. Its layers start as `nn.Linear`'s do."""

    no_weight_decay = ("biases", "gain", "shift")

    def __init__(self, count: int, width: int, dropout: float) -> None:
        super().__init__()
        sizes = (width, width, 2 * width)
        self.weights = nn.ParameterList((torch.rand(count, width, size) * 2 - 1) * width**-0.5 for size in sizes)
        self.biases = nn.ParameterList((torch.rand(count, 1, size) * 2 - 1) * width**-0.5 for size in sizes)
        self.gain = nn.Parameter(torch.ones(count, 1, width))
        self.shift = nn.Parameter(torch.zeros(count, 1, width))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        """`[V, P, D]`."""
        first, second, glu = (
            partial(torch.baddbmm, bias, batch2=weight) for weight, bias in zip(self.weights, self.biases, strict=True)
        )
        gated = F.glu(glu(self.dropout(second(F.elu(first(x))))))
        return torch.addcmul(self.shift, self.gain, F.layer_norm(x + gated, x.shape[-1:]))
