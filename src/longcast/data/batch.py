"""What a network is given.

Axes: B windows, N targets, L steps of history, H steps ahead, T blocks of history.
"""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """A network's input: a window in float32, with its targets centred and at deviation 1. NaN marks the missing.

    The statistics of the whole window depend on its last steps. A network that forecasts from earlier blocks too
    takes that back out by standardising block t with `level[..., t]` and `spread[..., t]`, which read nothing later.
    """

    past: Tensor  # [B, N, L]
    level: Tensor  # [B, N, T]
    spread: Tensor  # [B, N, T]
    target: Tensor  # [B, N] which target column each is
    known: Tensor  # [B, L + H, input]
    observed: Tensor  # [B, L, input]
    static: Tensor  # [B, input]
    calendar: Tensor  # [B, L + H, cycle, marker or flag's age]

    @property
    def started(self) -> Tensor:
        """`[B, N, L]`: false in the padding before a target's first reading."""
        return (~self.past.isnan()).cumsum(-1) > 0

    def newest(self, blocks: int) -> Self:
        """Only the last few blocks of history."""
        older = max(self.level.shape[-1] - blocks, 0)
        start = older * (self.past.shape[-1] // self.level.shape[-1])
        return replace(
            self,
            past=self.past[..., start:],
            level=self.level[..., older:],
            spread=self.spread[..., older:],
            known=self.known[:, start:],
            observed=self.observed[:, start:],
            calendar=self.calendar[:, start:],
        )
