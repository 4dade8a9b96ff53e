"""The server on a bad day: full disks, kills, damaged files and more than it can take."""

import json
import runpy
import shutil
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from helpers import forecaster, stores, wave

from longcast.serve import bodies
from longcast.serve.app import make_app
from longcast.serve.journal import Journal, Streams
from longcast.serve.limits import Limits
from longcast.tables import records

TABLE = stores(A=wave(130), B=wave(130, seed=1)).sort_values("date", kind="stable")
HISTORY, LATER = records(TABLE[:200]), records(TABLE[200:])


@pytest.fixture(scope="module")
def fitted():
    return forecaster("naive", id="store", horizon=1).fit(TABLE)


def client(fitted, streams, token=None, **limits):
    return TestClient(make_app(fitted, streams, Limits(**limits), token), "http://localhost")


def latest(http, name):
    return [row["forecast"] for row in http.post(f"/streams/{name}/forecast").json()["forecast"]]


@pytest.fixture(scope="module")
def killed(fitted, tmp_path_factory):
    """A folder as a kill leaves it, with the streams "a" and "b 1", and three updates of each."""
    journal = Journal(folder := tmp_path_factory.mktemp("state"), "cpu")
    for name in ("a", "b 1"):
        journal.put(name, fitted.stream(HISTORY))
        for start in (0, 2, 4):
            journal.update(name, LATER[start : start + 2])
    journal.database.close()
    return folder


@pytest.fixture
def folder(killed, tmp_path):
    return shutil.copytree(killed, tmp_path / "state")


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and limits another process's files")
def test_through_kills_full_disks_and_damage_a_row_is_held_or_reported_lost(tmp_path):
    counts = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "faults.py"))["run"](6, tmp_path)
    assert counts["answers 200"] and counts["updates cut off"] == 6 and counts["damaged files"] == 3


def test_an_update_that_the_disk_refuses_changes_nothing(fitted, folder):
    http = client(fitted, journal := Journal(folder, "cpu"))
    before = latest(http, "a")
    journal.database.execute("PRAGMA max_page_count = 1")  # no more than it has
    answer = http.post("/streams/a/rows", json={"rows": [row | {"note": "x" * 900} for row in LATER]})
    assert (answer.status_code, "disk is full" in answer.json()["detail"], latest(http, "a")) == (507, True, before)


def test_a_damaged_stream_is_set_aside_and_named_until_its_file_is_back(fitted, folder, caplog):
    (file,) = folder.glob("*.a.stream")
    whole = file.read_bytes()
    file.write_bytes(whole[:100])
    with client(fitted, Journal(folder, "cpu")) as http:
        assert "The stream 'a' is set aside" in caplog.text
        assert http.get("/health").json() == {"status": "degraded", "damaged": ["a"]}
        assert http.get("/health", headers={"host": "other.test"}).json() == {"status": "degraded"}
        assert 'longcast_stream_damaged{stream="a"} 1.0' in http.get("/metrics").text
        assert (http.get("/streams/a").status_code, latest(http, "b 1")) == (410, list(TABLE.y[204:206]))
    file.write_bytes(whole)
    with client(fitted, Journal(folder, "cpu")) as http:
        assert (http.get("/health").json(), latest(http, "a")) == ({"status": "ok"}, list(TABLE.y[204:206]))


@pytest.mark.parametrize(
    "damaged",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[: 3 * 4096] + bytes(4096) + content[4 * 4096 :],
        lambda content: content.replace(b'"y": 1', b'"y": 7').replace(b'"y": 9', b'"y": 7'),
    ],
    ids=["emptied", "halved", "a zeroed page", "changed digits"],
)
def test_a_damaged_journal_is_reported_until_someone_has_seen_it(fitted, folder, damaged):
    (folder / "journal.sqlite").write_bytes(damaged((folder / "journal.sqlite").read_bytes()))
    Journal(folder, "cpu").database.close()
    with client(fitted, Journal(folder, "cpu")) as http:
        assert {"a", "b 1"} <= set(http.get("/streams").json()["losses"])
        assert "The stream 'a' may lack rows" in http.post("/streams/a/forecast").json()["warnings"][0]
        assert latest(http, "a") == list(TABLE.y[198:200])
        http.delete("/losses")
    assert Journal(folder, "cpu").damaged == []


