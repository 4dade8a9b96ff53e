"""Scores of forecasts against the truth. Steps with no truth are left out, and counted."""

from collections.abc import Sequence

import numpy as np


def score(
    actual: np.ndarray, values: np.ndarray, levels: Sequence[float], quantiles: Sequence[float]
) -> dict[str, float]:
    """`values` is `actual` with one more axis, of `levels`. The quantile loss and the interval use `quantiles`."""
    present = ~np.isnan(actual)
    truth, values = actual[present], values[present]
    error = truth - values[:, levels.index(0.5)]
    pinball = 0.0
    for level in quantiles or [0.5]:
        miss = truth - values[:, levels.index(level)]
        pinball += np.maximum(level * miss, (level - 1) * miss).sum() / max(len(quantiles), 1)
    inside = np.nan
    if len(quantiles) > 1:
        low, high = (values[:, levels.index(level)] for level in (quantiles[0], quantiles[-1]))
        inside = float(np.count_nonzero((low <= truth) & (truth <= high)))
    count = len(truth) or np.nan
    return {
        "mse": float(error @ error / count),
        "mae": float(np.abs(error).sum() / count),
        "quantile_loss": float(pinball / count),
        "wql": float(2 * pinball / (np.abs(truth).sum() or np.nan)),
        "coverage": float(inside / count),
        "points": len(truth),
        "missing": actual.size - len(truth),
    }
