"""A table that is mapped from disk and worked through in blocks gives what it gives when it is held whole."""

import mmap
import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from pyarrow import parquet

import longcast as lc
from longcast.data.panel import in_blocks, spread_out
from longcast.disk import scratch

ROLES = {"id": ["store", "aisle"], "known": "price", "observed": "sky", "static": "region", "weight": "w"}


@contextmanager
def as_if_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scratch, "MAPPED_BYTES", 256)
        patch.setattr(scratch, "BLOCK", 101)
        patch.setattr("longcast.tables.parquet.PIECE_CELLS", 700)
        patch.setattr("longcast.ingest.frequency.SAMPLE_ROWS", 150)
        patch.setattr("longcast.ingest.frequency.FEWEST_SERIES", 2)
        patch.setattr("longcast.model.tabulating.ROWS_AT_ONCE", 10)
        yield


def sales():
    random = np.random.default_rng(0)
    table = stores(**{f"0{number}": wave(100 + 9 * number, number, 5 * number + 3) for number in range(6)})
    table = table.assign(aisle=table.store.astype(int) % 2, region=table.store.map(lambda name: "ns"[name > "02"]))
    inputs = {"price": random.normal(size=len(table)), "w": random.uniform(1, 3, len(table))}
    table = table.assign(sky=random.choice(list("abc"), len(table)), **inputs)
    ahead = table.groupby("store").cumcount(ascending=False) < 7
    return table.assign(y=table.y.mask(ahead | (table.index % 31 == 7)))[ahead | (table.index % 23 != 3)]


LAYOUTS = {
    "one file": lambda table, path: table.to_parquet(path, row_group_size=50, index=False),
    "shuffled": lambda table, path: table.sample(frac=1, random_state=0).to_parquet(path, row_group_size=50),
    "by store": lambda table, path: table.to_parquet(path, partition_cols=["store"], index=False),
    "by day": lambda table, path: table.assign(date=table.date.dt.strftime("%F")).to_parquet(
        path, partition_cols=["date"], index=False
    ),
}


@pytest.mark.parametrize(("layout", "model"), [*((name, "linear") for name in LAYOUTS), ("by store", "auto")])
def test_every_verb_agrees(layout, model, tmp_path):
    LAYOUTS[layout](sales(), path := tmp_path / "sales")

    def results(table):
        fitted = forecaster(model, country="DE", log1p=True, **ROLES).fit(table)
        fitted.predict(table).write(tmp_path / "next.parquet")
        backtest = fitted.backtest(table, 2, in_sample=True)
        return pd.read_parquet(tmp_path / "next.parquet"), backtest.by_series(), fitted.explain(table).effects

    expected = results(sales())
    with as_if_large():
        found = results(path)
    assert parquet.ParquetFile(tmp_path / "next.parquet").num_row_groups == 6
    for one, other in zip(found, expected, strict=True):
        assert_frame_equal(one, other, check_dtype=False, atol=1e-4)


def test_a_mapped_frame_has_the_values_and_types_of_a_plain_one(tmp_path):
    late = np.arange(400) > 300
    pd.DataFrame(
        {
            "time": pd.date_range("2024-03-30", periods=400, freq="h", tz="Europe/Berlin"),
            "small": np.arange(400, dtype=np.int16),
            "single": np.arange(400, dtype=np.float32),
            "flag": late,
            "text": pd.Series("a", range(400)).where(late),
            "kind": pd.Categorical(np.arange(400).astype(str)),
            "coded": np.where(late, -200, 1),
        }
    ).to_parquet(path := tmp_path / "t.parquet", row_group_size=90)
    with as_if_large():
        mapped = lc.read(path, missing=-200)
    for column in (mapped.single.to_numpy(), mapped.time.array.asi8):
        while isinstance(column, np.ndarray):
            column = column.base
        assert isinstance(column.obj, mmap.mmap)
    plain = lc.read(path, missing=-200)  # before pandas 3, it holds its text as objects
    assert_frame_equal(mapped, plain.astype({"text": mapped.text.dtype}), check_categorical=False)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: pd.concat([t, t[5:6].assign(y=0)]), "several rows for series store='00', aisle='0' at 2024-01-07"),
        (lambda t: t.assign(y=t.y.mask(t.index == 500, np.inf)), "holds inf for series store='04'.* at 2024-02-16"),
        (lambda t: t.assign(region=t.region.mask(t.index > 700, "n")), "'region' changes in series store='05'"),
        (lambda t: t.assign(date=t.date.mask(t.index == 500, t.date + pd.Timedelta("1h"))), "01:00:00.*off the grid"),
        (lambda t: t.assign(store=t.store.mask(np.arange(len(t)) == 499)), "'store' is empty in row 500"),
    ],
)
def test_a_fault_in_a_later_block_is_named(spoil, message):
    with as_if_large(), pytest.raises(lc.LongcastError, match=message):
        forecaster("linear", **ROLES).fit(spoil(sales()))


def test_a_day_that_only_the_last_series_opens_on_is_on_the_grid():
    table = stores(**{name: wave(140) for name in "ABCDEFGH"})
    table = table[(table.date.dt.day_of_week < 5) | (table.store == "H")]
    expected = forecaster("naive", id="store").forecast(table).to_pandas()
    with as_if_large():
        assert_frame_equal(forecaster("naive", id="store").forecast(table).to_pandas(), expected)


def test_a_full_disk_is_named_and_leaves_no_output(cli, monkeypatch, tmp_path):
    daily(wave()).to_parquet("t.parquet")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    with as_if_large():
        status, _, errors = cli("forecast", "t.parquet", "--horizon", 3, "--out", "next.parquet")
    assert status == 2 and "GB are needed" in errors and "TMPDIR" in errors
    assert [path.name for path in tmp_path.iterdir()] == ["t.parquet"]


def test_a_disk_that_fills_between_chunks_leaves_the_old_output(monkeypatch, tmp_path):
    forecast, write = forecaster("linear", **ROLES).forecast(sales()), parquet.ParquetWriter.write_table

    def once(writer, table):
        write(writer, table)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(parquet.ParquetWriter, "write_table", once)
    (path := tmp_path / "next.parquet").write_bytes(b"old")
    with as_if_large(), pytest.raises(lc.LongcastError, match="No space left"):
        forecast.write(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@given(st.lists(st.integers(0, 300), min_size=1, max_size=9).filter(any))
def test_blocks_make_up_the_whole(lengths):
    with as_if_large():
        _, runs, places = zip(*in_blocks(np.array(lengths)), strict=True)
    assert np.array_equal([np.concatenate(runs), np.concatenate(places)], spread_out(np.array(lengths)))
