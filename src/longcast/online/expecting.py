"""A stream's new readings beside what it expected of them, whether or not anyone asked for a forecast.

One forecast is made every `STRIDE` steps, for `SPAN` steps. Its first steps judge single readings. Its others judge
their level, which a model that follows a shift would hide from any later forecast.

Axes: S series, T steps, N targets, P forecasts.
"""

from typing import NamedTuple

import numpy as np

from longcast.data.panel import Origins
from longcast.layers.quantiles import normal_quantiles
from longcast.model.fitted import Fitted
from longcast.online.history import History

STRIDE, SPAN = 6, 24
LOOKS_BACK = SPAN + STRIDE  # from a new reading to the oldest forecast that it needs
FEWEST_STEPS = 12  # of history before a forecast, and of readings that show a level
MOVEMENT_STEPS, LEAST_SPREAD = 64, 0.3  # no forecast is taken for surer than this share of a series' usual step
Expected = dict[str, dict[int, np.ndarray]]  # by series and the origin's tick: [SPAN, N, median or spread]


class Compared(NamedTuple):
    """`[S, T, N]` each, where T ends at each series' last settled step. NaN marks what cannot be said."""

    actual: np.ndarray
    forecast: np.ndarray
    score: np.ndarray  # the error, in the forecast's deviations
    earlier_forecast: np.ndarray  # made `SPAN` steps before; at every `STRIDE`th step only
    level_score: np.ndarray  # the median of that forecast's scores, after its first `STRIDE`


def compare(
    fitted: Fitted, history: History, labels: list[str], due: np.ndarray, held: Expected
) -> tuple[Compared, Expected]:
    """At the `[S, T]` steps that are due. Also the forecasts that will be needed again, as those `held` were."""
    tracks, stride = [history.tracks[name] for name in labels], history.grid.stride
    width = due.shape[1] + SPAN  # the first forecast that counts may be so much older
    starts = np.array([history.settled(track) for track in tracks]) - width
    ticks = (np.array([track.first for track in tracks]) + starts * stride)[:, None] + np.arange(width) * stride
    actual = np.pad(history.last_readings(labels, width), ((0, 0), (0, SPAN), (0, 0)), constant_values=np.nan)

    wanted = np.pad(due, ((0, 0), (SPAN, SPAN)))
    needed = np.any([wanted[:, lead : lead + width] for lead in (*range(1, STRIDE + 1), SPAN)], axis=0)
    possible = (ticks // stride % STRIDE == 0) & (starts[:, None] + np.arange(width) >= FEWEST_STEPS - 1)
    series, place = np.nonzero(needed & possible)
    keys = list(zip([labels[number] for number in series], ticks[series, place].tolist(), strict=True))
    expected = {name: dict(held.get(name, {})) for name in labels}
    if lacking := [index for index, (name, tick) in enumerate(keys) if tick not in expected[name]]:
        made = _forecasts(fitted, history, [keys[index][0] for index in lacking], (starts[series] + place)[lacking])
        for index, values in zip(lacking, made, strict=True):
            expected[keys[index][0]][keys[index][1]] = values.copy()
    values = np.array([expected[name][tick] for name, tick in keys]).reshape(len(keys), SPAN, actual.shape[2], 2)

    ahead = place[:, None] + np.arange(1, SPAN + 1)
    scores = (actual[series[:, None], ahead] - values[..., 0]) / values[..., 1]
    forecast, score, earlier_forecast, level_score = np.full((4, *actual.shape), np.nan)
    forecast[series[:, None], ahead[:, :STRIDE]] = values[:, :STRIDE, :, 0]
    score[series[:, None], ahead[:, :STRIDE]] = scores[:, :STRIDE]
    earlier_forecast[series, ahead[:, -1]] = values[:, -1, :, 0]
    level_score[series, ahead[:, -1]] = _median(scores[:, STRIDE:])

    oldest = dict(zip(labels, ticks[:, -SPAN].tolist(), strict=True))
    kept = {name: {t: x for t, x in own.items() if t >= oldest[name]} for name, own in expected.items()}
    arrays = actual, forecast, score, earlier_forecast, level_score
    # Known inputs arrive with their readings, so a forecast that reads them must be made again.
    return Compared(*(array[:, SPAN:width] for array in arrays)), {} if history.schema.known else kept


def _forecasts(fitted: Fitted, history: History, labels: list[str], steps: np.ndarray) -> np.ndarray:
    """`[P, SPAN, N, median or spread]`, from these steps of these series."""
    own = history.only(labels)
    panel = own.panel(fitted.steps_ahead(SPAN))
    origins = Origins(own.keys.index.get_indexer(labels), steps)
    forecast = fitted.forecast(panel, origins, SPAN)
    normal = np.ptp(normal_quantiles(forecast.levels))
    deviation = np.ptp(forecast.values, axis=-1) / (normal or 1)
    moves = np.abs(np.diff(panel.before(origins, MOVEMENT_STEPS), axis=1))
    movement = np.nansum(moves, axis=1) / np.count_nonzero(~np.isnan(moves), axis=1).clip(1)
    least = LEAST_SPREAD * movement[:, None] + 1e-6 * np.abs(forecast.median) + 1e-100
    return np.stack([forecast.median, np.maximum(deviation, least)], axis=-1)


def _median(scores: np.ndarray) -> np.ndarray:
    """`[P, N]` from `[P, T, N]`."""
    ordered, count = np.sort(scores, axis=1), np.count_nonzero(~np.isnan(scores), axis=1, keepdims=True)
    middle = np.take_along_axis(ordered, np.concatenate([(count - 1) // 2, count // 2], axis=1), axis=1).mean(axis=1)
    return np.where(count[:, 0] >= FEWEST_STEPS, middle, np.nan)
