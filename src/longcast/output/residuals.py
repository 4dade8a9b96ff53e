"""The held-out errors that a fitted model keeps. They say how errors go together over steps, targets and series.

An error is kept as a normal score: where the truth fell in its forecast's distribution. A count, or a value on a bound,
fits a whole range of scores. It gets their mean, and is less clear than others by their variance.

Axes: O origins, H steps ahead, N targets, Q quantile levels.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from longcast.data.timeline import Timeline
from longcast.output.bounds import Bounds
from longcast.output.calibration import PINNED
from longcast.output.holdout import Holdout
from longcast.output.margins import MASSES, SCORES, Margins

MOST_VALUES = 2**17  # half a megabyte
WILDEST = 3.5  # score, so that one outlier does not decide a correlation


class Residuals(NamedTuple):
    series: np.ndarray  # [O] a hash of the ids
    cutoff: np.ndarray  # [O] an instant, equal for origins on the same date
    errors: np.ndarray  # [O, H, N] NaN with no truth
    step: np.ndarray = np.zeros(1)  # [O] of the origin in its series
    clarity: np.ndarray = np.ones((1, 1, 1))  # [O, 1, N] the share of a score's variance that the truth reveals

    @classmethod
    def of(cls, holdout: Holdout, forecast: Tensor, timeline: Timeline, log1p: bool) -> Self:
        """From calibrated `[O, H, N, Q]` forecasts. Where they are too many, the latest dates are kept."""
        cutoff = timeline.instants(*holdout.origins)
        kept = np.sort(np.argsort(-cutoff, kind="stable")[: MOST_VALUES // np.prod(forecast.shape[1:3])])
        holdout = holdout.take(kept)
        actual, floor = (torch.from_numpy(np.expm1(x) if log1p else x) for x in (holdout.actual, holdout.floor))
        # A forecast with next to no width, as of an item that has never sold, gives any surprise the wildest score.
        width = np.ptp(forecast[kept].numpy(), axis=-1) * holdout.weight
        actual = actual.where(torch.from_numpy(width * len(width) > PINNED * width.sum(axis=0)), torch.nan)
        margins = Margins.of(forecast[kept], Bounds(floor, floor.new_tensor(torch.inf)), holdout.levels, log1p)
        errors, blur = _scores(margins.at(SCORES), actual)
        clarity = 1 - blur.nanmean(1, keepdim=True).nan_to_num(1)
        series = timeline.take(holdout.origins.series).hashes()
        return cls(series, cutoff[kept], errors.float().numpy(), holdout.origins.step, clarity.float().numpy())


def _scores(values: Tensor, actual: Tensor) -> tuple[Tensor, Tensor]:
    """`[O, H, N]` twice: the mean and variance of the scores that give the truth, from the values at `SCORES`."""
    is_count = ((actual - actual.round()).abs().nan_to_num() < 1e-9).all(1, keepdim=True)
    margin = torch.where(is_count, 0.5, 0.0)
    first = torch.searchsorted(values, (actual - margin)[..., None].contiguous())[..., 0]
    stop = torch.searchsorted(values, (actual + margin)[..., None].contiguous(), right=True)[..., 0]
    scores = MASSES.new_tensor(SCORES)
    running = (torch.cat([scores.new_zeros(1), (MASSES * scores**power).cumsum(0)]) for power in range(3))
    mass, total, squares = (sums[stop] - sums[first] for sums in running)
    between = scores[0] + (first - 0.5) * (scores[1] - scores[0])
    mean = torch.where(stop > first, total / mass, between)
    variance = torch.where(stop > first, squares / mass - mean**2, 0)
    return mean.clamp(-WILDEST, WILDEST).where(~actual.isnan(), torch.nan), variance.where(~actual.isnan(), torch.nan)
