"""Message Batches, after the `anthropic` SDK's `MessageBatch` and `MessageBatchIndividualResponse`."""

import json
import re

from ..rules import need
from ..script import Json, Raw, Seen
from .account import BatchAccount, Job, Route, jsonl

WIRE = "anthropic"


async def _create(account: BatchAccount, seen: Seen) -> Json:
    need("anthropic-version" in seen.headers, "anthropic-version: header is required")
    given = json.loads(seen.raw)["requests"]
    requests = {each["custom_id"]: each["params"] for each in given}
    need(0 < len(requests) == len(given) <= 100_000, "requests: each needs a custom_id of its own")
    for id, params in requests.items():
        need(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", id), "custom_id: String should match pattern")
        need(not params.get("stream"), "Streaming is not supported in a batch.")
    return _describe(account.add(Job(WIRE, "/v1/messages", seen.headers, requests)))


def _describe(job: Job) -> Json:
    counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
    for _, status, body in job.results():
        counts[_result(status, body)["type"] if job.ended else "processing"] += 1
    url = f"https://api.anthropic.com/v1/messages/batches/msgbatch_{job.id}/results"
    return {
        "id": f"msgbatch_{job.id}",
        "type": "message_batch",
        "processing_status": "ended" if job.ended else "in_progress",
        "request_counts": counts,
        "created_at": job.time(),
        "expires_at": job.time(86400),
        "ended_at": job.time() if job.ended else None,
        "cancel_initiated_at": job.time() if job.cancelled else None,
        "archived_at": None,
        "results_url": url if job.ended else None,
    }


def _result(status: int | None, body: Json) -> Json:
    if status == 200:
        return {"type": "succeeded", "message": body | {"usage": body["usage"] | {"service_tier": "batch"}}}
    return {"type": "errored", "error": body} if status else {"type": "canceled"}


async def _list(account: BatchAccount, seen: Seen) -> Json:
    data = [_describe(await account.job(job.id)) for job in account.newest_first(WIRE)]
    first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    return {"data": data, "has_more": False, "first_id": first, "last_id": last}


async def _retrieve(account: BatchAccount, seen: Seen, id: str) -> Json:
    return _describe(await account.job(id))


async def _results(account: BatchAccount, seen: Seen, id: str) -> Raw:
    need("anthropic-version" in seen.headers, "anthropic-version: header is required")
    need((job := await account.job(id)).ended, "The batch has not ended.")
    entries = ({"custom_id": id, "result": _result(status, body)} for id, status, body in job.results())
    return Raw(jsonl(entries), content_type="application/binary")


async def _cancel(account: BatchAccount, seen: Seen, id: str) -> Json:
    (job := await account.job(id)).cancelled = True
    return _describe(job)


async def _delete(account: BatchAccount, seen: Seen, id: str) -> Json:
    need((job := await account.job(id)).ended, "A batch that is in progress can't be deleted.")
    job.deleted = True
    return {"id": f"msgbatch_{id}", "message_batch_id": f"msgbatch_{id}", "type": "message_batch_deleted"}


_ONE = r"/v1/messages/batches/msgbatch_(\w+)"
ROUTES: list[Route] = [
    ("POST", "/v1/messages/batches", _create),
    ("GET", "/v1/messages/batches", _list),
    ("GET", _ONE, _retrieve),
    ("GET", _ONE + "/results", _results),
    ("POST", _ONE + "/cancel", _cancel),
    ("DELETE", _ONE, _delete),
]
