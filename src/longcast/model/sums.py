"""The sums that a hierarchy names, as a panel of their own.

Axes: S series, G sums, T steps of the table's shared dates, O origins, H steps ahead, N targets.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch

from longcast.data.closures import reach
from longcast.data.grid import DAY, WEEK
from longcast.data.panel import INPUT_ROLES, Origins, Panel
from longcast.data.timeline import Timeline, label
from longcast.disk import scratch
from longcast.ingest.schema import Schema
from longcast.model.background import decoded_static
from longcast.model.grouping import Hierarchy, described, different_dates, numbered


@dataclass(frozen=True)
class Sums:
    panel: Panel
    of: np.ndarray  # [level, S] the sum that each series is in

    @classmethod
    def build(cls, parts: Panel, schema: Schema, levels: Hierarchy, delay: int, used: np.ndarray | None = None) -> Self:
        """Of the `[S]` series that are `used`. A reading stands in for up to `delay` empty steps after it."""
        timeline, columns = parts.timeline, described(parts.timeline, decoded_static(schema, parts))
        of, names = _numbered(columns, levels)
        series = np.flatnonzero(parts.ends > 0 if used is None else used & (parts.ends > 0))
        earliest = series[timeline.first[series].argmin()]
        start, apart = np.divmod(timeline.first - timeline.first[earliest], timeline.grid.stride)
        if apart[series].any():
            two = np.array([earliest, series[apart[series].argmax()]])
            raise different_dates(timeline, Origins(two, parts.ends[two] - 1))

        width = int((start + np.diff(parts.offsets))[series].max())
        targets, inputs = _Tally(len(names), width, parts.targets.shape[1]), {}
        for role in INPUT_ROLES:
            inputs[role] = _Tally(len(names), 1 if role == "static" else width, getattr(parts, role).shape[1])
        for block in scratch.blocks(len(series), width * parts.targets.shape[1]):
            own, steps = series[block], np.arange(width) - start[series[block], None]
            targets.add(of[:, own], *_with_stand_ins(parts, own, steps, delay))
            for role, tally in inputs.items():
                column = getattr(parts, role)
                tally.add(of[:, own], column[own, None] if role == "static" else _at(parts, column, own, steps))

        ends = np.zeros(len(names), np.int64)
        np.maximum.at(ends, of[:, series].ravel(), np.tile((start + parts.ends)[series], len(levels)))
        first = np.minimum(targets.read.any(axis=2).argmax(axis=1), ends)
        kept = np.arange(width) >= first[:, None]
        known, observed, static = (inputs[role].shared(_are_codes(schema, parts, role)) for role in INPUT_ROLES)
        ticks = timeline.first[earliest] + first * timeline.grid.stride
        panel = Panel(
            Timeline(pd.DataFrame({"sum": names}), timeline.grid, ticks, timeline.like),
            np.append(0, np.cumsum(width - first)),
            ends - first,
            np.where(targets.read > 0, targets.total, np.nan)[kept],
            *(known[kept], observed[kept], static[:, 0]),
        )
        return cls(schema.dated(panel), of)

    def above(self, timeline: Timeline, origins: Origins) -> tuple[Origins, np.ndarray]:
        """The origins of the sums over these origins of the series, and `[level, O]`: the one that each is in."""
        own = self.panel.timeline
        steps = (timeline.ticks(*origins) - own.first[self.of[:, origins.series]]) // own.grid.stride
        lowest, span = steps.min(), np.ptp(steps) + 1
        cells, place = np.unique(self.of[:, origins.series] * span + steps - lowest, return_inverse=True)
        return Origins(cells // span, (cells % span + lowest).clip(0)), place.reshape(steps.shape)

    def as_issued(self, parts: Panel, schema: Schema, origins: Origins, lookback: int, ahead: int) -> Panel:
        """A window for each origin of `above`, whose known inputs ahead are those that its series had then."""
        upper, place = self.above(parts.timeline, origins)
        windows, tally = (
            self.panel.excerpt(upper, lookback, ahead),
            _Tally(len(upper.step), ahead, parts.known.shape[1]),
        )
        tally.add(place, np.stack([parts.ahead(origins, ahead, k) for k in range(parts.known.shape[1])], -1))
        known = windows.known.reshape(len(upper.step), lookback + ahead, -1)
        known[:, lookback:] = tally.shared(_are_codes(schema, parts, "known"))
        return replace(windows, known=known.reshape(windows.known.shape))


class _Tally:
    """`[G, T, column]` sums of values and of their squares, and how many were read."""

    def __init__(self, *shape: int) -> None:
        self.total, self.squares, self.read = (scratch.full(shape, 0) for _ in range(3))

    def add(self, of: np.ndarray, values: np.ndarray, read: np.ndarray | None = None) -> None:
        read, values = values == values if read is None else read, np.nan_to_num(values.astype(float))
        for sums, terms in ((self.total, values), (self.squares, values**2), (self.read, read.astype(float))):
            for level in of if terms.size else ():
                torch.from_numpy(sums).index_add_(0, torch.from_numpy(level), torch.from_numpy(terms))

    def shared(self, are_codes: np.ndarray) -> np.ndarray:
        """The mean of a number; and a category's code where all agree, since codes have no mean."""
        count = np.where(self.read > 0, self.read, np.nan)
        return np.where(are_codes & (self.squares * count != self.total**2), np.nan, self.total / count).astype("f")


def _numbered(columns: pd.DataFrame, levels: Hierarchy) -> tuple[np.ndarray, list[str]]:
    """`[level, S]` sums, counted on through the levels, and a name for each."""
    of, names = [], list[str]()
    for level in levels:
        codes = numbered(kept := columns[list(level)])
        of.append(codes + len(names))
        rows = kept.to_numpy(object)[np.unique(codes, return_index=True)[1]]
        names += [", ".join(f"{k} {label(v)}" for k, v in zip(level, row, strict=True)) or "total" for row in rows]
    return np.stack(of).astype(np.int64), names


def _are_codes(schema: Schema, panel: Panel, role: str) -> np.ndarray:
    codes = [column for column, encoder in enumerate(getattr(schema, role)) if encoder.slots]
    return np.isin(np.arange(getattr(panel, role).shape[1]), codes)


def _at(panel: Panel, column: np.ndarray, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """`[S, T, column]`, and NaN where a series has no row."""
    inside = (steps >= 0) & (steps < np.diff(panel.offsets)[series, None])
    return np.where(inside[..., None], column[(panel.offsets[series, None] + steps) * inside], np.nan)


def _with_stand_ins(panel: Panel, series: np.ndarray, steps: np.ndarray, delay: int) -> tuple[np.ndarray, np.ndarray]:
    """`[S, T, N]` twice: what each series adds to a sum, and where that is a real reading.

    One empty reading must not look like a fall in the sum. No stand-in comes from a later step, which would leak.
    """
    values = _at(panel, panel.targets, series, np.where(steps < panel.ends[series, None], steps, -1))
    if (read := values == values).all():
        return values, read
    place = np.arange(steps.shape[1])[:, None]
    latest = np.maximum.accumulate(place * read, axis=1)
    age, grid = place - latest, panel.timeline.grid
    empty = age > delay
    if panel.absent is not None and (cycle := (reach(grid, [(WEEK, 2)]) or reach(grid, [(DAY, 2)])) // 2):
        now, before = (_at(panel, panel.absent, series, steps - lag) == 1 for lag in (0, cycle))
        empty |= now & before & (age < cycle)  # it is closed at this time of the week
    return np.where(empty, np.nan, np.take_along_axis(values, latest, axis=1)), read
