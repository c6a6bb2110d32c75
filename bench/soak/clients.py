"""The soak's clients: most stay to the end, some keep state, some leave, and a few stop reading."""

import asyncio
import random
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

import aiohttp
import orjson

from bench.loads import Json
from bench.soak.endings import LAST_EVENTS, read_events, read_stream
from bench.soak.provider import ENDLESS, FLOOD, SLOW, Model, answer

KEY = "soak-key"
WIRES = ("anthropic", "gemini", "bedrock", "openai-chat", "openai-responses")
# Each kind of visit has this weight. The costly kinds are rare, so that a run has many turns.
KINDS = {
    "plain": 9400,
    "with tools": 200,
    "left": 150,
    "gave up": 50,
    "stopped reading": 1,
    "websocket": 80,
    "background": 50,
    "stopped and went on": 30,
    "compaction": 30,
    "long prompt": 15,
}
_TIMEOUT = 30
_OUR_FAULTS = (b'"internal_error"', b"store is unavailable")
# These outcomes need no injected fault, since a busy machine can make any provider too slow.
_FAULTLESS = ("completed", "stalled", "time_limit")


@dataclass
class Tally:
    """What clients saw. Each kind uses aliases of its own, so that its metrics can be told apart."""

    outcomes: Counter[str] = field(default_factory=Counter)
    tokens: Counter[str] = field(default_factory=Counter)
    misbehaved: Counter[str] = field(default_factory=Counter)
    visits: Counter[str] = field(default_factory=Counter)
    wrong: list[str] = field(default_factory=list)

    @property
    def turns(self) -> int:
        return self.outcomes.total() + self.misbehaved.total()


