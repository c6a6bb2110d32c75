"""Who may call each route, and whether the OpenAPI document describes them all."""

import re

from jsonschema import Draft202012Validator

from gateway.api.admin.openapi import document
from gateway.api.admin.routes import OPERATIONS
from gateway.api.auth import Exposure
from gateway.api.routes import Api
from tests.api.admin.kit import Client
from tests.operations.company import code

DOCUMENT = document(OPERATIONS)
ROUTES = [(method.upper(), path) for path, methods in DOCUMENT["paths"].items() for method in methods]
READS = [(method, path) for method, path in ROUTES if method == "GET" and path != "/v1/key"]
WRITES = [(method, path) for method, path in ROUTES if method != "GET"]


def answers(gateway, key, routes):
    client = Client(gateway, key)
    return {code(client.send(method, re.sub(r"\{\w+\}", "none", path))) for method, path in routes}


def test_the_document_is_served_and_has_exactly_the_real_routes(gateway, admin):
    assert admin("GET", "/admin/openapi.json") == DOCUMENT
    served = Api(gateway.app.process, Exposure.LOOPBACK)._router.routes
    ours = [each for each in served if each.path.startswith(("/admin", "/key"))]
    real = {(method, each.path_format) for each in ours for method in each.methods - {"HEAD"}}
    assert real == {(method, path.removeprefix("/v1")) for method, path in ROUTES}
    schemas = DOCUMENT["components"]["schemas"]
    assert set(re.findall(r"#/components/schemas/(\w+)", str(DOCUMENT))) <= set(schemas)
    Draft202012Validator.check_schema(schemas["KeyWithSecret"])


def test_admins_read_and_only_managers_write(gateway):
    assert answers(gateway, None, ROUTES) == {(401, "invalid_api_key")}
    assert answers(gateway, "plain", READS) == {(403, "admin_only")}
    assert answers(gateway, "plain", WRITES) == answers(gateway, "reader", WRITES) == {(403, "manage_only")}
    assert {status for status, _ in answers(gateway, "reader", READS)} == {200, 404}
    assert "secret" not in Client(gateway, "plain")("GET", "/v1/key")


def test_an_open_gateway_takes_no_write_until_a_manager_is_made(serve, turngate):
    gateway = serve()
    assert answers(gateway, None, WRITES) == {(403, "manage_only")}
    assert Client(gateway, None)("GET", "/v1/key")["name"] is None
    assert Client(gateway, turngate("keys", "create", "first", "--manage").strip()).make("second")
