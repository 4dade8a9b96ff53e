"""The one way from a predictor's raw quantiles to a published forecast. An exported file traces the same code.

Axes: O origins, H steps ahead, N targets, Q quantile levels.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from longcast.data.panel import Origins, Panel
from longcast.data.problem import Problem
from longcast.data.timeline import Timeline
from longcast.disk import scratch
from longcast.errors import Finding, LongcastError
from longcast.output.bounds import Bounds, Floor, never_negative
from longcast.output.calibration import calibrate, calibrated
from longcast.output.ceiling import Ceiling
from longcast.output.holdout import Holdout
from longcast.output.levels import Levels, interpolated, thinned
from longcast.output.margins import LARGEST_LOG, Margins
from longcast.output.residuals import Residuals
from longcast.output.zeros import Zeros


@dataclass(frozen=True)
class Output:
    """What is done to a predictor's quantiles, and what was learnt from its held-out errors."""

    inner: Levels  # the predictor's
    levels: Levels  # the forecast's
    log1p: bool
    floor: Floor
    factors: np.ndarray | None = None  # [H, N, Q] from calibration
    residuals: Residuals | None = None
    ceiling: Ceiling = field(default_factory=Ceiling)
    zeros: Zeros = field(default_factory=Zeros)

    def __call__(self, raw: Tensor, bounds: Bounds) -> Tensor:
        """`[O, H, N, Q]` in the user's units, and within the bounds."""
        return self._published(self._calibrated(raw), bounds)

    def whole(self, raw: Tensor, bounds: Bounds) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same quantiles, their `[O, H, N]` mean, and the knots of the `Margins` that they come from."""
        quantiles = self._calibrated(raw)
        margins = Margins.of(quantiles, bounds, self.inner, self.log1p)
        # Under log1p it is the mean of the logarithm that was learnt, which says little of the target's.
        learnt = raw.shape[-1] > len(self.inner) and not self.log1p
        mean = self.mean(raw, bounds).numpy() if learnt else margins.moments()[0]
        return self._published(quantiles, bounds).numpy(), mean, margins.knots

    def mean(self, raw: Tensor, bounds: Bounds) -> Tensor:
        """`[O, H, N]`, for a predictor that learns it. Calibration moves no centre."""
        return raw[..., -1].minimum(bounds.upper).maximum(bounds.lower)

    def bounds(self, panel: Panel, origins: Origins, lookback: int, horizon: int) -> Bounds:
        """In the user's units. Both are zero at a step that is sure to be."""
        lower = self.floor.at(panel, origins, lookback)[:, None]
        upper = torch.from_numpy(self.ceiling.at(panel, origins, lookback, horizon))
        if not self.zeros:
            return Bounds(lower, upper)
        zero = torch.from_numpy(self.zeros.at(panel, origins, horizon))
        return Bounds(torch.where(zero, lower.clamp(min=0), lower), torch.where(zero, upper.clamp(max=0), upper))

    def holdout(self, panel: Panel, train_ends: np.ndarray, problem: Problem, most: int) -> Holdout:
        """Of a panel that is transformed already. Steps that are sure to be zero say nothing of a model."""
        holdout = Holdout.of(panel, train_ends, problem, most, self.floor.logarithmic() if self.log1p else self.floor)
        if not self.zeros:
            return holdout
        zero = self.zeros.at(panel, holdout.origins, problem.horizon)
        return replace(holdout, actual=np.where(zero, np.nan, holdout.actual), weight=holdout.weight * ~zero)

    def calibrated_on(
        self, holdout: Holdout, raw: np.ndarray, timeline: Timeline, confidence: float
    ) -> tuple[Self, list[Finding]]:
        """With the factors that these forecasts of the holdout ask for, and the errors that remain."""
        factors, findings = calibrate(holdout, raw[..., : len(self.inner)], confidence, self.levels)
        output = replace(self, factors=factors)
        forecast = output._calibrated(torch.from_numpy(raw))
        return replace(output, residuals=Residuals.of(holdout, forecast, timeline, self.log1p)), findings

    def uncalibrated(self) -> Self:
        return replace(self, factors=None, residuals=None)

    def stretched(self, factors: np.ndarray) -> Self:
        """With further factors on the distances from the median, one for each level of `watched`."""
        given = {level: factor for level, factor in zip(self.watched, factors, strict=True) if level != 0.5}
        by_level = np.interp(self.inner, list(given), list(given.values())) if given else np.ones(len(self.inner))
        return replace(self, factors=by_level[None, None] * (1 if self.factors is None else self.factors))

    @property
    def watched(self) -> Levels:
        """The levels that a stream scores."""
        return self.inner if self.inner == self.levels else thinned(self.levels)

    def _published(self, quantiles: Tensor, bounds: Bounds) -> Tensor:
        values = interpolated(quantiles, self.inner, self.levels)
        if self.log1p:  # a rising function keeps quantiles as they are
            values = values.clamp(max=LARGEST_LOG).expm1()
        return values.minimum(bounds.upper[..., None]).maximum(bounds.lower[..., None])

    def _calibrated(self, raw: Tensor) -> Tensor:
        quantiles = raw[..., : len(self.inner)]
        return quantiles if self.factors is None else calibrated(quantiles, self.factors, self.inner.index(0.5))


def transformed(panel: Panel, log1p: bool) -> Panel:
    """The panel that a predictor sees, which `Output` undoes."""
    if not log1p:
        return panel
    if not all(never_negative(panel)):
        row = int((panel.targets < 0).any(axis=1).argmax())
        series = int(panel.series_at(np.array(row)))
        raise LongcastError(
            f"log1p needs targets of zero or more, but {panel.timeline.name(series)} has "
            f"{np.nanmin(panel.targets[row]):g} at {panel.timeline.when(series, row - panel.offsets[series])}. "
            "Correct it, or turn log1p off."
        )
    return replace(panel, targets=np.log1p(panel.targets, out=scratch.empty(panel.targets.shape)))
