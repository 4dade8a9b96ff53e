"""The cache that a causal network fills and a predictor keeps."""

from dataclasses import dataclass

from torch import Tensor

JUMPS = 32  # a cached window gives up at most one part in so many of its lookback


@dataclass
class KeyValues:
    """One layer's keys and values, by position. A pass adds to them in place, so they serve one line of passes."""

    store: Tensor | None = None  # [2, B, head, N, position, d]
    first: int = 0  # the position of the window's first token
    held: int = 0  # how many of its tokens are there already

    def with_fresh(self, k: Tensor, v: Tensor) -> Tensor:
        """`[2, B, head, N, T, d]`: the whole window's keys and values, after storing those of its new tokens."""
        start = self.first + self.held
        stop = start + k.shape[3]
        if self.store is None:  # with room for the window to grow until it jumps
            self.store = k.new_empty(2, *k.shape[:3], stop + stop // JUMPS, k.shape[4])
        self.store[0, :, :, :, start:stop] = k
        self.store[1, :, :, :, start:stop] = v
        return self.store[:, :, :, :, self.first : stop]
