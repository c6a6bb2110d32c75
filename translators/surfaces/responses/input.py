"""Read Responses' input items into a transcript."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from translators.built_in import CALLS, OUTPUTS
from translators.errors import Invalid
from translators.events import HOSTED_ITEMS, runs_in_container
from translators.items import (
    CLIENT_COPY,
    Call,
    Item,
    Json,
    Media,
    Message,
    Native,
    Part,
    Reasoning,
    Result,
    Text,
    parse_arguments,
    to_json,
)
from translators.surfaces import files
from translators.surfaces.common import read_cache
from translators.surfaces.fields import each, get, inside, need, one_of
from translators.surfaces.request import ClientRequest, StoredItem
from translators.surfaces.responses import built_in
from translators.surfaces.responses.tools import read_call, read_tools
from translators.transcript.compaction import continue_from, openais, since_summary, summary_in
from translators.transcript.packing import Seal
from translators.transcript.recall import denial, merge_sealed

_CLIENT_CALLS = ("function_call", "custom_tool_call", *CALLS)
# A client answers each kind of call with this kind of item.
OUTPUT_TYPES = {kind: f"{kind}_output" for kind in _CLIENT_CALLS} | {"tool_search_call": "tool_search_output"}
_IN_ROUND = frozenset(("mcp_call", *_CLIENT_CALLS))
_MODEL_OUTPUT = _IN_ROUND | {"reasoning", "mcp_approval_request", *HOSTED_ITEMS}
# These record what was listed or searched for the client, and hold nothing for a model.
_RECORDS = ("mcp_list_tools", "tool_search_call")
# A program needs its calls to be marked as its own, and an image without its result is only an id.
_UNSENDABLE = ("program", "program_output", "image_generation_call")
_OUR_FIELDS = ("outcome", "tool_events")  # A conversation's items are listed with these.
_OPENAI_BLOB = "gAAAAA"  # OpenAI's encrypted content is a Fernet token, and every one begins like this.


def read_input(
    request: ClientRequest, holder: Json, name: str, seal: Seal, history: Sequence[StoredItem] = ()
) -> list[Item]:
    reader = _Reader(request, seal)
    for stored in history:
        if isinstance(stored, dict):
            reader.read(stored)
        elif summary := summary_in(stored):
            reader.add_summary(summary, stored=True)
            reader.add_exact(since_summary(stored))
        else:
            reader.add_exact(stored)
    if type(holder.get(name)) is str:
        reader.read({"role": "user", "content": holder[name]})
    else:
        each(holder, name, reader.read)
    reader.end_round()
    reader.drop_unfinished_calls()
    return reader.items


class _Reader:
    def __init__(self, request: ClientRequest, seal: Seal) -> None:
        self.request = request
        self.seal = seal
        self.items: list[Item] = []
        self.results: list[Item] = []  # These wait until their round of server calls has been read.
        self.step: object = None
        self.reply_start = 0  # Sealed rounds replace the items from this position on.
        self.unfinished: set[str] = set()  # These are the ids of calls that were cut off as they streamed.

    def read(self, item: Json) -> None:
        if not (kind := get(item, "type", str)):
            kind = "message" if "role" in item or "id" not in item else "item_reference"
        if self.results and kind not in _IN_ROUND:
            self.end_round()
        if self.request.approvals and (kind in _MODEL_OUTPUT or item.get("role") == "assistant"):
            # The model has replied since these approvals, and each approved call has its own item.
            denied = {call_id: why for call_id, why in self.request.approvals.items() if why is not None}
            self.items += [denial(call_id, why) for call_id, why in denied.items()]
            self.request.approvals.clear()
        match kind:
            case "message":
                self._message(item)
            case "function_call" | "custom_tool_call":
                self._client_call(item)
            case "function_call_output" | "custom_tool_call_output":
                self._output(item)
            case "reasoning":
                self._reasoning(item)
            case "compaction":
                self._compaction(item)
            case "compaction_trigger":
                raise Invalid("type", "is 'compaction_trigger', which must be a request's last input item")
            case "mcp_call":
                self._server_call(item)
            case "mcp_approval_request":
                self.items.append(_server_call(item))
            case "mcp_approval_response":
                self._approval(item)
            case "tool_search_call" if item.get("call_id"):
                self.items.append(read_call(item, []))
            case "tool_search_output" | "additional_tools":
                self._more_tools(item)
            case "image_generation_call" if item.get("result"):
                mime = f"image/{get(item, 'output_format', str) or 'png'}"
                self.items.append(Message("assistant", [Media(mime, need(item, "result", str))]))
            case _ if self._is_hosted(kind, item):
                block = {name: value for name, value in item.items() if name not in _OUR_FIELDS}
                self.items.append(Native(block, CLIENT_COPY))
            case _ if kind in CALLS:
                self.items.append(built_in.read_call(item))
            case _ if kind in OUTPUTS:
                self.items.append(built_in.read_output(item, partial(read_part, self.request)))
                self.reply_start = len(self.items)
            case _ if kind in _UNSENDABLE:
                self.request.warnings.note(f"history: an item of type {kind} can't go back; it was left out")
            case _ if kind not in _RECORDS:
                raise Invalid("type", f"is '{kind[:60]}', which is not an item that the gateway reads")

    def add_exact(self, items: list[Item]) -> None:
        self.end_round()
        self.items += items
        for item in items:
            item.exact = True
        self.request.approvals.clear()
        self.reply_start = len(self.items)

    def add_summary(self, summary: Native, stored: bool = False) -> None:
        self.end_round()
        self.items = continue_from(summary, self.items, stored)
        if not self.request.added_tools:  # A client that still sends its own may have changed them.
            for item in summary.block.get("tools", ()):
                self._more_tools(item)
        self.request.approvals.clear()
        self.reply_start = len(self.items)

    def end_round(self) -> None:
        self.items += self.results
        self.results = []

    def drop_unfinished_calls(self) -> None:
        """A stored history lacks them too. One that the client answered stays, since its output needs it."""
        if not self.unfinished:
            return
        unanswered = self.unfinished - {item.call_id for item in self.items if isinstance(item, Result)}
        if unanswered:
            self.items = [
                item for item in self.items if not (isinstance(item, Call) and item.id in unanswered)
            ]
            self.request.warnings.note("history: a call that the model did not finish was left out")

    def _client_call(self, item: Json) -> None:
        call = read_call(item, self.request.for_model.tools)
        self.items.append(call)
        if item.get("status") == "incomplete" and parse_arguments(call.arguments) is None:
            self.unfinished.add(call.id)

    def _is_hosted(self, kind: str, item: Json) -> bool:
        if kind == "shell_call_output":
            calls = (each.block.get("call_id") for each in self.items if isinstance(each, Native))
            return need(item, "call_id", str) in calls
        return runs_in_container(item) if kind == "shell_call" else kind in HOSTED_ITEMS

    def _message(self, item: Json) -> None:
        need(item, "role", str)
        role = one_of(item, "role", ("user", "assistant", "system", "developer"))
        parts = self._parts(item, "content")
        if role == "assistant":
            phase = one_of(item, "phase", ("commentary", "final_answer"))
            self.items.append(Message("assistant", parts, phase=phase))
        else:
            name = get(item, "name", str) or ""
            self.items.append(Message("user" if role == "user" else "system", parts, name))
            self.reply_start = len(self.items)

    def _output(self, item: Json) -> None:
        parts, cache = self._parts(item, "output"), read_cache(item)
        for part in parts:
            cache, part.cache = cache or part.cache, None
        self.items.append(Result(need(item, "call_id", str), parts, cache=cache))
        self.reply_start = len(self.items)

    def _parts(self, item: Json, name: str) -> list[Part]:
        if type(item.get(name)) is str:
            return [Text(item[name])]
        if type(item.get(name)) is not list:
            raise Invalid(name, "must be a string or an array of parts", "invalid_type")
        return each(item, name, partial(read_part, self.request))

    def _reasoning(self, item: Json) -> None:
        blob = get(item, "encrypted_content", str) or ""
        if blob and not blob.startswith(_OPENAI_BLOB):
            if (opened := self.seal.open(blob)) is not None:
                if len(opened) == 1 and isinstance(opened[0], Reasoning):
                    self.items += opened
                else:  # The blob holds whole rounds, which replace the items that the client saw of them.
                    visible = self.items[self.reply_start :]
                    del self.items[self.reply_start :]
                    self.add_exact(merge_sealed(visible, opened))
                return
            self.request.warnings.note("history: an encrypted_content could not be opened; it was left out")
        name = "content" if item.get("content") else "summary"
        text = "\n\n".join(each(item, name, lambda part: need(part, "text", str)))
        if blob.startswith(_OPENAI_BLOB):  # The client began this history with OpenAI itself.
            self.items.append(Reasoning(text, blob, get(item, "id", str) or "", CLIENT_COPY))
        elif text:
            self.items.append(Reasoning(text))

    def _compaction(self, item: Json) -> None:
        blob = need(item, "encrypted_content", str)
        if blob.startswith(_OPENAI_BLOB):
            item_id = get(item, "id", str) or ""  # A conversation lists it under an id that OpenAI refuses.
            named = {"id": item_id} if item_id.startswith("cmp") else {}
            self.add_exact([openais({"type": "compaction", **named, "encrypted_content": blob})])
        elif summary := summary_in(self.seal.open(blob) or []):
            self.add_summary(summary)
        else:
            problem = "can't be opened: it is damaged, or was not made by a compaction with this key"
            raise Invalid("encrypted_content", problem, "invalid_encrypted_content")

    def _server_call(self, item: Json) -> None:
        if item.get("step") != self.step:
            self.end_round()
            self.step = item.get("step")
        call = _server_call(item)
        call_id = _call_id(answered) if (answered := get(item, "approval_request_id", str)) else call.id
        resumed = "" if call_id == call.id else call.id
        if not resumed:  # After an approval, the request for it already stands for the call.
            self.items.append(call)
        if (error := item.get("error")) is not None:
            detail = error.get("content", error.get("message")) if isinstance(error, dict) else error
            text = detail if isinstance(detail, str) else to_json(detail)
            self.results.append(Result(call_id, [Text(text)], error=True, resumed=resumed))
        elif (output := get(item, "output", str)) is not None:
            self.results.append(Result(call_id, [Text(output)], resumed=resumed))

    def _approval(self, item: Json) -> None:
        why = None if need(item, "approve", bool) else get(item, "reason", str) or ""
        self.request.approvals[_call_id(need(item, "approval_request_id", str))] = why
        self.reply_start = len(self.items)

    def _more_tools(self, item: Json) -> None:
        """Tools that the history brings in join the request's, and a later definition wins."""
        for_model = self.request.for_model
        found = read_tools(self.request, item, in_history=True)
        if item["type"] == "tool_search_output":
            found = [replace(tool, deferred=False) for tool in found]
        else:
            self.request.added_tools.append(item)
        for_model.tools = list({tool.name: tool for tool in (*for_model.tools, *found)}.values())
        if call_id := get(item, "call_id", str):
            names = ", ".join(tool.name for tool in found)
            text = f"You can now call: {names}" if found else "No tools matched."
            self.items.append(Result(call_id, [Text(text)]))
            self.reply_start = len(self.items)


