"""A JSON Schema is fitted to a dialect, for each use of it. The choices are the dialect and strictness."""

from contextlib import suppress

import orjson

from fuzz.inputs import make_input, pick, split_input
from fuzz.material import objects_in, objects_in_tests, recorded, shortened
from fuzz.targets.models import MODELS
from translators.errors import Failure, Warnings
from translators.fit.schemas.fitting import Dialect
from translators.fit.tool_schemas import SchemaFitter
from translators.items import Format, Tool
from translators.surfaces.fields import read_body

_TARGETS = list({Dialect.of(each.profile): each for targets in MODELS.values() for each in targets}.values())
_KEYWORDS = {"properties", "items", "$ref", "$defs", "anyOf", "oneOf", "allOf", "enum", "pattern"}


def run(data: bytes) -> None:
    (model, strictness, _), text = split_input(data)
    try:
        schema = read_body(text)
    except Failure:
        return
    original, strict = orjson.dumps(schema), strictness % 2 == 1
    fitter = SchemaFitter(pick(_TARGETS, model), Warnings())
    requested = Format(name="out", schema=schema, strict=strict)
    with suppress(Failure):
        orjson.dumps(fitter.tool(Tool("look", "", schema, strict=strict)).schema)
    with suppress(Failure):
        native = fitter.native_format(requested)
        orjson.dumps(native and native.schema)
    with suppress(Failure):
        orjson.dumps(fitter.answer_tool("answer", requested).schema)
    assert orjson.dumps(schema) == original, "The schema was changed in place, so a fallback would differ."


def seeds() -> list[bytes]:
    requests = [shortened(each.get("request")) for wire in MODELS for each in recorded(wire)]
    found = [each for each in (*objects_in_tests(), *objects_in(requests)) if each.keys() & _KEYWORDS]
    schemas = {repr(each): each for each in found}.values()
    return [make_input(each, number // 2, number) for number, each in enumerate(schemas)]
