"""Forecasts for series whose readings stop before the cutoff.

Such a series is forecast from its last reading, so its interval is that of a step further ahead. Where its observed
inputs are fresher, its forecasts stand in for the readings that it lacks, and it is forecast again from there.

Axes: O origins, H steps ahead, N targets, Q quantile levels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from longcast.data.panel import Origins, Panel
from longcast.data.problem import MAX_HORIZON
from longcast.disk import scratch
from longcast.layers.quantiles import normal_quantiles
from longcast.model.forecast import Forecast

MOST_HOPS = 8  # each costs two forecasts


@dataclass(frozen=True)
class Bridge:
    direct: Callable[[Panel, Origins, int], Forecast]  # from the origins as they are
    history: int  # the steps that it reads
    steps_ahead: Callable[[int], int]
    gap: int
    observes: bool  # whether it reads observed inputs

    def forecast(self, panel: Panel, origins: Origins, horizon: int, delay: int, fresh: int) -> Forecast:
        """Targets are read up to `delay` steps before each origin, and observed inputs up to `fresh` steps after it."""
        lags = (delay + panel.silence(Origins(origins.series, origins.step - delay))).clip(max=MAX_HORIZON)
        newer = self._newer(panel, origins, lags, min(fresh, horizon - 1))
        if not (lags.any() or newer.any() or panel.issues) or not len(lags):
            return self.direct(panel, origins, horizon)
        parts = []
        for lag, ahead in np.unique(np.stack([lags, newer], 1), axis=0).tolist():
            own = origins.take((lags == lag) & (newer == ahead))
            if not (lag or ahead or panel.issues):
                parts.append(self.direct(panel, own, horizon))
                continue
            width = min(self.history + lag, max(int(own.step.max()), lag) + 1)
            for block in scratch.blocks(len(own.step), (width + lag + horizon) * panel.targets.shape[1]):
                windows = panel.excerpt(own.take(block), width, self.steps_ahead(lag + horizon) - lag)
                bridged = self._from_last_reading(windows, lag, ahead, horizon)
                parts.append(replace(bridged, panel=panel, origins=own.take(block)))
        return parts[0].merged(parts[1:])

    def _newer(self, panel: Panel, origins: Origins, lags: np.ndarray, fresh: int) -> np.ndarray:
        """`[O]`: the steps from the last reading to the last observed input."""
        newer = np.zeros_like(lags)
        for lag in np.unique(lags[lags + fresh > 0]).tolist() if self.observes else ():
            own = origins.take(lags == lag)
            since = np.arange(1, lag + fresh + 1)
            rows = (panel.offsets[own.series] + own.step - lag)[:, None] + since
            seen = ~np.isnan(panel.observed.take(rows, axis=0, mode="clip")).all(-1)
            newer[lags == lag] = (since * (seen & (rows < panel.offsets[own.series + 1, None]))).max(1)
        return newer

    def _from_last_reading(self, windows: Panel, lag: int, newer: int, horizon: int) -> Forecast:
        """Of windows whose last reading lies `lag` steps before their end."""
        last, steps = int(windows.ends[0]) - 1 - lag, lag + horizon
        targets = windows.targets.reshape(len(windows.ends), -1, windows.targets.shape[1])

        def after(readings: np.ndarray) -> Forecast:
            """Had `[O, steps, N]` readings followed the last."""
            hop = readings.shape[1]
            targets[:, last + 1 :] = np.nan
            targets[:, last + 1 : last + 1 + hop] = readings
            return self.direct(
                windows, Origins(np.arange(len(targets)), np.full(len(targets), last + hop)), steps - hop
            )

        forecast = after(targets[:, :0])
        normal = np.array(normal_quantiles(forecast.levels))
        outermost = int(np.abs(normal).argmax())
        hops = np.linspace(newer, min(max(lag + self.gap, 1), newer), MOST_HOPS).round().astype(int)
        for hop in np.unique(hops[hops > 0]).tolist():
            informed = after(forecast.median[:, :hop])
            # As in a rolled forecast, the doubt carried over is how far an outer path pulls the median.
            pull = np.abs(after(forecast.values[:, :hop, :, outermost]).median - informed.median)
            carried = pull[..., None] * normal / (normal[outermost] or 1)
            median, blind = informed.median[..., None], forecast.values[:, hop:]
            widened = median + np.sign(normal) * np.hypot(informed.values - median, carried)
            # Both forecasts keep within the target's bounds, so whatever lies between them does too.
            widest = np.minimum(informed.values, blind)[..., :1], np.maximum(informed.values, blind)[..., -1:]
            forecast.values[:, hop:], forecast.means[:, hop:] = widened.clip(*widest), informed.means
            forecast = replace(forecast, margins=None)  # which then follow from the quantiles
        return forecast.mapped(lambda array: array[:, lag:])
