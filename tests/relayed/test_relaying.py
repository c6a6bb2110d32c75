"""Audio, images, moderations and completions: what is sent, what comes back, and how it can go wrong."""

import json
import random
import re
import tracemalloc
from pathlib import Path

import httpx
import pytest

from gateway.simulator import Raw, Refuse, Reply
from tests.guards.house import REDACT, SECRET
from tests.harness import as_process, in_thread, providers, sse, until
from tests.operations.company import bearer, code, keys, record_of
from translators.errors import Warnings
from translators.relayed.request import RelayedRequest
from translators.relayed.routes import ROUTES

HEAR, SPEAK, COMPLETE = "/v1/audio/transcriptions", "/v1/audio/speech", "/v1/completions"
DRAW, EDIT, MODERATE = "/v1/images/generations", "/v1/images/edits", "/v1/moderations"
SOUND = random.Random(1).randbytes(600_000)
SAY = {"input": "Hello", "voice": "alloy"}


@pytest.fixture(scope="module")
def gateway(simulator, tmp_path_factory):
    folder, origin = tmp_path_factory.mktemp("relayed"), simulator.origin
    (folder / "house.py").write_text(f"import gateway\n{REDACT}")
    presets = {name: {"base_url": origin, "api_key": "provider-key"} for name in ("openai", "azure")}
    config = {
        "providers": {name: providers(origin)[name] for name in ("anthropic", "openai-chat")} | presets,
        "models": {
            "chain": {"targets": ["anthropic/claude", "openai-chat/first", "openai-chat/m"]},
            "m": {"targets": ["openai-chat/m"]},
            "quick": {"targets": ["openai-chat/m"], "turn": {"heartbeat": 0.02, "idle_timeout": 0.15}},
            "strict": {"targets": ["openai-chat/m"], "turn": {"send_timeout": 0.05}},
            "guarded": {"targets": ["openai-chat/m"], "guards": ["house"]},
        },
        "guards": {"house": {"python": "house.py"}},
        "keys": keys(me={}, narrow={"models": ["m"]}, capped={"daily_budget": 9}, poor={"daily_budget": 1}),
        "media_prices": {"painter": {"image": 0.75}},
        "retry": {"backoff": 0, "attempts": 1},
        "max_upload": 1_000_000,
    }
    with in_thread(config, folder) as gateway:
        gateway.http.headers.update(bearer("me"))
        gateway.folder = folder
        yield gateway


def hear(gateway, model, key="me", name="a.wav", sound=SOUND, **fields):
    files = {"file": (name, sound, "audio/wav")}
    return gateway.http.post(HEAR, data={"model": model, **fields}, files=files, headers=bearer(key))


def cost(gateway, response):
    return record_of(gateway.folder, response)["usage"]["cost"]


def test_an_upload_goes_whole_to_each_target_that_can_serve_it(gateway, sim):
    sim.script("first", Refuse(500))
    sim.script("m", Reply("Hello."))
    extra = {"timestamp_granularities[]": ["word", "segment"]}
    response = hear(gateway, "chain", api_base="elsewhere", **extra)
    assert response.json()["text"] == "Hello."
    assert "api_base" in response.headers["x-turngate-warnings"]
    for seen, model in zip(sim.seen(), ("first", "m"), strict=True):
        assert seen.body == {"model": model, "file": ("a.wav", "audio/wav", SOUND), **extra}
        assert seen.headers["authorization"] == "Bearer provider-key"
        assert int(seen.headers["content-length"]) == len(seen.raw)
    record = record_of(gateway.folder, response)
    assert (record["surface"], record["usage"]["input"], record["usage"]["cost"]) == (
        "transcription",
        10,
        None,
    )


def test_azure_is_called_at_the_deployments_address(gateway, sim):
    sim.script("ears", Reply("Hello."))
    assert hear(gateway, "azure/ears", response_format="text").text == "Hello.\n"
    (seen,) = sim.seen()
    assert (seen.path, seen.headers["api-key"]) == (
        "/openai/deployments/ears/audio/transcriptions",
        "provider-key",
    )


