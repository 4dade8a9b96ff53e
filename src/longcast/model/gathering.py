"""One result from several, each of which has series of its own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel, spread_out
from longcast.data.timeline import Timeline, label
from longcast.disk import scratch
from longcast.ingest.future import Need
from longcast.ingest.left_out import besides, together
from longcast.ingest.rows import number_series
from longcast.ingest.source import Source
from longcast.ingest.supply import Future
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast, Result
from longcast.model.newcomers import from_likes
from longcast.model.showing import shown_history


def with_newcomers(fitted: Fitted, old: Forecast, offer: Source, need: Need) -> Forecast:
    """With the series that have rows ahead in `offer` and no history, as far as others are like them."""
    if old.is_whole or not len(old.values) or (isinstance(offer, Future) and (offer.issued or not offer.names_series)):
        return old
    steps = need.horizon if isinstance(need.horizon, int) else old.values.shape[1] - need.gap
    if (new := from_likes(fitted, old.panel, offer, steps)) is None:
        return old
    whole = gathered([lightened(old, shown_history(steps)), new])
    return replace(whole, omitted=besides(old.left_out, new.panel.timeline), history=old.history)


def lightened(result: Result, steps: int) -> Result:
    """With no inputs, and no more of each series than its last `steps`, which is all that a picture shows."""
    panel, (series, step) = result.panel, result.origins
    cut = np.maximum(panel.ends - steps, 0)
    owner, place = spread_out(panel.ends - cut)
    targets = panel.targets[(panel.offsets[:-1] + cut)[owner] + place]
    light = Panel.bare(panel.timeline.starting_at(cut), panel.ends - cut, targets)
    static, origins = partial(pd.DataFrame, result.static()), Origins(series, step - cut[series])
    return replace(result, panel=light, origins=origins, reporter=None, static=static, history=None)


def gathered(results: Sequence[Result]) -> Result:
    timeline, numbers = joined([result.panel.timeline for result in results])
    ends = in_order([result.panel.ends for result in results], numbers)
    panel = Panel.bare(timeline, ends, scratch.empty((ends.sum(), len(results[0].targets))))
    for result, own in zip(results, numbers, strict=True):
        series, step = spread_out(result.panel.ends)
        panel.targets[panel.offsets[own[series]] + step] = result.panel.targets
    steps = max(result.values.shape[1] for result in results)
    first, *others = (
        replace(_padded(result, steps), panel=panel, origins=Origins(own[result.origins.series], result.origins.step))
        for result, own in zip(results, numbers, strict=True)
    )
    left_out = together([result.left_out for result in results])
    left_out = left_out.sort_values([*timeline.keys, "target"], ignore_index=True)
    static = pd.concat([result.static() for result in results])
    static = static[~static.index.duplicated()]
    return replace(first.merged(others), omitted=left_out, static=partial(pd.DataFrame, static))


def _padded(result: Result, steps: int) -> Result:
    """Closed times make some horizons reach further than others."""
    if not (more := steps - result.values.shape[1]):
        return result

    def padded(array: np.ndarray) -> np.ndarray:
        return np.concatenate([array, np.full((len(array), more, *array.shape[2:]), np.nan)], axis=1)

    return result.mapped(padded)


def joined(timelines: Sequence[Timeline]) -> tuple[Timeline, list[np.ndarray]]:
    """With the numbers that each one's series have in it."""
    ids = pd.concat([timeline.keys for timeline in timelines], ignore_index=True)
    mixed = [name for name, column in ids.items() if pd.api.types.infer_dtype(column).startswith("mixed")]
    ids = ids.assign(**{name: ids[name].map(label) for name in mixed})
    series, keys = number_series(ids, tuple(ids.columns))
    numbers = np.split(series.astype(np.int64), np.cumsum([len(timeline.first) for timeline in timelines[:-1]]))
    return replace(timelines[0], keys=keys, first=in_order([each.first for each in timelines], numbers)), numbers


def in_order(parts: Sequence[np.ndarray], numbers: list[np.ndarray]) -> np.ndarray:
    """Where several have a series, the last one's value holds."""
    whole = np.empty(np.concatenate(numbers).max() + 1, parts[0].dtype)
    for part, own in zip(parts, numbers, strict=True):
        whole[own] = part
    return whole
