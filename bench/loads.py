"""The requests that are measured, and what a right reply to each holds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import count, cycle
from typing import Any

import orjson

from bench.cue import RESULT, Cue

Json = dict[str, Any]

MODEL = "claude-sonnet-5-5"  # LiteLLM lists this model, so it takes its usual path.
OTHER_WIRES = {
    "gemini": "gemini-4-argon",
    "bedrock": "global.anthropic.claude-opus-5-6",
    "openai-chat": "local-model",
    "openai-responses": "gpt-6-sol",
}
WITH_SERVER_TOOLS = "with-server-tools"
TOOL_ROUNDS = 3
PAGE = f"{RESULT}\n" + "Hold the reset button for ten seconds.\n" * 25
# Quotes, newlines and a little non-ASCII are what make real tool results costly to encode.
_CODE = 'def greet(name: str) -> str:\n    """Say hello, café style."""\n    return f"Hello, {name}!"\n\n'
_MARK = "SESSION_"  # An agent's request has this in every text, call and tool, for a session's own number.
_SESSIONS, _FIRST_ROUND, _LAST_ROUND = 8, 40, 60
_session_numbers = count()


@dataclass(frozen=True)
class Request:
    """One request. A right reply has this text, these calls, and the usage of this many steps."""

    surface: str
    body: bytes
    stream: bool
    text: str
    calls: tuple[tuple[str, Json], ...] = ()
    steps: int = 1


Load = Iterable[Request]  # The requests of one pass are sent one after another, and counted as one.


@dataclass(frozen=True)
class Via:
    """The way through the gateway: the surface, and the model name that picks a wire."""

    surface: str = "chat"
    model: str = MODEL

    def request(self, cue: Cue, stream: bool, messages: list[Json] | None = None, tools: int = 0) -> Request:
        body = self.body(cue, stream, messages or [], _tools(tools))
        return Request(self.surface, body, stream, cue.answer)

    def body(self, cue: Cue, stream: bool, messages: list[Json], tools: list[Json]) -> bytes:
        messages = [
            {"role": "system", "content": "You are a careful assistant."},
            {"role": "user", "content": f"Finish the task. {cue}"},
            *messages,
        ]
        body: Json = {"model": self.model, "stream": stream}
        if self.surface == "chat":
            body |= {"messages": messages, "max_tokens": 8192}
            body |= {"stream_options": {"include_usage": True}} if stream else {}
            declared = [{"type": "function", "function": tool} for tool in tools]
        elif self.surface == "messages":
            system, *rest = messages
            body |= {"system": system["content"], "messages": list(map(_in_blocks, rest)), "max_tokens": 8192}
            declared = [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in tools
            ]
        else:
            items = [item for message in messages for item in _items(message)]
            body |= {"input": items, "max_output_tokens": 8192, "store": True}
            declared = [{"type": "function", **tool} for tool in tools]
        return orjson.dumps(body | ({"tools": declared} if tools else {}))


def _items(message: Json) -> list[Json]:
    if message["role"] == "tool":
        call_id, output = message["tool_call_id"], message["content"]
        return [{"type": "function_call_output", "call_id": call_id, "output": output}]
    calls = message.get("tool_calls", ())
    return [
        {"role": message["role"], "content": message["content"]},
        *({"type": "function_call", "call_id": call["id"], **call["function"]} for call in calls),
    ]


def _in_blocks(message: Json) -> Json:
    text = message["content"]
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}
        return {"role": "user", "content": [result]}
    blocks = [{"type": "text", "text": text}]
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], orjson.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return {"role": message["role"], "content": blocks}


def _tool(name: str, description: str, properties: Json) -> Json:
    schema = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"name": name, "description": description, "parameters": schema}


def _tools(number: int, mark: str = "") -> list[Json]:
    def properties(i: int) -> Json:
        return {
            "path": {"type": "string", "description": f"A file, relative to folder {i} of project {mark}."},
            "lines": {"type": "array", "items": {"type": "integer"}, "description": "The first and last."},
            "mode": {"type": "string", "enum": ["text", "outline", "blame"]},
        }

    about = "Read part of a file. Prefer this to the shell, and ask for no more lines than you need. " * 3
    return [_tool(f"read_{i}", about, properties(i)) for i in range(number)]


def _round(number: int, name: str, arguments: Json, result: str) -> list[Json]:
    function = {"name": name, "arguments": orjson.dumps(arguments).decode()}
    call = {"id": f"call_{number:024}", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": f"Next is part {number}.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


def _history(rounds: int) -> list[Json]:
    result = f"{RESULT}\n{_CODE}"
    return [
        message
        for i in range(rounds)
        for message in _round(i, f"read_{i % 5}", {"path": f"src/part_{i}.py", "lines": [1, 90]}, result)
    ]


def small(via: Via, stream: bool) -> Load:
    return (via.request(Cue(), stream),)


@cache
def agent_request(via: Via, rounds: int = 50) -> Request:
    """200 KB, as a coding agent sends it: 20 tools, then 50 calls and their results."""
    history: list[Json] = []
    for i in range(rounds):
        arguments = {"path": f"{_MARK}/part_{i}.py", "lines": [1, 90]}
        call, result = _round(i, f"read_{i % 5}", arguments, f"{RESULT}\n# {_MARK} {i}\n{_CODE * 32}")
        call["content"] += f" {_MARK} {Cue(results=i + 1)}"
        call["tool_calls"][0]["id"] = result["tool_call_id"] = f"call_{_MARK}{i:016}"
        history += [call, result]
    return Request(via.surface, via.body(Cue(), True, history, _tools(20, _MARK)), True, Cue().answer)


def _in_session(request: Request, number: int) -> Request:
    return replace(request, body=request.body.replace(_MARK.encode(), b"%08d" % number))


class Agents:
    """Sessions that take turns. Each request adds a round to its session's last, so none is sent twice.

    A session grows from 40 rounds to 60, and then a new one takes its place. They start out of step, so that
    any stretch of requests has about 50 rounds on average.
    """

    def __init__(self, via: Via) -> None:
        step = (_LAST_ROUND - _FIRST_ROUND) / (_SESSIONS - 1)
        self._sessions = cycle([self._session(via, _FIRST_ROUND + round(i * step)) for i in range(_SESSIONS)])

    def __iter__(self) -> Iterator[Request]:
        yield next(next(self._sessions))

    @staticmethod
    def _session(via: Via, start: int) -> Iterator[Request]:
        while True:
            number = next(_session_numbers)
            for rounds in range(start, _LAST_ROUND + 1):
                yield _in_session(agent_request(via, rounds), number)
            start = _FIRST_ROUND


@dataclass(frozen=True)
class ColdAgents:
    """Requests that share no round and no tool's schema with any other, so that no cache can help."""

    via: Via

    def __iter__(self) -> Iterator[Request]:
        yield _in_session(agent_request(self.via), next(_session_numbers))


