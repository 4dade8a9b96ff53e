"""The references that a user states, which can be checked before any model is fitted."""

from collections.abc import Mapping, Sequence
from typing import Any

from longcast.errors import LongcastError, suggestion
from longcast.tables import folded

References = Mapping[str, Any]


def by_input(given: References, known: Sequence[str]) -> References:
    """The references under the names that the known inputs have, which may differ in case or spaces."""
    if not isinstance(given, Mapping):
        raise LongcastError("Give reference= as a value for each known input, such as {'price': 5}.")
    spelt = {folded(name): name for name in known} | {name: name for name in known}
    for name in given:
        if folded(str(name)) not in spelt:
            remedy = suggestion(name, known) if known else "This model has none, so leave it out."
            raise LongcastError(f"reference= names {name!r}, which is not a known input. {remedy}")
    return {spelt.get(name) or spelt[folded(str(name))]: value for name, value in given.items()}
