"""Listening."""

import logging
import socket
import sys
from pathlib import Path

import uvicorn

from longcast.errors import LongcastError
from longcast.forecaster import load
from longcast.serve.app import make_app
from longcast.serve.journal import Journal, Streams
from longcast.serve.limits import Limits, is_loopback

log = logging.getLogger("longcast")
SHORTEST_TOKEN = 16
TURN_SECONDS = (
    0.0005  # the listener waits a turn of the worker's after each read, and Python's own are ten times longer
)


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
    streams = Journal(Path(state).expanduser(), device) if state else Streams()
    app = make_app(forecaster, streams, checked, token)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise LongcastError(f"Cannot listen on {host}:{port}: {error}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an acknowledgement
    held = f" Streams found in {state}: {len(streams.open):,}." if state else ""
    address = f"http://{host}:{listener.getsockname()[1]}"
    log.info("Serving %s on %s, which describes itself at /docs.%s", model, address, held)
    sys.setswitchinterval(TURN_SECONDS)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
