"""What a saved forecaster holds. docs/saving.md describes the format."""

from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from longcast.data.problem import Problem
from longcast.disk.archive import Arrays, read_archive, write_archive
from longcast.disk.files import PathLike
from longcast.errors import LongcastError
from longcast.ingest.schema import Schema
from longcast.model.fitted import Fitted
from longcast.model.request import Request
from longcast.predictors.base import Outcome
from longcast.selection.models import make_predictor, model_config
from longcast.training.devices import pick_device
from longcast.training.diagnosis import Finding
from longcast.training.state import HISTORY

WEIGHTS = "weights/"
BY_SERIES = ("series", "trained_until", "seen_until")


def save(path: PathLike, fitted: Fitted) -> None:
    write_archive(path, "model", *packed(fitted))


def load(path: PathLike, device: str) -> Fitted:
    pick_device(device)
    fitted = unpacked(*read_archive(path, "model"), path, device)
    return replace(fitted, request=fitted.request.replace(training=fitted.request.training.replace(device=device)))


def packed(fitted: Fitted) -> tuple[dict[str, Any], Arrays]:
    # The checkpoint's path and the device belong to the machine that trained, not to the model.
    request = fitted.request.replace(training=fitted.request.training.replace(checkpoint=None, device="auto"))
    manifest = {
        "model": {"name": fitted.model.name, **fitted.model.model_dump(mode="json")},
        "resolved": fitted.predictor.config.model_dump(mode="json"),
        "request": request.model_dump(mode="json"),
        "schema": fitted.schema.model_dump(mode="json"),
        "problem": fitted.problem.model_dump(mode="json"),
        "positive": fitted.positive,
        "findings": [asdict(finding) for finding in fitted.outcome.findings],
        "choice": fitted.outcome.choice,
    }
    arrays = {name: getattr(fitted, name) for name in BY_SERIES} | {"history": fitted.outcome.history.to_numpy()}
    arrays |= {WEIGHTS + name: array for name, array in fitted.predictor.state().items()}
    return manifest, arrays


def unpacked(manifest: dict[str, Any], arrays: Arrays, path: PathLike, device: str) -> Fitted:
    try:
        model = model_config(manifest["model"])
        predictor = make_predictor(type(model)(**manifest["resolved"]), Problem(**manifest["problem"]))
        predictor.restore({k.removeprefix(WEIGHTS): a for k, a in arrays.items() if k.startswith(WEIGHTS)}, device)
        findings = [Finding(**finding) for finding in manifest["findings"]]
        return Fitted(
            model=model,
            request=Request(**manifest["request"]),
            schema=Schema(**manifest["schema"]),
            predictor=predictor,
            positive=tuple(manifest["positive"]),
            outcome=Outcome(pd.DataFrame(arrays["history"], columns=HISTORY), findings, manifest["choice"]),
            **{name: arrays[name] for name in BY_SERIES},
        )
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise LongcastError(f"{path} holds a model that this longcast cannot build: {error}") from error
