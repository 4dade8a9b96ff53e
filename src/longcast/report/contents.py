"""What pages and pictures are given to show: plain text, tables and lines."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

Kind = Literal["forecast", "backtest", "explanation"]
Tone = Literal["good", "fair", "poor", "unknown"]


@dataclass(frozen=True)
class Chart:
    """One target of one series."""

    title: str
    actual: pd.Series  # by time
    forecasts: list[pd.DataFrame]  # one for each cutoff: by time, with a column for each level

    @property
    def times(self) -> pd.Index:
        return self.actual.index.append([forecast.index for forecast in self.forecasts]).unique().sort_values()


@dataclass(frozen=True)
class Heads:
    """The explanation's tables on decay attention. A switch that is off has None."""

    bias: pd.DataFrame | None
    half_lives: pd.DataFrame | None
    gates: pd.DataFrame | None  # of one series


class Line(NamedTuple):
    """`style` is "actual", "forecast", "low", "high", "other" or "input0" to "input3", which are drawn.

    A line of style "listed" is only in the table of numbers, and one of style "filed" only in the download.
    """

    name: str
    style: str
    values: np.ndarray  # one for each time of the plot; NaN where there is none
    column: str = ""  # its name in the download
    notes: list[str] | None = None  # a word on each value


class Plot(NamedTuple):
    times: pd.Index
    lines: list[Line]


class Cell(NamedTuple):
    text: str
    value: float = np.nan  # to sort by
    tone: str = ""


@dataclass(frozen=True)
class Entry:
    """One target of a series, of a group, or of them all."""

    name: str
    ids: list[str]
    target: str
    cells: list[Cell]
    flags: list[str]
    facts: list[str]
    plot: Plot | None
    effects: Plot | None = None
    reasons: list[str] = field(default_factory=list)  # the effects in words
    cutoff: str = ""


@dataclass(frozen=True)
class Listing:
    """The series, or their groups by one id column."""

    name: str
    id_columns: list[str]
    entries: list[Entry]


class Tile(NamedTuple):
    label: str
    figure: str
    lines: list[str]


class Verdict(NamedTuple):
    tone: Tone
    answer: str
    reasons: list[str]


class Mention(NamedTuple):
    """A series that the page names, with a link to it."""

    name: str
    text: str
    entry: int | None  # its place in the first listing


class Driver(NamedTuple):
    """One input's effect on a whole target."""

    name: str
    against: str
    total: float
    summary: str
    example: str


@dataclass(frozen=True)
class Answer:
    """What the page says of one target as a whole."""

    target: str
    tiles: list[Tile]
    verdict: Verdict
    caption: str
    whole: Entry
    drivers: list[Driver]
    ranking: pd.DataFrame | None  # as `compare` gives it
    by_step: Plot | None
    mentions: dict[str, list[Mention]]  # by heading


@dataclass(frozen=True)
class Insides:
    """How the model works. A part that it lacks is None or empty."""

    example: str  # the series that the attention and the gates belong to
    time: str  # the name of the time column
    attention: pd.DataFrame | None
    heads: Heads
    selection: pd.DataFrame | None
    gates: pd.DataFrame | None
    training: pd.DataFrame
