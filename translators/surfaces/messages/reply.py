"""Render a turn as one message. Claude's own blocks pass as they came, and other providers' are made here."""

from collections.abc import Iterable

from translators import events as ev
from translators.errors import Failure
from translators.events import Ending, Outcome, Usage
from translators.items import Call, Json, Reasoning, parse_arguments
from translators.surfaces.messages.blocks import Blocks, event
from translators.surfaces.messages.errors import anthropic_error
from translators.surfaces.messages.signatures import MARK, SEARCH_ID, write_signature
from translators.surfaces.reply import Reply, ReplyEvent, call_event, output_event, turn_json
from translators.surfaces.request import ClientRequest
from translators.transcript.packing import Seal

_CUT_SHORT = {Outcome.CONTENT_FILTER: "refusal", Outcome.CONTEXT_FULL: "model_context_window_exceeded"}
# Any other reason says only that the model finished. Whether the client has a call to run is for us to say.
_CLAUDES_STOPS = ("stop_sequence", "pause_turn", "compaction", "server_timeout")
_OURS = ("id", "type", "role", "model", "content", "usage", "stop_reason")
_IN_DELTA = ("stop_reason", "stop_sequence", "stop_details", "container")


class MessagesReply(Reply):
    def __init__(self, request: ClientRequest, token: str, created: int, seal: Seal) -> None:
        super().__init__(request, f"msg_{token}", created)
        self._token = token
        self._blocks = Blocks()
        self._started = False
        self._fields: Json = {}  # The fields of Claude's latest message, apart from its content.
        self._in_delta: set[str] = set()
        self._indexes: dict[int, int] = {}  # Our index for each of Claude's blocks in the current step.
        self._held: list[Json] = []  # Claude's blocks from its first call on wait for the calls' fate.
        self._queries: list[str] = []
        self._sources: dict[str, str] = {}
        self._in_call = False
        self._waiting: list[ev.Event] = []
        self._refused = False
        self._blank = ""  # White space waits for words, since Claude refuses a history with a blank block.

    def feed(self, events: Iterable[ev.Event]) -> None:
        for each in events:
            if self._in_call:
                self._feed_during_call(each)
                continue
            match each:
                case ev.NativeFrame(frame, block):
                    self._pass_frame(frame, block)
                case ev.TextDelta(text):
                    self._write("text", text)
                case ev.ReasoningDelta(text) if not self.request.hide_reasoning:
                    self._write("thinking", text)
                case _:
                    self._feed(each)

    def _feed_during_call(self, each: ev.Event) -> None:
        """Blocks can't overlap, so whatever follows a streaming call waits until that is handed over."""
        match each:
            case ev.ClientCallDelta(_, piece):
                self._send(self._blocks.extend_call(piece))
            case ev.ClientCall(call, _, str(unsent)):
                block = self._blocks.content[-1] | {"input": _input_of(call)}
                self._send(self._blocks.end_call(unsent, block))
                waiting, self._waiting, self._in_call = self._waiting, [], False
                # Claude's first held block is the one that was just streamed.
                own = next((event for event in waiting if type(event) is ev.NativeBlock), None)
                self.feed(event for event in waiting if event is not own)
            case ev.ToolCall() | ev.ToolOutput():  # These make no block.
                self._feed(each)
            case _:
                self._waiting.append(each)

    def _feed(self, each: ev.Event) -> None:
        match each:
            case ev.NativeFields(fields, in_delta):
                self._release_held()
                self._fields, self._in_delta = fields, in_delta
            case ev.NativeBlock(block) if self._held or block["type"] == "tool_use":
                self._held.append(block)
            case ev.NativeBlock(block):
                self._add(block)
            case ev.RefusalDelta(text):
                self._refused = True
                self._write("text", text)
            case ev.ReasoningDone(item) if not self.request.hide_reasoning:
                self._sign(item)
            case ev.Phase():
                self._send(self._blocks.close())
            case ev.Citation():
                self._cite(each)
            case ev.Hosted(item) if item["type"] == "web_search_call":
                action = item.get("action")
                self._queries.append((isinstance(action, dict) and action.get("query")) or "")
            case ev.Generated():
                self.request.warnings.note("the model's image can't be sent in a message; it was left out")
            case ev.ClientCallStart(call, _, block):
                self._release_held()
                self._add_searches()
                self._fields = self._fields if block else {}
                self._in_call = True
                opening = {"type": "tool_use", **(block or {}), "id": call.id, "name": call.name}
                self._send(self._blocks.begin_call(opening))
            case ev.ClientCall(call):
                self._add_call(call)
            case ev.ToolCall():
                self._send(self._blocks.close())
                self.tool_events.append(call_event(each, len(self.text())))
            case ev.ToolOutput():
                self.tool_events.append(output_event(each))

    def _send(self, events: list[ReplyEvent]) -> None:
        if not (self.streaming and events):
            return
        if not self._started:  # This waits for the first content, so that it can hold Claude's own fields.
            self._started = True
            usage = self._fields.get("usage") or _usage_json(Usage())
            message = self._message([], usage) | {"stop_reason": None, "stop_sequence": None}
            self.pending.append(event({"type": "message_start", "message": message}))
        self.pending += events

    def _write(self, kind: str, text: str) -> None:
        if self._blocks.open_kind != kind:  # Only another provider's step comes here, and it ends Claude's.
            self._release_held()
            self._fields = {}
            if kind == "text":
                text, self._blank = self._blank + text, ""
                if text.isspace():
                    self._blank = text
                    return
        self._send(self._blocks.write(kind, text))

    def _add(self, block: Json) -> None:
        self._send(self._blocks.close() + self._blocks.add(block))

    def _pass_frame(self, frame: Json, block: Json | None) -> None:
        if block is not None:
            if frame["type"] == "content_block_start":
                self._send(self._blocks.close())
                self._indexes[frame["index"]] = len(self._blocks.content)
                self._blocks.content.append(block)
            frame["index"] = self._indexes[frame["index"]]
        self._send([event(frame)] if self.streaming else [])

    def _sign(self, item: Reasoning) -> None:
        if self._blocks.open_kind != "thinking":
            self._send(self._blocks.open("thinking"))
        self._send(self._blocks.close(write_signature(item)))

    def _cite(self, citation: ev.Citation) -> None:
        self._sources.setdefault(citation.url, citation.title)
        if text := self._blocks.open_text():
            cited = text[max(0, len(text) - citation.start) : max(0, len(text) - citation.end)]
            place = {
                "url": citation.url,
                "title": citation.title,
                "cited_text": cited,
                "encrypted_index": MARK,
            }
            self._send(self._blocks.cite({"type": "web_search_result_location", **place}))

    def _add_searches(self) -> None:
        """Other providers name their sources only in citations, so their searches follow the text."""
        for query in self._queries:
            search_id = f"{SEARCH_ID}{self._token}_{len(self._blocks.content)}"
            results = [
                {"type": "web_search_result", "url": url, "title": title, "encrypted_content": MARK}
                for url, title in self._sources.items()
            ]
            self._add(
                {"type": "server_tool_use", "id": search_id, "name": "web_search", "input": {"query": query}}
            )
            self._add({"type": "web_search_tool_result", "tool_use_id": search_id, "content": results})
            self._sources = {}
        self._queries = []

    def _add_call(self, call: Call) -> None:
        self._add_searches()
        if (block := self._release_held(until=call)) is None:  # Another provider has taken over from Claude.
            block, self._fields = {"type": "tool_use"}, {}
        self._add(block | {"id": call.id, "name": call.name, "input": _input_of(call)})

    def _release_held(self, until: Call | None = None) -> Json | None:
        """Add the held blocks up to this call's, which is returned. Other calls are not the client's."""
        while self._held:
            block = self._held.pop(0)
            if block["type"] != "tool_use":
                self._add(block)
            elif until and (block.get("id") or "") in (until.id, until.native_id):
                return block
        return None

    def text(self) -> str:
        blocks = self._blocks.content + self._held  # Held text is shown whatever becomes of the calls.
        texts = [block.get("text") or "" for block in blocks if block["type"] == "text"]
        return "".join(texts) + self._blocks.open_text()

    def heartbeat(self) -> None:
        self.pending.append(event({"type": "ping"}))

    def body(self, ending: Ending) -> Json:
        self._release_held()
        self._add_searches()
        self._send(self._blocks.close())
        body = self._message(self._blocks.content, self._usage(ending))
        body |= {"stop_reason": self._stop_reason(ending)} | self._summary(ending)
        return body if self.streaming or self._fields else _in_full(body)

    def error_body(self, ending: Ending, error: Failure) -> Json:
        return anthropic_error(error) | self._summary(ending)

    def close(self, ending: Ending) -> None:
        if ending.error:  # An open block stays open, since Claude Code acts on any that is finished.
            self.pending.append(event(self.error_body(ending, ending.error)))
            return
        body = self.body(ending)
        delta = {name: value for name, value in body.items() if name in _IN_DELTA or name in self._in_delta}
        rest = {name: value for name, value in body.items() if name not in _OURS and name not in delta}
        last = {"type": "message_delta", "delta": delta, "usage": body["usage"], **rest}
        self._send([event(last), event({"type": "message_stop"})])

    def _message(self, content: list[Json], usage: Json) -> Json:
        # Ours can't repeat, as a compatible server's may. Only these two features need Claude's own.
        needs_own_id = self.request.body.keys() & {"thread", "diagnostics"}
        return {
            "id": self._fields.get("id", self.id) if needs_own_id else self.id,
            "type": "message",
            "role": "assistant",
            "model": self.request.model,
            "content": content,
            "stop_sequence": None,
            **{name: value for name, value in self._fields.items() if name not in _OURS},
            "usage": usage,
        }

    def _stop_reason(self, ending: Ending) -> str:
        if not ending.answered:
            is_overflow = ending.raw_stop_reason == "model_context_window_exceeded"
            return _CUT_SHORT.get(Outcome.CONTEXT_FULL if is_overflow else ending.outcome, "max_tokens")
        if (own := self._fields.get("stop_reason")) in _CLAUDES_STOPS:
            return str(own)
        if any(block["type"] == "tool_use" for block in self._blocks.content):
            return "tool_use"
        if self._refused:
            return "refusal"
        return "stop_sequence" if ending.raw_stop_reason == "stop_sequence" else "end_turn"

    def _usage(self, ending: Ending) -> Json:
        """Clients read the input counts as the size of their context, so those are the last step's alone."""
        last = ending.last_usage or Usage()
        usage = _usage_json(last)
        if not last.estimated:
            usage |= self._fields.get("usage") or {}
        if ending.steps > 1:
            usage["output_tokens"] = ending.usage.output
        usage["cost"] = ending.usage.cost and round(ending.usage.cost, 12)
        return usage

    def _summary(self, ending: Ending) -> Json:
        turn = turn_json(ending) | {"usage": _usage_json(ending.usage)}
        return {"turn": turn, "tool_events": self.tool_events} if self.tool_events else {"turn": turn}


def _input_of(call: Call) -> Json:
    """An input must be an object. The stand-in fails the client's check, which then tells the model."""
    arguments = parse_arguments(call.arguments)
    return {"malformed_arguments": call.arguments} if arguments is None else arguments


def _in_full(message: Json) -> Json:
    """Give another provider's message the fields that Anthropic's schema requires even when empty."""
    blocks: dict[str, Json] = {"text": {"citations": None}, "tool_use": {"caller": {"type": "direct"}}}
    counts = ("cache_creation", "inference_geo", "output_tokens_details", "server_tool_use", "service_tier")
    content = [blocks.get(block["type"], {}) | block for block in message["content"]]
    usage = dict.fromkeys(counts) | message["usage"]
    return {"stop_details": None, "container": None, **message, "content": content, "usage": usage}


def _usage_json(usage: Usage) -> Json:
    return {
        "input_tokens": max(0, usage.input - usage.cache_read - usage.cache_write),
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": usage.output,
        **({"estimated": True} if usage.estimated else {}),
    }
