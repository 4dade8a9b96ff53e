"""Every flag, declared once, and the merging of flags with a config file."""

import inspect
import logging
import tomllib
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

import longcast as lc
from longcast.cli.help import described, panel_of, place_of, value_of
from longcast.cli.plugins import run_plugins
from longcast.disk.text import as_utf8
from longcast.errors import LongcastError, suggestion

Flags = dict[str, Any]
Command = Callable[..., None]

MODELS = (
    "auto (the default), timer-xl-zero, timer-xl, timer-xl-decay, tft, patchtst, itransformer, transformer, informer, "
    "autoformer, fedformer, lstm, chronos-2, chronos-3, linear, recent-ridge, trend-and-season, seasonal-naive, naive "
    "or one of your own"
)
PARTS = (
    *("importance", "effects", "attention", "variable_attention", "regimes"),
    *("selection", "gates", "half_lives", "bias", "head_gates", "groups"),
)
# group -> name -> (type, help). A flag left out is None, so that the config file or the library's default holds.
GROUPS: dict[str, dict[str, tuple[Any, str]]] = {
    "Columns": {
        "time": (str, "The time column, if more than one could be."),
        "target": (list[str], "The column to forecast. Repeat the flag for several."),
        "id": (list[str], "A column that tells series apart, such as the store."),
    },
    "Inputs": {
        "known": (list[str], "An input that is known in advance, such as a price."),
        "observed": (list[str], "An input that is known only once it has happened."),
        "static": (list[str], "An input that is fixed for each series."),
        "categorical": (list[str], "An input whose numbers are codes."),
        "country": (str, "Add this country's public holidays, such as US, CN or DE-BY."),
        "weight": (str, "A column that scales each row's share of the loss."),
    },
    "Time grid": {
        "freq": (str, "The time step, such as 15min, h, D, B, W or MS; or irregular."),
        "aggregate": (str, "Combine the rows in each step: sum, mean, median, min, max, first or last."),
    },
    "Horizon": {"horizon": (str, "How far ahead: a number of the table's steps, or a period such as 1D.")},
    "Date": {"as_of": (str, "The cutoff: a time; auto, the date on which most series end; or own, each one's end.")},
    "Schedule": {
        "gap": (int, "The steps between the cutoff and the first step that is wanted."),
        "issued": (str, "The column of --future that says when each of its rows became known."),
    },
    "Hierarchy": {
        "hierarchy": (list[str], "A level to forecast and reconcile: state, state,product or total. Repeat the flag."),
    },
    "Answers": {
        "total": (str, "Write totals over: horizon, a number of steps, or a period such as D, W, MS or YS."),
        "peak": (str, "Write the highest step of each such period, and its likeliest time."),
        "by": (list[str], "An id or static column to keep; the rest are summed. --by total sums them all."),
        "above": (float, "Write the chance of a value above this; with --total, of a total above it."),
        "below": (float, "Write the chance of a value below this."),
        "over": (str, "With --above or --below: the chance of at least one such step in each period."),
        "paths": (int, "Write this many possible futures."),
        "all_levels": (bool, "Write the rows of every level of the hierarchy."),
    },
    "Model": {"model": (str, f"{MODELS}.")},
    "Backtest": {
        "model": (list[str], f"{MODELS}. Repeat the flag to compare several."),
        "windows": (int, "How many past forecasts to score; 10 by default, or all from --start."),
        "start": (str, "The first cutoff, such as '2024-01-01 10:00'."),
        "cutoffs": (list[str], "A cutoff, in place of --start and --stride. Repeat the flag for several."),
        "stride": (str, "The steps between cutoffs, or a period such as 1D; the horizon by default."),
        "delay": (int, "The steps by which the targets arrive late."),
        "refit": (str, "Fit afresh every so many windows, or in each period such as MS. Alone: at every cutoff."),
        "compare": (list[Path], "A table of forecasts from elsewhere, to score on the same windows."),
        "show": (str, "scores (the default), series, steps or forecasts."),
    },
    "Model settings": {
        "pretrained": (
            list[str],
            "A model for auto to download and try too: chronos-3, a folder or a hub name. Alone: Chronos-2.",
        ),
        "pretrained_budget": (int, "The held-out forecasts of each series that those may make; up to 16 by default."),
        "weights": (str, "A folder or hub name that holds a Chronos model's weights; or a file of timer-xl-zero's."),
        "revision": (str, "The commit, tag or branch of those weights on the hub."),
        "cross_learning": (bool, "Whether a Chronos model lets series read each other; it does by default."),
        "group_by_static": (bool, "Let only series with equal static inputs read each other."),
        "finetune": (bool, "Let timer-xl-zero train briefly on the table."),
        "candidates": (list[str], "A model for auto to try beside its own."),
        "quantiles": (list[float], "A level to forecast; 0.1, 0.5 and 0.9 by default."),
        "lookback": (int, "How many steps of history to read."),
        "season": (list[int], "A season's length in steps."),
        "log1p": (bool, "Learn on log(1 + target), for a skewed target."),
        "centre": (str, "mean, or last to forecast the change from the last reading."),
        "lower_bound": (str, "A number, none, or auto: 0 for a target that was never negative."),
        "upper_bound": (str, "A number, a known or static column, none, or auto: 100%, or a plain ceiling."),
    },
    "Training": {
        "steps": (int, "Run exactly this many training steps."),
        "batch_size": (int, "Windows in each step."),
        "time_limit": (float, "Stop training, or all of tune, after this many seconds."),
        "loss": (str, "quantile, mse or mae."),
        "learning_rate": (float, "The peak learning rate."),
        "validation": (str, "How many steps to hold out, or the date that they start on."),
        "checkpoint": (Path, "Save progress here, and resume from here if the file exists."),
        "precision": (str, "auto, fp32 or bf16."),
        "seed": (int, "The random seed; 0 by default."),
    },
    "Device": {"device": (str, "auto, cpu, cuda, cuda:1, or mps for Apple's GPU.")},
    "Cluster": {
        "ray": (str, "Run on Ray: local, auto, or a cluster's host:port."),
        "workers": (int, "How many of Ray's workers train; one for each GPU by default."),
    },
    "Search": {
        "model": (str, f"{MODELS}."),
        "trials": (int, "How many settings to try; 30 by default."),
        "folds": (int, "How many stretches at the table's end score each; 3 by default."),
        "study": (Path, "Save the search here, and resume from here if the file exists."),
        "save": (Path, "Save the model, fitted with the best settings, to this file."),
        "out": (Path, "The .toml file for the best settings; standard output if left out."),
    },
    "Reading": {
        "sheet": (str, "The workbook's sheet."),
        "encoding": (str, "The file's encoding, such as gbk or cp1252."),
        "timezone": (str, "The zone of the local clock, such as Europe/Berlin."),
        "dayfirst": (bool, "Whether 01/02/2024 is the first of February or the second of January."),
        "decimal": (str, "The decimal mark: a point or a comma."),
        "missing": (list[str], "A code that means missing, such as -200."),
    },
    "Future": {"future": (Path, "A table of known inputs: for the steps ahead, or with --issued every issue.")},
    "Layout": {"across": (bool, "Write a column for each time, as planners' sheets have.")},
    "Pictures": {
        "plot": (Path, "Draw a picture to this .png, .svg or .pdf."),
        "report": (Path, "Write a report to this .html file."),
        "adds_up": (bool, "Whether the report leads with a total or an average; guessed if left out."),
    },
    "Reference": {"reference": (list[str], "What a known input's effect is measured against, such as price=5.")},
    "Explanation": {"show": (str, f"{', '.join(PARTS)}. The first is the default.")},
    "Server": {
        "host": (str, "The address to listen on; 127.0.0.1 by default. Any other needs a token."),
        "port": (int, "8000 by default."),
        "state": (Path, "A folder in which streams survive a restart or a crash."),
        "max_body_mb": (float, "The largest request; 16 by default."),
        "max_series": (int, "The most series in a request or a stream; 10,000 by default."),
        "max_streams": (int, "The most streams; 100 by default."),
        "max_queue": (int, "The most requests that wait; 64 by default."),
        "max_queue_mb": (float, "The most that their bodies may add up to; 256 by default."),
    },
    "Output": {"out": (Path, "The file to write. A table is .csv, .tsv, .parquet, .xlsx or .json; CSV if left out.")},
    "General": {
        "config": (Path, "A TOML file of settings. Flags overrule it."),
        "plugin": (list[Path], "A Python file that defines a model of your own. It is run."),
        "quiet": (bool, "Print warnings and errors only."),
    },
}
GROUPS["Fine-tuning"] = {name: GROUPS["Training"][name] for name in ("steps", "validation", "time_limit")}
GROUPS["Forecast"] = {
    "quantiles": (list[float], "A level to forecast, if not those of the fit."),
    "seed": (int, "The random seed of --paths; 0 by default."),
}
GROUPS["Pretraining"] = {
    name: GROUPS["Training"][name] for name in ("steps", "learning_rate", "time_limit", "checkpoint", "seed")
}
SPELLINGS = {"dayfirst": ["--dayfirst/--monthfirst"], "quiet": ["--quiet", "-q"], "out": ["--out", "-o"]}
CHRONOS = ("chronos-2", "chronos-3")
OF_MODELS = {  # flags that are a model's settings: the models that take each, and the setting that it is there
    "pretrained": {"auto": "pretrained"},
    "pretrained_budget": {"auto": "pretrained_budget"},
    "weights": {"auto": "pretrained", "timer-xl-zero": "weights"} | dict.fromkeys(CHRONOS, "weights"),
    "revision": dict.fromkeys(CHRONOS, "revision"),
    "cross_learning": dict.fromkeys(("auto", *CHRONOS), "cross_learning"),
    "group_by_static": dict.fromkeys(CHRONOS, "group_by_static"),
    "finetune": {"timer-xl-zero": "finetune"},
    "candidates": {"auto": "candidates"},
}
_IN_TRAINING = {*GROUPS["Training"], "device"}


