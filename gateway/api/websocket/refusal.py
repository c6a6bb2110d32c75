"""Report a frame that was refused, as a refused HTTP request would be."""

from gateway.api.endpoint import RequestContext
from gateway.api.exchange import Exchange
from gateway.runtime.process import Process
from translators.errors import Failure
from translators.items import Json
from translators.surfaces.responses import SURFACE


def frame_context(process: Process, socket: Exchange, frame: Json) -> RequestContext:
    """Each frame is a request of its own, with its own id, config and check of the key."""
    exchange = Exchange(socket.scope, socket.receive, socket.send)
    return RequestContext(exchange, process, process.snapshot, kind=SURFACE.name, body=frame)


def report_frame(context: RequestContext, failure: Failure) -> None:
    """The failure gains the id of its record, which an error frame carries among its headers."""
    context.report_refusal(failure)
    failure.headers["x-request-id"] = context.exchange.id
