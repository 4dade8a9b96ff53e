"""The front door."""

import logging
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from longcast.data.config import ModelConfig
from longcast.data.problem import Centre
from longcast.disk.files import PathLike
from longcast.engine import ENGINE, Engine
from longcast.errors import Finding, LongcastError, LongcastWarning, needing
from longcast.evaluation.backtest import Backtest
from longcast.evaluation.calendar import Calendar
from longcast.evaluation.folds import Cutoffs, Extent, Plan, folds, reads_past
from longcast.explain.explanation import Explanation
from longcast.explain.references import References
from longcast.export.graph import exportable, onnx_inputs
from longcast.ingest.aggregate import Aggregate
from longcast.ingest.future import Need, check_issued
from longcast.ingest.left_out import announce
from longcast.ingest.periods import Time
from longcast.ingest.roles import Roles
from longcast.ingest.source import Layout
from longcast.ingest.split import Validation
from longcast.ingest.supply import source_with
from longcast.model import finetuning, storage
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast, Result
from longcast.model.grouping import Hierarchy, levels_among
from longcast.model.request import Request
from longcast.online.stream import Stream, Watch
from longcast.online.surprises import FALSE_ALARMS
from longcast.output.bounds import LowerBound
from longcast.output.ceiling import UpperBound
from longcast.predictors.registry import model_config
from longcast.tables import Reading, Table
from longcast.training.settings import Training
from longcast.tuning.limits import Limits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger("longcast")
Columns = str | Sequence[str] | None


