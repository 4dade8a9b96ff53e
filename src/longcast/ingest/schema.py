"""What training learns about a table, and the building of panels with it."""

import warnings
from dataclasses import replace
from typing import Self

import numpy as np

from longcast.data.calendar import MONTH_EDGES, Cycle, has_month_edges, learnable_cycles, month_edges, phases, step_days
from longcast.data.panel import INPUT_ROLES, UNKNOWN, Panel, in_blocks
from longcast.disk import scratch
from longcast.errors import LongcastError, LongcastWarning, listing
from longcast.ingest import holidays
from longcast.ingest.encoding import Category, Encoder, learn_encoder
from longcast.ingest.source import IRREGULAR, Layout, Source
from longcast.settings import Settings


class Schema(Settings):
    layout: Layout
    known: tuple[Encoder, ...]
    observed: tuple[Encoder, ...]
    static: tuple[Encoder, ...]
    cycles: tuple[Cycle, ...]
    month_edges: bool = False
    calendar: holidays.Holidays | None = None
    has_gaps: bool = False  # in training, so that a stream should hold enough rows to tell closed times

    @property
    def known_names(self) -> tuple[str, ...]:
        """The columns of `Panel.known`: the user's, then those that the calendar supplies."""
        return (*(encoder.name for encoder in self.known), *(holidays.FLAGS if self.calendar else ()))

    @property
    def markers(self) -> tuple[str, ...]:
        """The columns of `Panel.calendar` that follow the cycles."""
        dated = *(MONTH_EDGES if self.month_edges else ()), *(holidays.DISTANCES if self.calendar else ())
        return (*dated, "time since the last reading") if self.layout.freq == IRREGULAR else dated

    @classmethod
    def learn(cls, source: Source, train_ends: np.ndarray, bound: str | None = None) -> Self:
        """Learn from each series' first `train_ends` steps and nothing later. The input `bound` caps the target."""
        rows, roles = source.rows, source.layout.roles

        def encoder(name: str) -> Encoder:
            if source.future and source.leaves_to_future(name):
                steps = source.future.steps_known(rows.timeline, train_ends)
                return learn_encoder(source.future, name, steps, is_bound=name == bound)
            return learn_encoder(source, name, train_ends, is_bound=name == bound)

        encoders = {role: list(map(encoder, getattr(roles, role))) for role in INPUT_ROLES}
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
        edges, calendar = has_month_edges(grid, cycles, country), None
        if country:
            calendar = holidays.Holidays.around(country, *step_days(grid, np.array([first.min(), last.max()]))[0])
        return cls(
            layout=source.layout,
            cycles=cycles,
            month_edges=edges,
            calendar=calendar,
            has_gaps=source.may_close,
            **encoders,
        )

    def panel(
        self, source: Source, starts: np.ndarray, ends: np.ndarray, ahead: int = 0, weighted: bool = False
    ) -> Panel:
        """Each series from step `starts` up to `ends`, and then `ahead` more steps for the known inputs."""
        roles, offsets = self.layout.roles, np.append(0, np.cumsum(ends + ahead - starts))
        targets = scratch.full((offsets[-1], len(roles.target)), np.nan)
        known, observed = (
            scratch.full((offsets[-1], len(names)), np.nan, np.float32) for names in (self.known_names, self.observed)
        )
        weights = scratch.full((offsets[-1],), 0, np.float32) if weighted and roles.weight else None
        heaviest = 1 if weights is None else _heaviest(source, starts, ends + ahead)
        absent = scratch.full((offsets[-1], 1), True, bool) if source.may_close else None
        zero = offsets[:-1] - starts  # the row that each series' step 0 would have
        for part, used in source.between(starts, ends + ahead):
            rows = zero[part.rows.series[used]] + part.rows.step[used]
            for index, name in enumerate(roles.target):
                targets[:, index][rows] = part.readings(name)[used]
            for inputs, encoders in ((known, self.known), (observed, self.observed)):
                for index, encoder in enumerate(encoders):
                    if not source.leaves_to_future(encoder.name):
                        inputs[:, index][rows] = encoder.encode(part, used)
            if absent is not None:
                absent[rows] = False
            if weights is not None:
                weights[rows] = np.nan_to_num(part.numbers(str(roles.weight))[used] / heaviest)
        timeline, static = source.rows.timeline.starting_at(starts), self.static_inputs(source)
        panel = Panel(
            timeline, offsets, ends - starts, targets, known, observed, static, weights=weights, absent=absent
        )
        return self.dated(source.future.supplied(panel, self.known) if source.future and self.known else panel)

    def warn_of_unseen(self, panel: Panel) -> None:
        if self.calendar:
            last = panel.timeline.ticks(np.arange(len(panel.ends)), np.diff(panel.offsets) - 1)
            self.calendar.warn_if_lacking(panel.timeline.grid, np.append(panel.timeline.first, last))
        unseen = []
        for role in INPUT_ROLES:
            for encoder, codes in zip(getattr(self, role), getattr(panel, role).T, strict=False):
                if isinstance(encoder, Category):
                    unseen += [encoder.name] if (codes == UNKNOWN).any() else []
                elif encoder.span and (value := encoder.far_outside(codes)) is not None:
                    warnings.warn(
                        f"Input {encoder.name!r} reaches {value:.6g}, far outside the {encoder.span[0]:.6g} to "
                        f"{encoder.span[1]:.6g} that training saw, so its effect is a guess. Check it and its unit.",
                        LongcastWarning,
                        stacklevel=3,
                    )
        if unseen:
            warnings.warn(
                f"Values in {listing(unseen)} were not seen in training, so they count as an unknown category. "
                "Check their spelling, or fit again on data that has them.",
                LongcastWarning,
                stacklevel=3,
            )

    def dated(self, panel: Panel) -> Panel:
        """With its calendar, and with the holiday columns of `known` filled in."""
        timeline, lengths, grid = panel.timeline, np.diff(panel.offsets), panel.timeline.grid
        if not self.cycles and not self.markers:
            return replace(panel, calendar=np.empty((panel.offsets[-1], 0), np.float32))
        if len(lengths) > 1 and not grid.irregular:  # series that share their dates share one calendar
            start, remainder = np.divmod(timeline.first - timeline.first.min(), grid.stride)
            if not remainder.any() and (span := (start + lengths).max()) < lengths.sum():
                panel = replace(panel, to_calendar=start - panel.offsets[:-1])
                timeline, lengths = replace(timeline, first=timeline.first.min(keepdims=True)), np.array([span])
        calendar = scratch.empty((lengths.sum(), len(self.cycles) + len(self.markers)), np.float32)
        flags = scratch.empty((len(calendar), len(self.known_names) - len(self.known)), np.float32)
        for rows, series, step in in_blocks(lengths):
            ticks = timeline.ticks(series, step)
            columns = [phases(grid, ticks, self.cycles), *([month_edges(grid, ticks)] if self.month_edges else [])]
            if self.calendar:
                flags[rows], distances = holidays.holiday_features(self.calendar, grid, ticks)
                columns.append(distances)
            if grid.irregular:
                gap = (ticks - timeline.ticks(series, step - 1)) / grid.stride
                columns.append(gap / (gap + 1))
            calendar[rows] = np.column_stack(columns)
        if self.calendar:
            panel.known[:, len(self.known) :] = panel.by_row(flags)
        return replace(panel, calendar=calendar)

    def static_inputs(self, source: Source) -> np.ndarray:
        static = np.full((len(source.rows.lengths), len(self.static)), np.nan, np.float32)
        for part in source.parts() if self.static else ():
            for encoder, column in zip(self.static, static.T, strict=True):
                values = encoder.encode(part, np.arange(len(part.rows.series)))
                series, values = part.rows.series[~np.isnan(values)], values[~np.isnan(values)]
                fresh = np.isnan(column[series])
                column[series[fresh]] = values[fresh]
                if (changed := values != column[series]).any():
                    culprit = part.rows.timeline.name(series[changed.argmax()])
                    raise LongcastError(
                        f"Static input {encoder.name!r} changes in {culprit}. "
                        "Give it one value a series, or declare it as known or observed."
                    )
        return static


def _heaviest(source: Source, starts: np.ndarray, stops: np.ndarray) -> float:
    """The largest weight of a row that has a target."""
    roles, largest = source.layout.roles, 0.0
    for part, used in source.between(starts, stops):
        weights = part.numbers(str(roles.weight))[used]
        labelled = np.any([~np.isnan(part.numbers(name)[used]) for name in roles.target], axis=0)
        if (wrong := labelled & ~(weights >= 0)).any():
            raise LongcastError(
                f"Weight column {roles.weight!r} holds {weights[wrong][0]} for {part.rows.where(used[wrong][0])}. "
                "Give every row that has a target a weight of zero or more."
            )
        largest = weights[labelled].max(initial=largest)
    if largest == 0:
        raise LongcastError(f"Weight column {roles.weight!r} is zero everywhere. Give some rows a positive weight.")
    return largest
