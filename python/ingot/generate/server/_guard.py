"""What every request passes: who may ask, how much, and whether they are still there."""

import asyncio
import contextlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ingot.generate.server._errors import ApiError
from ingot.generate.server._metrics import Metrics

_LARGEST_BODY = 8 << 20
_SECONDS_FOR_BODY = 60
# As nginx counts them.
_CLIENT_LEFT = 499


class Visit:
    """A request that has been let in. What it holds is freed however it ends."""

    def __init__(self, guard: "Guard", cleanup: contextlib.ExitStack) -> None:
        self.body = b""
        self.cleanup = cleanup
        self._guard, self._places = guard, 0
        cleanup.callback(self.hold_places, 0)

    def hold_places(self, count: int) -> None:
        """It then has so many in the queue, until it ends."""
        guard, more = self._guard, count - self._places
        if count > guard.places:
            raise ApiError(400, f"a request may ask for at most {guard.places} choices", "n")
        if guard.taken + more > guard.places:
            raise ApiError(429, "the queue is full; try again later", code="rate_limit_exceeded")
        guard.taken += more
        self._places = count


def visit_of(request: Request) -> Visit:
    visit: Visit = request.scope["visit"]
    return visit


async def _read_body(request: Request) -> bytes:
    too_large = ApiError(413, f"the body is past the limit of {_LARGEST_BODY >> 20} MiB")
    if int(request.headers.get("content-length", 0)) > _LARGEST_BODY:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_FOR_BODY):
            async for part in request.stream():
                body += part
                if len(body) > _LARGEST_BODY:
                    raise too_large
    except TimeoutError:
        raise ApiError(408, f"the body took over {_SECONDS_FOR_BODY} seconds to arrive") from None
    return bytes(body).removeprefix(b"\xef\xbb\xbf")


class Guard:
    """`local_name` is what the user called the address, if that is on loopback."""

    def __init__(
        self, app: ASGIApp, key: str | None, local_name: str | None, places: int, metrics: Metrics
    ) -> None:
        self._app, self._local_name, self._metrics = app, local_name, metrics
        self._key = key and key.strip().encode(errors="surrogateescape")
        self.places, self.taken = places, 0

    def _is_local(self, url: str) -> bool:
        try:
            name = urlsplit(url).hostname or ""
            return name in ("localhost", self._local_name) or ipaddress.ip_address(name).is_loopback
        except ValueError:
            return False

    def _check_caller(self, headers: Headers, path: str) -> None:
        # Any web page can make a browser call loopback, directly or under a name of the page's own.
        hosts = [f"//{x}" for x in headers.getlist("host")]
        if self._local_name and not all(map(self._is_local, hosts + headers.getlist("origin"))):
            raise ApiError(403, "the Host or the Origin is not this machine")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if (
            self._key
            and path != "/health"
            and not (
                scheme.lower() == "bearer"
                and hmac.compare_digest(given.encode("latin-1"), self._key)
            )
        ):
            raise ApiError(401, "the API key is missing or wrong", code="invalid_api_key")

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        self._check_caller(request.headers, scope["path"])
        with contextlib.ExitStack() as cleanup:
            # With this key, the router raises its errors in place of answering them.
            scope["app"] = self
            visit = scope["visit"] = Visit(self, cleanup)
            if request.method == "POST":
                visit.hold_places(1)
            visit.body = await _read_body(request)
            answering = asyncio.ensure_future(self._app(scope, receive, send))
            leaving = asyncio.ensure_future(receive())
            try:
                await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            finally:
                answering.cancel()
                leaving.cancel()
            await asyncio.wait([answering])
            if not answering.cancelled():
                answering.result()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, is_complete = 0, False

        async def note_and_send(message: Message) -> None:
            nonlocal status, is_complete
            status = message.get("status", status)
            is_complete = "body" in message and not message.get("more_body")
            await send(message)
            # Otherwise a stream with a backlog wouldn't notice that its client has left.
            if message.get("more_body"):
                await asyncio.sleep(0)

        try:
            await self._answer(scope, receive, note_and_send)
        except ClientDisconnect:
            pass
        except Exception as error:
            response = ApiError.of(error).response()
            if status == 0:
                await response(scope, receive, note_and_send)
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.requests.labels(route, status if is_complete else _CLIENT_LEFT).inc()
