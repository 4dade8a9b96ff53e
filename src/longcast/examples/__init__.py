"""Small real data sets that ship with longcast. CREDITS.md, beside them, gives their sources and licences."""

from importlib.resources import files

import pandas as pd

from longcast.errors import LongcastError, suggestion

EXAMPLES = ("bikes", "unemployment", "air")


def example(name: str = "bikes") -> pd.DataFrame:
    """One of the built-in tables.

    - "bikes": hourly bicycle rentals in Washington, D.C., 2011-2012, with the weather.
    - "unemployment": monthly unemployment in 14 US industries, 2000-2010.
    - "air": a year of hourly air quality and weather at three stations in Beijing, with real gaps.
    """
    if name not in EXAMPLES:
        raise LongcastError(f"There is no example {name!r}. {suggestion(name, EXAMPLES)}")
    with (files(__name__) / f"{name}.parquet").open("rb") as file:
        return pd.read_parquet(file)
