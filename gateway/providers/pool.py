"""The connections to everything upstream: no cap, no cookies, and open for as long as the process."""

import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from gateway.config.errors import ConfigError
from translators.errors import ProviderFailure

NETWORK_ERRORS = (httpx.HTTPError, aiohttp.ClientError, OSError)
# The first probe follows a minute of silence, well within the idle limits of common NAT gateways.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}
_TIMEOUT = {"timeout": {"connect": 10.0}}
_parse_url = lru_cache(1024)(httpx.URL)


def ssl_context(ca_bundle: Path | None) -> ssl.SSLContext:
    context = httpx.create_ssl_context()  # It reads SSL_CERT_FILE and SSL_CERT_DIR.
    if ca_bundle:
        context.load_verify_locations(ca_bundle)
    return context


class Pool:
    """Requests go straight to the transport. A client would add cookies, redirects and CPU."""

    def __init__(
        self, ca_bundle: Path | None = None, transport: httpx.AsyncBaseTransport | None = None
    ) -> None:
        self._injected = transport
        self.ca_bundle = ca_bundle
        self._transports: dict[str | None, AiohttpTransport] = {}
        self.ssl_context = cache(partial(ssl_context, ca_bundle))
        try:
            if ca_bundle:
                self.ssl_context()
        except OSError:
            raise ConfigError("ca_bundle", "expected certificates in PEM format") from None

    def transport(self, url: str, direct: bool = False) -> httpx.AsyncBaseTransport:
        if self._injected:
            return self._injected
        proxy = None if direct else proxy_for(url)
        if proxy not in self._transports:
            through = _proxy(proxy) if proxy else None
            self._transports[proxy] = _Transport(self.ssl_context(), proxy=through)
        return self._transports[proxy]

    def request(
        self, method: str, url: str, headers: dict[str, str], body: bytes | AsyncIterator[bytes] | None
    ) -> httpx.Request:
        if self._injected or not isinstance(body, bytes | None):
            return httpx.Request(method, url, headers=headers, content=body or b"", extensions=_TIMEOUT)
        return _PlainRequest(method, _parse_url(url), headers, body or b"", _TIMEOUT)

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()


def proxy_for(url: str) -> str | None:
    """The environment's proxy for this address, unless NO_PROXY names it."""
    address, proxies = httpx.URL(url), getproxies_environment()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    names = (address.netloc.decode(), address.host)  # NO_PROXY has IPv6 addresses without brackets.
    if not proxy or any(proxy_bypass_environment(name, proxies) for name in names):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class _Transport(AiohttpTransport):
    """httpx-aiohttp ignores `socket_options`, so the connector is made here."""

    def get_client(self) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=30, socket_factory=_probing_socket)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """A socket with TCP keep-alive, without which a NAT drops the connection of a long, silent step."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        if hasattr(socket, name):  # Each system has only some of these.
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


class _PlainRequest(httpx.Request):
    """Holds only what the aiohttp transport reads, and leaves the headers for aiohttp to normalise.

    httpx's constructor costs 46 µs by itself, and about a tenth of a small request's CPU in the benchmark.
    """

    def __init__(self, method: str, url: httpx.URL, headers: Any, content: bytes, extensions: Any) -> None:
        self.method, self.url, self.headers, self.extensions = method, url, headers, extensions
        self._content = content


def _proxy(address: str) -> httpx.Proxy:
    with suppress(ValueError, httpx.InvalidURL):
        proxy = httpx.Proxy(address)
        if proxy.url.scheme in ("http", "https"):
            return proxy
    # The address is not shown, since it may hold a password.
    failure = ProviderFailure("connection", "the proxy in the environment is not an http(s):// address")
    failure.transient = False
    raise failure


async def read_up_to(response: httpx.Response, limit: int) -> bytes:
    """The body, or a little more than `limit` bytes of it."""
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)
