"""uvicorn's HTTP protocol, changed to drop clients that stall and to ignore upgrades that we don't take.

uvicorn times only the silence between requests. Here each connection has one slow timer, which looks at what
the connection is waiting for, so a request itself sets none.

httptools stops reading any request that offers an upgrade at the end of its headers, so its body is lost.
Java's HttpClient offers `h2c` on every `http://` URL.
"""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from math import inf
from typing import Any, Literal

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gateway.api.azure import plain_path
from gateway.api.one_write import OneWrite
from translators.surfaces.responses import SURFACE

PATIENCE = 60.0  # Headers must arrive in this many seconds, and a body's pace is judged over as many.
MIN_RATE = 1024  # A body must be sent, and a finished reply read, at this many bytes a second.
MAX_HEAD = 1 << 20
_LOOKS = 4  # The timer fires this many times in each period.
_CONNECTION = (b"connection", b"proxy-connection")  # The parser finds an offer in either header.


@dataclass(slots=True)
class _Wait:
    """What a client owes us, and how far it had got when the current period began."""

    what: Literal["headers", "body", "reading"]
    request: int
    progress: int = 0
    patience: float = inf
    looks: int = 0


class HttpProtocol(HttpToolsProtocol):
    _timer: asyncio.TimerHandle
    _wait: _Wait | None = None
    _requests = 0
    _received = 0
    _head_size = 0
    _on_lost: Callable[[], None] | None = None
    _is_lost = False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._timer = self.loop.call_later(PATIENCE / _LOOKS, self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)
        self._is_lost, self.scope, self.cycle = True, None, None  # type: ignore[assignment]  # They lead back here.
        self.watch(self._on_lost)

    def watch(self, on_lost: Callable[[], None] | None) -> None:
        """Have this called when the connection is lost, or at once if it has been. None calls nothing."""
        self._on_lost = on_lost
        if on_lost and self._is_lost:
            on_lost()
        elif on_lost:
            self.flow.resume_reading()  # Only a read shows that the client has closed its end.

    def handle_websocket_upgrade(self) -> None:
        self._timer.cancel()  # A WebSocket has limits of its own.
        super().handle_websocket_upgrade()

    def on_headers_complete(self) -> None:
        self._requests += 1
        self._head_size = 0
        self.scope["connection"] = self  # type: ignore[typeddict-unknown-key]
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        """uvicorn copies a body into a bytearray and out again, which a piece that comes alone can skip."""
        if not self.cycle.body:
            self.cycle.body = b""  # type: ignore[assignment]
        elif not isinstance(self.cycle.body, bytearray):
            self.cycle.body = bytearray(self.cycle.body)  # Adding many pieces to bytes would be quadratic.
        super().on_body(body)

    def one_write(self) -> AbstractContextManager[None]:
        """Join what the current request sends in this block, unless it would have to wait for its client."""
        return OneWrite(self.cycle) if self.cycle and not self.flow.write_paused else nullcontext()

    def await_reading(self, patience: float | None) -> None:
        """Judge the reading of the reply that was just written over this period. None waits for ever."""
        if self.transport.get_write_buffer_size() and (wait := self._waiting_for()):
            self._timer.cancel()
            self._watch(wait, patience or inf)

    def _waiting_for(self) -> _Wait | None:
        cycle = self.cycle
        if cycle and cycle.response_started and not cycle.response_complete:
            return None  # `Exchange` times a send that has to wait.
        if unread := self.transport.get_write_buffer_size():
            return _Wait("reading", self._requests, -unread)
        if not cycle or cycle.response_complete:
            return None if self.timeout_keep_alive_task else _Wait("headers", self._requests)
        if cycle.more_body and not (self.flow.read_paused or cycle.waiting_for_100_continue):
            return _Wait("body", self._requests, self._received)
        return None

    def _look(self) -> None:
        before, now = self._wait, self._waiting_for()
        if not (before and now and (before.what, before.request) == (now.what, now.request)):
            return self._watch(now, PATIENCE)
        before.looks += 1
        if before.looks < _LOOKS or before.patience == inf:
            self._watch(before, before.patience)
        elif now.progress - before.progress >= MIN_RATE * before.patience:
            self._watch(now, before.patience)
        else:
            self.transport.abort()  # Closing would wait for the client to read.

    def _watch(self, wait: _Wait | None, patience: float) -> None:
        self._wait = wait
        if wait:
            wait.patience = patience
        self._timer = self.loop.call_later((PATIENCE if patience == inf else patience) / _LOOKS, self._look)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._received += len(data)
        self._feed(data)
        if self.scope and "method" not in self.scope:  # The headers have begun, and not ended.
            self._head_size += len(data)
            if self._head_size > MAX_HEAD and not self.transport.is_closing():
                self.send_400_response(f"The headers are over the limit of {MAX_HEAD} bytes.")

    def _feed(self, data: bytes) -> None:
        while data:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserError:
                self.logger.warning(message := "Invalid HTTP request received.")
                return self.send_400_response(message)
            except HttpParserUpgrade as upgrade:
                if not self._should_upgrade():  # This is a CONNECT, which the app is already refusing.
                    return
                if self._opens_socket():
                    return self.handle_websocket_upgrade()
                data = self._head_without_offer() + data[upgrade.args[0] :]
                self.parser = HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # uvicorn does the same.

    def _should_upgrade(self) -> bool:
        """uvicorn asks only once the parser has seen an upgrade, and leaves the request alone on a yes."""
        return any(name in _CONNECTION and b"upgrade" in value.lower() for name, value in self.headers)

    def _opens_socket(self) -> bool:
        path = plain_path(self.url.partition(b"?")[0].decode("latin-1"))
        return (self.scope["method"], path) == ("GET", SURFACE.path) and super()._should_upgrade()

    def _head_without_offer(self) -> bytes:
        """`Upgrade` itself stays, so that a route can tell a WebSocket client to use HTTP."""
        method, version = self.scope["method"].encode(), self.scope["http_version"].encode()
        lines = [b"%b %b HTTP/%b" % (method, self.url, version)]
        for name, value in self.headers:
            kept = value.lower().replace(b"upgrade", b"ignored") if name in _CONNECTION else value
            lines.append(b"%b: %b" % (name, kept))
        return b"\r\n".join([*lines, b"", b""])
