"""Amazon's Chronos-2 (Ansari et al., 2025) and Chronos-3, run by their own library's pipelines.

Axes: B windows, N targets, V variables of all windows, H steps ahead, Q quantile levels.
"""

import time
import warnings
from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from longcast.data.panel import Origins, Panel
from longcast.disk.arrays import prefixed, under
from longcast.errors import LongcastError, needing
from longcast.predictors.base import StateDict
from longcast.predictors.foundation.adapters import Adapters
from longcast.predictors.foundation.config import FoundationConfig
from longcast.predictors.foundation.contexts import Context
from longcast.predictors.foundation.predictor import Config, FoundationPredictor
from longcast.predictors.foundation.weights import find_weights, without_bars
from longcast.training.devices import use_bf16
from longcast.training.loop import Trainer
from longcast.training.settings import Training
from longcast.training.state import State
from longcast.training.step import LossStepper

# Of fine-tuning. The layers are those that the library's own low-rank recipe adapts.
ADAPTED = (*(f"self_attention.{part}" for part in "qkvo"), "output_patch_embedding.output_layer")
LEARNING_RATE, SECONDS, LONGEST_CONTEXT = 1e-4, 300.0, 2048
VALUES_A_BATCH = {"cpu": 2**14, "mps": 2**16, "cuda": 2**18}
# Of attention. cuDNN's is left out, since it plans anew for every length of history.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Chronos2(FoundationConfig):
    """Chronos-2. `FoundationConfig` describes its settings."""

    name: ClassVar[str] = "chronos-2"
    architecture = "Chronos2Model"
    context = 8192

    weights: str = "amazon/chronos-2"


class Chronos3(FoundationConfig):
    """Chronos-3. The weights' name ends in its size: tiny, mini, small, base or large."""

    name: ClassVar[str] = "chronos-3"
    architecture = "Chronos3Model"
    context = 32_768
    group_size = 128

    weights: str = "amazon/chronos-3-small"


class ChronosPredictor(FoundationPredictor[Config]):
    """Both pipelines take the same inputs and give the same outputs."""

    @property
    def levels(self) -> Sequence[float]:
        return self.model.quantiles

    @property
    def options(self) -> dict[str, Any]:
        """Further arguments of the pipeline's `predict`."""
        return {}

    def forecast(self, contexts: list[Context], horizon: int, together: bool) -> np.ndarray:
        batch = {"batch_size": len(contexts) * self.variables, "cross_learning": together}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "We recommend keeping prediction length")  # it then reads its forecasts
            forecasts = self.model.predict(self._prepared(contexts, horizon), horizon, **batch, **self.options)
        return torch.stack(forecasts).permute(0, 3, 1, 2).numpy()

    def _prepared(self, contexts: list[Context], horizon: int) -> list[Any]:
        """By the library, which gives each value of a category the mean of the target where it occurred."""
        from chronos.chronos2.preprocess import from_list_of_dicts

        def named(role: str, inputs: np.ndarray) -> dict[str, np.ndarray]:
            # With several targets it would only number the values, as our codes do already.
            is_text = [slots > 0 and self.problem.targets == 1 for slots in getattr(self.problem, role)]
            return {f"{role} {n}": row.astype(object) if is_text[n] else row for n, row in enumerate(inputs)}

        series = [
            {
                "target": targets,
                "past_covariates": named("observed", observed) | named("known", known[:, :-horizon]),
                "future_covariates": named("known", known[:, -horizon:]),
            }
            for targets, observed, known in contexts
        ]
        return from_list_of_dicts(series, horizon, validate_inputs=False)


class Chronos3Predictor(ChronosPredictor[Chronos3]):
    @classmethod
    def load(cls, folder: Path, device: torch.device, precision: str) -> Any:
        with needing("pretrained", "Chronos-3"):
            from chronos.chronos3 import Chronos3Model, Chronos3Pipeline
        usual = "auto" if device.type == "cuda" else torch.float32  # its pipeline's choice
        dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "auto": usual}[precision]
        return Chronos3Pipeline(_network(Chronos3Model, folder, dtype).to(device))

    @property
    def options(self) -> dict[str, Any]:
        return {"trend_differencing": self.problem.step_days >= 1}  # as the pipeline decides it for a table


