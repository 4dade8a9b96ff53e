"""A sequence as a trend and the rest (Wu et al., 2021), by a mixture of moving means (Zhou et al., 2022)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def moving_mean(x: Tensor, steps: int) -> Tensor:
    """`[R, T, D]`: centred, with the first and the last step repeated beyond the ends.

    Running sums are as quick as a convolution with oneDNN, and 15 times quicker than one without, as on a Mac.
    """
    edges = x[:, :1].expand(-1, steps // 2 + 1, -1), x[:, -1:].expand(-1, (steps - 1) // 2, -1)
    sums = torch.cat([edges[0], x, edges[1]], 1).to(torch.promote_types(x.dtype, torch.float32)).cumsum(1)
    return ((sums[:, steps:] - sums[:, :-steps]) / steps).to(x.dtype)


class Decomposition(nn.Module):
    """Splits off a moving mean. With several `windows`, each value chooses its own mixture of their means."""

    def __init__(self, windows: Sequence[int]) -> None:
        super().__init__()
        self.windows = windows
        self.mixture = nn.Linear(1, len(windows)) if len(windows) > 1 else None

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`[R, T, D]` twice: the seasonal part, and the trend."""
        trend, *others = (moving_mean(x, steps) for steps in self.windows)
        if self.mixture:
            trend = (torch.stack([trend, *others], -1) * self.mixture(x[..., None]).softmax(-1)).sum(-1)
        return x - trend, trend
