"""A server takes updates while it is killed, its disk fills up and its files are damaged. Linux only.

Each round starts a server on the same state folder, checks what it holds against what was acknowledged, sends more, and
ends in a fault. Every row is a series of its own under the naive model, so a forecast lists exactly the rows held.
A limit on the size of the server's files stands in for a full disk.
"""

import argparse
import logging
import multiprocessing
import resource
import socket
import tempfile
import threading
from collections import Counter
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import httpx
import numpy as np
import uvicorn

import longcast as lc
from longcast.serve import journal
from longcast.serve.app import make_app
from longcast.serve.limits import Limits

NAMES = ["north", "south", "east 2"]
DAMAGE = ["zero a page", "empty", "halve", "delete", "flip a byte"]
NUMBERS = count(1)


def serve(forecaster, folder, listener):
    logging.disable(logging.CRITICAL)
    journal.MOST_UPDATES = 7  # so that faults also meet the saving of a stream's file
    app = make_app(forecaster, journal.Journal(folder, "cpu"), Limits(), None)
    uvicorn.Server(uvicorn.Config(app, log_config=None)).run([listener])


@contextmanager
def server(forecaster, folder):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = multiprocessing.get_context("fork").Process(target=serve, args=(forecaster, folder, listener))
        process.start()
    try:
        with httpx.Client(base_url=address, timeout=60, trust_env=False, verify=False) as http:
            yield http, process
    finally:
        process.kill()
        process.join()


def new_rows(size):
    return [{"id": number, "date": "2024-01-09", "y": float(number)} for number in (next(NUMBERS) for _ in range(size))]


def check(http, acknowledged, in_doubt, counts):
    """Every acknowledged row is there, or its stream is reported. No other is, but all of one request in doubt."""
    report = http.get("/streams").json()
    named = {*report["set_aside"], *report["losses"]}
    assert (http.get("/health").json()["status"] == "degraded") == bool(named)
    for name in NAMES:
        answer = http.post(f"/streams/{name}/forecast")
        held = {int(row["forecast"]) for row in answer.json().get("forecast", [])}
        doubtful = in_doubt.get(name, set())
        assert held - acknowledged[name] in (set(), doubtful), f"{name} holds refused rows"
        if lost := acknowledged[name] - held:
            assert name in named, f"{name} lost rows in silence"
            counts["rows reported lost"] += len(lost)
        counts["rows found"] += len(held)
        acknowledged[name] = held
        if answer.status_code != 200 or len(held) > 150:
            http.delete(f"/streams/{name}")
            http.put(f"/streams/{name}", json={"history": (rows := new_rows(2))}).raise_for_status()
            acknowledged[name] = {row["id"] for row in rows}
    for name in {*report["streams"], *report["set_aside"]} - {*NAMES}:
        http.delete(f"/streams/{name}").raise_for_status()
    http.delete("/losses").raise_for_status()


def feed(http, acknowledged, rng, counts):
    """Some updates, a few of them faulty. Returns the rows that got no answer."""
    for _ in range(rng.integers(3, 12)):
        name, rows = NAMES[rng.integers(len(NAMES))], new_rows(rng.integers(1, 5))
        rows[-1] |= rng.choice([{}, {"y": "many"}, {"date": "2025-01-09"}], p=[0.8, 0.1, 0.1])
        try:
            status = http.post(f"/streams/{name}/rows", json={"rows": rows}).status_code
        except httpx.TransportError:
            counts["updates cut off"] += 1
            return {name: {row["id"] for row in rows}}
        assert status in (200, 422, 507)
        counts[f"answers {status}"] += 1
        acknowledged[name] |= {row["id"] for row in rows if status == 200}
    return {}


def damage(folder, rng, counts):
    files = [path for path in folder.iterdir() if not path.name.startswith("damaged")]
    files = sorted(files, key=lambda path: path.suffixes)
    path = folder / "journal.sqlite" if rng.random() < 0.5 else files[rng.integers(len(files))]
    how, content = DAMAGE[rng.integers(len(DAMAGE))], bytearray(path.read_bytes())
    place = int(rng.random() * len(content))
    page = slice(place - place % 4096, place - place % 4096 + 4096)
    if how == "zero a page":
        content[page] = bytes(len(content[page]))
    elif how == "flip a byte" and content:
        content[place] ^= 0x10
    path.write_bytes({"empty": b"", "halve": content[: len(content) // 2]}.get(how, content))
    if how == "delete":
        path.unlink()
    counts["damaged files"] += 1


def run(rounds, folder, seed=0):
    rng, counts = np.random.default_rng(seed), Counter()
    table = {"id": 0, "date": [f"2024-01-0{day}" for day in range(1, 10)], "y": np.arange(9.0)}
    forecaster = lc.Forecaster("naive", horizon=1, id="id", target="y").fit(table)
    forecaster.stream(table).update(new_rows(1)).predict()  # so that each server finds its imports done
    uvicorn.Config(make_app(forecaster, journal.Streams(), Limits(), None), log_config=None).load()
    acknowledged, in_doubt = {name: set() for name in NAMES}, {}
    for number in range(rounds + 1):
        with server(forecaster, folder) as (http, process):
            check(http, acknowledged, in_doubt, counts)
            if number == rounds:
                break
            in_doubt = feed(http, acknowledged, rng, counts)
            if number % 3 == 0:
                room = int(rng.random() * (folder / "journal.sqlite").stat().st_size)
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
                feed(http, acknowledged, rng, counts)
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
                check(http, acknowledged, {}, counts)
            (killer := threading.Timer(rng.uniform(0, 0.06), process.kill)).start()
            while not in_doubt:
                in_doubt = feed(http, acknowledged, rng, counts)
            killer.join()
        if number % 2:
            damage(folder, np.random.default_rng([seed, number]), counts)
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        counts = run(given.rounds, Path(folder), given.seed)
    print(f"No row was lost in silence, and no refused row was held, in {given.rounds} rounds.", dict(counts))
