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
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from steelyard.serve.bodies import Refusal
from steelyard.serve.guard import check_caller, read_body
from steelyard.serve.openapi import MOST_REASONS, describe, openapi
from steelyard.serve.service import DecisionService
from steelyard.serve.store import StoreError

_Route = Callable[[Request], Awaitable[Response]]
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}
_PAGE_RULES = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
)


def build_app(desk: DecisionService, token: str) -> FastAPI:
    app, worker = FastAPI(openapi_url=None), ThreadPoolExecutor(1)
    contract = json.dumps(openapi(desk, bool(token)))
    page = files(__package__).joinpath("page.html").read_bytes()

    def work(task: Callable[..., Any], *arguments: Any) -> Awaitable[Any]:
        return asyncio.get_running_loop().run_in_executor(worker, task, *arguments)

    def route(method: str, *paths: str, is_open: bool = False) -> Callable[[_Route], None]:
        def add(answer: _Route) -> None:
            async def guarded(request: Request) -> Response:
                start = time.perf_counter()
                try:
                    check_caller(request, token, is_open)
                    response = await answer(request)
                except Exception as error:
                    response = _refused(error)
                desk.gauges.answered(paths[0], response.status_code, time.perf_counter() - start)
                return response

            for path in paths:
                app.add_route(path, guarded, [method])

        return add

    @route("POST", "/decide")
    async def decide(request: Request) -> Response:
        reasons = request.query_params.get("reasons", "0")
        if not re.fullmatch("[0-9]{1,2}", reasons) or int(reasons) > MOST_REASONS:
            raise Refusal(422, f"reasons must be a whole number from 0 to {MOST_REASONS}.")
        return _json(await work(desk.decide, await read_body(request), int(reasons)))

    @route("POST", "/labels")
    async def labels(request: Request) -> Response:
        return _json(json.dumps(await work(desk.label, await read_body(request))))

    @route("GET", "/health", is_open=True)
    async def health(request: Request) -> Response:
        # While all is well, this does not wait behind a large batch.
        if desk.store and desk.store.is_failing and not await work(desk.store.is_well):
            raise Refusal(503, "The store cannot be written.")
        return _json(json.dumps({"status": "ready", "model": desk.checksum}))

    @route("GET", "/model")
    async def model(request: Request) -> Response:
        return _json(json.dumps(await work(describe, desk)))

    @route("GET", "/metrics")
    async def metrics(request: Request) -> Response:
        return Response(await work(desk.gauges.text), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @route("GET", "/openapi.json")
    async def schema(request: Request) -> Response:
        return _json(contract)

    @route("GET", "/docs", "/", is_open=True)
    async def docs(request: Request) -> Response:
        return Response(page, 200, {"Content-Security-Policy": _PAGE_RULES}, "text/html")

    return app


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
