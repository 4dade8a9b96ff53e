"""The value that forecasts may not fall below."""

from typing import Literal

import numpy as np

from longcast.data.panel import Origins, Panel

LowerBound = float | Literal["auto"] | None


def never_negative(panel: Panel) -> list[bool]:
    return (np.fmin.reduce(panel.targets, axis=0, initial=0) == 0).tolist()


def floors(bound: LowerBound, positive: tuple[bool, ...], panel: Panel, origins: Origins, lookback: int) -> np.ndarray:
    """`[origin, target]`. "auto" is zero for a target that was `positive` in training and still is in the window."""
    shape = len(origins.series), len(positive)
    if bound != "auto":
        return np.full(shape, -np.inf if bound is None else bound)
    floor = np.tile(np.where(positive, 0, -np.inf), (shape[0], 1))
    for target in np.flatnonzero(np.greater(positive, never_negative(panel))):
        negatives, start = np.flatnonzero(panel.targets[:, target] < 0), panel.offsets[origins.series]
        edges = start + np.maximum(origins.step + 1 - lookback, 0), start + origins.step + 1
        floor[np.less(*np.searchsorted(negatives, edges)), target] = -np.inf
    return floor
