"""A stream forecasts as `predict` does on the same rows, however they arrive."""

import numpy as np
import pandas as pd
import pytest
from helpers import BUILT_IN, daily, forecaster, stores, wave
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.networks.timer_xl.model import Extended
from longcast.online.stream import Watch

CACHED = {"width": 16, "heads": 2}


def assert_same(stream, fitted, table, future=None, **asked):
    expected = fitted.predict(table, future, **asked).to_pandas()
    assert_frame_equal(stream.predict(future, **asked).to_pandas(), expected, atol=1e-4, rtol=1e-4)


def eventful(length):
    """With a level shift, missing readings, absent rows, and a stretch that never moves."""
    values, steps = wave(length) + 50 * (np.arange(length) > length - 90), np.arange(length)
    values[steps % 23 == 0], values[60:140] = np.nan, 7
    return daily(values)[(steps % 31 != 9) & ((steps < length - 40) | (steps > length - 30))]


@pytest.mark.parametrize("name", [name for name in BUILT_IN if not name.startswith("chronos")])
def test_every_model_streams(name):
    table = stores(B=wave(), A=wave(seed=1)).assign(price=lambda t: np.cos(t.index), size=lambda t: t.store == "A")
    roles = {role: c for role, c in {"known": "price", "static": "size"}.items() if role in BUILT_IN[name]().roles}
    fitted = forecaster(name, id="store", lookback=30, steps=2, **roles).fit(table)
    days, future = table.date.unique(), table.drop(columns="y") if "known" in roles else None
    stream = fitted.stream(table[table.date < days[100]])
    for start, stop in ((100, 101), (101, 102), (102, 200)):
        stream.update(table[table.date.isin(days[start:stop])])
        assert_same(stream, fitted, table[table.date < days[stop]], future)


@pytest.mark.parametrize(
    ("model", "lookback"),
    [(lc.TimerXL(patch=1, **CACHED), 128), (lc.TimerXLDecay(patch=2, **CACHED), 191), (lc.TimerXL(**CACHED), 30)],
    ids=["a token a step", "patches and all switches", "too few tokens to cache"],
)
def test_300_points_singly_past_the_context_limit(model, lookback, monkeypatch):
    monkeypatch.setattr("longcast.online.stream.MOST_PERIOD_STEPS", 0)  # or it would hold a year, for totals
    table = eventful(330)
    fitted = forecaster(model, lookback=lookback, steps=3, training={"learning_rate": 0.05}).fit(daily(wave()))
    stream = lc.Stream.start(fitted.fitted, table[:5], Watch(false_alarms=0))  # so that only `predict` forecasts
    embedded, embed = [], Extended.patchify
    monkeypatch.setattr(
        Extended, "patchify", lambda self, batch: (embedded.append(batch.level.numel()), embed(self, batch))[1]
    )
    for row in range(5, len(table)):
        assert_same(stream.update(table[row : row + 1]), fitted, table[: row + 1])
    assert len(stream._history.tracks[""].values) == lookback + 1
    if lookback > 30:
        assert np.mean(np.array(embedded[1::2]) <= 3) > 0.4  # only the new tokens, and the one before them
    assert_same(stream, fitted, table, horizon=20)


@pytest.fixture(scope="module")
def panel():
    table = stores(A=wave(200), B=wave(200, seed=1), C=wave(200, level=90))
    table = table.assign(other=table.y**2, visits=np.sin(table.index), kind=table.store)
    roles = {"id": "store", "target": ["y", "other"], "observed": "visits", "static": "kind"}
    return forecaster(lc.TimerXL(patch=1, **CACHED), lookback=64, steps=3, **roles).fit(table), table


@settings(max_examples=15, phases=[Phase.generate])
@given(
    st.lists(st.tuples(st.sampled_from("ABC"), st.integers(0, 199), st.integers(1, 40), st.integers(0, 2)), max_size=6)
)
def test_late_repeated_and_corrected_rows_and_new_series(panel, updates):
    fitted, table = panel
    seen = table[table.store == "B"][:80]
    stream = fitted.stream(seen)
    for store, start, count, correction in updates:
        rows = table[table.store == store][start : start + count].assign(y=lambda t, by=correction: t.y + by)
        seen = pd.concat([seen, rows]).drop_duplicates(["store", "date"], keep="last")
        assert_same(stream.update(rows[::-1]), fitted, seen)


