"""A plain client for Responses over a WebSocket."""

import json
from contextlib import contextmanager

import pytest
from websockets.sync.client import connect

from tests.corpus.standard import conform
from tests.harness import WIRES

ENDINGS = ("response.completed", "response.incomplete", "response.failed")
# These are the parameters of a test that is too slow to run on all five wires in the default suite.
EACH_WIRE = [pytest.param(wire, marks=() if wire == "anthropic" else pytest.mark.system) for wire in WIRES]


class Socket:
    def __init__(self, connection, model):
        self.connection = connection
        self.model = model

    def send(self, given="Hi", **fields):
        frame = {"type": "response.create", "model": self.model, "input": given, "store": False}
        self.connection.send(json.dumps(frame | fields))

    def next(self):
        conform(event := json.loads(self.connection.recv(15)))
        return event

    def events(self):
        """One response's events, or the one frame that refuses it."""
        events = [self.next()]
        while events[0]["type"] != "error" and events[-1]["type"] not in ENDINGS:
            events.append(self.next())
        return events

    def ask(self, given="Hi", after=None, **fields):
        self.send(given, previous_response_id=after and after["id"], **fields)
        last = self.events()[-1]
        return last.get("response", last)


@contextmanager
def open_socket(gateway, model, key="dummy", path="/v1/responses", **options):
    url, headers = gateway.origin.replace("http", "ws", 1) + path, {"authorization": f"Bearer {key}"}
    with connect(url, additional_headers=headers, proxy=None, close_timeout=1, **options) as connection:
        yield Socket(connection, model)


def refusal(frame):
    assert frame["type"] == "error"
    return frame["status"], frame["error"]["code"]
