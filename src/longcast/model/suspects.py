"""Warnings about readings that are probably not what they seem."""

import warnings

import numpy as np

from longcast.data import wild
from longcast.data.panel import Origins, Panel
from longcast.errors import LongcastWarning
from longcast.ingest.guesses import USUAL_CODES, suspicious_code
from longcast.model.fitted import Fitted
from longcast.model.sizes import unlike_the_fit

MOST_CHECKED = 64  # last readings; each costs a forecast
SURPRISE = 4.0  # a reading is far outside its forecast at so many widths of the interval from the median


def warn_of_suspects(fitted: Fitted, panel: Panel) -> None:
    if message := _code(fitted, panel) or unlike_the_fit(fitted, panel) or _last_reading(fitted, panel):
        warnings.warn(message, LongcastWarning, stacklevel=4)


def _code(fitted: Fitted, panel: Panel) -> str | None:
    extremes = np.stack([reduce(panel.targets, axis=0, initial=np.nan) for reduce in (np.fmin.reduce, np.fmax.reduce)])
    for target in np.flatnonzero(np.isin(extremes, USUAL_CODES).any(0)).tolist():
        if (code := suspicious_code(panel.targets[:, target])) in USUAL_CODES:
            rows = np.flatnonzero(panel.targets[:, target] == code)
            series = int(panel.series_at(rows[-1]))
            return (
                f"{_reading(fitted, panel, series, rows[-1] - panel.offsets[series], target)}, which looks like a code "
                f"for a missing value ({len(rows):,} of the latest rows). If it is one, give missing={code:g}."
            )
    return None


def _last_reading(fitted: Fitted, panel: Panel) -> str | None:
    """A season or a known input may explain a reading that is unlike its neighbours, so the model has the last word."""
    far = wild.distances(panel, panel.last_origins, wild.RECENT)[0]
    series = np.flatnonzero((far > wild.FENCE).any(1))
    series = np.sort(series[np.argsort(-far[series].max(1), kind="stable")[:MOST_CHECKED]])
    if not len(series):
        return None
    earlier = Origins(series, panel.ends[series] - 2)
    forecast = fitted.forecast(panel, earlier, 1)
    miss = np.abs(panel.after(earlier, 1) - forecast.median)[:, 0]
    surprising = np.argwhere((far[series] > wild.FENCE) & (miss > SURPRISE * np.ptp(forecast.values[:, 0], axis=-1)))
    if not len(surprising):
        return None
    place, target = surprising[0]
    others = f" So do {len(surprising) - 1:,} more last readings." if len(surprising) > 1 else ""
    return (
        f"{_reading(fitted, panel, series[place], earlier.step[place] + 1, target)}, its last reading, which lies far "
        f"from the {forecast.median[place, 0, target]:.4g} that was expected.{others} If a reading is wrong or its "
        "period is unfinished, correct it or leave it out."
    )


def _reading(fitted: Fitted, panel: Panel, series: int, step: int, target: int) -> str:
    name, value = fitted.schema.layout.roles.target[target], panel.targets[panel.offsets[series] + step, target]
    return f"Column {name!r} holds {value:g} for {panel.timeline.name(series)} at {panel.timeline.when(series, step)}"
