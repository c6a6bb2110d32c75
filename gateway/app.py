"""One serving process: what it starts, and how it stops."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from types import FrameType

from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.api.auth import Exposure
from gateway.api.cors import Cors
from gateway.api.routes import Api
from gateway.config.load import Setup
from gateway.turn.housekeeping import start_housekeeping
from gateway.turn.services import CLOSING, Services, shutting_down

LAST_WORDS = 10  # seconds, after the drain, for turns to be stored and to write their endings
WIND_DOWN = LAST_WORDS + CLOSING  # the longest that a process lives after its drain


class App:
    def __init__(self, setup: Setup, exposure: Exposure = Exposure.LOOPBACK) -> None:
        """Raises ConfigError, so that a mistake shows before the port is open."""
        self._setup = setup
        self._exposure = exposure
        self.services = Services.build(setup)
        self._life = Router(lifespan=self._lifespan)
        self._api: ASGIApp = self._life
        self._drained_at = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Before any middleware wraps it, and in a copy, since `send` holds the server's own scope.
        scope = {**scope, "server_send": send}
        await (self._api if scope["type"] == "http" else self._life)(scope, receive, send)

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if not self._setup.endpoints:
                from gateway.demo import with_demo
                from gateway.simulator import Simulator

                origin = await stack.enter_async_context(Simulator(record=False).serving())
                self.services = Services.build(with_demo(self._setup, origin))
            services = self.services
            stack.push_async_callback(services.aclose)
            await services.accounts.directory.load()
            start_housekeeping(services)
            self._api = Api(services, self._exposure)
            if origins := services.config.cors:
                self._api = Cors(self._api, origins, ["*"], ["*"], expose_headers=["*"])
            self._hear_signals()
            yield
            self._drain()
            await self._background_turns()

    def _hear_signals(self) -> None:
        """uvicorn tells an application nothing until its requests are over, which is too late."""
        if threading.current_thread() is not threading.main_thread():
            return
        loop = asyncio.get_running_loop()
        servers_own = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

        def hear(number: int, frame: FrameType | None) -> None:
            loop.call_soon_threadsafe(self._drain)
            if callable(handler := servers_own[signal.Signals(number)]):
                handler(number, frame)

        for number in servers_own:
            signal.signal(number, hear)

    def _drain(self) -> None:
        if not self.services.draining:
            self.services.draining = True
            shutdown, loop = self.services.config.shutdown, asyncio.get_running_loop()
            self._drained_at = loop.time() + shutdown.delay + shutdown.drain
            loop.call_at(self._drained_at, self._end_turns)

    def _end_turns(self) -> None:
        self.services.closing = True
        for stop in list(self.services.turns):
            stop(shutting_down())

    async def _background_turns(self) -> None:
        """The server waits only for turns that have a connection."""
        clock = asyncio.get_running_loop().time
        while clock() < self._drained_at + LAST_WORDS:
            if not self.services.turns:
                return
            await asyncio.sleep(0.05)
