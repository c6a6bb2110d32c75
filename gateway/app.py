"""One serving process: what it starts, and how it stops."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from types import FrameType

from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.api.auth import Exposure
from gateway.api.batches.worker import BatchWorker
from gateway.api.cors import Cors
from gateway.api.routes import Api
from gateway.api.websocket.handshake import Sockets
from gateway.config.load import Setup
from gateway.providers.pool import Pool
from gateway.runtime.housekeeping import start_housekeeping
from gateway.runtime.process import CLOSE_TIMEOUT, Process, shutting_down
from gateway.runtime.reload.coordinator import Coordinator
from gateway.runtime.reload.orders import Link
from gateway.runtime.reload.reloader import Reloader
from gateway.runtime.reload.version import Version
from gateway.telemetry.output import drain_standard_streams

SETTLE_TIMEOUT = 10  # Seconds after the drain for turns to be stored and to write their endings.
WIND_DOWN = SETTLE_TIMEOUT + CLOSE_TIMEOUT  # A process lives at most this long after its drain.


class App:
    def __init__(
        self,
        setup: Setup,
        exposure: Exposure = Exposure.LOOPBACK,
        pool: Pool | None = None,
        link: Link | None = None,
    ) -> None:
        """Raises ConfigError, so that a mistake shows before the port is open.

        Without a `link`, a reload keeps `setup` and reads only its Python files again.
        """
        self._setup = setup
        self._exposure = exposure
        self.process = Process(setup, pool)
        self._link = link or Coordinator(Version.of(setup), partial(Version.of, setup))
        self._life = Router(lifespan=self._lifespan)
        self._api: ASGIApp = self._life
        self._sockets = Sockets(self.process, exposure)
        self._drained_at = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._api(scope, receive, send)
        elif scope["type"] == "websocket":
            # `Exchange.drop` needs the server's protocol. The scope is copied because that refers to it.
            await self._sockets({**scope, "connection": send.__self__}, receive, send)  # type: ignore[attr-defined]
        else:
            await self._life(scope, receive, send)

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(drain_standard_streams)
            demo = None
            if not self._setup.endpoints:
                from gateway.demo import with_demo
                from gateway.simulator import Simulator

                origin = await stack.enter_async_context(Simulator(record=False).serving())
                demo = partial(with_demo, origin=origin)
                self.process.configure(demo(self._setup))
            process = self.process
            stack.push_async_callback(process.aclose)
            if not process.snapshot.keys:  # A gateway whose keys are all in the store is never open.
                await process.stored_keys.load_at_start()
            start_housekeeping(process)
            process.spawn(BatchWorker(process).run())
            self._api = Cors(Api(process, self._exposure), process)
            self._handle_signals()
            reloader = Reloader(process, self._link, demo)
            process.reload = reloader.reload
            self._link.attach(reloader.obey)
            yield
            self._drain()
            await self._background_turns()

    def _handle_signals(self) -> None:
        """Begin the drain at the signal. uvicorn would tell us only after the requests had ended."""
        if threading.current_thread() is not threading.main_thread():
            return
        loop = asyncio.get_running_loop()
        uvicorn_handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

        def handle(number: int, frame: FrameType | None) -> None:
            loop.call_soon_threadsafe(self._drain)
            if callable(handler := uvicorn_handlers[signal.Signals(number)]):
                handler(number, frame)

        for number in uvicorn_handlers:
            signal.signal(number, handle)

    def _drain(self) -> None:
        if not self.process.draining:
            self.process.draining = True
            shutdown, loop = self.process.snapshot.config.shutdown, asyncio.get_running_loop()
            self._drained_at = loop.time() + shutdown.delay + shutdown.drain
            loop.call_at(self._drained_at, self._end_turns)

    def _end_turns(self) -> None:
        self.process.closing = True
        for stop in list(self.process.running):
            stop(shutting_down())

    async def _background_turns(self) -> None:
        """Wait for background turns, since uvicorn waits only for those that have a connection."""
        clock = asyncio.get_running_loop().time
        while clock() < self._drained_at + SETTLE_TIMEOUT:
            if not self.process.running:
                return
            await asyncio.sleep(0.05)
