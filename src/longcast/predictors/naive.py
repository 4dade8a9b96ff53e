"""The two baselines that learn nothing: repeat the last value, or the last season.

Their intervals are the textbook ones (Hyndman and Athanasopoulos, Forecasting: Principles and Practice): normal, with
the size of the window's own changes, and widening with the root of the seasons ahead.
"""

from typing import ClassVar

import torch
from torch import Tensor

from longcast.data.config import ModelConfig
from longcast.data.problem import Lookback, Problem
from longcast.data.scaling import measure
from longcast.data.windows import Window, WindowSpec
from longcast.layers.history import carried_forward, delayed
from longcast.layers.quantiles import normal_quantiles
from longcast.predictors.windowed import WindowedPredictor


class Naive(ModelConfig):
    name: ClassVar[str] = "naive"

    @property
    def roles(self) -> tuple[str, ...]:
        return ()


class SeasonalNaive(Naive):
    """`season` is a number of steps; by default the data's main season, or 1 where it has none."""

    name: ClassVar[str] = "seasonal-naive"
    season: Lookback | None = None


class NaivePredictor(WindowedPredictor[Naive]):
    def __init__(self, config: Naive, problem: Problem) -> None:
        season = 1
        if isinstance(config, SeasonalNaive):
            season = config.season or next(iter(problem.seasons), 1)
            config = config.replace(season=season)
        super().__init__(config, problem.replace(lookback=max(problem.lookback, season)))
        self.spec = WindowSpec(problem.horizon, block=season)

    def forecast(self, window: Window, horizon: int) -> Tensor:
        past, season = window.past.permute(2, 0, 1), self.spec.block  # [L, B, N]
        # The latest reading at each point of the season; where there is none, the latest of all.
        repeated = carried_forward(past.unflatten(0, (-1, season)))[-1]
        size = (past - delayed(past, season)).square().nanmean(0).sqrt()
        if repeated.isnan().any() or size.isnan().any():
            repeated = torch.where(repeated.isnan(), carried_forward(past)[-1], repeated)
            size = torch.where(size.isnan(), measure(window, self.problem, len(past)).deviation[..., 0], size)
        lead = torch.arange(horizon)
        spread = (lead // season + 1).double().sqrt()[:, None, None] * size
        normal = past.new_tensor(normal_quantiles(self.problem.levels))
        return (repeated[lead % season, ..., None] + spread[..., None] * normal).transpose(0, 1)
