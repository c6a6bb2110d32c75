"""Encode a prompt as a generateContent request."""

from base64 import b64encode
from urllib.parse import quote

from translators.fit.history import Run
from translators.fit.profiles import Profile, Target
from translators.fit.prompt import Prompt
from translators.items import (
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
    parts_of,
    text_of,
)
from translators.wires.wire import WireRequest

# Google's documented stand-in for the signature of a call that Gemini did not make.
_PLACEHOLDER = b64encode(b"skip_thought_signature_validator").decode()
_PARAMS = {
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "stop": "stopSequences",
    "seed": "seed",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
    "logprobs": "responseLogprobs",
    "top_logprobs": "logprobs",
}


def model_path(target: Target, method: str) -> str:
    publisher = f"/{target.project}/publishers/google" if target.project else ""
    model = quote(target.model.removeprefix("models/"), "@")
    return f"/{target.profile.api_version}{publisher}/models/{model}:{method}"


def encode(prompt: Prompt) -> WireRequest:
    body: Json = {}
    if config := _generation_config(prompt):
        body["generationConfig"] = config
    body.update(_tools(prompt))
    if prompt.system:
        body["systemInstruction"] = {"parts": [_part(part) for part in prompt.system]}
    runs = prompt.runs
    if isinstance(last := runs[-1].items[-1], Native) and "continuationToken" in last.block:
        # The token stands for everything written so far, so the request is otherwise the same.
        body.update(last.block)
        runs = runs[:-1]
    body["contents"] = _contents(runs, prompt.target.profile)
    method = "streamGenerateContent?alt=sse" if prompt.stream else "generateContent"
    return WireRequest(model_path(prompt.target, method), body)


def _generation_config(prompt: Prompt) -> Json:
    config = {_PARAMS[name]: value for name, value in prompt.params.items() if name in _PARAMS}
    if prompt.max_tokens:
        config["maxOutputTokens"] = prompt.max_tokens
    if "image" in prompt.params.get("modalities", ()):
        config["responseModalities"] = ["TEXT", "IMAGE"]
    if output_format := prompt.toolset.format:
        config["responseMimeType"] = "application/json"
        if output_format.schema is not None:
            config["responseJsonSchema"] = output_format.schema
    if prompt.effort == "none":
        config["thinkingConfig"] = {"thinkingBudget": 0}
    elif prompt.effort and prompt.target.profile.thinking == "budget":
        config["thinkingConfig"] = {"includeThoughts": True, "thinkingBudget": prompt.budget}
    elif prompt.effort:
        config["thinkingConfig"] = {"includeThoughts": True, "thinkingLevel": prompt.effort.upper()}
    elif "reasoning.summary" in prompt.params and prompt.target.profile.thinks_by_default:
        config["thinkingConfig"] = {"includeThoughts": True}
    return config


def _tools(prompt: Prompt) -> Json:
    toolset = prompt.toolset
    tools: list[Json] = []
    config: Json = {}
    if toolset.tools:
        declared = [
            {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema}
            for tool in toolset.tools
        ]
        tools.append({"functionDeclarations": declared})
        if names := [toolset.forced] if toolset.forced else toolset.allowed:
            config["functionCallingConfig"] = {"mode": "ANY", "allowedFunctionNames": names}
        elif toolset.choice != "auto":
            config["functionCallingConfig"] = {"mode": "ANY" if toolset.choice == "required" else "NONE"}
        elif any(tool.strict for tool in toolset.tools):
            config["functionCallingConfig"] = {"mode": "VALIDATED"}
    # The mode NONE stops only function calls, so the search has to be left out.
    if toolset.web_search is not None and toolset.choice != "none":
        tools.append({"googleSearch": {}})
        if toolset.tools and not prompt.target.project:
            # Gemini needs this to mix search and functions.
            config["includeServerSideToolInvocations"] = True
    return {key: value for key, value in (("tools", tools), ("toolConfig", config)) if value}


def _contents(runs: list[Run], profile: Profile) -> list[Json]:
    contents: list[Json] = []
    names: dict[str, str] = {}
    for run in runs:
        if run.by_model:
            names = {item.id: item.name for item in run.items if isinstance(item, Call)}
            contents.append({"role": "model", "parts": _model_parts(run.items, profile)})
            continue
        results = [_result(item, names, profile) for item in run.items if isinstance(item, Result)]
        content = [_part(part) for part in parts_of(run.items)]
        # Vertex counts the parts of a turn of results against the calls, so anything else is its own turn.
        contents += [{"role": "user", "parts": parts} for parts in (results, content) if parts]
    return contents


def _model_parts(items: list[Item], profile: Profile) -> list[Json]:
    """A signature goes back on the part that it came on, which its `form` names."""
    signed = {item.form: item.signature for item in items if isinstance(item, Reasoning)}
    parts: list[Json] = []
    calls = 0
    text_signature = ""
    for item in items:
        if isinstance(item, Call):
            call = {"name": item.name, "args": item.input()}
            parts.append({"functionCall": call if profile.call_ids == "none" else {"id": item.id, **call}})
            stand_in = _PLACEHOLDER if profile.needs_signature and not calls else ""
            if signature := signed.get(f"call:{calls}") or stand_in:
                parts[-1]["thoughtSignature"] = signature
            calls += 1
        elif isinstance(item, Message):
            first = len(parts)
            parts += [_part(part) for part in item.parts]
            if text_signature:
                parts[first]["thoughtSignature"], text_signature = text_signature, ""
        elif isinstance(item, Native) and "continuationToken" not in item.block:
            parts.append(item.block)
        elif isinstance(item, Reasoning) and item.form == "next":
            text_signature = item.signature
        elif isinstance(item, Reasoning) and item.form in ("thought", "empty"):
            part = {"text": item.text, "thought": True} if item.form == "thought" else {"text": ""}
            parts.append({**part, "thoughtSignature": item.signature})
    return parts


def _result(result: Result, names: dict[str, str], profile: Profile) -> Json:
    # The output stays a string: in an object, Gemini would try to resolve a "$ref" key.
    response: Json = {"name": names[result.call_id]}
    if profile.call_ids != "none":
        response["id"] = result.call_id
    response["response"] = {"error" if result.error else "output": text_of(result.parts)}
    if media := [_part(part) for part in result.parts if isinstance(part, Media)]:
        response["parts"] = media
    return {"functionResponse": response}


def _part(part: Part) -> Json:
    if isinstance(part, Text):
        return {"text": part.text}
    if part.url:
        return {"fileData": {"mimeType": part.mime, "fileUri": part.url}}
    return {"inlineData": {"mimeType": part.mime, "data": part.data}}
