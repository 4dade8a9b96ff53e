"""Dates, gaps, issues, hierarchies, totals, peaks, chances and paths: a stream and the server give Python's answers."""

import json

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from helpers import daily, forecaster, stores, wave
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from jsonschema import validate
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.serve.app import make_app
from longcast.serve.journal import Streams
from longcast.serve.limits import Limits
from longcast.tables import records

DAY = pd.Timedelta(days=1)
REGIONS = {"A": "north", "B": "north", "C": "south", "D": "south"}
TABLE = stores(**{name: wave(130, seed, level=10 * (seed + 1)) for seed, name in enumerate(REGIONS)})
TABLE = TABLE.assign(region=TABLE.store.map(REGIONS), price=np.cos(TABLE.index))
LAST = TABLE.date.max()
QUESTIONS = {
    "total": {"over": "YS", "by": ["region"], "quantiles": [0.95]},
    "peak": {"over": "W"},
    "chance": {"above": 30.5, "over": "horizon", "by": []},
    "paths": {"count": 3, "seed": 5},
    "all_levels": {},
}


def client(fitted):
    return TestClient(make_app(fitted, Streams(), Limits(), None), "http://localhost")


def fed(fitted, table):
    """A stream that has taken the last days as updates."""
    later = table.date > table.date.max() - 5 * DAY
    return fitted.stream(table[~later]).update(table[later])


def assert_all_agree(fitted, table, future=None, **asked):
    """A stream, `/forecast` and a stream on the server. Returns the forecast of `predict`."""
    expected, streamed = fitted.predict(table, future, **asked), fed(fitted, table).predict(future, **asked)
    assert_frame_equal(streamed.to_pandas(), expected.to_pandas(), rtol=1e-5)
    assert records(streamed.left_out) == records(expected.left_out)
    http, body = client(fitted), asked | ({} if future is None else {"future": records(future)})
    http.put("/streams/a", json={"history": records(table)}).raise_for_status()
    for path, more in (("/forecast", {"history": records(table)}), ("/streams/a/forecast", {})):
        answer = http.post(path, json=body | more).json()
        assert_rows(answer["forecast"], expected.to_pandas())
        assert answer.get("left_out", []) == records(expected.left_out)
    return expected


def assert_rows(rows, table):
    assert_frame_equal(pd.DataFrame(rows), pd.DataFrame(records(table)), rtol=1e-5)


@pytest.fixture(scope="module")
def fitted():
    roles = {"id": "store", "static": "region", "hierarchy": [["region"], []]}
    return forecaster("linear", lookback=14, **roles).fit(TABLE)


@pytest.mark.parametrize(
    ("asked", "cutoffs"),
    [
        ({}, "A B C E F G: 0 0 0 0 0 0"),
        ({"as_of": "own"}, "A B C D E F G: 0 0 -3 -60 2 0 0"),
        ({"as_of": "2024-05-06", "horizon": "2W", "quantiles": [0.05, 0.6]}, "A B C E F G: -3 -3 -3 -3 -3 -3"),
    ],
)
def test_late_early_and_ended_series(asked, cutoffs):
    lengths = {"A": 130, "B": 130, "C": 127, "D": 70, "E": 132, "F": 130, "G": 130}
    table = stores(**{name: wave(length, length) for name, length in lengths.items()})
    rows = assert_all_agree(forecaster("linear", id="store", gap=2).fit(table), table, **asked).to_pandas()
    days = (rows.groupby("store").cutoff.first() - LAST).dt.days
    assert f"{' '.join(days.index)}: {' '.join(map(str, days))}" == cutoffs


def test_a_stream_moves_on_from_the_date_of_its_fit_and_cannot_go_far_back():
    table = daily(wave(900))
    stream = forecaster("seasonal-naive", lookback=14, as_of="2024-06-01").fit(table).stream(table)
    assert stream.predict().to_pandas().cutoff[0] == table.date.max()
    with pytest.raises(lc.LongcastError, match="no longer holds the rows"):
        stream.predict(as_of="2024-06-01")


