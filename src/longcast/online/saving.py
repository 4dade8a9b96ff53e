"""What a saved stream holds, beside its model. docs/saving.md describes the format."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from longcast.disk.archive import read_archive, write_archive
from longcast.disk.arrays import prefixed, under
from longcast.disk.files import PathLike
from longcast.ingest.schema import Schema
from longcast.model import storage
from longcast.model.fitted import Fitted
from longcast.online.drift import Issued, Scoreboard, Scores
from longcast.online.history import History, Track

ADAPTED = "adapted/"


def save(
    path: PathLike, first: Fitted, current: Fitted, watch: dict[str, Any], history: History, board: Scoreboard
) -> None:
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
        "pending": [[name, issued.origin, len(issued.values)] for name, issued in pending],
        "scales": {name: scale.tolist() for name, scale in board.scales.items()},
    }
    arrays |= {
        "stream/keys": _to_arrow(history.keys),
        "stream/time": _to_arrow(history.like.to_frame(index=False)),
        "stream/values": np.concatenate([track.values for track in tracks] or [np.empty(0)]),
        "stream/static": np.array([track.static for track in tracks]),
        "stream/pending": np.concatenate([issued.values for _, issued in pending] or [np.empty(0)]),
    }
    write_archive(path, "stream", manifest, arrays)


def load(path: PathLike, device: str) -> tuple[Fitted, Fitted, dict[str, Any], History, Scoreboard]:
    manifest, arrays = read_archive(path, "stream")
    own = manifest["stream"]
    fitted = current = storage.unpacked(manifest, arrays, path, device)
    if manifest["adapted"]:
        current = storage.unpacked(manifest["adapted"], under(ADAPTED, arrays), path, device)
    keys, times = (pa.ipc.open_stream(arrays[f"stream/{name}"].tobytes()).read_pandas() for name in ("keys", "time"))

    def parts(name: str, listed: list[list[Any]]) -> list[np.ndarray]:
        return [part.copy() for part in np.split(arrays[name], np.cumsum([n for *_, n in listed], dtype=int))[:-1]]

    listed = zip(keys.index, own["tracks"], parts("stream/values", own["tracks"]), arrays["stream/static"], strict=True)
    tracks = {name: Track(first, end, values, static) for name, (first, end, _), values, static in listed}
    board = Scoreboard(fitted.problem, own["watch"]["threshold"], Scores(**own["scores"]))
    board.scales = {name: np.array(scale) for name, scale in own["scales"].items()}
    for (name, origin, _), values in zip(own["pending"], parts("stream/pending", own["pending"]), strict=True):
        board.pending.setdefault(name, []).append(Issued(origin, values))
    return (
        fitted,
        current,
        own["watch"],
        History(Schema(**own["schema"]), keys, pd.Index(times.iloc[:, 0]), tracks),
        board,
    )


def _to_arrow(frame: pd.DataFrame) -> np.ndarray:
    table, sink = pa.Table.from_pandas(frame), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)
