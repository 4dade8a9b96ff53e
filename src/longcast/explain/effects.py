"""What each known input adds to a forecast: the forecast, less the one made with that input at its neutral value."""

from dataclasses import replace

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel
from longcast.explain.importance import inputs
from longcast.model.fitted import Fitted

ROWS_AT_ONCE = 2**21


def effects(fitted: Fitted, panel: Panel, origins: Origins, horizon: int) -> pd.DataFrame:
    """A row for each series, target, known input and step ahead."""
    known = {name: columns for name, role, columns in inputs(fitted.schema) if role == "known"}
    lookback, targets = fitted.problem.lookback, fitted.schema.layout.roles.target
    steps_ahead, by_name = fitted.predictor.steps_ahead(horizon), np.argsort(targets)
    values = np.empty((len(origins.series), len(targets), len(known), horizon))
    size = max(ROWS_AT_ONCE // (lookback + steps_ahead), 1)
    for start in range(0, len(values) if known else 0, size):
        part = slice(start, start + size)
        windows = panel.excerpt(origins.take(part), lookback, steps_ahead)
        usual = fitted.forecast(windows, windows.last_origins, horizon).median
        for index, columns in enumerate(known.values()):
            encoders = fitted.schema.known
            plain = _neutral(windows, columns, encoders[index].neutral if index < len(encoders) else 0)
            without = fitted.forecast(plain, plain.last_origins, horizon).median
            values[part, :, index] = (usual - without).transpose(0, 2, 1)[:, by_name]

    origin, target, variable, lead = np.indices(values.shape).reshape(4, -1)
    return panel.timeline.frame(origins.series[origin], origins.step[origin] + lead + 1).assign(
        target=pd.Index(targets).take(by_name[target]),
        variable=pd.Index(list(known), dtype=str).take(variable),
        effect=values.ravel(),
    )


def _neutral(windows: Panel, columns: dict[str, list[int]], value: float | None) -> Panel:
    """The windows with these columns at `value` for the steps ahead, or with None at their mean over the history."""
    changed, lookback = {}, windows.ends[0]
    for field, which in columns.items():
        array = getattr(windows, field).copy()
        by_window = array.reshape(len(windows.ends), -1, array.shape[1])
        past, ahead = by_window[:, :lookback, which], by_window[:, lookback:, which]
        usual = np.nansum(past, 1, keepdims=True) / np.maximum((past == past).sum(1, keepdims=True), 1)
        by_window[:, lookback:, which] = 0 * ahead + (usual if value is None else value)
        changed[field] = array
    return replace(windows, **changed)
