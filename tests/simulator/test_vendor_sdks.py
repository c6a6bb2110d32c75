"""The vendors' own SDKs read the simulator's replies, and what they send back is accepted."""

import anthropic
import httpx
import openai
import pytest
from botocore.eventstream import EventStreamBuffer
from botocore.exceptions import EventStreamError
from botocore.loaders import Loader
from botocore.model import ServiceModel
from botocore.parsers import EventStreamJSONParser, RestJSONParser
from google import genai
from google.genai import errors, types

from gateway.simulator import Call, Refuse, Reply, Simulator, Text, Thinking, Usage, body, frames

KEY = "dummy"
ARGUMENTS = {"a": 1, "note": 'é "\u2028\\'}
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
USAGE = Usage(input=100, output=20, cache_read=60, cache_write=30, reasoning=8)
STEP = Reply(
    Thinking("Let me think."), Text("Let me look."), Call("add", ARGUMENTS), Call("now"), usage=USAGE
)
CALLS = [Call("add", ARGUMENTS), Call("now")]
QUESTION = {"role": "user", "content": "Sum?"}

streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture(scope="module")
def served():
    sim = Simulator(api_key=KEY, models=["listed"])
    with sim.running() as origin:
        yield sim, origin


@pytest.fixture
def sim(served):
    served[0].reset()
    return served[0]


