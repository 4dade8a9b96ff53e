"""Turning input columns into numbers, with statistics and vocabularies learnt from training rows alone."""

from collections import Counter

import numpy as np
import pandas as pd

from longcast.data.panel import COMMONEST
from longcast.data.timeline import label
from longcast.disk import scratch
from longcast.errors import LongcastError
from longcast.ingest.roles import is_category
from longcast.ingest.source import Source
from longcast.settings import Settings

FAR = 3  # times the width of what training saw


class Number(Settings):
    name: str
    mean: float
    deviation: float
    off: float | None = None  # the lower value of a column that has only two
    span: tuple[float, float] | None = None  # the lowest and the highest in training

    @property
    def slots(self) -> int:
        return 0

    @property
    def constant(self) -> bool:
        return self.deviation == 0

    @property
    def is_flag(self) -> bool:
        return self.off is not None

    @property
    def neutral(self) -> float | None:
        """The code that effects are measured from. None stands for the series' own recent mean."""
        return None if self.off is None else (self.off - self.mean) / self.deviation

    def encode(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Standard scores. A column that never varied taught nothing, so it stays at zero."""
        scores = (source.numbers(self.name)[rows] - self.mean) * (0 if self.constant else 1 / self.deviation)
        return scores.clip(-1e6, 1e6).astype(np.float32)

    def far_outside(self, scores: np.ndarray) -> float | None:
        """The value behind one of these scores, if it lies far outside the span."""
        low, high = self.span or (-np.inf, np.inf)
        ends = (float(end.reduce(scores, initial=0)) * self.deviation + self.mean for end in (np.fmax, np.fmin))
        return next((value for value in ends if max(value - high, low - value) > FAR * (high - low)), None)


class Category(Settings):
    name: str
    values: tuple[str, ...]  # commonest first; codes count from 1

    @property
    def slots(self) -> int:
        return len(self.values) + 1

    @property
    def constant(self) -> bool:
        return len(self.values) < 2

    @property
    def is_flag(self) -> bool:
        return len(self.values) == 2

    @property
    def neutral(self) -> float | None:
        return COMMONEST

    def encode(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """Codes, held as floats beside the numbers so that NaN means missing for both."""
        codes, found = pd.factorize(source.column(self.name).take(rows))
        known = pd.Index(self.values, dtype=object).get_indexer([label(value) for value in found]) + 1
        return np.append(known, np.nan).astype(np.float32)[codes]


Encoder = Number | Category


def learn_encoder(source: Source, name: str, train_ends: np.ndarray, *, is_bound: bool = False) -> Encoder:
    column, roles, parts = source.column(name), source.layout.roles, source.between(0 * train_ends, train_ends)
    if column.dtype.kind in "mM":
        raise LongcastError(f"Input {name!r} holds times. Turn them into a number, such as days since, or drop it.")
    if not is_bound and (name in roles.categorical + roles.id or is_category(column, source.layout.reading)):
        counts: Counter[object] = Counter()
        for part, rows in parts:
            counts.update(part.column(name).take(rows).value_counts().loc[lambda own: own > 0].to_dict())
        ranked = sorted((-count, label(value)) for value, count in counts.items())
        return Category(name=name, values=list(dict.fromkeys(value for _, value in ranked)))
    values, count = scratch.empty((len(column),)), 0
    for part, rows in parts:
        own = part.numbers(name)[rows]
        own = own[~np.isnan(own)]
        values[count : (count := count + len(own))] = own
    (values := values[:count]).sort()  # so that the order of rows cannot change the rounding
    if is_bound and (not count or values[0] == values[-1]):  # it must still show a later change
        return Number(name=name, mean=values[:1].sum(), deviation=abs(values[:1].sum()) or 1)
    if not count or values[0] == values[-1]:
        return Number(name=name, mean=0, deviation=0)
    off = values[0] if values[np.searchsorted(values, values[0], side="right")] == values[-1] else None
    span = values[0], values[-1]
    values -= (mean := values.mean())
    return Number(name=name, mean=mean, deviation=np.sqrt(np.square(values, out=values).mean()), off=off, span=span)
