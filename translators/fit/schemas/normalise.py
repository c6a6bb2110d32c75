"""Read the dialects that tools come in, such as old drafts and OpenAPI 3.0, as JSON Schema 2020-12."""

import re
from typing import Any

import orjson

from translators.fit.schemas.loosen import loosen
from translators.fit.schemas.nodes import (
    ANNOTATIONS,
    DEFINITIONS,
    LISTED,
    NAMED,
    SINGLE,
    mapping,
    rewrite,
    sequence,
    types_of,
    walk,
    without,
)
from translators.fit.schemas.references import hoisted, resolve
from translators.items import Json

_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_TYPE_NAMES = {
    **{name: name for name in _TYPES},
    **{"dict": "object", "list": "array", "tuple": "array", "str": "string", "bool": "boolean"},
    **{"int": "integer", "long": "integer", "float": "number", "double": "number", "none": "null"},
}
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_NUMBERS = frozenset((*_BOUNDS, *_BOUNDS.values(), "multipleOf"))
_COUNTS = frozenset(
    end + of for end in ("min", "max") for of in ("Length", "Items", "Properties", "Contains")
)
_KINDS: dict[str, type] = {
    **dict.fromkeys(("title", "description", "pattern", "format", "$schema", "$comment", "$ref"), str),
    **dict.fromkeys(("$id", "$anchor", "contentEncoding", "contentMediaType"), str),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly"), bool),
    **dict.fromkeys(("enum", "examples"), list),
}
_NEVER_NULL = _NUMBERS | _COUNTS | SINGLE | LISTED | NAMED | {*_KINDS, "type", "required"}
_PLAIN = _COUNTS | {
    *("type", "title", "description", "default", "enum", "const", "format", "pattern", "minimum", "maximum"),
    *("properties", "required", "additionalProperties", "items", "anyOf", "$schema"),
}
_NULLABLE = ("nullable", "x-nullable")
_MAY_REFUSE_NULL = frozenset(("$ref", "allOf", "oneOf", "const", "not", "if"))
_ANCHOR = re.compile(r"[a-zA-Z_][a-zA-Z0-9_.-]*").fullmatch
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?").fullmatch


def normalise(schema: Json, unreadable: dict[str, None]) -> tuple[Json, bool]:
    """The schema in 2020-12 with its references hoisted, and whether it needed more than that hoisting.

    A keyword that has no meaning in any dialect moves into the description, and is added to `unreadable`.
    """
    if all(map(_is_plain, walk(schema))):
        return schema, False
    anchored = hoisted(schema)
    respelt = rewrite(anchored, _respell)
    out = loosen(respelt, lambda node: _malformed(node, respelt), unreadable)
    # Hoisting mends some faults as it goes, such as a reference that missed its target.
    mended = anchored is not schema and any(
        _respell(n) is not n or _malformed(n, schema) for n in walk(schema)
    )
    return out, mended or out is not anchored


def _is_plain(node: Json) -> bool:
    """Whether a node is well formed, and has only keywords that every dialect reads alike.

    Most tools' schemas are plain throughout, and finding that out is far quicker than respelling them.
    """
    return node.keys() <= _PLAIN and type(node.get("type")) is not list and not _malformed(node, node)


def _respell(node: Json) -> Json:
    out = {key: value for key, value in node.items() if value is not None or key not in _NEVER_NULL}
    for step in (_members, _types, _numbers, _tuples, _required, _dependencies, _leftovers):
        step(out)
    if any(out.get(key) is True for key in _NULLABLE):
        out = _or_null(without(out, _NULLABLE))
    return node if out == node else out


def _members(node: Json) -> None:
    """Read a property that is no schema, such as a bare type's name, so that its neighbours are kept."""
    for key in ("properties", *DEFINITIONS):
        if odd := {name: each for name, each in mapping(node.get(key)).items() if not _is_schema(each)}:
            node[key] = node[key] | {name: _respell({"type": each}) for name, each in odd.items()}


def _types(node: Json) -> None:
    """Google's schemas spell types in capitals, and hand-written ones use their language's names."""
    given = ["null" if name is None else name for name in types_of(node)]
    if "any" in given:
        del node["type"]
    elif given and all(isinstance(name, str) and name.lower() in _TYPE_NAMES for name in given):
        names = list(dict.fromkeys(_TYPE_NAMES[name.lower()] for name in given))
        node["type"] = names if isinstance(node["type"], list) else names[0]


