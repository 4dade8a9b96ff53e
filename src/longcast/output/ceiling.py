"""The value that forecasts may not rise above.

Axes: O origins, H steps ahead, N targets.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel
from longcast.disk import scratch

UpperBound = float | str | None  # a text is "auto", or the name of a column
FEWEST_HITS, LEAST_SHARE = 6, 0.02  # of a series' readings, on its highest value
NEAR, FEWEST_NEAR = 0.2, 3  # the top share of the range, and how many other values must lie there
PILE = 5  # times commoner than any of those; people also round to 50, which makes a smaller pile
MOST_TIES = 0.2  # of the other readings, with the one before


@dataclass(frozen=True)
class Column:
    """An input that holds the bound, and what undoes its encoding."""

    role: str
    index: int
    mean: float
    deviation: float

    def at(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        """`[O, H or 1]`, and infinite where the cell is empty."""
        if self.role == "known":
            scores = panel.ahead(origins, horizon, self.index)
        else:
            scores = panel.static[origins.series, self.index, None]
        distance = scores.astype(float) * self.deviation
        # A score has about seven digits. Rounding to those gives back a bound such as 600 exactly.
        unit = 10.0 ** -np.ceil(np.log10(3e-7 * np.maximum(np.abs(distance), self.deviation)))
        return np.nan_to_num(np.round((self.mean + distance) * unit) / unit, nan=np.inf)


@dataclass(frozen=True)
class Ceiling:
    """A stated number or column; or what training found, for as long as no window passes it."""

    stated: float | Column | None = None
    shared: np.ndarray = field(default_factory=lambda: np.empty(0))  # [N] or empty: 100%, for every series
    series: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # hashes of those that sit on their own
    own: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # [those, N]

    @classmethod
    def learn(cls, panel: Panel, whole: list[float | None]) -> Self:
        """`whole` is the value that stands for 100%, for each target that was written as a percentage."""
        limits = np.array([np.inf if value is None else value for value in whole])
        limits[np.fmax.reduce(panel.targets, axis=0) > limits] = np.inf
        own = np.stack([_sat_on(panel, column) for column in panel.targets.T], axis=1)
        some = np.flatnonzero(np.isfinite(own).any(axis=1))
        shared = limits if np.isfinite(limits).any() else limits[:0]
        return cls(None, shared, panel.timeline.take(some).hashes(), own[some])

    @property
    def varies(self) -> bool:
        return isinstance(self.stated, Column) or bool(len(self.shared) or len(self.series))

    @property
    def constant(self) -> float:
        return self.stated if isinstance(self.stated, float) else np.inf

    def at(self, panel: Panel, origins: Origins, lookback: int, horizon: int) -> np.ndarray:
        """It broadcasts to `[O, H, N]`."""
        if isinstance(self.stated, Column):
            return self.stated.at(panel, origins, horizon)[..., None]
        if not self.varies:
            return np.full((1, 1, 1), self.constant)
        limits = np.full((len(origins.series), panel.targets.shape[1]), self.shared if len(self.shared) else np.inf)
        place = pd.Index(self.series).get_indexer(panel.timeline.take(origins.series).hashes())
        limits[place >= 0] = np.minimum(limits[place >= 0], self.own[place[place >= 0]])
        for block in scratch.blocks(len(limits), lookback * limits.shape[1]):
            limits[block][np.fmax.reduce(panel.before(origins.take(block), lookback), axis=1) > limits[block]] = np.inf
        return limits[:, None]


def _sat_on(panel: Panel, values: np.ndarray) -> np.ndarray:
    """`[series]`: the highest value, where readings pile up on it as only a limit makes them; or else infinity."""
    ceilings, series = np.full(len(panel.ends), np.inf), np.flatnonzero(np.diff(panel.offsets))
    starts, lengths = panel.offsets[series], np.diff(panel.offsets)[series]
    top, bottom = np.fmax.reduceat(values, starts), np.fmin.reduceat(values, starts)
    hits, near = np.zeros((2, len(series)), np.int64)
    for block in scratch.blocks(len(values)):
        owner = np.searchsorted(starts, np.arange(block.start, block.stop), side="right") - 1
        gap = top[owner] - values[block]
        hits += np.bincount(owner[gap == 0], minlength=len(series))
        near += np.bincount(owner[(gap > 0) & (gap < NEAR * (top - bottom)[owner])], minlength=len(series))
    for place in np.flatnonzero((hits >= FEWEST_HITS) & (near >= FEWEST_NEAR)):
        own = values[starts[place] : starts[place] + lengths[place]]
        own = own[~np.isnan(own)]
        below = own[own < top[place]]
        counts = np.unique(below[below > top[place] - NEAR * (top - bottom)[place]], return_counts=True)[1]
        piled = len(counts) >= FEWEST_NEAR and hits[place] >= max(PILE * counts.max(), LEAST_SHARE * len(own))
        # A price or a rate also rests on its highest value, but then it rests on the others too.
        if piled and np.mean(below[1:] == below[:-1], where=below[1:] > bottom[place]) < MOST_TIES:
            ceilings[series[place]] = top[place]
    return ceilings
