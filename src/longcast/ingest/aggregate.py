"""Combining transactions or uneven readings into one row for each series and step."""

import logging
from typing import Literal

import numpy as np
import pandas as pd
from pandas.tseries import offsets

from longcast.data.grid import DAY, HOUR, MINUTE, WEEK, Grid, local_clock
from longcast.data.panel import spread_out
from longcast.errors import LongcastError
from longcast.ingest.coverage import Coverage
from longcast.ingest.frequency import months_in, parse_freq, stated_grid
from longcast.ingest.roles import Roles, is_category
from longcast.ingest.rows import Rows, number_series, place
from longcast.ingest.totals import total_rows
from longcast.tables import Reading, find_column, parse_numbers

log = logging.getLogger("longcast")
Aggregate = Literal["sum", "mean", "median", "min", "max", "first", "last"]


def aggregated(
    frame: pd.DataFrame, roles: Roles, times: pd.Index, freq: str | int | None, how: Aggregate, reading: Reading
) -> pd.DataFrame:
    """Targets are combined by `how`, numeric inputs by their mean, and other inputs by their last value."""
    if freq is None:
        raise LongcastError(f"aggregate={how!r} needs the length of a step. Add freq= (--freq), such as 'D' or 'h'.")
    if (totals := total_rows(frame, roles, reading)).any():
        log.info("Left out %s rows that total the others.", f"{totals.sum():,}")
        frame, times = frame[~totals], times[~totals]
    series, keys = number_series(frame, roles.id)
    columns, rules, present = {}, {}, {name.strip().casefold() for name in frame.columns}
    for name in (*roles.target, *roles.inputs, *([roles.weight] if roles.weight else [])):
        if name in roles.id or name.strip().casefold() not in present:
            continue  # whoever needs an absent column asks for it; a table of future inputs lacks most
        column = frame[find_column(frame, name)]
        numeric = name in roles.target or not (name in roles.categorical + roles.static or is_category(column, reading))
        columns[name] = parse_numbers(column, reading) if numeric else column.array
        rules[name] = how if name in roles.target else "mean" if numeric else "last"
    order, labels = times.argsort(kind="stable"), step_labels(times, freq)
    groups = pd.DataFrame(columns, range(len(frame))).take(order).groupby([series[order], labels[order]])
    result = pd.DataFrame(
        {
            name: groups[name].sum(min_count=1) if rule == "sum" else groups[name].agg(rule)
            for name, rule in rules.items()
        },
        groups.size().index,
    )
    owners, steps = result.index.get_level_values(0).to_numpy(), result.index.get_level_values(1).rename(roles.time)
    rows = place(steps, owners, keys, aggregated_grid(freq, steps), stated=True)
    timeline, step, result = rows.timeline, rows.step, result.reset_index(drop=True)
    targets = [name for name in roles.target if name in result]
    recorded = order[np.any([~np.isnan(columns[name][order]) for name in targets], axis=0)] if targets else order[:0]
    if len(recorded):
        ticks = timeline.grid.ticks(labels[recorded])[0]
        if how == "sum":
            owners, step, result = _with_zeros(rows, result, ticks.max(), targets, roles.weight)
        if isinstance(times, pd.DatetimeIndex):
            coverage = Coverage(series[recorded], local_clock(times[recorded]), ticks, timeline.grid)
            partial = coverage.partial(owners, timeline.ticks(owners, step), first=how != "last", last=how != "first")
            if partial.any():
                log.info(
                    "%s steps that the table covers only in part, or not at all, are masked.", f"{partial.sum():,}"
                )
                result.loc[partial, targets] = np.nan
    return pd.concat([timeline.frame(owners, step), result], axis=1)


def aggregated_grid(freq: str | int, times: pd.Index) -> Grid:
    """Steps of some hours begin by the local clock, so around a change of the clocks one is longer or shorter."""
    grid = stated_grid(freq, times)
    if grid.clock == "days":
        return grid.replace(ending=_at_end(freq))
    length = int(grid.duration)
    if grid.clock != "elapsed" or not grid.zone or DAY % length or not HOUR % length or length % MINUTE:
        return grid
    return Grid(clock="slots", zone=grid.zone, slots=range(0, WEEK, length))


def _with_zeros(
    rows: Rows, result: pd.DataFrame, latest: int, targets: list[str], weight: str | None
) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Nothing recorded means nothing sold, from each series' first row to the `latest` tick. With series and steps."""
    lengths = np.maximum((latest - rows.timeline.first) // rows.timeline.grid.stride + 1, 0)
    empty = np.ones(lengths.sum(), bool)
    empty[((np.cumsum(lengths) - lengths)[rows.series] + rows.step)[rows.step < lengths[rows.series]]] = False
    series, step = (array[empty] for array in spread_out(lengths))
    zeros = pd.DataFrame(dict.fromkeys(targets, 0.0) | ({weight: 1.0} if weight in result else {}), range(len(step)))
    return np.append(rows.series, series), np.append(rows.step, step), pd.concat([result, zeros], ignore_index=True)


def _at_end(freq: str | int) -> bool:
    """Whether pandas labels such a step by its last day."""
    offset = parse_freq(freq)
    return isinstance(offset, offsets.Week) or offset.rule_code.partition("-")[0].endswith("E")


def step_labels(times: pd.Index, freq: str | int) -> pd.Index:
    """The step that each time falls in, under the label that pandas gives it: 'MS' the first day, 'W' the Sunday."""
    if not isinstance(times, pd.DatetimeIndex):
        return times - times % stated_grid(freq, times).stride
    offset = parse_freq(freq)
    if not (months_in(offset) or isinstance(offset, offsets.Day | offsets.Week | offsets.BusinessDay)):
        clock = times.tz_localize(None)
        if aggregated_grid(freq, times).slots:
            summer = np.ones(len(times), bool)
            return clock.floor(offset).tz_localize(times.tz, ambiguous=summer, nonexistent="shift_forward")
        return times - (clock - clock.floor(offset))  # by the local clock, yet keeping a repeated hour apart
    codes, days = pd.factorize(times.tz_localize(None).normalize())
    if isinstance(offset, offsets.Day):
        days = days.floor(offset)
    elif offset.n > 1:
        raise LongcastError(
            f"aggregate= cannot tell where steps of {freq!r} begin. Use 'W', 'MS', 'QS' or days ('14D')."
        )
    else:
        days = days.map(offset.rollforward if _at_end(freq) else offset.rollback)
    days = days.tz_localize(times.tz, ambiguous=np.ones(len(days), bool), nonexistent="shift_forward")
    return days.take(codes)
