"""The two ways to reach an MCP server, and what their errors mean."""

import asyncio
import logging
import re
import ssl
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy
from pathlib import Path

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client import Transport
from mcp.client._transport import TransportStreams
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from gateway.tools.mcp.faults import Fault, NotRun, Rejected, SessionLost
from gateway.tools.mcp.mending import ENCODING, MAX_EVENT, Lines, mended

CONNECT_TIMEOUT = 10.0

# Below ERROR these libraries log whole URLs, which may hold credentials.
for _name in ("httpx2", "httpcore2", "mcp.client.streamable_http"):
    logging.getLogger(_name).setLevel(logging.ERROR)


def stdio(command: list[str], env: dict[str, str], folder: Path) -> Transport:
    child = StdioServerParameters(
        command=command[0], args=command[1:], env=env, cwd=folder, encoding=ENCODING
    )
    return stdio_client(child, errlog=sys.__stderr__ or sys.stderr)


@asynccontextmanager
async def http(
    url: str, headers: dict[str, str], ssl_context: Callable[[], ssl.SSLContext]
) -> AsyncIterator[TransportStreams]:
    def build() -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=headers,
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            verify=ssl_context(),
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT),
            # Servers commonly drop an idle connection at 5 s, and a call caught by that can't be resent.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4),
            event_hooks={"response": [_mend_body, _check_status]},
        )

    async with (
        # Building the client blocks, since it reads certificates and imports its transport.
        await asyncio.to_thread(build) as client,
        streamable_http_client(
            url, http_client=client, max_sse_event_size=MAX_EVENT, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


class _MendedBody(httpx2.AsyncByteStream):
    def __init__(self, original: httpx2.Response) -> None:
        self._original = original

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if not self._original.headers.get("content-type", "").lower().startswith("text/event-stream"):
            yield mended(await self._whole())
            return
        lines = Lines()
        async with aclosing(self._original.aiter_bytes()) as chunks:
            async for chunk in chunks:
                yield lines.feed(chunk)
        yield lines.feed(b"", final=True)

    async def _whole(self) -> bytes:
        body = bytearray()
        async with aclosing(self._original.aiter_bytes()) as chunks:
            async for chunk in chunks:
                body += chunk
                if len(body) > MAX_EVENT:
                    raise httpx2.ReadError(f"its reply is over {MAX_EVENT} bytes")
        return bytes(body)

    async def aclose(self) -> None:
        await self._original.aclose()


async def _mend_body(response: httpx2.Response) -> None:
    original = httpx2.Response(
        response.status_code, headers=response.headers, stream=response.stream, request=response.request
    )
    response.stream = _MendedBody(original)
    response.headers.pop("content-encoding", None)  # The body is decompressed before it is mended.


class _BadStatus(httpx2.RequestError):
    def __init__(self, status: int) -> None:
        super().__init__(f"it answered HTTP {status}")
        self.status = status


async def _check_status(response: httpx2.Response) -> None:
    """Keep an error's status and discard its body, which may hold secrets. `mcp` does the reverse."""
    sent, status = response.request, response.status_code
    if status < 400 or sent.method != "POST" or sent.headers.get("mcp-method") == "server/discover":
        return  # Older servers refuse the version probe with all sorts of statuses.
    if status in (400, 404):
        if MCP_SESSION_ID in sent.headers and (
            status == 404 or re.search(rb"(?i)session.?id|not initialized", await response.aread())
        ):
            # After a restart, many servers answer 400 where the protocol says 404.
            response.status_code = 404
            return
        if response.headers.get("content-type", "").startswith("application/json"):
            return  # This is an ordinary JSON-RPC error, which `mcp` will read.
    raise _BadStatus(status)


def fault_of(error: BaseException) -> Fault:
    """Classify an error without quoting it, since its text may hold a URL or a header."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    # A failure to resume a reply is a failure to connect too, but by then the tool has started.
    resuming = not str(error).startswith("HTTP request failed")
    match error, error.__cause__:
        case Fault() as fault, _:
            return fault
        case SessionNotFoundError(), _:
            return SessionLost("it no longer knows the session")
        case _, _BadStatus() as cause:
            return (NotRun if cause.status < 500 else Fault)(str(cause))
        case _, httpx2.ConnectError() | httpx2.ConnectTimeout() as cause if not resuming:
            if "CERTIFICATE_VERIFY_FAILED" in str(cause):
                return SessionLost("its certificate is not trusted")
            return SessionLost("no connection could be made")
        case ConnectionClosedError(), _:
            return Fault("it closed the connection")
        case MCPError() as answer, _:
            return Rejected(answer.code, answer.message)
        case TimeoutError(), _:
            return Fault("it did not answer in time")
        case OSError() as refusal, _:
            return NotRun(f"it could not be started ({refusal.strerror})")
    return Fault(f"the exchange failed with {type(error).__name__}")