class Clients:
    def __init__(self, origin: str, session: aiohttp.ClientSession, model: Model) -> None:
        self.tally = Tally()
        self._origin = origin
        self._session = session
        self._model = model
        self._unvisited = [*KINDS]  # These come first, so that even the shortest run has each kind.

    async def work(self, name: str, seed: int, is_over: Callable[[], bool]) -> None:
        rng, number = random.Random(seed), 0
        while self._unvisited or not is_over():
            number += 1
            [kind] = [self._unvisited.pop()] if self._unvisited else rng.choices([*KINDS], [*KINDS.values()])
            order = f"{name}-{number}" + (SLOW if kind in ("left", "background") else "")
            await self._visit(kind, order, rng)
            self.tally.visits[kind] += 1
            for orders in (self._model.reached, self._model.faulted):
                orders -= {order, _sequel(order)}

    async def _visit(self, kind: str, order: str, rng: random.Random) -> None:
        surface, wire = rng.choice(("chat", "responses", "messages")), rng.choice(WIRES)
        model, stream = f"stays-{wire}", rng.random() < 0.4
        rounds = 0 if kind == "plain" else rng.choice((1, 1, 2, 3) if kind == "with tools" else (0, 0, 1))
        text = f"{order} {rounds}"
        match kind:
            case "stopped reading":
                request = _request(surface, "doomed-anthropic", f"{order} {FLOOD}", True)
                await self._misbehave(kind, order, *request, leave_after=None)
            case "gave up":
                request = _request(surface, f"doomed-{wire}", f"{order} {ENDLESS}", stream)
                await self._misbehave(kind, order, *request, leave_after=rng.random() * 0.5)
            case "left":
                request = _request(surface, f"leaves-{wire}", text, stream)
                await self._misbehave(kind, order, *request, leave_after=rng.random() * 0.1)
            case "websocket":
                await self._talk_on_socket(order, model, text, store=rng.random() < 0.5)
            case "background":
                path, body = _request("responses", model, text, True)
                await self._stay(order, path, body | {"background": True})
            case "stopped and went on":
                await self._stop_and_go_on(order, wire, text, rng)
            case "compaction":
                await self._compact(order, model, text, stream)
            case _:
                system = "Be brief. " * (rng.randrange(1, 40_000) if kind == "long prompt" else 1)
                await self._stay(order, *_request(surface, model, text, stream, system))

    async def _talk_on_socket(self, order: str, model: str, text: str, store: bool) -> None:
        previous_id = None
        async with self._session.ws_connect(self._origin + "/v1/responses") as connection:
            for each, said in ((order, text), (_sequel(order), f"{_sequel(order)} 0")):
                frame = {"type": "response.create", "model": model, "input": said, "store": store}
                await connection.send_json(frame | {"previous_response_id": previous_id})
                events = [await connection.receive_json(timeout=_TIMEOUT)]
                while events[0]["type"] != "error" and events[-1]["type"] not in LAST_EVENTS:
                    events.append(await connection.receive_json(timeout=_TIMEOUT))
                response = self._judge(each, orjson.dumps(events), partial(read_events, events), answer(each))
                previous_id = response["id"] if response else None

    async def _stop_and_go_on(self, order: str, wire: str, text: str, rng: random.Random) -> None:
        """Press Stop in a conversation, and send the next message at once."""
        async with self._session.post(self._origin + "/v1/conversations", json={}) as response:
            conversation_id = (await response.json())["id"]
        surface, name = rng.choice((("chat", "conversation_id"), ("responses", "conversation")))
        stopped = _sequel(order)
        path, body = _request(surface, f"doomed-{wire}", f"{stopped} {ENDLESS}", True)
        await self._misbehave("gave up", stopped, path, body | {name: conversation_id}, leave_after=0.02)
        path, body = _request(surface, f"stays-{wire}", text, True)
        await self._stay(order, path, body | {name: conversation_id})

    async def _compact(self, order: str, model: str, text: str, stream: bool) -> None:
        path, body = _request("responses", model, text, False)
        history = [{"role": "user", "content": "I have an order."}, {"type": "compaction_trigger"}]
        if compacted := await self._stay(order, path, body | {"input": history}, '"type":"compaction"'):
            history = [*compacted["output"], {"role": "user", "content": text}]
            await self._stay(order, path, body | {"input": history, "stream": stream})

    async def ask(self, text: str) -> tuple[int, Json]:
        path, body = _request("chat", "aside", text, False)
        async with self._session.post(self._origin + path, json=body) as response:
            return response.status, await response.json()

    async def metrics(self) -> str:
        async with self._session.get(self._origin + "/metrics") as response:
            return await response.text()

    async def _stay(self, order: str, path: str, body: Json, wanted: str = "") -> Json | None:
        async with self._session.post(self._origin + path, data=orjson.dumps(body)) as response:
            raw = await response.read()

        def read() -> tuple[Json, str]:
            streamed = response.content_type == "text/event-stream"
            return read_stream(raw, path) if streamed else (orjson.loads(raw), raw.decode())

        return self._judge(order, raw, read, wanted or answer(order))

    def _judge(
        self, order: str, raw: bytes, read: Callable[[], tuple[Json, str]], wanted: str
    ) -> Json | None:
        """Count a reply, and return its last object if it completed."""
        try:
            last, text = read()
            # A message's own usage counts only the last step's input.
            outcome, usage = last["turn"]["outcome"], last["turn"].get("usage") or last["usage"]
            if outcome == "completed" and text.count(wanted) != 1:
                raise ValueError("it completed without the answer, or with it twice")
            if any(code in raw for code in _OUR_FAULTS) or not (
                outcome in _FAULTLESS or order in self._model.faulted
            ):
                raise ValueError("it failed by no fault of the provider's")
        except (ValueError, LookupError) as problem:
            self.tally.wrong.append(f"{order}: {problem!r} in {raw[-300:]!r}")
            return None
        self.tally.outcomes[outcome] += 1
        self.tally.tokens["input"] += usage.get("prompt_tokens", usage.get("input_tokens"))
        self.tally.tokens["output"] += usage.get("completion_tokens", usage.get("output_tokens"))
        return last if outcome == "completed" else None

    async def _misbehave(
        self, how: str, order: str, path: str, body: Json, leave_after: float | None
    ) -> None:
        """Send a request and read nothing: leave soon, or wait until the gateway gives up."""
        loop, address, data = asyncio.get_running_loop(), urlsplit(self._origin), orjson.dumps(body)
        head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {KEY}"
        head += f"\r\ncontent-length: {len(data)}"
        with socket.socket() as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.setblocking(False)
            await loop.sock_connect(connection, (address.hostname, address.port))
            await loop.sock_sendall(connection, head.encode() + b"\r\n\r\n" + data)
            try:
                async with asyncio.timeout(_TIMEOUT):
                    while order not in self._model.reached:  # noqa: ASYNC110  # A thread sets it.
                        await asyncio.sleep(0.005)
                    await (_until_dropped(connection) if leave_after is None else asyncio.sleep(leave_after))
            except TimeoutError:
                self.tally.wrong.append(f"{order}, which {how}: its turn did not begin, or was not dropped")
        self.tally.misbehaved[how] += 1


async def _until_dropped(connection: socket.socket) -> None:
    """Wait for the gateway to close the connection.

    The close is queued behind the unread data, so only a write reveals it. HTTP ignores blank lines.
    """
    with suppress(ConnectionError):
        while True:
            await asyncio.sleep(0.2)
            connection.send(b"\r\n")


def _sequel(order: str) -> str:
    """The name of a visit's other turn."""
    return f"{order}+"


def _request(
    surface: str, model: str, text: str, stream: bool, system: str = "Be brief."
) -> tuple[str, Json]:
    user = text.partition("-")[0]
    body: Json = {"model": model, "stream": stream}
    if surface == "messages":
        body |= {"system": system, "max_tokens": 4096, "metadata": {"user_id": user}}
        return "/v1/messages", body | {"messages": [{"role": "user", "content": text}]}
    body["safety_identifier"] = user
    if surface == "responses":
        return "/v1/responses", body | {"instructions": system, "input": text}
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    return "/v1/chat/completions", body | {"messages": messages, "stream_options": {"include_usage": True}}
