"""One configured host: how a request is addressed and signed, and how its refusals are read."""

import asyncio
import re
import ssl
import time
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import orjson

from gateway.config.providers import Endpoint
from gateway.providers import clouds
from gateway.providers.chaining import Continuity
from gateway.providers.pool import Pool
from gateway.providers.transport import NETWORK_ERRORS, Body, Response, Transport
from translators.errors import Failure, ProviderFailure
from translators.json_text import TooManyValues, loads
from translators.wires.errors import check_lookup, provider_error
from translators.wires.reader import MAX_BODY, MAX_REPLY_VALUES, SHAPE_ERRORS, too_many_values
from translators.wires.registry import WIRES
from translators.wires.sse import EventSplitter
from translators.wires.wire import Lookup, WireRequest

_ALWAYS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "turngate"}
_BETAS = "anthropic-beta"  # This is a list, to which both the client and the operator can add.
_SHORTEST_SECRET = 8  # Masking anything shorter would blank out ordinary words.
# AWS answers a bad signature with the whole request that it expected, session token included.
_SESSION_TOKEN = r"(?<=x-amz-security-token:)\S+"


class Provider:
    def __init__(self, endpoint: Endpoint, pool: Pool) -> None:
        self.name = endpoint.name
        self.endpoint = endpoint
        self._pool = pool
        config = endpoint.config
        key = config.api_key.get_secret_value() if config.api_key else ""
        extra = {name.lower(): value.get_secret_value() for name, value in config.headers.items()}
        self._secrets = _any_of([key, *extra.values()])

        # No credential of the client's is ever sent upstream.
        self._headers = {**_ALWAYS}
        if key not in ("", "none"):
            name, shape = endpoint.facts.get("key_header") or WIRES[endpoint.wire].key_header
            self._headers[name] = shape.format(key)
        self._headers |= extra
        cloud = {"vertex": clouds.Google, "bedrock": clouds.Aws}.get(endpoint.preset)
        self._cloud = cloud(endpoint, pool.ca_bundle) if cloud and config.api_key is None else None
        self.project = f"projects/{config.project}/locations/{endpoint.region}" if config.project else ""
        self.account = sha256(repr((endpoint.base_url, self._headers)).encode()).hexdigest()[:16]
        self.continuity = Continuity(config.continuity, endpoint.facts.get("continuity", False))
        self._credentials_digest = _digest(config.credentials_file)

    def is_like(self, other: "Provider | None") -> bool:
        """Whether both have the same settings, and read the same from their credentials file."""
        return (
            other is not None
            and self.endpoint == other.endpoint
            and self._credentials_digest == other._credentials_digest
        )

    @cached_property
    def _transport(self) -> Transport:
        return self._pool.transport(self.endpoint.base_url, direct=self.endpoint.preset == "demo")

    def headers_with(self, of_wire: dict[str, str]) -> dict[str, str]:
        headers = of_wire | self._headers
        if _BETAS in of_wire and _BETAS in self._headers:
            headers[_BETAS] = f"{of_wire[_BETAS]},{self._headers[_BETAS]}"
        return headers

    def send(self, outgoing: WireRequest) -> Awaitable[Response]:
        """Gives the response once its headers have come. The caller releases it."""
        url = self.endpoint.base_url + outgoing.path
        return self._send(url, self.headers_with(outgoing.headers), encode_body(outgoing))

    def post(self, url: str, body: Body, own: dict[str, str]) -> Awaitable[Response]:
        """Like `send`, for a body that is already encoded. `own` holds the headers that describe it."""
        return self._send(url, self._headers | own, body)

    async def _send(self, url: str, headers: dict[str, str], body: Body) -> Response:
        method = "GET" if body is None else "POST"
        if self._cloud:
            headers |= await self._cloud.headers(method, url, body if isinstance(body, bytes) else None)
        try:
            if isinstance(body, bytes):
                return await self._transport.post(url, headers, body)
            return await self._transport.request(method, url, headers, body)
        except (*NETWORK_ERRORS, UnicodeError) as error:  # The latter is a host name that IDNA refuses.
            raise _unreachable(error) from None

    async def refusal(self, response: Response) -> ProviderFailure:
        status, headers = response.status, response.headers
        if status < 400:
            return ProviderFailure("not_the_wire", f"it answered {status}. Check its base_url.")
        try:
            data = await response.read_up_to(65536)
        except (ValueError, *NETWORK_ERRORS):
            data = b""
        body = _error_body(data)
        if isinstance(body, dict) and (kind := response.header("x-amzn-errortype")):
            body.setdefault("type", kind.partition(":")[0])
        # Plain text is read for its meaning, but never passed on: a proxy's page may hold addresses.
        text = "" if data.lstrip().startswith(b"<") else data.decode(errors="replace")
        failure = provider_error(text if body is None else body, min(status, 599))
        if body is None:
            failure.message = f"it answered {status}, with no error that could be read"
        failure.retry_after = _retry_after(headers, body)
        if headers.get("x-should-retry") == "false":
            failure.transient = False
        return failure

    def tag_failure(self, failure: ProviderFailure) -> ProviderFailure:
        """Name the provider in the message, and take out any secret that it echoed."""
        failure.message = f"Provider '{self.name}': {self._secrets.sub('***', failure.message)}"
        failure.code = self._secrets.sub("***", failure.code)
        failure.param = failure.param and self._secrets.sub("***", failure.param)
        return failure

    async def look_up(self, lookup: Lookup, timeout: float | None) -> Any:
        try:
            async with asyncio.timeout(timeout):
                response = await self.send(lookup.request)
                try:
                    if response.status != 200:
                        raise await self.refusal(response)
                    if len(data := await response.read_up_to(MAX_BODY)) > MAX_BODY:
                        raise ProviderFailure("not_the_wire", f"the reply is over {MAX_BODY} bytes")
                    body = loads(data, MAX_REPLY_VALUES)
                    check_lookup(body)
                    for name in lookup.reply_headers:
                        body[name] = response.header(name)
                    return lookup.read(body)
                finally:
                    response.release()
        except ProviderFailure as failure:
            raise self.tag_failure(failure) from None
        except TimeoutError:
            raise self.tag_failure(ProviderFailure("timeout", f"no reply in {timeout:g} s")) from None
        except NETWORK_ERRORS:
            raise self.tag_failure(ProviderFailure("cut", "the reply was cut short")) from None
        except TooManyValues:
            raise self.tag_failure(too_many_values()) from None
        except SHAPE_ERRORS:
            message = "its reply is not the wire's. Check its base_url."
            raise self.tag_failure(ProviderFailure("not_the_wire", message)) from None


