"""Remember what clients drop, and put it back. Only its size, past `max_body`, can fail a turn."""

import orjson

from gateway import store
from gateway.admission.plan import Plan
from gateway.state.policy import Rounds, StatePolicy
from gateway.store.allowance import Allowance
from gateway.store.database import StoreFailure
from translators.items import Call, Item, Json, Reasoning, Reclaim, Result
from translators.surfaces.request import ClientRequest
from translators.transcript.packing import pack, unpack
from translators.transcript.recall import (
    Digest,
    ReplySpan,
    find_replies,
    has_our_calls,
    is_unedited,
    restore_reply,
    with_ids_of,
)

_MISS = "history: an earlier reply was not recalled, so any tool rounds and reasoning in it are missing"
_ANONYMOUS = (
    "history: earlier tool rounds are recalled only for a known end user; "
    "send safety_identifier, or metadata.user_id on Messages"
)


def is_hidden(new_items: list[Item], request: ClientRequest) -> bool:
    """Whether a turn holds what a client won't send back and the model will want."""
    calls = [item for item in new_items if isinstance(item, Call)]
    signed = any(isinstance(item, Reasoning) and _client_drops(item, request) for item in new_items)
    unseen = any(isinstance(item, Result | Reclaim) for item in new_items)
    # A streamed call can get a findable id before it is known to need one, and must then be found.
    return (
        unseen or any(call.server for call in calls) or (signed and bool(calls)) or has_our_calls(new_items)
    )


def _client_drops(item: Reasoning, request: ClientRequest) -> bool:
    """Whether a signature is lost on this client. One that speaks the provider's dialect keeps it."""
    dialect = request.for_model.source and request.for_model.source.origin
    in_dialect = dialect and item.origin and item.origin.wire == dialect.wire
    return bool(item.signature) and not (request.returns_signatures or in_dialect)


def _end_of_saved(items: list[Item], span: ReplySpan, saved: list[Item]) -> int:
    """A turn that only denied a call has no id in the history, so its reply joins the span before it."""
    answered = {item.call_id for item in saved if isinstance(item, Result)}
    for index in range(span.start + 1, span.end):
        item = items[index]
        if isinstance(item, Result) and item.resumed == "denied" and item.call_id not in answered:
            return index
    return span.end


def _unpack(packed: bytes, allowance: Allowance) -> list[Item]:
    """A reply is counted each time, since a small history can name a large one many times."""
    allowance.take(len(packed))
    return unpack(allowance.loads(packed))


class Recall:
    def __init__(self, plan: Plan, policy: StatePolicy) -> None:
        self._plan = plan
        self._policy = policy
        self._digest: Digest | None = None
        # Without ids, a call's reasoning is found by digest. With no server tools it comes of the history
        # alone, so any reply that has that digest will do, whoever the end user is, and the latest is kept.
        self.any_will_do = False

    async def restore(self, items: list[Item], has_servers: bool) -> list[Item]:
        plan, grants = self._plan, self._plan.access.grants
        lacks_ids = plan.request.calls_lack_ids
        if not plan.snapshot.config.recall or not (has_servers or lacks_ids or has_our_calls(items)):
            return items
        self.any_will_do = lacks_ids and not has_servers
        spans = find_replies(items)
        shown = plan.guards.as_shown(items) if plan.guards else items
        # Without a known person, two people with the same history would get each other's rounds.
        if self.any_will_do or (has_servers and (plan.request.user or grants is None or grants.single_user)):
            self._digest = Digest(shown, spans)
        spans = [span for span in spans if not any(item.exact for item in items[span.start : span.end])]
        if self.any_will_do:
            spans = [span for span in spans if Call in map(type, items[span.start : span.end])]
        wanted = [span for span in spans if span.tokens or span.digest]
        # A client that carries its rounds would have sent them, so a reply without any had none.
        carried = self._policy.rounds is Rounds.CLIENT
        if has_servers and len(wanted) < len(spans) and not carried:
            plan.request.warnings.note(_ANONYMOUS)
        found = await self._find(wanted) if wanted else {}
        allowance = Allowance(plan.snapshot.config.max_body, plan.request.body, self._policy.history.size)

        history: list[Item] = []
        position = 0
        for span in wanted:
            saved = [found.get(handle, set()) for handle in span.tokens or [span.digest]]
            if any(len(transcripts) != 1 for transcripts in saved):
                if span.tokens or not carried:
                    plan.request.warnings.note(_MISS)
            elif native := [item for (packed,) in saved for item in _unpack(packed, allowance)]:
                end = _end_of_saved(items, span, native)
                if lacks_ids and not span.tokens:
                    native = with_ids_of(items[span.start : end], native)
                history += items[position : span.start]
                history += await self._restore_reply(items[span.start : end], shown[span.start : end], native)
                position = end
        return history + items[position:] if position else items

    async def _restore_reply(self, sent: list[Item], shown: list[Item], saved: list[Item]) -> list[Item]:
        """`shown` is `sent` before the input guards, whose changes must not pass for the client's edits."""
        if guards := self._plan.guards:
            saved = await guards.restored(saved)
            if shown != sent and is_unedited(shown, saved):
                return saved
        return restore_reply(sent, saved)

    async def _find(self, spans: list[ReplySpan]) -> dict[str, set[bytes]]:
        database = self._plan.process.database
        if not database.exists:
            return {}
        tokens = [token for span in spans for token in span.tokens]
        digests = [span.digest for span in spans if not span.tokens]
        found: dict[str, set[bytes]] = {}
        reading = Allowance(self._plan.snapshot.config.max_body, {})
        try:
            for row in await database.read(store.recall.find, self._plan.owner, tokens, digests, reading):
                for handle in (row.id, row.digest):
                    if not (self.any_will_do and handle in found):
                        found.setdefault(handle, set()).add(row.transcript)
        except StoreFailure as failure:
            self._plan.request.warnings.note(f"history: nothing was recalled. {failure.message}")
        return found

    def row(self, new_items: list[Item], text: str, upstream_ids: bytes) -> Json | None:
        """A reply with nothing hidden leaves only its digest, so that a later turn gives no warning."""
        client_calls = [item for item in new_items if isinstance(item, Call) and not item.server]
        if self.any_will_do and not client_calls:
            return None
        digest = self._digest.add_reply(text, client_calls) if self._digest else None
        findable = bool(digest or client_calls or self._policy.client_returns_ids)
        hidden = findable and is_hidden(new_items, self._plan.request)
        if not (hidden or (digest and new_items)):
            return None
        row = self._plan.new_row(self._plan.snapshot.config.retention.recall) | {"id": self._plan.token}
        packed = orjson.dumps(pack(new_items if hidden else []))
        return row | {"digest": digest, "transcript": packed, "upstream_ids": upstream_ids}
