"""A forecaster that is fed its readings as they come."""

import logging
import warnings
from collections.abc import Iterable, KeysView
from copy import copy
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from longcast.data.future import completed, read_future
from longcast.data.panel import spread_out
from longcast.data.rows import joined
from longcast.data.source import Source
from longcast.errors import LongcastError, LongcastWarning
from longcast.evaluation.folds import Plan
from longcast.files import PathLike
from longcast.fitted import Fitted, transformed
from longcast.forecast import Forecast
from longcast.online import saving
from longcast.online.drift import Drift, Scoreboard
from longcast.online.history import History
from longcast.online.tuning import tuned
from longcast.settings import Settings
from longcast.tables import Table

log = logging.getLogger("longcast")
LEARNT_MEMORIES, MEASURED_HORIZONS = 8, 60
OLDER_WEIGHT = 0.02  # of the labels from before a drift


class Watch(Settings):
    adapt: bool = False
    threshold: Annotated[float, Field(gt=1)] = 1.5


class Stream:
    """Made by `Forecaster.stream`. It holds its own model and the recent history, and serves one thread at a time."""

    def __init__(self, fitted: Fitted, watch: Watch, history: History, board: Scoreboard) -> None:
        self._fitted = replace(fitted, predictor=fitted.predictor.remembering())
        self._watch, self._history, self._board = watch, history, board

    @classmethod
    def start(cls, fitted: Fitted, table: Table, watch: Watch) -> Self:
        layout, problem = fitted.schema.layout, fitted.problem
        if layout.aggregate or problem.irregular:
            raise LongcastError(
                f"A stream takes one row for each step of a grid, so it cannot use "
                f"{'aggregate=' if layout.aggregate else 'irregular times'}. Fit on such rows, or call predict."
            )
        source = Source(table, layout)
        empty = History(fitted.schema, source.rows.timeline.keys[:0], source.rows.timeline.like)
        stream = cls(fitted, watch, empty, Scoreboard(problem, watch.threshold))
        history = stream._merged(source, stream._keep + MEASURED_HORIZONS * max(problem.horizon, 24))
        stream._board.measure_usual(fitted, history)
        stream._history = history.cut(stream._keep)
        return stream

    @classmethod
    def load(cls, path: PathLike, *, device: str = "auto") -> Self:
        """Resume a stream that `save` wrote."""
        fitted, watch, history, board = saving.load(path, device)
        return cls(fitted, Watch(**watch), history, board)

    def save(self, path: PathLike) -> None:
        """Write one file with the model, the recent rows and the scores. A failed write leaves an older file whole."""
        saving.save(path, self._fitted, dict(self._watch), self._history, self._board)

    def update(self, rows: Table) -> Self:
        """Take new rows of any series, old or new, in any order. All are taken, or with an error none.

        A row for a time that is already held corrects it, cell by cell; an empty cell leaves the old value.
        """
        source = Source(rows, self._history.schema.layout)
        self._history, was = self._merged(source, self._keep), self.drift
        self._board.score(self._history, list(source.rows.timeline.labels()))
        if self._watch.adapt and self.drift.detected and self._board.scores.rounds >= self._board.scores.next_attempt:
            self._adapt()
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
        fitted, history = self._stretched, self._history if series is None else self._history.only(self._labels(series))
        if not history.tracks:
            raise LongcastError("There is no series to forecast. Add rows with update.")
        horizon = fitted.problem.horizon if horizon is None else Plan(horizon=horizon).horizon
        reach, schema = fitted.predictor.reach(horizon), history.schema
        panel = history.panel(reach, to_last_row=future is not None)
        panel = completed(schema, panel, read_future(schema, future), horizon, reach)
        schema.warn_of_unseen(panel)
        forecast = fitted.forecast(panel, panel.last_origins, horizon)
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
        problem, board = self._fitted.problem, self._board
        learnt = int(LEARNT_MEMORIES * board.memory * board.spacing) * self._watch.adapt
        return max(problem.lookback + learnt, 2 * problem.horizon) + 1

    @property
    def _stretched(self) -> Fitted:
        if not self._watch.adapt:
            return self._fitted
        predictor = copy(self._fitted.predictor)
        factors = np.ones((1, 1, 1)) if predictor.factors is None else predictor.factors
        predictor.factors = factors * np.exp(self._board.scores.stretch)
        return replace(self._fitted, predictor=predictor)

    def _merged(self, source: Source, keep: int) -> History:
        if self._fitted.request.log1p:  # refuses a negative target now, which would else spoil every later forecast
            lengths = source.rows.lengths
            transformed(self._fitted.schema.panel(source, 0 * lengths, lengths), self._fitted.request)
        return self._history.merged(source, keep)

    def _labels(self, series: Iterable[object]) -> list[str]:
        ids = [series] if isinstance(series, str | int) else list(series)
        labels = [joined(one if isinstance(one, tuple | list) else [one]) for one in ids]
        for one, name in zip(ids, labels, strict=True):
            if name not in self._history.tracks:
                raise LongcastError(f"The stream has no series {one!r}. Give a list of ids, or of tuples of them.")
        return labels

    def _adapt(self) -> None:
        board, scores, problem = self._board, self._board.scores, self._fitted.problem
        assert scores.onset is not None
        # The change came before its errors were known, and some rounds before they were believed.
        since = int((scores.rounds - scores.onset + board.memory / 4) * board.spacing) + problem.horizon
        panel = self._history.cut(problem.lookback + since).panel()
        series, step = spread_out(panel.ends)
        panel = replace(panel, weights=np.where(step >= panel.ends[series] - since, 1, OLDER_WEIGHT).astype(np.float32))
        held = np.minimum(max(since // 4, problem.horizon), panel.ends // 2)
        try:
            fitted, ratio = tuned(self._fitted, panel, panel.ends - held)
        except LongcastError as error:  # the rows are taken, so a fit that diverges must not look like their refusal
            fitted, ratio = self._fitted, np.nan
            log.warning("The stream could not adapt. %s", error)
        kept = fitted is not self._fitted
        log.info(
            "On the newest data, tuned weights erred %.2f times as much, and were%s kept.", ratio, " not" * (not kept)
        )
        failures = 0 if kept else scores.failures + 1
        board.scores = scores.replace(
            next_attempt=scores.rounds + board.memory / 2 * min(1.5**failures, 16),
            failures=failures,
            adaptations=scores.adaptations + kept,
            stretch=[0.0] * len(problem.levels) if kept else scores.stretch,
        )
        if kept:
            self._fitted = replace(fitted, predictor=fitted.predictor.remembering())
