"""How a network is trained."""

from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from longcast.settings import Settings

# Settings that belong to one run, and not to its result.
OF_THE_RUN = {"checkpoint", "device", "progress", "cuda_graph", "reuse_memory"}


class Training(Settings):
    """Settings left as None are chosen from the data and the model. The manual's training page explains each."""

    steps: Annotated[int, Field(ge=0)] | None = None
    batch_size: Annotated[int, Field(ge=1, le=2**20)] | None = None
    accumulate: Annotated[int, Field(ge=1, le=2**12)] = 1
    time_limit: Annotated[float, Field(gt=0)] | None = None
    loss: Literal["quantile", "mse", "mae"] | None = None
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    weight_decay: Annotated[float, Field(ge=0)] | None = None
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.05
    clip: Annotated[float, Field(gt=0)] = 1.0
    validation: Annotated[int, Field(ge=0)] | str | datetime | date | None = None
    patience: Annotated[int, Field(ge=1)] | None = None
    cutout: Annotated[int, Field(ge=0)] = 0
    random_lookback: bool = False
    growing_lookback: bool = False
    scheduled_sampling: Annotated[float, Field(ge=0, le=1)] = 0.0
    memory: Annotated[float, Field(gt=0)] | None = None
    calibrate: bool = True
    checkpoint: Path | None = None
    device: str = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    cuda_graph: bool = True
    reuse_memory: bool = False
    progress: bool | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    def filled(self, defaults: dict[str, Any]) -> Self:
        """With these values for the settings that were left open."""
        return self.replace(**{name: value for name, value in defaults.items() if getattr(self, name) is None})

    def within(self, seconds: float) -> Self:
        """With its time limit, if it has one, changed to what is left of it."""
        return self.replace(time_limit=max(seconds, 1e-3)) if self.time_limit else self
