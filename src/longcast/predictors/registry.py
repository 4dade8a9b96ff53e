"""Every model's name, config and predictor. A new network needs one line here."""

from typing import Any

from longcast.data.problem import Problem
from longcast.errors import LongcastError, suggestion
from longcast.networks.tft import TFT
from longcast.networks.timer_xl import TimerXL
from longcast.predictors.base import Predictor
from longcast.predictors.linear import Linear, LinearPredictor
from longcast.predictors.naive import Naive, NaivePredictor, SeasonalNaive
from longcast.predictors.neural import NeuralPredictor
from longcast.settings import ModelConfig

PREDICTORS: dict[type[ModelConfig], type[Predictor[Any]]] = {
    TimerXL: NeuralPredictor,
    TFT: NeuralPredictor,
    Linear: LinearPredictor,
    SeasonalNaive: NaivePredictor,
    Naive: NaivePredictor,
}
CONFIGS = {"auto": TimerXL} | {config.name: config for config in PREDICTORS}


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
    return PREDICTORS[type(config)](config, problem)