def with_flags(*groups: str) -> Callable[[Command], Command]:
    """Give a command `(arguments..., settings)` the flags of these groups. It gets them merged with `--config`."""

    def decorate(command: Command) -> Command:
        *arguments, _ = inspect.signature(command).parameters.values()
        named = [(name, group) for group in (*groups, "General") for name in GROUPS[group]]
        flags = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[GROUPS[group][name][0] | None, _option(name, group)],
            )
            for name, group in sorted(named, key=lambda pair: place_of(*pair))
        ]

        def run(**given: Any) -> None:
            values, settings = [given.pop(argument.name) for argument in arguments], _settings(given)
            run_plugins(settings.get("plugin", []))
            if "Cluster" not in groups:
                settings.pop("ray", None)
            elif "workers" in settings and "ray" not in settings:
                raise LongcastError("--workers counts Ray's workers. Add --ray local, or leave it out.")
            with lc.on_ray(settings["ray"], workers=settings.get("workers")) if "ray" in settings else nullcontext():
                command(*values, settings)

        run.__name__, run.__doc__ = command.__name__, described(command.__name__, command.__doc__)
        run.__signature__ = inspect.Signature([*arguments, *flags])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*arguments, *flags)}
        return run

    return decorate


def _option(name: str, group: str) -> Any:
    kind, text = GROUPS[group][name]
    spellings, panel = SPELLINGS.get(name, []), panel_of(name, group)
    return typer.Option(*spellings, help=text, metavar=value_of(name, kind), rich_help_panel=panel, show_default=False)


