"""Boosted trees on the terms that Timer-XL's head weighs, one row for each step ahead.

Trees are poor at sums, so they start from a linear fit and learn what it leaves.

Axes: B windows, N targets, T tokens, S steps ahead, F features, Q quantile levels.
"""

import time
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from longcast.archive import Arrays
from longcast.data.panel import Panel
from longcast.data.problem import Problem
from longcast.data.scaling import Batch, Scale, normalise
from longcast.data.windows import Shape, Window
from longcast.layers.quantiles import normal_quantiles
from longcast.layers.terms import Terms
from longcast.predictors.base import Outcome
from longcast.predictors.rolling import RollingPredictor
from longcast.settings import ModelConfig
from longcast.training.sampling import Picks, Sampler
from longcast.training.settings import Training

if TYPE_CHECKING:
    import lightgbm

TOKENS = 16


class Trees(ModelConfig):
    name: ClassVar[str] = "boosted trees"
    rounds: int = 300
    rows: int = 150_000
    rate: float = 0.08
    leaves: int = 48


class Rows(NamedTuple):
    x: Tensor
    y: Tensor
    weight: Tensor


class TreesPredictor(RollingPredictor[Trees]):
    booster: "lightgbm.Booster"
    linear: Tensor
    spread: Tensor

    def __init__(self, config: Trees, problem: Problem) -> None:
        super().__init__(config, problem)
        self.terms, patch = Terms(problem, problem.horizon), -(-problem.lookback // TOKENS)
        self.shape = Shape(problem.horizon, patch, patch)

    def learn(self, panel: Panel, train_ends: np.ndarray, training: Training, started: float) -> Outcome:
        sampler = Sampler(panel, train_ends, self.problem, self.shape, self.device)
        rows = self._drawn(sampler, training.seed)
        x, weight = self._terms(rows.x), rows.weight
        for _ in range(4):
            gram = (x.T @ (x * weight[:, None])).double()
            gram += 1e-3 * weight.sum() * torch.eye(len(gram))
            self.linear = torch.linalg.solve(gram, (x.T @ (rows.y * weight)).double()).float()
            errors = (rows.y - x @ self.linear).abs()
            weight = rows.weight / errors.clamp(min=0.2 * errors.mean())
        self.spread = errors.mean()
        leads = torch.arange(1, self.problem.horizon + 1)[None]
        held = self._rows(sampler, [(picks, leads) for picks in sampler.validation(600).split(64)], sampler.ends)
        self.booster = self._boost(rows, held, self.config.rounds, training, None)
        return Outcome()

    def catch_up(self, panel: Panel, training: Training, started: float) -> None:
        rows = self._drawn(Sampler(panel, panel.ends, self.problem, self.shape, self.device), training.seed + 1)
        self.booster = self._boost(rows, None, self.booster.num_trees() // 3 + 1, training, self.booster)

    def one_pass(self, window: Window) -> Tensor:
        batch, scale = normalise(window, self.problem, self.shape)
        leads = torch.arange(1, self.problem.horizon + 1)[None]
        x = self._features(batch, scale, leads)
        start, x = self._started(x)
        median = start + torch.from_numpy(self.booster.predict(x.numpy(), num_threads=torch.get_num_threads()))
        quantiles = median[:, None] + self.spread * torch.tensor(normal_quantiles(self.problem.levels))
        return scale.restore(quantiles.view(*batch.target.shape, len(leads[0]), -1).transpose(1, 2), self.problem.median)

    def _boost(self, rows: Rows, held: Rows | None, rounds: int, training: Training, before: Any) -> Any:
        import lightgbm

        def dataset(rows: Rows) -> Any:
            start, x = self._started(rows.x)
            return lightgbm.Dataset(x.numpy(), (rows.y - start).numpy(), weight=rows.weight.numpy())

        settings = {
            "objective": "huber",
            "alpha": 0.3 * float(self.spread),
            "metric": "l1",
            "learning_rate": self.config.rate * 3,
            "num_leaves": self.config.leaves,
            "min_data_in_leaf": 100,
            "feature_fraction": 0.4,
            "max_bin": 63,
            "boost_from_average": False,
            "num_threads": torch.get_num_threads(),
            "deterministic": True,
            "force_col_wise": True,
            "seed": training.seed % 2**31,
            "verbose": -1,
        }
        return lightgbm.train(
            settings, dataset(rows), rounds, [dataset(held)] if held else [], init_model=before,
            callbacks=[lightgbm.early_stopping(40, verbose=False)] if held else [],
        )

    def _drawn(self, sampler: Sampler, seed: int) -> Rows:
        generator, tokens = torch.Generator().manual_seed(seed), -(-sampler.tokens // 2)
        wanted = min(self.config.rows, 10 * self.problem.values)
        draws = [sampler.draw(64, generator) for _ in range(wanted // (64 * tokens * min(self.problem.horizon, 8)) + 1)]
        return self._rows(sampler, [(picks, leads[-tokens:]) for picks, leads in draws], sampler.train_ends)

    def _rows(self, sampler: Sampler, draws: list[tuple[Picks, Tensor]], stops: Tensor) -> Rows:
        parts = []
        for picks, leads in draws:
            examples = sampler.examples(picks, leads, stops)
            weight = (examples.weight * examples.unit).flatten().float()
            rows = self._features(examples.batch, examples.scale, leads), examples.actual.flatten(), weight
            parts.append([field[weight > 0] for field in rows])
        return Rows(*map(torch.cat, zip(*parts, strict=True)))

    def _terms(self, x: Tensor) -> Tensor:
        terms, problem = self.terms, self.problem
        count = terms.target_terms + len(problem.known) * terms.known_terms + len(problem.observed) * terms.observed_terms
        linear = x[:, :count].nan_to_num().clamp(-8, 8)
        return torch.cat([linear, linear * x[:, -1:] ** -0.5], 1)

    def _started(self, x: Tensor) -> tuple[Tensor, Tensor]:
        start = self._terms(x) @ self.linear
        return start, torch.cat([x, start[:, None], start[:, None] - x[:, :3]], 1)

    def _features(self, batch: Batch, scale: Scale, leads: Tensor) -> Tensor:
        """`[B·N·T·S, F]`, with the terms first and the step ahead last."""
        tokens, patch = len(leads), self.shape.block
        ends = torch.arange(patch - 1, batch.past.shape[-1], patch)[-tokens:, None]
        pieces, noise = self.terms.of_batch(batch, ends, leads)
        centre, deviation = scale.centre[..., -tokens:], scale.deviation[..., -tokens:]
        typical = torch.tensor(self.problem.deviation)[batch.target, None] + 1e-300
        sizes = torch.stack([centre / deviation, deviation / typical, batch.target[..., None].expand_as(centre)])
        pieces += [
            noise,
            sizes.float().permute(0, 3, 2, 1)[:, :, None],
            batch.static.T[:, None, None, None],
            batch.calendar[:, ends + leads].permute(3, 1, 2, 0)[..., None, :],
            leads[None, ..., None, None].float(),
        ]
        features = torch.cat([piece.expand(-1, *leads.shape, *noise.shape[3:]) for piece in pieces])
        return features.permute(4, 3, 1, 2, 0).flatten(0, 3)
