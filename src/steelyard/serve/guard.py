"""Who may call the service, and how much they may send."""

import asyncio
import ipaddress
from contextlib import suppress
from hashlib import sha256
from hmac import compare_digest
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request

from steelyard.errors import InputError
from steelyard.serve.inputs import MOST_BYTES, Refusal

TOKEN = "STEELYARD_TOKEN"
SECONDS_FOR_A_BODY = 30


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_exposure(host: str, token: str) -> None:
    if not (token or is_loopback(host)):
        raise InputError(
            f"--host {host!r} is not a loopback address, so other machines could call the "
            f"service. Set {TOKEN} to a long random text, for callers to send as a bearer token."
        )


def check_caller(request: Request, token: str, is_open: bool) -> None:
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if origin is not None and origin.partition("://")[2] != host:
        raise Refusal(403, "Requests from other sites' pages are refused.")
    # A page can point its own site's name at this machine, but it cannot know the token.
    if not token and host and not is_loopback(_name_in(host)):
        raise Refusal(403, f"Without {TOKEN}, the service answers only to a loopback name.")
    if token and not is_open:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        # Digests have one length, so the time does not tell the token's either.
        theirs, ours = sha256(given.strip().encode("latin-1")), sha256(token.encode())
        if not compare_digest(theirs.digest(), ours.digest()) or scheme.lower() != "bearer":
            raise Refusal(401, "Send the service's token as `Authorization: Bearer TOKEN`.")


async def read_body(request: Request) -> bytes:
    # A browser sends this type to another site only if that site agrees, and this one never does.
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind != "application/json":
        raise Refusal(415, "Send JSON, with `Content-Type: application/json`.")
    too_large = Refusal(413, f"The body is over {MOST_BYTES >> 20} MiB. Send fewer rows at once.")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    body, request.state.is_reading = bytearray(), True
    try:
        async with asyncio.timeout(SECONDS_FOR_A_BODY):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MOST_BYTES:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"The body did not arrive in {SECONDS_FOR_A_BODY} seconds.") from None
    return bytes(body)


async def discard_body(request: Request) -> None:
    """A caller that is still sending would get a reset in place of its refusal."""
    is_waiting = request.headers.get("expect", "").lower() == "100-continue"
    if hasattr(request.state, "is_reading") or not is_waiting:
        with suppress(TimeoutError, ClientDisconnect, RuntimeError):  # The last if it is all read.
            async with asyncio.timeout(SECONDS_FOR_A_BODY):
                async for _ in request.stream():
                    pass


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
