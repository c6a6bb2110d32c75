"""Anthropic's Message Batches."""

from collections.abc import Iterator
from functools import cached_property
from types import MappingProxyType

import orjson
from anthropic import Anthropic
from anthropic.resources.messages import Batches

from gateway.providers.batches import Answer, Submission, Undecided
from gateway.providers.batches.api import CLOCK_SKEW, TIMEOUT, BatchApi

_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}


class Api(BatchApi):
    headers = MappingProxyType({"anthropic-version": "2023-06-01"})

    @cached_property
    def _batches(self) -> Batches:
        # `http` sets the real key. This one keeps the SDK from looking for others.
        client = Anthropic(
            api_key="unused",
            base_url=self.base_url,
            http_client=self.http,
            max_retries=0,
            timeout=TIMEOUT,
            open_telemetry=False,
        )
        return client.messages.batches

    def submit(self, submission: Submission) -> str:
        self.headers = MappingProxyType(submission.headers)
        requests = [
            {"custom_id": id, "params": orjson.loads(body)} for id, body in submission.requests.items()
        ]
        # As `extra_body` they skip the SDK's walk through its types, which takes milliseconds for each.
        return self._batches.create(requests=[], extra_body={"requests": requests}).id

    def find(self, name: str, size: int, submitted_at: float) -> str | None:
        """A batch has no name, so one of the right size and age is known by its results, once it has any."""
        undecided = False
        for batch in self._batches.list(limit=100):
            age = batch.created_at.timestamp() - submitted_at
            if age < -CLOCK_SKEW:
                break
            if age > CLOCK_SKEW or sum(batch.request_counts.to_dict().values()) != size:  # type: ignore[arg-type]
                continue
            if batch.processing_status != "ended":
                undecided = True
            elif any(entry["custom_id"].startswith(name) for entry in self.download(_results(batch.id))):
                return batch.id
        if undecided:
            raise Undecided
        return None

    def has_ended(self, batch_id: str) -> bool:
        return self._batches.retrieve(batch_id).processing_status == "ended"

    def answers(self, batch_id: str) -> Iterator[Answer]:
        for entry in self.download(_results(batch_id)):
            result = entry["result"]
            if result["type"] == "succeeded":
                yield Answer(entry["custom_id"], 200, result["message"])
            elif result["type"] == "errored":
                status = _STATUSES.get(result["error"]["error"]["type"], 500)
                yield Answer(entry["custom_id"], status, result["error"])

    def cancel(self, batch_id: str) -> None:
        self._batches.cancel(batch_id)

    def delete(self, batch_id: str) -> None:
        self._batches.delete(batch_id)


def _results(batch_id: str) -> str:
    """The SDK would follow `results_url`, which names Anthropic's own host whatever the `base_url` is."""
    return f"/v1/messages/batches/{batch_id}/results"
