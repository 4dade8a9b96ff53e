"""One result from those of several buckets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel, spread_out
from longcast.data.timeline import Timeline
from longcast.disk import scratch
from longcast.evaluation.folds import Extent
from longcast.ingest.left_out import together
from longcast.ingest.rows import number_series
from longcast.model.forecast import Result


def lightened(result: Result, steps: int) -> Result:
    """With no inputs, and no more of each series than its last `steps`, which is all that a picture shows."""
    panel, (series, step) = result.panel, result.origins
    cut = np.maximum(panel.ends - steps, 0)
    owner, place = spread_out(panel.ends - cut)
    targets = panel.targets[(panel.offsets[:-1] + cut)[owner] + place]
    light = _bare(panel.timeline.starting_at(cut), panel.ends - cut, targets)
    return replace(result, panel=light, origins=Origins(series, step - cut[series]), reporter=None)


def gathered(results: Sequence[Result]) -> Result:
    timeline, numbers = _joined([result.panel.timeline for result in results])
    ends = _in_order([result.panel.ends for result in results], numbers)
    panel = _bare(timeline, ends, scratch.empty((ends.sum(), len(results[0].targets))))
    for result, own in zip(results, numbers, strict=True):
        series, step = spread_out(result.panel.ends)
        panel.targets[panel.offsets[own[series]] + step] = result.panel.targets
    first, *others = (
        replace(result, panel=panel, origins=Origins(own[result.origins.series], result.origins.step))
        for result, own in zip(results, numbers, strict=True)
    )
    left_out = together([result.left_out for result in results])
    left_out = left_out.sort_values([*timeline.keys, "target"], ignore_index=True)
    return replace(first.merged(others), omitted=left_out)


def joined_extents(extents: Sequence[Extent]) -> Extent:
    timelines, starts, ends = zip(*extents, strict=True)
    timeline, numbers = _joined(timelines)
    return Extent(timeline, _in_order(starts, numbers), _in_order(ends, numbers))


def _joined(timelines: Sequence[Timeline]) -> tuple[Timeline, list[np.ndarray]]:
    """With the numbers that each one's series have in it."""
    ids = pd.concat([timeline.keys for timeline in timelines], ignore_index=True)
    series, keys = number_series(ids, tuple(ids.columns))
    numbers = np.split(series.astype(np.int64), np.cumsum([len(timeline.first) for timeline in timelines[:-1]]))
    return replace(timelines[0], keys=keys, first=_in_order([each.first for each in timelines], numbers)), numbers


def _in_order(parts: Sequence[np.ndarray], numbers: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts)[np.argsort(np.concatenate(numbers))]


def _bare(timeline: Timeline, ends: np.ndarray, targets: np.ndarray) -> Panel:
    nothing = np.empty((len(targets), 0), np.float32)
    return Panel(timeline, np.append(0, np.cumsum(ends)), ends, targets, nothing, nothing, nothing[: len(ends)])
