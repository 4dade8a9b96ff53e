"""The cutoffs of a backtest, and which fit may forecast from each."""

import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from pydantic import PositiveInt

from longcast.data.panel import Origins, spread_out
from longcast.data.problem import Horizon
from longcast.data.timeline import Timeline
from longcast.errors import LongcastError
from longcast.model.fitted import Fitted
from longcast.settings import Settings

log = logging.getLogger("longcast")


class Plan(Settings):
    horizon: Horizon
    windows: PositiveInt = 1
    stride: PositiveInt | None = None
    refit: bool = False
    in_sample: bool = False

    @property
    def spacing(self) -> int:
        """The steps between cutoffs."""
        return self.stride or self.horizon

    @property
    def span(self) -> int:
        """The steps from the first cutoff to the end of the last window."""
        return self.horizon + (self.windows - 1) * self.spacing


class Extent(NamedTuple):
    """Where each series has all its targets."""

    timeline: Timeline
    starts: np.ndarray
    ends: np.ndarray

    def origins(self, plan: Plan, backs: range) -> Origins:
        """Where the windows `backs` start, which count back from each series' last."""
        counts = np.clip(self.counts(plan) - backs.start, 0, len(backs))
        series, place = spread_out(counts)
        back = backs.start + counts[series] - 1 - place
        return Origins(series, self.stops(plan, 0)[series] - 1 - back * plan.spacing)

    def stops(self, plan: Plan, back: int) -> np.ndarray:
        """`[series]`: the steps before that window."""
        return self.ends - plan.horizon - back * plan.spacing

    def check(self, plan: Plan) -> None:
        if self.counts(plan).max() < plan.windows:
            needed = plan.span + 1
            raise LongcastError(
                f"{plan.windows:,} windows of {plan.horizon} steps, {plan.spacing} apart, need {needed:,} steps, and "
                f"the longest series has {max((self.ends - self.starts).max(), 0):,}. Ask for fewer windows or a "
                "shorter stride."
            )

    def counts(self, plan: Plan) -> np.ndarray:
        """`[series]`: how many of the windows each has room for."""
        return np.clip((self.ends - 1 - plan.horizon - self.starts) // plan.spacing + 1, 0, plan.windows)


def folds(
    extent: Extent, plan: Plan, fitted: Fitted | None, fit: Callable[[np.ndarray], Fitted]
) -> Iterator[tuple[Fitted, range]]:
    """Each fit with the windows that it may forecast, oldest first.

    `fit` makes a model from so many steps of each series; `fitted` serves instead where it may.
    """
    if plan.refit and plan.in_sample:
        raise LongcastError("refit and in_sample contradict each other. Leave one of them out.")
    extent.check(plan)
    every = range(plan.windows)
    if plan.refit:
        for back in reversed(every):
            log.info("Fitting on the data before cutoff %d of %d.", plan.windows - back, plan.windows)
            yield fit(extent.stops(plan, back)), range(back, back + 1)
    elif fitted is None or (not plan.in_sample and fitted.has_read(extent.timeline, extent.origins(plan, every)).any()):
        log.info("Fitting on the data before the first cutoff, so that the scores are honest.")
        yield fit(extent.stops(plan, every[-1])), every
    else:
        yield fitted, every
