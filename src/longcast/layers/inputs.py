"""Known, observed and static inputs as channels of numbers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

MOST_FLAGS = 32


def as_flags(inputs: Tensor, slots: Sequence[int], most: int = MOST_FLAGS) -> Tensor:
    """For a regression, in float64: numbers as they are, and a category as a flag for each of its commonest values."""
    columns = [
        column
        if not count
        else (column == torch.arange(1, min(count, most), device=inputs.device)) + column * 0  # NaN stays NaN
        for column, count in zip(inputs.split(1, -1), slots, strict=False)
    ]
    return torch.cat([inputs[..., :0], *columns], -1).double()


def squash(x: Tensor, knee: float = 4.0) -> Tensor:
    """Linear up to the knee and logarithmic past it, so that one wild reading cannot swamp a layer."""
    inside = x.clamp(-knee, knee)
    beyond = x - inside
    return inside + beyond.abs().log1p_().copysign_(beyond)


class InputChannels(nn.Module):
    """Inputs as channels. A number keeps one, with NaN where it is missing. A category is embedded in a few."""

    def __init__(self, slots: Sequence[int], most_channels: int) -> None:
        super().__init__()
        self.numbers = [column for column, count in enumerate(slots) if not count]
        self.categories = [column for column, count in enumerate(slots) if count]
        sizes = [min(most_channels, slots[column] // 2 + 1) for column in self.categories]
        self.embeddings = nn.ModuleList(nn.Embedding(slots[c], n) for c, n in zip(self.categories, sizes, strict=True))
        for weight in self.embeddings.parameters():
            nn.init.normal_(weight, std=0.3)
        self.size = len(self.numbers) + sum(sizes)
        # The input that each channel comes from.
        self.owners = self.numbers + [c for c, n in zip(self.categories, sizes, strict=True) for _ in range(n)]

    def by_column(self, by_channel: Tensor) -> Tensor:
        """Sums over the channels of each input, along the last axis."""
        totals = by_channel.new_zeros(*by_channel.shape[:-1], len(set(self.owners)))
        return totals.index_add_(-1, by_channel.new_tensor(self.owners).long(), by_channel)

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.size:
            return inputs
        if not self.categories:
            return squash(inputs)
        codes = inputs[..., self.categories].nan_to_num().long().unbind(-1)
        embedded = [embed(code) for embed, code in zip(self.embeddings, codes, strict=True)]
        return torch.cat([squash(inputs[..., self.numbers]), *embedded], -1)
