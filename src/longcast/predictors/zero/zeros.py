"""Zeros at the start of a history, which say that a series had not started yet.

Axes: R series, L steps of history.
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
