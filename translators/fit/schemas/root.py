"""Make a schema's root a plain object, which most providers need of a tool."""

from translators.fit.schemas.nodes import (
    ANNOTATIONS,
    DEFINITIONS,
    UNIONS,
    described,
    mapping,
    sequence,
    types_of,
    without,
)
from translators.fit.schemas.references import detach_root, resolve
from translators.items import Json, to_json

_PARTS = (*UNIONS, "$ref")
_MAX_WRAPPERS = 8
# Each variant has its own copy of the required names that it inherits. This many are copied in all.
MAX_INHERITED = 1_000_000
_MERGED = ANNOTATIONS | {*_PARTS, *DEFINITIONS, "type", "properties", "required", "discriminator"}


class EndlessRoot(Exception):
    """The root is one of its own variants, so no value could ever be checked against it."""


class CrowdedRoot(Exception):
    """The root's variants inherit more than `MAX_INHERITED` required names."""


def object_root(schema: Json) -> tuple[Json, bool]:
    """A schema whose root is a plain object, and whether that made it accept more."""
    if schema.get("type") == "object" and schema.keys().isdisjoint(_PARTS):
        return schema, False
    if "type" in schema and "object" not in types_of(schema):
        return described({"type": "object"}, schema), True
    schema = detach_root(schema)
    if schema.keys().isdisjoint(_PARTS):
        return {"type": "object", **without(schema, ("type",))}, False
    schema = _unwrapped(schema)
    merger = _Merger(schema)
    required = merger.gather(schema)
    root = without(schema, (*_PARTS, "discriminator", *(["unevaluatedProperties"] if merger.looser else [])))
    root["type"] = "object"
    choices = {name: list(found.values()) for name, found in merger.properties.items()}
    root["properties"] = {name: v[0] if len(v) == 1 else {"anyOf": v} for name, v in choices.items()}
    root["required"] = [name for name in choices if name in required] + sorted(required - choices.keys())
    return root, merger.looser or any(len(each) > 1 for each in choices.values())


def only_objects(schema: Json) -> bool:
    """Whether the root, and each variant of it, describes an object."""
    roots = [schema, *(variant for key in UNIONS for variant in sequence(schema.get(key)))]
    roots += [resolve(schema, root["$ref"]) for root in map(mapping, roots) if "$ref" in root]
    return all(
        root.get("type", "object") == "object" and not root.keys() & {"enum", "const", "items"}
        for root in map(mapping, roots)
    )


def _unwrapped(schema: Json) -> Json:
    """Put the root's only part in its place, which loses nothing."""
    for _ in range(_MAX_WRAPPERS):
        own = schema.keys() - ANNOTATIONS - {*DEFINITIONS, "type", "$id"}
        if own == {"$ref"}:
            part = resolve(schema, schema["$ref"])
        elif own == {"allOf"} and len(schema["allOf"]) == 1:
            part = schema["allOf"][0]
        else:
            break
        schema = without(mapping(part), (*DEFINITIONS, "title")) | without(schema, own)
    return schema


class _Merger:
    """Gathers every variant's properties. Each variant is read once, however often it is shared."""

    def __init__(self, root: Json) -> None:
        self.properties: dict[str, Json] = {}  # Each property's schemas, by their text.
        self.looser = False
        self._root = root
        self._inherited = 0
        self._required: dict[int, set[str] | None] = {}  # A node has None while it is being read.

    def gather(self, node: object) -> set[str]:
        """Returns the names that every variant of the node requires."""
        if not isinstance(node, dict):
            return set()
        if id(node) in self._required:
            if (known := self._required[id(node)]) is None:
                raise EndlessRoot
            return known
        self._required[id(node)] = None
        for name, value in node.get("properties", {}).items():
            self.properties.setdefault(name, {})[to_json(value)] = value
        self.looser |= node is not self._root and not node.keys() <= _MERGED
        required = set(node.get("required", ()))
        for part in (*node.get("allOf", ()), resolve(self._root, node.get("$ref"))):
            required |= self._inherit(part)
        for key in ("anyOf", "oneOf"):
            if key in node:
                required |= set.intersection(*map(self._inherit, node[key]))
                self.looser = True
        self._required[id(node)] = required
        return required

    def _inherit(self, part: object) -> set[str]:
        required = self.gather(part)
        self._inherited += len(required)
        if self._inherited > MAX_INHERITED:
            raise CrowdedRoot
        return required
