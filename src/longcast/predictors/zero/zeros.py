"""What exact zeros in a history say: that a series had not started yet, or that it rests on zero and will again.

Axes: B windows, N targets, R series, L steps of history, H steps ahead, Q quantile levels.
"""

import torch
from torch import Tensor

FEWEST_SINCE = 3


def since_launch(series: Tensor) -> Tensor:
    """`[R, L]` without the zeros before a launch: those at the start of a series that has had none since."""
    started = (series.nan_to_num() != 0).cumsum(1)
    launched = (started[:, -1:] >= FEWEST_SINCE) & ~((series == 0) & (started > 0)).any(1, keepdim=True)
    # A single zero at the start is as likely to be a reading as any other value.
    waited = ((series == 0).sum(1, keepdim=True) >= FEWEST_SINCE) & launched
    return series.masked_fill(waited & (started == 0), torch.nan)


def resting(quantiles: Tensor, past: Tensor) -> Tensor:
    """`[B, H, N, Q]`, not below zero where the `[B, N, L]` past rests on it. A count has nothing up to 1 either."""
    past = past.nan_to_num(1)
    rests, counts = (x[:, None, :, None] for x in (past.amin(-1) == 0, (past == past.round()).all(-1)))
    return quantiles.masked_fill(rests & (quantiles < 0.5 * counts), 0)