class Chronos2Predictor(ChronosPredictor[Chronos2]):
    adapters: Adapters | None = None  # what fine-tuning has added to the network
    network: Any  # without them

    @classmethod
    def load(cls, folder: Path, device: torch.device, precision: str) -> Any:
        with needing("pretrained", "Chronos-2"):
            from chronos import Chronos2Model, Chronos2Pipeline
        network = _network(Chronos2Model, folder, torch.float32)
        if use_bf16(precision, device, network.num_parameters()):
            network.encoder = InBfloat16(network.encoder)
        return Chronos2Pipeline(network.to(device))

    @property
    def finetuning_seconds(self) -> float:
        return SECONDS

    def finetuned(self, panel: Panel, training: Training) -> Self:
        started = time.perf_counter()
        training = training.filled({"learning_rate": LEARNING_RATE, "time_limit": SECONDS})
        network = self.network if self.adapters else self.model.model
        adapters = deepcopy(self.adapters) or Adapters(network, ADAPTED, training.seed)
        state, twin = State(adapters, self.device, training.seed), self._with(network, adapters)
        random = np.random.default_rng(training.seed)

        def losses(*_: object) -> Iterator[tuple[Tensor, Tensor]]:
            loss = twin.model.model(**self._lesson(panel, training.batch_size, random)).loss
            yield loss, torch.ones_like(loss)

        Trainer(LossStepper(state, training, losses, lambda _: np.nan)).run(started)
        return twin

    def state_dict(self) -> StateDict:
        tensors = self.adapters.state_dict() if self.adapters else {}
        return super().state_dict() | prefixed("adapters/", {name: x.cpu().numpy() for name, x in tensors.items()})

    def load_state_dict(self, state: StateDict, device: str) -> None:
        if "fingerprint" in state:
            return self._load_version_1(state, device)
        super().load_state_dict(state, device)
        if arrays := under("adapters/", state):
            adapters = Adapters(self.model.model, ADAPTED).to(self.device)
            adapters.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
            vars(self).update(vars(self._with(self.model.model, adapters)))
        return None

    def _with(self, network: Any, adapters: Adapters) -> Self:
        twin = copy(self)
        twin.network, twin.adapters = network, adapters
        twin.model = type(self.model)(adapters.applied_to(network))
        return twin

    def _lesson(self, panel: Panel, windows: int | None, random: np.random.Generator) -> dict[str, Any]:
        """The network's arguments for a batch of windows from anywhere in the panel, each read on its own."""
        from chronos.chronos2.dataset import Chronos2Dataset

        horizon = min(self.problem.horizon, self.model.model_prediction_length)
        length = min(int(panel.ends.max()), self.problem.lookback, LONGEST_CONTEXT)
        windows = windows or max(VALUES_A_BATCH[self.device.type] // (self.variables * (length + horizon)), 1)
        choices = np.maximum(panel.ends - 1, 0)
        series = random.choice(len(choices), windows, p=choices / choices.sum())
        # A forecast will have the whole history, so the first steps, which have little, are not learnt from.
        origins = Origins(series, random.integers(np.minimum(choices[series] // 3, length), choices[series]))
        contexts, units = self.contexts(panel, origins, horizon)
        patch, size = self.model.model_output_patch_size, windows * self.variables
        (batch,) = Chronos2Dataset(self._prepared(contexts, horizon), length, horizon, size, patch, mode="test")

        actual = (panel.after(origins, horizon).mT - units.offset) / np.where(units.unit, units.unit, np.nan)
        weight = np.isfinite(actual).astype(float)
        if panel.weights is not None:
            weight *= np.nan_to_num(panel.after(origins, horizon, panel.weights[:, None]).mT)
        below_the_targets = (0, 0), (0, self.variables - self.problem.targets), (0, 0)
        for name, values in (("future_target", np.nan_to_num(actual)), ("future_target_mask", weight)):
            batch[name] = torch.from_numpy(np.pad(values, below_the_targets)).flatten(0, 1).float()
        del batch["target_idx_ranges"]
        return {name: x.to(self.device) if isinstance(x, Tensor) else x for name, x in batch.items()}

    def _load_version_1(self, state: StateDict, device: str) -> None:
        """It forecast each series alone, and knew its weights by one bias."""
        self.config = self.config.replace(cross_learning=False)
        weights = find_weights(self.config.weights, None, download=False)
        self._open(weights, device, "fp32" if state["full_precision"] else "auto")
        if not np.array_equal(state["fingerprint"], self.model.model.output_patch_embedding.output_layer.bias.cpu()):
            raise LongcastError(
                f"{self.config.weights!r} now holds other weights than at the fit. Put the old ones back, or fit again."
            )


class InBfloat16(nn.Module):
    """The products inside the encoder alone. Its sums, its inputs and the quantiles keep every digit."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        for layer in encoder.modules():
            if isinstance(layer, nn.Linear):
                layer.bfloat16()

    def forward(self, inputs_embeds: Tensor, **others: Any) -> Any:
        with torch.autocast(inputs_embeds.device.type, torch.bfloat16), sdpa_kernel(KERNELS):
            return self.encoder(inputs_embeds=inputs_embeds, **others)


def _network(kind: Any, folder: Path, dtype: torch.dtype | str) -> Any:
    """Refused unless the folder has all its weights, since the library would fill in any others at random."""
    wrong = f"The weights in {str(folder)!r} are damaged, or not a {kind.__name__}'s. Fetch them again, or name others."
    try:
        with without_bars():
            network, found = kind.from_pretrained(folder, dtype=dtype, use_safetensors=True, output_loading_info=True)
    except Exception as error:  # each of several libraries has its own kinds
        raise LongcastError(wrong) from error
    if found["missing_keys"]:
        raise LongcastError(wrong)
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            layer.register_forward_pre_hook(_contiguous)
    return network.eval().requires_grad_(False)


def _contiguous(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Given transposed inputs, as attention between series gives it, torch would copy frozen weights for each token."""
    return inputs[0].contiguous()
