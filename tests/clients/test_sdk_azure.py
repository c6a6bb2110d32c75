"""The SDK's `AzureOpenAI` client, given only our address and key."""

import openai
import pytest

from gateway.simulator import Reply
from tests.clients.rig import KEY
from tests.harness import MODELS, question, target

pytestmark = pytest.mark.clients


def azure(gateway, **options):
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.AzureOpenAI(
        azure_endpoint=gateway.origin, api_key=KEY, api_version="2024-10-21", http_client=http, **options
    )


@pytest.mark.parametrize("deployment", [None, "smart"])
def test_the_azure_client(gateway, sim, wire, deployment):
    sim.respond(MODELS[wire], Reply("Paris."))
    client = azure(gateway, azure_deployment=deployment, max_retries=0)
    asked = question("chat", "not-used" if deployment else target(wire))

    assert client.chat.completions.create(**asked).choices[0].message.content == "Paris."
    chunks = client.chat.completions.create(**asked, stream=True)
    assert "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices) == "Paris."
    response = client.responses.create(model="smart", input="Where?")
    assert client.responses.retrieve(response.id).output_text == "Paris."
    assert "smart" in [model.id for model in client.models.list()]
    file = client.files.create(file=("notes.txt", b"Notes"), purpose="batch")
    assert file in client.files.list() and client.files.delete(file.id).deleted


def test_embeddings_on_bedrock_and_the_list_of_conversations(serve):
    gateway = serve()
    for client in (gateway.client(), azure(gateway)):
        for model in ("amazon.titan-embed-text-v2:0", "cohere.embed-v4:0"):
            reply = client.embeddings.create(model=f"bedrock/{model}", input=["a", "b"], dimensions=256)
            assert [len(row.embedding) for row in reply.data] == [256, 256]
        made = client.conversations.create()
        assert client.get("/conversations", cast_to=object)["first_id"] == made.id


def test_a_deployment_names_the_model_of_a_relayed_route(serve, sim):
    sim.respond("whisper-1", Reply("Paris."))
    gateway = serve(providers={"openai": {"base_url": sim.origin, "api_key": "provider-key"}})
    audio = azure(gateway, azure_deployment="openai/whisper-1").audio
    assert audio.transcriptions.create(model="not-used", file=("a.wav", b"RIFF")).text == "Paris."
    assert audio.speech.create(model="not-used", input="Hi", voice="alloy").content == b"Paris."
