"""Each case takes a history that is accepted, spoils one thing, and expects the provider's refusal."""

import json
from copy import deepcopy

import pytest

from gateway.simulator import WIRES, Call, Reply, Simulator, Text, Thinking

SCHEMA = {"type": "object"}
MARKER = {"type": "ephemeral"}
BUDGET = {"type": "enabled", "budget_tokens": 1024}
DELETE = object()


class Conversation:
    """A first step that thought and called a tool, and in `body` the request for the second."""

    def __init__(self, wire, model, **options):
        self.wire, self.model, self.sim = wire, model, Simulator(**options)
        self.headers = {"anthropic-version": "2023-06-01"}
        self.sim.respond(model, Reply(Thinking("hm"), Text("Look."), Call("add", {"a": 1}, id="c1")))

    async def send(self, body):
        path = {
            "anthropic": "/v1/messages",
            "gemini": f"/v1/models/{self.model}:generateContent",
            "bedrock": f"/model/{self.model}/converse",
            "openai-chat": "/v1/chat/completions",
            "openai-responses": "/v1/responses",
        }[self.wire]
        seen, playback = await self.sim.handle("POST", path, "", self.headers, json.dumps(body).encode())
        self.reply = json.loads(b"".join(playback.frames))
        return seen.refusal

    async def start(self):
        question = {"role": "user", "content": "Sum?"}
        match self.wire:
            case "anthropic":
                tools = [{"name": "add", "input_schema": SCHEMA}]
                body = {"model": self.model, "max_tokens": 2000, "tools": tools, "messages": [question]}
                await self.send(body)
                result = {"type": "tool_result", "tool_use_id": "c1", "content": "2"}
                body["messages"].append({"role": "assistant", "content": self.reply["content"]})
                body["messages"].append({"role": "user", "content": [result]})
            case "bedrock":
                config = {"tools": [{"toolSpec": {"name": "add", "inputSchema": {"json": SCHEMA}}}]}
                body = {"toolConfig": config, "messages": [{"role": "user", "content": [{"text": "Sum?"}]}]}
                await self.send(body)
                result = {"toolResult": {"toolUseId": "c1", "content": [{"text": "2"}]}}
                body["messages"] += [self.reply["output"]["message"], {"role": "user", "content": [result]}]
            case "gemini":
                tools = [{"functionDeclarations": [{"name": "add"}]}]
                body = {"tools": tools, "contents": [{"role": "user", "parts": [{"text": "Sum?"}]}]}
                await self.send(body)
                result = {"functionResponse": {"id": "c1", "name": "add", "response": {"output": "2"}}}
                body["contents"] += [
                    self.reply["candidates"][0]["content"],
                    {"role": "user", "parts": [result]},
                ]
            case "openai-chat":
                body = {"model": self.model, "messages": [question]}
                await self.send(body)
                result = {"role": "tool", "tool_call_id": "c1", "content": "2"}
                body["messages"] += [self.reply["choices"][0]["message"], result]
            case "openai-responses":
                body = {"model": self.model, "input": [question], "store": False}
                await self.send(body)
                result = {"type": "function_call_output", "call_id": "c1", "output": "2"}
                body["input"] += [*self.reply["output"], result]
        self.body = body
        assert await self.send(body) is None
        return self

    async def refusal(self, edits):
        """Why the request is refused after `edits`, which map dotted paths to new values."""
        body = deepcopy(self.body)
        for path, value in edits.items():
            *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
            target = body
            for key in parents:
                target = target[key]
            if value is DELETE:
                del target[last]
            elif isinstance(target, list):
                target[last : last + 1] = [value]
            else:
                target[last] = value
        return await self.send(body)


def text(words, **extra):
    return {"type": "text", "text": words, **extra}


