"""The past forecasts behind every figure of accuracy on a page."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, spread_out
from longcast.errors import LongcastError, LongcastWarning
from longcast.evaluation.backtest import Backtest
from longcast.evaluation.comparison import Entry, compare, entry_name
from longcast.evaluation.metrics import Truth
from longcast.evaluation.outside import on_windows_of
from longcast.explain.briefing.tracks import shared_ends
from longcast.explain.tables import Tables
from longcast.model.fitted import Fitted
from longcast.model.fitting import fit_model
from longcast.networks.base import NetworkConfig
from longcast.report.wording import brief, share

Rivals = Mapping[str, Entry] | Sequence[Entry]
BASELINE = "seasonal naive"
MOST_WINDOWS, MOST_FORECASTS = 30, 5000  # that a forecast's page scores
FEW_FORECASTS, FEW_POINTS = 5, 20
MOST_REFITTED = 20_000  # values in a table on which a second fit is quick
log = logging.getLogger("longcast")


class Score(NamedTuple):
    """Sums over the scored values of one target, in some series."""

    points: float
    size: float
    error: float
    baseline_error: float
    signed: float
    inside: float

    def typical(self, *, baseline: bool = False) -> float:
        """The error as a share of the actual values, which is WAPE."""
        return (self.baseline_error if baseline else self.error) / self.size if self.size > 0 else np.nan

    def in_words(self, *, baseline: bool = False) -> str:
        """In percent; or in the target's units, where it was always 0."""
        error = self.baseline_error if baseline else self.error
        return share(error / self.size) if self.size > 0 else brief(error / self.points if self.points else np.nan)

    @property
    def coverage(self) -> float:
        return self.inside / self.points if self.points else np.nan

    @property
    def lost(self) -> bool:
        return self.error > self.baseline_error * (1 + 1e-6)

    def missed(self, nominal: float | None) -> bool:
        """Whether values fell outside the range over twice as often as they should."""
        return nominal is not None and 1 - self.coverage > 2 * (1 - nominal) + 1e-9


@dataclass(frozen=True)
class Test:
    backtest: Backtest
    trained_on: bool
    chosen_on: bool
    calibrated_on: bool  # then its range holds almost by construction
    entrants: dict[str, Entry]  # by name: this one first, and then its rivals

    @classmethod
    def of(cls, tables: Tables, rivals: Rivals) -> Self | None:
        """A backtest is its own test. A forecast's is on the latest steps that the model did not train on, if any."""
        fitted, timeline, backtest = tables.fitted, tables.history.timeline, tables.forecast
        if not isinstance(backtest, Backtest):
            origins = _held_out(tables)
            if _too_few(origins, tables) and (copy := _earlier_copy(tables)):
                fitted, origins = copy
            elif not len(origins.series):
                return None
            elif fitted.has_read(timeline, origins).any():
                fitted = fitted.before_refit
            backtest = Backtest.of(fitted, tables.history, origins, backtest.values.shape[1])
            backtest.hide(np.isnan(backtest.truth.actual))
        if backtest.refitted:  # each fit read only what came before its own cutoffs
            return cls(backtest, False, False, False, _entrants(backtest, rivals))
        trained_on = fitted.has_read(timeline, backtest.origins, validation=fitted.before_refit is not fitted).any()
        chosen_on = bool(fitted.has_read(timeline, backtest.origins).any())
        calibrated_on = chosen_on and fitted.request.training.calibrate
        return cls(backtest, bool(trained_on), chosen_on, calibrated_on, _entrants(backtest, rivals))

    def sums(self, labels: pd.Index) -> np.ndarray:
        """`[series, target, field of Score]`, for the series with these labels."""
        backtest = self.backtest
        actual = backtest.truth.actual + 0 * backtest.median
        signed, levels = backtest.median - actual, backtest.quantiles or (0.5,)
        low, high = (backtest.values[..., backtest.levels.index(levels[end])] for end in (0, -1))
        baseline = np.abs(backtest.seasonal_naive.median - actual)
        fields = actual == actual, np.abs(actual), np.abs(signed), baseline, signed, (low <= actual) & (actual <= high)
        owner = labels.get_indexer(backtest.panel.timeline.labels())[backtest.origins.series]
        sums = np.zeros((len(labels) + 1, len(backtest.targets), len(fields)))  # the last row takes any other series
        np.add.at(sums, owner, np.stack([np.nansum(values, axis=1) for values in fields], axis=-1))
        return sums[:-1]

    def ranking(self, target: int) -> pd.DataFrame:
        """`compare` for one target, with `own` marking this model's row."""
        table = compare({name: _one_target(backtest, target) for name, backtest in self.entrants.items()})
        return table.assign(own=table["model"] == next(iter(self.entrants)))

    def is_slight(self, score: Score) -> bool:
        return len(self.backtest.values) < FEW_FORECASTS or score.points < FEW_POINTS

    @property
    def fairness(self) -> str:
        if self.trained_on:
            return "The model trained on some of them, so these figures flatter it."
        if self.chosen_on:
            return "The model did not train on them, but they helped to choose it, so expect a little worse."
        return "The model that made those forecasts had never seen them."


