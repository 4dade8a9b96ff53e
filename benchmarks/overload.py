"""A real server under 64 requests of the largest legal size at once: how long `/health` waits, and the peak memory.

`wide` rows are like most users'. `narrow` ones are the most rows that fit. `answer` is a small request for the largest
answer, whose readers never read it. Linux only.
"""

import json
import re
import socket
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from common import arguments, server, show_as_made, timed

import longcast as lc

given = arguments(__doc__, clients=64, bodies=["wide", "narrow", "answer"], readers=3)
LARGEST = 16 * 2**20


def body_of(kind):
    if kind == "answer":
        return json.dumps({"history": [{"i": n, "t": 1, "y": n} for n in range(10_000)], "horizon": 200}).encode()
    count, more = (590_000, {}) if kind == "narrow" else (160_000, {"remark": "x" * 64})
    rows = [{"i": row % 10, "t": row // 10, "y": row % 7} | more for row in range(count)]
    content = json.dumps({"history": rows}, separators=(",", ":")).encode()
    return content.ljust(LARGEST)


def status_of(port, content):
    """The rest of the answer is left unread, on a connection that stays open."""
    connection = socket.create_connection(("127.0.0.1", port))
    connection.sendall(b"POST /forecast HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(content))
    connection.sendall(content)
    return connection.recv(12)[-3:].decode(), connection


def used(pid):
    """The server's processor time, which tells the wait even on a busy machine."""
    return sum(psutil.Process(pid).cpu_times()[:2])


def measured(kind):
    content, clients = body_of(kind), given.readers if kind == "answer" else given.clients
    with server(folder) as (http, pid), ThreadPoolExecutor(clients) as pool:
        http.get("/health")
        requests, waits = [pool.submit(status_of, http.base_url.port, content) for _ in range(clients)], []
        while not all(request.done() for request in requests):
            before, seconds = used(pid), timed(lambda: http.get("/health").raise_for_status())[1]
            waits.append((seconds, used(pid) - before))
            time.sleep(0.05)
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
    statuses = dict(Counter(request.result()[0] for request in requests))
    longest = dict(zip(["longest wait for /health, s", "in processor time"], np.max(waits, axis=0), strict=True))
    return {"body": kind, "statuses": statuses, **longest, "peak MB": peak}


with tempfile.TemporaryDirectory() as folder:
    table = pd.DataFrame({"i": 0, "t": range(200), "y": [step % 7 for step in range(200)]})
    lc.Forecaster("seasonal-naive", horizon=20, id="i", time="t").fit(table).save(f"{folder}/model")
    show_as_made(map(measured, given.bodies))
