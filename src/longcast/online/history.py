"""The recent rows of every series in a stream. An update makes a new history, so a refused one changes nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from longcast.data.grid import Grid
from longcast.data.panel import Panel
from longcast.data.problem import MAX_HORIZON
from longcast.data.timeline import Timeline, label, show_time
from longcast.errors import LongcastError
from longcast.ingest.schema import Schema
from longcast.ingest.source import Source
from longcast.model.background import decoded_static
from longcast.model.grouping import described

MOST_CLOSING_ROWS = 2 * MAX_HORIZON
SERIES = "\x1fseries"  # the column of labels in `History.rows`


@dataclass(frozen=True)
class Track:
    """One series."""

    first: int  # the tick of its oldest step that is held
    end: int  # how many of the steps it takes to reach its last target
    values: np.ndarray  # [step, column]: the targets, and then the encoded known and observed inputs
    static: np.ndarray
    is_cut: bool = False  # whether older steps have been let go

    def unread(self, targets: int) -> int:
        """How many steps come before its first reading."""
        if not math.isnan(self.values[0, 0]):
            return 0
        return int(np.isnan(self.values[:, :targets]).all(axis=1).argmin())

    def merged(self, steps: np.ndarray, rows: np.ndarray, end: int, keep: int, targets: int, stride: int) -> "Track":
        """With these rows at these ascending steps, and cut to the `keep` steps before the new `end`.

        A value replaces the one that is held, and an empty cell leaves it. The oldest step stands in for those that
        were cut off, by taking the last reading of each target that it lacks.
        """
        old, (earliest, latest) = self.values, (int(steps[0]), int(steps[-1])) if len(steps) else (0, -1)
        start, stop = max(min(earliest, 0), end - keep), max(latest + 1, len(old))
        values, kept, lead = np.empty((stop - start, old.shape[1])), old[max(start, 0) :], max(-start, 0)
        values.fill(np.nan)
        values[lead : lead + len(kept)] = kept
        cut = 0 if earliest >= start else steps.searchsorted(start)
        if latest - earliest + 1 == len(steps) and not cut:  # a run of steps, which is usual, needs no indexing
            np.copyto(values[earliest - start : latest + 1 - start], rows, where=rows == rows)
        else:
            places, fresh = steps[cut:] - start, rows[cut:]
            values[places] = np.where(np.isnan(fresh), values[places], fresh)
        for target in np.isnan(values[0, :targets]).nonzero()[0]:
            earlier = np.append(old[: max(start, 0), target], rows[:cut, target][steps[:cut] >= 0])
            order = np.append(np.arange(len(old))[: max(start, 0)], steps[:cut][steps[:cut] >= 0])
            if (seen := ~np.isnan(earlier)).any():
                values[0, target] = earlier[seen][order[seen].argsort(kind="stable")[-1]]
        return Track(
            self.first + start * stride, end - start, values, self.static, self.is_cut or start > min(earliest, 0)
        )

    def before(self, step: int, targets: int) -> "Track":
        """Without the steps from this one on. The oldest always stays."""
        values = self.values[: max(step, 1)]
        end = np.flatnonzero(~np.isnan(values[:, :targets]).all(axis=1)).max(initial=0) + 1
        return replace(self, end=min(int(end), self.end), values=values)


@dataclass(frozen=True)
class History:
    schema: Schema  # its grid grows with any step outside the usual calendar
    keys: pd.DataFrame  # the ids of each series, sorted, and indexed by its label
    like: pd.Index
    tracks: dict[str, Track] = field(default_factory=dict)  # in the order of the keys
    longest_silence: int = 0  # the most steps from one time to the next in the first history
    left_to_future: tuple[str, ...] = ()  # the known inputs that the first history lacked, and so any row may
    # With `aggregate`: the rows of the latest steps, the ids of their series, and the step that more may still join.
    rows: pd.DataFrame | None = None
    rows_keys: pd.DataFrame = field(default_factory=pd.DataFrame)
    open_tick: int | None = None

    @property
    def grid(self) -> Grid:
        assert self.schema.layout.grid
        return self.schema.layout.grid

    @property
    def targets(self) -> int:
        return len(self.schema.layout.roles.target)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.keys, self.grid, np.array([track.first for track in self.tracks.values()]), self.like)

    @property
    def latest(self) -> int:
        """The tick of the last row of all."""
        stride = self.grid.stride
        return max(track.first + (len(track.values) - 1) * stride for track in self.tracks.values())

    def settled(self, track: Track) -> int:
        """How many of its steps have their final readings."""
        if self.open_tick is None:
            return track.end
        return max(min(track.end, (self.open_tick - track.first) // self.grid.stride), 0)

    def last_readings(self, labels: list[str], steps: int) -> np.ndarray:
        """`[series, steps, target]`: the last settled steps, and NaN before those that are held."""
        readings = np.full((len(labels), steps, self.targets), np.nan)
        for own, name in zip(readings, labels, strict=True):
            end = self.settled(track := self.tracks[name])
            own[steps - min(steps, end) :] = track.values[max(end - steps, 0) : end, : own.shape[1]]
        return readings

    def next_time(self, name: str, *, measured: bool) -> pd.Timestamp:
        """When a series' next row is due: one that is `measured`, or one with known inputs alone."""
        if self.rows is not None:
            times = self.rows[str(self.schema.layout.roles.time)][self.rows[SERIES] == name].unique()[-2:]
            return times[-1] + (times[-1] - times[0])
        track = self.tracks[name]
        step = track.end if measured else len(track.values)
        return self.grid.times(np.array([track.first + step * self.grid.stride]), self.like)[0]

    def merged(self, source: Source, keep: int) -> Self:
        """With these rows. Steps that `aggregate` has combined anew take the place of the old ones altogether."""
        rows, roles, stride = source.rows, self.schema.layout.roles, self.grid.stride
        history = self if source.layout is self.schema.layout else self._on(source)
        if history.grid.zone != self.grid.zone:
            history = replace(history, like=rows.timeline.like)
        labels, tracks = rows.timeline.labels(), dict(history.tracks)
        order = np.lexsort((rows.step, rows.series))
        table, steps = self._values(source)[order], rows.step[order]
        edges, target_ends = np.append(0, np.cumsum(np.bincount(rows.series))), source.spans[1]
        joining = [number for number, name in enumerate(labels) if name not in tracks]
        if joining or (roles.static and all(map(source.has, roles.static))):
            static = self.schema.static_inputs(source)
        else:
            static = np.full((len(labels), len(roles.static)), np.nan, np.float32)
        for number in joining:
            if not target_ends[:, number].all():
                target = roles.target[target_ends[:, number].argmin()]
                raise LongcastError(
                    f"Column {target!r} has no value for the new {rows.timeline.name(number)}. Add one."
                )
            tracks[labels[number]] = Track(int(rows.timeline.first[number]), 0, table[:0], static[number])

        last_targets = source.target_spans(read=Source.numbers)[1] if roles.weight else target_ends  # of any weight
        ends, firsts, bounds = last_targets.max(axis=0).tolist(), rows.timeline.first.tolist(), edges.tolist()
        for number, name in enumerate(labels.tolist()):
            track, own = tracks[name], slice(bounds[number], bounds[number + 1])
            offset, remainder = divmod(firsts[number] - track.first, stride)
            if self.rows is not None and track.end:
                track = track.before(offset, self.targets)
            end = max(track.end, offset + ends[number]) if ends[number] else track.end
            if fault := self._fault(track, placed := steps[own] + offset, end, remainder, static[number]):
                raise LongcastError(f"The row of {rows.where(order[own][-1])} {fault}")
            tracks[name] = track.merged(placed, table[own], end, keep, self.targets, stride)
        if not joining:
            return replace(history, tracks=tracks)
        keys = joined_keys(history.keys, rows.timeline.keys.set_axis(labels).take(joining))
        return replace(history, keys=keys, tracks={name: tracks[name] for name in keys.index})

    def cut(self, keep: int) -> Self:
        targets, none = self.targets, np.empty(0, int)
        long = {name: track for name, track in self.tracks.items() if track.end > keep}
        tracks = {n: t.merged(none, t.values[:0], t.end, keep, targets, self.grid.stride) for n, t in long.items()}
        return replace(self, tracks=self.tracks | tracks)

    def only(self, labels: list[str]) -> Self:
        keys = self.keys[self.keys.index.isin(labels)]
        return replace(self, keys=keys, tracks={name: self.tracks[name] for name in keys.index})

    def without(self, labels: set[str]) -> Self:
        history = self.only([name for name in self.tracks if name not in labels])
        if self.rows is None:
            return history
        rows = self.rows[~self.rows[SERIES].isin(labels)]
        return replace(history, rows=rows, rows_keys=self.rows_keys.drop(list(labels), errors="ignore"))

    def panel(self, ahead: int = 0, ends: np.ndarray | None = None) -> Panel:
        """Each series up to its last target, or else its `ends`, and `ahead` more steps for the known inputs."""
        schema, tracks = self.schema, list(self.tracks.values())
        ends = np.array([track.end for track in tracks]) if ends is None else ends
        offsets = np.append(0, np.cumsum(ends + ahead))
        values = np.full((offsets[-1], tracks[0].values.shape[1]), np.nan)
        for track, start, length in zip(tracks, offsets.tolist(), (ends + ahead).tolist(), strict=False):
            values[start : start + min(length, len(track.values))] = track.values[:length]
        targets, known, observed = np.hsplit(values, np.cumsum([self.targets, len(schema.known)]))
        holidays = np.zeros((len(known), len(schema.known_names) - len(schema.known)))
        known, static = np.hstack([known, holidays], dtype=np.float32), np.array([track.static for track in tracks])
        absent = np.logical_and.reduce(np.isnan(values), axis=1, keepdims=True) if schema.has_gaps else None
        panel = Panel(self.timeline, offsets, ends, targets, known, observed.astype(np.float32), static, absent=absent)
        return schema.dated(panel)

    def by_series(self, names: Sequence[str]) -> pd.DataFrame:
        """These ids and static inputs, by the series' labels. A future table may be matched by them."""
        return described(self.timeline, decoded_static(self.schema, self.panel()))[list(names)]

    def _values(self, source: Source) -> np.ndarray:
        """`[row, column]`, with the columns of a track."""
        columns = list(map(source.readings, self.schema.layout.roles.target))
        every = np.arange(len(columns[0]))
        for encoder in (*self.schema.known, *self.schema.observed):
            is_absent = encoder.name in self.left_to_future and not source.has(encoder.name)
            columns.append(np.full(len(every), np.nan) if is_absent else encoder.encode(source, every))
        return np.column_stack(columns)

    def _fault(self, track: Track, steps: np.ndarray, end: int, remainder: int, static: np.ndarray) -> str | None:
        """The rest of a sentence about the last of these rows, if they cannot be taken."""
        if remainder:
            return f"is off the grid ({self.grid}) of the rows before it. Correct its time."
        if int(steps[-1]) - end >= MOST_CLOSING_ROWS:
            last = self.grid.times(np.array([track.first + (track.end - 1) * self.grid.stride]), self.like)[0]
            return f"has no target, and lies too far after its last reading, at {show_time(last)}. Correct its time."
        if len(static) and (changed := np.abs(static - track.static) > 0).any():
            name = self.schema.static[changed.argmax()].name
            return f"changes the static input {name!r}. Correct it, or drop the series and add it afresh."
        return None

    def _on(self, source: Source) -> Self:
        """On a grid that has gained exceptional steps, which are gaps in the series that lie across them."""
        grid, tracks = source.rows.timeline.grid, {}
        if not grid.slots:  # it has only learnt of a moved date, which keeps its step
            return replace(self, schema=self.schema.replace(layout=source.layout))
        for name, track in self.tracks.items():
            clocks = self.grid.clock_at(track.first + np.arange(len(track.values)))
            ticks = grid.slots_before(clocks)
            values = np.full((ticks[-1] - ticks[0] + 1, track.values.shape[1]), np.nan)
            values[ticks - ticks[0]] = track.values
            tracks[name] = replace(
                track, first=int(ticks[0]), end=int(ticks[track.end - 1] - ticks[0]) + 1, values=values
            )
        return replace(self, schema=self.schema.replace(layout=source.layout), tracks=tracks)


def joined_keys(keys: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    """Sorted, and with one type in each column."""
    keys = pd.concat([keys, more]) if len(keys) else more
    mixed = [name for name, ids in keys.items() if pd.api.types.infer_dtype(ids).startswith("mixed")]
    keys = keys.assign(**{name: keys[name].map(label) for name in mixed})
    return keys.sort_values(list(keys.columns))
