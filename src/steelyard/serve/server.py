"""Listening, and stopping without cutting a request short."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from threading import Lock, Thread, current_thread, main_thread
from typing import ClassVar

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from steelyard.errors import InputError
from steelyard.serve.app import MOST_REQUESTS, Application
from steelyard.serve.guard import SECONDS_FOR_A_BODY

_SECONDS_IDLE = 10


class _Connection(H11Protocol):
    """Closed if no request comes in time, or if it is the longest idle of too many.

    This is h11 because httptools drops the body of a request that offers `Upgrade: h2c`. Uvicorn's
    own timer starts only after a first answer, and stops at any byte.
    """

    _idle: ClassVar[dict["_Connection", asyncio.TimerHandle]] = {}

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > MOST_REQUESTS:
            while self._idle and not next(iter(self._idle))._close_if_idle():
                pass
        self._start_waiting()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._start_waiting()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_waiting()

    def _start_waiting(self) -> None:
        self._stop_waiting()
        self._idle[self] = self.loop.call_later(_SECONDS_IDLE, self._close_if_idle)

    def _stop_waiting(self) -> None:
        if timer := self._idle.pop(self, None):
            timer.cancel()

    def _close_if_idle(self) -> bool:
        self._stop_waiting()
        is_idle = self.cycle is None or self.cycle.response_complete
        if is_idle:
            self.transport.close()
        return is_idle


def listen(application: Application, host: str, port: int, ready: Callable[[str], None]) -> None:
    """Serve until SIGTERM or Ctrl-C. The port opens only once the service is warm."""
    config = uvicorn.Config(
        application,
        http=_Connection,
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=_SECONDS_IDLE,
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


def on_hangup(task: Callable[[], None]) -> None:
    """Run the task at each SIGHUP, one at a time, while requests go on."""
    turn = Lock()

    def run() -> None:
        with turn:
            task()

    if hasattr(signal, "SIGHUP") and current_thread() is main_thread():
        signal.signal(signal.SIGHUP, lambda *_: Thread(target=run, daemon=True).start())