def test_it_needs_no_sql_of_later_years(fitted, folder):
    """RETURNING came with SQLite 3.35, which long-lived Linux releases lack."""
    journal, statements = Journal(folder, "cpu"), []
    journal.database.set_trace_callback(statements.append)
    journal.delete("a")
    journal.close()
    assert statements and not [statement for statement in statements if "RETURNING" in statement]
    assert sqlite3.connect(folder / "journal.sqlite").execute("SELECT name FROM streams").fetchall() == [("b 1",)]


def test_a_typo_is_refused_and_a_series_can_be_dropped_for_good(fitted, folder):
    http, typo = client(fitted, journal := Journal(folder, "cpu")), [LATER[6] | {"date": "2025-04-13"}]
    assert http.post("/streams/a/rows", json={"rows": typo}).status_code == 422
    assert http.post("/streams/a/rows", json={"rows": typo, "confirm": True}).status_code == 200
    assert http.post("/streams/a/drop", json={"series": ["A"]}).json()["series"] == 1
    journal.database.close()
    assert latest(client(fitted, Journal(folder, "cpu")), "a") == [TABLE.y.iloc[205]]


def test_surprises_and_each_series_drift_reach_the_answers_and_the_metrics(fitted):
    http = client(fitted, Streams())
    http.put("/streams/a", json={"history": HISTORY, "false_alarms": 0.001})
    (found,) = http.post("/streams/a/rows", json={"rows": [LATER[0], LATER[1] | {"y": 900}]}).json()["surprises"]
    assert list(found.values())[:5] == ["B", "2024-04-10T00:00:00", "y", "outlier", 900]
    assert http.get("/streams/a/surprises").json()["surprises"] == [found]
    drift = http.get("/streams/a/drift").json()["drift"]
    assert [(row["store"], row["detected"]) for row in drift] == [("A", False), ("B", True)]
    metrics = http.get("/metrics").text
    assert 'longcast_surprises_total{stream="a",surprise="outlier"} 1.0' in metrics
    assert 'longcast_series_surprises{series="B",stream="a",surprise="outlier",target="y"} 1.0' in metrics
    assert f'longcast_series_drift_ratio{{series="B",stream="a",target="y"}} {drift[1]["ratio"]}' in metrics


def test_the_bytes_that_wait_are_bounded_and_health_answers_while_a_body_is_parsed(fitted, monkeypatch):
    busy, release, parse = threading.Event(), threading.Event(), bodies.ForecastBody.parse
    monkeypatch.setattr(bodies.ForecastBody, "parse", lambda content: (busy.set(), release.wait(20), parse(content))[2])
    content = json.dumps({"history": HISTORY}).ljust(2**20)
    with client(fitted, Streams(), max_body_mb=1, max_queue_mb=1.5) as http, ThreadPoolExecutor(8) as pool:
        first = pool.submit(http.post, "/forecast", content=content)
        busy.wait(20)
        others = pool.map(lambda _: http.post("/forecast", content=content).status_code, range(63))
        codes = {*others}, http.get("/health").status_code
        release.set()
        assert (*codes, first.result().status_code) == ({503}, 200, 200)
        assert http.post("/forecast", content=content).status_code == 200


def test_a_large_answer_is_the_same_in_pieces(fitted, monkeypatch):
    http, body = client(fitted, Streams()), {"history": HISTORY, "horizon": 10}
    whole = http.post("/forecast", json=body).json()
    monkeypatch.setattr("longcast.serve.answers.ROWS_AT_ONCE", 3)
    monkeypatch.setattr("longcast.serve.answers.BYTES_IN_MEMORY", 100)
    monkeypatch.setattr(bodies, "ROWS_AT_ONCE", 7)
    assert http.post("/forecast", json=body).json() == whole
    assert "history.200.y" in http.post("/forecast", json={"history": [*HISTORY, {"y": []}]}).json()["detail"]
