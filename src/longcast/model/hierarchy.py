"""A second model that forecasts a hierarchy's sums, and the reconciling of the series' forecasts with it.

The sums get a model of their own because they are clearer than their series, and so bear a bolder one.

Axes: L levels, S series, O origins, H steps ahead, N targets.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from longcast.data.closures import closed_times
from longcast.data.panel import Origins, Panel
from longcast.data.timeline import Timeline
from longcast.ingest.as_of import longest_delay
from longcast.model.forecast import Forecast
from longcast.model.grouping import Hierarchy, different_dates
from longcast.model.sums import Sums
from longcast.output.bounds import Floor
from longcast.output.reconciling import Rivals, moved

if TYPE_CHECKING:
    from longcast.model.fitted import Fitted

MOST_DATES = 12  # from which held-out forecasts are made, to learn the trust


@dataclass(frozen=True)
class Reconciler:
    levels: Hierarchy
    model: "Fitted"  # of the sums
    trust: np.ndarray  # [L] the share of each level's own forecast, against the sum of its series'

    @property
    def history(self) -> int:
        """The steps that it reads of each series."""
        return self.model.history + self._delay

    def trusting(self, series_model: "Fitted", panel: Panel, sums: Sums, held: int) -> Self:
        """With the trust that forecasts of the last `held` steps ask for."""
        problem, timeline = series_model.problem, panel.timeline
        if held <= problem.gap:
            return self
        count = np.clip(series_model.predictor.affordable_windows // len(panel.ends), 1, MOST_DATES)
        backs = np.unique(np.linspace(held, min(problem.horizon, (held + problem.gap + 1) // 2), count).round())
        last = sums.panel.timeline.ticks(*sums.panel.last_origins).max()
        steps = timeline.steps_before(last)[:, None] - backs[::-1].astype(np.int64)
        series, date = np.nonzero((steps >= 0) & (steps < panel.ends[:, None] - 1))
        if not len(series):
            return self
        forecast = series_model.before_refit.forecast(panel, Origins(series, steps[series, date]), problem.horizon)
        rivals = replace(self, model=self.model.before_refit).rivals(forecast, sums)
        counted = _counted(forecast)
        actual = panel.after(forecast.origins, problem.horizon)
        # A series with no reading is taken to have met its forecast, so that it favours neither much.
        truth = rivals.added_up(np.where(counted & (actual == actual), actual, rivals.mean))
        truth[rivals.added_up((actual == actual).astype(float)) == 0] = truth[:, : problem.gap] = np.nan
        horizons = min((held - problem.gap) / (problem.horizon - problem.gap), len(backs))
        return replace(self, trust=rivals.trust(truth, horizons))

    def __call__(self, forecast: Forecast, delay: int = 0) -> Forecast:
        """The forecast, before any of its steps are hidden, reconciled. Targets arrive `delay` steps late."""
        if len(forecast.values):
            # A few returns in other series make no excuse for taking this one below zero.
            series, step = forecast.origins
            unsigned = Floor("auto", (True,) * len(forecast.targets))
            floor = unsigned.at(forecast.panel, Origins(series, step - delay), self.model.history).numpy()
            forecast = reconciled(forecast, self.rivals(forecast, self.sums(forecast), delay), self.trust, floor)
        return replace(forecast, hierarchy=self.levels)

    def sums(self, forecast: Forecast) -> Sums:
        """A series that has ended stays in their history. One that goes on, but gets no forecast, would mislead."""
        panel, timeline = forecast.panel, forecast.panel.timeline
        used = timeline.ticks(*panel.last_origins) != timeline.ticks(*forecast.origins).max()
        used[forecast.origins.series] = True
        return Sums.build(panel, self.model.schema, self.levels, self._delay, used)

    def rivals(self, forecast: Forecast, sums: Sums, delay: int = 0) -> Rivals:
        model, parts, horizon = self.model, forecast.panel, forecast.values.shape[1]
        panel, (origins, place) = sums.panel, sums.above(parts.timeline, forecast.origins)
        if parts.issues and parts.issues.dated:
            ahead = model.predictor.steps_ahead(horizon + delay)
            panel = sums.as_issued(parts, model.schema, forecast.origins, model.history + delay, ahead)
            origins = panel.last_origins
        direct = model.forecast(panel, origins, horizon, delay=delay).means
        return Rivals(np.where(_counted(forecast), forecast.means, 0), direct, place)

    @property
    def _delay(self) -> int:
        assert self.model.schema.layout.grid
        return longest_delay(self.model.schema.layout.grid, self.model.problem.horizon)


def reconciled(forecast: Forecast, rivals: Rivals, trust: np.ndarray, floor: np.ndarray) -> Forecast:
    """With each whole distribution moved to its new mean, which keeps above its bound and its `[O, N]` floor."""
    margins, old, counted = forecast.distributions, forecast.means, _counted(forecast)
    lower, upper = margins.knots[..., -2], np.maximum(margins.knots[..., -2], margins.knots[..., -1])
    floor, deviation = np.where(np.isfinite(lower), lower, floor[:, None]), np.sqrt(margins.moments()[1].clip(0))
    bounds = (np.where(counted, bound, 0) for bound in (np.minimum(floor, old), upper))
    new = np.where(counted, rivals.reconciled(trust, deviation * counted, *bounds), old)
    knots = margins.knots.copy()
    if margins.log1p:
        knots[..., :-2] = np.log1p(moved(np.expm1(knots[..., :-2].clip(0, 700)), old, new, floor).clip(0))
    else:
        knots[..., :-2] = moved(knots[..., :-2], old, new, floor)
    values = moved(forecast.values, old, new, floor).clip(lower[..., None], upper[..., None])
    return replace(forecast, values=values, mean=new, margins=margins.with_knots(knots))


def check_one_date(timeline: Timeline, origins: Origins) -> None:
    if np.ptp(ticks := timeline.ticks(*origins)):
        raise different_dates(timeline, origins.take([int(ticks.argmin()), int(ticks.argmax())]))


def _counted(forecast: Forecast) -> np.ndarray:
    """`[O, H, N]`: the steps that add to a sum. A closed time does not, nor a target that a series has not had."""
    panel, origins = forecast.panel, forecast.origins
    begun = np.ones((len(origins.series), panel.targets.shape[1]), bool)
    for target in np.flatnonzero(np.isnan(panel.targets[panel.offsets[origins.series] + origins.step]).any(axis=0)):
        rows, start = np.flatnonzero(~np.isnan(panel.targets[:, target])), panel.offsets[origins.series]
        begun[:, target] = np.less(*np.searchsorted(rows, [start, start + origins.step + 1]))
    return begun[:, None] & ~closed_times(panel, origins, forecast.values.shape[1])[..., None]
