"""What each known input's effect is measured against, and its values in the user's terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from longcast.data.timeline import label
from longcast.errors import LongcastError, listing
from longcast.explain.importance import Columns, inputs
from longcast.explain.stated import References as References
from longcast.explain.stated import by_input
from longcast.ingest.encoding import Category, Encoder, Number
from longcast.ingest.schema import Schema
from longcast.ingest.source import Source
from longcast.report.wording import magnitude, number

USUAL = "usual"  # as a reference: each series' own mean over the lookback
# An input is one of which there can be none if it is never negative, and 0 in so many of the rows; or in at least a
# few, while its other values come down towards 0.
MANY, FEW = 0.2, 0.01
SWITCH = {"1": "on", "0": "off", "True": "on", "False": "off"}


@dataclass(frozen=True)
class Lever:
    """A known input and its reference. A code is a value as a panel holds it."""

    name: str
    columns: Columns
    encoder: Encoder
    reference: float | None  # a code; None is `USUAL`

    def decoded(self, codes: np.ndarray) -> np.ndarray:
        """Numbers, or text for a category."""
        encoder = self.encoder
        if isinstance(encoder, Category):
            return np.array(["unknown", *encoder.values, None])[np.nan_to_num(codes, nan=-1).astype(int)]
        values = codes.astype(float) * (encoder.deviation or np.nan) + encoder.mean
        return values.round(4 - magnitude(encoder.deviation)) + 0.0  # further digits are the rounding of a code

    def spoken(self, value: Any) -> str:
        """A decoded value in words: "22%", "none", "on" or "rain"."""
        if value is None or value != value:
            return "unknown"
        if self.encoder.is_flag and label(value) in SWITCH:
            return SWITCH[label(value)]
        if isinstance(value, str):
            return value
        return number(value) + "%" * self._in_percent if value else "none"

    @property
    def standard(self) -> str:
        """The reference in words that hold for every series."""
        if self.reference is None:
            return "its usual level"
        return self.spoken(self.decoded(np.array([self.reference]))[0])

    def against(self, reference: Any) -> str:
        return f"its usual {self.spoken(reference)}" if self.reference is None else self.standard

    def clause(self, value: Any, reference: Any, when: str = "") -> str:
        """Such as "discount of 22%, against none,"."""
        when = f" ({when})" if when else ""
        if "calendar" in self.columns:
            return f"{'A' if value else 'A nearby'} public holiday{when}, against none,"
        word = self.spoken(value)
        link = " being " if word in SWITCH.values() else ": " if isinstance(value, str) else " of "
        return f"{self.name}{link}{'0' if word == 'none' else word}{when}, against {self.against(reference)},"

    @property
    def _in_percent(self) -> bool:
        named = any(sign in self.name.lower() for sign in ("%", "percent", "pct"))
        return named and isinstance(self.encoder, Number) and max(self.encoder.span or (0,)) > 1


def levers(schema: Schema, source: Source, given: References | None) -> list[Lever]:
    """One for each known input, and one for the holidays."""
    given, encoders = given or {}, {encoder.name: encoder for encoder in schema.known}
    given = by_input(given, list(encoders))
    found = []
    for name, role, columns in inputs(schema):
        if role == "known" and name in encoders:
            code = _code(encoders[name], given[name]) if name in given else _default(encoders[name], source)
            found.append(Lever(name, columns, encoders[name], code))
        elif role == "known":
            found.append(Lever(name, columns, Number(name=name, mean=0, deviation=1), 0))
    return found


def _default(encoder: Encoder, source: Source) -> float | None:
    if isinstance(encoder, Number) and not encoder.is_flag and source.has(encoder.name):
        # Where the target is 0 too, a 0 may only fill the cell, as a price does before an item's launch.
        values = source.numbers(encoder.name)[np.abs(source.numbers(source.layout.roles.target[0])) > 0]
        zeros, positive = np.count_nonzero(values == 0), values[values > 0]
        tapers = len(positive) > 0 and np.quantile(positive, 0.05) < np.median(positive) / 2
        if zeros >= (FEW if tapers else MANY) * len(values) and FEW * len(values) > 10 * np.count_nonzero(values < 0):
            return _code(encoder, 0)
    return encoder.neutral


def _code(encoder: Encoder, value: Any) -> float | None:
    text = label(value)
    if isinstance(encoder, Category):
        alike = [text] if text in encoder.values else [own for own in encoder.values if _same_switch(own, text)]
        if not alike:
            raise LongcastError(
                f"The reference for {encoder.name!r} is {value!r}, which training never saw. "
                f"Choose from {listing(encoder.values)}."
            )
        return encoder.values.index(alike[0]) + 1
    if text == USUAL:
        return None
    try:
        amount = float({"on": 1, "off": 0}.get(SWITCH.get(text.capitalize(), text), text))
    except ValueError:
        amount = np.nan
    if not np.isfinite(amount):
        raise LongcastError(f"The reference for {encoder.name!r} is {value!r}. Give a number, or {USUAL!r}.")
    return (amount - encoder.mean) / encoder.deviation if encoder.deviation else 0.0


def _same_switch(own: str, text: str) -> bool:
    return own in SWITCH and SWITCH[own] == SWITCH.get(text.capitalize(), text)
