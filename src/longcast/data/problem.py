"""What a model needs to know about the data, with no table in sight."""

from typing import Annotated, Literal

from pydantic import Field

from longcast.data.calendar import Cycle
from longcast.data.flags import AGES
from longcast.data.panel import MAX_TARGETS
from longcast.settings import Settings

MAX_HORIZON, MAX_LOOKBACK = 10_000, 100_000
Horizon = Annotated[int, Field(ge=1, le=MAX_HORIZON)]
Gap = Annotated[int, Field(ge=0, lt=MAX_HORIZON)]
Lookback = Annotated[int, Field(ge=1, le=MAX_LOOKBACK)]
Centre = Literal["mean", "last"]
Slots = tuple[Annotated[int, Field(ge=0, le=2**24)], ...]


class Problem(Settings):
    """The task, the shape of the inputs, and a few statistics of the training data."""

    horizon: Horizon
    gap: Gap = 0  # the first steps of the horizon, which nobody wants: they are neither calibrated nor scored
    lookback: Lookback
    lookback_is_set: bool = False  # by the user, so that no model may reach further
    levels: tuple[float, ...]  # ascending, and always with the median
    learns_mean: bool = False  # then a forecast has the mean too, after its levels
    seasons: tuple[Lookback, ...]  # the main one first
    cycles: tuple[Cycle, ...]
    markers: Annotated[int, Field(ge=0, le=16)] = 0  # calendar columns after the cycles, each from 0 to 1
    flags: tuple[int, ...] = ()  # which known inputs have two values; a batch's calendar ends with their ages
    irregular: bool = False  # then the last marker is gap / (gap + 1): the time since the step before, in typical steps
    step_days: float = 0  # how long a step is; 0 where time is only counted
    holidays: dict[str, tuple[int, ...]] = Field(default={}, repr=False)  # the days since 1970 on which each begins
    centre: Centre = "mean"
    # One entry an input: 0 for a number, or how many codes a category has.
    known: Slots
    observed: Slots
    static: Slots
    # One entry a target: a typical series' standard deviation, and the same relative to its mean.
    deviation: Annotated[tuple[float, ...], Field(min_length=1, max_length=MAX_TARGETS)]
    variation: tuple[float, ...]
    one_scale: bool = False  # whether windows share the typical deviation, as far as their own is near it
    values: int  # how many target values training has
    longest: int  # the steps of the longest training series

    @property
    def targets(self) -> int:
        return len(self.deviation)

    @property
    def has_inputs(self) -> bool:
        return bool(self.known or self.observed or self.static)

    @property
    def calendar_columns(self) -> int:
        return len(self.cycles) + self.markers + len(AGES) * len(self.flags)

    @property
    def outputs(self) -> int:
        """How many numbers a model gives for one target at one step."""
        return len(self.levels) + self.learns_mean

    @property
    def median(self) -> int:
        return self.levels.index(0.5)
