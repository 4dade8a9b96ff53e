"""What the server refuses before it does any work: strangers, large bodies, and more requests than it can queue."""

import asyncio
import hmac
import ipaddress
from urllib.parse import urlsplit

from pydantic import PositiveFloat, PositiveInt
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longcast.settings import Settings

BODY_SECONDS = 30


class Limits(Settings):
    max_body_mb: PositiveFloat = 16
    max_series: PositiveInt = 10_000  # in a request, and in a stream
    max_streams: PositiveInt = 100
    max_queue: PositiveInt = 64


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Refused(Exception):
    def __init__(self, status: int, detail: str) -> None:
        self.status, self.detail = status, detail

    def response(self) -> JSONResponse:
        headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(self.status)
        return JSONResponse({"detail": self.detail}, self.status, headers)


class Gatekeeper:
    def __init__(self, app: ASGIApp, limits: Limits, token: str | None) -> None:
        self.app, self.limits, self.token, self.admitted = app, limits, token, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/health":
            return await self.app(scope, receive, send)
        queued = scope["path"] != "/metrics"  # which matter most under load
        self.admitted += queued
        try:
            self._check(Headers(scope=scope), queued)
            messages = [await self._body(receive)]
        except Refused as refusal:
            await refusal.response()(scope, receive, send)
        else:

            async def again() -> Message:
                return messages.pop() if messages else await receive()

            await self.app(scope, again, send)
        finally:
            self.admitted -= queued
        return None

    def _check(self, headers: Headers, queued: bool) -> None:
        if self.token:
            if not hmac.compare_digest(headers.get("authorization", "").encode(), f"Bearer {self.token}".encode()):
                raise Refused(401, "Send the header 'Authorization: Bearer' with the server's token.")
        # A web page can aim a browser at this machine, under the page's own name or from its own origin.
        elif not all(map(_is_local, (f"//{headers.get('host')}", headers.get("origin", "//localhost")))):
            raise Refused(403, "Without a token, the Host and Origin headers must name localhost. Set LONGCAST_TOKEN.")
        if queued and self.admitted > self.limits.max_queue:
            raise Refused(503, f"{self.limits.max_queue} requests are already waiting. Try again shortly.")
        self._check_size(int(headers.get("content-length", 0)))

    def _check_size(self, size: int) -> None:
        if size > self.limits.max_body_mb * 2**20:
            raise Refused(413, f"The body is larger than {self.limits.max_body_mb:g} MB. Send fewer rows at a time.")

    async def _body(self, receive: Receive) -> Message:
        body, more = bytearray(), True
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while more:
                    message = await receive()
                    body += message.get("body", b"")
                    more = message.get("more_body", False)
                    self._check_size(len(body))
        except TimeoutError:
            raise Refused(408, f"The body did not arrive within {BODY_SECONDS} seconds. Send it again.") from None
        return {"type": "http.request", "body": bytes(body)}


def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname)
    except ValueError:
        return False