def test_a_target_without_the_route_is_a_400_and_stays_healthy(gateway, sim):
    sim.respond("m", Refuse(404, "This is a chat model."))
    for model in ("anthropic/claude", "m", "m", "m"):
        response = gateway.post(COMPLETE, {"model": model, "prompt": "Hi"})
        assert code(response) == (400, "unsupported_parameter")
        assert "does not serve /v1/completions" in response.text
    assert not record_of(gateway.folder, response)["attempts"][0]["targets_fault"]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Refuse(401, "Bad key provider-key."), (401, "provider_auth_failed")),
        (Raw('{"error": {"message": "provider-key", "code": 500}}'), (500, "provider_error")),
        (Raw("<html>", content_type="text/html"), (502, "provider_bad_reply")),
        (Reply("Half", cut_after="content", abort=True), (502, "provider_stream_cut")),
    ],
)
def test_a_providers_failure_has_our_shape_and_no_secret(gateway, sim, answer, expected):
    sim.script("m", answer)
    response = gateway.post(MODERATE, {"model": "m", "input": "Hi"})
    assert code(response) == expected
    assert "provider-key" not in response.text


@pytest.mark.parametrize(
    ("path", "body", "key", "expected"),
    [
        (SPEAK, {"model": "m"}, "me", (400, "missing_required_parameter")),
        (SPEAK, {"model": "m", "input": 5}, "me", (400, "invalid_type")),
        (SPEAK, {"model": "chain", **SAY}, "narrow", (403, "model_not_allowed")),
        (SPEAK, {"model": "m", **SAY}, "capped", (403, "price_unknown")),
        (SPEAK, {"model": "gpt-4o-mini-tts", **SAY}, "capped", (400, "unsupported_parameter")),
        (EDIT, {"prompt": "x", "images": [{"file_id": "theirs"}]}, "me", (403, "stored_id_not_allowed")),
        (DRAW, {"prompt": "x", "svg": {"model": "dear"}}, "me", (400, "invalid_value")),
        (HEAR, {"model": "m"}, "me", (415, "unsupported_media_type")),
        (COMPLETE, {"model": "guarded", "prompt": [1, 2]}, "me", (400, "guard_needs_text")),
        (COMPLETE, {"model": "guarded", "prompt": "x", "stream": True}, "me", (400, "guard_needs_text")),
    ],
)
def test_a_refusal_reaches_no_provider(gateway, sim, path, body, key, expected):
    assert code(gateway.post(path, body, key)) == expected
    assert sim.seen() == []


def test_a_bad_upload_gets_a_clear_error(gateway):
    form = {"content-type": "multipart/form-data; boundary=x"}
    cut = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nhalf'
    assert code(gateway.http.post(HEAR, content=cut, headers=form)) == (400, "invalid_multipart")
    endless = [cut, bytes(1_000_001)]
    assert code(gateway.http.post(HEAR, content=iter(endless), headers=form)) == (413, "request_too_large")
    assert code(gateway.http.post(HEAR, files=[("file", b"")] * 33)) == (400, "invalid_multipart")
    assert code(gateway.http.post(HEAR, files={"other": b""})) == (400, "missing_required_parameter")
    assert code(gateway.http.post(HEAR, files={"file": b"", "model": b"m"})) == (400, "invalid_value")


def test_a_keyless_gateway_refuses_a_web_pages_form(serve):
    gateway = serve()
    assert code(gateway.http.post(HEAR, files={"file": b""})) == (415, "unsupported_media_type")


