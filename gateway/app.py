"""One serving process: what it starts, and what it closes."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.api.routes import Api
from gateway.config.load import Setup
from gateway.turn.housekeeping import housekeeping
from gateway.turn.services import Services


class App:
    def __init__(self, setup: Setup, exposed: bool = False) -> None:
        """Raises ConfigError, so that a mistake shows before the port is open."""
        self._setup = setup
        self._exposed = exposed
        self.services = Services.build(setup)
        self._life = Router(lifespan=self._lifespan)
        self._api: ASGIApp = self._life

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._api if scope["type"] == "http" else self._life)(scope, receive, send)

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if not self._setup.endpoints:
                from gateway.demo import with_demo
                from gateway.simulator import Simulator

                origin = await stack.enter_async_context(Simulator(record=False).serving())
                self.services = Services.build(with_demo(self._setup, origin))
            stack.push_async_callback(self.services.aclose)
            self.services.spawn(housekeeping(self.services))
            self._api = Api(self.services, self._exposed)
            yield
