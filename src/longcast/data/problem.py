"""What a model needs to know about the data, with no table in sight."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field

from longcast.data.calendar import Cycle
from longcast.data.flags import AGES
from longcast.data.panel import Panel
from longcast.data.schema import Schema
from longcast.data.seasons import find_seasons
from longcast.settings import ModelConfig, Settings

MAX_HORIZON, MAX_LOOKBACK, MAX_TARGETS = 10_000, 100_000, 10_000
MOST_COMPARED = 2**22  # steps
Horizon = Annotated[int, Field(ge=1, le=MAX_HORIZON)]
Lookback = Annotated[int, Field(ge=1, le=MAX_LOOKBACK)]
Centre = Literal["mean", "last"]
Slots = tuple[Annotated[int, Field(ge=0, le=2**24)], ...]


class Problem(Settings):
    horizon: Horizon
    lookback: Lookback
    lookback_is_set: bool = False  # by the user, so that no model may reach further
    levels: tuple[float, ...]  # ascending, and always with the median
    seasons: tuple[Lookback, ...]  # the main one first
    cycles: tuple[Cycle, ...]
    markers: Annotated[int, Field(ge=0, le=16)] = 0  # calendar columns after the cycles, each from 0 to 1
    flags: tuple[int, ...] = ()  # which known inputs have two values; a batch's calendar ends with their ages
    irregular: bool = False  # then the last marker is gap / (gap + 1): the time since the step before, in typical steps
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
    def median(self) -> int:
        return self.levels.index(0.5)

    def reaching(self, model: ModelConfig) -> Self:
        """With the lookback that a model would like, but no more than training can show, unless the user set one."""
        reach, horizon = model.reach, model.pass_length(self)
        if self.lookback_is_set:
            return self
        fitting = [season for season in self.seasons if season < self.longest and season <= reach.most]
        wanted = max(reach.steps, reach.horizons * horizon, *(reach.seasons * season for season in fitting))
        affordable = max(reach.most, 2 * horizon)
        return self.replace(lookback=min(wanted, affordable, self.longest if reach.learnt else wanted, MAX_LOOKBACK))

    @classmethod
    def of(
        cls,
        schema: Schema,
        panel: Panel,
        train_ends: np.ndarray,
        *,
        horizon: int,
        quantiles: Sequence[float],
        lookback: int | None,
        seasons: Sequence[int],
        centre: Centre,
    ) -> Self:
        seasons = seasons or find_seasons(panel, train_ends)
        count, mean, deviation = panel.moments(train_ends)
        return cls(
            horizon=horizon,
            lookback=lookback or 1,
            lookback_is_set=lookback is not None,
            levels=sorted({*quantiles, 0.5}),
            seasons=seasons,
            cycles=schema.cycles,
            markers=len(schema.markers),
            flags=[column for column, encoder in enumerate(schema.known) if encoder.is_flag],
            irregular=panel.timeline.grid.irregular,
            centre=centre,
            known=[encoder.slots for encoder in schema.known] + [0] * (len(schema.known_names) - len(schema.known)),
            observed=[encoder.slots for encoder in schema.observed],
            static=[encoder.slots for encoder in schema.static],
            deviation=_typical(deviation),
            variation=_typical(deviation / np.maximum(np.abs(mean), deviation + 1e-300)),
            # An input adds so many units, which is easier to learn if the unit does not change with each window.
            one_scale=bool(schema.known_names) and _steady(panel, train_ends),
            values=int(count.sum()),
            longest=int(train_ends.max()),
        )


def _steady(panel: Panel, ends: np.ndarray) -> bool:
    """Whether every eighth of every long series varies about as much. Growth or unlike series rule that out."""
    series = np.flatnonzero(ends >= 64)
    some = series[:: len(series) // 32 + 1].tolist()
    parts = [part for s in some for part in np.array_split(panel.history(s, ends[s]), 8)]
    eighths = [pd.DataFrame(part[-MOST_COMPARED:]).std() for part in parts]
    small, large = pd.DataFrame(eighths).quantile([0.1, 0.9]).to_numpy() if eighths else (0, np.inf)
    return bool(np.all(large <= 1.4 * small))


def _typical(values: np.ndarray) -> list[float]:
    return [float(np.median(column[column > 0])) if column.any() else 0.0 for column in values.T]
