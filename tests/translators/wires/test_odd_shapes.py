"""Replies with a field of the wrong type, which the reader must catch before a surface meets it."""

import pytest

from gateway.simulator import Raw, Refuse, Reply, frames
from tests.harness import MODELS, target
from tests.translators.wires.client import ask, hear
from tests.translators.wires.frames import block, completion, events, message_start, whole

START = message_start()
END = [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"}]
CALL = block(0, {"type": "tool_use", "id": "a", "name": "look", "input": {}})
TEXT = {"type": "text", "text": ""}


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (whole({"content": [{"type": None}]}), "provider_bad_reply"),
        (events(START, *CALL, *block(1, {"type": 7}), *END), "provider_stream_damaged"),
        (
            events(START, *CALL, *block(1, TEXT, {"type": "new", "citations": 7}), *END),
            "provider_stream_damaged",
        ),
    ],
)
def test_a_malformed_block_for_a_messages_client_is_the_providers_fault(gateway, sim, reply, code):
    sim.script(MODELS["anthropic"], reply)
    answer = ask(gateway, "messages", target("anthropic"), provider_stream="stream" in reply.content_type)
    assert answer.status_code == 502
    assert code in answer.text


def test_a_search_whose_action_is_no_object_still_reaches_a_messages_client(gateway, sim):
    sim.script(MODELS["openai-responses"], whole({"output": [{"type": "web_search_call", "action": True}]}))
    assert ask(gateway, "messages", target("openai-responses")).status_code == 200


@pytest.mark.parametrize(("form", "data"), [("png", 7), ({"name": "png"}, "iVBORw==")])
@pytest.mark.parametrize("wire", ["openai-responses", "bedrock"])
def test_an_image_or_its_format_that_is_no_text_is_the_providers_fault(gateway, sim, wire, form, data):
    image = {"image": {"format": form, "source": {"bytes": data}}}
    bodies = {
        "openai-responses": {
            "output": [{"type": "image_generation_call", "output_format": form, "result": data}]
        },
        "bedrock": {"output": {"message": {"content": [image]}}, "stopReason": "end_turn"},
    }
    sim.script(MODELS[wire], whole(bodies[wire]))
    assert hear(ask(gateway, "chat", target(wire))).error["code"] == "provider_bad_reply"


def test_arguments_too_deep_to_write_reach_a_messages_client_as_malformed(gateway, sim):
    arguments = '{"a":' * 300 + "1" + "}" * 300
    call = {"id": "a", "function": {"name": "look", "arguments": arguments}}
    sim.script(MODELS["openai-chat"], completion("tool_calls", tool_calls=[call]))
    heard = hear(ask(gateway, "messages", target("openai-chat")))
    assert heard.parsed_calls == [("look", {"malformed_arguments": arguments})]


def test_bedrocks_error_is_read_though_corrupt_bytes_arrive_with_it(gateway, sim):
    stream = b"".join(frames(Reply("Hi", error_after=0, error=Refuse(429)), "bedrock")) + b"corrupt" * 9
    sim.script(MODELS["bedrock"], Raw(stream, content_type="application/vnd.amazon.eventstream"))
    assert ask(gateway, "chat", target("bedrock"), provider_stream=True).status_code == 429


def test_a_call_id_that_is_a_long_number_keeps_its_digits(gateway, sim):
    call = {"id": 10**30, "function": {"name": "look", "arguments": "{}"}}
    sim.script(MODELS["openai-chat"], completion("tool_calls", tool_calls=[call]))
    assert hear(ask(gateway, "chat", target("openai-chat"))).ids == [str(10**30)]


def test_a_hosted_block_with_a_field_named_text_goes_back_to_claude_as_it_came(gateway, sim):
    block = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}, "text": ["a "]}
    paused = whole({"content": [block], "stop_reason": "pause_turn"})
    sim.script(MODELS["anthropic"], paused, Reply("Done."))
    assert ask(gateway, "chat", target("anthropic")).status_code == 200
    assert sim.seen()[-1].body["messages"][-1]["content"] == [block]
