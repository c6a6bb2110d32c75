"""A client's body is parsed, answered, and then fitted and encoded for every wire.

Its choices are the models, the route, and whether a parameter that can't be honoured is refused.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import orjson

from fuzz.inputs import make_input, pick, split_input
from fuzz.material import objects_in_tests, recorded, shortened
from fuzz.targets.models import MODELS
from gateway.store.seal import KeyedSeal
from translators.errors import Failure, Warnings
from translators.events import Ending, Outcome, TextDelta, Usage
from translators.fit.media import NeedsFetch
from translators.fit.profiles import Target
from translators.fit.prompt import prepare
from translators.items import Json, Media, Request
from translators.surfaces.fields import read_body
from translators.surfaces.reply import Reply
from translators.surfaces.request import ClientRequest, History
from translators.surfaces.sse import frame_events
from translators.surfaces.surface import Surface
from translators.transcript.packing import pack
from translators.wires.registry import WIRES

SEAL = KeyedSeal(["fuzz"], None)
_OWN_WIRES = {"chat": "openai-chat", "responses": "openai-responses", "messages": "anthropic"}
_FETCHED = Media("application/pdf", "JVBERi0xLjc=")


def run(surface: Surface, data: bytes) -> None:
    (model, route, strictness), text = split_input(data)
    surface, reject = pick((surface, *surface.variants), route), strictness > 223
    try:
        body = read_body(text)
        history = History() if surface.find_history(body) else None
        request = surface.parse(body, Warnings(reject), SEAL, history)
    except Failure as failure:
        _check_refusal(surface, failure)
        return
    reply = make_reply(surface, request)
    reply.feed([TextDelta("Hi")])
    finish(reply)
    orjson.dumps([request.new_input, pack(request.for_model.items)])  # The store must be able to hold them.
    for targets in MODELS.values():
        try:
            encode(request.for_model, pick(targets, model), request.stream, Warnings(reject))
        except Failure as failure:
            _check_refusal(surface, failure)


def make_reply(surface: Surface, request: ClientRequest) -> Reply:
    return surface.reply(request, "0" * 32, 0, SEAL)


def finish(reply: Reply) -> None:
    """Write all that a client would be sent."""
    ending = Ending(Outcome.COMPLETED, Usage(), answered=True)
    if reply.others:
        ending.choices = [replace(ending) for _ in (reply, *reply.others)]
    if reply.streaming:
        reply.close(ending)
        frame_events(reply.take())
    orjson.dumps([reply.body(ending), reply.text()])


def encode(request: Request, target: Target, stream: bool, warnings: Warnings) -> None:
    """Write all that a provider would be sent."""
    try:
        prompt = prepare(request, target, stream, warnings)
    except NeedsFetch as need:
        prompt = prepare(request, target, stream, warnings, dict.fromkeys(need.urls, _FETCHED))
    wire = WIRES[target.profile.wire]
    orjson.dumps([wire.encode(prompt).body, list(warnings.messages)])
    prompt.origin()
    if wire.count_tokens:
        orjson.dumps(wire.count_tokens(prompt).request.body)


def _check_refusal(surface: Surface, failure: Failure) -> None:
    assert failure.status < 500, failure
    orjson.dumps(surface.error(failure))


def full_request(surface: Surface) -> Json:
    """A request with most of the surface's features."""
    return read_body(Path(__file__).with_name("requests").joinpath(f"{surface.name}.json").read_bytes())


def seeds(surface: Surface) -> list[bytes]:
    full = full_request(surface)
    history = "input" if "input" in full else "messages"
    least = {"model": "m", history: [{"role": "user", "content": "Hi"}]}
    bodies = [full, *(least | {name: value} for name, value in full.items())]
    for found in objects_in_tests():
        # The parser tells which of these places an object belongs in, if any.
        content = [{"role": "user", "content": [found]}]
        for fields in (found, {"tools": [found]}, {history: [found]}, {history: content}):
            if fields.keys() & full.keys() and _is_valid(surface, least | fields):
                bodies.append(least | fields)
    requests = [each.get("request") for each in recorded(_OWN_WIRES[surface.name])]
    bodies += [least | shortened(each) for each in requests if isinstance(each, dict)]
    return [make_input(body, number) for number, body in enumerate(bodies)]


def _is_valid(surface: Surface, body: Json) -> bool:
    with suppress(Failure):
        surface.parse(read_body(orjson.dumps(body)), Warnings(reject=True), SEAL, None)
        return True
    return False
