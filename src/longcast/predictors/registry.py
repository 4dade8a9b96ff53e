"""Finding a model by its name, and the predictor of a config.

Defining a config and a predictor registers them. Ours are imported here, and other packages' through their entry
points. A name is only ever looked up, so a saved file cannot cause an import of its own choosing.
"""

from importlib import metadata
from typing import Any

from longcast.data.config import CONFIGS, ModelConfig
from longcast.data.problem import Problem
from longcast.errors import LongcastError, suggestion
from longcast.networks import tft, timer_xl  # noqa: F401
from longcast.networks.family import autoformer, itransformer, lstm, patchtst, transformer  # noqa: F401
from longcast.predictors import chronos, linear, naive, neural, recent, structural  # noqa: F401
from longcast.predictors.base import PREDICTORS, Predictor
from longcast.predictors.zero import predictor  # noqa: F401

ENTRY_POINTS = "longcast.models"


def model_config(model: object) -> ModelConfig:
    """A config from itself, from a name, or from a mapping of `name` and settings."""
    if not isinstance(model, ModelConfig):
        settings = dict(model) if isinstance(model, dict) else {"name": model}
        name = settings.pop("name", "auto")
        kind = find(name) if isinstance(name, str) else None
        if kind is None:
            raise LongcastError(f"There is no model {name!r}. {suggestion(name, CONFIGS)}")
        model = kind(**settings)
    if not hasattr(model, "name"):
        raise LongcastError(f'{type(model).__name__} has no name. Give the class one, such as name = "mine".')
    _predictor_class(model)
    return model


def make_predictor(config: ModelConfig, problem: Problem) -> Predictor[Any]:
    return _predictor_class(config)(config, problem)


def described(config: ModelConfig, **options: Any) -> dict[str, Any]:
    """As JSON that `model_config` takes."""
    return {"name": config.name, **config.model_dump(mode="json", **options)}


def find(name: str) -> type[ModelConfig] | None:
    if name not in CONFIGS:
        name = name.replace(" ", "-")
    if name not in CONFIGS:
        _load_entry_points(name)
    return CONFIGS.get(name)


def home(config: ModelConfig) -> dict[str, str | None]:
    """The module that defines a model and, if it is installed, the package that holds it."""
    module = type(config).__module__
    declaring = [entry.dist.name for entry in metadata.entry_points(group=ENTRY_POINTS, name=config.name) if entry.dist]
    packages = declaring or metadata.packages_distributions().get(module.partition(".")[0], [])
    return {"module": module, "package": packages[0] if packages else None}


def require(name: str, module: str, package: str | None) -> None:
    """Refuse a saved model that is not at hand, by what `home` said of it."""
    if find(name):
        return
    how = "run its definition" if module == "__main__" else f"import {module!r}"
    install = f"Install the package {package!r}. If it is installed, " if package else "Before loading, "
    raise LongcastError(f"the model {name!r} is not part of longcast. {install}{how}, or give its file with --plugin.")


def _predictor_class(config: ModelConfig) -> type[Predictor[Any]]:
    for kind in type(config).__mro__:
        if kind in PREDICTORS:
            return PREDICTORS[kind]
    name = type(config).__name__
    raise LongcastError(f"{name} has no predictor. Define a subclass of longcast.extend.Predictor[{name}].")


def _load_entry_points(name: str) -> None:
    """The one of that name. Failing that all of them, since one module may define several models."""
    entries = metadata.entry_points(group=ENTRY_POINTS)
    for entry in entries.select(name=name) or entries:
        try:
            entry.load()
        except ImportError as error:
            if entry.name == name:
                raise LongcastError(
                    f"The model {name!r} cannot be imported: {error}. Reinstall its package."
                ) from error