class Forecaster:
    """Learns from a table, and forecasts `horizon` steps of its targets with quantiles.

    Args:
        model: a name such as "timer-xl", or a config such as `TimerXL(width=128)`.
        horizon: how many steps to forecast; or a period such as "1D", which may hold 23 or 25 hours.
        gap: the steps between the cutoff and the first step that is wanted.
        as_of: the cutoff. "auto" is the date on which most series end, "own" is each series' own end, and with a time
            nothing later is read.
        issued: the column of `future` that says when each of its rows became known.
        time, target: the columns of time and of what to forecast; may be left out where only one fits.
        id: the columns that tell series apart in a long table. Ids are not inputs unless also `static`.
        known, observed, static: inputs that are known in advance, only once they have happened, or fixed for a series.
        categorical: inputs whose numbers are codes. Text is always a category.
        hierarchy: further levels to forecast and reconcile, each a list of id or static columns; [] is the grand total.
        weight: a column that scales each row's share of the loss. A row of weight 0 is not read as history.
        quantiles: the levels to forecast. The median is always computed.
        lookback, freq, season: the steps of history to read, the time step, and season lengths in steps.
            None chooses them from the data. With freq="irregular", each reading is a step at its real time.
        aggregate: how to combine rows that fall in one step of `freq`, such as "sum" for transactions.
        country: an ISO code such as "CN" or "DE-BY", whose public holidays become known inputs.
        log1p: learn on log(1 + target), for a skewed target or effects that multiply.
        centre: "last" forecasts the change from the last reading, the cure for a forecast that trails its input.
        lower_bound: no quantile falls below it. "auto" is 0 for a target that has never been negative.
        upper_bound: none rises above it: a number, or a known or static column such as capacity. "auto" is 100% for
            percentages that never passed it, and a ceiling that a series has plainly been sitting on.
        timezone, dayfirst, decimal, missing: how to read times and numbers, as for `read`.
        training: how to train, for the models that do.
    """

    _trials: pd.DataFrame | None = None

    def __init__(
        self,
        model: str | ModelConfig | dict[str, Any] = "auto",
        *,
        horizon: int | str,
        gap: int = 0,
        as_of: Time = "auto",
        issued: str | None = None,
        time: str | None = None,
        target: Columns = None,
        id: Columns = None,
        known: Columns = None,
        observed: Columns = None,
        static: Columns = None,
        categorical: Columns = None,
        hierarchy: Sequence[Sequence[str]] | None = None,
        weight: str | None = None,
        quantiles: Sequence[float] = (0.1, 0.5, 0.9),
        lookback: int | None = None,
        freq: str | int | None = None,
        season: int | Sequence[int] | None = None,
        aggregate: Aggregate | None = None,
        country: str | None = None,
        log1p: bool = False,
        centre: Centre = "mean",
        lower_bound: LowerBound = "auto",
        upper_bound: UpperBound = "auto",
        timezone: str | None = None,
        dayfirst: bool | None = None,
        decimal: Literal[".", ","] | None = None,
        missing: Any = (),
        training: Training | dict[str, Any] | None = None,
    ) -> None:
        inputs = {"known": known, "observed": observed, "static": static, "categorical": categorical}
        roles = Roles(time=time, target=target, id=id, weight=weight, **inputs)
        reading = Reading(timezone=timezone, dayfirst=dayfirst, decimal=decimal, missing=missing)
        self._model = model_config(model)
        self._request = Request(
            layout=Layout(roles=roles, reading=reading, freq=freq, aggregate=aggregate, country=country, issued=issued),
            horizon=horizon,
            gap=gap,
            as_of=as_of,
            quantiles=quantiles,
            lookback=lookback,
            season=season,
            centre=centre,
            log1p=log1p,
            lower_bound=lower_bound,
            upper_bound=upper_bound,
            hierarchy=hierarchy,
            training=training or Training(),
        )
        self._request.check_roles(self._model)
        self._stated = self._model, self._request
        self._result: Fitted | None = None

    def fit(self, table: Table, future: Table | None = None) -> Self:
        """Learn from the table, afresh. The end of each series is held out for validation.

        `future` supplies the known inputs that the table lacks. With `issued` it holds every issue, past ones too.
        """
        self._fit(ENGINE.get()(table, self._request.layout, future))
        return self

    def forecast(self, table: Table, future: Table | None = None) -> Forecast:
        """`fit` and then `predict`, with what `predict` needs checked before any time is spent on training."""
        self._fit(engine := ENGINE.get()(table, self._request.layout, future), to_predict=True)
        return _announced(engine.predict(self.fitted, self.fitted.need()))

    def predict(
        self,
        table: Table,
        future: Table | None = None,
        *,
        horizon: int | str | None = None,
        as_of: Time | None = None,
        quantiles: Sequence[float] | None = None,
    ) -> Forecast:
        """Forecast each series in `table` from the cutoff that `as_of` sets, whether or not training saw it.

        With `future`, which holds the known inputs, a series ends with its last row. Without it, it ends with the last
        row that has a target, and the rows after that supply the known inputs. Other `quantiles` need no new fit.
        """
        need = self._need(horizon, as_of)
        forecast = _announced(ENGINE.get()(table, self.fitted.schema.layout, future).predict(self.fitted, need))
        return forecast if quantiles is None else forecast.with_quantiles(quantiles)

    def future(self, table: Table, *, horizon: int | str | None = None, as_of: Time | None = None) -> pd.DataFrame:
        """The table that `predict(table, future=...)` expects: ids and times, and the known inputs left empty."""
        return Engine(table, self.fitted.schema.layout).rows_ahead(self._need(horizon, as_of))

    def backtest(
        self,
        table: Table,
        windows: int | None = None,
        *,
        future: Table | None = None,
        start: Time | None = None,
        cutoffs: Sequence[Time] | pd.Index | None = None,
        stride: int | str | None = None,
        horizon: int | str | None = None,
        delay: int = 0,
        refit: bool | int | str = False,
        in_sample: bool = False,
    ) -> Backtest:
        """Forecast from cutoffs in the past, each time as `predict` would have then, and score the forecasts.

        No fit, search or calibration sees anything after a cutoff, in any series. So this forecaster makes the
        forecasts only if it has read nothing after the first cutoff; otherwise a copy is fitted on the data up to it.

        Args:
            windows: how many cutoffs. By default 10 or as many as fit; with `start`, all up to the table's end.
            future: a table of known inputs. With `issued`, each forecast reads the issue that it would have had.
            start: the first cutoff. Without it, the last window ends with the table.
            cutoffs: every cutoff, in place of `windows`, `start` and `stride`.
            stride: the steps between cutoffs, or a period such as "1D", which keeps the local clock.
            delay: the steps by which the targets arrive late. The inputs are still read up to the cutoff.
            refit: fit a copy afresh at every cutoff (True), every so many windows, or in each period such as "MS".
            in_sample: use this fitted forecaster, whatever it has read.
        """
        schedule: dict[str, Any] = {
            "windows": windows,
            "start": start,
            "cutoffs": cutoffs,
            "stride": stride,
            "delay": delay,
        }
        plan = self._plan(horizon, refit=refit, in_sample=in_sample, **schedule)
        engine = ENGINE.get()(table, self.layout, future)
        extent, dates = (calendar := Calendar(engine.extent, plan)).extent, calendar.cutoffs()
        result: Backtest | None = None
        for fitted, part in folds(extent, dates, self._result, self._fitting_before(engine, extent, dates)):
            fold = engine.backtest(fitted, part)  # merged at once, since each holds a whole panel and a model
            result = result.followed_by(fold) if result else fold
        assert result, "there is always a fold"
        return _announced(replace(result, refitted=fitted is not self._result))

    def explain(
        self,
        table: Table,
        future: Table | None = None,
        *,
        as_of: Time | None = None,
        reference: References | None = None,
    ) -> Explanation:
        """Explain the forecast that `predict` makes from the same tables.

        `reference` gives the value that a known input's effect is measured against, such as `{"price": 5}`.
        """
        engine = Engine(table, self.fitted.schema.layout, future)
        forecast = engine.from_history(self.fitted, self._need(None, as_of))
        return Explanation(self.fitted, engine.source, _announced(forecast), reference)

    def tune(
        self,
        table: Table,
        future: Table | None = None,
        *,
        trials: int = 30,
        time_limit: float | None = None,
        folds: int = 3,
        study: PathLike | None = None,
        out: PathLike | None = None,
    ) -> Self:
        """Search for better settings than the defaults by rolling validation, and fit with the best.

        Settings that were stated stay as they are. The search ends after `trials`, or in time to finish within
        `time_limit` seconds. `study` is a file to resume it from, and `out` a TOML file for `--config`.
        """
        limits = Limits(trials=trials, time_limit=time_limit, folds=folds, study=study, out=out)
        with needing("tune", "Tuning"):
            from longcast.tuning.tune import tuned

        engine = Engine(table, self._request.layout, future)
        self._result, self._trials = tuned(engine, *self._stated, limits)
        self._model, self._request = self._result.model, self._result.request
        return self

    def stream(
        self, history: Table, *, adapt: bool = False, threshold: float = 1.5, false_alarms: float = FALSE_ALARMS
    ) -> Stream:
        """Start from this history, and take further rows as they come.

        The stream reports drift when its recent error passes `threshold` times its usual one. With `adapt`, it also
        adjusts its intervals, and on drift fine-tunes its own copy of the model. `false_alarms` is the share of a
        healthy series' steps that may be listed in `surprises`; 0 turns that watch off.
        """
        return Stream.start(self.fitted, history, Watch(adapt=adapt, threshold=threshold, false_alarms=false_alarms))

    def finetune(
        self,
        table: Table,
        future: Table | None = None,
        *,
        steps: int = finetuning.STEPS,
        validation: Validation = None,
        time_limit: float | None = None,
    ) -> Self:
        """Briefly train the model on this table. The new weights are kept only if they win on its end."""
        asked = Training(steps=steps, validation=validation, time_limit=time_limit)  # which checks them
        check_issued(self._request.layout, has_future=future is not None)
        source = source_with(table, future, self.fitted.schema.layout)
        self._result = finetuning.finetune_model(self.fitted, source, steps, asked.validation, asked.time_limit)
        return self

    def export(self, path: PathLike) -> None:
        """Write the network as an ONNX file, with scaling, calibration and the order of the quantiles inside."""
        with needing("onnx", "Exporting"):
            from longcast.export.onnx_file import export

        export(self.fitted, path)

    def onnx_inputs(self, table: Table, future: Table | None = None) -> dict[str, np.ndarray]:
        """What the exported file takes to make the forecast of `predict`, with the series in the same order."""
        exportable(fitted := self.fitted)
        outlook = Engine(table, fitted.schema.layout, future).outlook(fitted.schema, fitted.need())
        return onnx_inputs(fitted, outlook)

    def plot_training(self, path: PathLike | None = None) -> "Figure":
        """Draw the training and validation losses by step, and save to `path`."""
        from longcast.report.pictures import training_figure

        if self.history.empty:
            raise LongcastError(f"The model {self._model.name!r} took no training steps. 'timer-xl' and 'tft' do.")
        return training_figure(self.history).saved(path)

    def save(self, path: PathLike) -> None:
        """Write one file that `load` reads on any machine. A failed write leaves an older file whole."""
        storage.save(path, self.fitted)

    @property
    def horizon(self) -> int:
        """The steps that a forecast gives. For a period such as "1D" it is the most, which the fit finds out."""
        horizon = self._request.horizon
        return horizon if isinstance(horizon, int) else self.fitted.problem.horizon - self.fitted.problem.gap

    @property
    def lookback(self) -> int:
        """The steps of history that each forecast reads."""
        return self.fitted.problem.lookback

    @property
    def layout(self) -> Layout:
        """The columns' roles and how they are read; after `fit`, with the time step too."""
        return self._result.schema.layout if self._result else self._request.layout

    @property
    def hierarchy(self) -> Hierarchy:
        """The levels that are forecast and reconciled, besides the series themselves."""
        return levels_among(self._request.hierarchy, self.layout.roles)

    @property
    def reading(self) -> Reading:
        """How times and numbers are read from this forecaster's tables."""
        return self._request.layout.reading

    @property
    def config(self) -> ModelConfig:
        """The model's settings; after `fit`, with those chosen from the data filled in."""
        return self._result.predictor.config if self._result else self._model

    @property
    def history(self) -> pd.DataFrame:
        """One row a training step: `step`, `loss`, `validation_loss`, `gradient_norm`, `learning_rate`, `seconds`."""
        return self.fitted.outcome.by_step

    @property
    def findings(self) -> list[Finding]:
        """What went wrong in training, if anything, each with its remedy."""
        return list(self.fitted.outcome.findings)

    @property
    def choice(self) -> str:
        """For `auto`, or after `tune`: what it tried, what it chose and why."""
        return self.fitted.outcome.choice

    @property
    def trials(self) -> pd.DataFrame:
        """What `tune` tried, best first: `trial`, `state`, `loss` over that of the defaults, and the settings."""
        if self._trials is None:
            raise LongcastError("This forecaster has tried no settings. Call tune(table) first.")
        return self._trials

    def __repr__(self) -> str:
        state = "fitted" if self._result else "not fitted"
        return f"Forecaster({self.config!r}, horizon={self._request.horizon!r}, {state})"

    @property
    def fitted(self) -> Fitted:
        """The parts of the fit, such as its `predictor`, for a model's author to look into."""
        if self._result is None:
            raise LongcastError("This forecaster is not fitted. Call fit(table) first.")
        return self._result

    def _plan(self, horizon: int | str | None, as_of: Time | None = None, **others: Any) -> Plan:
        """Which checks the settings of one call."""
        request = self._request
        horizon, as_of = request.horizon if horizon is None else horizon, request.as_of if as_of is None else as_of
        return Plan(horizon=horizon, gap=request.gap, as_of=as_of, **others)

    def _need(self, horizon: int | str | None, as_of: Time | None) -> Need:
        plan = self._plan(horizon, as_of)
        return self.fitted.need(plan.horizon, plan.as_of)

    def _fitting_before(self, engine: Engine, extent: Extent, cutoffs: Cutoffs) -> Callable[[np.ndarray], Fitted]:
        """How a backtest fits its copies. Settings that `tune` found with later data are searched for again."""
        model, request = self._model, self._request
        if request.tuned and not cutoffs.plan.in_sample and reads_past(request.tuned.until, extent, cutoffs):
            log.info("Tuning again, on the data before the first cutoff.")
            with needing("tune", "A backtest of a tuned model"):
                from longcast.tuning.tune import tuned_again
            model, request = tuned_again(engine, cutoffs.last_read(extent), request)
        return partial(engine.fit, model, request.replace(training=request.training.replace(checkpoint=None)))

    def _fit(self, engine: Engine, *, to_predict: bool = False) -> None:
        self._result = engine.fit(self._model, self._request, to_predict=to_predict)
        for finding in self.findings:
            warnings.warn(finding.message, LongcastWarning, stacklevel=3)


def _announced(result: Result) -> Result:
    if not result.is_whole:
        announce(result.left_out, alone=not len(result.values))
    return result


def load(path: PathLike, *, device: str = "auto") -> Forecaster:
    """Open a forecaster that `Forecaster.save` wrote."""
    fitted = storage.load(path, device)
    forecaster = Forecaster.__new__(Forecaster)
    forecaster._model, forecaster._request, forecaster._result = fitted.model, fitted.request, fitted
    forecaster._stated = fitted.model, fitted.request
    return forecaster
