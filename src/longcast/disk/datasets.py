"""Which files of a folder make up a Parquet data set."""

import json
import os
from pathlib import Path
from urllib.parse import unquote

from longcast.errors import LongcastError

PARQUET = b"PAR1"
_EXPORT = "whose files alone do not say which rows are current. Export it as plain Parquet."


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return path.is_dir()
    with path.open("rb") as file:
        return file.read(len(PARQUET)) == PARQUET


def current_files(root: Path) -> list[Path]:
    """Every Parquet file under a folder, whatever its name and through links, except those that are superseded."""
    paths, seen = [], set()
    for name, folders, files in os.walk(root, followlinks=True, onerror=_raise):
        if (folder := Path(name)).resolve() in seen:
            folders.clear()
            continue
        seen.add(folder.resolve())
        if "_delta_log" in folders:
            paths += _delta_files(folder)
            folders.clear()
            continue
        if ".hoodie" in folders or any(file.endswith(".metadata.json") for file in files):
            raise LongcastError(f"It is an Iceberg or Hudi table, {_EXPORT}")
        folders[:] = sorted(name for name in folders if "=" in name or not name.startswith((".", "_")))
        shown = [folder / name for name in files if not name.startswith((".", "_"))]
        paths += [path for path in shown if path.suffix.lower() in (".parquet", ".pq", ".parq") or is_parquet(path)]
    return sorted(paths)


def _delta_files(table: Path) -> list[Path]:
    """Those that a Delta Lake's log has added and not removed since."""
    commits = sorted((table / "_delta_log").glob("[0-9]" * 20 + ".json"))
    actions = [json.loads(line) for commit in commits for line in commit.read_bytes().splitlines() if line.strip()]
    whole = commits and int(commits[-1].stem) == len(commits) - 1
    mapped = any("physicalName" in action.get("metaData", {}).get("schemaString", "") for action in actions)
    if not whole or mapped or any(action.get("add", {}).get("deletionVector") for action in actions):
        raise LongcastError(f"It is a Delta table with a shortened log, deleted rows or renamed columns, {_EXPORT}")
    last = {action[verb]["path"]: verb for action in actions for verb in ("add", "remove") if verb in action}
    return [table / unquote(path) for path, verb in last.items() if verb == "add"]


def _raise(error: OSError) -> None:
    raise error
