"""What pages and pictures are given to show: plain text, tables and lines."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from longcast.report.dates import Dates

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
    """`style` is "actual", "forecast", "low", "high", "other" or "input0" to "input7", which are drawn.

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

    def values(self, style: str) -> np.ndarray:
        """Those of the line in this style, which are all NaN if there is none."""
        return next((line.values for line in self.lines if line.style == style), np.full(len(self.times), np.nan))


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
    """The series, or their groups by some columns."""

    name: str
    id_columns: list[str]
    entries: list[Entry]
    left_out: str  # which there was no room for


class Tile(NamedTuple):
    label: str
    figure: str
    detail: str
    meaning: str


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
    colour: int
    moved: float  # the size of its effects, up or down, as a share of the forecast
    example: str
    summary: str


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
    winner: str
    mentions: dict[str, list[Mention]]  # by flag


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


@dataclass(frozen=True)
class Briefing:
    """All that a page says."""

    kind: Kind
    title: str
    summary: str
    dates: Dates
    time: str  # the name of the time column
    quantiles: tuple[float, ...]
    nominal: float | None  # the share of values that the range should hold
    rule: str  # what the baseline does
    earlier: str  # what the period that a forecast is compared with is called
    answers: list[Answer]
    in_full: int  # how many of them get more than a row
    notes: list[str]
    columns: list[str]  # the headings of an entry's cells
    listings: list[Listing]
    scoring: str
    by_step: dict[str, Plot]  # by target
    has_inputs: bool  # known ones
    importance: pd.DataFrame
    on_inputs: list[str]
    advice: list[str]
    metrics: dict[str, pd.DataFrame]  # by target
    insides: Insides
    facts: dict[str, str]
