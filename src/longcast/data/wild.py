"""Readings that lie far from the others, such as a typo, a code for "missing", or a day that is not booked yet.

Axes: O origins, N targets.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from longcast.data.panel import Origins, Panel
from longcast.disk import scratch

# The shipped weights of `timer-xl-zero` were trained with this fence and tail.
RECENT, FENCE = 32, 2.0  # a reading is wild at this distance from so many recent ones
TAIL = 9  # one reading in so many lies beyond each end of the usual range


class Distances(NamedTuple):
    """`[O, N]` each: from the middle of the readings' usual range, in such ranges, and 0 where they have none."""

    last: np.ndarray
    farthest: np.ndarray
    readings: np.ndarray  # how many there are


def distances(
    panel: Panel, origins: Origins, steps: int, ignored: Callable[[np.ndarray], np.ndarray] | None = None
) -> Distances:
    """Among the last `steps` readings up to each origin. `ignored` says which of some rows do not count."""
    found = np.zeros((3, len(origins.series), panel.targets.shape[1]))
    steps = min(steps, int(origins.step.max(initial=0)) + 1)
    for block in scratch.blocks(len(origins.series), steps * panel.targets.shape[1]):
        series, step = origins.take(block)
        places = step[:, None] + np.arange(1 - steps, 1)
        rows = panel.offsets[series, None] + places.clip(0)
        values = panel.targets.take(rows, axis=0, mode="clip")
        values[(places < 0) | (ignored(rows) if ignored else False)] = np.nan

        count = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
        top, tail = (count - 1).clip(0), count // TAIL
        ranks = np.concatenate([0 * top, tail, top - tail, top], 1)
        least, low, high, most = np.take_along_axis(np.sort(values, axis=1), ranks, 1).swapaxes(0, 1)
        middle, width = (low + high) / 2, np.where(high > low, high - low, np.inf)
        far = np.stack([np.abs(values[:, -1] - middle), np.maximum(most - middle, middle - least)]) / width
        found[:, block] = [*np.nan_to_num(far), count[:, 0]]
    return Distances(*found)
