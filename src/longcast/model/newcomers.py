"""Forecasts for series that have no history yet, from those with the most alike static inputs.

Axes: S new series, K of their nearest series, H steps ahead, N targets, Q quantile levels.
"""

import warnings

import numpy as np

from longcast.data.panel import UNKNOWN, Origins, Panel
from longcast.data.problem import MAX_HORIZON
from longcast.data.timeline import Timeline
from longcast.disk import scratch
from longcast.ingest.schema import Schema
from longcast.ingest.source import Source
from longcast.ingest.supply import naming_the_future_table
from longcast.layers.quantiles import normal_quantiles
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast

NEAREST = 16
AS_NEAR = 0.2  # a distance beyond the nearest's; a category that differs is 1, as are two standard deviations


def from_likes(fitted: Fitted, panel: Panel, offer: Source, horizon: int) -> Forecast | None:
    """For the series of `offer` that have rows after the panel's last cutoff, no values in it, and likes."""
    schema, rows, old = fitted.schema, offer.rows, panel.last_origins.take(panel.ends > 0)
    if not schema.static or fitted.problem.irregular or len(old.series) < 2:
        return None
    place = panel.timeline.labels().get_indexer(rows.timeline.labels())
    if not (is_new := (place < 0) | (panel.ends[place] == 0)).any():
        return None
    cutoffs = panel.timeline.ticks(*old)
    named = np.flatnonzero(is_new[rows.series])
    ticks = panel.timeline.grid.ticks(rows.timeline.times(rows.series[named], rows.step[named]))[0]
    wanted = ticks > cutoffs.max() + fitted.problem.gap * panel.timeline.grid.stride
    named, ticks = named[wanted], ticks[wanted]
    first = np.full(len(place), np.iinfo(np.int64).max)
    np.minimum.at(first, rows.series[named], ticks)

    stride = panel.timeline.grid.stride
    old = old.take(cutoffs > cutoffs.max() - horizon * stride)  # one that has ended says little of today
    static = _static(schema, offer, np.where(place[:, None] < 0, np.nan, panel.static[place]))
    new = np.flatnonzero(first <= cutoffs.max() + (MAX_HORIZON - 2 * horizon) * stride)
    found = {series: likes for series in new if (likes := _likes(schema, panel.static[old.series], static[series]))}
    if not found:
        return None
    new = np.array(list(found))
    nearest, alike = map(np.array, zip(*found.values(), strict=True))

    lead = (ticks - first[rows.series[named]]) // stride
    used = np.isin(rows.series[named], new) & (lead < horizon)
    where = np.searchsorted(new, rows.series[named[used]]), lead[used]
    known = np.full((len(new), horizon, len(schema.known)), np.nan, np.float32)
    with naming_the_future_table():
        for column, encoder in enumerate(schema.known):
            known[(*where, column)] = encoder.encode(offer, named[used])

    # Each starts from the step before its first, at which it has no reading.
    timeline = Timeline(rows.timeline.take(new).keys, panel.timeline.grid, first[new] - stride, panel.timeline.like)
    values = np.empty((len(new), horizon, fitted.problem.targets, len(fitted.output.levels)))
    for block in scratch.blocks(len(new), NEAREST * (fitted.history + horizon) * fitted.problem.targets):
        origins = old.take(nearest[block].ravel())
        theirs, highest = _in_their_place(fitted, panel, origins, first[new[block]], known[block], static[new[block]])
        values[block] = np.minimum(_pooled(theirs, alike[block], fitted.output.levels), highest)
    if isinstance(lowest := fitted.request.lower_bound, float):
        values = np.maximum(values, lowest)
    bare = Panel.bare(timeline, np.ones(len(new), np.int64), np.full((len(new), fitted.problem.targets), np.nan))
    targets, levels = schema.layout.roles.target, fitted.output.levels
    return Forecast(bare, bare.last_origins, values, targets, levels, fitted.request.quantiles)


