import datetime as dt
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from longcast.errors import LongcastError
from longcast.tables import Reading, as_frame, find_column

COLUMNS = {"time": [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 2)], "y": [1.0, -200.0]}
FRAME = pd.DataFrame(COLUMNS)


@pytest.mark.parametrize(
    "table",
    [
        FRAME.set_index("time"),
        FRAME.set_index("time", drop=False),
        FRAME.set_index("time").rename_axis(None)["y"],
        FRAME.set_axis([7, 3]),
        pa.table(COLUMNS),
        pl.DataFrame(COLUMNS),
        pl.LazyFrame(COLUMNS).with_columns(pl.col("time").dt.date()),
    ],
    ids=lambda table: type(table).__name__,
)
def test_kinds_of_table(table):
    assert as_frame(table, Reading()).to_dict("list") == COLUMNS


def test_a_plain_frame_is_not_copied_or_changed():
    assert as_frame(FRAME, Reading()) is FRAME
    assert as_frame(FRAME, Reading(missing=-200))["y"].isna().tolist() == [False, True]
    assert FRAME.to_dict("list") == COLUMNS
    assert as_frame(pd.DataFrame({"y": np.float32([-999.9])}), Reading(missing=-999.9))["y"].isna().all()


def test_names_become_text():
    index = pd.MultiIndex.from_product([["a"], pd.period_range("2024", periods=1, freq="M")], names=["id", None])
    assert list(as_frame(pd.DataFrame([[1, 2]], index), Reading())) == ["id", "time", "0", "1"]
    assert list(as_frame(pd.DataFrame({("Close", "A"): [1]}), Reading())) == ["Close A"]


@pytest.mark.parametrize(("table", "cause"), [([1, 2], "not list"), (pd.DataFrame(columns=[1, "1"]), "more than one")])
def test_refusals(table, cause):
    with pytest.raises(LongcastError, match=cause):
        as_frame(table, Reading())


def test_find_column():
    frame = pd.DataFrame(columns=[" Sales ", "id", "ID"])
    assert (find_column(frame, "sales"), find_column(frame, "ID")) == (" Sales ", "ID")
    for name, hint in {"sale": "Did you mean ' Sales '", "Id": "'id', 'ID'"}.items():
        with pytest.raises(LongcastError, match=hint):
            find_column(frame, name)


def test_settings():
    reading = Reading(sheet=2, timezone="Asia/Tokyo", dayfirst=True, decimal=",", missing=[-200, "x"])
    assert Reading(**reading.model_dump(mode="json")) == reading
    for field, value in {"timezone": "Europe/Zurch", "encoding": "hex", "decimal": ";", "dayfrist": True}.items():
        with pytest.raises(LongcastError, match=field):
            Reading(**{field: value})


def test_torch_is_not_imported():
    subprocess.run([sys.executable, "-c", "import sys, longcast.tables; assert 'torch' not in sys.modules"], check=True)
