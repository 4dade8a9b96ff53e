"""Print the oldest version that pyproject.toml allows of each dependency, as pins for pip."""

import tomllib
from pathlib import Path

EXTRAS = ("polars", "serve", "tune")  # the others bring so much with them that they choose the versions themselves

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
needs = project["dependencies"] + [need for extra in EXTRAS for need in project["optional-dependencies"][extra]]
# PyPI's torch for Linux is a CUDA build of several gigabytes, so the one that is installed stays.
print(*(need.replace(">=", "==") for need in needs if not need.startswith("torch")), sep="\n")
