"""The routes. All forecasting runs on one worker thread, in the order of arrival: torch already uses every core, and
so no two requests can meet in a stream.
"""

import asyncio
import sqlite3
import time
import warnings
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Annotated, Any

import pandas as pd
import prometheus_client as prometheus
from fastapi import Body, FastAPI, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import longcast
from longcast.data.timeline import joined
from longcast.errors import LongcastError, LongcastWarning
from longcast.forecaster import Forecaster
from longcast.model.forecast import Forecast
from longcast.online.stream import Stream
from longcast.serve import bodies
from longcast.serve.journal import Streams
from longcast.serve.limits import Gatekeeper, Limits, Refused
from longcast.tables import find_column, records

MOST_ROWS, MOST_HORIZONS = 2_000_000, 10  # of an answer
Name = Annotated[str, Path(max_length=200, examples=["demo"])]
Answer = dict[str, Any]


def make_app(forecaster: Forecaster, streams: Streams, limits: Limits, token: str | None) -> FastAPI:
    roles = forecaster.fitted.schema.layout.roles
    shown = bodies.examples(forecaster.fitted)
    worker = ThreadPoolExecutor(1)
    registry = prometheus.CollectorRegistry()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        worker.submit(streams.close).result()
        worker.shutdown()

    app = FastAPI(title="longcast", version=longcast.__version__, lifespan=lifespan, redoc_url=None)
    app.add_middleware(Gatekeeper, limits=limits, token=token)
    app.add_middleware(_Measured, registry=registry)
    app.add_exception_handler(RequestValidationError, _invalid)
    drifts = prometheus.Gauge("longcast_drift_ratio", "Recent error over usual error.", ["stream"], registry=registry)

    def example(kind: type[bodies.Body]) -> Any:
        return Body(openapi_examples={"this model": {"value": shown[kind]}})

    async def run(work: Callable[[], Answer]) -> Response:
        return await asyncio.get_running_loop().run_in_executor(worker, _answer, work)

    def table(rows: bodies.Records | None) -> pd.DataFrame | None:
        return None if rows is None else pd.DataFrame(rows)

    def check_size(rows: bodies.Records | None, stream: Stream | None = None, horizon: int | None = None) -> None:
        names = [find_column(pd.DataFrame(rows[:1]), name) for name in roles.id] if rows else []
        labels = {joined(row.get(name) for name in names) for row in rows or ()}
        series = len(labels) if stream is None else len(stream) + sum(name not in stream.labels for name in labels)
        if series > limits.max_series:
            raise Refused(
                413, f"That makes {series:,} series, and this server takes {limits.max_series:,}. Send fewer."
            )
        steps = horizon or forecaster.horizon
        if steps > MOST_HORIZONS * forecaster.horizon or series * steps * len(roles.target) > MOST_ROWS:
            raise Refused(413, f"horizon may be {MOST_HORIZONS} times the model's, and an answer {MOST_ROWS:,} rows.")

    def opened(name: str) -> Stream:
        if name not in streams.open:
            raise Refused(404, f"There is no stream {name!r}. Start it with PUT and a history.")
        return streams.open[name]

    def status(name: str) -> Answer:
        return {"series": len(opened(name)), "drift": asdict(opened(name).drift)}

    @app.get("/health")
    async def health() -> Answer:
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics() -> Response:
        drifts.clear()
        for name, stream in list(streams.open.items()):
            drifts.labels(name).set(stream.drift.ratio)
        return Response(prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    @app.post("/forecast")
    async def forecast(body: Annotated[bodies.ForecastBody, example(bodies.ForecastBody)]) -> Response:
        """Forecast from the end of each series in `history`."""

        def work() -> Answer:
            check_size(body.history, horizon=body.horizon)
            result = forecaster.predict(table(body.history), table(body.future), horizon=body.horizon)
            return _published(result)

        return await run(work)

    @app.post("/explain")
    async def explain(body: Annotated[bodies.ExplainBody, example(bodies.ExplainBody)]) -> Response:
        """One table of the explanation of that forecast."""

        def work() -> Answer:
            check_size(body.history)
            return {body.show: records(getattr(forecaster.explain(table(body.history), table(body.future)), body.show))}

        return await run(work)

    @app.put("/streams/{name}")
    async def start(name: Name, body: Annotated[bodies.StartBody, example(bodies.StartBody)]) -> Response:
        """Start a stream from a history. One that exists must be deleted first."""

        def work() -> Answer:
            if name in streams.open:
                raise Refused(409, f"The stream {name!r} exists. Send rows to it, or delete it first.")
            if len(streams.open) >= limits.max_streams:
                raise Refused(429, f"This server holds {limits.max_streams:,} streams already. Delete one.")
            check_size(body.history)
            streams.put(name, forecaster.stream(table(body.history), adapt=body.adapt, threshold=body.threshold))
            return status(name)

        return await run(work)

    @app.post("/streams/{name}/rows")
    async def update(name: Name, body: Annotated[bodies.UpdateBody, example(bodies.UpdateBody)]) -> Response:
        """Add or correct rows. Sending them twice does no harm."""

        def work() -> Answer:
            check_size(body.rows, opened(name))
            streams.update(name, body.rows)
            return status(name)

        return await run(work)

    @app.post("/streams/{name}/forecast")
    async def stream_forecast(
        name: Name, body: Annotated[bodies.StreamForecastBody | None, example(bodies.StreamForecastBody)] = None
    ) -> Response:
        """Forecast from the rows so far."""

        def work() -> Answer:
            asked = body or bodies.StreamForecastBody()
            check_size(None, opened(name), asked.horizon)
            result = opened(name).predict(table(asked.future), horizon=asked.horizon, series=asked.series)
            return _published(result)

        return await run(work)

    @app.get("/streams/{name}")
    async def describe(name: Name) -> Response:
        """How many series it holds, and whether it drifts."""
        return await run(lambda: status(name))

    @app.delete("/streams/{name}")
    async def delete(name: Name) -> Response:
        def work() -> Answer:
            opened(name)
            streams.delete(name)
            return {}

        return await run(work)

    return app


def _published(result: Forecast) -> Answer:
    left_out = {} if result.is_whole else {"left_out": records(result.left_out)}
    return {"forecast": records(result.to_pandas()), **left_out}


def _answer(work: Callable[[], Answer]) -> Response:
    with warnings.catch_warnings(record=True, action="always", category=LongcastWarning) as caught:
        try:
            answer = work()
        except Refused as refusal:
            return refusal.response()
        except (LongcastError, sqlite3.Error) as error:
            if isinstance(error, sqlite3.Error) or isinstance(error.__cause__, OSError):
                return Refused(
                    507, "The state folder cannot be written. Free some space, and send this again."
                ).response()
            return Refused(422, str(error)).response()
    return JSONResponse(answer | {"warnings": [str(w.message) for w in caught if w.category is LongcastWarning]})


async def _invalid(request: Request, error: Exception) -> Response:
    """One sentence, as for every other mistake. FastAPI's own answer would repeat the whole body."""
    assert isinstance(error, RequestValidationError)
    first = error.errors()[0]
    return Refused(422, f"{'.'.join(map(str, first['loc'][:4]))}: {first['msg']}").response()


class _Measured:
    def __init__(self, app: ASGIApp, registry: prometheus.CollectorRegistry) -> None:
        self.app = app
        self.seconds = prometheus.Histogram(
            "longcast_request_seconds", "The time to answer, with the wait.", ["route", "status"], registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def measured(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "none")
                self.seconds.labels(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        await self.app(scope, receive, measured)