def test_each_unit_is_priced(gateway, sim):
    million = Reply("x", usage={"input": 1_000_000, "output": 1_000_000})
    for model in ("whisper-1", "gpt-4o-transcribe", "tts-1", "gpt-image-2", "omni-moderation-latest"):
        sim.respond(model, million)
    responses = [
        (hear(gateway, "whisper-1"), 0.009),
        (hear(gateway, "whisper-1", response_format="srt"), None),
        (hear(gateway, "gpt-4o-transcribe", stream="true"), 16),
        (gateway.post(SPEAK, {"model": "tts-1", **SAY}, "capped"), 0.000075),
        (gateway.http.post(EDIT, data={"model": "gpt-image-2", "prompt": "x"}, files={"image": b"x"}), 36.5),
        (gateway.post(MODERATE, {"input": "Hi"}, "capped"), 0),
    ]
    assert [cost(gateway, each) for each, _ in responses] == [pytest.approx(each) for _, each in responses]


def test_a_budget_is_spent_and_cannot_be_escaped(gateway, sim):
    sim.respond("painter", Reply("x", usage=None))
    body = {"model": "openai-chat/painter", "prompt": "x", "n": 2}
    assert cost(gateway, gateway.post(DRAW, body, "poor")) == 1.5
    assert code(gateway.post(DRAW, body, "poor")) == (429, "insufficient_quota")
    assert (
        "Set 'response_format' to 'json'" in hear(gateway, "whisper-1", "capped", response_format="srt").text
    )
    sim.script("whisper-1", Reply("x", usage=None))
    usage = record_of(gateway.folder, hear(gateway, "whisper-1", "capped"))["usage"]
    assert usage["estimated"] and usage["cost"] > 0


def test_a_streamed_completion_is_counted_though_the_client_wants_no_usage(gateway, sim):
    sim.script("first", Reply("One two three"))
    response = gateway.post(COMPLETE, {"model": "chain", "prompt": "Hi", "stream": True})
    *events, done = sse(response.text)
    assert ("".join(each["choices"][0]["text"] for each in events), done) == ("One two three", "[DONE]")
    assert {each["model"] for each in events} == {"chain"}
    usage = record_of(gateway.folder, response)["usage"]
    assert (usage["input"], usage["estimated"]) == (10, False)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"cut_after": "content"}, "provider_stream_cut"),
        ({"error_after": "content"}, "provider_error"),
        ({"garbage_at": "content"}, "provider_stream_damaged"),
        ({"stall_after": "content", "stall": 30}, "provider_stalled"),
    ],
)
def test_a_stream_that_fails_ends_with_an_error(gateway, sim, fault, expected):
    sim.script("m", Reply("One two three", **fault))
    model = "quick" if "stall" in fault else "m"
    response = gateway.post(COMPLETE, {"model": model, "prompt": "Hi", "stream": True})
    # A fault that comes in the same read as the first content still gets a real status.
    last = sse(response.text)[-1] if response.is_success else response.json()
    assert last["error"]["code"] == expected
    assert "stall" not in fault or ": keep-alive" in response.text


def test_sound_that_breaks_off_does_not_end_cleanly(gateway, sim):
    sim.script("first", Reply("One two three", cut_after="content", abort=True, stall_after=1, stall=0.2))
    with pytest.raises(httpx.TransportError):
        gateway.post(SPEAK, {"model": "chain", **SAY})
    assert sim.seen("m") == []


def test_sound_streams_and_a_client_that_leaves_ends_the_call(gateway, sim):
    sim.script("m", Reply("One two three", stall_after="content", stall=30))
    with gateway.http.stream("POST", SPEAK, json={"model": "m", **SAY}) as response:
        assert (next(response.iter_bytes()), response.headers["content-type"]) == (b"One t", "audio/mpeg")
    until(lambda: sim.seen()[0].disconnected)
    assert record_of(gateway.folder, response)["ended_by"] == "client"


def test_a_client_that_stops_reading_is_dropped(gateway, sim):
    sim.script("m", Raw(bytes(40_000_000), content_type="audio/mpeg"))
    with gateway.http.stream("POST", SPEAK, json={"model": "strict", **SAY}) as response:
        assert record_of(gateway.folder, response)["ended_by"] == "client"


