"""The ending of a stored turn that could not write its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from gateway.store.rows import Batch, Entry
from translators.errors import Failure
from translators.events import ToolCall
from translators.items import Call, Item, Json, Result
from translators.surfaces.responses.reply import closing_events, server_call_item, server_call_result
from translators.surfaces.sse import frame_events
from translators.transcript.packing import pack, unpack
from translators.transcript.unfinished import close_calls, interrupted


def failed_response(body: Json, sequence: int, failure: Failure) -> tuple[Json, Batch]:
    """The response as a failed one, and the frames that say so, numbered from `sequence`."""
    body = {**body, "status": "failed", "error": {"code": "server_error", "message": failure.message}}
    events = closing_events(body, failure, sequence)
    return body, Batch(frame_events(events), sequence + len(events) - 1)


@dataclass(frozen=True, slots=True)
class Unfinished:
    """A turn as far as its journal goes."""

    inputs: list[Entry]  # What it was to add to its conversation before its reply.
    transcript: list[Json]
    calls: list[Json]  # Its server calls as clients see them. One that may have run is `incomplete`.


def journal_record(inputs: list[Entry], items: list[Item], started: list[ToolCall]) -> bytes:
    """`items` are those since the last record, and `started` are the calls that are about to run."""
    calls = {event.approved_as or event.call.id: server_call_item(event) for event in started}
    return orjson.dumps({"inputs": inputs, "items": pack(items), "calls": calls})


def unfinished(journal: Sequence[bytes]) -> Unfinished:
    records = [orjson.loads(record) for record in journal]
    items = unpack([item for record in records for item in record["items"]])
    calls = {call_id: call for record in records for call_id, call in record["calls"].items()}
    results = {item.call_id: item for item in items if isinstance(item, Result)}
    shown = [
        call | (server_call_result(results[call_id]) if call_id in results else {"status": "incomplete"})
        for call_id, call in calls.items()
    ]
    # An approved call was made in an earlier turn, so `close_calls` does not see it.
    known = results.keys() | {item.id for item in items if isinstance(item, Call)}
    items += [interrupted(call_id) for call_id in calls if call_id not in known]
    return Unfinished([Entry(**entry) for entry in records[0]["inputs"]], pack(close_calls(items)), shown)
