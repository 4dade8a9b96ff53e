"""A file as a frame."""

import sys
from typing import Any

import pandas as pd

from longcast.files import PathLike


def read(source: PathLike, **reading: Any) -> pd.DataFrame:
    if str(source).endswith(".parquet"):
        return pd.read_parquet(source)
    return pd.read_csv(sys.stdin if source == "-" else source)