def _numbers(node: Json) -> None:
    for key, value in node.items():
        if isinstance(value, str) and (key in _NUMBERS or key in _COUNTS) and _NUMBER(value):
            node[key] = orjson.loads(value)  # Protobuf's JSON writes 64-bit integers as strings.
    for exclusive, bound in _BOUNDS.items():
        if node.get(exclusive) is True and bound in node:
            node[exclusive] = node.pop(bound)
        elif isinstance(node.get(exclusive), bool):
            del node[exclusive]


def _tuples(node: Json) -> None:
    if isinstance(node.get("items"), list):
        if first := node.pop("items"):
            node.setdefault("prefixItems", first)
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")
    if node.get("prefixItems") == []:
        del node["prefixItems"]


def _required(node: Json) -> None:
    """Draft 3 marks a required property in the property's own schema."""
    if node.get("properties") == []:
        node["properties"] = {}  # PHP writes an empty object as an empty list.
    properties = mapping(node.get("properties"))
    marks = {
        name: child for name, child in properties.items() if type(mapping(child).get("required")) is bool
    }
    if marks:
        node["properties"] = properties | {name: without(c, ("required",)) for name, c in marks.items()}
    names = [*sequence(node.get("required")), *(name for name, child in marks.items() if child["required"])]
    if names and all(isinstance(name, str) for name in names):
        node["required"] = list(dict.fromkeys(names))


def _dependencies(node: Json) -> None:
    if isinstance(node.get("dependencies"), dict):
        moved: dict[str, Json] = {}
        for name, needed in node.pop("dependencies").items():
            needed = [needed] if isinstance(needed, str) else needed
            key = "dependentRequired" if isinstance(needed, list) else "dependentSchemas"
            moved.setdefault(key, {})[name] = needed
        for key, entries in moved.items():
            node[key] = mapping(node.get(key)) | entries


def _leftovers(node: Json) -> None:
    if "#" in str(node.get("$id", "")).removesuffix("#"):
        del node["$id"]  # Only old drafts allow a fragment here, and no reference needs it any longer.
    if not isinstance(node.get("examples", []), list):
        node["examples"] = [node["examples"]]


def _or_null(node: Json) -> Json:
    if node.keys() & _MAY_REFUSE_NULL:
        # The parent has yet to read draft 3's `required`, and references need the definitions to stay.
        outer = {*ANNOTATIONS, *DEFINITIONS, *(["required"] if type(node.get("required")) is bool else [])}
        kept = {key: value for key, value in node.items() if key in outer}
        return {"anyOf": [without(node, outer), {"type": "null"}], **kept}
    for key, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"})):
        options = types_of(node) if key == "type" else sequence(node.get(key))
        if options and null not in options:
            node[key] = [*options, null]
    return node


def _malformed(node: Json, root: Json) -> list[str]:
    return [key for key, value in node.items() if not _well_formed(key, value, root)]


def _well_formed(key: str, value: Any, root: Json) -> bool:
    if key == "$ref":
        return resolve(root, value) is not None
    if key == "$anchor":
        return isinstance(value, str) and bool(_ANCHOR(value))
    if key in _KINDS:
        return isinstance(value, _KINDS[key])
    if key == "type":
        return value in _TYPES or (bool(sequence(value)) and all(name in _TYPES for name in value))
    if key == "required":
        return _are_names(value)
    if key == "dependentRequired":
        return isinstance(value, dict) and all(map(_are_names, value.values()))
    if key in _NUMBERS or key in _COUNTS:
        if type(value) not in (int, float):
            return isinstance(value, orjson.Fragment)
        return bool(value >= 0 and value % 1 == 0 if key in _COUNTS else key != "multipleOf" or value > 0)
    if key in NAMED:
        return isinstance(value, dict) and all(map(_is_schema, value.values()))
    if key in LISTED:
        return bool(sequence(value)) and all(map(_is_schema, value))
    return key not in SINGLE or _is_schema(value)


def _is_schema(value: Any) -> bool:
    return isinstance(value, (dict, bool))


def _are_names(value: Any) -> bool:
    return (
        isinstance(value, list) and all(isinstance(n, str) for n in value) and len(set(value)) == len(value)
    )
