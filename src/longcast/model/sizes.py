"""How large each series' readings were in a fit, so that a later table in other units is noticed.

Axes: O origins, S series, N targets.
"""

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel
from longcast.disk import scratch
from longcast.model.fitted import Fitted

STEPS, FEWEST_READINGS = 16, 4  # that make one size
FEWEST_STRETCHES, MOST_STRETCHES, STRETCHES_IN_ALL = 4, 256, 2**17
TOGETHER, ALONE = 2, 10  # times beyond its range that a series must lie, if most of the others do too, and if not


def sizes_at(panel: Panel, origins: Origins) -> np.ndarray:
    """`[O, N]`: the median magnitude of the latest readings but the zeros, which are the same in any unit."""
    sizes = np.empty((len(origins.series), panel.targets.shape[1]))
    for block in scratch.blocks(len(sizes), STEPS * sizes.shape[1]):
        values = np.abs(panel.before(origins.take(block), STEPS))
        values = np.sort(np.where(values > 0, values, np.nan), axis=1)
        count = np.count_nonzero(values > 0, axis=1, keepdims=True)
        middle = np.take_along_axis(values, (count - 1).clip(0) // 2, axis=1)
        sizes[block] = np.where(count >= FEWEST_READINGS, middle, np.nan)[:, 0]
    return sizes


def size_ranges(panel: Panel) -> np.ndarray:
    """`[S, N, 2]`: the least and the greatest size, over stretches from the whole of each series."""
    count, targets = len(panel.ends), panel.targets.shape[1]
    needed = min(4 * int(panel.ends.max()) // STEPS, STRETCHES_IN_ALL // (count * targets))
    shares = np.linspace(0, 1, int(np.clip(needed, FEWEST_STRETCHES, MOST_STRETCHES)))
    first = np.minimum(panel.ends, STEPS)[:, None] - 1
    steps = first + (shares * (panel.ends[:, None] - 1 - first)).astype(int)
    sizes = sizes_at(panel, Origins(np.arange(count).repeat(len(shares)), steps.ravel())).reshape(count, -1, targets)
    return np.stack([np.fmin.reduce(sizes, axis=1), np.fmax.reduce(sizes, axis=1)], axis=-1)


def unlike_the_fit(fitted: Fitted, panel: Panel) -> str | None:
    """A warning, if series that the fit saw are now of quite another size. It knows those by their hashes."""
    if fitted.sizes is None:  # as in a file of version 1
        return None
    targets = fitted.schema.layout.roles.target
    places = pd.Index(fitted.series).get_indexer(panel.timeline.hashes())
    series = np.flatnonzero((places >= 0) & (panel.ends > 0))
    now, then = sizes_at(panel, panel.last_origins.take(series)), fitted.sizes[places[series]]
    if not (now > TOGETHER * then[..., 1]).any() and not (TOGETHER * now < then[..., 0]).any():  # as on most nights
        return None
    below, above = then[..., 0] / now, now / then[..., 1]
    unlike = np.argwhere(_too_far(below) | _too_far(above))
    if not len(unlike):
        return None
    place, target = unlike[0]
    least, greatest = then[place, target]
    others = f", and {len(unlike) - 1:,} more series or targets have changed as well" if len(unlike) > 1 else ""
    return (
        f"The table is unlike the one that the model was fitted on: the latest values of {targets[target]!r} for "
        f"{panel.timeline.name(series[place])} are about {now[place, target]:.4g} in size, where the fit saw "
        f"{least:.4g} to {greatest:.4g}{others}. Check the units; or, if the change is real, fit again."
    )


def _too_far(beyond: np.ndarray) -> np.ndarray:
    """`[S, N]`, from how many times beyond its range each lies. NaN is a size that is not known.

    Among a thousand items, one takes off or dies out every week. So the smaller the share that has moved as far, the
    further it must have moved.
    """
    share = pd.DataFrame(beyond).rank(ascending=False, method="max", pct=True).to_numpy()
    most = 2 * (beyond > TOGETHER).sum(axis=0) > (beyond > 0).sum(axis=0)
    proven = beyond > np.where(most, TOGETHER, np.maximum(ALONE, 1 / share))
    return beyond >= np.where(proven, beyond, np.inf).min(axis=0)
