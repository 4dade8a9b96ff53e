"""A frame as a file."""

import sys

import pandas as pd

from longcast.files import PathLike, check_writable, replacing


def check_output(path: PathLike | None) -> None:
    if path not in (None, "-"):
        check_writable(path)


def write(frame: pd.DataFrame, path: PathLike | None) -> None:
    if path is None or path == "-":
        frame.to_csv(sys.stdout, index=False)
        return
    with replacing(path) as draft:
        (frame.to_parquet if draft.suffix == ".parquet" else frame.to_csv)(draft, index=False)
