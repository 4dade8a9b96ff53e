"""Listening."""

import logging
import socket
from pathlib import Path

import uvicorn

from longcast.errors import LongcastError
from longcast.forecaster import load
from longcast.serve.app import make_app
from longcast.serve.journal import Journal, Streams
from longcast.serve.limits import Limits, is_loopback

log = logging.getLogger("longcast")
SHORTEST_TOKEN = 16


def serve(
    model: Path,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    state: Path | None = None,
    device: str = "auto",
    **limits: float,
) -> None:
    if (token or not is_loopback(host)) and len(token or "") < SHORTEST_TOKEN:
        raise LongcastError(
            f"Any host but 127.0.0.1 needs a token, and a token needs {SHORTEST_TOKEN} characters or more. "
            "Put a random one in the environment variable LONGCAST_TOKEN."
        )
    checked, forecaster = Limits(**limits), load(model, device=device)
    logging.getLogger("longcast").addFilter(lambda record: record.levelno > logging.INFO or record.funcName == "serve")
    app = make_app(forecaster, Journal(Path(state).expanduser(), device) if state else Streams(), checked, token)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise LongcastError(f"Cannot listen on {host}:{port}: {error}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an acknowledgement
    log.info("Serving %s on http://%s:%d, which describes itself at /docs.", model, host, listener.getsockname()[1])
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
