"""The held-out errors that a fitted model keeps. They say how errors go together over steps, targets and series.

Axes: O origins, H steps ahead, N targets, Q quantile levels.
"""

from typing import NamedTuple, Self

import numpy as np

from longcast.data.timeline import Timeline
from longcast.layers.quantiles import normal_quantiles
from longcast.output.holdout import Holdout

MOST_VALUES = 2**17  # half a megabyte


class Residuals(NamedTuple):
    series: np.ndarray  # [O] a hash of the ids
    cutoff: np.ndarray  # [O] an instant, equal for origins on the same date
    errors: np.ndarray  # [O, H, N] the truth less the median, in the forecast's own deviations; NaN with no truth

    @classmethod
    def of(cls, holdout: Holdout, forecast: np.ndarray, timeline: Timeline) -> Self:
        """From calibrated `[O, H, N, Q]` forecasts. Where they are too many, the latest dates are kept."""
        cutoff = timeline.instants(*holdout.origins)
        kept = np.sort(np.argsort(-cutoff, kind="stable")[: MOST_VALUES // np.prod(forecast.shape[1:3])])
        holdout, forecast = holdout.take(kept), forecast[kept]

        lowest, highest = normal_quantiles([holdout.levels[0], holdout.levels[-1]])
        width = forecast[..., -1] - forecast[..., 0]
        # A forecast with no width has no deviation of its own, so its errors take the holdout's scale.
        scale = np.divide(highest - lowest, width, out=holdout.weight.copy(), where=width > 0)
        errors = ((holdout.actual - holdout.median(forecast)) * scale).clip(-1e6, 1e6)
        return cls(timeline.take(holdout.origins.series).hashes(), cutoff[kept], errors.astype(np.float32))
