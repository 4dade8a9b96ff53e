"""The one source of a page's numbers: its tracks, totals, scores and effects, for any grouping of the series.

Axes: G groups, S series, T steps, N targets, K known inputs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from longcast.errors import LongcastError
from longcast.evaluation.backtest import Backtest
from longcast.explain.briefing.rollup import Rollup
from longcast.explain.briefing.scoring import Rivals, Score, Test
from longcast.explain.briefing.tracks import COVERED, Tracks, weights
from longcast.explain.effects import Effects
from longcast.explain.tables import Tables
from longcast.model.forecast import Forecast
from longcast.model.grouping import described
from longcast.model.measures import measures
from longcast.report.dates import Dates


@dataclass(frozen=True)
class Figures:
    """Sums or averages, as each target's `Measure` has it."""

    groups: Rollup
    tracks: dict[str, np.ndarray] | None  # [G, T, N]; None where the series share no dates
    axis: np.ndarray  # [G] a series that has the group's times
    count: np.ndarray  # [G, N] of the values that make an amount
    members: np.ndarray  # [G, N] the series that have any
    steps: np.ndarray  # [G, T, N] which of them count
    amount: np.ndarray  # [G, N, 3] low, middle and high; a backtest's middle is what happened
    earlier: np.ndarray  # [G, N]
    scores: np.ndarray  # [G, N, field of Score]
    effects: np.ndarray  # [G, N, K, T]
    net_effects: np.ndarray  # [G, N, K]

    def score(self, group: int, target: int) -> Score:
        return Score(*self.scores[group, target].tolist())


