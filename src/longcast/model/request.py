"""What the user asked a forecaster for, checked when it is made."""

from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, model_validator

from longcast.data.config import ModelConfig
from longcast.data.grid import Grid
from longcast.data.panel import INPUT_ROLES
from longcast.data.problem import MAX_HORIZON, Centre, Gap, Horizon, Lookback
from longcast.errors import LongcastError, listing
from longcast.ingest.as_of import AUTO, AsOf
from longcast.ingest.future import Need
from longcast.ingest.periods import STEPS_OR_PERIOD, most_steps
from longcast.ingest.roles import Roles
from longcast.ingest.schema import Schema
from longcast.ingest.source import IRREGULAR, Layout
from longcast.model.grouping import Hierarchy, levels_among
from longcast.output.bounds import LowerBound
from longcast.output.ceiling import Column, UpperBound
from longcast.settings import Settings
from longcast.tables import folded
from longcast.training.settings import Training

HorizonOrPeriod = Annotated[Horizon | str, STEPS_OR_PERIOD]


def _several(value: Any) -> list[Any]:
    return [] if value is None else list(value) if pd.api.types.is_list_like(value) else [value]


def _levels(value: Any) -> list[float]:
    """Rounded, so that a float32 0.1 is the level 0.1."""
    try:
        levels = sorted({round(float(level), 6) for level in _several(value)})
    except (TypeError, ValueError):
        levels = [np.nan]
    if not all(1e-4 <= level <= 1 - 1e-4 for level in levels) or len(levels) > 199:
        raise ValueError(
            f"quantiles={value!r} is not valid. Give up to 199 levels between 0 and 1, such as 0.1 and 0.9."
        )
    return levels


def _hierarchy(value: Any) -> list[list[Any]]:
    return list(map(_several, _several(value)))


class Tuned(Settings):
    """How `tune` came by a request's settings, so that a backtest can search again on the data before its cutoffs."""

    until: int  # the instant of the last reading that the search saw
    model: dict[str, Any]  # as it was stated, before the search
    request: dict[str, Any]
    limits: dict[str, Any]


class Request(Settings):
    """What the user asked for, apart from the model."""

    layout: Layout
    horizon: HorizonOrPeriod
    gap: Gap = 0
    as_of: AsOf = AUTO
    quantiles: Annotated[tuple[float, ...], BeforeValidator(_levels)]
    lookback: Lookback | None
    season: Annotated[tuple[Lookback, ...], BeforeValidator(_several), Field(max_length=4)]
    centre: Centre
    log1p: bool
    lower_bound: LowerBound
    upper_bound: Annotated[UpperBound, Field(union_mode="left_to_right")] = "auto"
    hierarchy: Annotated[Hierarchy, BeforeValidator(_hierarchy)] = ()
    training: Training
    tuned: Tuned | None = None

    @model_validator(mode="after")
    def _bounds_fit(self) -> Self:
        lower, upper = self.lower_bound, self.upper_bound
        if isinstance(lower, float) and isinstance(upper, float) and lower > upper:
            raise ValueError(f"lower_bound={lower:g} is above upper_bound={upper:g}. Swap them.")
        self.bound_column(self.layout.roles)
        return self

    @model_validator(mode="after")
    def _issues_have_a_use(self) -> Self:
        if self.layout.issued and not self.layout.roles.known:
            raise ValueError(f"issued={self.layout.issued!r} dates the known inputs. Name those with known= (--known).")
        return self

    @model_validator(mode="after")
    def _levels_exist(self) -> Self:
        levels_among(self.hierarchy, self.layout.roles)
        if self.hierarchy and self.layout.freq == IRREGULAR:
            raise ValueError("With irregular times each series has different dates, so hierarchy= cannot sum them.")
        return self

    def reach(self, grid: Grid) -> int:
        """The steps from a cutoff to the last that is wanted, which is how far a model must forecast."""
        if (steps := self.gap + most_steps(self.horizon, grid)) > MAX_HORIZON:
            raise LongcastError(f"gap and horizon add up to {steps:,} steps, of {MAX_HORIZON:,} at most. Shorten them.")
        return steps

    def need(self, grid: Grid, horizon: int | str | None = None, as_of: str | None = None) -> Need:
        """Of a forecast that may have a horizon and a date of its own."""
        return Need(horizon or self.horizon, gap=self.gap, as_of=as_of or self.as_of, reach=self.reach(grid))

    def bound_column(self, roles: Roles) -> str | None:
        """The input that `upper_bound` names, as these roles spell it."""
        if not isinstance(self.upper_bound, str) or self.upper_bound == "auto":
            return None
        for name in roles.known + roles.static:
            if folded(name) == folded(self.upper_bound) and name not in roles.categorical:
                return name
        raise LongcastError(
            f"upper_bound={self.upper_bound!r} is not a number, 'auto', None or a numeric input. "
            "If it is a column, also name it as known or static."
        )

    @property
    def levels(self) -> tuple[float, ...]:
        """Those of a forecast: the quantiles, and always the median."""
        return tuple(sorted({*self.quantiles, 0.5}))

    def stated_ceiling(self, schema: Schema) -> float | Column | None:
        if (name := self.bound_column(schema.layout.roles)) is None:
            return self.upper_bound if isinstance(self.upper_bound, float) else None
        role = "known" if name in schema.layout.roles.known else "static"
        encoder = getattr(schema, role)[index := getattr(schema.layout.roles, role).index(name)]
        return Column(role, index, encoder.mean, encoder.deviation)

    def check_roles(self, model: ModelConfig) -> None:
        if self.layout.country and "known" not in model.roles:
            raise LongcastError(f"The model {model.name!r}, as configured, cannot use holidays. Leave out country=.")
        bound = self.bound_column(self.layout.roles)  # which is of use even where the model ignores it
        for role in INPUT_ROLES:
            names = [name for name in getattr(self.layout.roles, role) if name != bound]
            if names and role not in model.roles:
                raise LongcastError(
                    f"The model {model.name!r}, as configured, cannot use {role} inputs such as {listing(names)}. "
                    "Leave them out, or use 'auto', 'timer-xl', 'tft' or 'linear'."
                )
