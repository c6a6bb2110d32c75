"""Move keywords into descriptions, so that the schema accepts at least what it did before."""

from collections.abc import Callable, Collection

from translators.fit.schemas.nodes import children, described, map_children, walk, without
from translators.items import Json

# Each of these would refuse more if it stayed behind when the keyword that limits it has gone.
_COMPANIONS = {
    "properties": ("additionalProperties",),
    "patternProperties": ("additionalProperties",),
    "prefixItems": ("items",),
    "minContains": ("contains",),
    "if": ("then", "else"),
}
_IN_PLACE = ("anyOf", "oneOf", "allOf", "if", "then", "else", "dependentSchemas")
_NOT_FOR_THE_MODEL = ("$schema", "$id", "$comment", "$defs", "definitions", "description")


def loosen(schema: Json, refused: Callable[[Json], Collection[str]], moved: dict[str, None]) -> Json:
    """`refused` names the keywords that must leave a node. They are added to `moved`."""
    if not any(map(refused, walk(schema))):
        return schema
    looser: set[int] = set()  # The nodes that may now accept more, by the identity of their originals.

    def visit(node: Json) -> Json:
        out = map_children(node, visit)
        inside = {key for key, value in node.items() if any(id(c) in looser for c in children(key, value))}
        keys = set(refused(node))
        if keys or inside or "$ref" in node:
            looser.add(id(node))
        # Under these keywords, a schema that accepts more makes the whole accept less.
        if keys or "$ref" in node or not inside.isdisjoint(_IN_PLACE):
            keys |= {"unevaluatedProperties", "unevaluatedItems"}
        keys |= inside & {"not", "if"}
        if "contains" in inside:
            keys.add("maxContains")
        if "oneOf" in inside or "oneOf" in keys:
            keys.add("oneOf")
            if "anyOf" not in node and not refused({"anyOf": node["oneOf"]}):
                moved["oneOf"] = None
                out = as_any_of(out, "oneOf")
        return move(out, keys, moved, node)

    return visit(schema)


def move(node: Json, keys: Collection[str], moved: dict[str, None], original: Json | None = None) -> Json:
    """Move these keywords of one node, where it has them.

    If its children were loosened first, the description quotes the `original` ones. Quoting their own
    descriptions would double the backslashes at every level.
    """
    gone = {each for key in keys if key in node for each in (key, *_COMPANIONS.get(key, ()))}
    if not gone:
        return node
    quoted = node | (original or {})
    told = {key: quoted[key] for key in node if key in gone and key not in _NOT_FOR_THE_MODEL}
    moved.update(dict.fromkeys(told))
    return described(without(node, gone), told) if told else without(node, gone)


def as_any_of(node: Json, union: str) -> Json:
    return {"anyOf" if key == union else key: value for key, value in node.items()}
