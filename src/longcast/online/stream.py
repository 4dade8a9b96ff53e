"""A forecaster that is fed its readings as they come."""

import math
import warnings
from collections.abc import Iterable, KeysView, Sequence
from copy import copy
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import Field

from longcast.data.closures import FOR_ROWS, reach
from longcast.data.grid import DAY, Grid
from longcast.data.timeline import series_label, series_name
from longcast.disk.files import PathLike
from longcast.errors import LongcastError, LongcastWarning
from longcast.evaluation.folds import Plan
from longcast.ingest.as_of import AUTO, OWN, longest_delay
from longcast.ingest.future import Need
from longcast.ingest.left_out import NO_VALUES, announce, listed
from longcast.ingest.periods import Time
from longcast.ingest.source import Source
from longcast.model.background import all_readings
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast
from longcast.model.gathering import with_newcomers
from longcast.online import saving
from longcast.online.adapting import adapted, learnt_steps
from longcast.online.arrivals import arrived, without_jitter
from longcast.online.combining import combined, holding, source_of_steps
from longcast.online.drift import Drift, Scoreboard
from longcast.online.expecting import LOOKS_BACK
from longcast.online.forecasting import forecast_from, future_of, only
from longcast.online.history import History
from longcast.online.surprises import FALSE_ALARMS, KINDS, Sentry, most_steps
from longcast.output.stage import transformed
from longcast.predictors.protocols import with_cache
from longcast.settings import Settings
from longcast.tables import Table, as_frame

MEASURED_HORIZONS, MOST_KEYS = 60, 1000
PERIOD_DAYS, MOST_PERIOD_STEPS = (366, 92, 31, 7, 1), 1500


class Watch(Settings):
    adapt: bool = False
    threshold: Annotated[float, Field(gt=1)] = 1.5
    false_alarms: Annotated[float, Field(ge=0, le=0.1)] = FALSE_ALARMS


