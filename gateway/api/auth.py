"""Identify the caller. A gateway without keys only checks that the caller is not a web page."""

import hmac
import re
from enum import StrEnum
from fnmatch import fnmatchcase

from gateway.accounts.access import Access
from gateway.api.endpoint import RequestContext
from gateway.api.exchange import Exchange
from gateway.config.grants import hash_secret
from gateway.store.database import StoreFailure
from translators.errors import Failure

_LOOPBACK = re.compile(r"(.+\.)?localhost|127(\.\d{1,3}){3}|\[::1\]|0\.0\.0\.0")
_ADDRESS = re.compile(r"[\d.]+|\[[\da-f:]+\]")
_FORM_TYPES = (b"text/plain", b"application/x-www-form-urlencoded", b"multipart/form-data")
_ANYONE = Access()


class Exposure(StrEnum):
    LOOPBACK = "loopback"
    KEYED = "keyed"  # It listens beyond loopback, so a key is needed even if none can be read.
    OPEN = "open"  # It listens beyond loopback, with --no-auth.


class Authenticator:
    def __init__(self, exposure: Exposure) -> None:
        self._exposure = exposure

    def _needs_keys(self, context: RequestContext) -> bool:
        has_keys = bool(context.snapshot.keys) or context.process.stored_keys.exist
        return has_keys or self._exposure is Exposure.KEYED

    async def identify(self, context: RequestContext) -> Access:
        if not self._needs_keys(context):
            self._refuse_web_pages(context)
            return _ANYONE
        # Claude Code sends both headers when it also has a key or a login of its own for Anthropic.
        bearer, api_key = _bearer(context.exchange), context.exchange.headers.get(b"x-api-key", b"").strip()
        if not (bearer or api_key):
            raise _unknown("Send an API key as 'Authorization: Bearer KEY', or in x-api-key.")
        for token in filter(None, (bearer, api_key)):
            if access := await self._find(context, token):
                return access
        stored = context.process.stored_keys
        if stored.incomplete and not stored.reachable:
            raise StoreFailure("its keys can't be read")  # A client would not retry a 401.
        raise _unknown("That API key is not known here.")

    async def _find(self, context: RequestContext, token: bytes) -> Access | None:
        digest, stored = hash_secret(token), context.process.stored_keys
        if access := context.snapshot.keys.get(digest):
            return access
        if digest not in stored.by_hash:
            await stored.refresh()  # The key may have been made a moment ago.
        # A key in the config replaces a stored key of the same name.
        if (access := stored.by_hash.get(digest)) and access.name not in context.snapshot.config.keys:
            return access
        return None

    async def identify_admin(self, context: RequestContext) -> Access:
        access = await self.identify(context)
        if access.grants and not access.grants.admin:
            raise Failure(403, "admin_only", "This needs a key with 'admin: true'.")
        return access

    async def identify_scraper(self, context: RequestContext) -> Access:
        token = context.snapshot.config.telemetry.metrics_token
        if token and hmac.compare_digest(_bearer(context.exchange), token.get_secret_value().encode()):
            return _ANYONE
        if context.exchange.versioned and self._needs_keys(context):
            return await self.identify_admin(context)  # A proxy may expose all of /v1/ to the public.
        if token:
            raise _unknown("Send the metrics token as 'Authorization: Bearer TOKEN'.")
        if not self._needs_keys(context):
            self._refuse_web_pages(context)
        return _ANYONE

    def _refuse_web_pages(self, context: RequestContext) -> None:
        """Any web page can send requests to localhost, and can point a DNS name of its own at it."""
        config, exchange = context.snapshot.config, context.exchange
        host = exchange.header("host").lower()
        name = re.sub(r":\d+$", "", host)
        ours = _LOOPBACK.fullmatch(name) or (self._exposure is Exposure.OPEN and _ADDRESS.fullmatch(name))
        if not (ours or any(fnmatchcase(name, allowed.lower()) for allowed in config.allowed_hosts)):
            message = f"Without keys, the Host '{name[:100]}' is refused unless it is in allowed_hosts."
            raise Failure(403, "forbidden_host", message)
        origin = exchange.header("origin").lower()
        if origin and origin.partition("://")[2] != host and not {origin, "*"} & set(config.cors):
            message = "Without keys, another site's Origin is refused unless it is in cors."
            raise Failure(403, "forbidden_origin", message)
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
