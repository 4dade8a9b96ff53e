"""What FEDformer has in place of attention.

Axes: B windows, T tokens, M modes, D width.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from longcast.layers.linear import FastLinear


class Modes(nn.Module):
    """A random few of a sequence's frequencies, which are saved. A product with their waves is the transform."""

    bins: Tensor
    waves: Tensor  # [2 M, T]
    back: Tensor  # [T, 2 M]

    def __init__(self, tokens: int, modes: int) -> None:
        super().__init__()
        self.tokens = tokens
        self.register_buffer("bins", torch.randperm(max(tokens // 2, 1))[:modes].sort().values)
        self._tabulate()
        self.register_load_state_dict_post_hook(Modes._tabulate)

    def forward(self, x: Tensor) -> Tensor:
        """`[B, T, D]` to `[B, 2, M, D]`: the real and the imaginary parts."""
        return (self.waves @ x).unflatten(1, (2, -1))

    def inverse(self, spectrum: Tensor) -> Tensor:
        """Each mode goes back to the frequency that it came from."""
        return self.back @ spectrum.flatten(1, 2)

    def _tabulate(self, *unused: object) -> None:
        turns = self.bins[:, None] * torch.arange(self.tokens, device=self.bins.device) % self.tokens / self.tokens
        waves = torch.stack([(2 * math.pi * turns).cos(), -(2 * math.pi * turns).sin()]) * self.tokens**-0.5
        self.register_buffer("waves", waves.flatten(0, 1), persistent=False)
        self.register_buffer("back", (waves * (1 + self.bins[:, None].sign())).flatten(0, 1).T, persistent=False)


class ModeMatrices(nn.Module):
    """A complex matrix for each mode and head."""

    def __init__(self, modes: int, heads: int, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(2, modes, heads, size, size) * 0.1 * size**-0.5)

    def forward(self, spectrum: Tensor) -> Tensor:
        """`[B, 2, M, D]`."""
        real, imaginary = self.weight
        matrices = torch.cat([torch.cat([real, imaginary], -1), torch.cat([-imaginary, real], -1)], -2)
        rows = spectrum.unflatten(-1, (real.shape[1], -1)).permute(2, 3, 0, 1, 4).flatten(3)
        return (rows @ matrices).unflatten(3, (2, -1)).permute(2, 3, 0, 1, 4).flatten(3)


class FourierBlock(nn.Module):
    """Zhou et al., 2022: a learnt map of each kept mode."""

    def __init__(self, tokens: int, width: int, heads: int, modes: int) -> None:
        super().__init__()
        self.project = FastLinear(width, width, bias=False)
        self.merge = FastLinear(width, width, bias=False)
        self.modes = Modes(tokens, modes)
        self.matrices = ModeMatrices(len(self.modes.bins), heads, width // heads)

    def forward(self, x: Tensor, *unused: object) -> Tensor:
        return self.modes.inverse(self.merge(self.matrices(self.project(self.modes(x)))))


class FourierAttention(FourierBlock):
    """The queries' modes attend to the memory's, by the softmax of the sizes of their products."""

    def __init__(self, tokens: int, memory_tokens: int, width: int, heads: int, modes: int) -> None:
        super().__init__(tokens, width, heads, modes)
        self.heads = heads
        self.memory_modes = Modes(memory_tokens, modes)
        self.key = FastLinear(width, width, bias=False)
        self.value = FastLinear(width, width, bias=False)

    def forward(self, x: Tensor, *others: Any) -> Tensor:
        """It is called as `Attention` is, with the memory and its places last."""
        encoded, _ = others[-1]
        memory = self.memory_modes(encoded)
        q, k, v = (
            y.unflatten(-1, (self.heads, -1)).permute(0, 3, 2, 1, 4)
            for y in (self.project(self.modes(x)), self.key(memory), self.value(memory))
        )
        real = q.flatten(3) @ torch.cat([k[..., 0, :], -k[..., 1, :]], -1).mT
        imaginary = q.flatten(3) @ k.flip(3).flatten(3).mT
        weights = ((real.square() + imaginary.square() + 1e-12) / q.shape[-1]).sqrt().softmax(-1)
        mixed = (weights @ v.flatten(3)).unflatten(3, (2, -1)).permute(0, 3, 2, 1, 4).flatten(3)
        return self.modes.inverse(self.merge(self.matrices(mixed)))
