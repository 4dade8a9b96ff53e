"""The promises that every model keeps, as checks that its author can run. Ours pass them too."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

from longcast.data.config import ModelConfig
from longcast.errors import LongcastWarning
from longcast.forecaster import Forecaster, load
from longcast.model.forecast import Forecast
from longcast.predictors.registry import model_config
from longcast.training.settings import Training

DAYS, HORIZON, HELD_OUT = 200, 7, 28
INPUTS = {"known": ["price"], "observed": ["visits", "weather"], "static": ["region"]}


class Case:
    """A model fitted on two shops' daily sales, with gaps, and with each kind of input that it declares."""

    def __init__(self, model: ModelConfig) -> None:
        self.model = model
        self.table = pd.concat([_shop("A", 10), _shop("B", 30)], ignore_index=True)
        self.cutoff = self.table["date"].max() - pd.Timedelta(days=3 * HORIZON)
        self.history = self.table[self.table["date"] <= self.cutoff]
        self.fitted = self.fit(self.history)
        self.forecast = self.predict()

    def fit(self, history: pd.DataFrame) -> Forecaster:
        inputs: dict[str, Any] = {role: columns for role, columns in INPUTS.items() if role in self.model.roles}
        training = Training(steps=10, batch_size=24, validation=HELD_OUT, progress=False)
        return Forecaster(self.model, horizon=HORIZON, target="y", id="shop", training=training, **inputs).fit(history)

    def predict(
        self, fitted: Forecaster | None = None, history: pd.DataFrame | None = None, horizon: int = HORIZON
    ) -> Forecast:
        history = self.history if history is None else history
        return (fitted or self.fitted).predict(history, self.future(history), horizon=horizon)

    def future(self, history: pd.DataFrame) -> pd.DataFrame | None:
        ahead = (self.table["date"] > self.cutoff) & self.table["shop"].isin(history["shop"])
        return self.table.loc[ahead, ["shop", "date", "price"]] if "known" in self.model.roles else None


def quantiles_are_in_order_at_any_horizon(case: Case) -> None:
    values = case.predict(horizon=2 * HORIZON + 1).values
    assert_array_equal(values, np.sort(values))


def a_shorter_horizon_is_the_start_of_a_longer_one(case: Case) -> None:
    assert_allclose(case.predict(horizon=2 * HORIZON).values[:, :HORIZON], case.forecast.values, rtol=1e-5)


def a_forecast_reads_nothing_after_its_cutoff(case: Case) -> None:
    poisoned = case.table.copy()
    poisoned.loc[poisoned["date"] > case.cutoff, ["y", "visits", "weather"]] = [1e9, 1e9, "rain"]
    backtest = case.fitted.backtest(poisoned, windows=3)
    assert_allclose(backtest.values[::3], case.forecast.values, rtol=1e-5)


def a_forecast_ignores_the_other_series(case: Case) -> None:
    """Unless the model says that it joins them."""
    if case.fitted.fitted.predictor.joins_series:
        return
    alone = case.predict(history=case.history[case.history["shop"] == "B"])
    assert_allclose(alone.values, case.forecast.values[1:], rtol=1e-5)


def a_new_and_short_series_gets_a_forecast(case: Case) -> None:
    short = case.history[case.history["shop"] == "A"].tail(2).assign(y=5.0)
    future = case.future(short)
    forecast = case.fitted.predict(short.assign(shop="C"), None if future is None else future.assign(shop="C"))
    assert_array_equal(np.isfinite(forecast.values), np.ones((1, HORIZON, 1, 3)))


def the_same_seed_gives_the_same_fit_in_any_order_of_rows(case: Case) -> None:
    again = case.fit(case.history.sample(frac=1, random_state=0))
    assert_array_equal(case.predict(again).values, case.forecast.values)


def a_saved_model_gives_the_same_forecast(case: Case) -> None:
    with tempfile.TemporaryDirectory() as folder:
        case.fitted.save(path := Path(folder) / "model.longcast")
        assert_allclose(case.predict(load(path)).values, case.forecast.values, rtol=1e-6)


def a_stream_gives_the_same_forecast(case: Case) -> None:
    """A stream keeps only the lookback, so this also finds a model that reads further."""
    early = case.history["date"] <= case.cutoff - pd.Timedelta(days=HORIZON)
    stream = case.fitted.stream(case.history[early]).update(case.history[~early])
    assert_allclose(stream.predict(case.future(case.history)).values, case.forecast.values, rtol=1e-5)


CHECKS: tuple[Callable[[Case], None], ...] = (
    quantiles_are_in_order_at_any_horizon,
    a_shorter_horizon_is_the_start_of_a_longer_one,
    a_forecast_reads_nothing_after_its_cutoff,
    a_forecast_ignores_the_other_series,
    a_new_and_short_series_gets_a_forecast,
    the_same_seed_gives_the_same_fit_in_any_order_of_rows,
    a_saved_model_gives_the_same_forecast,
    a_stream_gives_the_same_forecast,
)


def check_model(model: str | ModelConfig | dict[str, Any]) -> None:
    """Fit the model on a small table, and raise an `AssertionError` that names every promise that it breaks."""
    broken = []
    with warnings.catch_warnings(action="ignore", category=LongcastWarning):  # so short a fit earns them
        case = Case(model_config(model))
        for check in CHECKS:
            try:
                check(case)
            except Exception as error:
                error.add_note(f"It is not true that {check.__name__.replace('_', ' ')}.")
                broken.append(error)
    if broken:
        notes = " ".join(error.__notes__[-1] for error in broken)
        raise AssertionError(f"{case.model.name!r} breaks the contract. {notes}") from ExceptionGroup("Why", broken)


def _shop(name: str, level: float) -> pd.DataFrame:
    random = np.random.default_rng(int(level))
    days = np.arange(DAYS)
    price = random.normal(5, 1, DAYS)
    sales = level + np.sin(2 * np.pi * days / 7) - 0.3 * price + random.normal(0, 0.1, DAYS)
    columns = {
        "shop": name,
        "date": pd.date_range("2024-01-01", periods=DAYS),
        "y": np.where(days % 17 == 5, np.nan, sales),
        "price": price,
        "visits": random.normal(50, 5, DAYS),
        "weather": random.choice(["sun", "rain"], DAYS),
        "region": f"around {name}",
    }
    return pd.DataFrame(columns)
