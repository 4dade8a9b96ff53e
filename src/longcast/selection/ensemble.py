"""Several fitted predictors that forecast as one.

Axes: M members, O origins, H steps ahead, N targets, Q quantile levels.
"""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
import torch

from longcast.data.panel import Origins, Panel
from longcast.disk.arrays import prefixed, under
from longcast.output.calibration import calibrated
from longcast.predictors.base import Predictor, StateDict
from longcast.predictors.protocols import Explainable, before_refit, explained, finetuned, with_cache
from longcast.predictors.registry import described, make_predictor, model_config
from longcast.selection.auto import Auto
from longcast.selection.blend import Blend
from longcast.selection.events import events
from longcast.training.settings import Training

Member = Predictor[Any]


class Ensemble(Predictor[Auto]):
    """It does not fit itself: `search` gives it its members and their blend."""

    iterative = True
    members: tuple[Member, ...] = ()  # heaviest first
    refit: Member | None = None  # the best network again, trained on the held-out data too
    blend: Blend
    usual: np.ndarray  # [known input] outside events
    factors: np.ndarray | None = None  # [H, N, Q] its own calibration, where it is a member of another ensemble

    def predict(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        forecasts = np.stack([self._of(member, panel, origins, horizon) for member in self.members])
        if self.refit:  # it has no held-out errors of its own, so it takes half of the other networks' place
            networks = [member.iterative for member in self.members]
            forecasts[networks] = (forecasts[networks] + self._of(self.refit, panel, origins, horizon)) / 2
        reads = ["known" in member.config.roles for member in self.members]
        if any(reads) and not all(reads):
            special = events(panel, origins, horizon, self.usual)
            for blind in np.flatnonzero(np.logical_not(reads)):
                forecasts[blind, special] = forecasts[reads.index(True), special]
        blended = self.blend(forecasts[..., : len(self.problem.levels)])
        if self.factors is not None:
            blended = calibrated(torch.from_numpy(blended), self.factors, self.problem.median).numpy()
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
        }
        for index, part in enumerate(self._parts):
            state |= prefixed(f"{index}/", part.state_dict())
        return state

    def load_state_dict(self, state: StateDict, device: str) -> None:
        self.members = tuple(map(self._built, state["members"]))
        self.refit = state["refit"] and self._built(state["refit"])
        self.blend = Blend(torch.from_numpy(state["blend"]).view(-1, len(self.members)), self.problem)
        self.usual = state["usual"]
        self.factors = state.get("calibration")
        for index, part in enumerate(self._parts):
            part.load_state_dict(under(f"{index}/", state), device)

    @property
    def steps_needed(self) -> int:
        """Without inputs, any history will do. The models that can use them must see a whole horizon."""
        return self.problem.horizon + 1 if self.problem.has_inputs else 1

    @property
    def affordable_windows(self) -> int:
        return min((member.affordable_windows for member in self.members), default=super().affordable_windows)

    def steps_ahead(self, horizon: int) -> int:
        return max(member.steps_ahead(horizon) for member in self.members)

    def with_cache(self) -> Self:
        return self._mapped(with_cache, self.refit)

    def finetuned(self, panel: Panel, training: Training) -> Self:
        return self._mapped(lambda part: finetuned(part, panel, training), self.refit)

    def before_refit(self) -> Self:
        return self._mapped(before_refit, None)

    def explained(self) -> Member:
        parts = map(explained, filter(None, [self.refit, *self.members]))
        return next((part for part in parts if isinstance(part, Explainable)), self)

    @property
    def _parts(self) -> list[Member]:
        return [*self.members, *filter(None, [self.refit])]

    def _of(self, part: Member, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        """Its forecast. Where others have a mean and it has none, its median stands in."""
        forecast = part.predict(panel, origins, horizon)
        if part.problem.learns_mean == self.problem.learns_mean:
            return forecast
        return np.concatenate([forecast, forecast[..., self.problem.median, None]], -1)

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
