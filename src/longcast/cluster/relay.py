"""Carrying a result back from a worker, with the warnings or the error that its user should see."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from longcast.errors import LongcastError, LongcastWarning


class Relayed(NamedTuple):
    """A mistake travels as a value, because Ray would wrap it in tracebacks and try the work again."""

    value: Any
    warned: list[str]
    error: str | None

    @classmethod
    def of(cls, work: Callable[[], Any]) -> "Relayed":
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", LongcastWarning)
            try:
                value = work()
            except LongcastError as error:
                return cls(None, [], str(error))
        return cls(value, [str(each.message) for each in caught if each.category is LongcastWarning], None)


def values(results: Iterable[Relayed]) -> list[Any]:
    found: list[Any] = []
    warned: dict[str, None] = {}
    for result in results:
        if result.error:
            raise LongcastError(result.error)
        found.append(result.value)
        warned |= dict.fromkeys(result.warned)
    for message in warned:
        warnings.warn(message, LongcastWarning, stacklevel=2)
    return found
