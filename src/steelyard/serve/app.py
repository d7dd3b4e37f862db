"""The routes. One thread does all work on the model and the store, in the order of arrival."""

import asyncio
import json
import re
import sys
import time
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from typing import Any, TypeVar

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from steelyard.errors import warnings_sent_to
from steelyard.serve.guard import check_caller, discard_body, read_body
from steelyard.serve.inputs import Refusal
from steelyard.serve.openapi import MOST_REASONS, describe, openapi
from steelyard.serve.service import DecisionService
from steelyard.serve.store import StoreError

T = TypeVar("T")
MOST_REQUESTS = 1000
#: They tell nothing of the model's columns or of any row, so they need no token.
_OPEN_PATHS = ("/health", "/docs")
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}
_PAGE_RULES = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
)


class Application:
    """The service as an ASGI application."""

    def __init__(self, service: DecisionService, token: str) -> None:
        self._service, self._token, self._worker = service, token, ThreadPoolExecutor(1)
        self._page = files(__package__).joinpath("page.html").read_bytes()
        self._in_hand = 0
        self._routes: dict[str, tuple[str, Callable[[Request], Awaitable[Response]]]] = {
            "/decide": ("POST", self._decide),
            "/labels": ("POST", self._labels),
            "/health": ("GET", self._health),
            "/model": ("GET", self._model),
            "/metrics": ("GET", self._metrics),
            "/openapi.json": ("GET", self._openapi),
            "/docs": ("GET", self._docs),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request, start = Request(scope, receive), time.perf_counter()
        path = scope["path"].rstrip("/") or "/docs"
        self._in_hand += 1
        try:
            response = await self._answer(request, path)
        except Exception as error:
            response = _refused(error)
            if response.status_code == 405:
                response.headers["Allow"] = self._routes[path][0]
        finally:
            self._in_hand -= 1
        if path in self._routes:
            self._service.metrics.answered(path, response.status_code, time.perf_counter() - start)
        if response.status_code not in (200, 408):
            await discard_body(request)
        await response(scope, receive, send)

    async def _answer(self, request: Request, path: str) -> Response:
        if path not in self._routes:
            raise Refusal(404, "There is no such route. /docs lists them.")
        check_caller(request, self._token, is_open=path in _OPEN_PATHS)
        method, route = self._routes[path]
        if request.method.replace("HEAD", "GET") != method:
            raise Refusal(405, f"Use {method} for {path}.")
        if self._in_hand > MOST_REQUESTS and path != "/health":
            raise Refusal(503, f"{MOST_REQUESTS:,} requests are waiting. Send it again later.")
        return await route(request)

    def work(self, task: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return asyncio.get_running_loop().run_in_executor(self._worker, _quietly, task, *arguments)

    async def _decide(self, request: Request) -> Response:
        reasons = request.query_params.get("reasons", "0")
        if not re.fullmatch("[0-9]{1,2}", reasons) or int(reasons) > MOST_REASONS:
            raise Refusal(422, f"reasons must be a whole number from 0 to {MOST_REASONS}.")
        return _json(await self.work(self._service.decide, await read_body(request), int(reasons)))

    async def _labels(self, request: Request) -> Response:
        steps, answer = self._service.label(await read_body(request)), None
        while so_far := await self.work(next, steps, None):
            answer = so_far
        return _json(json.dumps(answer))

    async def _health(self, request: Request) -> Response:
        # While all is well, this does not wait behind a large batch.
        store = self._service.store
        if store and store.is_failing and not await self.work(store.is_well):
            raise Refusal(503, "The store cannot be written.")
        return _json(json.dumps({"status": "ready", "model": self._service.model.checksum}))

    async def _model(self, request: Request) -> Response:
        return _json(json.dumps(await self.work(describe, self._service)))

    async def _metrics(self, request: Request) -> Response:
        text = await self.work(self._service.metrics.text)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _openapi(self, request: Request) -> Response:
        return _json(json.dumps(await self.work(openapi, self._service, bool(self._token))))

    async def _docs(self, request: Request) -> Response:
        return Response(self._page, 200, {"Content-Security-Policy": _PAGE_RULES}, "text/html")


def _quietly(task: Callable[..., T], *arguments: Any) -> T:
    """A warning may quote a row. What callers need to know is in their answers."""
    with warnings_sent_to():
        return task(*arguments)


def _json(text: str, status: int = 200) -> Response:
    return Response(text, status, _HEADERS.get(status), "application/json")


def _refused(error: Exception) -> Response:
    if isinstance(error, StoreError):
        print(error, file=sys.stderr, flush=True)
        error = Refusal(503, "The store cannot be written, so nothing was decided. Send it again.")
    if not isinstance(error, Refusal):
        # Its message may quote a row, so the log gets only its kind and its place.
        where = "".join(traceback.format_tb(error.__traceback__))
        print(f"{where}{type(error).__name__}", file=sys.stderr, flush=True)
        error = Refusal(500, "Steelyard has a fault. The service's log says where.")
    return _json(json.dumps(error.body()), error.status)
