"""Refuses, before any work is done, a request that is not allowed or for which there is no room."""

import asyncio
import ipaddress
import secrets
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from relspace.apps.service.schemas import MOST_BODY_BYTES, MOST_REQUESTS

BODY_SECONDS = 30
TOO_LARGE = f"the body is larger than the limit of {MOST_BODY_BYTES:,} bytes; send it in parts"


class Refusal(Exception):
    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        self.response = JSONResponse({"detail": detail}, status, headers)


def names_this_machine(host: str) -> bool:
    name = host.rpartition(":")[0] if host.rpartition(":")[2].isdigit() else host
    try:
        return name.lower() == "localhost" or ipaddress.ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return False


class Guard:
    """`public` are the starts of the paths that hold none of the user's data."""

    def __init__(self, app: ASGIApp, token: str | None, public: Collection[str]) -> None:
        self._app, self._token, self._public = app, token, tuple(public)
        self._active = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        self._active += 1
        try:
            self._admit(scope, Headers(scope=scope))
            if scope["method"] == "POST":
                receive = await _buffered(receive)
        except Refusal as refusal:
            return await refusal.response(scope, receive, send)
        else:
            return await self._app(scope, receive, send)
        finally:
            self._active -= 1

    def _admit(self, scope: Scope, headers: Headers) -> None:
        if self._token is None:
            # A web site can point its own name at this machine, and would then be let in.
            if not names_this_machine(headers.get("host", "")):
                raise Refusal(403, "without a token, the service answers only to localhost")
            if not names_this_machine(headers.get("origin", "//localhost").partition("//")[2]):
                raise Refusal(403, "without a token, the service answers no page from another machine")
        elif scope["method"] == "POST" or not (
            scope["path"] == "/" or scope["path"].startswith(self._public)
        ):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), self._token.encode()):
                raise Refusal(
                    401, "send the token as `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"}
                )
        if scope["method"] == "POST":
            if int(headers.get("content-length", 0)) > MOST_BODY_BYTES:
                raise Refusal(413, TOO_LARGE)
            if self._active > MOST_REQUESTS:
                raise Refusal(503, f"{MOST_REQUESTS} requests are waiting; try again", {"Retry-After": "1"})
            if not headers.get("content-type", "").lower().startswith("application/json"):
                raise Refusal(415, "send JSON, with the header `Content-Type: application/json`")


async def _buffered(receive: Receive) -> Receive:
    """Reads the body, which need not have stated its length, and gives it out again."""
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while more:
                message = await receive()
                body += message.get("body", b"")
                more = message.get("more_body", False)
                if len(body) > MOST_BODY_BYTES:
                    raise Refusal(413, TOO_LARGE)
    except TimeoutError:
        raise Refusal(408, f"the body did not arrive within {BODY_SECONDS} seconds") from None
    unread = [{**message, "body": bytes(body)}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