def _static(schema: Schema, offer: Source, otherwise: np.ndarray) -> np.ndarray:
    """`[series, input]`, and NaN where a value is not given, or is a category that training never saw."""
    present = [index for index, encoder in enumerate(schema.static) if offer.has(encoder.name)]
    given = schema.replace(static=[schema.static[index] for index in present]).static_inputs(offer)
    otherwise[:, present] = np.where(np.isnan(given), otherwise[:, present], given)
    return np.where((otherwise == UNKNOWN) & [encoder.slots > 0 for encoder in schema.static], np.nan, otherwise)


def _likes(schema: Schema, theirs: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """`[K]` twice: the nearest series, and which of them are about as near as the first. None if none is like it."""
    gaps = np.where([encoder.slots > 0 for encoder in schema.static], theirs != own, np.abs(theirs - own) / 2)
    distance = np.fmin(gaps, 1)[:, ~np.isnan(own)].sum(axis=1)
    nearest = np.argsort(distance, kind="stable")[:NEAREST]
    if len(nearest) < 2 or distance.min() >= np.count_nonzero(~np.isnan(own)):
        return None
    return nearest, distance[nearest] <= distance.min() + AS_NEAR


def _in_their_place(
    fitted: Fitted, panel: Panel, origins: Origins, first: np.ndarray, known: np.ndarray, static: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`[S, K, H, N, Q]`: the nearest's forecasts, had they a new one's dates and inputs; `[S, H, N, 1]` bounds."""
    count, horizon, inputs = known.shape
    owner = np.arange(count).repeat(len(origins.series) // count)
    wait = (first[owner] - panel.timeline.ticks(*origins)) // panel.timeline.grid.stride - 1
    steps, leads = int(wait.max()) + horizon, wait[:, None] + np.arange(horizon)
    windows = panel.excerpt(origins, fitted.history, fitted.predictor.steps_ahead(steps))
    windows.known[windows.offsets[:-1, None] + fitted.history + leads, :inputs] = known[owner]
    np.copyto(windows.static, static[owner], where=~np.isnan(static[owner]))
    windows = fitted.schema.dated(windows)
    forecast = fitted.forecast(windows, windows.last_origins, steps)
    forecast.hide(panel.moments(panel.ends)[0][origins.series, None] == 0)
    highest = fitted.output.bounds(windows, windows.last_origins, fitted.problem.lookback, steps).upper
    both = forecast.values, np.broadcast_to(highest.numpy(), forecast.median.shape)[..., None]
    values, bounds = (x[np.arange(len(owner))[:, None], leads].reshape(count, -1, horizon, *x.shape[2:]) for x in both)
    return values, bounds.max(axis=1)


def _pooled(theirs: np.ndarray, alike: np.ndarray, levels: tuple[float, ...]) -> np.ndarray:
    """`[S, H, N, Q]`: the likes' middle, with their own uncertainty and with how much they differ from each other."""
    # Sizes differ by factors, so they are pooled as logarithms.
    positive = np.fmin.reduce(theirs, axis=(1, 2, 4))[:, None, :, None] >= 0
    theirs = np.where(positive[:, None], np.log1p(np.abs(theirs)), theirs)
    medians = theirs[..., levels.index(0.5), None]
    peers = alike | (alike.sum(axis=1, keepdims=True) < 2)  # one like cannot show how much likes differ
    only_alike, only_peers = (np.where(mask, 1, np.nan)[..., None, None, None] for mask in (alike, peers))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a target that none of them has
        centre = np.nanmedian(medians * only_alike, axis=1)
        within = np.nanmean((theirs - medians) * only_alike, axis=1)
        between = np.nan_to_num(np.nanstd(medians * only_peers, axis=1, ddof=1))
    count, normal = peers.sum(axis=1)[:, None, None, None], np.array(normal_quantiles(levels))
    values = centre + np.sign(normal) * np.hypot(within, between * _student(normal, count - 1) * np.sqrt(1 + 1 / count))
    return np.where(positive, np.expm1(values.clip(0, 700)), values)


def _student(normal: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Student's quantiles from the normal ones, by the Cornish-Fisher expansion."""
    square = normal**2
    return normal * (1 + (square + 1) / (4 * freedom) + (5 * square**2 + 16 * square + 3) / (96 * freedom**2))
