"""The connections to everything upstream: no cap, no cookies, and open for as long as the process."""

import ssl
from functools import cache, lru_cache
from pathlib import Path
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

NETWORK_ERRORS = (httpx.HTTPError, aiohttp.ClientError, OSError)
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=30)
_EXTENSIONS = {"timeout": {"connect": 10.0}}
_parsed = lru_cache(1024)(httpx.URL)


class Pool:
    """Requests go straight to the transport. A client would add cookies, redirects and CPU."""

    def __init__(self, ca_bundle: Path | None = None) -> None:
        self._ca_bundle = ca_bundle
        self._transports: dict[str | None, AiohttpTransport] = {}
        self.ssl_context = cache(self._ssl_context)

    def _ssl_context(self) -> ssl.SSLContext:
        context = httpx.create_ssl_context()  # reads SSL_CERT_FILE and SSL_CERT_DIR
        if self._ca_bundle:
            context.load_verify_locations(self._ca_bundle)
        return context

    def transport(self, url: str, direct: bool = False) -> AiohttpTransport:
        """The transport for this address: through the environment's proxy, unless NO_PROXY names it."""
        address, proxies = httpx.URL(url), getproxies_environment()
        proxy = proxies.get(address.scheme) or proxies.get("all")
        if direct or proxy_bypass_environment(address.netloc.decode(), proxies):
            proxy = None
        if proxy not in self._transports:
            through = httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
            self._transports[proxy] = AiohttpTransport(self.ssl_context(), limits=_LIMITS, proxy=through)
        return self._transports[proxy]

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()


def build_request(url: str, headers: dict[str, str], body: bytes | None) -> httpx.Request:
    method = "GET" if body is None else "POST"
    return httpx.Request(method, _parsed(url), headers=headers, content=body, extensions=_EXTENSIONS)


async def read_up_to(response: httpx.Response, limit: int) -> bytes:
    """The body, or a little more than `limit` bytes of it."""
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)
