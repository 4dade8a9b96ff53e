"""What a saved forecaster holds. docs/saving.md describes the format."""

from dataclasses import asdict

import pandas as pd

from longcast.archive import read_archive, write_archive
from longcast.data.problem import Problem
from longcast.data.schema import Schema
from longcast.errors import LongcastError
from longcast.files import PathLike
from longcast.fitted import Fitted, Request
from longcast.predictors.base import Outcome
from longcast.predictors.registry import make_predictor, model_config
from longcast.settings import ModelConfig
from longcast.training.devices import pick_device
from longcast.training.diagnosis import Finding
from longcast.training.state import HISTORY

WEIGHTS = "weights/"


def save(path: PathLike, model: ModelConfig, request: Request, fitted: Fitted) -> None:
    predictor = fitted.predictor
    # The checkpoint's path and the device belong to the machine that trained, not to the model.
    request = request.replace(training=request.training.replace(checkpoint=None, device="auto"))
    manifest = {
        "model": {"name": model.name, **model.model_dump(mode="json")},
        "resolved": predictor.config.model_dump(mode="json"),
        "request": request.model_dump(mode="json"),
        "schema": fitted.schema.model_dump(mode="json"),
        "problem": predictor.problem.model_dump(mode="json"),
        "positive": fitted.positive,
        "findings": [asdict(finding) for finding in fitted.outcome.findings],
    }
    arrays = {"series": fitted.series, "seen_until": fitted.seen_until, "history": fitted.outcome.history.to_numpy()}
    write_archive(path, "model", manifest, arrays | {WEIGHTS + k: array for k, array in predictor.state().items()})


def load(path: PathLike, device: str) -> tuple[ModelConfig, Request, Fitted]:
    pick_device(device)
    manifest, arrays = read_archive(path, "model")
    try:
        model = model_config(manifest["model"])
        predictor = make_predictor(type(model)(**manifest["resolved"]), Problem(**manifest["problem"]))
        predictor.restore({k.removeprefix(WEIGHTS): a for k, a in arrays.items() if k.startswith(WEIGHTS)}, device)
        outcome = Outcome(
            pd.DataFrame(arrays["history"], columns=HISTORY), [Finding(**f) for f in manifest["findings"]]
        )
        schema, positive = Schema(**manifest["schema"]), tuple(manifest["positive"])
        fitted = Fitted(schema, predictor, positive, outcome, arrays["series"], arrays["seen_until"])
        return model, Request(**manifest["request"]), fitted
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise LongcastError(f"{path} holds a model that this longcast cannot build: {error}") from error
