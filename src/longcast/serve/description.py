"""The server's description of itself: `/openapi.json`, and `/docs`, which shows it with no help from the internet."""

import gzip
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from longcast.serve.limits import TRUSTED

HERE = Path(__file__).parent
INTRODUCTION = (
    "Quantile forecasts from one saved model. A table is a JSON list of rows. `/forecast` takes a whole history; "
    "a **stream** keeps the history here, and takes new rows as they come."
)
WITH_TOKEN = " Press **Authorize** and give the server's token, to try the routes and to see examples for this model."
Asset = Literal["swagger-ui-bundle.js", "swagger-ui.css"]


def describe(app: FastAPI, *, has_token: bool) -> None:
    """Add the routes that describe the others. Anyone may read them, but only the trusted see the examples."""

    @cache
    def description(trusted: bool) -> dict[str, Any]:
        whole = deepcopy(app.openapi())
        whole["info"]["description"] = INTRODUCTION + WITH_TOKEN * has_token
        if has_token:
            whole["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
            whole["security"] = [{"token": []}]
        routes = (about for methods in whole["paths"].values() for about in methods.values())
        for body in (about["requestBody"]["content"]["application/json"] for about in routes if "requestBody" in about):
            whole["components"]["schemas"] |= body["schema"].pop("$defs", {})
            if not trusted:
                del body["examples"]
        return whole

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi(request: Request) -> Response:
        return JSONResponse(description(request.scope[TRUSTED]), headers={"Cache-Control": "no-store"})

    @app.get("/docs", include_in_schema=False)
    async def page() -> Response:
        return HTMLResponse((HERE / "docs.html").read_bytes())

    @app.get("/docs/{name}", include_in_schema=False)
    async def asset(name: Asset) -> Response:
        return Response(_unpacked(name), media_type="text/css" if name.endswith(".css") else "text/javascript")


@cache
def _unpacked(name: Asset) -> bytes:
    return gzip.decompress((HERE / "vendor" / f"{name}.gz").read_bytes())
