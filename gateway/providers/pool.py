"""The connections to everything upstream, which stay open for as long as the process."""

import ssl
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from yarl import URL

from gateway.config.errors import ConfigError
from gateway.providers.transport import Transport
from translators.errors import ProviderFailure


def ssl_context(ca_bundle: Path | None) -> ssl.SSLContext:
    import httpx  # This package imports it late, so that the port opens sooner.

    context = httpx.create_ssl_context()  # It reads SSL_CERT_FILE and SSL_CERT_DIR.
    if ca_bundle:
        context.load_verify_locations(ca_bundle)
    return context


class Pool:
    def __init__(self, ca_bundle: Path | None = None) -> None:
        self.ca_bundle = ca_bundle
        self._transports: dict[str | None, Transport] = {}
        self.ssl_context = cache(partial(ssl_context, ca_bundle))
        try:
            if ca_bundle:
                self.ssl_context()
        except OSError:
            raise ConfigError("ca_bundle", "expected certificates in PEM format") from None

    def transport(self, url: str, direct: bool = False) -> Transport:
        proxy = None if direct else proxy_for(url)
        if proxy not in self._transports:
            self._transports[proxy] = Transport(self.ssl_context(), _proxy(proxy) if proxy else None)
        return self._transports[proxy]

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()


def proxy_for(url: str) -> str | None:
    """The environment's proxy for this address, unless NO_PROXY names it."""
    import httpx

    address, proxies = httpx.URL(url), getproxies_environment()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    names = (address.netloc.decode(), address.host)  # NO_PROXY has IPv6 addresses without brackets.
    if not proxy or any(proxy_bypass_environment(name, proxies) for name in names):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _proxy(address: str) -> URL:
    with suppress(ValueError):
        proxy = URL(address)
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    # The address is not shown, since it may hold a password.
    failure = ProviderFailure("connection", "the proxy in the environment is not an http(s):// address")
    failure.transient = False
    raise failure
