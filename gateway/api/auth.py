"""Identify the caller. A gateway without keys only checks that the caller is not a web page."""

import hmac
import re
from enum import StrEnum
from fnmatch import fnmatchcase
from itertools import chain

from gateway.accounts.access import Access, Team
from gateway.accounts.keys import StoredKeys
from gateway.api.endpoint import RequestContext
from gateway.api.exchange import Exchange
from gateway.config.grants import hash_secret
from gateway.runtime.process import Process
from gateway.runtime.snapshot import Snapshot
from gateway.store.database import StoreFailure
from translators.errors import Failure

_LOOPBACK = re.compile(r"(.+\.)?localhost|127(\.\d{1,3}){3}|\[::1\]|0\.0\.0\.0")
_ADDRESS = re.compile(r"[\d.]+|\[[\da-f:]+\]")
_FORM_TYPES = (b"text/plain", b"application/x-www-form-urlencoded", b"multipart/form-data")
_KEY_HEADERS = (b"x-api-key", b"api-key")  # Anthropic's and Azure's clients use these.
_ANYONE = Access()


class Exposure(StrEnum):
    LOOPBACK = "loopback"
    OPEN_LOOPBACK = "open loopback"  # With --no-auth, it also serves while stored keys can't be read.
    KEYED = "keyed"  # It listens beyond loopback, so a key is needed even if none can be read.
    OPEN = "open"  # It listens beyond loopback, with --no-auth.


class Authenticator:
    def __init__(self, exposure: Exposure) -> None:
        self._exposure = exposure

    def _needs_keys(self, context: RequestContext) -> bool:
        has_keys = bool(context.snapshot.keys) or context.process.stored_keys.exist
        return has_keys or self._exposure is Exposure.KEYED

    def _may_need_keys(self, context: RequestContext) -> bool:
        """Whether only the store, which has not answered yet, can say if this gateway is open."""
        unread = context.process.stored_keys.unread_since_start
        return unread and self._exposure is Exposure.LOOPBACK and not context.snapshot.keys

    async def identify(self, context: RequestContext) -> Access:
        if self._may_need_keys(context):
            await context.process.stored_keys.refresh()
            if self._may_need_keys(context):
                raise StoreFailure("its keys can't be read, so nobody is let in without --no-auth")
        if not self._needs_keys(context):
            self._refuse_web_pages(context)
            return _ANYONE
        if not (tokens := _tokens(context.exchange)):
            raise _unknown("Send an API key as 'Authorization: Bearer KEY', or in x-api-key or api-key.")
        stored = context.process.stored_keys
        if not (access := _find(context, tokens)):
            await stored.refresh()  # The key may have been made a moment ago.
            if not (access := _find(context, tokens)):
                _check_readable(stored)
                raise _unknown("That API key is not known here.")
        context.access = access  # A refusal from here on is recorded under the key.
        return await _let_in(context.process, context.snapshot, access)

    async def identify_admin(self, context: RequestContext) -> Access:
        access = await self.identify(context)
        if access.grants and not (access.grants.admin or access.grants.manage):
            raise Failure(403, "admin_only", "This needs a key with 'admin: true'.")
        return access

    async def identify_manager(self, context: RequestContext) -> Access:
        if not self._needs_keys(context):
            await context.process.stored_keys.refresh()  # The first key may have been made a moment ago.
        access = await self.identify(context)
        if not (access.grants and access.grants.manage):
            message = "This needs a key with 'manage: true'. `turngate keys create NAME --manage` makes one."
            raise Failure(403, "manage_only", message)
        return access

    async def identify_scraper(self, context: RequestContext) -> Access:
        token = context.snapshot.config.telemetry.metrics_token
        if token and hmac.compare_digest(_bearer(context.exchange), token.get_secret_value().encode()):
            return _ANYONE
        if context.exchange.versioned and (self._needs_keys(context) or self._may_need_keys(context)):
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
        # A page can add none of these headers without a preflight.
        if form and exchange.headers.keys().isdisjoint((b"authorization", *_KEY_HEADERS)):
            raise Failure(415, "unsupported_media_type", "Send 'Content-Type: application/json'.")


async def identify_by_name(process: Process, name: str) -> Access:
    """The key that began some work, as it is now. Work that was begun without a key has no name."""
    snapshot, stored = process.snapshot, process.stored_keys
    if not (name or snapshot.keys or stored.exist):
        return _ANYONE

    def find() -> Access | None:
        known = chain(snapshot.keys.values(), stored.by_hash.values())
        return next((access for access in known if access.name == name), None)

    if not (access := find()):
        await stored.refresh()
        if not (access := find()):
            if not stored.reachable:
                raise StoreFailure("its keys can't be read")
            raise _unknown("Its API key is no longer known here.")
    return await _let_in(process, snapshot, access)


async def _let_in(process: Process, snapshot: Snapshot, access: Access) -> Access:
    grants = access.grants
    if grants and grants.expired:
        raise _unknown(f"That API key expired at {grants.expires_at:%Y-%m-%d %H:%M:%S %Z}.")
    if grants and grants.team is not None:
        return Access(access.name, grants, await _team(process, snapshot, grants.team))
    return access


def _find(context: RequestContext, tokens: list[bytes]) -> Access | None:
    for digest in map(hash_secret, tokens):
        if access := context.snapshot.keys.get(digest):
            return access
        # A key in the config replaces a stored key of the same name.
        access = context.process.stored_keys.find(digest)
        if access and access.name not in context.snapshot.config.keys:
            return access
    return None


async def _team(process: Process, snapshot: Snapshot, name: str) -> Team:
    """A key whose team is gone is refused, since it would otherwise escape the team's limits."""
    stored = process.stored_keys
    if team := stored.team(name, snapshot.config):
        return team
    await stored.refresh()
    if team := stored.team(name, snapshot.config):
        return team
    _check_readable(stored)
    raise Failure(403, "unknown_team", f"This key belongs to the team '{name}', which is not known here.")


def _check_readable(stored: StoredKeys) -> None:
    if stored.incomplete and not stored.reachable:
        raise StoreFailure("its keys can't be read")  # A client would not retry a 401 or a 403.


def _tokens(exchange: Exchange) -> list[bytes]:
    """Claude Code sends two when it also has a key or a login of its own for Anthropic."""
    tokens = [_bearer(exchange)]
    for name in _KEY_HEADERS:
        if name in exchange.headers:
            tokens.append(exchange.headers[name].strip())
    return [*filter(None, tokens)]


def _bearer(exchange: Exchange) -> bytes:
    scheme, _, token = exchange.headers.get(b"authorization", b"").partition(b" ")
    return token.strip() if scheme.lower() == b"bearer" else b""


def _unknown(message: str) -> Failure:
    failure = Failure(401, "invalid_api_key", message)
    failure.headers["www-authenticate"] = "Bearer"
    return failure
