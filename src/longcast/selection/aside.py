"""Where a member of the blend steps aside, because the held-out data may never have shown it up there.

A model that cannot read inputs has no say on the rare steps where a known input leaves its usual value, such as a
holiday or a promotion. And one that has not met wild readings in its training has none where its window holds one.

Axes: M members, O origins, H steps ahead, N targets, Q quantile levels.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from longcast.data import wild
from longcast.data.panel import Origins, Panel
from longcast.predictors.base import Predictor
from longcast.predictors.zero.config import TimerXLZero

USUAL_SHARE, MOST_ROWS, MOST_STEPS = 0.8, 2**20, 4096


def step_aside(
    forecasts: np.ndarray, members: Sequence[Predictor[Any]], panel: Panel, origins: Origins, usual: np.ndarray
) -> None:
    """In `[M, O, H, N, Q]`, give such a member's forecasts the values of the first member that is fit to speak."""
    reads = ["known" in member.config.roles for member in members]
    if any(reads) and not all(reads):
        special = _events(panel, origins, forecasts.shape[2], usual)
        for blind in np.flatnonzero(np.logical_not(reads)):
            forecasts[blind, special] = forecasts[reads.index(True), special]

    hardy = [is_hardy(member) for member in members]
    if any(hardy) and not all(hardy):
        others = [index for index in range(len(members)) if not hardy[index]]
        steps = min(max(members[index].problem.lookback for index in others), MOST_STEPS)
        origin, target = np.nonzero(_fooled(panel, origins, steps, usual))
        for index in others:
            forecasts[index, origin, :, target] = forecasts[hardy.index(True), origin, :, target]


def is_hardy(member: Predictor[Any]) -> bool:
    """Whether it is the prior, which has met wild readings, or an ensemble that falls back on it."""
    return isinstance(member.config, TimerXLZero) or any(map(is_hardy, getattr(member, "members", ())))


def usual_values(panel: Panel) -> np.ndarray:
    """`[input]`: the value that each known input nearly always has, or NaN if it has none."""
    usual = np.full(panel.known.shape[1], np.nan, np.float32)
    rows = len(panel.known)
    some = slice(None) if rows <= MOST_ROWS else np.sort(np.random.default_rng(0).integers(rows, size=MOST_ROWS))
    for index, column in enumerate(panel.known[some].T):
        column = column[~np.isnan(column)]
        if len(column) and np.mean(column == (median := np.median(column))) >= USUAL_SHARE:
            usual[index] = median
    return usual


def _is_event(panel: Panel, rows: np.ndarray, usual: np.ndarray) -> np.ndarray:
    has_usual = np.flatnonzero(~np.isnan(usual))
    rows = rows.clip(max=len(panel.known) - 1)
    return (np.abs(panel.known[rows[..., None], has_usual] - usual[has_usual]) > 0).any(axis=-1)


def _events(panel: Panel, origins: Origins, horizon: int, usual: np.ndarray) -> np.ndarray:
    """`[O, H]`."""
    rows = (panel.offsets[origins.series] + origins.step)[:, None] + np.arange(1, horizon + 1)
    known = panel.known_at(rows.clip(max=len(panel.known) - 1), origins)  # as they had been issued by then
    return (np.abs(known - usual) > 0).any(axis=-1) & (rows < panel.offsets[origins.series + 1, None])


def _fooled(panel: Panel, origins: Origins, steps: int, usual: np.ndarray) -> np.ndarray:
    """`[O, N]`: the last reading is wild, or one outweighs all the rest in the variance. Events are not wild."""

    def is_event(rows: np.ndarray) -> np.ndarray:
        return _is_event(panel, rows, usual)

    last = wild.distances(panel, origins, min(steps, wild.RECENT), is_event).last
    farthest, count = wild.distances(panel, origins, steps, is_event)[1:]
    return (last > wild.FENCE) | (farthest > np.maximum(np.sqrt(count) / 2, 2 * wild.FENCE))
