"""How much worse the forecasts get when one input is replaced by its values from another time or series."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from longcast.data.panel import Panel
from longcast.evaluation.metrics import pinball
from longcast.explain.samples import RECENT_SHARE, sample_origins
from longcast.ingest import holidays
from longcast.ingest.schema import Schema
from longcast.model.fitted import Fitted

WINDOWS, MOST_VALUES, MOST_SETS, ALIKE = 512, 2**23, 8, 0.95
# Each input costs a forecast, which itself grows with the inputs. So with more than a few, there are fewer windows.
FEW_INPUTS, FEWEST_WINDOWS = 8, 64
Columns = dict[str, list[int]]  # by field of the panel


def inputs(schema: Schema) -> Iterator[tuple[str, str, Columns]]:
    """Each input's name and role, and the columns of a panel that it fills."""
    for role in ("known", "observed", "static"):
        for column, encoder in enumerate(getattr(schema, role)):
            yield encoder.name, role, {role: [column]}
    if country := schema.layout.country:
        flags = list(range(-len(holidays.FLAGS), 0))
        distances = [len(schema.cycles) + schema.markers.index(name) for name in holidays.DISTANCES]
        yield f"holidays ({country})", "known", {"known": flags, "calendar": distances}


def importance(fitted: Fitted, history: Panel) -> pd.DataFrame:
    lookback, horizon, targets = fitted.problem.lookback, fitted.problem.horizon, fitted.schema.layout.roles.target
    count = int(np.clip(MOST_VALUES // ((lookback + horizon) * len(targets) ** 2), 16, WINDOWS))
    count = min(count, fitted.predictor.affordable_windows)
    if (n_inputs := len(list(inputs(fitted.schema)))) > FEW_INPUTS:
        count = min(count, max(count * FEW_INPUTS // n_inputs, FEWEST_WINDOWS))
    origins = sample_origins(history, horizon, count, RECENT_SHARE)
    table = pd.DataFrame(
        [*((name, "target") for name in targets), *((name, role) for name, role, _ in inputs(fitted.schema))],
        columns=["variable", "role"],
    )
    if not len(origins.series):
        return table.assign(importance=np.nan, similar_to=None)

    random, steps_ahead = np.random.default_rng(0), fitted.predictor.steps_ahead(horizon)
    windows = history.excerpt(origins, lookback, steps_ahead)
    anywhere = sample_origins(history, horizon, count, 1)
    drawn = random.permutation(len(anywhere.series))[: len(origins.series)]
    donors = history.excerpt(anywhere.take(drawn), lookback, steps_ahead)
    by_window = windows.targets.reshape(len(drawn), -1, len(targets))
    actual = by_window[:, lookback : lookback + horizon]

    # Many targets are shuffled several at a time. Each answers for its own loss, and for a share of the others'.
    sets = np.arange(len(targets)) % MOST_SETS == np.arange(min(len(targets), MOST_SETS))[:, None]

    def loss(panel: Panel) -> np.ndarray:
        forecast = fitted.forecast(panel, panel.last_origins, horizon)
        return np.nansum(pinball(actual, forecast.values, forecast.levels), axis=(0, 1))

    def variants() -> Iterator[Panel]:
        for together in sets:
            # Another window's history would bring another level. In a new order it keeps the level and loses the rest.
            shuffled = by_window.copy()
            for past in (shuffled[:, :lookback, target] for target in np.flatnonzero(together)):
                window, step = np.nonzero(~np.isnan(past))
                past[window, step] = past[window, step[np.lexsort((random.random(len(step)), window))]]
            yield replace(windows, targets=shuffled.reshape(windows.targets.shape))
        for _, _, columns in inputs(fitted.schema):
            changed = {field: getattr(windows, field).copy() for field in columns}
            for field, which in columns.items():
                own, given = changed[field][:, which], getattr(donors, field)[:, which]
                changed[field][:, which] = np.where(np.isnan(own + given), own, given)  # gaps stay where they are
            yield replace(windows, **changed)

    usual = loss(windows)
    floor = 1e-9 * np.nansum(np.abs(actual), axis=(0, 1)) + 1e-300  # for a forecast that is perfect
    rises = np.array([(loss(variant) - usual) / (usual + floor) for variant in variants()])
    own, others = (rises[: len(sets)] * sets).sum(0), (rises[: len(sets)] * ~sets).sum(1) / sets.sum(1)
    table["importance"] = [*(own + others @ sets) / len(targets), *rises[len(sets) :].mean(1)]
    table["similar_to"] = table["variable"].map(_near_duplicates(fitted.schema, history))
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _near_duplicates(schema: Schema, history: Panel) -> dict[str, str]:
    """For each input that another nearly repeats, that other's name. The two hide each other's importance."""
    rows = np.unique(np.linspace(0, len(history.known) - 1, 20_000).astype(int))
    series = history.series_at(rows)
    columns = {
        encoder.name: getattr(history, role)[series if role == "static" else rows, column]
        for role in ("known", "observed", "static")
        for column, encoder in enumerate(getattr(schema, role))
    }
    likeness = pd.DataFrame(columns).corr(min_periods=5).abs().fillna(0) - np.eye(len(columns))
    return {name: likeness[name].idxmax() for name in columns if likeness[name].max() > ALIKE}
