"""Choosing the windows that an explanation is measured on."""

import numpy as np

from longcast.data.panel import Origins, Panel, spread_out

RECENT_SHARE = 0.2


def sample_origins(panel: Panel, horizon: int, count: int, share: float) -> Origins:
    """Up to `count` origins in the last `share` of the series, each with some truth after it. Always the same ones."""
    last = np.maximum(panel.ends - 1 - horizon, np.minimum(panel.ends - 2, (panel.ends - 1) // 2))
    choices = np.clip((share * panel.ends).astype(int), 1, None).clip(max=np.maximum(last + 1, 0))
    return Origins.among(last + 1 - choices, choices, count)


def spaced_origins(panel: Panel, series: np.ndarray, lookback: int, season: int, count: int) -> Origins:
    """Up to `count` origins with a full window over each series' history, whole seasons apart, the last at its end."""
    room = np.maximum(panel.ends[series] - lookback, 0)
    stride = np.maximum(-(-room // (count * season)), 1) * season
    counts = np.minimum(room // stride + 1, count)
    run, place = spread_out(counts)
    return Origins(series[run], (panel.ends[series] - 1)[run] - (counts[run] - 1 - place) * stride[run])
