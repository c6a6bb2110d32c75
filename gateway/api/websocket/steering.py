"""Steer or interrupt a socket's latest response. Each steer is either applied or handed back."""

from dataclasses import dataclass, field, replace

import orjson

from gateway.api.websocket.delivery import SocketDelivery
from gateway.api.websocket.frames import FrameWriter
from gateway.api.websocket.steers import Steer, check_steer, required_input
from gateway.store.rows import new_token
from translators.errors import Failure
from translators.events import Ending
from translators.items import Json

MAX_STEERS = 16
NO_SUCCESSOR = "successor_creation_failed"


@dataclass(slots=True)
class _Target:
    """The socket's latest response. It can be steered after its ending, which a steer may cross."""

    id: str
    settings: Json
    running: SocketDelivery | None
    required: list[Json] = field(default_factory=list)


class Steering:
    def __init__(self, writer: FrameWriter) -> None:
        self._writer = writer
        self._target: _Target | None = None
        self._steers: list[Steer] = []
        # Between responses, events have the last one's `stream_id`, and go on from its numbers.
        self._lane: Json = {}
        self._sequence = 0

    async def receive(self, steer: Steer, limit: int) -> Failure | None:
        """Returns why the steer was refused, if it was."""
        try:
            target = self._check(steer, limit)
        except Failure as failure:
            await self._send([steer.failed(failure.code, failure.message)])
            return failure.detached()
        self._steers.append(steer := replace(steer, id=f"steer_{new_token()}"))
        if target.running:
            target.running.interruption.after_step()
        await self._send([steer.accepted(), *([steer.pending(target.required)] if target.required else [])])
        return None

    def _check(self, steer: Steer, limit: int) -> _Target:
        check_steer(steer.frame)
        target, steers = self._target, self._steers
        if target is None or target.id != steer.frame["previous_response_id"]:
            raise Failure(400, "response_not_found", "Only this socket's latest response can be steered.")
        if target.settings.get("conversation") is not None:
            raise Failure(400, "steering_not_supported", "A response in a conversation can't be steered.")
        if len(steers) >= MAX_STEERS or steer.size + sum(each.size for each in steers) > limit:
            raise Failure(400, "too_many_pending_steers", "Too many steers wait for this response.")
        return target

    async def interrupt(self, response_id: object) -> None:
        """Codex can wait for the answer even when its interrupt has crossed the response's ending."""
        if (target := self._target) and target.id == response_id:
            if target.running:
                target.running.interruption.now()
            answer: Json = {"type": "response.interrupt.accepted"}
        else:
            message = "Only this socket's latest response can be interrupted."
            error = {"type": "invalid_request_error", "code": "response_not_found", "message": message}
            answer = {"type": "response.interrupt.failed", "error": error}
        await self._send([answer | {"response_id": response_id}])

    def successor(self) -> Json | None:
        """The request that the gateway is to make by itself, if one is due."""
        target = self._target
        if target is None or target.required or not self._steers:
            return None
        return target.settings | {"previous_response_id": target.id}

    async def take(self, frame: Json) -> list[Steer]:
        """A request is about to start. Returns the steers that join it, and hands back any others."""
        target, steers = self._target, self._steers
        self._target, self._steers = None, []
        if target and frame.get("previous_response_id") == target.id:
            return steers
        await self.give_up("The next request did not continue the response that was steered.", steers)
        return []

    def started(self, frame: Json, delivery: SocketDelivery) -> None:
        settings = {name: value for name, value in frame.items() if name not in ("input", "generate")}
        self._target = _Target(delivery.turn.reply.id, settings, delivery)
        self._lane = {} if (lane := frame.get("stream_id")) is None else {"stream_id": lane}

    async def ended(self, ending: Ending) -> None:
        """Call this once the response's last event has left."""
        if (target := self._target) and target.running:
            turn, target.running = target.running.turn, None
            self._sequence = turn.reply.sequence
            target.required = required_input(turn.reply.body(ending)["output"], turn.new_items)
            if target.required:
                await self._send([steer.pending(target.required) for steer in self._steers])

    async def give_up(self, why: str, taken: list[Steer] | None = None) -> None:
        """Nothing can follow the latest response. `taken` are steers that it was given and has lost."""
        events = [steer.failed(NO_SUCCESSOR, why) for steer in (*(taken or ()), *self._steers)]
        target, self._target, self._steers = self._target, None, []
        if target and target.running:
            await target.running.interject(events)
        else:
            await self._send(events)

    async def _send(self, events: list[Json]) -> None:
        if self._target and self._target.running:
            await self._target.running.interject(events)
        elif events:
            numbered = enumerate((event | self._lane for event in events), self._sequence)
            self._sequence += len(events)
            await self._writer.send([orjson.dumps(event | {"sequence_number": n}) for n, event in numbered])
