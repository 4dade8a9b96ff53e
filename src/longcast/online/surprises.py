"""Naming the readings that should not be: far from their forecast, on another level, or stuck.

Axes: S series, T steps, N targets, B bins.
"""

import logging
from copy import copy
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from longcast.errors import LongcastError
from longcast.model.fitted import Fitted
from longcast.online import tails
from longcast.online.drift import MEMORY_STEPS, USUAL_WINDOWS, is_drifting
from longcast.online.expecting import SPAN, STRIDE, Compared, Expected, compare
from longcast.online.history import History

log = logging.getLogger("longcast")
KINDS = ("outlier", "shift", "stuck")
FALSE_ALARMS = 0.0001  # for each step of a series, over all its targets
MOST_KEPT = 10_000  # surprises
STEPS_AN_UPDATE, FEWEST_STEPS = 20_000, 2 * SPAN  # that are judged: of all its series, and of each
LEARNT_UP_TO = 1.25  # times the limit, so that real faults raise it only slowly
EVENT_STEPS = 12  # an outlier so soon after an upset is of the same event
FEWEST_REPEATS, FEWEST_ERRORS = 5, 32  # to call a sensor stuck, and to know its usual error
SENSOR = np.dtype(  # what is known of one target of one series
    [
        ("judged", "<i8"),  # the tick of its last reading
        ("last", "<f8"),
        ("run", "<f8"),  # how often that has been repeated
        ("readings", "<f8"),
        ("runs", "<f8"),  # that have ended
        ("repeats", "<f8"),  # in those
        ("errors", "<f8"),  # how many make up `usual`
        ("usual", "<f8"),
        ("recent", "<f8"),
        ("upsets", "<i8"),  # a bit for each of the latest steps, the newest lowest: an outlier or a shift
        ("raised", "?", len(KINDS)),
        ("drifting", "?"),
    ]
)


class Surprise(NamedTuple):
    series: str
    instant: int
    target: int
    kind: int
    actual: float
    forecast: float