class Ledger:
    """`result` is what the page shows, and `tables` explain it."""

    def __init__(self, tables: Tables, result: Forecast, room: int, rivals: Rivals, adds_up: bool | None) -> None:
        self.tables, self.result, self.targets = tables, result, result.targets
        self.is_backtest = isinstance(result, Backtest)
        self.tracks, self.test = Tracks.of(result, tables.history, room), Test.of(tables, rivals)
        self.timeline = self.tracks.timeline
        self.measures = measures(result, tables.fitted.schema.layout, adds_up)
        self.columns = described(self.timeline, result.static())  # the ids and static columns of each series
        self.dates = Dates(self.timeline.grid)
        self.edges = [f"q{result.quantiles[end]}" for end in (0, -1)] if result.nominal else []

    @cached_property
    def series(self) -> Figures:
        return self.figures(Rollup(self.timeline.keys, np.arange(len(self.timeline.keys))))

    @cached_property
    def whole(self) -> Figures:
        return self.series if len(self.timeline.keys) == 1 else self.figures(Rollup.by(self.timeline.keys, []))

    @cached_property
    def effects(self) -> Effects | None:
        return self.tables.all_effects if self.tables.levers and not self.is_backtest else None

    @cached_property
    def explained(self) -> np.ndarray:
        """`[S]`: each series' place in the effects, or -1."""
        theirs = self.tables.forecast.panel.timeline.labels()[self.tables.origins.series]
        return theirs.get_indexer(self.timeline.labels())

    @cached_property
    def first_leads(self) -> np.ndarray:
        """`[S]`: the place in the tracks of the step after each series' latest cutoff."""
        series, step = self.result.origins
        return step[np.append(series[1:] != series[:-1], True)] + 1 - self.tracks.steps[:, 0]

    @cached_property
    def cutoffs(self) -> list[str]:
        """`[S]`: each series' latest, as the forecast's table writes it."""
        steps = self.tracks.steps[:, 0] + self.first_leads - 1
        return self.timeline.times(np.arange(len(steps)), steps).astype(str).tolist()

    @cached_property
    def length(self) -> str:
        """Of one forecast, in words."""
        steps = (~np.isnan(self.result.median).all(axis=2)).sum(axis=1)
        return self.dates.length(int(np.bincount(steps).argmax()))

    @property
    def each(self) -> str:
        """What one value is of, such as "series and month"."""
        return "series and " * (len(self.timeline.keys) > 1) + self.dates.step

    @cached_property
    def rule(self) -> str:
        """What the baseline does."""
        season = next(iter(self.tables.fitted.problem.seasons), 1)
        return "repeats the last value" if season == 1 else f"repeats the value from {self.dates.ago(season)} earlier"

    def figures(self, groups: Rollup) -> Figures:
        values, together = self.tracks.values, self.tracks.together
        forecast = values["forecast"]
        totals = None if self.is_backtest else self._asked(groups, "horizon")
        counted = (forecast == forecast) & (True if totals is None else self._in_common(groups))
        other, weight = np.where(counted, values["other"], np.nan), weights(forecast) * counted
        count, amount = self._tested(groups) if self.is_backtest else self._totals(groups, counted, totals)
        covered, wanted = (groups.summed(own.sum(1)) for own in (weight * (other == other), weight))
        earlier = groups.summed(np.nansum(other, 1))
        earlier[(covered < COVERED * wanted) | (wanted == 0)] = np.nan
        members = groups.summed(self._scores[..., 0] > 0 if self.is_backtest else counted.any(1))
        per_value = self._divisors(count, members)
        per_earlier = self._divisors(groups.summed((other == other).sum(1)), groups.summed((other == other).any(1)))
        effects = groups.summed(self._effect_tracks)
        return Figures(
            groups=groups,
            tracks=self._tracks(groups) if groups.are_series or together.mean() > 0.5 else None,
            axis=groups.member if groups.are_series else np.full(len(groups.keys), together.argmax()),
            count=count,
            members=members,
            steps=(groups.summed(counted) > 0),
            amount=amount / per_value[..., None],
            earlier=earlier / per_earlier,
            scores=groups.summed(self._scores),
            effects=effects / self._per_step(groups, forecast).transpose(0, 2, 1)[:, :, None],
            net_effects=np.nansum(effects, axis=-1) / per_value[..., None],
        )

    def change(self, figures: Figures, group: int, target: int) -> tuple[float, float]:
        """From the earlier period: in the target's units, and as a share where that means something."""
        now, before = figures.amount[group, target, 1], figures.earlier[group, target]
        has_share = before > 0 and now >= 0 and not self.measures[target].signed
        return now - before, now / before - 1 if has_share else np.nan

    def _divisors(self, values: np.ndarray, series: np.ndarray) -> np.ndarray:
        return np.stack([own.divisor(values[:, n], series[:, n]) for n, own in enumerate(self.measures)], axis=1)

    @cached_property
    def _scores(self) -> np.ndarray:
        if self.test is None:
            return np.zeros((len(self.timeline.keys), len(self.targets), len(Score._fields)))
        return self.test.sums(self.timeline.labels())

    @cached_property
    def _effect_tracks(self) -> np.ndarray:
        """`[S, N, K, T]`."""
        (count, steps), levers = self.tracks.steps.shape, len(self.effects.levers) if self.effects else 0
        tracks = np.full((count, len(self.targets), levers, steps), np.nan, np.float32)
        if self.effects:
            leads = np.arange(steps) - self.first_leads[:, None]
            series, place = np.nonzero((leads >= 0) & (leads < self.effects.amounts.shape[-1]))
            series, place = (own[self.explained[series] >= 0] for own in (series, place))
            tracks[series, :, :, place] = self.effects.amounts[self.explained[series], :, :, leads[series, place]]
        return tracks

    def _tested(self, groups: Rollup) -> tuple[np.ndarray, np.ndarray]:
        sums = groups.summed(self._scores)
        return sums[..., 0], sums[..., 1, None] * np.array([np.nan, 1, np.nan])

    def _in_common(self, groups: Rollup) -> np.ndarray:
        """`[S, T, N]`. Closed days make some forecasts reach further, and a total ends with the shortest."""
        forecast = self.tracks.values["forecast"]
        lasts = forecast.shape[1] - 1 - (forecast == forecast)[:, ::-1].argmax(1)
        shortest = pd.DataFrame(lasts).groupby(groups.member).transform("min").to_numpy()
        return np.arange(forecast.shape[1])[:, None] <= shortest[:, None]

    def _totals(self, groups: Rollup, counted: np.ndarray, table: pd.DataFrame | None) -> tuple[np.ndarray, np.ndarray]:
        count, means = groups.summed(counted.sum(1)), np.where(counted, self.tracks.values["mean"], 0)
        amount = groups.summed(means.sum(1))[..., None] * np.array([np.nan, 1, np.nan])
        if table is not None:
            low, high = self.edges or ["no low", "no high"]
            columns = table.reindex(columns=[low, "forecast", high]).to_numpy(float)
            amount[groups.places(table), self._target_places(table)] = columns
        return count, np.where(count[..., None] > 0, amount, np.nan)

    def _tracks(self, groups: Rollup) -> dict[str, np.ndarray]:
        values = self.tracks.values
        if groups.are_series:
            return values
        usable = np.where(self.tracks.together, 0.0, np.nan)[:, None, None]
        scored = usable + 0 * values["actual"] if self.is_backtest else usable  # so that both sums have the same parts
        parts = {
            "actual": values["actual"] + usable,
            "forecast": values["mean"] + scored,
            "other": values["other"] + scored,
        }
        tracks = {name: groups.summed(part) for name, part in parts.items()}
        if not self.is_backtest and (table := self._asked(groups, 1)) is not None:
            steps = self.tracks.times(int(self.tracks.together.argmax())).get_indexer(table[self.timeline.like.name])
            places = tuple(own[steps >= 0] for own in (groups.places(table), steps, self._target_places(table)))
            for name in ("forecast", "mean", *self.edges):
                tracks[name] = np.full_like(tracks["actual"], np.nan)
                tracks[name][places] = table[name].to_numpy()[steps >= 0]
        return {name: own / self._per_step(groups, parts.get(name, parts["forecast"])) for name, own in tracks.items()}

    def _per_step(self, groups: Rollup, values: np.ndarray) -> np.ndarray:
        """`[G, T, N]`: what turns the sum of these values into an average, for the targets that need one."""
        return np.where([own.over_series for own in self.measures], 1, groups.summed(values == values).clip(1))

    def _asked(self, groups: Rollup, over: str | int) -> pd.DataFrame | None:
        """Quantiles do not add up, so a total's range comes from the forecast's paths. Unlike dates have none."""
        try:
            return self.result.total(over, by=None if groups.are_series else list(groups.keys))
        except LongcastError:
            return None

    def _target_places(self, table: pd.DataFrame) -> np.ndarray:
        return pd.Index(self.targets).get_indexer(table["target"])
