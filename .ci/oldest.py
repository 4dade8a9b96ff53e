"""Print the oldest version that pyproject.toml allows of each dependency, as pins for pip.

With --check, fail unless those are the versions that Python finds.
"""

import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

EXTRAS = ("polars", "serve", "tune")  # the others bring so much with them that they choose the versions themselves

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
needs = project["dependencies"] + [need for extra in EXTRAS for need in project["optional-dependencies"][extra]]
floors = dict(need.split(">=") for need in needs)
del floors["torch"]  # PyPI's build for Linux is for CUDA, and takes several gigabytes, so the installed one stays

if "--check" not in sys.argv:
    print(*(f"{name}=={floor}" for name, floor in floors.items()), sep="\n")
else:
    from packaging.version import Version

    if newer := [name for name, floor in floors.items() if Version(version(name)) != Version(floor)]:
        sys.exit(f"These are not at their oldest versions: {', '.join(newer)}")
