"""Encode a prompt as a Messages request, list models and count tokens."""

from urllib.parse import quote

from translators.fit.profiles import Target
from translators.fit.prompt import Prompt
from translators.fit.toolset import Toolset
from translators.items import Json
from translators.wires.anthropic.carried import carried_body
from translators.wires.anthropic.content import messages_json, part_json, tool_json
from translators.wires.wire import Lookup, WireRequest

_PARAMS = {"temperature": "temperature", "top_p": "top_p", "top_k": "top_k", "stop": "stop_sequences"}
_COUNTED = ("model", "system", "messages", "tools", "tool_choice", "thinking", "output_config")


def encode(prompt: Prompt) -> WireRequest:
    target = prompt.target
    body = {
        "model": target.model,
        **(_carried(prompt, prompt.source) if prompt.source else _body(prompt)),
    }
    if prompt.stream or "stream" in body:
        body["stream"] = prompt.stream
    headers = {"anthropic-version": target.profile.api_version, **prompt.source_headers}
    if not target.project:
        return WireRequest("/v1/messages", body, headers)
    del body["model"]
    version = headers.pop("anthropic-version")
    body["anthropic_version"] = "vertex-2023-10-16" if version == "2023-06-01" else version
    method = "streamRawPredict" if prompt.stream else "rawPredict"
    return WireRequest(_vertex_path(target, quote(target.model, "@"), method), body, headers)


def _carried(prompt: Prompt, source: Json) -> Json:
    """The client's request, with the operator's defaults for what it leaves out."""
    body = carried_body(prompt, source)
    defaults: Json = {_PARAMS[name]: value for name, value in prompt.params.items() if name in _PARAMS}
    if prompt.max_tokens:
        defaults["max_tokens"] = prompt.max_tokens
    if prompt.effort and not (prompt.effort == "none" and source.get("thinking")):
        defaults |= thinking(prompt)
    if "output_config" in defaults:
        body["output_config"] = (body.get("output_config") or {}) | defaults["output_config"]
    return body | {name: value for name, value in defaults.items() if body.get(name) is None}


def _body(prompt: Prompt) -> Json:
    target, toolset = prompt.target, prompt.toolset
    body: Json = {"max_tokens": prompt.max_tokens or target.profile.default_limit}
    body |= {_PARAMS[name]: value for name, value in prompt.params.items() if name in _PARAMS}
    body |= thinking(prompt)
    if toolset.format:
        config = body.setdefault("output_config", {})
        config["format"] = {"type": "json_schema", "schema": toolset.format.schema}
    if toolset.tools or toolset.web_search is not None:
        body.update(_tools(toolset, prompt.stream and target.profile.eager_arguments))
    if prompt.system:
        body["system"] = [part_json(part) for part in prompt.system]
    body["messages"] = messages_json(prompt.runs, prompt)
    return body


def _vertex_path(target: Target, model: str, method: str) -> str:
    return f"/v1/{target.project}/publishers/anthropic/models/{model}:{method}"


def thinking(prompt: Prompt) -> Json:
    """Claude's reasoning fields, which are the same on Bedrock."""
    profile = prompt.target.profile
    adaptive = {"thinking": {"type": "adaptive", "display": "summarized"}}
    if not prompt.effort:
        # By default, newer models reason without showing it.
        shown = "reasoning.summary" in prompt.params and profile.thinks_by_default
        return adaptive if shown else {}
    if prompt.effort == "none":
        return {"thinking": {"type": profile.thinking_off}} if profile.thinking_off else {}
    if profile.thinking == "budget":
        return {"thinking": {"type": "enabled", "budget_tokens": prompt.budget}}
    return {**adaptive, "output_config": {"effort": prompt.effort}}


def _tools(toolset: Toolset, eager: bool) -> Json:
    tools = [tool_json(tool, eager) for tool in toolset.tools]
    if (search := toolset.web_search) is not None:
        hosted: Json = {"type": "web_search_20250305", "name": "web_search"}
        if domains := (search.get("filters") or {}).get("allowed_domains"):
            hosted["allowed_domains"] = domains
        if domains := (search.get("filters") or {}).get("blocked_domains"):
            hosted["blocked_domains"] = domains
        if location := search.get("user_location"):
            hosted["user_location"] = {**location, "type": "approximate"}
        tools.append(hosted)
    choice: Json = {"type": "any" if toolset.choice == "required" else toolset.choice}
    if toolset.forced:
        choice = {"type": "tool", "name": toolset.forced}
    if not toolset.parallel and toolset.choice != "none":
        choice["disable_parallel_tool_use"] = True
    return {"tools": tools} if choice == {"type": "auto"} else {"tools": tools, "tool_choice": choice}


def list_models(target: Target) -> Lookup:
    request = WireRequest("/v1/models?limit=1000", None, {"anthropic-version": target.profile.api_version})
    return Lookup(
        request, lambda body: {model["id"]: model.get("max_input_tokens") for model in body["data"]}
    )


def count_tokens(prompt: Prompt) -> Lookup:
    sent, target = encode(prompt), prompt.target
    body = {"model": target.model, **(sent.body or {})}
    counted = (*_COUNTED, "anthropic_version", *(prompt.source or ()))
    body = {key: value for key, value in body.items() if key in counted}
    path = "/v1/messages/count_tokens"
    if target.project:
        path = _vertex_path(target, "count-tokens", "rawPredict")
    return Lookup(WireRequest(path, body, sent.headers), lambda body: int(body["input_tokens"]))
