"""What the user asked a forecaster for, checked when it is made."""

from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from longcast.data.config import ModelConfig
from longcast.data.panel import INPUT_ROLES
from longcast.data.problem import Centre, Horizon, Lookback
from longcast.errors import LongcastError, listing
from longcast.ingest.source import Layout
from longcast.output.bounds import LowerBound
from longcast.settings import Settings
from longcast.training.settings import Training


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


class Request(Settings):
    """What the user asked for, apart from the model."""

    layout: Layout
    horizon: Horizon
    quantiles: Annotated[tuple[float, ...], BeforeValidator(_levels)]
    lookback: Lookback | None
    season: Annotated[tuple[Lookback, ...], BeforeValidator(_several), Field(max_length=4)]
    centre: Centre
    log1p: bool
    lower_bound: LowerBound
    training: Training

    @property
    def levels(self) -> tuple[float, ...]:
        """Those of a forecast: the quantiles, and always the median."""
        return tuple(sorted({*self.quantiles, 0.5}))

    def check_roles(self, model: ModelConfig) -> None:
        if self.layout.country and "known" not in model.roles:
            raise LongcastError(f"The model {model.name!r}, as configured, cannot use holidays. Leave out country=.")
        for role in INPUT_ROLES:
            if (names := getattr(self.layout.roles, role)) and role not in model.roles:
                raise LongcastError(
                    f"The model {model.name!r}, as configured, cannot use {role} inputs such as {listing(names)}. "
                    "Leave them out, or use 'auto', 'timer-xl', 'tft' or 'linear'."
                )
