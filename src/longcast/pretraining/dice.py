"""Random numbers for a batch of series, in which each series draws its own settings."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Dice:
    """Settings come as `[B, 1]`, and series as `[B, steps]`."""

    generator: torch.Generator
    count: int
    steps: int
    seasons: tuple[int, ...]

    @property
    def time(self) -> Tensor:
        return torch.arange(self.steps).float()

    @property
    def is_hourly(self) -> bool:
        """Whether the seasons are a day and a week."""
        return len(self.seasons) == 2 and self.seasons[1] <= 8 * self.seasons[0]

    def duration(self, low: float, high: float) -> Tensor:
        """In steps. Where those are finer than hours, things tend to last for more of them."""
        finer = self.seasons[0] / 24 if self.is_hourly else 1
        return self.spread(low, high) * finer ** self.uniform(0.3, 1)

    def tiled(self, shape: Tensor) -> Tensor:
        return shape[:, torch.arange(self.steps) % shape.shape[1]]

    def uniform(self, low: float = 0, high: float = 1, columns: int = 1) -> Tensor:
        return low + (high - low) * torch.rand(self.count, columns, generator=self.generator)

    def spread(self, low: float, high: float) -> Tensor:
        """Uniform in the logarithm."""
        return self.uniform(math.log(low), math.log(high)).exp()

    def normal(self, columns: int = 1) -> Tensor:
        return torch.randn(self.count, columns, generator=self.generator)

    def chance(self, odds: float | Tensor, columns: int = 1) -> Tensor:
        return (self.uniform(columns=columns) < odds).float()

    def noise(self) -> Tensor:
        return self.normal(self.steps)

    def events(self, odds: float | Tensor) -> Tensor:
        return self.chance(odds, self.steps)

    def sometimes(self, odds: float, make: Callable[[Self], Tensor], otherwise: float = 0) -> Tensor:
        """What `make` gives, for that share of the series. The others cost nothing."""
        return self.changed(torch.full((self.count, self.steps), float(otherwise)), odds, lambda dice, _: make(dice))

    def changed(self, series: Tensor, odds: float, change: Callable[[Self, Tensor], Tensor]) -> Tensor:
        return self.one_of(series, {change: odds})

    def one_of(self, series: Tensor, changes: Mapping[Any, float]) -> Tensor:
        """In place: each series meets at most one of the changes, by their odds. Each is as for `changed`."""
        drawn = self.uniform()[:, 0]
        for change, odds in changes.items():
            if (rows := (drawn >= 0) & (drawn < odds)).any():
                series[rows] = change(replace(self, count=int(rows.sum())), series[rows])
            drawn -= odds
        return series

    def filtered(self, series: Tensor, response: Tensor) -> Tensor:
        """Each value's response over the following steps, added up."""
        size = 2 ** math.ceil(math.log2(self.steps * 1.5))  # what wraps around is too old to matter
        return torch.fft.irfft(torch.fft.rfft(series, size) * torch.fft.rfft(response, size), size)[:, : self.steps]

    def fading(self, memory: Tensor) -> Tensor:
        return (-self.time / memory).clamp(min=-20).exp()

    def wandering(self, memory: Tensor, smooth: Tensor | float = 0, shocks: Tensor | None = None) -> Tensor:
        """With a deviation near 1: an autoregression of order one, or a smoother one of order two."""
        response = self.fading(memory) * (1 - smooth + smooth * (1 + self.time) / memory)
        return self.filtered(self.noise() if shocks is None else shocks, response / response.norm(dim=1, keepdim=True))


def standard(series: Tensor) -> Tensor:
    return (series - series.mean(1, keepdim=True)) / (series.std(1, keepdim=True) + 1e-6)