def _call_id(item_id: str) -> str:
    return "call_" + item_id.removeprefix("mcpr_").removeprefix("mcp_")


def _server_call(item: Json) -> Call:
    arguments, label = get(item, "arguments", str) or "", need(item, "server_label", str)
    call_id = _call_id(get(item, "source_id", str) or need(item, "id", str))
    return Call(call_id, need(item, "name", str), arguments, label)


def read_part(request: ClientRequest, part: Json) -> Part:
    parsed: Part
    match part.get("type"):
        case "input_text" | "output_text" | "text":
            parsed = Text(need(part, "text", str))
        case "refusal":
            parsed = Text(need(part, "refusal", str))
        case "input_image":
            if file_id := get(part, "file_id", str):
                parsed = files.from_id(request, file_id, "image/png")
            else:
                parsed = files.from_address(request, part, "image_url", "image/jpeg")
            parsed.detail = get(part, "detail", str) or ""
        case "input_file":
            parsed = files.read_file(request, part)
            parsed.mime = get(part, "media_type", str) or parsed.mime
        case "input_audio":
            parsed = inside(part, "input_audio", files.read_audio)
        case _:
            raise Invalid(
                "type", "must be one of input_text, output_text, input_image, input_file, input_audio"
            )
    parsed.cache = read_cache(part)
    return parsed