def take(settings: Flags, *groups: str) -> Flags:
    """Those of the settings that belong to these groups."""
    return {name: settings[name] for group in groups for name in GROUPS[group] if name in settings}


def models(settings: Flags, *, several: bool) -> list[Flags]:
    """Each model asked for as a `name` and its settings, with the flags of `OF_MODELS` given to those they suit."""
    asked = settings.get("model") or "auto"
    asked = asked if several and isinstance(asked, list) else [asked]
    configs = [{"name": "auto"} | (model if isinstance(model, dict) else {"name": model}) for model in asked]
    if "weights" in settings and isinstance(settings.get("pretrained"), list) and len(settings["pretrained"]) > 1:
        raise LongcastError("--weights names one model. Give each folder to a --pretrained of its own instead.")
    for flag, names in OF_MODELS.items():
        suited = [config for config in configs if config["name"] in names] if flag in settings else None
        if suited == [] and settings[flag]:
            raise LongcastError(f"--{flag} is for --model {' or '.join(names)}. Leave it out, or change the model.")
        for config in suited or ():
            config[names[config["name"]]] = settings[flag]
    return configs


def _settings(given: Flags) -> Flags:
    flags = {name: value for name, value in given.items() if value is not None and value != []}
    settings = _read_config(flags["config"]) if "config" in flags else {}
    if isinstance(flags.get("model"), str) and isinstance(settings.get("model"), dict):
        flags["model"] = settings["model"] | {"name": flags["model"]}
    settings |= flags
    settings["training"] = settings.get("training", {}) | {
        name: settings[name] for name in _IN_TRAINING & set(settings)
    }
    if str(validation := settings["training"].get("validation")).isdecimal():
        settings["training"]["validation"] = int(validation)
    for bound in ("lower_bound", "upper_bound"):
        if str(settings.get(bound, "")).lower() == "none":
            settings[bound] = None
    if words := flags.get("pretrained"):  # as `BareFlags` has left them
        named = [CHRONOS[0] if word == "true" else word for word in words if word != "false"]
        settings["pretrained"] = words[-1] == "true" if words[-1] == "false" or words == ["true"] else named
    if "by" in settings:
        settings["by"] = [name for word in _listed(settings["by"]) for name in _columns(word)]
    if "reference" in settings and not isinstance(settings["reference"], dict):
        settings["reference"] = dict(map(_pair, _listed(settings["reference"])))
    if "hierarchy" in settings:
        settings["hierarchy"] = list(map(_columns, _listed(settings["hierarchy"])))
    if settings.get("quiet"):
        logging.getLogger("longcast").setLevel(logging.WARNING)
        settings["training"]["progress"] = False
    return settings


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _pair(word: Any) -> tuple[str, str]:
    name, sign, value = str(word).partition("=")
    if not sign:
        raise LongcastError(f"Give --reference as an input and its value, such as price=5, and not as {word}.")
    return name, value


def _columns(word: Any) -> list[Any]:
    """Of one level. A shell may drop an empty word, so there are also words for no column at all."""
    if not isinstance(word, str):
        return _listed(word)
    return [] if word.lower() in ("", "[]", "total", "none") else word.split(",")


def _read_config(path: Path) -> Flags:
    try:
        loaded = tomllib.loads(as_utf8(path.read_bytes(), None)[0].decode())  # PowerShell's > writes UTF-16
    except (OSError, ValueError) as error:
        raise LongcastError(
            f"Cannot read the config file {path}: {error}. Correct it, or leave out --config."
        ) from None
    settings = {name.replace("-", "_"): value for name, value in loaded.items()}
    kinds = {name: kind for group in GROUPS.values() for name, (kind, _) in group.items()} | {"training": dict}
    for name, value in settings.items():
        if name not in kinds:
            raise LongcastError(f"{path} has an unknown setting {name!r}. {suggestion(name, kinds)}")
        if kinds[name] in (Path, dict) and not isinstance(value, str if kinds[name] is Path else dict):
            raise LongcastError(f"In {path}, {name} must be {'a quoted path' if kinds[name] is Path else 'a [table]'}.")
    return settings
