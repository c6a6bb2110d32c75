"""One socket's life. A reader takes its frames, while its responses run one at a time."""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from enum import Enum, auto
from math import inf

from gateway.admission.admission import internal_error
from gateway.api.endpoint import Guard, RequestContext
from gateway.api.exchange import Exchange, client_left, too_large
from gateway.api.websocket.delivery import SocketDelivery
from gateway.api.websocket.frames import FrameWriter, error_frame, with_field
from gateway.api.websocket.refusal import frame_context, report_frame
from gateway.api.websocket.request import read_turn
from gateway.api.websocket.server import SHUTDOWN
from gateway.api.websocket.steering import Steering
from gateway.api.websocket.steers import Steer, with_steers
from gateway.runtime.process import Process, shutting_down
from gateway.state.memory import ConnectionMemory
from gateway.turn.turn import Turn
from translators.errors import Failure, Invalid
from translators.items import Json
from translators.json_text import most_values
from translators.surfaces.fields import get, read_body

log = logging.getLogger("turngate")
MAX_WAITING = 16
_MAX_LANE = 256  # Every event repeats the name.
_NORMAL, _POLICY, _RESTART = 1000, 1008, 1012


class _State(Enum):
    OPEN = auto()
    DRAINING = auto()  # The server is stopping, so the running response is the last.
    CLOSED = auto()


