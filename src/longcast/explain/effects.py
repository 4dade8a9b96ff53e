"""What each known input adds to a forecast: the forecast, less the one made with that input at its reference.

Axes: O origins, N targets, K known inputs, H steps ahead.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel
from longcast.data.timeline import label
from longcast.explain.references import Lever
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast
from longcast.report.dates import Dates
from longcast.report.wording import brief

ROWS_AT_ONCE = 2**21
ROUNDING = 1e-7  # of the forecast, which is computed in single precision


@dataclass(frozen=True)
class Effects:
    forecast: Forecast
    origins: Origins
    levers: list[Lever]
    amounts: np.ndarray  # [O, N, K, H] NaN where there is no forecast
    values: list[np.ndarray]  # K times [O, H]
    references: list[np.ndarray]  # K times [O]

    def to_pandas(self) -> pd.DataFrame:
        """A row for each series, target, known input and step ahead."""
        by_name = np.argsort(self.forecast.targets)
        amounts = self.amounts[:, by_name]
        origin, target, variable, lead = np.nonzero(~np.isnan(amounts))
        series, step = self.origins.take(origin)
        return self.forecast.panel.timeline.frame(series, step + lead + 1).assign(
            target=pd.Index(self.forecast.targets).take(by_name[target]),
            variable=pd.Index([lever.name for lever in self.levers], dtype=str).take(variable),
            effect=amounts[origin, target, variable, lead],
            value=_column(self.values, variable, origin, lead),
            reference=_column(self.references, variable, origin),
        )

    def in_words(self, origin: int, target: int, lever: int) -> str:
        """An input's largest effect: "discount of 22%, against none, adds 2,114 in September 2017"."""
        amounts, values = self.amounts[origin, target, lever], self.values[lever][origin]
        lead, reference = int(np.abs(np.nan_to_num(amounts)).argmax()), self.references[lever][origin]
        # An input also moves the steps around it, as a promotion does the day after.
        departures = np.flatnonzero((values != reference) & pd.notna(values))
        cause = int(departures[np.abs(departures - lead).argmin()]) if len(departures) else lead
        when = self._during(origin, cause) if cause != lead else ""
        clause = self.levers[lever].clause(values[cause], reference, when)
        return f"{clause} {change(amounts[lead])} {self._during(origin, lead)}"

    def example(self, target: int, lever: int) -> str:
        """A sentence on an input's largest effect in any series."""
        timeline = self.forecast.panel.timeline
        origin = int(np.abs(np.nan_to_num(self.amounts[:, target, lever])).max(axis=1).argmax())
        whose = f", for {timeline.title(self.origins.series[origin])}" if timeline.keys.shape[1] else ""
        return f"{self.in_words(origin, target, lever)}{whose}."

    def strongest(self, target: int) -> list[int]:
        """The inputs that move this target at all, the strongest first."""
        sizes = np.nansum(np.abs(self.amounts[:, target]), axis=(0, 2))
        rounding = ROUNDING * np.nansum(np.abs(self.forecast.median[..., target]))
        return [lever for lever in np.argsort(-sizes, kind="stable").tolist() if sizes[lever] > rounding]

    def _during(self, origin: int, lead: int) -> str:
        return Dates(self.forecast.panel.timeline.grid).during(self._times[origin * self.amounts.shape[-1] + lead])

    @cached_property
    def _times(self) -> pd.Index:
        """`[O * H]`."""
        (series, step), horizon = self.origins, self.amounts.shape[-1]
        steps = step[:, None] + np.arange(1, horizon + 1)
        return self.forecast.panel.timeline.times(series.repeat(horizon), steps.ravel())


def change(amount: float) -> str:
    return f"{'takes off' if amount < 0 else 'adds'} {brief(abs(amount))}"


def effects(fitted: Fitted, forecast: Forecast, origins: Origins, levers: list[Lever]) -> Effects:
    """Of the latest forecast of each series among `origins`."""
    lookback, horizon, count = fitted.problem.lookback, forecast.values.shape[1], len(origins.series)
    steps_ahead = fitted.predictor.steps_ahead(horizon)
    amounts = np.zeros((count, len(forecast.targets), len(levers), horizon))
    values, references = np.empty((len(levers), count, horizon)), np.empty((len(levers), count))
    size = max(ROWS_AT_ONCE // (lookback + steps_ahead), 1)
    for start in range(0, count if levers else 0, size):
        part = slice(start, start + size)
        windows = forecast.panel.excerpt(origins.take(part), lookback, steps_ahead)
        usual = fitted.forecast(windows, windows.last_origins, horizon).median
        for index, lever in enumerate(levers):
            plain, column = _at_reference(windows, lever), lever.columns["known"][0]
            values[index, part] = windows.ahead(windows.last_origins, horizon, column)
            references[index, part] = np.fmax.reduce(plain.ahead(plain.last_origins, horizon, column), axis=1)
            if not all(np.array_equal(getattr(plain, f), getattr(windows, f), equal_nan=True) for f in lever.columns):
                without = fitted.forecast(plain, plain.last_origins, horizon).median
                amounts[part, :, index] = (usual - without).transpose(0, 2, 1)

    latest = np.searchsorted(forecast.origins.series, origins.series, side="right") - 1
    np.copyto(amounts, np.nan, where=np.isnan(forecast.median[latest]).transpose(0, 2, 1)[:, :, None])
    decoded = ([lever.decoded(own) for lever, own in zip(levers, codes, strict=True)] for codes in (values, references))
    return Effects(forecast, origins, levers, amounts, *decoded)


def _at_reference(windows: Panel, lever: Lever) -> Panel:
    """The windows with this input at its reference for the steps ahead. Where it is missing, it stays so."""
    changed, lookback = {}, windows.ends[0]
    for field, which in lever.columns.items():
        array = getattr(windows, field).copy()
        by_window = array.reshape(len(windows.ends), -1, array.shape[1])
        past, ahead = by_window[:, :lookback, which], by_window[:, lookback:, which]
        usual = np.nansum(past, 1, keepdims=True) / np.maximum((past == past).sum(1, keepdims=True), 1)
        by_window[:, lookback:, which] = 0 * ahead + (usual if lever.reference is None else lever.reference)
        changed[field] = array
    return replace(windows, **changed)


def _column(by_lever: list[np.ndarray], *places: np.ndarray) -> pd.Series:
    """Numbers; or text throughout if any input is a category, since a file's column has one type."""
    column = pd.Series(np.stack(by_lever)[places] if by_lever else np.empty(0))
    return column if column.dtype == float else column.map(label, na_action="ignore")
