"""The settings of `auto`."""

from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, PlainSerializer, PositiveInt

from longcast.data.config import ModelConfig
from longcast.predictors.foundation.config import FoundationConfig, absolute
from longcast.predictors.registry import described, find, model_config

Pretrained = str | FoundationConfig  # text names weights, of whichever family


def _configs(models: Any) -> list[ModelConfig]:
    configs = [model_config(model) for model in (models if isinstance(models, list | tuple) else [models])]
    if any(isinstance(config, Auto) for config in configs):
        raise ValueError("'auto' cannot be its own candidate. List single models, such as 'tft'.")
    return configs


def _pretrained(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return tuple(map(_pretrained, given))
    if isinstance(given, str | Path):
        given = absolute(str(given))
    if isinstance(given, bool) or (isinstance(given, str) and not find(given)):
        return given
    if not isinstance(config := model_config(given), FoundationConfig):
        raise ValueError(f"pretrained= takes models such as 'chronos-2'. Give {config.name!r} as one of candidates=.")
    return config


def _described(given: Any) -> Any:
    if isinstance(given, tuple):
        return [_described(each) for each in given]
    return described(given, exclude_defaults=True) if isinstance(given, ModelConfig) else given


class Auto(ModelConfig):
    """Starts from `timer-xl-zero`. On a large table it also trains, and blends the models by their held-out errors.

    Args:
        pretrained: models from elsewhere to blend in, which it downloads if it must. True is Chronos-2. It also takes
            a name such as "chronos-3", a config, a folder or hub repository of weights, or a list of those.
        pretrained_budget: how many held-out forecasts of each series those may make, all together. By default it
            is 16, or fewer where a forecast reads many values.
        cross_learning: False makes them all forecast each series on its own.
        candidates: names or configs of further models, to try beside its own.
    """

    name: ClassVar[str] = "auto"
    held_out: ClassVar[int] = 3  # so that one odd season sets neither the blend nor the intervals

    pretrained: Annotated[
        bool | Pretrained | tuple[Pretrained, ...], BeforeValidator(_pretrained), PlainSerializer(_described)
    ] = False
    pretrained_budget: PositiveInt | None = None
    cross_learning: bool = True
    candidates: Annotated[tuple[ModelConfig, ...], BeforeValidator(_configs), PlainSerializer(_described)] = ()

    @property
    def from_elsewhere(self) -> tuple[Pretrained | bool, ...]:
        """The pretrained models, in whichever setting they were named."""
        named = self.pretrained if isinstance(self.pretrained, tuple) else [self.pretrained]
        return (*filter(None, named), *(model for model in self.candidates if isinstance(model, FoundationConfig)))

    @property
    def own(self) -> "Auto":
        """Without them."""
        return Auto(candidates=[model for model in self.candidates if not isinstance(model, FoundationConfig)])

    @property
    def parts(self) -> tuple[ModelConfig, ...]:
        return (*self.own.candidates, *(model for model in self.from_elsewhere if isinstance(model, ModelConfig)))
