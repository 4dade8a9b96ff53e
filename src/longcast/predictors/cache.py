"""The keys and values of one pass, and how many of them still hold for the next.

A token depends on the window's start and on all that lies between. So a pass may reuse the tokens before the first
step at which its window differs from the cached one. That is found by comparing the two, never by bookkeeping: a
correction, a jump of the window or another series can cost time, but cannot give a wrong forecast.

Axes: B windows, L steps of history.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from longcast.data.batch import Batch
from longcast.data.windows import Window
from longcast.layers.cache import KeyValues
from longcast.networks.base import Caches

SPREADS = 1e-4, 1e4  # a token whose scale is further from the window's loses digits, which differ from pass to pass


@dataclass(frozen=True)
class Cache:
    read: Tensor  # [B, L, column] all that the tokens were made from
    steps: Tensor  # [B] of the window's span
    sound: bool
    layers: Caches

    @classmethod
    def of(cls, window: Window, batch: Batch, patch: int, earlier: Self | None) -> Self:
        """The cache for a pass over this window, holding what it can of an `earlier` one, which it uses up."""
        assert window.span, "only windows to forecast from are cached"
        length = batch.past.shape[-1]
        inputs = [batch.known[:, :length], batch.calendar[:, :length], batch.observed]
        read = torch.cat([window.past.mT, *inputs, batch.static[:, None].expand(-1, length, -1)], -1)
        sound = bool(((batch.spread > SPREADS[0]) & (batch.spread < SPREADS[1])).all())
        cache = cls(read.nan_to_num_(torch.inf), window.span.steps, sound, {})
        if earlier is None or earlier.read.shape != read.shape or not (sound and earlier.sound):
            return cache
        moved, *others = (cache.steps - earlier.steps).unique().tolist()
        if others or moved < 0 or moved % patch:
            return cache
        same = (read[:, : length - moved] == earlier.read[:, moved:]).all(2).all(0)
        first, kept = moved // patch, min(int(same.cumprod(0).sum()), length - 1) // patch
        for layer, old in earlier.layers.items() if kept else ():
            cache.layers[layer] = KeyValues(old.store, old.first + first, kept)
        return cache

    @property
    def bytes(self) -> int:
        return self.read.nbytes + sum(layer.store.nbytes for layer in self.layers.values() if layer.store is not None)

    def repeated(self, times: int) -> Self:
        """For windows that are each repeated so many times in a row."""

        def spread(store: Tensor) -> Tensor:  # independent targets lie along the windows' axis too
            return store.unflatten(1, (len(self.read), -1)).repeat_interleave(times, 1).flatten(1, 2)

        layers = {n: replace(kv, store=spread(kv.store)) for n, kv in self.layers.items() if kv.store is not None}
        read, steps = (x.repeat_interleave(times, 0) for x in (self.read, self.steps))
        return replace(self, read=read, steps=steps, layers=layers)
