"""Finding the series that a user names."""

import numpy as np

from longcast.data.timeline import Timeline, label, series_label
from longcast.errors import LongcastError, suggestion


def titles(timeline: Timeline) -> list[str]:
    """Each series' name in a page or picture."""
    return [ids.replace("\x1f", " · ") for ids in timeline.labels()]


def series_named(timeline: Timeline, among: np.ndarray, name: object) -> np.ndarray:
    """Those with these ids or this title; or else all that have it as one of their ids, such as a store's items."""
    known, title = np.array(titles(timeline), object)[among], series_label(name).replace("\x1f", " · ")
    found = known == title
    if not found.any():
        found = (timeline.keys.iloc[among].map(label) == title).any(axis=1).to_numpy()
    if not found.any():
        remedy = suggestion(title, known) if timeline.keys.shape[1] else "The table has no id column, so leave it out."
        raise LongcastError(f"There is no series {name!r}. {remedy}")
    return among[found]