@pytest.fixture(scope="module")
def claude(served):
    with anthropic.Anthropic(base_url=served[1], api_key=KEY, max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def gpt(served):
    with openai.OpenAI(base_url=f"{served[1]}/v1", api_key=KEY, max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def gemini(served):
    with genai.Client(enterprise=False, api_key=KEY, http_options={"base_url": served[1]}) as client:
        yield client.models


def assert_second_step(seen):
    assert (seen.system, seen.tools, seen.user_texts) == ("Be brief.", ["add"], ["Sum?"])
    assert (seen.assistant_texts[0][:3], seen.calls, seen.results) == ("Let", CALLS, ["2", "2"])
    assert (seen.last, seen.refusal, seen.disconnected) == ("tool", None, False)


@streamed_or_not
def test_anthropic(sim, claude, stream):
    def ask(messages):
        tools = [{"name": "add", "input_schema": SCHEMA}]
        request = dict(model="m", max_tokens=99, system="Be brief.", tools=tools, messages=messages)
        if not stream:
            return claude.messages.create(**request)
        with claude.messages.stream(**request) as events:
            return events.get_final_message()

    sim.script("m", STEP, Reply(Thinking(redacted=True), "Two.", stop="length"))
    first = ask([QUESTION])
    anthropic.types.Message.model_validate(first.to_dict())
    thinking, text, *uses = first.content
    assert (thinking.thinking, text.text, first.stop_reason) == ("Let me think.", "Let me look.", "tool_use")
    usage = first.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (10, 60, 20)

    results = [{"type": "tool_result", "tool_use_id": use.id, "content": "2"} for use in uses]
    second = ask(
        [QUESTION, {"role": "assistant", "content": first.content}, {"role": "user", "content": results}]
    )
    assert (second.content[0].type, second.stop_reason) == ("redacted_thinking", "max_tokens")
    assert_second_step(sim.seen("m")[1])


@streamed_or_not
def test_claude_on_vertex(sim, served, stream):
    sim.script("m", Reply("Hi"))
    options = dict(region="global", project_id="p", access_token=KEY, max_retries=0)
    with anthropic.AnthropicVertex(base_url=f"{served[1]}/v1", **options) as client:
        reply = client.messages.create(model="m", max_tokens=9, messages=[QUESTION], stream=stream)
        assert (list(reply)[-1].type if stream else reply.type) == ("message_stop" if stream else "message")
        assert client.messages.count_tokens(model="m", messages=[QUESTION]).input_tokens


def test_anthropic_errors_and_side_routes(sim, claude):
    request = dict(model="m", max_tokens=9, messages=[QUESTION])
    sim.script(
        "m", Refuse(429, code="ramp_limit_exceeded", retry_after=2), Reply("Hi", error_after="content")
    )
    with pytest.raises(anthropic.RateLimitError, match="ramp_limit_exceeded") as raised:
        claude.messages.create(**request)
    assert raised.value.response.headers["retry-after"] == "2"
    assert claude.messages.count_tokens(model="m", messages=[QUESTION]).input_tokens
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        list(claude.messages.create(**request, stream=True))
    assert [model.id for model in claude.models.list()] == ["listed", "m"]
    with pytest.raises(anthropic.AuthenticationError):
        claude.with_options(api_key="wrong").messages.create(**request)


@streamed_or_not
def test_gemini(sim, gemini, stream):
    def ask(contents):
        tools = [{"function_declarations": [{"name": "add", "parameters_json_schema": SCHEMA}]}]
        config = {"system_instruction": "Be brief.", "tools": tools}
        request = dict(model="gemini-3.5-flash", contents=contents, config=config)
        chunks = (
            list(gemini.generate_content_stream(**request))
            if stream
            else [gemini.generate_content(**request)]
        )
        return [part for chunk in chunks for part in chunk.candidates[0].content.parts], chunks[-1]

    sim.script("gemini-3.5-flash", STEP, Reply(Call("add", '{"a":')))
    question = types.UserContent("Sum?")
    parts, last = ask([question])
    assert "".join(part.text for part in parts if part.thought) == "Let me think."
    assert [bool(part.thought_signature) for part in parts if part.function_call] == [True, False]
    usage = last.usage_metadata
    assert (usage.prompt_token_count, usage.candidates_token_count, usage.total_token_count) == (100, 12, 120)
    assert last.candidates[0].finish_reason == "STOP"

    calls = [part.function_call for part in parts if part.function_call]
    results = [
        {"function_response": {"id": c.id, "name": c.name, "response": {"output": "2"}}} for c in calls
    ]
    history = [question, types.Content(role="model", parts=parts), types.Content(role="user", parts=results)]
    if stream:
        assert ask(history)[1].candidates[0].finish_reason == "MALFORMED_FUNCTION_CALL"
    else:
        sim.reset()
        sim.script("gemini-3.5-flash", Reply("Two."))
        assert ask(history)[1].text == "Two."
    assert_second_step(sim.seen("gemini-3.5-flash")[-1])


def test_gemini_errors_and_side_routes(sim, gemini):
    sim.script("m", Refuse(429), *(Reply("Hi", error_after=1, bare_error=bare) for bare in (True, False)))
    for status in ("RESOURCE_EXHAUSTED", "UNAVAILABLE", "UNAVAILABLE"):
        with pytest.raises(errors.APIError, match=status):
            list(gemini.generate_content_stream(model="m", contents="Sum?"))
    assert gemini.count_tokens(model="m", contents="Sum?").total_tokens
    embedded = gemini.embed_content(model="m", contents=["a", "b"], config={"output_dimensionality": 4})
    assert [len(embedding.values) for embedding in embedded.embeddings] == [4, 4]
    assert [model.name for model in gemini.list()] == ["models/listed", "models/m"]


@streamed_or_not
def test_chat(sim, gpt, stream):
    def ask(messages):
        tools = [{"type": "function", "function": {"name": "add", "parameters": SCHEMA}}]
        request = dict(
            model="m", tools=tools, messages=[{"role": "system", "content": "Be brief."}, *messages]
        )
        if not stream:
            return gpt.chat.completions.create(**request)
        with gpt.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
            return events.get_final_completion()

    sim.script("m", STEP, Reply("Two."))
    first = ask([QUESTION])
    openai.types.chat.ChatCompletion.model_validate(first.to_dict())
    message, usage = first.choices[0].message, first.usage
    assert (message.reasoning_content, first.choices[0].finish_reason) == ("Let me think.", "tool_calls")
    assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.total_tokens) == (
        100,
        60,
        120,
    )

    results = [{"role": "tool", "tool_call_id": call.id, "content": "2"} for call in message.tool_calls]
    assert ask([QUESTION, message, *results]).choices[0].message.content == "Two."
    assert_second_step(sim.seen("m")[1])


@streamed_or_not
@pytest.mark.parametrize("chained", [False, True])
def test_responses(sim, gpt, stream, chained):
    def ask(items, **extra):
        tools = [{"type": "function", "name": "add", "parameters": SCHEMA, "strict": False}]
        request = dict(model="gpt-6-sol", instructions="Be brief.", tools=tools, input=items, store=chained)
        if not stream:
            return gpt.responses.create(**request, **extra)
        with gpt.responses.stream(**request, **extra) as events:
            return events.get_final_response()

    sim.script("gpt-6-sol", STEP, Reply("Two."))
    first = ask([QUESTION])
    openai.types.responses.Response.model_validate(first.to_dict(warnings=False))
    assert (first.output[0].summary[0].text, first.output_text) == ("Let me think.", "Let me look.")
    assert (first.usage.input_tokens, first.usage.output_tokens_details.reasoning_tokens) == (100, 8)

    results = [
        {"type": "function_call_output", "call_id": c.call_id, "output": "2"} for c in first.output[2:]
    ]
    second = (
        ask(results, previous_response_id=first.id) if chained else ask([QUESTION, *first.output, *results])
    )
    assert second.output_text == "Two."
    assert_second_step(sim.seen("gpt-6-sol")[1])


def test_openai_errors_and_side_routes(sim, gpt):
    sim.respond("m", Reply("Hi", error_after="content"))
    with pytest.raises(openai.APIError, match="Overloaded"):
        list(gpt.chat.completions.create(model="m", messages=[QUESTION], stream=True))
    with pytest.raises(openai.APIError, match="Overloaded"):
        list(gpt.responses.create(model="m", input="Sum?", stream=True))
    assert gpt.responses.input_tokens.count(model="m", input="Sum?").input_tokens
    packed = gpt.embeddings.create(model="m", input=["a", "b"])  # the SDK asks for base64
    plain = gpt.embeddings.create(model="m", input="b", encoding_format="float")
    assert packed.data[0].embedding != packed.data[1].embedding == plain.data[0].embedding
    assert [model.id for model in gpt.models.list()] == ["listed", "m"]


@pytest.fixture(scope="module")
def converse():
    return ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))


