"""Who is calling. Without keys, the check is that it is not a web page."""

import re
from fnmatch import fnmatchcase
from hashlib import sha256

from gateway.api.exchange import Exchange
from gateway.config.schema import Config
from gateway.turn.access import Access
from translators.errors import Failure

_LOOPBACK = re.compile(r"(.+\.)?localhost|127(\.\d{1,3}){3}|\[::1\]|0\.0\.0\.0")
_ADDRESS = re.compile(r"[\d.]+|\[[\da-f:]+\]")
_FORM_TYPES = (b"text/plain", b"application/x-www-form-urlencoded", b"multipart/form-data")
_ANYONE = Access()


class Authenticator:
    def __init__(self, config: Config, exposed: bool) -> None:
        """`exposed`: it listens beyond loopback, so it is also reached by this machine's own addresses."""
        self._config = config
        self._exposed = exposed
        # Looking up by hash takes no time that depends on how much of a secret is right.
        self._keys = {
            sha256(key.secret.get_secret_value().encode()).digest(): Access(name, key)
            for name, key in config.keys.items()
        }

    def identify(self, exchange: Exchange) -> Access:
        if not self._keys:
            self.refuse_web_pages(exchange)
            return _ANYONE
        scheme, _, token = exchange.headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and (access := self._keys.get(sha256(token.strip()).digest())):
            return access
        problem = (
            "That API key is not known here." if token else "Send an API key as 'Authorization: Bearer KEY'."
        )
        failure = Failure(401, "invalid_api_key", problem)
        failure.headers["www-authenticate"] = "Bearer"
        raise failure

    def refuse_web_pages(self, exchange: Exchange) -> None:
        """Any page can send to localhost, and can point a name of its own at it."""
        if self._keys:
            return
        host = exchange.header("host").lower()
        name = re.sub(r":\d+$", "", host)
        ours = _LOOPBACK.fullmatch(name) or (self._exposed and _ADDRESS.fullmatch(name))
        if not (ours or any(fnmatchcase(name, allowed.lower()) for allowed in self._config.allowed_hosts)):
            message = f"Without keys, the Host '{name[:100]}' is refused unless it is in allowed_hosts."
            raise Failure(403, "forbidden_host", message)
        origin = exchange.header("origin").lower()
        if origin and origin.partition("://")[2] != host:
            raise Failure(
                403, "forbidden_origin", "Without keys, a request from another site's Origin is refused."
            )
        if b"authorization" not in exchange.headers and exchange.headers.get(
            b"content-type", b""
        ).lower().startswith(_FORM_TYPES):
            raise Failure(415, "unsupported_media_type", "Send 'Content-Type: application/json'.")
