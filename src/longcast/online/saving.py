"""What a saved stream holds, beside its model. docs/streams.md describes the format."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from longcast.disk.archive import read_archive, write_archive
from longcast.disk.arrays import Arrays, prefixed, under
from longcast.disk.files import PathLike
from longcast.ingest.schema import Schema
from longcast.model import storage
from longcast.model.fitted import Fitted
from longcast.online.drift import Issued, Scoreboard, Scores
from longcast.online.history import History, Track
from longcast.online.surprises import FALSE_ALARMS, SENSOR, Sentry, Surprise

ADAPTED = "adapted/"


class Parts(NamedTuple):
    first: Fitted
    current: Fitted  # the model in use, which is the first until the stream adapts
    watch: dict[str, Any]
    history: History
    board: Scoreboard
    sentry: Sentry
    keys: tuple[str, ...] = ()  # of the latest updates


def save(path: PathLike, parts: Parts) -> None:
    first, current, watch, history, board, sentry, keys = parts
    manifest, arrays = storage.packed(first)
    manifest["adapted"] = None
    if current is not first:
        manifest["adapted"], adapted = storage.packed(current)
        arrays |= prefixed(ADAPTED, adapted)
    tracks = history.tracks.values()
    pending = [(name, one) for name, own in board.pending.items() for one in own]
    manifest["stream"] = {
        "watch": watch,
        "schema": history.schema.model_dump(mode="json"),
        "scores": board.scores.model_dump(mode="json"),
        "tracks": [[track.first, track.end, len(track.values)] for track in tracks],
        "whole": [name for name, track in history.tracks.items() if not track.is_cut],
        "left_to_future": history.left_to_future,
        "pending": [[name, issued.origin, len(issued.values)] for name, issued in pending],
        "scales": {name: scale.tolist() for name, scale in board.scales.items()},
        "keys": keys,
        "longest_silence": history.longest_silence,
        "open_tick": history.open_tick,
        "sensors": list(sentry.sensors),
        "surprises": sentry.found,
        "totals": sentry.totals,
    }
    arrays |= {
        "stream/keys": _to_arrow(history.keys),
        "stream/time": _to_arrow(history.like.to_frame(index=False)),
        "stream/values": np.concatenate([track.values for track in tracks] or [np.empty(0)]),
        "stream/static": np.array([track.static for track in tracks]),
        "stream/pending": np.concatenate([issued.values for _, issued in pending] or [np.empty(0)]),
        "stream/sensors": np.array(list(sentry.sensors.values()), SENSOR).ravel().view(np.uint8),
        "stream/counts": np.stack([sentry.single_counts, sentry.level_counts]),
    }
    if history.rows is not None:
        arrays |= {"stream/rows": _to_arrow(history.rows), "stream/rows_keys": _to_arrow(history.rows_keys)}
    write_archive(path, "stream", manifest, arrays)


def load(path: PathLike, device: str) -> Parts:
    manifest, arrays = read_archive(path, "stream")
    own = manifest["stream"]
    fitted = current = storage.unpacked(manifest, arrays, path, device)
    if manifest["adapted"]:
        current = storage.unpacked(manifest["adapted"], under(ADAPTED, arrays), path, device)
    history, board = _history(own, arrays), _board(own, arrays, fitted)
    sentry = _sentry(own, arrays, fitted.problem.targets)
    return Parts(fitted, current, own["watch"], history, board, sentry, tuple(own.get("keys", ())))


def _history(own: dict[str, Any], arrays: Arrays) -> History:
    """A file of version 1 lacks what is optional here."""
    keys, times = _from_arrow(arrays["stream/keys"]), _from_arrow(arrays["stream/time"])
    whole, values = set(own.get("whole", ())), _split(arrays["stream/values"], own["tracks"])
    listed = zip(keys.index, own["tracks"], values, arrays["stream/static"], strict=True)
    tracks = {
        name: Track(first, end, rows, static, name not in whole) for name, (first, end, _), rows, static in listed
    }
    more: dict[str, Any] = {name: own[name] for name in ("longest_silence", "open_tick") if name in own}
    more["left_to_future"] = tuple(own.get("left_to_future", ()))
    if "stream/rows" in arrays:
        more |= {name: _from_arrow(arrays[f"stream/{name}"]) for name in ("rows", "rows_keys")}
    return History(Schema(**own["schema"]), keys, pd.Index(times.iloc[:, 0]), tracks, **more)


def _board(own: dict[str, Any], arrays: Arrays, fitted: Fitted) -> Scoreboard:
    board = Scoreboard(fitted, own["watch"]["threshold"], Scores(**own["scores"]))
    board.scales = {name: np.array(scale) for name, scale in own["scales"].items()}
    for (name, origin, _), values in zip(own["pending"], _split(arrays["stream/pending"], own["pending"]), strict=True):
        board.pending[name] = (*board.pending.get(name, ()), Issued(origin, values))
    return board


def _split(array: np.ndarray, listed: list[list[Any]]) -> list[np.ndarray]:
    """Each entry of the list ends with the length of its part."""
    return [part.copy() for part in np.split(array, np.cumsum([length for *_, length in listed], dtype=int))[:-1]]


def _sentry(own: dict[str, Any], arrays: Arrays, targets: int) -> Sentry:
    sentry = Sentry(targets, own["watch"].get("false_alarms", FALSE_ALARMS), own["watch"]["threshold"])
    if "sensors" in own:
        sensors = arrays["stream/sensors"].view(SENSOR).reshape(-1, targets)
        sentry.sensors = dict(zip(own["sensors"], sensors, strict=True))
        sentry.single_counts, sentry.level_counts = arrays["stream/counts"]
        sentry.found, sentry.totals = tuple(map(Surprise._make, own["surprises"])), tuple(own["totals"])
    return sentry


def _from_arrow(array: np.ndarray) -> pd.DataFrame:
    return pa.ipc.open_stream(array.tobytes()).read_pandas()


def _to_arrow(frame: pd.DataFrame) -> np.ndarray:
    table, sink = pa.Table.from_pandas(frame), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)
