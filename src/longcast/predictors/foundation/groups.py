"""Which windows a model is given at once, and whether they read each other.

Windows read each other only if they have the same cutoff, so none can show another its future.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from longcast.data.panel import Origins, Panel
from longcast.predictors.foundation.config import FoundationConfig


class Group(NamedTuple):
    places: np.ndarray  # among the origins
    together: bool


def groups(panel: Panel, origins: Origins, config: FoundationConfig, size: int) -> Iterator[Group]:
    """Of up to `size` windows. The order of the origins, and those on other dates, make no difference to a forecast."""
    if not len(origins.series):
        return
    likeness = _likeness(panel.static)[origins.series]
    circle = panel.timeline.instants(*origins) if config.cross_learning else np.arange(len(likeness))
    circles = np.stack([circle, likeness * config.group_by_static])
    order = np.lexsort((origins.series, likeness, circle))
    alone = []
    for members in np.split(order, np.flatnonzero(np.diff(circles[:, order]).any(0)) + 1):
        for places in _chunks(members, size):
            if len(places) > 1:
                yield Group(places, together=True)
            else:
                alone.append(places[0])
    # Windows of like lengths share a batch, since padding costs as much as data.
    by_length = np.array(sorted(alone, key=origins.step.__getitem__), int)
    yield from (Group(places, together=False) for places in _chunks(by_length, size))


def _likeness(static: np.ndarray) -> np.ndarray:
    """`[series]`: numbers that are equal for equal static inputs, and near for series that share the first few."""
    if not static.shape[1]:
        return np.zeros(len(static), int)
    return np.unique(np.nan_to_num(static, nan=np.inf), axis=0, return_inverse=True)[1].ravel()


def _chunks(places: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (places[start : start + size] for start in range(0, len(places), size))
