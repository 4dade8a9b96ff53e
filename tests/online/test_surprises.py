"""What a stream names, and how often it names nothing that happened."""

import numpy as np
import pandas as pd
import pytest
from helpers import forecaster
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.online import tails
from longcast.online.stream import Watch

START, FAULT = 600, 640


def pumps(length=700):
    """The valve has few values, and often repeats one."""
    rng, steps = np.random.default_rng(0), np.arange(length)
    parts = [
        {"pump": name, "step": steps, "flow": size * rng.normal(100, 1, length), "valve": rng.binomial(3, 0.5, length)}
        for name, size in (("A", 1), ("B", 1000))
    ]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True).astype({"valve": float})


def planted(column, change, steps=slice(FAULT, None)):
    table = pumps()
    rows = table.index[table.pump == "B"][steps]
    table.loc[rows, column] = change(table.loc[rows, column])
    return table


@pytest.fixture(scope="module", params=["naive", "linear"])
def started(request):
    history = pumps().query(f"step < {START}")
    return forecaster(request.param, id="pump", time="step", target=["flow", "valve"]).fit(history).stream(history)


def named(started, table):
    return started.copy().update(table[table.step >= START]).surprises


def test_a_healthy_stream_has_none(started):
    found = named(started, pumps())
    assert (list(found), len(found)) == (["pump", "step", "target", "surprise", "actual", "forecast"], 0)


@pytest.mark.parametrize("step", [FAULT, FAULT + 2])  # the second is the origin of a forecast
def test_a_spike_is_one_outlier_and_no_shift(started, step):
    found = named(started, planted("flow", lambda y: 2 * y, slice(step, step + 1)))
    assert found.iloc[:, :4].to_numpy().tolist() == [["B", step, "flow", "outlier"]]
    assert (found.actual[0], found.forecast[0]) == pytest.approx((200_000, 100_000), rel=0.05)


def test_a_drop_is_named_at_once_and_then_as_a_shift_and_as_that_series_drift(started):
    table = planted("flow", lambda y: 0.7 * y)
    stream = started.copy().update(table[table.step.between(START, FAULT + 24)])
    found = stream.surprises
    assert found[["pump", "target", "surprise"]].to_numpy().tolist() == [["B", "flow", s] for s in ("outlier", "shift")]
    assert (found.step[0], stream.surprise_counts) == (FAULT, {"outlier": 1, "shift": 1, "stuck": 0})
    drift = stream.drift_by_series
    assert drift.loc[drift.detected, ["pump", "target"]].to_numpy().tolist() == [["B", "flow"]]
    assert stream.drop(["B"]).surprises.empty


@pytest.mark.parametrize(("column", "soonest", "latest"), [("flow", 5, 12), ("valve", 8, 20)])
def test_a_sensor_is_stuck_once_it_repeats_for_longer_than_its_habit(started, column, soonest, latest):
    found = named(started, planted(column, lambda y: y.iloc[0])).query("surprise == 'stuck'")
    assert found[["pump", "target"]].to_numpy().tolist() == [["B", column]]
    assert soonest <= found.step.iloc[0] - FAULT <= latest


def test_it_makes_no_difference_how_the_rows_arrive_or_whether_the_stream_was_saved(started, tmp_path):
    table, stream = planted("flow", lambda y: 70_000).query(f"{START} <= step < 670"), started.copy()
    for step, rows in table.groupby("step"):
        stream.update(rows).update(rows if step % 9 == 0 else rows[:1])
        if step == FAULT + 3:
            stream.save(tmp_path / "stream")
            stream = lc.Stream.load(tmp_path / "stream")
    assert set(stream.surprises.surprise) == {"outlier", "shift", "stuck"}
    assert_frame_equal(stream.surprises, named(started, table), rtol=1e-5)


def test_a_reading_that_a_known_input_explains_is_no_surprise():
    rng, promo = np.random.default_rng(0), np.arange(460) % 23 == 5
    table = pd.DataFrame({"step": range(460), "promo": promo * 1.0, "y": 50 + 30 * promo + rng.normal(size=460)})
    table.loc[445, "y"] += 30
    stream = forecaster("linear", known="promo", time="step").fit(table[:400]).stream(table[:400])
    for row in range(400, 460, 2):
        stream.update(table[row : row + 2])
    assert list(stream.surprises.step) == [445]


@pytest.mark.parametrize("noise", ["normal", "laplace", "heavy"])
def test_false_alarms_come_at_about_the_stated_rate(noise):
    rng = np.random.default_rng(1)
    values = rng.standard_t(3, 16_000) if noise == "heavy" else getattr(rng, noise)(size=16_000)
    table = pd.DataFrame({"id": np.arange(16_000) % 20, "step": np.arange(16_000) // 20, "y": values})
    fitted = forecaster("linear", id="id", time="step").fit(table[:4000])
    stream = lc.Stream.start(fitted.fitted, table[:4000], Watch(false_alarms=0.006)).update(table[4000:])
    assert 0.002 < len(stream.surprises) / 12_000 < 0.006


def test_a_limit_is_the_quantile_where_there_are_scores_enough_and_beyond_them_is_not_too_low():
    scores = np.random.default_rng(0).exponential(size=(20_000, 1))
    counts = tails.counted(tails.no_counts(1), scores, 1e-9)
    assert tails.limits(counts, 0.01) == pytest.approx(-np.log(0.01), rel=0.03)
    assert -np.log(1e-6) * 0.9 < tails.limits(counts, 1e-6)[0] < -np.log(1e-6) * 1.5


def test_a_sensor_with_few_distinct_values_keeps_to_the_rate():
    rng = np.random.default_rng(0)
    scores = np.abs(np.round(rng.normal(size=(1500, 200)) / 1.3) * 1.3 + rng.normal(0, 0.03, (1500, 200)))
    limits = tails.limits(tails.counted(tails.no_counts(200), scores, 1e-5), 1e-5)
    assert np.mean(scores.ravel()[:, None] > limits) < 5e-5
