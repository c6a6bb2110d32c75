"""Encode tools and transcript items as the Messages API's blocks."""

from translators.fit.history import Run
from translators.fit.prompt import Prompt
from translators.items import (
    Call,
    Item,
    Json,
    Message,
    Native,
    Part,
    Reasoning,
    Result,
    Text,
    Tool,
    without_blanks,
)


def tool_json(tool: Tool, eager: bool) -> Json:
    out: Json = {"name": tool.name}
    if tool.description:
        out["description"] = tool.description
    out["input_schema"] = tool.schema
    if tool.strict:
        out["strict"] = True
    if eager:  # Otherwise the stream is silent while a long argument is written, and looks stalled.
        out["eager_input_streaming"] = True
    if tool.deferred:
        out["defer_loading"] = True
    elif tool.cache:
        out["cache_control"] = tool.cache
    return out


def messages_json(runs: list[Run], prompt: Prompt) -> list[Json]:
    # Content is always a list of blocks, so that a cache marker adds a key and changes nothing else.
    deferred = {tool.name for tool in prompt.toolset.tools if tool.deferred}
    # A call of a deferred tool gets its own output as its result, and never tool references.
    direct: set[str] = set()
    # A model that wants its unsigned reasoning back also refuses a call that has none before it.
    replays = bool(prompt.target.profile.replay_reasoning)
    messages: list[Json] = []
    for run in runs:
        blocks: list[Json] = []
        for item in run.items:
            if type(item) is Message:
                blocks += map(part_json, item.parts)
            elif type(item) is Result:
                blocks.append(_result(item, set() if item.call_id in direct else deferred))
            else:
                blocks.append(_block(item))
                if type(item) is Call and item.name in deferred:
                    direct.add(item.id)
        if run.by_model:
            while len(blocks) > 1 and blocks[-1]["type"] in ("thinking", "redacted_thinking"):
                blocks.pop()  # Anthropic refuses a turn that ends in thinking.
            if replays and blocks[0]["type"] != "thinking" and Call in map(type, run.items):
                blocks.insert(0, {"type": "thinking", "thinking": "", "signature": ""})
        messages.append({"role": "assistant" if run.by_model else "user", "content": blocks})
    is_prefill = runs[-1] is prompt.runs[-1] and runs[-1].by_model
    if is_prefill and (last := messages[-1]["content"][-1])["type"] == "text":
        last["text"] = last["text"].rstrip()  # Anthropic refuses a prefill that ends in white space.
    return messages


def _block(item: Item) -> Json:
    if isinstance(item, Call):
        block = {"type": "tool_use", "id": item.id, "name": item.name, "input": item.input()}
        return {**block, "cache_control": item.cache} if item.cache else block
    if isinstance(item, Native):
        return item.block
    assert isinstance(item, Reasoning)
    if item.form == "redacted":
        return {"type": "redacted_thinking", "data": item.signature}
    return {"type": "thinking", "thinking": item.text, "signature": item.signature}


def _result(result: Result, deferred: set[str]) -> Json:
    if source := result.source:  # The client wrote it, for a call that the gateway has since restored.
        written: Json = source.block["content"][source.positions.start]
        return written | {"tool_use_id": result.call_id}
    block: Json = {"type": "tool_result", "tool_use_id": result.call_id}
    parts = result.parts
    if result.loads and (names := [name for name in result.loads if name in deferred]):
        # A result with tool references can hold nothing else, so they replace its text.
        block["content"] = [{"type": "tool_reference", "tool_name": name} for name in names]
    elif len(parts) == 1 and isinstance(parts[0], Text):
        block["content"] = parts[0].text
    else:
        block["content"] = [part_json(part) for part in without_blanks(parts)]
    if result.error:
        block["is_error"] = True
    if result.cache:
        block["cache_control"] = result.cache
    return block


def part_json(part: Part) -> Json:
    block: Json
    if isinstance(part, Text):
        block = {"type": "text", "text": part.text}
    else:
        if part.file_id:
            source = {"type": "file", "file_id": part.file_id}
        elif part.url:
            source = {"type": "url", "url": part.url}
        else:
            source = {"type": "base64", "media_type": part.mime, "data": part.data}
        block = {"type": "image" if part.kind == "image" else "document", "source": source}
        if part.name and part.kind != "image":
            block["title"] = part.name
    if part.cache:
        block["cache_control"] = part.cache
    return block
