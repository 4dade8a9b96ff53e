"""The front door."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from longcast.data.config import ModelConfig
from longcast.data.problem import Centre
from longcast.disk.files import PathLike
from longcast.engine import ENGINE, Ahead, Engine
from longcast.errors import Finding, LongcastError, LongcastWarning, needing
from longcast.evaluation.backtest import Backtest
from longcast.evaluation.folds import Plan, folds
from longcast.explain.explanation import Explanation
from longcast.export.graph import onnx_inputs
from longcast.ingest.aggregate import Aggregate
from longcast.ingest.future import Need, outlook_of, read_future
from longcast.ingest.left_out import announce
from longcast.ingest.roles import Roles
from longcast.ingest.schema import Schema
from longcast.ingest.source import Layout, Source
from longcast.ingest.split import Validation
from longcast.model import finetuning, storage
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast, Result
from longcast.model.request import Request
from longcast.online.stream import Stream, Watch
from longcast.output.bounds import LowerBound
from longcast.output.ceiling import UpperBound
from longcast.predictors.registry import model_config
from longcast.tables import Reading, Table
from longcast.training.settings import Training
from longcast.tuning.limits import Limits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Columns = str | Sequence[str] | None


class Forecaster:
    """Learns from a table, and forecasts `horizon` steps of its targets with quantiles.

    Args:
        model: a name such as "timer-xl", or a config such as `TimerXL(width=128)`.
        horizon: how many steps to forecast.
        time, target: the columns of time and of what to forecast; may be left out where only one fits.
        id: the columns that tell series apart in a long table. Ids are not inputs unless also `static`.
        known, observed, static: inputs that are known in advance, only once they have happened, or fixed for a series.
        categorical: inputs whose numbers are codes. Text is always a category.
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
        horizon: int,
        time: str | None = None,
        target: Columns = None,
        id: Columns = None,
        known: Columns = None,
        observed: Columns = None,
        static: Columns = None,
        categorical: Columns = None,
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
            layout=Layout(roles=roles, reading=reading, freq=freq, aggregate=aggregate, country=country),
            horizon=horizon,
            quantiles=quantiles,
            lookback=lookback,
            season=season,
            centre=centre,
            log1p=log1p,
            lower_bound=lower_bound,
            upper_bound=upper_bound,
            training=training or Training(),
        )
        self._request.check_roles(self._model)
        self._stated = self._model, self._request
        self._result: Fitted | None = None

    def fit(self, table: Table) -> Self:
        """Learn from the table, afresh. The end of each series is held out for validation."""
        self._fit(ENGINE.get()(table, self._request.layout))
        return self

    def forecast(self, table: Table, future: Table | None = None) -> Forecast:
        """`fit` and then `predict`, with what `predict` needs checked before any time is spent on training."""
        self._fit(engine := ENGINE.get()(table, self._request.layout), Ahead(future))
        return _announced(engine.predict(self.fitted, future, self.horizon))

    def predict(self, table: Table, future: Table | None = None, *, horizon: int | None = None) -> Forecast:
        """Forecast from the end of each series in `table`, whether or not training saw it.

        With `future`, which holds the known inputs, the origin is each series' last row. Without it, the origin is
        the last row that has a target, and the rows after that supply the known inputs.
        """
        engine = ENGINE.get()(table, self.fitted.schema.layout)
        return _announced(engine.predict(self.fitted, future, self._plan(horizon).horizon))

    def future(self, table: Table, *, horizon: int | None = None) -> pd.DataFrame:
        """The table that `predict(table, future=...)` expects: ids and times, and the known inputs left empty."""
        schema, need = self.fitted.schema, Need(self._plan(horizon).horizon)
        times_only = Schema(layout=schema.layout, known=(), observed=(), static=(), cycles=())
        panel, wanted, *_ = outlook_of(times_only, Source(table, schema.layout), None, need, to_last_row=True)
        series, lead = np.nonzero(wanted)
        frame = panel.timeline.frame(series, panel.ends[series] + lead)
        return frame.assign(**dict.fromkeys(schema.layout.roles.known, np.nan))

    def backtest(
        self,
        table: Table,
        windows: int = 10,
        *,
        stride: int | None = None,
        horizon: int | None = None,
        refit: bool = False,
        in_sample: bool = False,
    ) -> Backtest:
        """Forecast the last `windows` horizons of each series, `stride` steps apart, and score them.

        One model makes all the forecasts. It is this one, unless this one has trained on the steps to be scored or is
        not fitted: then it is a copy fitted on the data before the first cutoff. `in_sample=True` uses this one anyway,
        and `refit=True` fits a copy afresh at every cutoff.
        """
        plan = self._plan(horizon, windows=windows, stride=stride, refit=refit, in_sample=in_sample)
        engine = ENGINE.get()(table, self._result.schema.layout if self._result else self._request.layout)
        request = self._request.replace(training=self._request.training.replace(checkpoint=None))
        result: Backtest | None = None
        for fitted, backs in folds(engine.extent, plan, self._result, partial(engine.fit, self._model, request)):
            fold = engine.backtest(fitted, plan, backs)  # merged at once, since each holds a whole panel and a model
            result = fold.merged([result]) if result else fold
        assert result, "there is always a fold"
        return _announced(replace(result, refitted=fitted is not self._result))

    def explain(self, table: Table, future: Table | None = None) -> Explanation:
        """Explain the forecast that `predict` makes from the same tables."""
        engine = Engine(table, self.fitted.schema.layout)
        forecast = engine.from_history(self.fitted, read_future(self.fitted.schema, future), self.horizon)
        return Explanation(self.fitted, engine.source, _announced(forecast))

    def tune(
        self,
        table: Table,
        *,
        trials: int = 30,
        time_limit: float | None = None,
        folds: int = 3,
        study: PathLike | None = None,
        out: PathLike | None = None,
    ) -> Self:
        """Limits for better settings than the defaults by rolling validation, and fit with the best.

        Settings that were stated stay as they are. The search ends after `trials`, or in time to finish within
        `time_limit` seconds. `study` is a file to resume it from, and `out` a TOML file for `--config`.
        """
        limits = Limits(trials=trials, time_limit=time_limit, folds=folds, study=study, out=out)
        with needing("tune", "Tuning"):
            from longcast.tuning.tune import tuned

        engine = Engine(table, self._request.layout)
        self._result, self._trials = tuned(engine, *self._stated, limits)
        self._model, self._request = self._result.model, self._result.request
        return self

    def stream(self, history: Table, *, adapt: bool = False, threshold: float = 1.5) -> Stream:
        """Start from this history, and take further rows as they come.

        The stream reports drift when its recent error passes `threshold` times its usual one. With `adapt`, it also
        adjusts its intervals, and on drift fine-tunes its own copy of the model.
        """
        return Stream.start(self.fitted, history, Watch(adapt=adapt, threshold=threshold))

    def finetune(self, table: Table, *, steps: int = finetuning.STEPS, validation: Validation = None) -> Self:
        """Briefly train the last layers on this table. The new weights are kept only if they win on its end."""
        asked = Training(steps=steps, validation=validation)  # which checks them
        source = Source(table, self.fitted.schema.layout)
        self._result = finetuning.finetune_model(self.fitted, source, steps, asked.validation)
        return self

    def export(self, path: PathLike) -> None:
        """Write the network as an ONNX file, with scaling, calibration and the order of the quantiles inside."""
        with needing("onnx", "Exporting"):
            from longcast.export.onnx_file import export

        export(self.fitted, path)

    def onnx_inputs(self, table: Table, future: Table | None = None) -> dict[str, np.ndarray]:
        """What the exported file takes to make the forecast of `predict`, with the series in the same order."""
        fitted, schema = self.fitted, self.fitted.schema
        engine = Engine(table, schema.layout)
        return onnx_inputs(fitted, engine.outlook(schema, read_future(schema, future), fitted.need(self.horizon)))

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
        return self._request.horizon

    @property
    def lookback(self) -> int:
        """The steps of history that each forecast reads."""
        return self.fitted.problem.lookback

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
        return f"Forecaster({self.config!r}, horizon={self.horizon}, {'fitted' if self._result else 'not fitted'})"

    @property
    def fitted(self) -> Fitted:
        """The parts of the fit, such as its `predictor`, for a model's author to look into."""
        if self._result is None:
            raise LongcastError("This forecaster is not fitted. Call fit(table) first.")
        return self._result

    def _plan(self, horizon: int | None, **others: Any) -> Plan:
        return Plan(horizon=self.horizon if horizon is None else horizon, **others)

    def _fit(self, engine: Engine, ahead: Ahead | None = None) -> None:
        self._result = engine.fit(self._model, self._request, ahead=ahead)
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
