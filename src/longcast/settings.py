"""The base of every configuration object: frozen, typo-proof and checked when it is made."""

from typing import Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from longcast.errors import LongcastError, suggestion


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise LongcastError(self._explain(error)) from None

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields changed."""
        return type(self)(**{**dict(self), **changes})

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        first = error.errors()[0]
        if first["type"] == "value_error":  # one of our own sentences
            return str(first["ctx"]["error"])
        field = first["loc"][0]
        if first["type"] == "extra_forbidden":
            return f"{cls.__name__} has no setting {field!r}. {suggestion(field, cls.model_fields)}"
        if first["type"] == "missing":
            return f"The setting {field!r} is required. Give it a value."
        return f"{field}={first['input']!r} is not valid. {first['msg'].replace('Input', 'It', 1)}."


class Reach(NamedTuple):
    """The history that a model reads by default: the longest of this many steps, horizons and seasons."""

    steps: int
    horizons: int
    seasons: int
    most: int = 4096  # what it can afford; a longer season is not reached for
    learnt: bool = True  # whether it must learn to read so far, and so can read no more than training shows


class ModelConfig(Settings):
    """A model's settings, and what it declares of itself. Defining a subclass registers it under its `name`."""

    name: ClassVar[str]
    reach: ClassVar[Reach] = Reach(steps=96, horizons=7, seasons=4)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not hasattr(cls, "name"):  # a base for others
            return
        if "name" not in vars(cls):  # a variant must not load as the model that it came from
            cls.name = cls.__name__
        holder = CONFIGS.get(cls.name, cls)
        redefined = holder.__name__ == cls.__name__ and not is_built_in(holder)  # as when a notebook's cell runs again
        if holder is not cls and not redefined:
            raise LongcastError(f"The name {cls.name!r} belongs to {holder!r}. Give {cls.__name__} another.")
        CONFIGS[cls.name] = cls

    @property
    def roles(self) -> tuple[str, ...]:
        """The kinds of input that the model uses. Any other is refused, never ignored."""
        return ("known", "observed", "static")

    @property
    def parts(self) -> tuple["ModelConfig", ...]:
        """The other models that its settings name."""
        return ()

    def pass_length(self, problem: Any) -> int:
        """The steps that it forecasts at once, which are the horizon that its reach is measured in."""
        return problem.horizon


CONFIGS: dict[str, type[ModelConfig]] = {}


def is_built_in(config: type[ModelConfig]) -> bool:
    return config.__module__.startswith("longcast.")