class Stream:
    """Made by `Forecaster.stream`. It holds its own model and the recent history, and serves one thread at a time."""

    def __init__(self, parts: saving.Parts) -> None:
        self._first, self._history, self._board, self._sentry = parts.first, parts.history, parts.board, parts.sentry
        self._watch, self._keys = Watch(**parts.watch), parts.keys
        self._use(parts.current)

    @classmethod
    def start(cls, fitted: Fitted, table: Table, watch: Watch) -> Self:
        problem = fitted.problem
        if problem.irregular:
            raise LongcastError(
                "A stream needs a grid of steps, so it cannot use irregular times. Fit with aggregate= and freq=, "
                "or call predict."
            )
        frame, source = _first_rows(fitted, table)
        timeline = source.rows.timeline
        ticks = np.sort(pd.unique(timeline.ticks(source.rows.series, source.rows.step)))
        silence = int(np.diff(ticks).max(initial=0)) // timeline.grid.stride
        lacking = tuple(name for name in fitted.schema.layout.roles.known if not source.has(name))
        empty = History(fitted.schema, timeline.keys[:0], timeline.like, {}, silence, lacking)
        board, sentry = (
            Scoreboard(fitted, watch.threshold),
            Sentry(problem.targets, watch.false_alarms, watch.threshold),
        )
        stream = cls(saving.Parts(fitted, fitted, dict(watch), empty, board, sentry))
        history = stream._merged(empty, source, stream._keep + MEASURED_HORIZONS * max(problem.horizon, 24))
        if fitted.schema.layout.aggregate:
            history = holding(history, arrived(frame, history, confirm=True), stream._keep)
        board.measure_usual(fitted, history)
        sentry.learn(fitted, history)
        stream._history = history.cut(stream._keep)
        return stream

    @classmethod
    def load(cls, path: PathLike, *, device: str = "auto") -> Self:
        """Resume a stream that `save` wrote."""
        parts = saving.load(path, device)
        if not parts.sentry.sensors:  # as in a file of version 1
            parts.sentry.learn(parts.current, parts.history)
        return cls(parts)

    def save(self, path: PathLike) -> None:
        """Write one file with the model, the recent rows and the scores. A failed write leaves an older file whole."""
        parts = self._first, self._current, dict(self._watch), self._history, self._board, self._sentry, self._keys
        saving.save(path, saving.Parts(*parts))

    def copy(self) -> Self:
        """A stream that goes on from here by itself. It shares the rows so far, and so costs little."""
        twin = copy(self)
        twin._board, twin._sentry = self._board.copy(), self._sentry.copy()
        return twin

    def update(self, rows: Table, *, confirm: bool = False, key: str | None = None) -> Self:
        """Take new rows of any series, old or new, in any order. All are taken, or with an error none.

        A row for a time that is already held corrects it, cell by cell; with `aggregate` it joins its step.
        A row far ahead of the rest is refused, unless you `confirm` it. An update with the `key` of a recent one is
        ignored, so that it is safe to send again.
        """
        if key is not None and key in self._keys:
            return self
        was, updated = self.drift, self.copy()
        updated._take(arrived(rows, self._history, confirm=confirm))
        if key is not None:
            updated._keys = (*self._keys, key)[-MOST_KEYS:]
        vars(self).update(vars(updated))
        if self.drift.detected and not was.detected:
            warnings.warn(self._drift_message(), LongcastWarning, stacklevel=2)
        return self

    def predict(
        self,
        future: Table | None = None,
        *,
        horizon: int | str | None = None,
        as_of: Time | None = None,
        quantiles: Sequence[float] | None = None,
        series: Iterable[object] | None = None,
    ) -> Forecast:
        """What `Forecaster.predict` gives for all the rows so far.

        `series` lists the ids of those wanted. They are forecast as a table of their own would be; but in a hierarchy,
        where each depends on the rest, as part of the whole.
        """
        fitted, history, need = self._stretched, self._history, self._need(horizon, as_of)
        chosen = None if series is None else self._labels(series)
        if chosen is not None and not (chosen and fitted.reconciler):
            history = history.only(chosen)
        if not history.tracks:
            raise LongcastError("There is no series to forecast. Add rows with update.")
        ahead = future_of(history, future)
        own = forecast_from(fitted, history, ahead, need)
        if chosen is not None:
            forecast = only(own, chosen)
        else:
            forecast = with_newcomers(fitted, own, ahead, need) if ahead else own
        if not forecast.is_whole:
            announce(forecast.left_out, alone=bool(np.isnan(forecast.median).all()))
        forecast = replace(forecast, shortened=[name for name, track in history.tracks.items() if track.is_cut])
        forecast = forecast if quantiles is None else forecast.with_quantiles(quantiles)
        self._board.note(own)
        return forecast

    def drop(self, series: Iterable[object]) -> Self:
        """Forget the series with these ids."""
        gone = set(self._labels(series))
        self._history = self._history.without(gone)
        self._sentry.forget(gone)
        for name in gone:
            self._board.forget(name)
        return self

    @property
    def drift(self) -> Drift:
        return self._board.drift

    @property
    def drift_by_series(self) -> pd.DataFrame:
        """The ids, `target`, `ratio` of the recent error to the usual one, and whether drift is `detected`."""
        return self._sentry.drift_table(self._history)

    @property
    def surprises(self) -> pd.DataFrame:
        """The ids, time, `target`, `surprise` ("outlier", "shift" or "stuck"), `actual` and `forecast` of each."""
        return self._sentry.table(self._history)

    @property
    def surprise_counts(self) -> dict[str, int]:
        """How many of each kind there have been since the stream began."""
        return dict(zip(KINDS, self._sentry.totals, strict=True))

    @property
    def labels(self) -> KeysView[str]:
        """Each series' ids as one text, in the order of the forecasts."""
        return self._history.tracks.keys()

    def __len__(self) -> int:
        return len(self._history.tracks)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"Stream({self._fitted.model.name!r}, {len(self):,} series, {self.drift})"

    @property
    def _keep(self) -> int:
        """The steps to hold of each series. One more than are needed stands in for the rest."""
        fitted, grid = self._fitted, self._history.grid
        to_adapt = learnt_steps(self._board) if self._watch.adapt else 0
        to_judge = LOOKS_BACK if self._watch.false_alarms else 0
        to_score = 2 * fitted.problem.horizon
        to_tell_closures = reach(grid, FOR_ROWS) if fitted.schema.has_gaps else 0
        needed = max(fitted.history + max(to_adapt, to_judge), to_score, to_tell_closures, _steps_to_total(grid))
        ahead_of_others = longest_delay(grid, fitted.problem.horizon) if fitted.schema.layout.roles.id else 0
        return needed + ahead_of_others + 1

    @property
    def _stretched(self) -> Fitted:
        if not self._watch.adapt:
            return self._fitted
        return replace(self._fitted, output=self._fitted.output.stretched(np.exp(self._board.scores.stretch)))

    def _need(self, horizon: int | str | None, as_of: Time | None) -> Need:
        """A stream moves on, so a time that the model was fitted up to does not hold it back."""
        request = self._fitted.request
        usual = OWN if request.as_of == OWN else AUTO
        plan = Plan(horizon=request.horizon if horizon is None else horizon, as_of=usual if as_of is None else as_of)
        return self._fitted.need(plan.horizon, plan.as_of)

    def _use(self, current: Fitted) -> None:
        self._current = current
        self._fitted = replace(current, predictor=with_cache(current.predictor))

    def _take(self, frame: pd.DataFrame) -> None:
        history, keep = self._history, self._keep
        source: Source | None
        if history.schema.layout.aggregate:
            history, source = combined(history, frame, keep)
        else:
            source = Source(frame, history.schema.layout)
        if source is None:  # no step has a value yet
            self._history = history
            return
        timeline = source.rows.timeline
        firsts = dict(zip(timeline.labels(), timeline.first.tolist(), strict=True))
        brought = min(int(source.rows.lengths.max()), most_steps(len(firsts))) - 1  # held only until they are judged
        history = self._merged(history, source, keep + brought)
        self._sentry.judge(self._fitted, history, firsts)
        self._board.score(history, list(firsts))
        self._history = history.cut(keep) if brought else history
        if self._watch.adapt:
            best = adapted(self._first, self._current, self._history, self._board)
            if best is not self._current:
                self._use(best)

    def _drift_message(self) -> str:
        table, worst = self.drift_by_series, ""
        if len(table) > 1 and table["ratio"].max() > 1:
            row = int(table["ratio"].argmax())
            worst = f", most of all for {table['target'][row]!r} of {series_name(table.iloc[:, :-3], row)}"
        remedy = "It is adapting." if self._watch.adapt else "Call finetune or fit again, or stream with adapt=True."
        return f"Drift: the stream's recent error has passed {self._watch.threshold:g} times its usual{worst}. {remedy}"

    def _merged(self, history: History, source: Source, keep: int) -> History:
        if self._fitted.request.log1p:  # refuses a negative target now, which would else spoil every later forecast
            transformed(all_readings(source), log1p=True)
        return history.merged(source, keep)

    def _labels(self, series: Iterable[object]) -> list[str]:
        ids = [series] if isinstance(series, str | int) else list(series)
        labels = list(map(series_label, ids))
        for one, name in zip(ids, labels, strict=True):
            if name not in self._history.tracks:
                raise LongcastError(f"The stream has no series {one!r}. Give a list of ids, or of tuples of them.")
        return labels


def _steps_to_total(grid: Grid) -> int:
    """Those of the longest calendar period that is cheap to hold, so that its total can include its readings so far."""
    steps = (math.ceil(days * DAY / grid.duration) + 1 for days in PERIOD_DAYS if grid.duration)
    return next((count for count in steps if count <= MOST_PERIOD_STEPS), 0)


def _first_rows(fitted: Fitted, table: Table) -> tuple[pd.DataFrame, Source]:
    """The table, and its steps without the series that lack a target. Those may join later, with their first values."""
    layout = fitted.schema.layout
    frame = as_frame(table, layout.reading)
    try:
        source = Source(frame, layout)
    except LongcastError:
        source = Source(without_jitter(frame, layout, fitted.seen_until), layout)
    if (lacking := source.spans[1] == 0).any():
        unready = lacking.any(axis=0)
        announce(listed(source.rows.timeline, layout.roles.target, lacking, NO_VALUES), alone=unready.all())
        source = source_of_steps(source.frame[~unready[source.rows.series]], layout)
    return frame, source
