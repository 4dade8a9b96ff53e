"""What `tune` may change in each model: for each setting a short ladder of values around its default."""

from typing import Any

from longcast.data.config import ModelConfig
from longcast.data.problem import MAX_LOOKBACK, Problem
from longcast.networks.base import NetworkConfig
from longcast.networks.timer_xl import TimerXL
from longcast.predictors.naive import SeasonalNaive
from longcast.training.loop import USUAL

Space = dict[str, tuple[Any, list[Any]]]  # by "model.width", "training.steps" or "lookback": the default, and all rungs


def space(config: ModelConfig, problem: Problem, *, steps: int, positive: bool) -> Space:
    """`config` and `problem` are those of a fit with the defaults, which took up to `steps`."""
    season = min((season for season in problem.seasons if 4 * season <= problem.lookback), default=1)
    longest = min(max(problem.longest, problem.lookback), MAX_LOOKBACK)
    lookbacks = [round(problem.lookback * factor / season) * season for factor in (0.25, 0.5, 0.7, 1.5, 2)]
    ladders: Space = {
        "lookback": (problem.lookback, [steps for steps in lookbacks if 2 <= steps <= longest]),
        "log1p": (False, [positive]),
    }
    if isinstance(config, SeasonalNaive):
        ladders["model.season"] = (config.season, [1, *problem.seasons])
    if config.roles:
        ladders["centre"] = ("mean", ["last"])
    if isinstance(config, NetworkConfig):
        ladders |= _of_network(config, USUAL | config.training_defaults(problem), steps)
    return {name: (usual, sorted({usual, *others})) for name, (usual, others) in ladders.items() if {*others} - {usual}}


def _of_network(config: NetworkConfig, training: dict[str, Any], steps: int) -> Space:
    sizes, rate = dict(config), float(f"{training['learning_rate']:.2g}")
    ladders: Space = {
        "training.steps": (steps, [steps // 2, 2 * steps, 3 * steps]),
        "training.learning_rate": (rate, [rate / 4, rate / 2, 2 * rate]),
        "training.weight_decay": (training["weight_decay"], [0.03, 0.1, 0.3, 1.0, 3.0]),
    }
    if width := sizes.get("width"):
        halves = width % (8 * sizes.get("heads", 1)) == 0  # a head needs four channels
        ladders["model.width"] = (width, [width // 2] * halves + [min(2 * width, 4096)])
    if layers := sizes.get("layers"):
        ladders["model.layers"] = (layers, [max(layers - 1, 1), layers + 1])
    if "dropout" in sizes:
        ladders["model.dropout"] = (sizes["dropout"], [0.0, 0.1, 0.2, 0.3])
    if isinstance(config, TimerXL) and config.form == "extended":
        ladders["model.noise"] = (config.noise, [0.15, 0.35, 0.7])
    return ladders
