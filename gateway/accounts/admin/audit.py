"""Who made a change, and its audit record."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal

from gateway import store
from gateway.store.rows import new_token
from translators.items import Json

if TYPE_CHECKING:
    from sqlalchemy import Connection


@dataclass(frozen=True, slots=True)
class Author:
    actor: str | None  # The name of a key, or the login that ran a command.
    via: Literal["api", "cli", "signal"]
    request_id: str | None = None


def audit(
    connection: Connection,
    author: Author,
    action: str,
    name: str | None = None,
    before: Json | None = None,
    after: Json | None = None,
) -> None:
    heading = {"object": "audit_record", "id": f"audit_{new_token()}", "time": time.time()}
    change = {"action": action, "name": name, "before": before, "after": after}
    store.audit.add(connection, heading | asdict(author) | change)