class Sentry:
    """The limits are learnt for each target, over all the series. An alarm is listed once, when it begins."""

    def __init__(self, targets: int, false_alarms: float, threshold: float) -> None:
        self.threshold = threshold
        self.rate = false_alarms / (targets * len(KINDS))  # for each step, target and kind
        self.single_counts = self.level_counts = tails.no_counts(targets)  # [N, B]
        self.sensors: dict[str, np.ndarray] = {}  # [N]
        self.expected: Expected = {}
        self.found: tuple[Surprise, ...] = ()
        self.totals = (0,) * len(KINDS)

    def copy(self) -> Self:
        twin = copy(self)
        twin.sensors, twin.expected = dict(self.sensors), dict(self.expected)
        return twin

    def forget(self, labels: set[str]) -> None:
        self.found = tuple(surprise for surprise in self.found if surprise.series not in labels)
        for name in labels:
            self.sensors.pop(name, None)
            self.expected.pop(name, None)

    def learn(self, fitted: Fitted, history: History) -> None:
        """What is usual, from the end of a history that is taken to be healthy."""
        if not self.rate or not history.tracks:
            return
        self.sensors = {name: _new_sensors(history, name, history.settled(t)) for name, t in history.tracks.items()}
        steps = STRIDE * min(fitted.predictor.affordable_windows, USUAL_WINDOWS)
        labels = list(history.tracks)[:: -(-len(history.tracks) * FEWEST_STEPS // steps)]
        due = np.ones((len(labels), steps // len(labels)), bool)
        compared, _ = compare(fitted.before_refit, history, labels, due, {})
        self._count(np.abs(compared.score), np.abs(compared.level_score))
        for name, errors in zip(labels, np.abs(compared.actual - compared.forecast), strict=True):
            sensors = self.sensors[name]
            sensors["errors"] = np.count_nonzero(~np.isnan(errors), axis=0)
            sensors["usual"] = sensors["recent"] = np.nansum(errors, axis=0) / sensors["errors"].clip(1)

    def judge(self, fitted: Fitted, history: History, firsts: dict[str, int]) -> None:
        """The readings that are each target's newest, of series whose update began at these ticks."""
        if not self.rate:
            return
        labels, stride = list(firsts), history.grid.stride
        tracks = [history.tracks[name] for name in labels]
        ends = np.array([history.settled(track) for track in tracks])
        lasts = np.array([track.first for track in tracks]) + (ends - 1) * stride
        counts = (lasts - np.array(list(firsts.values()))) // stride + 1 + STRIDE  # absent steps just before count too
        width = int(np.clip(counts.max(), 1, most_steps(len(labels))))
        for name, end in zip(labels, ends.tolist(), strict=True):
            if name not in self.sensors:
                self.sensors[name] = _new_sensors(history, name, max(end - width, 0))
        sensors = np.array([self.sensors[name] for name in labels], SENSOR)

        ticks = lasts[:, None] + np.arange(1 - width, 1) * stride
        read = ~np.isnan(history.last_readings(labels, width))
        due = (ticks[..., None] > sensors["judged"][:, None]) & np.logical_or.accumulate(read[:, ::-1], 1)[:, ::-1]
        try:
            compared, expected = compare(fitted, history, labels, due.any(axis=2), self.expected)
        except LongcastError as fault:  # the rows are sound, so a forecast that fails must not refuse them
            log.warning("The stream could not look for surprises. %s", fault)
            return
        found = []
        for step in np.flatnonzero(due.any(axis=(0, 2))):
            now = Compared(*(np.where(due[:, step], array[:, step], np.nan) for array in compared))
            instants = history.grid.clock_at(ticks[:, step]) if history.grid.slots else ticks[:, step]
            for series, target, kind in np.argwhere(self._alarms(sensors, now, due[:, step])).tolist():
                forecast = now.earlier_forecast if KINDS[kind] == "shift" else now.forecast
                values = float(sensors["last"][series, target]), float(forecast[series, target])
                found.append(Surprise(labels[series], int(instants[series]), target, kind, *values))
            np.copyto(sensors["judged"], ticks[:, step, None], where=due[:, step])
        self.sensors.update(zip(labels, map(np.copy, sensors), strict=True))
        self.expected.update(expected)
        if found:
            self.found = (*self.found, *found)[-MOST_KEPT:]
            self.totals = tuple((self.totals + np.bincount([one.kind for one in found], minlength=len(KINDS))).tolist())

    def table(self, history: History) -> pd.DataFrame:
        rows, grid = pd.DataFrame(self.found, columns=Surprise._fields), history.grid
        instants = rows["instant"].to_numpy(np.int64)
        columns = {
            history.like.name: grid.times(grid.slots_before(instants) if grid.slots else instants, history.like),
            "target": pd.Index(history.schema.layout.roles.target).take(rows["target"].to_numpy(int)),
            "surprise": pd.Index(KINDS).take(rows["kind"].to_numpy(int)),
            **{name: rows[name].to_numpy(float) for name in ("actual", "forecast")},
        }
        return pd.concat([history.keys.loc[rows["series"]].reset_index(drop=True), pd.DataFrame(columns)], axis=1)

    def drift_table(self, history: History) -> pd.DataFrame:
        targets = history.schema.layout.roles.target
        unknown = np.zeros(len(targets), SENSOR)
        sensors = np.array([self.sensors.get(name, unknown) for name in history.tracks], SENSOR).ravel()
        ratio = np.divide(sensors["recent"], sensors["usual"], out=np.ones(len(sensors)), where=sensors["usual"] > 0)
        keys = history.keys.take(np.arange(len(history.keys)).repeat(len(targets))).reset_index(drop=True)
        columns = {"target": targets * len(history.keys), "ratio": ratio, "detected": sensors["drifting"]}
        return pd.concat([keys, pd.DataFrame(columns)], axis=1)

    def _alarms(self, sensors: np.ndarray, now: Compared, due: np.ndarray) -> np.ndarray:
        """`[S, N, kind]`: those that begin at this step. The `[S, N]` sensors take it in."""
        single, level, raised = np.abs(now.score), np.abs(now.level_score), sensors["raised"].copy()
        upsets = sensors["upsets"] << 1
        lately, at_origin = ((upsets >> steps) % 2**EVENT_STEPS > 0 for steps in (0, SPAN))
        level[at_origin] = np.nan  # a forecast that began in an upset proves nothing
        single_limit = tails.limits(self.single_counts, self.rate)
        outlier, shift = single > single_limit, np.zeros_like(due)
        if not np.isnan(level).all():
            level_limit = tails.limits(self.level_counts, self.rate * STRIDE)
            shift = level > level_limit
            level = np.minimum(level, LEARNT_UP_TO * level_limit)
        np.copyto(sensors["upsets"], (upsets | outlier | shift) % 2 ** (SPAN + EVENT_STEPS), where=due)
        stuck = self._stuck(sensors, now.actual)
        judged = ~np.isnan(np.stack([single, level, now.actual], axis=-1))
        np.copyto(
            sensors["raised"], np.stack([outlier | (lately & raised[..., 0]), shift, stuck], axis=-1), where=judged
        )

        lasting = sensors["raised"] & raised
        single = np.minimum(single, LEARNT_UP_TO * single_limit)
        self._count(np.where(lasting[..., 0], np.nan, single), np.where(lasting[..., 1], np.nan, level))
        self._follow_error(sensors, np.abs(now.actual - now.forecast))
        return sensors["raised"] & ~raised

    def _count(self, single: np.ndarray, level: np.ndarray) -> None:
        self.single_counts = tails.counted(self.single_counts, single, self.rate)
        if not np.isnan(level).all():
            self.level_counts = tails.counted(self.level_counts, level, self.rate * STRIDE)

    def _stuck(self, sensors: np.ndarray, actual: np.ndarray) -> np.ndarray:
        """Whether a value has been repeated for longer than this sensor's own habit of repeating explains."""
        read, same = ~np.isnan(actual), actual == sensors["last"]
        begins = (sensors["runs"] + 1) / (sensors["readings"] + 2)
        goes_on = (sensors["repeats"] - sensors["runs"] + 1) / (sensors["repeats"] + 2)
        limit = np.maximum(1 + np.log(self.rate / begins) / np.log(goes_on), FEWEST_REPEATS)
        ended = read & ~same & (sensors["run"] > 0)
        sensors["runs"] += ended
        sensors["repeats"] += ended * np.minimum(sensors["run"], limit)
        sensors["readings"] += read
        np.copyto(sensors["run"], (sensors["run"] + 1) * same, where=read)
        np.copyto(sensors["last"], actual, where=read)
        has_moved = sensors["readings"] > sensors["run"] + 1
        return has_moved & (sensors["run"] >= limit)

    def _follow_error(self, sensors: np.ndarray, error: np.ndarray) -> None:
        """A sensor's first errors are its usual ones, where the first history gave too few."""
        seen = ~np.isnan(error)
        learning = seen & (sensors["errors"] < FEWEST_ERRORS)
        sensors["errors"] += learning
        sensors["usual"] += np.where(learning, (error - sensors["usual"]) / sensors["errors"].clip(1), 0)
        sensors["recent"] += np.where(seen, (error - sensors["recent"]) / MEMORY_STEPS, 0)
        np.copyto(sensors["recent"], sensors["usual"], where=learning)
        drifting = is_drifting(sensors["recent"], sensors["usual"], sensors["drifting"], self.threshold)
        sensors["drifting"] = drifting & (sensors["usual"] > 0)


def most_steps(series: int) -> int:
    """That are judged of each of an update's series."""
    return max(STEPS_AN_UPDATE // series, FEWEST_STEPS)


def _new_sensors(history: History, name: str, end: int) -> np.ndarray:
    """`[N]`, having read a series' first `end` steps."""
    track, targets = history.tracks[name], len(history.schema.layout.roles.target)
    sensors = np.zeros(targets, SENSOR)
    sensors["judged"], sensors["last"] = track.first + (end - 1) * history.grid.stride, np.nan
    for sensor, column in zip(sensors, track.values[:end, :targets].T, strict=True):
        if len(values := column[~np.isnan(column)]):
            repeats = np.diff(np.flatnonzero(np.diff(values)), prepend=-1, append=len(values) - 1) - 1
            sensor["last"], sensor["readings"], sensor["run"] = values[-1], len(values), repeats[-1]
            sensor["runs"], sensor["repeats"] = np.count_nonzero(repeats[:-1]), repeats[:-1].sum()
    return sensors
