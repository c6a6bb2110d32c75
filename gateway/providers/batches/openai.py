"""OpenAI's Batch API."""

from collections.abc import Iterator
from typing import Any

from gateway.providers.batches import Answer, Submission
from gateway.providers.batches.api import CLOCK_SKEW, BatchApi
from translators.items import Json

_ENDED = ("completed", "failed", "expired", "cancelled")
_NEVER_RUN = ("batch_expired", "batch_cancelled")
_NAME = "turngate_job"


class Api(BatchApi):
    def _call(self, method: str, path: str, **options: Any) -> Json:
        body: Json = self.http.request(method, self.base_url + path, **options).raise_for_status().json()
        return body

    def submit(self, submission: Submission) -> str:
        url = f"/v1{submission.path}"
        content = b"".join(
            b'{"custom_id":"%b","method":"POST","url":"%b","body":%b}\n' % (id.encode(), url.encode(), body)
            for id, body in submission.requests.items()
        )
        upload = {"file": (f"{submission.name}.jsonl", content, "application/jsonl")}
        file = self._call("POST", "/files", data={"purpose": "batch"}, files=upload)
        batch = {"input_file_id": file["id"], "endpoint": url, "completion_window": "24h"}
        batch["metadata"] = {_NAME: submission.name}
        with self.if_refused(lambda: self._call("DELETE", f"/files/{file['id']}")):
            return str(self._call("POST", "/batches", json=batch)["id"])

    def find(self, name: str, size: int, submitted_at: float) -> str | None:
        query: Json = {"limit": 100}
        while True:
            page = self._call("GET", "/batches", params=query)
            for batch in page["data"]:
                if (batch.get("metadata") or {}).get(_NAME) == name:
                    return str(batch["id"])
            if not page["has_more"] or page["data"][-1]["created_at"] < submitted_at - CLOCK_SKEW:
                return None
            query["after"] = page["data"][-1]["id"]

    def has_ended(self, batch_id: str) -> bool:
        return self._call("GET", f"/batches/{batch_id}")["status"] in _ENDED

    def answers(self, batch_id: str) -> Iterator[Answer]:
        batch = self._call("GET", f"/batches/{batch_id}")
        if batch["status"] == "failed":
            errors = (batch.get("errors") or {}).get("data") or [{"message": f"its batch {batch_id} failed"}]
            yield Answer("", 400, {"error": errors[0]})
        for file_id in filter(None, (batch.get("output_file_id"), batch.get("error_file_id"))):
            for entry in self.download(f"/files/{file_id}/content"):
                if response := entry.get("response"):
                    yield Answer(entry["custom_id"], response["status_code"], response["body"])
                elif entry["error"].get("code") not in _NEVER_RUN:
                    yield Answer(entry["custom_id"], 500, {"error": entry["error"]})

    def cancel(self, batch_id: str) -> None:
        self._call("POST", f"/batches/{batch_id}/cancel")

    def delete(self, batch_id: str) -> None:
        batch = self._call("GET", f"/batches/{batch_id}")
        for name in ("input_file_id", "output_file_id", "error_file_id"):
            if file_id := batch.get(name):
                self._call("DELETE", f"/files/{file_id}")
