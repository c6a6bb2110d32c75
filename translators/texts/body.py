"""Rewrite the texts in JSON of any surface's dialect, before it is read.

Whatever is later made of a body, such as its carried source, stored input or echo, then holds only the new
texts. A string is text unless it is known to be something else, so a field that we never heard of is covered.
"""

import re
from typing import Any

from translators.items import Json
from translators.texts.data import Author, Change, rewrite_arguments, rewrite_data, rewrite_file

# An end user's id is kept as it is. If two people got the same one, they would share their recalled rounds.
_IDENTITIES = frozenset(("model", "models", "user", "safety_identifier"))
# These declare tools and settings. Only what a schema or a tool says to the model is text.
_DECLARATIONS = frozenset(
    """tools tool_choice functions mcp_servers response_format text output_config output_format reasoning
    thinking context_management include modalities turn stream_options fallbacks container conversation
    cache_control prompt_cache_options moderation audio web_search_options function_call""".split()  # noqa: SIM905
)
_PROSE = frozenset(
    """description server_description title $comment instructions default example examples input_examples
    const value city region""".split()  # noqa: SIM905
)
# These map names to schemas, and a name may well be "description".
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
# These hold an id or a word of the protocol. A value that can't be one is text after all.
_PROTOCOL = frozenset(
    """type role id name namespace status phase detail format media_type ttl signature encrypted_content
    encrypted_index encrypted_stdout server_label server_name tool_name execution output_format version
    model effort outcome error_code button reasoning_effort service_tier verbosity truncation
    prompt_cache_key prompt_cache_retention encoding_format input_type speed inference_geo
    thought_signature file_type stop_reason""".split()  # noqa: SIM905
)
_is_token = re.compile(r"[\w.:/+=|-]*", re.ASCII).fullmatch
_OPAQUE = ("redacted_thinking", "reasoning.encrypted")


def rewrite_body(body: Json, change: Change) -> Json:
    def field(name: str, value: Any) -> Any:
        if name in _IDENTITIES:
            return value
        if name in _DECLARATIONS and (not isinstance(value, str) or _is_token(value)):
            return _declaration(value, change)
        if name == "metadata" and isinstance(value, dict) and "user_id" in value:
            others = {key: each for key, each in value.items() if key != "user_id"}
            return {"user_id": value["user_id"], **rewrite_data(others, "client", change)}
        return _field(body, name, "client", change)

    return {name: field(name, value) for name, value in body.items()}


def rewrite_content(value: Any, author: Author, change: Change) -> Any:
    """`value` is a message, an item, a block, a part, or a list of those."""
    if isinstance(value, str):
        return change(author, value)
    if isinstance(value, list):
        pairs = [(each, rewrite_content(each, author, change)) for each in value]
        return [new for old, new in pairs if not _breaks_signature(old, new)]
    if isinstance(value, dict):
        author = _author_of(value) or author
        return {name: _field(value, name, author, change) for name in value}
    return value


def _breaks_signature(old: Any, new: Any) -> bool:
    """A provider refuses reasoning that was changed after it was signed, so such a block is left out."""
    is_signed = isinstance(old, dict) and old.get("signature")
    return bool(is_signed and str(old.get("type")).startswith(("thinking", "reasoning")) and new != old)


def _author_of(holder: Json) -> Author | None:
    role, kind = holder.get("role"), str(holder.get("type"))
    if role in ("tool", "function") or kind.endswith(("tool_result", "_output")):
        return "tool"
    if role == "assistant" or kind.endswith(("reasoning", "_call", "_approval_request")):
        return "model"
    return None


def _field(holder: Json, name: str, author: Author, change: Change) -> Any:
    value, kind = holder[name], holder.get("type")
    if kind == "mcp_call" and name in ("output", "error"):
        author = "tool"
    if isinstance(value, str):
        return _string(holder, name, author, change)
    if name in ("arguments", "input", "metadata", "env") and isinstance(value, dict):
        return rewrite_data(value, author, change)
    if name == "variables" and isinstance(value, dict):
        return {key: rewrite_content(each, author, change) for key, each in value.items()}
    if name in ("tools", "definition", "output_config"):
        return _declaration(value, change)
    if name == "logprobs" and isinstance(value, list):  # They spell out the text beside them.
        text = holder.get("text")
        return [] if isinstance(text, str) and change(author, text) != text else value
    return rewrite_content(value, author, change)


def _string(holder: Json, name: str, author: Author, change: Change) -> str:
    value: str = holder[name]
    kind = holder.get("type")
    is_speaker = name == "name" and holder.get("role") == "user"
    is_protocol = name in _PROTOCOL or name.endswith("_id") or (name == "data" and kind in _OPAQUE)
    if is_protocol and not is_speaker and _is_token(value):
        return value
    if name == "arguments":
        return rewrite_arguments(value, author, change)
    if (
        name == "file_data"
        or (name.endswith("url") and value.startswith("data:"))
        or (name == "data" and (kind == "base64" or (kind != "text" and "format" in holder)))
        or (name == "result" and kind == "image_generation_call")
    ):
        return rewrite_file(value, str(holder.get("media_type") or ""), author, change)
    return change(author, value)


def _declaration(value: Any, change: Change) -> Any:
    if isinstance(value, list):
        return [_declaration(each, change) for each in value]
    if isinstance(value, dict):
        return {name: _declared_field(name, each, change) for name, each in value.items()}
    return value


def _declared_field(name: str, value: Any, change: Change) -> Any:
    if name in _NAMED_SCHEMAS and isinstance(value, dict):
        return {key: _declaration(schema, change) for key, schema in value.items()}
    if name == "enum" and isinstance(value, list):  # Its members must differ, and two may become one label.
        members = rewrite_data(value, "client", change)
        return value if members == value else [*{repr(each): each for each in members}.values()]
    if name in _PROSE or name.startswith("x-"):
        return rewrite_data(value, "client", change)
    return _declaration(value, change)
