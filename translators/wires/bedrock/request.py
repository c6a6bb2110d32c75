"""Encode a prompt as a Converse request."""

import re
from urllib.parse import quote

from translators.errors import Unsupported
from translators.fit.prompt import Prompt
from translators.items import (
    Call,
    Item,
    Json,
    Media,
    Message,
    Part,
    Reasoning,
    Result,
    Text,
    to_json,
    without_blanks,
)
from translators.wires.anthropic.request import thinking
from translators.wires.wire import WireRequest

_PARAMS = {"temperature": "temperature", "top_p": "topP", "stop": "stopSequences"}
# Converse's formats for documents, and for other media whose format is not their MIME subtype.
_FORMATS = {
    "audio/mpeg": "mp3",
    "video/quicktime": "mov",
    "video/x-matroska": "mkv",
    "video/3gpp": "three_gp",
    "application/pdf": "pdf",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "text/plain": "txt",
    "text/csv": "csv",
    "text/html": "html",
    "text/markdown": "md",
}


def encode(prompt: Prompt) -> WireRequest:
    target, toolset = prompt.target, prompt.toolset
    body: Json = {}
    inference = {_PARAMS[name]: value for name, value in prompt.params.items() if name in _PARAMS}
    if max_tokens := prompt.max_tokens or target.profile.default_limit:
        inference["maxTokens"] = max_tokens
    if inference:
        body["inferenceConfig"] = inference
    if vendor_fields := _vendor_fields(prompt):
        body["additionalModelRequestFields"] = vendor_fields
    if output_format := toolset.format:
        schema = {"name": output_format.name, "schema": to_json(output_format.schema)}
        body["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": schema}}}
    if toolset.tools:
        body["toolConfig"] = _tool_config(prompt)
    writer = _Writer(has_tools=bool(toolset.tools), statuses=target.profile.result_status)
    if prompt.system:
        body["system"] = writer.parts(prompt.system)
    body["messages"] = [
        {"role": "assistant" if run.by_model else "user", "content": writer.content(run.items)}
        for run in prompt.runs
    ]
    return WireRequest(f"/model/{quote(target.model, '')}/converse{'-stream' if prompt.stream else ''}", body)


def _vendor_fields(prompt: Prompt) -> Json:
    """The settings that Converse has no field for, under the names that the model's vendor uses."""
    target = prompt.target
    if target.profile.thinking == "effort":
        name, _, inner = target.profile.effort_field.partition(".")
        fields: Json = {name: {inner: prompt.effort} if inner else prompt.effort} if prompt.effort else {}
    else:
        fields = thinking(prompt)
    if top_k := prompt.params.get("top_k"):
        nova = "amazon.nova" in (target.profile.like or target.model)
        fields |= {"inferenceConfig": {"topK": top_k}} if nova else {"top_k": top_k}
    return fields


def _tool_config(prompt: Prompt) -> Json:
    """Converse has no choice of "none". The tools stay declared, and the engine hands over no call."""
    toolset = prompt.toolset
    tools: list[Json] = []
    for tool in toolset.tools:
        spec: Json = {"name": tool.name, "inputSchema": {"json": tool.schema}}
        if tool.description:
            spec["description"] = tool.description
        if tool.strict:
            spec["strict"] = True
        tools += [{"toolSpec": spec}, *_cache_point(tool.cache)]
    if toolset.choice != "required":
        return {"tools": tools}
    choice = {"tool": {"name": toolset.forced}} if toolset.forced else {"any": {}}
    return {"tools": tools, "toolChoice": choice}


def _cache_point(marker: Json | None) -> list[Json]:
    if not marker:
        return []
    return [{"cachePoint": {"type": "default", **({"ttl": marker["ttl"]} if "ttl" in marker else {})}}]


class _Writer:
    def __init__(self, has_tools: bool, statuses: bool) -> None:
        self.statuses = statuses
        # Converse refuses tool blocks when no tool is declared, so they then become text.
        self.has_tools = has_tools
        self.documents = 0

    def content(self, items: list[Item]) -> list[Json]:
        blocks: list[Json] = []
        for item in items:
            if isinstance(item, Message):
                blocks += self.parts(item.parts)
            elif isinstance(item, Call):
                blocks += [self._call(item), *_cache_point(item.cache)]
            elif isinstance(item, Result):
                blocks += [*self._result(item), *_cache_point(item.cache)]
            elif isinstance(item, Reasoning):
                signed = {"reasoningText": {"text": item.text, "signature": item.signature}}
                redacted = {"redactedContent": item.signature}
                blocks.append({"reasoningContent": redacted if item.form == "redacted" else signed})
        while len(blocks) > 1 and "reasoningContent" in blocks[-1]:
            blocks.pop()
        if any("document" in block for block in blocks) and not any("text" in block for block in blocks):
            blocks.append({"text": "See the attached document."})
        return blocks

    def parts(self, parts: list[Part]) -> list[Json]:
        blocks: list[Json] = []
        for part in parts:
            blocks.append({"text": part.text} if isinstance(part, Text) else self._media(part))
            blocks += _cache_point(part.cache)
        return blocks

    def _call(self, call: Call) -> Json:
        if not self.has_tools:
            return {"text": f"<tool_call name={to_json(call.name)}>{call.arguments}</tool_call>"}
        arguments = call.input()
        use = {"toolUseId": call.id, "name": call.name, "input": arguments}
        return {"toolUse": use}

    def _result(self, result: Result) -> list[Json]:
        content = self.parts(without_blanks(result.parts))
        if not self.has_tools:
            return [{"text": "Result of the tool call:"}, *content]
        block = {"toolUseId": result.call_id, "content": content or [{"text": "(no output)"}]}
        return [{"toolResult": {**block, "status": "error"} if result.error and self.statuses else block}]

    def _media(self, media: Media) -> Json:
        source = {"s3Location": {"uri": media.url}} if media.url else {"bytes": media.data}
        file = {"format": _FORMATS.get(media.mime) or media.mime.partition("/")[2], "source": source}
        if media.kind in ("image", "video", "audio"):
            return {media.kind: file}
        if media.mime not in _FORMATS:
            raise Unsupported("messages", f"Bedrock can't read documents of type {media.mime}.")
        # Names must be unique in a request, and the same in the next one or the cache is lost.
        self.documents += 1
        stem = " ".join(re.findall(r"[A-Za-z0-9-]+", media.name))[:100] or "Document"
        return {"document": {"name": f"{stem} ({self.documents})", **file}}
