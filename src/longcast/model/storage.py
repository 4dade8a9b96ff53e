"""What a saved forecaster holds. docs/saving.md describes the format."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from longcast.data.config import is_built_in
from longcast.data.problem import Problem
from longcast.disk.archive import read_archive, write_archive
from longcast.disk.arrays import Arrays, prefixed, under
from longcast.disk.files import PathLike
from longcast.disk.migrations import Contents, Manifest
from longcast.errors import Finding, LongcastError
from longcast.ingest.schema import Schema
from longcast.model.fitted import Fitted
from longcast.model.grouping import levels_among
from longcast.model.hierarchy import Reconciler
from longcast.model.request import Request
from longcast.output.bounds import Floor
from longcast.output.ceiling import Ceiling
from longcast.output.residuals import Residuals
from longcast.output.stage import Output
from longcast.output.zeros import Zeros
from longcast.predictors.base import Outcome
from longcast.predictors.registry import described, home, make_predictor, model_config, require
from longcast.selection import ensemble  # noqa: F401 - it registers `auto`
from longcast.training.devices import pick_device
from longcast.training.state import HISTORY

WEIGHTS, FACTORS, RESIDUALS = "weights/", "output/factors", "output/residuals/"
CEILING, OF_CEILING = "output/ceiling/", ("shared", "series", "own")
SUMS, TRUST = "sums/", "trust"
BY_SERIES = ("series", "trained_until", "seen_until")


def save(path: PathLike, fitted: Fitted) -> None:
    write_archive(path, "model", *packed(fitted))


def load(path: PathLike, device: str) -> Fitted:
    pick_device(device)
    fitted = unpacked(*read_archive(path, "model"), path, device)
    return replace(fitted, request=fitted.request.replace(training=fitted.request.training.replace(device=device)))


def packed(fitted: Fitted) -> Contents:
    # These belong to the process that trained, not to the model.
    training = fitted.request.training.replace(checkpoint=None, device="auto", reuse_memory=False)
    request = fitted.request.replace(training=training)
    state = fitted.predictor.state_dict()
    weights = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    outside = [config for config in (fitted.model, *fitted.model.parts) if not is_built_in(type(config))]
    manifest = {
        "model": described(fitted.model),
        "resolved": fitted.predictor.config.model_dump(mode="json"),
        "homes": {config.name: home(config) for config in outside},
        "request": request.model_dump(mode="json"),
        "schema": fitted.schema.model_dump(mode="json"),
        "problem": fitted.problem.model_dump(mode="json"),
        "state": {name: value for name, value in state.items() if name not in weights},
        "positive": fitted.output.floor.positive,
        "zeros": fitted.output.zeros.model_dump(mode="json"),
        "findings": [asdict(finding) for finding in fitted.outcome.findings],
        "choice": fitted.outcome.choice,
    }
    arrays = {name: getattr(fitted, name) for name in BY_SERIES} | prefixed(WEIGHTS, weights)
    arrays["history"] = fitted.outcome.history.to_numpy()
    if fitted.sizes is not None:
        arrays["sizes"] = fitted.sizes
    if fitted.output.ceiling.varies:
        arrays |= prefixed(CEILING, {name: getattr(fitted.output.ceiling, name) for name in OF_CEILING})
    if fitted.output.factors is not None:
        arrays[FACTORS] = fitted.output.factors
    if fitted.output.residuals:
        arrays |= prefixed(RESIDUALS, fitted.output.residuals._asdict())
    if reconciler := fitted.reconciler:
        manifest["sums"], of_sums = packed(reconciler.model)
        arrays |= prefixed(SUMS, of_sums) | {TRUST: reconciler.trust}
    return manifest, arrays


def unpacked(manifest: Manifest, arrays: Arrays, path: PathLike, device: str) -> Fitted:
    try:
        for name, where in manifest["homes"].items():
            require(name, **where)
        model = model_config(manifest["model"])
        request, schema = Request(**manifest["request"]), Schema(**manifest["schema"])
        predictor = make_predictor(type(model)(**manifest["resolved"]), Problem(**manifest["problem"]))
        predictor.load_state_dict(manifest["state"] | under(WEIGHTS, arrays), device)
        residuals = under(RESIDUALS, arrays)
        output = Output(
            inner=predictor.problem.levels,
            levels=request.levels,
            log1p=request.log1p,
            floor=Floor(request.lower_bound, tuple(manifest["positive"])),
            factors=arrays.get(FACTORS),
            residuals=Residuals(**residuals) if residuals else None,
            ceiling=Ceiling(request.stated_ceiling(schema), **under(CEILING, arrays)),
            zeros=Zeros(**manifest.get("zeros", {})),
        )
        findings = [Finding(**finding) for finding in manifest["findings"]]
        outcome = Outcome(pd.DataFrame(arrays["history"], columns=HISTORY), findings, manifest["choice"])
        series, trained_until, seen_until = (arrays[name] for name in BY_SERIES)
        fitted = Fitted(
            model, request, schema, predictor, output, outcome, series, trained_until, seen_until, arrays.get("sizes")
        )
        if not (levels := levels_among(request.hierarchy, schema.layout.roles)):
            return fitted
        of_sums = unpacked(manifest["sums"], under(SUMS, arrays), path, device)
        return replace(fitted, reconciler=Reconciler(levels, of_sums, arrays[TRUST].reshape(len(levels))))
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise LongcastError(f"{path} holds a model that this longcast cannot build: {error}") from error
