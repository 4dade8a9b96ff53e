"""What a model needs to know about the data, with no table in sight."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from longcast.data.calendar import Cycle
from longcast.data.panel import Panel, spread_out
from longcast.data.schema import Schema
from longcast.data.seasons import find_seasons
from longcast.settings import Settings

MAX_HORIZON, MAX_LOOKBACK, MAX_TARGETS = 10_000, 100_000, 10_000
Horizon = Annotated[int, Field(ge=1, le=MAX_HORIZON)]
Lookback = Annotated[int, Field(ge=1, le=MAX_LOOKBACK)]
Slots = tuple[Annotated[int, Field(ge=0, le=2**24)], ...]


class Problem(Settings):
    horizon: Horizon
    lookback: Lookback
    levels: tuple[float, ...]  # ascending, and always with the median
    seasons: tuple[Lookback, ...]  # the main one first
    cycles: tuple[Cycle, ...]
    # One entry an input: 0 for a number, or how many codes a category has.
    known: Slots
    observed: Slots
    static: Slots
    # One entry a target: a typical series' standard deviation, and the same relative to its mean.
    deviation: Annotated[tuple[float, ...], Field(min_length=1, max_length=MAX_TARGETS)]
    variation: tuple[float, ...]
    values: int  # how many target values training has
    longest: int  # the steps of the longest training series

    @property
    def targets(self) -> int:
        return len(self.deviation)

    @property
    def median(self) -> int:
        return self.levels.index(0.5)

    @classmethod
    def of(
        cls,
        schema: Schema,
        panel: Panel,
        train_ends: np.ndarray,
        *,
        horizon: int,
        quantiles: Sequence[float],
        lookback: int | None = None,
        seasons: Sequence[int] = (),
    ) -> Self:
        seasons = seasons or find_seasons(panel, train_ends)
        count, mean, deviation = moments(panel, train_ends)
        return cls(
            horizon=horizon,
            lookback=lookback or _choose_lookback(horizon, seasons, train_ends),
            levels=sorted({*quantiles, 0.5}),
            seasons=seasons,
            cycles=schema.cycles,
            known=[encoder.slots for encoder in schema.known],
            observed=[encoder.slots for encoder in schema.observed],
            static=[encoder.slots for encoder in schema.static],
            deviation=_typical(deviation),
            variation=_typical(deviation / np.maximum(np.abs(mean), deviation + 1e-300)),
            values=int(count.sum()),
            longest=int(train_ends.max()),
        )


def moments(panel: Panel, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`[series, target]` thrice: the count, mean and standard deviation of the first `ends` steps."""
    series, step = spread_out(ends)
    rows = panel.offsets[series] + step
    count, mean, deviation = np.zeros((3, len(ends), panel.targets.shape[1]))
    for target, column in enumerate(panel.targets.T):
        values = column[rows]
        owner, values = series[~np.isnan(values)], values[~np.isnan(values)]
        count[:, target] = np.bincount(owner, minlength=len(ends))
        size = np.maximum(count[:, target], 1)
        mean[:, target] = np.bincount(owner, values, len(ends)) / size
        deviation[:, target] = np.sqrt(np.bincount(owner, (values - mean[owner, target]) ** 2, len(ends)) / size)
    return count, mean, np.where(deviation > 1e-11 * np.abs(mean), deviation, 0)  # less is rounding in a constant


def _typical(values: np.ndarray) -> list[float]:
    return [float(np.median(column[column > 0])) if column.any() else 0.0 for column in values.T]


def _choose_lookback(horizon: int, seasons: Sequence[int], lengths: np.ndarray) -> int:
    """Four of the longest season or seven horizons, but no more than training can show."""
    longest = int(lengths.max())
    wanted = max(96, 7 * horizon, *(4 * season for season in seasons if season < longest))
    affordable = max(4096, 2 * horizon, *(2 * season for season in seasons[:1]))
    return min(wanted, affordable, longest, MAX_LOOKBACK)
