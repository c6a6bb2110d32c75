"""Fetch a file that a client named, without letting it reach anything but the public internet."""

import asyncio
import socket
from base64 import b64encode
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import TYPE_CHECKING

from gateway.config.schema import FetchConfig
from gateway.providers.pool import Pool
from gateway.providers.transport import NETWORK_ERRORS, Response
from translators.errors import Failure, Warnings
from translators.fit.media import NeedsFetch
from translators.fit.profiles import Target
from translators.fit.prompt import Prompt, prepare
from translators.items import Media, Request

if TYPE_CHECKING:
    import httpx

_MAX_HOPS = 5
_MAX_FILES = 32
_REDIRECTS = (301, 302, 303, 307, 308)
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# This address is in a public range, but on Azure it reaches each VM's own host.
_AZURE_HOST = IPv4Address("168.63.129.16")


def is_public(address: str) -> bool:
    ip: IPv4Address | IPv6Address = ip_address(address.partition("%")[0])
    # Mapped, NAT64, 6to4 and Teredo addresses can all wrap a private IPv4 one.
    if isinstance(ip, IPv6Address) and (ip not in _GLOBAL_UNICAST or ip.sixtofour or ip.teredo):
        return False
    return ip.is_global and not ip.is_multicast and ip != _AZURE_HOST


class Fetcher:
    def __init__(self, config: FetchConfig, pool: Pool, allowed: Callable[[str], bool] = is_public) -> None:
        self.config = config
        self._pool = pool
        self._allowed = allowed

    async def prepare(
        self, request: Request, target: Target, stream: bool, warnings: Warnings, fetched: dict[str, Media]
    ) -> Prompt:
        """Fit a request to a target, and fetch the files that the target can't."""
        try:
            return prepare(request, target, stream, warnings, fetched)
        except NeedsFetch as need:
            if not self.config.enabled:
                raise
            await self.fetch_all(need.urls, fetched)
        return prepare(request, target, stream, warnings, fetched)

    async def fetch_all(self, urls: list[str], fetched: dict[str, Media]) -> None:
        """Add each file to `fetched`, which holds the turn's files so far and counts against the cap."""
        import httpx

        if len(urls) + len(fetched) > _MAX_FILES:
            raise _refusal(urls[-1], f"a turn can fetch at most {_MAX_FILES} files")
        url = urls[0]
        try:
            async with asyncio.timeout(self.config.timeout):
                for url in urls:
                    used = sum(len(media.data) * 3 // 4 for media in fetched.values())
                    fetched[url] = await self._fetch(url, self.config.max_bytes - used)
        except TimeoutError:
            raise _refusal(url, f"it took over {self.config.timeout:g} s") from None
        except (*NETWORK_ERRORS, httpx.InvalidURL, ValueError):
            raise _refusal(url, "it could not be reached") from None

    async def _fetch(self, url: str, max_bytes: int) -> Media:
        import httpx

        hop = httpx.URL(url)
        for _ in range(_MAX_HOPS + 1):
            response = await self._get(hop, url)
            try:
                if response.status in _REDIRECTS and (location := response.header("location")):
                    hop = hop.join(location)
                    continue
                if response.status != 200:
                    raise _refusal(url, f"it answered {response.status}")
                if response.headers.get("content-encoding", "identity") != "identity":
                    raise _refusal(url, "it came compressed")  # A compressed body could expand to any size.
                if len(body := await response.read_up_to(max_bytes)) > max_bytes:
                    raise _refusal(url, f"a turn's files can hold at most {self.config.max_bytes} bytes")
            finally:
                response.release()
            if not body:
                raise _refusal(url, "it is empty")
            mime = response.header("content-type").partition(";")[0].strip().lower()
            return Media("" if mime.endswith("octet-stream") else mime, b64encode(body).decode())
        raise _refusal(url, "it redirects too often")

    async def _get(self, hop: "httpx.URL", url: str) -> Response:
        if hop.scheme not in ("http", "https") or hop.userinfo:
            raise _refusal(url, "only plain http and https addresses are fetched")
        host = hop.raw_host.decode()
        found = await asyncio.get_running_loop().getaddrinfo(host, hop.port, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        if not all(map(self._allowed, addresses)):
            raise _refusal(url, "it is not at a public address")
        # Connect to the very address that was checked, so that a second lookup can't give another.
        headers = {"host": hop.netloc.decode(), "user-agent": "turngate", "accept-encoding": "identity"}
        checked, tls_name = str(hop.copy_with(host=addresses[0])), host if hop.scheme == "https" else None
        return await self._pool.transport(str(hop)).request("GET", checked, headers, tls_name=tls_name)


def _refusal(url: str, why: str) -> Failure:
    return Failure(400, "invalid_image_url", f"Can't fetch {url[:200]}: {why}.", "messages")
