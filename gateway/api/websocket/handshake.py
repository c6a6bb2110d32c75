"""Accept a WebSocket, or refuse it with an ordinary HTTP error."""

from starlette.types import Message, Receive, Scope, Send

from gateway.api.auth import Authenticator, Exposure
from gateway.api.endpoint import RequestContext
from gateway.api.exchange import Exchange
from gateway.api.websocket.connection import Connection
from gateway.runtime.process import Process
from translators.errors import Failure
from translators.surfaces.responses import SURFACE


class Sockets:
    def __init__(self, process: Process, exposure: Exposure) -> None:
        self._process = process
        self._guard = Authenticator(exposure).identify
        self._open = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_refusal(message: Message) -> None:
            await send({**message, "type": f"websocket.{message['type']}"})

        await receive()
        exchange = Exchange(scope, receive, send_refusal)
        context = RequestContext(exchange, self._process, self._process.snapshot)
        try:
            await self._check(context)
        except Failure as failure:
            context.report_refusal(failure)
            await exchange.fail(failure)
            return
        self._open += 1
        try:
            await send({"type": "websocket.accept", "headers": exchange.extra_headers})
            await Connection(self._process, self._guard, Exchange(scope, receive, send)).run()
        finally:
            self._open -= 1

    async def _check(self, context: RequestContext) -> None:
        context.kind = SURFACE.name
        context.access = await self._guard(context)
        if self._open >= context.snapshot.config.websocket.max_connections:
            # On a 426 Codex falls back to HTTP at once, where any other status makes it retry.
            raise Failure(426, "too_many_websockets", "The gateway has too many WebSockets open. Use HTTP.")
