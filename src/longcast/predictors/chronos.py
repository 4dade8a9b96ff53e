"""Chronos-2 (Ansari et al., 2025), a pretrained model, run without training.

Axes: B windows, N targets, V variables (targets, then inputs), L steps of history, H steps ahead, Q quantile levels.
"""

from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.data.config import LookbackRule, ModelConfig
from longcast.data.panel import Panel
from longcast.data.problem import Problem
from longcast.data.scaling import measure
from longcast.data.windows import Window, WindowSpec
from longcast.errors import LongcastError, needing
from longcast.layers.inputs import as_flags
from longcast.output.levels import interpolated
from longcast.predictors.base import StateDict
from longcast.predictors.rolling import RollingPredictor
from longcast.training.devices import pick_device, use_bf16
from longcast.training.settings import Training

CONTEXT, PATCH, MOST_AHEAD = 8192, 16, 1024  # steps, from its published config
WEIGHTS = 120_000_000
TOKENS_AT_ONCE, TOKENS_TO_MEASURE = 2048, 60_000
MOST_FLAGS = 8


class Chronos2(ModelConfig):
    """`weights` is a folder, or a name on the Hugging Face hub that `fit` downloads."""

    name: ClassVar[str] = "chronos-2"
    lookback_rule = LookbackRule(steps=CONTEXT, horizons=0, seasons=0, most=CONTEXT, learnt=False)

    weights: str = "amazon/chronos-2"

    @property
    def roles(self) -> tuple[str, ...]:
        return ("known", "observed")


class ChronosPredictor(RollingPredictor[Chronos2]):
    model: Any
    precision: str

    def __init__(self, config: Chronos2, problem: Problem) -> None:
        super().__init__(config, problem.replace(lookback=min(problem.lookback, CONTEXT)))
        self.spec = WindowSpec(min(problem.horizon, MOST_AHEAD), block=PATCH)

    @property
    def steps_needed(self) -> int:
        return 1

    @property
    def affordable_windows(self) -> int:
        problem = self.problem
        variables = problem.targets + len(problem.known) + len(problem.observed)
        tokens = variables * ((min(problem.lookback, problem.longest) + problem.horizon) // PATCH + 2)
        return int(np.clip(TOKENS_TO_MEASURE // tokens, 24, super().affordable_windows))

    def fit(self, panel: Panel, train_ends: np.ndarray, training: Training) -> None:
        self._open(training.device, training.precision, download=True)

    def one_pass(self, window: Window) -> Tensor:
        problem, length, ahead = self.problem, window.past.shape[-1], self.spec.horizon
        # The model scales its inputs too, but in float32, where a large level would swallow a small movement.
        scale = measure(window, problem, length)
        unknown = [((window.past - scale.centre) / scale.deviation), self._channels(window.observed, problem.observed)]
        known = self._channels(window.known[:, : length + ahead], problem.known)
        steps = torch.cat([F.pad(torch.cat(unknown, 1), (0, ahead), value=torch.nan), known], 1).float()
        first = int((~window.past.isnan()).any(1).any(0).int().argmax()) // PATCH * PATCH  # padding costs like data
        size = max(TOKENS_AT_ONCE * PATCH // (steps.shape[1] * (length + ahead - first + PATCH)), 1)
        quantiles = torch.cat([self._run(part) for part in steps[..., first:].split(size)])
        return scale.restore(quantiles, problem.median)

    def state_dict(self) -> StateDict:
        return {"full_precision": np.array(self.precision == "fp32"), "fingerprint": self._fingerprint()}

    def load_state_dict(self, state: StateDict, device: str) -> None:
        self._open(device, "fp32" if state["full_precision"] else "auto", download=False)
        if not np.array_equal(state["fingerprint"], self._fingerprint()):
            raise LongcastError(f"{self.config.weights!r} now holds other weights than at the fit. Fit again.")

    def _open(self, device: str, precision: str, *, download: bool) -> None:
        self.device = pick_device(device)
        self.precision = precision
        self.model = _load(self.config.weights, self.device, use_bf16(precision, self.device, WEIGHTS), download)

    def _fingerprint(self) -> np.ndarray:
        return self.model.output_patch_embedding.output_layer.bias.detach().cpu().numpy()

    def _channels(self, inputs: Tensor, slots: tuple[int, ...]) -> Tensor:
        return as_flags(inputs, slots, MOST_FLAGS).mT

    def _run(self, steps: Tensor) -> Tensor:
        """`[B, H, N, Q]` from `[B, V, L + H]`. The variables of one window attend to each other, and to no others."""
        (windows, variables, _), ahead = steps.shape, self.spec.horizon
        groups = torch.arange(windows, device=self.device).repeat_interleave(variables)
        past, future = steps.flatten(0, 1).split([steps.shape[-1] - ahead, ahead], -1)
        output = self.model(past, group_ids=groups, future_covariates=future, num_output_patches=-(-ahead // PATCH))
        own = output.quantile_preds.unflatten(0, (windows, variables))[:, : self.problem.targets, :, :ahead]
        own = own.permute(0, 3, 1, 2).sort(-1).values
        return interpolated(own, tuple(self.model.chronos_config.quantiles), self.problem.levels)


@lru_cache(maxsize=1)  # the folds of a backtest share one copy
def _load(weights: str, device: torch.device, bf16: bool, download: bool) -> Any:
    with needing("pretrained", "Chronos-2"):
        from chronos import Chronos2Model
        from transformers.utils.logging import disable_progress_bar
    disable_progress_bar()
    try:
        source = str(folder) if (folder := Path(weights).expanduser()).is_dir() else weights
        model = Chronos2Model.from_pretrained(source, local_files_only=not download, use_safetensors=True)
    except (OSError, ValueError, AssertionError) as error:
        fetch = "check the network" if download else f"fetch them with: hf download {weights}"
        raise LongcastError(
            f"Cannot open Chronos-2's weights at {weights!r}. A folder must hold config.json and model.safetensors. "
            f"For a name on the hub, {fetch}."
        ) from error
    if bf16:  # the products inside the encoder alone: its sums, its inputs and the quantiles keep every digit
        for layer in model.encoder.modules():
            if isinstance(layer, nn.Linear):
                layer.bfloat16()
        model.encoder.forward = torch.autocast(device.type, torch.bfloat16)(model.encoder.forward)
    return model.to(device).eval()
