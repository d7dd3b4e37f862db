"""The routes. Work on the model and the store is done in turn, in the order of arrival."""

import asyncio
import json
import re
import sys
import time
import traceback
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib.resources import files
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from steelyard.errors import warnings_sent_to
from steelyard.serve.guard import check_caller, discard_body, read_body
from steelyard.serve.inputs import Refusal
from steelyard.serve.labels import store_labels
from steelyard.serve.openapi import MOST_REASONS, describe, openapi
from steelyard.serve.performance import Performance
from steelyard.serve.service import DecisionService
from steelyard.serve.store import StoreError

T = TypeVar("T")
MOST_REQUESTS = 1000
#: Small requests that wait together are scored and stored together, in little more time than one.
_MOST_TOGETHER, _SMALL_BYTES = 16, 16_384
#: `/health` and `/metrics` wait no more seconds than this for the store and the figures.
_LONGEST_WAIT = 2
#: They tell nothing of the model's columns or of any row, so they need no token.
_OPEN_PATHS = ("/health", "/docs")
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}
_PAGE_RULES = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
)


class _Waiting(NamedTuple):
    body: bytes
    reasons: int
    answer: Future[str]

    @property
    def is_small(self) -> bool:
        return len(self.body) <= _SMALL_BYTES


class Application:
    """The service as an ASGI application, for HTTP alone."""

    def __init__(self, service: DecisionService, token: str) -> None:
        self._service, self._token, self._worker = service, token, ThreadPoolExecutor(1)
        self._performance, self._reader = Performance(service), ThreadPoolExecutor(1)
        self._turn = Lock()
        self._waiting: deque[_Waiting] = deque()
        self._page = files(__package__).joinpath("page.html").read_bytes()
        self._in_flight = 0
        self._routes: dict[str, tuple[str, Callable[[Request], Awaitable[Response]]]] = {
            "/decide": ("POST", self._decide),
            "/labels": ("POST", self._labels),
            "/health": ("GET", self._health),
            "/performance": ("GET", self._get_performance),
            "/model": ("GET", self._model),
            "/metrics": ("GET", self._metrics),
            "/openapi.json": ("GET", self._openapi),
            "/docs": ("GET", self._docs),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, start = Request(scope, receive), time.perf_counter()
        path = scope["path"].rstrip("/") or "/docs"
        self._in_flight += 1
        try:
            response = await self._answer(request, path)
        except Exception as error:
            response = _refused(error)
            if response.status_code == 405:
                response.headers["Allow"] = self._routes[path][0]
        finally:
            self._in_flight -= 1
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
        if self._in_flight > MOST_REQUESTS and path != "/health":
            raise Refusal(503, f"{MOST_REQUESTS:,} requests are waiting. Send it again later.")
        return await route(request)

    def submit(self, task: Callable[..., T], *arguments: Any) -> Future[T]:
        """For the thread that has the model and the store."""
        return self._worker.submit(self._in_turn, task, *arguments)

    def _in_turn(self, task: Callable[..., T], *arguments: Any) -> T:
        with self._turn:
            return _quietly(task, *arguments)

    def _work(self, task: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return asyncio.wrap_future(self.submit(task, *arguments))

    def close(self) -> None:
        """Finish what is in hand, before the store is closed."""
        self._reader.shutdown(cancel_futures=True)
        self._worker.shutdown()

    async def _decide(self, request: Request) -> Response:
        reasons = request.query_params.get("reasons", "0")
        if not re.fullmatch("[0-9]{1,2}", reasons) or int(reasons) > MOST_REASONS:
            raise Refusal(422, f"reasons must be a whole number from 0 to {MOST_REASONS}.")
        waiting = _Waiting(await read_body(request), int(reasons), Future())
        waiting.answer.set_running_or_notify_cancel()
        self._waiting.append(waiting)
        if not (self._service.store or self._service.shadow):
            await self._decide_here()
        if not waiting.answer.done():
            self.submit(self._decide_waiting)
            await asyncio.wrap_future(waiting.answer)
        return _json(waiting.answer.result())

    async def _decide_here(self) -> None:
        """With no disk to wait for, a small request takes less time than a change of threads."""
        await asyncio.sleep(0)  # Those that came with it may join.
        if self._turn.acquire(blocking=False):
            try:
                if self._waiting and self._waiting[0].is_small and not self._waiting[0].reasons:
                    _quietly(self._decide_waiting)
            finally:
                self._turn.release()

    def _decide_waiting(self) -> None:
        if not self._waiting:  # It went with an earlier one.
            return
        group = [self._waiting.popleft()]
        most = 1 if self._service.model.request_limits else _MOST_TOGETHER
        while len(group) < most and self._waiting and _go_together(group[0], self._waiting[0]):
            group.append(self._waiting.popleft())
        self._decide_together(group)
        try:
            self._service.follow_up()
        except Exception as error:
            _log_fault(error)

    def _decide_together(self, group: list[_Waiting]) -> None:
        try:
            texts = self._service.decide([x.body for x in group], group[0].reasons)
        except Exception as error:
            for waiting in group:
                if len(group) == 1 or isinstance(error, StoreError):
                    waiting.answer.set_exception(error)
                else:  # One request's fault is not the others'.
                    self._decide_together([waiting])
        else:
            for waiting, text in zip(group, texts, strict=True):
                waiting.answer.set_result(text)

    async def _labels(self, request: Request) -> Response:
        steps, answer = store_labels(self._service, await read_body(request)), None
        while so_far := await self._work(next, steps, None):
            answer = so_far
        return _json(json.dumps(answer))

    async def _health(self, request: Request) -> Response:
        store = self._service.store
        if store and (store.is_shared or store.is_failing):
            with suppress(TimeoutError):  # It must not wait behind a large batch.
                await asyncio.wait_for(self._work(self._service.check_store, store), _LONGEST_WAIT)
        if store and store.is_failing:
            raise Refusal(503, "The store cannot be written.")
        return _json(json.dumps({"status": "ready", "model": self._service.model.checksum}))

    async def _model(self, request: Request) -> Response:
        return _json(json.dumps(await self._work(describe, self._service)))

    async def _get_performance(self, request: Request) -> Response:
        await self._work(self._service.follow_up)
        figures = self._reader.submit(_quietly, self._performance.figures)
        return _json(json.dumps(await asyncio.wrap_future(figures)))

    async def _metrics(self, request: Request) -> Response:
        if self._performance.is_due():
            with suppress(TimeoutError, StoreError):
                await asyncio.wait_for(self._get_performance(request), _LONGEST_WAIT)
        text = await self._work(self._service.metrics.text, self._performance.latest)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _openapi(self, request: Request) -> Response:
        return _json(json.dumps(await self._work(openapi, self._service, bool(self._token))))

    async def _docs(self, request: Request) -> Response:
        return Response(self._page, 200, {"Content-Security-Policy": _PAGE_RULES}, "text/html")


def _go_together(one: _Waiting, other: _Waiting) -> bool:
    return one.reasons == other.reasons and one.is_small and other.is_small


def _quietly(task: Callable[..., T], *arguments: Any) -> T:
    """A warning may quote a row. What callers need to know is in their answers."""
    with warnings_sent_to():
        return task(*arguments)


def _json(text: str, status: int = 200) -> Response:
    return Response(text, status, _HEADERS.get(status), "application/json")


def _log_fault(error: Exception) -> None:
    """Its message may quote a row, so the log gets only its kind and its place."""
    where = "".join(traceback.format_tb(error.__traceback__))
    print(f"{where}{type(error).__name__}", file=sys.stderr, flush=True)


def _refused(error: Exception) -> Response:
    if isinstance(error, StoreError):
        print(error, file=sys.stderr, flush=True)
        error = Refusal(503, "The store cannot be written, so there is no answer. Send it again.")
    if not isinstance(error, Refusal):
        _log_fault(error)
        error = Refusal(500, "Steelyard has a fault. The service's log says where.")
    body = {"detail": str(error), "row": error.row, "column": error.column}
    return _json(json.dumps(body), error.status)
