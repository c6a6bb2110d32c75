"""One HTTP request and its reply, on raw ASGI."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext
from math import inf
from random import Random
from urllib.parse import parse_qs

import orjson
from starlette.types import Message, Receive, Scope, Send

from gateway.api.compression import read_encoding, unpack_whole
from gateway.api.http_protocol import HttpProtocol
from gateway.store.rows import new_token
from translators.errors import Failure
from translators.items import Json
from translators.surfaces import tags
from translators.surfaces.fields import read_body
from translators.surfaces.reply import openai_error
from translators.surfaces.surface import Surface

_SESSION_HEADERS = (b"x-claude-code-session-id", b"session-id", b"session_id", b"x-session-id")
_TAG_HEADERS = frozenset(name.encode() for name in tags.HEADERS)
JSON = b"application/json"
# Knowing a request's id gives access to nothing, and a system call would hand the GIL to the store's thread.
_not_secret = Random().randbytes


def new_request_id() -> str:
    return f"req_{new_token(_not_secret)}"


def client_left() -> Failure:
    return Failure(499, "cancelled", "The client left.")


def too_large(limit: int) -> Failure:
    return Failure(413, "request_too_large", f"The body is over the limit of {limit} bytes (max_body).")


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.receive = receive
        self.send = send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.id = new_request_id()
        self.extra_headers = [(b"x-request-id", self.id.encode())]
        self.started = False
        self.admitted = False  # From then on, its admission reports how it ends.
        self.received = 0.0  # This is when the whole body had arrived.
        self.versioned = scope["path"].startswith("/v1")
        self.deployment: str | None = None  # An Azure path names the model, whatever the body says.
        self.surface: Surface | None = None  # The client speaks this dialect. OpenAI's is the default.
        self.send_timeout: float | None = None  # A client that keeps a send waiting this long is dropped.
        self.blocked = False  # A send is waiting for the client to read.
        self._stop: Callable[[Failure], None] | None = None
        # A batch's line has no connection, and a WebSocket has another kind.
        connection = scope.get("connection")
        self._http = connection if isinstance(connection, HttpProtocol) else None

    def speaks(self, surface: Surface) -> None:
        self.surface = surface
        if surface.request_id_header:
            self.add_headers({surface.request_id_header: self.id})

    def admit(self, headers: dict[str, str]) -> None:
        """Note that the request was admitted, with these headers for its reply."""
        self.admitted = True
        if headers:
            self.add_headers(headers)

    def session(self) -> str | None:
        for name in _SESSION_HEADERS:
            if session := self.headers.get(name):
                return session[:200].decode(errors="replace")
        return None

    def tag_headers(self) -> dict[str, str]:
        if self.headers.keys().isdisjoint(_TAG_HEADERS):
            return {}
        return {
            name: self.list_header(name).encode("latin-1").decode(errors="replace") for name in tags.HEADERS
        }

    def header(self, name: str) -> str:
        return self.headers.get(name.lower().encode(), b"").decode(errors="replace")

    def list_header(self, name: str) -> str:
        """A header whose values can come on several lines."""
        wanted = name.encode()
        return b",".join([value for key, value in self.scope["headers"] if key == wanted]).decode("latin-1")

    def query(self, name: str, keep_blank: bool = False) -> str | None:
        values: list[str] = parse_qs(self.scope["query_string"].decode("latin-1"), keep_blank).get(name, [])
        return values[-1] if values else None

    def path(self, name: str) -> str:
        value: str = self.scope["path_params"][name]
        return value

    def encoding(self) -> str | None:
        """How the body is compressed, if it is."""
        if b"content-encoding" not in self.headers:
            return None
        return read_encoding(self.list_header("content-encoding"))

    async def json(self, limit: int, optional: bool = False) -> Json:
        encoding = self.encoding()
        chunks = await self._chunks(limit)
        raw = b"".join(await unpack_whole(encoding, chunks, limit) if encoding else chunks)
        body = {} if optional and not raw else read_body(raw)
        if self.deployment:
            body["model"] = self.deployment
        return body

    async def _chunks(self, limit: int) -> list[bytes]:
        size = int(self.headers.get(b"content-length", 0))
        chunks: list[bytes] = []
        read = 0
        while max(size, read) <= limit:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise client_left()
            chunks.append(message["body"])
            read += len(chunks[-1])
            if not message.get("more_body") and read <= limit:
                self.received = asyncio.get_running_loop().time()
                return chunks
        raise too_large(limit)

    def drop_after(self, seconds: float | None) -> asyncio.TimerHandle:
        """Drop the connection unless the timer is cancelled. A drop wakes a waiting `receive` or `send`."""
        return asyncio.get_running_loop().call_later(seconds or inf, self.drop)

    async def until_disconnect(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass

    def watch(self, stop: Callable[[Failure], None] | None) -> None:
        """Have `stop` called if the client leaves or stops reading. None ends the watch.

        uvicorn neither cancels a handler nor fails a send, and waiting in `receive` would take a task.
        """
        self._stop = stop
        if self._http:
            self._http.watch(stop and self._left)

    def _left(self) -> None:
        if self._stop:
            self._stop(client_left())

    def start(
        self, status: int, content_type: bytes, headers: Iterable[tuple[bytes, bytes]] = ()
    ) -> Awaitable[None]:
        self.started = True
        headers = [(b"content-type", content_type), *headers, *self.extra_headers]
        return self._send({"type": "http.response.start", "status": status, "headers": headers})

    def write(self, body: bytes, more: bool) -> Awaitable[None]:
        return self._send({"type": "http.response.body", "body": body, "more_body": more})

    async def start_with(
        self,
        body: bytes,
        more: bool,
        status: int,
        content_type: bytes,
        headers: Iterable[tuple[bytes, bytes]],
    ) -> None:
        """`start` and the first `write`, in one packet."""
        with self._http.one_write() if self._http else nullcontext():
            await self.start(status, content_type, headers)
            await self.write(body, more)

    def _send(self, message: Message) -> Awaitable[None]:
        """A send waits only while the connection's buffer is full, so no other needs a timer."""
        must_wait = self._http and self._http.flow.write_paused
        return self._send_in_time(message) if must_wait else self.send(message)

    async def _send_in_time(self, message: Message) -> None:
        timer = asyncio.get_running_loop().call_later(self.send_timeout or inf, self._give_up)
        self.blocked = True
        try:
            await self.send(message)
        finally:  # A timer that is left running would drop a later request on this connection.
            self.blocked = False
            timer.cancel()

    def _give_up(self) -> None:
        if self._stop:
            self._stop(Failure(499, "cancelled", "The client stopped reading."))
        self.drop()

    def respond(self, body: bytes, content_type: bytes, status: int = 200) -> Awaitable[None]:
        return self.start_with(body, False, status, content_type, [(b"content-length", b"%d" % len(body))])

    def respond_json(self, body: Json, status: int = 200) -> Awaitable[None]:
        return self.respond(orjson.dumps(body), JSON, status)

    async def fail(self, failure: Failure, body: Json | None = None) -> None:
        self.add_headers(failure.headers)
        error_body = self.surface.error if self.surface else openai_error
        await self.respond_json(body or error_body(failure), failure.status)

    def add_headers(self, headers: dict[str, str]) -> None:
        self.extra_headers += [(name.encode(), value.encode()) for name, value in headers.items()]

    def drop(self) -> None:
        """Close the connection without waiting for the client to read. ASGI has no message for this."""
        if connection := self.scope.get("connection"):
            connection.transport.abort()

    def await_reading(self) -> None:
        """A send only fills a buffer, so the connection is told how long its client may leave that unread."""
        if self._http:
            self._http.await_reading(self.send_timeout)
