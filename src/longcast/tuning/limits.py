"""The limits of a search, checked before optuna is imported."""

from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from longcast.settings import Settings


class Limits(Settings):
    trials: PositiveInt
    time_limit: PositiveFloat | None
    folds: PositiveInt
    study: Path | None
    out: Path | None
