"""Who is calling. Without keys, the check is that it is not a web page."""

import hmac
import re
from enum import StrEnum
from fnmatch import fnmatchcase

from gateway.accounts.access import Access
from gateway.accounts.directory import Directory
from gateway.api.exchange import Exchange
from gateway.config.schema import Config
from gateway.store.database import StoreFailure
from translators.errors import Failure

_LOOPBACK = re.compile(r"(.+\.)?localhost|127(\.\d{1,3}){3}|\[::1\]|0\.0\.0\.0")
_ADDRESS = re.compile(r"[\d.]+|\[[\da-f:]+\]")
_FORM_TYPES = (b"text/plain", b"application/x-www-form-urlencoded", b"multipart/form-data")
_ANYONE = Access()


class Exposure(StrEnum):
    LOOPBACK = "loopback"
    KEYED = "keyed"  # beyond loopback, so a key is needed even if none can be read
    OPEN = "open"  # beyond loopback, with --no-auth


class Authenticator:
    def __init__(self, config: Config, directory: Directory, exposure: Exposure) -> None:
        self._config = config
        self._directory = directory
        self._exposure = exposure

    @property
    def needs_keys(self) -> bool:
        return self._directory.has_keys or self._exposure is Exposure.KEYED

    async def identify(self, exchange: Exchange) -> Access:
        if not self.needs_keys:
            self._refuse_web_pages(exchange)
            return _ANYONE
        if not (token := _bearer(exchange)):
            raise _unknown("Send an API key as 'Authorization: Bearer KEY'.")
        if (access := self._directory.find(token)) is None:
            await self._directory.refresh()  # it may have been made a moment ago
            access = self._directory.find(token)
        if access is None and self._directory.incomplete and not self._directory.reachable:
            raise StoreFailure("its keys can't be read")  # a client would not retry a 401
        if access is None:
            raise _unknown("That API key is not known here.")
        return access

    async def identify_admin(self, exchange: Exchange) -> Access:
        access = await self.identify(exchange)
        if access.grants and not access.grants.admin:
            raise Failure(403, "admin_only", "This needs a key with 'admin: true'.")
        return access

    async def identify_scraper(self, exchange: Exchange) -> Access:
        if token := self._config.telemetry.metrics_token:
            if not hmac.compare_digest(_bearer(exchange), token.get_secret_value().encode()):
                raise _unknown("Send the metrics token as 'Authorization: Bearer TOKEN'.")
        elif not self.needs_keys:
            self._refuse_web_pages(exchange)
        return _ANYONE

    def _refuse_web_pages(self, exchange: Exchange) -> None:
        """Any page can send to localhost, and can point a name of its own at it."""
        config, host = self._config, exchange.header("host").lower()
        name = re.sub(r":\d+$", "", host)
        ours = _LOOPBACK.fullmatch(name) or (self._exposure is Exposure.OPEN and _ADDRESS.fullmatch(name))
        if not (ours or any(fnmatchcase(name, allowed.lower()) for allowed in config.allowed_hosts)):
            message = f"Without keys, the Host '{name[:100]}' is refused unless it is in allowed_hosts."
            raise Failure(403, "forbidden_host", message)
        origin = exchange.header("origin").lower()
        if origin and origin.partition("://")[2] != host and not {origin, "*"} & set(config.cors):
            raise Failure(
                403,
                "forbidden_origin",
                "Without keys, another site's Origin is refused unless it is in cors.",
            )
        form = exchange.headers.get(b"content-type", b"").lower().startswith(_FORM_TYPES)
        if form and b"authorization" not in exchange.headers:
            raise Failure(415, "unsupported_media_type", "Send 'Content-Type: application/json'.")


def _bearer(exchange: Exchange) -> bytes:
    scheme, _, token = exchange.headers.get(b"authorization", b"").partition(b" ")
    return token.strip() if scheme.lower() == b"bearer" else b""


def _unknown(message: str) -> Failure:
    failure = Failure(401, "invalid_api_key", message)
    failure.headers["www-authenticate"] = "Bearer"
    return failure
