"""Running the files in which a user defines models."""

import importlib.util
import sys
from pathlib import Path

from longcast.errors import LongcastError


def run_plugins(given: object) -> None:
    """Each becomes the module of its own name, as if it had been imported."""
    for name in given if isinstance(given, list | tuple) else [given]:
        path = Path(str(name)).expanduser()
        spec = importlib.util.spec_from_file_location(path.stem, path)
        if not (path.is_file() and spec and spec.loader):
            raise LongcastError(f"--plugin {name} is not a Python file. Check the path.")
        if path.stem in sys.modules:
            if path.resolve() == Path(getattr(sys.modules[path.stem], "__file__", None) or "").resolve():
                continue
            raise LongcastError(f"--plugin {name} has the name of another module. Rename the file.")
        module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
