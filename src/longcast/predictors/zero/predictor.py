"""The predictor of `timer-xl-zero`.

Axes: B windows, N targets, R both together, L steps of history, H steps ahead, W both together, Q quantile levels.
"""

from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.data.panel import Origins, Panel, spread_out
from longcast.data.problem import Problem
from longcast.data.scaling import measure
from longcast.data.windows import Window, WindowCutter, WindowSpec
from longcast.layers.attention import Trace
from longcast.layers.quantiles import normal_quantiles
from longcast.networks.base import Internals
from longcast.networks.zero.model import LEVELS, ZeroNetwork
from longcast.networks.zero.summary import PATCH, TOKENS
from longcast.networks.zero.weights import SHIPPED, arrays_of, network_of, read_weights
from longcast.output.levels import interpolated
from longcast.output.zeros import resting
from longcast.predictors.base import FEWEST_WINDOWS, Outcome, StateDict
from longcast.predictors.windowed import WindowedPredictor
from longcast.predictors.zero import dates, views
from longcast.predictors.zero.config import TimerXLZero
from longcast.predictors.zero.design import MOST_COLUMNS, Groups, Inputs, design
from longcast.predictors.zero.drift import drifted, learn_drift
from longcast.predictors.zero.effects import effects
from longcast.predictors.zero.finetuning import finetune
from longcast.predictors.zero.leaders import find_leaders, led
from longcast.predictors.zero.zeros import since_launch
from longcast.training.devices import pick_device
from longcast.training.settings import Training

COST_TO_MEASURE = 2**21  # a few seconds of a processor
WINDOWS_A_SERIES, ERRORS_A_SERIES = 100, 1000
PERCENTILES = tuple((percent + 0.5) / 100 for percent in range(100))  # whose average is the mean
CONFIDENCE = 12  # tuned
COLUMNS_A_STEP = 64  # so many columns of the regression cost what the network does for a step of history