def _entrants(own: Backtest, rivals: Rivals) -> dict[str, Entry]:
    """The rivals may include the backtest itself, perhaps under a name of the user's."""
    pairs = rivals.items() if isinstance(rivals, Mapping) else [(entry_name(rival), rival) for rival in rivals]
    entrants: dict[str, Entry] = {next((name for name, rival in pairs if rival is own), own.model): own}
    for name, rival in pairs:
        if rival is not own:
            name = f"{name} ({len(entrants) + 1})" if name in (*entrants, BASELINE) else name
            entrants[name] = rival
            if len(own.targets) > 1 and not isinstance(rival, Backtest):
                on_windows_of(own, rival, name)  # which refuses a table that does not say whose forecasts it holds
    return entrants


def _one_target(backtest: Entry, target: int) -> Entry:
    if not isinstance(backtest, Backtest) or len(backtest.targets) == 1:
        return backtest
    one = slice(target, target + 1)
    return replace(
        backtest.mapped(lambda values: values[:, :, one]),
        naive_values=backtest.naive_values[:, :, one],
        targets=backtest.targets[one],
        truth=Truth(*(part[:, :, one] for part in backtest.truth)),
    )


def _too_few(origins: Origins, tables: Tables) -> bool:
    return len(origins.series) < max(FEW_FORECASTS, FEW_POINTS / tables.forecast.values.shape[1])


def _earlier_copy(tables: Tables) -> tuple[Fitted, Origins] | None:
    """A small table holds out too little for a verdict. So a copy is fitted on less, and tested on the rest."""
    fitted, history, horizon = tables.fitted, tables.history, tables.forecast.values.shape[1]
    series = tables.origins.series
    ends = history.ends[series] - 1
    latest = history.timeline.instants(series, ends)
    is_quick = history.targets.size <= MOST_REFITTED and not isinstance(fitted.model, NetworkConfig)
    is_own_table = fitted.has_read(history.timeline, Origins(series, ends - 1)).all()
    if not (is_quick and is_own_table) or np.ptp(latest) or fitted.request.tuned:
        return None
    windows = min(max(2 * FEW_FORECASTS, -(-FEW_POINTS // horizon)), (ends.min() + 1) // (2 * horizon))
    owner, place = spread_out(np.full(len(series), windows))
    origins = Origins(series[owner], ends[owner] - (windows - place) * horizon)
    if len(origins.series) < FEW_FORECASTS:
        return None
    stops = np.zeros_like(history.ends)
    stops[series] = ends + 1 - windows * horizon
    training = fitted.request.training.replace(checkpoint=None, progress=False, validation=None)
    log.info("Fitting again without the last %d steps, to test the model for the report.", windows * horizon)
    try:
        with warnings.catch_warnings(action="ignore", category=LongcastWarning):
            return fit_model(tables.source, fitted.model, fitted.request.replace(training=training), stops), origins
    except LongcastError:  # half of the table is too little to learn from
        return None


def _held_out(tables: Tables) -> Origins:
    """Whole horizons back from the end; or, where less than one is held out, the longest stretch that is.

    Series that are a little late take the others' dates, since a hierarchy is reconciled date by date.
    """
    history, wanted, horizon = tables.history, tables.origins.series, tables.forecast.values.shape[1]
    lasts, _ = shared_ends(history.timeline.take(wanted), history.ends[wanted] - 1, horizon)
    windows = int(np.clip(MOST_FORECASTS // len(wanted), 1, MOST_WINDOWS))
    backs = np.concatenate([np.arange(windows, 0, -1) * horizon, np.arange(horizon - 1, 0, -1)])
    owner, which = spread_out(np.full(len(wanted), len(backs)))
    series, step = origins = Origins(wanted[owner], lasts[owner] - backs[which])
    trained_on = tables.fitted.has_read(history.timeline, origins, validation=False)
    fair = (step >= tables.source.extent()[0][series]) & (step < history.ends[series] - 1) & ~trained_on
    first = fair & (np.cumsum(fair.reshape(-1, len(backs)), axis=1).ravel() == 1)
    return origins.take(first | (fair & (which < windows)))
