"""Gemini's Batch API. Requests go as a file, since the SDK would translate inline ones a second time."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from io import BytesIO
from tempfile import TemporaryFile

from google.genai import Client, errors, types
from google.genai.client import DebugConfig

from gateway.providers.batches import Answer, Submission
from gateway.providers.batches.api import CLOCK_SKEW, TIMEOUT, BatchApi, read_jsonl
from translators.items import Json

_CANCELLED = 1
# An error's code is one of gRPC's.
_STATUSES = {3: 400, 4: 504, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 14: 503, 16: 401}
_ENDED = ("SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED")


class Api(BatchApi):
    @cached_property
    def _client(self) -> Client:
        # The SDK also makes clients that we never use, and would load the certificates again for each.
        unused = {"verify": self.ssl_context, "ssl": self.ssl_context, "trust_env": False}
        options = types.HttpOptions(
            base_url=self.base_url,
            api_version="v1beta",
            httpx_client=self.http,
            timeout=TIMEOUT * 1000,
            client_args=unused,
            async_client_args=unused,
        )
        # `http` sets the real key. These arguments keep the SDK from looking in the environment.
        debug = DebugConfig(client_mode=None, replays_directory=None, replay_id=None)
        return Client(vertexai=False, api_key="unused", http_options=options, debug_config=debug)

    def submit(self, submission: Submission) -> str:
        file = BytesIO()
        for id, body in submission.requests.items():
            file.write(b'{"key":"%b","request":%b}\n' % (id.encode(), body))
        file.seek(0)
        # With a `base_url` here, the SDK sends the content there, and not to the host that Google names.
        at_base = types.HttpOptions(base_url=self.base_url)
        described = types.UploadFileConfig(
            name=_file_name(submission.name), mime_type="application/jsonl", http_options=at_base
        )
        uploaded = str(self._client.files.upload(file=file, config=described).name)
        named = types.CreateBatchJobConfig(display_name=submission.name)
        with self.if_refused(lambda: self._client.files.delete(name=uploaded)):
            return str(self._client.batches.create(model=submission.model, src=uploaded, config=named).name)

    def find(self, name: str, size: int, submitted_at: float) -> str | None:
        for job in self._client.batches.list(config={"page_size": 100}):
            if job.display_name == name:
                return job.name
            if job.create_time and job.create_time.timestamp() < submitted_at - CLOCK_SKEW:
                break
        return None

    def has_ended(self, batch_id: str) -> bool:
        state = self._client.batches.get(name=batch_id).state
        return state is not None and state.value.endswith(_ENDED)

    def answers(self, batch_id: str) -> Iterator[Answer]:
        job = self._client.batches.get(name=batch_id)
        if job.state is types.JobState.JOB_STATE_FAILED:
            yield Answer("", 500, {"error": {"message": f"its batch {batch_id} failed"}})
        if not (job.dest and job.dest.file_name):
            return
        with TemporaryFile() as file:
            self._client.files.download(file=job.dest.file_name, destination=file)
            file.seek(0)
            for entry in read_jsonl(file):
                error: Json = entry.get("error") or entry.get("status") or {}
                if "response" in entry:
                    yield Answer(entry["key"], 200, entry["response"])
                elif (code := error.get("code", 0)) != _CANCELLED:
                    status = code if code >= 400 else _STATUSES.get(code, 500)
                    yield Answer(entry["key"], status, {"error": error | {"code": status}})

    def cancel(self, batch_id: str) -> None:
        self._client.batches.cancel(name=batch_id)

    def delete(self, batch_id: str) -> None:
        job = self._client.batches.get(name=batch_id)
        with suppress(errors.ClientError):  # Google removes an upload by itself after two days.
            self._client.files.delete(name=_file_name(str(job.display_name)))
        self._client.batches.delete(name=batch_id)


def _file_name(job_name: str) -> str:
    """A job does not say which file it came from, so the file is named after it."""
    return f"files/{job_name}"