class ZeroPredictor(WindowedPredictor[TimerXLZero]):
    """A fit only looks for leading inputs and for drifts. All else is worked out from each window as it is forecast."""

    network: ZeroNetwork
    leaders = np.zeros((0, 0, 2), np.int64)  # [N, leader, 2]
    drift: np.ndarray  # [N, column]

    def __init__(self, config: TimerXLZero, problem: Problem) -> None:
        super().__init__(config, problem)
        self.spec = WindowSpec(problem.horizon, block=PATCH)
        self.iterative = config.finetune
        self.date_names = dates.date_names(problem)

    @property
    def affordable_windows(self) -> int:
        problem = self.problem
        cost = problem.targets * self._cost(min(problem.lookback, problem.longest), problem.horizon)
        # Neighbouring windows err alike, and series share their dates, so more of either say less and less.
        series = max(problem.values / (problem.targets * max(problem.longest, 1)), 1)
        useful = max(WINDOWS_A_SERIES, ERRORS_A_SERIES / problem.horizon) * series**0.5
        return int(np.clip(min(COST_TO_MEASURE / cost, useful), FEWEST_WINDOWS, super().affordable_windows))

    @property
    def confidence(self) -> float:
        return CONFIDENCE

    def fit(self, panel: Panel, train_ends: np.ndarray, training: Training) -> Outcome:
        self.problem = self.problem.replace(learns_mean=training.loss == "mse")
        self.device = pick_device(training.device)
        self.network = network_of(read_weights(self.config.weights or SHIPPED), self.device)
        outcome = Outcome()
        if self.config.finetune and train_ends.max() > 1:
            outcome = finetune(self.network, self.config, panel, train_ends, self.problem, training)
        self.leaders = find_leaders(panel, train_ends, self.problem)
        self.drift = learn_drift(panel, train_ends, self.problem, partial(self._undrifted_at, panel))
        return outcome

    def forecast(self, window: Window, horizon: int) -> Tensor:
        quantiles = drifted(self._undrifted(window, horizon), window.static, self.drift, self.problem)
        wanted = resting(interpolated(quantiles, LEVELS, self.problem.levels), window.past)
        if not self.problem.learns_mean:
            return wanted
        mean = resting(interpolated(quantiles, LEVELS, PERCENTILES), window.past).mean(-1, keepdim=True)
        return torch.cat([wanted, mean], -1)

    def windows(self, panel: Panel, origins: Origins, ahead: int) -> Iterator[Window]:
        """No longer than the history, since padding changes nothing and costs as much."""
        lookback = min(self.problem.lookback, int(origins.step.max(initial=0)) + 1)
        cutter = WindowCutter(self.dated(panel), lookback, PATCH, self.device)
        size = cutter.at_once(self.problem.targets * self._cost(cutter.length, ahead))
        for start in range(0, len(origins.series), size):
            yield cutter.at(origins.take(slice(start, start + size)), ahead).trimmed(PATCH)

    def dated(self, panel: Panel) -> Panel:
        """With `date_names` at the end of its calendar."""
        if not self.date_names:
            return panel
        timeline = panel.timeline
        if panel.to_calendar is None or not panel.calendar.size:
            ticks = timeline.ticks(*spread_out(np.diff(panel.offsets)))
        else:
            ticks = timeline.first.min() + timeline.grid.stride * np.arange(len(panel.calendar))
        columns = dates.date_columns(self.problem, timeline.grid, ticks)
        if not panel.calendar.size:
            return replace(panel, calendar=columns, to_calendar=None)
        return replace(panel, calendar=np.concatenate([panel.calendar, columns], 1))

    def finetuned(self, panel: Panel, training: Training) -> Self:
        twin = copy(self)
        twin.network = deepcopy(self.network)
        finetune(twin.network, self.config, panel, panel.ends, self.problem, training)
        return twin

    def traceable(self) -> Callable[[Window], Tensor]:
        twin = copy(self)
        twin.network = deepcopy(self.network).cpu().requires_grad_(False)
        return partial(twin.forecast, horizon=self.problem.horizon)

    def internals(self, panel: Panel, origins: Origins) -> Iterator[Internals]:
        """Attention over time, averaged over the targets."""
        view = views.views(self.problem.seasons)[0]
        length = min(self.problem.lookback, TOKENS * PATCH)  # so that all chunks have the same tokens
        for window in self.windows(panel, origins, 1):
            trace, series = Trace(), window.past.flatten(0, 1)
            series = F.pad(series, (max(length - series.shape[1], 0), 0), value=torch.nan)
            with torch.inference_mode():
                views.one_view(self.network, view, series, 1, trace)
            attention = torch.stack(trace.weights, 1).unflatten(0, window.past.shape[:2]).mean(1)
            yield Internals(attention, trace.queries, trace.keys)

    def state_dict(self) -> StateDict:
        return arrays_of(self.network) | {"leaders": self.leaders, "drift": self.drift}

    def load_state_dict(self, state: StateDict, device: str) -> None:
        self.device = pick_device(device)
        self.leaders, self.drift = state["leaders"], state["drift"]
        self.network = network_of({k: v for k, v in state.items() if k not in ("leaders", "drift")}, self.device)

    def _undrifted_at(self, panel: Panel, origins: Origins) -> Tensor:
        horizon = self.problem.horizon
        with torch.no_grad():
            return torch.cat([self._undrifted(window, horizon) for window in self.windows(panel, origins, horizon)])

    def _undrifted(self, window: Window, horizon: int) -> Tensor:
        """`[B, H, N, Q]` at the network's levels."""
        series, length = since_launch(window.past.flatten(0, 1)), window.past.shape[-1]
        calendar = window.calendar[:, : length + horizon].mT.repeat_interleave(self.problem.targets, 0)
        normal = series.new_tensor(normal_quantiles(LEVELS))
        if self.problem.known or self.leaders.size:
            total, doubt, trust = effects(series, *self._design(window, calendar, horizon), self.problem)
            plain, rest = self._univariate(torch.cat([series, series - total[:, :length]]), calendar, horizon).chunk(2)
            informed = views.widened(rest, doubt[..., None] * normal) + total[:, length:, None]
            quantiles = plain + (informed - plain) * trust[..., None]
        else:
            quantiles = self._univariate(series, calendar, horizon)
        # A few equal readings borrow the spread that the table's series usually have.
        scale = measure(replace(window, past=series.view_as(window.past)), self.problem, length)
        borrowed = (scale.deviation * scale.flat).flatten(0, 1)[..., None] * normal
        return (quantiles + borrowed).unflatten(0, window.past.shape[:2]).transpose(1, 2)

    def _univariate(self, series: Tensor, calendar: Tensor, horizon: int) -> Tensor:
        if not dates.counts_weeks(self.problem):
            return views.forecast(self.network, series, self.problem.seasons, horizon)
        leap = calendar[:, -len(self.date_names)].nan_to_num().repeat(len(series) // len(calendar), 1)
        series, places = dates.without_leap_weeks(series, leap)
        quantiles = views.forecast(self.network, series, self.problem.seasons, horizon)
        return quantiles.gather(1, places[..., None].expand_as(quantiles))

    def _design(self, window: Window, calendar: Tensor, horizon: int) -> tuple[list[Groups], Tensor]:
        """The regression's columns, and `[R, input, H]`: whether each input is given at each step ahead."""
        problem, length = self.problem, window.past.shape[-1]
        values = window.known[:, : length + horizon].mT.repeat_interleave(problem.targets, 0)
        if self.leaders.size:
            values = torch.cat([values, led(window, self.leaders, problem, horizon).flatten(0, 1)], 1)
        holidays = range(len(problem.known) - 2, len(problem.known)) if problem.holidays else ()
        inputs = Inputs((*problem.known, *[0] * self.leaders.shape[1]), (*problem.flags, *holidays))
        groups = design(values, inputs, length, min(problem.seasons, default=1), min(problem.longest, problem.lookback))
        if problem.holidays:
            # An explanation asks for a year with no holidays by setting their nearness to 0.
            nearness = calendar[:, len(problem.cycles) + problem.markers - problem.irregular - 1, None]
            own = calendar[:, -1 - len(problem.holidays) :].masked_fill(nearness == 0, torch.nan)
            groups.append(dates.holiday_groups(own, problem.step_days))
        return groups, ~values[..., length:].isnan()

    def _cost(self, length: int, ahead: int) -> int:
        """Roughly the values that one series' forecast holds at once."""
        problem = self.problem
        regresses = bool(problem.known or self.leaders.size)
        columns = MOST_COLUMNS + len(problem.known) + 9 * len(problem.holidays) if regresses else 0
        return min(length, views.MOST_STEPS) + 8 * ahead + (length + ahead) * columns // COLUMNS_A_STEP
