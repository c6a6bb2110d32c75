"""The transport of a batch's line: the route's own handler, given an exchange that is held in memory."""

import asyncio
import logging
from functools import partial

import orjson
from starlette.types import Message

from gateway.accounts.access import Access
from gateway.admission.admission import internal_error
from gateway.api import embeddings
from gateway.api.azure import plain_path
from gateway.api.batches.lease import Lease
from gateway.api.batches.results import Result, answered
from gateway.api.endpoint import RequestContext
from gateway.api.exchange import Exchange
from gateway.api.turns import run_turn
from gateway.store.batch_rows import Line
from translators.errors import Failure
from translators.surfaces import chat, responses
from translators.surfaces.surface import Surface

log = logging.getLogger("turngate")
ENDPOINTS: dict[str, Surface | None] = {
    "/v1/chat/completions": chat.SURFACE,
    "/v1/responses": responses.SURFACE,
    "/v1/embeddings": None,
}
_GATEWAY_BUSY = ("shutting_down", "gateway_overloaded", "store_unavailable")


def endpoint_of(url: str) -> str:
    """Azure's batches name their endpoint without the version."""
    return f"/v1{plain_path(url)}"


def kind_of(endpoint: str) -> str:
    surface = ENDPOINTS[endpoint]
    return surface.name if surface else embeddings.KIND


class LineRequest(RequestContext):
    """One try at a line. Its record has the batch's id as its session."""

    def __init__(self, lease: Lease, access: Access, line: Line) -> None:
        batch, process, endpoint = lease.batch, lease.process, lease.batch.fields["endpoint"]
        named = batch.settings["headers"] | {"x-session-id": batch.id}
        headers = [(name.encode(), value.encode()) for name, value in named.items() if value]
        scope = {"path": endpoint, "headers": headers, "query_string": b""}
        self._reply = _Reply(line.data)
        exchange = Exchange(scope, self._reply.receive, self._reply.send)
        super().__init__(exchange, process, process.snapshot, access, kind_of(endpoint))
        self.surface = ENDPOINTS[endpoint]
        self.line = line
        self._user = batch.owner.user

    def user(self) -> str | None:
        return self._user or None

    async def run(self) -> Result | float:
        """Returns the result, or the seconds to wait if a limit or the gateway's state stood in the way."""
        handler = partial(run_turn, self.surface) if self.surface else embeddings.create
        try:
            if (body := await handler(self)) is not None:
                await self.exchange.respond_json(body)
        except Exception as error:
            if not isinstance(error, Failure):
                log.exception("request %s failed", self.exchange.id)
            failure = error.detached() if isinstance(error, Failure) else internal_error()
            return self._delay(failure.status, failure.code, failure.headers) or await self.refuse(failure)
        reply = self._reply
        code = "" if reply.status == 200 else orjson.loads(reply.body)["error"]["code"]
        return self._delay(reply.status, code, reply.headers) or self.result()

    def _delay(self, status: int, code: str, headers: dict[str, str]) -> float | None:
        """If the store fails an admitted turn, the model has answered, and another try is billed too."""
        unsaved = code == "store_unavailable" and self.exchange.admitted
        return None if unsaved else delay_after(status, code, headers)

    async def refuse(self, failure: Failure) -> Result:
        self.report_refusal(failure)
        await self.exchange.fail(failure)
        return self.result()

    def result(self) -> Result:
        return answered(self.line, self.exchange.id, self._reply.status, self._reply.body)


def delay_after(status: int, code: str, headers: dict[str, str]) -> float | None:
    """A budget that is spent, or a turn that has run tools, says that it is not to be retried."""
    if (status != 429 and code not in _GATEWAY_BUSY) or headers.get("x-should-retry") == "false":
        return None
    return min(60, max(1, float(headers.get("retry-after", 5))))


class _Reply:
    """The client's side of ASGI."""

    def __init__(self, request: bytes) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.body = b""
        self._unread = [request]

    async def receive(self) -> Message:
        if not self._unread:
            await asyncio.Future()  # This client never leaves.
        return {"type": "http.request", "body": self._unread.pop()}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            self.headers = {name.decode(): value.decode() for name, value in message["headers"]}
        else:
            self.body += message["body"]
