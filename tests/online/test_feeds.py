"""Rows as real feeds send them: mistyped, jittery, several to a step, and across both changes of the clocks."""

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.tables import records


def assert_same(stream, fitted, table):
    """As written, since times keep the unit that they were first given in."""
    both = stream.predict(), fitted.predict(table)
    assert_frame_equal(*(pd.DataFrame(records(forecast.to_pandas())) for forecast in both), rtol=1e-5)


def table_at(times, **columns):
    return pd.DataFrame({"date": times, "y": wave(len(times)), **columns})


@pytest.mark.parametrize("freq", ["s", "h", "D", "B", "W", "MS", "QS"])
def test_a_mistyped_year_is_refused_until_it_is_confirmed(freq):
    table = table_at(pd.date_range("2001-03-01", periods=62, freq=freq))
    fitted = forecaster("naive").fit(table[:60])
    stream = fitted.stream(table[:60])
    typo = table[61:].assign(date=pd.date_range(table.date[61] + pd.DateOffset(years=1), periods=1, freq=freq))
    with pytest.raises(lc.LongcastError, match=f"at {typo.date[61].year}-.* too far after.*confirm=True"):
        stream.update(pd.concat([table[60:61], typo]))
    assert_same(stream, fitted, table[:60])
    assert_same(stream.update(table[60:]), fitted, table)
    assert stream.update(typo, confirm=True).predict().to_pandas().cutoff[0] == typo.date[61]


def test_far_ahead_is_judged_by_all_the_series_and_by_the_silences_of_the_first_history():
    table = stores(A=wave(500), B=wave(50))
    stream = forecaster("naive", id="store").fit(table).stream(table)
    stream.update({"store": "B", "date": "2025-05-15", "y": 3})  # it wakes, at the others' date
    with pytest.raises(lc.LongcastError, match="store='C' at 2026-05-15 lies too far"):
        stream.update({"store": "C", "date": "2026-05-15", "y": 3})
    days = [pd.date_range(f"2024-01-0{day} 09:00", periods=30, freq="s") for day in (1, 2, 3)]
    mornings = table_at(days[0].append(days[1:]))
    forecaster("naive").fit(mornings[:30]).stream(mornings[:60]).update(mornings[60:])


@pytest.mark.parametrize(("freq", "jitter"), [("s", "30ms"), ("h", "3min"), ("D", "9min"), ("B", "1s"), ("MS", "1s")])
def test_a_reading_a_little_early_or_late_takes_its_step(freq, jitter):
    table = table_at(pd.date_range("2020-01-01", periods=70, freq=freq, unit="us"))
    shaky = table.assign(date=table.date + pd.Timedelta(jitter) * (np.arange(70) % 3 - 1))
    fitted = forecaster("seasonal-naive", season=7).fit(table[:60])
    stream = fitted.stream(shaky[:60])
    for row in records(shaky[60:66]):
        stream.update(row)
    assert_same(stream.update(shaky[66:]), fitted, table)


def test_a_row_may_be_a_dict_or_a_row_of_a_frame():
    table = daily(wave(64))
    fitted = forecaster("seasonal-naive").fit(table[:60].to_dict("list"))
    stream = fitted.stream(records(table[:60])).update({"date": "2024-03-01", "y": table.y[60]})
    assert_same(stream.update(table.iloc[61]).update(table[62:].to_dict("records")), fitted, table)
    with pytest.raises(lc.LongcastError, match="This dict makes no table"):
        stream.update({"date": ["2024-03-05"], "y": [1, 2]})


@pytest.mark.parametrize("change", ["2024-03-31", "2024-10-27"])
@pytest.mark.parametrize(
    ("freq", "size", "written"),
    [("h", 1, "clocks"), ("15min", 1, "clocks"), ("15min", 3, "clocks"), ("h", 2, "clocks"), ("h", 1, "offsets")],
)
def test_a_stream_equals_predict_across_both_clock_changes(change, freq, size, written):
    midnight = pd.Timestamp(change, tz="Europe/Berlin")
    times = pd.date_range(end=midnight + pd.Timedelta("4h"), periods=100, freq=freq)
    times = times.tz_localize(None) if written == "clocks" else [time.isoformat() for time in times]
    both = [table_at(times, store=name).assign(y=wave(100, seed)) for seed, name in enumerate("AB")]
    start, zone = 95 if freq == "h" else 86, {"timezone": "Europe/Berlin"} if written == "clocks" else {}
    first = pd.concat([table[:start] for table in both])
    fitted = forecaster("linear", id="store", lookback=24, **zone).fit(first)
    stream = fitted.stream(first)
    for row in range(start, 100, size):
        stream.update(pd.concat([table[row : row + size] for table in both]))
    assert_same(stream, fitted, pd.concat(both))


def sales(days, each=6):
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-03-01", periods=days * each, freq=f"{24 // each}h", tz="Europe/Berlin", unit="us")
    table = pd.DataFrame(
        {"date": times, "y": rng.poisson(5, len(times)) * 1.0, "sky": rng.choice(["a", "b"], len(times))}
    )
    both = pd.concat([table.assign(store=1), table.assign(store=2)[(times.day % 5 > 0)]])
    return both.sort_values("date", kind="stable", ignore_index=True)


@pytest.mark.parametrize("how", ["sum", "mean", "last"])
def test_several_readings_in_a_step_are_combined_as_predict_combines_them(how, tmp_path, monkeypatch):
    monkeypatch.setattr("longcast.online.stream.MOST_PERIOD_STEPS", 0)  # or it would hold a year, for totals
    table = sales(75)
    settings = {"id": "store", "observed": "sky", "freq": "D", "aggregate": how, "lookback": 7, "horizon": 3}
    fitted = forecaster(steps=1, **settings).fit(table[:700])
    stream = fitted.stream(table[:700])
    for start in range(700, 770, 14):
        stream.update(records(table[start : start + 14])).save(tmp_path / "stream")
        assert_same(stream := lc.Stream.load(tmp_path / "stream"), fitted, table[: start + 14])
    late = table[600:601].assign(y=50.0)
    assert_same(stream.update(late, key="a").update(late, key="a"), fitted, pd.concat([table[:770], late]))
    assert len(stream._history.rows) < 600


def test_a_series_joins_or_leaves_a_combining_stream_and_a_row_for_a_settled_step_is_refused(monkeypatch):
    monkeypatch.setattr("longcast.online.combining.MOST_ROWS", 100)
    table = sales(60)
    fitted = forecaster("seasonal-naive", id="store", freq="D", aggregate="sum", season=7).fit(table)
    stream = fitted.stream(table[table.store == 1]).update(table[table.store == 2])
    assert_same(stream, fitted, table)
    with pytest.raises(lc.LongcastError, match=r"store='1' at 2024-04-1.* comes too late"):
        stream.update(table[table.store == 1][-100:-99])
    with pytest.raises(lc.LongcastError, match="too far after"):
        stream.update(table[-1:].assign(date=lambda t: t.date + pd.Timedelta(days=365)))
    assert list(stream.drop([2]).update(table[table.store == 1][-1:]).labels) == ["1"]
