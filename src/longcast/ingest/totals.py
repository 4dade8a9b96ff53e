"""Dated rows that total the others, and would be counted twice."""

import numpy as np
import pandas as pd

from longcast.ingest.roles import Roles
from longcast.tables import Reading, find_column, folded, parse_numbers
from longcast.tables.conventions import TOTAL

WITHIN = 0.1  # the last stretch of rows may not have been totalled yet


def total_rows(frame: pd.DataFrame, roles: Roles, reading: Reading) -> np.ndarray:
    """Those that some text calls a total, provided that they do add up to the rest: "Total" is also a brand."""
    named = np.zeros(len(frame), bool)
    if folded(roles.target[0]) not in map(folded, frame.columns):
        return named
    taken = set(map(folded, (str(roles.time), *roles.id, *roles.target)))
    for name, column in frame.items():
        if column.dtype.kind == "O" and folded(name) not in taken:
            codes, texts = pd.factorize(column.astype(str))
            named |= np.append(pd.Series(texts, dtype=str).str.strip().str.lower().str.fullmatch(TOTAL), False)[codes]
    if not named.any():
        return named
    values = parse_numbers(frame[find_column(frame, roles.target[0])], reading)
    layers = np.nansum(values[named]) / (np.nansum(values[~named]) or np.inf)  # subtotals and a grand total make two
    return named & (round(layers) >= 1 and abs(layers - round(layers)) < WITHIN)
