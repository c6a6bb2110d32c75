"""OpenAI's Batch API, after the `openai` SDK's `Batch` and `FileObject`."""

import json
import secrets
from email import message_from_bytes, policy
from typing import Any

from ..rules import need
from ..script import Json, Raw, Seen
from .account import BatchAccount, Job, Route, jsonl

WIRE = "openai-chat"


async def _upload(account: BatchAccount, seen: Seen) -> Json:
    head = f"content-type: {seen.headers['content-type']}\r\n\r\n".encode()
    form: Any = message_from_bytes(head + seen.raw, policy=policy.HTTP)
    parts = {part.get_param("name", header="content-disposition"): part for part in form.iter_parts()}
    need(parts["purpose"].get_payload() == "batch", "purpose: expected 'batch'")
    need((name := parts["file"].get_filename()).endswith(".jsonl"), "Invalid file format for Batch API.")
    id = f"file-{secrets.token_hex(8)}"
    data = account.files[id] = parts["file"].get_payload(decode=True)
    described = {"id": id, "object": "file", "bytes": len(data), "filename": name, "created_at": 0}
    return described | {"purpose": "batch", "status": "processed"}


async def _create(account: BatchAccount, seen: Seen) -> Json:
    given = json.loads(seen.raw)
    need(given["completion_window"] == "24h", "completion_window: expected '24h'")
    entries = [*map(json.loads, account.file(given["input_file_id"]).splitlines())]
    requests = {entry["custom_id"]: entry["body"] for entry in entries}
    need(len(requests) == len(entries), "The custom_id of each request must be unique.")
    need({(each["method"], each["url"]) for each in entries} == {("POST", given["endpoint"])}, "Wrong url.")
    need(len({body["model"] for body in requests.values()}) == 1, "A batch can have only one model.")
    need(not any(body.get("stream") for body in requests.values()), "A batch can't stream.")
    return _describe(account, account.add(Job(WIRE, given["endpoint"], seen.headers, requests, given)))


def _describe(account: BatchAccount, job: Job) -> Json:
    statuses = [status for status, _ in job.answers.values()]
    completed = statuses.count(200)
    batch = job.given | {
        "id": f"batch_{job.id}",
        "object": "batch",
        "created_at": int(job.created_at),
        "status": "cancelled" if job.cancelled else "completed" if job.ended else "in_progress",
        "request_counts": {
            "total": len(job.requests),
            "completed": completed,
            "failed": len(statuses) - completed,
        },
    }
    for kind, succeeded in (("output", True), ("error", False)) if job.ended else ():
        if entries := [_entry(*each) for each in job.results() if (each[1] == 200) is succeeded]:
            batch[f"{kind}_file_id"] = f"file-{kind}{job.id}"
            account.files[f"file-{kind}{job.id}"] = jsonl(entries)
    return batch


def _entry(id: str, status: int | None, body: Json) -> Json:
    response = {"status_code": status, "request_id": f"req_{id}", "body": body} if status else None
    error = None if status else {"code": "batch_cancelled", "message": "The batch was cancelled."}
    return {"id": f"batch_req_{id}", "custom_id": id, "response": response, "error": error}


async def _list(account: BatchAccount, seen: Seen) -> Json:
    data = [_describe(account, job) for job in account.newest_first(WIRE)]
    return {"object": "list", "data": data, "has_more": False}


async def _retrieve(account: BatchAccount, seen: Seen, id: str) -> Json:
    return _describe(account, await account.job(id))


async def _cancel(account: BatchAccount, seen: Seen, id: str) -> Json:
    (job := await account.job(id)).cancelled = True
    return _describe(account, job)


async def _content(account: BatchAccount, seen: Seen, id: str) -> Raw:
    return Raw(account.file(id), content_type="application/octet-stream")


async def _delete_file(account: BatchAccount, seen: Seen, id: str) -> Json:
    account.file(id)
    del account.files[id]
    return {"id": id, "object": "file", "deleted": True}


ROUTES: list[Route] = [
    ("POST", "/v1/files", _upload),
    ("GET", r"/v1/files/(file-\w+)/content", _content),
    ("DELETE", r"/v1/files/(file-\w+)", _delete_file),
    ("POST", "/v1/batches", _create),
    ("GET", "/v1/batches", _list),
    ("GET", r"/v1/batches/batch_(\w+)", _retrieve),
    ("POST", r"/v1/batches/batch_(\w+)/cancel", _cancel),
]
