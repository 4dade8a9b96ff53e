"""What a total may need of a table besides its forecast: the static columns, and all the readings."""

import numpy as np
import pandas as pd

from longcast.data.panel import Panel
from longcast.ingest.encoding import Category
from longcast.ingest.schema import Schema
from longcast.ingest.source import Source


def static_columns(source: Source) -> pd.DataFrame:
    """As the table has them, indexed by the series' labels."""
    names = source.layout.roles.static
    return source.by_series(names) if names else pd.DataFrame()


def decoded_static(schema: Schema, panel: Panel) -> pd.DataFrame:
    """The same where only their codes are left, as in a stream. A category that training never saw is empty."""
    columns = {}
    for encoder, codes in zip(schema.static, panel.static.T, strict=True):
        if isinstance(encoder, Category):
            columns[encoder.name] = np.array([None, *encoder.values])[np.nan_to_num(codes).astype(int)]
        else:
            columns[encoder.name] = encoder.mean + encoder.deviation * codes.astype(float)
            columns[encoder.name] = columns[encoder.name].round(5 - int(np.log10(encoder.deviation or 1)))
    return pd.DataFrame(columns, panel.timeline.labels()) if columns else pd.DataFrame()


def all_readings(source: Source) -> Panel:
    ends = source.cutoffs()
    return Schema(layout=source.layout, known=(), observed=(), static=(), cycles=()).panel(source, 0 * ends, ends)