FUNCTIONS = [{"type": "function", "function": {"name": "add"}}]
CALL_PART = "contents.1.parts.2"
CASES = {
    "anthropic": [
        ("m", {"max_tokens": DELETE}, "max_tokens"),
        ("m", {"seed": 1}, "seed: Extra inputs"),
        ("m", {"messages.2": DELETE}, "without `tool_result`"),
        ("m", {"messages.2.content.0.tool_use_id": "other"}, "unexpected `tool_use_id`"),
        ("m", {"messages.1.content.2.id": "a.b"}, "should match pattern"),
        (
            "m",
            {"messages.1.content.3": {"type": "tool_use", "id": "c1", "name": "add", "input": {}}},
            "unique",
        ),
        ("m", {"tools.0.name": "a b"}, "should match pattern"),
        ("m", {"messages.1.content.1.text": ""}, "non-empty"),
        ("m", {"messages.0.role": "system"}, "Unexpected role"),
        ("m", {"system": [text("x", cache_control=MARKER)] * 4, "cache_control": MARKER}, "maximum of 4"),
        ("m", {"messages.1.content.0.thinking": "hmm"}, "Invalid `signature`"),
        ("m", {"messages.1.content.0.signature": "not base64"}, "Invalid `signature`"),
        ("m", {"model": "other"}, "Invalid `signature`"),
        ("m", {"system": "New."}, "bound to a different conversation"),
        ("m", {"tools.0.description": "New."}, "bound to a different conversation"),
        ("claude-opus-5-6", {"messages.0.content": "Other?"}, "bound to a different conversation"),
        (
            "m",
            {"messages.0.content": [text("Sum?", cache_control=MARKER)], "tools.0.cache_control": MARKER},
            None,
        ),
        ("claude-opus-4-8", {"system": "New."}, None),
        ("claude-haiku-4-5", {"thinking": BUDGET}, None),
        ("claude-haiku-4-5", {"thinking": BUDGET, "messages.1.content.0": DELETE}, "Expected `thinking`"),
        ("claude-opus-5-6", {"thinking": {"type": "adaptive"}, "messages.1.content.0": DELETE}, None),
        ("claude-haiku-4-5", {"thinking": BUDGET, "tool_choice": {"type": "any"}}, "forces tool use"),
        ("claude-haiku-4-5", {"thinking": BUDGET, "max_tokens": 1024}, "must be greater"),
        ("claude-haiku-4-5", {"temperature": 0.5, "top_p": 0.5}, "cannot both"),
        ("claude-opus-4-7", {"thinking": BUDGET}, "thinking.type.enabled"),
        ("claude-opus-4-7", {"temperature": 0.5}, "temperature"),
        ("claude-sonnet-5-6", {"thinking": {"type": "disabled"}}, "thinking.type.disabled"),
        ("claude-sonnet-5-6", {"tool_choice": {"type": "any"}}, "forces tool use"),
        ("claude-haiku-5-5", {"messages.3": {"role": "assistant", "content": "It is"}}, "prefill"),
        ("m", {"temperature": 0.5, "tool_choice": {"type": "any"}}, None),
    ],
    "bedrock": [
        ("m", {"toolConfig": DELETE}, "toolConfig field must be defined"),
        ("m", {"toolConfig.toolChoice": {"none": {}}}, "toolChoice.none"),
        ("m", {"toolConfig.tools.0.toolSpec.description": ""}, "description"),
        ("m", {"toolConfig.tools.0.toolSpec.name": "a" * 65}, "should match pattern"),
        ("m", {"inferenceConfig": {"temperature": 1.5}}, "temperature"),
        ("m", {"messages.0": DELETE}, "start with a user"),
        ("m", {"messages.3": {"role": "user", "content": [{"text": "And?"}]}}, "alternate"),
        ("m", {"messages.2.content": [{"text": "And?"}]}, "Expected toolResult"),
        ("m", {"messages.1.content.1.text": ""}, "blank"),
        ("m", {"messages.0.content": [{"document": {"name": "a", "source": {}}}]}, "text block must"),
        ("m", {"messages.1.content.0.reasoningContent.reasoningText.text": "hmm"}, "Invalid `signature`"),
        ("m", {"system": [{"text": "New."}]}, "bound to a different conversation"),
        ("m", {"messages.0.content.1": {"cachePoint": {"type": "default"}}}, None),
        ("us.anthropic.claude-sonnet-5", {"additionalModelRequestFields": {"thinking": BUDGET}}, "enabled"),
    ],
    "gemini": [
        ("m", {"temperature": 1}, "Extra inputs"),
        ("m", {"contents.1.role": "assistant"}, "valid role"),
        ("m", {"contents.2": DELETE}, "function response turn"),
        ("m", {"contents.1": DELETE}, "immediately after a function call"),
        ("m", {"contents.2.parts.0.functionResponse.name": "other"}, "names match"),
        ("m", {"contents.2.parts.0.functionResponse.response": "2"}, "shape"),
        ("m", {"tools.0.functionDeclarations.0.name": "1st"}, "should match pattern"),
        ("m", {"tools.0.functionDeclarations.0.parameters": {"additionalProperties": False}}, "Extra inputs"),
        ("m", {f"{CALL_PART}.thoughtSignature": "AAAA"}, "Corrupted"),
        ("m", {f"{CALL_PART}.thoughtSignature": DELETE}, "missing a thought_signature"),
        ("gemini-helium", {f"{CALL_PART}.thoughtSignature": DELETE}, "missing a thought_signature"),
        ("gemini-2.5-pro", {f"{CALL_PART}.thoughtSignature": DELETE}, None),
        ("gemini-3.5-flash", {f"{CALL_PART}.thoughtSignature": "skip_thought_signature_validator"}, None),
        (
            "gemini-3.5-flash",
            {f"{CALL_PART}.thoughtSignature": DELETE, "contents.3": {"parts": [{"text": "And?"}]}},
            None,
        ),
        ("gemini-3.7-flash", {"contents.3": {"role": "model", "parts": [{"text": "It is"}]}}, "model turn"),
        ("gemini-4-argon", {"generationConfig": {"thinkingConfig": {"thinkingLevel": "MINIMAL"}}}, "MINIMAL"),
        ("gemini-2.5-pro", {"generationConfig": {"thinkingConfig": {"thinkingBudget": 0}}}, "Budget 0"),
    ],
    "openai-chat": [
        ("m", {"messages.2": DELETE}, "must be followed by tool messages"),
        ("m", {"messages.1": DELETE}, "must be a response"),
        ("m", {"tool_choice": "auto"}, "only allowed when 'tools'"),
        ("m", {"stream_options": {"include_usage": True}}, "stream_options"),
        ("m", {"top_k": 1}, None),
        ("gpt-5.4", {"top_k": 1}, "Extra inputs"),
        ("gpt-5.4", {"max_tokens": 9}, "max_tokens"),
        ("gpt-5.4", {"temperature": 0.5}, None),
        ("gpt-5.5", {"temperature": 0.5}, "temperature"),
        ("gpt-5.6-sol", {"tools": FUNCTIONS}, "Function tools with reasoning"),
        ("gpt-5.6-sol", {"tools": FUNCTIONS, "reasoning_effort": "none"}, None),
        ("gpt-6-astra", {"tools": FUNCTIONS, "reasoning_effort": "none"}, "'none' is not supported"),
        ("deepseek-reasoner", {"messages.1.reasoning_content": DELETE}, "reasoning_content"),
    ],
    "openai-responses": [
        ("m", {"input.4": DELETE}, "No tool output"),
        ("m", {"input.3": DELETE}, "No tool call"),
        ("m", {"input.3.call_id": "c" * 65}, "should match pattern"),
        ("m", {"input.2.content.0.type": "input_text"}, "output_text"),
        ("m", {"input.1.encrypted_content": "AAAA"}, "could not be verified"),
        ("m", {"input.1.encrypted_content": DELETE}, "not persisted"),
        ("m", {"max_output_tokens": 15}, "max_output_tokens"),
        ("m", {"previous_response_id": "resp_gone"}, "'resp_gone' not found"),
        ("gpt-6-sol", {"input.3.id": "call_1"}, "should match pattern"),
        ("gpt-6-sol", {"input.2": {"role": "user", "content": "And?"}}, "required following item"),
        ("gpt-6-sol", {"reasoning": {"effort": "minimal"}}, "'minimal' is not supported"),
    ],
}


