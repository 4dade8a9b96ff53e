"""The cutoffs of a backtest, and which fit may forecast from each."""

import logging
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, NonNegativeInt, PositiveInt, StrictBool, model_validator

from longcast.data.panel import Origins
from longcast.data.problem import Gap
from longcast.data.timeline import Timeline, show_time
from longcast.errors import LongcastWarning
from longcast.ingest.as_of import AUTO, AsOf
from longcast.ingest.periods import STEPS_OR_PERIOD, Moment, period_numbers, plain_steps
from longcast.model.fitted import Fitted
from longcast.model.fitting import TooShortError
from longcast.model.request import HorizonOrPeriod
from longcast.settings import Settings

log = logging.getLogger("longcast")


def _listed(value: Any) -> Any:
    return value if value is None else list(value) if pd.api.types.is_list_like(value) else [value]


class Plan(Settings):
    """A schedule as the user states it."""

    horizon: HorizonOrPeriod
    gap: Gap = 0
    as_of: AsOf = AUTO
    windows: PositiveInt | None = None
    stride: Annotated[PositiveInt | str | None, STEPS_OR_PERIOD] = None
    start: Moment | None = None
    cutoffs: Annotated[tuple[Moment, ...] | None, BeforeValidator(_listed)] = None
    delay: Gap = 0
    refit: Annotated[StrictBool | NonNegativeInt | str, STEPS_OR_PERIOD] = False
    in_sample: bool = False

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.refit and self.in_sample:
            raise ValueError("refit and in_sample contradict each other. Leave one of them out.")
        if self.cutoffs == ():
            raise ValueError("cutoffs= is empty. List a time, or leave it out.")
        if self.cutoffs and (other := next((n for n in ("windows", "stride", "start") if getattr(self, n)), None)):
            raise ValueError(f"cutoffs= lists every cutoff, so {other}= has nothing to set. Leave one of them out.")
        return self

    @property
    def spacing(self) -> int | str:
        """The steps or the period between cutoffs."""
        return self.stride or self.horizon


class Extent(NamedTuple):
    """Where each series has all its targets."""

    timeline: Timeline
    starts: np.ndarray
    ends: np.ndarray

    def until(self, tick: int | None) -> "Extent":
        """Without anything later."""
        if tick is None:
            return self
        return self._replace(ends=np.minimum(self.ends, self.timeline.steps_before(tick + 1).clip(0)))


@dataclass(frozen=True)
class Cutoffs:
    """Dates that all series share, oldest first. With `backs`, each series counts back from its own end instead."""

    plan: Plan
    times: pd.Index  # as they were stated, so maybe between two steps; with `backs`, those of the latest series
    ticks: np.ndarray
    backs: np.ndarray | None  # the steps after each cutoff
    until: int | None  # the last tick that may be scored, where that is not the table's end
    among_others: bool  # whether series share these dates, so that one that falls silent for long is left out

    def __len__(self) -> int:
        return len(self.ticks)

    def __getitem__(self, which: slice) -> Self:
        backs = None if self.backs is None else self.backs[which]
        return replace(self, times=self.times[which], ticks=self.ticks[which], backs=backs)

    def ends(self, extent: Extent, index: int) -> np.ndarray:
        """`[series]`: the steps up to one of the cutoffs."""
        if self.backs is None:
            return extent.timeline.steps_before(int(self.ticks[index]) + 1)
        return extent.ends - self.backs[index]

    def stops(self, extent: Extent) -> np.ndarray:
        """`[series]`: the steps that a fit for all these cutoffs may read."""
        return self.ends(extent, 0) - self.plan.delay

    def last_read(self, extent: Extent) -> int:
        """The latest tick that those steps reach."""
        stops = self.stops(extent)
        series = np.flatnonzero(stops > 0)
        return int(extent.timeline.ticks(series, stops[series] - 1).max())

    def origins(self, extent: Extent, delay: int) -> tuple[Origins, np.ndarray]:
        """Of the series that have begun, and have not ended more than `delay` steps before; and each one's cutoff."""
        ends, timeline = np.stack([self.ends(extent, index) for index in range(len(self))], 1), extent.timeline
        running = (ends - self.plan.delay > extent.starts[:, None]) & (ends <= extent.ends[:, None] + delay)
        if timeline.grid.irregular:  # its steps are readings, so one that has ended has none to score
            running &= ends < extent.ends[:, None]
        series, index = np.nonzero(running & (extent.ends[:, None] > 0))
        return Origins(series, ends[series, index] - 1), index

    def fits(self, extent: Extent) -> list[Self]:
        """Split where the plan asks for a fresh fit."""
        refit = self.plan.refit
        if isinstance(refit, str):
            plain_steps(refit, extent.timeline.grid)  # which refuses undated steps
            numbers = period_numbers(self.times, refit)
        else:
            numbers = np.arange(len(self)) // (int(refit) or len(self))
        edges = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(self)]
        return [self[slice(*pair)] for pair in pairwise(edges)]


def folds(
    extent: Extent, cutoffs: Cutoffs, fitted: Fitted | None, fit: Callable[[np.ndarray], Fitted]
) -> Iterator[tuple[Fitted, Cutoffs]]:
    """Each fit with the cutoffs that it may forecast from, oldest first.

    `fit` makes a model from so many steps of each series; `fitted` serves instead where it may.
    """
    plan = cutoffs.plan
    if cutoffs.backs is not None and extent.timeline.grid.clock != "steps":
        _warn_of_unlike_dates(extent)
    if fitted and not plan.refit and (plan.in_sample or not _has_read(fitted, extent, cutoffs)):
        yield fitted, cutoffs
        return
    parts = cutoffs.fits(extent)
    for number, part in enumerate(parts, 1):
        log.info("Fitting on the data up to %s (fit %d of %d).", show_time(part.times[0]), number, len(parts))
        try:
            model = fit(part.stops(extent))
        except TooShortError as error:
            if plan.windows or plan.start or plan.cutoffs or len(cutoffs) == 1:
                raise TooShortError(f"Up to the first cutoff, {show_time(part.times[0])}: {error}") from None
            yield from folds(extent, cutoffs[1:], None, fit)  # the user left it open how many windows fit
            return
        yield model, part


def reads_past(instant: int, extent: Extent, cutoffs: Cutoffs) -> bool:
    """Whether whatever read up to this instant, in any series, has seen past the first cutoff."""
    stops = cutoffs.stops(extent)
    series = np.flatnonzero(stops > 0)
    return bool(instant > extent.timeline.instants(series, stops[series] - 1).max())


def _has_read(fitted: Fitted, extent: Extent, cutoffs: Cutoffs) -> bool:
    tuned, stops = fitted.request.tuned, cutoffs.stops(extent)
    if tuned and reads_past(tuned.until, extent, cutoffs):
        return True
    if cutoffs.backs is None:
        return reads_past(fitted.seen_until.max(), extent, cutoffs)
    series = np.flatnonzero(extent.ends > cutoffs.backs[-1])
    return bool(fitted.has_read(extent.timeline, Origins(series, stops[series].clip(1) - 1)).any())


def _warn_of_unlike_dates(extent: Extent) -> None:
    series = np.flatnonzero(extent.ends)
    if np.ptp(extent.timeline.ticks(series, extent.ends[series] - 1)):
        warnings.warn(
            "With as_of='own' each series has its own cutoffs, so a model learns from one series at dates on which "
            "it is scored in another. If the series move together, leave out as_of='own'.",
            LongcastWarning,
            stacklevel=4,
        )
