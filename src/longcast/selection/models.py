"""The models that a user can name."""

from typing import Any

from longcast.data.problem import Problem
from longcast.errors import LongcastError, suggestion
from longcast.predictors.base import Predictor
from longcast.predictors.registry import PREDICTORS, Registry
from longcast.selection.auto import Auto, AutoPredictor
from longcast.settings import ModelConfig

MODELS: Registry = {Auto: AutoPredictor, **PREDICTORS}
CONFIGS = {config.name: config for config in MODELS}


def model_config(model: object) -> ModelConfig:
    """A config from itself, from a name, or from a mapping of `name` and settings."""
    if isinstance(model, ModelConfig):
        return model
    settings = dict(model) if isinstance(model, dict) else {"name": model}
    name = settings.pop("name", "auto")
    if not isinstance(name, str) or name not in CONFIGS:
        raise LongcastError(f"There is no model {name!r}. {suggestion(name, CONFIGS)}")
    return CONFIGS[name](**settings)


def make_predictor(config: ModelConfig, problem: Problem) -> Predictor[Any]:
    return MODELS[type(config)](config, problem)
