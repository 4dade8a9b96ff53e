"""The settings of `auto`."""

from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, PlainSerializer

from longcast.data.config import ModelConfig
from longcast.predictors.registry import described, model_config


def _configs(models: Any) -> list[ModelConfig]:
    configs = [model_config(model) for model in (models if isinstance(models, list | tuple) else [models])]
    if any(isinstance(config, Auto) for config in configs):
        raise ValueError("'auto' cannot be its own candidate. List single models, such as 'tft'.")
    return configs


def _described(configs: tuple[ModelConfig, ...]) -> list[dict[str, Any]]:
    return [described(config, exclude_defaults=True) for config in configs]


class Auto(ModelConfig):
    """Starts from `timer-xl-zero`. On a large table it also trains, and blends the models by their held-out errors.

    Args:
        pretrained: adds Chronos-2. True downloads its weights, and a string names their folder or hub repository.
        candidates: names or configs of further models, to try beside its own.
    """

    name: ClassVar[str] = "auto"
    held_out: ClassVar[int] = 3  # so that one odd season sets neither the blend nor the intervals

    pretrained: bool | str = False
    candidates: Annotated[tuple[ModelConfig, ...], BeforeValidator(_configs), PlainSerializer(_described)] = ()

    @property
    def parts(self) -> tuple[ModelConfig, ...]:
        return self.candidates
