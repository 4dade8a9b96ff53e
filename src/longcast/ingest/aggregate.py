"""Combining transactions or uneven readings into one row for each series and step."""

from typing import Literal

import numpy as np
import pandas as pd
from pandas.tseries import offsets

from longcast.errors import LongcastError
from longcast.ingest.frequency import months_in, parse_freq, stated_grid
from longcast.ingest.roles import Roles, is_number
from longcast.ingest.rows import number_series, place
from longcast.tables import Reading, find_column, parse_numbers

Aggregate = Literal["sum", "mean", "median", "min", "max", "first", "last"]


def aggregated(
    frame: pd.DataFrame, roles: Roles, times: pd.Index, freq: str | int | None, how: Aggregate, reading: Reading
) -> pd.DataFrame:
    """Targets are combined by `how`, numeric inputs by their mean, and other inputs by their last value."""
    if freq is None:
        raise LongcastError(f"aggregate={how!r} needs the length of a step. Add freq= (--freq), such as 'D' or 'h'.")
    series, keys = number_series(frame, roles.id)
    columns, rules, present = {}, {}, {name.strip().casefold() for name in frame.columns}
    for name in (*roles.target, *roles.inputs, *([roles.weight] if roles.weight else [])):
        if name in roles.id or name.strip().casefold() not in present:
            continue  # whoever needs an absent column asks for it; a table of future inputs lacks most
        column = frame[find_column(frame, name)]
        numeric = name in roles.target or (is_number(column) and name not in roles.categorical + roles.static)
        columns[name] = parse_numbers(column, reading) if numeric else column.array
        rules[name] = how if name in roles.target else "mean" if numeric else "last"
    order = times.argsort(kind="stable")
    groups = pd.DataFrame(columns, range(len(frame))).take(order).groupby([series[order], _labels(times, freq)[order]])
    result = pd.DataFrame(
        {
            name: groups[name].sum(min_count=1) if rule == "sum" else groups[name].agg(rule)
            for name, rule in rules.items()
        },
        groups.size().index,
    )
    series, times = result.index.get_level_values(0).to_numpy(), result.index.get_level_values(1).rename(roles.time)
    rows = place(times, series, keys, stated_grid(freq, times), stated=True)
    result = pd.concat([rows.timeline.frame(series, rows.step), result.reset_index(drop=True)], axis=1)
    targets = [name for name in roles.target if name in result]
    if how != "sum" or not targets:
        return result

    # Nothing recorded means nothing sold, from each series' first row to the table's last target.
    timeline, recorded = rows.timeline, result[targets].notna().any(axis=1).to_numpy()
    latest = timeline.ticks(series, rows.step)[recorded].max(initial=timeline.first.min())
    lengths = np.maximum((latest - timeline.first) // timeline.grid.stride + 1, 0)
    offset = np.cumsum(lengths) - lengths
    empty = np.ones(lengths.sum(), bool)
    empty[(offset[series] + rows.step)[rows.step < lengths[series]]] = False
    idle = np.repeat(np.arange(len(keys)), lengths)[empty]
    zeros = timeline.frame(idle, np.flatnonzero(empty) - offset[idle]).assign(**dict.fromkeys(targets, 0.0))
    if roles.weight in result:
        zeros[roles.weight] = 1.0
    return pd.concat([result, zeros], ignore_index=True)


def _labels(times: pd.Index, freq: str | int) -> pd.Index:
    """The step that each time falls in, under the label that pandas gives it: 'MS' the first day, 'W' the Sunday."""
    if not isinstance(times, pd.DatetimeIndex):
        return times - times % stated_grid(freq, times).stride
    offset = parse_freq(freq)
    if not (months_in(offset) or isinstance(offset, offsets.Day | offsets.Week | offsets.BusinessDay)):
        clock = times.tz_localize(None)
        return times - (clock - clock.floor(offset))  # by the local clock, yet keeping a repeated hour apart
    codes, days = pd.factorize(times.tz_localize(None).normalize())
    if isinstance(offset, offsets.Day):
        days = days.floor(offset)
    elif offset.n > 1:
        raise LongcastError(
            f"aggregate= cannot tell where steps of {freq!r} begin. Use 'W', 'MS', 'QS' or days ('14D')."
        )
    else:
        at_end = isinstance(offset, offsets.Week) or offset.rule_code.partition("-")[0].endswith("E")
        days = days.map(offset.rollforward if at_end else offset.rollback)
    days = days.tz_localize(times.tz, ambiguous=np.ones(len(days), bool), nonexistent="shift_forward")
    return days.take(codes)
