"""Encode a prompt as a Chat Completions request."""

from translators.fit.history import Run
from translators.fit.profiles import Profile
from translators.fit.prompt import Prompt
from translators.fit.toolset import Toolset
from translators.items import Call, Json, Media, Message, Part, Reasoning, Result, Text, Tool, text_of
from translators.json_text import loads
from translators.wires.wire import WireRequest


def encode(prompt: Prompt) -> WireRequest:
    profile, toolset = prompt.target.profile, prompt.toolset
    body: Json = {**prompt.extra, **prompt.params, "model": prompt.target.model}
    if prompt.stream:
        body["stream"] = True
        if profile.stream_usage:
            body["stream_options"] = {"include_usage": True}
    if prompt.max_tokens:
        body[profile.max_tokens_field] = prompt.max_tokens
    if prompt.effort and profile.thinking == "object":
        body["reasoning"] = {"max_tokens": prompt.budget} if prompt.budget else {"effort": prompt.effort}
    elif prompt.effort:
        body["reasoning_effort"] = prompt.effort
    if (output_format := toolset.format) and output_format.schema is None:
        body["response_format"] = {"type": "json_object"}
    elif output_format:
        body["response_format"] = {"type": "json_schema", "json_schema": output_format.to_json()}
    _add_tools(body, toolset, profile)

    messages = [{"role": "system", "content": _content(prompt.system, profile)}] if prompt.system else []
    for run in prompt.runs:
        messages += [_assistant(run, profile)] if run.by_model else _user(run, profile)
    body["messages"] = messages
    return WireRequest("/chat/completions", body)


def _add_tools(body: Json, toolset: Toolset, profile: Profile) -> None:
    tools = [_tool(tool) for tool in toolset.tools]
    if (search := toolset.web_search) is not None and profile.search_tool:
        options = {key: value for key, value in search.items() if key != "filters"}
        tools.append({"type": profile.search_tool, "parameters": options | search.get("filters", {})})
    elif search is not None and toolset.choice != "none":
        options = body["web_search_options"] = {k: v for k, v in search.items() if k == "search_context_size"}
        if location := search.get("user_location"):
            place = {key: value for key, value in location.items() if key != "type"}
            options["user_location"] = {"type": "approximate", "approximate": place}
    choice: Json | None = None
    if toolset.forced:
        choice = _named(toolset.forced)
    elif toolset.allowed:
        rule = {"mode": toolset.choice, "tools": [*map(_named, toolset.allowed)]}
        choice = {"type": "allowed_tools", "allowed_tools": rule}
    body |= tool_fields(tools, toolset, choice)


def _named(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}


def tool_fields(tools: list[Json], toolset: Toolset, named_choice: Json | None) -> Json:
    """OpenAI's two wires share these fields, but spell a choice that names tools differently."""
    if not tools:
        return {}
    fields: Json = {"tools": tools}
    if named_choice and toolset.choice != "none":
        fields["tool_choice"] = named_choice
    elif toolset.choice != "auto":
        fields["tool_choice"] = toolset.choice
    if not toolset.parallel:
        fields["parallel_tool_calls"] = False
    return fields


def _tool(tool: Tool) -> Json:
    function: Json = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    if tool.strict:
        function["strict"] = True
    return {"type": "function", "function": function, **({"cache_control": tool.cache} if tool.cache else {})}


def _assistant(run: Run, profile: Profile) -> Json:
    parts = [part for item in run.items if isinstance(item, Message) for part in item.parts]
    thoughts = [item for item in run.items if isinstance(item, Reasoning)]
    in_tags = profile.replay_reasoning == "<think>"
    if in_tags and (text := "".join([thought.text for thought in thoughts])):
        parts.insert(0, Text(f"<think>\n{text.strip()}\n</think>"))
    message: Json = {"role": "assistant", "content": _content(parts, profile) if parts else None}
    calls: list[Json] = [
        {"id": item.id, "type": "function", "function": {"name": item.name, "arguments": item.arguments}}
        for item in run.items
        if isinstance(item, Call)
    ]
    if calls:
        message["tool_calls"] = calls
    if profile.replay_reasoning and not in_tags and (thoughts or calls):
        message[profile.replay_reasoning] = "".join([thought.text for thought in thoughts])
    for thought in thoughts:
        if thought.form == "details":
            message.setdefault("reasoning_details", []).extend(_details(thought.signature))
        elif thought.form == "google":
            holder = calls[0] if calls else message
            holder["extra_content"] = {"google": {"thought_signature": thought.signature}}
    return message


def _details(signature: str) -> list[Json]:
    try:
        return list(loads(signature.encode()))
    except (ValueError, TypeError):
        return []  # A client altered the signature.


def _user(run: Run, profile: Profile) -> list[Json]:
    messages: list[Json] = []
    merged: list[Part] = []
    for item in run.items:
        if isinstance(item, Result):
            content = _content([Text(text_of(item.parts), item.cache)], profile)
            messages.append({"role": "tool", "tool_call_id": item.call_id, "content": content})
        elif isinstance(item, Message) and profile.free_roles:
            named = {"name": item.name} if item.name else {}
            messages.append({"role": item.role, "content": _content(item.parts, profile), **named})
        elif isinstance(item, Message):
            merged += item.parts  # Many chat templates insist that roles alternate.
    return [*messages, {"role": "user", "content": _content(merged, profile)}] if merged else messages


def _content(parts: list[Part], profile: Profile) -> str | list[Json]:
    """Use a plain string where possible, since not every server takes a list."""
    # Cache markers move between requests, so joining unmarked parts would change the cached prefix.
    joinable = len(parts) == 1 or profile.caching == "none"
    if joinable and all(isinstance(part, Text) and not part.cache for part in parts):
        return text_of(parts)
    return [_part(part, profile) for part in parts]


def _part(part: Part, profile: Profile) -> Json:
    block = {"type": "text", "text": part.text} if isinstance(part, Text) else _media(part, profile)
    return {**block, "cache_control": part.cache} if part.cache else block


def _media(media: Media, profile: Profile) -> Json:
    if media.file_id:
        return {"type": "file", "file": {"file_id": media.file_id}}
    if media.kind == "image":
        detail = {"detail": media.detail} if media.detail else {}
        return {"type": "image_url", "image_url": {"url": media.address, **detail}}
    if media.kind == "video":
        return {"type": "video_url", "video_url": {"url": media.address}}
    if media.kind == "audio":
        encoding = media.mime.partition("/")[2].removeprefix("x-").replace("mpeg", "mp3")
        return {"type": "input_audio", "input_audio": {"data": media.data, "format": encoding}}
    if profile.pdf_part == "document_url":
        return {"type": "document_url", "document_url": media.address}
    return {"type": "file", "file": {"filename": media.name or "document.pdf", "file_data": media.address}}
