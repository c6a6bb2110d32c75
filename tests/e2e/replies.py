"""Read a reply of either surface, streamed or whole, into one shape, checking its form on the way."""

from dataclasses import dataclass, field

from tests.harness import sse

_TERMINAL = ("response.completed", "response.incomplete", "response.failed")
_PREFIXES = {
    "message": "msg_",
    "reasoning": "rs_",
    "function_call": "fc_",
    "mcp_call": "mcp_",
    "mcp_list_tools": "mcpl_",
}


@dataclass
class Answer:
    ending: str = ""  # the finish reason or the status, or "failed"
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)  # the client's: (name, arguments)
    ran: list = field(default_factory=list)  # the gateway's: [name, arguments, output, failed]
    tokens: tuple | None = None
    outcome: str = ""
    error: str | None = None  # its code
    turn: dict = field(default_factory=dict, compare=False)

    def note(self, body):
        if usage := body.get("usage"):
            names = ("prompt", "completion") if "prompt_tokens" in usage else ("input", "output")
            self.tokens = tuple(usage[f"{name}_tokens"] for name in names)
        if body.get("turn"):
            self.turn, self.outcome = body["turn"], body["turn"]["outcome"]
        for event in body.get("tool_events") or ():
            value = event["value"]
            if event["type"] == "tool_call":
                self.ran.append([value["name"], value["arguments"]])
            elif event["type"] == "tool_output":
                next(call for call in self.ran if len(call) == 2).extend([value["output"], value["error"]])
        return self

    def add_message(self, message):
        self.text += message.get("content") or ""
        self.reasoning += message.get("reasoning_content") or ""
        for call in message.get("tool_calls") or ():
            assert call.get("index", len(self.calls)) == len(self.calls)
            self.calls.append((call["function"]["name"], call["function"]["arguments"]))


def read(response):
    if "event-stream" in response.headers["content-type"]:
        return read_stream(sse(response.text))
    body = response.json()
    if response.status_code != 200:
        return Answer("failed", error=body["error"]["code"]).note(body)
    return read_body(body)


def read_body(body):
    answer = Answer().note(body)
    if "choices" in body:
        (choice,) = body["choices"]
        answer.ending = choice["finish_reason"]
        answer.add_message(choice["message"])
        return answer
    answer.ending = body["status"]
    for item in body["output"]:
        if item["type"] == "message":
            answer.text += "".join(part["text"] for part in item["content"])
        elif item["type"] == "reasoning":
            answer.reasoning += "".join(part["text"] for part in item["summary"])
        elif item["type"] == "function_call":
            answer.calls.append((item["name"], item["arguments"]))
        elif item["type"] == "mcp_call":
            error = item.get("error")
            said = error["content"] if error else item.get("output")
            answer.ran.append([item["name"], item["arguments"], said, bool(error)])
    return answer


def read_stream(frames):
    if frames[0].get("type") == "response.created":
        return _events(frames)
    assert frames[-1] == "[DONE]"
    return read_chunks(frames[:-1])


def read_chunks(chunks):
    answer = Answer()
    assert chunks[0]["choices"][0]["delta"]["role"] == "assistant"
    for chunk in chunks:
        assert not answer.outcome, "a chunk after the last"
        answer.note(chunk)
        if "error" in chunk:
            assert not answer.ending
            answer.ending, answer.error = "failed", chunk["error"]["code"]
        for choice in chunk.get("choices", ()):
            assert not answer.ending and chunk["id"] == chunks[0]["id"]
            answer.add_message(choice["delta"])
            answer.ending = choice["finish_reason"]
    assert answer.ending and answer.outcome
    return answer


def _events(events):
    """One lifecycle, in which each item and part is opened, filled and closed under one id."""
    kinds = [event["type"] for event in events]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [kind for kind in kinds if kind in (*_TERMINAL, "response.created")] == [kinds[0], kinds[-1]]
    ids, done, parts, text = [], {}, set(), ""
    for kind, event in zip(kinds, events, strict=True):
        if (index := event.get("output_index")) is None:
            continue
        if kind == "response.output_item.added":
            assert index == len(ids) and event["item"]["id"].startswith(_PREFIXES[event["item"]["type"]])
            ids.append(event["item"]["id"])
        assert index not in done and (event.get("item_id") or event["item"]["id"]) == ids[index]
        if kind == "response.output_item.done":
            assert index not in parts
            done[index] = event["item"]
        elif kind.endswith("_part.added"):
            parts.add(index)
        elif kind.endswith("_part.done"):
            parts.remove(index)
        elif kind.endswith("_text.delta"):
            assert index in parts
            text += event["delta"] if kind == "response.output_text.delta" else ""
    final = events[-1]["response"]
    assert len(set(ids)) == len(ids) == len(done)
    assert [(item["id"], item["status"]) for item in final["output"]] == [
        (done[index]["id"], done[index]["status"]) for index in range(len(ids))
    ]
    answer = read_body(final)
    assert (answer.text, kinds[-1]) == (text, f"response.{answer.ending}")
    assert kinds.count("error") == (answer.ending == "failed")
    if answer.ending == "failed":
        answer.error = events[-2]["error"]["code"]
    return answer
