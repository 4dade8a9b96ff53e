"""A real Ray on the loopback address, with two workers. It is slow to start, so one test goes through all of it."""

import ipaddress
import os
import signal
import socket
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.cluster import training
from longcast.cluster.ray_engine import RayEngine
from longcast.engine import Engine
from longcast.evaluation.calendar import Calendar
from longcast.evaluation.folds import Plan
from longcast.model.gathering import gathered, lightened

MODEL = lc.TimerXL(width=16, heads=2, layers=1, dropout=0)


def sales():
    """Weekdays, and one Saturday in one store."""
    table = stores(**{f"0{number}": wave(300 - 20 * number, number, 5 * number + 3) for number in range(7)})
    table = table.assign(price=np.random.default_rng(0).normal(size=len(table)), month=table.date.dt.month)
    return table[table.date.dt.day_of_week < 5]


def dying_once(monkeypatch, folder):
    """The leader kills itself on its way to a fourth checkpoint. Each of its steps leaves a line."""
    trained = training.trained

    def watched(work, *others):
        def dying(checkpoint):
            from longcast.training.window_step import WindowStepper

            take = WindowStepper.take

            def noted(stepper, step, done):
                with (folder / "steps").open("a") as file:
                    print(step, file=file)
                if step == 25 and not (folder / "doors").exists():
                    ours = psutil.Process().parent().parent().children(recursive=True)
                    doors = [c.laddr.ip for p in ours for c in p.net_connections("tcp") if c.status == "LISTEN"]
                    (folder / "doors").write_text(" ".join(doors))
                    os.kill(os.getpid(), signal.SIGKILL)
                return take(stepper, step, done)

            WindowStepper.take = noted
            return work(checkpoint)

        return trained(dying, *others)

    monkeypatch.setattr("longcast.cluster.ray_engine.trained", watched)


def test_ray_gives_what_one_process_gives_even_if_a_worker_is_killed(cli, monkeypatch, tmp_path):
    def fresh():
        return forecaster(MODEL, id="store", known="price", steps=40, training={"device": "cpu"})

    sales().to_parquet("sales", partition_cols=["month"], index=False)  # so each series lies in every file
    alone = fresh().fit("sales")
    odd = pd.concat([sales(), sales()[:1].assign(date=pd.Timestamp("2024-05-04"))])
    future = alone.future(odd).assign(price=1.0)
    expected = alone.predict(odd, future).to_pandas(), alone.backtest("sales", 3, in_sample=True)
    alone.save("model")
    alone.future("sales").assign(price=1.0).to_parquet("future.parquet")
    predict = ["predict", "model", "sales", "--future", "future.parquet", "--device", "cpu"]
    cli(*predict, "--out", "one.parquet")

    cutoff = pd.Timestamp("2024-08-02")  # nothing after it may reach a worker's fit or forecast
    poisoned = sales().assign(y=lambda rows: rows.y.mask(rows.date > cutoff, 1e9))
    seen_all = forecaster("linear", id="store").fit(poisoned)
    honest = forecaster("linear", id="store").backtest(sales(), cutoffs=[cutoff]).to_pandas()

    dying_once(monkeypatch, tmp_path)
    monkeypatch.setattr(RayEngine, "source", property(lambda _: pytest.fail("the caller read the table")))
    with lc.on_ray("local", workers=2):
        shared = fresh().fit("sales")
        assert_frame_equal(shared.predict(odd, future).to_pandas(), expected[0], rtol=1e-3)
        backtest = alone.backtest("sales", 3, in_sample=True)
        assert cli(*predict, "--ray", "local", "--out", "two.parquet")[0] == 0
        with pytest.raises(lc.LongcastError, match=r"^Known input 'price' has no value for series store='0"):
            alone.predict("sales")
        steps = Path("steps").read_text().split()
        refitted = seen_all.backtest(poisoned, cutoffs=[cutoff])
        with pytest.raises(lc.LongcastError, match="too few for 9999 workers"), lc.on_ray(workers=9999):
            pass

    assert list(map(int, steps)) == [*range(1, 26), *range(21, 41)]
    assert shared.history.loss.to_numpy() == pytest.approx(alone.history.loss.to_numpy(), rel=1e-3)
    assert_frame_equal(backtest.to_pandas(), expected[1].to_pandas())
    assert_frame_equal(backtest.by_series(), expected[1].by_series(), rtol=1e-4)
    assert refitted.refitted
    assert_frame_equal(refitted.to_pandas().drop(columns="actual"), honest.drop(columns="actual"), rtol=1e-4)
    assert backtest.baseline == pytest.approx(expected[1].baseline, nan_ok=True)
    assert backtest.chart(2, 0).actual.equals(expected[1].chart(2, 0).actual)
    assert_frame_equal(pd.read_parquet("two.parquet"), pd.read_parquet("one.parquet"))
    doors = [ipaddress.ip_address(door.removeprefix("::ffff:")) for door in Path("doors").read_text().split()]
    assert doors and [door for door in doors if not door.is_loopback] == []


def test_buckets_with_closed_days_or_no_values_gather_as_one():
    table = stores(A=wave(140), B=wave(140, 1), C=np.full(140, np.nan))
    table = table[(table.store != "A") | (table.date.dt.day_of_week < 6)]
    whole = (fitted := forecaster("naive", id="store").fit(table)).predict(table)
    parts = [
        Engine(rows, fitted.fitted.schema.layout).predict(fitted.fitted, fitted.fitted.need())
        for _, rows in table.groupby("store")
    ]
    together = gathered([lightened(part, 10) for part in parts])
    assert_frame_equal(together.to_pandas(), whole.to_pandas())
    assert_frame_equal(together.left_out, whole.left_out)


def test_a_bucket_whose_series_are_too_short_for_a_window_adds_none():
    table = stores(A=wave(), B=wave(5), C=wave(90, 1))
    fitted = forecaster("linear", id="store").fit(table)
    cutoffs = Calendar(Engine(table, fitted.fitted.schema.layout).extent, Plan(horizon=7, windows=3)).cutoffs()
    buckets = [Engine(table[table.store == name], fitted.fitted.schema.layout) for name in "CBA"]
    whole = gathered([lightened(bucket.backtest(fitted.fitted, cutoffs), 40) for bucket in buckets])
    expected = fitted.backtest(table, 3, in_sample=True)
    assert_frame_equal(whole.to_pandas(), expected.to_pandas())
    assert_frame_equal(whole.by_series(), expected.by_series())


def test_an_unreachable_cluster_is_named_and_nothing_is_written(cli):
    sales().to_csv("t.csv")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        status, _, errors = cli("fit", "t.csv", "--horizon", 3, "--ray", address, "--out", "model")
    assert status == 2 and f"Cannot reach a Ray cluster at '{address}'" in errors
    assert not Path("model").exists()


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(lc.LongcastError, match=r"pip install 'longcast\[ray\]'"), lc.on_ray():
        pass
