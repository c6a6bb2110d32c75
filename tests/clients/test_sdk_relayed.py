"""OpenAI's SDK calls each relayed route, whole and streamed."""

from base64 import b64decode

import pytest

from gateway.simulator import Reply

pytestmark = pytest.mark.clients
SOUND, PICTURE = ("a.wav", b"RIFF"), ("a.png", b"PNG")


@pytest.fixture
def client(serve, sim):
    for model in ("whisper-1", "tts-1", "gpt-image-2.6-flare", "omni-moderation-latest", "davinci-002"):
        sim.respond(model, Reply("violence"))
    return serve(providers={"openai": {"base_url": sim.origin, "api_key": "provider-key"}}).client()


def test_audio(client):
    audio, given = client.audio, {"model": "whisper-1", "file": SOUND}
    assert audio.transcriptions.create(**given, timestamp_granularities=["word"]).text == "violence"
    assert audio.transcriptions.create(**given, response_format="text") == "violence\n"
    assert list(audio.transcriptions.create(**given, stream=True))[-1].text == "violence"
    assert audio.translations.create(**given).text == "violence"
    spoken = {"model": "tts-1", "input": "Hi", "voice": "alloy"}
    assert audio.speech.create(**spoken).content == b"violence"
    with audio.speech.with_streaming_response.create(**spoken, stream_format="sse") as response:
        assert b"speech.audio.done" in response.read()


def test_images(client):
    images = client.images
    assert b64decode(images.generate(prompt="A cat").data[0].b64_json) == b"violence"
    assert list(images.generate(prompt="A cat", stream=True))[-1].type == "image_generation.completed"
    assert len(images.edit(prompt="A hat", image=[PICTURE, PICTURE], mask=PICTURE, n=2).data) == 2
    assert list(images.edit(prompt="A hat", image=PICTURE, stream=True))[-1].type == "image_edit.completed"
    assert images.edit(prompt="A hat", images=[{"image_url": "data:image/png;base64,AA=="}]).data


def test_moderations_and_completions(client):
    assert client.moderations.create(input="Hi").results[0].categories.violence
    given = {"model": "davinci-002", "prompt": "Hi"}
    assert client.completions.create(**given).choices[0].text == "violence"
    chunks = list(client.completions.create(**given, stream=True, stream_options={"include_usage": True}))
    assert chunks[-1].usage.total_tokens == 15