def _digest(file: Path | None) -> bytes | None:
    try:
        return sha256(file.read_bytes()).digest() if file else None
    except OSError:  # The first request reports this.
        return None


def _error_body(data: bytes) -> Any:
    """An error's JSON, or None. Asked for a stream, some servers send even a refusal as an event."""
    for text in (data, *EventSplitter().feed(data + b"\n\n")[:1]):
        with suppress(ValueError):
            return loads(text.decode(errors="replace").encode())
    return None


def _any_of(secrets: list[str]) -> re.Pattern[str]:
    """A pattern for the secrets, each of which may be echoed whole or without a scheme such as "Bearer"."""
    pieces = {piece for secret in secrets for piece in (secret, secret.rpartition(" ")[2])}
    longest_first = sorted((p for p in pieces if len(p) >= _SHORTEST_SECRET), key=len, reverse=True)
    return re.compile("|".join([*map(re.escape, longest_first), _SESSION_TOKEN]))


def _unreachable(cause: BaseException) -> ProviderFailure:
    """The exception is not quoted: its text holds addresses, and a proxy's may hold a password."""
    if not isinstance(cause, ssl.CertificateError):
        return ProviderFailure("connection", f"it could not be reached ({type(cause).__name__})")
    failure = ProviderFailure("connection", "its certificate is not trusted. A private CA goes in ca_bundle.")
    failure.transient = False
    return failure


def encode_body(outgoing: WireRequest) -> bytes | None:
    try:
        return None if outgoing.body is None else orjson.dumps(outgoing.body)
    except orjson.JSONEncodeError:
        raise Failure(400, "invalid_value", "The arguments of a tool call are nested too deeply.") from None


def _retry_after(headers: Mapping[str, str], body: Any) -> float | None:
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif "retry-after" not in headers:  # Google puts it in the body
            seconds = next(
                float(d["retryDelay"].rstrip("s")) for d in body["error"]["details"] if "retryDelay" in d
            )
        elif headers["retry-after"][:1].isalpha():
            seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
        else:
            seconds = float(headers["retry-after"])
    except (*SHAPE_ERRORS, OverflowError, StopIteration):
        return None
    return max(0.0, min(seconds, 86400 * 31))
