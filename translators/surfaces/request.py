"""A client's request as every surface reads it: one part for the model, and the rest for the gateway."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from translators.errors import Warnings
from translators.items import CLIENT_COPY, Item, Json, Native, Request

StoredItem = Json | list[Item]  # A Responses input item, or a reply exactly as the model made it.


@dataclass(frozen=True, slots=True)
class ToolFilter:
    names: tuple[str, ...] | None = None
    read_only: bool | None = None

    def matches(self, name: str, read_only: bool) -> bool:
        return (self.names is None or name in self.names) and self.read_only in (None, read_only)


@dataclass(slots=True)
class RequestedServer:
    """An `mcp` tool in a request."""

    label: str
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    allowed: ToolFilter | None = None
    approval: ToolFilter | None = None  # These tools need approval, unless `no_approval` matches them.
    no_approval: ToolFilter | None = None
    deferred: bool = False
    in_history: bool = False  # An input item declares it, and not the request's `tools`.
    redacted: bool = False  # The declaration was stored, and its credentials were removed then.


@dataclass(slots=True)
class HistoryRef:
    """The stored history that a request names by id."""

    previous_id: str | None = None
    conversation_id: str | None = None
    parent_id: str | None = None  # The turn branches from this entry, instead of the conversation's last.
    regenerate: bool = False  # The request adds no message, so a reply named as the parent is replaced.
    input: list[Any] = field(default_factory=list)  # Item references in this list are to be resolved.


@dataclass(slots=True)
class History:
    """What a `HistoryRef` named, once the gateway has loaded it."""

    items: list[StoredItem] = field(default_factory=list)
    system: list[Json] = field(default_factory=list)  # A conversation's latest system prompt.


@dataclass(slots=True)
class ClientRequest:
    surface: str  # This names the API in metrics, records and profiles.
    model: str
    body: Json
    warnings: Warnings
    for_model: Request = field(default_factory=lambda: Request([]))
    stream: bool = False
    background: bool = False
    provider_stream: bool = False
    stream_arguments: bool | None = None
    streams_arguments_by_default: bool = False
    include_usage: bool = False
    choices: int = 1  # The client wants this many answers.
    hide_reasoning: bool = False
    is_media: bool = False  # It is priced by the units that sound and pictures are sold in.
    servers: list[RequestedServer] = field(default_factory=list)
    limits: Json = field(default_factory=dict)
    fallbacks: list[str] = field(default_factory=list)
    user: str | None = None
    stored_ids: list[str] = field(default_factory=list)  # These name files and the like at a provider.
    other_models: list[str] = field(default_factory=list)  # The provider is to run these too.
    provider_servers: list[RequestedServer] = field(default_factory=list)  # The provider is to call these.
    session: str | None = None  # A coding agent's name for its run.
    tags: tuple[str, ...] = ()  # These are sorted, and none holds a comma.
    returns_signatures: bool = False  # The client is shown signed reasoning, and sends it back.
    needs_new_ids: bool = False  # The client fails if a call's id ever repeats, even in another history.
    calls_lack_ids: bool = False  # The client keeps some calls without their ids.
    runs_partial_json: bool = (
        False  # The client runs a finished call with as much of its JSON as it can read.
    )
    store: bool | None = None
    cache_control: frozenset[str] = frozenset()  # The response cache obeys "no-cache" and "no-store" here.
    max_tool_calls: int | None = None
    # By call id, None approves the call, and a string is the reason that it was denied.
    approvals: dict[str, str | None] = field(default_factory=dict)
    truncate: bool = False  # The client's own tool rounds may be shortened to fit the window too.
    compact: bool = False  # The turn only summarises its history.
    compact_threshold: float | None = None  # A prompt of more tokens than this is summarised first.
    added_tools: list[Json] = field(default_factory=list)  # These are the history's `additional_tools` items.
    instructions: int = 0  # This many leading items belong to this request alone, and not to its history.
    new_input: list[Json] = field(default_factory=list)  # The request's own items, in their stored form.
    new_system: list[Json] = field(default_factory=list)  # A conversation's system prompt, if it changed.

    def release_messages(self) -> None:
        """Let go of the messages as JSON. Freeing them after the turn, out of the CPU's cache, costs more."""
        self.body = self.body.copy()
        self.body.pop("messages", None)

    def leave_out_containers(self, is_granted: Callable[[str], bool]) -> None:
        """Drop the client's copies of hosted items that name a container which its key has no grant for.

        OpenAI runs new code in a container that the history names, and all keys share its account.
        """
        items = self.for_model.items
        if Native not in map(type, items):
            return
        denied = [item.block for item in items if type(item) is Native and not _may_send(item, is_granted)]
        if denied:
            calls = [block["call_id"] for block in denied if block.get("call_id")]
            items[:] = [
                item
                for item in items
                if type(item) is not Native
                or not (item.block in denied or item.block.get("call_id") in calls)
            ]
            self.warnings.note(
                "history: a provider's own tool use was left out, since its container needs a grant"
            )


def _may_send(item: Native, is_granted: Callable[[str], bool]) -> bool:
    holders = (item.block, item.block.get("environment")) if item.origin == CLIENT_COPY else ()
    named = [holder.get("container_id") for holder in holders if isinstance(holder, dict)]
    return all(is_granted(str(container)) for container in named if container)
