"""A forecaster that is fed its readings as they come."""

import warnings
from collections.abc import Iterable, KeysView
from dataclasses import replace
from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from longcast.data.closures import FOR_ROWS, reach
from longcast.data.timeline import series_label
from longcast.disk.files import PathLike
from longcast.errors import LongcastError, LongcastWarning
from longcast.evaluation.folds import Plan
from longcast.ingest.future import looking_ahead, read_future
from longcast.ingest.left_out import NO_VALUES, announce, listed, without_history
from longcast.ingest.source import Source
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast
from longcast.online import saving
from longcast.online.adapting import adapted, learnt_steps
from longcast.online.drift import Drift, Scoreboard
from longcast.online.history import History
from longcast.output.stage import transformed
from longcast.predictors.protocols import with_cache
from longcast.settings import Settings
from longcast.tables import Table

MEASURED_HORIZONS = 60


class Watch(Settings):
    adapt: bool = False
    threshold: Annotated[float, Field(gt=1)] = 1.5


class Stream:
    """Made by `Forecaster.stream`. It holds its own model and the recent history, and serves one thread at a time."""

    def __init__(self, first: Fitted, current: Fitted, watch: Watch, history: History, board: Scoreboard) -> None:
        self._first, self._watch, self._history, self._board = first, watch, history, board
        self._use(current)

    @classmethod
    def start(cls, fitted: Fitted, table: Table, watch: Watch) -> Self:
        layout, problem = fitted.schema.layout, fitted.problem
        if layout.aggregate or problem.irregular:
            raise LongcastError(
                f"A stream takes one row for each step of a grid, so it cannot use "
                f"{'aggregate=' if layout.aggregate else 'irregular times'}. Fit on such rows, or call predict."
            )
        source = Source(table, layout)
        if (lacking := source.spans[1] == 0).any():  # such a series may join later, with its first values
            unready, timeline = lacking.any(axis=0), source.rows.timeline
            announce(listed(timeline, layout.roles.target, lacking, NO_VALUES), alone=unready.all())
            source = Source(source.frame[~unready[source.rows.series]], layout)
        empty = History(fitted.schema, source.rows.timeline.keys[:0], source.rows.timeline.like)
        stream = cls(fitted, fitted, watch, empty, Scoreboard(problem, watch.threshold))
        history = stream._merged(source, stream._keep + MEASURED_HORIZONS * max(problem.horizon, 24))
        stream._board.measure_usual(fitted, history)
        stream._history = history.cut(stream._keep)
        return stream

    @classmethod
    def load(cls, path: PathLike, *, device: str = "auto") -> Self:
        """Resume a stream that `save` wrote."""
        first, current, watch, history, board = saving.load(path, device)
        return cls(first, current, Watch(**watch), history, board)

    def save(self, path: PathLike) -> None:
        """Write one file with the model, the recent rows and the scores. A failed write leaves an older file whole."""
        saving.save(path, self._first, self._current, dict(self._watch), self._history, self._board)

    def update(self, rows: Table) -> Self:
        """Take new rows of any series, old or new, in any order. All are taken, or with an error none.

        A row for a time that is already held corrects it, cell by cell; an empty cell leaves the old value.
        """
        source = Source(rows, self._history.schema.layout)
        was = self.drift
        self._history = self._merged(source, self._keep)
        self._board.score(self._history, list(source.rows.timeline.labels()))
        if self._watch.adapt:
            best = adapted(self._first, self._current, self._history, self._board)
            if best is not self._current:
                self._use(best)
        if self.drift.detected and not was.detected:
            remedy = (
                "It is adapting." if self._watch.adapt else "Call finetune or fit again, or stream with adapt=True."
            )
            message = f"Drift: the stream's recent error has passed {self._watch.threshold:g} times its usual. {remedy}"
            warnings.warn(message, LongcastWarning, stacklevel=2)
        return self

    def predict(
        self, future: Table | None = None, *, horizon: int | None = None, series: Iterable[object] | None = None
    ) -> Forecast:
        """What `Forecaster.predict` gives for all the rows so far. `series` lists the ids of those wanted."""
        fitted = self._stretched
        history = self._history if series is None else self._history.only(self._labels(series))
        if not history.tracks:
            raise LongcastError("There is no series to forecast. Add rows with update.")
        horizon = fitted.problem.horizon if horizon is None else Plan(horizon=horizon).horizon
        schema, ahead = history.schema, read_future(history.schema, future)
        closing = np.array([0 if ahead else len(track.values) - track.end for track in history.tracks.values()])
        panel_with = partial(history.panel, to_last_row=ahead is not None)
        outlook = looking_ahead(schema, panel_with, ahead, closing, fitted.need(horizon))
        forecast = fitted.predict(outlook.checked(schema, has_future=ahead is not None))
        if ahead and series is None:
            forecast = replace(forecast, omitted=without_history(outlook.panel.timeline, ahead))
            announce(forecast.left_out, alone=False)
        self._board.note(forecast, list(history.tracks))
        return forecast

    def drop(self, series: Iterable[object]) -> Self:
        """Forget the series with these ids."""
        gone = set(self._labels(series))
        self._history = self._history.only([name for name in self._history.tracks if name not in gone])
        for name in gone:
            self._board.forget(name)
        return self

    @property
    def drift(self) -> Drift:
        return self._board.drift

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
        """Steps to hold: to forecast from, to score on, to adapt on, and one that stands in for the rest."""
        problem, learnt = self._fitted.problem, learnt_steps(self._board) * self._watch.adapt
        closures = reach(self._history.grid, FOR_ROWS) if self._fitted.schema.has_gaps else 0
        return max(self._fitted.history + learnt, 2 * problem.horizon, closures) + 1

    @property
    def _stretched(self) -> Fitted:
        if not self._watch.adapt:
            return self._fitted
        return replace(self._fitted, output=self._fitted.output.stretched(np.exp(self._board.scores.stretch)))

    def _use(self, current: Fitted) -> None:
        self._current = current
        self._fitted = replace(current, predictor=with_cache(current.predictor))

    def _merged(self, source: Source, keep: int) -> History:
        if self._fitted.request.log1p:  # refuses a negative target now, which would else spoil every later forecast
            lengths, schema = source.rows.lengths, self._fitted.schema.replace(static=())  # an update may lack those
            transformed(schema.panel(source, 0 * lengths, lengths), log1p=True)
        return self._history.merged(source, keep)

    def _labels(self, series: Iterable[object]) -> list[str]:
        ids = [series] if isinstance(series, str | int) else list(series)
        labels = list(map(series_label, ids))
        for one, name in zip(ids, labels, strict=True):
            if name not in self._history.tracks:
                raise LongcastError(f"The stream has no series {one!r}. Give a list of ids, or of tuples of them.")
        return labels
