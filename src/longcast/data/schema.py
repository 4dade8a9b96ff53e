"""What training learns about a table, and the building of panels with it."""

import warnings
from typing import Self

import numpy as np
import pandas as pd

from longcast.data import holidays
from longcast.data.calendar import MONTH_EDGES, Cycle, has_month_edges, learnable_cycles, month_edges, phases
from longcast.data.encoding import UNKNOWN, Category, Encoder, learn_encoder
from longcast.data.panel import Panel, spread_out
from longcast.data.roles import INPUT_ROLES
from longcast.data.rows import Timeline
from longcast.data.source import IRREGULAR, Layout, Source
from longcast.errors import LongcastError, LongcastWarning, listing
from longcast.settings import Settings


class Schema(Settings):
    layout: Layout
    known: tuple[Encoder, ...]
    observed: tuple[Encoder, ...]
    static: tuple[Encoder, ...]
    cycles: tuple[Cycle, ...]
    month_edges: bool = False

    @property
    def known_names(self) -> tuple[str, ...]:
        """The columns of `Panel.known`: the user's, then those that the calendar supplies."""
        return (*(encoder.name for encoder in self.known), *(holidays.FLAGS if self.layout.country else ()))

    @property
    def markers(self) -> tuple[str, ...]:
        """The columns of `Panel.calendar` that follow the cycles."""
        dated = *(MONTH_EDGES if self.month_edges else ()), *(holidays.DISTANCES if self.layout.country else ())
        return (*dated, "time since the last reading") if self.layout.freq == IRREGULAR else dated

    @classmethod
    def learn(cls, source: Source, train_ends: np.ndarray) -> Self:
        """Learn from each series' first `train_ends` steps and nothing later."""
        rows, roles = source.rows, source.layout.roles
        training = np.flatnonzero(rows.step < train_ends[rows.series]) if roles.inputs else rows.step[:0]
        encoders = {role: [learn_encoder(source, n, training) for n in getattr(roles, role)] for role in INPUT_ROLES}
        if constant := [encoder.name for group in encoders.values() for encoder in group if encoder.constant]:
            warnings.warn(
                f"Nothing can be learnt from inputs that never vary in the training data: {listing(constant)}. "
                "Leave them out, or add data in which they change.",
                LongcastWarning,
                stacklevel=3,
            )
        trained = np.flatnonzero(train_ends)
        first, last = rows.timeline.ticks(trained, 0 * trained), rows.timeline.ticks(trained, train_ends[trained] - 1)
        cycles = learnable_cycles(rows.timeline.grid, first.min(), last.max())
        grid, country = rows.timeline.grid, source.layout.country
        if country and grid.clock == "steps":
            raise LongcastError(f"country={country!r} needs dates, but {roles.time!r} holds integers. Leave it out.")
        return cls(layout=source.layout, cycles=cycles, month_edges=has_month_edges(grid, cycles, country), **encoders)

    def panel(
        self, source: Source, starts: np.ndarray, ends: np.ndarray, ahead: int = 0, weighted: bool = False
    ) -> Panel:
        """Each series from step `starts` up to `ends`, and then `ahead` more steps for the known inputs."""
        rows, roles = source.rows, self.layout.roles
        lengths = ends + ahead - starts
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        used = np.flatnonzero((rows.step >= starts[rows.series]) & (rows.step < (ends + ahead)[rows.series]))
        position = (offsets[:-1] - starts)[rows.series[used]] + rows.step[used]

        def spread(columns: list[np.ndarray], dtype: type = np.float32) -> np.ndarray:
            array: np.ndarray = np.full((offsets[-1], len(columns)), np.nan, dtype)
            for index, column in enumerate(columns):
                array[position, index] = column
            return array

        timeline = rows.timeline.starting_at(starts)
        calendar, holiday_flags = self.from_dates(timeline, lengths)
        return Panel(
            timeline=timeline,
            offsets=offsets,
            ends=ends - starts,
            targets=spread([source.numbers(name)[used] for name in roles.target], np.float64),
            known=np.hstack([spread([encoder.encode(source, used) for encoder in self.known]), holiday_flags]),
            observed=spread([encoder.encode(source, used) for encoder in self.observed]),
            static=self.static_inputs(source),
            calendar=calendar,
            weights=np.nan_to_num(spread([_weights(source, used)])[:, 0]) if weighted and roles.weight else None,
        )

    def warn_of_unseen(self, panel: Panel) -> None:
        unseen = [
            encoder.name
            for role in INPUT_ROLES
            for encoder, codes in zip(getattr(self, role), getattr(panel, role).T, strict=False)
            if isinstance(encoder, Category) and (codes == UNKNOWN).any()
        ]
        if unseen:
            warnings.warn(
                f"Values in {listing(unseen)} were not seen in training, so they count as an unknown category. "
                "Check their spelling, or fit again on data that has them.",
                LongcastWarning,
                stacklevel=3,
            )

    def from_dates(self, timeline: Timeline, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`Panel.calendar`, and the holiday columns of `Panel.known`."""
        grid, flags = timeline.grid, np.empty((lengths.sum(), 0), np.float32)
        if not self.cycles and not self.markers:
            return flags, flags
        series, step = spread_out(lengths)
        row, ticks = pd.factorize(timeline.ticks(series, step))  # series share their dates
        calendar = [phases(grid, ticks, self.cycles), *([month_edges(grid, ticks)] if self.month_edges else [])]
        if self.layout.country:
            flags, distances = holidays.holiday_features(self.layout.country, grid, ticks)
            flags, calendar = flags[row], [*calendar, distances]
        if not grid.irregular:
            return np.hstack(calendar)[row], flags
        gap = (ticks[row] - timeline.ticks(series, step - 1)) / grid.stride
        return np.column_stack([np.hstack(calendar)[row], (gap / (gap + 1)).astype(np.float32)]), flags

    def static_inputs(self, source: Source) -> np.ndarray:
        rows = source.rows
        static = np.full((len(rows.lengths), len(self.static)), np.nan, np.float32)
        for index, encoder in enumerate(self.static):
            values = encoder.encode(source, np.arange(len(rows.series)))
            present = ~np.isnan(values)
            static[rows.series[present], index] = values[present]
            if (changed := present & (values != static[rows.series, index])).any():
                raise LongcastError(
                    f"Static input {encoder.name!r} changes in {rows.timeline.name(rows.series[changed.argmax()])}. "
                    "Give it one value a series, or declare it as known or observed."
                )
        return static


def _weights(source: Source, used: np.ndarray) -> np.ndarray:
    roles = source.layout.roles
    weights = source.numbers(str(roles.weight))[used]
    labelled = np.any([~np.isnan(source.numbers(name)[used]) for name in roles.target], axis=0)
    if (wrong := labelled & ~(weights >= 0)).any():
        raise LongcastError(
            f"Weight column {roles.weight!r} holds {weights[wrong][0]} for {source.rows.where(used[wrong][0])}. "
            "Give every row that has a target a weight of zero or more."
        )
    largest = weights[labelled].max(initial=0)
    if largest == 0:
        raise LongcastError(f"Weight column {roles.weight!r} is zero everywhere. Give some rows a positive weight.")
    return weights / largest
