"""Scores of forecasts against the truth. Steps with no truth are left out, and counted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from longcast.forecast import Forecast


def pinball(actual: np.ndarray, values: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """The quantile loss at each point, averaged over the levels, which are the last axis of `values`."""
    misses = actual[..., None] - values
    return np.maximum(misses * levels, misses * np.subtract(levels, 1)).mean(-1)


def totals(actual: np.ndarray, forecast: Forecast) -> dict[str, np.ndarray]:
    """`[origin, target]` sums over the steps ahead, from which `scores` can score any group."""
    asked = forecast.values[..., [forecast.levels.index(level) for level in forecast.quantiles or [0.5]]]
    error, present = actual - forecast.median, ~np.isnan(actual)
    points = {
        "squared": error**2,
        "absolute": np.abs(error),
        "signed": -error,
        "pinball": pinball(actual, asked, forecast.quantiles or [0.5]),
        "size": np.abs(actual),
        "inside": (asked[..., 0] <= actual) & (actual <= asked[..., -1]),
        "points": present,
        "missing": ~present,
    }
    sums = {name: np.nansum(values, axis=1, dtype=float) for name, values in points.items()}
    return sums | ({} if len(forecast.quantiles) > 1 else {"inside": sums["inside"] * np.nan})


def scores(sums: pd.DataFrame) -> pd.DataFrame:
    """The metrics of each row of summed `totals`."""
    count = sums["points"].where(sums["points"] > 0)
    return pd.DataFrame(
        {
            "mse": sums["squared"] / count,
            "mae": sums["absolute"] / count,
            "bias": sums["signed"] / count,
            "quantile_loss": sums["pinball"] / count,
            "wql": 2 * sums["pinball"] / sums["size"].where(sums["size"] > 0),
            "coverage": sums["inside"] / count,
            "points": sums["points"].astype(int),
            "missing": sums["missing"].astype(int),
        }
    )
