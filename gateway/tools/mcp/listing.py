"""Read a server's list of tools one tool at a time, so that an odd one can't hide the others."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import orjson

from gateway.config.schema import ToolConfig
from gateway.tools.base import Listing, ServerTool, covers
from translators.items import Json
from translators.json_text import loads_exact


def read_tools(label: str, config: ToolConfig, listed: Sequence[Any], refused: dict[str, str]) -> Listing:
    """`refused` gives, by name, the reason why a tool can't be called at all."""
    tools: dict[str, ServerTool] = {}
    warnings: list[str] = []
    for entry in listed:
        if not (name := name_of(entry)):
            warnings.append(f"tools: a tool of '{label}' was left out, since it has no name")
            continue
        given, subject = entry.get("inputSchema"), f"tools: '{name[:100]}' of '{label}'"
        schema = _object_schema(given or entry.get("input_schema") or entry.get("parameters"))
        if schema is None or name in refused:
            why = refused.get(name, "its arguments are not an object")
            warnings.append(f"{subject} was left out, since {why}")
            continue
        if schema != given:
            warnings.append(f"{subject} has an input schema that MCP does not allow; it was mended")
        texts = (entry.get("description"), entry.get("title"))
        hints = entry.get("annotations")
        tools[name] = ServerTool(
            label,
            name,
            next((text for text in texts if text and isinstance(text, str)), ""),
            _writable(schema),
            serial=covers(config.serial, name),
            idempotent=covers(config.idempotent, name),
            read_only=isinstance(hints, dict) and hints.get("readOnlyHint") is True,
        )
    listing = Listing(tools[name] for name in sorted(tools))
    listing.warnings = tuple(warnings)
    return listing


def name_of(entry: object) -> str:
    name = entry.get("name") if isinstance(entry, dict) else None
    return name if isinstance(name, str) else ""


def _object_schema(given: object) -> Json | None:
    """The schema with a root that says it is an object, or None if no object could match it."""
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):
            given = loads_exact(given.encode())
    if not isinstance(given, dict) or not given:
        return {"type": "object", "properties": {}}
    if "object" not in str(given.get("type") or "object").lower() and "properties" not in given:
        return None
    schema = given | {"type": "object"}
    # PHP writes an empty object as [], and Go writes an empty map or list as null.
    if not isinstance(schema.get("properties", {}), dict):
        schema["properties"] = {}
    if not isinstance(schema.get("required", []), list):
        del schema["required"]
    return schema


def _writable(value: Any) -> Any:
    """Make numbers fit orjson, which writes every request. Bounds such as 2**64 and Infinity do not."""
    if isinstance(value, dict):
        return {key: _writable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_writable(each) for each in value]
    if isinstance(value, int | float) and not -(2**63) <= value < 2**64:
        if isinstance(value, int) and abs(value) <= sys.float_info.max:
            return orjson.Fragment(str(value))  # A rounded `const` would refuse the one right argument.
        return float(max(-sys.float_info.max, min(value, sys.float_info.max)))
    return value
