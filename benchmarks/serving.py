"""A real server on the loopback address, with a state folder, and clients that each feed a stream of their own.

Every answer is checked against the library. Then the server is killed in mid-run, and its streams checked again.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import pandas as pd
from common import arguments, server, show, timed

import longcast as lc
from longcast.tables import records

given = arguments(__doc__, clients=32, seconds=15)
load = pd.read_parquet(given.data / "elia_load_15min.parquet")[:10_000]
forecaster = lc.Forecaster("timer-xl", horizon=96, training=lc.Training(steps=20)).fit(load)
tables, START = [load.assign(load=load.load * (1 + number)) for number in range(given.clients)], 3000


def feed(number):
    waits, answers, acknowledged = [], [], START
    with suppress(httpx.TransportError):
        for row in records(tables[number][START : START + 1000]):
            waits.append(
                timed(lambda: http.post(f"/streams/{number}/rows", json={"rows": [row]}).raise_for_status())[1]
            )
            acknowledged += 1
            answer, seconds = timed(lambda: http.post(f"/streams/{number}/forecast").raise_for_status())
            waits.append(seconds)
            answers.append(answer)
    return waits, answers, acknowledged


def agrees(answer, table):
    return np.allclose(
        pd.DataFrame(answer.json()["forecast"]).forecast, forecaster.predict(table).median.ravel(), rtol=1e-5
    )


with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(given.clients) as pool:
    forecaster.save(f"{folder}/model")
    with server(folder) as (http, _):
        for number, table in enumerate(tables):
            http.put(f"/streams/{number}", json={"history": records(table[:START])}).raise_for_status()
        running = pool.map(feed, range(given.clients))
        time.sleep(given.seconds)
    waits, answers, counts = zip(*running, strict=True)
    with server(folder) as (http, _):
        after = [http.post(f"/streams/{number}/forecast") for number in range(given.clients)]

wrong = sum(
    not agrees(a, t[: START + 1 + n]) for own, t in zip(answers, tables, strict=True) for n, a in enumerate(own)
)
# The update that was under way may have been taken too.
lost = sum(not (agrees(a, t[:n]) or agrees(a, t[: n + 1])) for a, t, n in zip(after, tables, counts, strict=True))
waits = 1000 * np.concatenate(waits)
pace = {"requests a second": len(waits) / given.seconds, "p50 ms": np.median(waits), "p99 ms": np.quantile(waits, 0.99)}
show([pace | {"wrong answers": wrong, "streams that lost an update": lost}])
