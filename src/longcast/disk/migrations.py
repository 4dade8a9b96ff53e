"""Bringing files of earlier format versions up to the current one, a version at a time.

A step works on JSON and arrays alone, so that it stays true however the classes change. docs/saving.md has the format.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from longcast.disk.arrays import Arrays, prefixed, under

Manifest = dict[str, Any]
Contents = tuple[Manifest, Arrays]
RENAMED_IN_2 = {"structural": "trend-and-season", "recent ridge": "recent-ridge"}


def migrate(kind: str, version: int, manifest: Manifest, arrays: Arrays) -> Contents:
    for step in STEPS[version - 1 :]:
        manifest, arrays = step[kind](manifest, arrays)
    return manifest, arrays


def _model_to_2(manifest: Manifest, arrays: Arrays) -> Contents:
    """Calibration moves from the predictor to the output, and `auto`'s members from its settings to its state."""
    model, _ = _split_members(manifest["model"])
    resolved, state = _split_members(manifest["resolved"])
    renamed = {"output/factors" if name == "weights/calibration" else name: array for name, array in arrays.items()}
    for name in (name for name in renamed if name.endswith("/blend")):  # its four rows gain a fifth, which does nothing
        renamed[name] = np.pad(renamed[name].reshape(4, -1), ((0, 1), (0, 0)))
    changed = {"model": model, "resolved": resolved, "state": state, "homes": {}}
    return manifest | changed | {"schema": _schema_to_2(manifest["schema"])}, renamed


def _schema_to_2(schema: Manifest) -> Manifest:
    """It holds no holidays, so it goes on asking the installed package for the nation's own."""
    country = schema["layout"].get("country")
    return schema | {"calendar": country and {"country": country}}


def _split_members(config: Manifest) -> tuple[Manifest, Manifest]:
    """A config without its members, and the state that describes them."""
    if "members" not in config:
        return config, {}
    state: Manifest = {}

    def described(index: int, member: Manifest) -> Manifest:
        settings, inner = _split_members(member["settings"])
        state.update(prefixed(f"{index}/", inner))
        name = RENAMED_IN_2.get(member["name"], member["name"])
        return {"model": {"name": name, **settings}, "problem": {"lookback": member["lookback"]}}

    state["members"] = [described(index, member) for index, member in enumerate(config["members"])]
    state["refit"] = config["newest"] and described(len(config["members"]), config["newest"])
    return {name: value for name, value in config.items() if name not in ("members", "newest")}, state


def _stream_to_2(manifest: Manifest, arrays: Arrays) -> Contents:
    """The adapted model gets a manifest of its own."""
    model = {name: value for name, value in manifest.items() if name != "stream"}
    adapted, adapted_arrays = _model_to_2(model, under("adapted/", arrays))
    first = {name: array for name, array in arrays.items() if not name.startswith("adapted/")}
    manifest, arrays = _model_to_2(manifest, first)
    manifest["stream"] = manifest["stream"] | {"schema": _schema_to_2(manifest["stream"]["schema"])}
    return manifest | {"adapted": adapted if adapted_arrays else None}, arrays | prefixed("adapted/", adapted_arrays)


def _checkpoint_to_2(manifest: Manifest, arrays: Arrays) -> Contents:
    """A digest cannot be converted, so it is marked as one that `fingerprints.py` must make the old way."""
    return {"fit_in_version_1": manifest["fit"]}, arrays


STEPS: list[dict[str, Callable[[Manifest, Arrays], Contents]]] = [
    {"model": _model_to_2, "stream": _stream_to_2, "checkpoint": _checkpoint_to_2},
]
VERSION = len(STEPS) + 1
