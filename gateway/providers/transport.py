"""Send HTTP requests with aiohttp: no cap on connections, no cookies and no redirects."""

import asyncio
import socket
import ssl
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Protocol
from urllib.parse import unquote_to_bytes

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, StreamWriter
from yarl import URL

NETWORK_ERRORS = (aiohttp.ClientError, HttpProcessingError, OSError)
Body = bytes | AsyncIterator[bytes] | None
# The first probe follows a minute of silence, well within the idle limits of common NAT gateways.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}
_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_connect=10)
_NO_DEFAULTS = ("User-Agent", "Accept", "Accept-Encoding", "Content-Type")


class Content(Protocol):
    """A reply's body, decompressed."""

    async def readany(self) -> bytes:
        """Wait for some bytes, and return all that have come. None are left if it returns none."""

    def at_eof(self) -> bool: ...

    def exception(self) -> BaseException | None: ...


@dataclass(slots=True)
class Response:
    status: int
    headers: Mapping[str, str]
    content: Content
    on_release: Callable[[], object] = lambda: None

    def release(self) -> None:
        """Close the connection, unless the whole reply has arrived and it can be used again."""
        self.on_release()
        if error := self.content.exception():
            error.__traceback__ = None  # Its frames would hold this response, and the request, in a cycle.

    def header(self, name: str) -> str:
        """`name` is in lower case. aiohttp keeps bytes that are not UTF-8 in a form that JSON can't hold."""
        value = self.headers.get(name, "")
        return value if value.isascii() else value.encode(errors="surrogateescape").decode(errors="replace")

    async def read_up_to(self, limit: int) -> bytes:
        """The body, or a little more than `limit` bytes of it."""
        body = bytearray()
        while len(body) <= limit and (chunk := await self.content.readany()):
            body += chunk
        return bytes(body)


class _Protocol(ResponseHandler):
    """aiohttp resumes reading after every chunk, which runs its parser again, even if it never paused."""

    # This is never cleared, since the parser can act on a pause much later, and then waits to be resumed.
    _has_paused = False

    def pause_reading(self) -> None:
        self._has_paused = True
        super().pause_reading()

    def resume_reading(self, resume_parser: bool = True) -> None:
        if self._has_paused:
            super().resume_reading(resume_parser)


class Transport:
    """The connections that go through one proxy, or through none. Make it on the loop that will use it."""

    def __init__(self, context: ssl.SSLContext, proxy: URL | None) -> None:
        self._proxy = proxy and proxy.with_user(None)
        self._login = _login(proxy) if proxy else {}
        self._context = context
        self.connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=30, socket_factory=_probing_socket)
        self.connector._factory = partial(_Protocol, asyncio.get_running_loop())  # type: ignore[assignment]
        self._session = aiohttp.ClientSession(
            connector=self.connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_TIMEOUT,
            skip_auto_headers=_NO_DEFAULTS,
        )
        self._blank_request = lru_cache(1024)(partial(_blank_request, context))

    async def request(
        self, method: str, url: str, headers: dict[str, str], body: Body = None, tls_name: str | None = None
    ) -> Response:
        """Returns once the headers have come. The caller releases the response."""
        address = _parse(url)
        tunnels = address.scheme == "https"  # A tunnel's own headers would reach the provider.
        reply = await self._session.request(
            method,
            address,
            headers=headers if tunnels else headers | self._login,
            data=body,
            allow_redirects=False,
            proxy=self._proxy,
            proxy_headers=self._login if tunnels else None,
            ssl=self._context,
            server_hostname=tls_name,
        )
        return Response(reply.status, reply.headers, reply.content, reply.release)

    async def post(self, url: str, headers: dict[str, str], body: bytes) -> Response:
        """Like `request`, for the few addresses that nearly every request goes to.

        It writes to one of the session's connections itself, because a session's bookkeeping for redirects,
        cookies, tracing and streamed bodies takes a seventh of a small request's CPU.
        """
        if self._proxy:
            return await self.request("POST", url, headers, body)
        blank = self._blank_request(url)
        sent = blank.headers.copy()
        sent.update(headers)
        sent["Content-Length"] = str(len(body))
        connection = await self.connector.connect(blank, [], _TIMEOUT)
        try:
            protocol = connection.protocol
            assert protocol is not None
            protocol.set_response_params(read_until_eof=True)
            writer = StreamWriter(protocol, blank.loop)
            await writer.write_headers(f"POST {blank.url.raw_path_qs} HTTP/1.1", sent)
            await writer.write(body, drain=False)  # A provider may refuse a body before it has read it all.
            while True:
                message, content = await protocol.read()
                if message.code >= 200 or message.code == 101:  # Any other is an interim reply.
                    return Response(message.code, message.headers, content, partial(_release, connection))
        except BaseException:
            _release(connection, reusable=False)
            raise

    async def aclose(self) -> None:
        await self._session.close()


def _parse(url: str) -> URL:
    """httpx escapes only what it must. yarl would also undo escapes, which a cloud's signature covers."""
    import httpx

    return URL(str(httpx.URL(url)), encoded=True)


def _login(proxy: URL) -> dict[str, str]:
    """aiohttp would send an address's user and password in Latin-1, and raise if they don't fit it."""
    if not (proxy.raw_user or proxy.raw_password):
        return {}
    login = unquote_to_bytes(f"{proxy.raw_user or ''}:{proxy.raw_password or ''}")
    return {"Proxy-Authorization": f"Basic {b64encode(login).decode()}"}


def _blank_request(context: ssl.SSLContext, url: str) -> aiohttp.ClientRequest:
    """What a connector needs to reach an address, with the headers that follow from that address."""
    loop = asyncio.get_running_loop()
    return aiohttp.ClientRequest("POST", _parse(url), skip_auto_headers=_NO_DEFAULTS, loop=loop, ssl=context)


def _release(connection: Connection, reusable: bool = True) -> None:
    protocol = connection.protocol
    if protocol is not None and protocol.writing_paused:
        protocol.abort()  # Closing would wait for the provider to read the rest of the request.
        reusable = False
    if reusable:
        connection.release()
    else:
        connection.close()


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """A socket with TCP keep-alive, without which a NAT drops the connection of a long, silent step."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        if hasattr(socket, name):  # Each system has only some of these.
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


class HeldContent:
    """A body that is already in memory."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    async def readany(self) -> bytes:
        data, self._data = self._data, b""
        return data

    def at_eof(self) -> bool:
        return not self._data

    def exception(self) -> None:
        return None