def paced(via: Via, deltas: int, gap_ms: int = 10) -> Load:
    """A stream slow enough for a gateway to get each delta in a read of its own."""
    return (via.request(Cue(deltas, gap_ms), True),)


def server_rounds() -> tuple[Request, ...]:
    cue = Cue(rounds=TOOL_ROUNDS)
    body = Via(model=WITH_SERVER_TOOLS).body(cue, True, [], [])
    return (Request("chat", body, True, cue.answer, steps=TOOL_ROUNDS + 1),)


def client_rounds() -> tuple[Request, ...]:
    """The same turn when the client has to run the tool: a request for each step."""
    cue, via = Cue(rounds=TOOL_ROUNDS), Via()
    tools = [_tool("look_up", "Read one page of the manual.", {"page": {"type": "integer"}})]
    requests = []
    history: list[Json] = []
    for page in range(TOOL_ROUNDS):
        requests.append(
            Request("chat", via.body(cue, True, history, tools), True, "", (("look_up", {"page": page}),))
        )
        history += _round(page, "look_up", {"page": page}, PAGE)
    return (*requests, Request("chat", via.body(cue, True, history, tools), True, cue.answer))


def scaled(times: int) -> dict[str, Load]:
    """Requests that are each large in one way, so that the fixed cost hides little."""
    via, rounds = Via(), 200 * times
    text = [{"role": "user", "content": _CODE * 2000 * times}]
    return {
        "400 messages": (via.request(Cue(results=rounds), False, _history(rounds), tools=5),),
        "100 tools": (via.request(Cue(), False, tools=100 * times),),
        "500 deltas": (via.request(Cue(500 * times), True),),
        "200 KB of text": (via.request(Cue(), False, text),),
    }


def by_name() -> dict[str, Load]:
    """What can be held on a gateway for a profiler."""
    loads: dict[str, Load] = {"tools": server_rounds(), "client-tools": client_rounds()}
    loads |= {f"10x-{name.split()[-1]}": load for name, load in scaled(10).items()}
    vias = {"": Via(), "responses:": Via("responses")} | {f"{w}:": Via(model=w) for w in OTHER_WIRES}
    vias |= {"messages:": Via("messages")} | {f"messages:{w}:": Via("messages", w) for w in OTHER_WIRES}
    for prefix, via in vias.items():
        kinds = {"json": small(via, False), "stream": small(via, True), "deltas": paced(via, 200)}
        kinds |= {"agent": Agents(via), "cold": ColdAgents(via)}
        loads |= {prefix + kind: load for kind, load in kinds.items()}
    return loads
