"""One request as the wires see it, and the provider-side account that it runs against."""

import base64
import hashlib
import hmac
import json
import struct
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .script import Call, Json, Reply, Seen

V = TypeVar("V")


def canonical(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True).encode()


class Recent(OrderedDict[str, V]):
    """Forgets its oldest entries, so that a soak test or the demo can run for ever."""

    def put(self, key: str, value: V) -> None:
        self[key] = value
        if len(self) > 10_000:
            self.popitem(last=False)


@dataclass
class Account:
    secret: str = "simulator"
    bind_prefix: bool = True
    stores: bool = True
    accept_foreign: bool = False
    vertex_schemas: bool = False
    responses: Recent[list[Json]] = field(default_factory=Recent)  # The transcript up to each response.
    items: Recent[Json] = field(default_factory=Recent)
    thought: Recent[bool] = field(default_factory=Recent)  # Whether each call was issued with thinking.


@dataclass
class Exchange:
    seen: Seen
    account: Account = field(default_factory=Account)
    nonce: str = "0" * 16  # This makes the reply's ids unique.
    prefix: bytes = b""  # On Claude, the digest of everything before the reply.
    # On Responses, the stored items and then the request's.
    history: list[Json] = field(default_factory=list)
    reply_headers: dict[str, str] = field(default_factory=dict)  # These go with what `measure` answers.

    @property
    def vertex(self) -> bool:
        return "/publishers/" in self.seen.path

    def mint(self, kind: str, index: int = 0) -> str:
        return f"{kind}{self.nonce}{index:02}"

    def call_id(self, call: Call, kind: str, index: int) -> str:
        return self.mint(kind, index) if call.id is None else call.id

    def sign(self, content: Any, payload: bytes = b"") -> str:
        """A signature over `content`, which carries `payload` so that checking it needs no state."""
        signed = canonical([self.seen.wire, self.seen.model, content]) + payload
        mac = hmac.digest(self.account.secret.encode(), signed, "sha256")
        return base64.b64encode(mac + payload).decode()

    def verify(self, signature: str, content: Any) -> bytes | None:
        """The signature's payload, or None if this account did not issue it for this content and model."""
        standard = signature.replace("-", "+").replace("_", "/")
        try:
            payload = base64.b64decode(standard, validate=True)[32:]
        except ValueError:
            return None
        return payload if self.sign(content, payload) == standard else None

    def remember_calls(self, reply: Reply) -> None:
        for call in reply.calls:
            self.account.thought.put(self._key(call), reply.thinks)

    def issued_with_thinking(self, call: Call) -> bool:
        return self.account.thought.get(self._key(call), False)

    def _key(self, call: Call) -> str:
        # A call is not identified by its id, since a gateway may replace ids and some wires have none.
        return hashlib.sha256(
            canonical([self.seen.wire, self.seen.model, call.name, call.object])
        ).hexdigest()

    def token_count(self) -> int:
        seen = self.seen
        texts = [seen.system, *seen.tools, *seen.user_texts, *seen.assistant_texts, *seen.results]
        return 1 + sum(map(len, texts)) // 4


def embedding(content: Any, dimensions: int | None) -> list[float]:
    """The same vector for the same content, in values that survive a trip through float32."""
    size = dimensions or 8
    return [n / 128 for n in struct.unpack(f"{size}b", hashlib.shake_128(canonical(content)).digest(size))]
