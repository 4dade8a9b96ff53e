"""The value that forecasts may not fall below."""

from typing import Literal

import numpy as np

from longcast.data.panel import Origins, Panel

LowerBound = float | Literal["auto"] | None


def never_negative(panel: Panel) -> list[bool]:
    return [not (column < 0).any() for column in panel.targets.T]


def floors(bound: LowerBound, positive: tuple[bool, ...], panel: Panel, origins: Origins, lookback: int) -> np.ndarray:
    """`[origin, target]`. "auto" is zero for a target that was `positive` in training and still is in the window."""
    shape = len(origins.series), len(positive)
    if bound != "auto":
        return np.full(shape, -np.inf if bound is None else bound)
    negatives = np.zeros((len(panel.targets) + 1, len(positive)), np.int64)
    np.cumsum(panel.targets < 0, axis=0, out=negatives[1:])
    start = panel.offsets[origins.series]
    recent = negatives[start + origins.step + 1] - negatives[start + np.maximum(origins.step + 1 - lookback, 0)]
    return np.where((recent == 0) & positive, 0, -np.inf)
