"""Describe the admin API from its routes and their models."""

import re
from collections.abc import Iterator
from functools import cache

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from gateway.api.admin.operation import Operation
from gateway.api.admin.replies import Error
from translators.items import Json

_SCHEMAS = "#/components/schemas/"
_ABOUT = "Keys, teams, usage and records. Times are Unix seconds, and money is US dollars."


@cache
def document(operations: tuple[Operation, ...]) -> Json:
    models: list[type[BaseModel]] = [Error, *(each.reply for each in operations)]
    models += [each.body for each in operations if each.body]
    _, schemas = models_json_schema(
        [(each, "validation") for each in models], ref_template=_SCHEMAS + "{model}"
    )
    paths: dict[str, Json] = {}
    for each in operations:
        paths.setdefault(each.path.replace(":path}", "}"), {})[each.method.lower()] = _describe(each)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Turngate's admin API", "version": "1", "description": _ABOUT},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(operation: Operation) -> Json:
    content = _content(operation.reply)
    if operation.query and "format" in operation.query.model_fields:
        content["text/csv"] = {"schema": {"type": "string"}}
    described = {
        "operationId": operation.handler.__name__,
        "summary": operation.summary,
        "description": f"It takes {operation.role}.",
        "parameters": list(_parameters(operation)),
        "responses": {
            "200": {"description": "It succeeded.", "content": content},
            "default": {"description": "It failed.", "content": _content(Error)},
        },
    }
    if operation.body:
        described["requestBody"] = {"required": True, "content": _request_content(operation, operation.body)}
    return described


def _content(model: type[BaseModel]) -> Json:
    return {"application/json": {"schema": {"$ref": _SCHEMAS + model.__name__}}}


def _request_content(operation: Operation, body: type[BaseModel]) -> Json:
    """Any field of a patch may be null, and none has a default, which a generated client would send."""
    if operation.method != "PATCH":
        return _content(body)
    schema = body.model_json_schema()
    for name, field in schema["properties"].items():
        kinds = field.get("anyOf") or [{"type": field["type"]}]
        kinds = [*(each for each in kinds if each.get("type") != "null"), {"type": "null"}]
        schema["properties"][name] = {"anyOf": kinds, "description": field["description"]}
    return {"application/json": {"schema": schema | {"title": f"{body.__name__}Patch"}}}


def _parameters(operation: Operation) -> Iterator[Json]:
    for name in re.findall(r"\{(\w+)", operation.path):
        yield {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
    fields = operation.query.model_json_schema()["properties"] if operation.query else {}
    for name, schema in fields.items():
        yield {"name": name, "in": "query", "description": schema.pop("description"), "schema": schema}
