"""A table's series, dealt into buckets by Ray Data, wherever in its files their rows lie."""

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import ray
from ray.data.context import ShuffleStrategy

from longcast.cluster.relay import Relayed, values
from longcast.data.timeline import hashes
from longcast.disk.datasets import is_parquet
from longcast.errors import LongcastError
from longcast.ingest.rows import number_series
from longcast.ingest.source import Layout
from longcast.tables import Table, as_frame
from longcast.tables.axis import settle_times
from longcast.tables.pandas_frames import without_missing_codes
from longcast.tables.parquet import PIECE_CELLS, Piece, parquet_pieces, with_times
from longcast.tables.reader import naming

Read = Callable[[], pd.DataFrame]
PIECES_A_BUCKET = 4


def readers(table: Table, layout: Layout) -> list[Read]:
    """Parquet is read by the workers. Any other table is read here, and sent."""
    if isinstance(table, str | os.PathLike) and is_parquet(path := Path(table).expanduser()):
        with naming(str(table)):
            return [partial(_read, piece, layout, str(table)) for piece in parquet_pieces(path, layout.reading)]
    frame = as_frame(table, layout.reading)
    size = max(PIECE_CELLS // max(frame.shape[1], 1), 1)
    return [partial(ray.get, ray.put(frame.iloc[start : start + size])) for start in range(0, len(frame) or 1, size)]


class Buckets:
    def __init__(self, layout: Layout, workers: int, *tables: list[Read]) -> None:
        """The first table is the history. Rows travel as pickled frames, so that every type stays as it is."""
        count = max(workers, -(-len(tables[0]) // PIECES_A_BUCKET))
        jobs = [(which, order, read) for which, reads in enumerate(tables) for order, read in enumerate(reads)]
        self.layout, self.tables = layout, len(tables)
        numbers = ray.data.range(len(jobs), override_num_blocks=len(jobs))
        numbers.context.enable_progress_bars = numbers.context.print_on_execution_start = False
        numbers.context.shuffle_strategy = ShuffleStrategy.SORT_SHUFFLE_PULL_BASED  # the others hold cores while idle
        with _failing_plainly():
            dealt = numbers.flat_map(partial(_dealt, [ray.put(jobs)], layout, count))
            self.rows = dealt.repartition(count).materialize()

    def each(self, work: Callable[..., Any], **options: Any) -> list[Any]:
        """What `work` makes of each bucket's frames, one for each table."""
        with _failing_plainly():
            apply = partial(_applied, [ray.put(work)], self.layout, self.tables)
            results = self.rows.groupby("bucket").map_groups(apply, batch_format="pandas", **options)
            return [found for found in values(pickle.loads(row["result"]) for row in results.iter_rows()) if found]


@contextmanager
def _failing_plainly() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayError as error:  # a full disk, or nodes lost more often than Ray tries again
        raise LongcastError(f"Ray could not finish, and nothing was written. {error}") from error


def _read(piece: Piece, layout: Layout, label: str) -> pd.DataFrame:
    with naming(label):
        return piece.frame()


def _dealt(listed: list[Any], layout: Layout, count: int, job: dict[str, int]) -> Iterator[dict[str, Any]]:
    which, order, read = ray.get(listed[0])[job["id"]]

    def split() -> dict[int, pd.DataFrame]:
        series, keys = number_series(frame := read(), layout.roles.id)
        return dict(list(frame.groupby((hashes(keys) % np.uint64(count)).astype(int)[series])))

    relayed = Relayed.of(split)
    for bucket, frame in (relayed.value or {0: None}).items():
        yield {"bucket": bucket, "table": which, "order": order, "rows": pickle.dumps(relayed._replace(value=frame))}


def _applied(work: list[Any], layout: Layout, tables: int, rows: pd.DataFrame) -> pd.DataFrame:
    def frame(which: int) -> pd.DataFrame:
        parts = values(map(pickle.loads, rows[rows["table"] == which].sort_values("order")["rows"]))
        whole = with_times(pd.concat(parts or [pd.DataFrame()], ignore_index=True), layout.reading)
        return settle_times(without_missing_codes(whole, layout.reading), layout.reading, [], [])

    def apply() -> Any:
        history, *others = map(frame, range(tables))
        return ray.get(work[0])(history, *others) if any(map(len, (history, *others))) else None

    return pd.DataFrame({"result": [pickle.dumps(Relayed.of(apply))]})