@pytest.mark.parametrize("history_has_it", [True, False])
def test_each_forecast_reads_the_issue_that_had_come_out(history_has_it):
    heat = np.random.default_rng(0).normal(size=204)
    whole = daily(20 + 5 * heat, heat=heat)
    issues = [whole.assign(issued=whole.date - lead * DAY, heat=heat + 0.1 * lead) for lead in (1, 2, 3, 4)]
    weather = pd.concat(issues).drop(columns="y").assign(issued=lambda t: t.issued + pd.Timedelta(hours=9))
    table = whole[:200] if history_has_it else whole[:200].drop(columns="heat")
    fitted = forecaster("linear", horizon=2, gap=1, lookback=7, known="heat", issued="issued").fit(table, weather)
    early, later = (assert_all_agree(fitted, table, weather, as_of=f"2024-07-18 {hour}:00") for hour in ("08", "10"))
    assert np.abs(early.median - later.median)[:, 1:].min() > 0.2
    http = client(fitted)
    body = http.get("/openapi.json").json()["paths"]["/forecast"]["post"]["requestBody"]["content"]
    assert http.post("/forecast", json=body["application/json"]["examples"]["this model"]["value"]).status_code == 200


def test_a_future_table_by_region_supplies_what_the_rows_lack(tmp_path):
    prices = TABLE[TABLE.store.isin(["A", "C"])][["region", "date", "price"]]
    table = TABLE[TABLE.date <= LAST - 7 * DAY].drop(columns="price")
    fitted = forecaster("linear", id="store", static="region", known="price", lookback=14).fit(table, prices)
    assert_all_agree(fitted, table, prices)
    fitted.stream(table[:-1]).save(tmp_path / "stream")
    with pytest.raises(lc.LongcastError, match=r"In the future table: .*no column 'price'"):
        lc.Stream.load(tmp_path / "stream").update(table[-1:]).predict(prices.drop(columns="price"))


def test_a_series_that_only_the_future_table_has_is_forecast_from_its_likes():
    table, future = TABLE[TABLE.date <= LAST - 7 * DAY], TABLE[TABLE.date > LAST - 7 * DAY].drop(columns="y")
    fitted = forecaster("linear", id="store", static="region", known="price", lookback=14).fit(table)
    future = pd.concat([future, future[future.store == "A"].assign(store="new")])
    assert "new" in set(assert_all_agree(fitted, table, future).to_pandas().store)


def test_every_question_has_pythons_answer_and_fits_its_schema(fitted):
    expected, streamed, http = assert_all_agree(fitted, TABLE), fed(fitted, TABLE).predict(), client(fitted)
    http.put("/streams/a", json={"history": records(TABLE)})
    description = http.get("/openapi.json").json()
    for path, more in (("/forecast", {"history": records(TABLE)}), ("/streams/{name}/forecast", {})):
        route = description["paths"][path]["post"]
        answer = http.post(path.format(name="a"), json=QUESTIONS | more).json()
        for value, about in ((QUESTIONS | more, route["requestBody"]), (answer, route["responses"]["200"])):
            validate(value, about["content"]["application/json"]["schema"] | {"components": description["components"]})
        for name, arguments in QUESTIONS.items():
            assert_rows(answer[name], table := getattr(expected, name)(**arguments))
            assert_rows(records(getattr(streamed, name)(**arguments)), table)
    assert list(http.post("/streams/a/forecast", json={"forecast": False, "total": {}}).json()) == ["total", "warnings"]


def test_one_series_of_a_hierarchy_is_reconciled_with_the_rest(fitted):
    whole = fitted.predict(TABLE).to_pandas()
    own = fed(fitted, TABLE).predict(series=["C"])
    assert_frame_equal(own.to_pandas(), whole[whole.store == "C"].reset_index(drop=True))
    assert own.total(by=[])["mean"][0] == pytest.approx(whole[whole.store == "C"]["mean"].sum())


