"""Check every reply, since a fast wrong answer is worth nothing."""

from typing import NamedTuple

from orjson import loads

from bench.cue import OUTPUT_TOKENS
from bench.loads import Json, Request

_RESPONSES_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")


class BenchError(Exception):
    """The run can't give a true figure."""


class Answer(NamedTuple):
    text: str
    calls: tuple[tuple[str, Json], ...]
    endings: list[str]
    output_tokens: int


def check(request: Request, status: int, body: bytes) -> None:
    if request.surface == "chat":
        read = _chat_stream if request.stream else _chat_json
        endings = ["tool_calls" if request.calls else "stop", *(["[DONE]"] if request.stream else [])]
    elif request.surface == "messages":
        read = _messages_stream if request.stream else _messages_json
        endings = ["end_turn", *(["message_stop"] if request.stream else [])]
    else:
        read = _responses_stream if request.stream else _responses_json
        endings = ["response.completed"]
    right = Answer(request.text, request.calls, endings, OUTPUT_TOKENS * request.steps)
    try:
        if status == 200 and read(body) == right:
            return
    except (LookupError, TypeError, ValueError):
        pass
    raise BenchError(f"expected {right._replace(text=right.text[:40])}, and got {status}: {body[-1500:]!r}")


def _data(body: bytes) -> list[bytes]:
    return [line[6:] for line in body.split(b"\n") if line.startswith(b"data: ")]


def _chat_json(body: bytes) -> Answer:
    reply = loads(body)
    [choice] = reply["choices"]
    functions = [call["function"] for call in choice["message"].get("tool_calls") or ()]
    calls = tuple((function["name"], loads(function["arguments"])) for function in functions)
    text, tokens = choice["message"]["content"] or "", reply["usage"]["completion_tokens"]
    return Answer(text, calls, [choice["finish_reason"]], tokens)


def _chat_stream(body: bytes) -> Answer:
    text, endings, tokens = "", [], 0
    calls: dict[int, list[str]] = {}
    for data in _data(body):
        if data == b"[DONE]":
            endings.append("[DONE]")
            continue
        chunk = loads(data)
        if usage := chunk.get("usage"):
            tokens = usage["completion_tokens"]
        for choice in chunk["choices"]:
            text += choice["delta"].get("content") or ""
            for call in choice["delta"].get("tool_calls") or ():
                name, piece = call["function"].get("name"), call["function"].get("arguments") or ""
                calls.setdefault(call["index"], [name, ""])[1] += piece
            if reason := choice.get("finish_reason"):
                endings.append(reason)
    return Answer(
        text, tuple((name, loads(arguments)) for name, arguments in calls.values()), endings, tokens
    )


def _responses_json(body: bytes) -> Answer:
    reply = loads(body)
    text = "".join(part["text"] for item in reply["output"] for part in item["content"])
    return Answer(text, (), [f"response.{reply['status']}"], reply["usage"]["output_tokens"])


def _responses_stream(body: bytes) -> Answer:
    events = [loads(data) for data in _data(body) if data != b"[DONE]"]
    text = "".join(event["delta"] for event in events if event["type"] == "response.output_text.delta")
    endings = [event["type"] for event in events if event["type"] in _RESPONSES_ENDINGS]
    return Answer(text, (), endings, events[-1]["response"]["usage"]["output_tokens"])


def _messages_json(body: bytes) -> Answer:
    reply = loads(body)
    text = "".join(block["text"] for block in reply["content"])
    return Answer(text, (), [reply["stop_reason"]], reply["usage"]["output_tokens"])


def _messages_stream(body: bytes) -> Answer:
    text, endings, tokens = "", [], 0
    for event in map(loads, _data(body)):
        if event["type"] == "content_block_delta":
            text += event["delta"]["text"]
        elif event["type"] == "message_delta":
            endings.append(event["delta"]["stop_reason"])
            tokens = event["usage"]["output_tokens"]
        elif event["type"] in ("message_stop", "error"):
            endings.append(event["type"])
    return Answer(text, (), endings, tokens)