@pytest.mark.parametrize(
    ("wire", "model", "edits", "why"),
    [
        pytest.param(wire, *case, id=f"{wire}-{case[0]}-{'+'.join(case[1])}")
        for wire, cases in CASES.items()
        for case in cases
    ],
)
async def test_refuses_what_the_provider_would(wire, model, edits, why):
    refusal = await (await Conversation(wire, model).start()).refusal(edits)
    assert refusal is None if why is None else why in (refusal or "")


@pytest.mark.parametrize("wire", WIRES)
async def test_every_wire_reads_the_same(wire):
    seen = (await Conversation(wire, "m").start()).sim.seen("m")[-1]
    assert (seen.user_texts, seen.assistant_texts) == (["Sum?"], ["Look."])
    assert (seen.calls, seen.results, seen.last) == ([Call("add", {"a": 1})], ["2"], "tool")


@pytest.mark.parametrize("wire", sorted(set(WIRES) - {"openai-chat"}))
async def test_signatures_need_no_state_but_belong_to_an_account(wire):
    body = (await Conversation(wire, "m").start()).body
    assert await Conversation(wire, "m").send(body) is None
    assert await Conversation(wire, "m", secret="other").send(body)
    assert await Conversation(wire, "m", secret="other", accept_foreign=True).send(body) is None


async def test_prefix_binding_can_be_off():
    conversation = await Conversation("anthropic", "m", bind_prefix=False).start()
    assert await conversation.refusal({"system": "New."}) is None


async def test_the_version_header_is_required_and_the_current_one_has_no_sampling():
    conversation = await Conversation("anthropic", "m").start()
    conversation.headers = {"anthropic-version": "2026-10-21"}
    assert "temperature" in await conversation.refusal({"temperature": 1})
    conversation.headers = {}
    assert "anthropic-version" in await conversation.refusal({})


@pytest.mark.parametrize(
    ("stores", "store", "forget", "found"),
    [
        (True, True, False, True),
        (True, False, False, False),
        (False, True, False, False),
        (True, True, True, False),
    ],
)
async def test_chaining_needs_a_stored_response(stores, store, forget, found):
    conversation = Conversation("openai-responses", "m", stores=stores)
    await conversation.send({"model": "m", "input": "Sum?", "instructions": "Old.", "store": store})
    if forget:
        conversation.sim.forget()
    result = {"type": "function_call_output", "call_id": "c1", "output": "2"}
    await conversation.send(
        {"model": "m", "input": [result], "previous_response_id": conversation.reply["id"]}
    )
    if found:
        seen = conversation.sim.seen("m")[-1]
        assert (seen.refusal, seen.system, seen.user_texts) == (None, "", ["Sum?"])
    else:
        assert conversation.reply["error"]["code"] == "previous_response_not_found"