def test_a_target_that_falls_silent_keeps_its_last_level(panel):
    fitted, table = panel
    table = table[table.store == "A"].assign(other=lambda t: t.other.where(t.index < 20))
    stream = fitted.stream(table[:30])
    for start in range(30, 200, 34):
        assert_same(stream.update(table[start : start + 34]), fitted, table[: start + 34])


def test_known_inputs_may_come_first_and_their_targets_later():
    table = daily(wave(), price=np.cos(np.arange(240)))
    fitted = forecaster(known="price", country="US").fit(table)
    stream = fitted.stream(table.assign(y=table.y.where(table.index < 200)))
    stream.update(table[200:205].assign(price=np.nan))
    assert_same(stream, fitted, table.assign(y=table.y.where(table.index < 205)))


def test_one_open_saturday_becomes_a_step_of_every_series():
    days = pd.bdate_range("2024-01-01", periods=120)
    table = stores(A=wave(120), B=wave(120, seed=1)).assign(date=np.tile(days, 2))
    fitted, saturday = forecaster(id="store").fit(table), daily([3.0], "2024-06-08", store="A")
    assert_same(fitted.stream(table).update(saturday), fitted, pd.concat([table, saturday]))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop(columns="visits"), "no column 'visits'"),
        (lambda t: pd.concat([t, t.assign(y=0)]), "several rows for series store='A'"),
        (lambda t: t.assign(y=[1, np.inf]), "'y' holds inf for series store='B'"),
        (lambda t: t.assign(date=t.date + pd.to_timedelta([0, 5], "h")), "store='B' at .* is off the grid"),
        (lambda t: t.assign(date=t.date + pd.to_timedelta([0, 30_000], "D")), "store='B' at 2106.* too far after"),
        (lambda t: t.assign(kind=["A", "C"]), "changes the static input 'kind'"),
        (lambda t: t.assign(store=["A", "D"], other=np.nan), "'other' has no value for the new series store='D'"),
    ],
)
def test_a_bad_update_is_named_and_changes_nothing(panel, spoil, message):
    fitted, table = panel
    history, rows = table.groupby("store").head(100), table.groupby("store").nth(100)[:2]
    stream = fitted.stream(history)
    with pytest.raises(lc.LongcastError, match=message):
        stream.update(spoil(rows))
    assert_same(stream, fitted, history)
    assert_same(stream.update(rows.drop(columns="kind")), fitted, pd.concat([history, rows]))


def test_some_series_can_be_asked_for_or_dropped(panel):
    fitted, table = panel
    stream = fitted.stream(table)
    assert_frame_equal(stream.predict(series=["C", "A"]).to_pandas(), stream.drop(["B"]).predict().to_pandas())
    assert_same(stream, fitted, table[table.store != "B"])
    with pytest.raises(lc.LongcastError, match="no series 'B'"):
        stream.predict(series=["B"])


@pytest.mark.parametrize("ids", [[], ["site", "line"]])
def test_a_saved_stream_carries_on_as_if_it_had_not_stopped(ids, tmp_path):
    times = pd.date_range("2024-10-20", periods=300, freq="h", tz="Europe/Berlin")
    table = pd.DataFrame({"time": times, "y": wave(300), "site": "007", "line": 3})
    stream = forecaster(id=ids).fit(table[:200]).stream(table[:200], adapt=True)

    def carried_on(stream, rows):
        return [stream.update(table[row : row + 1]).predict().to_pandas() for row in rows][-1]

    carried_on(stream, range(200, 220))
    stream.save(tmp_path / "stream")
    resumed = lc.Stream.load(tmp_path / "stream")
    assert_frame_equal(carried_on(resumed, range(220, 240)), carried_on(stream, range(220, 240)))
    assert resumed.drift == stream.drift
    assert stream.drift.scored == 17


def test_what_cannot_stream_says_why():
    with pytest.raises(lc.LongcastError, match="cannot use irregular times"):
        forecaster("naive", freq="irregular").fit(daily(wave())).stream(daily(wave()))
    stream = forecaster("naive", log1p=True).fit(daily(wave())).stream(daily(wave()))
    with pytest.raises(lc.LongcastError, match="log1p needs targets of zero or more"):
        stream.update(daily([-1.0], "2024-08-28"))


def test_with_log1p_too_only_a_new_series_needs_its_static_inputs():
    table = stores(A=wave(), B=wave(seed=1)).assign(kind=lambda t: t.store)
    fitted = forecaster("linear", id="store", static="kind", log1p=True).fit(table)
    assert_same(fitted.stream(table[:-1]).update(table[-1:].drop(columns="kind")), fitted, table)
