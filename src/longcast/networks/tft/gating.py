"""The gated blocks of the Temporal Fusion Transformer (Lim et al., 2021, equations 2 to 5)."""

import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.dropout import Dropout
from longcast.layers.linear import FastLinear

# Where each block leaves its weights, or how far open its gate is, when the caller wants an explanation.
Record = dict[nn.Module, Tensor] | None


class GateAddNorm(nn.Module):
    """LayerNorm(skip + GLU(dropout(x))): equations 2 and 5. A record gets the gate's mean for each window."""

    def __init__(self, width: int, out: int, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.glu = FastLinear(width, 2 * out)  # W₅ and then W₄
        self.norm = nn.LayerNorm(out)

    def forward(self, x: Tensor, skip: Tensor, record: Record = None) -> Tensor:
        value_and_gate = self.glu(self.dropout(x))
        if record is not None:
            record[self] = value_and_gate.chunk(2, -1)[1].sigmoid().flatten(1).mean(1)
        return self.norm(skip + F.glu(value_and_gate))


class GRN(nn.Module):
    """A gated residual network of an input `a` and, if it was built for one, a `[B, D]` context `c`."""

    def __init__(self, width: int, dropout: float, *, context: bool = False) -> None:
        super().__init__()
        self.first = FastLinear(width, width)  # W₂
        self.second = FastLinear(width, width)  # W₁
        self.context = FastLinear(width, width, bias=False) if context else None  # W₃
        self.gate = GateAddNorm(width, width, dropout)

    def forward(self, a: Tensor, c: Tensor | None = None, record: Record = None) -> Tensor:
        hidden = self.first(a)
        if self.context:
            hidden = hidden + self.context(c)[:, None]
        eta_2 = F.elu(hidden)  # (4)
        eta_1 = self.second(eta_2)  # (3)
        return self.gate(eta_1, a, record)  # (2)
