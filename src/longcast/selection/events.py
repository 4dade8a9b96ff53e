"""The rare steps on which a known input leaves its usual value, such as a holiday or a promotion.

A model that cannot read inputs may win the ordinary steps, and the held-out data may hold no event to show it up. So it
gets no say on these.
"""

import numpy as np

from longcast.data.panel import Origins, Panel

USUAL_SHARE, MOST_ROWS = 0.8, 2**20


def usual_values(panel: Panel) -> np.ndarray:
    """`[input]`: the value that each known input nearly always has, or NaN if it has none."""
    usual = np.full(panel.known.shape[1], np.nan, np.float32)
    rows = len(panel.known)
    some = slice(None) if rows <= MOST_ROWS else np.sort(np.random.default_rng(0).integers(rows, size=MOST_ROWS))
    for index, column in enumerate(panel.known[some].T):
        column = column[~np.isnan(column)]
        if len(column) and np.mean(column == (median := np.median(column))) >= USUAL_SHARE:
            usual[index] = median
    return usual


def events(panel: Panel, origins: Origins, horizon: int, usual: np.ndarray) -> np.ndarray:
    """`[origin, step ahead]`."""
    rows = (panel.offsets[origins.series] + origins.step)[:, None] + np.arange(1, horizon + 1)
    unusual = (np.abs(panel.known.take(rows, axis=0, mode="clip") - usual) > 0).any(axis=-1)
    return unusual & (rows < panel.offsets[origins.series + 1, None])
