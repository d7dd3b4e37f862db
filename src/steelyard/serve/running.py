"""Listening, and stopping without cutting a request short."""

import gc
import socket
import warnings
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from steelyard.errors import InputError, SteelyardWarning
from steelyard.serve.app import build_app
from steelyard.serve.guard import SECONDS_FOR_A_BODY, TOKEN, is_loopback
from steelyard.serve.service import DecisionService

_MOST_CONNECTIONS = 1000


def check_exposure(host: str, token: str) -> None:
    if not (token or is_loopback(host)):
        raise InputError(
            f"--host {host!r} is not a loopback address, so other machines could call the "
            f"service. Set {TOKEN} to a long random text, for callers to send as a bearer token."
        )


def listen(
    desk: DecisionService, host: str, port: int, token: str, ready: Callable[[str], None]
) -> None:
    """Serve until SIGTERM or Ctrl-C. The port opens only once the desk is warm."""
    # A warning may quote a row. What callers need to know is in their answers.
    warnings.simplefilter("ignore", SteelyardWarning)
    config = uvicorn.Config(
        build_app(desk, token),
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=2 * SECONDS_FOR_A_BODY,
    )
    config.load()
    gc.freeze()  # Or each full collection would walk the libraries, which shows in the slowest 1%.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=config.backlog)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host} at port {port}: {error.strerror}. Name another --port or "
            "--host."
        ) from None
    with listener, suppress(KeyboardInterrupt):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
