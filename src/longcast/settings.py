"""The base of every configuration object: frozen, typo-proof and checked when it is made."""

from typing import Any, Self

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
