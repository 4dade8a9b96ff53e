"""Telling a pretrained model what it cannot see: history beyond its context, static inputs, and which holiday it is.

`timer-xl-zero` forecasts twice, once with all of that and once as blind as the pretrained model. The difference between
its medians is what those things are worth. It is zero wherever they do not matter, so it adds little noise.

Axes: O origins, H steps ahead, N targets, Q quantile levels.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from longcast.data.panel import Origins, Panel
from longcast.data.problem import Problem
from longcast.output.holdout import Holdout
from longcast.predictors.base import Predictor
from longcast.predictors.zero.config import TimerXLZero
from longcast.predictors.zero.predictor import ZeroPredictor
from longcast.training.settings import Training

TRUST, CAUTION = 0.5, 0.3  # the share that is added before any evidence, and how firmly it stands
SHARES = np.linspace(0, 1, 11)


@dataclass(frozen=True)
class Correction:
    seeing: Predictor[Any]
    blind: Predictor[Any]
    share: float = TRUST

    @classmethod
    def of(cls, problem: Problem, context: int, panel: Panel, ends: np.ndarray, training: Training) -> Self | None:
        """None if a model that reads `context` steps has missed nothing."""
        whole = TimerXLZero().with_lookback(problem)
        seeing = ZeroPredictor(TimerXLZero(), whole)
        seeing.fit(panel, ends, training)
        if not (seeing.drift.size or whole.holidays or min(whole.lookback, panel.ends.max()) > context):
            return None
        less = whole.replace(static=(), holidays={}, lookback=min(whole.lookback, context))
        blind = ZeroPredictor(TimerXLZero(), less)
        blind.fit(panel, ends, training)
        return cls(seeing, blind)

    def __call__(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        """`[O, H, N, 1]`, to add to every quantile."""
        median = self.seeing.problem.median
        seeing, blind = (part.predict(panel, origins, horizon)[..., median, None] for part in (self.seeing, self.blind))
        return self.share * (seeing - blind)

    def weighed(self, panel: Panel, holdout: Holdout, forecast: np.ndarray) -> tuple[Self, np.ndarray]:
        """With the share that these `[O, H, N, Q]` held-out forecasts ask for, and what it then adds to them."""
        whole = replace(self, share=1)(panel, holdout.origins, forecast.shape[1])
        errors = np.array([holdout.absolute_error(forecast + share * whole) for share in SHARES])
        doubt = CAUTION / max(holdout.evidence, 1) * (SHARES - TRUST) ** 2
        share = float(SHARES[np.argmin(np.log(errors + 1e-300) + doubt)])
        return replace(self, share=share), share * whole
