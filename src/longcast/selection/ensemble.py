"""Several fitted predictors that forecast as one.

Axes: M members, O origins, H steps ahead, N targets, Q quantile levels.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from longcast.data.panel import Origins, Panel
from longcast.data.windows import WindowCutter
from longcast.disk.arrays import prefixed, under
from longcast.output.calibration import calibrated
from longcast.output.zeros import resting
from longcast.predictors.base import Predictor, StateDict
from longcast.predictors.foundation.config import FoundationConfig
from longcast.predictors.protocols import Explainable, Finetunable, before_refit, explained, finetuned, with_cache
from longcast.predictors.registry import described, make_predictor, model_config
from longcast.selection.aside import is_hardy, step_aside
from longcast.selection.auto import Auto
from longcast.selection.blend import Blend
from longcast.selection.correction import Correction
from longcast.training.settings import Training

Member = Predictor[Any]
RESTING_STEPS = 256


class Ensemble(Predictor[Auto]):
    """It does not fit itself: `search` gives it its members and their blend."""

    iterative = True
    members: tuple[Member, ...] = ()  # heaviest first
    refit: Member | None = None  # the best network, trained further on the held-out data too
    blend: Blend
    usual: np.ndarray  # [known input] outside events
    factors: np.ndarray | None = None  # [H, N, Q] its own calibration, where it is a member of another ensemble
    correction: Correction | None = None  # of its pretrained members

    def predict(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        forecasts = np.stack([self._of(member, panel, origins, horizon) for member in self.members])
        if self.refit:  # it has no held-out errors of its own, so it takes half of the place of its like
            like = [member.iterative and member.config.name == self.refit.config.name for member in self.members]
            forecasts[like] = (forecasts[like] + self._of(self.refit, panel, origins, horizon)) / 2
        if self.correction:
            pretrained = [isinstance(member.config, FoundationConfig) for member in self.members]
            forecasts[pretrained] += self.correction(panel, origins, horizon)
        step_aside(forecasts, self.members, panel, origins, self.usual)
        blended = self.blend(forecasts[..., : len(self.problem.levels)])
        if self.factors is not None:
            blended = calibrated(torch.from_numpy(blended), self.factors, self.problem.median).numpy()
        if len(self.members) > 1 and any(map(is_hardy, self.members)):
            blended = self._resting(blended, panel, origins)
        if not self.problem.learns_mean:
            return blended
        mean = np.einsum("mh,mohn->ohn", self.blend.weights(horizon).numpy(), forecasts[..., -1])
        return np.concatenate([blended, mean[..., None]], -1)

    def state_dict(self) -> StateDict:
        state: StateDict = {
            "members": [self._described(member) for member in self.members],
            "refit": self.refit and self._described(self.refit),
            "blend": self.blend.parameters.numpy(),
            "usual": self.usual,
            "calibration": self.factors,
            "correctors": [self._described(part) for part in self._correctors],
            "correction": self.correction and self.correction.share,
        }
        for index, part in enumerate(self._parts):
            state |= prefixed(f"{index}/", part.state_dict())
        return state

    def load_state_dict(self, state: StateDict, device: str) -> None:
        self.members = tuple(map(self._built, state["members"]))
        self.refit = state["refit"] and self._built(state["refit"])
        self.blend = Blend(torch.from_numpy(state["blend"]), self.problem)
        self.usual = state["usual"]
        self.factors = state.get("calibration")
        if state.get("correction"):
            seeing, blind = map(self._built, state["correctors"])
            self.correction = Correction(seeing, blind, state["correction"])
        for index, part in enumerate(self._parts):
            part.load_state_dict(under(f"{index}/", state), device)

    @property
    def affordable_windows(self) -> int:
        return min((member.affordable_windows for member in self.members), default=super().affordable_windows)

    @property
    def joins_series(self) -> bool:
        return any(member.joins_series for member in self.members)

    @property
    def finetuning_seconds(self) -> float:
        return min(member.finetuning_seconds for member in self.members)

    @property
    def confidence(self) -> float:
        return max(member.confidence for member in self.members)

    def steps_ahead(self, horizon: int) -> int:
        return max(member.steps_ahead(horizon) for member in self.members)

    def with_cache(self) -> Self:
        return self._mapped(with_cache, self.refit)

    def finetuned(self, panel: Panel, training: Training) -> Self:
        """The parts that can learn share the time limit."""
        learners = sum(isinstance(part, Finetunable) for part in (*self.members, self.refit))
        share = training.within((training.time_limit or 0) / max(learners, 1))
        return self._mapped(lambda part: finetuned(part, panel, share), self.refit)

    def before_refit(self) -> Self:
        return self._mapped(before_refit, None)

    def explained(self) -> Member:
        parts = map(explained, filter(None, [self.refit, *self.members]))
        return next((part for part in parts if isinstance(part, Explainable)), self)

    @property
    def _parts(self) -> list[Member]:
        return [*self.members, *filter(None, [self.refit]), *self._correctors]

    @property
    def _correctors(self) -> list[Member]:
        return [self.correction.seeing, self.correction.blind] if self.correction else []

    def _of(self, part: Member, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        """Its forecast. Where others have a mean and it has none, its median stands in."""
        forecast = part.predict(panel, origins, horizon)
        if part.problem.learns_mean == self.problem.learns_mean:
            return forecast
        return np.concatenate([forecast, forecast[..., self.problem.median, None]], -1)

    def _resting(self, blended: np.ndarray, panel: Panel, origins: Origins) -> np.ndarray:
        """An average of exact zeros and of small numbers is not zero, so the prior's rule is applied to it again."""
        cutter = WindowCutter(replace(panel, known=panel.known[:, :0]), min(self.problem.lookback, RESTING_STEPS))
        size = cutter.at_once(cutter.length * self.problem.targets)
        for start in range(0, len(blended), size):
            part = slice(start, start + size)
            blended[part] = resting(torch.from_numpy(blended[part]), cutter.at(origins.take(part), 0).past).numpy()
        return blended

    def _mapped(self, change: Callable[[Member], Member], refit: Member | None) -> Self:
        """A copy with each member and this `refit` changed; or itself, if that changes nothing."""
        twin = copy(self)
        twin.members = tuple(map(change, self.members))
        twin.refit = refit and change(refit)
        return self if twin._parts == self._parts else twin

    def _described(self, part: Member) -> dict[str, Any]:
        """Its config, and where its problem differs from the ensemble's."""
        own, shared = part.problem.model_dump(mode="json"), self.problem.model_dump(mode="json")
        return {"model": described(part.config), "problem": {k: v for k, v in own.items() if v != shared[k]}}

    def _built(self, part: dict[str, Any]) -> Member:
        return make_predictor(model_config(part["model"]), self.problem.replace(**part["problem"]))