def test_guards_read_the_text_going_in_and_out(gateway, sim):
    sim.script("m", *[Reply(f"Write to {SECRET}")] * 3, Refuse(400, SECRET))
    verbose = hear(
        gateway, "guarded", name=f"{SECRET}.wav", sound=b"x", prompt=SECRET, response_format="verbose_json"
    )
    plain = hear(gateway, "guarded", sound=b"x", response_format="text")
    others = [gateway.post(COMPLETE, {"model": "guarded", "prompt": [SECRET]}) for _ in range(2)]
    assert all("[email]" in each.text and SECRET not in each.text for each in (verbose, plain, *others))
    assert not any(SECRET.encode() in seen.raw for seen in sim.seen())


def test_text_that_is_streamed_unasked_does_not_pass_a_guard(gateway, sim):
    event = json.dumps({"choices": [{"text": SECRET, "finish_reason": "stop"}]})
    sim.script("m", Raw(f"data: {event}\n\n", content_type="text/event-stream"))
    assert code(gateway.post(COMPLETE, {"model": "guarded", "prompt": "x"})) == (502, "provider_bad_reply")


def events(*choices):
    frames = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    return Raw(frames, content_type="text/event-stream")


@pytest.mark.parametrize(("second", "error"), [(None, "provider_stream_cut"), ("length", None)])
def test_a_completion_is_whole_only_if_every_choice_finishes(gateway, sim, second, error):
    begun, first = {"index": 1, "text": "Half"}, {"index": 0, "text": "Whole.", "finish_reason": "stop"}
    sim.script("m", events(begun, first, begun | {"finish_reason": second}))
    response = gateway.post(COMPLETE, {"model": "m", "prompt": "Hi", "n": 2, "stream": True})
    assert sse(response.text)[-1].get("error", {}).get("code") == error


def test_a_servers_own_fields_do_not_repeat_what_a_guard_removed(gateway, sim):
    choice = {"index": 0, "text": SECRET, "finish_reason": "stop", "token_ids": [7, 8]}
    usage = {"prompt_tokens": 1, "completion_tokens": 2}
    sim.script("m", Raw(json.dumps({"choices": [choice], "usage": usage, "__verbose": {"content": SECRET}})))
    response = gateway.post(COMPLETE, {"model": "guarded", "prompt": "x"})
    assert response.json() == {
        "choices": [choice | {"text": "[email]", "token_ids": []}],
        "usage": usage,
        "__verbose": None,
    }
    assert "token_ids" in response.headers["x-turngate-warnings"]


@pytest.mark.parametrize("field", ["images[0][file_id]", "voice[id]", "previous_request_id"])
def test_a_providers_id_is_found_in_a_form(gateway, field):
    response = gateway.http.post(EDIT, data={"prompt": "x", field: "theirs"}, files={"markup": b"x"})
    assert code(response) == (403, "stored_id_not_allowed")


def test_a_long_name_is_not_copied_for_each_value_under_it():
    route = next(route for route in ROUTES if MODERATE.endswith(route.path))
    body = {"model": "m", "input": "Hi", "x" * 20_000: {f"k{n}": 1 for n in range(500)}}
    tracemalloc.start()
    try:
        RelayedRequest(route, body, 0, Warnings())
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1_000_000


@pytest.mark.system
@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads a process's peak from /proc")
def test_an_upload_of_100_mb_adds_less_than_20_mb(sim, tmp_path):
    sim.respond("m", Reply("Hello."))
    with as_process({"providers": providers(sim.origin)}, tmp_path) as gateway:

        def memory(name):
            status = Path(f"/proc/{gateway.process.pid}/status").read_text()
            return int(re.search(rf"{name}:\s*(\d+)", status)[1]) * 1024

        record_of(tmp_path, hear(gateway, "openai-chat/m", sound=b"x"))
        before = memory("VmRSS")
        assert hear(gateway, "openai-chat/m", sound=bytes(100_000_000)).is_success
        print(f"The peak was {(added := memory('VmHWM') - before) / 1e6:.1f} MB above the start.")
        assert added < 20_000_000
    assert len(sim.seen()[-1].body["file"][2]) == 100_000_000
    sim.reset()
