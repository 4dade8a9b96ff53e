"""Which of a forecast's series are summed together.

Axes: O origins, G groups, H steps ahead.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel
from longcast.data.timeline import Timeline, labels
from longcast.errors import LongcastError, suggestion
from longcast.ingest.roles import Roles
from longcast.tables import folded

By = str | Sequence[str] | None
Hierarchy = tuple[tuple[str, ...], ...]  # each level is the columns that it keeps


def columns_named(names: str | Sequence[str], among: Sequence[str], setting: str) -> list[str]:
    """As `among` spells them."""
    spelt = {folded(name): name for name in among}
    for name in (names := [names] if isinstance(names, str) else list(names)):
        if not isinstance(name, str) or folded(name) not in spelt:
            remedy = suggestion(name, among) if len(among) else "This table has none; give id= or static=."
            raise LongcastError(f"{setting} names {name!r}, which is not an id or static column. {remedy}")
    return list(dict.fromkeys(spelt[folded(name)] for name in names))


def check_names(kept: Iterable[str], own: Iterable[str]) -> None:
    """None of the user's columns may be overwritten by one of an answer's."""
    if both := sorted(set(kept) & set(own)):
        raise LongcastError(f"This answer has its own {both[0]!r} column. Rename yours before you forecast.")


def levels_among(hierarchy: Hierarchy, roles: Roles) -> Hierarchy:
    """Each level once, as the roles spell it. One that keeps every id is the series themselves."""
    if hierarchy and not roles.id:
        raise LongcastError("hierarchy= sums series, and this table is read as one. Name its id columns with id=.")
    levels = (tuple(columns_named(level, roles.id + roles.static, "hierarchy")) for level in hierarchy)
    return tuple({frozenset(level): level for level in levels if not set(level) >= set(roles.id)}.values())


def described(timeline: Timeline, static: pd.DataFrame) -> pd.DataFrame:
    """The ids and the static columns of each series. `static` is indexed by the series' labels."""
    others = static.columns.difference(timeline.keys.columns, sort=False)
    if others.empty:
        return timeline.keys
    return timeline.keys.join(static[others].reindex(timeline.labels()).set_axis(timeline.keys.index))


def stacked(tables: Sequence[pd.DataFrame], time: str) -> pd.DataFrame:
    """Answers at several levels as one table. Its first column names the columns that each row keeps."""
    kept = [list(table.columns[: table.columns.get_loc(time)]) for table in tables]
    keys = list(dict.fromkeys(name for names in kept[::-1] for name in names))
    check_names(keys, ["level"])
    columns = {"level": pd.Series([", ".join(names) or "total" for names in kept]).repeat(list(map(len, tables))).array}
    for name in keys:
        values = pd.concat([table[name] for table in tables if name in table])
        present = np.repeat([name in names for names in kept], list(map(len, tables)))
        # Whole numbers among the ids stay whole beside the empty cells.
        own = (values.convert_dtypes() if values.dtype.kind in "iub" else values).array
        columns[name] = own.take(np.where(present, present.cumsum() - 1, -1), allow_fill=True)
    rest = pd.concat([table.loc[:, time:] for table in tables], ignore_index=True)
    return pd.concat([pd.DataFrame(columns), rest], axis=1)


def numbered(columns: pd.DataFrame) -> np.ndarray:
    """Equal for equal rows, and in their sorted order. An empty cell is a value too, and comes last."""
    if columns.columns.empty:
        return np.zeros(len(columns), np.int64)
    return columns.groupby(list(columns), dropna=False, observed=True).ngroup().to_numpy()


@dataclass(frozen=True)
class Groups:
    members: np.ndarray  # [O] places among the forecast's origins, group by group
    group: np.ndarray  # [O] of each member
    waits: np.ndarray  # [O] the steps from its group's cutoff to its own, which is later for a new series
    origins: Origins  # [G] that of the earliest member
    keys: pd.DataFrame  # [G] the columns that are kept
    rank: np.ndarray  # [G] equal for the same keys

    @classmethod
    def each(cls, timeline: Timeline, origins: Origins, members: np.ndarray) -> Self:
        own = origins.take(members)
        keys = timeline.keys.take(own.series).reset_index(drop=True)
        return cls(members, np.arange(len(members)), 0 * members, own, keys, own.series)

    @classmethod
    def of(cls, panel: Panel, origins: Origins, members: np.ndarray, kept: pd.DataFrame, *, by_cutoff: bool) -> Self:
        """`kept` has a row for each of the panel's series."""
        timeline, own = panel.timeline, origins.take(members)
        ticks, rank = timeline.ticks(*own), numbered(kept)[own.series]
        order = np.lexsort((ticks, rank))
        members, own, ticks, rank = members[order], own.take(order), ticks[order], rank[order]
        opens = (np.diff(rank, prepend=-1) != 0) | (by_cutoff & (np.diff(ticks, prepend=ticks[:1]) != 0))
        group, first = np.cumsum(opens) - 1, np.flatnonzero(opens)
        waits, off_step = np.divmod(ticks - ticks[first][group], timeline.grid.stride)
        is_new = (own.step == 0) & np.isnan(panel.targets[panel.offsets[own.series]]).all(axis=1)
        if (apart := (off_step != 0) | ((waits != 0) & ~is_new)).any():
            raise different_dates(timeline, own.take([first[group[apart.argmax()]], int(apart.argmax())]))
        if timeline.grid.irregular and not opens.all():
            raise LongcastError("With irregular times each series has different dates, so series cannot be summed.")
        keys = kept.take(own.series[first]).reset_index(drop=True)
        return cls(members, group, waits, own.take(first), keys, rank[first])

    def __len__(self) -> int:
        return len(self.rank)

    @property
    def edges(self) -> np.ndarray:
        """`[G + 1]`: where each group's members begin."""
        return np.searchsorted(self.group, np.arange(len(self) + 1))

    def aligned(self, array: np.ndarray, which: slice = slice(None), empty: float = np.nan) -> np.ndarray:
        """`[member, step, ...]` from `[O, H, ...]`, with the steps counted from each group's cutoff."""
        if not self.waits.any():
            return array[self.members[which]]
        leads = np.arange(array.shape[1] + self.waits.max()) - self.waits[which, None]
        aligned = array[self.members[which, None], leads.clip(0, array.shape[1] - 1)]
        aligned[(leads < 0) | (leads >= array.shape[1])] = empty
        return aligned

    def summed(self, array: np.ndarray) -> np.ndarray:
        """`[G, ...]` from `[member, ...]`."""
        return np.add.reduceat(array, self.edges[:-1], dtype=float)

    def holding(self, kept: pd.DataFrame) -> pd.DataFrame:
        """The pairs of a `series`, which has a row in `kept`, and a `group` with the same values there."""
        series = pd.DataFrame({"series": np.arange(len(kept)), "label": labels(kept[self.keys.columns])})
        return pd.DataFrame({"group": np.arange(len(self)), "label": labels(self.keys)}).merge(series)


def different_dates(timeline: Timeline, two: Origins) -> LongcastError:
    one, other = (
        f"{timeline.name(series)} from {timeline.when(series, step + 1)}" for series, step in zip(*two, strict=True)
    )
    return LongcastError(
        f"Series with different dates cannot be summed. The forecast is for {one}, and for {other}. "
        "Give as_of= one date for all, or keep them apart."
    )
