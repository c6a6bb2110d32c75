"""OpenAI's and Anthropic's SDKs keep files in the gateway and send them to a model."""

import openai
import pytest

from gateway.simulator import Reply
from tests.clients.rig import KEY
from tests.harness import MODELS

pytestmark = pytest.mark.clients
NOTES = ("notes.txt", b"The city is Paris.")


def test_openais_files(gateway, sim, wire):
    sim.respond(MODELS[wire], Reply("Paris."))
    client, expiry = gateway.client(KEY), {"anchor": "created_at", "seconds": 3600}
    first, second = (client.files.create(file=NOTES, purpose="evals", expires_after=expiry) for _ in range(2))

    assert client.files.wait_for_processing(first.id) == first
    assert first.expires_at == first.created_at + 3600
    assert list(client.files.list(purpose="evals", limit=1)) == [second, first]
    assert client.files.content(first.id).content == NOTES[1]
    given = [{"role": "user", "content": [{"type": "input_file", "file_id": first.id}]}]
    assert client.responses.create(model="smart", input=given).output_text == "Paris."
    assert NOTES[1] in sim.seen()[-1].raw
    assert all(client.files.delete(file.id).deleted for file in client.files.list(limit=1))
    with pytest.raises(openai.NotFoundError):
        client.files.retrieve(first.id)


def test_anthropics_files(gateway, sim, wire):
    import anthropic

    sim.respond(MODELS[wire], Reply("Paris."))
    beta = gateway.anthropic_client(KEY, _strict_response_validation=True).beta
    first, second = (beta.files.upload(file=NOTES, expires_in_seconds=3600) for _ in range(2))

    assert (first.mime_type, first.size_bytes) == ("text/plain", len(NOTES[1]))
    assert (first.expires_at - first.created_at).seconds == 3600
    assert beta.files.retrieve_metadata(first.id) == first
    assert list(beta.files.list(limit=1)) == [second, first]
    assert beta.files.download(first.id).read() == NOTES[1]
    content = [{"type": "document", "source": {"type": "file", "file_id": first.id}}]
    beta.messages.create(model="smart", max_tokens=2000, messages=[{"role": "user", "content": content}])
    assert NOTES[1] in sim.seen()[-1].raw
    with pytest.raises(anthropic.BadRequestError, match="ids"):
        beta.files.list(ids=[first.id])
    assert {beta.files.delete(file.id).type for file in (first, second)} == {"file_deleted"}
    with pytest.raises(anthropic.NotFoundError) as missing:
        beta.files.retrieve_metadata(first.id)
    assert missing.value.body["error"]["type"] == "not_found_error"
