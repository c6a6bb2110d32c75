"""Encode a request that the client wrote for this wire: its own words, and what the gateway added."""

from itertools import groupby

from translators.fit.history import Run
from translators.fit.prompt import Prompt
from translators.items import Json
from translators.wires.anthropic.content import messages_json, tool_json

_EMPTY_REPLY: Json = {"role": "assistant", "content": []}


def carried_body(prompt: Prompt, source: Json) -> Json:
    body = {**source, "messages": _messages(prompt)}
    if tools := prompt.toolset.tools:
        body["tools"] = [*(source.get("tools") or ()), *(tool_json(tool, eager=False) for tool in tools)]
    if choice := _changed_choice(prompt, source.get("tool_choice") or {}):
        body["tool_choice"] = choice
    if prompt.effort == "none" and source.get("thinking"):
        _switch_off_thinking(body)
    if prompt.max_tokens and (asked := source.get("max_tokens")):
        # Earlier steps have used some of the limit, but Claude needs it to be above the thinking budget.
        body["max_tokens"] = min(asked, max(prompt.max_tokens, (prompt.budget or 0) + 1))
    return body


def _changed_choice(prompt: Prompt, asked: Json) -> Json | None:
    """The loop lifts a forced choice once it is met, and allows no call in its last step."""
    toolset, kind = prompt.toolset, asked.get("type")
    if toolset.choice == "none" and kind != "none":
        return {"type": "none"}
    if toolset.choice == "auto" and kind in ("any", "tool"):
        return {name: value for name, value in asked.items() if name != "name"} | {"type": "auto"}
    return asked | {"name": toolset.forced} if toolset.forced else None


def _switch_off_thinking(body: Json) -> None:
    del body["thinking"]
    # Claude refuses to clear earlier thinking in a request that has none.
    if isinstance(rules := body.get("context_management"), dict) and isinstance(rules.get("edits"), list):
        edits = [edit for edit in rules["edits"] if "clear_thinking" not in str(edit)]
        body["context_management"] = rules | {"edits": edits}


def _messages(prompt: Prompt) -> list[Json]:
    messages: list[Json] = []
    last_is_whole = True
    for carried, group in groupby(prompt.runs, lambda run: run.carried):
        runs = list(group)
        pieces = map(_as_written, runs) if carried else [(m, False) for m in messages_json(runs, prompt)]
        for message, is_whole in pieces:
            # Claude refuses this, and it is what a client sends back when a model has answered nothing.
            if message == _EMPTY_REPLY:
                continue
            # Neighbours that the client wrote stay apart, and the pieces of one turn are joined again.
            if not (is_whole and last_is_whole) and messages and messages[-1]["role"] == message["role"]:
                messages[-1] = messages[-1] | {"content": _blocks(messages[-1]) + _blocks(message)}
            else:
                messages.append(message)
            last_is_whole = is_whole
    return messages


def _as_written(run: Run) -> tuple[Json, bool]:
    """The client's message with the blocks that are still in the run, and whether those are all of them."""
    message: Json = {}
    positions: list[int] = []
    for item in run.items:
        if source := item.source:
            message = source.block
            positions += source.positions
    content = message.get("content")
    if type(content) is not list or len(positions) >= len(content):
        return message, True
    return message | {"content": [content[index] for index in positions]}, False


def _blocks(message: Json) -> list[Json]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
