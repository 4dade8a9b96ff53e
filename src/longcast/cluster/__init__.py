"""Ray as the engine: fits with Ray Train, forecasts with Ray Data. Ray is imported only once it is asked for."""

import logging
import os
import socket
from collections.abc import Iterator, MutableMapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from longcast.engine import ENGINE
from longcast.errors import LongcastError, needing

log = logging.getLogger("longcast")
CONNECT_SECONDS, PORT = 5, 6379
NICENESS = "RAY_worker_niceness"


@contextmanager
def on_ray(address: str = "local", *, workers: int | None = None) -> Iterator[None]:
    """Within this, every forecaster fits, predicts and backtests on Ray.

    `address` is "local" for an instance of its own on the loopback address, "auto" for the cluster that this machine
    belongs to, or a head node's "host:port". `workers` is by default one for each GPU, or else for each node.
    A process that has already called `ray.init` keeps its connection.
    """
    if workers is not None and workers < 1:
        raise LongcastError(f"workers={workers} is not valid. Give 1 or more.")
    with needing("ray", "Ray"):
        import ray
        import ray.data

        from longcast.cluster.ray_engine import RayEngine
        from longcast.cluster.resources import Resources
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(_connected(address))
        for chatty in map(logging.getLogger, ("ray.data", "ray.train")):
            stack.callback(chatty.setLevel, chatty.level)
            chatty.setLevel(logging.ERROR)
        resources = Resources.of_cluster(workers)
        log.info("Running on Ray with %d workers.", resources.workers)
        stack.callback(ENGINE.reset, ENGINE.set(partial(RayEngine, resources=resources)))
        yield


@contextmanager
def _connected(address: str) -> Iterator[None]:
    import ray

    with ExitStack() as stack:

        def override(settings: MutableMapping[str, Any], **values: Any) -> None:
            stack.enter_context(_overridden(settings, values))

        constants = _ray_constants()
        override(os.environ, RAY_USAGE_STATS_ENABLED="0")
        override(constants, NUM_REDIS_GET_RETRIES=1)
        options = {}
        if address == "local":  # Ray has no public switch that keeps it off the network
            if "ENABLE_RAY_CLUSTER" not in constants:
                raise LongcastError(
                    f"Ray {ray.__version__} cannot be kept to the loopback address. Install Ray 2.61, or start it "
                    "yourself with ray.init() or `ray start --head`."
                )
            override(constants, ENABLE_RAY_CLUSTER=False)
            override(os.environ, **{constants["ENABLE_RAY_CLUSTERS_ENV_VAR"]: "0"})
            if NICENESS not in os.environ:  # or any other busy program would starve the workers
                override(os.environ, **{NICENESS: "0"})
            options = {"include_dashboard": False}
        elif address != "auto":
            address = _reachable(address)
        stack.callback(ray.shutdown)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise LongcastError(f"Cannot use Ray at {address!r}: {error}") from None
        yield


def _ray_constants() -> dict[str, Any]:
    """They are private, so another version may lack them."""
    try:
        from ray._private import ray_constants
    except ImportError:
        return {}
    return vars(ray_constants)


@contextmanager
def _overridden(settings: MutableMapping[str, Any], values: dict[str, Any]) -> Iterator[None]:
    before = {name: settings[name] for name in values if name in settings}
    settings.update(values)
    try:
        yield
    finally:
        for name in values:
            settings.pop(name, None)
        settings.update(before)


def _reachable(address: str) -> str:
    """Ray itself would keep trying for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port or PORT
        if "/" in address or not host:
            raise ValueError("it is not host:port")
        socket.create_connection((host, port), CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise LongcastError(
            f"Cannot reach a Ray cluster at {address!r}: {getattr(error, 'strerror', None) or error}. "
            "Give the address that `ray start --head` printed, or 'local' to run on this machine."
        ) from None
    return address if parts.port else f"{address}:{PORT}"
