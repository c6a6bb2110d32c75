"""CORS, whose preflight replies never reach a route and so need a request id of their own."""

from collections.abc import Awaitable

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.api.exchange import new_request_id
from gateway.runtime.process import Process


class Cors:
    """Follows the current snapshot's `cors`, and stays out of the way while that is empty."""

    def __init__(self, api: ASGIApp, process: Process) -> None:
        self._api = self._outermost = api
        self._process = process
        self._origins: list[str] = []

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if (origins := self._process.snapshot.config.cors) is not self._origins:
            self._origins, api = origins, self._api
            self._outermost = (
                _Middleware(api, origins, ["*"], ["*"], expose_headers=["*"]) if origins else api
            )
        return self._outermost(scope, receive, send)


class _Middleware(CORSMiddleware):
    def preflight_response(self, request_headers: Headers) -> Response:
        response = super().preflight_response(request_headers)
        response.headers["x-request-id"] = new_request_id()
        return response
