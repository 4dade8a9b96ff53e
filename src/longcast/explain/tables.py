"""The tables that explain a forecast."""

from functools import cached_property

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel
from longcast.explain import internals
from longcast.explain.effects import Effects, effects
from longcast.explain.importance import WINDOWS, importance
from longcast.explain.references import References, levers
from longcast.explain.samples import RECENT_SHARE, sample_origins
from longcast.ingest.source import Source
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast
from longcast.networks.base import Internals
from longcast.report.choosing import series_named
from longcast.report.contents import Heads


class Tables:
    """Each is computed when it is first asked for. docs/explaining.md reads them."""

    def __init__(self, fitted: Fitted, source: Source, forecast: Forecast, reference: References | None = None) -> None:
        self.fitted, self.source, self.forecast = fitted, source, forecast
        self.levers = levers(fitted.schema, source, reference)
        series, step = forecast.origins
        last = np.append(series[1:] != series[:-1], True)
        self.origins = Origins(series[last], step[last])  # each series' latest forecast is the one explained

    @cached_property
    def history(self) -> Panel:
        ends = self.source.spans[1].max(axis=0)
        return self.fitted.schema.panel(self.source, np.zeros_like(ends), ends)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """`variable`, `role`, `importance` and `similar_to`: the share by which the loss rises without each input."""
        return importance(self.fitted, self.history)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The ids, the time, `target`, `variable`, and the `effect` of its `value` against its `reference`."""
        return self.all_effects.to_pandas()

    @cached_property
    def all_effects(self) -> Effects:
        return self.effects_at(self.origins)

    @cached_property
    def attention(self) -> pd.DataFrame:
        """The ids, the time attended to, `layer`, `head`, `lag` and `weight`. A head's weights sum to 1."""
        return internals.attention(self.fitted, self.forecast.panel, self.origins)

    @cached_property
    def attention_by_step(self) -> pd.DataFrame:
        """Attention averaged over series, layers and heads: a row for each step that asks, a column for each lag."""
        return internals.attention_by_step(self.fitted, self.forecast.panel, self.origins)

    def attention_map(
        self, series: object = None, *, layer: int | None = None, head: int | None = None
    ) -> pd.DataFrame:
        """One series' attention from time to time, of one layer and head or averaged. `series` is its id or ids."""
        return internals.attention_map(self.fitted, self.forecast.panel, self.origin_of(series), layer, head)

    @cached_property
    def selection(self) -> pd.DataFrame:
        """TFT's selection weights over recent windows: `variable`, `role`, `mean`, `p10`, `p50` and `p90`."""
        return internals.selection(self.fitted, *self._recent)

    @cached_property
    def gates(self) -> pd.DataFrame:
        """How far open each of TFT's gates is over recent windows, from 0 to 1."""
        return internals.gates(self.fitted, *self._recent)

    @cached_property
    def variable_attention(self) -> pd.DataFrame:
        """`layer`, `head`, `target`, `variable` and `weight`: iTransformer's attention, averaged over the series."""
        return internals.variable_attention(self.fitted, self.forecast.panel, self.origins)

    @cached_property
    def half_lives(self) -> pd.DataFrame:
        """`layer`, `head` and `half_life`: the steps of distance over which its decay halves a key's weight."""
        return internals.half_lives(self.fitted, *self._any)

    @cached_property
    def bias(self) -> pd.DataFrame:
        """`layer`, `head`, `lag` and `bias`: what distance adds to a key's score, decay included."""
        return internals.bias(self.fitted, *self._any)

    @cached_property
    def head_gates(self) -> pd.DataFrame:
        """The ids, the time, `layer`, `head`, `lag` and `gate`: how far open each head is there, from 0 to 1."""
        return internals.head_gates(self.fitted, self.forecast.panel, self.origins)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """`group` and `target`: the targets that attend to each other in full."""
        return internals.groups(self.fitted, *self._any)

    @cached_property
    def regimes(self) -> pd.DataFrame:
        """The ids, a cutoff's time, `distance` and `unusual`: where attention departs from the series' habit."""
        return internals.regimes(self.fitted, self.history, self.origins.series)

    def has(self, part: str) -> bool:
        """Whether the model has this field of `Internals`."""
        return self._internals is not None and self._internals.has(part)

    def heads_at(self, origin: Origins) -> Heads:
        """What a picture of decay attention needs, for one series."""
        gates = internals.head_gates(self.fitted, self.forecast.panel, origin) if self.has("head_gates") else None
        half_lives = self.half_lives if self.has("rates") else None
        return Heads(self.bias if self.has("bias") else None, half_lives, gates)

    def effects_at(self, origins: Origins) -> Effects:
        return effects(self.fitted, self.forecast, origins, self.levers)

    def origin_of(self, series: object) -> Origins:
        """The largest of the series that have this name, or of all."""
        ranked = self.forecast.by_size
        number = (ranked if series is None else series_named(self.forecast.panel.timeline, ranked, series))[0]
        return self.origins.take(np.flatnonzero(self.origins.series == number))

    def __repr__(self) -> str:
        return self.importance.to_string(index=False, na_rep="", float_format="{:.3f}".format)

    @cached_property
    def _internals(self) -> Internals | None:
        return next(self.fitted.internals(*self._any), None)

    @property
    def _any(self) -> tuple[Panel, Origins]:
        return self.forecast.panel, self.origins.take([0])

    @property
    def _recent(self) -> tuple[Panel, Origins]:
        recent = sample_origins(self.history, self.fitted.problem.horizon, WINDOWS, RECENT_SHARE)
        return (self.history, recent) if len(recent.series) else (self.forecast.panel, self.origins)
