"""A client of the admin API that holds every request and reply to the OpenAPI document."""

import re
import sqlite3
from contextlib import closing

from jsonschema import Draft202012Validator

from gateway.api.admin.openapi import document
from gateway.api.admin.routes import OPERATIONS
from tests.harness import until
from tests.operations.company import PAID, PRICES, bearer, code, keys

CONFIG = {
    "prices": PRICES,
    "keys": keys(boss={"manage": True}, reader={"admin": True}, plain={}, member={"team": "fixed"}),
    "teams": {"fixed": {"models": [PAID]}},
}


def check(schema, value):
    Draft202012Validator(schema | {"components": document(OPERATIONS)["components"]}).validate(value)


def described(method, path):
    for template, methods in document(OPERATIONS)["paths"].items():
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path):
            return methods[method.lower()]
    raise AssertionError(f"{path} is not in the document")


class Client:
    def __init__(self, gateway, key="boss"):
        self.gateway, self.key = gateway, key

    def send(self, method, path, body=None, **params):
        headers = bearer(self.key) if self.key else {}
        response = self.gateway.http.request(method, path, json=body, params=params, headers=headers)
        operation, kind = described(method, path), response.headers["content-type"].partition(";")[0]
        reply = operation["responses"].get(str(response.status_code), operation["responses"]["default"])
        check(reply["content"][kind]["schema"], response.json() if "json" in kind else response.text)
        if body is not None and response.is_success:
            check(operation["requestBody"]["content"]["application/json"]["schema"], body)
        return response

    def __call__(self, method, path, body=None, **params):
        response = self.send(method, path, body, **params)
        assert response.status_code == 200, response.text
        return response.json()

    def make(self, name, **grants):
        return self("POST", "/admin/keys", {"name": name, **grants})["secret"]

    def walk(self, path, **params):
        """Every page's entries."""
        page = self("GET", path, **params)
        found = page["data"]
        while page["has_more"]:
            page = self("GET", path, **params, after=page["last_id"])
            found += page["data"]
        return found


def ask(gateway, key, model=PAID, **fields):
    return code(gateway.ask("chat", model, key=key, **fields))


def execute(gateway, statement, rows=((),)):
    with closing(sqlite3.connect(gateway.folder / "turngate.db")) as store, store:
        store.executemany(statement, rows)


OK, UNKNOWN, NOT_ALLOWED = (200, None), (401, "invalid_api_key"), (403, "model_not_allowed")


def live_a_keys_life(here, there):
    """Each change is made `here`, where it holds at once, and soon holds `there`."""
    admin = Client(here)

    def holds(secret, expected):
        assert ask(here, secret) == expected
        until(lambda: ask(there, secret) == expected)

    first = admin.make("life", models=["openai-chat/*"])
    assert [ask(there, first), ask(here, first)] == [OK, OK]
    stored = here.ask("responses", PAID, key=first).json()["id"]

    admin("PATCH", "/admin/keys/life", {"models": ["another"]})
    holds(first, NOT_ALLOWED)
    admin("PATCH", "/admin/keys/life", {"models": None})
    holds(first, OK)

    second = admin("POST", "/admin/keys/life/rotate", {"grace": 600})["secret"]
    assert [ask(each, secret) for each in (there, here) for secret in (second, first)] == [OK] * 4
    third = admin("POST", "/admin/keys/life/rotate")["secret"]
    holds(first, UNKNOWN)
    holds(second, UNKNOWN)
    assert there.http.get(f"/v1/responses/{stored}", headers=bearer(third)).is_success

    fourth = admin("POST", "/admin/keys/life/rotate", {"grace": 600})["secret"]
    assert admin("DELETE", "/admin/keys/life")["state"] == "revoked"
    holds(third, UNKNOWN)
    holds(fourth, UNKNOWN)

    trail = Client(there).send("GET", "/admin/audit", name="life")
    actions = [each["action"].removeprefix("key.") for each in reversed(trail.json()["data"])]
    assert actions == ["create", "update", "update", "rotate", "rotate", "rotate", "revoke"]
    assert "tg-" not in trail.text and "sha256" not in trail.text
