"""Settings as text, by which a checkpoint or a study knows the run that it belongs to."""

import json
from collections.abc import Collection
from typing import Any

from longcast.settings import Settings

# Format version 1 wrote out every setting, so these are the ones that it had, in its order.
VERSION_1 = {
    "Auto": "pretrained",
    "TimerXL": (
        "width heads layers feedforward patch dropout noise statistics variables group_size output "
        "form attention decay relative_bias gate layer_scale spectral_filter"
    ),
    "TimerXLDecay": (
        "width heads layers feedforward patch dropout noise statistics variables group_size output "
        "form attention decay relative_bias gate layer_scale spectral_filter"
    ),
    "TFT": "width heads layers dropout tabulate",
    "PatchTST": "width layers dropout heads feedforward attention positions patch stride",
    "ITransformer": "width layers dropout heads feedforward attention positions",
    "Transformer": (
        "width layers dropout heads feedforward attention positions decoder_layers patch label distil variables"
    ),
    "Informer": (
        "width layers dropout heads feedforward attention positions decoder_layers patch label distil variables"
    ),
    "Autoformer": "width layers dropout heads feedforward decoder_layers label trend variables",
    "FEDformer": "width layers dropout heads feedforward decoder_layers label trend variables modes",
    "LSTM": "width layers dropout patch variables",
    "Chronos2": "weights",
    "Linear": "penalty",
    "SeasonalNaive": "season",
    "Naive": "",
    "Problem": (
        "horizon lookback lookback_is_set levels seasons cycles markers flags irregular centre "
        "known observed static deviation variation one_scale values longest"
    ),
    "Training": (
        "steps batch_size accumulate time_limit loss learning_rate weight_decay warmup clip "
        "validation patience cutout random_lookback growing_lookback scheduled_sampling memory "
        "calibrate checkpoint device precision progress seed"
    ),
    "Request": "layout horizon quantiles lookback season centre log1p lower_bound training",
    "Layout": "roles reading freq aggregate country grid",
    "Grid": "clock stride zone slots exceptions day irregular business",
    "Roles": "time target id known observed static weight categorical",
    "Reading": "sheet encoding timezone dayfirst decimal missing",
}


def fingerprint(settings: Settings, exclude: Any = None) -> str:
    """Only what differs from its default counts, so a setting that a later release adds changes nothing."""
    return json.dumps(settings.model_dump(mode="json", exclude=exclude, exclude_defaults=True), sort_keys=True)


def repr_in_version_1(settings: Settings) -> str:
    fields = ", ".join(f"{name}={getattr(settings, name)!r}" for name in _names(settings))
    return f"{type(settings).__name__}({fields})"


def json_in_version_1(settings: Settings, exclude: Any) -> str:
    return settings.model_dump_json(include=_tree(settings), exclude=exclude)


def _names(settings: Settings) -> Collection[str]:
    kind = type(settings)
    return VERSION_1[kind.__name__].split() if kind.__name__ in VERSION_1 else kind.model_fields


def _tree(settings: Settings) -> dict[str, Any]:
    values = {name: getattr(settings, name) for name in _names(settings)}
    return {name: _tree(value) if isinstance(value, Settings) else True for name, value in values.items()}
