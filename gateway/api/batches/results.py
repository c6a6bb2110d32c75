"""A line of a batch's output file or error file."""

from typing import NamedTuple

import orjson

from gateway.store.batch_rows import Counts, Line
from gateway.store.rows import new_token
from translators.errors import Failure
from translators.items import Json


class Result(NamedTuple):
    data: bytes
    counts: Counts


def answered(line: Line, request_id: str, status: int, body: bytes) -> Result:
    response = {"status_code": status, "request_id": request_id, "body": orjson.Fragment(body)}
    counts = _counts(orjson.loads(body).get("usage") or {}) if status == 200 else Counts(failed=1)
    return Result(_entry(line, response, None), counts)


def unanswered(line: Line, failure: Failure) -> Result:
    """The result of a line that was never made as a request."""
    message = f"Line {line.number}: {failure.message}"
    error = {"code": failure.code, "message": message, "param": failure.param}
    return Result(_entry(line, None, error), Counts(failed=1))


def _entry(line: Line, response: Json | None, error: Json | None) -> bytes:
    named = {"id": f"batch_req_{new_token()}", "custom_id": line.custom_id.decode() or None}
    entry = {**named, "response": response, "error": error, "line": line.number}
    return orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)


def _counts(usage: Json) -> Counts:
    read, written = ("input", "output") if "input_tokens" in usage else ("prompt", "completion")
    return Counts(
        completed=1,
        input=usage.get(f"{read}_tokens") or 0,
        output=usage.get(f"{written}_tokens") or 0,
        cache_read=(usage.get(f"{read}_tokens_details") or {}).get("cached_tokens") or 0,
        reasoning=(usage.get(f"{written}_tokens_details") or {}).get("reasoning_tokens") or 0,
    )
