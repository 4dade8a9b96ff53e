"""The server: in this process, and as a real one on the loopback address."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from helpers import daily, forecaster, stores, wave
from hypothesis import given, settings
from hypothesis import strategies as st

import longcast as lc
from longcast.serve.app import make_app
from longcast.serve.journal import Journal, Streams
from longcast.serve.limits import Limits
from longcast.tables import records

TABLE = stores(A=wave(60), B=wave(60, seed=1)).assign(price=lambda t: np.cos(t.index), sky="sun")
TABLE.loc[::3, "sky"] = "rain"
HISTORY, FUTURE = TABLE.groupby("store").head(50), TABLE[["store", "date", "price"]]
BODY = {"history": records(HISTORY), "future": records(FUTURE)}


@pytest.fixture(scope="module")
def fitted():
    return forecaster(id="store", known="price", observed="sky").fit(TABLE)


def client(fitted, token=None, streams=None, **limits):
    return TestClient(make_app(fitted, streams or Streams(), Limits(**limits), token), "http://localhost")


def assert_is(answer, forecast):
    assert answer.status_code == 200, answer.text
    expected = records(forecast.to_pandas())
    pd.testing.assert_frame_equal(pd.DataFrame(answer.json()["forecast"]), pd.DataFrame(expected), rtol=1e-6)


def test_forecasts_explanations_and_streams_agree_with_the_library(fitted):
    http = client(fitted)
    assert_is(http.post("/forecast", json=BODY | {"horizon": 9}), fitted.predict(HISTORY, FUTURE, horizon=9))
    effects = http.post("/explain", json=BODY | {"show": "effects"}).json()["effects"]
    assert effects == records(fitted.explain(HISTORY, FUTURE).effects)
    assert http.put("/streams/a", json={"history": BODY["history"][:40]}).json()["series"] == 1
    assert http.post("/streams/a/rows", json={"rows": BODY["history"][30:]}).json()["series"] == 2
    assert_is(http.post("/streams/a/forecast", json={"future": BODY["future"]}), fitted.predict(HISTORY, FUTURE))
    metrics = http.get("/metrics").text
    assert 'longcast_request_seconds_count{route="/streams/{name}/rows",status="200"} 1.0' in metrics
    assert 'longcast_drift_ratio{stream="a"} 1.0' in metrics
    codes = [
        http.put("/streams/a", json={"history": BODY["history"]}),
        http.delete("/streams/a"),
        http.get("/streams/a"),
    ]
    assert [answer.status_code for answer in codes] == [409, 200, 404]


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-03-01", periods=60, freq="h", tz="Europe/Berlin"),
        pd.date_range("2015-01-31", periods=60, freq="ME"),
        pd.bdate_range("2024-01-01", periods=60),
        np.arange(60) * 5,
    ],
    ids=["zoned", "months", "business days", "integers"],
)
def test_the_examples_in_the_description_work(times):
    table = TABLE.assign(date=pd.Index(times).append(pd.Index(times)), size=TABLE.store)
    http = client(forecaster(id="store", time="date", known=["price", "sky"], static="size", steps=0).fit(table))
    tried = 0
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        for method, about in ((method, about) for method, about in methods.items() if "requestBody" in about):
            example = about["requestBody"]["content"]["application/json"]["examples"]["this model"]["value"]
            answer = http.request(method, path.format(name="demo"), json=example)
            assert (answer.status_code, answer.json().get("warnings")) == (200, []), answer.text
            tried += 1
    assert tried == 6


ROW = records(TABLE[50:51])[0]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"rows": [{k: v for k, v in ROW.items() if k != "price"}]}, "'price'"),
        ({"rows": [ROW, ROW | {"store": "B", "y": "plenty"}]}, "'y'"),
        ({"rows": [ROW | {"date": "soon"}]}, "'date'"),
        ({"rows": [ROW | {"date": None}]}, "'date'"),
        ({"rows": [ROW | {"date": 10**30}]}, "'date'"),
        ({"rows": [ROW | {"store": None}]}, "'store'"),
        ({"rows": [ROW | {"y": [1]}]}, "rows.0.y"),
        ({"rows": [ROW | {"store": "\ud800"}]}, "rows.0.store"),
        ({"rows": [{}]}, "'store'"),
        ({"rows": []}, "rows"),
        ({"row": [ROW]}, "rows"),
    ],
)
def test_a_bad_request_names_the_field_and_leaves_the_stream_as_it_was(fitted, body, named, tmp_path):
    with client(fitted, streams=Journal(tmp_path, "cpu")) as http:
        http.put("/streams/a", json={"history": BODY["history"]})
        answer = http.post("/streams/a/rows", content=json.dumps(body), headers={"content-type": "application/json"})
        assert (answer.status_code, named in answer.json()["detail"]) == (422, True), answer.text
        assert_is(http.post("/streams/a/forecast", json={"future": BODY["future"]}), fitted.predict(HISTORY, FUTURE))


CELLS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12) | st.dates().map(str)


@settings(max_examples=80)
@given(st.lists(st.dictionaries(st.sampled_from(list(ROW)), CELLS, max_size=2), min_size=1, max_size=2))
def test_no_cell_causes_a_server_error(fitted, changes):
    http, rows = client(fitted), [ROW | {"store": store} | change for store, change in zip("AB", changes, strict=False)]
    http.put("/streams/a", json={"history": BODY["history"][45:55]})
    for path, body in (
        ("/streams/a/rows", {"rows": rows}),
        ("/streams/a/forecast", {"future": BODY["future"]}),
        ("/forecast", BODY | {"history": BODY["history"][45:55] + rows}),
    ):
        answer = http.post(path, content=json.dumps(body), headers={"content-type": "application/json"})
        assert answer.status_code in (200, 422)


def test_limits(fitted):
    http, one = client(fitted, max_body_mb=0.01, max_series=1, max_streams=1), {"history": BODY["history"][:9]}
    answers = [
        http.post("/forecast", json=BODY),
        http.post("/forecast", content=iter([b" " * 6000] * 2)),
        http.post("/forecast", json={"history": BODY["history"][48:52]}),
        http.post("/forecast", json=one | {"horizon": 71}),
        http.put("/streams/a", json=one),
        http.put("/streams/b", json=one),
        http.post("/streams/a/rows", json={"rows": BODY["history"][-1:]}),
    ]
    assert [answer.status_code for answer in answers] == [413, 413, 413, 413, 200, 429, 413]


def test_overload_is_refused_at_once_and_health_still_answers(fitted, monkeypatch):
    busy, release, predict = threading.Event(), threading.Event(), fitted.predict
    monkeypatch.setattr(fitted, "predict", lambda *a, **k: (busy.set(), release.wait(20), predict(*a, **k))[2])
    with client(fitted, max_queue=1) as http, ThreadPoolExecutor(1) as pool:
        first = pool.submit(http.post, "/forecast", json=BODY)
        busy.wait(20)
        codes = [
            answer.status_code
            for answer in (http.post("/forecast", json=BODY), *map(http.get, ("/health", "/metrics")))
        ]
        release.set()
        assert [*codes, first.result().status_code] == [503, 200, 200, 200]


def test_who_may_ask(fitted, cli, monkeypatch):
    guarded, local = client(fitted, token="t" * 16), client(fitted)
    for header, status in (
        ({}, 401),
        ({"authorization": "Bearer t"}, 401),
        ({"authorization": "Bearer " + "t" * 16}, 200),
    ):
        assert guarded.get("/metrics", headers=header).status_code == status
    for header in ({"host": "other.test"}, {"origin": "https://other.test"}):
        assert local.get("/metrics", headers=header).status_code == 403
    monkeypatch.delenv("LONGCAST_TOKEN", raising=False)
    status, _, errors = cli("serve", "absent.longcast", "--host", "0.0.0.0")
    assert (status, "LONGCAST_TOKEN" in errors) == (2, True)


def test_a_state_folder_serves_one_server_and_its_journal_stays_short(tmp_path, monkeypatch):
    monkeypatch.setattr("longcast.serve.journal.MOST_UPDATES", 4)
    table, journal = daily(wave(30)), Journal(tmp_path, "cpu")
    with pytest.raises(lc.LongcastError, match="Give each server its own"):
        Journal(tmp_path, "cpu")
    journal.put("../a", forecaster("naive").fit(table).stream(table[:20]))
    for row in records(table[20:]):
        journal.update("../a", [row])
    assert journal.database.execute("SELECT count(*) FROM updates").fetchone() == (2,)
    journal.database.close()
    assert len(list(tmp_path.glob("*.stream"))) == 1
    assert Journal(tmp_path, "cpu").open["../a"].predict().to_pandas().forecast[0] == table.y[29]


@contextmanager
def real_server(folder, token=None):
    command = [sys.executable, "-m", "longcast", "serve", "model.longcast", "--port", "0", "--state", "state"]
    environment = {name: value for name, value in os.environ.items() if name != "LONGCAST_TOKEN"}
    environment |= {"LONGCAST_TOKEN": token} if token else {}
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as http:
                yield http
        finally:
            process.kill()


def test_32_clients_get_their_own_answers_and_a_kill_loses_no_update(tmp_path):
    tables = [daily(wave(46, seed=number, level=100 * number)) for number in range(32)]
    fitted = forecaster().fit(tables[0])
    fitted.save(tmp_path / "model.longcast")

    def feed(number):
        rows = records(tables[number])
        http.put(f"/streams/{number}", json={"history": rows[:40]}).raise_for_status()
        for row in rows[40:]:
            http.post(f"/streams/{number}/rows", json={"rows": [row]}).raise_for_status()
        return http.post("/forecast", json={"history": rows})

    with real_server(tmp_path) as http, ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(feed, range(32)))
    with real_server(tmp_path) as http:
        for number, answer in enumerate(answers):
            assert_is(answer, expected := fitted.predict(tables[number]))
            assert_is(http.post(f"/streams/{number}/forecast"), expected)


@pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("LONGCAST_SKIP_NOTHING")), reason="no chromium")
def test_a_reader_with_a_token_and_no_internet_tries_a_route_from_the_description(fitted, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    fitted.save(tmp_path / "model.longcast")
    with real_server(tmp_path, token := "t" * 16) as http, sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"]).new_page()
        address, elsewhere = str(http.base_url), []
        tab.route(lambda url: not url.startswith(address), lambda route: (elsewhere.append(route), route.abort()))
        tab.goto(address)
        tab.get_by_role("button", name="Authorize").click()
        tab.locator(".auth-container input").fill(token)
        with tab.expect_response("**/openapi.json"):
            tab.get_by_role("button", name="Apply credentials").click()
        tab.get_by_role("button", name="Close").last.click()
        tab.locator('[data-path="/forecast"]').click()
        expect(tab.locator("textarea")).to_contain_text("sky")
        with tab.expect_response("**/forecast") as answered:
            tab.get_by_role("button", name="Execute").click()
        assert (len(answered.value.json()["forecast"]), tab.locator(".errors-wrapper").count(), elsewhere) == (7, 0, [])
