"""What the server refuses before it does any work: strangers, large bodies, and more requests than it can queue."""

import asyncio
import hmac
import ipaddress
import re
from urllib.parse import urlsplit

from pydantic import PositiveFloat, PositiveInt
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longcast.settings import Settings

BODY_SECONDS, SMALL_BODY = 30, 2**16  # small requests need no room in the queue, so large ones cannot shut them out
OPEN_TO_ALL = re.compile(r"/(health|openapi\.json|docs(/[^/]*)?)?")
TRUSTED = "longcast.trusted"  # in a request's scope: whether its sender may see the model's data


class Limits(Settings):
    max_body_mb: PositiveFloat = 16
    max_series: PositiveInt = 10_000  # in a request, and in a stream
    max_streams: PositiveInt = 100
    max_queue: PositiveInt = 64
    max_queue_mb: PositiveFloat = 256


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
        self.app, self.limits, self.token = app, limits, token
        self.waiting: dict[object, int] = {}  # the bytes of each request that has been admitted

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, ticket = Headers(scope=scope), object()
        stranger = self._stranger(headers)
        scope[TRUSTED] = stranger is None
        if OPEN_TO_ALL.fullmatch(scope["path"]) or (scope["path"] == "/metrics" and scope[TRUSTED]):
            return await self.app(scope, receive, send)  # these matter most under load, and read no body
        if stranger:
            return await stranger.response()(scope, receive, send)
        try:
            if len(self.waiting) >= self.limits.max_queue:
                raise Refused(503, f"{self.limits.max_queue} requests are already waiting. Try again shortly.")
            self._make_room(ticket, int(headers.get("content-length", 0)))
            messages = [await self._body(ticket, receive)]
        except Refused as refusal:
            self.waiting.pop(ticket, None)
            await refusal.response()(scope, receive, send)
        else:

            async def again() -> Message:
                return messages.pop() if messages else await receive()

            await self.app(scope, again, send)
        finally:
            self.waiting.pop(ticket, None)
        return None

    def _stranger(self, headers: Headers) -> Refused | None:
        if self.token:
            if not hmac.compare_digest(headers.get("authorization", "").encode(), f"Bearer {self.token}".encode()):
                return Refused(401, "Send the header 'Authorization: Bearer' with the server's token.")
        # A web page can aim a browser at this machine, under the page's own name or from its own origin.
        elif not all(map(_is_local, (f"//{headers.get('host')}", headers.get("origin", "//localhost")))):
            return Refused(403, "Without a token, the Host and Origin headers must name localhost. Set LONGCAST_TOKEN.")
        return None

    def _make_room(self, ticket: object, size: int) -> None:
        """For a body that has announced this size, or reached it."""
        if size > self.limits.max_body_mb * 2**20:
            raise Refused(413, f"The body is larger than {self.limits.max_body_mb:g} MB. Send fewer rows at a time.")
        others = sum(self.waiting.values()) - (own := self.waiting.get(ticket, 0))
        if size > max(own, SMALL_BODY) and others and others + size > self.limits.max_queue_mb * 2**20:
            raise Refused(503, f"{others / 2**20:,.0f} MB of requests are already waiting. Try again shortly.")
        self.waiting[ticket] = max(own, size)

    async def _body(self, ticket: object, receive: Receive) -> Message:
        body, more = bytearray(), True
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while more:
                    message = await receive()
                    body += message.get("body", b"")
                    more = message.get("more_body", False)
                    self._make_room(ticket, len(body))
        except TimeoutError:
            raise Refused(408, f"The body did not arrive within {BODY_SECONDS} seconds. Send it again.") from None
        return {"type": "http.request", "body": bytes(body)}


def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname)
    except ValueError:
        return False