class Connection:
    def __init__(self, process: Process, guard: Guard, socket: Exchange) -> None:
        self._process = process
        self._guard = guard
        self._socket = socket
        self._writer = FrameWriter(socket, process.snapshot.config.turn.send_timeout)
        self._memory = ConnectionMemory()
        self._steering = Steering(self._writer)
        self._state = _State.OPEN
        self._waiting: deque[tuple[Json, int]] = deque()  # Each request is kept with its size.
        self._changed = asyncio.Event()
        self._turn: Turn | None = None
        self._clock = asyncio.get_running_loop().time

    async def run(self) -> None:
        reader = asyncio.create_task(self._read())
        try:
            await self._serve()
        finally:
            reader.cancel()

    async def _serve(self) -> None:
        limits = self._process.snapshot.config.websocket
        expires = self._clock() + (limits.lifetime or inf)
        while True:
            await self._wait(min(expires, self._clock() + (limits.idle or inf)))
            if self._state is _State.CLOSED:
                return
            if self._state is _State.DRAINING:
                while self._waiting:
                    await self._refuse_unread(self._waiting.popleft()[0], shutting_down())
                return await self._close(_RESTART, "The gateway is stopping.")
            if self._clock() >= expires:
                message = f"A WebSocket lasts for {limits.lifetime:g} s. Open a new one."
                await self._steering.give_up(message)
                await self._refuse({}, Failure(400, "websocket_connection_limit_reached", message))
                return await self._close(_NORMAL, message)
            successor = self._steering.successor()
            if successor and not self._is_continued(successor["previous_response_id"]):
                await self._respond(successor, asked=False)
            elif self._waiting:
                await self._respond(self._waiting.popleft()[0])
            else:
                return await self._close(_NORMAL, "The WebSocket was idle.")

    def _is_continued(self, response_id: str) -> bool:
        """Whether the client's next request continues this response, and so can take its steers."""
        return bool(self._waiting) and self._waiting[0][0].get("previous_response_id") == response_id

    async def _close(self, code: int, reason: str) -> None:
        self._state = _State.CLOSED
        await self._steering.give_up(reason)
        await self._writer.close(code, reason)

    async def _wait(self, deadline: float) -> None:
        """Wait until there is a request or the state has changed."""
        with suppress(TimeoutError):
            # A timer can fire a little early.
            async with asyncio.timeout_at(None if deadline == inf else deadline + 0.002):
                while self._state is _State.OPEN and not (self._waiting or self._steering.successor()):
                    self._changed.clear()
                    await self._changed.wait()

    async def _read(self) -> None:
        try:
            while (message := await self._socket.receive())["type"] != "websocket.disconnect":
                if message["type"] == SHUTDOWN:
                    self._state = _State.DRAINING
                else:
                    await self._take(message.get("bytes") or message.get("text", "").encode())
                self._changed.set()
                del message  # An idle socket must not hold on to its last frame.
        except Exception:
            log.exception("a WebSocket's frame could not be read")
        self._state = _State.CLOSED
        self._changed.set()
        if self._turn:
            self._turn.admission.stop(client_left())

    async def _take(self, data: bytes) -> None:
        frame: Json = {}
        limit = self._process.snapshot.config.max_body
        try:
            if len(data) > limit:
                raise too_large(limit)
            frame = read_body(data)
            match frame.get("type"):
                case "response.create":
                    self._queue(frame, _parsed_size(data) if self._waiting else len(data), limit)
                case "response.steer":
                    if refused := await self._steering.receive(Steer(frame, len(data)), limit):
                        await self._report_unread(frame, refused)
                case "response.interrupt":
                    await self._steering.interrupt(frame.get("response_id"))
                case _:
                    raise Invalid("type", "must be response.create, response.steer or response.interrupt")
        except Failure as failure:
            await self._refuse_unread(frame, failure)

    def _queue(self, frame: Json, size: int, limit: int) -> None:
        if len(get(frame, "stream_id", str) or "") > _MAX_LANE:
            raise Invalid("stream_id", f"can have at most {_MAX_LANE} characters")
        if len(self._waiting) >= MAX_WAITING or size + sum(held for _, held in self._waiting) > limit:
            raise Failure(429, "too_many_waiting_responses", "Too many requests wait on this WebSocket.")
        self._waiting.append((frame, size))

    async def _respond(self, frame: Json, asked: bool = True) -> None:
        """`asked` is false for a steered response's successor, whose request the client did not send."""
        steers = await self._steering.take(frame)
        context = frame_context(self._process, self._socket, frame)
        exchange = context.exchange
        exchange.received = self._clock()
        try:
            context.access = await self._guard(context)
            turn = await read_turn(context, with_steers(frame, steers), self._memory)
            exchange.admit(await turn.begin())
            await self._deliver(context, frame, turn, steers)
            return
        except Failure as error:
            failure = error.detached()
        except Exception:
            log.exception("request %s failed", exchange.id)
            failure = internal_error()
        report_frame(context, failure)
        await self._steering.give_up(failure.message, steers)
        if asked:
            self._memory.forget(frame.get("previous_response_id"))
            await self._refuse(frame, failure)
        if failure.status == 401:  # The handshake's key is the only one that this socket can have.
            await self._close(_POLICY, "The API key is not known here.")

    async def _deliver(self, context: RequestContext, frame: Json, turn: Turn, steers: list[Steer]) -> None:
        lane = frame.get("stream_id")
        delivery = SocketDelivery(self._writer, turn, lane)
        self._turn, self._writer.timeout = turn, turn.plan.limits.send_timeout
        self._steering.started(frame, delivery)
        if self._state is _State.CLOSED:
            turn.admission.stop(client_left())
        try:
            ending = await delivery.run(context.exchange.headers)
        finally:
            self._turn = None
        if ending.error:
            self._memory.forget(frame.get("previous_response_id"))
            await self._steering.give_up(ending.error.message, steers)
        elif turn.plan.request.store is False:
            self._memory.keep(lane, turn.plan, turn.history, turn.reply.id, ending, turn.new_items)
        await delivery.end(ending)
        await self._steering.ended(ending)

    async def _report_unread(self, frame: Json, failure: Failure) -> None:
        """Report a frame that was refused before its key was checked."""
        context = frame_context(self._process, self._socket, frame)
        with suppress(Failure):
            context.access = await self._guard(context)
        report_frame(context, failure)

    async def _refuse_unread(self, frame: Json, failure: Failure) -> None:
        await self._report_unread(frame, failure)
        await self._refuse(frame, failure)

    async def _refuse(self, frame: Json, failure: Failure) -> None:
        error, lane = error_frame(failure), frame.get("stream_id")
        await self._writer.send([with_field(error, "stream_id", lane) if type(lane) is str else error])


def _parsed_size(data: bytes) -> int:
    """A frame waits parsed, and tiny values then take far more memory than their text did."""
    return max(len(data), 32 * most_values(data.decode()))
