"""The routes. All parsing and forecasting runs on one worker thread, in the order of arrival: torch already uses every
core, no two requests can meet in a stream, and the thread that listens stays free to answer `/health`.
"""

import asyncio
import warnings
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Annotated, Any, get_type_hints

import prometheus_client as prometheus
from fastapi import Depends, FastAPI, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse

import longcast
from longcast.errors import LongcastError, LongcastWarning
from longcast.forecaster import Forecaster
from longcast.model.forecast import Forecast
from longcast.online.stream import Stream, Watch
from longcast.serve import answers, bodies
from longcast.serve.bodies import table
from longcast.serve.description import describe
from longcast.serve.journal import DiskError, Streams
from longcast.serve.limits import TRUSTED, Gatekeeper, Limits, Refused
from longcast.serve.metrics import StreamMetrics, Timed
from longcast.serve.sizes import Sizes

Answer = dict[str, Any]  # a frame in it becomes a list of rows
Work = Callable[..., Answer]


def make_app(forecaster: Forecaster, streams: Streams, limits: Limits, token: str | None) -> FastAPI:
    roles = forecaster.fitted.schema.layout.roles
    examples, sizes = bodies.examples(forecaster.fitted), Sizes(forecaster.fitted, limits.max_series)
    worker, scraper = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
    registry = prometheus.CollectorRegistry()
    registry.register(StreamMetrics(streams, roles.id))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        worker.submit(streams.close).result()
        worker.shutdown()
        scraper.shutdown()

    app = FastAPI(title="longcast", version=longcast.__version__, lifespan=lifespan, openapi_url=None)
    app.add_middleware(Gatekeeper, limits=limits, token=token)
    app.add_middleware(Timed, registry=registry)
    app.add_exception_handler(RequestValidationError, _invalid)
    describe(app, has_token=bool(token))

    def route(method: str, path: str, answer: type[answers.Answer]) -> Callable[[Work], Work]:
        """Serve a function on the worker. It may take the `name` in the path, and a `body` of the type it declares."""

        def add(work: Work) -> Work:
            kind = get_type_hints(work).get("body")

            def called(path_names: dict[str, str], content: bytes) -> Answer:
                return work(**path_names, **({"body": kind.parse(content)} if kind else {}))

            async def endpoint(request: Request) -> Response:
                given = called, request.path_params, await request.body()
                return await asyncio.get_running_loop().run_in_executor(worker, _answer, *given)

            app.add_api_route(
                path,
                endpoint,
                methods=[method],
                name=work.__name__,
                description=work.__doc__,
                tags=["streams" if path.startswith(("/streams", "/losses")) else "forecasts"],
                response_model=answer,
                responses={"default": {"model": answers.Problem, "description": "A refusal, which changed nothing."}},
                dependencies=[Depends(_named)] * ("{name}" in path),
                openapi_extra=kind and {"requestBody": kind.described(examples[kind])},
            )
            return work

        return add

    def opened(name: str) -> Stream:
        if name in streams.set_aside:
            raise Refused(410, streams.set_aside[name])
        if name not in streams.open:
            raise Refused(404, f"There is no stream {name!r}. Start it with PUT and a history.")
        if name in streams.losses:
            warnings.warn(streams.losses[name], LongcastWarning, stacklevel=1)
        return streams.open[name]

    def status(stream: Stream) -> Answer:
        return {"series": len(stream), "drift": asdict(stream.drift), "surprise_counts": stream.surprise_counts}

    @route("POST", "/forecast", answers.ForecastAnswer)
    def forecast(body: bodies.ForecastBody) -> Answer:
        """Forecast each series in `history`, and answer for its totals, peaks, chances or paths."""
        sizes.check_answer(sizes.check_series(body.history), body)
        return _published(forecaster.predict(table(body.history), **body.settings), body)

    @route("POST", "/explain", answers.ExplainAnswer)
    def explain(body: bodies.ExplainBody) -> Answer:
        """One table of the explanation of that forecast."""
        sizes.check_series(body.history)
        explanation = forecaster.explain(table(body.history), table(body.future), as_of=body.as_of)
        return {body.show: getattr(explanation, body.show)}

    @route("GET", "/streams", answers.StreamsAnswer)
    def list_streams() -> Answer:
        """The streams that serve, and any stored state that is missing."""
        return {"streams": sorted(streams.open), "set_aside": streams.set_aside, "losses": streams.losses}

    @route("PUT", "/streams/{name}", answers.Status)
    def start_stream(name: str, body: bodies.StartBody) -> Answer:
        """Start a stream from a history. One that serves must be deleted first."""
        if name in streams.open:
            raise Refused(409, f"The stream {name!r} exists. Send rows to it, or delete it first.")
        if len(streams.open) >= limits.max_streams:
            raise Refused(429, f"This server holds {limits.max_streams:,} streams already. Delete one.")
        sizes.check_series(body.history)
        watch = Watch(**body.model_dump(exclude={"history"}))
        streams.put(name, stream := Stream.start(forecaster.fitted, table(body.history), watch))
        return status(stream)

    @route("POST", "/streams/{name}/rows", answers.UpdateAnswer)
    def add_rows(name: str, body: bodies.UpdateBody) -> Answer:
        """Add or correct rows. All are taken, or none."""
        sizes.check_series(body.rows, before := opened(name))
        streams.update(name, body.rows, confirm=body.confirm, key=body.key)
        after = streams.open[name]
        brought = sum(after.surprise_counts.values()) - sum(before.surprise_counts.values())
        return status(after) | {"surprises": after.surprises.tail(brought) if brought else []}

    @route("POST", "/streams/{name}/forecast", answers.ForecastAnswer)
    def forecast_stream(name: str, body: bodies.StreamForecastBody) -> Answer:
        """Forecast from the rows so far, and answer for totals, peaks, chances or paths."""
        stream = opened(name)
        sizes.check_answer(len(stream if body.series is None or forecaster.hierarchy else body.series), body)
        return _published(stream.predict(**body.settings, series=body.series), body)

    @route("GET", "/streams/{name}", answers.Status)
    def describe_stream(name: str) -> Answer:
        """How many series it holds, whether it drifts, and how many surprises it has had."""
        return status(opened(name))

    @route("GET", "/streams/{name}/surprises", answers.SurprisesAnswer)
    def list_surprises(name: str) -> Answer:
        """The readings far outside their forecast, the lasting shifts and the stuck sensors, oldest first."""
        return {"surprises": opened(name).surprises}

    @route("GET", "/streams/{name}/drift", answers.DriftAnswer)
    def drift_by_series(name: str) -> Answer:
        """The drift of each series and target."""
        return {"drift": opened(name).drift_by_series}

    @route("POST", "/streams/{name}/drop", answers.Status)
    def drop_series(name: str, body: bodies.DropBody) -> Answer:
        """Forget some series. Rows that are sent for them later begin them afresh."""
        streams.save(name, stream := opened(name).copy().drop(body.series))
        return status(stream)

    @route("DELETE", "/streams/{name}", answers.Answer)
    def delete_stream(name: str) -> Answer:
        """Forget the whole stream."""
        if name not in streams.set_aside:
            opened(name)
        streams.delete(name)
        return {}

    @route("DELETE", "/losses", answers.Answer)
    def clear_losses() -> Answer:
        """Stop reporting the rows that were lost, once you have sent them again or given them up."""
        streams.clear_losses()
        return {}

    @app.get("/health", tags=["monitoring"], response_model_exclude_defaults=True)
    async def health(request: Request) -> answers.Health:
        """It needs no token, and does not wait for other requests."""
        damaged = streams.damaged
        return answers.Health(status="degraded" if damaged else "ok", damaged=damaged * request.scope[TRUSTED])

    @app.get("/metrics", tags=["monitoring"], response_class=PlainTextResponse)
    async def metrics() -> Response:
        """For Prometheus."""
        text = await asyncio.get_running_loop().run_in_executor(scraper, prometheus.generate_latest, registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

    return app


async def _named(name: Annotated[str, Path(max_length=200, openapi_examples={"demo": {"value": "demo"}})]) -> None:
    """Declares the name in a path, so that it is checked and described."""


def _published(result: Forecast, asked: bodies.Ahead) -> Answer:
    answer = {"forecast": result.to_pandas()} if asked.forecast else {}
    answer |= {name: getattr(result, name)(**dict(question)) for name, question in asked.questions.items()}
    return answer if result.is_whole else answer | {"left_out": result.left_out}


def _answer(work: Work, *given: object) -> Response:
    with warnings.catch_warnings(record=True, action="always", category=LongcastWarning) as caught:
        try:
            answer = work(*given)
        except Refused as refusal:
            return refusal.response()
        except LongcastError as error:
            of_disk = isinstance(error, DiskError) or isinstance(error.__cause__, OSError)
            return Refused(507 if of_disk else 422, str(error)).response()
    try:
        return answers.response(
            answer | {"warnings": [str(w.message) for w in caught if w.category is LongcastWarning]}
        )
    except OSError as error:
        return Refused(507, f"So large an answer waits on the disk: {error.strerror}. Ask for less.").response()


async def _invalid(request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    return bodies.refusal(error.errors()[0]).response()
