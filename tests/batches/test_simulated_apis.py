"""The simulator's batches are what the vendors' SDKs declare. The SDKs themselves don't check a reply."""

import json

import httpx
import pytest

from gateway.simulator import Refuse
from tests.batches.kit import echo, numbered, start
from tests.harness import MODELS, question

pytestmark = pytest.mark.system


def script(sim, model):
    """One request succeeds, one fails, and the third never runs."""
    sim.script(model, echo, Refuse(400))
    sim.batches.limit = 2


def test_anthropics(sim):
    from anthropic.types.messages import DeletedMessageBatch, MessageBatch, MessageBatchIndividualResponse

    script(sim, model := MODELS["anthropic"])
    requests = [{"custom_id": name, "params": question("messages", model, name)} for name in "abc"]
    headers = {"x-api-key": "provider-key", "anthropic-version": "2023-06-01"}
    with httpx.Client(base_url=f"{sim.origin}/v1/messages", headers=headers, trust_env=False) as http:
        made = MessageBatch.model_validate(http.post("/batches", json={"requests": requests}).json())
        MessageBatch.model_validate(http.post(f"/batches/{made.id}/cancel").json())
        lines = http.get(f"/batches/{made.id}/results").content.splitlines()
        results = [MessageBatchIndividualResponse.model_validate(json.loads(each)) for each in lines]
        assert {each.result.type for each in results} == {"succeeded", "errored", "canceled"}
        DeletedMessageBatch.model_validate(http.delete(f"/batches/{made.id}").json())


def test_openais(sim):
    from openai import OpenAI

    script(sim, model := MODELS["openai-chat"])
    with OpenAI(
        base_url=f"{sim.origin}/v1", api_key="provider-key", _strict_response_validation=True
    ) as client:
        batch = client.batches.cancel(start(client, numbered(3, model)).id)
        assert [each.status for each in client.batches.list()] == ["cancelled"]
        assert client.files.delete(batch.error_file_id).deleted