def bedrock_events(converse, data):
    shape = converse.operation_model("ConverseStream").output_shape.members["stream"]
    buffer = EventStreamBuffer()
    buffer.add_data(data)
    for message in buffer:
        response = message.to_response_dict()
        parsed = EventStreamJSONParser().parse(response, shape)
        if response["status_code"] != 200:
            raise EventStreamError(parsed, "ConverseStream")
        yield parsed


def test_bedrock_whole(converse):
    response = {"status_code": 200, "headers": {}, "body": body(STEP, "bedrock")}
    parsed = RestJSONParser().parse(response, converse.operation_model("Converse").output_shape)
    reasoning, text, add, _ = parsed["output"]["message"]["content"]
    assert reasoning["reasoningContent"]["reasoningText"]["text"] == "Let me think."
    assert (text["text"], add["toolUse"]["input"], parsed["stopReason"]) == (
        "Let me look.",
        ARGUMENTS,
        "tool_use",
    )
    assert (parsed["usage"]["inputTokens"], parsed["usage"]["totalTokens"]) == (10, 120)


def test_bedrock_stream(sim, served, converse):
    sim.script("arn:aws:bedrock/m", STEP)
    reply = httpx.post(
        f"{served[1]}/model/arn%3Aaws%3Abedrock%2Fm/converse-stream",
        json={"messages": [{"role": "user", "content": [{"text": "Sum?"}]}]},
        headers={"authorization": f"Bearer {KEY}"},
        trust_env=False,
    )
    events = list(bedrock_events(converse, reply.content))
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    assert "".join(delta.get("text", "") for delta in deltas) == "Let me look."
    assert Call("", "".join(d["toolUse"]["input"] for d in deltas if "toolUse" in d)).object == ARGUMENTS
    assert events[-2]["messageStop"]["stopReason"] == "tool_use"
    assert events[-1]["metadata"]["usage"]["cacheReadInputTokens"] == 60


def test_bedrock_exception_frame(converse):
    data = b"".join(frames(Reply("Hi", error_after="content", error=Refuse(429)), "bedrock"))
    with pytest.raises(EventStreamError, match="throttlingException"):
        list(bedrock_events(converse, data))
