"""The checks against requests that real providers accepted or refused."""

import json
import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from gateway.simulator import WIRES, Reply, Simulator

CORPUS = os.environ.get("TURNGATE_CORPUS")
pytestmark = pytest.mark.skipif(not CORPUS, reason="TURNGATE_CORPUS does not name a folder of recordings")

# Refusals that depend on the provider's catalogue, on the network or on what the model generated.
NOT_MODELLED = (
    "not_found",
    "model identifier is invalid",
    "Cannot fetch content",
    "tool_use_failed",
    "unsupported_file",
    "extraneous key [toolResult]",
)
PATHS = {"openai-chat": "/v1/chat/completions", "openai-responses": "/v1/responses"}


def exchanges(wire):
    for file in sorted(Path(CORPUS, "recordings", wire).glob("*.json")):
        for exchange in json.loads(file.read_bytes())["exchanges"]:
            modelled = exchange["status"] == 400 and not any(why in exchange["body"] for why in NOT_MODELLED)
            if exchange.get("request") and (exchange["status"] == 200 or modelled):
                yield file.name, exchange


@pytest.mark.parametrize("wire", WIRES)
async def test_agrees_with_the_real_provider(wire):
    recorded = list(exchanges(wire))
    disagreements = []
    for name, exchange in recorded:
        # Recordings keep no headers or query, and compatible servers have paths of their own.
        path = PATHS.get(wire) or unquote(urlsplit(exchange["url"]).path)
        raw = json.dumps(exchange["request"]).encode()
        request = ("POST", path, "alt=sse", {"anthropic-version": "2023-06-01"}, raw)
        sim = Simulator(accept_foreign=True)
        unscripted, _ = await sim.handle(*request)
        sim.script(unscripted.model, Reply("ok"))
        seen, playback = await sim.handle(*request)
        if playback.status != exchange["status"]:
            disagreements.append(f"{name} ({seen.model}): {seen.refusal or exchange['body']}")
    assert recorded
    assert not disagreements, "\n".join(disagreements)
