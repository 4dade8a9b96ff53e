"""The gated blocks of the Temporal Fusion Transformer (Lim et al., 2021, equations 2 to 5)."""

import torch.nn.functional as F
from torch import Tensor, nn

from longcast.layers.dropout import Dropout
from longcast.layers.linear import Linear

# Where a block records how far open its gate is, for each window, when the caller wants to know.
Record = dict[nn.Module, Tensor] | None


class Gate(nn.Module):
    """LN(skip + GLU(dropout(x)))."""

    def __init__(self, width: int, out: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.glu, self.norm = Dropout(dropout), Linear(width, 2 * out), nn.LayerNorm(out)

    def forward(self, x: Tensor, skip: Tensor, record: Record = None) -> Tensor:
        both = self.glu(self.dropout(x))
        if record is not None:
            record[self] = both.chunk(2, -1)[1].sigmoid().flatten(1).mean(1)
        return self.norm(skip + F.glu(both))


class GRN(nn.Module):
    """A gated residual network: Gate(W₁ ELU(W₂ x + W₃ context), x)."""

    def __init__(self, width: int, dropout: float, *, context: bool = False) -> None:
        super().__init__()
        self.first, self.second = Linear(width, width), Linear(width, width)
        self.context = Linear(width, width, bias=False) if context else None
        self.gate = Gate(width, width, dropout)

    def forward(self, x: Tensor, context: Tensor | None = None, record: Record = None) -> Tensor:
        hidden = self.first(x)
        if self.context:
            hidden = hidden + self.context(context)[:, None]
        return self.gate(self.second(F.elu(hidden)), x, record)
