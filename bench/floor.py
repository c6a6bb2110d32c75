"""The floor: the least that translates Chat to Anthropic with uvicorn, Starlette, httpx and orjson.

It has no keys, validation, retries, timeouts or metrics. Like Turngate, it writes once for each read.
"""

import os
import time
from collections.abc import AsyncIterator
from typing import Any

import httpx
from httpx_aiohttp import AiohttpTransport
from orjson import dumps, loads
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

Json = dict[str, Any]
URL = os.environ["PROVIDER"] + "/v1/messages"
HEADERS = {"x-api-key": "unused", "anthropic-version": "2023-06-01", "content-type": "application/json"}
FINISH = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length"}
client = httpx.AsyncClient(transport=AiohttpTransport(limits=httpx.Limits()), headers=HEADERS, timeout=None)


def to_anthropic(chat: Json) -> Json:
    body = {"model": chat["model"], "max_tokens": chat["max_tokens"], "stream": chat["stream"]}
    turns = body["messages"] = []
    for message in chat["messages"]:
        role, text = message["role"], message["content"]
        blocks = [{"type": "text", "text": text}] if text else []
        if role == "tool":
            role = "user"
            blocks = [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}]
        for call in message.get("tool_calls", ()):
            name, arguments = call["function"]["name"], loads(call["function"]["arguments"])
            blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
        if role == "system":
            body["system"] = blocks
        elif turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    if functions := [tool["function"] for tool in chat.get("tools", ())]:
        body["tools"] = [
            {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
            for f in functions
        ]
    return body


def to_call(block: Json, arguments: str) -> Json:
    return {
        "id": block["id"],
        "type": "function",
        "function": {"name": block["name"], "arguments": arguments},
    }


def to_usage(usage: Json) -> Json:
    prompt, completion = usage["input_tokens"], usage["output_tokens"]
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


def envelope(reply: Json, kind: str) -> Json:
    return {"id": reply["id"], "object": kind, "created": int(time.time()), "model": reply["model"]}


def to_completion(reply: Json) -> Json:
    blocks = reply["content"]
    message: Json = {"role": "assistant", "content": "".join(block.get("text", "") for block in blocks)}
    if calls := [to_call(b, dumps(b["input"]).decode()) for b in blocks if b["type"] == "tool_use"]:
        message["tool_calls"] = calls
    choice = {"index": 0, "message": message, "finish_reason": FINISH[reply["stop_reason"]]}
    return {**envelope(reply, "chat.completion"), "choices": [choice], "usage": to_usage(reply["usage"])}


async def to_chunks(upstream: httpx.Response) -> AsyncIterator[bytes]:
    head: Json = {}
    rest, call = b"", -1

    def chunk(delta: Json, finish: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return b"data: %b\n\n" % dumps({**head, "choices": [choice]})

    async for data in upstream.aiter_raw():
        *frames, rest = (rest + data).split(b"\n\n")
        out = []
        for frame in frames:
            event = loads(frame.partition(b"data: ")[2])
            kind = event["type"]
            if kind == "content_block_delta" and "text" in event["delta"]:
                out.append(chunk({"content": event["delta"]["text"]}))
            elif kind == "content_block_delta":
                function = {"arguments": event["delta"]["partial_json"]}
                out.append(chunk({"tool_calls": [{"index": call, "function": function}]}))
            elif kind == "content_block_start" and event["content_block"]["type"] == "tool_use":
                call += 1
                out.append(chunk({"tool_calls": [{"index": call, **to_call(event["content_block"], "")}]}))
            elif kind == "message_start":
                head, usage = envelope(event["message"], "chat.completion.chunk"), event["message"]["usage"]
                out.append(chunk({"role": "assistant"}))
            elif kind == "message_delta":
                out.append(chunk({}, FINISH[event["delta"]["stop_reason"]]))
                last = {**head, "choices": [], "usage": to_usage(usage | event["usage"])}
                out.append(b"data: %b\n\ndata: [DONE]\n\n" % dumps(last))
        if out:
            yield b"".join(out)


async def complete(request: Request) -> Response:
    chat = loads(await request.body())
    outgoing = client.build_request("POST", URL, content=dumps(to_anthropic(chat)))
    upstream = (await client.send(outgoing, stream=chat["stream"])).raise_for_status()
    if chat["stream"]:
        return StreamingResponse(to_chunks(upstream), media_type="text/event-stream")
    return Response(dumps(to_completion(loads(upstream.content))), media_type="application/json")


app = Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])])