def test_a_period_under_way_has_its_readings_or_is_refused(tmp_path):
    old, young = daily(wave(900), store="old"), daily(wave(20), "2026-05-30", store="young")
    table = pd.concat([old, young])
    fitted = forecaster("naive", id="store", lookback=7).fit(table)
    fitted.stream(table).save(tmp_path / "stream")
    forecast = lc.Stream.load(tmp_path / "stream").predict()
    assert_frame_equal(forecast.total("YS"), fitted.predict(table).total("YS"))
    with pytest.raises(lc.LongcastError, match="earlier rows of series store='old' are not kept"):
        forecast.total("10YS")


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({"paths": {"count": 100_000}}, 413, "2,800,000 rows"),
        ({"horizon": "3MS"}, 413, "10 times the model's"),
        ({"total": {"over": 2_000_000}}, 413, "total.over is longer"),
        ({"total": {"over": "5000YS"}}, 422, "longer than a century"),
        ({"horizon": "5000YS"}, 422, "longer than a century"),
        ({"total": {"over": "h"}}, 422, "shorter than one"),
        ({"total": {"by": ["colour"]}}, 422, "'colour'"),
        ({"peak": {"during": "D"}}, 422, "peak.during"),
        ({"chance": {}}, 422, "above= or below="),
        ({"paths": {"seed": -1}}, 422, "seed="),
        ({"quantiles": [1.5]}, 422, "quantiles="),
        ({"as_of": "soon"}, 422, "as_of='soon'"),
        ({"as_of": "2031-01-01"}, 422, "2031-01-01"),
        ({"horizon": "ages"}, 422, "'ages'"),
    ],
)
def test_a_question_that_is_wrong_or_too_large_is_named(fitted, body, status, named):
    answer = client(fitted).post("/forecast", json=body | {"history": records(TABLE)})
    assert (answer.status_code, named in answer.json()["detail"]) == (status, True), answer.text


NUMBERS = st.integers(-2, 40) | st.sampled_from([2**31, 2**63, 10**30])
PERIODS = st.builds("{}{}".format, NUMBERS, st.sampled_from(["", "ns", "h", "D", "B", "W", "MS", "QE", "YS"]))
OVER = {"over": NUMBERS | PERIODS, "by": st.lists(st.sampled_from(["store", "region", "y"]), max_size=3)}
SOME_LEVELS = st.lists(st.floats() | st.floats(0, 1), max_size=3)
FIELDS = {
    "horizon": NUMBERS | PERIODS,
    "as_of": NUMBERS | st.dates().map(str) | st.sampled_from(["own", "2024-05-08T10:00+09:00", "0001-01-01"]),
    "quantiles": SOME_LEVELS,
    "total": st.fixed_dictionaries({}, optional=OVER | {"quantiles": SOME_LEVELS}),
    "peak": st.fixed_dictionaries({}, optional=OVER),
    "chance": st.fixed_dictionaries({"above": st.floats()}, optional=OVER | {"total": st.booleans()}),
    "paths": st.fixed_dictionaries({"count": NUMBERS, "seed": NUMBERS}),
}


@pytest.fixture(scope="module")
def serving():
    http = client(forecaster("linear", id="store", static="region", lookback=7).fit(TABLE))
    http.put("/streams/a", json={"history": records(TABLE)}).raise_for_status()
    return http


@pytest.mark.parametrize("field", FIELDS)
@settings(max_examples=30, phases=[Phase.generate])
@given(data=st.data())
def test_no_question_causes_a_server_error(serving, field, data):
    answer = serving.post("/streams/a/forecast", content=json.dumps({field: data.draw(FIELDS[field])}))
    assert answer.status_code in (200, 413, 422)
